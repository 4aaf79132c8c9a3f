"""Top views of a flight, for `render` and GIFs."""

import numpy as np
from PIL import Image, ImageDraw

from jink.core.arrays import Floats
from jink.tasks.fly.config import FlyConfig
from jink.vehicles.quadrotor.specs import STATE_SPEC
from jink.worlds.palette import TRAJECTORY_COLOR, VEHICLE_COLOR
from jink.worlds.rendering import convert_to_pixels, draw_world
from jink.worlds.world import World

_IMAGE_SIZE_PX = 768
_LINE_WIDTH_PX = 2
_MIN_QUADROTOR_RADIUS_PX = 2


def draw_flight(
    config: FlyConfig, world: World, states: Floats, background: Image.Image | None = None
) -> Image.Image:
    """Draw a trajectory, with the quadrotor at its end.

    Args:
        config: The task's settings.
        world: The forest.
        states: The ground-truth states so far, [steps, state size].
        background: An image of `world` to reuse between frames. It is not modified.

    Returns:
        The image.
    """
    image = (background or draw_world(world, _IMAGE_SIZE_PX)).copy()
    x_m, y_m, _ = STATE_SPEC.get_field(states, "position_m").T
    positions_m = np.column_stack([x_m, y_m])[np.isfinite(x_m)] + config.forest.start_m
    if points_px := convert_to_pixels(positions_m, world, image):
        draw = ImageDraw.Draw(image)
        draw.line(points_px, TRAJECTORY_COLOR, _LINE_WIDTH_PX)
        radius_px = max(_MIN_QUADROTOR_RADIUS_PX, config.radius_m * image.width / world.size_m[0])
        draw.circle(points_px[-2:], radius_px, VEHICLE_COLOR)
    return image
