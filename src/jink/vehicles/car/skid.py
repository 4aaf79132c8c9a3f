"""A differential drive as a rigid body on four tires with Coulomb friction, which skid in every turn.

The wheels follow their actuators, and the body follows the wheels only as far as friction allows. The body
thus brakes late, slides outward in a turn, and turns faster at speed than its wheels report.
"""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.vehicles.car.models.model import Twist

_TIRE_COUNT = 4
_INERTIA_RATIO = 1.5  # of a tire's squared distance from the center to the squared radius of gyration
_MAX_SLIP_FRACTION = 1 / (_TIRE_COUNT * _INERTIA_RATIO)  # that one tire removes in a substep, for stability


class Tires(NamedTuple):
    max_acceleration_m_s2: Real
    """The friction coefficient times gravity."""
    half_wheelbase_m: Real
    """0 for a car with one driven axle."""
    half_track_m: Real


@equation
def apply_tire_friction(tires: Tires, body: Twist, wheels: Twist, dt_s: Real) -> Twist:
    """Return the twist of the body after a substep.

    Args:
        tires: The friction and the geometry.
        body: The twist of the body before the substep.
        wheels: The twist that the wheels report. The driver is calibrated for a turn in place.
        dt_s: The duration of the substep.
    """
    squared_distance_m2 = tires.half_wheelbase_m**2 + tires.half_track_m**2
    wheel_difference_m_s = wheels.yaw_rate_rad_s * squared_distance_m2 / tires.half_track_m
    max_impulse_m_s = tires.max_acceleration_m_s2 * dt_s / _TIRE_COUNT
    rotation_rad = body.yaw_rate_rad_s * dt_s
    forward_m_s = body.forward_m_s + rotation_rad * body.left_m_s
    left_m_s = body.left_m_s - rotation_rad * body.forward_m_s

    forward_impulse_m_s = 0.0
    left_impulse_m_s = 0.0
    angular_impulse_m2_s = 0.0
    for side in (1.0, -1.0):
        y_m = side * tires.half_track_m
        slip_x_m_s = (
            forward_m_s - body.yaw_rate_rad_s * y_m - wheels.forward_m_s + side * wheel_difference_m_s
        )
        for x_m in (tires.half_wheelbase_m, -tires.half_wheelbase_m):
            slip_y_m_s = left_m_s + body.yaw_rate_rad_s * x_m
            slip_m_s = ops.sqrt(slip_x_m_s * slip_x_m_s + slip_y_m_s * slip_y_m_s)
            fraction = max_impulse_m_s / ops.maximum(slip_m_s, max_impulse_m_s / _MAX_SLIP_FRACTION)
            forward_impulse_m_s -= fraction * slip_x_m_s
            left_impulse_m_s -= fraction * slip_y_m_s
            angular_impulse_m2_s -= fraction * (x_m * slip_y_m_s - y_m * slip_x_m_s)
    return Twist(
        forward_m_s + forward_impulse_m_s,
        left_m_s + left_impulse_m_s,
        body.yaw_rate_rad_s + angular_impulse_m2_s * _INERTIA_RATIO / squared_distance_m2,
    )
