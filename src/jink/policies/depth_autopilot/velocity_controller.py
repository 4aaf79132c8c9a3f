"""The velocity loop: from the network's action to the attitude controller's."""

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.geometry.rotations import Vector3, add_scaled, dot, rotate_2d, scale_vector
from jink.policies.autopilot.attitude_controller import MAX_YAW_RATE_RAD_S, ControllerParameters
from jink.policies.autopilot.layout import Columns, read_vector
from jink.policies.depth_autopilot.layout import STATE

_ACTION_SCALE = 1.1  # over 1, so that a policy reaches the speed limit without saturating its actions
_YAW_RATE_SCALE_RAD_S = 2.5
_YAW_ACTION_INDEX = 3
_APPROACH_TO_VELOCITY_GAIN = 0.52  # near the goal, the speed limit is the distance times this and the gain
_VELOCITY_TO_TILT_GAIN = 0.36
_YAW_FADE_DISTANCE_M = 1.0
_MAX_HORIZONTAL_ACCELERATION_M_S2 = 9.0
_MAX_VERTICAL_ACCELERATION_M_S2 = 4.5


@equation
def rotate_to_heading(state: Columns, vector: Vector3) -> Vector3:
    """Express a world-frame `vector` in the heading frame, which is level and yaws with the vehicle."""
    x, y = rotate_2d(vector.x, vector.y, state[STATE.course], -state[STATE.course + 1])
    return Vector3(x, y, vector.z)


@equation
def compute_acceleration_action(
    parameters: ControllerParameters, max_climb_m_s: float, state: Columns, model_action: Columns
) -> tuple[Real, Real, Real, Real]:
    """Compute the action of `attitude_controller.compute_setpoint` that tracks the commanded velocity.

    Args:
        parameters: The attitude controller's gains and limits.
        max_climb_m_s: The limit of the commanded vertical speed, up or down.
        state: The policy state after the current observation.
        model_action: The forward, left and upward velocity as a fraction of the speed limit, and a yaw rate,
            each from -1 to 1. The vehicle also yaws toward the side to which it is commanded to move.

    Returns:
        The normalized acceleration in the heading frame, and the normalized yaw rate.
    """
    gain_per_s = _VELOCITY_TO_TILT_GAIN * parameters.tilt_gain_per_s
    goal_m = read_vector(state, STATE.goal_m)
    distance_m = ops.sqrt(dot(goal_m, goal_m))
    max_speed_m_s = ops.minimum(
        state[STATE.max_speed_m_s], _APPROACH_TO_VELOCITY_GAIN * gain_per_s * distance_m
    )
    fraction = scale_vector(_ACTION_SCALE, read_vector(model_action, 0))
    x, y, z = scale_vector(max_speed_m_s / ops.sqrt(ops.maximum(dot(fraction, fraction), 1.0)), fraction)
    command_m_s = Vector3(x, y, ops.clip(z, -max_climb_m_s, max_climb_m_s))

    error_m_s = add_scaled(
        command_m_s, -1.0, rotate_to_heading(state, read_vector(state, STATE.velocity_m_s))
    )
    disturbance_m_s2 = rotate_to_heading(state, read_vector(state, STATE.disturbance_m_s2))
    x, y, z = add_scaled(scale_vector(gain_per_s, error_m_s), -1.0, disturbance_m_s2)
    horizontal_limit_m_s2 = min(
        _MAX_HORIZONTAL_ACCELERATION_M_S2, parameters.max_horizontal_acceleration_m_s2
    )
    vertical_limit_m_s2 = min(_MAX_VERTICAL_ACCELERATION_M_S2, parameters.max_vertical_acceleration_m_s2)
    horizontal_scale = horizontal_limit_m_s2 / (
        parameters.max_horizontal_acceleration_m_s2
        * ops.maximum(ops.sqrt(x * x + y * y), horizontal_limit_m_s2)
    )

    yaw_scale = ops.where(max_speed_m_s > 0, ops.minimum(distance_m / _YAW_FADE_DISTANCE_M, 1.0), 0.0)
    yaw_rate_rad_s = (
        _YAW_RATE_SCALE_RAD_S * yaw_scale * ops.clip(model_action[_YAW_ACTION_INDEX] + fraction.y, -1.0, 1.0)
    )
    return (
        horizontal_scale * x,
        horizontal_scale * y,
        ops.clip(z, -vertical_limit_m_s2, vertical_limit_m_s2) / parameters.max_vertical_acceleration_m_s2,
        yaw_rate_rad_s / MAX_YAW_RATE_RAD_S,
    )
