"""Downsamples the beams of a laser scan to fewer rays, by min-pooling."""

from typing import Any, NamedTuple, Self

import numpy as np

from jink.backends.ops import uses_compiled_backend
from jink.core.arrays import Floats, Ints, Tensor
from jink.vehicles.car.config import Car, make_beam_bearings

_BEARING_TOLERANCE_RAD = 1e-9


class ScanDownsampler(NamedTuple):
    """Each ray is the minimum of the beams around it, so that thin obstacles are preserved."""

    fov_deg: float
    """The field of view of the rays."""
    bearings_rad: Floats
    footprint_ranges_m: Floats
    """The distance from the laser to the footprint's boundary, along each ray."""
    beam_indices: Ints
    """[k, rays]: the beams of each ray. The last is repeated to fill a column."""
    max_range_m: float
    """The maximum range of the rays."""

    @classmethod
    def from_car(cls, car: Car, ray_count: int, fov_deg: float, max_range_m: float) -> Self:
        """Create the downsampler of a car's laser.

        Args:
            car: The car whose laser and footprint are used.
            ray_count: The number of rays, which are evenly spaced with one at each end of the field of view.
            fov_deg: The field of view of the rays, reduced if necessary to lie within the laser's.
            max_range_m: The maximum range.

        Returns:
            The downsampler.
        """
        interval_count = max(ray_count - 1, 1)
        fov_deg = min(fov_deg, car.fov_deg * interval_count / ray_count)
        ray_bearings_rad = make_beam_bearings(ray_count, fov_deg)
        return cls.from_bearings(car, ray_bearings_rad, fov_deg, fov_deg / interval_count, max_range_m)

    @classmethod
    def from_bearings(
        cls, car: Car, ray_bearings_rad: Floats, fov_deg: float, ray_width_deg: float, max_range_m: float
    ) -> Self:
        """Create a downsampler to rays at any bearings.

        Args:
            car: The car whose laser and footprint are used.
            ray_bearings_rad: The bearings of the rays, in increasing order.
            fov_deg: The field of view of the rays.
            ray_width_deg: The width of the sector whose beams a ray takes, besides the nearest beam.
            max_range_m: The maximum range.

        Returns:
            The downsampler.
        """
        half_width_rad = np.radians(ray_width_deg) / 2 + _BEARING_TOLERANCE_RAD
        beam_bearings_rad = car.bearings_rad
        nearest_beam_indices = np.searchsorted(
            (beam_bearings_rad[1:] + beam_bearings_rad[:-1]) / 2, ray_bearings_rad
        )
        first_beam_indices = np.minimum(
            np.searchsorted(beam_bearings_rad, ray_bearings_rad - half_width_rad), nearest_beam_indices
        )
        last_beam_indices = np.maximum(
            np.searchsorted(beam_bearings_rad, ray_bearings_rad + half_width_rad) - 1, nearest_beam_indices
        )
        return cls(
            fov_deg=fov_deg,
            bearings_rad=ray_bearings_rad,
            footprint_ranges_m=car.compute_footprint_ranges(ray_bearings_rad).astype(np.float32),
            beam_indices=make_index_windows(first_beam_indices, last_beam_indices),
            max_range_m=max_range_m,
        )

    def downsample_scans(self, xp: Any, scans_m: Tensor) -> Tensor:
        """Downsample scans.

        Args:
            xp: The array namespace.
            scans_m: [vehicles, beams], or whole observations, which start with the beams. NaN and +inf mean
                no return, and -inf means contact.

        Returns:
            [vehicles, rays]: ranges from 0 to `max_range_m`.
        """
        if is_simulated_batch(xp, scans_m):
            from jink.policies.adapters.downsampling_kernel import downsample_batch

            if scans_m.shape[1] <= self.beam_indices[-1, -1]:
                raise ValueError(f"scans_m of shape {scans_m.shape} has no beam {self.beam_indices[-1, -1]}")
            ranges_m = np.empty((len(scans_m), len(self.bearings_rad)), np.float32)
            scans_m = np.require(scans_m, np.float32, ["C", "W"])
            downsample_batch(scans_m, self.beam_indices, float(self.max_range_m), ranges_m)
            return ranges_m
        ranges_m = scans_m.T[self.beam_indices]  # with the vehicles last, NumPy compares contiguous rows
        while (row_count := len(ranges_m)) > 1:
            ranges_m = xp.fmin(ranges_m[: (row_count + 1) // 2], ranges_m[row_count // 2 :])
        return xp.clip(xp.fmin(ranges_m[0], self.max_range_m), 0, self.max_range_m).T


def is_simulated_batch(xp: Any, observations: Tensor) -> bool:
    """Return whether to use a car's kernels. A single vehicle, as on a robot, never waits for a compiler."""
    return uses_compiled_backend(xp) and len(observations) > 1


def make_index_windows(first_indices: Ints, last_indices: Ints) -> Ints:
    """Return [k, windows]: the ranges `first_indices` to `last_indices`, padded with `last_indices`."""
    offsets = np.arange(np.max(last_indices - first_indices) + 1)
    return np.minimum(first_indices + offsets[:, None], last_indices)
