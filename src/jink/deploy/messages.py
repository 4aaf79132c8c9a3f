"""Messages between a robot and its controller, independent of the transport."""

import math
from typing import NamedTuple, Self

import numpy as np

from jink.core.arrays import Array, Floats
from jink.vehicles.car.config import Car
from jink.worlds.occupancy import FREE, OCCUPIED, Occupancy

MAX_BEAM_COUNT = 65_536
MAX_PATH_POSE_COUNT = 20_000
MAX_PATH_LENGTH_M = 10_000
_MAX_FREE_PERCENT = 25  # the default free_thresh of Nav2's map_saver
_OCCUPIED_PERCENT = 100
_UNKNOWN_PERCENT = -1
_MIN_RESOLUTION_M = 0.001
_MAX_RESOLUTION_M = 10
_MAX_MAGNITUDE = 1e8  # of any coordinate or speed; UTM northings reach 1e7 m
_MIN_SCAN_SPAN_RAD = 1e-3
_MAX_SCAN_SPAN_RAD = 1.1 * math.tau  # a scanner may overshoot a full revolution
_QUATERNION_NORM_TOLERANCE = 0.1


class Scan(NamedTuple):
    """A raw laser scan. Beam k points `angle_min_rad + k * angle_increment_rad` from the scanner's x axis."""

    stamp_ns: int
    ranges_m: Floats
    angle_min_rad: float
    angle_increment_rad: float
    range_min_m: float
    range_max_m: float
    frame: str = ""

    @property
    def span_rad(self) -> float:
        """The angle between the first and the last beam."""
        return abs(self.angle_increment_rad) * (len(self.ranges_m) - 1)


class Odometry(NamedTuple):
    """The pose of `child_frame` in `frame`, and its velocity in `child_frame`."""

    stamp_ns: int
    x_m: float
    y_m: float
    heading_rad: float
    speed_m_s: float
    yaw_rate_rad_s: float
    frame: str = ""
    child_frame: str = ""


class Goal(NamedTuple):
    """A goal position in `frame`. An empty frame means the odometry's frame."""

    stamp_ns: int
    x_m: float
    y_m: float
    frame: str = ""


class PathMessage(NamedTuple):
    """Another planner's path in `frame`."""

    stamp_ns: int
    points_m: Array
    """[poses]: x + iy."""
    frame: str = ""

    def is_within_limits(self) -> bool:
        """Return whether all points are finite, and their number and the path's length are allowed."""
        return bool(
            len(self.points_m) <= MAX_PATH_POSE_COUNT
            and (np.abs(self.points_m) < _MAX_MAGNITUDE).all()
            and np.abs(np.diff(self.points_m)).sum() <= MAX_PATH_LENGTH_M
        )

    def has_same_content(self, other: PathMessage) -> bool:
        """Return whether `other` differs in its stamp at most."""
        return self.frame == other.frame and np.array_equal(self.points_m, other.points_m)

    def get_goal(self) -> Goal | None:
        """Return the end of the path, or None if the path is empty or not within the limits."""
        if not (len(self.points_m) and self.is_within_limits()):
            return None
        end_m = complex(self.points_m[-1])
        return Goal(self.stamp_ns, end_m.real, end_m.imag, self.frame)


class MapMessage(NamedTuple):
    """An occupancy grid in `frame`."""

    stamp_ns: int
    percentages: Array
    """[rows, columns] of int8, from the bottom row up: the probability of an obstacle, or -1 if unknown."""
    resolution_m: float
    origin: tuple[float, float, float]
    """x, y and yaw of the lower left corner."""
    frame: str = ""

    @classmethod
    def from_occupancy(cls, stamp_ns: int, occupancy: Occupancy, frame: str) -> Self:
        """Return the message of `occupancy`, in which unmapped cells are unknown."""
        percentages = np.full(occupancy.cells.shape, _UNKNOWN_PERCENT, np.int8)
        percentages[occupancy.cells == FREE] = 0
        percentages[occupancy.cells == OCCUPIED] = _OCCUPIED_PERCENT
        return cls(stamp_ns, percentages, occupancy.resolution_m, occupancy.origin, frame)

    def to_occupancy(self) -> Occupancy:
        """Return the grid, in which every cell that is not known to be free is occupied."""
        is_free = self.percentages.view(np.uint8) <= _MAX_FREE_PERCENT
        return Occupancy(
            np.where(is_free, np.uint8(FREE), np.uint8(OCCUPIED)), self.resolution_m, self.origin
        )

    def has_same_content(self, other: MapMessage) -> bool:
        """Return whether `other` differs in its stamp at most."""
        has_same_frame = (self.resolution_m, self.origin, self.frame) == (
            other.resolution_m,
            other.origin,
            other.frame,
        )
        return has_same_frame and np.array_equal(self.percentages, other.percentages)


