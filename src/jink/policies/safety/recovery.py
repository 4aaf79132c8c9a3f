"""Recovers from a deadlock in which the safety filter repeatedly blocks the policy's action.

Policies are trained without the filter, so they may repeat a blocked action forever. It is then replaced by
the first of a list of slow candidates that the filter permits. A reverse into unobserved space tries the
other arcs, one of which retraces the car's path. Otherwise the car drives forwards, which leaves known free
space behind it. A car that has stood at an obstacle for `_DEADLOCK_TIMEOUT_S` goes around it: an Ackermann
car at full lock or in reverse, and a differential drive by turning until it can drive straight ahead.
"""

import math

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.policies.safety.braking import (
    UNOBSERVED_SPEED_M_S,
    FilterResult,
    clip_action,
    is_spinning,
    limit_to_stopping_distance,
)
from jink.policies.safety.footprint import Footprint, compute_clearance
from jink.policies.safety.free_space import get_max_curvature
from jink.policies.safety.layout import FilterContext, Record, compute_velocity
from jink.policies.safety.motion import Action, MotionEstimate, Point
from jink.policies.safety.obstacle_memory import collect_obstacles
from jink.policies.safety.swerving import apply_stop_arc
from jink.policies.safety.traversal import find_minimum

_BLOCKED_SCALE = 0.25  # an action that the filter slows to this fraction makes no progress
_USABLE_SCALE = 0.5
_UNLIMITED_SCALE = 0.99
_ANY_SCALE = -1.0
_DEADLOCK_TIMEOUT_S = 0.99  # no duration is a multiple of a usual scan period, so rounding decides nothing
_REPORT_TIMEOUT_S = 2.99

_CREEP_SPEED_M_S = 0.04
_SPIN_RATE_RAD_S = 0.5
_RETRACE_TURN_FRACTIONS = (0.0, 0.5, -0.5, 1.0, -1.0)  # of the tightest turn
_DIFFERENTIAL_TURN_RADII = 2.0  # the tightest retracing turn of a differential drive, in bounding radii
_WIDE_TURN_FRACTION = 0.95  # of the curvature that stays in view
_STEER_AWAY_S = 0.29
_MULTI_POINT_CURVATURES_PER_M = (8.0, 4.0, 2.0, 1.0, 0.0)
_ADVANCE_RADII = 1.5  # the length of a replacement that must leave its starting position
_ESCAPE_RATE_RAD_S = 1.0
_SPIN_TIMEOUT_S = 3.99
_MULTI_POINT_TIMEOUT_S = 19.99
_ESCAPE_PAUSE_S = 1.99  # after an escape that failed
_ESCAPE_VIEW_RADII = 2.0

# The columns of a candidate.
_SPEED, _TURN, _MIN_SCALE, _HOLD_DURATION = range(4)


@equation
def reset_recovery(memory: Record) -> None:
    """Cancel a replacement that is in progress."""
    memory["blocked_s"] = 0.0
    memory["selected_at_s"] = math.inf
    memory["hold_until_s"] = -math.inf
    memory["escape_until_s"] = -math.inf
    memory["escape_retry_s"] = -math.inf


def is_deadlocked(memory: Record) -> bool:
    """Return whether the policy's action has been blocked for `_REPORT_TIMEOUT_S`."""
    return bool(memory["blocked_s"] >= _REPORT_TIMEOUT_S)


