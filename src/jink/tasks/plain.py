"""A task that is written in NumPy, as three functions of its state. See `examples/custom_task.py`."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from jink.backends.jit import kernel
from jink.backends.random import sample_uniform
from jink.core.array_spec import ArrayField, ArraySpec
from jink.core.arrays import Array, Bools, Floats, Ints
from jink.core.errors import JinkError
from jink.tasks.autoreset import NEEDS_RESET, Transition, apply_autoreset
from jink.tasks.info import HEADER, InfoDecoder, InfoLayout, StepInfo
from jink.tasks.task import Split, Task
from jink.tasks.vector import NO_ROWS, StepResult, TaskEnv

type UniformSampler = Callable[[float, float], Floats]
"""`uniform(low, high)` returns a number for each robot, from a per-robot random stream."""
type Rows = Sequence[Floats] | Floats
"""[quantities, robots], so that `x_m, speed_m_s = state` unpacks them."""


class PlainTask(Task):
    """The base class of a task in NumPy. Each method handles all robots at once."""

    truth_names: ClassVar[tuple[str, ...]]
    """The name of each row of the state."""
    readings: ClassVar[Mapping[str, float]]
    """The name of each observation, and the magnitude to which it is clipped."""
    actions: ClassVar[Mapping[str, float]]
    """The name of each action, and the magnitude to which it is clipped."""

    episode_s: float
    """Time limit of an episode."""

    @abstractmethod
    def begin(self, uniform: UniformSampler) -> Rows:
        """Sample the initial state of an episode."""

    @abstractmethod
    def advance(self, state: Floats, actions: Floats) -> tuple[Rows, Floats, Bools]:
        """Return the state `dt_s` later, the rewards, and whether each episode has terminated."""

    @abstractmethod
    def read(self, state: Floats, uniform: UniformSampler) -> Rows:
        """Return the observations of `state`."""

    @property
    def max_steps(self) -> int:
        return round(self.episode_s / self.dt_s)

    @property
    def state_spec(self) -> ArraySpec:
        return ArraySpec(*map(ArrayField, self.truth_names))

    @property
    def observation_spec(self) -> ArraySpec:
        return _make_symmetric_spec(self.readings)

    @property
    def action_spec(self) -> ArraySpec:
        return _make_symmetric_spec(self.actions)

    def make_train_env(self, env_count: int, seed: int = 0, threads: int | None = None) -> PlainEnv:
        return PlainEnv(self, env_count)

    def make_eval_env(self, split: Split, seed: int, episodes: range) -> PlainEnv:
        env = PlainEnv(self, len(episodes))
        env.fix_rng_states(split.make_rng_states(seed, episodes))
        return env


def _make_symmetric_spec(limits: Mapping[str, float]) -> ArraySpec:
    return ArraySpec(*(ArrayField(name, low=-limit, high=limit) for name, limit in limits.items()))


class PlainEnv(TaskEnv):
    """The vector environment of a `PlainTask`."""

    def __init__(self, task: PlainTask, env_count: int) -> None:
        self._task = task
        self._observation_spec = task.observation_spec
        self._action_spec = task.action_spec
        super().__init__(env_count, task.dt_s, self._observation_spec, self._action_spec.to_space())
        self._state = np.zeros((task.state_spec.size, env_count))
        self._step_counts = np.full(env_count, NEEDS_RESET)
        layout = InfoLayout(task.state_spec, self._action_spec.size, outcomes=(), reward_terms=("task",))
        self._info_decoder = InfoDecoder(layout)

    def _reset_all(self) -> tuple[Floats, dict[str, Any]]:
        self._reset_episodes(np.arange(self.num_envs))
        self._step_counts[:] = 0
        return self._read_observations(np.arange(self.num_envs)), self._make_info(0, 0, 0, 0, 0)

    def _step_all(self, actions: Array, final_observations: Floats = NO_ROWS) -> StepResult:
        clipped_actions = actions.clip(self._action_spec.low, self._action_spec.high)
        rows, rewards, terminated = self._task.advance(self._state, clipped_actions.T)
        self._state[:] = self._check_row_count("advance", rows, "truth_names")
        for name, values in [("rewards", rewards), ("terminated", terminated)]:
            if np.shape(values) not in [(), (self.num_envs,)]:
                raise JinkError(
                    f"{self._task.name}: advance must return {name} with the shape ({self.num_envs},), "
                    f"not {np.shape(values)}"
                )
        self._reset_episodes(np.flatnonzero(self._step_counts == NEEDS_RESET))
        step_counts = self._step_counts + 1
        transition = Transition(rewards, terminated, step_counts >= self._task.max_steps)
        rewards, terminated, truncated, self._step_counts = apply_autoreset(step_counts, transition)
        if not np.isfinite(rewards).all():
            index = np.argmin(np.isfinite(rewards))
            raise JinkError(
                f"{self._task.name}: advance returned the reward {rewards[index]} for robot {index}, "
                f"at step {step_counts[index]} of its episode; rewards must be finite"
            )
        info = self._make_info(step_counts, rewards, terminated, truncated, actions.T)
        observations = self._read_observations(np.arange(self.num_envs))
        if len(final_observations) and len(ended_indices := np.flatnonzero(terminated | truncated)):
            final_observations[ended_indices] = observations[ended_indices]
            self._reset_episodes(ended_indices)
            self._step_counts[ended_indices] = 0
            observations[ended_indices] = self._read_observations(ended_indices)
        return observations, rewards.astype(np.float32), terminated, truncated, info

    def _make_info(
        self,
        step_counts: ArrayLike,
        rewards: ArrayLike,
        terminated: ArrayLike,
        truncated: ArrayLike,
        actions: ArrayLike,
    ) -> dict[str, Any]:
        if not self.has_info:
            return {}
        layout = self._info_decoder.layout
        array = np.empty((layout.row_count, self.num_envs), np.float32)
        array[HEADER.step_count] = step_counts
        array[HEADER.reward] = rewards
        array[HEADER.terminated] = terminated
        array[HEADER.truncated] = truncated
        layout.get_rows(array, "task")[:] = rewards
        layout.get_rows(array, "state")[:] = self._state
        layout.get_rows(array, "action")[:] = actions
        return StepInfo(_source=(self._info_decoder, array, slice(None) if self.is_info_batched else 0))

    def _reset_episodes(self, indices: Ints) -> None:
        if len(indices):
            rows = self._task.begin(self._make_sampler(indices))
            self._state[:, indices] = self._check_row_count("begin", rows, "truth_names")

    def _check_row_count(self, method_name: str, rows: Rows, member_name: str) -> Rows:
        """Return `rows`, or raise JinkError unless it has one row for each entry of the task's member."""
        if len(rows) != (expected_count := len(getattr(self._task, member_name))):
            raise JinkError(
                f"{self._task.name}: {method_name} must return one row for each of the {expected_count} "
                f"entries of {member_name}, not {len(rows)} rows"
            )
        return rows

    def _read_observations(self, indices: Ints) -> Floats:
        rows = self._task.read(self._state.take(indices, axis=1), self._make_sampler(indices))
        self._check_row_count("read", rows, "readings")
        return np.array(rows, np.float32).T.clip(self._observation_spec.low, self._observation_spec.high)

    def _make_sampler(self, indices: Ints) -> UniformSampler:
        def sample_between(low: float, high: float) -> Floats:
            fractions = np.empty(len(indices))
            _fill_uniform(self._rng_states, indices, fractions)
            return low + (high - low) * fractions

        return sample_between

    def get_true_state(self) -> Floats:
        return self._state.T.copy()


@kernel
def _fill_uniform(rng_states: Ints, indices: Ints, out: Floats) -> None:
    for position in range(len(indices)):
        out[position] = sample_uniform(rng_states, indices[position])
