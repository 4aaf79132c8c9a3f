"""The spatial index: a uniform grid in which each cell holds a copy of all shapes within the query radius.

A query reads one cell, so its cost does not grow with the world. A cell stores its circles and then its
segments as a structure of arrays (all x, then all y, ...), for SIMD loads. Coordinates are relative to the
cell's center, so float32 is as precise in a large world as in a small one.

Shapes are sorted by `spatial_order`, so each block of `SIMD_WIDTH` consecutive shapes is compact. The
bounding circles of the blocks precede the cell's shapes, and let a query skip whole blocks.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jink.backends.jit import inline, kernel
from jink.backends.simd import (
    SIMD_WIDTH,
    Float32x16,
    Mask,
    broadcast,
    find_min_lane,
    load,
    make_prefix_mask,
    prefetch,
    to_bitmask,
    where,
)
from jink.core.arrays import Array, Floats, Ints
from jink.core.errors import JinkError
from jink.geometry.distances import compute_squared_segment_distance
from jink.worlds.spatial_order import sort_circles, sort_segments
from jink.worlds.world import Point, World, compute_bounds

MAX_GRID_BYTES = 512 * 2**20
MAX_SCALAR_SEGMENT_COUNT = 2
"""Up to this many segments in a cell, such as a field's walls, scalar culling is faster than SIMD."""

_MAX_CELLS_PER_SIDE = 256
_CELL_SIZE_PER_QUERY_RADIUS = 0.6  # smaller cells hold fewer irrelevant shapes, but more copies of each
_HALF_DIAGONAL_PER_CELL_SIZE = 0.71  # rounded up
_BLOCK_MARGIN_M = 1e-2  # so that rounding never puts a shape outside its block's bounding circle
_LINE_MARGIN_M = np.float32(1e-2)  # so that rounding never culls a segment that is in range

_FLOATS_PER_CIRCLE = 3
_FLOATS_PER_SEGMENT = 4
_FLOATS_PER_CACHE_LINE = 16
_TYPICAL_CELL_FLOATS = 6 * _FLOATS_PER_CACHE_LINE
_MAX_PREFETCHED_FLOATS = 64 * _FLOATS_PER_CACHE_LINE

_HEADER_SIZE = 3
_OFFSET, _CIRCLE_COUNT, _SEGMENT_COUNT = range(_HEADER_SIZE)

type Circles = tuple[Float32x16, Float32x16, Float32x16]
"""The x and y of the centers, and the radii."""
type Segments = tuple[Float32x16, Float32x16, Float32x16, Float32x16]
"""The x and y of the first endpoints, and those of the second."""


class UniformGrid(NamedTuple):
    """The shapes of several worlds, indexed by cells of the same size and extent."""

    cells: Ints
    """[worlds, rows, columns, 3]: each cell's header, with its offset in `shapes` and its shape counts."""
    shapes: Floats
    """The shapes of all cells, padded at the end for SIMD loads and prefetches."""
    cell_size_m: float
    corner_m: Point
    """The lower left corner in the world frame."""
    one_sided: bool
    """Whether back-face culling is valid: a ray can hit a segment only from the segment's right."""


class GridCell(NamedTuple):
    """A query point, and the header of the cell that contains it."""

    offset: int
    """The index of the cell's first shape in `UniformGrid.shapes`."""
    circle_count: int
    """The number of circles."""
    segment_count: int
    """The number of segments."""
    x_m: float
    y_m: float
    """The query point, relative to the cell's center."""


GRID_CELL_DTYPE = np.dtype({"names": GridCell._fields, "formats": 3 * [np.int32] + 2 * [np.float32]})
"""For arrays of cells. In a kernel, a record of this type can be passed as a `GridCell`."""


