"""The attitude controller: from an acceleration to thrust and body rates, and from those to rotor speeds."""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.geometry.rotations import Vector3, compute_body_axes, dot, rotate_2d, rotate_to_body, scale_vector
from jink.policies.autopilot.layout import STATE, Columns, read_quaternion, read_vector
from jink.policies.autopilot.validity import replace_invalid
from jink.vehicles.actuators import apply_first_order_lag, compute_lag_decay
from jink.vehicles.quadrotor.config import GRAVITY_M_S2, QuadrotorConfig
from jink.vehicles.quadrotor.specs import ROTOR_NAMES

# A model action of 1 commands this acceleration, or this fraction of the thrust beyond a hover's if less.
_MAX_HORIZONTAL_ACCELERATION_M_S2 = 24.0
_MAX_HORIZONTAL_THRUST_FRACTION = 0.8
_MAX_VERTICAL_ACCELERATION_M_S2 = 8.0
_MAX_VERTICAL_THRUST_FRACTION = 0.5
MAX_YAW_RATE_RAD_S = 3.0

_MAX_EFFECTIVE_LAG_S = 0.04  # lead compensation gives slower rotors this time constant
_LATENCY_MARGIN_S = 0.025  # the rate gain allows for this delay beyond the control period and the rotor lag
_TILT_TO_RATE_GAIN = 0.45
_YAW_TO_ROLL_RATE_GAIN = 0.5
_HEADING_GAIN_PER_S = 4.0
_MIN_TILT_COSINE = 0.35  # limits the thrust that compensates for tilt
_MAX_YAW_THRUST_FRACTION = 0.3  # of a rotor's mean thrust

_ROTOR_COUNT = len(ROTOR_NAMES)
_YAW_ACTION_INDEX = 3  # the optional yaw rate follows the acceleration


class ControllerParameters(NamedTuple):
    """The gains and limits of the attitude controller for one vehicle."""

    mass_kg: float
    max_horizontal_acceleration_m_s2: float
    max_vertical_acceleration_m_s2: float
    tilt_gain_per_s: float
    roll_gain_n_s: float
    """The change of each rotor's thrust for a rate error of 1 rad/s. Pitch and yaw are analogous."""
    pitch_gain_n_s: float
    yaw_gain_n_s: float
    max_yaw_thrust_fraction: float
    max_rotor_thrust_n: float
    rotor_lead_gain: float
    rotor_lag_decay: float


class Setpoint(NamedTuple):
    """The output of the outer loop, which a flight controller's rate loop could also follow."""

    thrust_n: Real
    body_rates_rad_s: Vector3


def make_controller_parameters(vehicle: QuadrotorConfig, dt_s: float) -> ControllerParameters:
    """Derive the gains and limits from the nominal `vehicle` and the control period `dt_s`."""
    excess_acceleration_m_s2 = GRAVITY_M_S2 * (vehicle.hover_speed_fraction**-2 - 1)
    effective_lag_s = min(vehicle.lag_s, _MAX_EFFECTIVE_LAG_S)
    rate_gain_per_s = 1 / (dt_s + effective_lag_s + _LATENCY_MARGIN_S)
    rotor_gain_per_s = rate_gain_per_s / _ROTOR_COUNT
    roll_inertia_kg_m2, pitch_inertia_kg_m2, yaw_inertia_kg_m2 = vehicle.inertia
    return ControllerParameters(
        mass_kg=vehicle.mass_kg,
        max_horizontal_acceleration_m_s2=min(
            _MAX_HORIZONTAL_ACCELERATION_M_S2, _MAX_HORIZONTAL_THRUST_FRACTION * excess_acceleration_m_s2
        ),
        max_vertical_acceleration_m_s2=min(
            _MAX_VERTICAL_ACCELERATION_M_S2, _MAX_VERTICAL_THRUST_FRACTION * excess_acceleration_m_s2
        ),
        tilt_gain_per_s=_TILT_TO_RATE_GAIN * rate_gain_per_s,
        roll_gain_n_s=rotor_gain_per_s * roll_inertia_kg_m2 / vehicle.rotor_offset_m,
        pitch_gain_n_s=rotor_gain_per_s * pitch_inertia_kg_m2 / vehicle.rotor_offset_m,
        yaw_gain_n_s=_YAW_TO_ROLL_RATE_GAIN
        * rotor_gain_per_s
        * yaw_inertia_kg_m2
        / vehicle.yaw_torque_ratio_m,
        max_yaw_thrust_fraction=_MAX_YAW_THRUST_FRACTION,
        max_rotor_thrust_n=vehicle.max_rotor_thrust_n,
        rotor_lead_gain=vehicle.lag_s / effective_lag_s,
        rotor_lag_decay=compute_lag_decay(dt_s, vehicle.lag_s),
    )


