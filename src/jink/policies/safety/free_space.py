"""Stores recently observed free space, for a scanner with a field of view under 360°.

It consists of the car's path, and of the space that a few scans from distinct poses showed to be free. These
span about 5 s while the car moves. A car that stands keeps them for 30 s, so that it can still back out.
"""

import math

import numpy as np

from jink.backends.ops import Condition, Real, equation
from jink.core.arrays import Floats
from jink.policies.safety.footprint import Footprint, compute_clearance, sample_outline
from jink.policies.safety.layout import (
    PATH_LENGTH,
    SCAN_HISTORY_LENGTH,
    FilterContext,
    Record,
    get_body_frame,
)
from jink.policies.safety.motion import (
    Arc,
    Frame,
    Point,
    Velocity,
    compute_arc_frame,
    compute_norm,
    transform_to_child,
    transform_to_parent,
)
from jink.policies.safety.polar_bins import BIN_COUNT, FORWARD_BIN
from jink.policies.safety.traversal import copy_values, exclude_matches, find_first_step, find_polar_bin

_MEMORY_S = 30.01  # no duration is a multiple of a usual scan period, so rounding decides nothing
_SCAN_INTERVAL_S = 0.39
_SCAN_INTERVAL_RADII = 0.4  # of travel, or of rotation at the bounding radius
_MAX_SCAN_INTERVAL_S = 4.99
_PATH_INTERVAL_M = 0.05
_PATH_TOLERANCE_M = 0.02  # beside the body: the tail swings out this far in a forward turn
_OBSTACLE_MARGIN_M = 0.03
_BOUNDARY_TOLERANCE_M = 1e-4
_TEST_CURVATURES_PER_M = np.geomspace(0.02, 4, 32)
_TEST_STEP_COUNT = 24
_TEST_DISTANCE_RADII = 3.0


def tabulate_max_curvatures(footprint: Footprint, origin_m: complex) -> Floats:
    """Return, by half view in degrees, the curvature in 1/m below which a forward arc stays in view."""
    step_m = _TEST_DISTANCE_RADII * footprint.bounding_radius_m / _TEST_STEP_COUNT
    outline_m = sample_outline(footprint)
    steps = np.arange(1, _TEST_STEP_COUNT + 1)[:, None]
    required_views_deg = []
    for curvature_per_m in _TEST_CURVATURES_PER_M:
        frames = compute_arc_frame(Arc(Velocity(1.0, curvature_per_m), step_m, _TEST_STEP_COUNT), steps)
        points_m = transform_to_parent(frames, outline_m)
        outside_m = points_m[compute_clearance(points_m, footprint) > _PATH_TOLERANCE_M]
        bearings_deg = np.angle(np.concatenate((outside_m, outside_m.conj())) - origin_m, deg=True)
        required_views_deg.append(np.abs(bearings_deg).max())
    is_in_view = np.maximum.accumulate(required_views_deg) <= np.arange(FORWARD_BIN + 1)[:, None]
    return (_TEST_CURVATURES_PER_M * is_in_view).max(axis=1)


@equation
def get_max_curvature(context: FilterContext, memory: Record) -> float:
    """Return the curvature in 1/m below which a forward arc of any length stays in the current view."""
    return float(context.workspace["max_curvatures_per_m"][memory["half_view_deg"]])


