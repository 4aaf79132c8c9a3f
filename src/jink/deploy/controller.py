"""The controller: messages in, commands out. The caller supplies the time and the transport."""

import cmath
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jink.core.arrays import Array, Floats
from jink.core.config import Positive
from jink.core.errors import JinkError
from jink.deploy.health.monitor import HealthMonitor
from jink.deploy.message_cache import MessageCache, ScannerSettings
from jink.deploy.messages import (
    Command,
    Goal,
    Message,
    Odometry,
    PathMessage,
    Scan,
    is_new_stamp,
    make_command,
)
from jink.deploy.motion import CommandModel
from jink.deploy.navigator import Navigator, RouteSettings
from jink.deploy.policy_timeout import add_timeout
from jink.deploy.resampling import Resampler
from jink.deploy.scan_statistics import ScanStatistics
from jink.deploy.states import NAN_REMEDY, State
from jink.evaluation.episodes import load_policy_and_task
from jink.interop.loading import PolicySource, bind_policy, open_policy, select_task_name
from jink.interop.wrapped_policy import UnboundPolicy, WrappedPolicy
from jink.policies.policy import Policy
from jink.policies.safety.filter import SafetyFilter, compute_scan_timeout
from jink.policies.safety.motion import Action, Frame, MotionEstimate, Velocity
from jink.policies.safety.settings import ROBOT_SPEED_CAP_M_S, SafetySettings
from jink.tasks.cars.task import CarTask, Navigate
from jink.vehicles.car.config import PRESETS, get_car_name

_MAX_REPEAT_AGE_S = 0.3  # by then the health monitor has found ranges that are really frozen
_STATE_RESET_TIMEOUT_S = 1.0  # after a stop this long, the policy's state is reset
_ACTION_TOLERANCE = 1e-6  # float32 rounding
# The map of the training run need not be on the robot.
_WORLD_SETTINGS = ("world", "centerline", "start", "goal")


class ControllerSettings(RouteSettings, ScannerSettings, SafetySettings):
    """The user's limits, and what the scanner's messages do not state."""

    max_speed_m_s: Positive = ROBOT_SPEED_CAP_M_S
    """Speed cap for the fastest point of the body."""
    allow_empty_scans: bool = False
    """Whether to drive before the scanner has given a valid return."""


