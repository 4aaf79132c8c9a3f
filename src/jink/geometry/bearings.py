"""The bearings that a shape covers as seen from the origin, as equations. Ray casting culls with them."""

import math
from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Real, equation

BEARING_TOLERANCE_RAD = 1e-3
"""An upper bound on the error of a `BearingInterval`."""

# A minimax odd polynomial for the arctangent from -1 to 1, with an error of 6.1e-4 rad.
_ARCTANGENT_COEFFICIENTS = (0.995354, -0.288679, 0.079331)
_EPSILON = 1e-30  # avoids a division by zero at the origin


class BearingInterval(NamedTuple):
    """The bearings from `start_rad` counter-clockwise to `start_rad + width_rad`."""

    start_rad: Real
    width_rad: Real


@equation
def approximate_bearing(x: Real, y: Real) -> Real:
    """Return atan2(`y`, `x`) within `BEARING_TOLERANCE_RAD`. Unlike `ops.atan2`, it takes SIMD vectors."""
    tangent = (abs(y) - abs(x)) / (abs(y) + abs(x) + _EPSILON)  # of the angle from the quadrant's diagonal
    square = tangent * tangent
    c1, c3, c5 = _ARCTANGENT_COEFFICIENTS
    angle_rad = math.pi / 4 + tangent * (c1 + square * (c3 + square * c5))
    angle_rad = ops.where(x < 0.0, math.pi - angle_rad, angle_rad)
    return ops.where(y < 0.0, -angle_rad, angle_rad)


@equation
def compute_circle_bearings(x: Real, y: Real, radius: Real) -> BearingInterval:
    """Return an interval that contains the bearings of the circle with center (`x`, `y`)."""
    # `tangent` is an upper bound on the half-angle. Inside the circle it is NaN, and `minimum` gives π.
    tangent = ops.divide(radius, ops.sqrt(x * x + y * y - radius * radius))
    half_width_rad = ops.minimum(math.pi, tangent)
    return BearingInterval(approximate_bearing(x, y) - half_width_rad, 2 * half_width_rad)


@equation
def compute_segment_bearings(ax: Real, ay: Real, bx: Real, by: Real) -> BearingInterval:
    """Return an interval that contains the bearings of the segment from a, clockwise, to b."""
    dot = ax * bx + ay * by
    tangent = (ay * bx - ax * by) / ops.maximum(dot, _EPSILON)  # an upper bound on an acute angle
    width_rad = ops.where(dot > 0.0, ops.minimum(tangent, math.pi / 2), math.pi)
    return BearingInterval(approximate_bearing(bx, by), width_rad)
