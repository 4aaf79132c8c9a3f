"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each weight matrix's gradient covariances.

For a gradient G, the eigenvectors U of the mean of G Gᵀ and V of the mean of Gᵀ G decorrelate its rows and
its columns. Adam runs on Uᵀ G V, and its update is rotated back.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jink.core.arrays import Tensor

_FIRST_MOMENT_DECAY = 0.85
_SECOND_MOMENT_DECAY = 0.98
_COVARIANCE_DECAY = 0.97  # per covariance update
# Above the rounding error of a rotated gradient, so that a direction without gradients gets no updates.
_EPSILON = 1e-7
COVARIANCE_INTERVAL = 4  # in gradient steps
BASIS_INTERVAL = 64  # in gradient steps; before the first interval, the bases change at powers of 2
_MAX_ROTATED_SIZE = 600  # the eigenvectors of a longer axis would cost more than the gradient


class AxisPair(NamedTuple):
    """A square matrix for each axis of an array, or None for an axis that is not rotated."""

    rows: Tensor | None
    columns: Tensor | None


class Moments(NamedTuple):
    """Adam's moving averages for one array, in its bases."""

    first: Tensor
    second: Tensor


class SoapState(NamedTuple):
    step_count: Tensor
    moments: list[Moments]
    covariances: list[AxisPair]
    bases: list[AxisPair]


def scale_by_soap() -> Any:
    """Return SOAP as an Optax transformation. Arrays that are not matrices get Adam's update."""
    return optax.GradientTransformation(_create_state, _compute_updates)


def _create_state(parameters: Any) -> SoapState:
    """Return a state of zeros. The first step computes the bases before it uses them."""
    arrays = jax.tree.leaves(parameters)
    moments = [Moments(jnp.zeros_like(array), jnp.zeros_like(array)) for array in arrays]
    squares = [
        AxisPair(
            *(jnp.zeros((size, size)) if 1 < size <= _MAX_ROTATED_SIZE else None for size in array.shape)
        )
        if array.ndim == 2
        else AxisPair(None, None)
        for array in arrays
    ]
    return SoapState(jnp.zeros((), jnp.int32), moments, covariances=squares, bases=squares)


def _compute_updates(gradient_tree: Any, state: SoapState, _: Any = None) -> tuple[Any, SoapState]:
    gradients, structure = jax.tree.flatten(gradient_tree)
    step_count = state.step_count + 1
    is_power_of_two = step_count & (step_count - 1) == 0
    covariances = jax.lax.cond(
        is_power_of_two | (step_count % COVARIANCE_INTERVAL == 0),
        lambda: list(map(update_covariances, state.covariances, gradients, strict=True)),
        lambda: state.covariances,
    )

    def update_bases() -> tuple[list[AxisPair], list[Moments]]:
        bases = jax.tree.map(lambda matrix: jnp.linalg.eigh(matrix).eigenvectors, covariances)
        return bases, list(map(change_bases, state.moments, state.bases, bases, strict=True))

    bases, moments = jax.lax.cond(
        is_power_of_two | (step_count % BASIS_INTERVAL == 0),
        update_bases,
        lambda: (state.bases, state.moments),
    )
    results = [
        precondition_gradient(*arguments, step_count)
        for arguments in zip(gradients, moments, bases, strict=True)
    ]
    updates, moments = map(list, zip(*results, strict=True))
    return jax.tree.unflatten(structure, updates), SoapState(step_count, moments, covariances, bases)


def precondition_gradient(
    gradient: Tensor, moments: Moments, bases: AxisPair, step_count: Tensor
) -> tuple[Tensor, Moments]:
    """Run step number `step_count` of Adam in `bases`, and return the update and the new moments."""
    moments = _update_moments(moments, _rotate_into(gradient, bases))
    return _rotate_out_of(_compute_adam_update(moments, step_count), bases), moments


def update_covariances(covariances: AxisPair, gradient: Tensor) -> AxisPair:
    """Decay `covariances`, and add those of `gradient`."""
    rows, columns = covariances
    return AxisPair(
        None if rows is None else _COVARIANCE_DECAY * rows + gradient @ gradient.T,
        None if columns is None else _COVARIANCE_DECAY * columns + gradient.T @ gradient,
    )


def change_bases(moments: Moments, old_bases: AxisPair, new_bases: AxisPair) -> Moments:
    """Express `moments` in `new_bases`, assuming that the components in `old_bases` are uncorrelated."""
    rotations = jax.tree.map(lambda old, new: old.T @ new, old_bases, new_bases)
    return Moments(
        _rotate_into(moments.first, rotations),
        _rotate_into(moments.second, jax.tree.map(jnp.square, rotations)),
    )


def _update_moments(moments: Moments, gradient: Tensor) -> Moments:
    return Moments(
        _FIRST_MOMENT_DECAY * moments.first + (1 - _FIRST_MOMENT_DECAY) * gradient,
        _SECOND_MOMENT_DECAY * moments.second + (1 - _SECOND_MOMENT_DECAY) * gradient**2,
    )


def _compute_adam_update(moments: Moments, step_count: Tensor) -> Tensor:
    # The barrier keeps XLA from evaluating the powers once for every element.
    first_scale, second_scale = jax.lax.optimization_barrier(
        [1 / (1 - decay**step_count) for decay in (_FIRST_MOMENT_DECAY, _SECOND_MOMENT_DECAY)]
    )
    return first_scale * moments.first / (jnp.sqrt(second_scale * moments.second) + _EPSILON)


def _rotate_into(array: Tensor, bases: AxisPair) -> Tensor:
    """Return Uᵀ `array` V, where U and V are the row basis and the column basis."""
    array = array if bases.rows is None else bases.rows.T @ array
    return array if bases.columns is None else array @ bases.columns


def _rotate_out_of(array: Tensor, bases: AxisPair) -> Tensor:
    """Return U `array` Vᵀ, the inverse of `_rotate_into`."""
    return _rotate_into(array, jax.tree.map(jnp.transpose, bases))
