"""Checks that the change between scans agrees with the odometry and the commands."""

import itertools
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Bools, Floats
from jink.deploy.health.keyframe import Keyframe
from jink.deploy.health.odometry_track import OdometryTrack
from jink.deploy.health.scan_matching import (
    VOTE_MARGIN_M,
    compute_residuals,
    compute_travel,
    count_votes,
    find_best_motion,
    search_motion,
)
from jink.deploy.states import State
from jink.deploy.transforms import Pose2D

_KEYFRAME_INTERVAL_S = 0.09
_MATCHING_INTERVAL_S = 0.14  # saves CPU time; ranges that repeat exactly are matched at once
_SHORT_BASELINE_S = 0.17
_LONG_BASELINE_S = 1.05
_SLOW_TRAVEL_M = 0.04  # with less travel over the short baseline, the long one is checked too
_REST_TRAVEL_M = 1e-3
_TIMING_TOLERANCE_S = 0.09  # between a scan's stamp and the time at which its beams were measured
_RECENT_MOTION_S = 1.0

# Ranges that repeat exactly.
_MIN_FROZEN_BINS = 2
_FROZEN_TOLERANCE_PER_M = 0.02  # of travel: the error of the 1° bins
_MIN_FROZEN_SECTOR_BINS = 20
_FROZEN_SECTOR_RESIDUAL_M = 0.08  # above the resolution of any scanner
_NOISE_TOLERANCE_FACTOR = 3  # times the median change between two scans
_MIN_NOISE_TOLERANCE_M = 0.02

# A motion that explains the scans better than the odometry does.
_SLIP_GAINS = (0.0, 0.3, 0.6, 1.0)  # fractions of the reported motion that are inaccuracy, not a fault
_MIN_VOTES = 45
_MIN_VOTE_RATIO = 4
_MIN_INLIER_COUNT = 90  # degrees; a person next to the robot covers less
_MIN_INLIER_FRACTION = 0.7
_INLIER_TOLERANCE_M = 0.03
_INLIER_TOLERANCE_PER_M = 0.15
_MIN_SCAN_TRAVEL_M = 0.035

# Commands that the odometry does not follow.
_MIN_COMMANDED_TRAVEL_M = 0.04
_MAX_UNVERIFIED_TRAVEL_M = 0.06
_MIN_UNVERIFIED_S = 0.34
_SIGN_TEST_Z = 2.0


class Finding(NamedTuple):
    """A fault, and for `State.ODOMETRY_FROZEN` the index of the frozen axis."""

    state: State
    axis: int = 0


class _FrozenRanges(NamedTuple):
    ranges_m: Floats
    bins: Bools
    tolerance_m: float

    def has_same_ranges(self, ranges_m: Floats) -> bool:
        """Return whether most of the frozen bins still hold their ranges."""
        changes_m = np.abs(ranges_m[self.bins] - self.ranges_m[self.bins])
        return bool(2 * np.count_nonzero(changes_m > self.tolerance_m) < len(changes_m))


