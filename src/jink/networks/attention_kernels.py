"""The forward and the backward pass of `attention.pool_directions`, in Numba.

One sample's activations stay in the first-level cache, in a workspace with a row for each unit. A row holds
every direction, which is six SIMD vectors, so sums over units stay in registers. The backward pass repeats
the forward pass, which is faster than reading stored activations from memory.
"""

from typing import NamedTuple

import numpy as np

from jink.backends.jit import inline, kernel
from jink.backends.simd import (
    SIMD_WIDTH,
    Float32x16,
    allocate_stack,
    broadcast,
    find_min_lane,
    load,
    store,
    sum_lanes,
    where,
)
from jink.core.arrays import Floats
from jink.networks.attention_layout import (
    HEAD_COUNT,
    POOLED_SIZE,
    QUERY_SIZE,
    SCORE_GAIN,
    UNIT_COUNT,
    find_weight_rows,
)
from jink.networks.direction_grid import DIRECTION_COUNT, DIRECTIONS

# The first row of each block of the workspace. Directions precede the second layer, as in a head's result.
_FIRST = 0
_DIRECTIONS = _FIRST + UNIT_COUNT
_SECOND = _DIRECTIONS + 3
_ATTENTION = _SECOND + UNIT_COUNT
_SCORE_GRADIENTS = _ATTENTION + HEAD_COUNT
_SECOND_GRADIENTS = _SCORE_GRADIENTS + HEAD_COUNT
_WORKSPACE_SIZE = (_SECOND_GRADIENTS + UNIT_COUNT) * DIRECTION_COUNT

_FLAT_DIRECTIONS = DIRECTIONS.ravel()
_MIN_EXPONENT = -20.0
_SQUARING_COUNT = 6


class _Row(NamedTuple):
    """A value for each direction."""

    a: Float32x16
    b: Float32x16
    c: Float32x16
    d: Float32x16
    e: Float32x16
    f: Float32x16


def check_pooling_shapes(features: Floats, queries: Floats, shared_weights: Floats) -> None:
    """Raise ValueError unless the shapes are those of `pool_directions`. The kernels check no bounds."""
    if (
        not 0 < find_weight_rows(shared_weights).channel_bias * DIRECTION_COUNT <= features.shape[1]
        or queries.shape != (len(features), QUERY_SIZE * UNIT_COUNT)
        or shared_weights.shape[1:] != (UNIT_COUNT,)
    ):
        raise ValueError(
            f"features {features.shape} and queries {queries.shape} do not match {shared_weights.shape}"
        )


def run_pooling(features: Floats, queries: Floats, shared_weights: Floats) -> Floats:
    """Return `pool_directions` for NumPy arrays, or raise ValueError if their shapes do not match."""
    check_pooling_shapes(features, queries, shared_weights)
    pooled = np.empty((len(features), HEAD_COUNT * POOLED_SIZE), np.float32)
    features, queries, shared_weights = (
        np.require(array, np.float32, ["C", "W"]) for array in (features, queries, shared_weights)
    )
    _run_forward_kernel(features, queries, shared_weights, pooled)
    return pooled


@inline
def _fill_row(value: float) -> _Row:
    vector = broadcast(value)
    return _Row(vector, vector, vector, vector, vector, vector)


@inline
def _load_row(array: Floats, row_index: int) -> _Row:
    start = np.uint64(row_index * DIRECTION_COUNT)
    return _Row(
        load(array, start),
        load(array, start + np.uint64(SIMD_WIDTH)),
        load(array, start + np.uint64(2 * SIMD_WIDTH)),
        load(array, start + np.uint64(3 * SIMD_WIDTH)),
        load(array, start + np.uint64(4 * SIMD_WIDTH)),
        load(array, start + np.uint64(5 * SIMD_WIDTH)),
    )


@inline
def _store_row(array: Floats, row_index: int, row: _Row) -> None:
    start = row_index * DIRECTION_COUNT
    store(array, start, row.a, SIMD_WIDTH)
    store(array, start + SIMD_WIDTH, row.b, SIMD_WIDTH)
    store(array, start + 2 * SIMD_WIDTH, row.c, SIMD_WIDTH)
    store(array, start + 3 * SIMD_WIDTH, row.d, SIMD_WIDTH)
    store(array, start + 4 * SIMD_WIDTH, row.e, SIMD_WIDTH)
    store(array, start + 5 * SIMD_WIDTH, row.f, SIMD_WIDTH)


