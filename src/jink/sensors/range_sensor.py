"""Ray casting for range beams fixed to a body in 3D. They hit the ground and vertically extruded shapes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.ops import Real, equation
from jink.backends.simd import SIMD_WIDTH, load, store
from jink.core.arrays import Floats
from jink.geometry.rotations import BodyAxes, Vector3, rotate_to_world
from jink.sensors.beam_pattern import compute_ray_directions
from jink.sensors.ray_packet import cast_ray_packet
from jink.sensors.scan_pattern import PACKET_SIZE, Rays
from jink.worlds.uniform_grid import GridCell, UniformGrid

_UNBOUNDED_FRUSTUM = (0.0, 0.0, 0.0, 0.0)  # with zero boundary vectors, no shape is culled by direction
_MIN_SQUARED_HORIZONTAL_LENGTH = 1e-20  # avoids a division by zero for a vertical ray


class RangeSensor(NamedTuple):
    rays: Floats
    """[3, rays padded to a multiple of PACKET_SIZE]: unit vectors in the body frame."""
    beam_count: int
    rays_per_beam: int
    """A beam measures the minimum range of this many consecutive rays."""
    range_m: float


def make_range_sensor(beams_deg: ArrayLike, cone_deg: float, range_m: float) -> RangeSensor:
    """Create a range sensor.

    Args:
        beams_deg: The bearing and elevation of each beam, [beams, 2].
        cone_deg: The full angle of a beam's cone.
        range_m: The maximum range.

    Returns:
        The sensor, with its rays padded for `cast_rays_3d`.
    """
    directions = compute_ray_directions(beams_deg, cone_deg)
    beam_count = np.shape(beams_deg)[0]
    ray_count = directions.shape[1]
    rays = np.pad(directions, ((0, 0), (0, -ray_count % PACKET_SIZE)), mode="edge")
    return RangeSensor(np.ascontiguousarray(rays), beam_count, ray_count // beam_count, float(range_m))


@inline
def _load_world_rays(rays: Floats, first_ray: int, axes: BodyAxes) -> Vector3:
    """Return `SIMD_WIDTH` rays from `first_ray` on, rotated to the world frame."""
    body_rays = Vector3(load(rays, (0, first_ray)), load(rays, (1, first_ray)), load(rays, (2, first_ray)))
    return rotate_to_world(axes, body_rays)


@equation
def _compute_elevation_secant(ray: Vector3) -> Real:
    """Return the distance along the unit vector `ray` per unit of horizontal distance."""
    return 1 / ops.sqrt(ops.maximum(ray.x * ray.x + ray.y * ray.y, _MIN_SQUARED_HORIZONTAL_LENGTH))


@equation
def _compute_horizontal_direction(ray: Vector3, secant: Real) -> Rays:
    """Return the horizontal unit direction of `ray`. A vertical ray gets +x: a zero direction would hit."""
    is_vertical = ray.x * ray.x + ray.y * ray.y < _MIN_SQUARED_HORIZONTAL_LENGTH
    return Rays(ops.where(is_vertical, 1.0, ray.x * secant), ops.where(is_vertical, 0.0, ray.y * secant))


@equation
def _intersect_ground(ray: Vector3, obstacle_range_m: Real, height_m: Real, max_range_m: float) -> Real:
    """Return the minimum of `obstacle_range_m`, the range to the ground along `ray`, and `max_range_m`."""
    ground_range_m = ops.where(ray.z < 0, ops.maximum(height_m, 0.0) / -ray.z, max_range_m)
    return ops.minimum(ops.minimum(obstacle_range_m, max_range_m), ground_range_m)


@inline
def cast_rays_3d(
    grid: UniformGrid, cell: GridCell, height_m: float, axes: BodyAxes, sensor: RangeSensor, ranges_m: Floats
) -> None:
    """Measure the true range of each beam.

    Args:
        grid: The spatial index of the worlds.
        cell: The sensor's horizontal position in `grid`.
        height_m: The sensor's height above the ground.
        axes: The sensor's attitude.
        sensor: The beams.
        ranges_m: The output, with one element for each padded ray. The beams' ranges are at its start.
    """
    max_range_m = sensor.range_m
    for first_ray in range(0, sensor.rays.shape[1], PACKET_SIZE):
        low_rays = _load_world_rays(sensor.rays, first_ray, axes)
        high_rays = _load_world_rays(sensor.rays, first_ray + SIMD_WIDTH, axes)
        low_secant = _compute_elevation_secant(low_rays)
        high_secant = _compute_elevation_secant(high_rays)
        low_horizontal = _compute_horizontal_direction(low_rays, low_secant)
        high_horizontal = _compute_horizontal_direction(high_rays, high_secant)
        low_distances_m, high_distances_m = cast_ray_packet(
            grid, cell, low_horizontal, high_horizontal, SIMD_WIDTH, _UNBOUNDED_FRUSTUM, max_range_m
        )
        low_ranges_m = _intersect_ground(low_rays, low_distances_m * low_secant, height_m, max_range_m)
        high_ranges_m = _intersect_ground(high_rays, high_distances_m * high_secant, height_m, max_range_m)
        store(ranges_m, first_ray, low_ranges_m, SIMD_WIDTH)
        store(ranges_m, first_ray + SIMD_WIDTH, high_ranges_m, SIMD_WIDTH)
    if sensor.rays_per_beam > 1:
        _min_pool_rays(ranges_m, sensor.beam_count, sensor.rays_per_beam)


@inline
def _min_pool_rays(ranges_m: Floats, beam_count: int, rays_per_beam: int) -> None:
    """Overwrite the first `beam_count` elements of `ranges_m` with the minimum over each beam's rays."""
    for beam in range(beam_count):
        min_range_m = ranges_m[beam * rays_per_beam]
        for ray in range(1, rays_per_beam):
            min_range_m = min(min_range_m, ranges_m[beam * rays_per_beam + ray])
        ranges_m[beam] = min_range_m
