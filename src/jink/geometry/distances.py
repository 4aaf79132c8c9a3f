"""Distances between points and segments in the plane, as equations."""

from jink.backends import ops
from jink.backends.ops import Real, equation

_EPSILON = 1e-30  # avoids a division by zero for a segment of no length


@equation
def find_nearest_segment_point(ax: Real, ay: Real, bx: Real, by: Real) -> tuple[Real, Real]:
    """Return the point nearest to the origin on the segment from (`ax`, `ay`) to (`bx`, `by`)."""
    dx = bx - ax
    dy = by - ay
    fraction = ops.clip(-(ax * dx + ay * dy) / (dx * dx + dy * dy + _EPSILON), 0.0, 1.0)
    return ax + fraction * dx, ay + fraction * dy


@equation
def compute_squared_segment_distance(ax: Real, ay: Real, bx: Real, by: Real) -> Real:
    """Return the squared distance from the origin to the segment from (`ax`, `ay`) to (`bx`, `by`)."""
    nearest_x, nearest_y = find_nearest_segment_point(ax, ay, bx, by)
    return nearest_x * nearest_x + nearest_y * nearest_y
