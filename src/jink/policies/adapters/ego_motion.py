"""A car's motion during one control period, from its odometry and from its goal as a landmark."""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Real, equation

# The goal's bearing measures the turn if the goal is far enough, and has not been moved.
_MIN_LANDMARK_DISTANCE_M = 1.0
_MAX_LANDMARK_RANGE_ERROR_M = 0.05
# A local goal that moves along with the car has a range error of the whole step, however short that is.
_MAX_RANGE_ERROR_STEP_FRACTION = 0.5
_RANGE_ERROR_MARGIN_M = 0.003
_MAX_TURN_CORRECTION_RAD = 0.1


class MotionSample(NamedTuple):
    """What a car observes of its own motion in one period. Without a goal, the goal's fields are 0."""

    speed_m_s: Real
    yaw_rate_rad_s: Real
    goal_x_m: Real
    goal_y_m: Real


@equation
def estimate_motion(previous: MotionSample, current: MotionSample, dt_s: float) -> tuple[Real, Real]:
    """Return the distance in meters and the turn in radians between two samples.

    The odometry is integrated by the trapezoidal rule. An error in the turn makes every obstacle seem to
    move, so the change in the goal's bearing replaces that turn where the two roughly agree.
    """
    distance_m = dt_s / 2 * (previous.speed_m_s + current.speed_m_s)
    turn_rad = dt_s / 2 * (previous.yaw_rate_rad_s + current.yaw_rate_rad_s)
    old_x_m = previous.goal_x_m - distance_m * ops.cos(turn_rad / 2)
    old_y_m = previous.goal_y_m - distance_m * ops.sin(turn_rad / 2)
    x_m = current.goal_x_m
    y_m = current.goal_y_m
    measured_turn_rad = ops.atan2(x_m * old_y_m - y_m * old_x_m, x_m * old_x_m + y_m * old_y_m)
    goal_distance_m = ops.sqrt(x_m * x_m + y_m * y_m)
    range_error_m = goal_distance_m - ops.sqrt(old_x_m * old_x_m + old_y_m * old_y_m)
    max_range_error_m = ops.minimum(
        _MAX_RANGE_ERROR_STEP_FRACTION * abs(distance_m) + _RANGE_ERROR_MARGIN_M, _MAX_LANDMARK_RANGE_ERROR_M
    )
    is_reliable = (
        (goal_distance_m > _MIN_LANDMARK_DISTANCE_M)
        & (abs(range_error_m) < max_range_error_m)
        & (abs(measured_turn_rad - turn_rad) < _MAX_TURN_CORRECTION_RAD)
    )
    return distance_m, ops.where(is_reliable, measured_turn_rad, turn_rad)
