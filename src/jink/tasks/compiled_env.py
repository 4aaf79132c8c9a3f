"""The vector environment of a task whose simulation is compiled with Numba."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from jink.backends.parallel import WorkStealingPool
from jink.core.arrays import Array, Floats, Ints
from jink.tasks.autoreset import NEEDS_RESET
from jink.tasks.info import InfoBuffers, InfoDecoder
from jink.tasks.simulation import Episodes, Simulation
from jink.tasks.task import Task
from jink.tasks.vector import NO_ROWS, StepResult, TaskEnv


class CompiledEnv[S: Simulation](TaskEnv):
    """Runs a `Simulation` on a pool of threads."""

    _observations: Floats
    """The result of the latest step, for rendering."""

    def __init__(
        self,
        task: Task,
        env_count: int,
        create_simulation: Callable[[], S],
        step_kernel: Callable[..., None],
        *,
        info_decoder: InfoDecoder,
        step_cost_s: float,
        threads: int | None,
    ) -> None:
        """Create `env_count` environments.

        Args:
            task: The task, for its period and its specs.
            env_count: The number of environments.
            create_simulation: Allocates the simulation. It is called once `env_count` has been validated.
            step_kernel: A kernel that passes its arguments on to `step_environments`.
            info_decoder: Decodes the array that the simulation's `write_info` fills.
            step_cost_s: A rough CPU time for one step of one environment, which sizes the threads' chunks.
            threads: The maximum number of threads; by default one for each core.

        Raises:
            JinkError: If `env_count` is below 1, or the observations would take over 512 MB.
        """
        action_space: gymnasium.Space[Any] = task.action_spec.to_space()
        if task.discrete_action_count:
            action_space = gymnasium.spaces.Discrete(task.discrete_action_count)
        super().__init__(env_count, task.dt_s, task.observation_spec, action_space)
        self.simulation = create_simulation()
        self._step_kernel = step_kernel
        self._info_decoder = info_decoder
        self._episodes = Episodes(np.zeros(env_count, np.int32), self._rng_states)
        self._thread_pool = WorkStealingPool(env_count, step_cost_s, threads)

    def _reset_all(self) -> tuple[Floats, dict[str, Any]]:
        self._create_info_buffers()
        self._episodes.step_counts[:] = NEEDS_RESET
        observations, *_, info = self._step_all(np.zeros(self.action_space.shape, self.action_space.dtype))
        return observations, info

    def _step_all(self, actions: Array, final_observations: Floats = NO_ROWS) -> StepResult:
        env_count = self.num_envs
        self._observations = observations = np.empty(self.observation_space.shape, np.float32)
        rewards = np.empty(env_count, np.float32)
        terminated = np.empty(env_count, bool)
        truncated = np.empty(env_count, bool)
        info, info_array = self._info_buffers.acquire_pair() if self.has_info else ({}, NO_ROWS)
        outputs = (observations, rewards, terminated, truncated, info_array, final_observations)
        self._thread_pool.run(self._step_kernel, self.simulation, self._episodes, actions, outputs)
        return observations, rewards, terminated, truncated, info

    def _replace_simulation(self, simulation: S, indices: Ints) -> None:
        """Continue on one thread with a simulation that holds only the environments at `indices`."""
        self.simulation = simulation
        self._episodes = Episodes._make(array[indices] for array in self._episodes)
        self._rng_states = self._episodes.rng_states
        self._thread_pool.close()
        self._thread_pool = WorkStealingPool(len(indices), item_cost_s=0)
        self._set_env_count(len(indices))
        self._create_info_buffers()

    def _create_info_buffers(self) -> None:
        self._info_buffers = InfoBuffers(self._info_decoder, self.num_envs, self.is_info_batched)

    def close_extras(self, **_: Any) -> None:
        self._thread_pool.close()
