"""Draws a world as an image."""

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from jink.core.arrays import Array, Floats
from jink.worlds.occupancy import FREE, OCCUPIED, UNKNOWN, UNMAPPED
from jink.worlds.palette import BACKGROUND_COLOR
from jink.worlds.world import World

if TYPE_CHECKING:
    from jink.worlds.clearance import Region

_OBSTACLE_COLOR = "#55657c"
_WALL_COLOR = "#9aa9bf"
_UNKNOWN_COLOR = "#2a3342"
_REGION_COLOR = "#155e56"
_MOVING_COLOR = "#a78bfa"
_KEYFRAME_PATH_COLOR = "#4c3f7a"
_CELL_COLORS = {
    OCCUPIED: _OBSTACLE_COLOR,
    UNKNOWN: _UNKNOWN_COLOR,
    UNMAPPED: _UNKNOWN_COLOR,
    FREE: BACKGROUND_COLOR,
}
_SUPERSAMPLING = 2  # for smooth edges
_WALL_WIDTH_PX = 4
_MAP_OUTLINE_WIDTH_PX = 1


def convert_to_pixels(points_m: Floats, world: World, image: Image.Image) -> list[float]:
    """Convert points [n, 2] to Pillow's coordinates: a flat list, with y running down."""
    fractions = (np.reshape(points_m, (-1, 2)) - world.corner_m) / world.size_m
    return ((fractions * [1, -1] + [0, 1]) * (np.array(image.size) - 1)).ravel().tolist()


def draw_world(world: World, side_px: int = 512, region: Region | None = None) -> Image.Image:
    """Draw a world from above.

    Args:
        world: The world.
        side_px: The length of the image's longer side.
        region: A region to fill in green.

    Returns:
        An RGB image.
    """
    px_per_m = side_px / max(world.size_m)
    width_px, height_px = (_SUPERSAMPLING * max(2, round(side_m * px_per_m)) for side_m in world.size_m)
    image = Image.new("RGB", (width_px, height_px), BACKGROUND_COLOR)
    if grid := world.occupancy:
        cells = _resample_raster(grid.cells, grid.axes, np.array(grid.origin[:2]), world, image, UNKNOWN)
        cells.putpalette(
            [value for _, color in sorted(_CELL_COLORS.items()) for value in ImageColor.getrgb(color)]
        )
        image = cells.convert("RGB")
    if region:
        axes = region.cell_m * np.eye(2)
        mask = _resample_raster(255 * region.cells, axes, np.array(region.corner_m), world, image, 0)
        image.paste(_REGION_COLOR, mask=mask)
    draw = ImageDraw.Draw(image)
    for *center_m, radius_m in world.circles:
        center_px = convert_to_pixels(np.array(center_m), world, image)
        draw.circle(center_px, _SUPERSAMPLING * px_per_m * radius_m, _OBSTACLE_COLOR)
    for polygon in world.polygons:
        draw.polygon(convert_to_pixels(polygon, world, image), _OBSTACLE_COLOR)
    for segments, line_width_px in [(world.lines, _WALL_WIDTH_PX), (world.outline, _MAP_OUTLINE_WIDTH_PX)]:
        for segment_px in np.reshape(convert_to_pixels(segments, world, image), (-1, 4)).tolist():
            draw.line(segment_px, _WALL_COLOR, line_width_px)
    for trajectory in world.moving_obstacles.trajectory if world.moving_obstacles else ():
        draw.line(
            convert_to_pixels(np.array(trajectory.keyframes)[:, 1:], world, image),
            _KEYFRAME_PATH_COLOR,
            _SUPERSAMPLING,
        )
    return image.reduce(_SUPERSAMPLING)


def draw_moving_obstacles(background: Image.Image, world: World, obstacles: Floats) -> Image.Image:
    """Return a copy of an image of `world` with `obstacles`, whose rows start with x, y and the radius."""
    image = background.copy()
    draw = ImageDraw.Draw(image)
    px_per_m = image.width / world.size_m[0]
    for *center_m, radius_m in obstacles[obstacles[:, 2] > 0, :3]:
        draw.circle(convert_to_pixels(np.array(center_m), world, image), px_per_m * radius_m, _MOVING_COLOR)
    return image


def _resample_raster(
    raster: Array, axes: Floats, origin_m: Floats, world: World, image: Image.Image, fill_value: int
) -> Image.Image:
    """Resample a raster, whose columns and rows run along `axes` from `origin_m`, to the size of `image`."""
    cells_from_world = np.linalg.inv(axes)
    pixel_steps = np.diag(np.divide(world.size_m, image.size) * [1, -1]) @ cells_from_world
    top_left = (np.add(world.corner_m, (0, world.size_m[1])) - origin_m) @ cells_from_world
    coefficients = np.vstack([pixel_steps, top_left]).T.ravel().tolist()
    source = Image.fromarray(np.ascontiguousarray(raster, np.uint8))
    return source.transform(image.size, Image.Transform.AFFINE, coefficients, fillcolor=fill_value)
