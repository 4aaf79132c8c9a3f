"""The recent history of the odometry, and the checks that need no scan."""

import math
from collections import deque
from typing import NamedTuple

from jink.deploy.messages import Odometry
from jink.deploy.motion import CommandModel
from jink.deploy.transforms import Pose2D
from jink.vehicles.car.config import Car

_HISTORY_S = 1.0
_MAX_SAMPLE_COUNT = 1_024
_MAX_EXTRAPOLATION_S = 0.25
_WINDOW_S = 0.245  # how long a contradiction must last; a filtered velocity lags the pose
_COMMAND_MEMORY_S = 0.75  # a car may still move in a direction that was commanded this long ago
_MAX_GAP_S = 1.0  # a car without odometry has stopped after this time
_STAMP_JITTER_S = 0.02
_ARRIVAL_JITTER_S = 0.1
_JUMP_RATE_FACTOR = 1.25
_MAX_UNSAMPLED_RATE = 1.0  # m/s or rad/s by which the velocity may peak between two messages
_ZERO_RATE = 1e-4
_MIN_AGREEMENT = 0.5  # two rates contradict each other if they are opposite and within this ratio
_MIN_SUSTAINED_RATIO = 0.8  # a rate that falls below this fraction within the window is decaying
_STEERING_BIAS_PER_M = 0.2  # curvature that a misaligned steering linkage may add


class AxisLimits(NamedTuple):
    """Thresholds for one axis, in metres or radians."""

    rest_tolerance: float
    min_rate: float
    min_travel: float
    jump_tolerance: float


_LINEAR_LIMITS = AxisLimits(rest_tolerance=0.003, min_rate=0.04, min_travel=0.04, jump_tolerance=0.15)
_ANGULAR_LIMITS = AxisLimits(rest_tolerance=0.005, min_rate=0.2, min_travel=math.inf, jump_tolerance=0.3)


class AxisTrack:
    """The signed distance or the heading, and its reported rate."""

    def __init__(self, limits: AxisLimits) -> None:
        self.limits = limits
        self.value = 0.0
        self.rate = 0.0
        self.direction = 0
        """The sign of the rate, or 0 while it is under `limits.min_rate`."""
        self.direction_since_s = math.inf
        self.sign_since_s = math.inf
        """Like `direction_since_s`, but it holds while the rate decays without changing its sign."""
        self._sign = 0
        self.static_since_s = math.inf
        """Since when the value has stayed within `limits.rest_tolerance`."""
        self.zero_rate_since_s = math.inf
        self._static_value = math.inf

    def add_sample(self, value: float, rate: float, time_s: float) -> None:
        """Update the track with the odometry at `time_s`."""
        self.value = value
        self.rate = rate
        direction = (rate > self.limits.min_rate) - (rate < -self.limits.min_rate)
        if direction != self.direction:
            self.direction = direction
            self.direction_since_s = time_s if direction else math.inf
        if self._sign * rate <= 0:
            self._sign = direction
            self.sign_since_s = self.direction_since_s
        if abs(value - self._static_value) > self.limits.rest_tolerance:
            self._static_value = value
            self.static_since_s = time_s
        self.zero_rate_since_s = min(self.zero_rate_since_s, time_s) if abs(rate) < _ZERO_RATE else math.inf


class _Sample(NamedTuple):
    time_s: float
    pose: Pose2D
    values: tuple[float, float]
    rates: tuple[float, float]


