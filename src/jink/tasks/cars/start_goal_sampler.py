"""Samples start poses and goals in one world."""

import math
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Array, Bools, Floats
from jink.core.errors import JinkError
from jink.tasks.cars.config import CarTaskConfig, NavigateConfig
from jink.tasks.cars.path_fields import PathField, compute_goal_field, make_path_field
from jink.vehicles.car.config import Car
from jink.vehicles.car.specs import POSE_SPEC
from jink.worlds.clearance import Region, compute_clearance
from jink.worlds.components import label_components
from jink.worlds.laps import find_lap
from jink.worlds.loaders import barn
from jink.worlds.world import Point, World

_CANDIDATE_HEADING_COUNT = 12
_PREFERRED_START_CLEARANCE_RADII = 1.15
_SNAP_DISTANCE_CELLS = 0.75  # from a configured `start` or `goal` to the nearest cell of the region

_MAX_GOAL_ATTEMPTS = 50
_MAX_DETOUR_FACTOR = 1.3  # a path stays within this multiple of `goal_m` from its goal
_MIN_GOAL_DISTANCE_FRACTION = 0.25  # of the largest possible distance
_MIN_GOAL_DISTANCE_TOLERANCES = 1.5

_DISTANT_PAIR_COUNT = 256

_HARD_START_OVERSAMPLING = 4
_MAX_RELATIVE_TORTUOSITY = 2.0  # a less direct path is no more probable than this one
_MIN_STRAIGHT_DISTANCE_M = 1e-3
_TORTUOSITY_EPSILON = 1e-9


class Scenario(NamedTuple):
    """Start poses in one world, with one goal."""

    world: World
    poses: Floats
    """[starts, POSE_SPEC.size]."""
    goal_m: Floats
    """NaN without a goal."""
    reference_lengths_m: Floats
    """[starts]: the path lengths against which the score measures the time."""
    path_field: PathField | None


class _Goal(NamedTuple):
    position_m: Floats
    cell_center_m: Floats
    subregion: Region
    """The part of the region through which a path to the goal may run."""
    start_mask: Bools
    """The cells of `subregion` in which an episode may start."""


def sample_scenario(
    task: CarTaskConfig,
    world: World,
    region: Region,
    rng: np.random.Generator,
    start_count: int,
    has_rewards: bool,
) -> Scenario:
    """Sample `start_count` start poses, and a goal if `task.has_goal` is true.

    Args:
        task: The task, whose `start` and `goal` are used where they are set.
        world: The world.
        region: The free space of `world` in which the car drives.
        rng: The source of randomness.
        start_count: The number of start poses.
        has_rewards: Whether to compute the path field, which the reward needs.

    Returns:
        The scenario.

    Raises:
        JinkError: If the task's `start` or `goal` is outside `region`, or no goal fits in it.
    """
    if isinstance(task, NavigateConfig):
        return _sample_goal_scenario(task, world, region, rng, start_count, has_rewards)
    lap = find_lap(region, allows_other_holes=False) if has_rewards and not task.has_fixed_world else None
    path_field = make_path_field(region, lap.along_m, lap.length_m) if lap else None
    poses = _sample_start_poses(task, region, region.cells, rng, start_count)
    return Scenario(world, poses, np.full(2, np.nan), np.zeros(start_count), path_field)


def make_barn_scenario(car: Car, source: barn.Barn, course: barn.Course, has_rewards: bool) -> Scenario:
    """Return the start and goal of the benchmark `source` in the world of `course`."""
    pose = [*source.start_m, math.cos(source.start_heading_rad), math.sin(source.start_heading_rad)]
    goal_m = np.array(source.goal_m)
    path_field = None
    if has_rewards:
        path_field = compute_goal_field(compute_clearance(course.world, car.bounding_radius_m), goal_m, car)
    return Scenario(course.world, np.array([pose]), goal_m, np.array([course.reference_m]), path_field)


def get_named_points(task: CarTaskConfig) -> dict[str, Point]:
    """Return the center of the body at the task's `start`, and its `goal`, where they are set."""
    points_m = {"start": _compute_body_center(task.vehicle, task.start)} if task.start else {}
    if isinstance(task, NavigateConfig) and task.goal:
        points_m["goal"] = task.goal
        points_m |= {
            f"waypoint {number}": point_m for number, point_m in enumerate((task.waypoints or ())[:-1], 1)
        }
    return points_m


