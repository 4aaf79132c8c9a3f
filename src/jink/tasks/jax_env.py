"""The base class of tasks as pure JAX functions, which composes a task's parts with autoreset."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from jink.core.arrays import Tensor
from jink.tasks.autoreset import NEEDS_RESET, Transition, apply_autoreset


class EnvState[S](NamedTuple):
    """The state of one environment, or of a batch."""

    step_count: Tensor
    """The number of steps in the current episode, or -1 if it has ended."""
    simulation: S


class TimeStep(NamedTuple):
    """The outputs of a step, in the order of Gymnasium's."""

    observation: Tensor
    reward: Tensor
    terminated: Tensor
    truncated: Tensor


class JaxEnv[S](ABC):
    """A task as pure functions. An instance is an immutable pytree, whose leaves are its worlds.

    The step after an episode's end ignores its action and returns the next episode's first observation
    (Gymnasium's next-step autoreset).
    """

    reset_sample_count: ClassVar[int]
    """The number of uniform samples that determine an episode."""

    def reset(self, key: Tensor, batch_shape: tuple[int, ...] = ()) -> tuple[EnvState[S], Tensor]:
        """Start an episode.

        Args:
            key: A JAX random key.
            batch_shape: The shape of a batch of environments; by default there is one, without a batch axis.

        Returns:
            The state, and the observation [*batch_shape, observation_size].
        """
        episode_key, noise_key = jax.random.split(key)
        simulation = self._sample_episode(episode_key, batch_shape)
        state = EnvState(jnp.zeros(batch_shape, jnp.int32), simulation)
        return state, self.observe(noise_key, simulation)

    def step(self, key: Tensor, state: EnvState[S], action: Tensor) -> tuple[EnvState[S], TimeStep]:
        """Advance by one control period.

        Args:
            key: A JAX random key, for the next episode and the sensor noise.
            state: The result of `reset` or of the previous step.
            action: An element of the task's action space for each environment.

        Returns:
            The next state, and the outputs.
        """
        episode_key, noise_key = jax.random.split(key)
        action = jnp.asarray(action)
        simulation = jax.tree.map(
            lambda initial, advanced: jnp.where(state.step_count == NEEDS_RESET, initial, advanced),
            self._sample_episode(episode_key, state.step_count.shape),
            self.step_dynamics(state.simulation, action),
        )
        step_count = state.step_count + 1
        transition = self.compute_transition(simulation, action, step_count)
        reward, terminated, truncated, step_count = apply_autoreset(step_count, transition)
        time_step = TimeStep(self.observe(noise_key, simulation), reward, terminated, truncated)
        return EnvState(step_count, simulation), time_step

    def _sample_episode(self, key: Tensor, batch_shape: tuple[int, ...]) -> S:
        return self.start_episode(
            jax.random.uniform(key, (self.reset_sample_count, *batch_shape), jnp.float32)
        )

    @abstractmethod
    def start_episode(self, samples: Tensor) -> S:
        """Return the initial state that `samples` [reset_sample_count, ...], each in [0, 1), select."""

    @abstractmethod
    def step_dynamics(self, simulation: S, action: Tensor) -> S:
        """Advance `simulation` by one control period, without autoreset."""

    @abstractmethod
    def compute_transition(self, simulation: S, action: Tensor, step_count: Tensor) -> Transition:
        """Return the reward and the end conditions of the step in which `action` led to `simulation`."""

    @abstractmethod
    def observe(self, key: Tensor, simulation: S) -> Tensor:
        """Return the sensor values [..., observation_size], with any noise sampled from `key`."""

    def observe_privileged(self, simulation: S) -> Tensor | None:
        """Return the values [..., privileged_size] that only a critic may observe, or None."""
        return None

    def has_diverged(self, simulation: S) -> Tensor:
        """Return where the latest step has ended the episode by numerical divergence."""
        return False
