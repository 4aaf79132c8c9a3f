"""Remembers obstacles that the current scan may miss, and finds the obstacles that move.

Three kinds of return are remembered, until a later scan measures them again. A return in the blind zone stays
for as long as it is in that zone and its beams have no return. Drivers understate `range_min`, so the zone
reaches to the shortest range that was ever measured. The return of a thin obstacle, which the beams may pass
on both sides, stays for `_THIN_MEMORY_S`. A return that leaves the field of view stays for as long as it is
out of view and beside the body.
"""

import math

import numpy as np

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation
from jink.core.arrays import Array, Floats
from jink.policies.safety.layout import (
    MAX_REMEMBERED_COUNT,
    POINT_CAPACITY,
    FilterContext,
    Record,
    get_body_frame,
)
from jink.policies.safety.motion import (
    Frame,
    Point,
    compute_norm,
    compute_squared_norm,
    rotate_vector,
    transform_to_child,
    transform_to_parent,
)
from jink.policies.safety.polar_bins import (
    BINS,
    DIRECTIONS,
    FORWARD_BIN,
    get_adjacent_ranges,
    has_farther_range,
    has_nearer_range,
)
from jink.policies.safety.traversal import (
    NEIGHBOR_DISTANCE,
    collect_bins,
    collect_results,
    find_minimum,
    find_polar_bin,
)

_MIN_BLIND_RADIUS_M = 0.2  # the LDS-02 declares a range_min of 0 and is blind under 0.16 m
MAX_BLIND_RADIUS_M = 0.6
_RANGE_TOLERANCE_M = 0.05
_BLIND_ZONE_STRIDE = 2  # at most 2 cm between the remembered points of a surface
NO_APPROACH_RANGE_M = _MIN_BLIND_RADIUS_M + _RANGE_TOLERANCE_M
"""Within this range, the health monitor can never tell a failed scanner from its blind zone."""

_BESIDE_BODY_M = 0.1
_THIN_MEMORY_S = 1.01  # not a multiple of a usual scan period, so rounding decides nothing
_MIN_THIN_DEPTH_M = 0.1  # by which the ranges on both sides of a thin obstacle are longer

_MOTION_STRIDE = 3  # only every third near return is tested
_MOTION_RANGE_M = 0.4  # how far motion is detected beyond the moving margin, and beyond the blind zone
_ODOMETRY_ERROR_FRACTION = 0.25  # of the displacement of a point between two scans
_MIN_MOVING_COUNT = 2
_MAX_OBJECT_STEP_M = 0.6  # from the former surface of a moving object to its new one

_POINT_INDICES = np.arange(POINT_CAPACITY)


@equation
def update_obstacles(
    context: FilterContext, memory: Record, frame: Frame, time_s: float, has_empty_beams: bool
) -> None:
    """Advance the obstacles from the scan in `memory` to the one in the workspace, taken in `frame`.

    `has_empty_beams` is whether any beam of the new scan has no return.
    """
    workspace = context.workspace
    previous_frame = get_body_frame(memory)
    motion = Frame(
        transform_to_child(previous_frame, frame.position_m), frame.x_axis * previous_frame.x_axis.conjugate()
    )
    _find_moving_points(context, memory, motion)
    _store_previous_returns(context, memory, frame, motion, has_empty_beams)
    if memory["half_view_deg"] < FORWARD_BIN:
        _store_returns_leaving_view(context, memory, motion)
    count = memory["remembered_count"]
    indices = workspace["indices"]
    arguments = (memory, workspace["ranges_m"], frame, time_s, context.enclosing_range_m + _BESIDE_BODY_M)
    count = collect_results(_select_retained, _POINT_INDICES[:count], arguments, indices)
    newest_indices = indices[max(0, count - MAX_REMEMBERED_COUNT) : count]
    collect_results(_get_element, newest_indices, (memory["remembered_m"],), memory["remembered_m"])
    collect_results(_get_element, newest_indices, (memory["expiry_times_s"],), memory["expiry_times_s"])
    memory["remembered_count"] = len(newest_indices)


@equation
def update_blind_radius(context: FilterContext, memory: Record, range_min_m: float) -> None:
    """Set the radius of the blind zone from the scan in `memory`, and the minimum range that it declares."""
    shortest_m = memory["shortest_range_m"]
    if shortest_m > max(_MIN_BLIND_RADIUS_M, memory["nearest_range_m"]):
        arguments = (memory["ranges_m"], context.workspace["body_ranges_m"])
        shortest_m = min(shortest_m, find_minimum(_get_external_range, BINS, arguments))
        memory["shortest_range_m"] = shortest_m
    memory["blind_radius_m"] = max(shortest_m, range_min_m, _MIN_BLIND_RADIUS_M) + _RANGE_TOLERANCE_M


