"""The loops of the safety filter, as NumPy operations. `kernels` defines their compiled forms.

Most take an elementwise equation, which receives arrays here and scalars in a kernel, followed by the
entries of `arguments`. Results go to a caller's buffer, because a kernel cannot allocate.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jink.backends.ops import Condition, Real
from jink.core.arrays import Array, Floats, Ints
from jink.policies.safety.motion import Arc, Point, compute_arc_frame
from jink.policies.safety.polar_bins import BIN_COUNT, BIN_WIDTH_RAD, FORWARD_BIN

type Equation = Callable[..., Any]
type Arguments = tuple[Any, ...]

NEIGHBOR_DISTANCE = 3


def copy_values(values: Array, buffer: Array) -> None:
    """Copy `values` to `buffer`, which has the same length."""
    buffer[:] = values


def find_range_bounds(ranges_m: Floats) -> tuple[float, float]:
    """Return the minimum and the maximum of a polar scan, ignoring NaN."""
    return float(np.fmin.reduce(ranges_m, initial=math.inf)), float(np.fmax.reduce(ranges_m, initial=0))


def find_polar_bin(offset_m: Point) -> Real:
    """Return the polar bin of a direction. Bin k is at k - 180 degrees, and the last extends to 180°."""
    position = np.arctan2(offset_m.imag, offset_m.real) * (1 / BIN_WIDTH_RAD) + (FORWARD_BIN + 0.5)
    return np.minimum(position.astype(np.intp), BIN_COUNT - 1)


def collect_bins(predicate: Equation, ranges_m: Floats, arguments: Arguments, buffer: Ints) -> int:
    """Write the bins for which `predicate(range_m, right_m, left_m)` holds, and return their number.

    `right_m` and `left_m` are the ranges `NEIGHBOR_DISTANCE` bins away. A kernel passes SIMD vectors.
    """
    padded_m = np.concatenate((ranges_m[-NEIGHBOR_DISTANCE:], ranges_m, ranges_m[:NEIGHBOR_DISTANCE]))
    (bins,) = predicate(ranges_m, padded_m[:BIN_COUNT], padded_m[-BIN_COUNT:], *arguments).nonzero()
    buffer[: len(bins)] = bins
    return len(bins)


def collect_results(function: Equation, values: Array, arguments: Arguments, buffer: Array) -> int:
    """Write the selected results to the start of `buffer`, and return their number.

    `function(value)` returns whether the value is selected, and its result.
    """
    if not len(values):
        return 0
    is_selected, results = function(values, *arguments)
    selected = results[is_selected]
    buffer[: len(selected)] = selected
    return len(selected)


def find_minimum(function: Equation, values: Array, arguments: Arguments) -> float:
    """Return the minimum of `function(value)` other than NaN, or inf if there is none."""
    return float(np.fmin.reduce(function(values, *arguments), initial=math.inf)) if len(values) else math.inf


def find_first_step(predicate: Equation, arc: Arc, points_m: Array, arguments: Arguments) -> int:
    """Return the first step of `arc`, from 1, at which `predicate(frame, point_m)` holds for any point.

    The result is `arc.step_count + 1` if there is no such step.
    """
    if not len(points_m):
        return arc.step_count + 1
    frames = compute_arc_frame(arc, np.arange(1, arc.step_count + 1)[:, None])
    is_true = predicate(frames, points_m, *arguments)
    index = int(is_true.argmax())
    return index // len(points_m) + 1 if is_true.flat[index] else arc.step_count + 1


def exclude_matches(
    mask: Condition, predicate: Equation, row_count: int, point_m: Point, arguments: Arguments
) -> Condition:
    """Return whether `mask` holds and `predicate(row, point_m)` holds for no row under `row_count`."""
    if np.count_nonzero(mask):
        mask = mask.copy()
        mask[mask] = ~predicate(np.arange(row_count)[:, None], point_m[mask], *arguments).any(axis=0)
    return mask
