"""The ray caster and the clearance queries of the built-in tasks, in a fixed set of worlds."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jink.backends.jit import kernel
from jink.core.arrays import Floats, Ints
from jink.core.errors import JinkError
from jink.geometry.rotations import Quaternion, compute_body_axes
from jink.sensors.lidar_2d import cast_scan
from jink.sensors.range_sensor import RangeSensor, cast_rays_3d, make_range_sensor
from jink.sensors.scan_pattern import ScanPattern, make_scan_pattern
from jink.tasks.clearance import ClearanceQuery, make_disc_footprint
from jink.tasks.components.rows import convert_rows
from jink.tasks.drive.pool import build_train_pool
from jink.tasks.drive.task import Drive
from jink.worlds.uniform_grid import UniformGrid, find_cell
from jink.worlds.world import World

_MAX_BEAM_COUNT = 16_384


class RayCaster:
    """Exact ranges and clearances in planar worlds. In 3D, obstacles are infinitely tall on a ground plane.

    Each query takes a `world_index`, one for each robot or one for all, and a position inside that world.
    """

    worlds: list[World]
    """The worlds, each with `size_m`, `circles` [n, 3] and `segments` [n, 4]."""
    range_m: float
    """The maximum range."""
    bearings_rad: Floats
    """The bearings of the beams of `cast_scan`, from right to left."""

    def __init__(
        self,
        world: Any = "classic",
        *,
        beams: int = 20,
        fov_deg: float = 180.0,
        range_m: float = 10.0,
        start_clearance_m: float = 1.0,
        world_count: int = 1,
        seed: int = 0,
    ) -> None:
        """Build and index the worlds.

        Args:
            world: A name from `jink list`, the path of a TOML file, a ROS map or a Gazebo world, or a
                dictionary with the keys of such a TOML file.
            beams: The number of beams of `cast_scan`, evenly spaced, with one at each edge of `fov_deg`.
            fov_deg: The field of view of `cast_scan`.
            range_m: The maximum range.
            start_clearance_m: The minimum distance from a position of `sample_start` to any obstacle.
            world_count: The number of generated worlds. It is reduced if they would take over 128 MB.
            seed: The random seed of the worlds and the starts.

        Raises:
            JinkError: If an argument is invalid, or a world has no position with `start_clearance_m`.
        """
        if not start_clearance_m > 0 or not world_count >= 1:
            raise JinkError(
                "start_clearance_m must be positive and world_count at least 1; "
                f"got start_clearance_m={start_clearance_m} and world_count={world_count}"
            )
        sensor = {"beams": beams, "fov_deg": fov_deg, "range_m": range_m}
        starts = {"radius_m": start_clearance_m, "start_gap_m": 0, "start_view_m": 0}
        config = Drive.parse({"world": world, "pool": world_count} | sensor | starts)
        if config.has_moving_obstacles:
            raise JinkError("RayCaster takes only static worlds, but this world has moving obstacles")
        self._pool = build_train_pool(config, seed)
        self._grid = self._pool.world_pool.arrays.grid
        self._pattern = make_scan_pattern(config.bearings_rad, config.range_m)
        self.worlds = self._pool.world_pool.worlds
        self.range_m = config.range_m
        self.bearings_rad = config.bearings_rad

    def sample_start(self, uniform: Callable[[float, float], Floats]) -> tuple[Floats, Floats, Ints]:
        """Sample a start in free space for each robot, with the `uniform` of `PlainTask.begin`.

        Returns:
            The positions [2, robots] in meters, the yaw angles [robots] in radians, and the world indices.
        """
        poses = self._pool.start_poses
        indices = np.minimum(uniform(0, len(poses)).astype(np.intp), len(poses) - 1)
        world_indices = self._pool.world_pool.arrays.start_worlds[indices]
        return poses[indices, :2].T, uniform(-math.pi, math.pi), world_indices

    def cast_scan(self, position_m: Any, heading: Any, world_index: Any = 0) -> Floats:
        """Measure a planar LIDAR scan for each robot.

        Args:
            position_m: [2, robots]: the position of the LIDAR.
            heading: [2, robots]: the cosine and the sine of its yaw angle.
            world_index: [robots], or one index for all.

        Returns:
            [beams, robots]: the ranges in meters, with `range_m` for a beam that hits nothing.

        Raises:
            JinkError: If an argument has another shape or is not finite, or `world_index` is out of range.
        """
        position_m, world_indices = self._convert_positions(position_m, 2, world_index)
        heading = _normalize_columns("heading", convert_rows("heading", heading, 2, len(world_indices)))
        ranges_m = np.empty((len(world_indices), len(self.bearings_rad)), np.float32)
        _cast_scans(self._grid, self._pattern, position_m, heading, world_indices, ranges_m)
        return ranges_m.T

    def cast_beams(self, position_m: Any, attitude_wxyz: Any, beams_deg: Any, world_index: Any = 0) -> Floats:
        """Measure range beams that are fixed to a body in 3D. They hit obstacles, and the ground at z = 0.

        Args:
            position_m: [3, robots]: the position of the sensor.
            attitude_wxyz: [4, robots]: the quaternion that rotates body vectors into the world frame.
            beams_deg: A (bearing, elevation) pair for each beam, positive to the left and upward.
            world_index: [robots], or one index for all.

        Returns:
            [len(beams_deg), robots]: the ranges in meters, with `range_m` for a beam that hits nothing.

        Raises:
            JinkError: If an argument has another shape or is not finite, or `world_index` is out of range.
        """
        position_m, world_indices = self._convert_positions(position_m, 3, world_index)
        attitude = convert_rows("attitude_wxyz", attitude_wxyz, 4, len(world_indices))
        beams = np.asarray(beams_deg, float)
        if beams.shape[1:] != (2,) or not 1 <= len(beams) <= _MAX_BEAM_COUNT or not np.isfinite(beams).all():
            raise JinkError(f"beams_deg must be 1 to {_MAX_BEAM_COUNT:,} finite (bearing, elevation) pairs")
        sensor = _make_cached_sensor(beams.tobytes(), self.range_m)
        ranges_m = np.empty((len(world_indices), sensor.rays.shape[1]), np.float32)
        attitude = _normalize_columns("attitude_wxyz", attitude)
        _cast_beams(self._grid, sensor, position_m, attitude, world_indices, ranges_m)
        return ranges_m[:, : len(beams)].T

    def compute_clearance(self, position_m: Any, world_index: Any = 0) -> Floats:
        """Return the distance [robots] in meters from `position_m` [2, robots] to the nearest obstacle.

        It is at most `range_m`, and 0 inside a circle. A polygon or a map counts by its outline, so test
        against a radius that exceeds the distance that a robot moves in a step.

        Raises:
            JinkError: If an argument has another shape or is not finite, or `world_index` is out of range.
        """
        position_m, world_indices = self._convert_positions(position_m, 2, world_index)
        query = ClearanceQuery(self._grid, make_disc_footprint(0.0), self.range_m)
        return query.compute_clearances({"position_m": position_m.T}, world_indices)

    def _convert_positions(self, position_m: Any, row_count: int, world_index: Any) -> tuple[Floats, Ints]:
        position_m = convert_rows("position_m", position_m, row_count)
        if not np.isfinite(position_m).all():
            raise JinkError("position_m must be finite, but it contains NaN or infinity")
        (indices,) = convert_rows("[world_index]", [world_index], 1, position_m.shape[1])
        is_valid = (indices >= 0) & (indices < len(self.worlds)) & (indices == np.floor(indices))
        if not is_valid.all():
            raise JinkError(
                f"world_index must be an integer from 0 to {len(self.worlds) - 1}, "
                f"not {indices[~is_valid][0]:g}"
            )
        return position_m, indices.astype(np.int32)


def _normalize_columns(name: str, rows: Floats) -> Floats:
    norms = np.sqrt((rows * rows).sum(axis=0))
    if not ((norms > 0) & (norms < math.inf)).all():
        raise JinkError(f"{name} must be finite and nonzero for every robot")
    return (rows / norms).astype(np.float32)


@functools.lru_cache(maxsize=8)
def _make_cached_sensor(beams_deg: bytes, range_m: float) -> RangeSensor:
    return make_range_sensor(np.frombuffer(beams_deg).reshape(-1, 2), cone_deg=0, range_m=range_m)


@kernel
def _cast_scans(
    grid: UniformGrid, pattern: ScanPattern, position_m: Floats, heading: Floats, worlds: Ints, out: Floats
) -> None:
    for index in range(len(worlds)):
        cell = find_cell(grid, worlds[index], position_m[0, index], position_m[1, index])
        cast_scan(grid, cell, heading[0, index], heading[1, index], pattern, out[index])


@kernel
def _cast_beams(
    grid: UniformGrid, sensor: RangeSensor, position_m: Floats, attitude: Floats, worlds: Ints, out: Floats
) -> None:
    for index in range(len(worlds)):
        x_m, y_m, z_m = position_m[:, index]
        w, x, y, z = attitude[:, index]
        axes = compute_body_axes(Quaternion(w, x, y, z))
        cast_rays_3d(grid, find_cell(grid, worlds[index], x_m, y_m), z_m, axes, sensor, out[index])
