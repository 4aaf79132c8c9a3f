"""A scan in the form that the health monitor and the safety filter share: the nearest range per degree."""

from functools import cached_property

import numpy as np

from jink.core.arrays import Array, Bools, Floats, Ints
from jink.policies.safety.polar_bins import DIRECTIONS, compute_half_view
from jink.policies.safety.traversal import find_polar_bin


class PolarScan:
    """Ranges about the scanner's position, by bearing in the body frame. Bin k is at k - 180 degrees.

    Args:
        ranges_m: [BIN_COUNT]. NaN is unobserved, +inf is no return, and 0 is too close to measure.
        origin_m: The scanner's position in the body frame.
        is_external: [BIN_COUNT]. Whether a bin's range extends beyond the robot's footprint.
    """

    def __init__(self, ranges_m: Floats, origin_m: complex, is_external: Bools) -> None:
        self.ranges_m = ranges_m
        self.origin_m = origin_m
        self.is_finite = ranges_m < np.inf
        self.has_return = is_external & self.is_finite
        self.is_external = is_external
        self.is_unobserved = np.isnan(ranges_m)
        self.half_view_deg = compute_half_view(ranges_m)

    def get_points(self, mask: Bools) -> Array:
        """Return the body-frame points of the bins in `mask`, whose ranges must be finite."""
        return self.ranges_m[mask] * DIRECTIONS[mask] + self.origin_m

    def locate_points(self, points_m: Array) -> tuple[Ints, Floats]:
        """Return the bin and the range of each body-frame point."""
        offsets_m = points_m - self.origin_m
        return find_polar_bin(offsets_m), np.abs(offsets_m)

    @cached_property
    def lower_bounds_m(self) -> Floats:
        """The minimum over each bin and its two neighbors, ignoring NaN."""
        return np.fmin(np.fmin(self._padded_m[:-2], self._padded_m[2:]), self.ranges_m)

    @cached_property
    def upper_bounds_m(self) -> Floats:
        """The maximum over each bin and its two neighbors, ignoring NaN."""
        return np.fmax(np.fmax(self._padded_m[:-2], self._padded_m[2:]), self.ranges_m)

    @cached_property
    def _padded_m(self) -> Floats:
        return np.concatenate((self.ranges_m[-1:], self.ranges_m, self.ranges_m[:1]))
