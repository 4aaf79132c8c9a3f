"""The registered fly3d task."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from jink.core.arrays import Array
from jink.core.ranges import format_range
from jink.tasks.fly3d import metrics
from jink.tasks.fly3d.config import Fly3dConfig
from jink.tasks.task import Split, Trajectories
from jink.worlds.three_d.registry import get_world_name_3d

if TYPE_CHECKING:
    from jink.tasks.fly3d.env import Fly3dEnv

_MAX_BATCH_PIXEL_COUNT = 2**20
_MAX_BATCH_SOLID_COUNT = 500_000


class Fly3d(Fly3dConfig):
    """Fly to a goal through 3D clutter within a speed limit, with a depth camera, and hover there.

    | part | |
    |---|---|
    | observation | gyro (3, rad/s), accelerometer (3, m/s²), flow (2, m/s), goal in the body frame (3, m), |
    |             | speed limit (m/s), then each pixel's depth (m), row by row from the top left |
    | action | rotor speeds from -1 (stopped) to 1 (maximum): front right, back right, back left, front left |
    | reward | progress and arrival; penalties for stagnation, proximity, sideslip, speeding and a crash |
    | start | a level hover at the world's start |
    | end | terminated by a crash, also between two steps, or at the goal; truncated at the time limit |
    """

    name: ClassVar = "fly3d"
    figures: ClassVar = metrics.METRICS
    failure_causes: ClassVar = metrics.FAILURE_CAUSES
    training_only_settings: ClassVar = ("pool", "progress", "crash_cost", "proximity_cost_per_s")
    baseline: ClassVar = "fly3d-planner"
    compatibility_keys: ClassVar = (
        "camera.rows",
        "camera.columns",
        "camera.fov_deg",
        "camera.range_m",
        "dt_s",
    )

    def describe_episodes(self) -> str:
        limits = format_range(self.speed_limit_m_s)
        return f"flights in the {get_world_name_3d(self.world)} world at a limit of {limits} m/s"

    def get_max_batch_size(self) -> int:
        sample = self.world.generate_world(Split.TRAIN.make_rng(seed=0, world_index=0))
        return min(
            super().get_max_batch_size(),
            _MAX_BATCH_PIXEL_COUNT // self.camera.pixel_count,
            _MAX_BATCH_SOLID_COUNT // max(len(sample.solids), 1),
        )

    def make_train_env(self, env_count: int, seed: int = 0, threads: int | None = None) -> Fly3dEnv:
        from jink.tasks.fly3d.env import Fly3dEnv  # imports Numba
        from jink.tasks.fly3d.pool import build_fly3d_pool

        rngs = (Split.TRAIN.make_rng(seed, world_index) for world_index in range(self.pool))
        return Fly3dEnv(self, build_fly3d_pool(self, rngs, is_assigned=False), env_count, threads)

    def make_eval_env(self, split: Split, seed: int, episodes: range) -> Fly3dEnv:
        from jink.tasks.fly3d.env import Fly3dEnv  # imports Numba
        from jink.tasks.fly3d.pool import build_fly3d_pool

        rngs = (split.make_rng(seed, episode) for episode in episodes)
        env = Fly3dEnv(self, build_fly3d_pool(self, rngs, is_assigned=True), len(episodes), thread_count=1)
        env.fix_rng_states(split.make_rng_states(seed, episodes))
        return env

    def judge(self, tracks: Trajectories) -> dict[str, Array]:
        return metrics.compute_episode_outcomes(self, tracks)

    def get_primary_metric_warning(self, metrics: Mapping[str, float]) -> str | None:
        if getattr(self.world, "sealed", 0) == 1 and not (self.goal or self.waypoints):
            return "The goal of a sealed hall is unreachable, so only the crash rate counts."
        return None

    def merit(self, figures: Mapping[str, float]) -> float:
        return figures["success"] - figures["crashed"]
