"""Connects a robot's messages to a route follower: its map, its pose, and a goal, waypoints or a path."""

import importlib
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from pydantic import model_validator

from jink.core.arrays import Floats
from jink.core.config import Positive, Settings
from jink.core.errors import JinkError
from jink.deploy.health.localization import LocalizationCheck
from jink.deploy.message_cache import MessageCache
from jink.deploy.messages import Goal, MapMessage, PathMessage
from jink.deploy.states import State
from jink.deploy.transforms import Pose2D
from jink.geometry.complex_plane import to_complex
from jink.routes.follower import RouteFollower, RouteStatus
from jink.routes.planner import Planner
from jink.routes.settings import Waypoints, load_map
from jink.tasks.cars.task import CarTask, Navigate

_DEFAULT_MAP_FRAME = "map"
_DEFAULT_PATH_TIMEOUT_S = 3.0  # three periods of Nav2's replanning
_DEFAULT_LOCALIZER_TIMEOUT_S = 2.0  # AMCL publishes at every scan, and postdates the transform by 1 s
_STOP_STATES = {
    RouteStatus.PLANNING: State.PLANNING,
    RouteStatus.ARRIVED: State.ARRIVED,
    RouteStatus.INVALID_START: State.OFF_MAP,
    RouteStatus.UNREACHABLE: State.GOAL_UNREACHABLE,
    RouteStatus.OBSTRUCTED: State.ROUTE_OBSTRUCTED,
}


class RouteSettings(Settings):
    """The source of a robot's route. With none, the policy drives straight at each goal."""

    map: Path | None = None
    map_topic: str | None = None
    map_frame: str | None = None
    """The frame of the file `map`."""
    waypoints: Waypoints | None = None
    """In the map's frame, or without a map in the odometry's."""
    path_topic: str | None = None
    path_timeout_s: Positive | None = None
    localizer_timeout_s: Positive | None = None

    @model_validator(mode="after")
    def _validate_route_sources(self) -> Self:
        if self.map and self.map_topic:
            raise ValueError("give --map or --map-topic, not both")
        if self.path_topic and (self.map or self.map_topic or self.waypoints):
            raise ValueError(
                "--path-topic follows another planner's path, so it excludes --map, --map-topic and "
                "--waypoints"
            )
        if self.map_frame and not self.map:
            raise ValueError("--map-frame has no effect without --map")
        if self.path_timeout_s and not self.path_topic:
            raise ValueError("--path-timeout-s has no effect without --path-topic")
        if self.localizer_timeout_s and not (self.map or self.map_topic or self.path_topic):
            raise ValueError("--localizer-timeout-s has no effect without --map, --map-topic or --path-topic")
        return self

    @property
    def has_route(self) -> bool:
        return bool(self.map or self.map_topic or self.waypoints or self.path_topic)

    @property
    def accepts_goals(self) -> bool:
        """Whether the goal topic sets the destination."""
        return not (self.waypoints or self.path_topic)


class LocalGoal(NamedTuple):
    position_m: complex
    """In the body frame."""
    is_new: bool
    """Whether the policy's state must be reset."""


