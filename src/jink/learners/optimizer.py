"""Minibatch gradient descent in JAX, on another core or a GPU, while the caller simulates."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jink.backends.devices import Device, compile_jax, find_device
from jink.core.arrays import Array, Ints, Tensor
from jink.learners.soap import scale_by_soap

Algorithm = Literal["soap", "adam"]
type Parameters = dict[str, Any]
"""Parameter groups by name. A checkpoint numbers the arrays in the sorted order of these names."""
type Metrics = dict[str, Tensor]
type LossFunction = Callable[[Parameters, Any], tuple[Tensor, Metrics]]
type Projection = Callable[[Parameters], Parameters]
type BatchPreprocessor = Callable[[Parameters, Any], Any]

_MAX_GRADIENT_NORM = 1.0


class TrainState(NamedTuple):
    """The arrays that a gradient step changes."""

    parameters: Parameters
    optimizer_state: Any


def _stack_biases(parameters: Parameters) -> Parameters:
    """Append each bias `bNAME` to the matrix `wNAME` as its last row."""
    return {
        group_name: {
            name: jnp.vstack([matrix, group[f"b{name[1:]}"]])
            for name, matrix in group.items()
            if name.startswith("w")
        }
        if isinstance(group, Mapping)
        else group
        for group_name, group in parameters.items()
    }


def _unstack_biases(parameters: Parameters) -> Parameters:
    """Invert `_stack_biases`."""
    return {
        group_name: {name: matrix[:-1] for name, matrix in group.items()}
        | {f"b{name[1:]}": matrix[-1:] for name, matrix in group.items()}
        if isinstance(group, Mapping)
        else group
        for group_name, group in parameters.items()
    }


def create_gradient_transform(algorithm: Algorithm) -> Any:
    """Return the Optax transformation from clipped gradients to updates, before the learning rate."""
    if algorithm == "adam":
        return optax.scale_by_adam()
    return apply_to_stacked_biases(scale_by_soap())


def apply_to_stacked_biases(soap: Any) -> Any:
    """Wrap `soap` so that each layer is one matrix, and is preconditioned for the mean of its inputs too."""

    def compute_updates(gradients: Parameters, state: Any, _: Parameters) -> tuple[Parameters, Any]:
        updates, state = soap.update(_stack_biases(gradients), state)
        return _unstack_biases(updates), state

    return optax.GradientTransformation(
        lambda parameters: soap.init(_stack_biases(parameters)), compute_updates
    )


def _clip_gradients(gradients: Parameters) -> Parameters:
    """Clip each parameter group separately, so that a critic's large gradients do not shrink the actor's."""
    clipping = optax.clip_by_global_norm(_MAX_GRADIENT_NORM)
    clipped_gradients = {}
    for name, group in gradients.items():
        clipped_gradients[name], _ = clipping.update(group, None)
    return clipped_gradients


def _apply_updates(parameters: Parameters, updates: Parameters, learning_rate: Tensor) -> Parameters:
    """Return parameter - learning_rate * update for each array. A scalar parameter is a constant."""
    return jax.tree.map(
        lambda parameter, update: parameter - learning_rate * update if parameter.ndim else parameter,
        parameters,
        updates,
    )


class Objective(NamedTuple):
    """What is minimized, as pure JAX functions."""

    compute_loss: LossFunction
    preprocess_batch: BatchPreprocessor | None
    project: Projection

    def run_gradient_step(
        self, transform: Any, state: TrainState, minibatch: Any, learning_rate: Tensor
    ) -> tuple[TrainState, Metrics]:
        """Take one step on `minibatch`, with the Optax transformation `transform` as the update rule."""
        gradients, metrics = jax.grad(self.compute_loss, has_aux=True)(state.parameters, minibatch)
        updates, optimizer_state = transform.update(
            _clip_gradients(self.project(gradients)), state.optimizer_state, state.parameters
        )
        parameters = _apply_updates(state.parameters, self.project(updates), learning_rate)
        return TrainState(parameters, optimizer_state), metrics


class Optimizer:
    """Minimizes a loss function, one batch at a time.

    `parameters` and `metrics` always lag one `submit_update` behind, whether or not updates are
    asynchronous, so the result does not depend on the number of threads.
    """

    parameters: Parameters
    metrics: dict[str, float]
    train_state: TrainState
    _pending_update: tuple[TrainState, Metrics]

    def __init__(
        self,
        compute_loss: LossFunction,
        parameters: Parameters,
        is_asynchronous: bool,
        preprocess_batch: BatchPreprocessor | None = None,
        device: Device = "cpu",
        algorithm: Algorithm = "soap",
        project: Projection = lambda parameters: parameters,
    ) -> None:
        """Copy `parameters` and a zero optimizer state to `device`.

        Args:
            compute_loss: Maps the parameters and a minibatch to the loss and to metrics by name.
            parameters: The initial parameters. Scalar parameters are not trained.
            is_asynchronous: Whether `submit_update` returns before the update has finished.
            preprocess_batch: Maps the parameters and a batch to the batch to train on, once per update.
            device: The device that computes the updates.
            algorithm: The rule that turns gradients into updates.
            project: A linear projection, to whose range the gradients and the updates are constrained.

        Raises:
            JinkError: If `device` is not available.
        """
        self.device = find_device(device)
        self.objective = Objective(compute_loss, preprocess_batch, project)
        self._is_asynchronous = is_asynchronous
        transform = create_gradient_transform(algorithm)

        def run_update(
            state: TrainState, batch: Any, minibatch_indices: Tensor, learning_rate: Tensor
        ) -> Any:
            batch = preprocess_batch(state.parameters, batch) if preprocess_batch else batch

            def run_gradient_step(state: TrainState, indices: Tensor) -> tuple[TrainState, Metrics]:
                minibatch = jax.tree.map(lambda array: array.at[indices].get(mode="promise_in_bounds"), batch)
                return self.objective.run_gradient_step(transform, state, minibatch, learning_rate)

            state, metrics = jax.lax.scan(run_gradient_step, state, minibatch_indices)
            return state, jax.tree.map(jnp.mean, metrics)

        self._run_update = compile_jax(run_update)
        # The initial state is all zeros, and allocating it in NumPy avoids a compilation per array shape.
        state_shapes = jax.eval_shape(transform.init, parameters)
        optimizer_state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), state_shapes)
        self.set_train_state(TrainState(parameters, optimizer_state))

    def bind_parameters(self, function: Callable[[Any, Parameters, Any], Any]) -> Callable[[Any], Any]:
        """Bind `function` to the current parameters, for inference.

        Args:
            function: Maps an array namespace, the parameters and inputs to outputs.

        Returns:
            A function from inputs to outputs, which runs in NumPy on a CPU, and in JAX on a GPU.
        """
        if self.device.platform == "cpu":
            return lambda inputs: function(np, self.parameters, inputs)
        device_function = compile_jax(partial(function, jnp))
        return lambda inputs: jax.device_get(device_function(self.train_state.parameters, inputs))

    def submit_update(self, batch: Any, minibatch_indices: Ints, learning_rate: float) -> None:
        """Wait for the pending update, then start an update on `batch`.

        Args:
            batch: A tree of arrays [samples, ...]. The caller must not modify it, since JAX may alias it.
            minibatch_indices: [gradient_steps, minibatch_size], the sample indices of each gradient step.
            learning_rate: The learning rate of all gradient steps in this update.
        """
        self.wait_for_update()
        self._pending_update = self._run_update(
            self.train_state, batch, minibatch_indices, np.float32(learning_rate)
        )
        if not self._is_asynchronous:
            jax.block_until_ready(self._pending_update)

    def wait_for_update(self) -> None:
        """Wait for the pending update, and copy its results to `parameters` and `metrics`."""
        self.train_state, metrics = self._pending_update
        self.parameters, metrics = jax.device_get((self.train_state.parameters, metrics))
        self.metrics = {name: float(value) for name, value in metrics.items()}

    def set_parameters(self, parameters: Parameters) -> None:
        """Replace the parameters by `parameters`, keep the optimizer state, and discard a pending update."""
        self.set_train_state(self.train_state._replace(parameters=parameters))

    def get_state(self) -> dict[str, Array]:
        """Return the parameters and the optimizer state as numbered arrays, for a checkpoint."""
        leaves = jax.tree.leaves(self.train_state)
        return {f"leaf{index}": np.asarray(leaf) for index, leaf in enumerate(leaves)}

    def load_state(self, state: Mapping[str, Array]) -> None:
        """Load the parameters and the optimizer state from `state`, a result of `get_state`."""
        current_leaves, structure = jax.tree.flatten(self.train_state)
        leaves = [state[f"leaf{index}"] for index in range(len(current_leaves))]
        self.set_train_state(jax.tree.unflatten(structure, leaves))

    def set_train_state(self, state: TrainState, metrics: Metrics | None = None) -> None:
        """Continue from `state`, which an update with `metrics` produced, and discard a pending update."""
        self._pending_update = (jax.device_put(state, self.device), metrics or {})
        self.wait_for_update()


def sample_minibatch_indices(
    rng: np.random.Generator, sample_count: int, minibatch_size: int, epoch_count: int
) -> Ints:
    """Shuffle the samples into minibatches, dropping the incomplete last minibatch of each epoch.

    Args:
        rng: The random number generator.
        sample_count: The number of samples in the batch.
        minibatch_size: The number of samples per gradient step, limited to `sample_count`.
        epoch_count: The number of passes over the batch.

    Returns:
        Sample indices [gradient_steps, minibatch_size].
    """
    minibatch_size = min(minibatch_size, sample_count)
    samples_per_epoch = sample_count - sample_count % minibatch_size
    permutations = [rng.permutation(sample_count)[:samples_per_epoch] for _ in range(epoch_count)]
    return np.concatenate(permutations).astype(np.int32).reshape(-1, minibatch_size)
