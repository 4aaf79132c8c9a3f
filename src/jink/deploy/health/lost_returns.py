"""Detects a scanner that stops reporting obstacles that must still be there."""

from collections import deque
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Array, Bools, Floats, Ints
from jink.deploy.health.keyframe import Keyframe
from jink.deploy.health.scan_matching import compute_residuals
from jink.policies.safety.obstacle_memory import NO_APPROACH_RANGE_M
from jink.policies.safety.polar_bins import BEARINGS_DEG, BIN_COUNT, FORWARD_BIN

_WIDE_SECTOR_DEG = 31
_MIN_WIDE_LOSS = 20  # landmarks within empty wide sectors
_MIN_TOTAL_LOSS = 3  # landmarks, if no return is left at all
_MIN_OBSTACLE_LOSS = 5  # landmarks near and ahead
_OBSTACLE_RANGE_M = 2.0
_IS_AHEAD = (
    np.abs(BEARINGS_DEG) <= 28
)  # all of this must be empty: a real scanner loses parts of dark objects
_VIEW_EDGE_DEG = 30  # an object this close to the edge of the view may have left it
_MAX_SMALL_LOSS_GAP_S = 0.5  # after a longer gap between scans, a small object may have left
_MIN_NEW_FRACTION = 0.4  # of the lost landmarks; this many new returns mean that something moved
_NEW_RETURN_MARGIN_M = 0.1
_MIN_MOVED_M = 0.04
_MAX_MOVED_M = 0.6  # from a person's former surface to the new one
_MIN_MOVED_COUNT = 3
_RECOVERY_SECTOR_DEG = 11
_MIN_RECOVERED_FRACTION = 0.5
_TELEPORT_WINDOW_S = 0.5
_NEAR_RANGE_M = 0.5  # losses this close add up over scans; farther returns may fade gradually
_HIDDEN_MEMORY_S = 2.0  # after this time, an object may have left the blind zone unobserved


class _Loss(NamedTuple):
    time_s: float
    sector: Bools
    landmark_count: int


class LostReturnsCheck:
    """Compares each scan with the returns that the previous scan and the motion predict."""

    def __init__(self) -> None:
        self._previous: Keyframe | None = None
        self._loss: _Loss | None = None
        self._hidden: deque[tuple[float, Array]] = deque()
        """The time and the odometry-frame points of returns that vanished near the scanner."""

    def reset(self) -> None:
        """Discard the prediction after a pose discontinuity, and any loss within `_TELEPORT_WINDOW_S`."""
        if self._loss and self._previous and self._previous.time_s < self._loss.time_s + _TELEPORT_WINDOW_S:
            self._loss = None
        self._previous = None
        self._hidden.clear()

    def has_fault(self, current: Keyframe, blind_radius_m: float) -> bool:
        """Return whether returns have been lost and have not recovered.

        Args:
            current: The new scan.
            blind_radius_m: The range under which an obstacle may give no return.
        """
        if self._loss:
            recovered_count = np.count_nonzero(current.scan.has_return & self._loss.sector)
            if recovered_count >= _MIN_RECOVERED_FRACTION * self._loss.landmark_count:
                self._loss = None
        elif self._previous:
            self._loss = self._find_loss(self._previous, current, blind_radius_m)
        self._previous = current
        return self._loss is not None

    def _find_loss(self, previous: Keyframe, current: Keyframe, blind_radius_m: float) -> _Loss | None:
        """Find missing landmarks of the previous scan, and near landmarks that were lost earlier."""
        scan = current.scan
        is_empty = ~(scan.is_finite | (scan.is_unobserved & previous.scan.is_unobserved))
        if b"\1" * _WIDE_SECTOR_DEG not in is_empty.tobytes() * 2:  # twice, for a sector across 180°
            self._hidden.clear()
            return None
        while self._hidden and self._hidden[0][0] < current.time_s - _HIDDEN_MEMORY_S:
            self._hidden.popleft()
        points_m = previous.predict_landmarks(current)
        landmark_count = len(points_m)
        if self._hidden:
            hidden_m = current.pose.to_child(np.concatenate([points for _, points in self._hidden]))
            points_m = np.concatenate((points_m, hidden_m))
        bins, ranges_m = scan.locate_points(points_m)
        is_missing = is_empty[bins] & (ranges_m < current.reliable_range_m)
        if np.count_nonzero(is_missing) < _MIN_TOTAL_LOSS:
            return None
        is_missing[is_missing] = ~_is_beside_moved_returns(previous, current, points_m[is_missing])
        is_lost = is_missing & (ranges_m > blind_radius_m)
        # A dead sector stays in the same bins. A moving object empties bins that had a return.
        has_entered_empty_bin = (ranges_m <= _NEAR_RANGE_M) & ~previous.scan.is_finite[bins]
        is_hidden = is_missing & (has_entered_empty_bin | (ranges_m <= NO_APPROACH_RANGE_M))
        is_hidden[landmark_count:] = False
        if np.count_nonzero(is_hidden):
            self._hidden.append((current.time_s, current.pose.to_parent(points_m[is_hidden])))
        if np.count_nonzero(is_lost) < _MIN_TOTAL_LOSS:
            return None
        return _confirm_loss(previous, current, is_empty, bins[is_lost], ranges_m[is_lost])


