"""The distance from a vehicle's body to the nearest obstacle, for `info["clearance_m"]`."""

from typing import NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline, kernel
from jink.backends.simd import SIMD_WIDTH, Float32x16, extract_lane, pop_lowest_bit, to_bitmask
from jink.core.arrays import Array, Floats, Ints
from jink.geometry.distances import compute_squared_segment_distance
from jink.geometry.rotations import rotate_2d
from jink.vehicles.car.footprint import Footprint, compute_point_clearance, compute_segment_clearance
from jink.worlds.uniform_grid import UniformGrid, find_cell, load_circles, load_segments


class ClearanceQuery(NamedTuple):
    """Measures clearances in the horizontal plane, for `InfoDecoder.compute_clearance`."""

    grid: UniformGrid
    footprint: Footprint
    max_clearance_m: float
    """The upper limit of a result: at most the grid's query radius less the body's bounding radius."""
    origin_m: tuple[float, float] = (0.0, 0.0)
    """The world position of the origin of the state's `position_m`."""

    def compute_clearances(self, state: dict[str, Floats], world_indices: Array) -> Floats:
        """Return the clearance in meters of each vehicle of `state`, which is 0 at an overlap."""
        poses = np.empty((len(world_indices), 4))
        poses[:, :2] = state["position_m"][:, :2]
        poses[:, 2:] = state.get("heading", (1.0, 0.0))
        clearances_m = np.empty(len(poses), np.float32)
        _fill_clearances(self, poses, world_indices.astype(np.int32), clearances_m)
        return clearances_m


def make_disc_footprint(radius_m: float) -> Footprint:
    """Return the footprint of a disc that is centered on the vehicle's position."""
    return Footprint(True, radius_m, radius_m, radius_m, center_offset_m=0.0)


@kernel
def _fill_clearances(query: ClearanceQuery, poses: Floats, world_indices: Ints, out: Floats) -> None:
    grid = query.grid
    footprint = query.footprint
    for index in range(len(poses)):
        x_m, y_m, cos, sin = poses[index]
        center_x_m = query.origin_m[0] + x_m + footprint.center_offset_m * cos
        center_y_m = query.origin_m[1] + y_m + footprint.center_offset_m * sin
        cell = find_cell(grid, world_indices[index], center_x_m, center_y_m)
        clearance_m = query.max_clearance_m
        for first in range(0, cell.circle_count, SIMD_WIDTH):
            x, y, radii = load_circles(grid, cell, first)
            forward_m, left_m = rotate_2d(x, y, cos, -sin)
            distances_m = compute_point_clearance(footprint, forward_m, left_m) - radii
            clearance_m = _update_minimum(clearance_m, distances_m, cell.circle_count - first)
        for first in range(0, cell.segment_count, SIMD_WIDTH):
            ax, ay, bx, by = load_segments(grid, cell, first)
            start_m = rotate_2d(ax, ay, cos, -sin)
            end_m = rotate_2d(bx, by, cos, -sin)
            distances_m = _compute_segment_distance(footprint, start_m, end_m)
            clearance_m = _update_minimum(clearance_m, distances_m, cell.segment_count - first)
        out[index] = max(clearance_m, 0.0)


@inline
def _compute_segment_distance(
    footprint: Footprint, start_m: tuple[Float32x16, Float32x16], end_m: tuple[Float32x16, Float32x16]
) -> Float32x16:
    """Return the exact distance from the body to center-relative segments; at most 0 at an overlap."""
    lower_bound_m = compute_segment_clearance(footprint, start_m, end_m)
    if footprint.is_round:
        return lower_bound_m
    # Between disjoint convex shapes, the shortest line ends at a vertex of one of them.
    ax, ay = start_m
    bx, by = end_m
    distance_m = min(compute_point_clearance(footprint, ax, ay), compute_point_clearance(footprint, bx, by))
    for x_m in (-footprint.half_length_m, footprint.half_length_m):
        for y_m in (-footprint.half_width_m, footprint.half_width_m):
            squared_m2 = compute_squared_segment_distance(ax - x_m, ay - y_m, bx - x_m, by - y_m)
            distance_m = min(distance_m, ops.sqrt(squared_m2))
    return ops.where(lower_bound_m <= 0, lower_bound_m, distance_m)


@inline
def _update_minimum(minimum: float, values: Float32x16, lane_count: int) -> float:
    """Return the least of `minimum` and the first `lane_count` lanes of `values`."""
    candidates = to_bitmask(values < minimum, lane_count)
    while candidates:
        lane, candidates = pop_lowest_bit(candidates)
        minimum = min(minimum, extract_lane(values, lane))
    return minimum