class Navigator:
    """Computes the policy's local goal from the latest messages.

    Args:
        task: The policy's task.
        settings: The source of the route.
        messages: The controller's messages.

    Raises:
        JinkError: If `task` has no goal, or the map file is invalid or over a limit.
    """

    def __init__(self, task: CarTask, settings: RouteSettings, messages: MessageCache) -> None:
        if not isinstance(task, Navigate):
            raise JinkError(f"a route needs a policy for navigate; got a policy for {task.name}")
        self._task = task
        self._settings = settings
        self._messages = messages
        self._localization = LocalizationCheck(
            messages, settings.localizer_timeout_s or _DEFAULT_LOCALIZER_TIMEOUT_S
        )
        self._frame = ""  # of the map or the path; empty for the odometry's
        self._map: MapMessage | None = None
        self._path: PathMessage | None = None
        self._goal: Goal | None = None
        self._has_arrived = False
        planner = None
        if settings.map:
            planner = Planner(load_map(settings.map), task.vehicle, task.goal_tolerance_m)
            _ = planner.graph  # a cached property, which rejects an unusable map before the robot is armed
            self._frame = (settings.map_frame or _DEFAULT_MAP_FRAME).lstrip("/")
        if settings.map_topic:
            importlib.import_module("scipy.sparse.csgraph")  # now, and not while the control loop runs
        self.follower = RouteFollower(task.vehicle, task.goal_tolerance_m, 1, planner)
        if settings.waypoints:
            self.follower.set_waypoints(0, to_complex(settings.waypoints))
            messages.goal = Goal(0, *settings.waypoints[-1])  # an odometry jump then invalidates the route

    def compute_local_goal(self, ranges_m: Floats, now_s: float, time_s: float) -> LocalGoal | State:
        """Return the local goal for a scan, or the reason to stop.

        Args:
            ranges_m: The scan along the policy's beams.
            now_s: The arrival time of the scan.
            time_s: The scan's stamp, or else `now_s`.

        Raises:
            JinkError: If a received map has no free cell, or is over one of the planner's limits.
        """
        pose = self._update_path(now_s) if self._settings.path_topic else self._update_destination(now_s)
        if isinstance(pose, State):
            return pose
        guidance = self.follower.update_routes(
            np.array([pose.position_m]), np.exp([1j * pose.heading_rad]), ranges_m[None], time_s
        )
        status = RouteStatus(guidance.statuses[0])
        self._has_arrived = status is RouteStatus.ARRIVED
        if status is not RouteStatus.FOLLOWING:
            return _STOP_STATES[status]
        return LocalGoal(complex(guidance.goals_m[0]), bool(guidance.has_new_goal[0]))

    def _update_destination(self, now_s: float) -> Pose2D | State:
        """Pass a new map or goal to the follower. Return the pose in the map's frame, or a reason to stop."""
        messages = self._messages
        if self._settings.map_topic and not self._update_map():
            return State.NO_MAP
        has_frames = bool(messages.odometry and messages.odometry.frame)  # LCM has only one frame
        frame = self._frame if has_frames else ""
        if not (pose := messages.locate_body(frame)):
            return State.NO_MAP_TRANSFORM
        if self._localization.has_fault(frame, pose, now_s):
            return State.LOCALIZATION_STALE
        if not (goal := messages.goal):
            return State.NO_GOAL
        if self._settings.accepts_goals and goal != self._goal:
            if not (pose_in_goal_frame := messages.locate_body(goal.frame)):
                return State.NO_GOAL_TRANSFORM
            goal_m = pose.to_parent(pose_in_goal_frame.to_child(complex(goal.x_m, goal.y_m)))
            self.follower.set_waypoints(0, np.array([goal_m]))
            self._goal = goal
        return pose

    def _update_map(self) -> bool:
        """Replace the planner if the map has changed, and return whether there is a map."""
        message = self._messages.map
        if message and message is not self._map:
            if not (self._map and message.has_same_content(self._map)):
                task = self._task
                self.follower.set_planner(
                    Planner(message.to_occupancy(), task.vehicle, task.goal_tolerance_m)
                )
                self._frame = message.frame or _DEFAULT_MAP_FRAME
            self._map = message
        return message is not None

    def _update_path(self, now_s: float) -> Pose2D | State:
        """Pass a new path to the follower. Return the pose in the path's frame, or a reason to stop."""
        messages = self._messages
        if not (path := messages.path):
            return State.NO_PATH
        is_new = path is not self._path and not (self._path and path.has_same_content(self._path))
        if self._has_arrived and not is_new:
            return State.ARRIVED
        if not len(path.points_m):
            return State.PATH_EMPTY
        if is_new and not path.is_within_limits():
            return State.PATH_INVALID
        if not (path.frame and (pose := messages.locate_body(path.frame))):
            return State.NO_PATH_TRANSFORM
        if self._localization.has_fault(path.frame, pose, now_s):
            return State.LOCALIZATION_STALE
        age_s = now_s - messages.path_received_s
        if path.stamp_ns and messages.odometry and messages.odometry.stamp_ns:
            age_s = max(age_s, (messages.odometry.stamp_ns - path.stamp_ns) / 1e9)
        if age_s > (self._settings.path_timeout_s or _DEFAULT_PATH_TIMEOUT_S):
            return State.PATH_STALE
        if is_new:
            self.follower.set_path(0, path.points_m, pose.position_m)
        self._path = path
        return pose
