"""Rejects an evaluation whose time limit is too short to reach the goal."""

import math

import numpy as np

from jink.core.errors import JinkError
from jink.tasks.cars.config import NavigateConfig
from jink.worlds.clearance import Region
from jink.worlds.distance_field import compute_distance_field
from jink.worlds.loaders.barn import Barn

_RASTER_DISTANCE_FACTOR = 0.9  # a distance field overestimates path lengths by less than a tenth


def check_time_limit(task: NavigateConfig, region: Region | None) -> None:
    """Check that the car, at maximum speed, can reach the farthest goal of `task` within `episode_s`.

    Args:
        task: The task to evaluate.
        region: The region of the task's world, or None for BARN. For a generator, a sampled world's region.

    Raises:
        JinkError: If `episode_s` is too short.
    """
    distance_m, hint = _compute_goal_distance(task, region)
    speed_m_s = task.vehicle.speed_m_s
    min_duration_s = (distance_m - task.goal_tolerance_m) / speed_m_s
    if min_duration_s > task.episode_s:
        raise JinkError(
            f"episode_s={task.episode_s:g} is too short for a goal {distance_m:.1f} m from the start, which "
            f"takes at least {min_duration_s:.1f} s at speed_m_s={speed_m_s:g}: increase episode_s{hint}"
        )


def _compute_goal_distance(task: NavigateConfig, region: Region | None) -> tuple[float, str]:
    """Return the distance in meters to the farthest goal, and an error hint on reducing that distance."""
    if region is None:
        assert isinstance(task.world, Barn)
        return math.dist(task.world.start_m, task.world.goal_m), ""
    if task.waypoint_length_m:  # a car may turn at the goal tolerance from each waypoint
        return task.waypoint_length_m - 2 * len(task.waypoints or ()) * task.goal_tolerance_m, ""
    if task.start and task.goal:
        distance_m = math.dist(task.start[:2], task.goal)
        if task.has_fixed_world:
            distance_m = max(distance_m, _compute_path_length(task, region, task.start[:2], task.goal))
        return distance_m, " or choose a nearer goal"
    if not task.has_fixed_world:
        max_distance_m = region.cell_m * math.hypot(*region.cells.shape)
    else:
        centers_m = region.get_cell_centers_m(*np.nonzero(region.cells))
        endpoint_m = task.start[:2] if task.start else task.goal
        offsets_m = centers_m - endpoint_m if endpoint_m else np.ptp(centers_m, axis=0)
        max_distance_m = float(np.linalg.norm(offsets_m, axis=-1).max())
    return min(task.max_goal_distance_m, max_distance_m), " or reduce goal_m"


def _compute_path_length(
    task: NavigateConfig, region: Region, start_m: tuple[float, float], goal_m: tuple[float, float]
) -> float:
    """Return a lower bound on the length of a path around the obstacles, or 0 if the raster has no path."""
    min_clearance_m = max(min(task.vehicle.half_extents_m) - region.cell_m, region.cell_m / 2)
    costs_m = np.where(region.clearance_m > min_clearance_m, region.cell_m, np.inf)
    x_m, y_m = region.get_axes_m()
    has_arrived = np.hypot(x_m - goal_m[0], y_m[:, None] - goal_m[1]) <= task.goal_tolerance_m + region.cell_m
    length_m = float(compute_distance_field(has_arrived, costs_m)[region.get_cell_indices(start_m)])
    return _RASTER_DISTANCE_FACTOR * length_m + task.goal_tolerance_m if math.isfinite(length_m) else 0.0
