"""Wheel slip, and odometry that reports the wheels' motion with a scale error, a bias and noise."""

import math
from typing import NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.random import sample_integer, sample_interval, sample_symmetric, sample_uniform
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import rotate_2d
from jink.sensors.noise import NORMAL_TABLE_SIZE
from jink.tasks.cars.config import CarTaskConfig, NavigateConfig
from jink.vehicles.car.batch import CAR, CAR_STATE_SPEC, get_displacement, get_heading

# Each pair is for the speed and the yaw rate, at an `odometry_drift` of 1. These are our estimates.
_SCALE_ERRORS = (0.03, 0.05)  # the half-width of a uniform distribution
_BIASES = (0.005, 0.002)  # the same, relative to the car's limit
_NOISE_STDS = (0.01, 0.01)  # relative to the car's limit

_SLIP_TIME_CONSTANT_S = 0.5
_SLIP_STD = 0.2  # of the variation within an episode, relative to the width of the slip's interval

# The intervals of a skidding car's parameters. Clearpath's Jackal has about 4.9 m/s² and 0.7.
_TIRE_ACCELERATION_M_S2 = (4.0, 8.0)
_WHEELBASE_TRACK_RATIO = (0.4, 0.85)
_TRACK_WIDTH_RATIO = 0.87

_AXES = ("speed", "yaw_rate")
_STATE_SPEC = ArraySpec(
    *(make_vector_field(name, "", _AXES) for name in ("mean_slips", "slip_offsets", "gains", "biases")),
    ArrayField("slip_scale"),  # from 0 to 1: most floors are far from the worst
    make_vector_field("measurements", "", _AXES),
    # The goal in the body frame by dead reckoning, and the true heading at which it was last updated.
    make_vector_field("goal_m", "m", "xy"),
    make_vector_field("heading", "", ("cos", "sin")),
)
ODOMETRY = _STATE_SPEC.offsets

SKID_SPEC = ArraySpec(
    ArrayField("slipperiness"),
    ArrayField("lateral_speed_m_s", "m/s"),
    make_vector_field("skids", "", _AXES),
)
"""What the critic observes of a car that may skid. The slipperiness is 0 in an episode without skidding."""


def observe_skidding(car_states: Floats) -> Floats:
    """Return [cars, SKID_SPEC.size] for `car_states`, whose first columns are `CAR_STATE_SPEC`."""
    fields = CAR_STATE_SPEC.unpack(car_states[:, : CAR_STATE_SPEC.size])
    accelerations_m_s2 = fields["tires"][:, 0]
    slipperiness = _TIRE_ACCELERATION_M_S2[0] / np.where(accelerations_m_s2 > 0, accelerations_m_s2, np.inf)
    return np.column_stack([slipperiness, fields["lateral_speed_m_s"], fields["skids"]])


class Odometry(NamedTuple):
    """The odometry of many cars. Each pair is for the speed and the yaw rate."""

    is_enabled: bool
    """If false, the odometry is exact and `states` is unused."""
    has_goal_drift: bool
    dt_s: float
    drift_scale: float
    limits: tuple[float, float]
    observation_bounds: tuple[float, float]
    min_slips: tuple[float, float]
    max_slips: tuple[float, float]
    slip_decay: float
    skid_fraction: float
    half_track_m: float
    states: Floats


def create_odometry(task: CarTaskConfig, env_count: int) -> Odometry:
    """Allocate the odometry of `env_count` cars, each of which needs `reset_odometry` if it is enabled."""
    fields = task.observation_spec.fields
    return Odometry(
        is_enabled=task.has_odometry_errors,
        has_goal_drift=isinstance(task, NavigateConfig) and task.goal_drift,
        dt_s=task.dt_s,
        drift_scale=task.odometry_drift,
        limits=(task.vehicle.speed_m_s, task.vehicle.yaw_limit_rad_s),
        observation_bounds=(fields["speed_m_s"].high, fields["yaw_rate_rad_s"].high),
        min_slips=(0.0, -task.yaw_excess),
        max_slips=(task.wheel_slip, task.yaw_slip),
        slip_decay=math.exp(-task.dt_s / _SLIP_TIME_CONSTANT_S),
        skid_fraction=task.skid_fraction if task.vehicle.can_turn_in_place else 0.0,
        half_track_m=_TRACK_WIDTH_RATIO * min(task.vehicle.half_extents_m),
        states=np.zeros((env_count, _STATE_SPEC.size)),
    )


