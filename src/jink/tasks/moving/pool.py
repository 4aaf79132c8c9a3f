"""The parameters of the moving obstacles in each world of a pool, as kernels read them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Array, Floats
from jink.tasks.moving.distance_raster import RASTER_FIELDS, build_distance_raster
from jink.worlds.free_space import select_free_points
from jink.worlds.moving import MovingObstacleSettings
from jink.worlds.world import World

_WAYPOINTS_PER_WORLD = 256
_WAYPOINTS_PER_REGION = 8_192
_MAX_CELLS_PER_WORLD = 2**16
_MAX_CELLS_PER_REGION = 2**22

_INTEGER_FIELDS = (
    # The slots of an environment hold the pedestrians, the scripted obstacles and the trajectories, in order.
    "pedestrian_stop",
    "scripted_stop",
    "obstacle_count",
    "first_trajectory",
    "first_waypoint",
    "waypoint_count",
)
_SCALAR_SETTINGS = ("yield_distance_m", "non_yielding_fraction", "max_start_time_s")
_INTERVAL_SETTINGS = (
    "pedestrian_radius_m",
    "pedestrian_speed_m_s",
    "scripted_radius_m",
    "scripted_speed_m_s",
)
_WORLD_DTYPE = np.dtype(
    [(name, np.int64) for name in _INTEGER_FIELDS]
    + [(name, np.float64) for name in (*_SCALAR_SETTINGS, "left_m", "bottom_m", "right_m", "top_m")]
    + [(f"{end}_{name}", np.float64) for name in _INTERVAL_SETTINGS for end in ("min", "max")]
    + RASTER_FIELDS
)
_TRAJECTORY_DTYPE = np.dtype(
    [("first_keyframe", np.int64), ("last_keyframe", np.int64), ("radius_m", np.float64)]
)
_NO_OBSTACLES = MovingObstacleSettings()
_NO_RASTER: tuple[Array, tuple[float, ...]] = (np.empty(0, np.uint8), (0,) * (len(RASTER_FIELDS) - 1))


class MovingPool(NamedTuple):
    worlds: Array
    """[worlds]: records with the counts of obstacles, their settings, the world's bounds and its raster."""
    trajectories: Array
    """[trajectories]: records with a range of `keyframes` and a radius."""
    keyframes: Floats
    """[keyframes, 3]: the time, x and y."""
    waypoints_m: Floats
    """[waypoints, 2]: the points at which pedestrians start, and toward which they walk."""
    raster_nodes: Array
    """The nodes of the distance rasters of the worlds with pedestrians."""


def build_moving_pool(worlds: Sequence[World], region_positions_m: Floats) -> MovingPool:
    """Collect the moving obstacles of `worlds`.

    Args:
        worlds: The worlds of a pool, in order.
        region_positions_m: [n, 2]: the positions to which pedestrians are limited, in a pool of one world.
            If it is empty, they may start anywhere outside the solids.

    Returns:
        The arrays.
    """
    rng = np.random.default_rng(0)
    waypoint_fractions = rng.random((_WAYPOINTS_PER_WORLD, 2))
    region_indices = (rng.random(_WAYPOINTS_PER_REGION) * len(region_positions_m)).astype(int)
    records = []
    trajectories: list[tuple[int, int, float]] = []
    keyframes: list[tuple[float, float, float]] = []
    waypoints_m = []
    first_waypoint = 0
    rasters = []
    first_node = 0
    max_cell_count = _MAX_CELLS_PER_REGION if len(region_positions_m) else _MAX_CELLS_PER_WORLD
    for world in worlds:
        settings = world.moving_obstacles or _NO_OBSTACLES
        if not settings.pedestrians:
            points_m: Floats = np.empty((0, 2))
        elif len(region_positions_m):
            points_m = region_positions_m[region_indices]
        else:
            points_m = select_free_points(world, world.corner_m + waypoint_fractions * world.size_m)
        pedestrian_count = settings.pedestrians if len(points_m) else 0
        nodes, raster_values = _NO_RASTER
        if pedestrian_count:
            nodes, raster_values = build_distance_raster(
                world, settings.pedestrian_radius_m[1], max_cell_count
            )
        scripted_stop = pedestrian_count + settings.scripted_obstacles
        obstacle_count = scripted_stop + len(settings.trajectory)
        records.append(
            (
                *(pedestrian_count, scripted_stop, obstacle_count),
                *(len(trajectories), first_waypoint, len(points_m)),
                *(getattr(settings, name) for name in _SCALAR_SETTINGS),
                *world.corner_m,
                *np.add(world.corner_m, world.size_m),
                *(value for name in _INTERVAL_SETTINGS for value in getattr(settings, name)),
                *(first_node, *raster_values),
            )
        )
        rasters.append(nodes)
        first_node += len(nodes)
        waypoints_m.append(points_m)
        first_waypoint += len(points_m)
        for trajectory in settings.trajectory:
            first_keyframe = len(keyframes)
            keyframes += trajectory.keyframes
            trajectories.append((first_keyframe, len(keyframes) - 1, trajectory.radius_m))
    return MovingPool(
        worlds=np.array(records, _WORLD_DTYPE),
        trajectories=np.array(trajectories, _TRAJECTORY_DTYPE),
        keyframes=np.array(keyframes, float).reshape(-1, 3),
        waypoints_m=np.concatenate(waypoints_m),
        raster_nodes=np.concatenate(rasters),
    )
