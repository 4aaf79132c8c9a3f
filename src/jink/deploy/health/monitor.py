"""Decides for each scan whether the robot's inputs can be trusted. It has no clock and no transport."""

import math

import numpy as np

from jink.deploy.health.keyframe import Keyframe
from jink.deploy.health.lost_returns import LostReturnsCheck
from jink.deploy.health.motion_consistency import MotionConsistencyCheck
from jink.deploy.health.odometry_track import OdometryTrack
from jink.deploy.health.travel_direction import TravelDirectionCheck
from jink.deploy.messages import Goal, Odometry, Scan
from jink.deploy.motion import CommandModel
from jink.deploy.resampling import ResampledScan
from jink.deploy.scan_statistics import ScanStatistics
from jink.deploy.states import State
from jink.deploy.transforms import Pose2D
from jink.policies.safety.polar_bins import BEARINGS_DEG, BIN_COUNT
from jink.vehicles.car.config import Car

_MAX_STAMP_SKEW_S = 0.25  # in addition to one scan period: a scan is stamped at its first beam
_JUMP_HOLD_S = 1.0  # for a robot with no goal, so that the stop takes effect
_GOAL_STAMP_TOLERANCE_S = 0.25
_RELIABLE_RANGE_FRACTION = 0.85  # returns flicker near the end of the range
_MAX_BAD_FRACTION = 0.5  # of the view
_MAX_NAN_AHEAD_FRACTION = 0.8
_IS_AHEAD = np.abs(BEARINGS_DEG) <= 30


