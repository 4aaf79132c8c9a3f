"""The settings of the race task, and the layouts that follow from them."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from jink.core.array_spec import ArrayField, ArraySpec
from jink.core.config import Count, Fraction, NonNegative, Positive
from jink.sensors.observation_specs import RACING_LINE_SPEC, make_car_observation_spec
from jink.tasks.cars.config import DISTURBANCE_SETTINGS, CarTaskConfig
from jink.vehicles.car.config import Car
from jink.vehicles.car.models.single_track import MAX_YAW_RATE_RAD_S, SingleTrackConfig
from jink.vehicles.car.specs import DYNAMICS_SPEC, MOTION_SPEC
from jink.worlds.loaders.file_source import FullPath
from jink.worlds.loaders.ros_map import RosMap
from jink.worlds.moving import MovingObstacleSettings
from jink.worlds.registry import NAMED_WORLDS

LAP_FRACTION = 0.995
"""The fraction of the centerline's length at which the last lap ends."""
SPIN_SLIP_ANGLE_RAD = 1.0
WRONG_WAY_DISTANCE_M = 1.0
"""A car goes the wrong way if it moves against the track this far behind its greatest progress."""

OUTCOMES = ("collided", "spun", "wrong_way", "finished")
"""The terminal events. At most one applies, in this order of precedence."""

PROGRESS_SPEC = ArraySpec(
    ArrayField("progress_m", "m"),  # along the centerline, from the start
    ArrayField("offset_m", "m"),  # to the left of the centerline
    ArrayField("lap_length_m", "m"),
)

STATE_SPEC = MOTION_SPEC + ArraySpec(*map(ArrayField, OUTCOMES)) + PROGRESS_SPEC + DYNAMICS_SPEC
"""The ground-truth state."""

_MAX_SPEED_GAIN = 1.5  # a bound on the randomized gain and the noise


class RaceConfig(CarTaskConfig):
    """The settings of `race`."""

    has_goal: ClassVar = False
    default_vehicle: ClassVar = "f1tenth-race"
    training_only_settings: ClassVar = (
        *CarTaskConfig.training_only_settings,
        "lateral_cost",
        "lateral_limit_m_s2",
        "steering_cost",
    )

    episode_s: Positive = 250.0
    """Time limit of an episode."""
    pool: Annotated[Count, Field(le=100_000)] = 256
    """Pool size: the number of training tracks, reduced if they would take over 128 MB."""
    centerline: FullPath | None = None
    """CSV file of the centerline of a map; by default MAP_centerline.csv if it exists, or else found."""
    direction: Literal["forward", "reverse", "both"] = "forward"
    """Direction of travel: forward (in the centerline's order), reverse, or both."""
    laps: Annotated[int, Field(ge=0, le=1_000)] = 1
    """Number of laps after which an episode ends. With 0, only a failure or episode_s ends it."""
    rolling_starts: Fraction = 0.0
    """Probability that an episode starts at a random speed, lateral offset and heading, and not at rest."""
    capped_episodes: Fraction = 0.0
    """Probability that an episode caps speed commands, at a random 5 to 60% of the top speed."""
    speed_noise_m_s: Annotated[NonNegative, Field(le=1)] = 0.0
    """Standard deviation of the noise on the measured speed."""
    yaw_rate_noise_rad_s: Annotated[NonNegative, Field(le=1)] = 0.0
    """Standard deviation of the noise on the measured yaw rate."""
    observes_line: bool = False
    """Privileged observations: append the minimum-curvature line, from the map and the true pose."""
    crash_cost: NonNegative = 8.0
    """Failure penalty: the reward of a step with a collision, a spin or wrong-way driving is minus this."""
    near_cost: NonNegative = 1.3
    """Proximity penalty per second at zero clearance."""
    near_m: Annotated[Positive, Field(le=1)] = 0.25
    """Clearance below which the proximity penalty applies."""
    lateral_cost: NonNegative = 0.35
    """Penalty per second for each m/s² of lateral acceleration above lateral_limit_m_s2."""
    lateral_limit_m_s2: Positive = 9.6
    """Lateral acceleration above which lateral_cost applies."""
    steering_cost: NonNegative = 0.01
    """Penalty for a change of the steering command by the steering limit, squared."""

    @classmethod
    def _make_default_world(cls, car: Car) -> Any:
        return NAMED_WORLDS["circuits"]

    @model_validator(mode="after")
    def _validate_car_and_centerline(self) -> Self:
        if not isinstance(self.vehicle.dynamics, SingleTrackConfig):
            raise ValueError(
                f"race needs a car with kind=single-track, such as f1tenth-race; got kind={self.vehicle.kind}"
            )
        if self.centerline and not self.has_fixed_world:
            raise ValueError(f"centerline={self.centerline} needs its map: pass the map's file as the world")
        if isinstance(self.world, MovingObstacleSettings) and self.world.moving_obstacle_count:
            raise ValueError("a race has no moving obstacles: use roam to drive among them")
        return self

    def find_superseded_settings(self, overrides: Mapping[str, Any]) -> Collection[str]:
        names = super().find_superseded_settings(overrides)
        return [*names, "centerline"] if self._is_world_replaced(overrides) else names

    def find_unused_settings(self) -> dict[str, str]:
        reason = "in a race, which starts on the centerline"
        unused = dict.fromkeys(DISTURBANCE_SETTINGS, "in a race") | {"start": reason, "start_room": reason}
        return super().find_unused_settings() | unused

    def find_centerline_path(self) -> Path | None:
        """Return `centerline`, or else the file beside a ROS map that is named after it, if there is one."""
        if self.centerline or not isinstance(self.world, RosMap):
            return self.centerline
        path = self.world.path.with_name(f"{self.world.path.stem}_centerline.csv")
        return path if path.exists() else None

    @property
    def dynamics(self) -> SingleTrackConfig:
        assert isinstance(self.vehicle.dynamics, SingleTrackConfig)
        return self.vehicle.dynamics

    @property
    def state_spec(self) -> ArraySpec:
        return STATE_SPEC

    @property
    def max_measured_speed_m_s(self) -> float:
        return _MAX_SPEED_GAIN * self.vehicle.speed_m_s

    @property
    def observation_spec(self) -> ArraySpec:
        spec = make_car_observation_spec(
            self.vehicle.beams,
            self.vehicle.range_m,
            has_goal=False,
            max_speed_m_s=self.max_measured_speed_m_s,
            max_yaw_rate_rad_s=MAX_YAW_RATE_RAD_S,
        )
        return spec + RACING_LINE_SPEC if self.observes_line else spec
