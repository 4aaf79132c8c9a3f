"""Statistics of a scanner, measured from its scans, and its compatibility with a policy."""

import cmath
import math
from collections import Counter, deque
from typing import Any

import numpy as np

from jink.core.arrays import Bools, Floats
from jink.deploy.messages import Scan
from jink.deploy.resampling import bin_by_degree
from jink.deploy.transforms import ProjectedFrame
from jink.policies.adapters.scan_downsampling import ScanDownsampler
from jink.policies.safety.polar_bins import FORWARD_BIN, compute_half_view
from jink.vehicles.car.config import Car

_MAX_PERIOD_RATIO = 1.1  # of the scan period to the policy's control period
_VIEW_TOLERANCE_DEG = 3.0
_MIN_RANGE_RATIO = 0.95  # of the scanner's range to the policy's
_MAX_TRAINING_RANGE_M = 200
_MAX_FARTHEST_FRACTION = 0.02  # of the beams; if more of them equal range_max, the driver clips to it
_MIN_NOISY_FRACTION = 0.2  # of the ranges; a simulator may publish each scan several times
_NOISE_DIFFERENCE_ORDER = 4  # cancels the shape of smooth surfaces; its median is 5.6 standard deviations
_NOISE_DIFFERENCES_M = (0.003, 0.3)
_MIN_NOISE_SAMPLE_COUNT = 30
_PERIOD_SAMPLE_COUNT = 1_000
_REPORTED_COUNTS = ("readings", "zeros", "infinite", "nan", "below", "above")


