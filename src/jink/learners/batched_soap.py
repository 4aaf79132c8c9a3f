"""SOAP for a GPU, where each small operation and each branch costs more than its arithmetic.

The small matrices are padded with zeros to one shape and processed as a batch. The eigenbases change only
between epochs, so a gradient step has no branch.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jink.core.arrays import Tensor
from jink.learners.soap import (
    BASIS_INTERVAL,
    COVARIANCE_INTERVAL,
    AxisPair,
    Moments,
    SoapState,
    change_bases,
    precondition_gradient,
    update_covariances,
)

_MAX_BATCHED_SIZE = 136  # of an axis; padding the other matrices to a longer one would waste too much
_SIZE_MULTIPLE = 8  # aligned rows load faster
_PRECISION = "highest"  # Adam would amplify the rounding error of a rotation in TensorFloat-32


class BatchedState(NamedTuple):
    """The part of `SoapState` that changes within an epoch, with a list entry for each group of arrays."""

    step_count: Tensor
    moments: list[Moments]
    gradients: list[Tensor]
    """The gradients of the latest step."""


class BatchedSoap:
    """Runs the steps of one epoch in the fixed bases of a `SoapState`."""

    def __init__(self, state: SoapState) -> None:
        """Group the arrays of `state`: the small matrices together, and each other array alone."""
        self._state = state
        self._shapes = [moments.first.shape for moments in state.moments]
        batched_indices = [index for index, shape in enumerate(self._shapes) if _is_small_matrix(shape)]
        self._groups = [[index] for index in range(len(self._shapes)) if index not in batched_indices]
        self._groups += [batched_indices] if batched_indices else []
        self._bases = self._stack_axis_pairs(state.bases)

    def create_state(self) -> BatchedState:
        """Return the state before the first step."""
        first_moments, second_moments = map(self._stack_arrays, zip(*self._state.moments, strict=True))
        moments = list(map(Moments, first_moments, second_moments, strict=True))
        return BatchedState(self._state.step_count, moments, list(map(jnp.zeros_like, first_moments)))

    def create_transform(self) -> Any:
        """Return an Optax transformation whose state is a `BatchedState`."""
        return optax.GradientTransformation(lambda _: self.create_state(), self._compute_updates)

    def finish_epoch(self, state: BatchedState, gradient_history: Sequence[Tensor]) -> SoapState:
        """Return the state after the epoch, given each step's `gradients`, stacked along a first axis."""
        covariances = self._stack_axis_pairs(self._state.covariances)

        def add_gradients(
            covariances: list[AxisPair], gradients: list[Tensor]
        ) -> tuple[list[AxisPair], None]:
            return list(map(jax.vmap(update_covariances), covariances, gradients, strict=True)), None

        first_step = (len(gradient_history[0]) - 1) % COVARIANCE_INTERVAL
        sampled_gradients = [history[first_step::COVARIANCE_INTERVAL] for history in gradient_history]
        covariances, _ = jax.lax.scan(add_gradients, covariances, sampled_gradients)
        return self._state._replace(
            step_count=state.step_count,
            moments=self._unstack_trees(state.moments, self._state.moments),
            covariances=self._unstack_trees(covariances, self._state.covariances),
        )

    def _compute_updates(self, gradient_tree: Any, state: BatchedState, _: Any = None) -> tuple[Any, Any]:
        arrays, structure = jax.tree.flatten(gradient_tree)
        gradients = self._stack_arrays(arrays)
        step_count = state.step_count + 1
        precondition_gradients = jax.vmap(precondition_gradient, (0, 0, 0, None))
        with jax.default_matmul_precision(_PRECISION):
            results = [
                precondition_gradients(*arguments, step_count)
                for arguments in zip(gradients, state.moments, self._bases, strict=True)
            ]
        updates, moments = map(list, zip(*results, strict=True))
        update_tree = jax.tree.unflatten(structure, self._unstack_trees(updates, arrays))
        return update_tree, BatchedState(step_count, moments, gradients)

    def _get_padded_shape(self, group: Sequence[int]) -> tuple[int, ...]:
        shapes = [self._shapes[index] for index in group]
        if not _is_small_matrix(shapes[0]):
            return shapes[0]
        return tuple(
            _SIZE_MULTIPLE * math.ceil(max(sizes) / _SIZE_MULTIPLE) for sizes in zip(*shapes, strict=True)
        )

    def _stack_arrays(self, arrays: Sequence[Tensor]) -> list[Tensor]:
        """Return an array [group_size, ...] for each group."""
        return [
            jnp.stack([_pad_array(arrays[index], self._get_padded_shape(group)) for index in group])
            for group in self._groups
        ]

    def _stack_axis_pairs(self, pairs: Sequence[AxisPair]) -> list[AxisPair]:
        """Return a pair of arrays [group_size, size, size] for each group."""

        def stack_group(group: Sequence[int]) -> AxisPair:
            if not _is_small_matrix(self._shapes[group[0]]):
                return jax.tree.map(lambda matrix: matrix[None], pairs[group[0]])
            # An axis of length 1 has no matrix, so its basis is 1.
            return AxisPair._make(
                jnp.stack(
                    [_pad_array(jnp.eye(1) if matrix is None else matrix, (size, size)) for matrix in axis]
                )
                for axis, size in zip(
                    zip(*(pairs[index] for index in group), strict=True),
                    self._get_padded_shape(group),
                    strict=True,
                )
            )

        return list(map(stack_group, self._groups))

    def _unstack_trees(self, stacked_trees: Sequence[Any], templates: Sequence[Any]) -> list[Any]:
        """Return a tree with the shapes of each of `templates`, from the tree of its group."""
        trees = list(templates)
        for group, stacked_tree in zip(self._groups, stacked_trees, strict=True):
            for position, index in enumerate(group):
                trees[index] = jax.tree.map(
                    _make_cropper(position), templates[index], stacked_tree, is_leaf=lambda leaf: leaf is None
                )
        return trees


