"""The settings of the drive task, and the values that derive from them."""

import math
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from jink.core.array_spec import ArraySpec
from jink.core.arrays import Floats
from jink.core.config import Count, NonNegative, Positive
from jink.sensors.observation_specs import make_scan_spec
from jink.tasks.ground import CarGeometry, GroundTask, make_disc_outline
from jink.vehicles.car.config import make_beam_bearings
from jink.vehicles.car.simple import ACTIONS
from jink.vehicles.car.specs import POSE_SPEC, SIMPLE_ACTION_SPEC
from jink.worlds.generators.obstacles import Length


class DriveConfig(GroundTask):
    """The settings and array layouts of `Drive`."""

    discrete_action_count: ClassVar = len(ACTIONS)
    training_only_settings: ClassVar = ("pool", "straight_reward")
    compatibility_keys: ClassVar = ("beams", "fov_deg", "range_m")

    beams: Annotated[Count, Field(le=16_384)] = 20
    """Number of LIDAR beams, evenly spaced, with one at each edge of the field of view."""
    fov_deg: Annotated[float, Field(gt=0, le=360)] = 180.0
    """Field of view of the LIDAR."""
    range_m: Length = 10.0
    """Maximum range of the LIDAR."""
    radius_m: Length = 1.3
    """Radius of the car."""
    speed_m_s: Annotated[Positive, Field(le=1e6)] = 16.0
    """Speed of the car, which is constant."""
    turn_rate_rad_s: Positive = 4.0
    """Yaw rate in a turn."""
    dt_s: Annotated[float, Field(ge=1e-4, le=10)] = 0.05
    """Control period: the time between actions."""
    straight_reward: NonNegative = 0.002
    """Reward for a straight step, without which circling would be optimal. A collision gives -1."""
    start_gap_m: Annotated[NonNegative, Field(le=1_000)] = 1.7
    """Minimum clearance between the car's footprint and any obstacle at the start."""
    start_view_m: NonNegative | None = None
    """Minimum range of every beam at the start, as far as the world allows; by default range_m."""

    @model_validator(mode="before")
    @classmethod
    def _resolve_world(cls, values: dict[str, Any]) -> dict[str, Any]:
        return cls._merge_world_settings(values, "classic")

    @model_validator(mode="after")
    def _check_control_period(self) -> Self:
        if self.turn_rate_rad_s * self.dt_s >= math.pi:
            raise ValueError(
                "turn_rate_rad_s * dt_s must be less than π rad, half a turn; "
                f"got turn_rate_rad_s={self.turn_rate_rad_s:g} and dt_s={self.dt_s:g}"
            )
        self._check_episode_length()
        return self

    @property
    def state_spec(self) -> ArraySpec:
        return POSE_SPEC + self.contact_spec

    @property
    def observation_spec(self) -> ArraySpec:
        return make_scan_spec(self.beams, self.range_m)

    @property
    def action_spec(self) -> ArraySpec:
        return SIMPLE_ACTION_SPEC

    @property
    def bearings_rad(self) -> Floats:
        """[beams]: the bearing of each beam, from right to left."""
        return make_beam_bearings(self.beams, self.fov_deg)

    @property
    def geometry(self) -> CarGeometry:
        return CarGeometry(make_disc_outline(self.radius_m), (0.0, 0.0), self.bearings_rad, self.range_m)

    @property
    def start_clearance_m(self) -> float:
        """The minimum distance from the car's center to any obstacle at the start."""
        return self.radius_m + self.start_gap_m

    @property
    def query_radius_m(self) -> float:
        """The maximum distance from the car's center at which a beam or a collision check finds a shape."""
        collision_radius_m = self.radius_m + self.speed_m_s * self.dt_s
        return max(self.range_m, collision_radius_m, self.start_clearance_m)
