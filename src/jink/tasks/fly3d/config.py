"""The settings of the fly3d task, and the layouts and limits that derive from them."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.config import CommaSeparated, Count, Fraction, NonNegative, Positive
from jink.core.errors import JinkError
from jink.core.ranges import Ordered, SingleValueAllowed
from jink.sensors.camera import CAMERA_PRESETS, Camera, CameraSetting, find_camera, get_camera_name
from jink.sensors.observation_specs import make_depth_observation_spec
from jink.tasks.flight import AerodynamicRange, FlightTask
from jink.tasks.task import MAX_EPISODE_STEPS
from jink.vehicles.quadrotor.config import PRESETS, QuadrotorSetting, find_quadrotor
from jink.vehicles.quadrotor.specs import STATE_SPEC
from jink.worlds.three_d.registry import (
    GENERATOR_SETTINGS_3D,
    NAMED_WORLDS_3D,
    WorldSetting3d,
    apply_world_overrides_3d,
    find_source_3d,
    get_world_name_3d,
)
from jink.worlds.three_d.world import Angle, PointSetting, WaypointsSetting

_DEFAULT_VEHICLE = "quad-720"
_RADIUS_PER_ARM = 0.27 / 0.17  # as on the default vehicle
_TIME_TOLERANCE_STEPS = 1e-6
_CAMERA_OPTIONS = {f"camera_{name}": name for name in Camera.get_setting_names()}
_ROUTE_SETTINGS = ("start", "start_yaw_deg", "goal", "waypoints")
_CRAZYFLIE_PRESET = {
    "vehicle": "crazyflie-brushless",
    "camera": "tof",
    "radius_m": 0.07,
    "speed_limit_m_s": 1.5,
    "time_limit_s": 60.0,
}

_Speed = Annotated[float, Field(ge=0.2, le=20)]
_SpeedRange = Annotated[tuple[_Speed, _Speed], SingleValueAllowed, CommaSeparated, Ordered]

EPISODE_SPEC = ArraySpec(
    ArrayField("speed_limit_m_s", "m/s"),
    make_vector_field("goal_m", "m", "xyz", "goal_{}_m"),
    ArrayField("passed_waypoint_count"),
    ArrayField("clearance_m", "m"),
    ArrayField("hover_s", "s"),
)
"""`goal_m` is the current waypoint. `clearance_m` is 0 after a collision anywhere in the latest step.
`hover_s` is the time since the vehicle arrived at the goal, or -1 while it is away from the goal or too fast.
"""
FLY3D_STATE_SPEC = STATE_SPEC + EPISODE_SPEC


class Fly3dConfig(FlightTask):
    """It also accepts its generator's settings, such as `pillars`, and its camera's, as `camera_rate_hz`."""

    gymnasium_defaults: ClassVar = {"lost_as_nan": False}

    preset: Literal["hall", "crazyflie"] = "hall"
    """Set of defaults: crazyflie is a Crazyflie Brushless with only the 8 x 8 time-of-flight array."""
    vehicle: QuadrotorSetting = PRESETS[_DEFAULT_VEHICLE]
    """Quadrotor: a preset (see jink list) or a TOML file."""
    radius_m: Annotated[Positive, Field(le=5)] = 0.27
    """Collision radius of the quadrotor; by default 1.59 times its arm length."""
    air: AerodynamicRange = (1.0, 1.0)
    """Aerodynamic scale: each episode multiplies the aerodynamic forces by a factor in this range."""
    latency_s: Annotated[NonNegative, Field(le=0.5)] = 0.02
    """Command latency, rounded to a whole number of physics steps."""
    camera: CameraSetting = CAMERA_PRESETS["depth"]
    """Range sensor: depth, tof (the 8 x 8 time-of-flight array) or a TOML file."""
    lost_as_nan: bool = True
    """Dropout value: whether a dropped pixel reads NaN, and not the camera's range_m."""
    sensor_noise: Annotated[NonNegative, Field(le=100)] = 1.0
    """Sensor noise scale: multiplies the noise and bias of every sensor."""
    goal_noise_m: Annotated[NonNegative, Field(le=10)] = 0.05
    """Standard deviation of the observed goal, on each axis."""
    world: WorldSetting3d = NAMED_WORLDS_3D["hall"]
    """A named 3D world (see jink list), a TOML file or a Gazebo world."""
    start: PointSetting | None = None
    """Start position x,y,z, in place of the world's."""
    start_yaw_deg: Angle | None = None
    """Start heading. With a given start, the default faces the first waypoint."""
    random_starts: Fraction = 0.0
    """Probability that an episode starts anywhere in free space, with any heading."""
    waypoints: WaypointsSetting = ()
    """Points to pass in order, as x,y,z,x,y,z,... Without goal, the last one is the goal."""
    goal: PointSetting | None = None
    """Goal position x,y,z, in place of the world's."""
    goal_radius_m: Annotated[Positive, Field(le=10)] = 0.5
    """Distance within which the goal is reached, or a waypoint is passed."""
    goal_speed_m_s: Positive = 0.5
    """Speed below which the goal is reached."""
    hover_s: Annotated[NonNegative, Field(le=600)] = 0.0
    """Time for which the quadrotor must then stay within goal_radius_m and below goal_speed_m_s."""
    speed_limit_m_s: _SpeedRange = (1.0, 6.0)
    """Speed limit: one value, or a range from which each episode samples it."""
    overspeed_ratio: Annotated[float, Field(ge=1)] = 1.25
    """An episode fails if its speed ever exceeds this multiple of the speed limit."""
    time_limit_s: Annotated[float, Field(ge=0.1, le=600)] = 40.0
    """Time limit of an episode."""
    progress: Literal["straight", "path"] = "straight"
    """Distance whose decrease is rewarded: the straight line to the goal, or the shortest path."""
    crash_cost: NonNegative = 12.0
    """Collision penalty: the negative reward of a crash."""
    proximity_cost_per_s: NonNegative = 2.0
    """Proximity penalty: the weight of the negative reward for a clearance under 0.35 m."""
    pool: Annotated[Count, Field(le=100_000)] = 512
    """World pool size: the maximum number of worlds to generate for training."""

    @model_validator(mode="before")
    @classmethod
    def _resolve_groups(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Apply the preset, merge the camera's and the world's options, and derive the default radius."""
        values = (_CRAZYFLIE_PRESET if values.get("preset") == "crazyflie" else {}) | values
        camera_overrides = {name: values.pop(key) for key, name in _CAMERA_OPTIONS.items() if key in values}
        world_overrides = {name: values.pop(name) for name in GENERATOR_SETTINGS_3D if name in values}
        camera = find_camera(values.get("camera", "depth"))
        try:
            camera = camera.replace(**camera_overrides)
        except JinkError as error:
            raise JinkError(f"camera_{error}") from None
        vehicle = find_quadrotor(values.get("vehicle", _DEFAULT_VEHICLE))
        world = apply_world_overrides_3d(values.get("world", "hall"), world_overrides)
        defaults = {"radius_m": round(_RADIUS_PER_ARM * vehicle.arm_m, 3)}
        return defaults | values | {"vehicle": vehicle, "camera": camera, "world": world}

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if self.hover_s >= self.time_limit_s:
            raise ValueError(f"hover_s={self.hover_s:g} must be below time_limit_s={self.time_limit_s:g}")
        if self.max_steps > MAX_EPISODE_STEPS:
            raise ValueError(
                f"time_limit_s={self.time_limit_s:g} is {self.max_steps:,} steps of dt_s={self.dt_s:g}; "
                f"the limit is {MAX_EPISODE_STEPS:,}"
            )
        return self

    @classmethod
    def get_setting_names(cls) -> list[str]:
        return [*super().get_setting_names(), *_CAMERA_OPTIONS, *GENERATOR_SETTINGS_3D]

    def iter_fields(self) -> Iterator[tuple[str, Any, str | None]]:
        names = {"world": get_world_name_3d(self.world), "camera": get_camera_name(self.camera)}
        for name, value, description in super().iter_fields():
            yield name, names.get(name, value), description
        for name, value, description in self.camera.iter_fields():
            yield f"camera_{name}", value, f"Camera: {description}"
        for name, field in GENERATOR_SETTINGS_3D.items():
            yield name, getattr(self.world, name, None), f"World: {field.description}"

    def find_superseded_settings(self, overrides: Mapping[str, Any]) -> Collection[str]:
        names = list(_CAMERA_OPTIONS) if "camera" in overrides else []
        if "world" in overrides and find_source_3d(overrides["world"]) != self.world:
            names += [*GENERATOR_SETTINGS_3D, *_ROUTE_SETTINGS]
        return names

    def find_unused_settings(self) -> dict[str, str]:
        return dict.fromkeys(
            ("start", "start_yaw_deg") if self.random_starts == 1 else (), "with random_starts=1"
        )

    @property
    def max_steps(self) -> int:
        return math.ceil(self.time_limit_s / self.dt_s - _TIME_TOLERANCE_STEPS)

    @property
    def state_spec(self) -> ArraySpec:
        return FLY3D_STATE_SPEC

    @property
    def observation_spec(self) -> ArraySpec:
        return make_depth_observation_spec(self.camera.rows, self.camera.columns, self.camera.range_m)
