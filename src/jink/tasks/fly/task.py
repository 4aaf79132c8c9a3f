"""The registered fly task."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from jink.core.arrays import Array
from jink.core.ranges import format_range
from jink.tasks.fly import metrics
from jink.tasks.fly.config import FlyConfig
from jink.tasks.task import Split, Trajectories
from jink.worlds.world import World

if TYPE_CHECKING:
    from jink.tasks.fly.env import FlyEnv


class Fly(FlyConfig):
    """Cross a forest along +x at a commanded speed, without observing position, attitude or world velocity.

    | part | |
    |---|---|
    | observation | gyro (3, rad/s), accelerometer (3, m/s²), flow (2, m/s), range to the ground (m), |
    |             | commanded speed (m/s), then each beam's range (m), row by row from right to left |
    | action | rotor speeds from -1 (stopped) to 1 (maximum): front right, back right, back left, front left |
    | reward | for tracking the commanded speed at the start height; penalties for near misses and a crash |
    | start | a level hover at (0, 0, 2), facing +x, in front of a new forest |
    | end | terminated by a crash, also between two steps; truncated past the forest, or at the time limit |
    """

    name: ClassVar = "fly"
    is_termination_failure: ClassVar = True
    figures: ClassVar = metrics.METRICS
    failure_causes: ClassVar = metrics.FAILURE_CAUSES
    training_only_settings: ClassVar = ("pool", "crash_cost")
    compatibility_keys: ClassVar = (
        "elevations_deg",
        "bearings",
        "fov_deg",
        "beams_deg",
        "range_m",
        "cone_deg",
        "true_state",
        "dt_s",
    )

    def describe_episodes(self) -> str:
        return f"{'halls' if self.walls else 'forests'} at {format_range(self.speed_m_s)} m/s"

    def get_max_batch_size(self) -> int:
        return min(super().get_max_batch_size(), self._compute_pool_capacity())

    def make_train_env(self, env_count: int, seed: int = 0, threads: int | None = None) -> FlyEnv:
        from jink.tasks.fly.env import FlyEnv  # imports Numba

        world_count = min(self.pool, self._compute_pool_capacity())
        worlds = self._generate_worlds(Split.TRAIN, seed, range(world_count))
        return FlyEnv(self, worlds, env_count, threads, is_assigned=False)

    def make_eval_env(self, split: Split, seed: int, episodes: range) -> FlyEnv:
        from jink.tasks.fly.env import FlyEnv  # imports Numba

        worlds = self._generate_worlds(split, seed, episodes)
        env = FlyEnv(self, worlds, len(worlds), thread_count=1, is_assigned=True)
        env.fix_rng_states(split.make_rng_states(seed, episodes))
        return env

    def make_rewardless_eval_env(self, split: Split, seed: int, episodes: range) -> FlyEnv:
        self.check_time_limit()  # not in make_eval_env, which also serves the short episodes of training
        return self.make_eval_env(split, seed, episodes)

    def judge(self, tracks: Trajectories) -> dict[str, Array]:
        return metrics.compute_episode_outcomes(self, tracks)

    def merit(self, figures: Mapping[str, float]) -> float:
        return figures["success"]

    def _generate_worlds(self, split: Split, seed: int, world_indices: range) -> list[World]:
        forest = self.forest
        return [forest.generate_world(split.make_rng(seed, world_index)) for world_index in world_indices]

    def _compute_pool_capacity(self) -> int:
        from jink.worlds.pool import compute_pool_capacity  # imports Numba

        [sample] = self._generate_worlds(Split.TRAIN, seed=0, world_indices=range(1))
        return compute_pool_capacity(sample, self.range_m)
