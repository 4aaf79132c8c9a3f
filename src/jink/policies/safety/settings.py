"""The settings of the safety filter, which `jink robot` and `jink eval` share."""

from typing import Annotated

from pydantic import Field

from jink.core.config import Positive, Settings
from jink.vehicles.car.config import Car

ROBOT_SPEED_CAP_M_S = 1.0
"""The default `max_speed_m_s` of `jink robot`. An evaluation has no cap by default."""

_MARGIN_RADII = 0.08
_MARGIN_NOISE_DEVIATIONS = 2.0
_MAX_DEFAULT_MARGIN_RADII = 0.3


class SafetySettings(Settings):
    """The speed cap and the margins of the safety filter."""

    max_speed_m_s: Positive | None = None
    """Speed cap for the fastest point of the body."""
    safety_margin_m: Annotated[float, Field(ge=0, le=2)] | None = None
    """Clearance to stop at; by default 8% of the car's bounding radius, or twice its range noise."""
    moving_margin_m: Annotated[float, Field(ge=0, le=2)] = 0.4
    """Clearance under which the car does not approach a moving obstacle."""
    braking_fraction: Annotated[float, Field(ge=0.05, le=1)] = 0.5
    """Fraction of the car's maximum deceleration that the stopping distance assumes."""
    understeer: Annotated[float, Field(ge=0, le=1)] = 0.5
    """Fraction of the commanded steering angle that an Ackermann car may fail to reach."""
    swerve: bool = False
    """Whether an Ackermann car may keep its speed if it could stop along another arc."""

    def resolve_margin(self, car: Car) -> float:
        """Return `safety_margin_m`, or its default for `car`."""
        if self.safety_margin_m is not None:
            return self.safety_margin_m
        radius_m = car.bounding_radius_m
        noise_margin_m = min(_MARGIN_NOISE_DEVIATIONS * car.noise_m, _MAX_DEFAULT_MARGIN_RADII * radius_m)
        return max(_MARGIN_RADII * radius_m, noise_margin_m)
