"""The equations of the follow-the-gap baseline, which the array form and the compiled form share."""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.policies.adapters.car_features import MAX_MAGNITUDE, replace_invalid_values

# An Ackermann car turns only while it moves, so these two fractions of its top speed keep it moving.
_ACKERMANN_MIN_TURN_FACTOR = 0.2
_ACKERMANN_MIN_SPEED_FRACTION = 0.1


class GapParameters(NamedTuple):
    """The properties of the car, and the values of `GapFollowerGains`."""

    can_turn_in_place: bool
    top_speed_m_s: float
    turn_limit: float
    bounding_radius_m: float
    front_range_m: float
    """From the laser to the front of the body."""
    max_range_m: float
    """The free distance of an empty corridor."""
    goal_weight: float
    """0 without a goal."""
    previous_heading_weight: float
    forward_weight: float
    steering_gain: float
    speed_gain: float
    stop_distance: float
    turn_slowdown: float


@equation
def compute_goal_target(parameters: GapParameters, goal_x_m: Real, goal_y_m: Real) -> tuple[Real, Real]:
    """Return the goal's bearing in radians, and the free distance in meters that a heading requires."""
    x_m = replace_invalid_values(goal_x_m, MAX_MAGNITUDE)
    y_m = replace_invalid_values(goal_y_m, MAX_MAGNITUDE)
    distance_m = ops.sqrt(x_m * x_m + y_m * y_m)
    return ops.atan2(y_m, x_m), ops.clip(distance_m, parameters.bounding_radius_m, parameters.max_range_m)


@equation
def compute_heading_cost(
    parameters: GapParameters,
    heading_rad: Real,
    free_distance_m: Real,
    previous_heading_rad: Real,
    target: tuple[Real, Real],
) -> Real:
    """Return the cost of a candidate heading. `target` has the form of `compute_goal_target`'s result."""
    goal_bearing_rad, required_distance_m = target
    return (
        parameters.previous_heading_weight * abs(heading_rad - previous_heading_rad)
        + parameters.forward_weight * abs(heading_rad)
        + parameters.goal_weight * abs(heading_rad - goal_bearing_rad)
        - ops.minimum(free_distance_m / required_distance_m, 1.0)
    )


@equation
def compute_command(
    parameters: GapParameters, heading_rad: Real, forward_distance_m: Real
) -> tuple[Real, Real]:
    """Return the speed and the turn toward `heading_rad`, given the free distance straight ahead."""
    forward_clearance_m = forward_distance_m - parameters.front_range_m
    stop_margin = forward_clearance_m / parameters.bounding_radius_m - parameters.stop_distance
    min_turn_factor = 0.0 if parameters.can_turn_in_place else _ACKERMANN_MIN_TURN_FACTOR
    turn_factor = ops.clip(1 - parameters.turn_slowdown * abs(heading_rad), min_turn_factor, 1.0)
    speed_fraction = ops.clip(parameters.speed_gain * stop_margin, 0.0, 1.0) * turn_factor
    if not parameters.can_turn_in_place:
        moving_fraction = ops.maximum(speed_fraction, _ACKERMANN_MIN_SPEED_FRACTION)
        speed_fraction = ops.where(stop_margin > 0, moving_fraction, speed_fraction)
    turn_fraction = ops.clip(parameters.steering_gain * heading_rad, -1.0, 1.0)
    return parameters.top_speed_m_s * speed_fraction, parameters.turn_limit * turn_fraction