class MotionConsistencyCheck:
    """Tests hypotheses for the motion since a recent keyframe against the current scan.

    Odometry that is merely inaccurate is no fault. Only a specific alternative that most of the scene votes
    for is one: no motion, reversed motion, or motion along an axis on which the odometry stands still.

    Args:
        has_range_noise: Whether the scanner's ranges change even while the robot is at rest.
    """

    def __init__(self, has_range_noise: bool) -> None:
        self._keyframes: deque[Keyframe] = deque()
        self._frozen_ranges: _FrozenRanges | None = None
        self._last_motion_s = -math.inf
        self._last_matching_s = -math.inf
        self._has_range_noise = has_range_noise

    def reset(self) -> None:
        """Discard the keyframes, after a discontinuity of the pose or the clock."""
        self._keyframes.clear()
        self._last_matching_s = -math.inf
        self._last_motion_s = -math.inf

    def find_fault(self, current: Keyframe, odometry: OdometryTrack | None) -> Finding | None:
        """Return the fault that `current` reveals. Frozen ranges are reported until they change."""
        if self._frozen_ranges:
            if self._frozen_ranges.has_same_ranges(current.scan.ranges_m):
                return Finding(State.RANGES_FROZEN)
            self._frozen_ranges = None
            self.reset()
        keyframes = self._keyframes
        if keyframes and current.time_s < keyframes[-1].time_s + _KEYFRAME_INTERVAL_S:
            return None
        while keyframes and keyframes[0].time_s < current.time_s - _LONG_BASELINE_S:
            keyframes.popleft()
        references = [frame for frame in keyframes if frame.time_s <= current.time_s - _SHORT_BASELINE_S]
        keyframes.append(current)
        if not references:
            return None
        ranges_bytes = current.scan.ranges_m.tobytes()
        repeated = [frame for frame in references if frame.scan.ranges_m.tobytes() == ranges_bytes]
        if repeated or current.time_s >= self._last_matching_s + _MATCHING_INTERVAL_S:
            self._last_matching_s = current.time_s
            baselines = self._select_baselines(references, current)
            for reference in dict.fromkeys(baselines + repeated[:1]):
                if fault := self._compare_scans(reference, current, odometry):
                    return fault
        return _check_response(references, current, odometry) if odometry else None

    def _select_baselines(self, references: list[Keyframe], current: Keyframe) -> list[Keyframe]:
        """Return the newest of `references`, plus the oldest if the travel is under `_SLOW_TRAVEL_M`."""
        travel_m = compute_travel(current.pose.relative_to(references[-1].pose))
        if travel_m >= _MIN_SCAN_TRAVEL_M / 2:
            self._last_motion_s = current.time_s
        is_slow = travel_m < _SLOW_TRAVEL_M and len(references) > 1
        return [references[-1], references[0]] if is_slow else references[-1:]

    def _compare_scans(
        self, reference: Keyframe, current: Keyframe, odometry: OdometryTrack | None
    ) -> Finding | None:
        if not len(reference.landmarks_m):
            return None
        motion = current.pose.relative_to(reference.pose)
        residuals_m = compute_residuals(motion.to_child(reference.landmarks_m), current.scan)
        self._frozen_ranges = self._find_repeated_ranges(reference, current, motion, residuals_m)
        if self._frozen_ranges:
            return Finding(State.RANGES_FROZEN)
        fault = _find_mismatch(reference, current, motion, residuals_m, odometry) if odometry else None
        if fault and fault.state is State.RANGES_FROZEN:
            self._frozen_ranges = _capture_noisy_ranges(reference, current, residuals_m)
        return fault

    def _find_repeated_ranges(
        self, reference: Keyframe, current: Keyframe, motion: Pose2D, residuals_m: Floats
    ) -> _FrozenRanges | None:
        """Find ranges that repeat exactly although the motion must have changed them."""
        ranges_m = current.scan.ranges_m
        is_repeated = reference.is_landmark & (ranges_m == reference.scan.ranges_m)
        repeated_count = np.count_nonzero(is_repeated)
        is_at_rest = compute_travel(motion) < _REST_TRAVEL_M
        if repeated_count < _MIN_FROZEN_BINS:
            return None
        if repeated_count < len(residuals_m):
            is_stale = is_repeated[reference.is_landmark] & (residuals_m > _FROZEN_SECTOR_RESIDUAL_M)
            is_frozen = np.count_nonzero(is_stale) >= max(_MIN_FROZEN_SECTOR_BINS, repeated_count / 4)
        else:
            # A noiseless robot that ignores its commands looks the same as both inputs frozen together.
            if is_at_rest and (
                self._has_range_noise or current.time_s < self._last_motion_s + _RECENT_MOTION_S
            ):
                motion = reference.get_commanded_motion(current)
                min_travel_m = _MIN_COMMANDED_TRAVEL_M if self._has_range_noise else _MAX_UNVERIFIED_TRAVEL_M
                if compute_travel(motion) >= min_travel_m:
                    residuals_m = compute_residuals(motion.to_child(reference.landmarks_m), current.scan)
            tolerance_m = VOTE_MARGIN_M + _FROZEN_TOLERANCE_PER_M * compute_travel(motion)
            is_frozen = np.count_nonzero(residuals_m > tolerance_m) >= _MIN_FROZEN_BINS
        return _FrozenRanges(ranges_m, is_repeated, 0.0) if is_frozen else None


def _capture_noisy_ranges(reference: Keyframe, current: Keyframe, residuals_m: Floats) -> _FrozenRanges:
    """Record the bins that should have changed, with a tolerance for their noise."""
    ranges_m = current.scan.ranges_m
    bins = reference.is_landmark.copy()
    bins[bins] = residuals_m > VOTE_MARGIN_M
    bins &= current.scan.has_return
    noise_m = float(np.median(np.abs(ranges_m[bins] - reference.scan.ranges_m[bins]))) if bins.any() else 0.0
    return _FrozenRanges(ranges_m, bins, max(_MIN_NOISE_TOLERANCE_M, _NOISE_TOLERANCE_FACTOR * noise_m))