@equation
def filter_action(
    context: FilterContext, memory: Record, action: Action, motion: MotionEstimate
) -> FilterResult:
    """Return the filtered `action`, or a filtered replacement if it is blocked. NaN or inf gives a stop."""
    if not math.isfinite(action.speed_m_s + action.turn):
        action = Action(0.0, memory["stop_turn"])
    workspace = context.workspace
    time_s = memory["time_s"]
    elapsed_s = max(0.0, time_s - memory["selected_at_s"])
    memory["selected_at_s"] = time_s
    workspace["candidate_count"] = 0
    if action.speed_m_s == 0 and (context.wheelbase_m > 0 or action.turn == 0):  # a stop is never replaced
        reset_recovery(memory)
    if time_s < memory["hold_until_s"]:
        _add_candidate(context, Action(memory["held_speed_m_s"], memory["held_turn"]), _USABLE_SCALE, 0.0)
    elif time_s < memory["escape_until_s"]:
        memory["blocked_s"] += elapsed_s
        _add_escape_candidates(context, memory)
    requested_index = workspace["candidate_count"]
    _add_candidate(context, action, _ANY_SCALE, 0.0)

    # The replacements are appended to the list if the requested action is blocked.
    filtered = FilterResult(action, 1.0, False)
    index = 0
    while index < workspace["candidate_count"]:
        candidate = workspace["candidates"][index]
        clipped_action = clip_action(context, memory, Action(candidate[_SPEED], candidate[_TURN]))
        result = limit_to_stopping_distance(context, memory, clipped_action, motion)
        if index == requested_index:
            if context.wheelbase_m:
                result = apply_stop_arc(context, memory, clipped_action, result, motion)
            memory["hold_until_s"] = -math.inf
            memory["escape_until_s"] = -math.inf
            if result.scale > _BLOCKED_SCALE:
                # Range noise unblocks single steps, which must not restart the timeout.
                memory["blocked_s"] = max(0.0, min(memory["blocked_s"], _DEADLOCK_TIMEOUT_S) - elapsed_s)
                return result
            memory["blocked_s"] += elapsed_s
            filtered = result
            _add_replacements(context, memory, clipped_action, result)
        elif result.scale > candidate[_MIN_SCALE]:
            _accept_replacement(context, memory, result.action, candidate[_HOLD_DURATION])
            return result
        index += 1
    return filtered


@equation
def _add_candidate(context: FilterContext, action: Action, min_scale: float, hold_s: float) -> None:
    """Append `action`, which is usable above `min_scale`, and is then repeated for `hold_s`."""
    workspace = context.workspace
    candidate = workspace["candidates"][workspace["candidate_count"]]
    candidate[_SPEED] = action.speed_m_s
    candidate[_TURN] = action.turn
    candidate[_MIN_SCALE] = min_scale
    candidate[_HOLD_DURATION] = hold_s
    workspace["candidate_count"] += 1


@equation
def _accept_replacement(context: FilterContext, memory: Record, action: Action, hold_s: float) -> None:
    if context.wheelbase_m:
        memory["stop_turn"] = action.turn
    if hold_s:
        reset_recovery(memory)
        memory["held_speed_m_s"] = action.speed_m_s
        memory["held_turn"] = action.turn
        memory["hold_until_s"] = memory["time_s"] + hold_s
    elif action.speed_m_s and memory["time_s"] < memory["escape_until_s"]:
        memory["multi_point_sign"] = math.copysign(1.0, action.speed_m_s)


@equation
def _add_replacements(context: FilterContext, memory: Record, action: Action, result: FilterResult) -> None:
    """Append the replacements of `action`, whose `result` is blocked."""
    is_overdue = memory["blocked_s"] >= _DEADLOCK_TIMEOUT_S
    is_unobserved = result.is_limited_by_unobserved_space
    if is_overdue and context.wheelbase_m == 0 and memory["time_s"] >= memory["escape_retry_s"]:
        side = math.copysign(1.0, action.turn) if is_unobserved else _select_escape_side(context, memory)
        memory["escape_turn"] = side * _ESCAPE_RATE_RAD_S
        memory["escape_until_s"] = memory["time_s"] + (
            _SPIN_TIMEOUT_S if context.footprint.is_round else _MULTI_POINT_TIMEOUT_S
        )
        _add_escape_candidates(context, memory)
    elif is_unobserved:
        _add_observed_arcs(context, memory, action)
    if is_overdue and context.wheelbase_m:
        _add_steering_maneuvers(context, action)


@equation
def _add_advance_candidate(context: FilterContext, direction: float, turn: float, min_scale: float) -> None:
    """Append a slow motion of `_ADVANCE_RADII`, forwards if `direction` is 1 and in reverse if it is -1."""
    limit_m_s = context.forward_limit_m_s if direction > 0 else context.reverse_limit_m_s
    speed_m_s = min(UNOBSERVED_SPEED_M_S, limit_m_s, context.max_speed_m_s)
    if speed_m_s:
        duration_s = _ADVANCE_RADII * context.footprint.bounding_radius_m / speed_m_s
        _add_candidate(context, Action(direction * speed_m_s, turn), min_scale, duration_s)