class Transform(NamedTuple):
    """The pose of `child_frame` in `parent_frame`."""

    parent_frame: str
    child_frame: str
    position_m: tuple[float, float, float]
    quat_wxyz: tuple[float, float, float, float]


class TransformMessage(NamedTuple):
    """The contents of one message on `tf` or `tf_static`."""

    stamp_ns: int
    transforms: tuple[Transform, ...]
    is_static: bool = False
    """Whether the topic is `tf_static`, whose transforms never expire."""


class Command(NamedTuple):
    """A drive command. The yaw rate or the steering angle is NaN if the message type lacks it."""

    stamp_ns: int
    speed_m_s: float = 0.0
    yaw_rate_rad_s: float = 0.0
    steering_rad: float = 0.0


type Message = Scan | Odometry | Goal | PathMessage | MapMessage | TransformMessage | Command


def make_command(car: Car, stamp_ns: int, speed_m_s: float, turn: float) -> Command:
    """Return the command for an action of `car`, where `turn` is its steering angle or yaw rate."""
    return Command(
        stamp_ns, speed_m_s, car.compute_yaw_rate(speed_m_s, turn), 0.0 if car.can_turn_in_place else turn
    )


def quaternion_to_heading(w: float, x: float, y: float, z: float) -> float:
    """Return the yaw angle of a quaternion, in radians."""
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def heading_to_quaternion(heading_rad: float) -> tuple[float, float, float, float]:
    """Return the quaternion (w, x, y, z) of a rotation about the z axis."""
    return math.cos(heading_rad / 2), 0.0, 0.0, math.sin(heading_rad / 2)


def is_new_stamp(stamp_ns: int, previous_ns: int, has_timed_out: bool) -> bool:
    """Return whether a message supersedes the previous message on the same topic.

    Args:
        stamp_ns: The message's timestamp. 0 means unstamped, and is always accepted.
        previous_ns: The timestamp of the last accepted message.
        has_timed_out: Whether the last message has expired. If so, an earlier timestamp is accepted,
            as after a clock reset.
    """
    return stamp_ns == 0 or stamp_ns > previous_ns or (has_timed_out and stamp_ns != previous_ns)


def is_valid(message: Message) -> bool:
    """Return whether the numeric fields of `message` are finite and within their limits."""
    match message:
        case Scan():
            return (
                1 < len(message.ranges_m) <= MAX_BEAM_COUNT
                and _MIN_SCAN_SPAN_RAD < message.span_rad < _MAX_SCAN_SPAN_RAD
                and _are_bounded(message.angle_min_rad, message.range_min_m)
                and message.range_max_m > message.range_min_m >= 0
            )
        case Odometry(_, x_m, y_m, heading_rad, speed_m_s, yaw_rate_rad_s):
            return _are_bounded(x_m, y_m, heading_rad, speed_m_s, yaw_rate_rad_s)
        case Goal():
            return _are_bounded(message.x_m, message.y_m)
        case PathMessage():
            return True  # an invalid path must stop the robot, and not leave the previous path in force
        case MapMessage():
            return (
                _are_bounded(*message.origin)
                and _MIN_RESOLUTION_M <= message.resolution_m <= _MAX_RESOLUTION_M
            )
        case TransformMessage():
            return all(
                _are_bounded(*transform.position_m)
                and abs(math.hypot(*transform.quat_wxyz) - 1) < _QUATERNION_NORM_TOLERANCE
                for transform in message.transforms
            )
        case Command(_, speed_m_s, yaw_rate_rad_s, steering_rad):
            return _are_bounded(speed_m_s) and (_are_bounded(yaw_rate_rad_s) or _are_bounded(steering_rad))


def _are_bounded(*values: float) -> bool:
    return math.hypot(*values) < _MAX_MAGNITUDE
