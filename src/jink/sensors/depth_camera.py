"""The depth cameras of a batch of vehicles, with their frame rate, latency, noise and dropout.

Worlds are static, so a delayed frame is rendered when it arrives, from the pose at its time of capture. That
takes a history of poses, and not one of images.
"""

import math
from typing import NamedTuple

import numpy as np

from jink.backends.jit import inline
from jink.backends.random import sample_uniform
from jink.backends.simd import SIMD_WIDTH, load, store
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import Quaternion, Vector3, normalize_quaternion
from jink.sensors.camera import Camera
from jink.sensors.depth_image import RayPattern, allocate_images, make_ray_pattern, render_depths
from jink.sensors.noise import add_range_noise, compute_dropout_threshold, make_normal_table
from jink.vehicles.quadrotor.specs import STATE_SPEC
from jink.worlds.three_d.index import SolidIndex

_POSE_SPEC = STATE_SPEC.select_fields("position_m", "attitude_wxyz")
_POSE = _POSE_SPEC.offsets
_TIME_TOLERANCE_STEPS = 1e-6


class DepthCameras(NamedTuple):
    """Times are in control periods since the start of the episode."""

    pattern: RayPattern
    frame_period: float
    min_latency: float
    extra_latency: float
    relative_noise_std: float
    dropout_threshold: float
    dropout_value_m: float
    normal_table: Floats
    latencies: Floats
    """[vehicles]."""
    poses: Floats
    """[vehicles, history, pose]: a ring buffer of positions and attitudes, indexed by the step count."""
    images: Floats
    """[vehicles, padded pixels]: the latest frame that has arrived."""

    def select_vehicles(self, indices: Ints) -> DepthCameras:
        """Return a copy with only the cameras at `indices`."""
        return self._replace(
            latencies=self.latencies[indices], poses=self.poses[indices], images=self.images[indices]
        )


def create_depth_cameras(
    camera: Camera, dt_s: float, noise_scale: float, vehicle_count: int, *, is_dropout_nan: bool
) -> DepthCameras:
    """Allocate `vehicle_count` cameras that are read every `dt_s`, with their noise times `noise_scale`.

    A dropped pixel reads NaN if `is_dropout_nan`, and the maximum range otherwise.
    """
    history_length = math.ceil((camera.latency_s + camera.extra_latency_s) / dt_s) + 3
    return DepthCameras(
        pattern=make_ray_pattern(camera),
        frame_period=1 / (camera.rate_hz * dt_s),
        min_latency=camera.latency_s / dt_s,
        extra_latency=camera.extra_latency_s / dt_s,
        relative_noise_std=noise_scale * camera.noise,
        dropout_threshold=compute_dropout_threshold(camera.dropout),
        dropout_value_m=math.nan if is_dropout_nan else camera.range_m,
        normal_table=make_normal_table(camera.pixel_count),
        latencies=np.zeros(vehicle_count),
        poses=np.zeros((vehicle_count, history_length, _POSE_SPEC.size), np.float32),
        images=allocate_images(vehicle_count, camera),
    )


@inline
def reset_camera(cameras: DepthCameras, rng_states: Ints, index: int) -> None:
    """Sample the latency of camera `index` for a new episode."""
    cameras.latencies[index] = cameras.min_latency + cameras.extra_latency * sample_uniform(rng_states, index)


@inline
def _find_latest_frame(cameras: DepthCameras, index: int, step_count: int) -> int:
    """Return the number of the latest frame that has arrived. Frame 0 is there from the start."""
    capture_step = step_count - cameras.latencies[index] + _TIME_TOLERANCE_STEPS
    return int(max(capture_step, 0.0) / cameras.frame_period)


@inline
def _interpolate_pose(poses: Floats, step: float) -> tuple[Vector3, Quaternion]:
    """Return the pose at the fractional `step`. Consecutive quaternions have the same sign."""
    earlier_step = int(step + _TIME_TOLERANCE_STEPS)
    weight = step - earlier_step
    earlier = poses[earlier_step % len(poses)]
    later = poses[(earlier_step + 1) % len(poses)] if weight > _TIME_TOLERANCE_STEPS else earlier
    position_m = Vector3(
        _interpolate_column(earlier, later, weight, _POSE.position_m),
        _interpolate_column(earlier, later, weight, _POSE.position_m + 1),
        _interpolate_column(earlier, later, weight, _POSE.position_m + 2),
    )
    attitude = Quaternion(
        _interpolate_column(earlier, later, weight, _POSE.attitude_wxyz),
        _interpolate_column(earlier, later, weight, _POSE.attitude_wxyz + 1),
        _interpolate_column(earlier, later, weight, _POSE.attitude_wxyz + 2),
        _interpolate_column(earlier, later, weight, _POSE.attitude_wxyz + 3),
    )
    return position_m, normalize_quaternion(attitude)


@inline
def _interpolate_column(earlier: Floats, later: Floats, weight: float, column: int) -> float:
    return earlier[column] + weight * (later[column] - earlier[column])


@inline
def write_depths(
    cameras: DepthCameras,
    worlds: SolidIndex,
    world_index: int,
    pose: tuple[Vector3, Quaternion],
    step_count: int,
    rng_states: Ints,
    index: int,
    output: Floats,
) -> None:
    """Record the pose of camera `index`, and write its latest frame. Call this once in every step.

    Args:
        cameras: The cameras.
        worlds: The spatial index of the worlds.
        world_index: The world that the camera is in.
        pose: The camera's current position and attitude.
        step_count: The number of steps since the start of the episode.
        rng_states: The states of all random streams.
        index: The camera, and its random stream.
        output: Receives the pixels, and has one element for each.
    """
    poses = cameras.poses[index]
    current_pose = poses[step_count % len(poses)]
    for axis, coordinate_m in enumerate(pose[0]):
        current_pose[_POSE.position_m + axis] = coordinate_m
    for axis, component in enumerate(pose[1]):
        current_pose[_POSE.attitude_wxyz + axis] = component
    image = cameras.images[index]
    pixel_count = len(output)
    frame = _find_latest_frame(cameras, index, step_count)
    if step_count == 0 or frame > _find_latest_frame(cameras, index, step_count - 1):
        position_m, attitude = _interpolate_pose(poses, frame * cameras.frame_period)
        render_depths(worlds, world_index, position_m, attitude, cameras.pattern, image)
        add_range_noise(
            image[:pixel_count],
            cameras.pattern.frustum.range_m,
            0.0,
            cameras.dropout_threshold,
            cameras.dropout_value_m,
            cameras.normal_table,
            rng_states,
            index,
            cameras.relative_noise_std,
        )
    for pixel in range(0, pixel_count, SIMD_WIDTH):
        store(output, pixel, load(image, pixel), pixel_count - pixel)
