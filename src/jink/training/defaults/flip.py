"""Training defaults for a quadrotor that flips or hovers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from jink.core.config import Fraction, NonNegative
from jink.core.errors import JinkError
from jink.policies.adapters.flight import FlightAdapter
from jink.policies.policy import Policy
from jink.tasks.flip.task import Flip
from jink.training.defaults.base import SectionValues, TrainingDefaults, find_overridden_minimum

_LOW_THRUST_TO_WEIGHT = 1.7  # below this ratio, a flip loses much height and the recovery is slow
_DISTURBANCE_RECOVERY_S = 2.0  # added to an episode at throw = 1
_VALIDATION_RANDOMIZATION_SCALE = 1.0

_DEFAULTS = SectionValues(
    learner={"entropy": 0.0, "epochs": 1, "horizon": 16, "minibatch": 512, "step_size": 4e-3}
)
# Strong exploration and a weak progress reward avoid the local optimum of flipping at once and then falling.
_SINGLE_FLIP_DEFAULTS = _DEFAULTS | SectionValues(
    learner={
        "steps": 3_200_000,
        "step_size": 3.6e-3,
        "gamma": 0.992,
        "trace": 0.968,
        "clip": 0.3,
        "noise": 0.92,
        "entropy": 0.012,
        "recentre": True,
    },
    practice={
        "practice_scatter": 1.05,
        "practice_midway": 0.16,
        "practice_hover_s": 0.7,
        "practice_progress": 0.25,
        "practice_compactness": 0.65,
    },
    run={"checks": 6, "finalists": 2, "final_episodes": 500},
)
_MULTIPLE_FLIP_DEFAULTS = _DEFAULTS | SectionValues(
    learner={"step_size": 3e-3, "gamma": 0.993, "trace": 0.968, "clip": 0.3, "noise": 0.9, "entropy": 0.01},
    practice={
        "practice_scatter": 1.05,
        "practice_hover_s": 0.8,
        "practice_progress": 0.4,
        "practice_compactness": 0.75,
    },
)
_LOW_THRUST_DEFAULTS = _DEFAULTS | SectionValues(
    learner={"optimizer": "adam", "horizon": 32, "minibatch": 1_024, "step_size": 1.5e-3},
    run={"checks": 20, "check_episodes": 500},
)


class FlipDefaults(TrainingDefaults):
    """Training has more domain randomization than the test, and some episodes start in mid-flip."""

    practice_scatter: Annotated[NonNegative, Field(le=2)] = 1.1
    """Domain randomization scale in training, unless scatter is greater."""
    practice_midway: Fraction = 0.2
    """Probability that a training episode starts in mid-flip."""
    practice_hover_s: Annotated[float, Field(ge=0.1, le=30)] = 1.0
    """Hover time in a training episode, which also has 1 s for each turn."""
    practice_progress: Annotated[NonNegative, Field(le=10)] = 1.0
    """Scale of progress_reward in training. A low one leaves time to climb before the rotation."""
    practice_compactness: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    """Scale of compactness_scale in training."""

    @classmethod
    def compute_defaults(
        cls, task: Flip, learner_name: str, explicit_settings: Mapping[str, Any]
    ) -> SectionValues:
        if task.turns == 0:
            return _DEFAULTS | SectionValues(learner={"steps": round(3_000_000 * (1 + task.throw))})
        if task.turns > 1:
            return _MULTIPLE_FLIP_DEFAULTS | SectionValues(learner={"steps": 2_000_000 * task.turns**2})
        thrust_to_weight = task.vehicle.hover_speed_fraction**-2
        if thrust_to_weight < _LOW_THRUST_TO_WEIGHT:
            return _LOW_THRUST_DEFAULTS | SectionValues(
                learner={"steps": 80_000_000}, practice={"practice_hover_s": 2.0}
            )
        return _SINGLE_FLIP_DEFAULTS

    @classmethod
    def make_adapter(cls, task: Flip, features: Mapping[str, Any]) -> FlightAdapter:
        return FlightAdapter.parse(
            {
                "dt_s": task.dt_s,
                "lag_s": task.vehicle.lag_s,
                "hover_share": task.vehicle.hover_speed_fraction,
                "turns": task.turns,
            }
        )

    def find_unused_task_settings(self, task: Flip) -> dict[str, str]:
        unused_settings = find_overridden_minimum(
            "practice_scatter", self.practice_scatter, "scatter", task.scatter
        )
        if task.turns == 0:
            unused_settings |= dict.fromkeys(
                ("practice_midway", "practice_progress", "progress_reward"), "with turns = 0"
            )
        return unused_settings

    def make_training_task(self, task: Flip, adapter: FlightAdapter) -> Flip:
        if task.midway:
            raise JinkError(
                f"midway={task.midway:g} also applies to evaluation, where an episode that starts in "
                "mid-flip always fails: set practice_midway to affect training only"
            )
        return task.replace(
            scatter=max(task.scatter, self.practice_scatter),
            midway=self.practice_midway if task.turns else 0,
            progress_reward=task.progress_reward * self.practice_progress,
            compactness_scale=task.compactness_scale * self.practice_compactness,
            episode_s=self.practice_hover_s + task.turns + _DISTURBANCE_RECOVERY_S * task.throw,
        )

    def make_validation_task(self, task: Flip, adapter: FlightAdapter) -> Flip:
        return _randomize_vehicle(task)

    def list_comparisons(self, policy: Policy, task: Flip) -> list[tuple[Policy, Flip]]:
        return [] if task.scatter else [(replace(policy, name="scattered"), _randomize_vehicle(task))]


def _randomize_vehicle(task: Flip) -> Flip:
    return task.replace(scatter=max(_VALIDATION_RANDOMIZATION_SCALE, task.scatter))
