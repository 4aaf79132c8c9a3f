"""Training defaults for the simple car."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

from pydantic import Field

from jink.core.config import Fraction, NonNegative, Positive
from jink.evaluation.episodes import load_baseline
from jink.evaluation.result import Evaluation
from jink.policies.adapters.scan import ScanAdapter
from jink.policies.policy import Policy
from jink.tasks.drive.task import Drive
from jink.training.defaults.base import SectionValues, TrainingDefaults, find_overridden_minimum
from jink.worlds.generators.obstacles import RandomObstacles

SCAN_FEATURE_NAMES = ("features", "sectors", "distances", "focus", "cutoff_m")
STRAIGHT_REWARD = 0.0016  # per step, unless `LEARNER_DEFAULTS` overrides it

# Found by random search on the validation split. A simpler model needs a larger safety margin in training.
LEARNER_DEFAULTS = {
    "neural": SectionValues(
        learner={
            "steps": 7_000_000,
            "step_size": 9e-3,
            "gamma": 0.968,
            "trace": 0.62,
            "explore": 0.015,
            "explore_last": 0.002,
            "horizon": 8,
            "minibatch": 1_024,
            "symmetric": True,
        },
        practice={
            "practice_crowding": 1.9,
            "practice_margin": 0.1,
            "practice_width": 1.12,
            "practice_view": 0.63,
            "practice_reward": 0.0058,
            "practice_episode_s": 3.5,
        },
        run={"checks": 5, "check_episodes": 64, "finalists": 0},
    ),
    "table": SectionValues(
        adapter={"features": "bins"},
        learner={"steps": 8_000_000, "gamma": 0.965, "trace": 0.85, "explore": 0.1, "explore_last": 0.06},
        practice={
            "practice_crowding": 2.0,
            "practice_margin": 1.0,
            "practice_width": 1.0,
            "practice_view": 0.6,
            "practice_reward": 0.005,
            "practice_episode_s": 4.0,
        },
        run={"checks": 6, "finalists": 2, "final_episodes": 400},
    ),
    "linear": SectionValues(
        learner={
            "steps": 6_000_000,
            "step_size": 0.001,
            "gamma": 0.91,
            "trace": 1.0,
            "explore": 0.06,
            "explore_last": 0.02,
        },
        practice={
            "practice_crowding": 1.0,
            "practice_width": 1.6,
            "practice_view": 0.4,
            "practice_reward": 0.02,
        },
        run={"checks": 8, "finalists": 2, "final_episodes": 400},
    ),
    "ppo": SectionValues(
        learner={
            "optimizer": "adam",
            "steps": 36_000_000,
            "step_size": 3e-3,
            "gamma": 0.95,
            "minibatch": 1_024,
            "epochs": 1,
        }
    ),
    "search": SectionValues(
        learner={"steps": 90_000_000, "population": 32, "horizon": 80},
        practice={
            "practice_margin": 1.0,
            "practice_width": 1.5,
            "practice_view": 0.6,
            "practice_reward": 0.003,
            "practice_crowding": 2.2,
        },
        run={"envs": 4_096},
    ),
}

# The position of cutoff_m between the car's outline (0) and the maximum range (1).
_CUTOFF_FRACTIONS = {"linear": 0.47, "search": 0.3}
_DEFAULT_CUTOFF_FRACTION = 0.15
_MAX_DEFAULT_SECTORS = 10
# Without obstacles, circling has little advantage, and a large reward would outweigh the crashes in corners.
_EMPTY_WORLD_LINEAR_REWARD = 0.0013
_START_GAP_SCALE = 0.3
_MIN_SURVIVAL_RATIO = 2  # to the random policy's time between crashes
_MIN_STRAIGHTNESS_RATIO = 0.5  # to the Braitenberg controller's straightness


def compute_cutoff_m(learner_name: str, radius_m: float, range_m: float) -> float:
    """Return the default `cutoff_m` of a learner, for a car of `radius_m` with a maximum range `range_m`."""
    fraction = _CUTOFF_FRACTIONS.get(learner_name, _DEFAULT_CUTOFF_FRACTION)
    return round(radius_m + fraction * (range_m - radius_m), 6)


def get_learner_defaults(learner_name: str, explicit_settings: Mapping[str, Any]) -> SectionValues:
    """Return the entry of `LEARNER_DEFAULTS`, without the symmetry that a warm start's weights may lack."""
    is_unconstrained = learner_name == "neural" and "start_from" in explicit_settings
    return LEARNER_DEFAULTS[learner_name] | SectionValues(
        learner={"symmetric": False} if is_unconstrained else {}
    )


