"""The tasks `roam` and `navigate`, which join their settings, environment and metrics.

The environment and the pool are imported on first use, so that reading a task's settings needs no Numba.
"""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from jink.core.arrays import Array
from jink.core.errors import JinkError
from jink.tasks import ground_metrics
from jink.tasks.cars.config import CarTaskConfig, NavigateConfig, RoamConfig
from jink.tasks.cars.metrics import (
    NAVIGATE_FAILURE_CAUSES,
    NAVIGATE_METRICS,
    ROAM_METRICS,
    compute_navigate_outcomes,
    compute_roam_outcomes,
)
from jink.tasks.moving.metrics import compute_contact_outcomes
from jink.tasks.task import Split, Task, Trajectories
from jink.tasks.vector import TaskEnv
from jink.vehicles.car.config import Car, get_car_name
from jink.worlds.loaders import barn
from jink.worlds.loaders.barn import Barn
from jink.worlds.registry import get_world_name

_SURVIVAL_EPISODE_COUNT = 3
_SCORE_WEIGHT = 0.1
_COLLISION_WEIGHT = 0.5


class CarTask(CarTaskConfig):
    """A task of a real car, with its environments."""

    @property
    def deployed_car(self) -> Car:
        return self.vehicle

    @property
    def is_filtered_by_default(self) -> bool:
        return not isinstance(self.world, Barn)

    def list_baselines(self) -> list[tuple[str, Task]]:
        """Among moving obstacles, list the velocity-obstacle baseline first."""
        moving_baselines = [(f"{self.name}-vo", self)] if self.has_moving_obstacles else []
        return [*moving_baselines, *super().list_baselines()]

    def get_max_batch_size(self) -> int:
        from jink.tasks.cars.pool import compute_max_batch_size

        return compute_max_batch_size(self)

    def make_train_env(self, env_count: int, seed: int = 0, threads: int | None = None) -> TaskEnv:
        from jink.tasks.cars.env import CarEnv
        from jink.tasks.cars.pool import build_train_pool

        self._check_route_split(Split.TRAIN)
        return CarEnv(self, build_train_pool(self, seed, threads), env_count, threads)

    def make_eval_env(self, split: Split, seed: int, episodes: range) -> TaskEnv:
        return self._make_eval_env(split, seed, episodes, has_rewards=True)

    def make_rewardless_eval_env(self, split: Split, seed: int, episodes: range) -> TaskEnv:
        return self._make_eval_env(split, seed, episodes, has_rewards=False)

    def _make_eval_env(self, split: Split, seed: int, episodes: range, *, has_rewards: bool) -> TaskEnv:
        from jink.tasks.cars.env import CarEnv
        from jink.tasks.cars.pool import build_eval_pool
        from jink.tasks.cars.route_env import RouteEnv

        self._check_route_split(split)
        pool = build_eval_pool(self, split, seed, episodes, has_rewards)
        env: CarEnv
        if isinstance(self, NavigateConfig) and self.has_route:
            env = RouteEnv(self, pool, len(episodes))
        else:
            env = CarEnv(self, pool, len(episodes), thread_count=1)
        env.fix_rng_states(split.make_rng_states(seed, episodes))
        return env

    def _check_route_split(self, split: Split) -> None:
        if isinstance(self, NavigateConfig) and self.has_route and split is Split.TRAIN:
            raise JinkError("map and waypoints apply only to an evaluation or a replay: train with world")


class Roam(RoamConfig, CarTask):
    """Keep a real car driving, with no goal. This is `drive` with a `vehicle`.

    | part | |
    |---|---|
    | observation | `beams` ranges (m), from right to left; then speed (m/s) and yaw rate (rad/s) |
    | action | speed (m/s), and steering angle (rad) or yaw rate (rad/s) |
    | reward | displacement from a trailing point; penalties for low clearance and for a collision |
    | start | at rest, anywhere in the world's region |
    | end | terminated by a collision; truncated after `episode_s` |
    """

    name: ClassVar = "roam"
    is_termination_failure: ClassVar = True
    baseline: ClassVar = "roam-gap"
    base_figures: ClassVar = ROAM_METRICS
    base_failure_causes: ClassVar = ground_metrics.FAILURE_CAUSES

    def describe_episodes(self) -> str:
        return f"drives of the {get_car_name(self.vehicle)} in the {get_world_name(self.world)} world"

    def judge(self, tracks: Trajectories) -> dict[str, Array]:
        from jink.tasks.cars.pool import find_fixed_lap

        outcomes = compute_roam_outcomes(tracks, self.vehicle, find_fixed_lap(self))
        return outcomes | compute_contact_outcomes(tracks, self.state_spec)

    def get_primary_metric_warning(self, metrics: Mapping[str, float]) -> str | None:
        return ground_metrics.get_primary_metric_warning(metrics)

    def merit(self, figures: Mapping[str, float]) -> float:
        """Multiply relative speed, straightness and the probability of three episodes without a failure."""
        relative_speed = np.nan_to_num(figures["pace_m_s"]) / self.vehicle.speed_m_s
        straightness = np.nan_to_num(figures["straightness"])
        survival = math.exp(-self.episode_s / figures["seconds_between_crashes"]) * (1 - figures["stuck"])
        return float(survival**_SURVIVAL_EPISODE_COUNT * relative_speed * straightness)


class Navigate(NavigateConfig, CarTask):
    """Drive a real car to a goal. The policy sees no map, but `map` gives it a local goal on a route.

    | part | |
    |---|---|
    | observation | `beams` ranges (m), from right to left; the goal's x and y in the body frame (m); |
    |             | speed (m/s) and yaw rate (rad/s) |
    | action | speed (m/s), and steering angle (rad) or yaw rate (rad/s) |
    | reward | progress along the shortest path, and arrival; penalties for changes of the turn, |
    |        | for low clearance and for a collision |
    | start | at rest, with a goal in the same region that the body can reach |
    | end | terminated by arrival or by a collision; truncated after `episode_s` |
    """

    name: ClassVar = "navigate"
    baseline: ClassVar = "navigate-gap"
    base_figures: ClassVar = NAVIGATE_METRICS
    base_failure_causes: ClassVar = NAVIGATE_FAILURE_CAUSES

    def round_up_episode_count(self, episode_count: int) -> int:
        world_count = len(self.world.list_worlds()) if isinstance(self.world, Barn) else 1
        return math.ceil(episode_count / world_count) * world_count

    def describe_episodes(self) -> str:
        if isinstance(self.world, Barn):
            worlds = f"{len(self.world.list_worlds())} {self.world.title} worlds, in the plane"
        else:
            worlds = f"the {get_world_name(self.world)} world"
        return f"episodes of the {get_car_name(self.vehicle)} in {worlds}"

    def judge(self, tracks: Trajectories) -> dict[str, Array]:
        speed_m_s = barn.SPEED_M_S if isinstance(self.world, Barn) else self.vehicle.speed_m_s
        outcomes = compute_navigate_outcomes(
            tracks, self.dt_s, speed_m_s, self.goal_tolerance_m, bool(self.waypoints)
        )
        return outcomes | compute_contact_outcomes(tracks, self.state_spec)

    def merit(self, figures: Mapping[str, float]) -> float:
        return figures["success"] + _SCORE_WEIGHT * figures["score"] - _COLLISION_WEIGHT * figures["crashed"]
