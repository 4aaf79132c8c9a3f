"""Steps a Gymnasium vector environment in any autoreset mode."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from jink.core.arrays import Array, Bools, Floats
from jink.learners.observations import (
    Observations,
    copy_observations,
    group_observations,
    parse_observation_space,
)


class StepResult(NamedTuple):
    """The reward and the episode flags of one step, each [num_envs]."""

    rewards: Floats
    terminated: Bools
    truncated: Bools
    valid_mask: Bools
    """False where the environment ignored the action and reset instead."""


class EnvRunner:
    """Gives every autoreset mode one interface, and rescales normalized actions to the action space."""

    observations: Observations
    """The observations from which to select the next actions."""
    final_observations: Observations
    """The successors of the last actions. It is `observations`, unless the step also reset an episode."""
    reset_mask: Bools
    """True where `observations` are the first of an episode."""
    compute_teacher_actions: Callable[[Floats], Floats] | None
    """The environment's map from privileged observations to normalized actions, if it has a teacher."""

    def __init__(self, env: VectorEnv[Any, Any, Any], seed: int | None) -> None:
        """Wrap `env` and reset it with `seed`."""
        self._env = env
        self.num_envs = env.num_envs
        self.observation_spec = parse_observation_space(env.single_observation_space)
        self.action_space: Any = env.single_action_space
        self.compute_teacher_actions = getattr(env.unwrapped, "compute_teacher_actions", None)
        self._autoreset_mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._actor_dtype = np.float32 if isinstance(self.observation_spec.actor_space, spaces.Box) else None
        is_continuous = isinstance(self.action_space, spaces.Box)
        self._needs_rescaling = is_continuous and self.action_space != spaces.Box(
            -1, 1, self.action_space.shape
        )
        self.reset(seed)

    def reset(self, seed: int | None = None) -> None:
        """Start a new episode in every environment, and reseed the environments unless `seed` is None."""
        self.observations = self._reset_envs(seed=seed)
        self.final_observations = self.observations
        self.reset_mask = np.ones(self.num_envs, bool)
        self._valid_mask = np.ones(self.num_envs, bool)

    def step(self, actions: Array) -> StepResult:
        """Step every environment, and update `observations` and `final_observations`.

        Args:
            actions: Indices from 0 if the action space is discrete, and otherwise values in [-1, 1].

        Returns:
            The rewards and the episode flags.
        """
        batch, rewards, terminated, truncated, info = self._env.step(self._denormalize_actions(actions))
        result = StepResult(np.asarray(rewards, np.float32), terminated, truncated, self._valid_mask)
        done = terminated | truncated
        self.observations = group_observations(batch, self.num_envs, self._actor_dtype)
        self.final_observations = self.observations
        self.reset_mask = done
        if self._autoreset_mode is AutoresetMode.NEXT_STEP:
            self.reset_mask = ~self._valid_mask
            self._valid_mask = ~done
        elif done.any():
            self.final_observations = copy_observations(self.observations)
            if self._autoreset_mode is AutoresetMode.SAME_STEP:
                for env_index in np.flatnonzero(done).tolist():
                    self._set_final_observation(env_index, info["final_obs"][env_index])
            else:
                self.observations = self._reset_envs(options={"reset_mask": done})
        return result

    def _reset_envs(self, **reset_arguments: Any) -> Observations:
        batch, _ = self._env.reset(**reset_arguments)
        return group_observations(batch, self.num_envs, self._actor_dtype)

    def _set_final_observation(self, env_index: int, observation: Any) -> None:
        sources: Any = group_observations(observation, batch_size=1)
        for destination, source in zip(self.final_observations, sources, strict=True):
            if destination is not None:
                destination[env_index] = np.ravel(source)

    def _denormalize_actions(self, actions: Array) -> Array:
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            return actions + space.start if space.start else actions
        actions = actions.clip(-1, 1).reshape(self.num_envs, *space.shape)
        return space.low + (actions + 1) / 2 * (space.high - space.low) if self._needs_rescaling else actions