class Controller:
    """Runs the policy once per control period, and the health monitor and safety filter on every scan.

    Call `configure_scanner` before the first `process_scan`.
    """

    def __init__(self, policy: Policy, task: CarTask, settings: ControllerSettings) -> None:
        self.task = task
        self.car = task.vehicle
        self.settings = settings.parse({**task.safety_defaults, **settings.model_dump(exclude_unset=True)})
        self.messages = MessageCache(settings, self.car.laser_m)
        self.navigator = Navigator(task, settings, self.messages) if settings.has_route else None
        self._runner = policy.start(1)
        self.requires_odometry = self._runner.needs_odometry or task.has_goal
        self.fallback_goal_m: complex | None = None
        """A body-frame goal to use while no goal can be located."""
        self.state = State.NO_SCANS
        self.state_counts = Counter[State]()
        self.requested_action = Action()
        """The policy's last action."""
        self.action = Action()
        """The last action after the safety filter."""
        self.returns_m: Array = np.empty(0, complex)
        """The returns of the last scan, as body-frame points."""
        self._monitor: HealthMonitor | None = None
        self._policy_state_action = Action()
        self._is_state_update_pending = False
        self._has_arrived = False
        self._pose_epoch = 0
        self._ranges_bytes = b""
        self._ranges_changed_s = 0.0
        self._scan_stamp_ns = 0
        self._scan_received_s = -math.inf
        self._policy_due_s = -math.inf
        self._policy_ran_s = -math.inf

    def configure_scanner(
        self, scanner: ScanStatistics, is_armed: bool, has_transform_topics: bool = False
    ) -> str | None:
        """Adapt to a measured scanner.

        Args:
            scanner: The statistics of a sample of scans.
            is_armed: Whether the robot follows the commands, which enables the command checks.
            has_transform_topics: Whether any topic carries transforms, including unsubscribed topics.

        Returns:
            The reason why the robot must not be armed, or None.
        """
        car = self.car
        mount = self.messages.resolve_mount(scanner.first_scan)
        view_deg = scanner.compute_view_deg(mount)
        range_m = max(scanner.range_max_m, car.range_m) if scanner.has_adaptive_range else scanner.range_max_m
        self._is_armed = is_armed
        self._scan_period_s = scanner.period_s or car.dt_s
        self._scan_timeout_s = compute_scan_timeout(scanner.max_period_s or car.dt_s)
        self._resampler = Resampler(car, self.settings.nan_is_no_return, scanner.has_adaptive_range)
        self._commands = CommandModel(car, compute_scan_timeout(self._scan_period_s))
        self._safety = SafetyFilter(car, self.settings, self._scan_period_s, range_m, mount.position_m)
        self._monitor = HealthMonitor(
            car,
            scanner,
            range_m if range_m < math.inf else car.range_m,
            view_deg,
            self._commands if is_armed else None,
            self.settings.allow_empty_scans,
        )
        if self.messages.odometry:
            self._monitor.handle_odometry(self.messages.odometry, self.messages.odometry_received_s)
        if self.messages.goal:
            self._monitor.handle_new_goal(self.messages.goal)
        if self.messages.mount_source == "assumed" and (self.messages.transforms or has_transform_topics):
            return (
                f"transforms are published, but none places the scan's frame {scanner.first_scan.frame!r} "
                "on the body: publish one on tf_static in the scan's namespace, or give --mount"
            )
        return self._find_incompatibility(scanner)

    def _find_incompatibility(self, scanner: ScanStatistics) -> str | None:
        mount = self.messages.resolve_mount(scanner.first_scan)
        assert self._runner.downsampler
        reasons = scanner.find_incompatibilities(self.car, self._runner.downsampler, mount)
        if not reasons:
            return None
        remedies = [NAN_REMEDY] * scanner.has_masked_view(mount)
        remedies.append(self._suggest_training(scanner.get_car_settings(self.car, mount)))
        return f"the scanner does not suit the policy: {'; '.join(reasons)}. {'. '.join(remedies)}"

    def _suggest_training(self, car_settings: dict[str, Any]) -> str:
        try:
            self.car.replace(**car_settings)
        except JinkError:
            return "No policy can be trained for this scanner: check its mount and its rate"
        vehicle = get_car_name(self.car) if get_car_name(self.car) in PRESETS else "YOUR_CAR.toml"
        options = " ".join(f"--{key.replace('_', '-')} {value:g}" for key, value in car_settings.items())
        task_name = "drive" if self.task.name == "roam" else self.task.name
        return f"Train a policy that fits: jink train {task_name} --vehicle {vehicle} {options}"

    def handle_message(self, message: Message | None, now_s: float) -> None:
        """Process `message`, received at `now_s`. Scans are ignored, and None counts as malformed."""
        if isinstance(message, PathMessage) and (goal := message.get_goal()):
            self.handle_message(goal, now_s)
        if not self.messages.handle_message(message, now_s) or not self._monitor:
            return
        if isinstance(message, Odometry):
            self._monitor.handle_odometry(message, now_s)
        elif isinstance(message, Goal):
            self._monitor.handle_new_goal(message)
            self._has_arrived = False
            self._policy_ran_s = -math.inf

    @property
    def scan_deadline_s(self) -> float:
        """The time at which the next scan is overdue."""
        return self._scan_received_s + self._scan_timeout_s

    def stop(self, now_s: float) -> Command:
        """Return a stop command whose steering angle is that of an arc which the filter checked."""
        self.action = Action(0.0, self._safety.stop_turn if self._monitor else 0.0)
        return self._make_command(now_s)

    def handle_scan_timeout(self, now_s: float) -> Command:
        """Return the stop command to send once `scan_deadline_s` has passed."""
        self.state = State.NO_SCANS
        return self.stop(now_s)

    def process_scan(self, scan: Scan, now_s: float) -> Command | None:
        """Return the command for `scan`, received at `now_s`, or None if its timestamp is stale."""
        assert self._monitor, "configure_scanner() must be called first"
        if not is_new_stamp(scan.stamp_ns, self._scan_stamp_ns, now_s > self.scan_deadline_s):
            return None
        self._scan_stamp_ns = scan.stamp_ns
        self._scan_received_s = now_s
        self._commands.advance_to(scan.stamp_ns / 1e9 or now_s)
        if stop_state := self._compute_action(self._monitor, scan, now_s):
            self.state = stop_state
            self.requested_action = Action()
            self._policy_due_s = -math.inf
            self._safety.cancel_recovery()
            self.stop(now_s)
        self.state_counts[self.state] += 1
        self._commands.set_action(self.action)
        return self._make_command(now_s)

    def prepare_next_scan(self) -> None:
        """Precompute state for the next `process_scan`. Call this method after the command is sent."""
        self._update_policy_state()
        if self._monitor:
            self._monitor.prepare_next_scan()

    def _update_policy_state(self) -> None:
        if self._is_state_update_pending:
            self._runner.amend([self._policy_state_action])
            self._is_state_update_pending = False

    def _compute_action(self, monitor: HealthMonitor, scan: Scan, now_s: float) -> State | None:
        """Set `action` and `state`, or return the reason to stop."""
        time_s = scan.stamp_ns / 1e9 or now_s
        resampled = self._resampler.resample_scan(scan, self.messages.resolve_mount(scan))
        self.returns_m = self._resampler.get_obstacle_points(resampled.polar)
        odometry = self.messages.odometry if self.messages.has_recent_odometry(now_s) else None
        if self._is_armed and self.messages.mount_source == "assumed" and self.messages.transforms:
            return State.MOUNT_UNKNOWN
        if self.requires_odometry and not odometry:
            return State.NO_ODOMETRY
        if fault := monitor.find_fault(scan, resampled, now_s, bool(odometry), self._safety.blind_radius_m):
            return fault
        if self._pose_epoch != monitor.pose_epoch:
            self._pose_epoch = monitor.pose_epoch
            self._safety.reset()
        pose = monitor.pose if odometry else self._commands.pose
        polar = resampled.polar
        frame = Frame(pose.position_m, cmath.rect(1, pose.heading_rad))
        hidden_m = self._safety.add_scan(polar.ranges_m, polar.origin_m, scan.range_min_m, frame, time_s)
        if (ranges_bytes := polar.ranges_m.tobytes()) != self._ranges_bytes:
            self._ranges_bytes = ranges_bytes
            self._ranges_changed_s = time_s
        goal_m = self._locate_goal(resampled.beam_ranges_m, now_s, time_s)
        if isinstance(goal_m, State):
            return goal_m
        velocities = [Velocity(odometry.speed_m_s, odometry.yaw_rate_rad_s)] if odometry else []
        if self._is_armed or not odometry:
            velocities.append(self._commands.velocity)
        self._update_policy_state()
        if self._schedule_policy(time_s):
            self._run_policy(
                self._resampler.add_points(resampled.beam_ranges_m, hidden_m), goal_m, velocities[0]
            )
        scan_age_s = monitor.scan_delay_s + min(max(0.0, time_s - self._ranges_changed_s), _MAX_REPEAT_AGE_S)
        motion = MotionEstimate(velocities[0], velocities[-1], scan_age_s)
        result = self._safety.filter_action(self.requested_action, motion)
        self.action = result.action
        if not math.dist(self.action, self._policy_state_action) <= _ACTION_TOLERANCE:  # also for NaN
            self._is_state_update_pending = True
            self._policy_state_action = self.action
        if result.is_limited_by_unobserved_space and not result.scale:
            self.state = State.UNOBSERVED_SPACE
        elif self._is_armed and not result.scale and self._safety.is_deadlocked:
            self.state = State.BLOCKED
        else:
            self.state = State.DRIVING if result.scale == 1 else State.BRAKING
        return None

    def _locate_goal(self, ranges_m: Floats, now_s: float, time_s: float) -> complex | State | None:
        """Return the policy's goal in the body frame, the reason to stop, or None if the task has no goal."""
        if not isinstance(self.task, Navigate):
            return None
        if self.navigator:
            local_goal = self.navigator.compute_local_goal(ranges_m, now_s, time_s)
            if isinstance(local_goal, State):
                return local_goal
            if local_goal.is_new:
                self._policy_ran_s = -math.inf
            return local_goal.position_m
        goal_m = self.messages.locate_goal()
        goal_m = self.fallback_goal_m if goal_m is None else goal_m
        if goal_m is None:
            return State.NO_GOAL_TRANSFORM if self.messages.goal else State.NO_GOAL
        self._has_arrived |= abs(goal_m) <= self.task.goal_tolerance_m
        return State.ARRIVED if self._has_arrived else goal_m

    def _schedule_policy(self, time_s: float) -> bool:
        """Return whether the policy is due at `time_s`, and if so schedule its next step."""
        if not 0 <= time_s - self._policy_ran_s <= _STATE_RESET_TIMEOUT_S + self.car.dt_s:
            self._runner.reset()
            self._policy_due_s = -math.inf
        if time_s < self._policy_due_s - self._scan_period_s / 2:
            return False
        is_late = time_s > self._policy_due_s + self._scan_period_s / 2
        self._policy_due_s = (time_s if is_late else self._policy_due_s) + self.car.dt_s
        self._policy_ran_s = time_s
        return True

    def _run_policy(self, ranges_m: Floats, goal_m: complex | None, velocity: Velocity) -> None:
        goal = (goal_m.real, goal_m.imag) if self.task.has_goal and goal_m is not None else ()
        observation = np.concatenate((ranges_m, (*goal, *velocity)))
        self.requested_action = Action(*self._runner.act(observation[None])[0].tolist())
        self._policy_state_action = self.requested_action

    def _make_command(self, now_s: float) -> Command:
        """Stamp the current action on the clock of the odometry, or else of the scanner."""
        if self.messages.odometry:
            stamp_ns = self.messages.odometry.stamp_ns
            elapsed_s = now_s - self.messages.odometry_received_s
        else:
            stamp_ns = self._scan_stamp_ns
            elapsed_s = now_s - self._scan_received_s
        return make_command(self.car, stamp_ns + round(1e9 * elapsed_s) if stamp_ns else 0, *self.action)


