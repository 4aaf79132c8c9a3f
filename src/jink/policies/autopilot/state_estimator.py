"""A complementary filter: inertial dead reckoning, corrected by optical flow and the ground range.

Horizontal position and heading are not observable, so they drift. An invalid measurement corrects nothing.
"""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation
from jink.geometry.rotations import (
    BodyAxes,
    Quaternion,
    Vector3,
    add_scaled,
    compute_body_axes,
    convert_rotation_vector_to_quaternion,
    dot,
    multiply_quaternions,
    normalize_quaternion,
    rotate_to_world,
    scale_vector,
)
from jink.policies.autopilot.layout import (
    ESTIMATE_SPEC,
    OBSERVATION,
    STATE,
    Columns,
    read_quaternion,
    read_vector,
)
from jink.policies.autopilot.validity import replace_invalid, replace_invalid_components
from jink.sensors.imu import MAX_GROUND_RANGE_M
from jink.vehicles.quadrotor.config import GRAVITY_M_S2

# The errors of velocity and tilt are a critically damped pair, and so are those of height and climb rate.
_FLOW_BANDWIDTH_RAD_S = 1.5
_VELOCITY_GAIN_PER_S = 2 * _FLOW_BANDWIDTH_RAD_S
_TILT_GAIN_RAD_M = _FLOW_BANDWIDTH_RAD_S**2 / GRAVITY_M_S2
_HEIGHT_BANDWIDTH_RAD_S = 2.5
_HEIGHT_GAIN_PER_S = 2 * _HEIGHT_BANDWIDTH_RAD_S
_CLIMB_GAIN_PER_S2 = _HEIGHT_BANDWIDTH_RAD_S**2

_MIN_TILT_COSINE = 0.4  # at a larger tilt, the ground range is a poor measure of height
_MAX_VALID_GROUND_RANGE_M = 0.98 * MAX_GROUND_RANGE_M  # noise can shorten a range that has no return

_TRUE_STATE = ESTIMATE_SPEC.offsets  # an observation lists the true state in the order of the estimate


class Estimate(NamedTuple):
    """The fields of `ESTIMATE_SPEC`."""

    position_m: Vector3
    velocity_m_s: Vector3
    attitude_wxyz: Quaternion
    body_rates_rad_s: Vector3


@equation
def update_estimate(state: Columns, observation: Columns, dt_s: float) -> Estimate:
    """Advance the estimate by one control period.

    Args:
        state: The policy state, which holds the previous estimate.
        observation: The measurements at the end of the period.
        dt_s: The control period.

    Returns:
        The estimate at the time of `observation`.
    """
    estimate, axes = fuse_imu_and_flow(state, observation, dt_s)
    position_m, velocity_m_s, attitude, body_rates_rad_s = estimate

    # The first ground range of an episode initializes the height.
    is_first_step: Condition = state[STATE.step_counter] == 0
    height_error_m = _compute_height_error(observation, axes, position_m.z)
    height_m = position_m.z + ops.where(is_first_step, 1.0, _HEIGHT_GAIN_PER_S * dt_s) * height_error_m
    climb_m_s = velocity_m_s.z + ops.where(is_first_step, 0.0, _CLIMB_GAIN_PER_S2 * dt_s) * height_error_m
    return Estimate(
        Vector3(position_m.x, position_m.y, height_m),
        Vector3(velocity_m_s.x, velocity_m_s.y, climb_m_s),
        attitude,
        body_rates_rad_s,
    )


@equation
def fuse_imu_and_flow(state: Columns, observation: Columns, dt_s: float) -> tuple[Estimate, BodyAxes]:
    """Return `update_estimate` without its height correction, and the axes before the tilt correction."""
    position_m, velocity_m_s, attitude, body_rates_rad_s = _integrate_imu(state, observation, dt_s)
    axes = compute_body_axes(attitude)

    velocity_error_m_s = _compute_flow_error(observation, axes, velocity_m_s)
    velocity_m_s = add_scaled(velocity_m_s, _VELOCITY_GAIN_PER_S * dt_s, velocity_error_m_s)
    # A persistent velocity error means that gravity is subtracted in the wrong direction: a tilt error.
    half_gain = _TILT_GAIN_RAD_M * dt_s / 2
    tilt = Quaternion(1.0, -half_gain * velocity_error_m_s.y, half_gain * velocity_error_m_s.x, 0.0)
    attitude = normalize_quaternion(multiply_quaternions(tilt, attitude))
    return Estimate(position_m, velocity_m_s, attitude, body_rates_rad_s), axes


