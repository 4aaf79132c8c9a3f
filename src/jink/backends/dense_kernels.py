"""The forward and the backward pass of a dense layer, activation(inputs) @ matrix + bias, in Numba.

At these sizes, a general matrix library spends half of its time on packing and on elementwise passes. These
kernels take the batch in blocks that stay in the first-level cache, and apply the activation while they copy
a block. The bias is one more row of the matrix, whose input is 1.
"""

import math
import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jink.backends.activation import RMS_EPSILON, Activation
from jink.backends.jit import inline, kernel
from jink.backends.simd import (
    SIMD_WIDTH,
    Float32x16,
    broadcast,
    load,
    load_broadcast,
    load_partial,
    store,
    sum_lanes,
    where,
)
from jink.core.arrays import Floats, Tensor

_TILE_ROWS = 6  # six vectors of sums fill 12 of the 16 registers of AVX2
_BLOCK_ROWS = 8 * _TILE_ROWS


class Workspace(NamedTuple):
    """The scratch arrays of one layer, padded to whole vectors and tiles. No result reads the padding."""

    activations: Floats
    """[block rows, inputs + 1]: the activations or, later in the backward pass, their gradients."""
    outputs: Floats
    """[block rows, outputs]: the outputs or their gradients."""
    weights: Floats
    """[inputs + 1, outputs]: the matrix and the bias, or their gradients."""
    transposed_matrix: Floats
    """[outputs, inputs], which only the backward pass uses."""


def get_workspace_shapes(input_count: int, output_count: int) -> list[tuple[int, int]]:
    """Return the shape of each array in the `Workspace` of a layer."""
    input_width = math.ceil((input_count + _TILE_ROWS) / SIMD_WIDTH) * SIMD_WIDTH
    output_width = math.ceil(output_count / SIMD_WIDTH) * SIMD_WIDTH
    return [
        (_BLOCK_ROWS, input_width),
        (_BLOCK_ROWS, output_width),
        (input_count + _TILE_ROWS, output_width),
        (output_count, input_width),
    ]


def check_layer_shapes(inputs: Tensor, matrix: Tensor, bias: Tensor) -> None:
    """Raise ValueError unless the shapes are [batch, m], [m, n] and [1, n]. The kernels check no bounds."""
    input_count, output_count = matrix.shape
    if inputs.shape[1:] != (input_count,) or bias.shape != (1, output_count):
        raise ValueError(f"inputs {inputs.shape} and bias {bias.shape} do not match matrix {matrix.shape}")


def run_dense_layer(inputs: Floats, matrix: Floats, bias: Floats, activation: Activation) -> Floats:
    """Return activation(`inputs`) @ `matrix` + `bias` for NumPy arrays.

    Args:
        inputs: [batch, inputs].
        matrix: [inputs, outputs].
        bias: [1, outputs].
        activation: The activation of `inputs`.

    Raises:
        ValueError: If the shapes do not match.
    """
    check_layer_shapes(inputs, matrix, bias)
    input_count, output_count = matrix.shape
    outputs = np.empty((len(inputs), output_count), np.float32)
    inputs, matrix, bias = map(_make_kernel_argument, (inputs, matrix, bias))
    workspace = _get_workspace(input_count, output_count, threading.get_ident())
    _run_forward_kernel(inputs, matrix, bias, int(activation), outputs, *workspace)
    return outputs


def _make_kernel_argument(array: Floats) -> Floats:
    """Return `array` as contiguous, writable float32. Numba would compile a read-only array as a new type."""
    return np.array(array, np.float32, order="C", copy=None if array.flags.writeable else True)


@lru_cache(maxsize=64)
def _get_workspace(input_count: int, output_count: int, thread_id: int) -> Workspace:
    """Return the workspace of the thread `thread_id`, with every row aligned to a cache line."""
    arrays = []
    for shape in get_workspace_shapes(input_count, output_count):
        buffer = np.zeros(math.prod(shape) + SIMD_WIDTH, np.float32)
        start = -buffer.ctypes.data // buffer.itemsize % SIMD_WIDTH
        arrays.append(buffer[start : start - SIMD_WIDTH].reshape(shape))
    return Workspace(*arrays)