def build_grid(worlds: Sequence[World], query_radius_m: float, one_sided: bool = False) -> UniformGrid:
    """Index the circles and segments of `worlds`.

    Args:
        worlds: The worlds, which queries select by their index.
        query_radius_m: The maximum distance from a query point at which a query must find a shape.
        one_sided: Whether to enable back-face culling, which requires that no ray starts inside a solid.

    Returns:
        A grid that covers every world.

    Raises:
        JinkError: If the grid would take more than `MAX_GRID_BYTES`.
    """
    corners_m = np.array([(world.corner_m, np.add(world.corner_m, world.size_m)) for world in worlds], float)
    corner_m, (width_m, height_m) = compute_bounds(corners_m.reshape(-1, 2), 0)
    cell_size_m = float(
        max(query_radius_m * _CELL_SIZE_PER_QUERY_RADIUS, max(width_m, height_m) / _MAX_CELLS_PER_SIDE)
    )
    row_count = math.ceil(height_m / cell_size_m)
    column_count = math.ceil(width_m / cell_size_m)
    cells = np.zeros((len(worlds), row_count, column_count, _HEADER_SIZE), np.int32)
    world_shapes = []

    float_count = 0
    for world, headers in zip(worlds, cells, strict=True):
        circles, segments = _collect_shapes(world, corner_m, one_sided)
        world_shapes.append((circles, segments))
        _bin_shapes(circles, segments, cell_size_m, query_radius_m, headers, headers, np.empty(0, np.float32))
        float_count = _assign_offsets(headers, float_count)
        if float_count * np.float32().itemsize + cells.nbytes > MAX_GRID_BYTES:
            raise JinkError(
                f"too many obstacles lie within {query_radius_m:g} m of each other: the spatial index would "
                f"exceed its limit of {MAX_GRID_BYTES >> 20} MB; use fewer obstacles or a shorter range_m"
            )

    shapes = np.zeros(float_count + _TYPICAL_CELL_FLOATS, np.float32)
    for (circles, segments), headers in zip(world_shapes, cells, strict=True):
        _bin_shapes(circles, segments, cell_size_m, query_radius_m, np.zeros_like(headers), headers, shapes)
    return UniformGrid(cells, shapes, cell_size_m, corner_m, one_sided)


def _collect_shapes(world: World, corner_m: Point, one_sided: bool) -> tuple[Floats, Floats]:
    """Return the circles [n, 3] and the segments [n, 4] of `world`, relative to `corner_m`."""
    segments = world.segments
    if one_sided:  # a thin wall is visible from both sides, so it needs a reversed copy
        segments = np.concatenate([segments, np.roll(world.lines, 2, axis=1)])
    return sort_circles(world.circles - (*corner_m, 0)), sort_segments(segments - (*corner_m, *corner_m))


@kernel
def _assign_offsets(headers: Ints, float_count: int) -> int:
    """Allocate the cells of one world after `float_count` values, and return the new number of values."""
    for row in range(headers.shape[0]):
        for column in range(headers.shape[1]):
            circle_count = headers[row, column, _CIRCLE_COUNT]
            segment_count = headers[row, column, _SEGMENT_COUNT]
            float_count += _FLOATS_PER_CIRCLE * (count_blocks(circle_count) + count_blocks(segment_count))
            headers[row, column, _OFFSET] = float_count
            float_count += _FLOATS_PER_CIRCLE * circle_count + _FLOATS_PER_SEGMENT * segment_count
    return float_count


@kernel
def _bin_shapes(
    circles: Floats,
    segments: Floats,
    cell_size_m: float,
    query_radius_m: float,
    counters: Ints,
    headers: Ints,
    shapes: Floats,
) -> None:
    """Run one pass of a counting sort that copies the shapes of one world into its cells.

    Args:
        circles: [n, 3], relative to the grid's corner.
        segments: [n, 4], relative to the grid's corner.
        cell_size_m: The side of a cell.
        query_radius_m: The maximum distance from a cell at which it holds a shape.
        counters: [rows, columns, 3]: headers of zeros, in which each cell's shapes are counted.
        headers: The headers from the first pass, with their offsets. The first pass ignores them.
        shapes: Receives the shapes. It is empty in the first pass, which only counts.
    """
    row_count, column_count, _ = counters.shape
    for shape_index in range(len(circles) + len(segments)):
        is_circle = shape_index < len(circles)
        if is_circle:  # treated as a segment of no length, inflated by the radius
            ax, ay, radius_m = circles[shape_index]
            bx = ax
            by = ay
        else:
            ax, ay, bx, by = segments[shape_index - len(circles)]
            radius_m = 0.0
        count_field = _CIRCLE_COUNT if is_circle else _SEGMENT_COUNT
        margin_m = query_radius_m + radius_m
        max_distance_m = margin_m + _HALF_DIAGONAL_PER_CELL_SIZE * cell_size_m
        columns = _find_cell_range(ax, bx, margin_m, cell_size_m, column_count)
        for row in _find_cell_range(ay, by, margin_m, cell_size_m, row_count):
            for column in columns:
                x = _compute_cell_center(column, cell_size_m)
                y = _compute_cell_center(row, cell_size_m)
                if compute_squared_segment_distance(ax - x, ay - y, bx - x, by - y) > max_distance_m**2:
                    continue
                if len(shapes):
                    stride = headers[row, column, count_field]
                    offset = headers[row, column, _OFFSET] + counters[row, column, count_field]
                    if is_circle:
                        _store_strided(shapes, offset, stride, (ax - x, ay - y, radius_m))
                    else:
                        offset += _FLOATS_PER_CIRCLE * headers[row, column, _CIRCLE_COUNT]
                        _store_strided(shapes, offset, stride, (ax - x, ay - y, bx - x, by - y))
                counters[row, column, count_field] += 1
    if len(shapes):
        for row in range(row_count):
            for column in range(column_count):
                _store_block_bounds(shapes, headers[row, column])


