"""Builds the pool of a car task: its worlds, and a pose, a goal and a path field for each start."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from jink.backends.parallel import count_cores
from jink.core.arrays import Floats, Ints
from jink.core.errors import JinkError
from jink.tasks.cars.config import CarTaskConfig, NavigateConfig
from jink.tasks.cars.metrics import count_coverage_cells
from jink.tasks.cars.path_fields import NO_FIELD, PathFieldArrays, stack_path_fields
from jink.tasks.cars.start_goal_sampler import Scenario, get_named_points, make_barn_scenario, sample_scenario
from jink.tasks.cars.time_limit import check_time_limit
from jink.tasks.moving.pool import MovingPool, build_moving_pool
from jink.tasks.task import Split
from jink.vehicles.car.config import Car
from jink.worlds.clearance import Region
from jink.worlds.free_space import find_region
from jink.worlds.generators.arena import ArenaGenerator
from jink.worlds.laps import Lap, find_lap
from jink.worlds.loaders.barn import Barn
from jink.worlds.pool import WorldPool, build_world_pool, compute_pool_capacity
from jink.worlds.region_report import find_and_report_region
from jink.worlds.world import Point, World

_TRAIN_START_COUNT = 65_536
_MAX_BATCH_SIZE = 512
_MAX_TRAIN_FIELD_BYTES = 256 * 2**20
_MAX_EVAL_FIELD_BYTES = 128 * 2**20
_MAX_BUILD_THREADS = 4
_MAX_WORLD_RETRIES = 20
_ARENA_CELLS_PER_SIDE = 64  # an arena is nearly empty, so a coarse path field suffices

_MAX_SPEED_GAIN = 1.2  # a bound on the randomized gain
_COLLISION_QUERY_RADII = 4  # a bound on the distance from the LIDAR to the body at another heading

type _NamedPoints = tuple[tuple[str, Point], ...]


class StartArrays(NamedTuple):
    """The start data that kernels read, with one row per start."""

    poses: Floats
    goals_m: Floats
    field_indices: Ints
    """The index of each start's path field, or `NO_FIELD`."""


class CarPool(NamedTuple):
    world_pool: WorldPool
    starts: StartArrays
    path_fields: PathFieldArrays
    reference_lengths_m: Floats
    """[starts]: the reference path lengths from which the score is computed."""
    coverage_cell_counts: Ints
    """[starts]: the number of coverage cells in each start's region."""
    moving_pool: MovingPool | None = None


class _PoolEntry(NamedTuple):
    scenario: Scenario
    coverage_cell_count: int


@functools.lru_cache(maxsize=8)
def compute_max_batch_size(task: CarTaskConfig) -> int:
    """Return the number of evaluation episodes whose path fields fit in the memory budget."""
    if isinstance(task.world, Barn) or _has_single_scenario(task):
        return _MAX_BATCH_SIZE
    if isinstance(task, NavigateConfig) and task.has_route:  # only a replay of one episode has a field
        return _MAX_BATCH_SIZE
    sample = _sample_static_entry(task, Split.TRAIN.make_rng(0, 0), 1, has_rewards=True).scenario
    return min(_MAX_BATCH_SIZE, _compute_field_capacity(sample, _MAX_EVAL_FIELD_BYTES))


