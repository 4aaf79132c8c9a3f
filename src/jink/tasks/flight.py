"""The settings that all quadrotor tasks share."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from jink.core.array_spec import ArraySpec
from jink.core.config import CommaSeparated, NonNegative
from jink.core.ranges import Ordered
from jink.tasks.task import Task
from jink.vehicles.quadrotor.config import PRESETS, QuadrotorSetting
from jink.vehicles.quadrotor.specs import ACTION_SPEC

_AerodynamicScale = Annotated[float, Field(ge=0, le=10)]
AerodynamicRange = Annotated[tuple[_AerodynamicScale, _AerodynamicScale], CommaSeparated, Ordered]


class FlightTask(Task):
    vehicle: QuadrotorSetting = PRESETS["crazyflie-brushless"]
    """Quadrotor: a preset (crazyflie-brushless, crazyflie, hummingbird) or a TOML file."""
    scatter: Annotated[NonNegative, Field(le=2)] = 0.0
    """Domain randomization scale: at 1, mass and thrust vary by 15%, and inertia and rotor lag by 30%."""
    air: AerodynamicRange = (0.0, 1.0)
    """Aerodynamic scale: each episode multiplies the aerodynamic forces by a factor in this range."""
    wind_m_s: Annotated[NonNegative, Field(le=50)] = 0.0
    """Wind speed: a constant horizontal wind, with a random direction in each episode."""
    latency_s: Annotated[NonNegative, Field(le=0.5)] = 0.0
    """Command latency, rounded to a whole number of physics steps."""
    dt_s: Annotated[float, Field(ge=0.001, le=0.05)] = 0.02
    """Control period: the time between actions."""
    physics_dt_s: Annotated[float, Field(ge=1e-4, le=0.05)] = 0.005
    """Maximum time step of the integrator."""

    @model_validator(mode="after")
    def _check_aerodynamics(self) -> Self:
        if self.wind_m_s and not self.has_drag:
            raise ValueError(
                f"wind_m_s={self.wind_m_s:g} has no effect without drag; it requires air above 0 and a "
                "vehicle with rotor_drag or body_drag"
            )
        return self

    @property
    def has_drag(self) -> bool:
        """Whether an episode can have aerodynamic drag, through which wind acts."""
        return max(self.air) > 0 and max(self.vehicle.rotor_drag, *self.vehicle.body_drag) > 0

    @property
    def max_latency_s(self) -> float:
        """The highest command latency of any episode."""
        return self.latency_s

    @property
    def action_spec(self) -> ArraySpec:
        return ACTION_SPEC
