"""The compiled form of the safety filter, for batches in a simulator."""

import math
from typing import Any, NamedTuple

import numpy as np

from jink.backends.jit import implement_operation, inline, kernel
from jink.backends.simd import (
    SIMD_WIDTH,
    broadcast,
    find_min_lane,
    load,
    load_partial,
    pop_lowest_bit,
    store,
    to_bitmask,
    where,
)
from jink.core.arrays import Array, Floats, Ints
from jink.geometry.rotations import rotate_2d
from jink.policies.safety import traversal
from jink.policies.safety.filter import add_scan
from jink.policies.safety.layout import FilterContext, Record, compute_velocity, get_body_frame
from jink.policies.safety.motion import (
    Action,
    Arc,
    Frame,
    MotionEstimate,
    Velocity,
    compute_arc_frame,
    compute_norm,
    predict_velocity,
    rotate_vector,
    transform_to_child,
    transform_to_parent,
)
from jink.policies.safety.polar_bins import (
    BIN_COUNT,
    BIN_WIDTH_RAD,
    FORWARD_BIN,
    AngularBins,
    find_bin_indices,
    get_adjacent_ranges,
)
from jink.policies.safety.recovery import filter_action
from jink.policies.safety.traversal import NEIGHBOR_DISTANCE, Arguments, Equation

RUN_LENGTH = 4
# atan(x) / x as a polynomial in x², within 2e-8 for |x| <= 1 (Abramowitz and Stegun, 4.4.49).
_ARCTANGENT_COEFFICIENTS = (
    0.0028662257, -0.0161657367, 0.0429096138, -0.0752896400, 0.1065626393, -0.1420889944, 0.1999355085,
    -0.3333314528, 1.0,
)  # fmt: skip
_MIN_OFFSET_M = 1e-12


class ScanLayout(NamedTuple):
    """The mapping from a simulated scan to the polar bins."""

    runs: Ints
    """[runs, 1 + RUN_LENGTH]: a bin and some of its beams, the last of which is repeated to fill the row."""
    beam_bins: AngularBins
    no_return_m: float
    """A range of at least this is no return."""


@kernel
def add_scans(
    context: FilterContext,
    memories: Array,
    layout: ScanLayout,
    observations: Floats,
    poses: Array,
    time_s: float,
) -> None:
    """Add the scan of each row of `observations`, and then add the remembered obstacles to that scan.

    `poses` is [vehicles, 2]: the body's position and its x axis.
    """
    for index in range(len(memories)):
        _bin_scan(layout, observations[index], context.workspace["ranges_m"])
        add_scan(context, memories[index], Frame(poses[index, 0], poses[index, 1]), time_s, 0.0)
        _add_remembered_returns(layout.beam_bins, memories[index], observations[index])


@kernel
def filter_actions(
    context: FilterContext, memories: Array, measured: Floats, predicted: Floats, actions: Floats, dt_s: float
) -> None:
    """Filter `actions` in place, and advance the `predicted` velocities by `dt_s`. All are [vehicles, 2]."""
    for index in range(len(memories)):
        velocity = Velocity(predicted[index, 0], predicted[index, 1])
        motion = MotionEstimate(Velocity(measured[index, 0], measured[index, 1]), velocity, 0.0)
        action = Action(actions[index, 0], actions[index, 1])
        action = filter_action(context, memories[index], action, motion).action
        actions[index, 0], actions[index, 1] = action
        predicted[index, 0], predicted[index, 1] = predict_velocity(
            velocity,
            compute_velocity(context, action),
            dt_s,
            context.response_time_s,
            context.acceleration_m_s2,
        )


@inline
def _bin_scan(layout: ScanLayout, beams_m: Floats, ranges_m: Floats) -> None:
    """Write the minimum range of each bin, which is NaN if the bin has no measurement."""
    ranges_m[:] = math.inf
    for run in range(len(layout.runs)):
        nearest_m = ranges_m[layout.runs[run, 0]]
        for column in range(1, 1 + RUN_LENGTH):
            range_m = beams_m[layout.runs[run, column]]
            nearest_m = range_m if range_m < nearest_m else nearest_m
        ranges_m[layout.runs[run, 0]] = nearest_m
    for first_bin in range(0, BIN_COUNT, SIMD_WIDTH):
        bins_m = load_partial(ranges_m, first_bin, BIN_COUNT - first_bin)
        bins_m = where(bins_m >= math.inf, math.nan, where(bins_m >= layout.no_return_m, math.inf, bins_m))
        store(ranges_m, first_bin, bins_m, BIN_COUNT - first_bin)


@inline
def _add_remembered_returns(beam_bins: AngularBins, memory: Record, beams_m: Floats) -> None:
    # The beams are symmetric about the x axis. A cosine rejects the points behind them without an arctangent.
    view_cosine = math.cos(min(beam_bins.width_rad - beam_bins.first_center_rad, math.pi))
    for index in range(memory["remembered_count"]):
        offset_m = (
            transform_to_child(get_body_frame(memory), memory["remembered_m"][index]) - memory["origin_m"]
        )
        range_m = compute_norm(offset_m)
        if offset_m.real < view_cosine * range_m:
            continue
        beam = find_bin_indices(beam_bins, offset_m)
        if beam < beam_bins.size and not beams_m[beam] <= range_m:  # also replaces NaN
            beams_m[beam] = range_m


