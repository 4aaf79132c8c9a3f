"""Orthographic views of a 3D world, in which opacity shows a solid's extent along the line of sight."""

import functools
import itertools

import numpy as np
import shapely
from numpy.typing import ArrayLike
from PIL import Image, ImageColor, ImageDraw

from jink.core.arrays import Floats
from jink.geometry.shapes import make_regular_polygon
from jink.geometry.solids import SOLID_SPEC, SPHERE, compute_aligned_bounds, get_axes
from jink.worlds.palette import BACKGROUND_COLOR, GOAL_COLOR, VEHICLE_COLOR
from jink.worlds.three_d.world import World3d

type View = tuple[int, int, int]
"""The world axes that point right, up, and along the line of sight."""

TOP_VIEW = (0, 1, 2)
SIDE_VIEW = (0, 2, 1)

_OBSTACLE_COLOR = "#8c9cb4"
_MIN_OPACITY = 0.2
_MARKER_RADIUS_PX = 4
_SUPERSAMPLING = 2  # for smooth edges
_CIRCLE = make_regular_polygon(16, 1.0)
# For each kind of solid, points whose convex hull is its silhouette. A sphere's are in the view's frame.
_UNIT_VERTICES = np.array(
    [
        4 * list(itertools.product((-1, 1), repeat=3)),
        [(x, y, z) for x, y in _CIRCLE for z in (-1, 1)],
        2 * [(x, y, 0) for x, y in _CIRCLE],
    ]
)


def compute_silhouettes(world: World3d, view: View) -> tuple[list[Floats], Floats]:
    """Return the outline [corners, 2] in meters of each solid, and its opacity."""
    fields = SOLID_SPEC.unpack(world.solids)
    kinds = fields["kind"].astype(int)
    axes = np.where((kinds == SPHERE)[:, None, None], np.eye(3)[list(view)], get_axes(world.solids))
    vertices_m = fields["center_m"][:, None] + (_UNIT_VERTICES[kinds] * fields["half_size_m"][:, None]) @ axes
    outlines = shapely.convex_hull(shapely.linestrings(vertices_m[..., view[:2]]))
    low_m, high_m = np.array([world.low_m, world.high_m])[:, view[2]]
    near_m, far_m = np.clip(compute_aligned_bounds(world.solids), world.low_m, world.high_m)[..., view[2]]
    opacities = _MIN_OPACITY + (1 - _MIN_OPACITY) * (far_m - near_m) / (high_m - low_m)
    return [shapely.get_coordinates(outline) for outline in outlines], opacities


def convert_to_pixels(points_m: ArrayLike, world: World3d, view: View, image: Image.Image) -> list[float]:
    """Convert points [n, 2] in the plane of `view` to the flat list of coordinates that Pillow takes."""
    (left_m, bottom_m), (right_m, top_m) = np.array([world.low_m, world.high_m])[:, view[:2]]
    fractions = np.subtract(points_m, (left_m, top_m)) / (right_m - left_m, bottom_m - top_m)
    return (fractions * image.size).ravel().tolist()


@functools.lru_cache(maxsize=4)  # the frames of an episode share their background
def draw_view(world: World3d, view: View, pixels_per_m: float) -> Image.Image:
    """Draw `world` with its waypoints. Copy the result before modifying it."""
    size_m = np.subtract(world.high_m, world.low_m)[list(view[:2])]
    width_px, height_px = (_SUPERSAMPLING * np.ceil(size_m * pixels_per_m)).astype(int).tolist()
    image = Image.new("RGB", (width_px, height_px), BACKGROUND_COLOR)
    draw = ImageDraw.Draw(image, "RGBA")
    for outline_m, opacity in zip(*compute_silhouettes(world, view), strict=True):
        color = (*ImageColor.getrgb(_OBSTACLE_COLOR), round(255 * opacity))
        draw.polygon(convert_to_pixels(outline_m, world, view, image), color)
    draw.rectangle((0, 0, width_px - 1, height_px - 1), outline=_OBSTACLE_COLOR, width=_SUPERSAMPLING)
    for point_m in world.waypoints_m:
        center_px = convert_to_pixels(np.take(point_m, view[:2]), world, view, image)
        draw.circle(center_px, _SUPERSAMPLING * _MARKER_RADIUS_PX, GOAL_COLOR)
    return image.reduce(_SUPERSAMPLING)


def draw_world_3d(world: World3d, max_side_px: int) -> Image.Image:
    """Draw the top view of `world` above its side view, with its start."""
    pixels_per_m = max_side_px / np.subtract(world.high_m, world.low_m).max()
    images = [draw_view(world, view, pixels_per_m).copy() for view in (TOP_VIEW, SIDE_VIEW)]
    for image, view in zip(images, (TOP_VIEW, SIDE_VIEW), strict=True):
        if world.start_m:
            center_px = convert_to_pixels(np.take(world.start_m, view[:2]), world, view, image)
            ImageDraw.Draw(image).circle(center_px, _MARKER_RADIUS_PX, VEHICLE_COLOR)
    return Image.fromarray(np.vstack([np.asarray(image) for image in images]))
