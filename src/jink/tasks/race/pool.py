"""Builds the pool of the race task: its tracks, their centerlines and, on request, their racing lines."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jink.core.arrays import Array, Floats
from jink.core.errors import JinkError
from jink.tasks.cars.pool import compute_query_radius
from jink.tasks.race.config import RaceConfig
from jink.tasks.task import Split
from jink.worlds.closed_paths import ClosedPaths, stack_paths
from jink.worlds.free_space import find_region
from jink.worlds.loaders.centerline import read_centerline
from jink.worlds.pool import WorldPool, build_world_pool, compute_pool_capacity
from jink.worlds.racing_line import compute_minimum_curvature_line, compute_speed_profile
from jink.worlds.region_report import find_and_report_region
from jink.worlds.registry import get_world_name
from jink.worlds.track import Track
from jink.worlds.track_fitting import find_track, fit_centerline
from jink.worlds.world import World

_LINE_CLEARANCE_M = 0.395  # beside the body: f1tenth_benchmarks keeps its car's center 0.55 m from the walls
# The acceleration limits of the speed profiles, as fractions of μ g.
_LINE_GRIP_FRACTION = 0.87  # calibrated to the published lap times of f1tenth_benchmarks
_SATURATING_LINE_GRIP_FRACTION = 0.45  # pure pursuit spins a car that brakes into corners any harder
_CENTERLINE_GRIP_FRACTION = 0.7435

_CACHED_TRACK_COUNT = 1_024
_CAPACITY_SAMPLE_COUNT = 4


class RacePool(NamedTuple):
    """Each start of `world_pool` is a whole track, on which a reset samples a position."""

    world_pool: WorldPool
    centerlines: ClosedPaths
    """One for each world, with the speeds at which a car can follow it."""
    widths_m: Floats
    """[rows, 2]: the left and the right width at each point of `centerlines`."""
    racing_lines: ClosedPaths
    """One for each world if the task observes them, and otherwise none."""


def compute_max_track_count(task: RaceConfig) -> int:
    """Return how many generated tracks fit in the memory budget of one pool."""
    query_radius_m = compute_query_radius(task)
    capacities = [
        compute_pool_capacity(get_track(task, Split.TRAIN, 0, index), query_radius_m)
        for index in range(_CAPACITY_SAMPLE_COUNT)
    ]
    return int(len(capacities) / np.reciprocal(capacities, dtype=float).sum()) or 1


def build_train_pool(task: RaceConfig, seed: int) -> RacePool:
    """Build the training tracks of `seed`, from which every reset samples.

    Raises:
        JinkError: If the world has no closed loop, or its centerline is invalid.
    """
    if task.has_fixed_world:
        track_count = 2 if task.direction == "both" else 1
    else:
        track_count = min(task.pool, compute_max_track_count(task))
    tracks = [get_track(task, Split.TRAIN, seed, index) for index in range(track_count)]
    return _assemble_pool(task, tracks, is_assigned=False)


def build_eval_pool(task: RaceConfig, split: Split, seed: int, episodes: range) -> RacePool:
    """Build a pool that assigns one track to each of `episodes`. It raises as `build_train_pool` does."""
    return _assemble_pool(task, [get_track(task, split, seed, index) for index in episodes], is_assigned=True)


def get_track(task: RaceConfig, split: Split, seed: int, index: int) -> Track:
    """Return track `index` of `split` and `seed`, in the direction in which it is driven."""
    car = task.vehicle
    if task.has_fixed_world:
        world = task.world.generate_world(split.make_rng(seed, 0))
        path = task.find_centerline_path()
        try:
            modification_time_ns = path.stat().st_mtime_ns if path else 0
            track = _fit_fixed_track(
                world, path, modification_time_ns, min(car.half_extents_m), car.bounding_radius_m
            )
        except OSError as error:
            raise JinkError(f"cannot read {path}: {error.strerror}") from error
        except JinkError as error:
            raise JinkError(f"{path or get_world_name(task.world)}: {error}") from None
    else:
        track = _generate_track(task.world, split, seed, index, car.bounding_radius_m)
    is_reversed = task.direction == "reverse" or (task.direction == "both" and index % 2 == 1)
    return track.reversed if is_reversed else track


@functools.lru_cache(maxsize=8)
def _fit_fixed_track(
    world: World, path: Path | None, _modification_time_ns: int, half_width_m: float, bounding_radius_m: float
) -> Track:
    if path:
        return fit_centerline(world, read_centerline(path), half_width_m)
    if isinstance(world, Track):
        return fit_centerline(world, world.centerline, half_width_m)
    return find_track(world, find_and_report_region(world, bounding_radius_m))


@functools.lru_cache(maxsize=_CACHED_TRACK_COUNT)  # validations and baselines repeat the same tracks
def _generate_track(source: Any, split: Split, seed: int, index: int, bounding_radius_m: float) -> Track:
    world = source.generate_world(split.make_rng(seed, index))
    return world if isinstance(world, Track) else find_track(world, find_region(world, bounding_radius_m))


@functools.lru_cache(maxsize=_CACHED_TRACK_COUNT)
def _compute_racing_line(track: Track, margin_m: float) -> Array:
    return compute_minimum_curvature_line(track.centerline, margin_m)


def _assemble_pool(task: RaceConfig, tracks: Sequence[Track], *, is_assigned: bool) -> RacePool:
    car = task.vehicle
    world_pool = build_world_pool(
        tracks, 1, compute_query_radius(task), is_assigned=is_assigned, one_sided=True
    )
    unique_tracks = list(dict.fromkeys(tracks))  # in the order of `world_pool.worlds`

    def stack_with_speeds(curves_m: Sequence[Array], grip_fraction: float) -> ClosedPaths:
        grip_m_s2 = grip_fraction * task.dynamics.grip_m_s2
        return stack_paths(
            curves_m, [compute_speed_profile(curve, car.speed_m_s, grip_m_s2) for curve in curves_m]
        )

    centerlines = [track.centerline for track in unique_tracks]
    margin_m = car.half_extents_m[1] + _LINE_CLEARANCE_M
    lines_m = [_compute_racing_line(track, margin_m) for track in unique_tracks if task.observes_line]
    line_grip_fraction = (
        _LINE_GRIP_FRACTION if task.dynamics.tires == "linear" else _SATURATING_LINE_GRIP_FRACTION
    )
    return RacePool(
        world_pool=world_pool,
        centerlines=stack_with_speeds(
            [centerline.points_m for centerline in centerlines], _CENTERLINE_GRIP_FRACTION
        ),
        widths_m=np.concatenate(
            [np.column_stack([line.left_widths_m, line.right_widths_m]) for line in centerlines],
            dtype=np.float32,
        ),
        racing_lines=stack_with_speeds(lines_m, line_grip_fraction),
    )