@equation
def apply_true_state(estimate: Estimate, observation: Columns, offset: int) -> Estimate:
    """Overwrite `estimate` with the valid values of the true state, which starts at `observation[offset]`."""
    position_m = read_vector(observation, offset + _TRUE_STATE.position_m)
    velocity_m_s = read_vector(observation, offset + _TRUE_STATE.velocity_m_s)
    attitude = read_quaternion(observation, offset + _TRUE_STATE.attitude_wxyz)
    return Estimate(
        replace_invalid_components(position_m, estimate.position_m),
        replace_invalid_components(velocity_m_s, estimate.velocity_m_s),
        Quaternion(
            replace_invalid(attitude.w, estimate.attitude_wxyz.w),
            replace_invalid(attitude.x, estimate.attitude_wxyz.x),
            replace_invalid(attitude.y, estimate.attitude_wxyz.y),
            replace_invalid(attitude.z, estimate.attitude_wxyz.z),
        ),
        estimate.body_rates_rad_s,
    )


@equation
def _integrate_imu(state: Columns, observation: Columns, dt_s: float) -> Estimate:
    """Predict the state by the midpoint rule. An invalid IMU component is replaced by its hover value."""
    body_rates_rad_s = replace_invalid_components(
        read_vector(observation, OBSERVATION.gyro_rad_s), Vector3(0.0, 0.0, 0.0)
    )
    specific_force_m_s2 = replace_invalid_components(
        read_vector(observation, OBSERVATION.accelerometer_m_s2), Vector3(0.0, 0.0, GRAVITY_M_S2)
    )
    half_rotation = convert_rotation_vector_to_quaternion(scale_vector(dt_s / 2, body_rates_rad_s))
    midpoint_attitude = multiply_quaternions(read_quaternion(state, STATE.attitude_wxyz), half_rotation)
    x, y, z = rotate_to_world(compute_body_axes(midpoint_attitude), specific_force_m_s2)
    acceleration_m_s2 = Vector3(x, y, z - GRAVITY_M_S2)
    velocity_m_s = read_vector(state, STATE.velocity_m_s)
    midpoint_velocity_m_s = add_scaled(velocity_m_s, dt_s / 2, acceleration_m_s2)
    return Estimate(
        add_scaled(read_vector(state, STATE.position_m), dt_s, midpoint_velocity_m_s),
        add_scaled(velocity_m_s, dt_s, acceleration_m_s2),
        multiply_quaternions(midpoint_attitude, half_rotation),
        body_rates_rad_s,
    )


@equation
def _compute_flow_error(observation: Columns, axes: BodyAxes, velocity_m_s: Vector3) -> Vector3:
    """Return the measured minus the predicted flow, in the world frame."""
    flow_x_m_s = observation[OBSERVATION.flow_m_s]
    flow_y_m_s = observation[OBSERVATION.flow_m_s + 1]
    forward_error_m_s = replace_invalid(flow_x_m_s - dot(axes.forward, velocity_m_s), 0.0)
    left_error_m_s = replace_invalid(flow_y_m_s - dot(axes.left, velocity_m_s), 0.0)
    return add_scaled(scale_vector(forward_error_m_s, axes.forward), left_error_m_s, axes.left)


@equation
def _compute_height_error(observation: Columns, axes: BodyAxes, height_m: Real) -> Real:
    """Return the measured minus the predicted height, or 0 if the ground range is invalid."""
    range_m = observation[OBSERVATION.ground_range_m]
    is_valid = (range_m > 0) & (range_m < _MAX_VALID_GROUND_RANGE_M) & (axes.up.z > _MIN_TILT_COSINE)
    return ops.where(is_valid, range_m * axes.up.z - height_m, 0.0)