@inline
def _load_left(left: Floats, is_transposed: bool, row: int, column: int) -> Float32x16:
    return load_broadcast(left, (column, row) if is_transposed else (row, column))


@inline
def _multiply(
    left: Floats,
    is_transposed: bool,
    right: Floats,
    sums: Floats,
    accumulates: bool,
    shape: tuple[int, int, int],
) -> None:
    """Store `left` @ `right` in `sums`, or add it if `accumulates`. `shape` is (rows, depth, columns)."""
    row_count, depth, column_count = shape
    for column in range(0, column_count, SIMD_WIDTH):
        for row in range(0, row_count, _TILE_ROWS):
            sum_0 = sum_1 = sum_2 = sum_3 = sum_4 = sum_5 = broadcast(0)
            if accumulates:
                sum_0 = load(sums, (row, column))
                sum_1 = load(sums, (row + 1, column))
                sum_2 = load(sums, (row + 2, column))
                sum_3 = load(sums, (row + 3, column))
                sum_4 = load(sums, (row + 4, column))
                sum_5 = load(sums, (row + 5, column))
            for index in range(depth):
                vector = load(right, (index, column))
                sum_0 += _load_left(left, is_transposed, row, index) * vector
                sum_1 += _load_left(left, is_transposed, row + 1, index) * vector
                sum_2 += _load_left(left, is_transposed, row + 2, index) * vector
                sum_3 += _load_left(left, is_transposed, row + 3, index) * vector
                sum_4 += _load_left(left, is_transposed, row + 4, index) * vector
                sum_5 += _load_left(left, is_transposed, row + 5, index) * vector
            store(sums, (row, column), sum_0, SIMD_WIDTH)
            store(sums, (row + 1, column), sum_1, SIMD_WIDTH)
            store(sums, (row + 2, column), sum_2, SIMD_WIDTH)
            store(sums, (row + 3, column), sum_3, SIMD_WIDTH)
            store(sums, (row + 4, column), sum_4, SIMD_WIDTH)
            store(sums, (row + 5, column), sum_5, SIMD_WIDTH)


@inline
def _count_elements_from(array: Floats, row: int, column: int) -> int:
    """Return the number of elements from `array[row, column]` to the end of `array`.

    As a lane count, it lets a vector extend into the next row, since masked accesses are slow on some CPUs.
    Rows must therefore be stored in ascending order.
    """
    return (len(array) - row) * array.shape[1] - column


@inline
def _load_vector(array: Floats, row: int, column: int) -> Float32x16:
    return load_partial(array, (row, column), _count_elements_from(array, row, column))


@inline
def _store_vector(array: Floats, row: int, column: int, vector: Float32x16) -> None:
    store(array, (row, column), vector, _count_elements_from(array, row, column))


@inline
def _copy_rows(source: Floats, source_row: int, target: Floats, target_row: int, row_count: int) -> None:
    """Copy `row_count` rows between an array and its padded counterpart."""
    column_count = min(source.shape[1], target.shape[1])
    for offset in range(row_count):
        for column in range(0, column_count, SIMD_WIDTH):
            _store_vector(
                target, target_row + offset, column, _load_vector(source, source_row + offset, column)
            )


@inline
def _compute_inverse_rms(inputs: Floats, row: int) -> np.float32:
    input_count = inputs.shape[1]
    squares = broadcast(0)
    for column in range(0, input_count, SIMD_WIDTH):
        vector = load_partial(inputs, (row, column), input_count - column)
        squares += vector * vector
    return np.float32(1) / math.sqrt(sum_lanes(squares) / np.float32(input_count) + np.float32(RMS_EPSILON))


@inline
def _activate_block(inputs: Floats, start: int, row_count: int, activation: int, block: Floats) -> None:
    """Fill `block` with the activations of `row_count` rows of `inputs` from `start`, each followed by 1."""
    input_count = inputs.shape[1]
    lower_bound = -math.inf if activation == Activation.IDENTITY else 0.0
    for row in range(row_count):
        scale = np.float32(1)
        if activation == Activation.RMS_RELU:
            scale = _compute_inverse_rms(inputs, start + row)
        for column in range(0, input_count, SIMD_WIDTH):
            vector = _load_vector(inputs, start + row, column)
            store(block, (row, column), scale * max(vector, lower_bound), SIMD_WIDTH)
        block[row, input_count] = 1


