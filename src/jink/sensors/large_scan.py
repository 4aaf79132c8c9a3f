"""Exact ray casting for a scan of many beams, with occlusion culling.

The blocks of a grid cell are visited from near to far, in rings of doubling radius. A block is skipped if
every beam toward its bounding circle has already ended in front of it. Each shape of the other blocks is
intersected only with the beams within its bearings, in half vectors, since most shapes span a few beams.

A branch that depends on a long computation is expensive to mispredict. Each stage therefore runs for a group
of blocks before the next begins: the occlusion test, the projection to beams, and the intersection.
"""

import math
from typing import NamedTuple

import numpy as np

from jink.backends.jit import inline
from jink.backends.simd import (
    HALF_WIDTH,
    SIMD_WIDTH,
    Mask,
    allocate_stack,
    broadcast,
    load,
    load_broadcast,
    load_half,
    make_prefix_mask,
    pop_lowest_bit,
    store,
    store_half,
    to_bitmask,
    where,
)
from jink.core.arrays import Floats
from jink.geometry.bearings import (
    BEARING_TOLERANCE_RAD,
    BearingInterval,
    compute_circle_bearings,
    compute_segment_bearings,
)
from jink.geometry.inverse_ranges import (
    compute_inverse_power,
    compute_line_coefficients,
    hit_circle,
    hit_segment,
)
from jink.geometry.rotations import rotate_2d
from jink.sensors.scan_pattern import COS, MAX_BEAM_COUNT, SIN, ScanPattern
from jink.worlds.uniform_grid import (
    Circles,
    GridCell,
    UniformGrid,
    count_blocks,
    count_cell_blocks,
    is_circle_within,
    load_block_bounds,
    load_circles,
    load_segments,
)

_MAX_RING_COUNT = 5
_MIN_BLOCKS_PER_RING = 3
_PADDED_BEAM_COUNT = MAX_BEAM_COUNT + 2 * SIMD_WIDTH
_ANY_SPAN = 0
_MAX_GROUP_SIZE = 4 * SIMD_WIDTH  # the blocks or shapes of a group are the bits of one integer

# A table has a column for each projected block or shape. These are the offsets of its rows, whose length is
# no power of two, so that the rows map to different cache sets.
_MAX_COLUMN_COUNT = (_MAX_GROUP_SIZE + 1) * SIMD_WIDTH
_SHAPE_TABLE_SIZE = 8 * _MAX_COLUMN_COUNT
_BLOCK_TABLE_SIZE = 3 * _MAX_COLUMN_COUNT
_FIRST_BEAM, _LAST_BEAM, _AX, _AY, _BX, _BY, _P, _Q = range(0, _SHAPE_TABLE_SIZE, _MAX_COLUMN_COUNT)
_X, _Y, _RADIUS, _INVERSE_POWER = _AX, _AY, _BX, _BY  # of a circle
_INVERSE_DISTANCE = _AX  # of a block


class CircleSet(NamedTuple):
    """Up to `_MAX_COLUMN_COUNT` circles that are not in the grid, such as moving obstacles."""

    rows: Floats
    """[3 or more, circles padded to whole vectors]: x, y and the radius, in the world frame."""
    circle_count: int
    sensor_m: tuple[float, float]
    """The position of the sensor in the world frame."""


class _Sensor(NamedTuple):
    cell: GridCell
    cos: float
    sin: float
    """The heading in the world frame."""
    beam_count: int
    first_bearing_rad: float
    beams_per_rad: float
    range_m: float


@inline
def cast_large_scan(
    grid: UniformGrid, cell: GridCell, cos: float, sin: float, pattern: ScanPattern, ranges_m: Floats
) -> None:
    """Cast every beam of a sensor. The arguments are those of `lidar_2d.cast_scan`."""
    inverse_ranges = allocate_stack(_PADDED_BEAM_COUNT)
    sensor = _begin_scan(cell, cos, sin, pattern, len(ranges_m), inverse_ranges)
    _complete_scan(grid, sensor, pattern, inverse_ranges, ranges_m)


