"""A batch of quadrotors in block storage, which kernels reset one at a time and step a block at a time."""

import math
from typing import NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline, inline_source
from jink.backends.ops import Real
from jink.backends.random import sample_uniform
from jink.backends.simd import SIMD_WIDTH, Float32x16, broadcast
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import Quaternion, Vector3
from jink.vehicles.actuators import compute_command_age
from jink.vehicles.quadrotor.aerodynamics import Aerodynamics, scale_aerodynamic_coefficients
from jink.vehicles.quadrotor.blocks import (
    allocate_blocks,
    convert_blocks_to_rows,
    get_value,
    get_vector3,
    load_column,
    load_rotors,
    load_vector3,
    select_vehicles,
    set_value,
    set_values,
    store_column,
    store_columns,
)
from jink.vehicles.quadrotor.dynamics import RigidBodyState, is_state_valid, step_rk4, update_peak_rate
from jink.vehicles.quadrotor.imperfections import (
    IMPERFECTION,
    Imperfections,
    apply_motor_imperfections,
    sample_imperfections,
)
from jink.vehicles.quadrotor.parameters import (
    DynamicsCoefficients,
    VehicleParameters,
    compute_dynamics_coefficients,
    compute_hover_speed,
)
from jink.vehicles.quadrotor.randomization import (
    RandomizationParameters,
    UniformSamples,
    randomize_aerodynamic_scale,
    randomize_vehicle,
    randomize_wind,
)
from jink.vehicles.quadrotor.rotors import Rotors, convert_action_to_speed
from jink.vehicles.quadrotor.specs import ROTOR_COUNT, STATE_SPEC

VEHICLE_SPEC = STATE_SPEC + ArraySpec(
    ArrayField("inverse_mass", "1/kg"),
    make_vector_field("inverse_inertia", "1/(kg m²)", "xyz"),
    make_vector_field("gyroscopic", "", "xyz"),
    ArrayField("thrust_coefficient", "N/(rad/s)²"),
    ArrayField("half_step_decay"),
    ArrayField("aerodynamic_scale"),
    make_vector_field("wind_m_s", "m/s", "xyz"),
)
"""A vehicle's state, followed by the parameters of its current episode."""
VEHICLE = VEHICLE_SPEC.offsets


class Timing(NamedTuple):
    """How a control period is divided into physics substeps."""

    substep_s: float
    substep_count: int
    latency_substeps: int
    """The command latency, or its maximum if it differs between vehicles."""


class QuadrotorBatch(NamedTuple):
    nominal: VehicleParameters
    randomization: RandomizationParameters
    timing: Timing
    vehicles: Floats
    """Blocks of `VEHICLE_SPEC`."""
    commands_rad_s: Floats
    """Blocks of the commanded rotor speeds of recent control periods, with the latest first."""
    divergence_counts: Ints
    """[vehicles]: the number of episodes that have ended in numerical divergence."""


def count_stored_commands(timing: Timing) -> int:
    """Return the number of recent commands that the latency and the smoothness reward require."""
    return 2 + timing.latency_substeps // timing.substep_count


def create_quadrotor_batch(
    nominal: VehicleParameters, randomization: RandomizationParameters, timing: Timing, vehicle_count: int
) -> QuadrotorBatch:
    """Allocate a batch of `vehicle_count` quadrotors, each of which must be reset before use."""
    return QuadrotorBatch(
        nominal=nominal,
        randomization=randomization,
        timing=timing,
        vehicles=allocate_blocks(vehicle_count, VEHICLE_SPEC.size),
        commands_rad_s=allocate_blocks(vehicle_count, count_stored_commands(timing) * ROTOR_COUNT),
        divergence_counts=np.zeros(vehicle_count, np.int64),
    )


def select_quadrotors(batch: QuadrotorBatch, indices: Ints) -> QuadrotorBatch:
    """Return a copy of `batch` with only the vehicles at `indices`."""
    return batch._replace(
        vehicles=select_vehicles(batch.vehicles, indices),
        commands_rad_s=select_vehicles(batch.commands_rad_s, indices),
        divergence_counts=batch.divergence_counts[indices],
    )