def _sample_goal_scenario(
    task: NavigateConfig,
    world: World,
    region: Region,
    rng: np.random.Generator,
    start_count: int,
    has_rewards: bool,
) -> Scenario:
    is_unconstrained = start_count == 1 and not (task.start or task.goal or task.awkwardness)
    if world.occupancy and task.min_goal_m and is_unconstrained:
        # A distant goal makes the rasters of `_sample_goal` as large as the map, which is slow.
        poses = _sample_start_poses(task, region, region.cells, rng, _DISTANT_PAIR_COUNT)
        goals_m = _sample_cell_centers(region, region.cells, rng, _DISTANT_PAIR_COUNT)
        distances_m = np.linalg.norm(POSE_SPEC.get_field(poses, "position_m") - goals_m, axis=1)
        min_distance_m = max(task.min_goal_m, _MIN_GOAL_DISTANCE_TOLERANCES * task.goal_tolerance_m)
        is_valid = (min_distance_m <= distances_m) & (distances_m <= task.max_goal_distance_m)
        if is_valid.any():
            index = is_valid.argmax()
            field = compute_goal_field(region, goals_m[index], task.vehicle) if has_rewards else None
            return Scenario(world, poses[[index]], goals_m[index], distances_m[[index]], field)

    goal = _sample_goal(task, region, rng)
    path_field = None
    if has_rewards or task.awkwardness:
        path_field = compute_goal_field(goal.subregion, goal.cell_center_m, task.vehicle)

    candidate_count = _HARD_START_OVERSAMPLING * start_count if task.awkwardness else start_count
    start_region = region if task.start else goal.subregion
    poses = _sample_start_poses(task, start_region, goal.start_mask, rng, candidate_count)
    positions_m = POSE_SPEC.get_field(poses, "position_m")
    distances_m = np.linalg.norm(positions_m - goal.position_m, axis=1)
    if path_field and task.awkwardness:
        path_lengths = path_field.distances[goal.subregion.get_cell_indices(positions_m)]
        probabilities = _compute_hard_start_probabilities(path_lengths, distances_m, task.awkwardness)
        selected = rng.choice(candidate_count, start_count, p=probabilities)
        poses = poses[selected]
        distances_m = distances_m[selected]
    if task.waypoints:
        offsets_m = POSE_SPEC.get_field(poses, "position_m") - task.waypoints[0]
        distances_m = np.linalg.norm(offsets_m, axis=1) + task.waypoint_length_m
    return Scenario(world, poses, goal.position_m, distances_m.clip(min=task.goal_tolerance_m), path_field)


def _sample_goal(task: NavigateConfig, region: Region, rng: np.random.Generator) -> _Goal:
    """Sample goals until a goal has a valid start. If `task.start` is set, it must be valid."""
    car = task.vehicle
    start_m = (
        _snap_to_region("start", _compute_body_center(car, task.start), region, car) if task.start else None
    )
    for _ in range(_MAX_GOAL_ATTEMPTS):
        if task.goal:
            goal_m = np.array(task.goal)
            cell_center_m = _snap_to_region("goal", task.goal, region, car)
        else:
            candidates = region if start_m is None else region.crop_around(start_m, task.max_goal_distance_m)
            goal_m = _sample_cell_centers(candidates, candidates.cells, rng, 1)[0]
            cell_center_m = goal_m
        subregion = region
        if not task.has_fixed_route:
            subregion = region.crop_around(cell_center_m, _MAX_DETOUR_FACTOR * task.max_goal_distance_m)
        is_connected = subregion.cells
        if subregion.cells.shape != region.cells.shape:  # cropping may disconnect the region
            labels = label_components(subregion.cells).labels
            is_connected = labels == labels[subregion.get_cell_indices(cell_center_m)]
        start_mask = _find_start_cells(task, subregion, goal_m, is_connected)
        if start_m is None:
            is_valid = bool(start_mask.any())
        else:
            is_valid = task.has_fixed_route or bool(start_mask[subregion.get_cell_indices(start_m)])
        if is_valid:
            return _Goal(goal_m, cell_center_m, subregion, start_mask)
    if task.min_goal_m:
        raise JinkError(
            f"found no start and goal from min_goal_m={task.min_goal_m:g} to "
            f"goal_m={task.max_goal_distance_m:.3g} apart: use a larger world or a wider interval"
        )
    raise JinkError(
        "the world has too little free space for a start and a goal with "
        f"goal_radius_m={task.goal_tolerance_m:.3g}: "
        "use a larger world or a smaller goal_radius_m"
    )


