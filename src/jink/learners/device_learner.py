"""An iteration of a `RolloutLearner` as one pure JAX function, which includes the environment's steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jink.core.arrays import Tensor
from jink.learners.batched_soap import BatchedSoap, refresh_bases
from jink.learners.env_runner import StepResult
from jink.learners.observations import Observations
from jink.learners.optimizer import (
    Metrics,
    Parameters,
    TrainState,
    apply_to_stacked_biases,
    create_gradient_transform,
)
from jink.learners.returns import compute_lambda_return
from jink.learners.rollout import PolicyOutput, RolloutBatch, RolloutLearner, RolloutSettings

type StepFunction = Callable[[Tensor, Any, Tensor], tuple[Any, Observations, StepResult]]
"""Maps a random key, the environments' state and the model's actions to the next state and the outputs."""


class RolloutState(NamedTuple):
    """The environments between two steps."""

    env_state: Any
    observations: Observations
    policy_output: PolicyOutput
    """The behavior policy's output for `observations`."""


class LearnerState(NamedTuple):
    """Everything that an iteration changes."""

    train_state: TrainState
    behavior_parameters: Parameters
    """One update older than those of `train_state`, as on the CPU, so that the same settings apply."""
    has_value_scale: Tensor
    rollout_state: RolloutState


class Schedule(NamedTuple):
    """The position in the training budget, and the learning rate. Neither is compiled in."""

    iteration_index: Tensor
    progress_per_iteration: Tensor
    initial_learning_rate: Tensor


class IterationLog(NamedTuple):
    """The scalars that describe an iteration."""

    metrics: Metrics
    max_abs_value: Tensor
    max_abs_reward: Tensor


class DeviceLearner:
    """Applies the networks and the loss of a learner, without using its state."""

    def __init__(self, learner: RolloutLearner[Any]) -> None:
        """Wrap `learner`, whose settings must have no `find_host_only_setting`."""
        self._run_policy = learner.run_traced_policy
        self._objective = learner.optimizer.objective
        self._settings: RolloutSettings = learner.settings

    def run_iteration(
        self, key: Tensor, state: LearnerState, step_env: StepFunction, schedule: Schedule
    ) -> tuple[LearnerState, IterationLog]:
        """Collect one rollout with `step_env`, and update the parameters on it."""
        rollout_key, update_key = jax.random.split(key)
        progress = jnp.minimum(1, schedule.iteration_index * schedule.progress_per_iteration)
        rollout_state, batch, rewards = self._collect_rollout(rollout_key, state, step_env, progress)
        parameters = state.train_state.parameters
        value_scale = self._settings.compute_value_scale(jnp.abs(rewards).mean())
        parameters = parameters | {
            "value_scale": jnp.where(state.has_value_scale, parameters["value_scale"], value_scale)
        }
        train_state, metrics = self._run_update(
            update_key,
            state.train_state._replace(parameters=parameters),
            batch,
            schedule.iteration_index,
            schedule.initial_learning_rate * (1 - progress),
        )
        log = IterationLog(metrics, jnp.abs(batch.policy_output.values).max(), jnp.abs(rewards).max())
        return LearnerState(train_state, parameters, jnp.array(True), rollout_state), log

    def _collect_rollout(
        self, key: Tensor, state: LearnerState, step_env: StepFunction, progress: Tensor
    ) -> tuple[RolloutState, RolloutBatch, Tensor]:
        """Return the state after the rollout, its samples and its rewards."""
        settings = self._settings

        def run_step(current: RolloutState, keys: Tensor) -> tuple[RolloutState, Any]:
            env_key, policy_key = keys
            env_state, observations, result = step_env(
                env_key, current.env_state, current.policy_output.actions
            )
            output = self._run_policy(policy_key, state.behavior_parameters, observations, progress)
            trace_mask = True if output.trace_mask is None else output.trace_mask
            trace_decays = settings.compute_trace_decays(result, trace_mask)
            return_inputs = (result.rewards, output.values, trace_decays, result.terminated)
            samples = (current.observations, current.policy_output, result.valid_mask)
            return RolloutState(env_state, observations, output), (samples, return_inputs)

        def compute_return(next_return: Tensor, inputs: Any) -> tuple[Tensor, Tensor]:
            rewards, next_values, trace_decays, terminated = inputs
            returns = compute_lambda_return(
                rewards, next_values, trace_decays, terminated, next_return, settings.gamma
            )
            return returns, returns

        keys = jax.random.split(key, (settings.horizon, 2))
        final_state, (samples, return_inputs) = jax.lax.scan(run_step, state.rollout_state, keys)
        _, returns = jax.lax.scan(
            compute_return, final_state.policy_output.values, return_inputs, reverse=True
        )
        observations, outputs, valid_mask = samples
        batch = RolloutBatch(observations, outputs, returns, valid_mask)
        rewards, *_ = return_inputs
        return final_state, jax.tree.map(lambda array: jax.lax.collapse(array, 0, 2), batch), rewards

    def _run_update(
        self,
        key: Tensor,
        state: TrainState,
        batch: RolloutBatch,
        iteration_index: Tensor,
        learning_rate: Tensor,
    ) -> tuple[TrainState, Metrics]:
        """Run every epoch on `batch`, and return the new state and the mean metrics."""
        settings = self._settings
        if self._objective.preprocess_batch:
            batch = self._objective.preprocess_batch(state.parameters, batch)
        sample_count = len(batch.returns)
        minibatch_size = min(settings.minibatch, sample_count)
        samples_per_epoch = sample_count - sample_count % minibatch_size

        def run_epoch(state: TrainState, epoch: Tensor) -> tuple[TrainState, Metrics]:
            # `jax.random.permutation` sorts several times, to break ties that do not matter here.
            permutation = jnp.argsort(jax.random.bits(jax.random.fold_in(key, epoch), (sample_count,)))
            indices = permutation[:samples_per_epoch].reshape(-1, minibatch_size)
            minibatches = jax.tree.map(lambda array: array.at[indices].get(mode="promise_in_bounds"), batch)
            if settings.optimizer == "soap":
                epoch_index = iteration_index * settings.epochs + epoch
                return self._run_soap_epoch(state, minibatches, epoch_index, learning_rate)
            transform = create_gradient_transform(settings.optimizer)
            return jax.lax.scan(
                lambda state, minibatch: self._objective.run_gradient_step(
                    transform, state, minibatch, learning_rate
                ),
                state,
                minibatches,
            )

        state, metrics = jax.lax.scan(run_epoch, state, jnp.arange(settings.epochs))
        return state, jax.tree.map(jnp.mean, metrics)

    def _run_soap_epoch(
        self, state: TrainState, minibatches: RolloutBatch, epoch_index: Tensor, learning_rate: Tensor
    ) -> tuple[TrainState, Metrics]:
        soap = BatchedSoap(refresh_bases(state.optimizer_state, epoch_index, len(minibatches.returns)))
        transform = apply_to_stacked_biases(soap.create_transform())

        def run_step(state: TrainState, minibatch: RolloutBatch) -> tuple[TrainState, Any]:
            state, metrics = self._objective.run_gradient_step(transform, state, minibatch, learning_rate)
            return state, (metrics, state.optimizer_state.gradients)

        initial_state = TrainState(state.parameters, soap.create_state())
        (parameters, batched_state), (metrics, gradients) = jax.lax.scan(run_step, initial_state, minibatches)
        return TrainState(parameters, soap.finish_epoch(batched_state, gradients)), metrics
