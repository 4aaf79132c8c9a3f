"""Training defaults for a car that drives to a goal."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field

from jink.core.config import NonNegative
from jink.policies.adapters.car import CarAdapter
from jink.policies.adapters.scan import SCAN_ORDERED_FEATURES
from jink.tasks.cars.task import CarTask, Navigate
from jink.training.defaults.base import SectionValues
from jink.training.defaults.car import (
    PPO_DEFAULTS,
    CarDefaults,
    compute_feature_range_m,
    compute_ppo_features,
)
from jink.worlds.generators.indoor import IndoorGenerator

_TIME_LIMIT_RATIO = 5  # to the time that the farthest goal takes in a straight line at top speed
_MIN_TRACKING_RANGE_M = 2.5
_MIN_SIZE_GAPS_WITH_ARENAS = 14
_OPEN_AREAS_WITH_ARENAS = 0.5
_CRASH_COST_WITH_ARENAS = 1.8  # with the default, the policy refuses narrow passages

# Without the teacher, exploration rarely finds the way through a narrow passage.
_IMITATION_DEFAULTS = SectionValues(learner={"imitation": 1.0, "imitation_until": 0.12, "noise": 0.35})


class NavigateDefaults(CarDefaults):
    """Most routes are nearly straight and give little learning signal, so training samples hard routes."""

    world_count: ClassVar = 1_024

    practice_awkwardness: Annotated[NonNegative, Field(le=10)] = 3.0
    """Hard-start exponent in training, which overrides the setting awkwardness."""

    @classmethod
    def compute_defaults(
        cls, task: Navigate, learner_name: str, explicit_settings: Mapping[str, Any]
    ) -> SectionValues:
        time_limit_s = _TIME_LIMIT_RATIO * task.max_goal_distance_m / task.vehicle.speed_m_s
        has_scan_features = explicit_settings.get("features", "inverse") in SCAN_ORDERED_FEATURES
        defaults = PPO_DEFAULTS | SectionValues(
            adapter=compute_ppo_features(task.vehicle, min_radii=9, lookahead_s=1.2),
            learner={
                "steps": 10_000_000,
                "step_size": 5e-3,
                "gamma": 0.987,
                "encoder": "conv" if has_scan_features else "none",
                "foresight": 0.5,
            },
            practice={
                "practice_episode_s": round(time_limit_s, 1),
                "practice_slip": 0.6,
                "practice_thin_obstacles": 0.15,
                "practice_hairpins": 0.3,
            },
            run={"checks": 4, "check_episodes": 256, "finalists": 0},
        )
        if task.vehicle.can_turn_in_place:
            defaults |= SectionValues(practice={"practice_slip": 0.4, "practice_skid_fraction": 0.4})
            if not (explicit_settings.get("turn_choices") or explicit_settings.get("start_from")):
                defaults |= _IMITATION_DEFAULTS
        if not task.has_moving_obstacles:
            return defaults
        sight_m = compute_feature_range_m(task.vehicle, min_radii=0, lookahead_s=2.75)
        adapter_values = {
            "channels": "motion",
            "rays": 72,
            "sight_m": min(max(sight_m, _MIN_TRACKING_RANGE_M), task.vehicle.range_m),
        }
        return defaults | SectionValues(
            adapter=adapter_values,
            learner={
                "steps": 11_000_000,
                "step_size": 4e-3,
                "trace": 0.8,  # longer traces add more variance from obstacles than they remove bias
                "foresight": 0.35,
                "entropy": 0.005,
                "symmetric": True,
                "hidden": (96, 64),
            },
            run={"envs": 512, "checks": 2},
        )

    def find_unused_task_settings(self, task: CarTask) -> dict[str, str]:
        unused_settings = super().find_unused_task_settings(task)
        if task.start:
            unused_settings["practice_awkwardness"] = "with a fixed start"
        return unused_settings

    def make_training_task(self, task: CarTask, adapter: CarAdapter) -> CarTask:
        variant = super().make_training_task(task, adapter).replace(awkwardness=self.practice_awkwardness)
        world = variant.world
        if not (task.has_arenas and isinstance(world, IndoorGenerator)):
            return variant
        # If only arenas had open floor and distant goals, the policy would avoid all clutter in the open.
        size_m = max(world.size_m, _MIN_SIZE_GAPS_WITH_ARENAS * world.gap_m)
        open_areas = max(world.open_areas, _OPEN_AREAS_WITH_ARENAS)
        if task.crash_cost == type(task).model_fields["crash_cost"].default:
            variant = variant.replace(crash_cost=_CRASH_COST_WITH_ARENAS)
        return variant.replace(world=world.replace(size_m=size_m, open_areas=open_areas))