@inline
def cast_large_scan_with_circles(
    grid: UniformGrid,
    cell: GridCell,
    cos: float,
    sin: float,
    pattern: ScanPattern,
    circles: CircleSet,
    ranges_m: Floats,
) -> None:
    """Cast every beam as `cast_large_scan` does, against `circles` too."""
    inverse_ranges = allocate_stack(_PADDED_BEAM_COUNT)
    shapes = allocate_stack(_SHAPE_TABLE_SIZE)
    sensor = _begin_scan(cell, cos, sin, pattern, len(ranges_m), inverse_ranges)
    column_count = 0
    for first_circle in range(0, circles.circle_count, SIMD_WIDTH):
        block = load_set_circles(circles, first_circle)
        lane_count = circles.circle_count - first_circle
        if to_bitmask(is_circle_within(block, 0.0, 0.0, sensor.range_m), lane_count):
            _project_circles(sensor, block, lane_count, shapes, column_count)
            column_count += SIMD_WIDTH
    _intersect_shapes(pattern.directions, shapes, 0, column_count, True, inverse_ranges)
    _complete_scan(grid, sensor, pattern, inverse_ranges, ranges_m)


@inline
def load_set_circles(circles: CircleSet, first_circle: int) -> Circles:
    """Load `circles` from `first_circle` on, relative to the sensor. Mask the excess lanes."""
    return (
        load(circles.rows, (0, first_circle)) - circles.sensor_m[0],
        load(circles.rows, (1, first_circle)) - circles.sensor_m[1],
        load(circles.rows, (2, first_circle)),
    )


@inline
def _begin_scan(
    cell: GridCell, cos: float, sin: float, pattern: ScanPattern, beam_count: int, inverse_ranges: Floats
) -> _Sensor:
    """Fill `inverse_ranges` with misses, and return the sensor."""
    for first_beam in range(0, beam_count, SIMD_WIDTH):
        store(inverse_ranges, first_beam, broadcast(0), SIMD_WIDTH)
    # `cell` may be a record, which Numba cannot return.
    cell_copy = GridCell(cell.offset, cell.circle_count, cell.segment_count, cell.x_m, cell.y_m)
    beams_per_rad: float = pattern.beams_per_rad  # type: ignore[assignment]  # None only for a small scan
    return _Sensor(cell_copy, cos, sin, beam_count, pattern.first_bearing_rad, beams_per_rad, pattern.range_m)


