"""A quadrotor's equations of motion and their integrator.

World z is up. Body x is forward, y is left and z is up.
"""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation
from jink.geometry.rotations import (
    Quaternion,
    Vector3,
    add_scaled,
    compute_body_axes,
    cross,
    dot,
    rotate_to_body,
    rotate_to_world,
    scale_vector,
)
from jink.vehicles.quadrotor.aerodynamics import Aerodynamics, compute_aerodynamic_wrench
from jink.vehicles.quadrotor.config import GRAVITY_M_S2
from jink.vehicles.quadrotor.parameters import DynamicsCoefficients
from jink.vehicles.quadrotor.rotors import Rotors, apply_rotor_lag, compute_thrust_and_torque

# Beyond these limits, a state has diverged numerically.
_MAX_SQUARED_QUATERNION_NORM_ERROR = 0.1
_MAX_SQUARED_STATE_NORM = 1e8  # of position, velocity and body rates together, in SI units


class RigidBodyState(NamedTuple):
    """The state of the airframe, or its time derivative. Position and velocity are in the world frame."""

    position_m: Vector3
    velocity_m_s: Vector3
    attitude: Quaternion
    body_rates_rad_s: Vector3
    rotation_rad: Vector3
    """The integral of the body rates since the start of the control period."""


@equation
def _compute_attitude_derivative(attitude: Quaternion, body_rates_rad_s: Vector3) -> Quaternion:
    """Return q ⊗ (0, ω) / 2."""
    w, x, y, z = attitude
    half_rates = scale_vector(0.5, body_rates_rad_s)
    return Quaternion(
        -x * half_rates.x - y * half_rates.y - z * half_rates.z,
        w * half_rates.x + y * half_rates.z - z * half_rates.y,
        w * half_rates.y + z * half_rates.x - x * half_rates.z,
        w * half_rates.z + x * half_rates.y - y * half_rates.x,
    )


@equation
def _compute_angular_acceleration(
    coefficients: DynamicsCoefficients, rates_rad_s: Vector3, torque_n_m: Vector3
) -> Vector3:
    """Solve Euler's equations for a diagonal inertia tensor."""
    inverse_inertia = coefficients.inverse_inertia
    gyroscopic = coefficients.gyroscopic
    return Vector3(
        inverse_inertia.x * torque_n_m.x + gyroscopic.x * rates_rad_s.y * rates_rad_s.z,
        inverse_inertia.y * torque_n_m.y + gyroscopic.y * rates_rad_s.z * rates_rad_s.x,
        inverse_inertia.z * torque_n_m.z + gyroscopic.z * rates_rad_s.x * rates_rad_s.y,
    )


@equation
def _compute_state_derivative(
    coefficients: DynamicsCoefficients,
    aerodynamics: Aerodynamics | None,
    state: RigidBodyState,
    speeds_rad_s: Rotors,
    center_of_mass_m: Vector3 | None,
) -> RigidBodyState:
    """Evaluate the Newton-Euler equations at the rotor speeds `speeds_rad_s`."""
    axes = compute_body_axes(state.attitude)
    rates_rad_s = state.body_rates_rad_s
    thrust_n, torque_n_m = compute_thrust_and_torque(coefficients, speeds_rad_s)
    if aerodynamics is None:
        specific_force = scale_vector(thrust_n * coefficients.inverse_mass, axes.up)
    else:
        airspeed_m_s = rotate_to_body(axes, add_scaled(state.velocity_m_s, -1.0, aerodynamics.wind_m_s))
        if center_of_mass_m is not None:
            airspeed_m_s = add_scaled(airspeed_m_s, 1.0, cross(center_of_mass_m, rates_rad_s))
        air_force_n, air_torque_n_m = compute_aerodynamic_wrench(
            aerodynamics.coefficients, coefficients.rotor_offset_m, airspeed_m_s, rates_rad_s, speeds_rad_s
        )
        force_n = Vector3(air_force_n.x, air_force_n.y, air_force_n.z + thrust_n)
        specific_force = rotate_to_world(axes, scale_vector(coefficients.inverse_mass, force_n))
        torque_n_m = add_scaled(torque_n_m, 1.0, air_torque_n_m)
        if center_of_mass_m is not None:
            torque_n_m = add_scaled(torque_n_m, 1.0, cross(force_n, center_of_mass_m))
    return RigidBodyState(
        state.velocity_m_s,
        Vector3(specific_force.x, specific_force.y, specific_force.z - GRAVITY_M_S2),
        _compute_attitude_derivative(state.attitude, rates_rad_s),
        _compute_angular_acceleration(coefficients, rates_rad_s, torque_n_m),
        rates_rad_s,
    )


