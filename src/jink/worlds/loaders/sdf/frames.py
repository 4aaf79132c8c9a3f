"""The model tree of an SDF world, and the pose semantics of its frames."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from jink.core.arrays import Floats
from jink.core.errors import JinkError
from jink.worlds.loaders.sdf.xml_reader import get_text, parse_boolean, parse_numbers

MAX_FRAME_CHAIN_LENGTH = 100
SCOPE_DELIMITER = "::"
_IDENTITY = np.eye(4)
_IDENTITY.flags.writeable = False


@dataclass(eq=False)
class Model:
    """A `<model>`, or the `<world>` at the root of the tree, with its includes expanded."""

    name: str
    scoped_name: str
    """The name qualified by the ancestors' names, such as `house::table`. It is empty for the world."""
    element: Element
    path: Path
    """The file that defines the model."""
    pose_element: Element | None = None
    placement_frame: str = ""
    """The frame in the model that `pose_element` positions; by default the model frame."""
    is_merged: bool = False
    """Whether its frames and models belong to the scope of its parent."""
    children: list[Model] = field(default_factory=list)
    _frames: dict[str, Model | Element] = field(default_factory=dict, init=False)
    _frame_poses: dict[str, Floats] = field(default_factory=dict, init=False)

    def resolve_pose(self, pose_element: Element | None, default_frame: str = "", depth: int = 0) -> Floats:
        """Express a `<pose>` in this model's frame.

        Args:
            pose_element: A pose in this model's scope, or None for the identity.
            default_frame: The frame that applies if the pose has no `relative_to`.
            depth: The number of frames already followed.

        Returns:
            A homogeneous transform [4, 4].

        Raises:
            JinkError: If the pose is malformed, or its frame is unknown or part of a cycle.
        """
        frame_name = self.get_reference_frame(pose_element) or default_frame
        pose = parse_pose(pose_element)
        return self._resolve_frame(frame_name, depth) @ pose if frame_name else pose

    def resolve_child_pose(self, child: Model, depth: int = 0) -> Floats:
        """Return the transform [4, 4] from the model frame of `child` to this model's frame."""
        pose = self.resolve_pose(child.pose_element, depth=depth)
        if not child.placement_frame:
            return pose
        return pose @ np.linalg.inv(child._resolve_frame(child.placement_frame, depth))

    def get_reference_frame(self, pose_element: Element | None) -> str:
        """Return the name of the reference frame of `pose_element`, or an empty string if unset."""
        if pose_element is None:
            return ""
        # `frame` is the spelling before SDF 1.7. Gazebo Classic ignores it, so it may name anything.
        legacy_frame = pose_element.get("frame", "")
        is_known = legacy_frame and legacy_frame in self._get_frames()
        return pose_element.get("relative_to") or (legacy_frame if is_known else "")

    def _get_frames(self) -> dict[str, Model | Element]:
        """Map each frame name in this scope to its element or model, or to the merged model that has it."""
        if not self._frames:
            for child in self.children:
                self._frames |= dict.fromkeys(child._get_frames() if child.is_merged else [child.name], child)
            for tag in ("joint", "frame", "link"):
                self._frames |= {element.get("name", ""): element for element in self.element.findall(tag)}
        return self._frames

    def _resolve_frame(self, name: str, depth: int) -> Floats:
        if name == ("__model__" if self.scoped_name else "world"):
            return _IDENTITY
        if depth > MAX_FRAME_CHAIN_LENGTH:
            raise JinkError(
                f"the frame {name!r} is part of a cycle, or of a chain of more than "
                f"{MAX_FRAME_CHAIN_LENGTH} frames"
            )
        if name not in self._frame_poses:
            self._frame_poses[name] = self._compute_frame_pose(name, depth + 1)
        return self._frame_poses[name]

    def _compute_frame_pose(self, name: str, depth: int) -> Floats:
        frames = self._get_frames()
        prefix, _, suffix = (name, "", "") if name in frames else name.partition(SCOPE_DELIMITER)
        frame = frames.get(prefix)
        if isinstance(frame, Model):
            inner_name = name if frame.is_merged else suffix or "__model__"
            return self.resolve_child_pose(frame, depth) @ frame._resolve_frame(inner_name, depth)
        if frame is None or suffix:
            raise JinkError(f"a pose refers to the frame {name!r:.100}, which {self.name!r} does not define")
        default_frame = get_text(frame, "child") if frame.tag == "joint" else frame.get("attached_to", "")
        return self.resolve_pose(frame.find("pose"), default_frame, depth)


def parse_pose(element: Element | None) -> Floats:
    """Parse a `<pose>`, without regard to the frame that it is relative to.

    Args:
        element: The pose, or None for the identity.

    Returns:
        A homogeneous transform [4, 4].

    Raises:
        JinkError: If the numbers or the `rotation_format` are invalid.
    """
    if element is None:
        return _IDENTITY
    rotation_format = element.get("rotation_format") or "euler_rpy"
    if rotation_format not in ("euler_rpy", "quat_xyzw"):
        raise JinkError(f"rotation_format is {rotation_format!r:.60}; expected 'euler_rpy' or 'quat_xyzw'")
    is_quaternion = rotation_format == "quat_xyzw"
    values = parse_numbers(element, (0, 0, 0, 0, 0, 0, 1) if is_quaternion else (0, 0, 0, 0, 0, 0))
    pose = _IDENTITY.copy()
    pose[:3, 3] = values[:3]
    rotation = values[3:]
    if norm := math.hypot(*rotation):
        from scipy.spatial.transform import Rotation

        if is_quaternion:
            pose[:3, :3] = Rotation.from_quat(rotation / norm).as_matrix()
        else:
            is_in_degrees = parse_boolean(element.get("degrees"))
            pose[:3, :3] = Rotation.from_euler("xyz", rotation, degrees=is_in_degrees).as_matrix()
    return pose
