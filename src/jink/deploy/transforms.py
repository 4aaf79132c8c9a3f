"""Planar poses and the robot's transform tree. A point in the plane is the complex number x + iy."""

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from jink.core.arrays import Floats
from jink.deploy.messages import Transform, TransformMessage
from jink.geometry.rotations import Quaternion, compute_body_axes

_MAX_FRAME_COUNT = 10_000
_MAX_TREE_DEPTH = 64


class Pose2D(NamedTuple):
    """The pose of a child frame in its parent frame. The heading is not wrapped."""

    position_m: complex = 0j
    heading_rad: float = 0.0

    def to_child(self, points_m: Any) -> Any:
        """Transform a point, or an array of points, from the parent frame to the child frame."""
        return (points_m - self.position_m) * cmath.rect(1, -self.heading_rad)

    def to_parent(self, points_m: Any) -> Any:
        """Transform a point, or an array of points, from the child frame to the parent frame."""
        return points_m * cmath.rect(1, self.heading_rad) + self.position_m

    def relative_to(self, origin: Pose2D) -> Pose2D:
        """Return this pose in the child frame of `origin`."""
        return Pose2D(origin.to_child(self.position_m), self.heading_rad - origin.heading_rad)

    def move_along_arc(self, distance_m: float, angle_rad: float) -> Pose2D:
        """Return the pose after a short arc of signed length `distance_m` that turns by `angle_rad`."""
        chord_m = cmath.rect(distance_m, self.heading_rad + angle_rad / 2)
        return Pose2D(self.position_m + chord_m, self.heading_rad + angle_rad)


class ProjectedFrame(NamedTuple):
    """A 3D frame projected onto the ground plane of an ancestor. Unlike a `Pose2D` it may be mirrored."""

    position_m: complex
    x_axis: complex = 1
    y_axis: complex = 1j

    @classmethod
    def from_pose(cls, x_m: float, y_m: float, heading_rad: float = 0.0, upside_down: bool = False) -> Self:
        """Return the level frame at (`x_m`, `y_m`) with the heading `heading_rad`."""
        x_axis = cmath.rect(1, heading_rad)
        return cls(complex(x_m, y_m), x_axis, x_axis * (-1j if upside_down else 1j))

    def to_child(self, point_m: complex) -> complex:
        """Transform a point from the ancestor frame to this frame, which must be level."""
        offset_m = point_m - self.position_m
        return complex((offset_m * self.x_axis.conjugate()).real, (offset_m * self.y_axis.conjugate()).real)

    def __str__(self) -> str:
        is_mirrored = (self.y_axis * self.x_axis.conjugate()).imag < 0
        heading_deg = math.degrees(cmath.phase(self.x_axis))
        position = f"({self.position_m.real:.3f}, {self.position_m.imag:.3f}) m"
        return f"{position}, facing {heading_deg:.0f}°" + ", upside down" * is_mirrored


class TransformTree:
    """The latest transform from each frame to its parent."""

    def __init__(self) -> None:
        self._transforms: dict[str, Transform] = {}
        self._stamps_ns: dict[str, int] = {}
        self._update_times_s: dict[str, float] = {}

    def __bool__(self) -> bool:
        return bool(self._transforms)

    def add_transforms(self, message: TransformMessage, now_s: float) -> None:
        """Store the transforms of `message`, received at `now_s`, in place of those of the same children."""
        for transform in message.transforms:
            child_frame = transform.child_frame
            if child_frame not in self._transforms and len(self._transforms) >= _MAX_FRAME_COUNT:
                continue
            self._transforms[child_frame] = transform
            if not message.stamp_ns or message.stamp_ns != self._stamps_ns.get(child_frame):
                self._stamps_ns[child_frame] = message.stamp_ns
                self._update_times_s[child_frame] = math.inf if message.is_static else now_s

    def get_update_time(self, transform: Transform) -> float:
        """Return the arrival time of the latest stamp of a stored `transform`, or inf if it is static."""
        return self._update_times_s[transform.child_frame]

    def find_frame(self, frame: str, is_target: Callable[[str], bool]) -> ProjectedFrame | None:
        """Return `frame` in the nearest ancestor whose name satisfies `is_target`, or None if none does."""
        chain = self.find_chain(frame, is_target)
        return None if chain is None else _compose_transforms(chain)

    def find_chain(self, frame: str, is_target: Callable[[str], bool]) -> tuple[Transform, ...] | None:
        """Return the transforms that `find_frame` composes, from `frame` up, or None."""
        chain: list[Transform] = []
        while not is_target(frame):
            if frame not in self._transforms or len(chain) == _MAX_TREE_DEPTH:
                return None
            chain.append(self._transforms[frame])
            frame = chain[-1].parent_frame
        return tuple(chain)


@functools.lru_cache(maxsize=16)
def _compose_transforms(chain: tuple[Transform, ...]) -> ProjectedFrame:
    position_m = np.zeros(3)
    axes = np.eye(3)  # one axis per row
    for transform in chain:
        quat_wxyz = np.array(transform.quat_wxyz)
        rotation: Floats = np.array(compute_body_axes(Quaternion(*quat_wxyz / np.linalg.norm(quat_wxyz))))
        position_m = position_m @ rotation + transform.position_m
        axes = axes @ rotation
    return ProjectedFrame(complex(*position_m[:2]), complex(*axes[0, :2]), complex(*axes[1, :2]))