@equation
def compute_setpoint(parameters: ControllerParameters, state: Columns, model_action: Columns) -> Setpoint:
    """Compute the thrust and body rates that produce the commanded acceleration.

    Args:
        parameters: The gains and limits.
        state: The policy state, with the estimate and the course of the current step.
        model_action: The longitudinal, lateral and vertical acceleration in the course frame, and optionally
            the yaw rate, each from -1 to 1. Without a yaw rate, the heading follows the course.

    Returns:
        The setpoint. Its thrust produces the vertical acceleration at the current tilt.
    """
    axes = compute_body_axes(read_quaternion(state, STATE.attitude_wxyz))
    cos = state[STATE.course]
    sin = state[STATE.course + 1]
    longitudinal, lateral, vertical = read_vector(model_action, 0)
    x, y = rotate_2d(longitudinal, lateral, cos, sin)
    specific_force_m_s2 = Vector3(
        parameters.max_horizontal_acceleration_m_s2 * x,
        parameters.max_horizontal_acceleration_m_s2 * y,
        parameters.max_vertical_acceleration_m_s2 * vertical + GRAVITY_M_S2,
    )
    thrust_n = parameters.mass_kg * specific_force_m_s2.z / ops.maximum(axes.up.z, _MIN_TILT_COSINE)
    gain = parameters.tilt_gain_per_s / ops.sqrt(dot(specific_force_m_s2, specific_force_m_s2))
    tilt_rate_rad_s = rotate_to_body(axes, scale_vector(gain, specific_force_m_s2))
    if len(model_action) > _YAW_ACTION_INDEX:
        yaw_rate_rad_s = MAX_YAW_RATE_RAD_S * model_action[_YAW_ACTION_INDEX]
    else:
        yaw_rate_rad_s = _HEADING_GAIN_PER_S * (cos * axes.left.x + sin * axes.left.y)
    return Setpoint(thrust_n, Vector3(-tilt_rate_rad_s.y, tilt_rate_rad_s.x, yaw_rate_rad_s))


@equation
def compute_rotor_thrusts(
    parameters: ControllerParameters, state: Columns, setpoint: Setpoint
) -> tuple[Real, Real, Real, Real]:
    """Run the rate loop and the mixer, and return the thrusts in newtons, in the order of `ROTOR_NAMES`."""
    body_rates_rad_s = read_vector(state, STATE.body_rates_rad_s)
    mean_n = setpoint.thrust_n / _ROTOR_COUNT
    roll_n = parameters.roll_gain_n_s * (setpoint.body_rates_rad_s.x - body_rates_rad_s.x)
    pitch_n = parameters.pitch_gain_n_s * (setpoint.body_rates_rad_s.y - body_rates_rad_s.y)
    yaw_n = parameters.yaw_gain_n_s * (setpoint.body_rates_rad_s.z - body_rates_rad_s.z)
    max_yaw_n = parameters.max_yaw_thrust_fraction * mean_n
    yaw_n = ops.clip(yaw_n, -max_yaw_n, max_yaw_n)
    return (
        mean_n - roll_n - pitch_n - yaw_n,
        mean_n - roll_n + pitch_n + yaw_n,
        mean_n + roll_n + pitch_n - yaw_n,
        mean_n + roll_n - pitch_n + yaw_n,
    )


@equation
def compute_rotor_action(parameters: ControllerParameters, speed_fraction: Real, thrust_n: Real) -> Real:
    """Return the action, from -1 to 1, that drives a rotor from `speed_fraction` to `thrust_n`."""
    thrust_fraction = replace_invalid(thrust_n / parameters.max_rotor_thrust_n, 0.0)
    target_fraction = ops.sqrt(ops.maximum(thrust_fraction, 0.0))
    command_fraction = speed_fraction + parameters.rotor_lead_gain * (target_fraction - speed_fraction)
    return 2 * ops.clip(command_fraction, 0.0, 1.0) - 1


@equation
def predict_rotor_speed(parameters: ControllerParameters, speed_fraction: Real, action: Real) -> Real:
    """Return the rotor's next `speed_fraction`, after `action` is applied for one control period."""
    command_fraction = (ops.clip(action, -1.0, 1.0) + 1) / 2
    return apply_first_order_lag(speed_fraction, command_fraction, parameters.rotor_lag_decay)
