"""Intersection of many rays with one shape, by inverse ranges, as equations.

The rays are those of `intersection`. The inverse range of a line is linear in a ray's direction, so these
forms divide once for each shape, and not once for each ray. No hit is 0, and a range of 0 is infinity.
"""

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation

_CROSS_PRODUCT_ERROR = 1e-6  # a bound on the rounding error in float32, relative to a term


@equation
def compute_inverse_power(x: Real, y: Real, radius: Real) -> Real:
    """Return the inverse of the origin's power with respect to a circle, or infinity inside the circle."""
    return ops.divide(1.0, ops.maximum(x * x + y * y - radius * radius, 0.0))


@equation
def hit_circle(
    direction_x: Real, direction_y: Real, inverse_ranges: Real, circle: tuple[Real, Real, Real, Real]
) -> Real:
    """Increase `inverse_ranges` where the rays hit `circle`: its x, y, radius and `compute_inverse_power`."""
    x, y, radius, inverse_power = circle
    longitudinal = direction_x * x + direction_y * y
    lateral = direction_x * y - direction_y * x
    # The power is the product of the distances to the entry and the exit. A miss gives NaN, which is ignored.
    exit_distance = longitudinal + ops.sqrt(radius * radius - lateral * lateral)
    return ops.maximum(inverse_ranges, exit_distance * inverse_power)


@equation
def compute_line_coefficients(ax: Real, ay: Real, bx: Real, by: Real) -> tuple[Real, Real, Condition]:
    """Return the p and q of the line p x + q y = 1 through a and b, and whether b is clockwise from a.

    The last result is false if the line passes through the origin, to within rounding.
    """
    dx = bx - ax
    dy = by - ay
    cross = ax * dy - ay * dx
    inverse_cross = ops.divide(1.0, cross)
    return dy * inverse_cross, -dx * inverse_cross, cross < -_CROSS_PRODUCT_ERROR * abs(ax * dy)


@equation
def hit_segment(
    direction_x: Real,
    direction_y: Real,
    inverse_ranges: Real,
    segment: tuple[Real, Real, Real, Real, Real, Real],
) -> Real:
    """Increase `inverse_ranges` where the rays hit a segment. Like `intersect_segment`, it is watertight.

    Args:
        direction_x: The x components of the rays' directions.
        direction_y: The y components of the rays' directions.
        inverse_ranges: The inverse of the distance to the nearest hit so far.
        segment: The x and y of endpoint a, those of endpoint b, which is clockwise from a, and the p and q of
            `compute_line_coefficients`.

    Returns:
        The new inverse ranges.
    """
    ax, ay, bx, by, p, q = segment
    is_hit = (direction_x * ay >= direction_y * ax) & (direction_x * by <= direction_y * bx)
    return ops.maximum(inverse_ranges, ops.where(is_hit, direction_x * p + direction_y * q, 0.0))
