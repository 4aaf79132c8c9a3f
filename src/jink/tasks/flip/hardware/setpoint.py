"""The setpoint of a flight, and the ground from which it may take off.

The setpoint is the sum of a harmonic oscillation along each axis and a vertical ramp, which rises from the
ground to the hover point at z = 0 and later descends to below the ground.
"""

import math
from typing import NamedTuple

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.ops import Condition, Real, equation
from jink.backends.random import sample_interval, sample_symmetric, sample_uniform
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import Quaternion, Vector3, add_scaled, compute_body_axes, scale_vector
from jink.tasks.flip.config import (
    CLIMB_SPEED_M_S,
    DESCENT_SPEED_M_S,
    FIGURE_EIGHT_PERIOD_S,
    FIGURE_EIGHT_SIZE_M,
    FlipConfig,
)
from jink.vehicles.quadrotor.blocks import (
    load_column,
    load_vector3,
    set_value,
    set_values,
    store_column,
    store_columns,
)
from jink.vehicles.quadrotor.dynamics import RigidBodyState

SETPOINT_SPEC = ArraySpec(
    make_vector_field("position_m", "m", "xyz"),
    make_vector_field("velocity_m_s", "m/s", "xyz"),
    make_vector_field("oscillation_m", "m", "xyz"),
    make_vector_field("oscillation_velocity_m_s", "m/s", "xyz"),
    make_vector_field("squared_frequency", "(rad/s)²", "xyz"),
    ArrayField("time_s", "s"),
    ArrayField("takeoff_z_m", "m"),
    ArrayField("ground_z_m", "m"),
    ArrayField("climb_speed_m_s", "m/s"),
    ArrayField("descent_speed_m_s", "m/s"),
    ArrayField("descent_start_s", "s"),
)
SETPOINT = SETPOINT_SPEC.offsets

_NO_GROUND_Z_M = -1e6
_NO_DESCENT_S = 1e9
_MAX_DEPTH_BELOW_GROUND_M = 0.3
_MAX_TOUCHDOWN_SPEED_M_S = 1.0
_MIN_TOUCHDOWN_TILT_COS = math.cos(math.radians(30))

# The random paths of training.
_TAKEOFF_PROBABILITY = 0.3
_TAKEOFF_HEIGHT_M = (0.3, 1.2)
_CLIMB_SPEED_M_S = (0.2, 1.0)
_STEP_TAKEOFF_PROBABILITY = 0.3  # the setpoint starts at the hover point
_DESCENT_SPEED_M_S = (0.2, 0.6)
_DESCENT_START_S = (3.0, 5.0)
_FREQUENCY_RAD_S = (0.5, 3.0)
_MAX_HORIZONTAL_ACCELERATION_M_S2 = 3.5
_MAX_HORIZONTAL_SPEED_M_S = 1.8
_VERTICAL_FRACTION = 0.3  # of the horizontal limits


class Path(NamedTuple):
    """The parameters of one episode's setpoint."""

    initial_velocity_m_s: Vector3
    """The amplitude of the oscillation's velocity."""
    frequency_rad_s: Vector3
    ground_z_m: float
    takeoff_z_m: float
    """The initial height of the setpoint."""
    climb_speed_m_s: float
    descent_speed_m_s: float
    descent_start_s: float


def make_path(config: FlipConfig) -> Path:
    """Return the path that `config.path` and `config.takeoff_m` specify."""
    frequency_rad_s = math.tau / FIGURE_EIGHT_PERIOD_S if config.path == "figure-eight" else 0.0
    length_m, width_m = FIGURE_EIGHT_SIZE_M
    return Path(
        initial_velocity_m_s=Vector3(length_m / 2 * frequency_rad_s, width_m * frequency_rad_s, 0.0),
        frequency_rad_s=Vector3(frequency_rad_s, 2 * frequency_rad_s, 0.0),
        ground_z_m=-config.takeoff_m or _NO_GROUND_Z_M,
        takeoff_z_m=-config.takeoff_m,
        climb_speed_m_s=CLIMB_SPEED_M_S,
        descent_speed_m_s=DESCENT_SPEED_M_S,
        descent_start_s=config.airborne_steps.stop * config.dt_s if config.takeoff_m else _NO_DESCENT_S,
    )


