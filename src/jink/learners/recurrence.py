"""Backpropagation through time: minibatches of whole sequences, and a network unrolled over them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jink.core.arrays import Ints, Tensor, Weights
from jink.learners.optimizer import sample_minibatch_indices
from jink.networks.dense import DenseFunction
from jink.networks.gru import Gru


class SequenceStates(NamedTuple):
    """What a recurrent network needs of a rollout, with the axes [time, environment] flattened."""

    states: Tensor
    """[samples, state_size]: the state before each observation. Training reads only the first step's."""
    reset_mask: Tensor
    """[samples]: true for the first observation of an episode."""


def sample_sequence_indices(
    rng: np.random.Generator, step_count: int, num_envs: int, minibatch_size: int, epoch_count: int
) -> Ints:
    """Shuffle the environments into minibatches, each with all steps of its environments.

    Args:
        rng: The random number generator.
        step_count: The length of the rollout.
        num_envs: The number of environments.
        minibatch_size: The number of samples per gradient step, rounded down to whole sequences.
        epoch_count: The number of passes over the rollout.

    Returns:
        Sample indices [gradient_steps, samples], in which the axes [time, environment] are flattened.
    """
    env_indices = sample_minibatch_indices(rng, num_envs, max(1, minibatch_size // step_count), epoch_count)
    step_offsets = num_envs * np.arange(step_count, dtype=np.int32)
    return (step_offsets[:, None] + env_indices[:, None]).reshape(len(env_indices), -1)


def unroll_gru(
    gru: Gru,
    weights: Weights,
    inputs: Tensor,
    sequences: SequenceStates,
    step_count: int,
    dense: DenseFunction,
) -> Tensor:
    """Run `gru` over sequences in JAX, and zero its state at the start of each episode.

    Args:
        gru: The architecture.
        weights: The weights of the network that contains `gru`.
        inputs: [samples, inputs], with the axes [time, environment] flattened.
        sequences: The initial states and the reset mask.
        step_count: The length of the time axis.
        dense: The implementation of a dense layer.

    Returns:
        [samples, gru.size]: the state after each of `inputs`.
    """

    def run_step(state: Tensor, step_inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        projected_inputs, reset_mask = step_inputs
        state = gru.update_state(jnp, weights, jnp.where(reset_mask, 0, state), projected_inputs, dense)
        return state, state

    num_envs = len(inputs) // step_count
    projected_inputs = gru.project_inputs(weights, inputs, dense).reshape(step_count, num_envs, -1)
    reset_mask = sequences.reset_mask.reshape(step_count, num_envs, 1)
    _, states = jax.lax.scan(run_step, sequences.states[:num_envs], (projected_inputs, reset_mask))
    return states.reshape(-1, gru.size)
