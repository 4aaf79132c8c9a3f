"""The equations of the velocity-obstacle baseline, which the array form and the compiled form share."""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Real, equation

_MIN_SQUARED_LENGTH_M2 = 1e-9
_RETURN_WEIGHT = 3.0  # a return is certain, whereas the path of a disc is a prediction


class Obstacle(NamedTuple):
    """A disc at constant velocity, in the body frame. A return of the scan has no radius and no velocity."""

    x_m: Real
    y_m: Real
    velocity_x_m_s: Real
    velocity_y_m_s: Real
    radius_m: Real
    radius_growth_m_s: Real
    """The growth of the radius with time, which covers the error of the prediction."""


class PathSegment(NamedTuple):
    """The motion of the body's center between two waypoints of a primitive."""

    start_s: Real
    duration_s: Real
    start_x_m: Real
    start_y_m: Real
    displacement_x_m: Real
    displacement_y_m: Real


class CostParameters(NamedTuple):
    body_radius_m: float
    margin_m: float
    """The clearance below which the proximity cost is positive."""
    proximity_weight: float
    collision_weight: float
    discount_time_s: float
    goal_weight_per_m_s: float
    goal_radius_m: float
    """A primitive ends after the segment that comes this near to the goal."""


@equation
def make_segment(start: tuple[Real, Real, Real], end: tuple[Real, Real, Real]) -> PathSegment:
    """Return the segment between two waypoints, each a time in seconds, x and y."""
    start_s, start_x_m, start_y_m = start
    end_s, end_x_m, end_y_m = end
    return PathSegment(
        start_s, end_s - start_s, start_x_m, start_y_m, end_x_m - start_x_m, end_y_m - start_y_m
    )


@equation
def compute_min_distance(x_m: Real, y_m: Real, displacement_x_m: Real, displacement_y_m: Real) -> Real:
    """Return the distance from the point (`x_m`, `y_m`) to a displacement that starts at the origin."""
    squared_length_m2 = displacement_x_m * displacement_x_m + displacement_y_m * displacement_y_m
    projection_m2 = x_m * displacement_x_m + y_m * displacement_y_m
    fraction = ops.clip(projection_m2 / (squared_length_m2 + _MIN_SQUARED_LENGTH_M2), 0.0, 1.0)
    gap_x_m = x_m - fraction * displacement_x_m
    gap_y_m = y_m - fraction * displacement_y_m
    return ops.sqrt(gap_x_m * gap_x_m + gap_y_m * gap_y_m)


@equation
def compute_obstacle_distance(segment: PathSegment, obstacle: Obstacle) -> Real:
    """Return the minimum distance from the body's center to the surface of `obstacle` during `segment`."""
    distance_m = compute_min_distance(
        obstacle.x_m + segment.start_s * obstacle.velocity_x_m_s - segment.start_x_m,
        obstacle.y_m + segment.start_s * obstacle.velocity_y_m_s - segment.start_y_m,
        segment.displacement_x_m - segment.duration_s * obstacle.velocity_x_m_s,
        segment.displacement_y_m - segment.duration_s * obstacle.velocity_y_m_s,
    )
    end_s = segment.start_s + segment.duration_s
    return distance_m - (obstacle.radius_m + end_s * obstacle.radius_growth_m_s)


@equation
def compute_clearance_cost(parameters: CostParameters, distance_m: Real) -> Real:
    """Return the costs of proximity and collision, for an obstacle at `distance_m` from the body's center."""
    clearance_m = distance_m - parameters.body_radius_m
    intrusion = ops.maximum(1.0 - clearance_m / parameters.margin_m, 0.0)
    proximity_cost = parameters.proximity_weight * intrusion * intrusion
    return ops.where(clearance_m < 0.0, proximity_cost + parameters.collision_weight, proximity_cost)


@equation
def compute_segment_cost(
    parameters: CostParameters,
    segment: PathSegment,
    obstacle_distances_m: tuple[Real, Real],
    goal_m: tuple[Real, Real],
    previous_goal_distance_m: Real,
) -> tuple[Real, Real]:
    """Return the cost of `segment`, and the minimum distance to the goal up to its end.

    Args:
        parameters: The weights.
        segment: The segment.
        obstacle_distances_m: The minimum of `compute_obstacle_distance` over the moving discs, and over the
            returns. Their costs add, so that an unavoidable disc does not hide a wall.
        goal_m: The goal's x and y.
        previous_goal_distance_m: The minimum distance to the goal in the earlier segments.
    """
    disc_distance_m, return_distance_m = obstacle_distances_m
    return_cost = _RETURN_WEIGHT * compute_clearance_cost(parameters, return_distance_m)
    obstacle_cost = compute_clearance_cost(parameters, disc_distance_m) + return_cost
    goal_distance_m = compute_min_distance(
        goal_m[0] - segment.start_x_m,
        goal_m[1] - segment.start_y_m,
        segment.displacement_x_m,
        segment.displacement_y_m,
    )
    goal_distance_m = ops.minimum(goal_distance_m, previous_goal_distance_m)
    discount = ops.exp(-segment.start_s / parameters.discount_time_s)
    cost = discount * obstacle_cost + parameters.goal_weight_per_m_s * segment.duration_s * goal_distance_m
    return ops.where(previous_goal_distance_m > parameters.goal_radius_m, cost, 0.0), goal_distance_m
