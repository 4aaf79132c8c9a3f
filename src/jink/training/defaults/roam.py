"""Training defaults for a car that drives without a goal, with its full dynamics or simplified ones."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from jink.core.config import NonNegative
from jink.core.errors import JinkError
from jink.evaluation.result import Evaluation
from jink.policies.adapters.car import CarAdapter
from jink.tasks.cars.metrics import compute_window_s
from jink.tasks.cars.task import CarTask, Roam
from jink.tasks.drive.task import Drive
from jink.training.defaults import drive
from jink.training.defaults.base import SectionValues, find_overridden_minimum
from jink.training.defaults.car import (
    PPO_DEFAULTS,
    CarDefaults,
    compute_feature_range_m,
    compute_ppo_features,
)
from jink.vehicles.car.config import Car

_STEP_BUDGETS = {
    "ppo": 6_000_000,
    "neural": 6_000_000,
    "table": 10_000_000,
    "linear": 6_000_000,
    "search": 24_000_000,
}
_EPISODE_WINDOWS = 10  # the length of a training episode, in windows of the straightness metric
_MIN_RADIUS_SCALE = 1.3  # a margin for the corners of a rectangular body, and for latency
_DIFFERENTIAL_TURN_RADII = 3  # about the simple car's turning radius, in bounding radii

_INSTANT_RATE = 1e4  # a rate or acceleration limit that is never reached within a step
_INSTANT_TURN_SCALE = 2  # the instant space turns this many times as tightly as the car
_MAX_STEERING_RAD = 1.5
_MAX_YAW_RATE_RAD_S = 20.0

# The criteria of a run that has learned.
_MIN_SURVIVAL_WINDOWS = 2
_MIN_STRAIGHTNESS = 0.35
_MAX_STUCK_RATE = 0.5


class RoamDefaults(CarDefaults):
    """PPO has continuous actions on the full dynamics. Other configurations use discrete turns."""

    learners: ClassVar = tuple(_STEP_BUDGETS)
    world_count: ClassVar = 256

    space: Literal["full", "instant", "matched", "lagged", "variable"] = "full"
    """Dynamics in training and validation: full, or a simplified model (instant, matched, lagged or
    variable) whose actions are left, straight and right."""
    practice_width: Annotated[float, Field(ge=1, le=3)] = 1.0
    """Radius scale of the simplified car, relative to the bounding radius of the full car."""
    practice_reward: NonNegative = 0.0
    """Reward for a straight step in training. It defaults to straight_reward if that setting is given."""

    @classmethod
    def compute_defaults(
        cls, task: Roam, learner_name: str, explicit_settings: Mapping[str, Any]
    ) -> SectionValues:
        car = task.vehicle
        space = explicit_settings.get("space", "full")
        if learner_name == "ppo" and space == "full":
            defaults = PPO_DEFAULTS | SectionValues(
                adapter={"rays": 40, **compute_ppo_features(car, min_radii=15, lookahead_s=1.5)},
                learner={
                    "gamma": 0.992,
                    "trace": 0.95,
                    "hidden": (96, 64),
                    "step_size": 4e-3,
                    "entropy": 0.003,
                    "recentre": True,
                },
                practice={"practice_slip": 0.5, "practice_thin_obstacles": 0.1, "practice_hairpins": 0.5},
            )
        else:
            simple_defaults = drive.get_learner_defaults(learner_name, explicit_settings)
            defaults = _scale_simple_car_defaults(car, learner_name, simple_defaults)
            defaults |= _compute_action_defaults(car, space)
        training_overrides = {"practice_episode_s": round(_EPISODE_WINDOWS * compute_window_s(car), 1)}
        if task.straight_reward:
            training_overrides["practice_reward"] = task.straight_reward
        return defaults | SectionValues(
            learner={"steps": _STEP_BUDGETS[learner_name]},
            practice=training_overrides,
            run={"check_episodes": 128, "checks": 5, "finalists": 1, "test_episodes": 256},
        )

    def find_unused_task_settings(self, task: Any) -> dict[str, str]:
        unused_settings = {
            **super().find_unused_task_settings(task),
            **find_overridden_minimum(
                "practice_reward", self.practice_reward, "straight_reward", task.straight_reward
            ),
            **find_overridden_minimum(
                "straight_reward", task.straight_reward, "practice_reward", self.practice_reward
            ),
        }
        if self.space == "full":
            unused_settings["practice_width"] = "with space = full"
        return unused_settings

    def make_training_task(self, task: Any, adapter: CarAdapter) -> CarTask:
        straight_reward = max(task.straight_reward, self.practice_reward)
        if straight_reward and adapter.turn_choices % 2 == 0:
            raise JinkError(
                f"a straight_reward or practice_reward of {straight_reward:g} requires a straight action, "
                f"so turn_choices must be odd; got {adapter.turn_choices}"
            )
        return super().make_training_task(task.replace(straight_reward=straight_reward), adapter)

    def _adapt_proximity_penalty(self, task: Any) -> dict[str, float]:
        """Return the adapted penalty settings, with `near_cost` set to 0 if `straight_reward` is nonzero."""
        return super()._adapt_proximity_penalty(task) | ({"near_cost": 0} if task.straight_reward else {})

    def make_validation_task(self, task: CarTask, adapter: CarAdapter) -> CarTask:
        """Simplify the dynamics in validation too, so that only the test uses the full car."""
        variant = super().make_validation_task(task, adapter)
        if self.space == "full":
            return variant
        if not adapter.turn_choices:
            raise JinkError(f"space={self.space} has discrete turns, so turn_choices cannot be 0")
        return variant.replace(**self._simplify_car(task.vehicle))

    def _simplify_car(self, car: Car) -> dict[str, Any]:
        """Return the overrides that make `car` a disc with the dynamics of `space`."""
        overrides = {
            "length_m": None,
            "width_m": None,
            "radius_m": self.practice_width * car.bounding_radius_m,
            "centre_m": 0.0,
            "laser_m": (0, 0),
        }
        if not car.can_turn_in_place:
            overrides["lateral_m_s2"] = _INSTANT_RATE
        if self.space != "variable":
            overrides["acceleration_m_s2"] = _INSTANT_RATE
        if self.space in ("instant", "matched"):
            turn_rate_key = "yaw_acceleration_rad_s2" if car.can_turn_in_place else "steering_rate_rad_s"
            overrides |= {turn_rate_key: _INSTANT_RATE, "latency_s": 0, "lag_s": 0}
        if self.space == "instant":
            max_turn = _MAX_YAW_RATE_RAD_S if car.can_turn_in_place else _MAX_STEERING_RAD
            overrides[car.turn_name] = min(_INSTANT_TURN_SCALE * car.turn_limit, max_turn, math.pi / car.dt_s)
        return overrides

    def get_failure_reason(self, evaluations: Sequence[Evaluation]) -> str | None:
        evaluation = evaluations[0]
        assert isinstance(evaluation.task, CarTask)
        survival_s = evaluation["seconds_between_crashes"]
        if survival_s.high < _MIN_SURVIVAL_WINDOWS * compute_window_s(evaluation.task.vehicle):
            return f"the car crashes every {survival_s.value:.1f} s"
        if evaluation["straightness"].high < _MIN_STRAIGHTNESS or evaluation["stuck"].low > _MAX_STUCK_RATE:
            return "the car drives in circles or is stuck"
        return None


def _scale_simple_car_defaults(car: Car, learner_name: str, simple_defaults: SectionValues) -> SectionValues:
    """Scale the simple car's defaults by the distance that `car` travels per step, in bounding radii."""
    simple_task = Drive()
    step_length_radii = car.speed_m_s * car.dt_s / car.bounding_radius_m
    step_length_ratio = step_length_radii / (simple_task.speed_m_s * simple_task.dt_s / simple_task.radius_m)
    range_m = compute_feature_range_m(car, simple_task.range_m / simple_task.radius_m, lookahead_s=1.0)
    learner = dict(simple_defaults.learner)
    if "gamma" in learner:
        learner["gamma"] = round(learner["gamma"] ** min(step_length_ratio, 1), 4)
    straight_reward = simple_defaults.practice.get("practice_reward", drive.STRAIGHT_REWARD)
    return SectionValues(
        adapter={
            **simple_defaults.adapter,
            "rays": simple_task.beams,
            "view_deg": simple_task.fov_deg,
            "sight_m": range_m,
            "cutoff_m": drive.compute_cutoff_m(learner_name, min(car.half_extents_m), range_m),
            "remembers": False,
        },
        learner=learner,
        practice={
            "practice_width": max(simple_defaults.practice.get("practice_width", 1), _MIN_RADIUS_SCALE),
            "practice_reward": round(straight_reward * step_length_ratio, 6),
        },
        run=simple_defaults.run,
    )


def _compute_action_defaults(car: Car, space: str) -> SectionValues:
    """Return the defaults of the discrete action table, and the defaults that depend on `space`."""
    min_radius_m = (
        _DIFFERENTIAL_TURN_RADII * car.bounding_radius_m if car.can_turn_in_place else car.turning_radius_m
    )
    if space == "full":
        return SectionValues(
            adapter={"turn_choices": 3, "speed_choices": 2, "turn_radius_m": round(min_radius_m, 3)}
        )
    turn_radius_m = max(min_radius_m, car.speed_m_s / car.yaw_limit_rad_s)
    if space == "instant":
        turn_radius_m /= _INSTANT_TURN_SCALE
    return SectionValues(
        adapter={
            "turn_choices": 3,
            "speed_choices": 2 if space == "variable" else 1,
            "turn_radius_m": round(turn_radius_m, 3),
            "state": "inputs" if space in ("lagged", "variable") else "none",
        },
        practice={"practice_scatter": 0.0},
    )
