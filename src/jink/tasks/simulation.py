"""The step loop of every compiled task, which composes the task's parts with autoreset."""

from typing import NamedTuple, Protocol

import numpy as np

from jink.backends.jit import compile_methods, inline, inline_source
from jink.backends.parallel import WorkQueue, claim_chunk
from jink.backends.simd import SIMD_WIDTH, prefetch
from jink.core.arrays import Array, Bools, Floats, Ints
from jink.tasks.autoreset import NEEDS_RESET, Transition, apply_autoreset
from jink.tasks.info import HEADER

type Outputs = tuple[Floats, Floats, Bools, Bools, Floats, Floats]
"""Observations, rewards, `terminated`, `truncated`, the info array, and the final observations.

The last two have no rows if they are unused. Final observations select same-step autoreset.
"""


class Episodes(NamedTuple):
    """The task-independent state of each environment."""

    step_counts: Ints
    rng_states: Ints


class Simulation(Protocol):
    """A task's parameters and state arrays, as a `NamedTuple` with these methods, which Numba compiles."""

    def step_dynamics(self, actions: Array, block_start: int, env_count: int) -> None:
        """Advance a block of at most `SIMD_WIDTH` vehicles by one control period.

        `block_start` is a multiple of `SIMD_WIDTH`. Environments that need a reset are included, so the
        state may be any final state of an episode or, before the first reset, zeros.
        """

    def reset_episode(self, rng_states: Ints, index: int) -> None:
        """Sample the initial state of an episode for one environment."""

    def compute_transition(self, actions: Array, step_count: int, index: int) -> Transition:
        """Check one environment for collisions, and return its reward and end conditions."""

    def write_observation(self, rng_states: Ints, step_count: int, observation: Floats, index: int) -> None:
        """Write the sensor values of one environment to `observation`."""

    def write_info(self, info: Floats, block_start: int, env_count: int) -> None:
        """Write a block's state, outcomes and reward terms to the rows of the task's `InfoLayout`.

        The rows of `HEADER` have been written. On a reset step, the outcomes and the terms are ignored.
        """


compile_methods(Simulation)


@inline_source
def step_environments(
    simulation: Simulation, episodes: Episodes, actions: Array, outputs: Outputs, queue: WorkQueue
) -> None:
    """Step the environments that this thread claims from `queue`.

    Each task calls this from a separate kernel, which gives it a separate entry in the disk cache.
    """
    chunk_start, chunk_stop = claim_chunk(queue, 0)
    while chunk_start < chunk_stop:
        for block_start in range(chunk_start, chunk_stop, SIMD_WIDTH):
            _step_block(
                simulation, episodes, actions, outputs, block_start, min(SIMD_WIDTH, chunk_stop - block_start)
            )
        chunk_start, chunk_stop = claim_chunk(queue, chunk_stop - chunk_start)


@inline_source
def _step_block(
    simulation: Simulation,
    episodes: Episodes,
    actions: Array,
    outputs: Outputs,
    block_start: int,
    env_count: int,
) -> None:
    observations, rewards, terminated, truncated, info, final_observations = outputs
    step_counts, rng_states = episodes
    # Unsigned indices spare each array access Numba's test for a negative index.
    indices = range(np.uint64(block_start), np.uint64(block_start + env_count))
    for row in range(len(info)):  # the hardware prefetcher follows too few rows
        prefetch(info, (row, block_start + env_count - 1))
    simulation.step_dynamics(actions, block_start, env_count)
    # Same-step autoreset repeats this code for the episodes that ended. A copy would double the compile time.
    is_reset_pass = False
    while True:
        for index in indices:
            if step_counts[index] == NEEDS_RESET:
                simulation.reset_episode(rng_states, index)
        for index in indices:
            step_count = step_counts[index] + 1
            if is_reset_pass and step_count > 0:
                continue
            transition = simulation.compute_transition(actions, step_count, index)
            simulation.write_observation(rng_states, step_count, observations[index], index)
            if is_reset_pass:
                step_counts[index] = 0
                continue
            rewards[index], terminated[index], truncated[index], step_counts[index] = apply_autoreset(
                step_count, transition
            )
            if len(info):
                info[HEADER.step_count, index] = step_count
                info[HEADER.reward, index] = rewards[index]
                info[HEADER.terminated, index] = terminated[index]
                info[HEADER.truncated, index] = truncated[index]
        if is_reset_pass:
            break
        if len(info):
            _write_actions(info, actions, block_start, env_count)
            simulation.write_info(info, block_start, env_count)
        if len(final_observations):
            for index in indices:
                if step_counts[index] == NEEDS_RESET:
                    for column in range(np.uint64(observations.shape[1])):
                        final_observations[index, column] = observations[index, column]
                    is_reset_pass = True
        if not is_reset_pass:
            break


@inline
def _write_actions(info: Floats, actions: Array, block_start: int, env_count: int) -> None:
    """Copy a block of `actions`, [envs] or [envs, action_size], to the last rows of `info`."""
    action_size = np.uint64(actions.size // len(actions))
    for column in range(action_size):
        row = info[np.uint64(len(info)) - action_size + column]
        for index in range(np.uint64(block_start), np.uint64(block_start + env_count)):
            row[index] = actions.flat[index * action_size + column]
