"""A raster of the distance to a world's static obstacles, which gives a lower bound at every point.

For the distance d to any set, d(p)² - |p|² is a minimum of affine functions, and so is concave. Hence d(p)²
is at least the bilinear interpolation of d² between the four nodes around p, less that of their squared
distances from p. The bound is exact near a single point, and tight along a wall, even in a coarse raster.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jink.backends.jit import inline
from jink.core.arrays import Array
from jink.worlds.clearance import rasterize_clearance
from jink.worlds.world import World

_SPACING_RADII = 0.5
_SATURATION_SPACINGS = 8  # beyond the radius; the cost of building grows with the square of the range
_BORDER_SPACINGS = 10  # from the world to the outermost nodes, which count as a wall
_MAX_LEVEL = np.iinfo(np.uint8).max

RASTER_FIELDS = [
    ("first_node", np.int64),
    ("row_count", np.int64),
    ("column_count", np.int64),
    ("origin_x_m", np.float64),
    ("origin_y_m", np.float64),
    ("spacing_m", np.float64),
    ("level_m", np.float64),
]
"""The record fields that locate a raster. The origin is its first node, and its values are in levels."""


class DistanceSample(NamedTuple):
    distance_m: float
    """A lower bound."""
    gradient_x: float
    gradient_y: float
    """A vector of any length away from the nearest obstacles; zero where the raster saturates."""


def build_distance_raster(
    world: World, radius_m: float, max_cell_count: int
) -> tuple[Array, tuple[Any, ...]]:
    """Rasterize `world` for discs of up to `radius_m`, with about `max_cell_count` cells at most.

    Returns:
        The nodes' distances in levels, rounded down, and the values of `RASTER_FIELDS` after the first.
    """
    spacing_m = max(_SPACING_RADII * radius_m, math.sqrt(math.prod(world.size_m) / max_cell_count))
    spacing_m = max(spacing_m, max(world.size_m) * _BORDER_SPACINGS / max_cell_count)  # for a narrow world
    origin_m = np.subtract(world.corner_m, _BORDER_SPACINGS * spacing_m)
    cell_counts = np.ceil(np.divide(world.size_m, spacing_m)).astype(int) + 2 * _BORDER_SPACINGS
    border = World(tuple(cell_counts * spacing_m), corner_m=tuple(origin_m))
    max_distance_m = radius_m + _SATURATION_SPACINGS * spacing_m
    distances_m = np.full(cell_counts[::-1] + 1, max_distance_m, np.float32)
    segments = np.concatenate([world.segments, border.lines])
    rasterize_clearance(world.circles, segments, tuple(origin_m - spacing_m / 2), spacing_m, distances_m)
    level_m = max_distance_m / _MAX_LEVEL
    levels = (distances_m.clip(min=0) / np.float32(level_m)).astype(np.uint8)
    return levels.ravel(), (*levels.shape, *origin_m, spacing_m, level_m)


@inline
def sample_distance(nodes: Array, raster: Any, x_m: float, y_m: float) -> DistanceSample:
    """Interpolate `nodes` at a world-frame point. `raster` is a record with `RASTER_FIELDS`."""
    spacing_m = raster.spacing_m
    x = (x_m - raster.origin_x_m) * (1 / spacing_m)
    y = (y_m - raster.origin_y_m) * (1 / spacing_m)
    column = int(x)
    row = int(y)
    if min(x, y) < 0 or not (0 <= column < raster.column_count - 1 and 0 <= row < raster.row_count - 1):
        return DistanceSample(0.0, 0.0, 0.0)
    x -= column
    y -= row
    lower_node = raster.first_node + row * raster.column_count + column
    lower, lower_slope = _interpolate_squares(nodes, lower_node, x)
    upper, upper_slope = _interpolate_squares(nodes, lower_node + raster.column_count, x)
    squared_distance_m2 = (lower + y * (upper - lower)) * (raster.level_m * raster.level_m)
    squared_distance_m2 -= (x * (1 - x) + y * (1 - y)) * (spacing_m * spacing_m)
    return DistanceSample(
        math.sqrt(max(squared_distance_m2, 0.0)), lower_slope + y * (upper_slope - lower_slope), upper - lower
    )


@inline
def _interpolate_squares(nodes: Array, left_node: int, fraction: float) -> tuple[float, float]:
    """Return the squared level at `fraction` of the way from `left_node` to the next node, and its slope."""
    left = float(nodes[np.uint64(left_node)])
    right = float(nodes[np.uint64(left_node + 1)])
    slope = right * right - left * left
    return left * left + fraction * slope, slope
