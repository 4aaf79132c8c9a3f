"""The state estimator: the autopilot's filter, with the goal in place of a ground range.

Flow measures no vertical velocity in level flight. The goal is a fixed point whose position the vehicle
measures, so a third-order filter of its height gives the climb rate and the accelerometer's bias.
"""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation
from jink.geometry.rotations import BodyAxes, Vector3, add_scaled, compute_body_axes, dot, rotate_to_world
from jink.policies.autopilot.layout import Columns, read_vector
from jink.policies.autopilot.state_estimator import Estimate, fuse_imu_and_flow
from jink.policies.autopilot.validity import replace_invalid, replace_invalid_components
from jink.policies.depth_autopilot.layout import OBSERVATION, STATE
from jink.sensors.observation_specs import MAX_GOAL_OFFSET_M
from jink.vehicles.quadrotor.config import GRAVITY_M_S2

_GOAL_BANDWIDTH_RAD_S = 1.5
# The tilt error displaces a goal in proportion to its distance, so beyond this one the bandwidth falls.
_FAR_GOAL_M = 30.0
_MIN_BANDWIDTH_FRACTION = 0.2
# A measurement this far from the prediction is a new goal, which says nothing about the vehicle's motion.
_GOAL_JUMP_M = 0.4
_GOAL_JUMP_FRACTION = 0.01  # of the goal's distance, in addition
_DISTURBANCE_TIME_CONSTANT_S = 0.5
_MAX_DISTURBANCE_M_S2 = 4.0
_FORWARD_AXIS_BIAS = 1e-9  # defines the heading when the body's x axis is vertical


class EstimatorParameters(NamedTuple):
    """The constants of `update_inner_estimate`."""

    dt_s: float
    decision_interval: int
    rotor_acceleration_m_s2: float
    """The maximum thrust of one rotor, divided by the mass."""


class InnerEstimate(NamedTuple):
    """The fields of the state that each observation updates, by name."""

    motion: Estimate
    course: tuple[Real, Real]
    goal_m: Vector3
    disturbance_m_s2: Vector3
    vertical_bias_m_s2: Real
    step_counter: Real


@equation
def update_inner_estimate(
    parameters: EstimatorParameters, state: Columns, observation: Columns
) -> InnerEstimate:
    """Advance `state` by one control period, with the measurements at its end in `observation`."""
    dt_s = parameters.dt_s
    predicted, _ = fuse_imu_and_flow(state, observation, dt_s)
    position_m, velocity_m_s, attitude, body_rates_rad_s = predicted
    axes = compute_body_axes(attitude)
    displacement_m = add_scaled(position_m, -1.0, read_vector(state, STATE.position_m))
    goal_m = add_scaled(read_vector(state, STATE.goal_m), -1.0, displacement_m)

    step_counter = state[STATE.step_counter]
    measured_m = rotate_to_world(axes, read_vector(observation, OBSERVATION.goal_m))
    is_measured: Condition = dot(measured_m, measured_m) <= MAX_GOAL_OFFSET_M**2
    error_m = Vector3(
        ops.where(is_measured, measured_m.x - goal_m.x, 0.0),
        ops.where(is_measured, measured_m.y - goal_m.y, 0.0),
        ops.where(is_measured, measured_m.z - goal_m.z, 0.0),
    )
    distance_m = ops.sqrt(dot(goal_m, goal_m))
    max_error_m = _GOAL_JUMP_M + _GOAL_JUMP_FRACTION * distance_m
    is_new_goal: Condition = (dot(error_m, error_m) > max_error_m * max_error_m) | (step_counter == 0)
    bandwidth_rad_s = _GOAL_BANDWIDTH_RAD_S * ops.maximum(
        _FAR_GOAL_M / ops.maximum(distance_m, _FAR_GOAL_M), _MIN_BANDWIDTH_FRACTION
    )
    goal_m = add_scaled(goal_m, ops.where(is_new_goal, 1.0, 3 * bandwidth_rad_s * dt_s), error_m)
    # A goal that is higher than predicted means that the vehicle climbs more slowly than estimated.
    correction_m_s = ops.where(is_new_goal, 0.0, bandwidth_rad_s * bandwidth_rad_s * dt_s * error_m.z)
    bias_m_s2 = state[STATE.vertical_bias_m_s2] + bandwidth_rad_s * correction_m_s
    climb_m_s = velocity_m_s.z - 3 * correction_m_s - dt_s * bias_m_s2

    heading_x = axes.forward.x + _FORWARD_AXIS_BIAS
    heading_length = ops.sqrt(heading_x * heading_x + axes.forward.y * axes.forward.y)
    return InnerEstimate(
        Estimate(position_m, Vector3(velocity_m_s.x, velocity_m_s.y, climb_m_s), attitude, body_rates_rad_s),
        (heading_x / heading_length, axes.forward.y / heading_length),
        goal_m,
        _update_disturbance(parameters, state, observation, axes),
        bias_m_s2,
        ops.where(step_counter >= parameters.decision_interval, 1.0, step_counter + 1),
    )


@equation
def _update_disturbance(
    parameters: EstimatorParameters, state: Columns, observation: Columns, axes: BodyAxes
) -> Vector3:
    """Low-pass filter the acceleration that nominal rotors do not explain: drag, wind and thrust error."""
    first_speeds = read_vector(state, STATE.rotor_speed_fractions)
    last_speed = state[STATE.rotor_speed_fractions + 3]
    thrust_m_s2 = parameters.rotor_acceleration_m_s2 * (
        dot(first_speeds, first_speeds) + last_speed * last_speed
    )
    x, y, z = replace_invalid_components(
        read_vector(observation, OBSERVATION.accelerometer_m_s2), Vector3(0.0, 0.0, GRAVITY_M_S2)
    )
    previous_m_s2 = read_vector(state, STATE.disturbance_m_s2)
    error_m_s2 = add_scaled(rotate_to_world(axes, Vector3(x, y, z - thrust_m_s2)), -1.0, previous_m_s2)
    x, y, z = add_scaled(previous_m_s2, parameters.dt_s / _DISTURBANCE_TIME_CONSTANT_S, error_m_s2)
    return Vector3(_limit_disturbance(x), _limit_disturbance(y), _limit_disturbance(z))


@equation
def _limit_disturbance(acceleration_m_s2: Real) -> Real:
    return ops.clip(replace_invalid(acceleration_m_s2, 0.0), -_MAX_DISTURBANCE_M_S2, _MAX_DISTURBANCE_M_S2)
