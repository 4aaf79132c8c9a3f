"""The settings of the flip and hover tasks, and the layouts and limits that derive from them."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.config import Fraction, NonNegative
from jink.sensors.observation_specs import REMAINING_ANGLE_FIELD, STATE_FEEDBACK_SPEC
from jink.tasks.flight import FlightTask
from jink.tasks.flip.imperfections import HARDWARE_IMPERFECTIONS, ImperfectFlightTask, get_interval
from jink.vehicles.quadrotor.specs import STATE_SPEC

GYRO_LIMIT_RAD_S = math.radians(2_000)
"""The measurement range of the Crazyflie's gyro. A flip that exceeds it fails."""
MIN_FLIP_RATE_RAD_S = 6.0
"""A flip fails if its rate drops to this value, except within `ACCELERATION_ANGLE_RAD` of either end."""
ACCELERATION_ANGLE_RAD = math.pi / 2

CLIMB_SPEED_M_S = 0.5
DESCENT_SPEED_M_S = 0.4
FIGURE_EIGHT_SIZE_M = (2.0, 1.0)
FIGURE_EIGHT_PERIOD_S = 5.5

_HARDWARE_SETTINGS = {**HARDWARE_IMPERFECTIONS, "flips": 2, "first_flip_s": 2.0}
_FIGURE_EIGHT_SETTINGS = {"flips": 0, "episode_s": 2 * FIGURE_EIGHT_PERIOD_S}
_IDEAL_SETTINGS = (
    *FlightTask.model_fields,
    "turns",
    "axis",
    "reverse",
    "throw",
    "sensor_noise",
    "episode_s",
    "midway",
    "progress_reward",
    "compactness_scale",
)
"""The settings that the faster simulation of an ideal vehicle supports, if they are not ranges."""

_HIDDEN_ANGLE_S = 1.0  # under hardware conditions, the remaining angle reads 0 for this long before a command
_TOUCHDOWN_S = 1.0
_MAX_STEP_COUNT = 2**20
_BASE_EPISODE_S = 2.0
_EPISODE_S_PER_TURN = 1.0
_EPISODE_S_PER_THROW = 2.0

FLIP_STATE_SPEC = STATE_SPEC + ArraySpec(REMAINING_ANGLE_FIELD, ArrayField("peak_rate_rad_s", "rad/s"))
HARDWARE_STATE_SPEC = FLIP_STATE_SPEC + ArraySpec(
    make_vector_field("setpoint_m", "m", "xyz", "setpoint_{}_m")
)


