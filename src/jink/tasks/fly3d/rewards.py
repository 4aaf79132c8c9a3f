"""The reward of the fly3d task, with one equation for each term."""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation

_SIGNED_PROGRESS_WEIGHT = 0.3
_STAGNATION_PENALTY_PER_S = 0.6
_SEARCH_SPEED_M_S = 1.5
_SEARCH_SPEED_RATIO = 0.7  # of the speed limit, if that gives less
_MIN_DEPARTURE_FRACTION = -0.5
_STAGNATION_FADE_M = 3.0  # nearer to the goal, the vehicle must slow down
_PROXIMITY_GAP_M = 0.35
_PROXIMITY_SPEED_M_S = 3.0
_SIDESLIP_PENALTY_PER_M = 0.3
_OVERSPEED_PENALTY_PER_S = 10.0
_OVERSPEED_MARGIN = 1.05
_ARRIVAL_REWARD = 2.0


class RewardTerms(NamedTuple):
    """The terms of one control period, whose sum is the reward."""

    progress: Real
    stagnation: Real
    proximity: Real
    sideslip: Real
    speeding: Real
    arrival: Real
    crash: Real


class RewardWeights(NamedTuple):
    """The weights that are settings of the task."""

    crash_cost: float
    proximity_cost_per_s: float


class StepMeasures(NamedTuple):
    """What the reward of one control period depends on."""

    progress_m: Real
    """The decrease of the remaining distance."""
    record_progress_m: Real
    """The decrease of the episode's minimum remaining distance."""
    departure_m_s: Real
    """The horizontal velocity away from a moving average of the position."""
    sideslip_m_s: Real
    """The speed minus its component along the heading: motion that the camera does not look along."""
    speed_m_s: Real
    speed_limit_m_s: Real
    clearance_m: Real
    goal_distance_m: Real


@equation
def compute_progress_reward(measures: StepMeasures) -> Real:
    """Return the progress in seconds at the speed limit.

    Most of it is paid only for a new minimum of the remaining distance. Searching a wall in the wrong
    direction then costs little, so the expected reward of a search is above that of waiting.
    """
    signed_m = _SIGNED_PROGRESS_WEIGHT * measures.progress_m
    return (signed_m + (1 - _SIGNED_PROGRESS_WEIGHT) * measures.record_progress_m) / measures.speed_limit_m_s


@equation
def compute_stagnation(measures: StepMeasures) -> Real:
    """Return 0 while the vehicle leaves its recent positions at a search speed, and 1 in a hover."""
    search_speed_m_s = ops.minimum(_SEARCH_SPEED_RATIO * measures.speed_limit_m_s, _SEARCH_SPEED_M_S)
    departure = ops.clip(measures.departure_m_s / search_speed_m_s, _MIN_DEPARTURE_FRACTION, 1.0)
    fade = ops.minimum(measures.goal_distance_m / _STAGNATION_FADE_M, 1.0)
    return (1 - departure) * fade * fade


@equation
def compute_proximity_risk(measures: StepMeasures) -> Real:
    """Return a value that grows as the clearance shrinks, and with the speed."""
    intrusion = ops.maximum(1 - measures.clearance_m / _PROXIMITY_GAP_M, 0.0)
    return intrusion * intrusion * (0.5 + measures.speed_m_s / _PROXIMITY_SPEED_M_S)


@equation
def compute_reward_terms(
    measures: StepMeasures,
    has_arrived: Condition,
    has_crashed: Condition,
    weights: RewardWeights,
    dt_s: float,
) -> RewardTerms:
    """Compute the terms of the reward of one control period.

    Args:
        measures: The vehicle's motion in the period.
        has_arrived: Whether the episode ended at the goal.
        has_crashed: Whether the vehicle hit an obstacle.
        weights: The penalties of a crash and of proximity.
        dt_s: The control period.

    Returns:
        The terms.
    """
    overspeed = ops.maximum(measures.speed_m_s / measures.speed_limit_m_s - _OVERSPEED_MARGIN, 0.0)
    return RewardTerms(
        progress=compute_progress_reward(measures),
        stagnation=-_STAGNATION_PENALTY_PER_S * dt_s * compute_stagnation(measures),
        proximity=-weights.proximity_cost_per_s * dt_s * compute_proximity_risk(measures),
        sideslip=-_SIDESLIP_PENALTY_PER_M * dt_s * measures.sideslip_m_s,
        speeding=-_OVERSPEED_PENALTY_PER_S * dt_s * overspeed,
        arrival=ops.where(has_arrived, _ARRIVAL_REWARD, 0.0),
        crash=ops.where(has_crashed, -weights.crash_cost, 0.0),
    )
