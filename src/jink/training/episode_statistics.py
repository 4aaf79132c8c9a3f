"""Measures the return and the length of training episodes, whatever the learner."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from jink.core.arrays import Array, Floats

MEAN_NAMES = ("training_return", "training_episode_length")


class EpisodeStatistics(VectorWrapper):
    """Records the latest finished episode of each environment, under next-step autoreset.

    Each environment has the same weight in the means. A mean over the episodes that ended in a window
    would count short episodes more often, and be undefined for a window in which none ends.
    """

    latest_episodes: Floats
    """[2, num_envs]: the return and the step count, which are NaN until an episode has finished."""

    def __init__(self, env: VectorEnv[Any, Any, Any], on_step: Callable[[], None]) -> None:
        """Wrap `env`, and call `on_step` after each of its steps."""
        super().__init__(env)
        self.latest_episodes = np.full((2, env.num_envs), np.nan, np.float32)
        self._on_step = on_step
        self._returns = np.zeros(env.num_envs, np.float32)
        self._start_steps = np.zeros(env.num_envs, np.int64)
        self._steps_since_reset = 0

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Reset every environment. An episode that has run since the previous reset counts as truncated."""
        if self._steps_since_reset:
            self._finish_episodes(np.flatnonzero(self._start_steps == 0))
        self._returns[:] = 0
        self._start_steps[:] = 0
        self._steps_since_reset = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: Array) -> tuple[Any, ...]:
        """Step the environments, and record the episodes that end."""
        result = self.env.step(actions)
        _, rewards, terminated, truncated, _ = result
        self._steps_since_reset += 1
        self._returns += rewards
        (env_indices,) = (terminated | truncated).nonzero()
        if env_indices.size:
            self._finish_episodes(env_indices)
        self._on_step()
        return result

    def compute_means(self) -> dict[str, float]:
        """Return the mean undiscounted return and step count, or NaN if no episode has finished."""
        rows = self.latest_episodes[:, ~np.isnan(self.latest_episodes[1])]
        return {
            name: float(row.mean()) if row.size else math.nan
            for name, row in zip(MEAN_NAMES, rows, strict=True)
        }

    def _finish_episodes(self, env_indices: Array) -> None:
        returns, lengths = self.latest_episodes
        returns[env_indices] = self._returns[env_indices]
        lengths[env_indices] = self._steps_since_reset - self._start_steps[env_indices]
        self._returns[env_indices] = 0
        self._start_steps[env_indices] = self._steps_since_reset + 1  # the next step only resets
