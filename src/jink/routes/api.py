"""The Python function that plans a path."""

from pathlib import Path
from typing import Any

from jink.core.arrays import Floats
from jink.core.config import Positive, Settings
from jink.core.files import PathLike
from jink.geometry.complex_plane import to_points
from jink.routes.planner import Planner
from jink.routes.settings import load_map
from jink.vehicles.car.config import CarSetting
from jink.worlds.loaders.file_source import PointSetting


class _PlanRequest(Settings):
    start: PointSetting
    goal: PointSetting
    vehicle: CarSetting
    goal_radius_m: Positive


def plan_path(
    map: PathLike, start: Any, goal: Any, *, vehicle: Any = "turtlebot3", goal_radius_m: float = 0.2
) -> Floats:
    """Plan the path that a car would follow on a ROS map.

    Args:
        map: The map's YAML file.
        start: The start's x and y in meters, in the map's frame.
        goal: The goal's x and y.
        vehicle: The car: a preset or a TOML file.
        goal_radius_m: The distance from `goal` within which the car must fit.

    Returns:
        The vertices [n, 2] of the path, from `start` to `goal`.

    Raises:
        JinkError: If the map or an argument is invalid, or there is no path.
    """
    request = _PlanRequest.parse(
        {"start": start, "goal": goal, "vehicle": vehicle, "goal_radius_m": goal_radius_m}
    )
    planner = Planner(load_map(Path(map)), request.vehicle, request.goal_radius_m)
    vertices_m = planner.plan_path(complex(*request.start), complex(*request.goal))
    return to_points(vertices_m)