@inline
def _backpropagate_activation(
    inputs: Floats, start: int, row_count: int, activation: int, block: Floats, input_gradients: Floats
) -> None:
    """Convert the activations' gradients g in `block` to those of the rows x of `inputs` from `start`.

    With s as the inverse root mean square of x, that is s g [x > 0] - s³ mean(g max(x, 0)) x.
    """
    input_count = inputs.shape[1]
    lower_bound = -math.inf if activation == Activation.IDENTITY else 0.0
    for row in range(row_count):
        scale = np.float32(1)
        radial_gain = np.float32(0)
        if activation == Activation.RMS_RELU:
            scale = _compute_inverse_rms(inputs, start + row)
            products = broadcast(0)
            for column in range(0, input_count, SIMD_WIDTH):
                vector = load_partial(inputs, (start + row, column), input_count - column)
                products += where(vector > 0, vector * load(block, (row, column)), 0)
            radial_gain = scale * scale * scale * sum_lanes(products) / np.float32(input_count)
        for column in range(0, input_count, SIMD_WIDTH):
            vector = _load_vector(inputs, start + row, column)
            gradient = where(vector > lower_bound, scale * load(block, (row, column)), 0)
            _store_vector(input_gradients, start + row, column, gradient - radial_gain * vector)


@inline
def compute_outputs(
    inputs: Floats, matrix: Floats, bias: Floats, activation: int, outputs: Floats, workspace: Workspace
) -> None:
    """Fill `outputs` with activation(`inputs`) @ `matrix` + `bias`."""
    input_count, output_count = matrix.shape
    _copy_rows(matrix, 0, workspace.weights, 0, input_count)
    _copy_rows(bias, 0, workspace.weights, input_count, 1)
    for start in range(0, len(inputs), _BLOCK_ROWS):
        row_count = min(_BLOCK_ROWS, len(inputs) - start)
        _activate_block(inputs, start, row_count, activation, workspace.activations)
        shape = (row_count, input_count + 1, output_count)
        _multiply(workspace.activations, False, workspace.weights, workspace.outputs, False, shape)
        _copy_rows(workspace.outputs, 0, outputs, start, row_count)


@inline
def compute_gradients(
    inputs: Floats,
    matrix: Floats,
    output_gradients: Floats,
    activation: int,
    input_gradients: Floats,
    weight_gradients: Floats,
    workspace: Workspace,
) -> None:
    """Backpropagate `output_gradients` through the layer of `compute_outputs`.

    Args:
        inputs: [batch, inputs], with at least one row.
        matrix: [inputs, outputs].
        output_gradients: [batch, outputs].
        activation: The value of an `Activation`.
        input_gradients: Output [batch, inputs], or an array with no rows, which skips their computation.
        weight_gradients: Output [inputs + 1, outputs]: the gradients of the matrix, then of the bias.
        workspace: The layer's scratch arrays.
    """
    input_count, output_count = matrix.shape
    if len(input_gradients):
        for column in range(output_count):
            for row in range(input_count):
                workspace.transposed_matrix[column, row] = matrix[row, column]
    for start in range(0, len(inputs), _BLOCK_ROWS):
        row_count = min(_BLOCK_ROWS, len(inputs) - start)
        _activate_block(inputs, start, row_count, activation, workspace.activations)
        _copy_rows(output_gradients, start, workspace.outputs, 0, row_count)
        shape = (input_count + 1, row_count, output_count)
        _multiply(workspace.activations, True, workspace.outputs, workspace.weights, start > 0, shape)
        if len(input_gradients):
            shape = (row_count, output_count, input_count)
            _multiply(
                workspace.outputs, False, workspace.transposed_matrix, workspace.activations, False, shape
            )
            _backpropagate_activation(
                inputs, start, row_count, activation, workspace.activations, input_gradients
            )
    _copy_rows(workspace.weights, 0, weight_gradients, 0, input_count + 1)


@kernel
def _run_forward_kernel(
    inputs: Floats, matrix: Floats, bias: Floats, activation: int, outputs: Floats, *scratch_arrays: Floats
) -> None:
    compute_outputs(inputs, matrix, bias, activation, outputs, Workspace(*scratch_arrays))
