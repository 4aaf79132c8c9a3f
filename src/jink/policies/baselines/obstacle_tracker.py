"""Detects round obstacles in a laser scan, and estimates their velocities from consecutive scans.

Positions and velocities are in the axes of the current body frame. Velocities are relative to the ground.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jink.backends import ops
from jink.core.arrays import Tensor

TRACK_COUNT = 16
ABSENT_M = 1_000.0
"""The x coordinate of an unused element of an array of obstacles."""

_MIN_CONCAVITY_M = 0.04  # over three standard deviations of the range noise's second difference
_MAX_RADIUS_M = 0.8
_MAX_SPEED_M_S = 2.5
_POSITION_ERROR_M = 0.15
_MAX_UNSEEN_S = 0.6
_MIN_DETERMINANT_M2 = 1e-6


class Points(NamedTuple):
    """[vehicles, points] each."""

    x_m: Tensor
    y_m: Tensor


class EgoMotion(NamedTuple):
    """[vehicles] each: the current pose in the previous body frame."""

    x_m: Tensor
    y_m: Tensor
    turn_rad: Tensor


class Discs(NamedTuple):
    """[vehicles, `TRACK_COUNT`] each: circles that are fitted to one scan."""

    surface: Points
    """The middle one of the circle's returns."""
    normal_x: Tensor
    """With `normal_y`, the unit vector from `surface` to the center."""
    normal_y: Tensor
    radius_m: Tensor
    is_valid: Tensor


class Tracks(NamedTuple):
    """[vehicles, `TRACK_COUNT`] each."""

    x_m: Tensor
    y_m: Tensor
    velocity_x_m_s: Tensor
    velocity_y_m_s: Tensor
    radius_m: Tensor
    detection_count: Tensor
    """0 for an unused element."""
    unseen_s: Tensor


