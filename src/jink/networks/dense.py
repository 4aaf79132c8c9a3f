"""The dense layer, of which every network is built."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from jink.backends.activation import RMS_EPSILON, Activation
from jink.backends.ops import get_namespace, uses_compiled_backend
from jink.core.arrays import Floats, Tensor, Weights

type DenseFunction = Callable[[Tensor, Tensor, Tensor, Activation], Tensor]
"""A function with the arguments and the result of `apply_dense`."""

RELU_GAIN = math.sqrt(2)  # He initialization

MAX_COMPILED_MATRIX_SIZE = 2**17  # a larger matrix leaves the second-level cache, and a library is faster
_MIN_COMPILED_BATCH_SIZE = 32


def apply_dense(inputs: Tensor, matrix: Tensor, bias: Tensor, activation: Activation) -> Tensor:
    """Return activation(`inputs`) @ `matrix` + `bias`.

    A NumPy batch goes to a compiled kernel, which is twice as fast, if a simulator has already loaded Numba.

    Args:
        inputs: [..., inputs].
        matrix: [..., inputs, outputs].
        bias: [..., 1, outputs].
        activation: The activation of `inputs`.
    """
    xp = get_namespace(inputs, matrix)
    if uses_compiled_backend(xp) and _suits_kernel(inputs, matrix):
        from jink.backends.dense_kernels import run_dense_layer

        return run_dense_layer(inputs, matrix, bias, activation)
    # In NumPy, `clip` is several times faster than `maximum`, and a product than a mean over rows.
    activations = inputs if activation == Activation.IDENTITY else inputs.clip(0, np.inf)
    if activation == Activation.RMS_RELU:
        mean_square = (inputs * inputs) @ _make_averaging_column(inputs.shape[-1])
        activations *= 1 / xp.sqrt(mean_square + RMS_EPSILON)
    outputs = activations @ matrix
    outputs += bias
    return outputs


def _suits_kernel(inputs: Floats, matrix: Floats) -> bool:
    is_batch = inputs.ndim == matrix.ndim == 2 and len(inputs) >= _MIN_COMPILED_BATCH_SIZE
    return is_batch and matrix.size <= MAX_COMPILED_MATRIX_SIZE


def get_layer(weights: Weights, name: str | int) -> tuple[Tensor, Tensor]:
    """Return the matrix `wNAME` and the bias `bNAME` of `weights`."""
    return weights[f"w{name}"], weights[f"b{name}"]


def get_layer_shapes(name: str | int, input_count: int, output_count: int) -> dict[str, tuple[int, ...]]:
    """Return the shapes of the matrix and the bias of the layer `name`, by their keys in the weights."""
    return {f"w{name}": (input_count, output_count), f"b{name}": (1, output_count)}


@cache
def _make_averaging_column(unit_count: int) -> Floats:
    return np.full((unit_count, 1), 1 / unit_count, np.float32)
