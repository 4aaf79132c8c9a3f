"""The registered drive task. Its methods import the compiled modules, so that settings load without Numba."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from jink.core.arrays import Array
from jink.tasks import ground_metrics
from jink.tasks.drive.config import DriveConfig
from jink.tasks.drive.metrics import compute_episode_metrics, compute_selection_score
from jink.tasks.moving.metrics import compute_contact_outcomes
from jink.tasks.task import Split, Trajectories
from jink.worlds.registry import get_world_name

if TYPE_CHECKING:
    from jink.tasks.drive.env import DriveEnv


class Drive(DriveConfig):
    """Drive a car with a LIDAR through an obstacle field without a collision.

    | part | definition |
    |---|---|
    | observation | `beams` ranges in meters, from right to left; `range_m` for a beam that hits nothing |
    | action | 0 turns left, 1 goes straight and 2 turns right |
    | reward | -1 for a collision, `straight_reward` for any other straight step, and otherwise 0 |
    | start | a uniform pose in a new world, with clearance `start_gap_m` and no range below `start_view_m` |
    | end | terminated by a collision, also between two steps; truncated after `episode_s` |
    """

    name: ClassVar = "drive"
    is_termination_failure: ClassVar = True
    base_figures: ClassVar = ground_metrics.METRICS
    base_failure_causes: ClassVar = ground_metrics.FAILURE_CAUSES

    def get_max_batch_size(self) -> int:
        from jink.tasks.drive.pool import compute_max_world_count

        return min(super().get_max_batch_size(), compute_max_world_count(self))

    def describe_episodes(self) -> str:
        return f"episodes in the {get_world_name(self.world)} world"

    def make_train_env(self, env_count: int, seed: int = 0, threads: int | None = None) -> DriveEnv:
        from jink.tasks.drive.env import DriveEnv
        from jink.tasks.drive.pool import build_train_pool

        return DriveEnv(self, build_train_pool(self, seed), env_count, threads)

    def make_eval_env(self, split: Split, seed: int, episodes: range) -> DriveEnv:
        from jink.tasks.drive.env import DriveEnv
        from jink.tasks.drive.pool import build_eval_pool

        env = DriveEnv(self, build_eval_pool(self, split, seed, episodes), len(episodes), threads=1)
        env.fix_rng_states(split.make_rng_states(seed, episodes))
        return env

    def judge(self, tracks: Trajectories) -> dict[str, Array]:
        world = self.world.generate_world(Split.TEST.make_rng(0, 0))
        outcomes = compute_episode_metrics(tracks, self.dt_s, self.speed_m_s, world)
        return outcomes | compute_contact_outcomes(tracks, self.state_spec)

    def get_primary_metric_warning(self, metrics: Mapping[str, float]) -> str | None:
        return ground_metrics.get_primary_metric_warning(metrics)

    def merit(self, figures: Mapping[str, float]) -> float:
        return compute_selection_score(figures)
