"""The clearance between a car's footprint and the obstacles, at every substep of a control period at once."""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.ops import Real, equation
from jink.backends.simd import SIMD_WIDTH, Float32x16, broadcast, extract_lane, load, pop_lowest_bit
from jink.core.array_spec import ArrayField, ArraySpec
from jink.core.arrays import Floats
from jink.geometry.distances import compute_squared_segment_distance
from jink.geometry.rotations import rotate_2d
from jink.vehicles.car.config import SUBSTEP_COUNT, Car
from jink.worlds.uniform_grid import (
    GridCell,
    UniformGrid,
    count_blocks,
    count_cell_blocks,
    find_blocks_within,
    find_circles_within,
    find_segments_within,
)

SWEEP_SPEC = ArraySpec(ArrayField("x_m", "m"), ArrayField("y_m", "m"), ArrayField("cos"), ArrayField("sin"))
"""The rows of a sweep [4, SIMD_WIDTH]: the pose of the body's center, with one lane for each substep.

Positions are relative to where the reference axle was at the start of the period, to keep float32 exact.
"""
SWEEP = SWEEP_SPEC.offsets


class Footprint(NamedTuple):
    """A disc or a rectangle."""

    is_round: bool
    half_length_m: float
    half_width_m: float
    bounding_radius_m: float
    center_offset_m: float
    """From the reference axle forward to the center."""


def make_footprint(car: Car) -> Footprint:
    """Return the body of `car` in the form that kernels take."""
    half_length_m, half_width_m = car.half_extents_m
    return Footprint(
        is_round=car.radius_m is not None,
        half_length_m=half_length_m,
        half_width_m=half_width_m,
        bounding_radius_m=car.bounding_radius_m,
        center_offset_m=car.center_offset_m,
    )


@equation
def compute_point_clearance(footprint: Footprint, forward_m: Real, left_m: Real) -> Real:
    """Return the distance to (`forward_m`, `left_m`), relative to the center; at most 0 in `footprint`."""
    if footprint.is_round:
        return ops.sqrt(forward_m * forward_m + left_m * left_m) - footprint.bounding_radius_m
    longitudinal_gap_m = ops.maximum(abs(forward_m) - footprint.half_length_m, 0.0)
    lateral_gap_m = ops.maximum(abs(left_m) - footprint.half_width_m, 0.0)
    return ops.sqrt(longitudinal_gap_m * longitudinal_gap_m + lateral_gap_m * lateral_gap_m)


@inline
def compute_segment_clearance(
    footprint: Footprint, start_m: tuple[Real, Real], end_m: tuple[Real, Real]
) -> Real:
    """Return a lower bound, with the exact sign, on the distance to a center-relative segment."""
    start_x, start_y = start_m
    end_x, end_y = end_m
    if footprint.is_round:
        squared_distance = compute_squared_segment_distance(start_x, start_y, end_x, end_y)
        return ops.sqrt(squared_distance) - footprint.bounding_radius_m
    # The separating axis test, on the rectangle's two axes and the segment's normal.
    dx = end_x - start_x
    dy = end_y - start_y
    longitudinal_m = max(min(start_x, end_x), -max(start_x, end_x)) - footprint.half_length_m
    lateral_m = max(min(start_y, end_y), -max(start_y, end_y)) - footprint.half_width_m
    normal_m2 = (
        abs(start_x * dy - start_y * dx)
        - footprint.half_length_m * abs(dy)
        - footprint.half_width_m * abs(dx)
    )
    return max(max(longitudinal_m, lateral_m), normal_m2 / ops.sqrt(dx * dx + dy * dy))


@inline
def compute_swept_clearance(
    footprint: Footprint,
    sweep: Floats,
    origin_m: tuple[float, float],
    grid: UniformGrid,
    cell: GridCell,
    max_clearance_m: float,
) -> float:
    """Compute the minimum distance from the footprint to any obstacle over a control period.

    Args:
        footprint: The body.
        sweep: The poses of the body, in the layout of `SWEEP_SPEC`.
        origin_m: The origin of the sweep's positions, relative to the query point of `cell`.
        grid: The spatial index.
        cell: The obstacles near the car.
        max_clearance_m: The upper limit of the result.

    Returns:
        The clearance in meters, which is at most 0 after a collision. Its sign is exact, but between a corner
        of the body and the end of a wall a positive clearance may be underestimated.
    """
    x = load(sweep, (SWEEP.x_m, 0)) + origin_m[0]
    y = load(sweep, (SWEEP.y_m, 0)) + origin_m[1]
    cos = load(sweep, (SWEEP.cos, 0))
    sin = load(sweep, (SWEEP.sin, 0))

    # The broad phase keeps the obstacles within one circle around the whole sweep.
    middle_x = extract_lane(x, SUBSTEP_COUNT // 2)
    middle_y = extract_lane(y, SUBSTEP_COUNT // 2)
    squared_distances = (x - middle_x) * (x - middle_x) + (y - middle_y) * (y - middle_y)
    sweep_radius_m = ops.sqrt(-_reduce_min(-squared_distances))
    radius_m = footprint.bounding_radius_m + max_clearance_m + sweep_radius_m

    clearances_m = broadcast(max_clearance_m)
    circle_block_count = count_blocks(cell.circle_count)
    for first_block in range(0, count_cell_blocks(cell), SIMD_WIDTH):
        blocks = find_blocks_within(grid, cell, first_block, middle_x, middle_y, radius_m)
        while blocks:
            block_lane, blocks = pop_lowest_bit(blocks)
            block = first_block + block_lane
            if block < circle_block_count:
                (center_x, center_y, radii), mask = find_circles_within(
                    grid, cell, SIMD_WIDTH * block, middle_x, middle_y, radius_m
                )
                while mask:
                    lane, mask = pop_lowest_bit(mask)
                    forward_m, left_m = rotate_2d(
                        extract_lane(center_x, lane) - x, extract_lane(center_y, lane) - y, cos, -sin
                    )
                    to_center_m = compute_point_clearance(footprint, forward_m, left_m)
                    clearances_m = min(clearances_m, to_center_m - extract_lane(radii, lane))
                continue
            (ax, ay, bx, by), mask = find_segments_within(
                grid, cell, SIMD_WIDTH * (block - circle_block_count), middle_x, middle_y, radius_m
            )
            while mask:
                lane, mask = pop_lowest_bit(mask)
                start_m = rotate_2d(extract_lane(ax, lane) - x, extract_lane(ay, lane) - y, cos, -sin)
                end_m = rotate_2d(extract_lane(bx, lane) - x, extract_lane(by, lane) - y, cos, -sin)
                clearances_m = min(clearances_m, compute_segment_clearance(footprint, start_m, end_m))
    return _reduce_min(clearances_m)


@inline
def _reduce_min(values: Float32x16) -> float:
    """Return the minimum of the lanes that hold a substep."""
    minimum = extract_lane(values, 0)
    for substep in range(1, SUBSTEP_COUNT):
        minimum = min(minimum, extract_lane(values, substep))
    return minimum
