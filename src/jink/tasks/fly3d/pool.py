"""Builds the pool of the fly3d task: its worlds, their waypoints, and the start poses."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Floats, Ints
from jink.core.errors import JinkError
from jink.tasks.fly3d.config import Fly3dConfig
from jink.worlds.three_d.distances import compute_obstacle_distances
from jink.worlds.three_d.index import SolidIndex, build_solid_index
from jink.worlds.three_d.registry import get_world_name_3d
from jink.worlds.three_d.world import World3d

MAX_POOL_SOLID_COUNT = 600_000  # 115 MB, for the worlds and their index

_TRAINING_STARTS_PER_DRAW = 32
_RANDOM_START_CLEARANCE_M = 0.3
_START_CANDIDATE_COUNT = 256


class Fly3dPoolArrays(NamedTuple):
    """The part of a pool that kernels read."""

    solids: SolidIndex
    goals_m: Floats
    """[goals, 3]: the waypoints of every world, in order."""
    goal_offsets: Ints
    """[worlds + 1]: the first row of `goals_m` of each world, and the number of rows."""
    start_poses: Floats
    """[starts, 4]: x, y and z in meters, and the yaw in radians."""
    start_worlds: Ints
    """[starts]: the index of each start's world."""
    is_assigned: bool
    """Whether environment i always takes start i, as in an evaluation, and not a random start."""


class Fly3dPool(NamedTuple):
    worlds: list[World3d]
    """Without duplicates. Their starts and waypoints are those that the task's settings give."""
    arrays: Fly3dPoolArrays


def build_fly3d_pool(
    task: Fly3dConfig, rngs: Iterable[np.random.Generator], *, is_assigned: bool
) -> Fly3dPool:
    """Draw a world and its starts from each of `rngs`.

    Args:
        task: The task's settings.
        rngs: A random number generator for each draw.
        is_assigned: Whether each draw has one start, for one evaluation episode. Otherwise it has many, and
            drawing stops at `MAX_POOL_SOLID_COUNT`.

    Returns:
        The pool.

    Raises:
        JinkError: If a world has no start or no goal, or one of them is in collision.
    """
    world_indices: dict[World3d, int] = {}
    draws = []
    solid_count = 0
    for rng in rngs:
        world = task.world.generate_world(rng)
        solid_count += 0 if world in world_indices else len(world.solids)
        draws.append((world_indices.setdefault(world, len(world_indices)), rng))
        if solid_count > MAX_POOL_SOLID_COUNT and not is_assigned:
            break
    worlds = [_apply_route_settings(task, world) for world in world_indices]
    index = build_solid_index(worlds)
    start_count = 1 if is_assigned else _TRAINING_STARTS_PER_DRAW
    poses = [_sample_starts(task, worlds, index, world_index, rng, start_count) for world_index, rng in draws]
    arrays = Fly3dPoolArrays(
        solids=index,
        goals_m=np.array([point_m for world in worlds for point_m in world.waypoints_m], np.float64),
        goal_offsets=np.cumsum([0, *(len(world.waypoints_m) for world in worlds)]),
        start_poses=np.concatenate(poses),
        start_worlds=np.repeat([world_index for world_index, _ in draws], start_count),
        is_assigned=is_assigned,
    )
    pool = Fly3dPool(worlds, arrays)
    _check_routes_are_free(pool, task.radius_m)
    return pool


def _apply_route_settings(task: Fly3dConfig, world: World3d) -> World3d:
    if task.start:
        world = replace(world, start_m=task.start, start_spread_m=(0.0, 0.0, 0.0), start_yaw_rad=None)
    if task.start_yaw_deg is not None:
        world = replace(world, start_yaw_rad=math.radians(task.start_yaw_deg))
    if waypoints_m := (*task.waypoints, task.goal) if task.goal else task.waypoints:
        world = replace(world, waypoints_m=waypoints_m)
    is_missing = {"start": world.start_m is None and task.random_starts < 1, "goal": not world.waypoints_m}
    if names := [name for name in is_missing if is_missing[name]]:
        raise JinkError(
            f"the {get_world_name_3d(task.world)} world has no {' and no '.join(names)}: "
            f"pass {' '.join(f'--{name} X,Y,Z' for name in names)}"
        )
    return world


def _sample_starts(
    task: Fly3dConfig,
    worlds: list[World3d],
    index: SolidIndex,
    world_index: int,
    rng: np.random.Generator,
    start_count: int,
) -> Floats:
    """Return `start_count` poses [x, y, z, yaw] in one world."""
    world = worlds[world_index]
    poses = np.empty((start_count, 4))
    if world.start_m is not None:
        poses[:, :3] = world.start_m + rng.uniform(-1, 1, (start_count, 3)) * world.start_spread_m
        x_m, y_m, _ = (world.waypoints_m[0] - poses[:, :3]).T
        poses[:, 3] = np.arctan2(y_m, x_m) if world.start_yaw_rad is None else world.start_yaw_rad
    if random_count := rng.binomial(start_count, task.random_starts):
        min_distance_m = task.radius_m + _RANDOM_START_CLEARANCE_M
        candidates_m = rng.uniform(world.low_m, world.high_m, (_START_CANDIDATE_COUNT, 3))
        free_m = candidates_m[compute_obstacle_distances(index, world_index, candidates_m) > min_distance_m]
        if not len(free_m):
            raise JinkError(
                f"random_starts={task.random_starts:g} found no point {min_distance_m:g} m from every "
                f"obstacle in the {get_world_name_3d(task.world)} world"
            )
        poses[:random_count, :3] = np.resize(free_m, (random_count, 3))
        poses[:random_count, 3] = rng.uniform(-np.pi, np.pi, random_count)
    return poses


def _check_routes_are_free(pool: Fly3dPool, radius_m: float) -> None:
    arrays = pool.arrays
    start_points_m = arrays.start_poses[:, :3]
    distances_m = compute_obstacle_distances(arrays.solids, arrays.start_worlds, start_points_m)
    for row in np.flatnonzero(distances_m <= radius_m):
        pool.worlds[arrays.start_worlds[row]].check_point_is_free("start", start_points_m[row], radius_m)
    goal_worlds = np.repeat(np.arange(len(pool.worlds)), np.diff(arrays.goal_offsets))
    distances_m = compute_obstacle_distances(arrays.solids, goal_worlds, arrays.goals_m)
    for world_index in goal_worlds[distances_m <= radius_m]:
        pool.worlds[world_index].check_waypoints_are_free(radius_m)