def load_car_policy(source: PolicySource, source_task: str | None, overrides: Mapping[str, Any]) -> Policy:
    """Load the policy of a car.

    Args:
        source: Any source that `jink.load_policy` accepts.
        source_task: The name of the task of a source that does not state it.
        overrides: The user's task settings, which configure a source that stores none.

    Raises:
        JinkError: If the policy is not for a car, or neither the source nor `overrides` names its real car.
    """
    policy = open_policy(source)
    task_name = select_task_name(policy, source_task)
    if task_name not in ("drive", "roam", "navigate", "race"):
        raise JinkError(f"{policy.name} is a policy for {task_name}, and jink robot drives only cars")
    if isinstance(policy, UnboundPolicy) and task_name != "drive" and "vehicle" not in overrides:
        raise JinkError(
            f"{policy.name} does not state the car that it is for: specify the car with --vehicle"
        )
    return bind_policy(policy, task_name, overrides)


def create_controller(
    source: PolicySource, overrides: Mapping[str, Any], settings: ControllerSettings, *, is_live: bool = False
) -> Controller:
    """Load a car's policy and create its controller.

    Args:
        source: The policy, or its name or path.
        overrides: Task settings that override the policy's training configuration.
        settings: The controller's settings.
        is_live: Whether the controller runs in real time, which gives a wrapped policy a timeout.

    Raises:
        JinkError: If the policy is not for a car, does not fit the overrides, or fails in a trial step.
    """
    policy = load_car_policy(source, None, overrides)
    is_wrapped = isinstance(policy, WrappedPolicy)
    if is_live and isinstance(policy, WrappedPolicy):
        policy = add_timeout(policy)
    if policy.task == "drive" and "vehicle" not in overrides:
        raise JinkError(
            f"{policy.name} was trained for the simple car at {policy.task_settings['speed_m_s']:g} m/s: "
            "specify the target car with --vehicle; steering is scaled to that car's size and limits"
        )
    task_settings = {
        name: value for name, value in policy.task_settings.items() if name not in _WORLD_SETTINGS
    }
    policy, task = load_policy_and_task(replace(policy, task_settings=task_settings), dict(overrides))
    assert isinstance(task, CarTask)
    if getattr(task, "observes_line", False):
        raise JinkError(f"{policy.name} needs the map and the true pose (observes_line), which a robot lacks")
    if is_wrapped:
        _run_trial_step(policy, task)
    return Controller(policy, task, settings)


def _run_trial_step(policy: Policy, task: CarTask) -> None:
    """Run `policy` at rest in open space, so that it compiles, or fails, before the robot moves."""
    goal_m = (task.max_goal_distance_m, 0) if isinstance(task, Navigate) else ()
    policy.start(1).act([[*np.full(task.vehicle.beams, task.vehicle.range_m), *goal_m, *Velocity(0, 0)]])
