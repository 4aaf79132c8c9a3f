"""The privileged observations of the fly3d task: a teacher's action, and values for the critic."""

import math

from jink.backends import ops
from jink.backends.jit import kernel
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats
from jink.geometry.rotations import add_scaled, dot, rotate_2d, scale_vector
from jink.tasks.fly3d.progress import TRACK, compute_heading, find_path
from jink.tasks.fly3d.simulation import EPISODE, Fly3dSimulation
from jink.vehicles.quadrotor.batch import VEHICLE, get_attitude, has_diverged
from jink.vehicles.quadrotor.blocks import get_value, get_vector3
from jink.worlds.three_d.distance_field import UNREACHABLE_M
from jink.worlds.three_d.distances import compute_obstacle_distance

_LOOKAHEAD_TIMES_S = (0.0, 0.15, 0.3, 0.5)

PRIVILEGED_SPEC = ArraySpec(
    make_vector_field("teacher_action", "", ("forward", "left", "up", "yaw")),
    make_vector_field("clearances_m", "m", len(_LOOKAHEAD_TIMES_S)),
    ArrayField("is_unreachable"),
    ArrayField("remaining"),
    ArrayField("detour"),
    ArrayField("regression"),
    ArrayField("progress_rate"),
)
"""The teacher's action is a velocity along the path, as a fraction of the speed limit in the heading frame,
and a turn toward it. It is zero if no path exists. The clearances are ahead, at the current velocity.
"""
_PRIVILEGED = PRIVILEGED_SPEC.offsets

_PATH_LOOKAHEAD_M = 0.6
_TEACHER_SIDEWAYS_SPEED = 0.3
_TEACHER_FORWARD_SPEED = 0.8
_TEACHER_MAX_YAW = 0.5
_MAX_CLEARANCE_M = 1.0
_REMAINING_SCALE_M = 20.0
_DETOUR_SCALE_M = 5.0
_REGRESSION_SCALE_M = 3.0
_MAX_SCALED_DISTANCE = 3.0


@kernel
def write_privileged_observations(simulation: Fly3dSimulation, observations: Floats) -> None:
    """Write a row of `PRIVILEGED_SPEC` for each environment to `observations`, which holds zeros."""
    vehicles = simulation.quadrotors.vehicles
    for index in range(len(observations)):
        if has_diverged(vehicles, index):
            continue
        row = observations[index]
        position_m = get_vector3(vehicles, index, VEHICLE.position_m)
        velocity_m_s = get_vector3(vehicles, index, VEHICLE.velocity_m_s)
        for column, time_s in enumerate(_LOOKAHEAD_TIMES_S):
            point_m = add_scaled(position_m, time_s, velocity_m_s)
            distance_m = compute_obstacle_distance(
                simulation.pool.solids, simulation.world_indices[index], point_m
            )
            row[_PRIVILEGED.clearances_m + column] = min(
                distance_m - simulation.rules.radius_m, _MAX_CLEARANCE_M
            )

        goal_index = simulation.goal_indices[index]
        goal_m = get_vector3(simulation.episodes, index, EPISODE.goal_m)
        remaining_m, direction = find_path(simulation.progress, goal_index, goal_m, position_m)
        regression_m = remaining_m - simulation.progress.tracks[index, TRACK.min_remaining_m]
        row[_PRIVILEGED.regression] = min(regression_m / _REGRESSION_SCALE_M, _MAX_SCALED_DISTANCE)
        speed_limit_m_s = get_value(simulation.episodes, index, EPISODE.speed_limit_m_s)
        row[_PRIVILEGED.progress_rate] = dot(direction, velocity_m_s) / speed_limit_m_s
        if remaining_m > UNREACHABLE_M / 2:
            row[_PRIVILEGED.is_unreachable] = 1
            continue
        offset_m = add_scaled(goal_m, -1.0, position_m)
        detour_m = remaining_m - math.sqrt(dot(offset_m, offset_m))
        row[_PRIVILEGED.remaining] = min(remaining_m / _REMAINING_SCALE_M, _MAX_SCALED_DISTANCE)
        row[_PRIVILEGED.detour] = min(detour_m / _DETOUR_SCALE_M, _MAX_SCALED_DISTANCE)

        ahead_m = add_scaled(position_m, min(_PATH_LOOKAHEAD_M, remaining_m / 2), direction)
        _, next_direction = find_path(simulation.progress, goal_index, goal_m, ahead_m)
        direction = add_scaled(direction, 1.0, next_direction)
        heading = compute_heading(get_attitude(vehicles, index))
        x, y, z = scale_vector(1 / math.sqrt(dot(direction, direction) + 1e-6), direction)
        forward, left = rotate_2d(x, y, heading.x, -heading.y)
        speed = _TEACHER_SIDEWAYS_SPEED + (_TEACHER_FORWARD_SPEED - _TEACHER_SIDEWAYS_SPEED) * max(
            forward, 0.0
        )
        yaw = _TEACHER_MAX_YAW * ops.clip(math.atan2(left, forward), -1.0, 1.0)
        for column, value in enumerate((speed * forward, speed * left, speed * z, yaw)):
            row[_PRIVILEGED.teacher_action + column] = value
