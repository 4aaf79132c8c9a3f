"""The ray channels as a kernel, which visits only the returns and the segments. Rays fill its SIMD lanes."""

import math

import numpy as np

from jink.backends.jit import inline, kernel
from jink.backends.simd import SIMD_WIDTH, broadcast, load, load_broadcast, store
from jink.core.arrays import Floats
from jink.policies.adapters.ego_motion import MotionSample
from jink.policies.adapters.ray_channels import tracking
from jink.policies.adapters.ray_channels.equations import (
    GOAL_ALIGNMENT_SCALE,
    MOTION_CHANNELS,
    PATH_CHANNELS,
    SLOW_SPEED_FRACTION,
    ChannelParameters,
    compute_approach,
    compute_path_distance,
    compute_path_proximity,
    make_tracker_spec,
    project_velocity,
)
from jink.policies.adapters.ray_channels.tracking import Segment, Track

_CHANNEL = MOTION_CHANNELS.offsets
_STATE = make_tracker_spec(0).offsets  # only the fields up to the first track field are at these columns
_TRACK_SIZE = len(Track._fields)
_NO_TRACK = Track._make([0.0] * _TRACK_SIZE)


def compute_channels(
    parameters: ChannelParameters, state: Floats, ranges_m: Floats, features: Floats, inputs: Floats
) -> tuple[Floats, Floats]:
    """Return the result of `array_backend.compute_channels`."""
    vehicle_count, ray_count = ranges_m.shape
    channel_count = (MOTION_CHANNELS if parameters.tracks_obstacles else PATH_CHANNELS).size
    padding = (0, -ray_count % SIMD_WIDTH)
    parameters = parameters._replace(cos=np.pad(parameters.cos, padding), sin=np.pad(parameters.sin, padding))
    state = np.array(state, np.float32, order="C")
    outputs = np.empty((vehicle_count, features.shape[1] + (channel_count - 1) * ray_count), np.float32)
    outputs[:, channel_count * ray_count :] = features[:, ray_count:]
    channels = np.empty((channel_count, len(parameters.cos)), np.float32)
    workspace = np.empty((ray_count + 1, _TRACK_SIZE), np.float32)
    ranges_m, features, inputs = (
        np.require(array, np.float32, ["C", "W"]) for array in (ranges_m, features, inputs)
    )
    _write_channels(parameters, state, ranges_m, features, inputs, outputs, channels, workspace)
    return state, outputs


@kernel
def _write_channels(
    parameters: ChannelParameters,
    states: Floats,
    ranges_m: Floats,
    features: Floats,
    inputs: Floats,
    outputs: Floats,
    channels: Floats,
    workspace: Floats,
) -> None:
    """Update `states` and write `outputs`. `channels` [channels, padded rays] is reused for each vehicle."""
    ray_count = ranges_m.shape[1]
    channel_count = len(channels)
    for index in range(len(ranges_m)):
        speed_m_s, yaw_rate_rad_s, goal_x_m, goal_y_m, goal_x, goal_y = inputs[index]
        channels[:] = 0
        _write_path_channels(parameters, ranges_m[index], goal_x, goal_y, channels, workspace)
        if parameters.tracks_obstacles:
            sample = MotionSample(speed_m_s, yaw_rate_rad_s, goal_x_m, goal_y_m)
            count = _predict_tracks(parameters, states[index], sample, workspace)
            _write_motion_channels(parameters, ranges_m[index], workspace[:count], states[index], channels)
        for ray in range(np.uint64(ray_count)):
            channels[_CHANNEL.proximity, ray] = features[index, ray]
        for channel in range(np.uint64(channel_count)):
            for ray in range(np.uint64(ray_count)):
                outputs[index, ray * np.uint64(channel_count) + channel] = channels[channel, ray]


@inline
def _write_path_channels(
    parameters: ChannelParameters,
    ranges_m: Floats,
    goal_x: float,
    goal_y: float,
    channels: Floats,
    points_m: Floats,
) -> None:
    point_count = 0
    for ray in range(len(ranges_m)):
        points_m[point_count, 0] = ranges_m[ray] * parameters.cos[ray]
        points_m[point_count, 1] = ranges_m[ray] * parameters.sin[ray]
        point_count += ranges_m[ray] < parameters.max_range_m
    for ray in range(0, len(ranges_m), SIMD_WIDTH):
        cos = load(parameters.cos, ray)
        sin = load(parameters.sin, ray)
        distance_m = broadcast(parameters.max_range_m)
        for point in range(point_count):
            x_m = load_broadcast(points_m, (point, 0))
            y_m = load_broadcast(points_m, (point, 1))
            distance_m = min(distance_m, compute_path_distance(parameters, x_m, y_m, cos, sin))
        proximity = compute_path_proximity(distance_m, parameters.max_range_m)
        store(channels, (_CHANNEL.path_proximity, ray), proximity, SIMD_WIDTH)
        alignment = GOAL_ALIGNMENT_SCALE * (goal_x * cos + goal_y * sin)
        store(channels, (_CHANNEL.goal_alignment, ray), alignment, SIMD_WIDTH)


@inline
def _predict_tracks(
    parameters: ChannelParameters, state: Floats, sample: MotionSample, predictions: Floats
) -> int:
    """Move the tracks from `state` to the first rows of `predictions`, and return their number."""
    first = _STATE.previous_sample
    previous_sample = MotionSample(state[first], state[first + 1], state[first + 2], state[first + 3])
    motion = tracking.compute_ego_motion(previous_sample, sample, parameters.dt_s, parameters.laser_m)
    slot_count = len(predictions)
    count = 0
    for slot in range(slot_count):
        if state[_STATE.track_x_m + (_TRACK_SIZE - 1) * slot_count + slot] > 0:  # its scan_count
            track = _read_track(state, _STATE.track_x_m + slot, slot_count)
            _write_track(predictions[count], 0, 1, tracking.predict_track(track, motion, parameters.dt_s))
            count += 1
    for column in range(np.uint64(len(state))):
        state[column] = 0
    for field in range(len(sample)):
        state[first + field] = sample[field]
    return count


