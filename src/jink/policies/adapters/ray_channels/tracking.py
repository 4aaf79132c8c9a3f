"""The equations that estimate the velocities of obstacles from a car's scans and odometry.

A scan is split into segments at range discontinuities. A circle is fitted to each compact segment, and an
alpha-beta filter follows its center from scan to scan. The nearest track out of view coasts.
Positions are in the laser's frame, and velocities are relative to the ground, on the axes of that frame.
"""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation
from jink.geometry.rotations import rotate_2d
from jink.policies.adapters.ego_motion import MotionSample, estimate_motion

MAX_ASSOCIATION_DISTANCE_M = 0.5  # from a predicted center to a measured one
_MAX_RADIUS_M = 0.8  # a wider segment is a wall, which does not move
_RANGE_JUMP_M = 0.3
_RANGE_JUMP_PER_M = 0.05
_EDGE_OVERLAP_RAYS = 0.6  # min-pooling widens a segment by this much, on average
_MAX_HALF_ANGLE_RAD = 1.2
_FILTER_WINDOW_S = 0.5
_MIN_FILTER_WINDOW_SCANS = 3.0
_RADIUS_GAIN = 0.3
_BEARING_DEPTH_M = 0.2
_FIRST_VELOCITY_GAIN = 0.6  # a difference of only two positions is noisy


class Segment(NamedTuple):
    """Adjacent rays that end on one obstacle."""

    cos: Real
    sin: Real
    """The direction to the obstacle's center."""
    nearest_range_m: Real
    radius_m: Real
    """That of the circle with the segment's angular width."""
    is_occluded: Condition
    """Whether a nearer obstacle, or the end of the scan, may hide a part."""
    is_at_scan_end: Condition


class Track(NamedTuple):
    x_m: Real
    y_m: Real
    velocity_x_m_s: Real
    velocity_y_m_s: Real
    radius_m: Real
    scan_count: Real
    """The number of consecutive scans with this obstacle, up to the filter's window; 0 for no track."""


class EgoMotion(NamedTuple):
    """The map from the laser's previous frame to its current frame: a rotation, and then a translation."""

    cos: Real
    sin: Real
    x_m: Real
    y_m: Real


@equation
def is_segment_boundary(range_m: Real, next_range_m: Real, max_range_m: Real) -> Condition:
    """Return whether two adjacent rays end on different obstacles, or either has no return."""
    near_m = ops.minimum(range_m, next_range_m)
    far_m = ops.maximum(range_m, next_range_m)
    return (far_m - near_m > _RANGE_JUMP_M + _RANGE_JUMP_PER_M * near_m) | (far_m >= max_range_m)


@equation
def compute_bearing_weight(range_m: Real, nearest_range_m: Real) -> Real:
    """Return a ray's weight in its segment's mean bearing, which thereby resolves a fraction of a ray."""
    return ops.maximum(nearest_range_m + _BEARING_DEPTH_M - range_m, 0.0)


@equation
def compute_radius(ray_count: Real, ray_spacing_rad: float, nearest_range_m: Real) -> Real:
    """Return the radius of the circle that spans `ray_count` rays at `nearest_range_m`."""
    half_angle_rad = ops.minimum((ray_count - _EDGE_OVERLAP_RAYS) * ray_spacing_rad / 2, _MAX_HALF_ANGLE_RAD)
    sin = ops.sin(half_angle_rad)
    return nearest_range_m * sin / (1 - sin)


@equation
def is_trackable(nearest_range_m: Real, radius_m: Real, max_range_m: Real) -> Condition:
    """Return whether a segment has returns, and is compact enough to be a moving obstacle."""
    return (nearest_range_m < max_range_m) & (radius_m < _MAX_RADIUS_M)


@equation
def compute_innovation(prediction: Track, segment: Segment) -> tuple[Real, Real]:
    """Return the vector in meters from the predicted center to the measured one.

    The measurement uses the track's radius, since that of a single segment is noisy.
    """
    distance_m = segment.nearest_range_m + prediction.radius_m
    return distance_m * segment.cos - prediction.x_m, distance_m * segment.sin - prediction.y_m