class FlipConfig(ImperfectFlightTask):
    conditions: Literal["nominal", "hardware"] = "nominal"
    """Benchmark: nominal, or hardware, which has a real vehicle's imperfections, two flips and a heading."""
    turns: Annotated[int, Field(ge=0, le=5)] = 1
    """Number of full rotations."""
    axis: Literal["roll", "pitch"] = "roll"
    """Rotation axis: roll or pitch."""
    reverse: bool = False
    """Reverse the direction of rotation: roll to the left, or pitch backward."""
    throw: Fraction = 0.0
    """Initial disturbance, for turns = 0: at 1, any attitude, and up to 2 m/s and 6 rad/s on each axis."""
    episode_s: Annotated[float, Field(ge=0.1, le=600)] | None = None
    """Episode length; by default first_flip_s, 2 s plus 1 s per turn for each flip, and 2 s times throw."""
    midway: Fraction = 0.0
    """Mid-flip start probability: the fraction of episodes that start partway through the rotation."""
    progress_reward: NonNegative = 0.5
    """Reward for the whole rotation. One second of perfect hover earns 1."""
    compactness_scale: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    """Scale of the height span at which the hover reward is halved. A smaller one demands a tighter flip."""
    flips: Annotated[int, Field(ge=0, le=100)] = 1
    """Number of flips in an episode, at intervals of 2 s plus 1 s per turn."""
    first_flip_s: Annotated[NonNegative, Field(le=60)] = 0.0
    """Hover time before the first flip is commanded."""
    path: Literal["fixed", "figure-eight"] = "fixed"
    """Path of the setpoint: fixed, or figure-eight, which is 2 x 1 m in 5.5 s and has no flips."""
    takeoff_m: Annotated[NonNegative, Field(le=20)] = 0.0
    """Height of the hover point: above 0, an episode begins with a take-off and ends with a landing."""
    random_paths: Fraction = 0.0
    """For training: the probability that an episode follows a random path or takes off, and has no flips."""
    flip_jitter_s: Annotated[NonNegative, Field(le=1)] = 0.0
    """For training: each flip is commanded early by a random time up to this one."""
    position_loss_probability: Fraction = 1.0
    """Probability that position_loss_s applies to an episode."""

    @model_validator(mode="before")
    @classmethod
    def _apply_presets(cls, values: Any) -> Any:
        """Use the settings that `conditions` and `path` imply as defaults."""
        if not isinstance(values, Mapping):
            return values
        hardware_settings = _HARDWARE_SETTINGS if values.get("conditions") == "hardware" else {}
        path_settings = _FIGURE_EIGHT_SETTINGS if values.get("path") == "figure-eight" else {}
        return {**hardware_settings, **path_settings, **values}

    @model_validator(mode="after")
    def _check_flight(self) -> Self:
        if self.path != "fixed" and (self.flips or self.takeoff_m):
            raise ValueError(
                f"path={self.path} requires flips=0 and takeoff_m=0; "
                f"got flips={self.flips} and takeoff_m={self.takeoff_m:g}"
            )
        last_step = max(self.flip_steps, default=self.airborne_steps.start)
        if last_step >= self.airborne_steps.stop:
            min_episode_s = (last_step + self.max_steps - self.airborne_steps.stop) * self.dt_s
            raise ValueError(
                f"episode_s={self.episode_s:g} must be over {min_episode_s:g}, given flips={self.flips}, "
                f"first_flip_s={self.first_flip_s:g} and takeoff_m={self.takeoff_m:g}"
            )
        offset_m = max(map(abs, get_interval(self.center_of_mass_m)))
        if offset_m >= self.vehicle.rotor_offset_m:
            raise ValueError(
                f"center_of_mass_m={offset_m:g} must be between the rotors, "
                f"which are {self.vehicle.rotor_offset_m:.3g} m from the center along each axis"
            )
        return self

    @model_validator(mode="after")
    def _check_throw(self) -> Self:
        if self.throw and self.turns:
            raise ValueError(
                f"throw={self.throw:g} requires the hover task or turns=0; got turns={self.turns}"
            )
        return self

    def find_unused_settings(self) -> dict[str, str]:
        unused_settings = super().find_unused_settings()
        if not self.turns:
            unused_settings |= dict.fromkeys(
                ("axis", "reverse", "flips", "position_loss_s"), "with turns = 0"
            )
        if not self.position_loss_s:
            unused_settings["position_loss_probability"] = "with position_loss_s = 0"
        return unused_settings

    @property
    def is_ideal(self) -> bool:
        """Whether an episode is one maneuver, with no imperfection other than constant noise and latency."""
        has_range = isinstance(self.latency_s, tuple) or isinstance(self.sensor_noise, tuple)
        return not has_range and all(
            getattr(self, name) == field.default
            for name, field in FlipConfig.model_fields.items()
            if name not in _IDEAL_SETTINGS
        )

    @property
    def flip_interval_s(self) -> float:
        """The time from one flip command to the next, in which the vehicle must flip and settle."""
        return _BASE_EPISODE_S + _EPISODE_S_PER_TURN * self.turns

    @property
    def flip_steps(self) -> range:
        """The steps at which a flip is commanded."""
        first_step = self.airborne_steps.start + round(self.first_flip_s / self.dt_s)
        interval_steps = round(self.flip_interval_s / self.dt_s)
        return range(
            first_step, first_step + (self.flips if self.turns else 0) * interval_steps, interval_steps
        )

    @property
    def visible_angle_steps(self) -> int:
        """The number of steps after a flip command for which the remaining angle is observed."""
        if self.conditions == "nominal":
            return _MAX_STEP_COUNT
        return round((self.flip_interval_s - _HIDDEN_ANGLE_S) / self.dt_s)

    @property
    def airborne_steps(self) -> range:
        """The steps between the climb of a take-off and the descent of a landing."""
        climb_steps, landing_steps = self._count_transit_steps()
        return range(climb_steps, self.max_steps - landing_steps)

    def _count_transit_steps(self) -> tuple[int, int]:
        """Return the durations of the take-off and of the landing."""
        landing_s = self.takeoff_m / DESCENT_SPEED_M_S + _TOUCHDOWN_S if self.takeoff_m else 0
        return round(self.takeoff_m / CLIMB_SPEED_M_S / self.dt_s), round(landing_s / self.dt_s)

    @property
    def max_steps(self) -> int:
        if self.episode_s:
            return round(self.episode_s / self.dt_s)
        flips_s = max(1, self.flips) * self.flip_interval_s
        airborne_s = self.first_flip_s + flips_s + _EPISODE_S_PER_THROW * self.throw
        return round(airborne_s / self.dt_s) + sum(self._count_transit_steps())

    @property
    def state_spec(self) -> ArraySpec:
        return FLIP_STATE_SPEC if self.is_ideal else HARDWARE_STATE_SPEC

    @property
    def observation_spec(self) -> ArraySpec:
        return STATE_FEEDBACK_SPEC

    @property
    def direction(self) -> int:
        """The sign of the body rate about the rotation axis during the flip."""
        return -1 if self.reverse else 1

    @property
    def axis_index(self) -> int:
        """The index of the rotation axis among the body axes."""
        return ("roll", "pitch").index(self.axis)

    @property
    def target_angle_rad(self) -> float:
        """The magnitude of the whole rotation."""
        return self.turns * math.tau