@inline
def _store_block_bounds(shapes: Floats, header: Ints) -> None:
    """Write the bounding circle of each block of a cell, which is centered on the block's bounding box."""
    circle_count = header[_CIRCLE_COUNT]
    circle_block_count = count_blocks(circle_count)
    block_count = circle_block_count + count_blocks(header[_SEGMENT_COUNT])
    for block in range(block_count):
        is_circle = block < circle_block_count
        stride = circle_count if is_circle else header[_SEGMENT_COUNT]
        first_shape = SIMD_WIDTH * (block if is_circle else block - circle_block_count)
        offset = header[_OFFSET] + first_shape + (0 if is_circle else _FLOATS_PER_CIRCLE * circle_count)
        ax = load(shapes, offset)
        ay = load(shapes, offset + stride)
        third_field = load(shapes, offset + 2 * stride)
        bx = ax if is_circle else third_field
        by = ay if is_circle else load(shapes, offset + 3 * stride)
        radius_m = third_field if is_circle else broadcast(0)

        is_shape = make_prefix_mask(stride - first_shape)
        x = (_find_max(is_shape, max(ax, bx)) - _find_max(is_shape, -min(ax, bx))) / 2
        y = (_find_max(is_shape, max(ay, by)) - _find_max(is_shape, -min(ay, by))) / 2
        a_distances_m2 = (ax - x) * (ax - x) + (ay - y) * (ay - y)
        b_distances_m2 = (bx - x) * (bx - x) + (by - y) * (by - y)
        extent_m = _find_max(is_shape, math.sqrt(max(a_distances_m2, b_distances_m2)) + radius_m)
        bounds_offset = header[_OFFSET] - _FLOATS_PER_CIRCLE * block_count + block
        _store_strided(shapes, bounds_offset, block_count, (x, y, extent_m + _BLOCK_MARGIN_M))


@inline
def _find_max(mask: Mask, values: Float32x16) -> float:
    return -find_min_lane(where(mask, -values, math.inf))


@inline
def count_blocks(shape_count: int) -> int:
    """Return the number of blocks that hold `shape_count` circles or segments."""
    return (shape_count + SIMD_WIDTH - 1) // SIMD_WIDTH


@inline
def _store_strided(shapes: Floats, offset: int, stride: int, values: tuple[float, ...]) -> None:
    for value_index in range(len(values)):
        shapes[offset + value_index * stride] = values[value_index]


@inline
def _find_cell_index(coordinate_m: float, cell_size_m: float, cell_count: int) -> int:
    """Return the row or column that contains `coordinate_m`, clamped to the grid."""
    return min(max(int(coordinate_m * (1 / cell_size_m)), 0), cell_count - 1)


@inline
def _find_cell_range(a_m: float, b_m: float, margin_m: float, cell_size_m: float, cell_count: int) -> range:
    """Return the rows or columns within `margin_m` of the interval between `a_m` and `b_m`."""
    first_index = _find_cell_index(min(a_m, b_m) - margin_m, cell_size_m, cell_count)
    last_index = _find_cell_index(max(a_m, b_m) + margin_m, cell_size_m, cell_count)
    return range(first_index, last_index + 1)


@inline
def _compute_cell_center(cell_index: int, cell_size_m: float) -> float:
    return (cell_index + 0.5) * cell_size_m


@inline
def find_cell(grid: UniformGrid, world_index: int, x_m: float, y_m: float) -> GridCell:
    """Return the cell of a world-frame point. A point outside the grid gets the nearest cell."""
    row, column, cell_x_m, cell_y_m = locate_point(grid, x_m, y_m)
    # Unsigned indices spare Numba's test for a negative index.
    header = grid.cells[np.uint64(world_index), np.uint64(row), np.uint64(column)]
    return GridCell(header[_OFFSET], header[_CIRCLE_COUNT], header[_SEGMENT_COUNT], cell_x_m, cell_y_m)


