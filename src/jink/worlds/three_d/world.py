"""One 3D world: an enclosure, the solids in it, and its default start and waypoints."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field

from jink.core.arrays import Floats
from jink.core.config import CommaSeparated
from jink.core.errors import JinkError
from jink.geometry.solids import SOLID_KINDS, SOLID_SPEC, compute_point_distances

MAX_SOLID_COUNT = 20_000
MAX_COORDINATE_M = 1_000.0  # float32 resolves 0.06 mm there
MIN_LENGTH_M = 0.001
MAX_WAYPOINT_COUNT = 100

_FACE_NAMES = (
    *("the wall at low x", "the wall at low y", "the floor"),
    *("the wall at high x", "the wall at high y", "the ceiling"),
)


def _group_coordinates(value: Any) -> Any:
    """Group a flat list of coordinates, such as a command line gives, into points."""
    if not isinstance(value, list | tuple) or any(isinstance(item, list | tuple) for item in value):
        return value
    if len(value) % 3:
        raise ValueError(f"expected x, y and z for each point; got {len(value)} numbers")
    return [value[start : start + 3] for start in range(0, len(value), 3)]


type Point3d = tuple[float, float, float]
Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]
Length = Annotated[float, Field(ge=MIN_LENGTH_M, le=MAX_COORDINATE_M)]
Angle = Annotated[float, Field(ge=-360, le=360)]
PointSetting = Annotated[tuple[Coordinate, Coordinate, Coordinate], CommaSeparated]
WaypointsSetting = Annotated[
    tuple[PointSetting, ...],
    Field(max_length=MAX_WAYPOINT_COUNT),
    BeforeValidator(_group_coordinates),
    CommaSeparated,
]


@dataclass(frozen=True, eq=False)
class World3d:
    """The box from `low_m` to `high_m`, whose faces are a floor, a ceiling and four walls."""

    low_m: Point3d
    high_m: Point3d
    solids: Floats
    """[n, SOLID_SPEC.size]. Solids may overlap each other and the enclosure."""
    start_m: Point3d | None = None
    start_spread_m: Point3d = (0.0, 0.0, 0.0)
    """Starts are uniform within this distance of `start_m` along each axis."""
    start_yaw_rad: float | None = None
    """None faces the first waypoint."""
    waypoints_m: tuple[Point3d, ...] = ()
    """The last one is the goal."""
    solid_names: tuple[str, ...] = ()
    """The name of each solid in error messages. It is empty for a generated world."""

    def check_point_is_free(self, name: str, point_m: ArrayLike, radius_m: float) -> None:
        """Check that a sphere of `radius_m` at `point_m` touches nothing.

        Raises:
            JinkError: If it does. The message has `name`, the point and the name of the obstacle.
        """
        subject = f"{name} {format_point(point_m)}"
        face_distances_m = np.append(np.subtract(point_m, self.low_m), np.subtract(self.high_m, point_m))
        if face_distances_m.min() < 0:
            extent = f"{format_point(self.low_m)} to {format_point(self.high_m)}"
            raise JinkError(f"{subject} is outside the world, which spans {extent}")
        distances_m = np.append(compute_point_distances(self.solids, point_m), face_distances_m)
        nearest = int(distances_m.argmin())
        if distances_m[nearest] > radius_m:
            return
        obstacle = self._get_obstacle_name(nearest)
        if distances_m[nearest] == 0:
            raise JinkError(f"{subject} is inside {obstacle}")
        raise JinkError(
            f"{subject} is {distances_m[nearest]:.3g} m from {obstacle}; expected over radius_m={radius_m:g}"
        )

    def check_waypoints_are_free(self, radius_m: float) -> None:
        """Apply `check_point_is_free` to each waypoint and the goal."""
        for number, point_m in enumerate(self.waypoints_m, 1):
            name = "goal" if number == len(self.waypoints_m) else f"waypoint #{number}"
            self.check_point_is_free(name, point_m, radius_m)

    def _get_obstacle_name(self, index: int) -> str:
        """Return the name of a solid, or of a face of the enclosure if `index` is past the solids."""
        if index >= len(self.solids):
            return _FACE_NAMES[index - len(self.solids)]
        if self.solid_names:
            return self.solid_names[index]
        solid = SOLID_SPEC.unpack(self.solids[index])
        return f"the generated {SOLID_KINDS[int(solid['kind'])]} at {format_point(solid['center_m'])}"


def format_point(point_m: ArrayLike) -> str:
    """Format coordinates in meters for a message."""
    return f"({', '.join(f'{coordinate:.4g}' for coordinate in np.asarray(point_m))})"
