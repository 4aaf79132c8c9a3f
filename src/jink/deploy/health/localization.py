"""Detects a localizer that has stopped updating the robot's pose."""

import math

from jink.deploy.message_cache import MessageCache
from jink.deploy.transforms import Pose2D

_BODY_TRANSFORM_TIMEOUT_S = (
    0.5  # from the odometry's frame; unlike a correction, it changes with every motion
)
_MIN_DISPLACEMENT_M = 0.1
_MIN_ROTATION_RAD = 0.2


class LocalizationCheck:
    """Checks that the transforms of a pose are still published, and that the pose follows the odometry.

    Args:
        messages: The controller's messages.
        timeout_s: The maximum age of a transform, and the maximum delay of the pose behind the odometry.
    """

    def __init__(self, messages: MessageCache, timeout_s: float) -> None:
        self._messages = messages
        self._timeout_s = timeout_s
        self._pose: Pose2D | None = None
        self._odometry_pose = Pose2D()  # at the last change of `_pose`
        self._moved_at_s = math.inf

    def has_fault(self, frame: str, pose: Pose2D, now_s: float) -> bool:
        """Return whether `pose`, from `MessageCache.locate_body(frame)`, is stale at `now_s`."""
        is_frozen = self._is_pose_frozen(pose, now_s)
        return is_frozen or self._has_expired_transform(frame, now_s)

    def _has_expired_transform(self, frame: str, now_s: float) -> bool:
        odometry = self._messages.odometry
        assert odometry
        tree = self._messages.transforms
        is_target = (frame or odometry.frame).__eq__
        body_chain = tree.find_chain(odometry.child_frame, is_target) if frame else None
        return any(
            now_s - tree.get_update_time(transform)
            > (_BODY_TRANSFORM_TIMEOUT_S if transform.parent_frame == odometry.frame else self._timeout_s)
            for transform in body_chain or tree.find_chain(odometry.frame, is_target) or ()
        )

    def _is_pose_frozen(self, pose: Pose2D, now_s: float) -> bool:
        odometry_pose = self._messages.locate_body("")
        assert odometry_pose
        if pose != self._pose:
            self._pose = pose
            self._odometry_pose = odometry_pose
            self._moved_at_s = math.inf
        displacement_m, rotation_rad = odometry_pose.relative_to(self._odometry_pose)
        rotation_rad = math.remainder(rotation_rad, math.tau)
        if abs(displacement_m) > _MIN_DISPLACEMENT_M or abs(rotation_rad) > _MIN_ROTATION_RAD:
            self._moved_at_s = min(self._moved_at_s, now_s)
        return now_s > self._moved_at_s + self._timeout_s