@inline
def reset_odometry(
    odometry: Odometry, car: Floats, goal_m: tuple[float, float], rng_states: Ints, index: int
) -> None:
    """Sample an episode's errors, for the car with the state `car` and a goal at `goal_m` in its frame."""
    state = odometry.states[index]
    state[ODOMETRY.slip_scale] = sample_uniform(rng_states, index)
    for axis in range(2):
        max_bias = odometry.drift_scale * _BIASES[axis] * odometry.limits[axis]
        slip_width = odometry.max_slips[axis] - odometry.min_slips[axis]
        scale_error = sample_symmetric(rng_states, index, odometry.drift_scale * _SCALE_ERRORS[axis])
        state[ODOMETRY.mean_slips + axis] = odometry.min_slips[axis] + slip_width * sample_uniform(
            rng_states, index
        )
        state[ODOMETRY.slip_offsets + axis] = 0
        state[ODOMETRY.gains + axis] = 1 + scale_error
        state[ODOMETRY.biases + axis] = sample_symmetric(rng_states, index, max_bias)
    state[ODOMETRY.goal_m], state[ODOMETRY.goal_m + 1] = goal_m
    state[ODOMETRY.heading], state[ODOMETRY.heading + 1] = get_heading(car)
    if odometry.skid_fraction and sample_uniform(rng_states, index) < odometry.skid_fraction:
        car[CAR.tires] = sample_interval(rng_states, index, _TIRE_ACCELERATION_M_S2)
        wheelbase_track_ratio = sample_interval(rng_states, index, _WHEELBASE_TRACK_RATIO)
        car[CAR.tires + 1] = odometry.half_track_m * wheelbase_track_ratio
        car[CAR.tires + 2] = odometry.half_track_m


@inline
def update_odometry(
    odometry: Odometry, car: Floats, normal_table: Floats, rng_states: Ints, step_count: int, index: int
) -> None:
    """Measure the latest step of the car with the state `car`, and sample its slip for the next step."""
    state = odometry.states[index]
    offset = sample_integer(rng_states, index, NORMAL_TABLE_SIZE)
    speed_gain, speed_error = _compute_error(odometry, car, normal_table[offset], 0, index)
    yaw_gain, yaw_error = _compute_error(odometry, car, normal_table[offset + 1], 1, index)
    max_speed_m_s, max_yaw_rate_rad_s = odometry.observation_bounds
    speed_m_s = speed_gain * car[CAR.speed_m_s] + speed_error
    yaw_rate_rad_s = yaw_gain * car[CAR.yaw_rate_rad_s] + yaw_error
    state[ODOMETRY.measurements] = ops.clip(speed_m_s, -max_speed_m_s, max_speed_m_s)
    state[ODOMETRY.measurements + 1] = ops.clip(yaw_rate_rad_s, -max_yaw_rate_rad_s, max_yaw_rate_rad_s)

    if odometry.has_goal_drift and step_count:
        previous_cos = state[ODOMETRY.heading]
        previous_sin = state[ODOMETRY.heading + 1]
        cos, sin = get_heading(car)
        true_cos, true_sin = rotate_2d(cos, sin, previous_cos, -previous_sin)
        true_turn_rad = math.atan2(true_sin, true_cos)
        turn_rad = yaw_gain * true_turn_rad + yaw_error * odometry.dt_s
        dx_m, dy_m = get_displacement(car)
        dx_m, dy_m = rotate_2d(speed_gain * dx_m, speed_gain * dy_m, previous_cos, -previous_sin)
        chord_error_rad = (turn_rad - true_turn_rad) / 2  # the chord of an arc has half of its turn
        dx_m, dy_m = rotate_2d(
            dx_m + speed_error * odometry.dt_s, dy_m, math.cos(chord_error_rad), math.sin(chord_error_rad)
        )
        state[ODOMETRY.goal_m], state[ODOMETRY.goal_m + 1] = rotate_2d(
            state[ODOMETRY.goal_m] - dx_m,
            state[ODOMETRY.goal_m + 1] - dy_m,
            math.cos(turn_rad),
            -math.sin(turn_rad),
        )
        state[ODOMETRY.heading] = cos
        state[ODOMETRY.heading + 1] = sin

    # The slip is a first-order autoregressive process about the episode's mean.
    innovation_std = _SLIP_STD * math.sqrt(1 - odometry.slip_decay**2)
    for axis in range(2):
        min_slip = odometry.min_slips[axis]
        max_slip = odometry.max_slips[axis]
        slip_offset = odometry.slip_decay * state[ODOMETRY.slip_offsets + axis]
        slip_offset += innovation_std * (max_slip - min_slip) * normal_table[offset + 2 + axis]
        state[ODOMETRY.slip_offsets + axis] = slip_offset
        car[CAR.next_slips + axis] = state[ODOMETRY.slip_scale] * ops.clip(
            state[ODOMETRY.mean_slips + axis] + slip_offset, min_slip, max_slip
        )


@inline
def _compute_error(
    odometry: Odometry, car: Floats, normal: float, axis: int, index: int
) -> tuple[float, float]:
    """Return the gain and the offset from the true speed (`axis` 0) or yaw rate (1) to its measurement."""
    state = odometry.states[index]
    noise = odometry.drift_scale * _NOISE_STDS[axis] * odometry.limits[axis] * normal
    gain = state[ODOMETRY.gains + axis] / (1 - car[CAR.slips + axis])
    return gain, gain * car[CAR.skids + axis] + state[ODOMETRY.biases + axis] + noise
