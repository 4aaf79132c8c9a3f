"""Intersection of rays with circles and segments in the plane, as equations.

The rays start at the origin, and their directions are unit vectors. Each function takes the ranges found so
far and returns them shortened by one shape, so a scan is a reduction over the shapes. All lengths have the
same unit.
"""

from jink.backends import ops
from jink.backends.ops import Real, equation


@equation
def intersect_circle(
    direction_x: Real, direction_y: Real, ranges: Real, x: Real, y: Real, radius: Real
) -> Real:
    """Shorten `ranges` where the rays hit a circle.

    Args:
        direction_x: The x components of the rays' directions.
        direction_y: The y components of the rays' directions.
        ranges: The distance to the nearest hit so far, or the maximum range.
        x: The x coordinate of the circle's center.
        y: The y coordinate of the circle's center.
        radius: The circle's radius.

    Returns:
        The new ranges, which are 0 if the origin is inside the circle.
    """
    longitudinal = direction_x * x + direction_y * y
    lateral = direction_x * y - direction_y * x
    half_chord = ops.sqrt(radius * radius - lateral * lateral)  # NaN on a miss
    is_inside = x * x + y * y < radius * radius
    return ops.where(
        is_inside, ops.minimum(ranges, 0.0), ops.select_nearer(ranges, longitudinal - half_chord)
    )


@equation
def intersect_segment(
    direction_x: Real, direction_y: Real, ranges: Real, ax: Real, ay: Real, bx: Real, by: Real
) -> Real:
    """Shorten `ranges` where the rays hit the segment from a to b.

    The test is watertight: segments that share a vertex compute the same lateral offset for it, so no ray
    passes between them.

    Args:
        direction_x: The x components of the rays' directions.
        direction_y: The y components of the rays' directions.
        ranges: The distance to the nearest hit so far, or the maximum range.
        ax: The x coordinate of endpoint a.
        ay: The y coordinate of endpoint a.
        bx: The x coordinate of endpoint b.
        by: The y coordinate of endpoint b.

    Returns:
        The new ranges. A ray that is collinear with the segment misses it.
    """
    a_lateral = direction_x * ay - direction_y * ax
    b_lateral = direction_x * by - direction_y * bx
    a_longitudinal = direction_x * ax + direction_y * ay
    b_longitudinal = direction_x * bx + direction_y * by
    distance = ops.divide(a_longitudinal * b_lateral - b_longitudinal * a_lateral, b_lateral - a_lateral)
    return ops.where(a_lateral * b_lateral <= 0.0, ops.select_nearer(ranges, distance), ranges)
