"""Rejection sampling of the simple car's start poses."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jink.backends.jit import kernel
from jink.backends.random import create_rng_states, sample_integer, sample_uniform
from jink.core.arrays import Floats, Ints
from jink.core.errors import JinkError
from jink.sensors.lidar_2d import cast_scan
from jink.sensors.scan_pattern import ScanPattern, make_scan_pattern, specialize_pattern
from jink.tasks.drive.config import DriveConfig
from jink.vehicles.car.simple import Pose
from jink.vehicles.car.specs import POSE_SPEC
from jink.worlds.collision import disc_collides, is_inside_polygons
from jink.worlds.pool import WorldPool
from jink.worlds.uniform_grid import UniformGrid, find_cell
from jink.worlds.world import World

_ATTEMPTS_PER_WORLD = 4_096
_ATTEMPTS_PER_START = 128
_NOT_FOUND = -1.0  # the score of a start for which no valid pose has been sampled


class _StartConstraints(NamedTuple):
    """The conditions on a start in one world."""

    world_index: int
    polygon_edges: Floats
    region_positions_m: Floats
    """[n, 2]: the allowed positions. If it is empty, positions are uniform over the world's rectangle."""
    width_m: float
    height_m: float
    clearance_m: float
    min_range_m: np.float32


def sample_start_poses(config: DriveConfig, pool: WorldPool, rngs: Sequence[np.random.Generator]) -> Floats:
    """Sample a pose for each start of a pool.

    Every pose has `start_clearance_m` around it. Poses are uniform among those at which every beam reads at
    least `start_view_m`. If too few are found, the poses with the largest minimum range are kept.

    Args:
        config: The task's settings.
        pool: The pool, with the same number of consecutive starts for each of `rngs`.
        rngs: The random number generator of each sampled world.

    Returns:
        The poses [starts, POSE_SPEC.size].

    Raises:
        JinkError: If no position in one of the worlds has `start_clearance_m`.
    """
    pattern = specialize_pattern(make_scan_pattern(config.bearings_rad, config.range_m))
    min_range_m = config.range_m if config.start_view_m is None else min(config.range_m, config.start_view_m)
    region_positions_m = find_region_positions(pool.worlds[0], config.start_clearance_m)
    world_indices = pool.arrays.start_worlds.reshape(len(rngs), -1)
    poses = np.zeros((*world_indices.shape, POSE_SPEC.size))
    ranges_m = np.empty(config.beams, np.float32)
    for world_index, rng, world_poses in zip(world_indices[:, 0].tolist(), rngs, poses, strict=True):
        world = pool.worlds[world_index]
        width_m, height_m = world.size_m
        constraints = _StartConstraints(
            world_index=world_index,
            polygon_edges=world.edges,
            region_positions_m=region_positions_m,
            width_m=width_m,
            height_m=height_m,
            clearance_m=config.start_clearance_m,
            min_range_m=np.float32(min_range_m),
        )
        scores_m = np.full(len(world_poses), _NOT_FOUND)
        rng_states = create_rng_states(rng, 1)
        _sample_poses(pool.arrays.grid, pattern, constraints, rng_states, ranges_m, world_poses, scores_m)
        is_found = scores_m != _NOT_FOUND
        if not is_found.any():
            raise JinkError(
                "the world has too little free space for the car: "
                f"no start is {config.start_clearance_m:g} m from every "
                f"obstacle (radius_m={config.radius_m:g} + start_gap_m={config.start_gap_m:g})"
            )
        world_poses[~is_found] = world_poses[is_found][0]
    return poses.reshape(-1, POSE_SPEC.size)


@functools.lru_cache(maxsize=2)
def find_region_positions(world: World, clearance_m: float) -> Floats:
    """Return the cell centers [n, 2] of the start region; n is 0 if starts are unconstrained."""
    if not world.is_imported and world.inside_m is None:
        return np.empty((0, 2))
    from jink.worlds.region_report import find_and_report_region  # imports SciPy, which is slow

    region = find_and_report_region(world, clearance_m)
    return region.get_cell_centers_m(*np.nonzero(region.cells))


@kernel
def _sample_poses(
    grid: UniformGrid,
    pattern: ScanPattern,
    constraints: _StartConstraints,
    rng_states: Ints,
    ranges_m: Floats,
    poses: Floats,
    scores_m: Floats,
) -> None:
    """Fill `poses` with the best samples in one world, and stop once every pose meets `constraints`.

    A pose's score is its shortest range, limited to `constraints.min_range_m`. `ranges_m` is a work buffer.
    """
    region_positions_m = constraints.region_positions_m
    worst_index = 0
    for _ in range(_ATTEMPTS_PER_WORLD + _ATTEMPTS_PER_START * len(poses)):
        x_m = sample_uniform(rng_states, 0) * constraints.width_m
        y_m = sample_uniform(rng_states, 0) * constraints.height_m
        if len(region_positions_m):
            x_m, y_m = region_positions_m[sample_integer(rng_states, 0, len(region_positions_m))]
        cell = find_cell(grid, constraints.world_index, x_m, y_m)
        if disc_collides(grid, cell, constraints.clearance_m):
            continue
        heading_rad = sample_uniform(rng_states, 0) * math.tau
        pose = Pose(x_m, y_m, math.cos(heading_rad), math.sin(heading_rad))
        cast_scan(grid, cell, pose.cos, pose.sin, pattern, ranges_m)
        score_m = constraints.min_range_m
        for range_m in ranges_m:
            score_m = min(score_m, range_m)
        if score_m <= scores_m[worst_index] or is_inside_polygons(constraints.polygon_edges, x_m, y_m):
            continue
        for column, value in enumerate(pose):
            poses[worst_index, column] = value
        scores_m[worst_index] = score_m
        for index in range(len(poses)):
            if scores_m[index] < scores_m[worst_index]:
                worst_index = index
        if scores_m[worst_index] >= constraints.min_range_m:
            return