@inline
def _sample_oscillation(rng_states: Ints, index: int, scale: float) -> tuple[float, float]:
    """Return the velocity amplitude in m/s and the frequency in rad/s of one axis."""
    frequency_rad_s = sample_interval(rng_states, index, _FREQUENCY_RAD_S)
    max_speed_m_s = min(_MAX_HORIZONTAL_SPEED_M_S, _MAX_HORIZONTAL_ACCELERATION_M_S2 / frequency_rad_s)
    return sample_symmetric(rng_states, index, scale * max_speed_m_s), frequency_rad_s


@inline
def sample_path(rng_states: Ints, index: int) -> Path:
    """Sample either a take-off and a landing, or an oscillation along all axes."""
    has_takeoff = sample_uniform(rng_states, index) < _TAKEOFF_PROBABILITY
    is_step = sample_uniform(rng_states, index) < _STEP_TAKEOFF_PROBABILITY
    height_m = sample_interval(rng_states, index, _TAKEOFF_HEIGHT_M)
    scale = 0.0 if has_takeoff else 1.0
    x_m_s, x_rad_s = _sample_oscillation(rng_states, index, scale)
    y_m_s, y_rad_s = _sample_oscillation(rng_states, index, scale)
    z_m_s, z_rad_s = _sample_oscillation(rng_states, index, scale * _VERTICAL_FRACTION)
    return Path(
        initial_velocity_m_s=Vector3(x_m_s, y_m_s, z_m_s),
        frequency_rad_s=Vector3(x_rad_s, y_rad_s, z_rad_s),
        ground_z_m=-height_m if has_takeoff else _NO_GROUND_Z_M,
        takeoff_z_m=-height_m if has_takeoff and not is_step else 0.0,
        climb_speed_m_s=sample_interval(rng_states, index, _CLIMB_SPEED_M_S),
        descent_speed_m_s=sample_interval(rng_states, index, _DESCENT_SPEED_M_S),
        descent_start_s=sample_interval(rng_states, index, _DESCENT_START_S)
        if has_takeoff
        else _NO_DESCENT_S,
    )


@inline
def has_ground(path: Path) -> bool:
    """Return whether an episode on `path` starts on the ground."""
    return path.ground_z_m > _NO_GROUND_Z_M


@inline
def reset_setpoint(setpoints: Floats, index: int, path: Path) -> None:
    """Put the setpoint of environment `index` at the start of `path`."""
    set_values(setpoints, index, SETPOINT.position_m, (0.0, 0.0, path.takeoff_z_m))
    set_values(setpoints, index, SETPOINT.velocity_m_s, path.initial_velocity_m_s)
    set_values(setpoints, index, SETPOINT.oscillation_m, (0.0, 0.0, 0.0))
    set_values(setpoints, index, SETPOINT.oscillation_velocity_m_s, path.initial_velocity_m_s)
    for axis in range(len(path.frequency_rad_s)):
        set_value(setpoints, index, SETPOINT.squared_frequency + axis, path.frequency_rad_s[axis] ** 2)
    set_value(setpoints, index, SETPOINT.time_s, 0.0)
    set_value(setpoints, index, SETPOINT.takeoff_z_m, path.takeoff_z_m)
    set_value(setpoints, index, SETPOINT.ground_z_m, path.ground_z_m)
    set_value(setpoints, index, SETPOINT.climb_speed_m_s, path.climb_speed_m_s)
    set_value(setpoints, index, SETPOINT.descent_speed_m_s, path.descent_speed_m_s)
    set_value(setpoints, index, SETPOINT.descent_start_s, path.descent_start_s)


@inline
def compute_oscillation_acceleration(setpoints: Floats, block: int, oscillation_m: Vector3) -> Vector3:
    """Return the acceleration in m/s² of a block's oscillations at the displacement `oscillation_m`."""
    x, y, z = load_vector3(setpoints, block, SETPOINT.squared_frequency)
    return Vector3(-x * oscillation_m.x, -y * oscillation_m.y, -z * oscillation_m.z)


