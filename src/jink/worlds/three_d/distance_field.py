"""Shortest-path distances to a goal around obstacles, on a voxel grid."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jink.backends.jit import inline, kernel
from jink.backends.simd import SIMD_WIDTH, Float32x16, load, store, to_bitmask, where
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import Vector3

UNREACHABLE_M = 4_000.0
"""Where no path leads to the goal, the field is the straight-line distance plus this offset."""

_INFINITY_M = np.float32(1e9)  # finite, so that the difference of two unvisited voxels is not NaN
_MIN_VOXEL_M = 0.25
_MIN_CLEARANCE_VOXELS = 0.8  # over half a voxel, so that no path crosses a thin wall
_SOURCE_RADIUS_VOXELS = 2.0
_MARGIN_M = 0.5  # a path costs more within this gap between the body and an obstacle
_MARGIN_COST = 1.5  # the additional cost of 1 m with no gap
_CONVERGENCE_VOXELS = 0.02
_MIN_UPDATE_FRACTION = 0.57  # of a voxel's cost: just under the 1/√3 that any update adds
_EXTRAPOLATION_VOXELS = 2


class VoxelGrid(NamedTuple):
    """Cubic voxels that cover a box."""

    first_center_m: Floats
    voxel_m: float
    shape: tuple[int, ...]

    @classmethod
    def from_bounds(cls, low_m: ArrayLike, high_m: ArrayLike, max_voxel_count: int) -> VoxelGrid:
        """Cover the box from `low_m` to `high_m` with about `max_voxel_count` voxels at most."""
        size_m = np.subtract(high_m, low_m, dtype=float)
        voxel_m = max(_MIN_VOXEL_M, math.cbrt(size_m.prod() / max_voxel_count))
        shape = np.ceil(size_m / voxel_m - 1e-3).clip(min=2).astype(int)
        return cls(low_m + (size_m - (shape - 1) * voxel_m) / 2, voxel_m, tuple(shape.tolist()))


class DistanceFields(NamedTuple):
    """The fields of many worlds, for `sample_distance`."""

    distances_m: Floats
    """Every field, flattened and concatenated."""
    layouts: Ints
    """[worlds, 4]: the index of a field's first value, and its shape."""
    placements_m: Floats
    """[worlds, 4]: the center of a field's first voxel, and the side of a voxel."""

    @classmethod
    def allocate_fields(cls, grids: list[VoxelGrid]) -> DistanceFields:
        """Create a field of zeros for each of `grids`."""
        *starts, total_size = np.cumsum([0, *(math.prod(grid.shape) for grid in grids)])
        layouts = [(start, *grid.shape) for start, grid in zip(starts, grids, strict=True)]
        placements_m = [(*grid.first_center_m, grid.voxel_m) for grid in grids]
        return cls(
            np.zeros(total_size, np.float32),
            np.array(layouts, np.int64).reshape(-1, 4),
            np.array(placements_m, np.float32).reshape(-1, 4),
        )

    def get_field(self, world_index: int) -> Floats:
        """Return a writable view [x, y, z] of one field."""
        start, *shape = self.layouts[world_index]
        return self.distances_m[start : start + math.prod(shape)].reshape(shape)


def compute_max_clearance(grid: VoxelGrid, radius_m: float) -> float:
    """Return the distance in m from an obstacle beyond which `compute_distance_field` ignores it."""
    return max(radius_m + _MARGIN_M, grid.voxel_m)


def compute_distance_field(
    grid: VoxelGrid, clearances_m: Floats, goal_m: Iterable[float], radius_m: float
) -> Floats:
    """Compute the cost of the best path from each voxel to the goal, for a sphere.

    Args:
        grid: The voxels.
        clearances_m: [x, y, z]: the distance from each voxel's center to the nearest obstacle.
        goal_m: The position of the goal.
        radius_m: The radius of the sphere.

    Returns:
        [x, y, z]: the length of the path in meters, with an extra cost near obstacles. Blocked
        voxels continue the values of the nearest free ones, so the field can be interpolated.
    """
    x_count, y_count, z_count = grid.shape
    padded_shape = (x_count + 2, y_count + 2, math.ceil(z_count / SIMD_WIDTH) * SIMD_WIDTH + 2)
    costs, distances_m = np.full((2, *padded_shape), _INFINITY_M)
    interior = np.s_[1:-1, 1:-1, 1 : z_count + 1]
    offsets_m = np.ix_(
        *(
            np.float32(first_m - goal + grid.voxel_m * np.arange(count))
            for first_m, goal, count in zip(grid.first_center_m, goal_m, grid.shape, strict=True)
        )
    )
    straight_m = np.sqrt(sum(map(np.square, offsets_m)))
    is_free = clearances_m > max(radius_m, _MIN_CLEARANCE_VOXELS * grid.voxel_m)
    extra_costs = _MARGIN_COST * (1 - (clearances_m - radius_m) / _MARGIN_M).clip(0, 1)
    np.copyto(costs[interior], grid.voxel_m * (1 + extra_costs), where=is_free)
    np.copyto(distances_m[interior], straight_m, where=straight_m < _SOURCE_RADIUS_VOXELS * grid.voxel_m)
    _run_fast_sweeping(costs, distances_m, _CONVERGENCE_VOXELS * grid.voxel_m)
    for _ in range(_EXTRAPOLATION_VOXELS):
        _extrapolate_one_voxel(distances_m.copy(), distances_m, (1 + _MARGIN_COST) * grid.voxel_m)
    return np.where(distances_m[interior] < UNREACHABLE_M, distances_m[interior], straight_m + UNREACHABLE_M)