def _find_mismatch(
    reference: Keyframe, current: Keyframe, motion: Pose2D, residuals_m: Floats, odometry: OdometryTrack
) -> Finding | None:
    """Find an odometry fault hypothesis that fits the scans significantly better than `motion`."""
    if np.count_nonzero(residuals_m > VOTE_MARGIN_M) < _MIN_VOTES:
        return None
    points_m = reference.landmarks_m
    since_s = (
        odometry.convert_time(current.time_s) - (current.time_s - reference.time_s) - _TIMING_TOLERANCE_S
    )
    is_steady = [axis.direction_since_s <= since_s for axis in odometry.axes]
    is_static = [axis.static_since_s <= since_s for axis in odometry.axes]
    has_constant_sign = [axis.sign_since_s <= since_s for axis in odometry.axes]
    if not any(has_constant_sign + is_static):
        return None
    hypotheses = _list_hypotheses(motion, is_steady, has_constant_sign)
    # A crowd can fill the view and move as one, so an armed robot must also have been commanded elsewhere.
    deviation = reference.get_commanded_motion(current).relative_to(motion)
    if any(is_static) and (
        current.commanded_pose is None or compute_travel(deviation) >= _MIN_SCAN_TRAVEL_M / 2
    ):
        estimate = search_motion(points_m, current.scan, motion, is_static)
        frozen_axis = 0 if is_static[0] and estimate.position_m else 1
        hypotheses.append((estimate, Finding(State.ODOMETRY_FROZEN, frozen_axis)))
    best_motion, fault = hypotheses[
        find_best_motion(points_m, current.scan, [pose for pose, _ in hypotheses])
    ]
    if not fault or compute_travel(best_motion.relative_to(motion)) < _MIN_SCAN_TRAVEL_M:
        return None
    best_residuals_m = compute_residuals(best_motion.to_child(points_m), current.scan)
    tolerance_m = _INLIER_TOLERANCE_M + _INLIER_TOLERANCE_PER_M * compute_travel(best_motion)
    inlier_count = np.count_nonzero(best_residuals_m < tolerance_m)
    visible_count = np.count_nonzero(best_residuals_m >= 0)
    min_vote_count = max(_MIN_VOTES, _MIN_VOTE_RATIO * count_votes(residuals_m, best_residuals_m))
    is_significant = (
        inlier_count >= max(_MIN_INLIER_COUNT, _MIN_INLIER_FRACTION * visible_count)
        and count_votes(best_residuals_m, residuals_m) >= min_vote_count
    )
    return fault if is_significant else None


def _list_hypotheses(
    motion: Pose2D, is_steady: list[bool], has_constant_sign: list[bool]
) -> list[tuple[Pose2D, Finding | None]]:
    """Return `motion` with its axes zeroed, reversed or reduced, each with the fault that it would prove.

    An axis that changed direction recently proves nothing, because a timing error also reverses it. One that
    is coming to rest can prove a reversal but not frozen ranges, because the odometry may lag.
    """
    position_m, heading_rad = motion
    is_linear_testable = has_constant_sign[0] and abs(position_m) >= _MIN_SCAN_TRAVEL_M / 2
    is_angular_testable = (
        has_constant_sign[1] and compute_travel(Pose2D(0, heading_rad)) >= _MIN_SCAN_TRAVEL_M / 2
    )
    is_testable = is_linear_testable or is_angular_testable
    is_moving = (is_linear_testable and is_steady[0]) or (is_angular_testable and is_steady[1])
    reversal = Finding(State.ODOMETRY_REVERSED)
    slipping_motions = (
        Pose2D(linear_gain * position_m, angular_gain * heading_rad)
        for linear_gain, angular_gain in itertools.product(_SLIP_GAINS, repeat=2)
    )
    return [
        (Pose2D(), Finding(State.RANGES_FROZEN) if is_moving else None),
        (Pose2D(-position_m, heading_rad), reversal if is_linear_testable else None),
        (Pose2D(position_m.conjugate(), -heading_rad), reversal if is_angular_testable else None),
        (Pose2D(-position_m.conjugate(), -heading_rad), reversal if is_testable else None),
        *((slipping, None) for slipping in slipping_motions if compute_travel(slipping) > VOTE_MARGIN_M),
    ]


def _check_response(references: list[Keyframe], current: Keyframe, odometry: OdometryTrack) -> Finding | None:
    """Find an `odometry` axis that is static despite commands, unless the scans confirm no motion."""
    for index, axis in enumerate(odometry.axes):
        static_since_s = axis.static_since_s + current.time_s - odometry.convert_time(current.time_s)
        reference = next(
            (frame for frame in references if frame.time_s >= static_since_s - _KEYFRAME_INTERVAL_S / 2), None
        )
        if not reference:
            continue
        motion = current.pose.relative_to(reference.pose)
        commanded = reference.get_commanded_motion(current)
        if index:
            alternative = Pose2D(motion.position_m, commanded.heading_rad)
        else:
            alternative = Pose2D(commanded.position_m, motion.heading_rad)
        travel_m = compute_travel(alternative.relative_to(motion))
        if travel_m < _MIN_COMMANDED_TRAVEL_M:
            continue
        residuals_m = compute_residuals(motion.to_child(reference.landmarks_m), current.scan)
        alternative_residuals_m = compute_residuals(alternative.to_child(reference.landmarks_m), current.scan)
        rest_vote_count = count_votes(residuals_m, alternative_residuals_m)
        motion_vote_count = count_votes(alternative_residuals_m, residuals_m)
        z_score = (motion_vote_count - rest_vote_count) / math.sqrt(
            max(1, motion_vote_count + rest_vote_count)
        )
        is_overdue = (
            travel_m >= _MAX_UNVERIFIED_TRAVEL_M and current.time_s - reference.time_s >= _MIN_UNVERIFIED_S
        )
        if z_score > _SIGN_TEST_Z or (is_overdue and z_score > -_SIGN_TEST_Z):
            return Finding(State.ODOMETRY_FROZEN, index)
    return None
