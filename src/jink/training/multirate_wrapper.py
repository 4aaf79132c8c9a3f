"""Presents a task's environment to a learner at the decision rate of a `MultirateAdapter`."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from jink.core.arrays import Array, Bools
from jink.learners.observations import ACTOR_KEY, PRIVILEGED_KEY
from jink.policies.adapters.adapter import Adapter
from jink.policies.adapters.multirate import MultirateAdapter
from jink.tasks.vector import TaskEnv
from jink.training.adapter_wrapper import AdapterWrapper


class MultirateWrapper(AdapterWrapper):
    """One step holds the model's action for `decision_interval` control periods, and sums their rewards.

    All environments decide in the same period. An episode that ends within a step returns the observation
    of the previous decision as its final one. The next episode starts at once, with a model action of 0 until
    the end of the following step, which the learner discards as an autoreset.
    """

    _adapter: MultirateAdapter
    period_env: VectorEnv[Any, Any, Any]
    """The environment that advances one control period: `env`, or a wrapper that replaces its rewards."""

    def __init__(self, env: TaskEnv, adapter: MultirateAdapter, include_privileged: bool = False) -> None:
        """Wrap `env`. The arguments are those of `AdapterWrapper`."""
        super().__init__(env, adapter, include_privileged)
        self.period_env = env
        (self._initial_state,) = adapter.create_initial_state(1)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Reset the environments and the adapter's state, and return the observations and the info."""
        self.raw_observations, info = self.period_env.reset(seed=seed, options=options)
        self._done_mask = np.zeros(self.num_envs, bool)
        self._needs_reset: Bools = np.zeros(self.num_envs, bool)
        state = self._adapter.create_initial_state(self.num_envs)
        inner_state = state[:, : self._adapter.inner_state_size]
        inner_state[:] = self._adapter.update_estimate(np, inner_state, self.raw_observations)
        self._observations = self._compute_observations(state)
        return self._observations, info

    def step(self, actions: Array) -> tuple[Any, ...]:
        """Advance to the next decision, and return Gymnasium's five results."""
        adapter = self._adapter
        state = self._adapter_state
        inner_size = adapter.inner_state_size
        inner_state = np.ascontiguousarray(state[:, :inner_size])
        is_running = ~self._done_mask
        actions = np.where(is_running[:, None], actions, 0).astype(np.float32)
        rewards = np.zeros(self.num_envs, np.float32)
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        for _ in range(adapter.decision_interval):
            inner_state, task_actions = adapter.compute_actions(np, inner_state, actions)
            self.raw_observations, period_rewards, is_terminal, is_truncated, info = self.period_env.step(
                task_actions
            )
            if self._needs_reset.any():
                state[self._needs_reset] = self._initial_state
                inner_state[self._needs_reset] = self._initial_state[:inner_size]
                actions[self._needs_reset] = 0
            inner_state = adapter.update_estimate(np, inner_state, self.raw_observations)
            self._needs_reset = is_terminal | is_truncated
            rewards += is_running * period_rewards
            terminated |= is_running & is_terminal
            truncated |= is_running & is_truncated
            is_running &= ~self._needs_reset
        state[:, :inner_size] = inner_state
        self.termination_count += int(np.count_nonzero(terminated))
        self._done_mask = terminated | truncated
        self._observations = self._hold_final_observations(self._compute_observations(state))
        return self._observations, rewards, terminated, truncated, info

    def _hold_final_observations(self, observations: Any) -> Any:
        """Overwrite the rows of the episodes that have ended with those of the previous decision."""
        if self._has_privileged:
            for key in (ACTOR_KEY, PRIVILEGED_KEY):
                observations[key][self._done_mask] = self._observations[key][self._done_mask]
        else:
            observations[self._done_mask] = self._observations[self._done_mask]
        return observations


def wrap_with_adapter(env: TaskEnv, adapter: Adapter, include_privileged: bool = False) -> AdapterWrapper:
    """Return the wrapper of `env` that suits `adapter`. The arguments are those of `AdapterWrapper`."""
    if isinstance(adapter, MultirateAdapter):
        return MultirateWrapper(env, adapter, include_privileged)
    return AdapterWrapper(env, adapter, include_privileged)
