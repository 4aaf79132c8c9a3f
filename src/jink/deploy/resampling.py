"""Resampling of any scanner's scan, by angle through its mount, to the policy's beams and to a polar scan."""

import functools
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Array, Floats, Ints
from jink.deploy.messages import Scan
from jink.deploy.polar_scan import PolarScan
from jink.deploy.transforms import ProjectedFrame
from jink.policies.safety.polar_bins import (
    BEARINGS_DEG,
    DIRECTIONS,
    POLAR_BINS,
    AngularBins,
    find_bin_indices,
    make_beam_bins,
    split_beams,
)
from jink.vehicles.car.config import Car

_MAX_RANGE_M = 1e4  # a longer range is no return
_MIN_RANGE_M = 1e-3
_SAME_POSITION_M = 1e-3


class _BeamLayout(NamedTuple):
    """A scanner's beams, each split into rays that are no wider than a bin."""

    beam_indices: Ints | slice
    directions: Array
    scales: Floats
    """The horizontal length of each unit ray: under 1 for a tilted scanner."""
    bin_indices: Ints


class ResampledScan(NamedTuple):
    """A scan in the forms that the controller uses."""

    beam_ranges_m: Floats
    """The ranges along the policy's beams. NaN is no measurement."""
    polar: PolarScan
    too_close_fraction: float
    """The fraction of raw beams that are -inf, or positive and under `range_min_m`."""


class Resampler:
    """Interprets special range values as in REP 117, and keeps the nearest return in each bin.

    Args:
        car: The car that the policy was trained for.
        nan_is_no_return: Whether NaN means no return, instead of no measurement.
        range_max_is_return: Whether a range equal to `range_max_m` is a return.
    """

    def __init__(self, car: Car, nan_is_no_return: bool = False, range_max_is_return: bool = False) -> None:
        self._car = car
        self._nan_is_no_return = nan_is_no_return
        self._exceeds_range = np.greater if range_max_is_return else np.greater_equal
        self._laser_m = complex(*car.laser_m)
        self._policy_bins = make_beam_bins(car)
        self._body_ranges_m = car.compute_footprint_ranges(np.radians(BEARINGS_DEG))
        self._body_outline_m = self._laser_m + self._body_ranges_m * DIRECTIONS

    def resample_scan(self, scan: Scan, mount: ProjectedFrame) -> ResampledScan:
        """Resample `scan`, which was taken by a scanner at `mount` in the body frame."""
        range_min_m = max(scan.range_min_m, _MIN_RANGE_M)
        is_below_min = scan.ranges_m < range_min_m
        is_no_return = self._exceeds_range(scan.ranges_m, min(scan.range_max_m, _MAX_RANGE_M))
        ranges_m = np.maximum(scan.ranges_m, 0, dtype=float)
        too_close_count = 0
        if np.count_nonzero(is_below_min):
            too_close_count = int(np.count_nonzero(is_below_min & (scan.ranges_m != 0)))
            is_no_return |= is_below_min & (scan.ranges_m > -np.inf)
        if self._nan_is_no_return:
            is_no_return |= np.isnan(ranges_m)
        ranges_m[is_no_return] = np.inf
        polar_ranges_m = bin_by_degree(scan, ranges_m, mount)
        return ResampledScan(
            self._resample_to_policy(scan, np.maximum(ranges_m, range_min_m), mount),
            PolarScan(polar_ranges_m, mount.position_m, polar_ranges_m > self._body_ranges_m),
            too_close_count / len(ranges_m),
        )

    def get_obstacle_points(self, polar: PolarScan) -> Array:
        """Return the body-frame points of `polar`. Ranges that are too close map to the footprint."""
        points_m = polar.get_points(polar.is_finite)
        is_too_close = polar.ranges_m == 0
        if np.count_nonzero(is_too_close):
            points_m[is_too_close[polar.is_finite]] = self._body_outline_m[is_too_close]
        return points_m

    def add_points(self, beam_ranges_m: Floats, points_m: Array) -> Floats:
        """Return `beam_ranges_m` with additional returns at the body-frame `points_m`."""
        return np.fmin(beam_ranges_m, self._bin_points(points_m)) if len(points_m) else beam_ranges_m

    def _resample_to_policy(self, scan: Scan, ranges_m: Floats, mount: ProjectedFrame) -> Floats:
        layout = _get_layout(scan, mount, self._policy_bins)
        ranges_m = ranges_m[layout.beam_indices]
        if abs(mount.position_m - self._laser_m) < _SAME_POSITION_M:
            nearest_m = _reduce_to_nearest(self._policy_bins, layout.bin_indices, ranges_m * layout.scales)
        else:
            has_measurement = ~np.isnan(ranges_m)
            offsets_m = (
                np.minimum(ranges_m[has_measurement], _MAX_RANGE_M) * layout.directions[has_measurement]
            )
            nearest_m = self._bin_points(offsets_m + mount.position_m)
        return np.minimum(nearest_m, self._car.range_m)

    def _bin_points(self, points_m: Array) -> Floats:
        offsets_m = points_m - self._laser_m
        bins = self._policy_bins
        return _reduce_to_nearest(bins, find_bin_indices(bins, offsets_m), np.abs(offsets_m))


def bin_by_degree(scan: Scan, ranges_m: Floats, mount: ProjectedFrame) -> Floats:
    """Return the minimum of `ranges_m`, one value per beam of `scan`, in each bin of a `PolarScan`."""
    layout = _get_layout(scan, mount, POLAR_BINS)
    return _reduce_to_nearest(POLAR_BINS, layout.bin_indices, ranges_m[layout.beam_indices] * layout.scales)


def _reduce_to_nearest(bins: AngularBins, indices: Ints, ranges_m: Floats) -> Floats:
    """Return the minimum range in each bin, or NaN for a bin with no measurement."""
    nearest_m = np.empty(bins.size + 1)
    nearest_m.fill(np.nan)
    np.fmin.at(nearest_m, indices, ranges_m)
    return nearest_m[:-1]


def _get_layout(scan: Scan, mount: ProjectedFrame, bins: AngularBins) -> _BeamLayout:
    return _make_layout(len(scan.ranges_m), scan.angle_min_rad, scan.angle_increment_rad, mount, bins)


@functools.lru_cache(maxsize=32)
def _make_layout(
    beam_count: int, angle_min_rad: float, increment_rad: float, mount: ProjectedFrame, bins: AngularBins
) -> _BeamLayout:
    beam_indices, angles_rad = split_beams(beam_count, angle_min_rad, increment_rad, bins)
    directions = mount.x_axis * np.cos(angles_rad) + mount.y_axis * np.sin(angles_rad)
    scales = np.maximum(np.abs(directions), _MIN_RANGE_M)
    is_split = len(beam_indices) > beam_count
    return _BeamLayout(
        beam_indices if is_split else slice(None), directions, scales, find_bin_indices(bins, directions)
    )
