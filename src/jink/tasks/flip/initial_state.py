"""The initial state of a flip or hover episode: a disturbed hover, or a state partway through the flip."""

import math
from typing import NamedTuple

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.ops import Real, equation
from jink.backends.random import sample_uniform
from jink.core.arrays import Ints
from jink.geometry.rotations import (
    Vector3,
    add_scaled,
    convert_rotation_vector_to_quaternion,
    multiply_quaternions,
    scale_vector,
)
from jink.tasks.flip.config import GYRO_LIMIT_RAD_S, FlipConfig
from jink.tasks.flip.rewards import FlipGoal
from jink.vehicles.quadrotor.config import GRAVITY_M_S2
from jink.vehicles.quadrotor.dynamics import RigidBodyState

# The maximum disturbance on each axis: of a hover, and of a throw at throw=1.
_HOVER_OFFSET_M = 0.1
_HOVER_SPEED_M_S = 0.2
_HOVER_ANGLE_RAD = 0.1
_HOVER_RATE_RAD_S = 0.3
_THROW_SPEED_M_S = 2.0
_THROW_ANGLE_RAD = math.pi
_THROW_RATE_RAD_S = 6.0

_MAX_MID_FLIP_RATE_RAD_S = 0.8 * GYRO_LIMIT_RAD_S
_TYPICAL_FLIP_RATE_RAD_S = 0.7 * GYRO_LIMIT_RAD_S
_ANGULAR_DECELERATION_RAD_S2 = 150.0


class StartDistribution(NamedTuple):
    """The maximum disturbance on each axis, and the probability of a start in mid-flip."""

    max_speed_m_s: float
    max_angle_rad: float
    max_rate_rad_s: float
    mid_flip_probability: float


def make_start_distribution(config: FlipConfig) -> StartDistribution:
    """Return the distribution that `config.throw` and `config.midway` specify."""
    return StartDistribution(
        max_speed_m_s=max(_HOVER_SPEED_M_S, config.throw * _THROW_SPEED_M_S),
        max_angle_rad=max(_HOVER_ANGLE_RAD, config.throw * _THROW_ANGLE_RAD),
        max_rate_rad_s=max(_HOVER_RATE_RAD_S, config.throw * _THROW_RATE_RAD_S),
        mid_flip_probability=config.midway,
    )


class HoverSamples(NamedTuple):
    """An independent sample in [0, 1) for each axis of each disturbance."""

    position: Vector3
    velocity: Vector3
    attitude: Vector3
    body_rates: Vector3


@equation
def _scale_samples(limit: float, samples: Vector3) -> Vector3:
    """Map each of `samples` from [0, 1) to the range from -`limit` to `limit`."""
    return scale_vector(limit, Vector3(2 * samples.x - 1, 2 * samples.y - 1, 2 * samples.z - 1))


@equation
def make_hover_start(distribution: StartDistribution, samples: HoverSamples) -> RigidBodyState:
    """Return the disturbed hover that `samples` select from `distribution`."""
    return RigidBodyState(
        _scale_samples(_HOVER_OFFSET_M, samples.position),
        _scale_samples(distribution.max_speed_m_s, samples.velocity),
        convert_rotation_vector_to_quaternion(_scale_samples(distribution.max_angle_rad, samples.attitude)),
        _scale_samples(distribution.max_rate_rad_s, samples.body_rates),
        Vector3(0.0, 0.0, 0.0),
    )


@equation
def make_mid_flip_start(
    goal: FlipGoal, hover: RigidBodyState, samples: Vector3
) -> tuple[RigidBodyState, Real]:
    """Rotate the result of `make_hover_start` partway through the flip.

    Args:
        goal: The required rotation.
        hover: The disturbed hover.
        samples: Samples in [0, 1) for the remaining angle, the rate and the vertical velocity.

    Returns:
        The rigid-body state, and the remaining angle in radians.
    """
    angle_sample, rate_sample, velocity_sample = samples
    remaining_rad = goal.target_angle_rad * angle_sample
    axis = Vector3(0.0, goal.direction, 0.0) if goal.is_pitch else Vector3(goal.direction, 0.0, 0.0)
    rotation = convert_rotation_vector_to_quaternion(
        scale_vector(goal.target_angle_rad - remaining_rad, axis)
    )

    # The rate is 50 to 100% of the highest from which the rotation can stop within the remaining angle.
    stoppable_rate_rad_s = ops.sqrt(2 * _ANGULAR_DECELERATION_RAD_S2 * remaining_rad)
    flip_rate_rad_s = (0.5 + 0.5 * rate_sample) * ops.minimum(_MAX_MID_FLIP_RATE_RAD_S, stoppable_rate_rad_s)

    # The vertical velocity is a fraction of that on a ballistic arc with its apex at half the rotation.
    time_to_apex_s = (remaining_rad - goal.target_angle_rad / 2) / _TYPICAL_FLIP_RATE_RAD_S
    vertical_m_s = GRAVITY_M_S2 * time_to_apex_s * velocity_sample
    velocity_m_s = hover.velocity_m_s
    state = RigidBodyState(
        hover.position_m,
        Vector3(velocity_m_s.x, velocity_m_s.y, velocity_m_s.z + vertical_m_s),
        multiply_quaternions(hover.attitude, rotation),
        add_scaled(hover.body_rates_rad_s, flip_rate_rad_s, axis),
        hover.rotation_rad,
    )
    return state, remaining_rad


@inline
def _sample_vector(rng_states: Ints, index: int) -> Vector3:
    return Vector3(
        sample_uniform(rng_states, index),
        sample_uniform(rng_states, index),
        sample_uniform(rng_states, index),
    )


@inline
def sample_initial_state(
    distribution: StartDistribution, goal: FlipGoal, rng_states: Ints, index: int
) -> tuple[RigidBodyState, float]:
    """Sample the start of an episode from the random stream `index`.

    Returns:
        The rigid-body state, and the remaining angle in radians.
    """
    samples = HoverSamples(
        _sample_vector(rng_states, index),
        _sample_vector(rng_states, index),
        _sample_vector(rng_states, index),
        _sample_vector(rng_states, index),
    )
    hover = make_hover_start(distribution, samples)
    if sample_uniform(rng_states, index) < distribution.mid_flip_probability:
        return make_mid_flip_start(goal, hover, _sample_vector(rng_states, index))
    return hover, goal.target_angle_rad
