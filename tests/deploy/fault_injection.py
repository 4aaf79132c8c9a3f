"""Faults of a robot's sensors and actuators, injected into simulated cars that controllers drive."""

import cmath
import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from jink.deploy.controller import Controller, ControllerSettings
from jink.deploy.scan_statistics import ScanStatistics
from jink.deploy.sim_server import make_sensor_messages
from jink.deploy.states import State
from jink.evaluation.episodes import load_deployment
from jink.tasks.task import Split

NORMAL_STATES = {State.DRIVING, State.BRAKING, State.ARRIVED, State.UNOBSERVED_SPACE, State.BLOCKED}
START_NS = 10**12
STOPPING_TIME_S = 0.6  # after a stop, every preset is at rest within this time
OBSERVABLE_DISTANCE_M = 0.05
BLIND_ZONE_M = 0.25  # a healthy scanner may also lose a return this close
OBSERVABLE_ANGLE_RAD = 0.15


class Fault:
    """The no-op fault. The constructor's `odometry` and `scan` are the last uncorrupted messages."""

    expected_states = ()

    def __init__(self, odometry, scan, rng):
        self.first_odometry = odometry
        self.first_scan = scan
        self.rng = rng

    def corrupt_odometry(self, odometry):
        return odometry

    def corrupt_scan(self, scan):
        return scan

    def corrupt_action(self, action):
        return action

    def is_observable(self, odometry, scan):
        """Return whether the corruption of `odometry` and `scan` exceeds the sensor noise."""
        return True

    def compute_motion(self, odometry):
        """Return the true displacement in the first body frame, and the true rotation."""
        onset_odometry = self.first_odometry
        offset_m = complex(odometry.x_m - onset_odometry.x_m, odometry.y_m - onset_odometry.y_m)
        rotation_rad = math.remainder(odometry.heading_rad - onset_odometry.heading_rad, math.tau)
        return offset_m * cmath.rect(1, -onset_odometry.heading_rad), rotation_rad


class MotionFault(Fault):
    """A fault that shows only once the robot has moved."""

    affects_distance = True
    affects_heading = True

    def is_observable(self, odometry, scan):
        offset_m, rotation_rad = self.compute_motion(odometry)
        return (self.affects_distance and abs(offset_m) > OBSERVABLE_DISTANCE_M) or (
            self.affects_heading and abs(rotation_rad) > OBSERVABLE_ANGLE_RAD
        )


class FrozenRanges(MotionFault):
    expected_states = (State.RANGES_FROZEN,)

    def corrupt_scan(self, scan):
        return scan._replace(ranges_m=self.first_scan.ranges_m)


class DeadScanner(Fault):
    """All beams, or a sector of 60° to 180° that includes the forward axis, read no return."""

    expected_states = (State.RETURNS_LOST,)

    def __init__(self, odometry, scan, rng):
        super().__init__(odometry, scan, rng)
        self.value_m = rng.choice([0, np.inf, scan.range_max_m + 1])
        width_rad = rng.choice([rng.uniform(math.pi / 3, math.pi), 2 * math.tau])
        bearings_rad = scan.angle_min_rad + scan.angle_increment_rad * np.arange(len(scan.ranges_m))
        center_rad = rng.uniform(-0.5, 0.5)
        self.is_dead = abs(bearings_rad - center_rad) < width_rad / 2

    def corrupt_scan(self, scan):
        return scan._replace(ranges_m=np.where(self.is_dead, self.value_m, scan.ranges_m))

    def is_observable(self, odometry, scan):
        is_lost = self.is_dead & (scan.ranges_m < 0.8 * scan.range_max_m)
        is_lost &= scan.ranges_m > BLIND_ZONE_M
        is_lost &= self.first_scan.ranges_m < 0.8 * scan.range_max_m
        return is_lost.sum() * scan.angle_increment_rad > math.radians(30)


class CoveredScanner(Fault):
    expected_states = (State.SCANNER_COVERED,)

    def corrupt_scan(self, scan):
        return scan._replace(ranges_m=np.full_like(scan.ranges_m, -np.inf))


class DelayedScans(Fault):
    """The scans repeat for 1 s, and then arrive 1 s late."""

    expected_states = (State.SCANS_DELAYED, State.NO_SCANS)

    def __init__(self, odometry, scan, rng):
        super().__init__(odometry, scan, rng)
        self.queue = deque([scan])

    def corrupt_scan(self, scan):
        self.queue.append(scan)
        while self.queue[1].stamp_ns <= scan.stamp_ns - 10**9:
            self.queue.popleft()
        return self.queue[0]


class FrozenOdometry(MotionFault):
    """The last message repeats with rising stamps, with its velocity or with zero velocity."""

    expected_states = (State.ODOMETRY_FROZEN,)

    def __init__(self, odometry, scan, rng):
        super().__init__(odometry, scan, rng)
        self.frozen = odometry if rng.random() < 0.5 else odometry._replace(speed_m_s=0, yaw_rate_rad_s=0)

    def corrupt_odometry(self, odometry):
        return self.frozen._replace(stamp_ns=odometry.stamp_ns)


class FrozenScansAndOdometry(FrozenOdometry, FrozenRanges):
    expected_states = (State.ODOMETRY_FROZEN, State.RANGES_FROZEN)


class OdometryJump(Fault):
    expected_states = (State.ODOMETRY_JUMPED,)

    def __init__(self, odometry, scan, rng):
        super().__init__(odometry, scan, rng)
        self.offset_m = cmath.rect(rng.uniform(1.5, 4), rng.uniform(0, math.tau))

    def corrupt_odometry(self, odometry):
        return odometry._replace(x_m=odometry.x_m + self.offset_m.real, y_m=odometry.y_m + self.offset_m.imag)