@inline
def locate_point(grid: UniformGrid, x_m: float, y_m: float) -> tuple[int, int, float, float]:
    """Return the row and the column of a world-frame point, and its x and y from that cell's center."""
    _, row_count, column_count, _ = grid.cells.shape
    grid_x_m = x_m - grid.corner_m[0]
    grid_y_m = y_m - grid.corner_m[1]
    row = _find_cell_index(grid_y_m, grid.cell_size_m, row_count)
    column = _find_cell_index(grid_x_m, grid.cell_size_m, column_count)
    center_x_m = _compute_cell_center(column, grid.cell_size_m)
    center_y_m = _compute_cell_center(row, grid.cell_size_m)
    return row, column, grid_x_m - center_x_m, grid_y_m - center_y_m


@inline
def prefetch_header(grid: UniformGrid, world_index: int, row: int, column: int) -> None:
    """Prefetch the header of a cell, which `find_cell` reads."""
    prefetch(grid.cells, (world_index, row, column, _CIRCLE_COUNT))


@inline
def store_cell(cells: Array, index: int, cell: GridCell) -> None:
    """Write `cell` to `cells[index]`, a record of `GRID_CELL_DTYPE`."""
    record = cells[index]
    record.offset, record.circle_count, record.segment_count, record.x_m, record.y_m = cell


@inline
def prefetch_cell(grid: UniformGrid, cell: GridCell) -> None:
    """Prefetch the shapes of a cell of typical size. In a pool of many worlds they are rarely cached."""
    for offset in range(0, _TYPICAL_CELL_FLOATS, _FLOATS_PER_CACHE_LINE):
        prefetch(grid.shapes, cell.offset + offset)


@inline
def prefetch_large_cell(grid: UniformGrid, cell: GridCell) -> None:
    """Prefetch the shapes of a cell that may hold hundreds of them."""
    if len(grid.cells) == 1:  # all environments share the world, which therefore stays in the cache
        return
    bounds_count = _FLOATS_PER_CIRCLE * count_cell_blocks(cell)
    float_count = _FLOATS_PER_CIRCLE * cell.circle_count + _FLOATS_PER_SEGMENT * cell.segment_count
    for offset in range(0, min(bounds_count + float_count, _MAX_PREFETCHED_FLOATS), _FLOATS_PER_CACHE_LINE):
        prefetch(grid.shapes, cell.offset - bounds_count + offset)


@inline
def count_cell_blocks(cell: GridCell) -> int:
    """Return the number of blocks in `cell`. Those of circles precede those of segments."""
    return count_blocks(cell.circle_count) + count_blocks(cell.segment_count)


@inline
def load_block_bounds(grid: UniformGrid, cell: GridCell, first_block: int) -> Circles:
    """Load the bounding circles of a cell's blocks from `first_block` on, as `load_circles` does."""
    stride = count_cell_blocks(cell)
    offset = cell.offset - _FLOATS_PER_CIRCLE * stride + first_block
    return (
        load(grid.shapes, offset) - cell.x_m,
        load(grid.shapes, offset + stride) - cell.y_m,
        load(grid.shapes, offset + 2 * stride),
    )


@inline
def find_blocks_within(
    grid: UniformGrid, cell: GridCell, first_block: int, x_m: float, y_m: float, max_distance_m: float
) -> int:
    """Return a bitmask of the blocks from `first_block` on that may be within `max_distance_m` of a point."""
    is_near = is_circle_within(load_block_bounds(grid, cell, first_block), x_m, y_m, max_distance_m)
    return to_bitmask(is_near, count_cell_blocks(cell) - first_block)


@inline
def is_circle_within(circles: Circles, x_m: float, y_m: float, max_distance_m: float) -> Mask:
    """Return whether each of `circles` is within `max_distance_m` of the point (`x_m`, `y_m`)."""
    x, y, radius = circles
    dx = x - x_m
    dy = y - y_m
    limit_m = radius + max_distance_m
    return dx * dx + dy * dy <= limit_m * limit_m


@inline
def load_circles(grid: UniformGrid, cell: GridCell, first_circle: int) -> Circles:
    """Load a cell's circles from `first_circle` on, relative to its query point. Mask the excess lanes."""
    offset = cell.offset + first_circle
    stride = cell.circle_count
    return (
        load(grid.shapes, offset) - cell.x_m,
        load(grid.shapes, offset + stride) - cell.y_m,
        load(grid.shapes, offset + 2 * stride),
    )