def get_states(batch: QuadrotorBatch) -> Floats:
    """Return a copy of every vehicle's state, [vehicles, STATE_SPEC.size]."""
    return convert_blocks_to_rows(batch.vehicles[:, : STATE_SPEC.size], len(batch.divergence_counts))


@inline
def _draw_uniform_samples(rng_states: Ints, index: int) -> UniformSamples:
    return UniformSamples(
        mass=sample_uniform(rng_states, index),
        thrust=sample_uniform(rng_states, index),
        time_constant=sample_uniform(rng_states, index),
        inertia=Vector3(
            sample_uniform(rng_states, index),
            sample_uniform(rng_states, index),
            sample_uniform(rng_states, index),
        ),
        aerodynamic_scale=sample_uniform(rng_states, index),
        wind_direction=sample_uniform(rng_states, index),
    )


@inline
def reset_quadrotor(batch: QuadrotorBatch, rng_states: Ints, index: int, state: RigidBodyState) -> None:
    """Randomize vehicle `index`, and start it in `state` with its rotors at its randomized hover speed."""
    _reset_vehicle(batch, batch.nominal, rng_states, index, state)


@inline
def reset_imperfect_quadrotor(
    batch: QuadrotorBatch, imperfections: Imperfections, rng_states: Ints, index: int, state: RigidBodyState
) -> None:
    """Sample the imperfections of vehicle `index`, and then reset it as `reset_quadrotor` does."""
    vehicle = sample_imperfections(
        imperfections, batch.nominal, batch.timing.latency_substeps, rng_states, index
    )
    _reset_vehicle(batch, vehicle, rng_states, index, state)


@inline_source
def _reset_vehicle(
    batch: QuadrotorBatch, nominal: VehicleParameters, rng_states: Ints, index: int, state: RigidBodyState
) -> None:
    vehicles = batch.vehicles
    samples = _draw_uniform_samples(rng_states, index)
    vehicle = randomize_vehicle(nominal, batch.randomization, samples)
    coefficients = compute_dynamics_coefficients(vehicle, batch.timing.substep_s)
    aerodynamic_scale = randomize_aerodynamic_scale(batch.randomization, samples)
    set_value(vehicles, index, VEHICLE.inverse_mass, coefficients.inverse_mass)
    set_values(vehicles, index, VEHICLE.inverse_inertia, coefficients.inverse_inertia)
    set_values(vehicles, index, VEHICLE.gyroscopic, coefficients.gyroscopic)
    set_value(vehicles, index, VEHICLE.thrust_coefficient, coefficients.thrust_coefficient)
    set_value(vehicles, index, VEHICLE.half_step_decay, coefficients.half_step_decay)
    set_value(vehicles, index, VEHICLE.aerodynamic_scale, aerodynamic_scale)
    set_values(vehicles, index, VEHICLE.wind_m_s, randomize_wind(batch.randomization, samples))

    set_values(vehicles, index, VEHICLE.position_m, state.position_m)
    set_values(vehicles, index, VEHICLE.velocity_m_s, state.velocity_m_s)
    set_values(vehicles, index, VEHICLE.attitude_wxyz, state.attitude)
    set_values(vehicles, index, VEHICLE.body_rates_rad_s, state.body_rates_rad_s)
    set_rotor_speeds(batch, index, compute_hover_speed(vehicle))


@inline
def set_rotor_speeds(batch: QuadrotorBatch, index: int, speed_rad_s: float) -> None:
    """Set every rotor of vehicle `index`, and every command that has yet to take effect, to one speed."""
    for rotor in range(ROTOR_COUNT):
        set_value(batch.vehicles, index, VEHICLE.rotor_speeds_rad_s + rotor, speed_rad_s)
    for column in range(batch.commands_rad_s.shape[1]):
        set_value(batch.commands_rad_s, index, column, speed_rad_s)


@inline
def get_attitude(vehicles: Floats, index: int) -> Quaternion:
    """Return the attitude of vehicle `index`."""
    x, y, z = get_vector3(vehicles, index, VEHICLE.attitude_wxyz + 1)
    return Quaternion(get_value(vehicles, index, VEHICLE.attitude_wxyz), x, y, z)


@inline
def has_diverged(vehicles: Floats, index: int) -> bool:
    """Return whether `step_block` has marked vehicle `index` as numerically diverged."""
    return math.isnan(get_value(vehicles, index, VEHICLE.position_m))


