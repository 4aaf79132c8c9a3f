"""The settings of a real car: its body, actuators, LIDAR and dynamics model.

Positions are in the body frame, whose origin is the center of the reference axle: the rear or the only axle.
The origin of a single-track car is its center of mass.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from jink.core.arrays import Floats
from jink.core.config import CommaSeparated, Count, Fraction, NonNegative, Positive, Settings, resolve_named
from jink.core.errors import UnknownNameError
from jink.vehicles.car.models import DYNAMICS_MODELS
from jink.vehicles.car.models.model import DynamicsConfig

SUBSTEP_COUNT = 10
"""The number of physics substeps in a control period."""
MAX_LATENCY_PERIODS = 6

_MIN_DIRECTION_COMPONENT = 1e-12  # avoids a division by zero along an axis

_Size = Annotated[float, Field(ge=0.03, le=10)]
_Offset = Annotated[float, Field(ge=-10, le=10)]


def make_beam_bearings(beam_count: int, fov_deg: float) -> Floats:
    """Return a LIDAR's bearings in radians, from right to left, with one at each end of its field of view."""
    half_fov_rad = math.radians(fov_deg) / 2 if beam_count > 1 else 0.0
    return np.linspace(-half_fov_rad, half_fov_rad, beam_count)


class Car(Settings):
    """A car whose action is a speed and a turn: a steering angle or a yaw rate, by its dynamics model.

    `kind` selects the model. Users, files and `to_dict` list model and car settings in one table.
    """

    kind: str
    """Dynamics model: dubins (Ackermann steering), differential, or single-track (with tire slip)."""
    dynamics: SerializeAsAny[DynamicsConfig]
    length_m: _Size | None = None
    """Length of a rectangular body."""
    width_m: _Size | None = None
    """Width of a rectangular body."""
    radius_m: _Size | None = None
    """Radius of a round body."""
    centre_m: _Offset | None = None
    """Offset of the body's center ahead of the axle; by default half the wheelbase."""
    speed_m_s: Annotated[float, Field(ge=0.01, le=50)]
    """Maximum speed."""
    reverse_m_s: NonNegative | None = None
    """Maximum reverse speed, if it is below speed_m_s."""
    acceleration_m_s2: Positive
    """Maximum acceleration and deceleration."""
    latency_s: NonNegative = 0.05
    """Latency from a command to its effect."""
    lag_s: Annotated[NonNegative, Field(le=5)] = 0.1
    """Time constant of the actuators' first-order lag."""
    dt_s: Annotated[float, Field(ge=0.005, le=1)] = 0.1
    """Control period: the time between scans, and so between commands."""
    laser_m: Annotated[tuple[_Offset, _Offset], CommaSeparated] = (0.0, 0.0)
    """LIDAR position, ahead of the axle and to the left."""
    beams: Annotated[Count, Field(le=16_384)]
    """Number of beams, evenly spaced with one at each end of the field of view."""
    fov_deg: Annotated[float, Field(ge=10, le=360)]
    """Field of view."""
    range_m: Annotated[float, Field(ge=0.2, le=200)]
    """Maximum range of a beam."""
    noise_m: Annotated[NonNegative, Field(le=1)] = 0.01
    """Standard deviation of the range noise."""
    dropout: Fraction = 0.01
    """Dropout probability of a beam."""

    @classmethod
    def get_setting_names(cls) -> list[str]:
        return [name for name in cls.model_fields if name != "dynamics"] + _list_dynamics_settings()

    def iter_fields(self) -> Iterator[tuple[str, Any, str | None]]:
        yield from (field for field in super().iter_fields() if field[0] != "dynamics")
        yield from self.dynamics.iter_fields()

    def replace(self, **changes: Any) -> Self:
        return self.parse(self.to_dict() | changes)

    def find_unused_settings(self) -> dict[str, str]:
        used_names = self.dynamics.get_setting_names()
        other_names = [name for name in _list_dynamics_settings() if name not in used_names]
        return dict.fromkeys(other_names, f"on a {self.kind} car") | self.dynamics.find_unused_settings()

    @model_validator(mode="before")
    @classmethod
    def _nest_dynamics_settings(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        setting_names = cls.get_setting_names()
        for name in values:
            if name not in setting_names:
                raise UnknownNameError("setting", name, setting_names)
        if "kind" not in values:
            raise ValueError(f"kind is missing; expected one of {', '.join(DYNAMICS_MODELS)}")
        kind = str(values["kind"]).lower()
        car_values = {name: value for name, value in values.items() if name in cls.model_fields}
        return car_values | {"kind": kind, "dynamics": _parse_dynamics(kind, values)}

    @model_serializer(mode="wrap")
    def _flatten_dynamics_settings(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        values = serialize(self)
        dynamics_values = values.pop("dynamics")
        return values | dynamics_values

    @model_validator(mode="after")
    def _validate_geometry(self) -> Self:
        is_round = self.radius_m is not None
        if any((side_m is None) != is_round for side_m in (self.length_m, self.width_m)):
            raise ValueError(
                "give the body as length_m and width_m, or as radius_m; "
                f"got length_m={self.length_m}, width_m={self.width_m}, radius_m={self.radius_m}"
            )
        offset_m = np.abs(np.subtract(self.laser_m, (self.center_offset_m, 0)))
        if (offset_m > self.half_extents_m).any() or (
            self.radius_m and math.hypot(*offset_m) > self.radius_m
        ):
            raise ValueError(f"laser_m={self.laser_m} lies outside the body; expected a position inside it")
        return self

    @model_validator(mode="after")
    def _validate_control_period(self) -> Self:
        if self.latency_s > MAX_LATENCY_PERIODS * self.dt_s:
            raise ValueError(
                f"latency_s={self.latency_s:g} must be at most {MAX_LATENCY_PERIODS} times dt_s={self.dt_s:g}"
            )
        if self.speed_m_s * self.dt_s / SUBSTEP_COUNT > self.half_extents_m[0]:
            raise ValueError(
                f"at speed_m_s={self.speed_m_s:g} the car would travel over {SUBSTEP_COUNT // 2} times its "
                f"length in dt_s={self.dt_s:g}: shorten dt_s"
            )
        if self.yaw_limit_rad_s * self.dt_s > math.pi:
            raise ValueError(
                f"at {self.yaw_limit_rad_s:.3g} rad/s the car would turn over half a circle in "
                f"dt_s={self.dt_s:g}: shorten dt_s"
            )
        return self

    @property
    def center_offset_m(self) -> float:
        """The distance from the reference axle forward to the body's center."""
        return self.dynamics.default_center_offset_m if self.centre_m is None else self.centre_m

    @property
    def half_extents_m(self) -> tuple[float, float]:
        """Half the body's length and width."""
        return self.radius_m or (self.length_m or 0) / 2, self.radius_m or (self.width_m or 0) / 2

    @property
    def bounding_radius_m(self) -> float:
        """The radius of the smallest circle that contains the body."""
        return self.radius_m or math.hypot(*self.half_extents_m)

    @property
    def max_reverse_speed_m_s(self) -> float:
        return self.speed_m_s if self.reverse_m_s is None else min(self.speed_m_s, self.reverse_m_s)

    @property
    def can_turn_in_place(self) -> bool:
        """Whether the turn command is a yaw rate, and not a steering angle."""
        return self.dynamics.can_turn_in_place

    @property
    def turn_name(self) -> str:
        """The name of the setting that holds `turn_limit`."""
        return self.dynamics.turn_name

    @property
    def turn_limit(self) -> float:
        """The maximum magnitude of the turn command."""
        return self.dynamics.turn_limit

    @property
    def turn_change_limit_per_s(self) -> float:
        """The slew rate limit of the turn: a steering rate, or a yaw acceleration."""
        return self.dynamics.turn_change_limit_per_s

    @property
    def turning_radius_m(self) -> float:
        """The minimum turning radius at low speed."""
        return self.dynamics.turning_radius_m

    @property
    def yaw_limit_rad_s(self) -> float:
        """The maximum yaw rate at any speed."""
        return self.dynamics.compute_max_yaw_rate(self.speed_m_s)

    @property
    def bearings_rad(self) -> Floats:
        return make_beam_bearings(self.beams, self.fov_deg)

    def compute_footprint_ranges(self, bearings_rad: Floats) -> Floats:
        """Return the distance in meters from the LIDAR to the body's outline along each of `bearings_rad`."""
        directions = np.column_stack([np.cos(bearings_rad), np.sin(bearings_rad)])
        to_center_m = np.subtract((self.center_offset_m, 0), self.laser_m)
        if self.radius_m:
            projections_m = directions @ to_center_m
            return projections_m + np.sqrt(projections_m**2 + self.radius_m**2 - to_center_m @ to_center_m)
        to_sides_m = self.half_extents_m + np.sign(directions) * to_center_m
        return np.min(to_sides_m / np.abs(directions).clip(min=_MIN_DIRECTION_COMPONENT), axis=1)

    def track_curvature(self, speed_m_s: float, curvature_per_m: float) -> tuple[float, float]:
        """Return the action that tracks `curvature_per_m`, with the turn clipped to `turn_limit`."""
        turn = self.dynamics.compute_turn(speed_m_s, curvature_per_m)
        return speed_m_s, max(-self.turn_limit, min(turn, self.turn_limit))

    def compute_yaw_rate(self, speed_m_s: float, turn: float) -> float:
        """Return the yaw rate in rad/s that the action (`speed_m_s`, `turn`) requests."""
        return self.dynamics.compute_yaw_rate(speed_m_s, turn)

    def compute_cornering_speed(self, radius_m: float) -> float:
        """Return the maximum speed in m/s on a circle of `radius_m`."""
        return min(self.speed_m_s, self.dynamics.compute_max_cornering_speed(radius_m))


def _list_dynamics_settings() -> list[str]:
    """Return the names of the settings of all dynamics models."""
    return list(dict.fromkeys(name for model in DYNAMICS_MODELS.values() for name in model.model_fields))


def _parse_dynamics(kind: str, values: Mapping[str, Any]) -> DynamicsConfig:
    """Validate the settings of the model `kind` among a car's `values`, where None means unset.

    An optional limit of another model is ignored, because stored policies and settings files list the limits
    of every model. A required setting of another model indicates a wrong `kind`, and is an error.
    """
    config_class = DYNAMICS_MODELS.resolve(kind)
    set_values = {name: value for name, value in values.items() if value is not None}
    for name, field in config_class.model_fields.items():
        if field.is_required() and name not in set_values:
            raise ValueError(f"a {kind} car needs {name}")
    for other_class in DYNAMICS_MODELS.values():
        for name, field in other_class.model_fields.items():
            if field.is_required() and name in set_values and name not in config_class.model_fields:
                raise ValueError(f"a {kind} car has no {name}; got {name}={values[name]!r:.60}")
    return config_class.from_subset(set_values)


PRESETS = {
    # Size, steering and acceleration are f1tenth_gym's. Speeds, grip, latency and lag are our estimates.
    "f1tenth": Car.parse(
        {
            "kind": "dubins",
            "length_m": 0.58,
            "width_m": 0.31,
            "wheelbase_m": 0.3302,
            "steering_rad": 0.4189,
            "speed_m_s": 5.0,
            "reverse_m_s": 1.0,
            "acceleration_m_s2": 9.51,
            "lag_s": 0.05,
            "dt_s": 0.05,
            "laser_m": (0.27, 0.0),
            "beams": 1_080,
            "fov_deg": 269.3,
            "range_m": 30.0,
        }
    ),
    # The car of f1tenth_benchmarks (Evans et al., 2024). The model's defaults are also that car's.
    "f1tenth-race": Car.parse(
        {
            "kind": "single-track",
            "length_m": 0.58,
            "width_m": 0.31,
            "wheelbase_m": 0.3302,
            "front_axle_m": 0.15875,
            "mass_kg": 3.74,
            "inertia_kg_m2": 0.04712,
            "steering_rad": 0.4189,
            "servo": "bang-bang",
            "tires": "linear",
            "speed_m_s": 8.0,
            "reverse_m_s": 0.0,
            "acceleration_m_s2": 9.51,
            "latency_s": 0.02,
            "lag_s": 0.0,
            "dt_s": 0.04,
            "beams": 1_080,
            "fov_deg": 269.29,
            "range_m": 30.0,
            "dropout": 0.0,
        }
    ),
    # The Burger, with its LDS-01. Accelerations, latency and lag are our estimates.
    "turtlebot3": Car.parse(
        {
            "kind": "differential",
            "radius_m": 0.1,
            "speed_m_s": 0.22,
            "acceleration_m_s2": 2.5,
            "yaw_rate_rad_s": 2.84,
            "yaw_acceleration_rad_s2": 6.0,
            "latency_s": 0.1,
            "dt_s": 0.2,
            "laser_m": (-0.032, 0.0),
            "beams": 360,
            "fov_deg": 359.0,
            "range_m": 3.5,
        }
    ),
    # Clearpath's Jackal, as configured in the BARN Challenge.
    "jackal": Car.parse(
        {
            "kind": "differential",
            "length_m": 0.508,
            "width_m": 0.43,
            "speed_m_s": 2.0,
            "acceleration_m_s2": 20.0,
            "yaw_rate_rad_s": 4.0,
            "beams": 720,
            "fov_deg": 270.0,
            "range_m": 30.0,
        }
    ),
}


def find_car(source: Any, overrides: Mapping[str, Any] | None = None) -> Car:
    """Resolve `source` to a `Car`, and apply `overrides`.

    Args:
        source: The name of a preset, the path of a TOML file, a table of settings, or a `Car`.
        overrides: Values that override the settings of `source`.

    Returns:
        The car.

    Raises:
        JinkError: If the name is unknown, the file is unreadable or a setting is invalid.
    """
    car = resolve_named("car", source, PRESETS, Car.parse)
    return car.replace(**overrides) if overrides else car


def get_car_name(car: Car) -> str:
    """Return the name of the preset with the same kind and body size as `car`, or "custom car"."""
    for name, preset in PRESETS.items():
        if (preset.kind, preset.half_extents_m) == (car.kind, car.half_extents_m):
            return name
    return "custom car"


def find_base_preset(car: Car) -> str | None:
    """Return the name of the preset that equals `car` up to overrides and has its body, or None."""
    name = get_car_name(car)
    return name if name in PRESETS and PRESETS[name].to_dict().keys() <= car.to_dict().keys() else None


CarSetting = Annotated[Car, BeforeValidator(lambda source: find_car(source))]
"""A field that accepts any `source` of `find_car`."""
