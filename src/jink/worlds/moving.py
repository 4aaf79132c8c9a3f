"""The settings of moving circular obstacles, which every source of planar worlds accepts."""

import math
from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from jink.core.config import CommaSeparated, Fraction, Settings, make_optional_field
from jink.core.ranges import Ordered, SingleValueAllowed

MAX_MOVING_OBSTACLES = 256

_MAX_KEYFRAMES = 10_000
_MAX_TRAJECTORY_SPEED_M_S = 100.0
_MIN_PERIOD_S = 0.01


_Count = Annotated[int, Field(ge=0, le=MAX_MOVING_OBSTACLES)]
_Coordinate = Annotated[float, Field(ge=-10_000, le=10_000)]
_Time = Annotated[float, Field(ge=0, le=1e6)]
_Radius = Annotated[float, Field(ge=0.001, le=20)]
_Speed = Annotated[float, Field(ge=0.01, le=20)]
_RadiusInterval = Annotated[tuple[_Radius, _Radius], SingleValueAllowed, CommaSeparated, Ordered]
_SpeedInterval = Annotated[tuple[_Speed, _Speed], SingleValueAllowed, CommaSeparated, Ordered]
type _Keyframes = tuple[tuple[float, float, float], ...]


class Trajectory(Settings):
    """A circle that moves in straight lines between its keyframes, and restarts after the last."""

    radius_m: _Radius
    keyframes: Annotated[
        tuple[tuple[_Time, _Coordinate, _Coordinate], ...], Field(min_length=2, max_length=_MAX_KEYFRAMES)
    ]
    """The time in seconds, and x and y in meters."""

    @field_validator("keyframes")
    @classmethod
    def _check_keyframes(cls, keyframes: _Keyframes) -> _Keyframes:
        if keyframes[0][0]:
            raise ValueError(f"expected [seconds, x, y] from time 0; the first time is {keyframes[0][0]:g}")
        for number, (start, end) in enumerate(pairwise(keyframes), 2):
            duration_s = end[0] - start[0]
            if duration_s <= 0:
                raise ValueError(f"times must increase; #{number} has {end[0]:g} after {start[0]:g}")
            if math.dist(start[1:], end[1:]) > _MAX_TRAJECTORY_SPEED_M_S * duration_s:
                raise ValueError(f"the speed to #{number} is over {_MAX_TRAJECTORY_SPEED_M_S:g} m/s")
        if keyframes[-1][0] < _MIN_PERIOD_S:
            raise ValueError(f"the last time must be at least {_MIN_PERIOD_S:g}; got {keyframes[-1][0]:g}")
        return keyframes


class MovingObstacleSettings(Settings):
    """A world's moving obstacles. Each obstacle samples its radius and speed uniformly from an interval."""

    pedestrians: _Count = make_optional_field(0)
    """Number of pedestrians, who avoid static obstacles and each other."""
    pedestrian_radius_m: _RadiusInterval = make_optional_field((0.2, 0.3))
    """Pedestrian radius: one value, or minimum,maximum."""
    pedestrian_speed_m_s: _SpeedInterval = make_optional_field((0.5, 1.5))
    """Preferred walking speed: one value, or minimum,maximum."""
    yield_distance_m: Annotated[float, Field(ge=0, le=100)] = make_optional_field(2.0)
    """Distance between centers within which a pedestrian avoids the car; 0 for never."""
    non_yielding_fraction: Fraction = make_optional_field(0.0)
    """Probability that a pedestrian ignores the car."""
    scripted_obstacles: _Count = make_optional_field(0)
    """Number of obstacles on random keyframe paths, which ignore walls, each other and the car."""
    scripted_radius_m: _RadiusInterval = make_optional_field((0.2, 0.6))
    """Radius of a scripted obstacle: one value, or minimum,maximum."""
    scripted_speed_m_s: _SpeedInterval = make_optional_field((0.2, 2.5))
    """Speed of a scripted obstacle, which changes at each keyframe: one value, or minimum,maximum."""
    trajectory: tuple[Trajectory, ...] = make_optional_field(())
    max_start_time_s: _Time = make_optional_field(60.0)
    """Latest start time: an episode begins at a uniform time of the trajectories up to this."""

    @model_validator(mode="after")
    def _check_moving_obstacle_count(self) -> Self:
        if self.moving_obstacle_count > MAX_MOVING_OBSTACLES:
            raise ValueError(
                f"{self.moving_obstacle_count:,} moving obstacles exceed the limit of {MAX_MOVING_OBSTACLES}"
            )
        return self

    @property
    def moving_obstacle_count(self) -> int:
        return self.pedestrians + self.scripted_obstacles + len(self.trajectory)

    def get_moving_obstacles(self) -> MovingObstacleSettings | None:
        """Return the value of `World.moving_obstacles` for the worlds of this source."""
        return self if self.moving_obstacle_count else None

    def find_unused_settings(self) -> dict[str, str]:
        unused: dict[str, str] = {}
        if not self.yield_distance_m:
            unused["non_yielding_fraction"] = "with yield_distance_m=0"
        if not self.pedestrians:
            names = (
                "pedestrian_radius_m",
                "pedestrian_speed_m_s",
                "yield_distance_m",
                "non_yielding_fraction",
            )
            unused |= dict.fromkeys(names, "without pedestrians")
        if not self.scripted_obstacles:
            unused |= dict.fromkeys(("scripted_radius_m", "scripted_speed_m_s"), "without scripted_obstacles")
        if not self.trajectory:
            unused["max_start_time_s"] = "without a [[trajectory]]"
        return unused