def detect_discs(xp: Any, ranges_m: Tensor, points: Points, max_range_m: float) -> Discs:
    """Split a scan into convex segments, and fit a circle to three points of each of the nearest segments.

    Args:
        xp: The array namespace.
        ranges_m: [vehicles, rays], from right to left.
        points: The end of each ray.
        max_range_m: The range of a ray without a return.

    Returns:
        The circles. That of a wall is too large to be valid.
    """
    ray_count = ranges_m.shape[1]
    rays = np.arange(ray_count, dtype=np.int32)
    # The range is concave at a crease between two obstacles, and just behind the edge of an obstacle.
    concavities_m = ranges_m[:, 1:-1] - (ranges_m[:, :-2] + ranges_m[:, 2:]) / 2
    is_boundary = xp.pad(concavities_m > _MIN_CONCAVITY_M, [(0, 0), (1, 1)]) | (ranges_m >= max_range_m)
    first_rays = ops.cumulative_max(is_boundary * (rays + 1))
    last_rays = ray_count - 1 - ops.cumulative_max(is_boundary[:, ::-1] * (rays + 1))[:, ::-1]
    is_middle = (first_rays < rays) & (rays == (first_rays + last_rays) >> 1)
    rows = np.arange(len(ranges_m))[:, None]
    middle_rays = xp.argsort(xp.where(is_middle, ranges_m, ABSENT_M), axis=1)[:, :TRACK_COUNT]
    surface = Points(*(values[rows, middle_rays] for values in points))

    def find_chord(end_rays: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        indices = rows, xp.clip(end_rays[rows, middle_rays], 0, ray_count - 1)
        x_m = points.x_m[indices] - surface.x_m
        y_m = points.y_m[indices] - surface.y_m
        return x_m, y_m, x_m * x_m + y_m * y_m

    right_x_m, right_y_m, right_m2 = find_chord(first_rays)
    left_x_m, left_y_m, left_m2 = find_chord(last_rays)
    determinants_m2 = 2 * (right_x_m * left_y_m - right_y_m * left_x_m)
    is_convex = determinants_m2 > _MIN_DETERMINANT_M2
    determinants_m2 = xp.maximum(determinants_m2, _MIN_DETERMINANT_M2)
    to_center_x_m = (left_y_m * right_m2 - right_y_m * left_m2) / determinants_m2
    to_center_y_m = (right_x_m * left_m2 - left_x_m * right_m2) / determinants_m2
    radii_m = xp.where(is_convex, xp.hypot(to_center_x_m, to_center_y_m), ABSENT_M)
    is_valid = is_middle[rows, middle_rays] & (radii_m < _MAX_RADIUS_M)
    return Discs(surface, to_center_x_m / radii_m, to_center_y_m / radii_m, radii_m, is_valid)


def predict_tracks(xp: Any, tracks: Tracks, motion: EgoMotion, dt_s: float) -> Tracks:
    """Advance `tracks` by `dt_s` at constant velocity, and express them in the body frame after `motion`."""
    cos = xp.cos(motion.turn_rad)[:, None]
    sin = xp.sin(motion.turn_rad)[:, None]
    x_m = tracks.x_m + dt_s * tracks.velocity_x_m_s - motion.x_m[:, None]
    y_m = tracks.y_m + dt_s * tracks.velocity_y_m_s - motion.y_m[:, None]
    return tracks._replace(
        x_m=cos * x_m + sin * y_m,
        y_m=cos * y_m - sin * x_m,
        velocity_x_m_s=cos * tracks.velocity_x_m_s + sin * tracks.velocity_y_m_s,
        velocity_y_m_s=cos * tracks.velocity_y_m_s - sin * tracks.velocity_x_m_s,
        unseen_s=tracks.unseen_s + dt_s,
    )


def update_tracks(xp: Any, predicted: Tracks, discs: Discs, dt_s: float, filter_time_s: float) -> Tracks:
    """Associate each disc with the nearest track, and keep the nearest `TRACK_COUNT` of the resulting tracks.

    Args:
        xp: The array namespace.
        predicted: The result of `predict_tracks`.
        discs: The detections in the current scan.
        dt_s: The time between scans.
        filter_time_s: The time constant of the low-pass filter of the velocities.

    Returns:
        The tracks of `discs`, and the tracks that have been unseen for less than `_MAX_UNSEEN_S`.
    """
    x_m, y_m = _locate_centers(discs, discs.radius_m)
    offsets_x_m = x_m[:, :, None] - xp.where(predicted.detection_count > 0, predicted.x_m, ABSENT_M)[:, None]
    offsets_y_m = y_m[:, :, None] - predicted.y_m[:, None]
    distances_m2 = offsets_x_m * offsets_x_m + offsets_y_m * offsets_y_m  # [vehicles, discs, tracks]
    is_in_gate = discs.is_valid[:, :, None] & (
        distances_m2 < (_MAX_SPEED_M_S * dt_s + _POSITION_ERROR_M) ** 2
    )
    rows = np.arange(len(x_m))[:, None]
    nearest_indices = xp.argmin(distances_m2, axis=2)
    is_matched = is_in_gate[rows, np.arange(TRACK_COUNT), nearest_indices]
    matches = Tracks(*(values[rows, nearest_indices] for values in predicted))

    # The radius is averaged over all detections, since its noise would move the center along the ray.
    previous_counts = is_matched * matches.detection_count
    radii_m = (previous_counts * matches.radius_m + discs.radius_m) / (previous_counts + 1)
    x_m, y_m = _locate_centers(discs, radii_m)
    gains = xp.maximum(1 / xp.maximum(previous_counts, 1), 1 - math.exp(-dt_s / filter_time_s))
    gains_per_s = gains / matches.unseen_s
    detected = Tracks(
        x_m=x_m,
        y_m=y_m,
        velocity_x_m_s=is_matched * (matches.velocity_x_m_s + gains_per_s * (x_m - matches.x_m)),
        velocity_y_m_s=is_matched * (matches.velocity_y_m_s + gains_per_s * (y_m - matches.y_m)),
        radius_m=radii_m,
        detection_count=discs.is_valid * (previous_counts + 1),
        unseen_s=xp.zeros_like(x_m),
    )
    is_kept = ~is_in_gate.any(axis=1) & (predicted.unseen_s < _MAX_UNSEEN_S)
    unseen = predicted._replace(detection_count=is_kept * predicted.detection_count)
    tracks = Tracks(*(xp.concatenate(pair, axis=1) for pair in zip(detected, unseen, strict=True)))
    is_used = tracks.detection_count > 0
    order = xp.argsort(xp.where(is_used, tracks.x_m**2 + tracks.y_m**2, ABSENT_M**2), axis=1)[:, :TRACK_COUNT]
    return Tracks(*(is_used * xp.stack(tracks))[:, rows, order])


def _locate_centers(discs: Discs, radii_m: Tensor) -> Points:
    return Points(discs.surface.x_m + radii_m * discs.normal_x, discs.surface.y_m + radii_m * discs.normal_y)