class DriveDefaults(TrainingDefaults):
    """A good policy rarely comes near a crash, so training has denser worlds and harder initial states."""

    learners: ClassVar = tuple(LEARNER_DEFAULTS)
    feature_names: ClassVar = SCAN_FEATURE_NAMES

    practice_size_m: Positive = 60.0
    """Maximum world size in training, for random obstacles. A smaller world has more corners per step."""
    practice_margin: Fraction = 0.5
    """Margin scale in training: the fraction kept of the obstacle-free strip along the walls."""
    practice_crowding: Annotated[Positive, Field(le=10)] = 1.35
    """Obstacle density scale in training, relative to the test."""
    practice_width: Annotated[float, Field(ge=1, le=10)] = 1.08
    """Radius scale of the car in training. The radius grows by at most start_gap_m."""
    practice_view: Fraction = 0.8
    """Minimum range on every beam at the start of a training episode, as a fraction of range_m."""
    practice_episode_s: Positive = 15.0
    """Time limit of a training episode."""
    practice_reward: NonNegative = STRAIGHT_REWARD
    """Reward for a straight step in training. It defaults to straight_reward if that setting is given."""

    @classmethod
    def compute_defaults(
        cls, task: Drive, learner_name: str, explicit_settings: Mapping[str, Any]
    ) -> SectionValues:
        features: dict[str, Any] = {"cutoff_m": compute_cutoff_m(learner_name, task.radius_m, task.range_m)}
        if learner_name != "table":
            features["sectors"] = min(_MAX_DEFAULT_SECTORS, task.beams)
        training_overrides = {}
        if "straight_reward" in explicit_settings:
            training_overrides["practice_reward"] = task.straight_reward
        elif (
            learner_name == "linear"
            and isinstance(task.world, RandomObstacles)
            and not task.world.obstacle_count
        ):
            training_overrides["practice_reward"] = _EMPTY_WORLD_LINEAR_REWARD
        defaults = get_learner_defaults(learner_name, explicit_settings)
        return defaults | SectionValues(adapter=features, practice=training_overrides)

    @classmethod
    def make_adapter(cls, task: Drive, features: Mapping[str, Any]) -> ScanAdapter:
        return ScanAdapter.parse(
            {
                **features,
                "beams": task.beams,
                "fov_deg": task.fov_deg,
                "range_m": task.range_m,
                "radius_m": task.radius_m,
            }
        )

    def find_unused_task_settings(self, task: Drive) -> dict[str, str]:
        unused_settings = find_overridden_minimum(
            "practice_episode_s", self.practice_episode_s, "dt_s", task.dt_s
        )
        if not isinstance(task.world, RandomObstacles):
            unused_settings |= dict.fromkeys(
                ("practice_size_m", "practice_margin", "practice_crowding"),
                f"in a world whose generator is {task.world.generator}, not scatter",
            )
        if self.practice_reward != task.straight_reward:
            unused_settings["straight_reward"] = (
                f"with practice_reward = {self.practice_reward:g}, which replaces it"
            )
        if self.practice_width > (max_width := 1 + task.start_gap_m / task.radius_m):
            unused_settings["practice_width"] = f"above 1 + start_gap_m / radius_m = {max_width:.3g}"
        return unused_settings

    def make_training_task(self, task: Drive, adapter: ScanAdapter) -> Drive:
        world = task.world
        if isinstance(world, RandomObstacles):
            world = world.make_training_variant(
                self.practice_size_m, self.practice_margin, self.practice_crowding
            )
        # The enlarged car must fit at every initial pose of the test.
        clearance_m = task.radius_m + task.start_gap_m
        radius_m = min(task.radius_m * self.practice_width, clearance_m)
        return task.replace(
            world=world,
            radius_m=radius_m,
            start_gap_m=min(_START_GAP_SCALE * task.start_gap_m, clearance_m - radius_m),
            start_view_m=self.practice_view * task.range_m,
            episode_s=max(task.dt_s, self.practice_episode_s),
            straight_reward=self.practice_reward,
        )

    def list_comparisons(self, policy: Policy, task: Drive) -> list[tuple[Policy, Drive]]:
        return [(load_baseline(name, task), task) for name in ("braitenberg", "random")]

    def get_failure_reason(self, evaluations: Sequence[Evaluation]) -> str | None:
        policy_result, braitenberg_result, random_result = evaluations
        min_survival_s = _MIN_SURVIVAL_RATIO * random_result["seconds_between_crashes"].value
        if policy_result["seconds_between_crashes"].high < min_survival_s < math.inf:
            return f"the time between crashes is less than {_MIN_SURVIVAL_RATIO} times the random policy's"
        if (
            policy_result["straightness"].high
            < _MIN_STRAIGHTNESS_RATIO * braitenberg_result["straightness"].low
        ):
            return f"the car drives in circles; increase practice_reward from {self.practice_reward:g}"
        return None