@inline
def _compute_ramp_height(setpoints: Floats, block: int, time_s: Real) -> Real:
    climb_m = load_column(setpoints, block, SETPOINT.climb_speed_m_s) * time_s
    descent_s = time_s - load_column(setpoints, block, SETPOINT.descent_start_s)
    descent_m = load_column(setpoints, block, SETPOINT.descent_speed_m_s) * descent_s
    min_height_m = load_column(setpoints, block, SETPOINT.ground_z_m) - _MAX_DEPTH_BELOW_GROUND_M
    takeoff_height_m = ops.minimum(load_column(setpoints, block, SETPOINT.takeoff_z_m) + climb_m, 0.0)
    return ops.minimum(takeoff_height_m, ops.maximum(-descent_m, min_height_m))


@inline
def advance_setpoints(setpoints: Floats, block: int, dt_s: float) -> tuple[Vector3, Vector3]:
    """Advance a block's setpoints by `dt_s`, and return their position and velocity."""
    # The leapfrog integrator conserves the amplitude of the oscillation.
    oscillation_m = load_vector3(setpoints, block, SETPOINT.oscillation_m)
    velocity_m_s = load_vector3(setpoints, block, SETPOINT.oscillation_velocity_m_s)
    oscillation_m = add_scaled(oscillation_m, dt_s / 2, velocity_m_s)
    acceleration_m_s2 = compute_oscillation_acceleration(setpoints, block, oscillation_m)
    velocity_m_s = add_scaled(velocity_m_s, dt_s, acceleration_m_s2)
    oscillation_m = add_scaled(oscillation_m, dt_s / 2, velocity_m_s)
    store_columns(setpoints, block, SETPOINT.oscillation_m, oscillation_m)
    store_columns(setpoints, block, SETPOINT.oscillation_velocity_m_s, velocity_m_s)

    previous_time_s = load_column(setpoints, block, SETPOINT.time_s)
    height_m = _compute_ramp_height(setpoints, block, previous_time_s + dt_s)
    climb_m_s = (height_m - _compute_ramp_height(setpoints, block, previous_time_s)) * (1 / dt_s)
    position_m = Vector3(oscillation_m.x, oscillation_m.y, oscillation_m.z + height_m)
    velocity_m_s = Vector3(velocity_m_s.x, velocity_m_s.y, velocity_m_s.z + climb_m_s)
    store_column(setpoints, block, SETPOINT.time_s, previous_time_s + dt_s)
    store_columns(setpoints, block, SETPOINT.position_m, position_m)
    store_columns(setpoints, block, SETPOINT.velocity_m_s, velocity_m_s)
    return position_m, velocity_m_s


@equation
def apply_ground_contact(state: RigidBodyState, ground_z_m: Real) -> tuple[RigidBodyState, Condition]:
    """Bring a vehicle that is below `ground_z_m` to rest on the ground, level and with its heading unchanged.

    Returns:
        The new state, and whether the contact was a crash, which is too fast or too tilted.
    """
    x_m, y_m, z_m = state.position_m
    is_contact = z_m < ground_z_m
    is_crash = is_contact & (
        (state.velocity_m_s.z < -_MAX_TOUCHDOWN_SPEED_M_S)
        | (compute_body_axes(state.attitude).up.z < _MIN_TOUCHDOWN_TILT_COS)
    )
    motion_scale = ops.where(is_contact, 0.0, 1.0)
    w, x, y, z = state.attitude
    heading_scale = ops.where(is_contact, 1 / ops.sqrt(w * w + z * z), 1.0)
    resting_state = RigidBodyState(
        Vector3(x_m, y_m, ops.maximum(z_m, ground_z_m)),
        scale_vector(motion_scale, state.velocity_m_s),
        Quaternion(heading_scale * w, motion_scale * x, motion_scale * y, heading_scale * z),
        scale_vector(motion_scale, state.body_rates_rad_s),
        scale_vector(motion_scale, state.rotation_rad),
    )
    return resting_state, is_crash
