"""Measures each vehicle's progress toward its goal, for the reward and the privileged observations."""

import math
from typing import NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats
from jink.geometry.rotations import Quaternion, Vector3, add_scaled, compute_body_axes, dot, scale_vector
from jink.tasks.fly3d.pool import Fly3dPool
from jink.worlds.three_d.distance_field import (
    DistanceFields,
    VoxelGrid,
    compute_distance_field,
    compute_max_clearance,
    sample_distance,
)
from jink.worlds.three_d.distances import compute_distance_grid

TRACK_SPEC = ArraySpec(
    ArrayField("remaining_m", "m"),
    ArrayField("min_remaining_m", "m"),
    make_vector_field("mean_position_m", "m", "xy"),
)
"""The remaining distance, its minimum since the last waypoint, and a moving average of the position."""
TRACK = TRACK_SPEC.offsets

_MAX_FIELD_VOXEL_COUNT = 100_000
_MAX_TOTAL_VOXEL_COUNT = 150_000_000  # 600 MB
_MAX_PATH_COST_PER_M = 2.5  # limits the progress where the field jumps, as it does across a thin wall
_MEAN_TIME_CONSTANT_S = 4.0
_DEPARTURE_SOFTENING_M = 0.3


class ProgressTracker(NamedTuple):
    fields: DistanceFields
    """The shortest-path field of each goal in the pool. With none, distances are along straight lines."""
    tracks: Floats
    """[vehicles, TRACK_SPEC.size], in float64."""


def create_progress_tracker(
    pool: Fly3dPool, radius_m: float, env_count: int, *, uses_paths: bool
) -> ProgressTracker:
    """Create the tracker of `env_count` vehicles of `radius_m`. With `uses_paths`, solve their fields."""
    goals = [(world, goal_m) for world in pool.worlds for goal_m in world.waypoints_m] if uses_paths else []
    max_voxel_count = min(_MAX_FIELD_VOXEL_COUNT, _MAX_TOTAL_VOXEL_COUNT // max(len(goals), 1))
    grids = [VoxelGrid.from_bounds(world.low_m, world.high_m, max_voxel_count) for world, _ in goals]
    fields = DistanceFields.allocate_fields(grids)
    for goal_index, ((world, goal_m), grid) in enumerate(zip(goals, grids, strict=True)):
        clearances_m = compute_distance_grid(
            world, *grid, max_distance_m=compute_max_clearance(grid, radius_m)
        )
        fields.get_field(goal_index)[:] = compute_distance_field(grid, clearances_m, goal_m, radius_m)
    return ProgressTracker(fields, np.zeros((env_count, TRACK_SPEC.size)))


@inline
def find_path(
    tracker: ProgressTracker, goal_index: int, goal_m: Vector3, position_m: Vector3
) -> tuple[float, Vector3]:
    """Return the remaining distance from `position_m` to a goal, and the direction in which it falls."""
    if len(tracker.fields.layouts):
        return sample_distance(tracker.fields, goal_index, position_m)
    offset_m = add_scaled(goal_m, -1.0, position_m)
    distance_m = math.sqrt(dot(offset_m, offset_m) + 1e-12)
    return distance_m, scale_vector(1 / distance_m, offset_m)


@inline
def compute_heading(attitude: Quaternion) -> Vector3:
    """Return the horizontal unit vector along the body's x axis."""
    x, y, _ = compute_body_axes(attitude).forward
    scale = 1 / math.sqrt(x * x + y * y + 1e-12)
    return Vector3(scale * x, scale * y, 0.0)


@inline
def restart_track(track: Floats, remaining_m: float, position_m: Vector3) -> None:
    """Start `track` at the beginning of an episode, or at a waypoint."""
    track[TRACK.remaining_m] = track[TRACK.min_remaining_m] = remaining_m
    track[TRACK.mean_position_m] = position_m.x
    track[TRACK.mean_position_m + 1] = position_m.y


@inline
def advance_track(
    track: Floats, remaining_m: float, position_m: Vector3, velocity_m_s: Vector3, dt_s: float
) -> tuple[float, float, float]:
    """Update `track` after a step, and return the first three fields of `StepMeasures`."""
    max_progress_m = _MAX_PATH_COST_PER_M * dt_s * math.sqrt(dot(velocity_m_s, velocity_m_s))
    progress_m = ops.clip(track[TRACK.remaining_m] - remaining_m, -max_progress_m, max_progress_m)
    record_progress_m = ops.clip(track[TRACK.min_remaining_m] - remaining_m, 0.0, max_progress_m)
    track[TRACK.remaining_m] = remaining_m
    track[TRACK.min_remaining_m] = min(track[TRACK.min_remaining_m], remaining_m)
    x_m = position_m.x - track[TRACK.mean_position_m]
    y_m = position_m.y - track[TRACK.mean_position_m + 1]
    track[TRACK.mean_position_m] += dt_s / _MEAN_TIME_CONSTANT_S * x_m
    track[TRACK.mean_position_m + 1] += dt_s / _MEAN_TIME_CONSTANT_S * y_m
    departure_m_s = (x_m * velocity_m_s.x + y_m * velocity_m_s.y) / (
        math.sqrt(x_m * x_m + y_m * y_m) + _DEPARTURE_SOFTENING_M
    )
    return progress_m, record_progress_m, departure_m_s
