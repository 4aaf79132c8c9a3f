"""Ackermann steering, as a kinematic bicycle with a limit on lateral acceleration. Its `kind` is "dubins"."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field

from jink.backends import ops
from jink.backends.ops import Real
from jink.core.config import Positive
from jink.vehicles.car.models.model import DynamicsConfig, Twist

_MIN_SPEED_M_S = 1e-9  # avoids a division by zero at rest


class AckermannModel(NamedTuple):
    wheelbase_m: float
    max_lateral_acceleration_m_s2: float

    def compute_twist(self, previous_twist: Twist, speed_m_s: Real, turn: Real, dt_s: Real) -> Twist:
        """Return the twist with yaw rate v tan(δ) / L, limited to a_max / |v| so that the car understeers."""
        max_yaw_rate_rad_s = self.max_lateral_acceleration_m_s2 / ops.maximum(abs(speed_m_s), _MIN_SPEED_M_S)
        yaw_rate_rad_s = speed_m_s * ops.tan(turn) / self.wheelbase_m
        return Twist(speed_m_s, 0.0, ops.clip(yaw_rate_rad_s, -max_yaw_rate_rad_s, max_yaw_rate_rad_s))


class SteeredConfig(DynamicsConfig):
    """The settings of any car that steers its front wheels."""

    can_turn_in_place: ClassVar = False
    turn_name: ClassVar = "steering_rad"

    wheelbase_m: Annotated[float, Field(ge=0.03, le=10)]
    """Wheelbase of an Ackermann car."""
    steering_rad: Annotated[float, Field(ge=0.01, le=1.5)]
    """Maximum steering angle of an Ackermann car."""
    steering_rate_rad_s: Positive = 3.2
    """Maximum steering rate of an Ackermann car."""

    @property
    @abstractmethod
    def grip_m_s2(self) -> float:
        """The maximum lateral acceleration."""

    @property
    def turn_change_limit_per_s(self) -> float:
        return self.steering_rate_rad_s

    @property
    def turning_radius_m(self) -> float:
        return self.wheelbase_m / math.tan(self.steering_rad)

    def compute_yaw_rate(self, speed_m_s: float, turn: float) -> float:
        return speed_m_s * math.tan(turn) / self.wheelbase_m

    def compute_turn(self, speed_m_s: float, curvature_per_m: float) -> float:
        return math.atan(self.wheelbase_m * curvature_per_m)

    def compute_max_yaw_rate(self, max_speed_m_s: float) -> float:
        radius_m = self.turning_radius_m
        return min(max_speed_m_s / radius_m, math.sqrt(self.grip_m_s2 / radius_m))

    def compute_max_cornering_speed(self, radius_m: float) -> float:
        return math.sqrt(self.grip_m_s2 * radius_m)


class AckermannConfig(SteeredConfig):
    """The settings of a steered car whose tires do not slip. Its reference axle is the rear one."""

    lateral_m_s2: Positive = 8.0
    """Maximum lateral acceleration of an Ackermann car, which understeers in a turn that needs more."""

    @property
    def grip_m_s2(self) -> float:
        return self.lateral_m_s2

    @property
    def default_center_offset_m(self) -> float:
        return self.wheelbase_m / 2

    def create_model(self) -> AckermannModel:
        return AckermannModel(self.wheelbase_m, self.lateral_m_s2)
