"""Exact distances to the obstacles of 3D worlds, and the collision check of a swept sphere."""

import math

import numpy as np
from numpy.typing import ArrayLike

from jink.backends.jit import inline, kernel
from jink.backends.simd import (
    SIMD_WIDTH,
    broadcast,
    find_min_lane,
    load,
    load_broadcast,
    pop_lowest_bit,
    store,
    to_bitmask,
)
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import BodyAxes, Vector3, add_scaled, dot, rotate_to_body
from jink.geometry.solids import SOLID, compute_aligned_bounds, compute_solid_distance
from jink.worlds.three_d.index import BOUNDS, SolidIndex, broadcast_vector3, load_lanes, load_solid_axes
from jink.worlds.three_d.world import World3d

# A sphere of radius r cannot penetrate by more than this² / 8r between two samples: 2 µm for r = 0.07 m.
_MIN_ADVANCE_M = 1e-3


@inline
def compute_obstacle_distance(index: SolidIndex, world_index: int, point_m: Vector3) -> float:
    """Return the distance in m from `point_m` to the nearest solid or face of the enclosure; 0 within one."""
    offset_m = add_scaled(broadcast_vector3(index.enclosures, world_index, BOUNDS.center_m), -1.0, point_m)
    x_m, y_m, z_m = broadcast_vector3(index.enclosures, world_index, BOUNDS.half_size_m)
    distances_m = max(min(min(x_m - abs(offset_m.x), y_m - abs(offset_m.y)), z_m - abs(offset_m.z)), 0.0)
    distance_m = find_min_lane(distances_m)
    first_block, block_count, first_group = index.spans[world_index]
    for block_offset in range(0, block_count, SIMD_WIDTH):
        group = first_group + block_offset // SIMD_WIDTH
        offset_m = add_scaled(load_lanes(index.groups, group, BOUNDS.center_m), -1.0, point_m)
        x_m, y_m, z_m = load_lanes(index.groups, group, BOUNDS.half_size_m)
        gap_m = Vector3(
            max(abs(offset_m.x) - x_m, 0.0), max(abs(offset_m.y) - y_m, 0.0), max(abs(offset_m.z) - z_m, 0.0)
        )
        candidates = to_bitmask(dot(gap_m, gap_m) < distance_m * distance_m, block_count - block_offset)
        while candidates:
            lane, candidates = pop_lowest_bit(candidates)
            block = first_block + block_offset + lane
            offset_m = add_scaled(load_lanes(index.blocks, block, SOLID.center_m), -1.0, point_m)
            solid_distances_m = compute_solid_distance(
                load(index.blocks, (block, SOLID.kind, 0)),
                load_lanes(index.blocks, block, SOLID.half_size_m),
                rotate_to_body(load_solid_axes(index.blocks, block), offset_m),
            )
            distances_m = min(distances_m, solid_distances_m)
        distance_m = find_min_lane(distances_m)
    return distance_m


@inline
def sweep_sphere(
    index: SolidIndex, world_index: int, start_m: Vector3, end_m: Vector3, radius_m: float
) -> float:
    """Move a sphere along a segment, by conservative advancement from `end_m` back to `start_m`.

    Returns:
        The clearance of the sphere at `end_m` in meters, or 0 if it touches anything along the segment.
    """
    path_m = add_scaled(start_m, -1.0, end_m)
    length_m = math.sqrt(dot(path_m, path_m)) + 1e-12
    advance_m = 0.0
    end_clearance_m = 0.0
    while advance_m < length_m:
        point_m = add_scaled(end_m, advance_m / length_m, path_m)
        clearance_m = compute_obstacle_distance(index, world_index, point_m) - radius_m
        if not clearance_m > 0:
            return 0.0
        if advance_m == 0:
            end_clearance_m = clearance_m
        advance_m += max(clearance_m, _MIN_ADVANCE_M)
    return end_clearance_m