@inline
def load_segments(grid: UniformGrid, cell: GridCell, first_segment: int) -> Segments:
    """Load a cell's segments from `first_segment` on, relative to its query point. Mask the excess lanes."""
    offset = cell.offset + _FLOATS_PER_CIRCLE * cell.circle_count + first_segment
    stride = cell.segment_count
    return (
        load(grid.shapes, offset) - cell.x_m,
        load(grid.shapes, offset + stride) - cell.y_m,
        load(grid.shapes, offset + 2 * stride) - cell.x_m,
        load(grid.shapes, offset + 3 * stride) - cell.y_m,
    )


@inline
def load_circle(grid: UniformGrid, cell: GridCell, circle_index: int) -> tuple[float, float, float]:
    """Return one lane of `load_circles` as scalars."""
    offset = cell.offset + circle_index
    stride = cell.circle_count
    return (
        grid.shapes[np.uint64(offset)] - np.float32(cell.x_m),
        grid.shapes[np.uint64(offset + stride)] - np.float32(cell.y_m),
        grid.shapes[np.uint64(offset + 2 * stride)],
    )


@inline
def load_segment(grid: UniformGrid, cell: GridCell, segment_index: int) -> tuple[float, float, float, float]:
    """Return one lane of `load_segments` as scalars."""
    offset = cell.offset + _FLOATS_PER_CIRCLE * cell.circle_count + segment_index
    stride = cell.segment_count
    return (
        grid.shapes[np.uint64(offset)] - np.float32(cell.x_m),
        grid.shapes[np.uint64(offset + stride)] - np.float32(cell.y_m),
        grid.shapes[np.uint64(offset + 2 * stride)] - np.float32(cell.x_m),
        grid.shapes[np.uint64(offset + 3 * stride)] - np.float32(cell.y_m),
    )


@inline
def find_lines_within(
    grid: UniformGrid, cell: GridCell, x_m: float, y_m: float, max_distance_m: float
) -> int:
    """Return a bitmask of the segments whose lines pass within `max_distance_m` of the point (`x_m`, `y_m`).

    `cell` must have 1 to `MAX_SCALAR_SEGMENT_COUNT` segments.
    """
    candidates = 0
    limit_m = np.float32(max_distance_m) + _LINE_MARGIN_M
    for lane in range(MAX_SCALAR_SEGMENT_COUNT):
        ax, ay, bx, by = load_segment(grid, cell, lane)
        dx = bx - ax
        dy = by - ay
        cross_m2 = (ax - np.float32(x_m)) * dy - (ay - np.float32(y_m)) * dx
        candidates |= int(cross_m2 * cross_m2 <= limit_m * limit_m * (dx * dx + dy * dy)) << lane
        if lane + 1 == cell.segment_count:
            break
    return candidates


@inline
def find_circles_within(
    grid: UniformGrid, cell: GridCell, first_circle: int, x_m: float, y_m: float, max_distance_m: float
) -> tuple[Circles, int]:
    """Run the broad phase of a collision test on one SIMD vector of a cell's circles.

    Args:
        grid: The worlds' shapes.
        cell: The cell, whose query point is the origin of all coordinates.
        first_circle: The index of the vector's first circle in the cell.
        x_m: The x coordinate of the point to measure from.
        y_m: The y coordinate of the point to measure from.
        max_distance_m: The distance up to which a circle is a candidate.

    Returns:
        The result of `load_circles`, and a bitmask of the candidates' lanes.
    """
    circles = load_circles(grid, cell, first_circle)
    is_near = is_circle_within(circles, x_m, y_m, max_distance_m)
    return circles, to_bitmask(is_near, cell.circle_count - first_circle)


@inline
def find_segments_within(
    grid: UniformGrid, cell: GridCell, first_segment: int, x_m: float, y_m: float, max_distance_m: float
) -> tuple[Segments, int]:
    """Return `load_segments` and a bitmask of the candidates, as `find_circles_within` does for circles."""
    segments = load_segments(grid, cell, first_segment)
    ax, ay, bx, by = segments
    distance_m2 = compute_squared_segment_distance(ax - x_m, ay - y_m, bx - x_m, by - y_m)
    return segments, to_bitmask(
        distance_m2 <= max_distance_m * max_distance_m, cell.segment_count - first_segment
    )
