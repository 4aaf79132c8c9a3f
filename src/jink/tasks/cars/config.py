"""The settings of the tasks of real cars, and the layouts and limits that follow from them."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.config import CommaSeparated, Count, Fraction, NonNegative, Positive, make_optional_field
from jink.routes.settings import MapPath, Waypoints, check_map_path, compute_default_goal_distance
from jink.sensors.observation_specs import make_car_observation_spec
from jink.tasks.ground import CarGeometry, GroundTask, make_disc_outline
from jink.tasks.task import MAX_EPISODE_STEPS
from jink.vehicles.car.config import PRESETS, Car, CarSetting, find_base_preset, find_car, get_car_name
from jink.vehicles.car.models.single_track import MAX_YAW_RATE_RAD_S, SingleTrackConfig
from jink.vehicles.car.specs import MOTION_SPEC, make_action_spec
from jink.worlds.generators.indoor import IndoorGenerator
from jink.worlds.loaders import barn
from jink.worlds.loaders.barn import Barn
from jink.worlds.loaders.file_source import Coordinate, FileSource, PointSetting
from jink.worlds.loaders.layout import Layout
from jink.worlds.registry import GENERATOR_SETTINGS, NAMED_WORLDS, find_source

_BODY_SETTINGS = ("kind", "length_m", "width_m", "radius_m", "wheelbase_m")
_ACTION_SETTINGS = ("steering_rad", "yaw_rate_rad_s", "speed_m_s")
_LIDAR_SETTINGS = ("laser_m", "beams", "fov_deg", "range_m", "dt_s")
_WORLD_COORDINATES = ("start", "goal")
_BARN_COURSE_SETTINGS = (*_WORLD_COORDINATES, "goal_m", "min_goal_m", "goal_radius_m")
_START_SAMPLING_SETTINGS = ("start_room", "awkwardness")
_SLIP_SETTINGS = ("wheel_slip", "yaw_slip", "yaw_excess", "skid_fraction")
DISTURBANCE_SETTINGS = (
    "dynamic_fraction",
    "moving_near_m",
    "moving_near_cost",
    "moving_crash_cost",
    "odometry_drift",
    *_SLIP_SETTINGS,
)

# The default world. Lengths in radii are multiples of the car's bounding radius.
_MIN_GAP_RADII = 2.25
_SMALL_CAR_GAP_M = 0.45
_MAX_SMALL_CAR_GAP_RADII = 4.5
_WORLD_SIZE_GAPS = 12
_ROAM_WORLD_SCALE = 1.5

# The default goal.
_MIN_GOAL_TOLERANCE_M = 0.2

# The default time limit of a route is the time for this distance at top speed.
_ROUTE_DETOUR_FACTOR = 4
_MIN_ROUTE_DISTANCE_M = 100.0

# The bounds of the odometry, relative to the car's nominal limits.
_MAX_GAIN_PER_SCATTER = 0.2
_ROUNDING_MARGIN = 1e-6
_YAW_RATE_MARGIN = 1.5

_RECTANGLE_CORNERS = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])

STATE_SPEC = MOTION_SPEC + ArraySpec(
    ArrayField("collided", column_format="touching"),
    make_vector_field("goal_m", "m", "xy", "goal_{}_m"),
    ArrayField("reference_length_m", "m", column_format="reference_m"),
    ArrayField("coverage_cell_count", column_format="patches"),
)
"""The ground-truth state. Without a goal, `goal_m` is NaN."""


class CarTaskConfig(GroundTask):
    """The settings that `roam` and `navigate` share. Car settings, such as `latency_s`, are accepted."""

    compatibility_keys: ClassVar = tuple(
        f"vehicle.{name}" for name in (*_BODY_SETTINGS, *_ACTION_SETTINGS, *_LIDAR_SETTINGS)
    )
    gymnasium_defaults: ClassVar = {"lost_as_nan": False}
    training_only_settings: ClassVar[tuple[str, ...]] = (
        "pool",
        "crash_cost",
        "near_cost",
        "near_m",
        "moving_near_m",
        "moving_near_cost",
        "moving_crash_cost",
        "straight_reward",
    )
    has_goal: ClassVar[bool]
    default_vehicle: ClassVar[str]

    vehicle: CarSetting
    """Car: a preset (f1tenth, f1tenth-race, turtlebot3, jackal) or a TOML file."""
    scatter: Annotated[NonNegative, Field(le=2)] = 0.0
    """Domain randomization scale: how much latency, lag, gains, noise and dropout vary between episodes."""
    lost_as_nan: bool = True
    """Dropout value: whether a dropped beam reads NaN, and not range_m."""
    start: Annotated[tuple[Coordinate, Coordinate, float], CommaSeparated] | None = None
    """Start pose: x and y in meters and the heading in degrees, in place of random starts."""
    start_room: Annotated[NonNegative, Field(le=30)] = 6.0
    """Start clearance: the free distance ahead of an Ackermann car, in its bounding radii, where possible."""
    crash_cost: NonNegative = 1.0
    """Collision penalty: the reward of a step with a collision is minus this."""
    near_cost: NonNegative = 0.2
    """Proximity penalty per second at zero clearance."""
    near_m: Annotated[Positive, Field(le=1)] = 0.08
    """Clearance below which the proximity penalty applies."""
    moving_near_m: Annotated[Positive, Field(le=5)] = make_optional_field(0.5)
    """Clearance from a moving obstacle below which the proximity penalty applies."""
    moving_near_cost: NonNegative = make_optional_field(3.0)
    """Proximity penalty per second at zero clearance from a moving obstacle."""
    moving_crash_cost: NonNegative = make_optional_field(4.0)
    """Collision penalty for a moving obstacle, in place of crash_cost."""
    dynamic_fraction: Fraction = make_optional_field(0.0)
    """Fraction of the generated worlds that are replaced by open arenas with moving obstacles."""
    odometry_drift: Annotated[NonNegative, Field(le=10)] = make_optional_field(0.0)
    """Scale of the odometry's errors: at 1, up to 3% in speed and 5% in yaw rate, plus bias and noise."""
    wheel_slip: Annotated[NonNegative, Field(le=0.9)] = make_optional_field(0.0)
    """Maximum fraction of the wheels' speed that is lost to slip. The odometry reports the wheels."""
    yaw_slip: Annotated[NonNegative, Field(le=0.9)] = make_optional_field(0.0)
    """Maximum fraction of the wheels' yaw rate that is lost to slip; about 0.5 for skid steering."""
    yaw_excess: Fraction = make_optional_field(0.0)
    """Maximum fraction by which the true yaw rate exceeds the wheels', if a driver overcompensates slip."""
    skid_fraction: Fraction = make_optional_field(0.0)
    """Fraction of the episodes in which a differential drive is a rigid body on four skidding tires."""

    @classmethod
    def get_setting_names(cls) -> list[str]:
        return list(dict.fromkeys([*super().get_setting_names(), *Car.get_setting_names()]))

    def iter_fields(self) -> Iterator[tuple[str, Any, str | None]]:
        for name, value, help_text in super().iter_fields():
            yield name, get_car_name(value) if name == "vehicle" else value, help_text
        for name, value, help_text in self.vehicle.iter_fields():
            yield name, value, f"Car: {help_text}"

    def expand_values(self) -> dict[str, Any]:
        values = super().expand_values()
        if isinstance(self.world, IndoorGenerator) and self.world not in NAMED_WORLDS.values():
            values |= {name: value for name, value in values["world"].items() if name in GENERATOR_SETTINGS}
        car_values = values.pop("vehicle")
        return values | car_values | {"vehicle": find_base_preset(self.vehicle) or car_values}

    def find_superseded_settings(self, overrides: Mapping[str, Any]) -> Collection[str]:
        """Also return the car settings if `vehicle` is a file, and coordinates if `world` changes."""
        names = list(super().find_superseded_settings(overrides))
        if "vehicle" in overrides and str(overrides["vehicle"]) not in PRESETS:
            names += Car.get_setting_names()
        if self._is_world_replaced(overrides):
            is_barn = isinstance(find_source(overrides["world"]), Barn)
            names += _BARN_COURSE_SETTINGS if is_barn else _WORLD_COORDINATES
        return names

    def find_unused_settings(self) -> dict[str, str]:
        unused = super().find_unused_settings() | self.vehicle.find_unused_settings()
        if self.has_fixed_world or isinstance(self.world, Barn):
            unused["dynamic_fraction"] = "in a world that is not generated"
        if not self.vehicle.can_turn_in_place:
            unused["skid_fraction"] = "on a car that steers"
        if isinstance(self.vehicle.dynamics, SingleTrackConfig):
            unused |= dict.fromkeys(_SLIP_SETTINGS, "on a single-track car, whose tire model gives the slip")
        if not self.has_moving_obstacles:
            unused |= dict.fromkeys(
                ("moving_near_m", "moving_near_cost", "moving_crash_cost"), "without moving obstacles"
            )
        if self.vehicle.can_turn_in_place:
            unused["start_room"] = f"on a {self.vehicle.kind} car"
        if self.start or isinstance(self.world, Barn):
            unused |= dict.fromkeys(_START_SAMPLING_SETTINGS, "with a fixed start, as from start or BARN")
        return unused

    @model_validator(mode="before")
    @classmethod
    def _resolve_car_and_world(cls, values: dict[str, Any]) -> dict[str, Any]:
        car_names = Car.get_setting_names()
        car_overrides = {name: value for name, value in values.items() if name in car_names}
        task_values = {name: value for name, value in values.items() if name not in car_names}
        car = find_car(values.get("vehicle", cls.default_vehicle), car_overrides)
        return cls._merge_world_settings(task_values, cls._make_default_world(car)) | {
            "vehicle": car,
            "dt_s": car.dt_s,
        }

    @classmethod
    def _make_default_world(cls, car: Car) -> IndoorGenerator:
        """Return an indoor generator whose passages are wide enough for `car` to turn around in."""
        gap_m = max(
            _MIN_GAP_RADII * car.bounding_radius_m,
            min(_SMALL_CAR_GAP_M, _MAX_SMALL_CAR_GAP_RADII * car.bounding_radius_m),
            2 * car.turning_radius_m,
        )
        gap_m = round(gap_m, 2)
        size_m = round(_WORLD_SIZE_GAPS * gap_m, 2)
        return IndoorGenerator(gap_m=gap_m, size_m=size_m, clutter=3, rooms=1, corridors=0.5)

    @model_validator(mode="after")
    def _validate_episode_length(self) -> Self:
        self._check_episode_length()
        return self

    @property
    def state_spec(self) -> ArraySpec:
        return STATE_SPEC + self.contact_spec

    @property
    def action_spec(self) -> ArraySpec:
        return make_action_spec(self.vehicle)

    @property
    def observation_spec(self) -> ArraySpec:
        car = self.vehicle
        max_gain = 1 + _MAX_GAIN_PER_SCATTER * self.scatter + _ROUNDING_MARGIN
        max_yaw_rate_rad_s = _YAW_RATE_MARGIN * max_gain * car.yaw_limit_rad_s
        if isinstance(car.dynamics, SingleTrackConfig):  # which may spin
            max_yaw_rate_rad_s = MAX_YAW_RATE_RAD_S
        return make_car_observation_spec(
            car.beams,
            car.range_m,
            has_goal=self.has_goal,
            max_speed_m_s=max_gain * car.speed_m_s,
            max_yaw_rate_rad_s=max_yaw_rate_rad_s,
        )

    @property
    def geometry(self) -> CarGeometry:
        car = self.vehicle
        outline_m = (
            make_disc_outline(car.radius_m) if car.radius_m else _RECTANGLE_CORNERS * car.half_extents_m
        )
        center_m = np.array([car.center_offset_m, 0])
        return CarGeometry(outline_m + center_m, car.laser_m, car.bearings_rad, car.range_m)

    @property
    def has_fixed_world(self) -> bool:
        """Whether every episode has the same world."""
        return isinstance(self.world, Layout | FileSource)

    @property
    def has_arenas(self) -> bool:
        """Whether `dynamic_fraction` replaces some of the worlds."""
        return self.dynamic_fraction > 0 and not self.has_fixed_world and not isinstance(self.world, Barn)

    @property
    def has_moving_obstacles(self) -> bool:
        return self.has_arenas or super().has_moving_obstacles

    @property
    def has_odometry_errors(self) -> bool:
        """Whether the observed speed and yaw rate differ from the true values."""
        return any(getattr(self, name) for name in ("odometry_drift", *_SLIP_SETTINGS))