def _find_start_cells(task: NavigateConfig, region: Region, goal_m: Floats, is_connected: Bools) -> Bools:
    """Return the cells of the mask `is_connected` that are at a valid distance from `goal_m`."""
    offset_m = abs(task.vehicle.center_offset_m)
    x_m, y_m = region.get_axes_m()
    distances_m = np.sqrt((x_m - goal_m[0]) ** 2 + (y_m[:, None] - goal_m[1]) ** 2) + offset_m
    max_distance_m = min((distances_m * is_connected).max(), task.max_goal_distance_m)
    min_distance_m = max(
        _MIN_GOAL_DISTANCE_TOLERANCES * task.goal_tolerance_m + 2 * offset_m,
        task.min_goal_m + offset_m if task.min_goal_m else _MIN_GOAL_DISTANCE_FRACTION * max_distance_m,
    )
    return is_connected & (min_distance_m <= distances_m) & (distances_m <= task.max_goal_distance_m)


def _compute_hard_start_probabilities(path_lengths: Array, distances_m: Floats, exponent: float) -> Floats:
    """Weight starts by a power of their tortuosity: the path length over the straight distance."""
    tortuosities = path_lengths / distances_m.clip(min=_MIN_STRAIGHT_DISTANCE_M) + _TORTUOSITY_EPSILON
    weights = np.minimum(tortuosities / tortuosities.min(), _MAX_RELATIVE_TORTUOSITY) ** exponent
    return weights / weights.sum()


def _compute_body_center(car: Car, start: tuple[float, float, float]) -> Point:
    x_m, y_m, heading_deg = start
    heading_rad = math.radians(heading_deg)
    offset_m = car.center_offset_m
    return x_m + offset_m * math.cos(heading_rad), y_m + offset_m * math.sin(heading_rad)


def _snap_to_region(name: str, point_m: Point, region: Region, car: Car) -> Floats:
    """Return the center of the region's cell at `point_m`, or raise JinkError for the setting `name`."""
    cell_center_m = region.find_nearest_cell(point_m, _SNAP_DISTANCE_CELLS * region.cell_m)
    if cell_center_m is None:
        raise JinkError(
            f"the {name} at ({point_m[0]:.4g}, {point_m[1]:.4g}) is inside a wall, "
            f"within {car.bounding_radius_m:.2g} m of one, or outside the world's region"
        )
    return cell_center_m


def _sample_cell_centers(region: Region, mask: Bools, rng: np.random.Generator, sample_count: int) -> Floats:
    """Return the centers [sample_count, 2] of cells sampled uniformly from `mask`."""
    cell_indices = np.flatnonzero(mask)
    selected = cell_indices[(rng.random(sample_count) * len(cell_indices)).astype(int)]
    return region.get_cell_centers_m(*np.unravel_index(selected, mask.shape))


def _sample_start_poses(
    task: CarTaskConfig, region: Region, mask: Bools, rng: np.random.Generator, start_count: int
) -> Floats:
    """Return `start_count` poses with the body's center in `mask`, or copies of `task.start` if set."""
    car = task.vehicle
    if task.start:
        _snap_to_region("start", _compute_body_center(car, task.start), region, car)
        x_m, y_m, heading_deg = task.start
        heading_rad = math.radians(heading_deg)
        return np.tile([x_m, y_m, math.cos(heading_rad), math.sin(heading_rad)], (start_count, 1))
    preferred_mask = mask & (region.clearance_m >= _PREFERRED_START_CLEARANCE_RADII * car.bounding_radius_m)
    centers_m = _sample_cell_centers(
        region, preferred_mask if preferred_mask.any() else mask, rng, start_count
    )
    lookahead_m = 0.0 if car.can_turn_in_place else task.start_room * car.bounding_radius_m
    headings = _sample_headings(region, centers_m, lookahead_m, rng)
    return POSE_SPEC.pack(np, {"position_m": centers_m - car.center_offset_m * headings, "heading": headings})


def _sample_headings(
    region: Region, centers_m: Floats, lookahead_m: float, rng: np.random.Generator
) -> Floats:
    """Return, for each center, the random unit vector with the longest free distance up to `lookahead_m`."""
    start_count = len(centers_m)
    angles_rad = 2 * np.pi * rng.random((start_count, _CANDIDATE_HEADING_COUNT))
    if not lookahead_m:
        return np.column_stack([np.cos(angles_rad[:, 0]), np.sin(angles_rad[:, 0])])
    # x and y are the first axis in memory, because NumPy is slow on a last axis of length 2.
    candidates = np.array([np.cos(angles_rad), np.sin(angles_rad)])
    distances_m = np.arange(0, lookahead_m, region.cell_m)
    points_m = centers_m.T[:, None, :, None] + candidates[:, None] * distances_m[:, None, None]
    is_free = region.cells[region.get_cell_indices(np.moveaxis(points_m, 0, -1))]
    free_cell_counts = np.logical_and.accumulate(is_free).sum(axis=0)
    return candidates[:, np.arange(start_count), free_cell_counts.argmax(axis=1)].T