class ScanStatistics:
    """Accumulates the geometry, rate and range value counts of one scanner.

    Args:
        nan_is_no_return: Whether NaN means no return. Otherwise a sector that is always NaN is masked.
    """

    first_scan: Scan
    _previous_ranges_m: Floats
    _is_always_nan: Bools
    """Per beam of the first scan."""

    def __init__(self, nan_is_no_return: bool = False) -> None:
        self._nan_is_no_return = nan_is_no_return
        self.scan_count = 0
        self.range_max_m = 0.0
        """The largest `range_max_m` of any scan."""
        self._farthest_return_m = 0.0
        self._adaptive_scan_count = 0
        self._counts: Counter[str] = Counter()
        self._first_received_s = 0.0
        self._times_s: deque[tuple[float, float]] = deque(maxlen=_PERIOD_SAMPLE_COUNT)

    def add_scan(self, scan: Scan, received_s: float) -> None:
        """Update the statistics with `scan`, received at `received_s`."""
        ranges_m = scan.ranges_m
        is_nan = np.isnan(ranges_m)
        if not self.scan_count:
            self.first_scan = scan
            self._first_received_s = received_s
            self._is_always_nan = np.full(len(ranges_m), not self._nan_is_no_return)
        elif len(ranges_m) == len(self._previous_ranges_m):
            is_comparable = np.isfinite(ranges_m) & np.isfinite(self._previous_ranges_m) & (ranges_m != 0)
            self._counts["compared"] += int(np.count_nonzero(is_comparable))
            self._counts["changed"] += int(
                np.count_nonzero(is_comparable & (ranges_m != self._previous_ranges_m))
            )
        self._previous_ranges_m = ranges_m
        self.scan_count += 1
        self._times_s.append((scan.stamp_ns / 1e9, received_s))
        if np.count_nonzero(self._is_always_nan):
            beam_indices = np.linspace(0, len(ranges_m) - 1, len(self._is_always_nan)).round().astype(np.intp)
            self._is_always_nan &= is_nan[beam_indices]
        is_measurement = np.isfinite(ranges_m) & (ranges_m != 0)
        is_below = is_measurement & (ranges_m < scan.range_min_m)
        is_above = is_measurement & (ranges_m > scan.range_max_m)
        is_return = is_measurement & ~(is_below | is_above)
        is_between_returns = is_return[:-2] & is_return[2:]
        masks = {
            "zeros": ranges_m == 0,
            "infinite": ranges_m == np.inf,
            "nan": is_nan,
            "below": is_below,
            "above": is_above,
            "between_returns": is_between_returns,
            "dropped": is_between_returns & ~is_return[1:-1],
        }
        for name, mask in masks.items():
            self._counts[name] += int(np.count_nonzero(mask))
        self._counts["readings"] += len(ranges_m)
        self._farthest_return_m = float(ranges_m.max(initial=self._farthest_return_m, where=is_return))
        self.range_max_m = max(self.range_max_m, scan.range_max_m)
        farthest_fraction = np.count_nonzero(is_return & (ranges_m == scan.range_max_m)) / len(ranges_m)
        self._adaptive_scan_count += bool(0 < farthest_fraction <= _MAX_FARTHEST_FRACTION)
        self._counts["range_changes"] += scan.range_max_m != self.first_scan.range_max_m

    @property
    def has_adaptive_range(self) -> bool:
        """Whether `range_max_m` follows each scan's farthest return, so that it only bounds the range."""
        return self._counts["range_changes"] > 0 or self._adaptive_scan_count == self.scan_count

    @property
    def has_range_noise(self) -> bool:
        """Whether the ranges are noisy, so that they must change from scan to scan even at rest.

        The scan of a real scanner that is already frozen still shows the noise, from beam to beam.
        """
        if self._counts["changed"] > _MIN_NOISY_FRACTION * self._counts["compared"]:
            return True
        scan = self.first_scan
        is_return = (scan.ranges_m > max(scan.range_min_m, 0)) & (scan.ranges_m < scan.range_max_m)
        differences_m = np.abs(np.diff(np.where(is_return, scan.ranges_m, np.nan), _NOISE_DIFFERENCE_ORDER))
        differences_m = differences_m[~np.isnan(differences_m)]
        min_m, max_m = _NOISE_DIFFERENCES_M
        return len(differences_m) >= _MIN_NOISE_SAMPLE_COUNT and bool(
            min_m < np.median(differences_m) < max_m
        )

    @property
    def period_s(self) -> float:
        """The median scan period on the robot's clock, or by arrival if scans are unstamped."""
        stamp_period_s, arrival_period_s = self._compute_periods()
        return stamp_period_s if stamp_period_s > 0 else arrival_period_s

    @property
    def max_period_s(self) -> float:
        """The longer of the periods by stamp and by arrival: a simulator may be slower than real time."""
        return max(self._compute_periods())

    def _compute_periods(self) -> tuple[float, float]:
        if self.scan_count < 2:
            return 0.0, 0.0
        stamp_period_s, arrival_period_s = np.median(np.diff(self._times_s, axis=0), axis=0)
        return float(stamp_period_s), float(arrival_period_s)

    def compute_view_deg(self, mount: ProjectedFrame) -> float:
        """Return the widest field of view, symmetric about the forward axis, with no masked sector."""
        return min(self._compute_nominal_view_deg(mount), self._compute_unmasked_view_deg(mount))

    def has_masked_view(self, mount: ProjectedFrame) -> bool:
        """Return whether a sector that is always NaN narrows the field of view."""
        return self.compute_view_deg(mount) < self._compute_nominal_view_deg(mount) - _VIEW_TOLERANCE_DEG

    def _compute_nominal_view_deg(self, mount: ProjectedFrame) -> float:
        scan = self.first_scan
        half_span_rad = scan.span_rad / 2
        increment_rad = abs(scan.angle_increment_rad)
        if half_span_rad + increment_rad > math.radians(180 - _VIEW_TOLERANCE_DEG / 2):
            return min(360 - math.degrees(increment_rad), math.degrees(scan.span_rad))
        center_rad = scan.angle_min_rad + math.copysign(half_span_rad, scan.angle_increment_rad)
        heading_rad = cmath.phase(mount.x_axis * math.cos(center_rad) + mount.y_axis * math.sin(center_rad))
        return max(0.0, 2 * math.degrees(half_span_rad - abs(heading_rad)))

    def _compute_unmasked_view_deg(self, mount: ProjectedFrame) -> float:
        if not self._is_always_nan.any():
            return math.inf
        ranges_m = np.where(self._is_always_nan, np.nan, 1.0)
        half_view_deg = compute_half_view(bin_by_degree(self.first_scan, ranges_m, mount))
        return 2.0 * half_view_deg if half_view_deg < FORWARD_BIN else math.inf

    def get_car_settings(self, car: Car, mount: ProjectedFrame) -> dict[str, Any]:
        """Return the settings of `car` that match this scanner. `dt_s` is a multiple of the scan period."""
        view_deg = self.compute_view_deg(mount)
        period_s = self.period_s or car.dt_s
        range_m = self.range_max_m if self.range_max_m < math.inf else self._farthest_return_m or car.range_m
        return {
            "beams": round(math.radians(view_deg) / abs(self.first_scan.angle_increment_rad)) + 1,
            "fov_deg": round(view_deg, 2),
            "range_m": round(min(_MAX_TRAINING_RANGE_M, range_m), 2),
            "dt_s": round(period_s * max(1, round(car.dt_s / period_s)), 3),
            "dropout": round(self._counts["dropped"] / max(1, self._counts["between_returns"]), 4),
        }

    def find_incompatibilities(self, car: Car, required: ScanDownsampler, mount: ProjectedFrame) -> list[str]:
        """Return the reasons why this scanner cannot supply the `required` beams of a policy for `car`."""
        reasons = []
        view_deg = self.compute_view_deg(mount)
        increment_deg = math.degrees(abs(self.first_scan.angle_increment_rad))
        if view_deg + increment_deg < required.fov_deg - _VIEW_TOLERANCE_DEG:
            reasons.append(
                f"it sees {view_deg:.0f}° about the forward axis, "
                f"and the policy needs {required.fov_deg:.0f}°"
            )
        if self.range_max_m < _MIN_RANGE_RATIO * required.max_range_m and not self.has_adaptive_range:
            reasons.append(
                f"it sees {self.range_max_m:.3g} m, and the policy needs {required.max_range_m:.3g} m"
            )
        if self.period_s > _MAX_PERIOD_RATIO * car.dt_s:
            reasons.append(f"it scans every {self.period_s:.3g} s, and the policy needs {car.dt_s:g} s")
        return reasons

    def to_dict(self) -> dict[str, Any]:
        """Return the geometry of the first scan, the maximum range, and counts over all range values."""
        scan = self.first_scan
        duration_s = self._times_s[-1][1] - self._first_received_s
        return {
            "frame": scan.frame,
            "messages": self.scan_count,
            "beams": len(scan.ranges_m),
            "angle_min_rad": scan.angle_min_rad,
            "angle_increment_rad": scan.angle_increment_rad,
            "range_min_m": scan.range_min_m,
            "range_max_m": self.range_max_m if self.range_max_m < math.inf else None,
            "rate_hz": (self.scan_count - 1) / duration_s if duration_s > 0 else None,
        } | {name: self._counts[name] for name in _REPORTED_COUNTS}

    def format_description(self, mount: ProjectedFrame) -> str:
        """Return one line with the beam count, field of view, range, period and mount."""
        scan = self.first_scan
        text = f"{len(scan.ranges_m)} beams over {math.degrees(scan.span_rad):.0f}°"
        if self.has_masked_view(mount):
            text += f" (NaN leaves a view of {self.compute_view_deg(mount):.0f}°)"
        if self.range_max_m < math.inf:
            text += f" and {self.range_max_m:.3g} m" + " or more" * self.has_adaptive_range
        return f"{text}, every {self.period_s:.3g} s, from {mount}"
