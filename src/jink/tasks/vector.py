"""The base class of every task's Gymnasium vector environment."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from jink.core.array_spec import ArraySpec
from jink.core.arrays import Array, Bools, Floats, Ints
from jink.core.errors import JinkError

RENDER_MODES = ["rgb_array"]
MAX_OBSERVATION_VALUES = 2**27  # of all environments together: 512 MB a step
NO_ROWS = np.empty((0, 0), np.float32)
"""The value of an optional output array that is not requested."""

type StepResult = tuple[Floats, Floats, Bools, Bools, dict[str, Any]]


class PlannedPath(NamedTuple):
    """A global path that a vehicle follows from `step` until the next such path."""

    step: int
    points_m: Floats
    """[vertices, 2], in the world frame."""


def check_environment_count(env_count: int, observation_spec: ArraySpec) -> None:
    """Raise JinkError unless `env_count` is positive and the batched observations fit in 512 MB."""
    max_env_count = MAX_OBSERVATION_VALUES // observation_spec.size
    if not 1 <= env_count <= max_env_count:
        raise JinkError(f"there must be 1 to {max_env_count:,} environments, not {env_count}")


class TaskEnv(VectorEnv[Any, Any, Any], ABC):
    """Many copies of a task, stepped together.

    The step after an episode's end ignores its action and returns the next episode's first observation
    (Gymnasium's next-step autoreset). Every returned array is new, so the caller may keep it.
    """

    privileged_spec = ArraySpec()
    """The layout of `get_privileged_observations`."""
    has_info = False
    """Whether `reset` and `step` return a `StepInfo`, and not an empty dictionary."""
    is_info_batched = True
    """If False, the `StepInfo` describes only the first environment, without a batch axis."""
    observation_space: Any
    action_space: Any

    def __init__(
        self, env_count: int, dt_s: float, observation_spec: ArraySpec, action_space: gymnasium.Space[Any]
    ) -> None:
        check_environment_count(env_count, observation_spec)
        self.metadata = {
            "autoreset_mode": AutoresetMode.NEXT_STEP,
            "render_modes": RENDER_MODES,
            "render_fps": round(1 / dt_s),
        }
        self.single_observation_space = observation_spec.to_space()
        self.single_action_space = action_space
        self._set_env_count(env_count)
        self._rng_states: Ints = np.zeros(env_count, np.uint64)
        self._fixed_rng_states: Ints | None = None
        self._is_reset = False

    def _set_env_count(self, env_count: int) -> None:
        self.num_envs = env_count
        self.observation_space = batch_space(self.single_observation_space, env_count)
        self.action_space = batch_space(self.single_action_space, env_count)

    @property
    def privileged_size(self) -> int:
        return self.privileged_spec.size

    @property
    def divergence_count(self) -> int:
        """The number of episodes that have ended in numerical divergence."""
        return 0

    def fix_rng_states(self, rng_states: Ints) -> None:
        """Use `rng_states`, one per environment, at every reset, regardless of the reset's `seed`."""
        self._fixed_rng_states = rng_states

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats, dict[str, Any]]:
        if options:
            raise JinkError(f"reset takes no options, and was given {', '.join(options)}")
        super().reset(seed=seed)
        if self._fixed_rng_states is None:
            # The first k states are the same whatever the number of environments.
            self._rng_states[:] = self.np_random.bit_generator.random_raw(self.num_envs)
        else:
            self._rng_states[:] = self._fixed_rng_states
        self._is_reset = True
        return self._reset_all()

    def step(self, actions: Array) -> StepResult:
        return self._step_all(self._check_actions(actions))

    def step_and_reset(self, actions: Array) -> tuple[StepResult, Floats]:
        """Step with same-step autoreset: an episode that ends is replaced by the next one at once.

        Returns:
            The result of `step`, except that the observation of an episode that ended is the first one of the
            next episode; and [env_count, d], the final observations, whose other rows are undefined.
        """
        final_observations = np.empty(self.observation_space.shape, np.float32)
        return self._step_all(self._check_actions(actions), final_observations), final_observations

    def _check_actions(self, actions: Array) -> Array:
        if not self._is_reset:
            raise gymnasium.error.ResetNeeded("call reset before step")
        actions = np.asarray(actions)
        if actions.shape != self.action_space.shape:
            raise JinkError(f"actions must have the shape {self.action_space.shape}, not {actions.shape}")
        if actions.dtype.kind not in "iuf":
            raise JinkError(f"actions must be numbers, not {actions.dtype}")
        return self._convert_actions(actions)

    def _convert_actions(self, actions: Array) -> Array:
        """Validate `actions`, and convert them to the dtype and layout that `_step_all` requires."""
        actions = np.ascontiguousarray(actions, np.float32)
        if np.count_nonzero(np.isnan(actions)):
            raise JinkError(f"the action of environment {np.argwhere(np.isnan(actions))[0, 0]} is NaN")
        return actions

    def select_envs(self, indices: Ints) -> bool:
        """Keep only the environments at `indices` if the task supports it, and return whether it does."""
        return False

    def limit_scan_range(self, range_m: float) -> None:
        """Allow any value of at least `range_m` for a longer range, if that makes scans cheaper."""

    def get_goal_changes(self) -> Bools | None:
        """Return where the last step replaced the observed goal, which resets a policy, or None."""
        return None

    def get_planned_paths(self, index: int) -> list[PlannedPath]:
        """Return the paths that have been planned for environment `index` since `reset`."""
        return []

    def get_privileged_observations(self) -> Floats:
        """Return [env_count, privileged_size] values, scaled to about 1, that only a critic may observe."""
        return np.empty((self.num_envs, 0), np.float32)

    def render(self) -> tuple[Any, ...] | None:
        if not self._is_reset:
            raise gymnasium.error.ResetNeeded("call reset before render")
        return tuple(map(self.render_frame, range(self.num_envs))) if self.render_mode else None

    @abstractmethod
    def _reset_all(self) -> tuple[Floats, dict[str, Any]]:
        """Start a new episode in every environment, and return the first observations and the info."""

    @abstractmethod
    def _step_all(self, actions: Array, final_observations: Floats = NO_ROWS) -> StepResult:
        """Step with validated actions. If `final_observations` has rows, do so as in `step_and_reset`."""

    @abstractmethod
    def get_true_state(self) -> Floats:
        """Return the ground-truth state [env_count, Task.state_spec.size], for metrics and replays."""

    def get_world(self, index: int) -> Any:
        """Return the static world of environment `index`, or None for a task without worlds."""
        return None

    def get_moving_obstacles(self) -> Floats:
        """Return [env_count, slots, 5]: x, y, radius, vx and vy in SI units, or zeros in an empty slot."""
        return np.empty((self.num_envs, 0, 5), np.float32)

    def render_frame(self, index: int) -> Array:
        """Draw environment `index` as an RGB array."""
        raise JinkError("this task cannot be rendered as an image")
