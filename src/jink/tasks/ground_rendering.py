"""Draws a car on an image of its world, for `render` and for GIFs."""

import math

import numpy as np
from PIL import Image, ImageDraw

from jink.core.arrays import Floats
from jink.geometry.rotations import rotate_2d
from jink.tasks.ground import CarGeometry
from jink.vehicles.car.specs import POSE_SPEC
from jink.worlds.palette import GOAL_COLOR, TRAJECTORY_COLOR, VEHICLE_COLOR
from jink.worlds.rendering import convert_to_pixels
from jink.worlds.world import World

_MISS_COLOR = "#2b4560"
_HIT_COLOR = "#ffb454"
_LINE_WIDTH_PX = 2
_GOAL_RADIUS_PX = 6
_MIN_CAR_RADIUS_PX = 2
_MAX_DRAWN_BEAMS = 90


def draw_path(background: Image.Image, world: World, points_m: Floats) -> Image.Image:
    """Return a copy of `background`, an image of `world`, with the polyline through `points_m` [n, 2]."""
    image = background.copy()
    ImageDraw.Draw(image).line(convert_to_pixels(points_m, world, image), GOAL_COLOR)
    return image


def draw_car(
    background: Image.Image,
    world: World,
    geometry: CarGeometry,
    states: Floats,
    ranges_m: Floats,
    goal_m: Floats | None = None,
) -> Image.Image:
    """Draw a car with its trajectory, its beams and its goal.

    Args:
        background: An image of `world`, which is not modified.
        world: The world that the car is in.
        geometry: The car's footprint and sensor.
        states: [steps, columns]: the trajectory, with `POSE_SPEC` first. The car is drawn at the last step.
        ranges_m: The scan at the last step. Values after the last beam are ignored.
        goal_m: The goal in the world frame, or None to draw no goal.

    Returns:
        A new image.
    """
    image = background.copy()
    draw = ImageDraw.Draw(image)
    positions_m = POSE_SPEC.get_field(states, "position_m")
    cos, sin = POSE_SPEC.get_field(states[-1], "heading")

    def project_body_points(points_m: Floats) -> list[float]:
        offsets_m = np.stack(rotate_2d(points_m[..., 0], points_m[..., 1], cos, sin), axis=-1)
        return convert_to_pixels(positions_m[-1] + offsets_m, world, image)

    if len(states) > 1:
        draw.line(convert_to_pixels(positions_m, world, image), TRAJECTORY_COLOR, _LINE_WIDTH_PX)
    beam_count = len(geometry.bearings_rad)
    drawn_beams = slice(0, beam_count, math.ceil(beam_count / _MAX_DRAWN_BEAMS))
    for bearing_rad, range_m in zip(geometry.bearings_rad[drawn_beams], ranges_m[drawn_beams], strict=True):
        if np.isfinite(range_m):
            beam_m = np.outer([0, range_m], [np.cos(bearing_rad), np.sin(bearing_rad)]) + geometry.laser_m
            is_hit = range_m < np.float32(geometry.range_m)
            draw.line(project_body_points(beam_m), _HIT_COLOR if is_hit else _MISS_COLOR)
    if goal_m is not None:
        goal_px = convert_to_pixels(goal_m, world, image)
        draw.circle(goal_px, _GOAL_RADIUS_PX, outline=GOAL_COLOR, width=_LINE_WIDTH_PX)
    draw.circle(project_body_points(geometry.outline_m.mean(axis=0)), _MIN_CAR_RADIUS_PX, VEHICLE_COLOR)
    draw.polygon(project_body_points(geometry.outline_m), VEHICLE_COLOR)
    return image
