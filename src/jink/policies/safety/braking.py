"""Limits an action to the car's limits, the speed cap and the stopping distance."""

import math
from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation
from jink.core.arrays import Array
from jink.policies.safety.footprint import (
    Footprint,
    bound_arc_invariant,
    compute_arc_invariant,
    compute_clearance,
    compute_max_point_speed,
)
from jink.policies.safety.free_space import find_first_unobserved_step
from jink.policies.safety.layout import FilterContext, Record, compute_velocity
from jink.policies.safety.motion import (
    Action,
    Arc,
    Frame,
    MotionEstimate,
    Point,
    Velocity,
    compute_squared_norm,
    transform_to_child,
)
from jink.policies.safety.obstacle_memory import NO_APPROACH_RANGE_M, collect_obstacles
from jink.policies.safety.polar_bins import FORWARD_BIN
from jink.policies.safety.traversal import collect_results, find_first_step, find_minimum

UNOBSERVED_SPEED_M_S = 0.3
"""The top reverse speed of a car whose scanner has a field of view under 360°."""

_MIN_ARC_STEPS = 8
_MIN_APPROACH_M = 1e-3  # a smaller loss of clearance is not an approach
_CLEARANCE_ROUNDING_M = 1e-6
_MAX_VELOCITY_RATIO = 20.0  # an action this many times slower than the current motion acts as a stop
_ARC_COUNT = 3
_MIN_YAW_DEVIATION_RAD = 0.02  # an arc that ends this close to the commanded heading is not checked again


class FilterResult(NamedTuple):
    """An action after braking."""

    action: Action
    scale: float
    """The fraction of the requested velocity that is left."""
    is_limited_by_unobserved_space: bool


@equation
def clip_action(context: FilterContext, memory: Record, action: Action) -> Action:
    """Return `action` within the car's limits and the speed cap, on the same arc."""
    speed_m_s, turn = action
    action = Action(speed_m_s, min(max(turn, -context.turn_limit), context.turn_limit))
    limit_m_s = context.forward_limit_m_s if speed_m_s >= 0 else context.reverse_limit_m_s
    if speed_m_s < 0 and memory["half_view_deg"] < FORWARD_BIN:
        limit_m_s = min(limit_m_s, UNOBSERVED_SPEED_M_S)
    scale = limit_m_s / abs(speed_m_s) if abs(speed_m_s) > limit_m_s else 1.0
    point_speed_m_s = compute_max_point_speed(context.footprint, compute_velocity(context, action))
    if point_speed_m_s > context.max_speed_m_s:
        scale = min(scale, context.max_speed_m_s / point_speed_m_s)
    return _scale_action(context, action, scale)


@equation
def is_spinning(context: FilterContext, action: Action) -> bool:
    """Return whether `action` turns a differential drive about a point within its bounding radius."""
    radius_m = context.footprint.bounding_radius_m
    return context.wheelbase_m == 0 and abs(action.speed_m_s) < abs(action.turn) * radius_m


@equation
def limit_to_stopping_distance(
    context: FilterContext, memory: Record, action: Action, motion: MotionEstimate
) -> FilterResult:
    """Slow `action` until the car could stop short of every obstacle and of unobserved space.

    Distances along the arc are measured as the time that the full action takes to cover them. At a
    scale s, the car covers `s * command_timeout_s` before the command changes. From a velocity of r
    times the action, it then coasts for `r * response_time_s + r**2 * braking_s`.
    """
    velocity = compute_velocity(context, action)
    axis = 1 if is_spinning(context, action) else 0
    if velocity[axis] == 0:
        return FilterResult(action, 1.0, False)
    acceleration = context.turn_change_limit_per_s if axis else context.acceleration_m_s2
    braking_s = abs(velocity[axis]) / (2 * context.braking_fraction * acceleration)
    ratio = max(0.0, motion.measured[axis] / velocity[axis], motion.predicted[axis] / velocity[axis])
    ratio = min(ratio, _MAX_VELOCITY_RATIO)
    covered_s = ratio * motion.scan_age_s
    horizon_s = covered_s + context.command_timeout_s + _compute_coasting(context, braking_s, max(ratio, 1.0))
    free_s, is_unobserved = _compute_free_time(context, memory, action, motion.measured, horizon_s)
    if free_s >= horizon_s:
        return FilterResult(action, 1.0, False)
    free_s = max(0.0, free_s - covered_s)
    reaction_s = context.command_timeout_s + context.response_time_s
    scale = 2 * free_s / (reaction_s + math.sqrt(reaction_s * reaction_s + 4 * braking_s * free_s))
    if scale < ratio:
        scale = max(0.0, (free_s - _compute_coasting(context, braking_s, ratio)) / context.command_timeout_s)
    return FilterResult(_scale_action(context, action, scale), scale, is_unobserved)


@equation
def count_arc_steps(context: FilterContext, length_m: float) -> int:
    """Return the number of poses at which an arc is checked, so that their bodies overlap."""
    min_half_size_m = min(context.footprint.half_length_m, context.footprint.half_width_m)
    return max(_MIN_ARC_STEPS, math.ceil(length_m / min_half_size_m))


@equation
def _compute_coasting(context: FilterContext, braking_s: float, velocity_ratio: float) -> float:
    return velocity_ratio * (context.response_time_s + velocity_ratio * braking_s)


