"""The map and the transforms that a simulated robot publishes, as a map server and a localizer would."""

import cmath

import numpy as np

from jink.core.arrays import Floats
from jink.deploy.messages import Odometry, Transform, TransformMessage, heading_to_quaternion
from jink.deploy.transforms import Pose2D
from jink.routes.settings import load_map
from jink.tasks.cars.task import CarTask, Navigate
from jink.worlds.clearance import compute_clearance
from jink.worlds.occupancy import FREE, OCCUPIED, Occupancy
from jink.worlds.world import World

MAP_FRAME = "map"
_RASTER_RADIUS_M = 0.1  # gives cells of 5 cm
_WALL_HALF_WIDTH_CELLS = 0.501  # so that a wall along the edges of cells occupies them


def make_map(task: CarTask, world: World) -> Occupancy:
    """Return the file `task.map`, or else the map of `world`, or else a raster of its static outlines."""
    if isinstance(task, Navigate) and task.map:
        return load_map(task.map)
    if world.occupancy:
        return world.occupancy
    raster = compute_clearance(world, _RASTER_RADIUS_M)
    cells = np.where(
        raster.clearance_m > _WALL_HALF_WIDTH_CELLS * raster.cell_m, np.uint8(FREE), np.uint8(OCCUPIED)
    )
    return Occupancy(cells, raster.cell_m, (*raster.corner_m, 0.0))


def make_localization_message(task: CarTask, state: Floats, odometry: Odometry) -> TransformMessage:
    """Return the transforms from the map, through the frame of `odometry`, to the true pose in `state`."""
    position_m, heading = (
        complex(*task.state_spec.get_field(state, name)) for name in ("position_m", "heading")
    )
    body = Pose2D(complex(odometry.x_m, odometry.y_m), odometry.heading_rad)
    map_origin = Pose2D().relative_to(Pose2D(position_m, cmath.phase(heading)))  # in the body frame
    odometry_origin = Pose2D().relative_to(body).relative_to(map_origin)
    return TransformMessage(
        odometry.stamp_ns,
        (
            _make_transform(MAP_FRAME, odometry.frame, odometry_origin),
            _make_transform(odometry.frame, odometry.child_frame, body),
        ),
    )


def _make_transform(parent_frame: str, child_frame: str, pose: Pose2D) -> Transform:
    position_m = (pose.position_m.real, pose.position_m.imag, 0.0)
    return Transform(parent_frame, child_frame, position_m, heading_to_quaternion(pose.heading_rad))
