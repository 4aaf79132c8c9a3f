"""Features of a car's goal and of its history, computed from odometry and the goal alone.

A policy whose only input is the scan reverses out of a dead end and then drives into it again. These features
give it moving averages of its past positions and of the goal's side, and the time since its last progress.

Lengths are in bounding radii of the car, and a duration is the length that the car covers in it at top speed,
so the features have the same scale for every car.
"""

import math
from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.core.array_spec import ArrayField, ArraySpec
from jink.geometry.rotations import rotate_2d
from jink.vehicles.actuators import apply_first_order_lag, compute_lag_decay
from jink.vehicles.car.config import Car

_SHORT_TIME_CONSTANT_RADII = 12.0  # of the moving averages
_LONG_TIME_CONSTANT_RADII = 60.0
_SOFTENING_FRACTION = 1 / 8  # of a time constant: the direction to a nearer mean position is attenuated
_GOAL_DECAY_RADII = 9.0
_GOAL_EPSILON_M = 1e-6
_GOAL_EPSILON_RADII = 1e-3
_GOAL_FEATURE_SCALE = 2.0
_MIN_GOAL_PROGRESS_RADII = 0.3
_MIN_DISPLACEMENT_RADII = 3.0  # from the short mean position, which counts as progress without a goal
_DETOUR_SCALE_RADII = 6.0
_STALL_SCALES_RADII = (15.0, 80.0)
_STALL_PERIOD_RADII = 45.0


class History(NamedTuple):
    """Mean positions are in the body frame. `min_goal_distance` is 0 before the first observation."""

    short_mean_x: Real
    short_mean_y: Real
    short_mean_goal_side: Real
    long_mean_x: Real
    long_mean_y: Real
    long_mean_goal_side: Real
    min_goal_distance: Real
    stall_duration: Real


HISTORY_SPEC = ArraySpec(*map(ArrayField, History._fields))


class HistoryFeatures(NamedTuple):
    short_direction_x: Real
    short_direction_y: Real
    short_goal_side: Real
    long_direction_x: Real
    long_direction_y: Real
    long_goal_side: Real
    goal_detour: Real
    short_stall: Real
    long_stall: Real
    stall_oscillation: Real
    """A deterministic policy with constant inputs deadlocks, so this is a sinusoid of the duration."""


class HistoryParameters(NamedTuple):
    has_goal: bool
    radius_m: float
    dt_s: float
    step_duration: float
    short_decay: float
    long_decay: float


def make_history_parameters(car: Car, has_goal: bool) -> HistoryParameters:
    """Return the constants of `update_history` for `car`, in a task with or without a goal."""
    step_duration = car.speed_m_s * car.dt_s / car.bounding_radius_m
    return HistoryParameters(
        has_goal=has_goal,
        radius_m=car.bounding_radius_m,
        dt_s=car.dt_s,
        step_duration=step_duration,
        short_decay=compute_lag_decay(step_duration, _SHORT_TIME_CONSTANT_RADII),
        long_decay=compute_lag_decay(step_duration, _LONG_TIME_CONSTANT_RADII),
    )


def list_feature_indices(has_goal: bool) -> list[int]:
    """Return the indices of the `HistoryFeatures` that are defined in a task with or without a goal."""
    return [index for index, name in enumerate(HistoryFeatures._fields) if has_goal or "goal" not in name]


def list_feature_signs(has_goal: bool) -> list[int]:
    """Return the sign that a left-right reflection gives each feature of `list_feature_indices`."""
    names = [HistoryFeatures._fields[index] for index in list_feature_indices(has_goal)]
    return [-1 if name.endswith(("_y", "_side")) else 1 for name in names]


@equation
def compute_goal_features(radius_m: float, x_m: Real, y_m: Real) -> tuple[Real, Real, Real]:
    """Return the unit vector to the goal at (`x_m`, `y_m`), and a proximity that decays with its distance."""
    distance_m = ops.sqrt(x_m * x_m + y_m * y_m) + _GOAL_EPSILON_M
    proximity = ops.exp(-distance_m / (_GOAL_DECAY_RADII * radius_m))
    return x_m / distance_m, y_m / distance_m, _GOAL_FEATURE_SCALE * proximity


