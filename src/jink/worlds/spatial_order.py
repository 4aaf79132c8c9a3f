"""Sorts shapes along their outlines or a Hilbert curve, so that consecutive shapes are close together."""

import functools

import numpy as np

from jink.backends.jit import kernel
from jink.backends.simd import SIMD_WIDTH
from jink.core.arrays import Floats, Ints

_CURVE_ORDER = 8  # the curve visits 2**8 by 2**8 cells
_MAX_UNSORTED_COUNT = 48  # the order of so few shapes has no effect on speed
_LONG_SEGMENT_RATIO = 6  # to the mean length
_MIN_CHAINED_COUNT = 512  # with fewer segments, tracing their chains costs more than it saves
_MIN_CHAIN_LENGTH = 32  # segments
_NO_SEGMENT = -1


def sort_circles(circles: Floats) -> Floats:
    """Return `circles` [n, 3] in the order of their centers along the curve."""
    if len(circles) <= _MAX_UNSORTED_COUNT:
        return circles
    return circles.take(_compute_curve_indices(circles[:, :2]).argsort(), axis=0)


def sort_segments(segments: Floats) -> Floats:
    """Return `segments` [n, 4] in a spatial order, with the long segments after the others.

    The order is that of the midpoints along the curve, or else that of the chains which the segments form if
    it gives smaller blocks. The curve jumps between the walls of a track; a noisy map's chains are scattered.
    """
    if len(segments) <= _MAX_UNSORTED_COUNT:
        return segments
    ax, ay, bx, by = segments.T
    lengths = np.abs(bx - ax) + np.abs(by - ay)
    is_long = lengths * len(lengths) > _LONG_SEGMENT_RATIO * lengths.sum()
    keys = _compute_curve_indices(segments[:, :2] + segments[:, 2:]).astype(np.int64)
    key_offsets = is_long * (len(keys) + 4**_CURVE_ORDER)
    along_curve = segments.take((keys + key_offsets).argsort(), axis=0)
    if len(segments) < _MIN_CHAINED_COUNT:
        return along_curve
    _assign_chain_keys(_find_successors(segments), keys)
    along_chains = segments.take((keys + key_offsets).argsort(), axis=0)
    return min(along_curve, along_chains, key=_sum_block_extents)


def _sum_block_extents(segments: Floats) -> float:
    """Return the sum of the width and the height of the bounding box of each full block of `segments`."""
    points = segments[: len(segments) // SIMD_WIDTH * SIMD_WIDTH].reshape(-1, 2 * SIMD_WIDTH, 2)
    return float(np.ptp(points, axis=1).sum())


def _find_successors(segments: Floats) -> Ints:
    """Return, for each of `segments`, the index of a segment that starts at its end, or `_NO_SEGMENT`."""
    starts, ends = np.ascontiguousarray(segments, float).view(complex).T
    order = starts.argsort()
    successors = order.take(starts[order].searchsorted(ends), mode="clip")
    return np.where(starts[successors] == ends, successors, _NO_SEGMENT)


@kernel
def _assign_chain_keys(successors: Ints, keys: Ints) -> None:
    """Give the segments of each long chain consecutive negative `keys`. This overwrites `successors`."""
    next_key = -len(keys)
    for first_segment in range(len(keys)):
        length = 0
        segment = first_segment
        while successors[segment] != _NO_SEGMENT and length < _MIN_CHAIN_LENGTH:
            length += 1
            segment = successors[segment]
            if segment == first_segment:
                break
        if length < _MIN_CHAIN_LENGTH:
            continue
        segment = first_segment
        while successors[segment] != _NO_SEGMENT:
            keys[segment] = next_key
            next_key += 1
            successor = successors[segment]
            successors[segment] = _NO_SEGMENT
            segment = successor


def _compute_curve_indices(points: Floats) -> Ints:
    """Return the index of each of `points` [n, 2] on a curve that fills a square around them."""
    offsets = points.T.copy()
    offsets -= offsets.min(axis=1, keepdims=True)
    columns, rows = (offsets * ((2**_CURVE_ORDER - 1) / (offsets.max() or 1))).astype(int)
    return _make_hilbert_table()[rows, columns]


@functools.cache
def _make_hilbert_table() -> Ints:
    """Return [rows, columns]: the index of each cell on the curve, whose ends are in row 0."""
    table = np.zeros((1, 1), np.int32)
    for _ in range(_CURVE_ORDER):
        size = table.size
        table = np.block([[table.T, table[::-1, ::-1].T + 3 * size], [table + size, table + 2 * size]])
    return table
