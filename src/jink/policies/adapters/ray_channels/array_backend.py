"""The ray channels as dense array operations, for NumPy and for JAX. Axis 1 is the ray."""

from typing import Any

import numpy as np

from jink.core.arrays import Tensor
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


def compute_channels(
    xp: Any, parameters: ChannelParameters, state: Tensor, ranges_m: Tensor, features: Tensor, inputs: Tensor
) -> tuple[Tensor, Tensor]:
    """Update the tracker, and replace the proximity of each ray by all of its channels.

    Args:
        xp: The array namespace.
        parameters: The constants of the car and its rays.
        state: [vehicles, size] in the layout of `make_tracker_spec`, or [vehicles, 0] without tracking.
        ranges_m: [vehicles, rays].
        features: [vehicles, k], which starts with the proximities of the rays.
        inputs: [vehicles, 6]: the fields of `MotionSample`, and the x and y of the unit vector to the goal.

    Returns:
        The new state, and the channels of one ray after another, followed by the other features.
    """
    vehicle_count, ray_count = ranges_m.shape
    cos = parameters.cos
    sin = parameters.sin
    *sample, goal_x, goal_y = (inputs[:, column, None] for column in range(inputs.shape[1]))
    hit_ranges_m = xp.where(ranges_m < parameters.max_range_m, ranges_m, 0.0)  # the origin is in no path
    distances_m = compute_path_distance(
        parameters, (hit_ranges_m * cos)[:, None], (hit_ranges_m * sin)[:, None], cos[:, None], sin[:, None]
    )
    channels = {
        "proximity": features[:, :ray_count],
        "path_proximity": compute_path_proximity(distances_m.min(axis=2), parameters.max_range_m),
        "goal_alignment": GOAL_ALIGNMENT_SCALE * (goal_x * cos + goal_y * sin),
    }
    spec = PATH_CHANNELS
    if parameters.tracks_obstacles:
        spec = MOTION_CHANNELS
        state, tracks = _update_tracks(xp, parameters, state, ranges_m, MotionSample(*sample))
        channels |= _compute_motion_channels(xp, parameters, tracks, ranges_m)
    ray_features = spec.pack(xp, channels).reshape(vehicle_count, -1)
    return state, xp.concatenate([ray_features, features[:, ray_count:]], axis=1)


def _find_segments(xp: Any, parameters: ChannelParameters, ranges_m: Tensor) -> tuple[Segment, Tensor]:
    """Return the segment of each ray, and whether the ray is the first of its segment."""
    ray_count = ranges_m.shape[1]
    is_boundary = tracking.is_segment_boundary(ranges_m[:, :-1], ranges_m[:, 1:], parameters.max_range_m)
    boundaries_before = np.triu(np.ones((ray_count - 1, ray_count), np.float32), 1)
    segment_indices = is_boundary.astype(xp.float32) @ boundaries_before
    is_member = segment_indices[:, :, None] == segment_indices[:, None, :]

    def sum_segments(values: Tensor) -> Tensor:
        return xp.where(is_member, values[..., None, :], np.float32(0)).sum(axis=2)

    nearest_m = xp.where(is_member, ranges_m[:, None], np.float32(np.inf)).min(axis=2)
    weights = tracking.compute_bearing_weight(ranges_m, nearest_m)
    bearings_rad = sum_segments(weights * parameters.bearings_rad) / sum_segments(weights)
    ray_counts = sum_segments(np.ones(ray_count, np.float32))
    ones = xp.ones_like(ranges_m[:, :1])
    is_first = segment_indices != xp.hstack([-ones, segment_indices[:, :-1]])
    is_last = segment_indices != xp.hstack([segment_indices[:, 1:], -ones])
    is_occluded = (is_first & (xp.hstack([-ones, ranges_m[:, :-1]]) < ranges_m)) | (
        is_last & (xp.hstack([ranges_m[:, 1:], -ones]) < ranges_m)
    )
    segments = Segment(
        cos=xp.cos(bearings_rad),
        sin=xp.sin(bearings_rad),
        nearest_range_m=nearest_m,
        radius_m=tracking.compute_radius(ray_counts, parameters.ray_spacing_rad, nearest_m),
        is_occluded=sum_segments(is_occluded.astype(xp.float32)) > 0,
        is_at_scan_end=(segment_indices == 0) | (segment_indices == segment_indices[:, -1:]),
    )
    return segments, is_first


