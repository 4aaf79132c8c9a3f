"""The registered race task. Its methods import the compiled modules, so that settings load without Numba."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from jink.core.arrays import Array
from jink.tasks.cars.task import CarTask
from jink.tasks.race.config import RaceConfig
from jink.tasks.race.metrics import FAILURE_CAUSES, MAX_LATERAL_M_S2, METRICS, compute_race_outcomes
from jink.tasks.task import Split, Task, Trajectories
from jink.tasks.vector import TaskEnv
from jink.vehicles.car.config import get_car_name
from jink.worlds.registry import get_world_name

_SPEED_WEIGHT = 0.5
_EXCESS_LATERAL_WEIGHT_S2_M = 0.1


class Race(RaceConfig, CarTask):
    """Lap a track as fast as the tires allow, with no map.

    | part | |
    |---|---|
    | observation | `beams` ranges (m), from right to left; then speed (m/s) and yaw rate (rad/s) |
    | action | speed (m/s) and steering angle (rad) |
    | reward | progress along the centerline; penalties for lateral acceleration, steering changes, |
    |        | low clearance and a failure |
    | start | at rest at a uniform point of the centerline, along it |
    | end | terminated by the finish, a collision, a spin or wrong-way driving; truncated after `episode_s` |
    """

    name: ClassVar = "race"
    baseline: ClassVar = "race-gap"
    safety_defaults: ClassVar = {"swerve": True, "braking_fraction": 0.7, "understeer": 0.0}
    figures: ClassVar = METRICS
    failure_causes: ClassVar = FAILURE_CAUSES

    @property
    def is_filtered_by_default(self) -> bool:
        return False

    def list_baselines(self) -> list[tuple[str, Task]]:
        return [
            (self.baseline, self.replace(observes_line=False)),
            ("race-line", self.replace(observes_line=True)),
        ]

    def describe_episodes(self) -> str:
        return f"races of the {get_car_name(self.vehicle)} in the {get_world_name(self.world)} world"

    def get_max_batch_size(self) -> int:
        from jink.tasks.race.pool import compute_max_track_count

        max_batch_size = Task.get_max_batch_size(self)
        return max_batch_size if self.has_fixed_world else min(max_batch_size, compute_max_track_count(self))

    def make_train_env(self, env_count: int, seed: int = 0, threads: int | None = None) -> TaskEnv:
        from jink.tasks.race.env import RaceEnv
        from jink.tasks.race.pool import build_train_pool

        return RaceEnv(self, build_train_pool(self, seed), env_count, threads)

    def _make_eval_env(self, split: Split, seed: int, episodes: range, *, has_rewards: bool) -> TaskEnv:
        from jink.tasks.race.env import RaceEnv
        from jink.tasks.race.pool import build_eval_pool

        env = RaceEnv(self, build_eval_pool(self, split, seed, episodes), len(episodes), thread_count=1)
        env.fix_rng_states(split.make_rng_states(seed, episodes))
        return env

    def judge(self, tracks: Trajectories) -> dict[str, Array]:
        return compute_race_outcomes(tracks, self.dt_s, self.laps)

    def merit(self, figures: Mapping[str, float]) -> float:
        """Add completion and relative speed, and subtract lateral acceleration above its limit."""
        excess_m_s2 = max(0.0, np.nan_to_num(figures["lateral_p99_m_s2"]) - MAX_LATERAL_M_S2)
        relative_speed = figures["speed_m_s"] / self.vehicle.speed_m_s
        return float(
            figures["completed"] + _SPEED_WEIGHT * relative_speed - _EXCESS_LATERAL_WEIGHT_S2_M * excess_m_s2
        )