@inline
def _complete_scan(
    grid: UniformGrid, sensor: _Sensor, pattern: ScanPattern, inverse_ranges: Floats, ranges_m: Floats
) -> None:
    """Increase `inverse_ranges` by the shapes of the sensor's cell, and write the result to `ranges_m`."""
    cell = sensor.cell
    beam_count = sensor.beam_count
    blocks = allocate_stack(_BLOCK_TABLE_SIZE)
    shapes = allocate_stack(_SHAPE_TABLE_SIZE)
    for first_block in range(0, count_cell_blocks(cell), _MAX_COLUMN_COUNT):
        block_count = min(count_cell_blocks(cell) - first_block, _MAX_COLUMN_COUNT)
        for column in range(0, block_count, SIMD_WIDTH):
            _project_blocks(grid, sensor, first_block + column, blocks, column)
        ring_count = min(1 + block_count // _MIN_BLOCKS_PER_RING, _MAX_RING_COUNT)
        inverse_inner = math.inf
        inverse_outer = (1 << ring_count) / (2 * pattern.range_m)
        for _ in range(ring_count):
            for first_column in range(0, block_count, _MAX_GROUP_SIZE):
                columns = range(first_column, min(first_column + _MAX_GROUP_SIZE, block_count), SIMD_WIDTH)
                offsets = _find_visible_blocks(blocks, columns, inverse_inner, inverse_outer, inverse_ranges)
                circle_count = 0
                shape_count = 0
                while offsets:
                    offset, offsets = pop_lowest_bit(offsets)
                    block = first_block + first_column + offset
                    segment_block = block - count_blocks(cell.circle_count)
                    if segment_block < 0:
                        circles = load_circles(grid, cell, SIMD_WIDTH * block)
                        lane_count = cell.circle_count - SIMD_WIDTH * block
                        _project_circles(sensor, circles, lane_count, shapes, shape_count)
                        circle_count += SIMD_WIDTH
                    else:
                        _project_segments(grid, sensor, SIMD_WIDTH * segment_block, shapes, shape_count)
                    shape_count += SIMD_WIDTH
                _intersect_shapes(pattern.directions, shapes, 0, circle_count, True, inverse_ranges)
                _intersect_shapes(
                    pattern.directions, shapes, circle_count, shape_count, False, inverse_ranges
                )
            inverse_inner = inverse_outer
            inverse_outer /= 2

    for first_beam in range(0, beam_count, SIMD_WIDTH):
        nearest_m = min(1 / load(inverse_ranges, first_beam), pattern.range_m)
        store(ranges_m, first_beam, nearest_m, beam_count - first_beam)


@inline
def _project_blocks(
    grid: UniformGrid, sensor: _Sensor, first_block: int, blocks: Floats, column: int
) -> None:
    """Write the blocks from `first_block` on to the table `blocks`. One with no beam is infinitely far."""
    x, y, radius = load_block_bounds(grid, sensor.cell, first_block)
    is_in_range = is_circle_within((x, y, radius), 0.0, 0.0, sensor.range_m)
    is_candidate = is_in_range & make_prefix_mask(count_cell_blocks(sensor.cell) - first_block)
    inverse_distances = broadcast(0)
    if to_bitmask(is_candidate, SIMD_WIDTH):
        x, y = rotate_2d(x, y, sensor.cos, -sensor.sin)
        _store_beams(sensor, compute_circle_bearings(x, y, radius), is_candidate, blocks, column)
        distances_m = max(math.sqrt(x * x + y * y) - radius, 0.0)
        inverse_distances = where(_has_beams(blocks, column), 1 / distances_m, 0.0)
    store(blocks, _INVERSE_DISTANCE + column, inverse_distances, SIMD_WIDTH)


@inline
def _find_visible_blocks(
    blocks: Floats, columns: range, inverse_inner: float, inverse_outer: float, inverse_ranges: Floats
) -> int:
    """Return a bitmask of the blocks in `columns` that are between the radii of a ring and not occluded."""
    offsets = 0
    for column in columns:
        inverse_distances = load(blocks, _INVERSE_DISTANCE + column)
        is_in_ring = (inverse_distances <= inverse_inner) & (inverse_distances > inverse_outer)
        offsets |= to_bitmask(is_in_ring, SIMD_WIDTH) << (column - columns.start)
    visible_offsets = 0
    while offsets:
        offset, offsets = pop_lowest_bit(offsets)
        visible_offsets |= int(_is_visible(blocks, columns.start + offset, inverse_ranges)) << offset
    return visible_offsets


@inline
def _is_visible(blocks: Floats, column: int, inverse_ranges: Floats) -> bool:
    """Return whether a beam toward a block of the table `blocks` has not ended in front of it."""
    inverse_distance = load_broadcast(blocks, _INVERSE_DISTANCE + column)
    first_beam, last_beam = _get_beams(blocks, column)
    while True:
        beam_count = last_beam + 1 - first_beam
        low_lanes = to_bitmask(load(inverse_ranges, first_beam) < inverse_distance, SIMD_WIDTH)
        high_lanes = to_bitmask(load(inverse_ranges, first_beam + SIMD_WIDTH) < inverse_distance, SIMD_WIDTH)
        lanes = (low_lanes | high_lanes << SIMD_WIDTH) & ((1 << min(beam_count, 2 * SIMD_WIDTH)) - 1)
        if beam_count <= 2 * SIMD_WIDTH or lanes:  # for most blocks, no branch depends on the result
            return lanes != 0
        first_beam += 2 * SIMD_WIDTH


@inline
def _project_circles(sensor: _Sensor, circles: Circles, lane_count: int, shapes: Floats, column: int) -> None:
    """Write `lane_count` of the sensor-relative `circles` to the table `shapes`, in the sensor's frame."""
    x, y, radius = circles
    x, y = rotate_2d(x, y, sensor.cos, -sensor.sin)
    is_in_range = is_circle_within((x, y, radius), 0.0, 0.0, sensor.range_m)
    is_visible = is_in_range & make_prefix_mask(lane_count)
    _store_beams(sensor, compute_circle_bearings(x, y, radius), is_visible, shapes, column)
    store(shapes, _X + column, x, SIMD_WIDTH)
    store(shapes, _Y + column, y, SIMD_WIDTH)
    store(shapes, _RADIUS + column, radius, SIMD_WIDTH)
    store(shapes, _INVERSE_POWER + column, compute_inverse_power(x, y, radius), SIMD_WIDTH)


@inline
def _project_segments(
    grid: UniformGrid, sensor: _Sensor, first_segment: int, shapes: Floats, column: int
) -> None:
    """Write the block from `first_segment` on to the table `shapes`, in the sensor's frame."""
    ax, ay, bx, by = load_segments(grid, sensor.cell, first_segment)
    if not grid.one_sided:  # reverse the segments that face away
        is_reversed = ax * (by - ay) > ay * (bx - ax)
        ax, bx = where(is_reversed, bx, ax), where(is_reversed, ax, bx)
        ay, by = where(is_reversed, by, ay), where(is_reversed, ay, by)
    ax, ay = rotate_2d(ax, ay, sensor.cos, -sensor.sin)
    bx, by = rotate_2d(bx, by, sensor.cos, -sensor.sin)
    p, q, is_front_facing = compute_line_coefficients(ax, ay, bx, by)
    is_line_in_range = p * p + q * q > 1 / (sensor.range_m * sensor.range_m)
    is_visible = (
        is_front_facing & is_line_in_range & make_prefix_mask(sensor.cell.segment_count - first_segment)
    )
    _store_beams(sensor, compute_segment_bearings(ax, ay, bx, by), is_visible, shapes, column)
    store(shapes, _AX + column, ax, SIMD_WIDTH)
    store(shapes, _AY + column, ay, SIMD_WIDTH)
    store(shapes, _BX + column, bx, SIMD_WIDTH)
    store(shapes, _BY + column, by, SIMD_WIDTH)
    store(shapes, _P + column, p, SIMD_WIDTH)
    store(shapes, _Q + column, q, SIMD_WIDTH)


@inline
def _intersect_shapes(
    directions: Floats, shapes: Floats, start: int, stop: int, are_circles: bool, inverse_ranges: Floats
) -> None:
    """Increase `inverse_ranges` by the circles or segments in the columns `start` to `stop` of `shapes`."""
    for first_column in range(start, stop, _MAX_GROUP_SIZE):
        columns = range(first_column, min(first_column + _MAX_GROUP_SIZE, stop), SIMD_WIDTH)
        short, medium, long = _partition_by_span(shapes, columns)
        _intersect_selection(directions, shapes, first_column, short, 1, are_circles, inverse_ranges)
        _intersect_selection(directions, shapes, first_column, medium, 2, are_circles, inverse_ranges)
        _intersect_selection(directions, shapes, first_column, long, _ANY_SPAN, are_circles, inverse_ranges)


@inline
def _partition_by_span(shapes: Floats, columns: range) -> tuple[int, int, int]:
    """Return bitmasks of the shapes in `columns` whose beams lie in one, two, and more half vectors."""
    over_zero = 0
    over_one = 0
    over_two = 0
    for column in columns:
        first_halves = math.floor(load(shapes, _FIRST_BEAM + column) * (1 / HALF_WIDTH))
        spans = load(shapes, _LAST_BEAM + column) - HALF_WIDTH * first_halves
        shift = column - columns.start
        over_zero |= to_bitmask(_has_beams(shapes, column), SIMD_WIDTH) << shift
        over_one |= to_bitmask(spans >= HALF_WIDTH, SIMD_WIDTH) << shift
        over_two |= to_bitmask(spans >= 2 * HALF_WIDTH, SIMD_WIDTH) << shift
    return over_zero & ~over_one, over_one & ~over_two, over_two


@inline
def _intersect_selection(
    directions: Floats,
    shapes: Floats,
    first_column: int,
    offsets: int,
    span: int,
    are_circles: bool,
    inverse_ranges: Floats,
) -> None:
    """Intersect the shapes in the bitmask `offsets`, each with `span` half vectors of beams or `_ANY_SPAN`.

    A constant `span` unrolls the inner loop, whose exit the CPU would otherwise mispredict.
    """
    while offsets:
        offset, offsets = pop_lowest_bit(offsets)
        column = first_column + offset
        # The rows of a circle are the first four of a segment.
        segment = (
            load_broadcast(shapes, _AX + column),
            load_broadcast(shapes, _AY + column),
            load_broadcast(shapes, _BX + column),
            load_broadcast(shapes, _BY + column),
            load_broadcast(shapes, _P + column),
            load_broadcast(shapes, _Q + column),
        )
        first_beam, last_beam = _get_beams(shapes, column)
        first_beam &= -HALF_WIDTH
        for half in range((last_beam - first_beam) // HALF_WIDTH + 1 if span == _ANY_SPAN else span):
            beam = first_beam + HALF_WIDTH * half
            x = load_half(directions, (COS, beam))
            y = load_half(directions, (SIN, beam))
            previous = load_half(inverse_ranges, beam)
            if are_circles:
                store_half(inverse_ranges, beam, hit_circle(x, y, previous, segment[:4]))
            else:
                store_half(inverse_ranges, beam, hit_segment(x, y, previous, segment))


@inline
def _store_beams(
    sensor: _Sensor, bearings: BearingInterval, is_visible: Mask, table: Floats, column: int
) -> None:
    """Write the first and the last beam within `bearings`, with last < first if there is none."""
    beams_per_turn = math.tau * sensor.beams_per_rad
    start = (bearings.start_rad - (sensor.first_bearing_rad + BEARING_TOLERANCE_RAD)) * sensor.beams_per_rad
    start -= beams_per_turn * math.floor(start * (1 / beams_per_turn))
    end = start + (bearings.width_rad + 2 * BEARING_TOLERANCE_RAD) * sensor.beams_per_rad
    # An interval that wraps around includes beam 0. If it starts within the scan, take every beam.
    first_beams = where(end >= beams_per_turn, 0.0, math.floor(start) + 1)
    last_beams = where(start > sensor.beam_count - 1, end - beams_per_turn, end)
    store(table, _FIRST_BEAM + column, first_beams, SIMD_WIDTH)
    store(
        table,
        _LAST_BEAM + column,
        where(is_visible, min(last_beams, sensor.beam_count - 1), -1.0),
        SIMD_WIDTH,
    )


@inline
def _has_beams(table: Floats, column: int) -> Mask:
    return load(table, _FIRST_BEAM + column) <= load(table, _LAST_BEAM + column)


@inline
def _get_beams(table: Floats, column: int) -> tuple[int, int]:
    """Return the first and the last beam of a column."""
    return int(table[np.uint64(_FIRST_BEAM + column)]), int(table[np.uint64(_LAST_BEAM + column)])