class ReversedOdometry(MotionFault):
    """The speed has the wrong sign, and the pose is integrated from it."""

    expected_states = (State.ODOMETRY_REVERSED,)
    affects_heading = False
    heading_sign = 1

    def corrupt_odometry(self, odometry):
        onset_odometry = self.first_odometry
        offset_m, rotation_rad = self.compute_motion(odometry)
        offset_m = -offset_m if self.heading_sign > 0 else -offset_m.conjugate()
        offset_m *= cmath.rect(1, onset_odometry.heading_rad)
        return odometry._replace(
            x_m=onset_odometry.x_m + offset_m.real,
            y_m=onset_odometry.y_m + offset_m.imag,
            heading_rad=onset_odometry.heading_rad + self.heading_sign * rotation_rad,
            speed_m_s=-odometry.speed_m_s,
            yaw_rate_rad_s=self.heading_sign * odometry.yaw_rate_rad_s,
        )


class ReversedOdometryAndHeading(ReversedOdometry):
    """As on a stock F1TENTH, which derives the yaw rate from the speed."""

    heading_sign = -1


class Understeer(Fault):
    def corrupt_action(self, action):
        return action[0], min(max(action[1], -0.26), 0.26)


SENSOR_FAULTS = (
    ReversedOdometryAndHeading,
    FrozenOdometry,
    DeadScanner,
    OdometryJump,
    DelayedScans,
    FrozenRanges,
    ReversedOdometry,
    FrozenScansAndOdometry,
    CoveredScanner,
)


@dataclass
class Episode:
    """One car's controller and fault, and the times of the episode's events."""

    controller: Controller
    onset_s: float
    fault: Fault | None = None
    observable_s: float = math.inf
    stopped_s: float = math.inf
    ended_s: float = math.inf
    has_crashed: bool = False
    has_arrived: bool = False
    has_resumed: bool = False
    stop_states: set = field(default_factory=set)

    def compute_action(self, messages, time_s):
        *goals, odometry, scan = messages
        controller = self.controller
        if self.fault:
            if self.observable_s == math.inf and self.fault.is_observable(odometry, scan):
                self.observable_s = time_s
            odometry = self.fault.corrupt_odometry(odometry)
            scan = self.fault.corrupt_scan(scan)
        for message in (*goals, odometry):
            controller.handle_message(message, time_s)
        if not controller.process_scan(scan, time_s) and time_s >= controller.scan_deadline_s:
            controller.handle_scan_timeout(time_s)
        if controller.state not in NORMAL_STATES:
            self.stopped_s = min(self.stopped_s, time_s)
            self.stop_states.add(controller.state)
        elif self.stop_states and any(controller.action):
            self.has_resumed = True
        return self.fault.corrupt_action(controller.action) if self.fault else controller.action


def run_episodes(policy, episode_count, fault_class=Fault, onset_s=(0, 0), duration_s=None, *, seed=0,
                 is_armed=True, **settings):  # fmt: skip
    """Drive the episodes of `jink eval` in closed loop, each with a fault from a random time.

    Args:
        onset_s: The interval from which each onset is drawn.
        duration_s: The time limit after the onset, or None for no limit. A stop also ends the episode.
        is_armed: If false, the controller may not use its commands as evidence, as under `--log`.
        settings: Settings of the task and of the safety filter.
    """
    policy, task, _ = load_deployment(policy, settings)
    settings = ControllerSettings.from_subset(settings)
    env = task.make_rewardless_eval_env(Split.TEST, seed, range(episode_count))
    scanner = ScanStatistics()
    for index in range(2):  # the first car stands still for the preflight measurement
        observations = env.step(np.zeros((episode_count, 2)))[0] if index else env.reset(seed=seed)[0]
        stamp_ns = START_NS + round(1e9 * (index - 2) * task.dt_s)
        scanner.add_scan(
            make_sensor_messages(task, observations[0], env.get_true_state()[0], stamp_ns)[-1],
            index * task.dt_s,
        )
    observations, _ = env.reset(seed=seed)  # so that the noise is that of `jink eval`
    rng = np.random.default_rng(seed)
    episodes = [Episode(Controller(policy, task, settings), rng.uniform(*onset_s)) for _ in observations]
    for episode in episodes:
        episode.controller.configure_scanner(scanner, is_armed)
    running_episodes = dict(enumerate(episodes))
    for step in range(task.max_steps):
        time_s = step * task.dt_s
        states = env.get_true_state()
        actions = np.zeros((episode_count, 2))
        for index, episode in running_episodes.items():
            messages = make_sensor_messages(
                task, observations[index], states[index], START_NS + round(1e9 * time_s)
            )
            actions[index] = episode.compute_action(messages, time_s)
            if not episode.fault and time_s >= episode.onset_s:
                episode.fault = fault_class(*messages[-2:], rng)
        observations, _, terminated, truncated, _ = env.step(actions)
        is_touching = task.state_spec.get_field(env.get_true_state(), "collided") > 0
        for index, episode in list(running_episodes.items()):
            end_s = min(episode.onset_s + (duration_s or math.inf), episode.stopped_s + STOPPING_TIME_S)
            if terminated[index] or truncated[index] or time_s > end_s:
                episode.ended_s = time_s
                episode.has_crashed = bool(is_touching[index])
                episode.has_arrived = bool(terminated[index] and not is_touching[index])
                del running_episodes[index]
        if not running_episodes:
            break
    return episodes


def compute_outcomes(episodes):
    """Return whether each of `episodes` failed, and its duration in seconds."""
    task = episodes[0].controller.task
    failed = [not episode.has_arrived if task.has_goal else episode.has_crashed for episode in episodes]
    return np.array(failed), np.array([episode.ended_s + task.dt_s for episode in episodes])
