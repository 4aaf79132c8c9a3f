"""The reward of a whole flight: the flip's reward, with precise tracking of the setpoint and its heading."""

import math

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.geometry.rotations import compute_body_axes, dot
from jink.tasks.flip.config import ACCELERATION_ANGLE_RAD
from jink.tasks.flip.rewards import (
    COMPLETION_TOLERANCE_RAD,
    EpisodeStatistics,
    FlipGoal,
    compute_hover_reward,
    compute_quality_multiplier,
)
from jink.vehicles.quadrotor.dynamics import RigidBodyState

_HEADING_WEIGHT = 0.2
_FINE_HEADING_SCALE = 0.015  # the squared sine of half of 14°
_HEADING_EPSILON = 1e-6  # the heading is undefined for an inverted vehicle
_PRECISION_WEIGHT = 0.2
_PRECISION_SCALE_M = 0.07
_MIN_QUALITY = 0.1  # so that a weak vehicle, whose flip is never compact, still learns to settle
_LAUNCH_REWARD_S_M = 0.6
_LAUNCH_SPEED_M_S_PER_RAD = 0.8 / math.tau  # the rewarded climb rate grows with the duration of the rotation


@equation
def compute_tracking_reward(error: RigidBodyState) -> Real:
    """Return a reward per second from 0 to 1, for a state `error` that is relative to the setpoint."""
    w, _, _, z = error.attitude
    heading_error = z * z / (w * w + z * z + _HEADING_EPSILON)  # the squared sine of half the heading
    heading = 0.5 * (1 - heading_error) + 0.5 / (1 + heading_error * (1 / _FINE_HEADING_SCALE))
    uprightness = ops.maximum(compute_body_axes(error.attitude).up.z, 0)
    precision = 1 / (1 + dot(error.position_m, error.position_m) * (1 / _PRECISION_SCALE_M**2))
    return (
        (1 - _HEADING_WEIGHT - _PRECISION_WEIGHT) * compute_hover_reward(error)
        + _HEADING_WEIGHT * heading * uprightness
        + _PRECISION_WEIGHT * precision
    )


@equation
def compute_flip_multiplier(goal: FlipGoal, statistics: EpisodeStatistics) -> Real:
    """Return the factor on the tracking reward after a flip command: the flip's quality, once complete."""
    floor = _MIN_QUALITY * statistics.technique_score
    quality = floor + (1 - floor) * compute_quality_multiplier(goal, statistics)
    return ops.where(abs(statistics.remaining_angle_rad) < COMPLETION_TOLERANCE_RAD, quality, 0.0)


@equation
def compute_launch_reward(
    goal: FlipGoal, remaining_rad: Real, previous_climb_m_s: Real, climb_m_s: Real
) -> Real:
    """Return a reward for the climb rate that a step gains before the first 90° of a flip.

    Without it, training settles on rotating at once and then falling, which doubles the height span.
    """
    max_climb_m_s = _LAUNCH_SPEED_M_S_PER_RAD * goal.target_angle_rad
    gain_m_s = ops.clip(climb_m_s, 0, max_climb_m_s) - ops.clip(previous_climb_m_s, 0, max_climb_m_s)
    is_launching = remaining_rad > goal.target_angle_rad - ACCELERATION_ANGLE_RAD
    return ops.where(is_launching, _LAUNCH_REWARD_S_M * gain_m_s, 0.0)