def _select_nearest(xp: Any, tracks: Track, distances: Tensor, max_distance: float) -> Track:
    """Return [vehicles, k]: the `tracks` with the least `distances` [vehicles, k, tracks], or zeros."""
    is_nearest = distances.argmin(axis=2)[:, :, None] == np.arange(distances.shape[2], dtype=np.int32)
    is_selected = is_nearest & (distances < max_distance)
    return Track._make(xp.where(is_selected, values[:, None], 0.0).sum(axis=2) for values in tracks)


def _update_tracks(
    xp: Any,
    parameters: ChannelParameters,
    state: Tensor,
    ranges_m: Tensor,
    sample: MotionSample,
) -> tuple[Tensor, Track]:
    """Return the new state, and the track of each ray's segment, then the coasting track, or zeros."""
    spec = make_tracker_spec(ranges_m.shape[1])
    fields = spec.unpack(state)
    previous_sample = MotionSample(*fields["previous_sample"].T[..., None])
    motion = tracking.compute_ego_motion(previous_sample, sample, parameters.dt_s, parameters.laser_m)
    stored_tracks = Track._make(fields[f"track_{name}"] for name in Track._fields)
    predictions = tracking.predict_track(stored_tracks, motion, parameters.dt_s)
    max_range_m = parameters.max_range_m
    segments, is_first = _find_segments(xp, parameters, ranges_m)

    candidates = Track._make(values[:, None] for values in predictions)
    dx_m, dy_m = tracking.compute_innovation(
        candidates, Segment._make(field[..., None] for field in segments)
    )
    squared_distances = xp.where(candidates.scan_count > 0, dx_m * dx_m + dy_m * dy_m, np.inf)
    nearest = _select_nearest(xp, predictions, squared_distances, tracking.MAX_ASSOCIATION_DISTANCE_M**2)
    tracks = tracking.correct_track(nearest, segments, nearest.scan_count > 0, parameters.dt_s)
    is_trackable = tracking.is_trackable(segments.nearest_range_m, segments.radius_m, max_range_m)
    distances_m = tracking.compute_coasting_distance(candidates, parameters.scan_end_cos, max_range_m)
    coasting = _select_nearest(xp, predictions, distances_m, max_range_m)

    def append_coasting(mask: Tensor) -> Track:
        pairs = zip(tracks, coasting, strict=True)
        return Track._make(xp.hstack([xp.where(mask, values, 0.0), last]) for values, last in pairs)

    fields = {
        f"track_{name}": values for name, values in append_coasting(is_trackable & is_first)._asdict().items()
    }
    fields |= {"previous_sample": xp.concatenate(sample, axis=1)}
    return spec.pack(xp, fields), append_coasting(is_trackable)


def _compute_motion_channels(
    xp: Any, parameters: ChannelParameters, tracks: Track, ranges_m: Tensor
) -> dict[str, Tensor]:
    cos = parameters.cos
    sin = parameters.sin
    ray_tracks = Track._make(values[:, :-1] for values in tracks)
    closing, crossing = project_velocity(ray_tracks, cos, sin, ranges_m / parameters.max_range_m)
    channels = {"closing_speed": closing, "crossing_speed": crossing}
    obstacles = Track._make(values[:, None] for values in tracks)
    is_large = obstacles.radius_m > parameters.min_obstacle_radius_m
    for name, fraction in (("fast_approach", 1.0), ("slow_approach", SLOW_SPEED_FRACTION)):
        speed_m_s = fraction * parameters.top_speed_m_s
        approaches = compute_approach(
            obstacles, parameters.bounding_radius_m, speed_m_s * cos[:, None], speed_m_s * sin[:, None]
        )
        channels[name] = xp.where(is_large, approaches, 0.0).max(axis=2)
    return channels
