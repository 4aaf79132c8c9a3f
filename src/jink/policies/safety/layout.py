"""The data of the safety filter: its parameters, its work buffers and each vehicle's memory.

The buffers and the memory are NumPy records, which the interpreter and a kernel index in the same way.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jink.backends.ops import equation
from jink.policies.safety.footprint import OUTLINE_POINT_COUNT, Footprint
from jink.policies.safety.motion import Action, Frame, Velocity
from jink.policies.safety.polar_bins import BIN_COUNT, FORWARD_BIN

type Record = Any

MAX_REMEMBERED_COUNT = 2 * BIN_COUNT
SCAN_HISTORY_LENGTH = 13
PATH_LENGTH = 48
POINT_CAPACITY = MAX_REMEMBERED_COUNT + 2 * BIN_COUNT  # with the points that one scan may add
_MAX_CANDIDATE_COUNT = 32  # two lists of replacements and the requested action

_FRAME_FIELDS = [("position_m", complex), ("x_axis", complex)]

MEMORY_DTYPE = np.dtype(
    [
        # The last scan. Its frame is the body's in the odometry frame, and its origin is in the body frame.
        *_FRAME_FIELDS,
        ("origin_m", complex),
        ("time_s", float),
        ("nearest_range_m", float),
        ("half_view_deg", np.intp),
        # `obstacle_memory`
        ("shortest_range_m", float),
        ("blind_radius_m", float),
        ("remembered_count", np.intp),
        ("moving_count", np.intp),
        # `free_space`. Each history is a ring buffer.
        ("scan_row", np.intp),
        ("path_row", np.intp),
        ("scan_count", np.intp),  # of the rows that have not expired
        ("path_count", np.intp),
        # `swerving`
        ("stop_turn", float),
        # `recovery`
        ("blocked_s", float),
        ("selected_at_s", float),
        ("held_speed_m_s", float),
        ("held_turn", float),
        ("hold_until_s", float),
        ("escape_turn", float),
        ("escape_until_s", float),
        ("escape_retry_s", float),
        ("multi_point_sign", float),
        # The arrays, with the most used first.
        ("ranges_m", np.float32, BIN_COUNT),
        ("scan_times_s", float, SCAN_HISTORY_LENGTH),
        ("scan_positions_m", complex, SCAN_HISTORY_LENGTH),
        ("scan_x_axes", complex, SCAN_HISTORY_LENGTH),
        ("path_times_s", float, PATH_LENGTH),
        ("path_positions_m", complex, PATH_LENGTH),
        ("path_x_axes", complex, PATH_LENGTH),
        ("moving_m", complex, BIN_COUNT),  # in the body frame
        ("remembered_m", complex, POINT_CAPACITY),  # in the odometry frame
        ("expiry_times_s", float, POINT_CAPACITY),
        ("scan_history_m", np.float32, (SCAN_HISTORY_LENGTH, BIN_COUNT)),
    ],
    align=True,
)

WORKSPACE_DTYPE = np.dtype(
    [
        # Constant tables.
        ("outline_m", complex, OUTLINE_POINT_COUNT),
        ("body_ranges_m", float, BIN_COUNT),  # from the scanner to the boundary of the body
        ("boundary_m", complex, BIN_COUNT),  # the points at those ranges
        ("max_curvatures_per_m", float, FORWARD_BIN + 1),  # by half view in degrees
        # Scratch space.
        ("ranges_m", np.float32, BIN_COUNT),  # the input of `add_scan`
        ("indices", np.intp, POINT_CAPACITY),
        ("obstacles_m", complex, POINT_CAPACITY),
        ("swept_m", complex, POINT_CAPACITY),
        ("candidate_count", np.intp),
        ("candidates", float, (_MAX_CANDIDATE_COUNT, 4)),
    ],
    align=True,
)


class FilterContext(NamedTuple):
    """The parameters and the workspace that the vehicles of one filter share."""

    footprint: Footprint
    wheelbase_m: float
    """0 for a car that turns in place."""
    turn_limit: float
    forward_limit_m_s: float
    reverse_limit_m_s: float
    acceleration_m_s2: float
    lateral_acceleration_m_s2: float
    turn_change_limit_per_s: float
    response_time_s: float
    """The sum of the latency and the lag."""
    command_timeout_s: float
    """The longest time for which a command holds."""
    max_travel_m: float
    """The car must be able to stop within this distance, which follows from the scanner's range."""
    enclosing_range_m: float
    """The range that contains the body and twice the margin, at any heading."""
    braking_range_m: float
    """No return beyond this range can limit an action."""
    max_speed_m_s: float
    margin_m: float
    moving_margin_m: float
    braking_fraction: float
    understeer: float
    swerve: bool
    workspace: Record


@equation
def get_body_frame(memory: Record) -> Frame:
    """Return the body frame at the last scan, in the odometry frame."""
    return Frame(memory["position_m"], memory["x_axis"])


@equation
def compute_velocity(context: FilterContext, action: Action) -> Velocity:
    """Return the velocity that `action` requests."""
    if context.wheelbase_m:
        return Velocity(action.speed_m_s, action.speed_m_s * math.tan(action.turn) / context.wheelbase_m)
    return Velocity(action.speed_m_s, action.turn)
