"""The reward of the flip and hover tasks, with one equation for each term.

Hovering earns nothing before the rotation is complete, and a poor attempt costs almost nothing, so exploring
the rotation is the only way to a reward. The quality of the flip then scales every later hover reward.
"""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.geometry.rotations import Vector3, compute_body_axes, dot
from jink.tasks.flip.config import ACCELERATION_ANGLE_RAD, GYRO_LIMIT_RAD_S, MIN_FLIP_RATE_RAD_S, FlipConfig
from jink.vehicles.quadrotor.dynamics import RigidBodyState
from jink.vehicles.quadrotor.rotors import Rotors

_MIN_PROGRESS_NORMALIZER_RAD = 1.0  # avoids a division by zero in the hover task
COMPLETION_TOLERANCE_RAD = 1.0
_SAFE_RATE_RAD_S = 0.87 * GYRO_LIMIT_RAD_S
_OVERSPEED_PENALTY_PER_RAD = 0.3
_COMMAND_CHANGE_WEIGHT = 0.3

# Each part of the technique score ramps from 0 at the first value to 1 at the second.
_PEAK_RATE_RAMP_RAD_S = (1.05 * GYRO_LIMIT_RAD_S, _SAFE_RATE_RAD_S)
_FLIP_RATE_RAMP_RAD_S = (0.5 * MIN_FLIP_RATE_RAD_S, 1.7 * MIN_FLIP_RATE_RAD_S)
_AXIS_TILT_SINE_RAMP = (0.9, 0.4)

_MIN_TECHNIQUE_FACTOR = 0.15
_MIN_COMPACTNESS_FACTOR = 0.1
_BASE_HEIGHT_SCALE_M = 0.1
_HEIGHT_SCALE_M_PER_SQUARED_TURN = 0.2  # the height of a ballistic arc grows with the square of its duration
_HOVER_HEIGHT_SCALE_M = 6.0
_EXTRA_LATERAL_SCALE_M = 0.1

_COARSE_HOVER_WEIGHT = 0.6
_COARSE_RATE_SCALE_RAD_S = 10.0
_FINE_HOVER_WEIGHT = 0.4
_FINE_DISTANCE_SCALE_M = 0.12
_FINE_SPEED_SCALE_M_S = 0.5
_FINE_RATE_SCALE_RAD_S = 3.0


class FlipGoal(NamedTuple):
    """The required rotation, and the parameters of its reward."""

    is_pitch: bool
    direction: float
    target_angle_rad: float
    progress_reward: float
    height_scale_m: float
    """The height span that halves the compactness."""
    lateral_scale_m: float
    """The lateral displacement that halves the compactness."""
    dt_s: float


class EpisodeStatistics(NamedTuple):
    """The per-episode statistics that the reward depends on."""

    remaining_angle_rad: Real
    """Positive before the rotation is complete, in either direction."""
    start_x_m: Real
    start_y_m: Real
    min_height_m: Real
    max_height_m: Real
    max_squared_lateral_m2: Real
    technique_score: Real
    """The minimum of `compute_technique_score` over the episode."""


class RewardTerms(NamedTuple):
    """The terms of one control period, whose sum is the reward."""

    progress: Real
    hover: Real
    overspeed: Real


def make_flip_goal(config: FlipConfig) -> FlipGoal:
    """Return the goal that `config` specifies."""
    flip_height_scale_m = _BASE_HEIGHT_SCALE_M + _HEIGHT_SCALE_M_PER_SQUARED_TURN * config.turns**2
    height_scale_m = config.compactness_scale * (
        flip_height_scale_m if config.turns else _HOVER_HEIGHT_SCALE_M
    )
    return FlipGoal(
        is_pitch=config.axis == "pitch",
        direction=float(config.direction),
        target_angle_rad=config.target_angle_rad,
        progress_reward=config.progress_reward,
        height_scale_m=height_scale_m,
        lateral_scale_m=height_scale_m + _EXTRA_LATERAL_SCALE_M,
        dt_s=config.dt_s,
    )


@equation
def _apply_ramp(value: Real, ramp: tuple[float, float]) -> Real:
    zero_at, one_at = ramp
    return ops.clip((value - zero_at) * (1 / (one_at - zero_at)), 0, 1)


