"""The equations of a real car's features, which the array form and the compiled form share."""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.core.array_spec import ArrayField, ArraySpec

MAX_MAGNITUDE = 1e4  # of a goal coordinate or an odometry value, in SI units

COMMAND_SPEC = ArraySpec(
    ArrayField("commanded_speed"), ArrayField("commanded_turn"), ArrayField("estimated_steering")
)
"""Fractions of the car's limits. The steering angle is estimated for an Ackermann car only."""


class OdometryParameters(NamedTuple):
    top_speed_m_s: float
    turn_limit: float
    can_turn_in_place: bool
    max_speed_m_s: float
    max_yaw_rate_rad_s: float
    """The largest magnitudes of plausible measurements."""


class Odometry(NamedTuple):
    """Finite and bounded values."""

    speed_m_s: Real
    yaw_rate_rad_s: Real
    speed_fraction: Real
    turn_fraction: Real


@equation
def replace_invalid_values(values: Real, limit: float) -> Real:
    """Return `values` with NaN replaced by 0, clipped to ±`limit`."""
    return ops.clip(ops.where(values == values, values, 0.0), -limit, limit)


@equation
def read_odometry(
    parameters: OdometryParameters, speed_m_s: Real, yaw_rate_rad_s: Real, estimated_steering: Real
) -> Odometry:
    """Bound the measured speed and yaw rate, and express the motion in fractions of the car's limits."""
    bounded_speed_m_s = replace_invalid_values(speed_m_s, parameters.max_speed_m_s)
    bounded_yaw_rate_rad_s = replace_invalid_values(yaw_rate_rad_s, parameters.max_yaw_rate_rad_s)
    turn_fraction = (
        bounded_yaw_rate_rad_s / parameters.turn_limit if parameters.can_turn_in_place else estimated_steering
    )
    return Odometry(
        bounded_speed_m_s, bounded_yaw_rate_rad_s, bounded_speed_m_s / parameters.top_speed_m_s, turn_fraction
    )


@equation
def compute_disc_ranges(ranges_m: Real, clearances_m: Real, radius_m: Real, max_range_m: Real) -> Real:
    """Return the ranges that give `clearances_m` to a disc of `radius_m`, where `ranges_m` has a hit."""
    return ops.where(ranges_m < max_range_m, clearances_m + radius_m, max_range_m)