@equation
def update_history(
    parameters: HistoryParameters,
    history: History,
    speed_m_s: Real,
    yaw_rate_rad_s: Real,
    goal_x_m: Real,
    goal_y_m: Real,
) -> tuple[History, HistoryFeatures]:
    """Advance the history by one control period.

    Args:
        parameters: The result of `make_history_parameters`.
        history: The history before the period.
        speed_m_s: The measured speed.
        yaw_rate_rad_s: The measured yaw rate.
        goal_x_m: The goal's x in the body frame; ignored without a goal.
        goal_y_m: The goal's y in the body frame; ignored without a goal.

    Returns:
        The updated history, and its features.
    """
    half_step = speed_m_s * (parameters.dt_s / parameters.radius_m / 2)
    frame_rotation_rad = yaw_rate_rad_s * -parameters.dt_s
    motion = (half_step, ops.cos(frame_rotation_rad), ops.sin(frame_rotation_rad))
    short_x, short_y = _move_mean(history.short_mean_x, history.short_mean_y, motion, parameters.short_decay)
    long_x, long_y = _move_mean(history.long_mean_x, history.long_mean_y, motion, parameters.long_decay)

    short_side = history.short_mean_goal_side
    long_side = history.long_mean_goal_side
    min_distance = history.min_goal_distance
    detour = 0.0
    if parameters.has_goal:
        goal_x = goal_x_m / parameters.radius_m
        goal_y = goal_y_m / parameters.radius_m
        goal_distance = ops.sqrt(goal_x * goal_x + goal_y * goal_y) + _GOAL_EPSILON_RADII
        goal_side = goal_y / goal_distance
        short_side = apply_first_order_lag(short_side, goal_side, parameters.short_decay)
        long_side = apply_first_order_lag(long_side, goal_side, parameters.long_decay)
        has_progress = (min_distance == 0) | (goal_distance < min_distance - _MIN_GOAL_PROGRESS_RADII)
        min_distance = ops.where(has_progress, goal_distance, min_distance)
        detour = ops.tanh((goal_distance - min_distance) / _DETOUR_SCALE_RADII)
    else:
        has_progress = short_x * short_x + short_y * short_y > _MIN_DISPLACEMENT_RADII**2
    stall_duration = ops.where(has_progress, 0.0, history.stall_duration + parameters.step_duration)

    short_distance = _soften_distance(short_x, short_y, _SHORT_TIME_CONSTANT_RADII)
    long_distance = _soften_distance(long_x, long_y, _LONG_TIME_CONSTANT_RADII)
    features = HistoryFeatures(
        short_x / short_distance,
        short_y / short_distance,
        _GOAL_FEATURE_SCALE * short_side,
        long_x / long_distance,
        long_y / long_distance,
        _GOAL_FEATURE_SCALE * long_side,
        detour,
        ops.tanh(stall_duration / _STALL_SCALES_RADII[0]),
        ops.tanh(stall_duration / _STALL_SCALES_RADII[1]),
        ops.sin(stall_duration * (math.tau / _STALL_PERIOD_RADII)),
    )
    next_history = History(
        short_x, short_y, short_side, long_x, long_y, long_side, min_distance, stall_duration
    )
    return next_history, features


@equation
def _move_mean(x: Real, y: Real, motion: tuple[Real, Real, Real], decay: float) -> tuple[Real, Real]:
    """Move a mean position into the new body frame, and decay it towards the car, which is the origin."""
    half_step, cos, sin = motion
    rotated_x, rotated_y = rotate_2d(x - half_step, y, cos, sin)
    return decay * (rotated_x - half_step), decay * rotated_y


@equation
def _soften_distance(x: Real, y: Real, time_constant_radii: float) -> Real:
    softening_radii = _SOFTENING_FRACTION * time_constant_radii
    return ops.sqrt(x * x + y * y + softening_radii * softening_radii)