def build_train_pool(task: CarTaskConfig, seed: int, thread_count: int | None) -> CarPool:
    """Build a pool from whose starts every environment samples at random.

    Args:
        task: The task. Its `pool` is the number of scenarios, unless they would exceed a memory budget.
        seed: Selects the scenarios of the training split.
        thread_count: The maximum number of threads that sample scenarios; by default one per core.

    Returns:
        The pool.

    Raises:
        JinkError: If the world has too little free space for the car, its start or its goal.
    """
    sample = _sample_static_entry(task, Split.TRAIN.make_rng(seed, 0), 1, has_rewards=True).scenario
    scenario_count = min(task.pool, _compute_field_capacity(sample, _MAX_TRAIN_FIELD_BYTES))
    if _has_single_scenario(task):
        scenario_count = 1
    elif not task.has_fixed_world:
        scenario_count = min(scenario_count, compute_pool_capacity(sample.world, compute_query_radius(task)))
    start_count = max(1, _TRAIN_START_COUNT // scenario_count)

    def sample_train_entry(index: int) -> _PoolEntry:
        return _sample_entry(task, Split.TRAIN.make_rng(seed, index), start_count, has_rewards=True)

    with ThreadPoolExecutor(min(thread_count or count_cores(), _MAX_BUILD_THREADS)) as executor:
        entries = list(executor.map(sample_train_entry, range(scenario_count)))
    return _assemble_pool(task, entries, is_assigned=False)


def build_eval_pool(
    task: CarTaskConfig, split: Split, seed: int, episodes: range, has_rewards: bool
) -> CarPool:
    """Build a pool that assigns one start to each episode.

    Args:
        task: The task.
        split: The split from which worlds and starts are sampled.
        seed: The seed of the worlds and starts within `split`.
        episodes: The indices of the episodes.
        has_rewards: Whether to compute the path fields, which the reward needs.

    Returns:
        The pool.

    Raises:
        JinkError: If the world has too little free space, or `episode_s` is too short to reach the goal.
    """
    is_scored = split is Split.TEST or not has_rewards  # other episodes may be truncated before the goal
    if isinstance(task, NavigateConfig) and is_scored:
        _check_time_limit(task, _load_fixed_world(task))
    if isinstance(task.world, Barn) and task.has_goal:
        courses = task.world.load_courses(episodes)
        scenarios = {
            course: make_barn_scenario(task.vehicle, task.world, course, has_rewards)
            for course in set(courses)
        }
        entries = [_PoolEntry(scenarios[course], coverage_cell_count=0) for course in courses]
        return _assemble_pool(task, entries, is_assigned=True)
    if _has_single_scenario(task):
        entry = _sample_entry(task, split.make_rng(seed, 0), 1, has_rewards)
        return _assemble_pool(task, [entry] * len(episodes), is_assigned=True)
    return _sample_eval_pool(task, split, seed, episodes, has_rewards, _load_fixed_world(task))


def find_fixed_lap(task: CarTaskConfig) -> tuple[Region, Lap] | None:
    """Return the region and the lap of a world that is the same in every episode, if it has a loop."""
    world = _load_fixed_world(task)
    return _find_lap(world, task.vehicle, tuple(get_named_points(task).items())) if world else None


@functools.lru_cache(maxsize=8)  # every validation, and every policy of a comparison, has the same episodes
def _sample_eval_pool(
    task: CarTaskConfig,
    split: Split,
    seed: int,
    episodes: range,
    has_rewards: bool,
    _fixed_world: World | None,
) -> CarPool:
    """Sample a scenario for each episode. `_fixed_world` keys the cache, since a world file may change."""
    entries = [_sample_entry(task, split.make_rng(seed, index), 1, has_rewards) for index in episodes]
    return _assemble_pool(task, entries, is_assigned=True)


@functools.lru_cache(maxsize=8)
def _check_time_limit(task: NavigateConfig, fixed_world: World | None) -> None:
    if isinstance(task.world, Barn):
        check_time_limit(task, None)
        return
    sample = _sample_static_entry(task, Split.TRAIN.make_rng(0, 0), 1, has_rewards=False).scenario
    region, _ = _find_task_region(task, fixed_world or sample.world)
    check_time_limit(task, region)


@functools.lru_cache(maxsize=2)
def _find_lap(world: World, car: Car, named_points_m: _NamedPoints) -> tuple[Region, Lap] | None:
    region, _ = _find_fixed_region(world, car, named_points_m)
    return (region, lap) if (lap := find_lap(region)) else None


def _has_single_scenario(task: CarTaskConfig) -> bool:
    return isinstance(task, NavigateConfig) and task.has_fixed_world and task.has_fixed_route


def _load_fixed_world(task: CarTaskConfig) -> World | None:
    return task.world.generate_world(np.random.default_rng(0)) if task.has_fixed_world else None


def compute_query_radius(task: CarTaskConfig) -> float:
    """Return the distance in meters that a beam or a collision check may reach."""
    car = task.vehicle
    max_step_m = _MAX_SPEED_GAIN * car.speed_m_s * car.dt_s
    collision_radius_m = max_step_m + _COLLISION_QUERY_RADII * car.bounding_radius_m + task.near_m
    return max(car.range_m, collision_radius_m)


def _compute_field_capacity(sample: Scenario, budget_bytes: int) -> int:
    """Return how many arrays the size of `sample.path_field` fit in `budget_bytes`; at least 1."""
    return max(1, budget_bytes // (sample.path_field.distances.nbytes if sample.path_field else 1))


def _find_task_region(task: CarTaskConfig, world: World) -> tuple[Region, int]:
    """Return the region to drive in, and the number of coverage cells that it overlaps."""
    if task.has_fixed_world:
        return _find_fixed_region(world, task.vehicle, tuple(get_named_points(task).items()))
    region = find_region(world, task.vehicle.bounding_radius_m)
    return region, count_coverage_cells(region, task.vehicle)


@functools.lru_cache(maxsize=2)
def _find_fixed_region(world: World, car: Car, named_points_m: _NamedPoints) -> tuple[Region, int]:
    region = find_and_report_region(world, car.bounding_radius_m, dict(named_points_m))
    return region, count_coverage_cells(region, car)


def _sample_entry(
    task: CarTaskConfig, rng: np.random.Generator, start_count: int, has_rewards: bool
) -> _PoolEntry:
    """Sample a scenario in an arena with the probability `dynamic_fraction`, or else in the task's world."""
    if task.has_arenas and rng.random() < task.dynamic_fraction:
        for _ in range(_MAX_WORLD_RETRIES):
            with suppress(JinkError):  # the task's `start`, `goal` or `min_goal_m` does not fit
                return _sample_arena_entry(task, rng, start_count, has_rewards)
        raise JinkError("start, goal or min_goal_m does not fit in the arenas of dynamic_fraction")
    return _sample_static_entry(task, rng, start_count, has_rewards)


def _sample_arena_entry(
    task: CarTaskConfig, rng: np.random.Generator, start_count: int, has_rewards: bool
) -> _PoolEntry:
    car = task.vehicle
    generator = ArenaGenerator(car.speed_m_s, car.bounding_radius_m, is_enclosed=not task.has_goal)
    if isinstance(task, NavigateConfig) and not task.goal_m:
        task = task.model_copy(update={"goal_m": generator.max_goal_distance_m})
    world = generator.generate_world(rng)
    region = find_region(world, car.bounding_radius_m, max(world.size_m) / _ARENA_CELLS_PER_SIDE)
    scenario = sample_scenario(task, world, region, rng, start_count, has_rewards)
    return _PoolEntry(scenario, count_coverage_cells(region, car))


def _sample_static_entry(
    task: CarTaskConfig, rng: np.random.Generator, start_count: int, has_rewards: bool
) -> _PoolEntry:
    """Sample the task's world and a scenario. Resample a generated world that has too little free space."""
    remaining_retries = 0 if task.has_fixed_world else _MAX_WORLD_RETRIES
    while True:
        world = task.world.generate_world(rng)
        try:
            region, coverage_cell_count = _find_task_region(task, world)
            return _PoolEntry(
                sample_scenario(task, world, region, rng, start_count, has_rewards), coverage_cell_count
            )
        except JinkError:
            if not remaining_retries:
                raise
            remaining_retries -= 1


def _assemble_pool(task: CarTaskConfig, entries: Sequence[_PoolEntry], *, is_assigned: bool) -> CarPool:
    scenarios = [entry.scenario for entry in entries]
    start_counts = [len(scenario.poses) for scenario in scenarios]
    # A scenario may be repeated, and its field is stored once.
    fields_by_id = {
        id(scenario.path_field): scenario.path_field for scenario in scenarios if scenario.path_field
    }
    indices_by_id = {field_id: index for index, field_id in enumerate(fields_by_id)}
    field_indices = [indices_by_id.get(id(scenario.path_field), NO_FIELD) for scenario in scenarios]
    worlds = [scenario.world for scenario in scenarios]
    world_pool = build_world_pool(
        worlds, start_counts, compute_query_radius(task), is_assigned=is_assigned, one_sided=True
    )
    return CarPool(
        world_pool=world_pool,
        starts=StartArrays(
            poses=np.concatenate([scenario.poses for scenario in scenarios]),
            goals_m=np.repeat([scenario.goal_m for scenario in scenarios], start_counts, axis=0),
            field_indices=np.repeat(np.array(field_indices, np.int32), start_counts),
        ),
        path_fields=stack_path_fields(list(fields_by_id.values())),
        reference_lengths_m=np.concatenate([scenario.reference_lengths_m for scenario in scenarios]),
        coverage_cell_counts=np.repeat([entry.coverage_cell_count for entry in entries], start_counts),
        moving_pool=_build_moving_pool(task, world_pool.worlds) if task.has_moving_obstacles else None,
    )


def _build_moving_pool(task: CarTaskConfig, worlds: Sequence[World]) -> MovingPool:
    """Collect the moving obstacles of `worlds`. In a fixed world, pedestrians start in the car's region."""
    if not task.has_fixed_world:
        return build_moving_pool(worlds, np.empty((0, 2)))
    region, _ = _find_task_region(task, worlds[0])
    return build_moving_pool(worlds, region.get_cell_centers_m(*np.nonzero(region.cells)))