@equation
def compute_coasting_distance(prediction: Track, scan_end_cos: float, max_range_m: float) -> Real:
    """Return the distance to a track that is outside the field of view, and otherwise `max_range_m`."""
    distance_m = ops.sqrt(prediction.x_m * prediction.x_m + prediction.y_m * prediction.y_m)
    is_unobserved = (prediction.scan_count > 1) & (prediction.x_m < scan_end_cos * distance_m)
    return ops.where(is_unobserved, distance_m, max_range_m)


@equation
def compute_ego_motion(
    previous: MotionSample, current: MotionSample, dt_s: float, laser_m: tuple[float, float]
) -> EgoMotion:
    """Return the motion between two samples, of a laser at `laser_m` in the body frame."""
    distance_m, turn_rad = estimate_motion(previous, current, dt_s)
    half_step_m = distance_m / 2
    cos = ops.cos(-turn_rad)
    sin = ops.sin(-turn_rad)
    x_m, y_m = rotate_2d(laser_m[0] - half_step_m, laser_m[1], cos, sin)
    return EgoMotion(cos, sin, x_m - half_step_m - laser_m[0], y_m - laser_m[1])


@equation
def predict_track(track: Track, motion: EgoMotion, dt_s: float) -> Track:
    """Advance `track` by `dt_s` at constant velocity, into the laser's current frame."""
    x_m, y_m = rotate_2d(track.x_m, track.y_m, motion.cos, motion.sin)
    vx_m_s, vy_m_s = rotate_2d(track.velocity_x_m_s, track.velocity_y_m_s, motion.cos, motion.sin)
    next_x_m = x_m + motion.x_m + vx_m_s * dt_s
    next_y_m = y_m + motion.y_m + vy_m_s * dt_s
    return Track(next_x_m, next_y_m, vx_m_s, vy_m_s, track.radius_m, track.scan_count)


@equation
def correct_track(prediction: Track, segment: Segment, is_associated: Condition, dt_s: float) -> Track:
    """Correct `prediction` by `segment` with the least-squares gains of its age, or start a track at rest."""
    count = ops.clip(prediction.scan_count + 1, 2.0, max(_FILTER_WINDOW_S / dt_s, _MIN_FILTER_WINDOW_SCANS))
    position_gain = 2 * (2 * count - 1) / (count * (count + 1))
    velocity_gain = ops.where(count > 2, 6 / (count * (count + 1)), _FIRST_VELOCITY_GAIN) / dt_s
    error_x_m, error_y_m = compute_innovation(prediction, segment)
    range_error_m = error_x_m * segment.cos + error_y_m * segment.sin
    # At an end of the scan, the bearing of a segment is not that of its obstacle.
    error_x_m = ops.where(segment.is_at_scan_end, range_error_m * segment.cos, error_x_m)
    error_y_m = ops.where(segment.is_at_scan_end, range_error_m * segment.sin, error_y_m)
    growth_m = _RADIUS_GAIN * (segment.radius_m - prediction.radius_m)
    growth_m = ops.where(segment.is_occluded, ops.maximum(growth_m, 0.0), growth_m)
    x_m = prediction.x_m + position_gain * error_x_m + growth_m * segment.cos
    y_m = prediction.y_m + position_gain * error_y_m + growth_m * segment.sin
    distance_m = segment.nearest_range_m + segment.radius_m
    return Track(
        ops.where(is_associated, x_m, distance_m * segment.cos),
        ops.where(is_associated, y_m, distance_m * segment.sin),
        ops.where(is_associated, prediction.velocity_x_m_s + velocity_gain * error_x_m, 0.0),
        ops.where(is_associated, prediction.velocity_y_m_s + velocity_gain * error_y_m, 0.0),
        ops.where(is_associated, prediction.radius_m + growth_m, segment.radius_m),
        ops.where(is_associated, count, 1.0),
    )
