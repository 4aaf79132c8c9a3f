"""Lets an Ackermann car keep its speed towards a bend, if it could still stop along another arc.

The stopping distance along the commanded arc is too strict on a track, where the policy steers away from a
wall long before it would have to brake for it. The car instead needs a *stop arc*: an arc within its grip on
which it can brake to rest, starting where the commanded arc takes it in the reaction time. It steers onto the
last stop arc if an action has none.
"""

import math

from jink.backends.ops import equation
from jink.policies.safety.braking import (
    UNOBSERVED_SPEED_M_S,
    FilterResult,
    count_arc_steps,
    find_first_blocked_step,
)
from jink.policies.safety.free_space import get_max_curvature
from jink.policies.safety.layout import FilterContext, Record
from jink.policies.safety.motion import Action, Arc, MotionEstimate, Velocity, compute_arc_frame
from jink.policies.safety.obstacle_memory import collect_obstacles, get_child_point
from jink.policies.safety.traversal import collect_results

_MIN_SPEED_M_S = 1.0  # a slower car would need a large change of its steering angle
_GRIP_FRACTION = 0.7  # of the maximum lateral acceleration; the rest is for braking
_CURVATURE_FRACTIONS = (0.0, 0.25, -0.25, 0.5, -0.5, 0.75, -0.75, 1.0, -1.0)


@equation
def apply_stop_arc(
    context: FilterContext, memory: Record, action: Action, result: FilterResult, motion: MotionEstimate
) -> FilterResult:
    """Raise the speed of the braked `result` of `action` if there is a stop arc, and set `stop_turn`."""
    speed_m_s = max(motion.measured.speed_m_s, motion.predicted.speed_m_s)
    can_swerve = context.swerve and memory["moving_count"] == 0 and speed_m_s > _MIN_SPEED_M_S
    if can_swerve and result.scale < 1 and action.speed_m_s > 0 and not result.is_limited_by_unobserved_space:
        limit_m_s, steering_rad = _find_stop_arc(context, memory, action, speed_m_s, motion.scan_age_s)
        if limit_m_s > result.action.speed_m_s:
            memory["stop_turn"] = steering_rad
            scale = min(1.0, limit_m_s / action.speed_m_s)
            return FilterResult(Action(scale * action.speed_m_s, action.turn), scale, False)
    if result.scale == 0 and speed_m_s > UNOBSERVED_SPEED_M_S:  # the car may be unable to stop on this arc
        return FilterResult(Action(0.0, memory["stop_turn"]), 0.0, result.is_limited_by_unobserved_space)
    memory["stop_turn"] = action.turn
    return result


@equation
def _find_stop_arc(
    context: FilterContext, memory: Record, action: Action, speed_m_s: float, scan_age_s: float
) -> tuple[float, float]:
    """Return the speed limit and the steering angle of the best stop arc. Without one, the limit is 0."""
    deceleration_m_s2 = context.braking_fraction * context.acceleration_m_s2
    top_speed_m_s = max(speed_m_s, action.speed_m_s)
    reaction_m = speed_m_s * (scan_age_s + context.command_timeout_s + context.response_time_s)
    braking_m = min(top_speed_m_s**2 / (2 * deceleration_m_s2), context.max_travel_m - reaction_m)
    grip_curvature_per_m = context.lateral_acceleration_m_s2 / speed_m_s**2
    curvature_per_m = math.tan(action.turn) / context.wheelbase_m
    curvature_per_m = min(max(curvature_per_m, -grip_curvature_per_m), grip_curvature_per_m)

    count = collect_obstacles(context, memory, reaction_m + braking_m)
    obstacles_m = context.workspace["obstacles_m"][:count]
    arc = _make_arc(context, curvature_per_m, reaction_m)
    if (
        braking_m <= 0
        or find_first_blocked_step(context, arc, obstacles_m, context.margin_m) <= arc.step_count
    ):
        return 0.0, 0.0
    collect_results(get_child_point, obstacles_m, (compute_arc_frame(arc, arc.step_count),), obstacles_m)

    lock_curvature_per_m = math.tan((1 - context.understeer) * context.turn_limit) / context.wheelbase_m
    max_curvature_per_m = min(
        _GRIP_FRACTION * grip_curvature_per_m, lock_curvature_per_m, get_max_curvature(context, memory)
    )
    best_free_m = 0.0
    for fraction in _CURVATURE_FRACTIONS:
        arc = _make_arc(context, fraction * max_curvature_per_m, braking_m)
        blocked_step = find_first_blocked_step(context, arc, obstacles_m, context.margin_m)
        if (blocked_step - 1) * arc.step_s > best_free_m:
            best_free_m = (blocked_step - 1) * arc.step_s
            curvature_per_m = arc.velocity.yaw_rate_rad_s
        if blocked_step > arc.step_count:
            best_free_m = braking_m
            break
    # A lower speed takes effect before the command times out, which leaves that much more distance.
    if speed_m_s**2 > 2 * deceleration_m_s2 * (best_free_m + speed_m_s * context.command_timeout_s):
        return 0.0, 0.0
    return math.sqrt(2 * deceleration_m_s2 * best_free_m), math.atan(context.wheelbase_m * curvature_per_m)


@equation
def _make_arc(context: FilterContext, curvature_per_m: float, length_m: float) -> Arc:
    """Return an arc at unit speed, whose durations are lengths."""
    step_count = count_arc_steps(context, length_m)
    return Arc(Velocity(1.0, curvature_per_m), length_m / step_count, step_count)