@equation
def _project_on_flip_axis(goal: FlipGoal, body_vector: Vector3) -> Real:
    """Return the component of `body_vector` about the rotation axis, positive in the flip's direction."""
    return goal.direction * ops.where(goal.is_pitch, body_vector.y, body_vector.x)


@equation
def compute_technique_score(
    goal: FlipGoal, state: RigidBodyState, remaining_angle_rad: Real, peak_rate_rad_s: Real
) -> Real:
    """Score one step from 0 to 1 by its worst violation.

    The violations are a peak rate near the gyro limit and, in mid-flip, a slow rotation or a rotation axis
    that is far from horizontal.
    """
    axes = compute_body_axes(state.attitude)
    axis_tilt_sine = abs(ops.where(goal.is_pitch, axes.left.z, axes.forward.z))
    mid_flip_score = ops.minimum(
        _apply_ramp(_project_on_flip_axis(goal, state.body_rates_rad_s), _FLIP_RATE_RAMP_RAD_S),
        _apply_ramp(axis_tilt_sine, _AXIS_TILT_SINE_RAMP),
    )
    is_mid_flip = (remaining_angle_rad > ACCELERATION_ANGLE_RAD) & (
        remaining_angle_rad < goal.target_angle_rad - ACCELERATION_ANGLE_RAD
    )
    gyro_score = _apply_ramp(peak_rate_rad_s, _PEAK_RATE_RAMP_RAD_S)
    return ops.minimum(gyro_score, ops.where(is_mid_flip, mid_flip_score, 1.0))


@equation
def initialize_statistics(position_m: Vector3, remaining_angle_rad: Real) -> EpisodeStatistics:
    """Return the statistics of an episode that starts at `position_m`."""
    return EpisodeStatistics(
        remaining_angle_rad=remaining_angle_rad,
        start_x_m=position_m.x,
        start_y_m=position_m.y,
        min_height_m=position_m.z,
        max_height_m=position_m.z,
        max_squared_lateral_m2=0.0,
        technique_score=1.0,
    )


@equation
def update_statistics(
    goal: FlipGoal, statistics: EpisodeStatistics, state: RigidBodyState, peak_rate_rad_s: Real
) -> EpisodeStatistics:
    """Return `statistics` updated with the final `state` and `peak_rate_rad_s` of a control period."""
    rotation_rad = _project_on_flip_axis(goal, state.rotation_rad)
    remaining_angle_rad = ops.where(
        goal.target_angle_rad > 0,
        statistics.remaining_angle_rad - rotation_rad,
        statistics.remaining_angle_rad,
    )
    offset_x_m = state.position_m.x - statistics.start_x_m
    offset_y_m = state.position_m.y - statistics.start_y_m
    squared_lateral_m2 = offset_x_m * offset_x_m + offset_y_m * offset_y_m
    technique_score = compute_technique_score(goal, state, remaining_angle_rad, peak_rate_rad_s)
    return EpisodeStatistics(
        remaining_angle_rad=remaining_angle_rad,
        start_x_m=statistics.start_x_m,
        start_y_m=statistics.start_y_m,
        min_height_m=ops.minimum(statistics.min_height_m, state.position_m.z),
        max_height_m=ops.maximum(statistics.max_height_m, state.position_m.z),
        max_squared_lateral_m2=ops.maximum(statistics.max_squared_lateral_m2, squared_lateral_m2),
        technique_score=ops.minimum(statistics.technique_score, technique_score),
    )


@equation
def compute_quality_multiplier(goal: FlipGoal, statistics: EpisodeStatistics) -> Real:
    """Return a factor of at most 1 for the technique and the compactness of the episode so far."""
    relative_span = (statistics.max_height_m - statistics.min_height_m) * (1 / goal.height_scale_m)
    squared_relative_lateral = statistics.max_squared_lateral_m2 * (1 / goal.lateral_scale_m**2)
    compactness = 1 / (1 + relative_span * relative_span + squared_relative_lateral)
    technique_factor = _MIN_TECHNIQUE_FACTOR + (1 - _MIN_TECHNIQUE_FACTOR) * statistics.technique_score
    return technique_factor * (_MIN_COMPACTNESS_FACTOR + (1 - _MIN_COMPACTNESS_FACTOR) * compactness)