class HealthMonitor:
    """Cross-checks scans, odometry and, on an armed robot, commands.

    Args:
        car: The car that is driven.
        scanner: The scanner's statistics from before the run.
        scan_range_m: The scanner's range.
        view_deg: The scanner's normal field of view, about the forward axis.
        commands: The model of the commands, or None if the robot does not follow them.
        allow_empty_scans: Whether to trust a scanner that has not yet given a return.
    """

    def __init__(
        self,
        car: Car,
        scanner: ScanStatistics,
        scan_range_m: float,
        view_deg: float,
        commands: CommandModel | None,
        allow_empty_scans: bool = False,
    ) -> None:
        self._commands = commands
        self._max_skew_s = _MAX_STAMP_SKEW_S + (scanner.period_s or car.dt_s)
        self._reliable_range_m = _RELIABLE_RANGE_FRACTION * scan_range_m
        self._view_bin_count = min(BIN_COUNT, view_deg)
        self._has_received_return = allow_empty_scans
        self._odometry = OdometryTrack(car)
        self._lost_returns = LostReturnsCheck()
        self._motion_consistency = MotionConsistencyCheck(scanner.has_range_noise)
        self._travel_direction = TravelDirectionCheck()
        self._goal: Goal | None = None
        self._is_goal_invalid = False
        self._jump_hold_until_s = -math.inf
        self._is_odometry_reversed = False
        self._frozen_axis: int | None = None
        self._frozen_at_s = -math.inf
        self._uses_odometry = False
        self._keyframe: Keyframe | None = None
        self._scan_time_s = -math.inf
        self.pose = Pose2D()
        """The body's pose at the last scan: from odometry, else from applied commands, else constant."""
        self.pose_epoch = 0
        """Increases at each discontinuity of `pose`."""
        self.scan_delay_s = 0.0
        """By how much the last scan's stamp was behind the odometry's."""

    def handle_odometry(self, odometry: Odometry, now_s: float) -> None:
        """Check a new odometry message that was received at `now_s`."""
        track = self._odometry
        previous_time_s = track.time_s
        if track.add_odometry(odometry, now_s):
            self._start_pose_epoch()
            self._frozen_axis = None
            # A simulator that resets the robot sends the new goal together with the new pose.
            goal_time_s = self._goal.stamp_ns / 1e9 if self._goal else -math.inf
            if not previous_time_s < goal_time_s <= track.time_s + _GOAL_STAMP_TOLERANCE_S:
                self._is_goal_invalid = self._goal is not None
                self._jump_hold_until_s = now_s + _JUMP_HOLD_S
        if self._frozen_axis is not None:
            axis = track.axes[self._frozen_axis]
            if axis.static_since_s > self._frozen_at_s and axis.zero_rate_since_s == math.inf:
                self._frozen_axis = None

    def handle_new_goal(self, goal: Goal) -> None:
        """Clear the faults that invalidated the previous goal."""
        self._goal = goal
        self._is_goal_invalid = False
        self._jump_hold_until_s = -math.inf
        self._frozen_axis = None

    def find_fault(
        self, scan: Scan, resampled: ResampledScan, now_s: float, has_odometry: bool, blind_radius_m: float
    ) -> State | None:
        """Check a new scan, and update `pose`.

        Args:
            scan: The raw scan.
            resampled: The result of resampling `scan`.
            now_s: The arrival time of `scan`.
            has_odometry: Whether the odometry is recent.
            blind_radius_m: The range under which an obstacle may give no return.

        Returns:
            The state that names the fault, or None if the robot may move.
        """
        time_s = scan.stamp_ns / 1e9 or now_s
        if has_odometry != self._uses_odometry or time_s < self._scan_time_s:
            self._start_pose_epoch()
        self._uses_odometry = has_odometry
        self._scan_time_s = time_s
        commanded_pose = self._commands.pose if self._commands else None
        self.pose = self._odometry.interpolate_pose(time_s) if has_odometry else commanded_pose or Pose2D()
        if fault := self._check_stamps(scan) or self._check_ranges(resampled):
            return fault
        keyframe = Keyframe(time_s, resampled.polar, self.pose, commanded_pose, self._reliable_range_m)
        self._keyframe = keyframe
        if self._lost_returns.has_fault(keyframe, blind_radius_m):
            return State.RETURNS_LOST
        return self._check_motion(keyframe, now_s)

    def prepare_next_scan(self) -> None:
        """Compute the last scan's landmarks, which later scans are compared with."""
        if self._keyframe:
            _ = self._keyframe.landmarks_m  # a cached property

    def _start_pose_epoch(self) -> None:
        self.pose_epoch += 1
        self._lost_returns.reset()
        self._motion_consistency.reset()
        self._travel_direction.reset()

    def _check_stamps(self, scan: Scan) -> State | None:
        are_comparable = self._uses_odometry and self._odometry.is_stamped and scan.stamp_ns
        skew_s = self._odometry.time_s - self._scan_time_s if are_comparable else 0.0
        self.scan_delay_s = max(0.0, skew_s)
        if abs(skew_s) <= self._max_skew_s:
            return None
        return State.SCANS_DELAYED if skew_s > 0 else State.ODOMETRY_DELAYED

    def _check_ranges(self, resampled: ResampledScan) -> State | None:
        polar = resampled.polar
        observed_bin_count = BIN_COUNT - np.count_nonzero(polar.is_unobserved)
        if observed_bin_count <= (1 - _MAX_BAD_FRACTION) * self._view_bin_count or (
            polar.half_view_deg < BEARINGS_DEG[_IS_AHEAD][-1]
            and polar.is_unobserved[_IS_AHEAD].mean() > _MAX_NAN_AHEAD_FRACTION
        ):
            return State.NO_READINGS
        covered_fraction = 1 - np.count_nonzero(polar.is_external) / observed_bin_count
        if max(covered_fraction, resampled.too_close_fraction) > _MAX_BAD_FRACTION:
            return State.SCANNER_COVERED
        self._has_received_return = self._has_received_return or bool(polar.has_return.any())
        return None if self._has_received_return else State.NO_RETURNS

    def _check_motion(self, keyframe: Keyframe, now_s: float) -> State | None:
        odometry = self._odometry if self._uses_odometry else None
        motion_fault = self._motion_consistency.find_fault(keyframe, odometry)
        state = motion_fault.state if motion_fault else None
        if odometry:
            self._is_odometry_reversed |= state is State.ODOMETRY_REVERSED
            self._is_odometry_reversed |= odometry.has_wrong_sign(self._commands)
            self._is_odometry_reversed |= self._travel_direction.has_wrong_sign(keyframe)
            frozen_axis = motion_fault.axis if motion_fault and state is State.ODOMETRY_FROZEN else None
            frozen_axis = odometry.find_frozen_axis() if frozen_axis is None else frozen_axis
            if frozen_axis is not None:
                self._frozen_axis = frozen_axis
                self._frozen_at_s = odometry.time_s
        if self._is_odometry_reversed:
            return State.ODOMETRY_REVERSED
        if self._is_goal_invalid or now_s < self._jump_hold_until_s:
            return State.ODOMETRY_JUMPED
        return State.ODOMETRY_FROZEN if self._frozen_axis is not None else state