@equation
def _add_scaled_state(state: RigidBodyState, scale: float, derivative: RigidBodyState) -> RigidBodyState:
    """Return `state + scale * derivative`."""
    return RigidBodyState(
        add_scaled(state.position_m, scale, derivative.position_m),
        add_scaled(state.velocity_m_s, scale, derivative.velocity_m_s),
        Quaternion(
            state.attitude.w + scale * derivative.attitude.w,
            state.attitude.x + scale * derivative.attitude.x,
            state.attitude.y + scale * derivative.attitude.y,
            state.attitude.z + scale * derivative.attitude.z,
        ),
        add_scaled(state.body_rates_rad_s, scale, derivative.body_rates_rad_s),
        add_scaled(state.rotation_rad, scale, derivative.rotation_rad),
    )


@equation
def _compute_squared_norm(quaternion: Quaternion) -> Real:
    w, x, y, z = quaternion
    return w * w + x * x + y * y + z * z


@equation
def _renormalize_attitude(state: RigidBodyState) -> RigidBodyState:
    """Scale the quaternion by a first-order approximation of 1 / |q|, which suffices since |q| is near 1."""
    w, x, y, z = state.attitude
    scale = 1.5 - 0.5 * _compute_squared_norm(state.attitude)
    attitude = Quaternion(scale * w, scale * x, scale * y, scale * z)
    return RigidBodyState(
        state.position_m, state.velocity_m_s, attitude, state.body_rates_rad_s, state.rotation_rad
    )


@equation
def step_rk4(
    coefficients: DynamicsCoefficients,
    aerodynamics: Aerodynamics | None,
    state: RigidBodyState,
    speeds_rad_s: Rotors,
    commands_rad_s: Rotors,
    dt_s: float,
    center_of_mass_m: Vector3 | None = None,
) -> tuple[RigidBodyState, Rotors]:
    """Take one fourth-order Runge-Kutta step. The rotor lag is solved exactly, so it never limits `dt_s`.

    Args:
        coefficients: The result of `compute_dynamics_coefficients` for `dt_s`.
        aerodynamics: The aerodynamic conditions, or None to skip their computation.
        state: The rigid-body state before the step.
        speeds_rad_s: The rotor speeds before the step.
        commands_rad_s: The commanded rotor speeds during the step.
        dt_s: The duration of the step.
        center_of_mass_m: The body-frame position of the center of mass from the rotors' center, or None
            if they coincide. It requires `aerodynamics`, whose coefficients may be 0.

    Returns:
        The rigid-body state and the rotor speeds after the step.
    """
    midpoint_speeds = apply_rotor_lag(speeds_rad_s, commands_rad_s, coefficients.half_step_decay)
    final_speeds = apply_rotor_lag(midpoint_speeds, commands_rad_s, coefficients.half_step_decay)
    k1 = _compute_state_derivative(coefficients, aerodynamics, state, speeds_rad_s, center_of_mass_m)
    stage = _add_scaled_state(state, dt_s / 2, k1)
    k2 = _compute_state_derivative(coefficients, aerodynamics, stage, midpoint_speeds, center_of_mass_m)
    stage = _add_scaled_state(state, dt_s / 2, k2)
    k3 = _compute_state_derivative(coefficients, aerodynamics, stage, midpoint_speeds, center_of_mass_m)
    stage = _add_scaled_state(state, dt_s, k3)
    k4 = _compute_state_derivative(coefficients, aerodynamics, stage, final_speeds, center_of_mass_m)
    weighted_sum = _add_scaled_state(_add_scaled_state(_add_scaled_state(k1, 2.0, k2), 2.0, k3), 1.0, k4)
    return _renormalize_attitude(_add_scaled_state(state, dt_s / 6, weighted_sum)), final_speeds


@equation
def update_peak_rate(peak_rate_rad_s: Real, body_rates_rad_s: Vector3) -> Real:
    """Return the maximum of `peak_rate_rad_s` and the absolute rate about each body axis."""
    roll, pitch, yaw = body_rates_rad_s
    return ops.maximum(ops.maximum(peak_rate_rad_s, abs(roll)), ops.maximum(abs(pitch), abs(yaw)))


@equation
def is_state_valid(state: RigidBodyState) -> Condition:
    """Return False where `state` has diverged numerically, which includes NaN and infinite values."""
    squared_norm = (
        dot(state.position_m, state.position_m)
        + dot(state.velocity_m_s, state.velocity_m_s)
        + dot(state.body_rates_rad_s, state.body_rates_rad_s)
    )
    quaternion_error = abs(_compute_squared_norm(state.attitude) - 1)
    return (quaternion_error < _MAX_SQUARED_QUATERNION_NORM_ERROR) & (squared_norm < _MAX_SQUARED_STATE_NORM)
