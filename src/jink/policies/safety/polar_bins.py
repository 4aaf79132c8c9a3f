"""Angular bins about a scanner. The safety filter reads a scan as the nearest range in each degree."""

import math
from typing import NamedTuple

import numpy as np

from jink.backends.ops import Condition, Real, equation
from jink.core.arrays import Floats, Ints
from jink.policies.safety.motion import Point
from jink.vehicles.car.config import Car

BIN_COUNT = 360
FORWARD_BIN = BIN_COUNT // 2
BIN_WIDTH_RAD = math.tau / BIN_COUNT
BINS = np.arange(BIN_COUNT)
BEARINGS_DEG = BINS - FORWARD_BIN
DIRECTIONS = np.exp(1j * np.radians(BEARINGS_DEG))
MIN_UNOBSERVED_SECTOR_DEG = 15
"""A narrower run of NaN, such as dropout or a masked strut, counts as observed."""

_EDGE_OFFSET = 2e-3  # of a bin's width, so that rounding does not decide the bin of a beam on an edge


class AngularBins(NamedTuple):
    """Equal angular bins in the body frame, counterclockwise."""

    first_center_rad: float
    width_rad: float
    size: int


POLAR_BINS = AngularBins(-math.pi, BIN_WIDTH_RAD, BIN_COUNT)


def make_beam_bins(car: Car) -> AngularBins:
    """Return one bin for each beam of the scan that a policy of `car` observes."""
    beam_width_rad = math.radians(car.fov_deg) / max(car.beams - 1, 1)
    return AngularBins(float(car.bearings_rad[0]), beam_width_rad, car.beams)


@equation
def find_bin_indices(bins: AngularBins, offsets_m: Point) -> Real:
    """Return the bin of each direction, or `bins.size` for a direction outside all bins."""
    first_edge_rad = bins.first_center_rad - bins.width_rad * (0.5 + _EDGE_OFFSET)
    indices = (np.arctan2(offsets_m.imag, offsets_m.real) - first_edge_rad) % math.tau / bins.width_rad
    return np.minimum(np.intp(indices), bins.size)


def split_beams(
    beam_count: int, angle_min_rad: float, increment_rad: float, bins: AngularBins
) -> tuple[Ints, Floats]:
    """Split a scanner's beams into rays no wider than a bin, and return each ray's beam and its angle."""
    rays_per_beam = math.ceil(abs(increment_rad) / bins.width_rad - _EDGE_OFFSET) or 1
    ray_indices = np.arange(beam_count * rays_per_beam)
    angles_rad = angle_min_rad + increment_rad * ((ray_indices + 0.5) / rays_per_beam - 0.5)
    return ray_indices // rays_per_beam, angles_rad


@equation
def get_adjacent_ranges(ranges_m: Floats, bin_index: Real, distance: int) -> tuple[Real, Real]:
    """Return the ranges `distance` bins to the right and to the left. Negative indices wrap around."""
    return ranges_m[bin_index - distance], ranges_m[bin_index + (distance - BIN_COUNT)]


@equation
def has_nearer_range(ranges_m: Floats, bin_index: Real, limit_m: Real) -> Condition:
    """Return whether a bin, or one of its two neighbors, has a range under `limit_m`."""
    right_m, left_m = get_adjacent_ranges(ranges_m, bin_index, 1)
    return (ranges_m[bin_index] < limit_m) | (right_m < limit_m) | (left_m < limit_m)


@equation
def has_farther_range(ranges_m: Floats, bin_index: Real, limit_m: Real) -> Condition:
    """Return whether a bin, or one of its two neighbors, has a range of at least `limit_m`."""
    right_m, left_m = get_adjacent_ranges(ranges_m, bin_index, 1)
    return (ranges_m[bin_index] >= limit_m) | (right_m >= limit_m) | (left_m >= limit_m)


@equation
def compute_half_view(ranges_m: Floats) -> int:
    """Return the angle in degrees from the forward axis to the nearest unobserved sector, at most 180."""
    for sample_deg in range(0, FORWARD_BIN + 1, MIN_UNOBSERVED_SECTOR_DEG):  # every sector contains one
        edge_deg = min(
            _find_sector_edge(ranges_m, sample_deg, 1), _find_sector_edge(ranges_m, sample_deg, -1)
        )
        if edge_deg <= sample_deg:
            return max(0, edge_deg - 1)
    return FORWARD_BIN


@equation
def _find_sector_edge(ranges_m: Floats, sample_deg: int, side: int) -> int:
    """Return the angle at which the unobserved sector at `side * sample_deg` starts, or `BIN_COUNT`."""
    inner_count = _count_unobserved_bins(ranges_m, FORWARD_BIN + side * sample_deg, -side)
    if not inner_count:
        return BIN_COUNT
    outer_count = _count_unobserved_bins(ranges_m, FORWARD_BIN + side * (sample_deg + 1), side)
    is_wide = inner_count + outer_count >= MIN_UNOBSERVED_SECTOR_DEG
    return sample_deg + 1 - inner_count if is_wide else BIN_COUNT


@equation
def _count_unobserved_bins(ranges_m: Floats, first_bin: int, step: int) -> int:
    """Return the length of the run of NaN from `first_bin`, up to `MIN_UNOBSERVED_SECTOR_DEG`."""
    for offset in range(MIN_UNOBSERVED_SECTOR_DEG):
        if not math.isnan(ranges_m[(first_bin + step * offset) % BIN_COUNT]):
            return offset
    return MIN_UNOBSERVED_SECTOR_DEG