def compute_obstacle_distances(index: SolidIndex, world_indices: ArrayLike, points_m: ArrayLike) -> Floats:
    """Return the distance in m from each of `points_m` [n, 3] to the nearest obstacle of its world."""
    points_m = np.array(points_m, np.float64, order="C")
    world_indices = np.full(len(points_m), world_indices, np.int64)
    distances_m = np.empty(len(points_m), np.float32)
    _fill_distances(index, world_indices, points_m, distances_m)
    return distances_m


@kernel
def _fill_distances(index: SolidIndex, world_indices: Ints, points_m: Floats, distances_m: Floats) -> None:
    for row in range(len(points_m)):
        x_m, y_m, z_m = points_m[row]
        distances_m[row] = compute_obstacle_distance(index, world_indices[row], Vector3(x_m, y_m, z_m))


def compute_distance_grid(
    world: World3d, first_center_m: Floats, voxel_m: float, shape: tuple[int, ...], max_distance_m: float
) -> Floats:
    """Compute the distance from the center of each voxel of a grid to the nearest obstacle.

    Args:
        world: The obstacles.
        first_center_m: The center of the voxel with the lowest coordinates.
        voxel_m: The side of a voxel.
        shape: The number of voxels along x, y and z.
        max_distance_m: The upper limit of the result. A solid updates only the voxels within this distance.

    Returns:
        An array of `shape`, in meters.
    """
    x_count, y_count, z_count = shape
    padded_shape = (x_count, y_count, z_count + -z_count % SIMD_WIDTH)
    x_m, y_m, z_m = centers_m = [
        (first_m + voxel_m * np.arange(count)).astype(np.float32)
        for first_m, count in zip(first_center_m, padded_shape, strict=True)
    ]
    x_gaps_m, y_gaps_m, z_gaps_m = (
        np.minimum(values_m - low_m, high_m - values_m).clip(0, max_distance_m).astype(np.float32)
        for values_m, low_m, high_m in zip(centers_m, world.low_m, world.high_m, strict=True)
    )
    distances_m = np.minimum(x_gaps_m[:, None, None], np.minimum(y_gaps_m[:, None], z_gaps_m))
    lows_m, highs_m = compute_aligned_bounds(world.solids)
    windows = np.hstack(
        [
            np.searchsorted(values_m, [lows_m[:, axis] - max_distance_m, highs_m[:, axis] + max_distance_m]).T
            for axis, values_m in enumerate((x_m, y_m))
        ]
    )
    solids = np.ascontiguousarray(world.solids, np.float32)
    _update_min_distances(solids, np.ascontiguousarray(windows), x_m, y_m, z_m, distances_m)
    return distances_m[..., :z_count]


@kernel
def _update_min_distances(
    solids: Floats, windows: Ints, x_m: Floats, y_m: Floats, z_m: Floats, distances_m: Floats
) -> None:
    """Limit `distances_m` to the distance to each solid, within its ranges of x and y indices."""
    for row in range(len(solids)):
        kind = load_broadcast(solids, (row, SOLID.kind))
        center_m = broadcast_vector3(solids, row, SOLID.center_m)
        half_size_m = broadcast_vector3(solids, row, SOLID.half_size_m)
        axes = BodyAxes(
            broadcast_vector3(solids, row, SOLID.axes),
            broadcast_vector3(solids, row, SOLID.axes + 3),
            broadcast_vector3(solids, row, SOLID.axes + 6),
        )
        x_start, x_stop, y_start, y_stop = windows[row]
        for x in range(x_start, x_stop):
            for y in range(y_start, y_stop):
                for z in range(0, len(z_m), SIMD_WIDTH):
                    point_m = Vector3(broadcast(x_m[x]), broadcast(y_m[y]), load(z_m, z))
                    local_m = rotate_to_body(axes, add_scaled(point_m, -1.0, center_m))
                    distance_m = compute_solid_distance(kind, half_size_m, local_m)
                    store(distances_m, (x, y, z), min(load(distances_m, (x, y, z)), distance_m), SIMD_WIDTH)
