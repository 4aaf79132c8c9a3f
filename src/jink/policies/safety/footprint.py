"""The outline of a car's body, and the region that it sweeps along a circular arc."""

import math
from typing import NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.core.arrays import Array
from jink.policies.safety.motion import Point, Velocity, compute_norm, compute_squared_norm
from jink.vehicles.car.config import Car

_SEGMENTS_PER_SIDE = 4
OUTLINE_POINT_COUNT = 4 * _SEGMENTS_PER_SIDE


class Footprint(NamedTuple):
    """A disc or a rectangle in the body frame, whose origin is the middle of the rear or only axle."""

    center_m: float
    half_length_m: float
    half_width_m: float
    bounding_radius_m: float
    is_round: bool


def make_footprint(car: Car) -> Footprint:
    """Return the footprint of `car`."""
    return Footprint(car.center_offset_m, *car.half_extents_m, car.bounding_radius_m, bool(car.radius_m))


def sample_outline(footprint: Footprint) -> Array:
    """Return `OUTLINE_POINT_COUNT` points along the boundary, including the corners."""
    steps = np.arange(OUTLINE_POINT_COUNT)
    if footprint.is_round:
        return footprint.center_m + footprint.bounding_radius_m * np.exp(1j * math.tau * steps / len(steps))
    corners_m = (
        np.array([1, -1, -1, 1]) * footprint.half_length_m
        + np.array([1j, 1j, -1j, -1j]) * footprint.half_width_m
    )
    return footprint.center_m + np.interp(steps / _SEGMENTS_PER_SIDE, range(4), corners_m, period=4)


@equation
def compute_clearance(point_m: Point, footprint: Footprint) -> Real:
    """Return a body-frame point's distance outside the body; near a corner, a lower bound."""
    offset_m = point_m - footprint.center_m
    if footprint.is_round:
        return compute_norm(offset_m) - footprint.bounding_radius_m
    return ops.limit_below(
        abs(offset_m.real) - footprint.half_length_m, abs(offset_m.imag) - footprint.half_width_m
    )


@equation
def compute_max_point_speed(footprint: Footprint, velocity: Velocity) -> float:
    """Return the speed of the fastest point of the body, in m/s."""
    speed_m_s = abs(velocity.speed_m_s)
    turn_rate = abs(velocity.yaw_rate_rad_s)
    if footprint.is_round:
        return math.hypot(speed_m_s, turn_rate * footprint.center_m) + turn_rate * footprint.bounding_radius_m
    return math.hypot(
        speed_m_s + turn_rate * footprint.half_width_m,
        turn_rate * (abs(footprint.center_m) + footprint.half_length_m),
    )


@equation
def compute_arc_invariant(point_m: Point, velocity: Velocity) -> Real:
    """Return ω |p|² - 2 v y, which is constant for a static point p while the car moves at `velocity`."""
    return velocity.yaw_rate_rad_s * compute_squared_norm(point_m) - 2 * velocity.speed_m_s * point_m.imag


@equation
def bound_arc_invariant(footprint: Footprint, velocity: Velocity, margin_m: float) -> tuple[float, float]:
    """Return the range of `compute_arc_invariant` within `margin_m` of the body, for a yaw rate >= 0.

    A point outside this range is outside the annulus that the body sweeps.
    """
    speed_m_s, yaw_rate_rad_s = velocity
    half_length_m = footprint.half_length_m + margin_m
    half_width_m = footprint.half_width_m + margin_m
    # The turning center is at y = v / ω. The extremes are at the nearest and the farthest point from it.
    side_m = math.copysign(half_width_m, speed_m_s)
    nearest_y_m = speed_m_s / yaw_rate_rad_s if abs(speed_m_s) < yaw_rate_rad_s * half_width_m else side_m
    nearest_m = complex(max(0.0, abs(footprint.center_m) - half_length_m), nearest_y_m)
    farthest_m = complex(abs(footprint.center_m) + half_length_m, -side_m)
    return compute_arc_invariant(nearest_m, velocity), compute_arc_invariant(farthest_m, velocity)