@kernel
def _run_fast_sweeping(costs: Floats, distances: Floats, tolerance: float) -> None:
    """Solve the eikonal equation by sweeping from each horizontal corner in turn, with z in the lanes."""
    x_count, y_count, z_count = costs.shape
    sweep_index = 0
    changed_lanes = 1
    while changed_lanes:
        changed_lanes = 0
        for x_step in range(1, x_count - 1):
            x = x_step if sweep_index & 2 else x_count - 1 - x_step
            for y_step in range(1, y_count - 1):
                y = y_step if sweep_index & 1 else y_count - 1 - y_step
                for z in range(1, z_count - 1, SIMD_WIDTH):
                    cost = load(costs, (x, y, z))
                    current = load(distances, (x, y, z))
                    a, b, c = _load_upwind_neighbors(distances, x, y, z)
                    if to_bitmask(min(min(a, b), c) + _MIN_UPDATE_FRACTION * cost < current, SIMD_WIDTH):
                        solution = min(current, _solve_eikonal_voxels(a, b, c, cost))
                        distance = where(cost < _INFINITY_M, solution, current)
                        changed_lanes |= to_bitmask(distance < current - tolerance, SIMD_WIDTH)
                        store(distances, (x, y, z), distance, SIMD_WIDTH)
        sweep_index += 1


@kernel
def _extrapolate_one_voxel(source: Floats, target: Floats, cost: float) -> None:
    """Give each unvisited voxel of `target` the distance through its visited neighbors in `source`."""
    x_count, y_count, z_count = source.shape
    for x in range(1, x_count - 1):
        for y in range(1, y_count - 1):
            for z in range(1, z_count - 1, SIMD_WIDTH):
                current = load(source, (x, y, z))
                a, b, c = _load_upwind_neighbors(source, x, y, z)
                distance = where(current < UNREACHABLE_M, current, min(min(a, b), c) + cost)
                store(target, (x, y, z), distance, SIMD_WIDTH)


@inline
def _load_upwind_neighbors(distances: Floats, x: int, y: int, z: int) -> tuple[Float32x16, ...]:
    """Return the smaller neighbor's distance along each axis."""
    return (
        min(load(distances, (x - 1, y, z)), load(distances, (x + 1, y, z))),
        min(load(distances, (x, y - 1, z)), load(distances, (x, y + 1, z))),
        min(load(distances, (x, y, z - 1)), load(distances, (x, y, z + 1))),
    )


@inline
def _solve_eikonal_voxels(a: Float32x16, b: Float32x16, c: Float32x16, cost: Float32x16) -> Float32x16:
    """Return Godunov's upwind update, which uses the one, two or three smallest of the neighbors."""
    smallest = min(min(a, b), c)
    second = max(min(a, b), min(max(a, b), c)) - smallest
    third = max(max(a, b), c) - smallest
    planar = (second + math.sqrt(2 * cost * cost - second * second)) * 0.5
    total = second + third
    spatial = (total + math.sqrt(total * total - 3 * (second * second + third * third - cost * cost))) * (
        1 / 3
    )
    return smallest + where(cost <= second, cost, where(planar <= third, planar, spatial))


@inline
def sample_distance(fields: DistanceFields, world_index: int, position_m: Vector3) -> tuple[float, Vector3]:
    """Return a field's trilinear interpolation at `position_m`, and the direction of steepest descent."""
    start, x_count, y_count, z_count = fields.layouts[world_index]
    first_x_m, first_y_m, first_z_m, voxel_m = fields.placements_m[world_index]
    x, x_weight = _locate_voxel((position_m.x - first_x_m) / voxel_m, x_count)
    y, y_weight = _locate_voxel((position_m.y - first_y_m) / voxel_m, y_count)
    z, z_weight = _locate_voxel((position_m.z - first_z_m) / voxel_m, z_count)
    distance_m = x_descent = y_descent = z_descent = 0.0
    for corner in range(8):
        x_step = corner >> 2
        y_step = corner >> 1 & 1
        z_step = corner & 1
        value_m = fields.distances_m[start + ((x + x_step) * y_count + y + y_step) * z_count + z + z_step]
        x_factor = x_weight if x_step else 1 - x_weight
        y_factor = y_weight if y_step else 1 - y_weight
        z_factor = z_weight if z_step else 1 - z_weight
        distance_m += value_m * x_factor * y_factor * z_factor
        x_descent += (1 - 2 * x_step) * value_m * y_factor * z_factor
        y_descent += (1 - 2 * y_step) * value_m * x_factor * z_factor
        z_descent += (1 - 2 * z_step) * value_m * x_factor * y_factor
    scale = 1 / math.sqrt(x_descent**2 + y_descent**2 + z_descent**2 + 1e-12)
    return distance_m, Vector3(scale * x_descent, scale * y_descent, scale * z_descent)


@inline
def _locate_voxel(coordinate: float, count: int) -> tuple[int, float]:
    """Return the lower of the two voxels around `coordinate`, and the upper one's weight. NaN gives 0."""
    clipped = min(float(coordinate), count - 1.0) if coordinate > 0 else 0.0
    index = min(int(clipped), count - 2)
    return index, clipped - index