@equation
def collect_obstacles(context: FilterContext, memory: Record, travel_m: float) -> int:
    """Write the returns that the body can reach in `travel_m`, and all remembered points, to `obstacles_m`.

    Returns:
        The number of points, which are in the body frame. The remembered points are the first.
    """
    obstacles_m = context.workspace["obstacles_m"]
    remembered_m = memory["remembered_m"][: memory["remembered_count"]]
    count = collect_results(get_child_point, remembered_m, (get_body_frame(memory),), obstacles_m)
    radius_m = travel_m + context.enclosing_range_m
    if memory["nearest_range_m"] < radius_m:
        bins = context.workspace["indices"]
        bin_count = collect_bins(_is_near, memory["ranges_m"], (radius_m,), bins)
        count += collect_results(
            _get_return, bins[:bin_count], (memory, context.workspace), obstacles_m[count:]
        )
    return count


@equation
def _find_moving_points(context: FilterContext, memory: Record, motion: Frame) -> None:
    """Store the near returns of the new scan that lie in space which the previous scan measured as free."""
    radius_m = (
        min(context.braking_range_m, context.enclosing_range_m + _MOTION_RANGE_M) + context.moving_margin_m
    )
    radius_m = max(radius_m, memory["blind_radius_m"] + _MOTION_RANGE_M)
    workspace = context.workspace
    indices = workspace["indices"]
    count = collect_bins(_is_near_and_wide, workspace["ranges_m"], (radius_m,), indices)
    arguments = (memory, workspace["ranges_m"], motion)
    count = collect_results(_select_new_return, indices[:count:_MOTION_STRIDE], arguments, memory["moving_m"])
    memory["moving_count"] = count if count >= _MIN_MOVING_COUNT else 0


@equation
def _store_previous_returns(
    context: FilterContext, memory: Record, frame: Frame, motion: Frame, has_empty_beams: bool
) -> None:
    """Append the returns of the previous scan that are thin, or that are now in the blind zone."""
    workspace = context.workspace
    origin_m = memory["origin_m"]
    scanner_m = transform_to_parent(motion, origin_m)
    zone_radius_m = memory["blind_radius_m"] + abs(scanner_m - origin_m)
    indices = workspace["indices"]
    for is_thin in (False, True):
        if is_thin:
            count = collect_bins(_is_near_and_thin, memory["ranges_m"], (context.braking_range_m,), indices)
        elif has_empty_beams and memory["nearest_range_m"] < zone_radius_m:
            count = collect_bins(_is_near, memory["ranges_m"], (zone_radius_m,), indices)
        else:
            continue
        # A return that vanishes beside a moving object was that object. The shadow of an obstacle that is
        # already hidden looks like motion too.
        moved_m = complex(math.inf, 0)
        if memory["moving_count"] and not (is_thin or _has_hidden_points(memory)):
            moved_m = transform_to_parent(frame, _compute_mean(memory["moving_m"][: memory["moving_count"]]))
        start = memory["remembered_count"]
        arguments = (memory, workspace, moved_m)
        stride = 1 if is_thin else _BLIND_ZONE_STRIDE
        stop = start + collect_results(
            _select_static_return, indices[:count:stride], arguments, memory["remembered_m"][start:]
        )
        memory["expiry_times_s"][start:stop] = memory["time_s"] + (_THIN_MEMORY_S if is_thin else 0.0)
        memory["remembered_count"] = stop


@equation
def _store_returns_leaving_view(context: FilterContext, memory: Record, motion: Frame) -> None:
    """Append the near returns of the previous scan that are now outside the field of view."""
    bins = context.workspace["indices"]
    count = collect_bins(_is_near, memory["ranges_m"], (context.enclosing_range_m + _BESIDE_BODY_M,), bins)
    start = memory["remembered_count"]
    arguments = (memory, context.workspace, motion, math.cos(math.radians(memory["half_view_deg"] + 0.5)))
    stop = start + collect_results(
        _select_leaving_return, bins[:count], arguments, memory["remembered_m"][start:]
    )
    memory["expiry_times_s"][start:stop] = memory["time_s"]
    memory["remembered_count"] = stop


@equation
def _has_hidden_points(memory: Record) -> bool:
    """Return whether a point has outlived its expiry time, which only a hidden point can."""
    expiry_times_s = memory["expiry_times_s"][: memory["remembered_count"]]
    return bool(find_minimum(_get_value, expiry_times_s, ()) < memory["time_s"])


@equation
def _compute_mean(points_m: Array) -> complex:
    total_m = 0j
    for point_m in points_m:
        total_m += point_m
    return total_m * (1 / len(points_m))


@equation
def _get_value(value: Real) -> Real:
    return value