@inline
def _add_scaled_row(total: _Row, scale: float, array: Floats, row_index: int) -> _Row:
    a, b, c, d, e, f = _load_row(array, row_index)
    x = broadcast(scale)
    return _Row(
        total.a + x * a, total.b + x * b, total.c + x * c, total.d + x * d, total.e + x * e, total.f + x * f
    )


@inline
def _multiply_rows(x: _Row, y: _Row) -> _Row:
    return _Row(x.a * y.a, x.b * y.b, x.c * y.c, x.d * y.d, x.e * y.e, x.f * y.f)


@inline
def _sum_products(x: _Row, array: Floats, row_index: int) -> Float32x16:
    """Return a vector whose lanes sum to the dot product of `x` and a row of `array`."""
    y = _load_row(array, row_index)
    return x.a * y.a + x.b * y.b + x.c * y.c + x.d * y.d + x.e * y.e + x.f * y.f


@inline
def _mask_row(row: _Row, mask: _Row) -> _Row:
    """Return `row` where `mask` is positive, and 0 elsewhere."""
    return _Row(
        where(mask.a > 0, row.a, 0),
        where(mask.b > 0, row.b, 0),
        where(mask.c > 0, row.c, 0),
        where(mask.d > 0, row.d, 0),
        where(mask.e > 0, row.e, 0),
        where(mask.f > 0, row.f, 0),
    )


@inline
def _compute_exponential(exponent: Float32x16) -> Float32x16:
    """Return exp(`exponent`) for `exponent` <= 0, by scaling and squaring a Taylor polynomial."""
    x = max(exponent, _MIN_EXPONENT) * 2.0**-_SQUARING_COUNT
    power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24))))
    for _ in range(_SQUARING_COUNT):
        power = power * power
    return power


@inline
def _store_softmax(workspace: Floats, row_index: int, scores: _Row) -> None:
    a, b, c, d, e, f = scores
    offset = find_min_lane(-max(max(max(a, b), max(c, d)), max(e, f)))
    _store_row(workspace, row_index, scores)
    total = broadcast(0)
    for start in range(row_index * DIRECTION_COUNT, (row_index + 1) * DIRECTION_COUNT, SIMD_WIDTH):
        power = _compute_exponential(SCORE_GAIN * (load(workspace, start) + offset))
        store(workspace, start, power, SIMD_WIDTH)
        total += power
    _store_row(
        workspace, row_index, _add_scaled_row(_fill_row(0), 1 / sum_lanes(total), workspace, row_index)
    )


@inline
def _compute_attention(channels: Floats, queries: Floats, weights: Floats, workspace: Floats) -> None:
    """Write one sample's hidden layers and attention to `workspace`."""
    rows = find_weight_rows(weights)
    channel_count = rows.channel_bias
    for unit in range(UNIT_COUNT):
        row = _fill_row(weights[rows.channel_bias, unit] + queries[3 * UNIT_COUNT + unit])
        for axis in range(3):
            row = _add_scaled_row(row, queries[axis * UNIT_COUNT + unit], workspace, _DIRECTIONS + axis)
        for channel in range(channel_count):
            row = _add_scaled_row(row, weights[channel, unit], channels, channel)
        _store_row(workspace, _FIRST + unit, _mask_row(row, row))
    for unit in range(UNIT_COUNT):
        row = _fill_row(weights[rows.mixing_bias, unit])
        for source in range(UNIT_COUNT):
            row = _add_scaled_row(row, weights[rows.mixing + source, unit], workspace, _FIRST + source)
        _store_row(workspace, _SECOND + unit, _mask_row(row, row))
    for head in range(HEAD_COUNT):
        row = _fill_row(0)
        for source in range(UNIT_COUNT):
            row = _add_scaled_row(row, weights[rows.scores + head, source], workspace, _SECOND + source)
        _store_softmax(workspace, _ATTENTION + head, row)


@inline
def _store_directions(workspace: Floats) -> None:
    for axis in range(3):
        _store_row(workspace, _DIRECTIONS + axis, _load_row(_FLAT_DIRECTIONS, axis))


@inline
def compute_pooled(features: Floats, queries: Floats, weights: Floats, pooled: Floats) -> None:
    """Write the result of `pool_directions` to `pooled`."""
    workspace = allocate_stack(_WORKSPACE_SIZE)
    _store_directions(workspace)
    for sample in range(len(features)):
        _compute_attention(features[sample], queries[sample], weights, workspace)
        for head in range(HEAD_COUNT):
            attention = _load_row(workspace, _ATTENTION + head)
            for source in range(POOLED_SIZE):
                pooled[sample, head * POOLED_SIZE + source] = sum_lanes(
                    _sum_products(attention, workspace, _DIRECTIONS + source)
                )


