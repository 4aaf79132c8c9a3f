"""A JAX task as a learner sees it: behind the adapter, and with the statistics of its episodes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jink.core.arrays import Tensor
from jink.learners.env_runner import StepResult
from jink.learners.observations import Observations
from jink.policies.adapters.adapter import Adapter
from jink.tasks.autoreset import NEEDS_RESET
from jink.tasks.jax_env import EnvState, JaxEnv


class AdaptedState(NamedTuple):
    """The state of the task, the adapter and the statistics. Each array has an entry for each environment."""

    task_state: EnvState[Any]
    adapter_state: Tensor
    returns: Tensor
    """The sum of the current episode's rewards."""
    latest_episodes: Tensor
    """As in `EpisodeStatistics`."""
    termination_counts: Tensor
    divergence_counts: Tensor


class AdaptedEnv(NamedTuple):
    """The pure counterpart of `AdapterWrapper`, `EpisodeStatistics` and `EnvRunner`."""

    env: JaxEnv[Any]
    adapter: Adapter
    includes_privileged: bool

    def create_state(self, env_count: int) -> AdaptedState:
        """Return a state in NumPy arrays, from which the first step resets every environment."""
        task_shapes, _ = jax.eval_shape(lambda env: env.reset(jax.random.key(0), (env_count,)), self.env)
        return AdaptedState(
            task_state=create_zeros(task_shapes)._replace(
                step_count=np.full(env_count, NEEDS_RESET, np.int32)
            ),
            adapter_state=self.adapter.create_initial_state(env_count),
            returns=np.zeros(env_count, np.float32),
            latest_episodes=np.full((2, env_count), np.nan, np.float32),
            termination_counts=np.zeros(env_count, np.int32),
            divergence_counts=np.zeros(env_count, np.int32),
        )

    def step(
        self, key: Tensor, state: AdaptedState, actions: Tensor
    ) -> tuple[AdaptedState, Observations, StepResult]:
        """Step with the model's `actions`, which are indices or are clipped to [-1, 1]."""
        adapter = self.adapter
        valid_mask = state.task_state.step_count != NEEDS_RESET
        if jnp.issubdtype(actions.dtype, jnp.floating):
            actions = actions.clip(-1, 1)
        adapter_state, task_actions = adapter.compute_actions(jnp, state.adapter_state, actions)
        task_state, (raw_observations, rewards, terminated, truncated) = self.env.step(
            key, state.task_state, task_actions
        )
        adapter_state = jnp.where(valid_mask[:, None], adapter_state, adapter.create_initial_state(1))
        with jax.default_matmul_precision("highest"):  # a GPU would round the observations to 10 bits
            adapter_state, features = adapter.compute_features(jnp, adapter_state, raw_observations)
        privileged = self.env.observe_privileged(task_state.simulation) if self.includes_privileged else None

        returns = valid_mask * state.returns + rewards
        episodes = jnp.stack([returns, (state.task_state.step_count + 1).astype(jnp.float32)])
        next_state = AdaptedState(
            task_state=task_state,
            adapter_state=adapter_state,
            returns=returns,
            latest_episodes=jnp.where(terminated | truncated, episodes, state.latest_episodes),
            termination_counts=state.termination_counts + terminated,
            divergence_counts=state.divergence_counts + self.env.has_diverged(task_state.simulation),
        )
        return (
            next_state,
            Observations(features, privileged),
            StepResult(rewards, terminated, truncated, valid_mask),
        )


def create_zeros[T](shapes: T) -> T:
    """Return NumPy zeros for a result of `jax.eval_shape`, which needs no compilation."""
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
