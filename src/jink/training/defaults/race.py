"""Training defaults for a car that races."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field

from jink.core.config import NonNegative, Positive
from jink.core.errors import JinkError
from jink.policies.adapters.race import RaceAdapter
from jink.tasks.race.task import Race
from jink.training.defaults.base import SectionValues, TrainingDefaults, find_overridden_minimum

_LOOKAHEAD_S = 1.5  # at top speed; the default sight_m
_MIN_SIGHT_M = 6.0

_DEFAULTS = SectionValues(
    learner={
        "steps": 7_000_000,
        "step_size": 4e-3,
        "gamma": 0.985,
        "trace": 0.91,
        "entropy": 0.003,
        "epochs": 1,
        "minibatch": 1_024,
        "hidden": (96, 64),
        "foresight": 0.1,
    },
    run={"envs": 512, "checks": 4, "check_episodes": 64, "finalists": 0, "test_episodes": 128},
)
# A policy file has no critic, and its actor is already precise.
_FINE_TUNING_DEFAULTS = SectionValues(learner={"steps": 2_000_000, "step_size": 1e-3, "noise": 0.25})

# The training variant, at a randomization scale of 1.
_FRICTION_REDUCTION = 0.1  # too little grip is the costly error, so the range is not centered on the car's
_ROLLING_START_PROBABILITY = 0.5
_SPEED_CAP_PROBABILITY = 0.12  # a first drive is slow, and a slow car must turn in later
_MIN_RANGE_NOISE_M = 0.02  # covers the pixels of a map and the ribs of a duct
_SPEED_NOISE_M_S = 0.03
_YAW_RATE_NOISE_RAD_S = 0.04


class RaceDefaults(TrainingDefaults):
    """Training mixes tire models, grip, servos and latencies, so that one policy suits all of them."""

    feature_names: ClassVar = ("rays", "view_deg", "sight_m")

    practice_scatter: Annotated[NonNegative, Field(le=2)] = 1.0
    """Domain randomization scale in training, unless scatter is greater. With 0, the car is unchanged."""
    practice_episode_s: Positive = 20.0
    """Time limit of a training episode."""

    @classmethod
    def compute_defaults(
        cls, task: Race, learner_name: str, explicit_settings: Mapping[str, Any]
    ) -> SectionValues:
        car = task.vehicle
        sight_m = min(car.range_m, max(_MIN_SIGHT_M, round(_LOOKAHEAD_S * car.speed_m_s, 3)))
        defaults = _DEFAULTS | SectionValues(adapter={"sight_m": sight_m})
        return defaults | _FINE_TUNING_DEFAULTS if explicit_settings.get("start_from") else defaults

    @classmethod
    def make_adapter(cls, task: Race, features: Mapping[str, Any]) -> RaceAdapter:
        if task.observes_line:
            raise JinkError("observes_line=true is for baselines: a trained policy reads no map and no pose")
        return RaceAdapter.parse({**features, "vehicle": task.vehicle})

    def find_unused_task_settings(self, task: Race) -> dict[str, str]:
        return {
            **find_overridden_minimum("practice_scatter", self.practice_scatter, "scatter", task.scatter),
            **find_overridden_minimum("practice_episode_s", self.practice_episode_s, "dt_s", task.dt_s),
        }

    def make_validation_task(self, task: Race, adapter: RaceAdapter) -> Race:
        """Cast only the beams that the rays need. A ray is lost only if all of its real beams are."""
        car = task.vehicle
        if car.beams <= adapter.min_beam_count:
            return task.replace(range_m=adapter.sight_m)
        return task.replace(
            beams=adapter.min_beam_count,
            fov_deg=adapter.downsampler.fov_deg,
            range_m=adapter.sight_m,
            dropout=car.dropout ** len(adapter.downsampler.beam_indices),
        )

    def make_training_task(self, task: Race, adapter: RaceAdapter) -> Race:
        scale = max(task.scatter, self.practice_scatter)
        variant = self.make_validation_task(task, adapter).replace(
            scatter=scale,
            episode_s=max(task.dt_s, self.practice_episode_s),
            laps=0,
            rolling_starts=task.rolling_starts or _ROLLING_START_PROBABILITY,
        )
        if not scale:
            return variant
        return variant.replace(
            tires="mixed" if task.dynamics.tires == "linear" else task.dynamics.tires,
            servo="mixed",
            friction=task.dynamics.friction * (1 - _FRICTION_REDUCTION * scale),
            capped_episodes=task.capped_episodes or _SPEED_CAP_PROBABILITY,
            noise_m=max(task.vehicle.noise_m, _MIN_RANGE_NOISE_M),
            speed_noise_m_s=max(task.speed_noise_m_s, _SPEED_NOISE_M_S),
            yaw_rate_noise_rad_s=max(task.yaw_rate_noise_rad_s, _YAW_RATE_NOISE_RAD_S),
        )

    def make_variant_adapter(self, adapter: RaceAdapter, variant: Race) -> RaceAdapter:
        """Change only the LIDAR, since the features are relative to the nominal car."""
        lidar_settings = {name: getattr(variant.vehicle, name) for name in ("beams", "fov_deg", "range_m")}
        return adapter.replace(vehicle=adapter.vehicle.replace(**lidar_settings))