@equation
def _get_element(index: Real, values: Array) -> tuple[Condition, Real]:
    return index >= 0, values[index]


@equation
def get_child_point(point_m: Point, frame: Frame) -> tuple[Condition, Point]:
    """Select every point for `collect_results`, and transform it to `frame`."""
    return point_m.real < math.inf, transform_to_child(frame, point_m)


@equation
def _get_external_range(bin_index: Real, ranges_m: Floats, body_ranges_m: Floats) -> Real:
    return ops.where(ranges_m[bin_index] > body_ranges_m[bin_index], ranges_m[bin_index], math.inf)


@equation
def _get_return(bin_index: Real, memory: Record, workspace: Record) -> tuple[Condition, Point]:
    """Select the body-frame point of a finite range. A range that is too close is on the body's boundary."""
    range_m = memory["ranges_m"][bin_index]
    point_m = memory["origin_m"] + rotate_vector(range_m, DIRECTIONS[bin_index])
    return bin_index >= 0, ops.where(range_m == 0, workspace["boundary_m"][bin_index], point_m)


@equation
def _is_near(range_m: Real, right_m: Real, left_m: Real, radius_m: float) -> Condition:
    return range_m < radius_m


@equation
def _is_near_and_thin(range_m: Real, right_m: Real, left_m: Real, radius_m: float) -> Condition:
    background_m = range_m + _MIN_THIN_DEPTH_M
    return (range_m < radius_m) & (right_m > background_m) & (left_m > background_m)


@equation
def _is_near_and_wide(range_m: Real, right_m: Real, left_m: Real, radius_m: float) -> Condition:
    background_m = range_m + _MIN_THIN_DEPTH_M
    return (range_m < radius_m) & ((right_m <= background_m) | (left_m <= background_m))


@equation
def _select_static_return(
    bin_index: Real, memory: Record, workspace: Record, moved_m: complex
) -> tuple[Condition, Point]:
    point_m = transform_to_parent(get_body_frame(memory), _get_return(bin_index, memory, workspace)[1])
    return compute_squared_norm(point_m - moved_m) > _MAX_OBJECT_STEP_M**2, point_m


@equation
def _select_leaving_return(
    bin_index: Real, memory: Record, workspace: Record, motion: Frame, view_cosine: float
) -> tuple[Condition, Point]:
    point_m = _get_return(bin_index, memory, workspace)[1]
    offset_m = transform_to_child(motion, point_m) - memory["origin_m"]
    is_out_of_view = offset_m.real < view_cosine * compute_norm(offset_m)
    return is_out_of_view, transform_to_parent(get_body_frame(memory), point_m)


@equation
def _select_new_return(
    bin_index: Real, memory: Record, ranges_m: Floats, motion: Frame
) -> tuple[Condition, Point]:
    origin_m = memory["origin_m"]
    point_m = origin_m + rotate_vector(ranges_m[bin_index], DIRECTIONS[bin_index])
    previous_point_m = transform_to_parent(motion, point_m)
    previous_bin = find_polar_bin(previous_point_m - origin_m)
    previous_range_m = compute_norm(previous_point_m - origin_m)
    error_m = _ODOMETRY_ERROR_FRACTION * compute_norm(previous_point_m - point_m)
    limit_m = previous_range_m + _RANGE_TOLERANCE_M + error_m
    previous_ranges_m = memory["ranges_m"]
    right_m, left_m = get_adjacent_ranges(previous_ranges_m, previous_bin, NEIGHBOR_DISTANCE)
    was_free = (right_m > limit_m) & (left_m > limit_m)
    was_free = was_free & ~has_nearer_range(previous_ranges_m, previous_bin, limit_m)
    # A static obstacle that leaves the blind zone also appears where there was no return.
    was_visible = (previous_range_m > memory["blind_radius_m"]) | (previous_ranges_m[previous_bin] < math.inf)
    return was_free & was_visible, point_m


@equation
def _select_retained(
    index: Real, memory: Record, ranges_m: Floats, frame: Frame, time_s: float, beside_range_m: float
) -> tuple[Condition, Real]:
    offset_m = transform_to_child(frame, memory["remembered_m"][index]) - memory["origin_m"]
    bin_index = find_polar_bin(offset_m)
    range_m = compute_norm(offset_m)
    is_measured = has_nearer_range(ranges_m, bin_index, range_m + _RANGE_TOLERANCE_M)
    is_hidden = (range_m < memory["blind_radius_m"]) & has_farther_range(ranges_m, bin_index, math.inf)
    is_behind = (range_m < beside_range_m) & (abs(bin_index - FORWARD_BIN) > memory["half_view_deg"])
    is_unexpired = time_s < memory["expiry_times_s"][index]
    return is_behind | ((is_hidden | is_unexpired) & ~is_measured), index
