"""Training defaults for a quadrotor that flies through a forest."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from jink.core.config import NonNegative, Positive
from jink.policies.autopilot.adapter import AutopilotAdapter
from jink.policies.autopilot.layout import MAX_SPARSE_BEAM_COUNT
from jink.policies.autopilot.reactive_baseline import make_baseline_models
from jink.policies.policy import Policy
from jink.tasks.fly.config import MAX_SPEED_M_S
from jink.tasks.fly.task import Fly
from jink.training.defaults.base import SectionValues, TrainingDefaults

# The disturbances at practice_trouble = 1.
_WIND_M_S = 2.0
_LATENCY_S = 0.01
_DROPOUT_PROBABILITY = 0.03

_DEFAULTS = SectionValues(
    learner={
        "steps": 14_000_000,
        "step_size": 3e-3,
        "entropy": 0.0,
        "epochs": 1,
        "minibatch": 1_024,
        "noise": 0.4,
        "gamma": 0.985,
        "trace": 0.88,
    },
    run={"checks": 5, "check_episodes": 500, "finalists": 2, "final_episodes": 1_000, "test_episodes": 2_000},
)
# With few beams, passing an obstacle takes seconds of scanning by yaw, which needs a longer horizon.
_FEW_BEAMS_DEFAULTS = _DEFAULTS | SectionValues(
    learner={
        "optimizer": "adam",
        "steps": 80_000_000,
        "gamma": 0.995,
        "trace": 0.97,
        "horizon": 64,
        "step_size": 1.2e-3,
        "recentre": True,
        "entropy": 0.002,
    },
    practice={
        "practice_flight_s": 16.0,
        "practice_crowding": 1.0,
        "practice_trouble": 0.5,
        "practice_haste": 1.0,
    },
)


class FlyDefaults(TrainingDefaults):
    """Training has short episodes in denser forests, with domain randomization, wind and beam dropout."""

    practice_crowding: Annotated[Positive, Field(le=10)] = 1.6
    """Obstacle density scale in training, relative to the test."""
    practice_width: Annotated[float, Field(ge=1, le=2)] = 1.15
    """Collision radius scale in training, relative to radius_m."""
    practice_haste: Annotated[float, Field(ge=1, le=2)] = 1.1
    """Speed scale in training, for the highest commanded speed, up to 50 m/s."""
    practice_flight_s: Annotated[float, Field(ge=1, le=300)] = 6.0
    """Time limit of a training episode."""
    practice_trouble: Annotated[NonNegative, Field(le=2)] = 1.0
    """Disturbance scale in training. At 1: at least scatter 1, 2 m/s of wind, 10 ms latency, 3% dropout."""

    @classmethod
    def compute_defaults(
        cls, task: Fly, learner_name: str, explicit_settings: Mapping[str, Any]
    ) -> SectionValues:
        return _FEW_BEAMS_DEFAULTS if len(task.pattern_deg) <= MAX_SPARSE_BEAM_COUNT else _DEFAULTS

    @classmethod
    def make_adapter(cls, task: Fly, features: Mapping[str, Any]) -> AutopilotAdapter:
        return AutopilotAdapter.parse(
            {
                "vehicle": task.vehicle,
                "dt_s": task.dt_s,
                "radius_m": task.radius_m,
                "width_m": task.width_m,
                "pattern_deg": task.pattern_deg,
                "range_m": task.range_m,
                "cone_deg": task.cone_deg,
                "true_state": task.true_state,
            }
        )

    def make_training_task(self, task: Fly, adapter: AutopilotAdapter) -> Fly:
        disturbance_scale = self.practice_trouble
        min_speed_m_s, max_speed_m_s = task.speed_m_s
        return task.replace(
            trunks_per_m2=task.trunks_per_m2 * self.practice_crowding,
            radius_m=task.radius_m * self.practice_width,
            speed_m_s=(min_speed_m_s, min(MAX_SPEED_M_S, max_speed_m_s * self.practice_haste)),
            time_limit_s=self.practice_flight_s,
            scatter=max(task.scatter, disturbance_scale),
            wind_m_s=max(task.wind_m_s, _WIND_M_S * disturbance_scale) if task.has_drag else task.wind_m_s,
            latency_s=max(task.latency_s, _LATENCY_S * disturbance_scale),
            dropout=max(task.dropout, _DROPOUT_PROBABILITY * disturbance_scale),
        )

    def list_comparisons(self, policy: Any, task: Fly) -> list[tuple[Policy, Fly]]:
        return [
            (replace(policy, name=name, model=model, weights={}), task)
            for name, model in make_baseline_models(policy.adapter).items()
        ]