@equation
def _add_escape_candidates(context: FilterContext, memory: Record) -> None:
    """Append a differential drive's way out: straight ahead, a spin, a multi-point turn, or straight back."""
    memory["escape_retry_s"] = memory["time_s"] + _ESCAPE_PAUSE_S
    turn = memory["escape_turn"]
    _add_advance_candidate(context, 1.0, 0.0, _UNLIMITED_SCALE)
    _add_candidate(context, Action(0.0, turn), _USABLE_SCALE, 0.0)
    if not context.footprint.is_round:
        for direction in (1.0, -1.0):  # the turn keeps its direction of travel while that is free
            speed_m_s = direction * memory["multi_point_sign"] * _CREEP_SPEED_M_S
            for curvature_per_m in _MULTI_POINT_CURVATURES_PER_M:
                arc_action = Action(speed_m_s, math.copysign(speed_m_s * curvature_per_m, turn))
                _add_candidate(context, arc_action, _USABLE_SCALE, 0.0)
    _add_advance_candidate(context, -1.0, 0.0, _USABLE_SCALE)


@equation
def _select_escape_side(context: FilterContext, memory: Record) -> float:
    """Return 1 to turn left or -1 to turn right, away from the nearest obstacle ahead."""
    footprint = context.footprint
    count = collect_obstacles(context, memory, _ESCAPE_VIEW_RADII * footprint.bounding_radius_m)
    obstacles_m = context.workspace["obstacles_m"][:count]
    left_m = find_minimum(_get_quadrant_clearance, obstacles_m, (footprint, 1.0))
    right_m = find_minimum(_get_quadrant_clearance, obstacles_m, (footprint, -1.0))
    return 1.0 if left_m > right_m else -1.0


@equation
def _get_quadrant_clearance(point_m: Point, footprint: Footprint, side: float) -> Real:
    is_in_quadrant = (point_m.real > footprint.center_m) & (side * point_m.imag >= 0)
    return ops.where(is_in_quadrant, compute_clearance(point_m, footprint), math.inf)


@equation
def _add_steering_maneuvers(context: FilterContext, action: Action) -> None:
    """Append full lock to either side, and then a retreat that turns the car as `action` would."""
    speed_m_s = math.copysign(min(abs(action.speed_m_s), UNOBSERVED_SPEED_M_S), action.speed_m_s)
    lock_rad = math.copysign(context.turn_limit, action.turn)
    for steering_rad in (lock_rad, -lock_rad):
        _add_candidate(context, Action(speed_m_s, steering_rad), _USABLE_SCALE, _STEER_AWAY_S)
    for steering_rad in (-lock_rad, 0.0):
        _add_advance_candidate(context, -math.copysign(1.0, speed_m_s), steering_rad, _USABLE_SCALE)


@equation
def _add_observed_arcs(context: FilterContext, memory: Record, action: Action) -> None:
    """Append replacements for an `action` that enters unobserved space, the most similar first."""
    radius_m = context.footprint.bounding_radius_m
    yaw_rate_rad_s = compute_velocity(context, action).yaw_rate_rad_s
    hold_s = 0.0
    if is_spinning(context, action):
        spin = Action(0.0, math.copysign(_SPIN_RATE_RAD_S, yaw_rate_rad_s))
        _add_candidate(context, spin, _USABLE_SCALE, 0.0)
    elif action.speed_m_s < 0:
        max_curvature_per_m = 1 / (_DIFFERENTIAL_TURN_RADII * radius_m)
        if context.wheelbase_m:
            max_curvature_per_m = math.tan(context.turn_limit) / context.wheelbase_m
            hold_s = _ADVANCE_RADII * radius_m / UNOBSERVED_SPEED_M_S
        for fraction in _RETRACE_TURN_FRACTIONS:
            retrace = _track_curvature(context, action.speed_m_s, fraction * max_curvature_per_m)
            _add_candidate(context, retrace, _USABLE_SCALE, 0.0)
    # This forward arc turns the car the same way as the blocked action would have.
    curvature_per_m = math.copysign(_WIDE_TURN_FRACTION * get_max_curvature(context, memory), yaw_rate_rad_s)
    wide_turn = _track_curvature(context, max(action.speed_m_s, UNOBSERVED_SPEED_M_S), curvature_per_m)
    _add_candidate(context, wide_turn, _USABLE_SCALE, hold_s)
    for speed_m_s in (UNOBSERVED_SPEED_M_S, _CREEP_SPEED_M_S):
        _add_candidate(context, Action(speed_m_s, 0.0), _USABLE_SCALE, hold_s)


@equation
def _track_curvature(context: FilterContext, speed_m_s: float, curvature_per_m: float) -> Action:
    if context.wheelbase_m:
        return Action(speed_m_s, math.atan(context.wheelbase_m * curvature_per_m))
    return Action(speed_m_s, speed_m_s * curvature_per_m)