@equation
def update_free_space(context: FilterContext, memory: Record) -> None:
    """Add the scan in `memory`, and its pose, to the histories if they are due."""
    time_s = memory["time_s"]
    frame = get_body_frame(memory)
    row = memory["scan_row"]
    age_s = time_s - memory["scan_times_s"][row]
    travel_radii = (
        abs(frame.position_m - memory["scan_positions_m"][row]) / context.footprint.bounding_radius_m
    )
    travel_radii += abs(frame.x_axis - memory["scan_x_axes"][row])
    if age_s >= (_SCAN_INTERVAL_S if travel_radii >= _SCAN_INTERVAL_RADII else _MAX_SCAN_INTERVAL_S):
        row = (row + 1) % SCAN_HISTORY_LENGTH
        memory["scan_row"] = row
        memory["scan_count"] += 1
        memory["scan_times_s"][row] = time_s
        memory["scan_positions_m"][row] = frame.position_m
        memory["scan_x_axes"][row] = frame.x_axis
        copy_values(memory["ranges_m"], memory["scan_history_m"][row])
    # Only forward travel extends the path, or its tolerance would add up into unobserved space.
    row = memory["path_row"]
    advance_m = -transform_to_child(frame, memory["path_positions_m"][row]).real
    if advance_m >= _PATH_INTERVAL_M or time_s > memory["path_times_s"][row] + _MEMORY_S:
        row = (row + 1) % PATH_LENGTH
        memory["path_row"] = row
        memory["path_count"] += 1
        memory["path_times_s"][row] = time_s
        memory["path_positions_m"][row] = frame.position_m
        memory["path_x_axes"][row] = frame.x_axis
    memory["scan_count"] = _count_recent_rows(
        memory["scan_times_s"], memory["scan_row"], memory["scan_count"], time_s
    )
    memory["path_count"] = _count_recent_rows(memory["path_times_s"], row, memory["path_count"], time_s)


@equation
def _count_recent_rows(times_s: Floats, newest_row: int, max_count: int, time_s: float) -> int:
    """Return how many of the newest `max_count` rows of a ring buffer have not expired at `time_s`."""
    count = min(max_count, len(times_s))
    while count and times_s[newest_row + 1 - count] + _MEMORY_S < time_s:
        count -= 1
    return count


@equation
def find_first_unobserved_step(context: FilterContext, memory: Record, arc: Arc) -> int:
    """Return the first step of `arc` at which the body enters unobserved space, or the step after its end."""
    speed_m_s, yaw_rate_rad_s = arc.velocity
    half_view_deg = memory["half_view_deg"]
    if half_view_deg == FORWARD_BIN or abs(yaw_rate_rad_s) < speed_m_s * get_max_curvature(context, memory):
        return arc.step_count + 1
    arguments = (context.footprint, memory, math.cos(math.radians(half_view_deg)))
    return find_first_step(_is_unobserved, arc, context.workspace["outline_m"], arguments)


@equation
def _is_unobserved(
    frame: Frame, outline_point_m: Point, footprint: Footprint, memory: Record, view_cosine: float
) -> Condition:
    """Return whether a point of the body in `frame` is not in view, inside the body, or stored as free."""
    point_m = transform_to_parent(frame, outline_point_m)
    offset_m = point_m - memory["origin_m"]
    is_unobserved = offset_m.real < compute_norm(offset_m) * view_cosine
    is_unobserved = is_unobserved & (compute_clearance(point_m, footprint) > _BOUNDARY_TOLERANCE_M)
    point_m = transform_to_parent(get_body_frame(memory), point_m)
    is_unobserved = exclude_matches(
        is_unobserved, _was_observed_free, memory["scan_count"], point_m, (memory,)
    )
    return exclude_matches(is_unobserved, _is_on_path, memory["path_count"], point_m, (memory, footprint))


@equation
def _was_observed_free(age: Real, point_m: Point, memory: Record) -> Condition:
    row = memory["scan_row"] - age
    frame = Frame(memory["scan_positions_m"][row], memory["scan_x_axes"][row])
    offset_m = transform_to_child(frame, point_m) - memory["origin_m"]
    bin_index = find_polar_bin(offset_m)
    limit_m = compute_norm(offset_m) + _OBSTACLE_MARGIN_M
    history_m = memory["scan_history_m"]
    right_m = history_m[row, bin_index - 1]
    center_m = history_m[row, bin_index]
    left_m = history_m[row, bin_index + 1 - BIN_COUNT]
    is_free = (right_m > limit_m) | (center_m > limit_m) | (left_m > limit_m)  # false if all are NaN
    return is_free & ~((right_m <= limit_m) | (center_m <= limit_m) | (left_m <= limit_m))


@equation
def _is_on_path(age: Real, point_m: Point, memory: Record, footprint: Footprint) -> Condition:
    row = memory["path_row"] - age
    frame = Frame(memory["path_positions_m"][row], memory["path_x_axes"][row])
    # The shift applies the tolerance beside and ahead of the body, but not behind it.
    clearance_m = compute_clearance(transform_to_child(frame, point_m) - _PATH_TOLERANCE_M, footprint)
    return clearance_m <= _PATH_TOLERANCE_M