@inline
def _add_to_sums(sums: Floats, weight_row: int, unit: int, vector: Float32x16) -> None:
    index = (weight_row, unit * SIMD_WIDTH)
    store(sums, index, load(sums, index) + vector, SIMD_WIDTH)


@inline
def _sum_vectors(row: _Row) -> Float32x16:
    return (row.a + row.b) + (row.c + row.d) + (row.e + row.f)


@inline
def compute_pooling_gradients(
    features: Floats,
    queries: Floats,
    weights: Floats,
    pooled_gradients: Floats,
    query_gradients: Floats,
    sums: Floats,
) -> None:
    """Backpropagate `pooled_gradients` through `pool_directions`.

    Args:
        features: The first argument of the forward pass, which gets no gradients.
        queries: Its second argument.
        weights: Its third argument.
        pooled_gradients: The gradients of its result.
        query_gradients: Receives the gradients of `queries`.
        sums: [rows of `weights`, UNIT_COUNT * SIMD_WIDTH]: receives each weight's gradient, as a vector whose
            lanes the caller sums.
    """
    rows = find_weight_rows(weights)
    channel_count = rows.channel_bias
    workspace = allocate_stack(_WORKSPACE_SIZE)
    _store_directions(workspace)
    for weight_row in range(len(sums)):
        for column in range(sums.shape[1]):
            sums[weight_row, column] = 0
    for sample in range(len(features)):
        channels = features[sample]
        gradients = pooled_gradients[sample]
        _compute_attention(channels, queries[sample], weights, workspace)
        for head in range(HEAD_COUNT):
            row = _fill_row(0)
            for source in range(POOLED_SIZE):
                row = _add_scaled_row(
                    row, gradients[head * POOLED_SIZE + source], workspace, _DIRECTIONS + source
                )
            mean = sum_lanes(_sum_products(row, workspace, _ATTENTION + head))
            _store_row(workspace, _SCORE_GRADIENTS + head, row)
            row = _add_scaled_row(
                _fill_row(-SCORE_GAIN * mean), SCORE_GAIN, workspace, _SCORE_GRADIENTS + head
            )
            row = _multiply_rows(row, _load_row(workspace, _ATTENTION + head))
            _store_row(workspace, _SCORE_GRADIENTS + head, row)
            for source in range(UNIT_COUNT):
                _add_to_sums(
                    sums, rows.scores + head, source, _sum_products(row, workspace, _SECOND + source)
                )

        for unit in range(UNIT_COUNT):
            row = _fill_row(0)
            for head in range(HEAD_COUNT):
                row = _add_scaled_row(
                    row, gradients[head * POOLED_SIZE + 3 + unit], workspace, _ATTENTION + head
                )
                row = _add_scaled_row(
                    row, weights[rows.scores + head, unit], workspace, _SCORE_GRADIENTS + head
                )
            row = _mask_row(row, _load_row(workspace, _SECOND + unit))
            _store_row(workspace, _SECOND_GRADIENTS + unit, row)
            _add_to_sums(sums, rows.mixing_bias, unit, _sum_vectors(row))
            for source in range(UNIT_COUNT):
                _add_to_sums(sums, rows.mixing + source, unit, _sum_products(row, workspace, _FIRST + source))

        for unit in range(UNIT_COUNT):
            row = _fill_row(0)
            for target in range(UNIT_COUNT):
                row = _add_scaled_row(
                    row, weights[rows.mixing + unit, target], workspace, _SECOND_GRADIENTS + target
                )
            row = _mask_row(row, _load_row(workspace, _FIRST + unit))
            total = _sum_vectors(row)
            _add_to_sums(sums, rows.channel_bias, unit, total)
            query_gradients[sample, 3 * UNIT_COUNT + unit] = sum_lanes(total)
            for axis in range(3):
                query_gradients[sample, axis * UNIT_COUNT + unit] = sum_lanes(
                    _sum_products(row, workspace, _DIRECTIONS + axis)
                )
            for channel in range(channel_count):
                _add_to_sums(sums, channel, unit, _sum_products(row, channels, channel))


@kernel
def _run_forward_kernel(features: Floats, queries: Floats, weights: Floats, pooled: Floats) -> None:
    compute_pooled(features, queries, weights, pooled)