@inline
def load_commands(commands_rad_s: Floats, block: int, command_age: int) -> Rotors:
    """Return the rotor speeds that were commanded to a block `command_age` control periods ago."""
    return load_rotors(commands_rad_s, block, command_age * ROTOR_COUNT)


@inline
def load_state(vehicles: Floats, block: int) -> RigidBodyState:
    """Return the rigid-body state of a block at the start of a control period."""
    x, y, z = load_vector3(vehicles, block, VEHICLE.attitude_wxyz + 1)
    zero = broadcast(0)
    return RigidBodyState(
        position_m=load_vector3(vehicles, block, VEHICLE.position_m),
        velocity_m_s=load_vector3(vehicles, block, VEHICLE.velocity_m_s),
        attitude=Quaternion(load_column(vehicles, block, VEHICLE.attitude_wxyz), x, y, z),
        body_rates_rad_s=load_vector3(vehicles, block, VEHICLE.body_rates_rad_s),
        rotation_rad=Vector3(zero, zero, zero),
    )


@inline
def store_rigid_body_state(vehicles: Floats, block: int, state: RigidBodyState) -> None:
    """Store a block's state, with NaN as the x position of each vehicle that has diverged."""
    x_m, y_m, z_m = state.position_m
    position_m = Vector3(ops.where(is_state_valid(state), x_m, math.nan), y_m, z_m)
    store_columns(vehicles, block, VEHICLE.position_m, position_m)
    store_columns(vehicles, block, VEHICLE.velocity_m_s, state.velocity_m_s)
    store_columns(vehicles, block, VEHICLE.attitude_wxyz, state.attitude)
    store_columns(vehicles, block, VEHICLE.body_rates_rad_s, state.body_rates_rad_s)


@inline
def _push_commands(commands_rad_s: Floats, block: int, actions: Floats, max_speed_rad_s: float) -> None:
    """Shift a block's command history by one control period, and insert the commands of `actions`."""
    for column in range(commands_rad_s.shape[1] - 1, ROTOR_COUNT - 1, -1):
        store_column(commands_rad_s, block, column, load_column(commands_rad_s, block, column - ROTOR_COUNT))
    for lane in range(min(SIMD_WIDTH, len(actions) - block * SIMD_WIDTH)):
        for rotor in range(ROTOR_COUNT):
            commands_rad_s[block, rotor, lane] = actions[block * SIMD_WIDTH + lane, rotor]
    for rotor in range(ROTOR_COUNT):
        action = load_column(commands_rad_s, block, rotor)
        store_column(commands_rad_s, block, rotor, convert_action_to_speed(action, max_speed_rad_s))


@inline
def _load_delayed_commands(batch: QuadrotorBatch, block: int, latency_substeps: Real, substep: int) -> Rotors:
    """Return the commands in effect during `substep`, for a block whose vehicles differ in latency."""
    timing = batch.timing
    commands_rad_s = load_commands(batch.commands_rad_s, block, 0)
    for command_age in range(compute_command_age(timing.latency_substeps, substep, timing.substep_count)):
        is_pending = latency_substeps > substep + command_age * timing.substep_count
        older_rad_s = load_commands(batch.commands_rad_s, block, command_age + 1)
        commands_rad_s = Rotors(
            ops.where(is_pending, older_rad_s.front_right, commands_rad_s.front_right),
            ops.where(is_pending, older_rad_s.back_right, commands_rad_s.back_right),
            ops.where(is_pending, older_rad_s.back_left, commands_rad_s.back_left),
            ops.where(is_pending, older_rad_s.front_left, commands_rad_s.front_left),
        )
    return commands_rad_s


@inline
def load_coefficients(batch: QuadrotorBatch, block: int) -> DynamicsCoefficients:
    """Return the coefficients of a block's randomized vehicles."""
    vehicles = batch.vehicles
    return DynamicsCoefficients(
        inverse_mass=load_column(vehicles, block, VEHICLE.inverse_mass),
        inverse_inertia=load_vector3(vehicles, block, VEHICLE.inverse_inertia),
        gyroscopic=load_vector3(vehicles, block, VEHICLE.gyroscopic),
        thrust_coefficient=load_column(vehicles, block, VEHICLE.thrust_coefficient),
        half_step_decay=load_column(vehicles, block, VEHICLE.half_step_decay),
        rotor_offset_m=batch.nominal.rotor_offset_m,
        yaw_torque_m=batch.nominal.yaw_torque_m,
    )


