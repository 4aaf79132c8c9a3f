"""Exact ray casting of up to `PACKET_SIZE` rays from one point against the shapes of one grid cell.

SIMD vectors of shapes are culled by range and by the rays' frustum. Each remaining shape is then intersected
with all rays, whose ranges stay in registers.
"""

from jink.backends.jit import inline
from jink.backends.simd import (
    SIMD_WIDTH,
    Float32x16,
    broadcast,
    make_prefix_mask,
    pop_lowest_bit,
    to_bitmask,
    where,
)
from jink.geometry.distances import compute_squared_segment_distance
from jink.geometry.intersection import intersect_circle, intersect_segment
from jink.sensors.scan_pattern import Frustum, Rays
from jink.worlds.uniform_grid import (
    MAX_SCALAR_SEGMENT_COUNT,
    GridCell,
    UniformGrid,
    find_lines_within,
    load_circle,
    load_circles,
    load_segment,
    load_segments,
)

_CULLING_MARGIN_M = 1e-2  # so that rounding never culls a shape that a ray hits
_CIRCLES_PER_BITMASK = 3 * SIMD_WIDTH  # one loop over the candidates has one mispredicted exit


@inline
def cast_ray_packet(
    grid: UniformGrid,
    cell: GridCell,
    low_rays: Rays,
    high_rays: Rays,
    high_ray_count: int,
    frustum: Frustum,
    max_range_m: float,
) -> tuple[Float32x16, Float32x16]:
    """Cast two SIMD vectors of rays from one point.

    Args:
        grid: The worlds' shapes.
        cell: The rays' origin.
        low_rays: `SIMD_WIDTH` directions, in the world frame.
        high_rays: More directions, in the world frame.
        high_ray_count: The number of lanes of `high_rays` that are used. If it is the constant `HALF_WIDTH`,
            LLVM does not compute the other lanes.
        frustum: The sector that contains all rays. Shapes outside it are culled.
        max_range_m: The range of a ray that hits nothing.

    Returns:
        The ranges of `low_rays` and of `high_rays`.
    """
    is_used = make_prefix_mask(high_ray_count)
    low_m = broadcast(max_range_m)
    high_m = where(is_used, low_m, 0.0)

    first_circle = 0
    while first_circle < cell.circle_count:
        candidates = _find_visible_circles(grid, cell, first_circle, frustum, max_range_m)
        while candidates:
            offset, candidates = pop_lowest_bit(candidates)
            circle = load_circle(grid, cell, first_circle + offset)
            low_m = intersect_circle(low_rays.x, low_rays.y, low_m, *circle)
            high_m = where(is_used, intersect_circle(high_rays.x, high_rays.y, high_m, *circle), 0.0)
        first_circle += _CIRCLES_PER_BITMASK

    first_segment = 0
    while first_segment < cell.segment_count:
        candidates = _find_visible_segments(grid, cell, first_segment, frustum, max_range_m)
        while candidates:
            offset, candidates = pop_lowest_bit(candidates)
            segment = load_segment(grid, cell, first_segment + offset)
            low_m = intersect_segment(low_rays.x, low_rays.y, low_m, *segment)
            high_m = where(is_used, intersect_segment(high_rays.x, high_rays.y, high_m, *segment), 0.0)
        first_segment += SIMD_WIDTH
    return low_m, high_m


@inline
def _find_visible_circles(
    grid: UniformGrid, cell: GridCell, first_circle: int, frustum: Frustum, max_range_m: float
) -> int:
    """Return a bitmask of the circles in range and in `frustum`, of `_CIRCLES_PER_BITMASK` circles."""
    circle_count = min(cell.circle_count - first_circle, _CIRCLES_PER_BITMASK)
    candidates = 0
    shift = 0
    while shift < circle_count:
        x, y, radius = load_circles(grid, cell, first_circle + shift)
        right_depth_m, left_depth_m = _compute_frustum_depths(frustum, x, y)
        frustum_depth_m = min(right_depth_m, left_depth_m) + radius + _CULLING_MARGIN_M
        max_distance_m = radius + max_range_m
        # One comparison is faster than two masks, which AVX2 has to pack.
        is_visible = min(frustum_depth_m, max_distance_m * max_distance_m - x * x - y * y) > 0.0
        candidates |= to_bitmask(is_visible, SIMD_WIDTH) << shift
        shift += SIMD_WIDTH
    return candidates & ((1 << circle_count) - 1)


@inline
def _find_visible_segments(
    grid: UniformGrid, cell: GridCell, first_segment: int, frustum: Frustum, max_range_m: float
) -> int:
    """Return a bitmask that includes the segments in range and in `frustum`, of one SIMD vector of them."""
    if cell.segment_count <= MAX_SCALAR_SEGMENT_COUNT:
        return find_lines_within(grid, cell, 0.0, 0.0, max_range_m)
    ax, ay, bx, by = load_segments(grid, cell, first_segment)
    a_right_m, a_left_m = _compute_frustum_depths(frustum, ax, ay)
    b_right_m, b_left_m = _compute_frustum_depths(frustum, bx, by)
    is_in_frustum = min(max(a_right_m, b_right_m), max(a_left_m, b_left_m)) > -_CULLING_MARGIN_M
    is_in_range = compute_squared_segment_distance(ax, ay, bx, by) < max_range_m * max_range_m
    return to_bitmask(is_in_frustum & is_in_range, cell.segment_count - first_segment)


@inline
def _compute_frustum_depths(frustum: Frustum, x: Float32x16, y: Float32x16) -> tuple[Float32x16, Float32x16]:
    """Return the signed distances of points from the frustum's right and left edges, positive inward."""
    right_x, right_y, left_x, left_y = frustum
    return y * right_x - x * right_y, x * left_y - y * left_x