@inline
def _write_motion_channels(
    parameters: ChannelParameters, ranges_m: Floats, predictions: Floats, state: Floats, channels: Floats
) -> None:
    """Track each segment of the scan, and store the tracks in `state`."""
    ray_count = len(ranges_m)
    max_range_m = parameters.max_range_m
    stop = 0
    while stop < ray_count:
        first = stop
        nearest_m = ranges_m[first]
        stop += 1
        if nearest_m >= max_range_m:
            continue
        while stop < ray_count and not tracking.is_segment_boundary(
            ranges_m[stop - 1], ranges_m[stop], max_range_m
        ):
            nearest_m = min(nearest_m, ranges_m[stop])
            stop += 1
        radius_m = tracking.compute_radius(stop - first, parameters.ray_spacing_rad, nearest_m)
        if not tracking.is_trackable(nearest_m, radius_m, max_range_m):
            continue
        segment = _make_segment(parameters, ranges_m, first, stop, np.float64(nearest_m), radius_m)
        track = _associate_segment(segment, predictions, parameters.dt_s)
        _write_track(state, _STATE.track_x_m + first, ray_count + 1, track)
        _add_approaches(parameters, track, channels)
        for ray in range(first, stop):
            channels[_CHANNEL.closing_speed, ray], channels[_CHANNEL.crossing_speed, ray] = project_velocity(
                track, parameters.cos[ray], parameters.sin[ray], ranges_m[ray] / max_range_m
            )
    coasting = _find_coasting_track(parameters, predictions)
    _write_track(state, _STATE.track_x_m + ray_count, ray_count + 1, coasting)
    _add_approaches(parameters, coasting, channels)


@inline
def _make_segment(
    parameters: ChannelParameters, ranges_m: Floats, first: int, stop: int, nearest_m: float, radius_m: float
) -> Segment:
    weight_sum = 0.0
    bearing_sum_rad = 0.0
    for ray in range(first, stop):
        weight = tracking.compute_bearing_weight(ranges_m[ray], nearest_m)
        weight_sum += weight
        bearing_sum_rad += weight * parameters.bearings_rad[ray]
    bearing_rad = bearing_sum_rad / weight_sum
    is_at_scan_end = first == 0 or stop == len(ranges_m)
    is_occluded = (
        is_at_scan_end or ranges_m[first - 1] < ranges_m[first] or ranges_m[stop] < ranges_m[stop - 1]
    )
    return Segment(
        math.cos(bearing_rad), math.sin(bearing_rad), nearest_m, radius_m, is_occluded, is_at_scan_end
    )


@inline
def _associate_segment(segment: Segment, predictions: Floats, dt_s: float) -> Track:
    """Return the nearest of `predictions`, corrected by `segment`, or a new track if none is near."""
    nearest = _NO_TRACK
    min_squared_distance = tracking.MAX_ASSOCIATION_DISTANCE_M**2
    for row in range(len(predictions)):
        prediction = _read_track(predictions[row], 0, 1)
        dx_m, dy_m = tracking.compute_innovation(prediction, segment)
        if dx_m * dx_m + dy_m * dy_m < min_squared_distance:
            min_squared_distance = dx_m * dx_m + dy_m * dy_m
            nearest = prediction
    return tracking.correct_track(nearest, segment, nearest.scan_count > 0, dt_s)


@inline
def _find_coasting_track(parameters: ChannelParameters, predictions: Floats) -> Track:
    nearest = _NO_TRACK
    min_distance_m = parameters.max_range_m
    for row in range(len(predictions)):
        prediction = _read_track(predictions[row], 0, 1)
        distance_m = tracking.compute_coasting_distance(
            prediction, parameters.scan_end_cos, parameters.max_range_m
        )
        if distance_m < min_distance_m:
            min_distance_m = distance_m
            nearest = prediction
    return nearest


@inline
def _add_approaches(parameters: ChannelParameters, track: Track, channels: Floats) -> None:
    if track.radius_m <= parameters.min_obstacle_radius_m:
        return
    for channel, fraction in ((_CHANNEL.fast_approach, 1.0), (_CHANNEL.slow_approach, SLOW_SPEED_FRACTION)):
        speed_m_s = fraction * parameters.top_speed_m_s
        for ray in range(0, channels.shape[1], SIMD_WIDTH):
            vx_m_s = speed_m_s * load(parameters.cos, ray)
            vy_m_s = speed_m_s * load(parameters.sin, ray)
            approach = compute_approach(track, parameters.bounding_radius_m, vx_m_s, vy_m_s)
            store(channels, (channel, ray), max(load(channels, (channel, ray)), approach), SIMD_WIDTH)


@inline
def _read_track(row: Floats, column: int, stride: int) -> Track:
    return Track(
        np.float64(row[column]),
        np.float64(row[column + stride]),
        np.float64(row[column + 2 * stride]),
        np.float64(row[column + 3 * stride]),
        np.float64(row[column + 4 * stride]),
        np.float64(row[column + 5 * stride]),
    )


@inline
def _write_track(row: Floats, column: int, stride: int, track: Track) -> None:
    for field in range(_TRACK_SIZE):
        row[column + field * stride] = track[field]
