"""The reward terms of the race task."""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation
from jink.tasks.cars.rewards import compute_proximity_penalty
from jink.tasks.race.config import RaceConfig


class RewardParameters(NamedTuple):
    progress_per_m: float
    failure_penalty: float
    proximity_penalty: float
    """Per step, at zero clearance."""
    proximity_threshold_m: float
    lateral_penalty: float
    """Per step, for each m/s² above `lateral_limit_m_s2`."""
    lateral_limit_m_s2: float
    steering_penalty: float
    """Per rad² of change of the command."""


class RewardInputs(NamedTuple):
    """The measurements of one step."""

    progress_m: Real
    clearance_m: Real
    """The minimum during the step, up to the proximity threshold."""
    lateral_m_s2: Real
    steering_change_rad: Real
    """Between the last two commands."""
    has_failed: Condition


class RewardTerms(NamedTuple):
    """The terms whose sum is the reward."""

    progress: Real
    proximity: Real
    lateral: Real
    steering: Real
    failure: Real


def make_reward_parameters(task: RaceConfig) -> RewardParameters:
    """Scale the task's weights to one step. A second at top speed along the centerline gives 1."""
    return RewardParameters(
        progress_per_m=1 / task.vehicle.speed_m_s,
        failure_penalty=task.crash_cost,
        proximity_penalty=task.near_cost * task.dt_s,
        proximity_threshold_m=task.near_m,
        lateral_penalty=task.lateral_cost * task.dt_s,
        lateral_limit_m_s2=task.lateral_limit_m_s2,
        steering_penalty=task.steering_cost / task.vehicle.turn_limit**2,
    )


@equation
def compute_reward_terms(parameters: RewardParameters, step: RewardInputs) -> RewardTerms:
    """Return the terms of one step. A failure replaces all other terms."""
    weight = ops.where(step.has_failed, 0.0, 1.0)
    proximity_penalty = compute_proximity_penalty(
        step.clearance_m, parameters.proximity_threshold_m, parameters.proximity_penalty
    )
    excess_m_s2 = ops.maximum(abs(step.lateral_m_s2) - parameters.lateral_limit_m_s2, 0.0)
    return RewardTerms(
        weight * parameters.progress_per_m * step.progress_m,
        0 - weight * proximity_penalty,
        0 - weight * parameters.lateral_penalty * excess_m_s2,
        0 - weight * parameters.steering_penalty * step.steering_change_rad**2,
        (weight - 1) * parameters.failure_penalty,
    )