class RoamConfig(CarTaskConfig):
    """The settings of `roam`."""

    has_goal: ClassVar = False
    default_vehicle: ClassVar = "f1tenth"

    episode_s: Positive = 60.0
    """Time limit of an episode."""
    straight_reward: NonNegative = 0.0
    """Reward for a step with zero turn at maximum speed. If above 0, it replaces the displacement reward."""

    @classmethod
    def _make_default_world(cls, car: Car) -> IndoorGenerator:
        world = super()._make_default_world(car)
        size_m = round(_ROAM_WORLD_SCALE * world.size_m, 2)
        return world.replace(size_m=size_m, clutter=0.5, rooms=0.5, corridors=2, tracks=3)


class NavigateConfig(CarTaskConfig):
    """The settings of `navigate`."""

    has_goal: ClassVar = True
    default_vehicle: ClassVar = "jackal"

    episode_s: Positive = 100.0
    """Time limit of an episode. With map or waypoints, the default follows from the route's length."""
    pool: Annotated[Count, Field(le=100_000)] = 2_048
    """Pool size: the maximum number of training worlds and goals; fewer if they exceed the memory budget."""
    crash_cost: NonNegative = 3.0
    """Collision penalty: the reward of a step with a collision is minus this."""
    near_cost: NonNegative = 0.4
    """Proximity penalty per second at zero clearance."""
    goal_m: Annotated[Positive, Field(le=1_000)] | None = None
    """Maximum distance from start to goal; by default 30 of the car's bounding radii, and at least 5 m."""
    min_goal_m: Positive | None = None
    """Minimum distance from start to goal; by default a quarter of the largest possible distance."""
    goal_drift: bool = make_optional_field(False)
    """Dead reckoning: whether the observed goal follows the integrated odometry, and not the true pose."""
    awkwardness: Annotated[NonNegative, Field(le=10)] = 0.0
    """Hard-start exponent: above 0, starts with an indirect or narrow path to the goal are more probable."""
    goal_radius_m: Positive | None = None
    """Goal tolerance; by default the car's bounding radius and at least 0.2 m, or 1 m in BARN."""
    goal: PointSetting | None = None
    """Goal position: x and y in meters, in place of random goals."""
    map: MapPath | None = None
    """Global planning: the ROS map on which an evaluation plans paths. By default it is also the world."""
    waypoints: Waypoints | None = None
    """Positions to pass in an evaluation, such as "1,2 4,-1", or a CSV file. The last is the goal."""

    @model_validator(mode="wrap")
    @classmethod
    def _resolve_route_defaults(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        """Derive `world` from `map`, `goal` from `waypoints`, and `episode_s` from the route's length."""
        if not isinstance(values, Mapping):
            return validate(values)
        if isinstance(values.get("map"), str | Path):
            values = {"world": check_map_path(Path(values["map"])), **values}
        task = validate(values)
        if not task.has_route:
            return task
        if not task.has_fixed_world:
            raise ValueError("map and waypoints need a world that is a file, and not a generator or BARN")
        goal = task.waypoints[-1] if task.waypoints else task.goal
        if task.goal not in (None, goal):
            raise ValueError(f"the last of the waypoints is the goal, so goal cannot be {task.goal}")
        first_point = task.waypoints[0] if task.waypoints else goal
        length_m = (
            math.dist(task.start[:2], first_point) if task.start and first_point else task.max_goal_distance_m
        )
        distance_m = max(_MIN_ROUTE_DISTANCE_M, _ROUTE_DETOUR_FACTOR * (length_m + task.waypoint_length_m))
        episode_s = min(
            math.ceil(distance_m / task.vehicle.speed_m_s), int(MAX_EPISODE_STEPS * task.dt_s) - 1
        )
        return validate({"episode_s": episode_s, **values, "goal": goal})

    @model_validator(mode="after")
    def _validate_goal(self) -> Self:
        for name in _BARN_COURSE_SETTINGS:
            if isinstance(self.world, Barn) and (value := getattr(self, name)):
                raise ValueError(
                    f"{self.world.title} has its own course, so {name} cannot be set; got {value}"
                )
        if self.max_goal_distance_m < 2 * self.goal_tolerance_m:
            raise ValueError(
                f"goal_m must be at least twice the goal's radius of {self.goal_tolerance_m:.3g} m; "
                f"got {self.max_goal_distance_m:.3g}"
            )
        if self.min_goal_m and self.min_goal_m >= self.max_goal_distance_m:
            raise ValueError(
                f"min_goal_m={self.min_goal_m:g} must be less than goal_m={self.max_goal_distance_m:.3g}"
            )
        return self

    def find_unused_settings(self) -> dict[str, str]:
        unused = super().find_unused_settings()
        if not self.has_odometry_errors:
            unused["goal_drift"] = "without odometry_drift, wheel_slip, yaw_slip or yaw_excess"
        if self.has_fixed_route:
            unused["min_goal_m"] = "with a fixed start and goal"
        if self.has_route:
            unused["goal_drift"] = "with map or waypoints, which assume a localizer"
        return unused

    def find_superseded_settings(self, overrides: Mapping[str, Any]) -> Collection[str]:
        """Also treat `map` as the world if `overrides` has no `world`."""
        if "world" in overrides or not isinstance(overrides.get("map"), str | Path):
            return super().find_superseded_settings(overrides)
        return [
            *super().find_superseded_settings({**overrides, "world": check_map_path(Path(overrides["map"]))}),
            "world",
        ]

    @property
    def has_route(self) -> bool:
        """Whether the policy observes a local goal on a route."""
        return bool(self.map or self.waypoints)

    @property
    def waypoint_length_m(self) -> float:
        """The length of the polyline through `waypoints`."""
        return sum(math.dist(*pair) for pair in pairwise(self.waypoints or ()))

    @property
    def has_fixed_route(self) -> bool:
        """Whether both the start and the goal are set."""
        return self.start is not None and self.goal is not None

    @property
    def max_goal_distance_m(self) -> float:
        return self.goal_m or compute_default_goal_distance(self.vehicle)

    @property
    def goal_tolerance_m(self) -> float:
        if isinstance(self.world, Barn):
            return barn.GOAL_RADIUS_M
        return self.goal_radius_m or max(_MIN_GOAL_TOLERANCE_M, self.vehicle.bounding_radius_m)
