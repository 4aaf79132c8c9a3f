"""The latest messages other than scans, and the scanner mount, pose and goal position derived from them."""

import cmath
import math
from typing import Annotated, Literal

from pydantic import Field

from jink.core.config import CommaSeparated, Settings
from jink.deploy.messages import (
    Goal,
    MapMessage,
    Message,
    Odometry,
    PathMessage,
    Scan,
    TransformMessage,
    is_new_stamp,
)
from jink.deploy.transforms import Pose2D, ProjectedFrame, TransformTree

ODOMETRY_TIMEOUT_S = 0.25
_BODY_FRAME_NAMES = ("base_link", "base_footprint")

_Offset = Annotated[float, Field(ge=-10, le=10)]


class ScannerSettings(Settings):
    """Properties of the scanner that its messages do not state."""

    mount: Annotated[tuple[_Offset, _Offset, float], CommaSeparated] | None = None
    """The scanner's x and y in metres and its heading in degrees. Overrides the robot's transforms."""
    upside_down: bool = False
    """Whether the scanner is mounted upside down although the transforms do not say so."""
    nan_is_no_return: bool = False
    """Whether the driver sends NaN, and not +inf, for a beam with no return."""


class MessageCache:
    """Keeps the latest message of each kind other than scans.

    Args:
        settings: The user's overrides for the scanner mount.
        default_position_m: The scanner position to assume if neither `settings` nor a transform defines it.
    """

    def __init__(self, settings: ScannerSettings, default_position_m: tuple[float, float]) -> None:
        self._settings = settings
        self._assumed_mount = ProjectedFrame.from_pose(*default_position_m)
        self.transforms = TransformTree()
        self.mount_source: Literal["--mount", "/tf", "assumed"] = "assumed"
        self.odometry: Odometry | None = None
        self.odometry_received_s = -math.inf
        self.body_frame = ""
        """The odometry's child frame, once it is known."""
        self.goal: Goal | None = None
        self.map: MapMessage | None = None
        self.path: PathMessage | None = None
        self.path_received_s = -math.inf
        self.malformed_count = 0

    def handle_message(self, message: Message | None, now_s: float) -> bool:
        """Store `message`, received at `now_s`. None represents a malformed message.

        Returns:
            Whether `message` is newer odometry, or a goal that differs from `self.goal`.
        """
        match message:
            case None:
                self.malformed_count += 1
            case Odometry():
                previous_ns = self.odometry.stamp_ns if self.odometry else 0
                if is_new_stamp(message.stamp_ns, previous_ns, not self.has_recent_odometry(now_s)):
                    self.odometry = message
                    self.odometry_received_s = now_s
                    self.body_frame = message.child_frame
                    return True
            case Goal():
                previous_goal = self.goal
                self.goal = message._replace(stamp_ns=0)
                return self.goal != previous_goal
            case MapMessage():
                self.map = message
            case PathMessage():
                self.path = message
                self.path_received_s = now_s
            case TransformMessage():
                self.transforms.add_transforms(message, now_s)
        return False

    def has_recent_odometry(self, now_s: float) -> bool:
        """Return whether odometry was received within `ODOMETRY_TIMEOUT_S` of `now_s`."""
        return now_s <= self.odometry_received_s + ODOMETRY_TIMEOUT_S

    def resolve_mount(self, scan: Scan) -> ProjectedFrame:
        """Return the scanner's frame in the body frame, and set `mount_source`."""
        if self._settings.mount:
            x_m, y_m, heading_deg = self._settings.mount
            mount = ProjectedFrame.from_pose(x_m, y_m, math.radians(heading_deg))
            self.mount_source = "--mount"
        elif published_mount := self._find_published_mount(scan.frame):
            mount = published_mount
            self.mount_source = "/tf"
        else:
            mount = self._assumed_mount
            self.mount_source = "assumed"
        return mount._replace(y_axis=-1j * mount.x_axis) if self._settings.upside_down else mount

    def _find_published_mount(self, frame: str) -> ProjectedFrame | None:
        if self.body_frame and (mount := self.transforms.find_frame(frame, self.body_frame.__eq__)):
            return mount
        return self.transforms.find_frame(frame, lambda name: name.rpartition("/")[2] in _BODY_FRAME_NAMES)

    def locate_body(self, frame: str) -> Pose2D | None:
        """Return the body's pose in `frame`, where an empty name means the odometry's frame.

        A localizer corrects the published transform from the odometry's frame to the body, which may come
        from a filter. The odometry's own pose is therefore used only if that transform is not published.

        Returns:
            The pose, or None if there is no odometry or a transform is missing.
        """
        if not (odometry := self.odometry):
            return None
        if frame and (body := self.transforms.find_frame(odometry.child_frame, frame.__eq__)):
            return Pose2D(body.position_m, cmath.phase(body.x_axis))
        if not (origin := self.transforms.find_frame(odometry.frame, (frame or odometry.frame).__eq__)):
            return None
        position_m = origin.position_m + origin.x_axis * odometry.x_m + origin.y_axis * odometry.y_m
        return Pose2D(position_m, cmath.phase(origin.x_axis) + odometry.heading_rad)

    def locate_goal(self) -> complex | None:
        """Return the goal in the body frame, or None if the goal, odometry or a transform is missing."""
        goal = self.goal
        odometry = self.odometry
        if not (goal and odometry):
            return None
        odometry_frame = self.transforms.find_frame(odometry.frame, (goal.frame or odometry.frame).__eq__)
        if not odometry_frame:
            return None
        body = Pose2D(complex(odometry.x_m, odometry.y_m), odometry.heading_rad)
        return body.to_child(odometry_frame.to_child(complex(goal.x_m, goal.y_m)))
