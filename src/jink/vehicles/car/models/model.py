"""The dynamics model interface. Kinematic models share their actuators and their integrator."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Protocol

from jink.backends.ops import Real
from jink.core.config import Settings


class Twist(NamedTuple):
    """The velocity of the reference axle's center, in the body frame."""

    forward_m_s: Real
    left_m_s: Real
    yaw_rate_rad_s: Real


class DynamicsModel(Protocol):
    """A model's equations: a `NamedTuple` of parameters with this method, written with `ops`."""

    def compute_twist(self, previous_twist: Twist, speed_m_s: Real, turn: Real, dt_s: Real) -> Twist:
        """Return the twist at the end of a physics substep.

        Args:
            previous_twist: The twist at the start of the substep: the state of a model with tire slip.
            speed_m_s: The output of the speed actuator.
            turn: The output of the turn actuator: a steering angle or a yaw rate.
            dt_s: The duration of the substep.
        """


class DynamicsConfig(Settings, ABC):
    """A model's settings, and the limits that follow from them."""

    can_turn_in_place: ClassVar[bool]
    """Whether the turn command is a yaw rate, and not a steering angle."""
    turn_name: ClassVar[str]
    """The name of the setting that limits the turn command."""

    @property
    def turn_limit(self) -> float:
        return getattr(self, self.turn_name)

    @property
    @abstractmethod
    def turn_change_limit_per_s(self) -> float:
        """The slew rate limit of the turn actuator."""

    @property
    @abstractmethod
    def turning_radius_m(self) -> float:
        """The minimum turning radius at low speed."""

    @property
    @abstractmethod
    def default_center_offset_m(self) -> float:
        """The distance from the reference axle forward to the body's center, unless the user sets it."""

    @abstractmethod
    def create_model(self) -> Any:
        """Return the model's parameters: a `DynamicsModel`, unless the model has its own batch type."""

    @abstractmethod
    def compute_yaw_rate(self, speed_m_s: float, turn: float) -> float:
        """Return the yaw rate in rad/s that `speed_m_s` and `turn` request, without any limit."""

    @abstractmethod
    def compute_turn(self, speed_m_s: float, curvature_per_m: float) -> float:
        """Return the turn command that follows a circle of `curvature_per_m`, without any limit."""

    @abstractmethod
    def compute_max_yaw_rate(self, max_speed_m_s: float) -> float:
        """Return the highest yaw rate in rad/s at any speed up to `max_speed_m_s`."""

    @abstractmethod
    def compute_max_cornering_speed(self, radius_m: float) -> float:
        """Return the highest speed in m/s at which the model can follow a circle of `radius_m`."""
