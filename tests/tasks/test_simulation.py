"""The shared step loop and autoreset, on a task whose every output is known."""

from typing import NamedTuple

import numba
import numpy as np

from jink.backends.parallel import WorkStealingPool
from jink.tasks.autoreset import NEEDS_RESET, Transition
from jink.tasks.simulation import Episodes, step_environments


class Accumulator(NamedTuple):
    """Sums its actions, terminates at a sum of 5 and times out after 3 steps."""

    sums: np.ndarray

    def step_dynamics(self, actions, start, env_count):
        for index in range(start, start + env_count):
            self.sums[index] += actions[index]

    def reset_episode(self, rng_states, index):
        self.sums[index] = 0

    def compute_transition(self, actions, step_count, index):
        return Transition(actions[index], self.sums[index] >= 5, step_count >= 3)

    def write_observation(self, rng_states, step_count, observation, index):
        observation[0] = self.sums[index]

    def write_info(self, info, start, env_count):
        pass


@numba.njit(nogil=True)
def step_accumulators(simulation, episodes, actions, outputs, queue):
    step_environments(simulation, episodes, actions, outputs, queue)


def test_step_after_episode_end_resets_and_ignores_action():
    env_count = 35
    actions = np.resize([1.0, 2.0, 3.0], env_count)
    simulation = Accumulator(np.zeros(env_count))
    episodes = Episodes(np.full(env_count, NEEDS_RESET), np.zeros(env_count, np.uint64))
    outputs = (
        np.empty((env_count, 1)),
        np.empty(env_count),
        np.empty(env_count, bool),
        np.empty(env_count, bool),
        np.empty((0, 0), np.float32),  # no info
        np.empty((0, 1)),  # no final observations, so autoreset happens in the next step
    )
    thread_pool = WorkStealingPool(env_count, item_cost_s=1e-4, threads=2)
    steps = []
    for _ in range(5):
        thread_pool.run(step_accumulators, simulation, episodes, actions, outputs)
        steps.append(np.column_stack(outputs[:4]))
    # For each action, the observation, reward, `terminated` and `truncated` of each step.
    expected = np.array([
        [(0, 0, 0, 0), (1, 1, 0, 0), (2, 1, 0, 0), (3, 1, 0, 1), (0, 0, 0, 0)],
        [(0, 0, 0, 0), (2, 2, 0, 0), (4, 2, 0, 0), (6, 2, 1, 0), (0, 0, 0, 0)],
        [(0, 0, 0, 0), (3, 3, 0, 0), (6, 3, 1, 0), (0, 0, 0, 0), (3, 3, 0, 0)],
    ])  # fmt: skip
    np.testing.assert_array_equal(np.swapaxes(steps, 0, 1), expected[np.arange(env_count) % 3])
