"""Training defaults for a quadrotor with imperfections, as under hardware conditions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from jink.core.config import Fraction
from jink.policies.adapters.adaptive_flight import AdaptiveFlightAdapter, get_vehicle_fields
from jink.policies.adapters.flight import FlightAdapter
from jink.policies.policy import Policy
from jink.tasks.flip.imperfections import CENTER_OF_MASS_LIMITS_M, SCALE_LIMITS, ValueOrRange, get_interval
from jink.tasks.flip.task import Flip
from jink.training.defaults.base import SectionValues
from jink.training.defaults.flip import FlipDefaults

_DEFAULTS = SectionValues(
    learner={
        "epochs": 1,
        "horizon": 32,
        "minibatch": 1_024,
        "step_size": 3e-3,
        "trace": 0.93,
        "clip": 0.3,
        "noise": 0.45,
        "entropy": 0.006,
    },
    practice={"practice_midway": 0.16, "practice_progress": 0.3},
    run={"checks": 8, "check_episodes": 300, "finalists": 2},
)
_STEPS_PER_SQUARED_TURN = 10_000_000
_MAX_TRAINING_FLIP_COUNT = 2
_FLIP_JITTER_S = 1.0

# The settings whose ranges practice_margin widens, with the limits of the result.
_WIDENED_SETTINGS = {
    "mass_scale": SCALE_LIMITS,
    "inertia_scale": SCALE_LIMITS,
    "lag_scale": SCALE_LIMITS,
    "thrust_scale": SCALE_LIMITS,
    "motor_gain": SCALE_LIMITS,
    "center_of_mass_m": CENTER_OF_MASS_LIMITS_M,
}
_LATENCY_MARGIN_S = 0.005
# Training has these imperfections too, unless the task sets them.
_UNMODELED_IMPERFECTIONS = {
    "thrust_curve_error": (-0.1, 0.1),
    "gyro_bias_rad_s": (-0.02, 0.02),
    "attitude_bias_rad": (-0.01, 0.01),
}
_POSITION_LOSS = {
    "position_loss_s": (0.3, 0.8),
    "position_freeze": 0.6,
    "position_loss_probability": 0.3,
}


class HardwareFlipDefaults(FlipDefaults):
    """A task with imperfections trains on whole flights. Any other task trains as in `FlipDefaults`."""

    practice_margin: Annotated[float, Field(ge=0, le=1)] = 0.1
    """With imperfections: the fraction by which training widens their ranges."""
    practice_paths: Fraction = 0.25
    """With imperfections: the probability that a training episode follows a random path and has no flip."""

    @classmethod
    def compute_defaults(
        cls, task: Flip, learner_name: str, explicit_settings: Mapping[str, Any]
    ) -> SectionValues:
        if task.is_ideal:
            return super().compute_defaults(task, learner_name, explicit_settings)
        return _DEFAULTS | SectionValues(
            learner={"steps": _STEPS_PER_SQUARED_TURN * max(1, task.turns) ** 2},
            practice={"practice_scatter": 0.0 if task.conditions == "hardware" else 1.1},
        )

    @classmethod
    def make_adapter(cls, task: Flip, features: Mapping[str, Any]) -> FlightAdapter:
        if task.is_ideal:
            return super().make_adapter(task, features)
        return AdaptiveFlightAdapter.parse(
            {
                "dt_s": task.dt_s,
                "turns": task.turns,
                "axis": task.axis,
                "dead_zone": sum(get_interval(task.dead_zone)) / 2,
                "idle_speed": sum(get_interval(task.idle_speed)) / 2,
                **get_vehicle_fields(task.vehicle),
            }
        )

    def find_unused_task_settings(self, task: Flip) -> dict[str, str]:
        names = ("practice_margin", "practice_paths") if task.is_ideal else ()
        return super().find_unused_task_settings(task) | dict.fromkeys(names, "without imperfections")

    def make_training_task(self, task: Flip, adapter: FlightAdapter) -> Flip:
        if task.is_ideal:
            return super().make_training_task(task, adapter)
        flip_count = min(max(task.flips, 1), _MAX_TRAINING_FLIP_COUNT)
        single_flip = task.replace(flips=1, first_flip_s=0, path="fixed", takeoff_m=0)
        base_task = super().make_training_task(single_flip, adapter)
        # A command comes half the jitter early on average.
        last_command_s = task.first_flip_s + (flip_count - 1) * task.flip_interval_s
        mean_advance_s = (min(task.first_flip_s, _FLIP_JITTER_S) + (flip_count - 1) * _FLIP_JITTER_S) / 2
        min_latency_s, max_latency_s = get_interval(task.latency_s)
        changes: dict[str, Any] = {
            "flips": flip_count,
            "first_flip_s": task.first_flip_s,
            "flip_jitter_s": _FLIP_JITTER_S,
            "episode_s": last_command_s - mean_advance_s + base_task.max_steps * task.dt_s,
            "random_paths": self.practice_paths,
            "latency_s": _clip_range(min_latency_s, max_latency_s + _LATENCY_MARGIN_S, (0, 0.5)),
        }
        for name, limits in _WIDENED_SETTINGS.items():
            low, high = get_interval(getattr(task, name))
            margin = self.practice_margin * (high - low) / 2
            changes[name] = _clip_range(low - margin, high + margin, limits)
        changes |= {
            name: value for name, value in _UNMODELED_IMPERFECTIONS.items() if not getattr(task, name)
        }
        return base_task.replace(**changes | ({} if task.position_loss_s else _POSITION_LOSS))

    def make_validation_task(self, task: Flip, adapter: FlightAdapter) -> Flip:
        return task if task.conditions == "hardware" else super().make_validation_task(task, adapter)

    def list_comparisons(self, policy: Policy, task: Flip) -> list[tuple[Policy, Flip]]:
        comparisons = [] if task.conditions == "hardware" else super().list_comparisons(policy, task)
        return comparisons + [
            (replace(policy, name=name), other) for name, other in task.list_variants().items()
        ]


def _clip_range(low: float, high: float, limits: tuple[float, float]) -> ValueOrRange:
    minimum, maximum = limits
    return max(low, minimum), min(high, maximum)
