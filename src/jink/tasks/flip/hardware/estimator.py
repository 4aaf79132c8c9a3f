"""The errors of an onboard state estimator: noise, biases, drift, and the loss of the position fix."""

import math
from typing import NamedTuple

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.ops import Condition
from jink.backends.random import sample_integer, sample_interval, sample_uniform
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import (
    Quaternion,
    Vector3,
    add_scaled,
    compute_body_axes,
    multiply_quaternions,
    normalize_quaternion,
    scale_vector,
)
from jink.sensors.noise import NORMAL_TABLE_SIZE, make_normal_table
from jink.tasks.flip.config import FlipConfig
from jink.tasks.flip.imperfections import get_interval
from jink.vehicles.actuators import compute_lag_decay
from jink.vehicles.quadrotor.blocks import (
    allocate_blocks,
    get_value,
    get_vector3,
    load_column,
    load_vector3,
    set_value,
    store_column,
    store_columns,
)
from jink.vehicles.quadrotor.dynamics import RigidBodyState
from jink.vehicles.quadrotor.imperfections import Interval

_ESTIMATOR_SPEC = ArraySpec(
    make_vector_field("position_error_m", "m", "xyz"),
    make_vector_field("velocity_error_m_s", "m/s", "xyz"),
    make_vector_field("gyro_bias_rad_s", "rad/s", "xyz"),
    make_vector_field("attitude_bias_rad", "rad", "xyz"),
    make_vector_field("accelerometer_bias_m_s2", "m/s²", "xyz"),
    make_vector_field("position_drift_m_s", "m/s", "xy"),
    ArrayField("noise_scale"),
    ArrayField("freezes"),
    ArrayField("position_loss_s", "s"),
    ArrayField("time_since_loss_s", "s"),
)
"""`time_since_loss_s` is 0 from a flip command until the fix is lost."""
ESTIMATOR = _ESTIMATOR_SPEC.offsets

# The standard deviations at a noise scale of 1.
_POSITION_NOISE_M = 0.002
_VELOCITY_NOISE_M_S = 0.02
_ATTITUDE_NOISE_RAD = 0.01
_RATE_NOISE_RAD_S = 0.02
_NOISE_SPEC = ArraySpec(
    *(make_vector_field(name, "", "xyz") for name in ("attitude", "position", "velocity", "rates"))
)
"""The consecutive normal samples of one estimate."""
_NOISE = _NOISE_SPEC.offsets

_MIN_FIX_TILT_COS = math.cos(math.radians(30))
_RECOVERY_TIME_CONSTANT_S = 0.05


class Estimator(NamedTuple):
    """The intervals of the errors, as in the task's settings, and each environment's errors."""

    noise_scale: Interval
    gyro_bias_rad_s: Interval
    attitude_bias_rad: Interval
    accelerometer_bias_m_s2: Interval
    position_drift_m_s: Interval
    position_loss_s: Interval
    position_loss_probability: float
    freeze_probability: float
    dt_s: float
    recovery_decay: float
    normal_table: Floats
    errors: Floats
    """Blocks with the columns of `ESTIMATOR`."""


def create_estimator(config: FlipConfig, env_count: int) -> Estimator:
    """Allocate the estimator of `env_count` environments."""
    return Estimator(
        noise_scale=get_interval(config.sensor_noise),
        gyro_bias_rad_s=get_interval(config.gyro_bias_rad_s),
        attitude_bias_rad=get_interval(config.attitude_bias_rad),
        accelerometer_bias_m_s2=get_interval(config.accelerometer_bias_m_s2),
        position_drift_m_s=get_interval(config.position_drift_m_s),
        position_loss_s=get_interval(config.position_loss_s),
        position_loss_probability=config.position_loss_probability,
        freeze_probability=config.position_freeze,
        dt_s=config.dt_s,
        recovery_decay=compute_lag_decay(config.dt_s, _RECOVERY_TIME_CONSTANT_S),
        normal_table=make_normal_table(_NOISE_SPEC.size),
        errors=allocate_blocks(env_count, _ESTIMATOR_SPEC.size),
    )


@inline
def reset_estimator(estimator: Estimator, rng_states: Ints, index: int) -> None:
    """Sample the constant errors of environment `index`, and clear its accumulated errors."""
    errors = estimator.errors
    has_loss = sample_uniform(rng_states, index) < estimator.position_loss_probability
    for first_column, column_count, interval in (
        (ESTIMATOR.position_error_m, 3, (0.0, 0.0)),
        (ESTIMATOR.velocity_error_m_s, 3, (0.0, 0.0)),
        (ESTIMATOR.gyro_bias_rad_s, 3, estimator.gyro_bias_rad_s),
        (ESTIMATOR.attitude_bias_rad, 3, estimator.attitude_bias_rad),
        (ESTIMATOR.accelerometer_bias_m_s2, 3, estimator.accelerometer_bias_m_s2),
        (ESTIMATOR.position_drift_m_s, 2, estimator.position_drift_m_s),
        (ESTIMATOR.noise_scale, 1, estimator.noise_scale),
        (ESTIMATOR.position_loss_s, 1, estimator.position_loss_s if has_loss else (0.0, 0.0)),
    ):
        for column in range(first_column, first_column + column_count):
            set_value(errors, index, column, sample_interval(rng_states, index, interval))
    freezes = sample_uniform(rng_states, index) < estimator.freeze_probability
    set_value(errors, index, ESTIMATOR.freezes, 1.0 if freezes else 0.0)
    set_value(errors, index, ESTIMATOR.time_since_loss_s, 0.0)


