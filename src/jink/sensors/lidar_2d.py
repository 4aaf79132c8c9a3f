"""A planar LIDAR: exact ray casting against the shapes of one grid cell.

A scan of at most `PACKET_SIZE` beams is one `ray_packet`. `large_scan` casts a scan with more beams.
"""

from jink.backends.jit import inline
from jink.backends.simd import (
    HALF_WIDTH,
    SIMD_WIDTH,
    extract_lane,
    load_partial,
    pop_lowest_bit,
    store,
    store_half,
    to_bitmask,
)
from jink.core.arrays import Floats
from jink.geometry.intersection import intersect_circle
from jink.geometry.rotations import rotate_2d
from jink.sensors.large_scan import CircleSet, cast_large_scan, cast_large_scan_with_circles, load_set_circles
from jink.sensors.ray_packet import cast_ray_packet
from jink.sensors.scan_pattern import PACKET_SIZE, Rays, ScanPattern, load_rays
from jink.worlds.uniform_grid import GridCell, UniformGrid, is_circle_within


@inline
def cast_scan(
    grid: UniformGrid, cell: GridCell, cos: float, sin: float, pattern: ScanPattern, ranges_m: Floats
) -> None:
    """Cast every beam of a sensor.

    Args:
        grid: The worlds' shapes.
        cell: The sensor's position.
        cos: The cosine of the sensor's heading in the world frame.
        sin: The sine of the sensor's heading in the world frame.
        pattern: The sensor's beams.
        ranges_m: [beams]: receives the ranges, with `pattern.range_m` for a beam that hits nothing.
    """
    _cast_scan_by_size(grid, cell, cos, sin, pattern, pattern.beams_per_rad, ranges_m)


@inline
def _cast_scan_by_size(
    grid: UniformGrid,
    cell: GridCell,
    cos: float,
    sin: float,
    pattern: ScanPattern,
    beams_per_rad: float | None,
    ranges_m: Floats,
) -> None:
    # Numba removes a branch before compiling it only if its condition compares an argument with None.
    if beams_per_rad is not None and len(ranges_m) > PACKET_SIZE:
        cast_large_scan(grid, cell, cos, sin, pattern, ranges_m)
    else:
        _cast_small_scan(grid, cell, cos, sin, pattern, ranges_m)


@inline
def cast_scan_with_circles(
    grid: UniformGrid,
    cell: GridCell,
    cos: float,
    sin: float,
    pattern: ScanPattern,
    circles: CircleSet,
    ranges_m: Floats,
) -> None:
    """Cast every beam as `cast_scan` does, against `circles` too."""
    beam_count = len(ranges_m)
    if beam_count > PACKET_SIZE:
        cast_large_scan_with_circles(grid, cell, cos, sin, pattern, circles, ranges_m)
        return
    _cast_small_scan(grid, cell, cos, sin, pattern, ranges_m)
    for first_circle in range(0, circles.circle_count, SIMD_WIDTH):
        x, y, radius = load_set_circles(circles, first_circle)
        is_in_range = is_circle_within((x, y, radius), 0.0, 0.0, pattern.range_m)
        candidates = to_bitmask(is_in_range, circles.circle_count - first_circle)
        while candidates:
            lane, candidates = pop_lowest_bit(candidates)
            circle = (extract_lane(x, lane), extract_lane(y, lane), extract_lane(radius, lane))
            for first_beam in range(0, beam_count, SIMD_WIDTH):
                rays = _load_world_rays(pattern, first_beam, cos, sin)
                previous_m = load_partial(ranges_m, first_beam, beam_count - first_beam)
                nearest_m = intersect_circle(rays.x, rays.y, previous_m, *circle)
                store(ranges_m, first_beam, nearest_m, beam_count - first_beam)


@inline
def _cast_small_scan(
    grid: UniformGrid, cell: GridCell, cos: float, sin: float, pattern: ScanPattern, ranges_m: Floats
) -> None:
    beam_count = len(ranges_m)
    right_x, right_y, left_x, left_y = pattern.frustum
    frustum = (*rotate_2d(right_x, right_y, cos, sin), *rotate_2d(left_x, left_y, cos, sin))
    low_rays = _load_world_rays(pattern, 0, cos, sin)
    # The second vector ends at the last beam, and may overlap the first: a masked store can be slow.
    if beam_count > SIMD_WIDTH + HALF_WIDTH:
        first_beam = beam_count - SIMD_WIDTH
        high_rays = _load_world_rays(pattern, first_beam, cos, sin)
        low_m, high_m = cast_ray_packet(grid, cell, low_rays, high_rays, SIMD_WIDTH, frustum, pattern.range_m)
        store(ranges_m, first_beam, high_m, SIMD_WIDTH)
    else:
        first_beam = max(beam_count - HALF_WIDTH, 0)
        high_rays = _load_world_rays(pattern, first_beam, cos, sin)
        low_m, high_m = cast_ray_packet(grid, cell, low_rays, high_rays, HALF_WIDTH, frustum, pattern.range_m)
        if beam_count > SIMD_WIDTH:
            store_half(ranges_m, first_beam, high_m)
    store(ranges_m, 0, low_m, beam_count)


@inline
def _load_world_rays(pattern: ScanPattern, first_beam: int, cos: float, sin: float) -> Rays:
    """Return the world-frame directions of the beams from `first_beam` on, at the heading (`cos`, `sin`)."""
    x, y = load_rays(pattern, first_beam)
    return Rays(*rotate_2d(x, y, cos, sin))