class OdometryTrack:
    """Continuous odometry. `axes` holds the linear and the angular track, in the order of a `Velocity`."""

    def __init__(self, car: Car) -> None:
        yaw_acceleration_rad_s2 = car.turn_change_limit_per_s if car.can_turn_in_place else math.inf
        self._accelerations = (car.acceleration_m_s2, yaw_acceleration_rad_s2)
        self._samples: deque[_Sample] = deque(maxlen=_MAX_SAMPLE_COUNT)
        self.axes = (AxisTrack(_LINEAR_LIMITS), AxisTrack(_ANGULAR_LIMITS))
        self.time_s = -math.inf
        """The time of the latest sample: its stamp, or its arrival if it is unstamped."""
        self.is_stamped = False

    def add_odometry(self, odometry: Odometry, now_s: float) -> bool:
        """Append `odometry`, received at `now_s`.

        Returns:
            Whether the pose moved farther than the reported velocity allows. The history then restarts.
        """
        self.is_stamped = odometry.stamp_ns != 0
        self.time_s = odometry.stamp_ns / 1e9 or now_s
        pose = Pose2D(complex(odometry.x_m, odometry.y_m), odometry.heading_rad)
        rates = (odometry.speed_m_s, odometry.yaw_rate_rad_s)
        distance_m = 0.0
        has_jumped = False
        if self._samples:
            previous = self._samples[-1]
            turn_rad = math.remainder(pose.heading_rad - previous.pose.heading_rad, math.tau)
            pose = Pose2D(pose.position_m, previous.pose.heading_rad + turn_rad)
            step_m = previous.pose.move_along_arc(0, turn_rad / 2).to_child(pose.position_m)
            distance_m = previous.values[0] + step_m.real
            has_jumped = self._is_jump(previous, (abs(step_m), abs(turn_rad)), rates)
            if has_jumped or self.time_s < previous.time_s:
                self._samples.clear()
                self.axes = (AxisTrack(_LINEAR_LIMITS), AxisTrack(_ANGULAR_LIMITS))
        sample = _Sample(self.time_s, pose, (distance_m, pose.heading_rad), rates)
        self._samples.append(sample)
        while self._samples[0].time_s < self.time_s - _HISTORY_S:
            self._samples.popleft()
        for axis, value, rate in zip(self.axes, sample.values, rates, strict=True):
            axis.add_sample(value, rate, self.time_s)
        return has_jumped

    def _is_jump(self, previous: _Sample, steps: tuple[float, float], rates: tuple[float, float]) -> bool:
        jitter_s = _STAMP_JITTER_S if self.is_stamped else _ARRIVAL_JITTER_S
        elapsed_s = min(abs(self.time_s - previous.time_s), _MAX_GAP_S) + jitter_s
        for index, axis in enumerate(self.axes):
            max_rate = max(abs(rates[index]), abs(previous.rates[index]))
            max_rate += min(self._accelerations[index] * elapsed_s / 2, _MAX_UNSAMPLED_RATE)
            if steps[index] > axis.limits.jump_tolerance + _JUMP_RATE_FACTOR * max_rate * elapsed_s:
                return True
        return False

    def convert_time(self, scan_time_s: float) -> float:
        """Return a scan's time on this track's clock: the latest sample's time if the clocks differ."""
        return scan_time_s if abs(scan_time_s - self.time_s) < _HISTORY_S else self.time_s

    def interpolate_pose(self, scan_time_s: float) -> Pose2D:
        """Return the pose at a scan's time, extrapolated a short time beyond the latest sample."""
        time_s = self.convert_time(scan_time_s)
        later = self._samples[-1]
        if time_s >= later.time_s:
            elapsed_s = min(time_s - later.time_s, _MAX_EXTRAPOLATION_S)
            return later.pose.move_along_arc(later.rates[0] * elapsed_s, later.rates[1] * elapsed_s)
        for earlier in reversed(self._samples):
            if earlier.time_s <= time_s:
                weight = (time_s - earlier.time_s) / (later.time_s - earlier.time_s)
                return Pose2D(
                    earlier.pose.position_m + weight * (later.pose.position_m - earlier.pose.position_m),
                    earlier.pose.heading_rad + weight * (later.pose.heading_rad - earlier.pose.heading_rad),
                )
            later = earlier
        return later.pose

    def find_frozen_axis(self) -> int | None:
        """Return an axis with a constant pose and a nonzero rate, or a changing pose and a zero rate."""
        if window_start := self._get_window_start():
            for index, axis in enumerate(self.axes):
                if max(axis.static_since_s, axis.direction_since_s) <= window_start.time_s:
                    return index
                travel = abs(axis.value - window_start.values[index])
                if axis.zero_rate_since_s <= window_start.time_s and travel > axis.limits.min_travel:
                    return index
        return None

    def has_wrong_sign(self, commands: CommandModel | None) -> bool:
        """Return whether a steady rate opposes the change of the pose, or the `commands` if given."""
        window_start = self._get_window_start()
        for index, axis in enumerate(self.axes):
            if not window_start or axis.direction_since_s > window_start.time_s:
                continue
            pose_rate = (axis.value - window_start.values[index]) / (self.time_s - window_start.time_s)
            if -axis.direction * pose_rate > _MIN_AGREEMENT * max(
                abs(axis.rate), abs(window_start.rates[index])
            ):
                return True
            if commands and self._opposes_commands(index, window_start, commands):
                return True
        return False

    def _opposes_commands(self, index: int, window_start: _Sample, commands: CommandModel) -> bool:
        axis = self.axes[index]
        min_rate = axis.limits.min_rate + (_STEERING_BIAS_PER_M * abs(self.axes[0].rate) if index else 0)
        return (
            abs(axis.rate) > max(min_rate, _MIN_SUSTAINED_RATIO * abs(window_start.rates[index]))
            and -axis.direction * commands.velocity[index] > max(min_rate, _MIN_AGREEMENT * abs(axis.rate))
            and commands.get_time_since_command(index, axis.direction > 0) > _COMMAND_MEMORY_S
        )

    def _get_window_start(self) -> _Sample | None:
        start_s = self.time_s - _WINDOW_S
        return next((sample for sample in reversed(self._samples) if sample.time_s <= start_s), None)
