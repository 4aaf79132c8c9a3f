"""Actions, velocities, body frames and circular arcs."""

from typing import Any, NamedTuple

import numpy as np

from jink.backends.ops import Real, equation
from jink.vehicles.actuators import apply_first_order_lag, apply_rate_limited_lag, compute_lag_decay

type Point = Any
"""A complex number, or an array of them."""

_MIN_YAW_RATE_RAD_S = 1e-6  # keeps the turning radius finite


class Action(NamedTuple):
    """A speed, and a steering angle in radians (Ackermann) or a yaw rate in rad/s (differential drive)."""

    speed_m_s: float = 0.0
    turn: float = 0.0


class Velocity(NamedTuple):
    """A planar velocity in the body frame. Axis 0 is linear and axis 1 is angular."""

    speed_m_s: float = 0.0
    yaw_rate_rad_s: float = 0.0


class MotionEstimate(NamedTuple):
    """What is known of a car's motion when an action is filtered. The filter uses the worse velocity."""

    measured: Velocity
    predicted: Velocity
    """The velocity that the earlier commands should have produced."""
    scan_age_s: float
    """How long the car has moved since the last scan was measured."""


class Frame(NamedTuple):
    """A child frame in its parent frame."""

    position_m: Point
    x_axis: Point
    """A unit vector."""


class Arc(NamedTuple):
    """A motion at a constant velocity from the origin, sampled at equal intervals."""

    velocity: Velocity
    step_s: float
    step_count: int


def rotate_vector(vector: Point, x_axis: Point) -> Point:
    """Return the complex product. Its compiled form in `kernels` omits Numba's slow recovery from NaN."""
    return vector * x_axis


@equation
def transform_to_child(frame: Frame, point_m: Point) -> Point:
    """Transform a point from the parent frame to `frame`."""
    return rotate_vector(point_m - frame.position_m, frame.x_axis.conjugate())


@equation
def transform_to_parent(frame: Frame, point_m: Point) -> Point:
    """Transform a point from `frame` to the parent frame."""
    return rotate_vector(point_m, frame.x_axis) + frame.position_m


@equation
def compute_squared_norm(vector: Point) -> Real:
    """Return the squared length of `vector`."""
    return vector.real * vector.real + vector.imag * vector.imag


@equation
def compute_norm(vector: Point) -> Real:
    """Return the length of `vector`. In a kernel, this is faster than `abs`."""
    return np.sqrt(compute_squared_norm(vector))


@equation
def compute_arc_frame(arc: Arc, step: Real) -> Frame:
    """Return the body frame after `step` steps along `arc`."""
    speed_m_s, yaw_rate_rad_s = arc.velocity
    if abs(yaw_rate_rad_s) < _MIN_YAW_RATE_RAD_S:
        yaw_rate_rad_s = _MIN_YAW_RATE_RAD_S
    x_axis = np.exp(step * complex(0, yaw_rate_rad_s * arc.step_s))
    return Frame(rotate_vector(x_axis - 1, complex(0, -speed_m_s / yaw_rate_rad_s)), x_axis)


@equation
def predict_velocity(
    velocity: Velocity, target: Velocity, duration_s: float, time_constant_s: float, acceleration_m_s2: float
) -> Velocity:
    """Return `velocity` after it has followed `target` for `duration_s`, through a first-order lag."""
    decay = compute_lag_decay(duration_s, time_constant_s)
    max_change_m_s = acceleration_m_s2 * duration_s
    return Velocity(
        apply_rate_limited_lag(velocity.speed_m_s, target.speed_m_s, decay, max_change_m_s),
        apply_first_order_lag(velocity.yaw_rate_rad_s, target.yaw_rate_rad_s, decay),
    )
