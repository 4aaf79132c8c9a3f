"""The settings of the fly task, and the layouts and limits that derive from them."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from jink.backends.ops import Real, equation
from jink.core.array_spec import ArrayField, ArraySpec
from jink.core.config import CommaSeparated, Count, Fraction, NonNegative, Positive
from jink.core.errors import JinkError
from jink.core.ranges import Ordered, SingleValueAllowed
from jink.sensors.beam_pattern import compute_beam_pattern
from jink.sensors.observation_specs import make_onboard_observation_spec
from jink.tasks.flight import FlightTask
from jink.vehicles.quadrotor.config import PRESETS, QuadrotorSetting
from jink.vehicles.quadrotor.specs import STATE_SPEC
from jink.worlds.generators.forest import Forest

START_HEIGHT_M = 2.0
MIN_HEIGHT_M = 0.3
MAX_HEIGHT_M = 4.0

_MAX_BEAM_COUNT = 2_048
_MAX_TRUNK_COUNT = 20_000
_FOREST_MARGIN_M = 10.0  # without walls, trunks extend this far to each side of the flight corridor
_BORDER_MARGIN_M = 5.0  # beyond the sensor range
_MIN_SIDE_CLEARING_M = 1.0
_BASE_TIME_LIMIT_S = 5.0
_TIME_LIMIT_SPEED_RATIO = 0.9

_BEAM_GRID_SETTINGS = ("elevations_deg", "bearings", "fov_deg")
# A Crazyflie with the Multi-ranger deck (front, back, left, right and up) and the Flow deck, in a hall.
_CRAZYFLIE_PRESET = {
    "vehicle": "crazyflie",
    "radius_m": 0.07,
    "speed_m_s": 1.0,
    "speed_band": (0, 10),
    "time_limit_s": 20.0,
    "run_up_m": 1.0,
    "length_m": 10.0,
    "width_m": 6.0,
    "walls": True,
    "trunks_per_m2": 0.5,
    "trunk_radius_m": 0.15,
    "beams_deg": [(0, 0), (180, 0), (90, 0), (-90, 0), (0, 90)],
    "range_m": 4.0,
    "cone_deg": 27.0,
    "beam_period_s": 0.1,
    "crash_cost": 3.0,
}

MAX_SPEED_M_S = 50

_Speed = Annotated[float, Field(ge=0.2, le=MAX_SPEED_M_S)]
_SpeedRange = Annotated[tuple[_Speed, _Speed], SingleValueAllowed, CommaSeparated, Ordered]
_Angle = Annotated[float, Field(ge=-360, le=360)]
_AngleList = Annotated[tuple[_Angle, ...], Field(min_length=1), CommaSeparated]

FLY_STATE_SPEC = STATE_SPEC + ArraySpec(ArrayField("commanded_speed_m_s", "m/s", column_format="asked_m_s"))


class FlyConfig(FlightTask):
    preset: Literal["forest", "crazyflie"] = "forest"
    """Set of defaults: crazyflie has the Multi-ranger and Flow decks, and flies in a hall of pillars."""
    vehicle: QuadrotorSetting = PRESETS["hummingbird"]
    """Quadrotor: a preset (crazyflie-brushless, crazyflie, hummingbird) or a TOML file."""
    air: Annotated[tuple[NonNegative, NonNegative], CommaSeparated, Ordered] = (1.0, 1.0)
    """Aerodynamic scale: each episode multiplies the aerodynamic forces by a factor in this range."""
    radius_m: Annotated[Positive, Field(le=3)] = 0.27
    """Collision radius of the quadrotor."""
    speed_m_s: _SpeedRange = (3.0, 12.0)
    """Commanded speed: one value, or a range from which each episode samples it."""
    speed_band: Annotated[tuple[NonNegative, Positive], CommaSeparated, Ordered] = (0.9, 1.15)
    """Speed tolerance: success requires a ratio of mean speed to commanded speed in this range."""
    time_limit_s: Annotated[float, Field(ge=0.1, le=300)] | None = None
    """Time limit; by default 5 s plus the time to cross the forest at 90% of the commanded speed."""
    run_up_m: Annotated[float, Field(ge=0.5, le=50)] = 5.0
    """Distance from the start to the edge of the forest."""
    length_m: Annotated[float, Field(ge=1, le=200)] = 40.0
    """Length of the forest."""
    width_m: Annotated[float, Field(ge=1, le=200)] = 40.0
    """Width of the flight corridor. Leaving it is a crash."""
    walls: bool = False
    """Enclose the flight corridor with walls."""
    trunks_per_m2: NonNegative = 0.04
    """Obstacle density of the forest."""
    trunk_radius_m: Annotated[Positive, Field(le=5)] = 0.3
    """Radius of a trunk."""
    elevations_deg: _AngleList = (-10.0, 10.0, 30.0, 50.0)
    """Elevation of each row of beams."""
    bearings: Annotated[Count, Field(le=_MAX_BEAM_COUNT)] = 32
    """Number of beams in a row."""
    fov_deg: Annotated[float, Field(gt=0, le=360)] = 90.0
    """Horizontal field of view of a row."""
    beams_deg: Annotated[tuple[tuple[_Angle, _Angle], ...], Field(min_length=1)] | None = None
    """Beam directions as [bearing, elevation] pairs, as an alternative to rows."""
    range_m: Annotated[float, Field(ge=0.5, le=50)] = 10.0
    """Maximum range of a beam."""
    cone_deg: Annotated[NonNegative, Field(le=90)] = 0.0
    """Beam width: a beam measures the minimum range in a cone with this full angle."""
    beam_period_s: Annotated[NonNegative, Field(le=10)] = 0.0
    """Sampling period of the beams, which hold their ranges between samples."""
    sensor_noise: Annotated[NonNegative, Field(le=100)] = 1.0
    """Sensor noise scale: multiplies the noise and bias of the benchmark."""
    dropout: Fraction = 0.0
    """Dropout probability: the fraction of ranges that are NaN."""
    crash_cost: NonNegative = 1.0
    """Collision penalty: the negative reward of a crash."""
    true_state: bool = False
    """Ground-truth state: append the true position, velocity and attitude to the observation."""
    pool: Annotated[Count, Field(le=100_000)] = 1_024
    """World pool size: the maximum number of forests to generate for training."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Fill in the preset's defaults. A setting of the beam grid replaces the preset's list of beams."""
        if values.get("preset") != "crazyflie":
            return values
        uses_beam_grid = any(name in values for name in _BEAM_GRID_SETTINGS)
        return _CRAZYFLIE_PRESET | ({"beams_deg": None} if uses_beam_grid else {}) | values

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if (beam_count := len(self.pattern_deg)) > _MAX_BEAM_COUNT:
            source = "beams_deg" if self.beams_deg else "bearings times the number of elevations_deg"
            raise ValueError(f"{source} gives {beam_count:,} beams; expected at most {_MAX_BEAM_COUNT:,}")
        if (trunk_count := self.forest.expected_trunk_count) > _MAX_TRUNK_COUNT:
            raise ValueError(
                f"trunks_per_m2={self.trunks_per_m2:g} gives {trunk_count:,.0f} trunks in a forest of this "
                f"length_m and width_m; expected at most {_MAX_TRUNK_COUNT:,}"
            )
        return self

    @model_validator(mode="after")
    def _check_start_clearance(self) -> Self:
        min_run_up_m = self.radius_m + self.trunk_radius_m
        if self.run_up_m <= min_run_up_m:
            raise ValueError(
                f"run_up_m={self.run_up_m:g} must exceed radius_m + trunk_radius_m = {min_run_up_m:g}, "
                "or an episode could start in collision"
            )
        if self.width_m <= 2 * self.radius_m:
            raise ValueError(f"width_m={self.width_m:g} must exceed twice radius_m={self.radius_m:g}")
        return self

    def find_unused_settings(self) -> dict[str, str]:
        return dict.fromkeys(_BEAM_GRID_SETTINGS if self.beams_deg else (), "when beams_deg lists the beams")

    def check_time_limit(self) -> None:
        """Raise JinkError if an episode would time out even at the highest speed in `speed_band`."""
        distance_m = self.run_up_m + self.length_m
        for commanded_speed_m_s in self.speed_m_s:
            time_limit_s = compute_time_limit(self.time_limit_terms, commanded_speed_m_s)
            min_duration_s = distance_m / (max(self.speed_band) * commanded_speed_m_s)
            if min_duration_s > time_limit_s:
                raise JinkError(
                    f"time_limit_s={time_limit_s:.4g} is too short for the {distance_m:g} m of run_up_m and "
                    f"length_m, which take at least {min_duration_s:.1f} s within speed_band at "
                    f"speed_m_s={commanded_speed_m_s:g}: increase time_limit_s or speed_m_s"
                )

    @property
    def pattern_deg(self) -> tuple[tuple[float, float], ...]:
        """The bearing and elevation of each beam."""
        return compute_beam_pattern(dict(self))

    @property
    def forest(self) -> Forest:
        """The world generator. The world's border is beyond the sensor range, except where it is a wall."""
        border_distance_m = self.range_m + _BORDER_MARGIN_M
        return Forest(
            first_m=self.run_up_m,
            last_m=self.run_up_m + self.length_m,
            half_width_m=self.width_m / 2 + (0 if self.walls else _FOREST_MARGIN_M),
            trunks_per_m2=self.trunks_per_m2,
            trunk_radius_m=self.trunk_radius_m,
            end_margin_m=border_distance_m,
            side_margin_m=0
            if self.walls
            else max(_MIN_SIDE_CLEARING_M, border_distance_m - _FOREST_MARGIN_M),
        )

    @property
    def time_limit_terms(self) -> tuple[float, float]:
        """The time limit, as a duration in s plus a distance in m to cover at the commanded speed."""
        if self.time_limit_s:
            return self.time_limit_s, 0.0
        return _BASE_TIME_LIMIT_S, self.length_m / _TIME_LIMIT_SPEED_RATIO

    @property
    def max_steps(self) -> int:
        return math.ceil(compute_time_limit(self.time_limit_terms, min(self.speed_m_s)) / self.dt_s)

    @property
    def state_spec(self) -> ArraySpec:
        return FLY_STATE_SPEC

    @property
    def observation_spec(self) -> ArraySpec:
        return make_onboard_observation_spec(
            len(self.pattern_deg), self.range_m, has_true_state=self.true_state
        )


@equation
def compute_time_limit(terms: tuple[float, float], commanded_speed_m_s: Real) -> Real:
    """Return an episode's time limit in seconds, from `FlyConfig.time_limit_terms`."""
    duration_s, distance_m = terms
    return duration_s + distance_m / commanded_speed_m_s