@equation
def _scale_action(context: FilterContext, action: Action, scale: float) -> Action:
    return Action(scale * action.speed_m_s, action.turn if context.wheelbase_m else scale * action.turn)


@equation
def _compute_free_time(
    context: FilterContext, memory: Record, action: Action, measured: Velocity, horizon_s: float
) -> tuple[float, bool]:
    """Return the collision-free duration of `action`, and whether unobserved space limits it.

    The duration is at least `horizon_s` if the arc is free.
    """
    footprint = context.footprint
    velocity = compute_velocity(context, action)
    speed_m_s = abs(action.speed_m_s)
    range_limit_s = context.max_travel_m / speed_m_s if speed_m_s else math.inf
    horizon_s = min(horizon_s, range_limit_s)
    travel_m = speed_m_s * horizon_s
    step_count = count_arc_steps(context, travel_m)
    step_s = horizon_s / step_count
    obstacle_count = collect_obstacles(context, memory, travel_m)
    obstacles_m = context.workspace["obstacles_m"][:obstacle_count]
    remembered_m = obstacles_m[: memory["remembered_count"]]
    # The car may not approach a remembered obstacle next to the scanner, whose position is uncertain.
    hidden_margin_m = find_minimum(_get_hidden_clearance, remembered_m, (footprint, memory["origin_m"]))

    blocked_step = step_count + 1
    for arc_index in range(_ARC_COUNT):
        yaw_rate_rad_s = _compute_deviated_yaw_rate(context, action, measured, arc_index)
        if arc_index and abs(yaw_rate_rad_s - velocity.yaw_rate_rad_s) * horizon_s < _MIN_YAW_DEVIATION_RAD:
            continue
        arc = Arc(Velocity(action.speed_m_s, yaw_rate_rad_s), step_s, step_count)
        if hidden_margin_m < math.inf:
            arguments = (footprint, hidden_margin_m - _CLEARANCE_ROUNDING_M, 0.0)
            if find_first_step(_is_blocked, arc, remembered_m, arguments) <= step_count:
                return 0.0, False
        for is_moving in (False, True):
            points_m = memory["moving_m"][: memory["moving_count"]] if is_moving else obstacles_m
            margin_m = context.moving_margin_m if is_moving else context.margin_m
            if len(points_m) and blocked_step > 1:
                arc = Arc(arc.velocity, step_s, blocked_step - 1)
                blocked_step = find_first_blocked_step(context, arc, points_m, margin_m)
    unobserved_step = blocked_step
    if blocked_step > 1:
        unobserved_step = find_first_unobserved_step(context, memory, Arc(velocity, step_s, blocked_step - 1))
    free_s = step_s * (unobserved_step - 1) if unobserved_step <= step_count else math.inf
    return min(free_s, range_limit_s), unobserved_step < blocked_step and free_s < range_limit_s


@equation
def _compute_deviated_yaw_rate(
    context: FilterContext, action: Action, measured: Velocity, arc_index: int
) -> float:
    """Return the yaw rate of an arc that the car may follow under `action`. Arc 0 is the commanded one.

    An Ackermann car may understeer. A differential drive lags behind, between `measured` and `action`.
    """
    speed_m_s, turn = action
    if context.wheelbase_m:
        gain = 1 - context.understeer * arc_index / (_ARC_COUNT - 1)
        return compute_velocity(context, Action(speed_m_s, gain * turn)).yaw_rate_rad_s
    if arc_index != 1 or is_spinning(context, action) or speed_m_s * measured.speed_m_s <= 0:
        return turn
    return speed_m_s * (turn + measured.yaw_rate_rad_s) / (speed_m_s + measured.speed_m_s)


@equation
def find_first_blocked_step(context: FilterContext, arc: Arc, points_m: Array, margin_m: float) -> int:
    """Return the first step of `arc` that approaches one of `points_m` to under `margin_m`."""
    speed_m_s, yaw_rate_rad_s = arc.velocity
    # Reversing both rates gives the same circle.
    circle = Velocity(-speed_m_s, -yaw_rate_rad_s) if yaw_rate_rad_s < 0 else arc.velocity
    swept_m = context.workspace["swept_m"]
    bounds = bound_arc_invariant(context.footprint, circle, margin_m)
    count = collect_results(_select_swept_point, points_m, (circle, bounds), swept_m)
    return find_first_step(_is_blocked, arc, swept_m[:count], (context.footprint, margin_m, _MIN_APPROACH_M))


@equation
def _select_swept_point(
    point_m: Point, circle: Velocity, bounds: tuple[float, float]
) -> tuple[Condition, Point]:
    invariant = compute_arc_invariant(point_m, circle)
    return (invariant >= bounds[0]) & (invariant <= bounds[1]), point_m


@equation
def _is_blocked(
    frame: Frame, point_m: Point, footprint: Footprint, margin_m: float, min_approach_m: float
) -> Condition:
    """The car may move away from an obstacle that is already within `margin_m`."""
    clearance_m = compute_clearance(transform_to_child(frame, point_m), footprint)
    return (clearance_m < margin_m) & (clearance_m < compute_clearance(point_m, footprint) - min_approach_m)


@equation
def _get_hidden_clearance(point_m: Point, footprint: Footprint, origin_m: complex) -> Real:
    is_near = compute_squared_norm(point_m - origin_m) < NO_APPROACH_RANGE_M**2
    return ops.where(is_near, compute_clearance(point_m, footprint), math.inf)