@inline
def _select_vector(condition: Condition, if_true: Vector3, if_false: Vector3) -> Vector3:
    return Vector3(
        ops.where(condition, if_true.x, if_false.x),
        ops.where(condition, if_true.y, if_false.y),
        ops.where(condition, if_true.z, if_false.z),
    )


@inline
def advance_estimator(
    estimator: Estimator, block: int, previous: RigidBodyState, state: RigidBodyState, has_flip: Condition
) -> None:
    """Update a block's position and velocity errors over the control period from `previous` to `state`.

    When the fix returns the errors decay, except for the horizontal position error of dead reckoning: optical
    flow measures only velocity. `has_flip` is whether a flip has been commanded in the episode.
    """
    errors = estimator.errors
    dt_s = estimator.dt_s
    elapsed_s = load_column(errors, block, ESTIMATOR.time_since_loss_s)
    has_started = (elapsed_s > 0) | (has_flip & (compute_body_axes(state.attitude).up.z < _MIN_FIX_TILT_COS))
    is_lost = has_started & (elapsed_s + dt_s / 2 < load_column(errors, block, ESTIMATOR.position_loss_s))
    store_column(errors, block, ESTIMATOR.time_since_loss_s, ops.where(has_started, elapsed_s + dt_s, 0.0))

    position_error_m = load_vector3(errors, block, ESTIMATOR.position_error_m)
    velocity_error_m_s = load_vector3(errors, block, ESTIMATOR.velocity_error_m_s)
    freezes = load_column(errors, block, ESTIMATOR.freezes) > 0
    bias_m_s2 = load_vector3(errors, block, ESTIMATOR.accelerometer_bias_m_s2)
    velocity_change_m_s = _select_vector(
        freezes, add_scaled(previous.velocity_m_s, -1.0, state.velocity_m_s), scale_vector(dt_s, bias_m_s2)
    )
    position_change_m = _select_vector(
        freezes,
        add_scaled(previous.position_m, -1.0, state.position_m),
        scale_vector(dt_s, velocity_error_m_s),
    )
    decay = estimator.recovery_decay
    horizontal_decay = ops.where(freezes, decay, 1.0)
    x_m, y_m, z_m = position_error_m
    recovered_error_m = Vector3(horizontal_decay * x_m, horizontal_decay * y_m, decay * z_m)
    position_error_m = _select_vector(
        is_lost, add_scaled(position_error_m, 1.0, position_change_m), recovered_error_m
    )
    velocity_error_m_s = _select_vector(
        is_lost,
        add_scaled(velocity_error_m_s, 1.0, velocity_change_m_s),
        scale_vector(decay, velocity_error_m_s),
    )
    store_columns(errors, block, ESTIMATOR.position_error_m, position_error_m)
    store_columns(errors, block, ESTIMATOR.velocity_error_m_s, velocity_error_m_s)


@inline
def _add_noise(vector: Vector3, noise_std: float, normal_table: Floats, offset: int) -> Vector3:
    samples = Vector3(normal_table[offset], normal_table[offset + 1], normal_table[offset + 2])
    return add_scaled(vector, noise_std, samples)


@inline
def estimate_state(
    estimator: Estimator, state: RigidBodyState, time_s: float, rng_states: Ints, index: int
) -> RigidBodyState:
    """Return the estimate of the `state` of environment `index`, `time_s` after the start of its episode."""
    errors = estimator.errors
    scale = get_value(errors, index, ESTIMATOR.noise_scale)
    table = estimator.normal_table
    offset = sample_integer(rng_states, index, NORMAL_TABLE_SIZE)
    drift_x_m_s = get_value(errors, index, ESTIMATOR.position_drift_m_s)
    drift_y_m_s = get_value(errors, index, ESTIMATOR.position_drift_m_s + 1)
    position_m = add_scaled(state.position_m, 1.0, get_vector3(errors, index, ESTIMATOR.position_error_m))
    position_m = Vector3(
        position_m.x + time_s * drift_x_m_s, position_m.y + time_s * drift_y_m_s, position_m.z
    )
    velocity_m_s = add_scaled(
        state.velocity_m_s, 1.0, get_vector3(errors, index, ESTIMATOR.velocity_error_m_s)
    )
    rates_rad_s = add_scaled(
        state.body_rates_rad_s, 1.0, get_vector3(errors, index, ESTIMATOR.gyro_bias_rad_s)
    )
    attitude_bias_rad = get_vector3(errors, index, ESTIMATOR.attitude_bias_rad)
    error_rad = _add_noise(attitude_bias_rad, scale * _ATTITUDE_NOISE_RAD, table, offset + _NOISE.attitude)
    x, y, z = scale_vector(0.5, error_rad)
    return RigidBodyState(
        position_m=_add_noise(position_m, scale * _POSITION_NOISE_M, table, offset + _NOISE.position),
        velocity_m_s=_add_noise(velocity_m_s, scale * _VELOCITY_NOISE_M_S, table, offset + _NOISE.velocity),
        attitude=normalize_quaternion(multiply_quaternions(state.attitude, Quaternion(1.0, x, y, z))),
        body_rates_rad_s=_add_noise(rates_rad_s, scale * _RATE_NOISE_RAD_S, table, offset + _NOISE.rates),
        rotation_rad=state.rotation_rad,
    )