@inline
def _integrate_control_period(
    batch: QuadrotorBatch, block: int, aerodynamics: Aerodynamics | None, imperfection_values: Floats | None
) -> tuple[RigidBodyState, Rotors, Float32x16]:
    vehicles = batch.vehicles
    timing = batch.timing
    coefficients = load_coefficients(batch, block)
    state = load_state(vehicles, block)
    speeds_rad_s = load_rotors(vehicles, block, VEHICLE.rotor_speeds_rad_s)
    peak_rate_rad_s = broadcast(0)
    for substep in range(timing.substep_count):
        if imperfection_values is None:
            command_age = compute_command_age(timing.latency_substeps, substep, timing.substep_count)
            commands_rad_s = load_commands(batch.commands_rad_s, block, command_age)
            center_of_mass_m = None
        else:
            latency_substeps = load_column(imperfection_values, block, IMPERFECTION.latency_substeps)
            commands_rad_s = apply_motor_imperfections(
                imperfection_values,
                block,
                _load_delayed_commands(batch, block, latency_substeps, substep),
                batch.nominal.max_speed_rad_s,
            )
            center_of_mass_m = load_vector3(imperfection_values, block, IMPERFECTION.center_of_mass_m)
        state, speeds_rad_s = step_rk4(
            coefficients,
            aerodynamics,
            state,
            speeds_rad_s,
            commands_rad_s,
            timing.substep_s,
            center_of_mass_m,
        )
        peak_rate_rad_s = update_peak_rate(peak_rate_rad_s, state.body_rates_rad_s)
    return state, speeds_rad_s, peak_rate_rad_s


@inline
def _load_aerodynamics(batch: QuadrotorBatch, block: int) -> Aerodynamics:
    scale = load_column(batch.vehicles, block, VEHICLE.aerodynamic_scale)
    return Aerodynamics(
        scale_aerodynamic_coefficients(scale, batch.nominal.aerodynamics),
        load_vector3(batch.vehicles, block, VEHICLE.wind_m_s),
    )


@inline
def step_block(batch: QuadrotorBatch, block: int, actions: Floats) -> tuple[RigidBodyState, Float32x16]:
    """Advance a block of vehicles by one control period.

    Args:
        batch: The quadrotors, which are updated in place.
        block: The index of the block.
        actions: The actions of the whole batch, [vehicles, ROTOR_COUNT].

    Returns:
        The state at the end of the period, and the peak rate about any body axis during it in rad/s.
    """
    vehicles = batch.vehicles
    _push_commands(batch.commands_rad_s, block, actions, batch.nominal.max_speed_rad_s)
    if batch.randomization.max_aerodynamic_scale == 0:
        state, speeds_rad_s, peak_rate_rad_s = _integrate_control_period(batch, block, None, None)
    else:
        aerodynamics = _load_aerodynamics(batch, block)
        state, speeds_rad_s, peak_rate_rad_s = _integrate_control_period(batch, block, aerodynamics, None)
    store_rigid_body_state(vehicles, block, state)
    store_columns(vehicles, block, VEHICLE.rotor_speeds_rad_s, speeds_rad_s)
    return state, peak_rate_rad_s


@inline
def step_imperfect_block(
    batch: QuadrotorBatch, imperfections: Imperfections, block: int, actions: Floats
) -> tuple[RigidBodyState, Float32x16]:
    """Advance a block of vehicles as `step_block` does, with `imperfections`."""
    _push_commands(batch.commands_rad_s, block, actions, batch.nominal.max_speed_rad_s)
    state, speeds_rad_s, peak_rate_rad_s = _integrate_control_period(
        batch, block, _load_aerodynamics(batch, block), imperfections.values
    )
    store_rigid_body_state(batch.vehicles, block, state)
    store_columns(batch.vehicles, block, VEHICLE.rotor_speeds_rad_s, speeds_rad_s)
    return state, peak_rate_rad_s