def _is_beside_moved_returns(previous: Keyframe, current: Keyframe, points_m: Array) -> Bools:
    """Return which body-frame points are near returns that moved, as a person's former position is."""
    returns_m = current.scan.get_points(current.scan.has_return)
    residuals_m = compute_residuals(
        current.pose.relative_to(previous.pose).to_parent(returns_m), previous.scan
    )
    moved_m = returns_m[residuals_m > _MIN_MOVED_M]
    return np.count_nonzero(np.abs(points_m[:, None] - moved_m) < _MAX_MOVED_M, axis=1) >= _MIN_MOVED_COUNT


def _confirm_loss(
    previous: Keyframe, current: Keyframe, is_empty: Bools, bins: Ints, ranges_m: Floats
) -> _Loss | None:
    """Return a loss if the missing landmarks at `bins` and `ranges_m` are too many to be normal."""
    scan = current.scan
    is_sector_center = _sum_over_sectors(is_empty, _WIDE_SECTOR_DEG) == _WIDE_SECTOR_DEG
    is_lost = _sum_over_sectors(is_sector_center, _WIDE_SECTOR_DEG)[bins] > 0
    lost_counts = np.bincount(bins[is_lost], minlength=BIN_COUNT)
    lost_count = int(lost_counts.sum())
    is_wide = lost_count >= _MIN_WIDE_LOSS
    if not (is_wide or _is_small_loss(previous, current, bins[is_lost], ranges_m[is_lost])):
        return None
    if _count_new_returns(previous, current) >= _MIN_NEW_FRACTION * lost_count:
        return None
    if not scan.has_return.any():
        return _Loss(current.time_s, np.ones(BIN_COUNT, bool), _MIN_TOTAL_LOSS)
    sector = is_empty & (_sum_over_sectors(lost_counts, _RECOVERY_SECTOR_DEG) > 0)
    return _Loss(current.time_s, sector, lost_count)


def _is_small_loss(previous: Keyframe, current: Keyframe, bins: Ints, ranges_m: Floats) -> bool:
    """Return whether the lost landmarks were the only returns, or an obstacle in the robot's path."""
    if current.time_s - previous.time_s > _MAX_SMALL_LOSS_GAP_S:
        return False
    angles_deg = np.abs(BEARINGS_DEG[bins])
    half_view_deg = previous.scan.half_view_deg
    is_interior = (angles_deg < half_view_deg - _VIEW_EDGE_DEG) | (half_view_deg == FORWARD_BIN)
    if not current.scan.has_return.any():
        return bool(np.count_nonzero(is_interior) >= _MIN_TOTAL_LOSS)
    if current.scan.has_return[_IS_AHEAD].any():
        return False
    is_in_path = is_interior & _IS_AHEAD[bins] & (ranges_m < _OBSTACLE_RANGE_M)
    return bool(np.count_nonzero(is_in_path) >= _MIN_OBSTACLE_LOSS)


def _count_new_returns(previous: Keyframe, current: Keyframe) -> int:
    """Return how many current landmarks lie in space that was free in the `previous` scan."""
    bins, ranges_m = previous.scan.locate_points(current.predict_landmarks(previous))
    return int(np.count_nonzero(ranges_m + _NEW_RETURN_MARGIN_M < previous.scan.lower_bounds_m[bins]))


def _sum_over_sectors(values: Ints | Bools, width_deg: int) -> Ints:
    """Return the circular moving sum of per-bin values, centered on each bin. `width_deg` is odd."""
    padding = width_deg // 2
    padded = np.concatenate((values[-padding:], values, values[:padding]), dtype=float)
    return np.convolve(padded, np.ones(width_deg), "valid").astype(np.intp)
