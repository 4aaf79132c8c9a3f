"""Gymnasium environments whose worlds are determined by the seed of `reset`."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from jink.core.arrays import Array, Floats
from jink.tasks.task import Split, Task
from jink.tasks.vector import StepResult, TaskEnv, check_environment_count

# World k of a pool is generated from the 32-bit words of (split, seed, k). A run's seed has one word. A
# seed from this value up has two, the second of which exceeds every k, so it shares no world with a run.
_MIN_WORLD_SEED = 2**63


class SeededWorldsEnv(VectorEnv[Any, Any, Any]):
    """A vector environment that builds a new pool of worlds when `reset` is given a new seed.

    Undefined attributes, such as `get_true_state`, are delegated to the current `TaskEnv`.
    """

    has_info = False
    is_info_batched = True
    """Both are as in `TaskEnv`. A change applies from the next reset."""

    def __init__(self, task: Task, env_count: int, thread_count: int | None, render_mode: str | None) -> None:
        self._task = task
        self._thread_count = thread_count
        self._world_seed: int | None = None
        self._pool_world_seed: int | None = None
        self._pool_env: TaskEnv | None = None
        self._env = self._build_first_episode(_MIN_WORLD_SEED)  # validates the world and defines the spaces
        check_environment_count(env_count, task.observation_spec)
        self.num_envs = env_count
        self.render_mode = render_mode
        self.metadata = self._env.metadata
        self.single_observation_space = self._env.single_observation_space
        self.single_action_space = self._env.single_action_space
        self.observation_space = batch_space(self.single_observation_space, env_count)
        self.action_space = batch_space(self.single_action_space, env_count)

    def __getattr__(self, name: str) -> Any:
        if name == "_env":  # absent while an instance is copied or unpickled
            raise AttributeError(name)
        return getattr(self._env, name)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats, dict[str, Any]]:
        """Start new episodes, in the worlds of `seed` if it is given and in the current worlds otherwise."""
        super().reset(seed=seed)
        if seed is not None or self._world_seed is None:
            self._world_seed = _MIN_WORLD_SEED + int(
                self.np_random.integers(_MIN_WORLD_SEED, dtype=np.uint64)
            )
        self._env = self._select_env(self._world_seed, is_seeded=seed is not None)
        self._env.np_random = self.np_random
        self._env.render_mode = self.render_mode
        self._env.has_info = self.has_info
        self._env.is_info_batched = self.is_info_batched
        return self._env.reset(options=options)

    def _select_env(self, world_seed: int, is_seeded: bool) -> TaskEnv:
        """Return the environment that runs the episodes after this reset."""
        return self._build_pool(world_seed)

    def _build_pool(self, world_seed: int) -> TaskEnv:
        """Return the environment with the full pool of `world_seed`, cached for the latest seed."""
        if self._pool_env is None or world_seed != self._pool_world_seed:
            self.close_extras()
            self._pool_env = self._task.make_train_env(self.num_envs, world_seed, self._thread_count)
            self._pool_world_seed = world_seed
        return self._pool_env

    def _build_first_episode(self, world_seed: int) -> TaskEnv:
        """Return one environment with only the first world of the pool of `world_seed`."""
        return self._task.make_eval_env(Split.TRAIN, world_seed, range(1))

    def step(self, actions: Array) -> StepResult:
        return self._env.step(actions)

    def render(self) -> tuple[Any, ...] | None:
        return self._env.render()

    def close_extras(self, **_: Any) -> None:
        if self._pool_env is not None:
            self._pool_env.close()


class SeededEpisodeEnv(SeededWorldsEnv):
    """The variant for one environment that is reset after every episode, where a new seed must be cheap.

    A seeded reset builds only the first world of its pool, and the next unseeded reset builds the others.
    The first reset of all builds the whole pool, so that a program that seeds once never stalls later.
    """

    def _select_env(self, world_seed: int, is_seeded: bool) -> TaskEnv:
        if not is_seeded:
            return self._build_pool(world_seed)
        if self._pool_env is None:
            self._build_pool(world_seed)
        return self._build_first_episode(world_seed)