def _rotate_vector(vector: complex, x_axis: complex) -> complex:
    return complex(*rotate_2d(vector.real, vector.imag, x_axis.real, x_axis.imag))


def _find_range_bounds(ranges_m: Floats) -> tuple[float, float]:
    nearest_m = broadcast(math.inf)
    farthest_m = broadcast(0.0)
    for first_bin in range(0, BIN_COUNT, SIMD_WIDTH):
        bins_m = load(ranges_m, min(first_bin, BIN_COUNT - SIMD_WIDTH))
        nearest_m = min(nearest_m, bins_m)
        farthest_m = max(farthest_m, bins_m)
    return float(find_min_lane(nearest_m)), -float(find_min_lane(-farthest_m))


def _find_polar_bin(offset_m: complex) -> int:
    x_m = abs(offset_m.real)
    y_m = abs(offset_m.imag)
    ratio = min(x_m, y_m) / max(x_m, y_m, _MIN_OFFSET_M)
    square = ratio * ratio
    angle_rad = _ARCTANGENT_COEFFICIENTS[0]
    for index in range(1, len(_ARCTANGENT_COEFFICIENTS), 2):  # two terms at once halve the latency
        terms = _ARCTANGENT_COEFFICIENTS[index] * square + _ARCTANGENT_COEFFICIENTS[index + 1]
        angle_rad = angle_rad * (square * square) + terms
    angle_rad *= ratio
    angle_rad = math.pi / 2 - angle_rad if y_m > x_m else angle_rad
    angle_rad = math.copysign(math.pi - angle_rad if offset_m.real < 0 else angle_rad, offset_m.imag)
    return min(max(int(angle_rad * (1 / BIN_WIDTH_RAD) + (FORWARD_BIN + 0.5)), 0), BIN_COUNT - 1)


def _collect_bins(predicate: Equation, ranges_m: Floats, arguments: Arguments, buffer: Ints) -> int:
    count = 0
    first_bin = 0
    while first_bin < BIN_COUNT:
        if NEIGHBOR_DISTANCE <= first_bin <= BIN_COUNT - NEIGHBOR_DISTANCE - SIMD_WIDTH:
            right_m = load(ranges_m, first_bin - NEIGHBOR_DISTANCE)
            left_m = load(ranges_m, first_bin + NEIGHBOR_DISTANCE)
            lanes = to_bitmask(predicate(load(ranges_m, first_bin), right_m, left_m, *arguments), SIMD_WIDTH)
            while lanes:
                lane, lanes = pop_lowest_bit(lanes)
                buffer[np.uint64(count)] = first_bin + lane
                count += 1
            first_bin += SIMD_WIDTH
        else:  # a neighbor may wrap around
            neighbors_m = get_adjacent_ranges(ranges_m, first_bin, NEIGHBOR_DISTANCE)
            buffer[count] = first_bin
            count += predicate(ranges_m[first_bin], neighbors_m[0], neighbors_m[1], *arguments)
            first_bin += 1
    return count


def _copy_values(values: Array, buffer: Array) -> None:
    for index in range(len(values)):
        buffer[index] = values[index]


def _collect_results(function: Equation, values: Array, arguments: Arguments, buffer: Array) -> int:
    count = np.uint64(0)
    for index in range(len(values)):
        is_selected, result = function(values[index], *arguments)
        buffer[count] = result  # a branch would be mispredicted
        count += np.uint64(is_selected)
    return np.int64(count)  # type: ignore[return-value]


def _find_minimum(function: Equation, values: Array, arguments: Arguments) -> float:
    minimum = math.inf
    for index in range(len(values)):
        value = function(values[index], *arguments)
        minimum = value if value < minimum else minimum
    return minimum


def _find_first_step(predicate: Equation, arc: Arc, points_m: Array, arguments: Arguments) -> int:
    if not len(points_m):
        return arc.step_count + 1
    increment = compute_arc_frame(arc, 1)
    frame = increment
    for step in range(1, arc.step_count + 1):
        is_true = False
        for index in range(len(points_m)):  # without an early exit, LLVM vectorizes this loop
            is_true |= predicate(frame, points_m[index], *arguments)
        if is_true:
            return step
        frame = Frame(
            transform_to_parent(frame, increment.position_m), rotate_vector(frame.x_axis, increment.x_axis)
        )
    return arc.step_count + 1


def _exclude_matches(mask: bool, predicate: Equation, row_count: int, point_m: Any, arguments: Any) -> bool:
    row = 0
    while mask and row < row_count:
        mask = not predicate(row, point_m, *arguments)
        row += 1
    return mask


implement_operation(rotate_vector, _rotate_vector)
implement_operation(traversal.copy_values, _copy_values)
implement_operation(traversal.find_range_bounds, _find_range_bounds)
implement_operation(traversal.find_polar_bin, _find_polar_bin)
implement_operation(traversal.collect_bins, _collect_bins)
implement_operation(traversal.collect_results, _collect_results)
implement_operation(traversal.find_minimum, _find_minimum)
implement_operation(traversal.find_first_step, _find_first_step)
implement_operation(traversal.exclude_matches, _exclude_matches)
