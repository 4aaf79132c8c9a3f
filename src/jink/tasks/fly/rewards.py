"""The reward of the fly task, with one equation for each term."""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation

NEAR_MISS_RADIUS_RATIO = 1.65
"""Passing an obstacle within this multiple of the collision radius is a near miss."""

_TRACKING_REWARD_PER_S = 0.3
_NEAR_MISS_PENALTY_PER_S = 0.5
_TARGET_SPEED_RATIO = 1.025  # the center of the default speed_band
_COARSE_SPEED_WEIGHT = 0.3
_FINE_SPEED_WEIGHT = 0.4
_FINE_SPEED_RATIO_SCALE = 0.1
_HEIGHT_ERROR_WEIGHT_PER_M2 = 0.3


class RewardTerms(NamedTuple):
    """The terms of one control period, whose sum is the reward."""

    tracking: Real
    proximity: Real
    crash: Real


@equation
def compute_speed_score(speed_ratio: Real) -> Real:
    """Score the ratio of forward speed to commanded speed, with a maximum of 1.

    The coarse term has a gradient at low speeds, and the fine term rewards precise tracking.
    """
    error = abs(speed_ratio - _TARGET_SPEED_RATIO)
    closeness = ops.maximum(1 - error, 0.0)
    scaled_error = error / _FINE_SPEED_RATIO_SCALE
    coarse = _COARSE_SPEED_WEIGHT * closeness * (1 + closeness)
    return coarse + _FINE_SPEED_WEIGHT / (1 + scaled_error * scaled_error)


@equation
def compute_centering_multiplier(height_error_m: Real, lateral_fraction: Real) -> Real:
    """Return a factor that is 1 at the start height on the corridor's centerline, and less elsewhere.

    Args:
        height_error_m: The height relative to the start height.
        lateral_fraction: The lateral position, as a fraction of the corridor's half width.
    """
    height_term = _HEIGHT_ERROR_WEIGHT_PER_M2 * height_error_m * height_error_m
    return 1 / (1 + height_term + lateral_fraction * lateral_fraction)


@equation
def compute_tracking_reward(speed_ratio: Real, height_error_m: Real, lateral_fraction: Real) -> Real:
    """Return the reward per second for tracking the commanded speed along the centerline.

    Backward flight is penalized, since oscillating in front of an obstacle would otherwise be rewarded.
    """
    score = compute_speed_score(speed_ratio) * compute_centering_multiplier(height_error_m, lateral_fraction)
    return _TRACKING_REWARD_PER_S * ops.where(speed_ratio < 0, speed_ratio, score)


@equation
def compute_reward_terms(
    tracking_reward: Real, is_near_miss: Condition, has_crashed: Condition, crash_cost: float, dt_s: float
) -> RewardTerms:
    """Compute the terms of the reward of one control period.

    Args:
        tracking_reward: The result of `compute_tracking_reward`.
        is_near_miss: Whether the path of the period came within the near-miss radius of an obstacle.
        has_crashed: Whether the vehicle hit an obstacle or left the corridor.
        crash_cost: The penalty that replaces the other terms in a crash.
        dt_s: The control period.

    Returns:
        The terms.
    """
    proximity = ops.where(is_near_miss, -dt_s * _NEAR_MISS_PENALTY_PER_S, 0.0)
    return RewardTerms(
        tracking=ops.where(has_crashed, 0.0, dt_s * tracking_reward),
        proximity=ops.where(has_crashed, 0.0, proximity),
        crash=ops.where(has_crashed, -crash_cost, 0.0),
    )