@equation
def compute_progress_reward(goal: FlipGoal, previous_remaining_rad: Real, remaining_rad: Real) -> Real:
    """Return a reward proportional to the decrease of the absolute remaining angle."""
    reward_per_rad = goal.progress_reward / ops.maximum(goal.target_angle_rad, _MIN_PROGRESS_NORMALIZER_RAD)
    return (abs(previous_remaining_rad) - abs(remaining_rad)) * reward_per_rad


@equation
def compute_hover_reward(state: RigidBodyState) -> Real:
    """Return a reward per second from 0 to 1, for an upright hover at the origin.

    The coarse term has a gradient far from the origin, and the fine term rewards precision near it.
    """
    squared_distance = dot(state.position_m, state.position_m)
    squared_speed = dot(state.velocity_m_s, state.velocity_m_s)
    squared_rate = dot(state.body_rates_rad_s, state.body_rates_rad_s)
    uprightness = ops.maximum(compute_body_axes(state.attitude).up.z, 0)
    coarse = uprightness / (1 + ops.sqrt(squared_distance) + squared_rate * (1 / _COARSE_RATE_SCALE_RAD_S**2))
    fine = 1 / (
        1
        + squared_distance * (1 / _FINE_DISTANCE_SCALE_M**2)
        + squared_speed * (1 / _FINE_SPEED_SCALE_M_S**2)
        + squared_rate * (1 / _FINE_RATE_SCALE_RAD_S**2)
    )
    return _COARSE_HOVER_WEIGHT * coarse + _FINE_HOVER_WEIGHT * fine


@equation
def compute_smoothness_multiplier(
    previous_commands_rad_s: Rotors, commands_rad_s: Rotors, max_speed_rad_s: float
) -> Real:
    """Return a factor of at most 1 that decreases with the squared change of the rotor commands."""
    front_right = commands_rad_s.front_right - previous_commands_rad_s.front_right
    back_right = commands_rad_s.back_right - previous_commands_rad_s.back_right
    back_left = commands_rad_s.back_left - previous_commands_rad_s.back_left
    front_left = commands_rad_s.front_left - previous_commands_rad_s.front_left
    squared_change = (
        front_right * front_right + back_right * back_right + back_left * back_left + front_left * front_left
    )
    return 1 / (1 + squared_change * (_COMMAND_CHANGE_WEIGHT / max_speed_rad_s**2))


@equation
def compute_overspeed_penalty(peak_rate_rad_s: Real) -> Real:
    """Return a penalty per second for a body rate near the gyro limit.

    The technique score saturates at 0, so without this term a flip that is too fast could get faster at no
    cost.
    """
    return _OVERSPEED_PENALTY_PER_RAD * ops.maximum(peak_rate_rad_s - _SAFE_RATE_RAD_S, 0)


@equation
def compute_reward_terms(
    goal: FlipGoal,
    previous_remaining_rad: Real,
    statistics: EpisodeStatistics,
    state: RigidBodyState,
    peak_rate_rad_s: Real,
    smoothness: Real,
) -> RewardTerms:
    """Compute the terms of the reward of one control period.

    Args:
        goal: The required rotation.
        previous_remaining_rad: The remaining angle before the period.
        statistics: The episode statistics after the period.
        state: The rigid-body state after the period.
        peak_rate_rad_s: The peak rate about any body axis during the period.
        smoothness: The result of `compute_smoothness_multiplier`.

    Returns:
        The terms.
    """
    progress_reward = compute_progress_reward(goal, previous_remaining_rad, statistics.remaining_angle_rad)
    hover_reward = compute_hover_reward(state) * smoothness * compute_quality_multiplier(goal, statistics)
    is_complete = abs(statistics.remaining_angle_rad) < COMPLETION_TOLERANCE_RAD
    return RewardTerms(
        progress=progress_reward,
        hover=goal.dt_s * ops.where(is_complete, hover_reward, 0.0),
        overspeed=0 - goal.dt_s * compute_overspeed_penalty(peak_rate_rad_s),
    )
