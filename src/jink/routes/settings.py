"""The settings that ask for a route: a map and a list of waypoints."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from jink.core.errors import JinkError
from jink.core.files import expand_path
from jink.vehicles.car.config import Car
from jink.worlds.generators.obstacles import MAX_SIZE_M
from jink.worlds.loaders.csv_table import make_position_columns, read_columns
from jink.worlds.loaders.file_source import Coordinate, FullPath
from jink.worlds.loaders.ros_map import RosMap
from jink.worlds.occupancy import Occupancy
from jink.worlds.world import Point

MAX_WAYPOINT_COUNT = 1_000
MAX_WAYPOINT_FILE_BYTES = 2**20
_FILE_SUFFIXES = (".csv", ".tsv", ".txt")
_GOAL_DISTANCE_RADII = 30
_MIN_GOAL_DISTANCE_M = 5.0


def is_waypoint_path(value: object) -> bool:
    """Return whether the `waypoints` setting `value` names a file, as opposed to listing positions."""
    return isinstance(value, Path) or (isinstance(value, str) and value.lower().endswith(_FILE_SUFFIXES))


def _parse_waypoints(value: Any) -> Any:
    """Convert the path of a CSV file, an array, or a string such as "1,2 3,4" to a list of pairs."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if is_waypoint_path(value):
        return _read_waypoint_file(expand_path(value))
    if not isinstance(value, str):
        return value
    pairs = re.findall(r"[^;\s]+", re.sub(r"\s*,\s*", ",", value))
    return [_parse_pair(pair.split(","), f"waypoint {number}") for number, pair in enumerate(pairs, 1)]


def _read_waypoint_file(path: Path) -> list[list[float]]:
    try:
        return read_columns(path, MAX_WAYPOINT_FILE_BYTES, make_position_columns(2 * MAX_SIZE_M)).tolist()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from error
    except JinkError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse_pair(cells: Sequence[str], location: str) -> Point:
    try:
        x_m, y_m = map(float, cells)
    except ValueError:
        raise ValueError(
            f"{location} is {','.join(cells)!r:.60}; expected x and y in meters, such as 1.5,-2"
        ) from None
    return x_m, y_m


Waypoints = Annotated[
    tuple[tuple[Coordinate, Coordinate], ...],
    Field(min_length=1, max_length=MAX_WAYPOINT_COUNT),
    BeforeValidator(_parse_waypoints),
]


def check_map_path(path: Path) -> Path:
    """Return `path`, or raise JinkError if its name is not that of a YAML file."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise JinkError(f"map must be the YAML file of a ROS map; got {path}")
    return path


MapPath = Annotated[FullPath, AfterValidator(check_map_path)]


def compute_default_goal_distance(car: Car) -> float:
    """Return the distance in meters up to which a policy is trained on goals by default."""
    return max(_MIN_GOAL_DISTANCE_M, _GOAL_DISTANCE_RADII * car.bounding_radius_m)


def load_map(path: Path) -> Occupancy:
    """Read the ROS map whose YAML file is `path`. It is cached until the file changes.

    Raises:
        JinkError: If `path` is not a YAML file, or the map is missing, malformed or over a limit.
    """
    occupancy = RosMap(path=check_map_path(path)).load().world.occupancy
    assert occupancy
    return occupancy