def refresh_bases(state: SoapState, epoch_index: Tensor, steps_per_epoch: int) -> SoapState:
    """Recompute the eigenbases if that is due before the epoch with `epoch_index`, counted from 0."""
    interval = max(1, BASIS_INTERVAL // steps_per_epoch)
    is_due = (epoch_index % interval == 0) | (epoch_index & (epoch_index - 1) == 0)

    def update_bases() -> tuple[list[AxisPair], list[Moments]]:
        covariances, structure = jax.tree.flatten(state.covariances)
        bases = jax.tree.unflatten(structure, _compute_eigenvectors(covariances))
        with jax.default_matmul_precision(_PRECISION):
            return bases, list(map(change_bases, state.moments, state.bases, bases, strict=True))

    bases, moments = jax.lax.cond(is_due, update_bases, lambda: (state.bases, state.moments))
    return state._replace(bases=bases, moments=moments)


def _compute_eigenvectors(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Return the eigenvectors of positive semidefinite `matrices`. The small ones are solved in one call."""
    small_matrices = {
        index: matrix for index, matrix in enumerate(matrices) if _is_small_matrix(matrix.shape)
    }
    eigenvectors = {}
    if small_matrices:
        size = max(map(len, small_matrices.values()))
        batch = jnp.stack([_extend_diagonal(matrix, size) for matrix in small_matrices.values()])
        eigenvectors = dict(zip(small_matrices, jnp.linalg.eigh(batch).eigenvectors, strict=True))
    return [
        eigenvectors[index][: len(matrix), : len(matrix)]
        if index in eigenvectors
        else jnp.linalg.eigh(matrix).eigenvectors
        for index, matrix in enumerate(matrices)
    ]


def _extend_diagonal(matrix: Tensor, size: int) -> Tensor:
    """Scale `matrix` to a trace of 1 and pad it to `size`, with eigenvalues that are sorted after its own."""
    trace = jnp.trace(matrix)
    scaled_matrix = jnp.where(jnp.isfinite(trace) & (trace > 0), matrix / trace, 0)
    return _pad_array(scaled_matrix, (size, size)) + jnp.diag(2.0 * (jnp.arange(size) >= len(matrix)))


def _is_small_matrix(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and max(shape) <= _MAX_BATCHED_SIZE


def _pad_array(array: Tensor, shape: tuple[int, ...]) -> Tensor:
    padding = [(0, size - array_size, 0) for size, array_size in zip(shape, array.shape, strict=True)]
    return jax.lax.pad(array, jnp.zeros((), array.dtype), padding)


def _make_cropper(position: int) -> Callable[[Tensor | None, Tensor], Tensor | None]:
    return lambda template, stacked: (
        None if template is None else stacked[position, *map(slice, template.shape)]
    )
