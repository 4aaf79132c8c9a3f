"""Codecs between ROS messages and jink's messages."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from jink.deploy.messages import (
    MAX_PATH_POSE_COUNT,
    Command,
    Goal,
    MapMessage,
    Message,
    Odometry,
    PathMessage,
    Scan,
    Transform,
    TransformMessage,
    heading_to_quaternion,
    quaternion_to_heading,
)
from jink.deploy.topics import Codec, Topic, TopicSchema

_ACKERMANN_DEFINITIONS = {
    "AckermannDrive": "\n".join(
        f"float32 {name}"
        for name in ("steering_angle", "steering_angle_velocity", "speed", "acceleration", "jerk")
    ),
    "AckermannDriveStamped": "std_msgs/Header header\nAckermannDrive drive",
}
_BODY_FRAME = "base_link"
_MAX_PATH_BYTES = 128 * MAX_PATH_POSE_COUNT  # a pose takes 72 bytes, or more with a long frame name

TYPESTORE = get_typestore(Stores.ROS2_HUMBLE)
for _name, _fields in _ACKERMANN_DEFINITIONS.items():
    TYPESTORE.register(get_types_from_msg(_fields, f"ackermann_msgs/msg/{_name}"))
_CLASSES_BY_SHORT_NAME = {
    name.rpartition("/")[2]: message_class
    for name, message_class in TYPESTORE.types.items()
    if name.startswith(("builtin_", "std_", "geometry_", "sensor_", "nav_", "tf2_", "ackermann_"))
}


def _make_message(name: str, *fields: Any) -> Any:
    return _CLASSES_BY_SHORT_NAME[name](*fields)


def _make_header(stamp_ns: int, frame: str) -> Any:
    return _make_message("Header", _make_message("Time", *divmod(stamp_ns, 10**9)), frame)


def _read_stamp(message: Any) -> int:
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def _normalize_frame(name: str) -> str:
    return name.lstrip("/")


def _make_quaternion(w: float, x: float, y: float, z: float) -> Any:
    return _make_message("Quaternion", x, y, z, w)


def _read_wxyz(quaternion: Any) -> tuple[float, float, float, float]:
    return quaternion.w, quaternion.x, quaternion.y, quaternion.z


def _make_pose(x_m: float, y_m: float, heading_rad: float) -> Any:
    return _make_message(
        "Pose", _make_message("Point", x_m, y_m, 0.0), _make_quaternion(*heading_to_quaternion(heading_rad))
    )


def _make_twist(motion: Command | Odometry) -> Any:
    return _make_message(
        "Twist",
        _make_message("Vector3", motion.speed_m_s, 0.0, 0.0),
        _make_message("Vector3", 0.0, 0.0, motion.yaw_rate_rad_s),
    )


def _write_scan(scan: Scan) -> Any:
    angle_max_rad = scan.angle_min_rad + scan.angle_increment_rad * (len(scan.ranges_m) - 1)
    return _make_message(
        "LaserScan",
        _make_header(scan.stamp_ns, scan.frame),
        scan.angle_min_rad,
        angle_max_rad,
        scan.angle_increment_rad,
        0.0,
        0.0,
        scan.range_min_m,
        scan.range_max_m,
        np.asarray(scan.ranges_m, np.float32),
        np.empty(0, np.float32),
    )


def _read_scan(message: Any) -> Scan:
    frame = _normalize_frame(message.header.frame_id)
    return Scan(
        _read_stamp(message),
        message.ranges,
        message.angle_min,
        message.angle_increment,
        message.range_min,
        message.range_max,
        frame,
    )


def _write_odometry(odometry: Odometry) -> Any:
    pose = _make_pose(odometry.x_m, odometry.y_m, odometry.heading_rad)
    covariance = np.zeros((6, 6)).ravel()
    return _make_message(
        "Odometry",
        _make_header(odometry.stamp_ns, odometry.frame),
        odometry.child_frame,
        _make_message("PoseWithCovariance", pose, covariance),
        _make_message("TwistWithCovariance", _make_twist(odometry), covariance),
    )


def _read_odometry(message: Any) -> Odometry:
    pose = message.pose.pose
    twist = message.twist.twist
    return Odometry(
        _read_stamp(message),
        pose.position.x,
        pose.position.y,
        quaternion_to_heading(*_read_wxyz(pose.orientation)),
        twist.linear.x,
        twist.angular.z,
        _normalize_frame(message.header.frame_id),
        _normalize_frame(message.child_frame_id),
    )


def _write_transforms(message: TransformMessage) -> Any:
    def write_transform(transform: Transform) -> Any:
        translation = _make_message("Vector3", *transform.position_m)
        pose = _make_message("Transform", translation, _make_quaternion(*transform.quat_wxyz))
        header = _make_header(message.stamp_ns, transform.parent_frame)
        return _make_message("TransformStamped", header, transform.child_frame, pose)

    return _make_message("TFMessage", [write_transform(transform) for transform in message.transforms])


def _read_transforms(message: Any) -> TransformMessage:
    def read_transform(stamped: Any) -> Transform:
        translation = stamped.transform.translation
        return Transform(
            _normalize_frame(stamped.header.frame_id),
            _normalize_frame(stamped.child_frame_id),
            (translation.x, translation.y, translation.z),
            _read_wxyz(stamped.transform.rotation),
        )

    stamp_ns = max(map(_read_stamp, message.transforms), default=0)
    return TransformMessage(stamp_ns, tuple(map(read_transform, message.transforms)))


def _write_goal(goal: Goal) -> Any:
    header = _make_header(goal.stamp_ns, goal.frame)
    return _make_message("PoseStamped", header, _make_pose(goal.x_m, goal.y_m, 0.0))


def _write_path(path: PathMessage) -> Any:
    goals = [
        Goal(path.stamp_ns, point_m.real, point_m.imag, path.frame) for point_m in path.points_m.tolist()
    ]
    return _make_message("Path", _make_header(path.stamp_ns, path.frame), list(map(_write_goal, goals)))


def _read_path(message: Any) -> PathMessage:
    positions = [stamped.pose.position for stamped in message.poses]
    points_m = np.array([complex(position.x, position.y) for position in positions], complex)
    return PathMessage(_read_stamp(message), points_m, _normalize_frame(message.header.frame_id))


def _decode_path(data: bytes) -> Message:
    """Decode a path. An oversized one would stall the control loop, and is replaced by an invalid one."""
    if len(data) > _MAX_PATH_BYTES:
        return PathMessage(0, np.full(1, np.nan, complex))
    return _UNLIMITED_PATH.decode(data)


def _write_map(grid: MapMessage) -> Any:
    header = _make_header(grid.stamp_ns, grid.frame)
    row_count, column_count = grid.percentages.shape
    info = _make_message(
        "MapMetaData", header.stamp, grid.resolution_m, column_count, row_count, _make_pose(*grid.origin)
    )
    return _make_message("OccupancyGrid", header, info, grid.percentages.ravel())


def _read_map(message: Any) -> MapMessage:
    info = message.info
    position = info.origin.position
    return MapMessage(
        _read_stamp(message),
        message.data.reshape(info.height, info.width),
        info.resolution,
        (position.x, position.y, quaternion_to_heading(*_read_wxyz(info.origin.orientation))),
        _normalize_frame(message.header.frame_id),
    )


def _write_ackermann(command: Command) -> Any:
    drive = _make_message("AckermannDrive", command.steering_rad, 0.0, command.speed_m_s, 0.0, 0.0)
    return _make_message("AckermannDriveStamped", _make_header(command.stamp_ns, _BODY_FRAME), drive)


_READERS: dict[str, Callable[[Any], Message]] = {}


def _make_decoder(
    deserialize: Callable[[bytes, str], Any], name: str, read: Any
) -> Callable[[bytes], Message]:
    def decode_message(data: bytes) -> Message:
        try:
            return read(deserialize(data, name))
        except (SerdeError, AssertionError, IndexError) as error:
            raise ValueError(f"malformed {name} message") from error

    return decode_message


def _make_codec(name: str, write: Callable[[Any], Any], read: Callable[[Any], Message]) -> Codec:
    _READERS[name] = read
    return Codec(
        name,
        lambda message: bytes(TYPESTORE.serialize_cdr(write(message), name)),
        _make_decoder(TYPESTORE.deserialize_cdr, name, read),
    )


_SCAN = _make_codec("sensor_msgs/msg/LaserScan", _write_scan, _read_scan)
_ODOMETRY = _make_codec("nav_msgs/msg/Odometry", _write_odometry, _read_odometry)
_TRANSFORMS = _make_codec("tf2_msgs/msg/TFMessage", _write_transforms, _read_transforms)
_GOAL = _make_codec(
    "geometry_msgs/msg/PoseStamped",
    _write_goal,
    lambda message: Goal(
        _read_stamp(message),
        message.pose.position.x,
        message.pose.position.y,
        _normalize_frame(message.header.frame_id),
    ),
)
_MAP = _make_codec("nav_msgs/msg/OccupancyGrid", _write_map, _read_map)
_UNLIMITED_PATH = _make_codec("nav_msgs/msg/Path", _write_path, _read_path)
_PATH = _UNLIMITED_PATH._replace(decode=_decode_path)
_TWIST = _make_codec(
    "geometry_msgs/msg/Twist",
    _make_twist,
    lambda message: Command(0, message.linear.x, message.angular.z, math.nan),
)
_TWIST_STAMPED = _make_codec(
    "geometry_msgs/msg/TwistStamped",
    lambda command: _make_message(
        "TwistStamped", _make_header(command.stamp_ns, _BODY_FRAME), _make_twist(command)
    ),
    lambda message: Command(_read_stamp(message), message.twist.linear.x, message.twist.angular.z, math.nan),
)
_ACKERMANN_DRIVE = _make_codec(
    "ackermann_msgs/msg/AckermannDriveStamped",
    _write_ackermann,
    lambda message: Command(
        _read_stamp(message), message.drive.speed, math.nan, message.drive.steering_angle
    ),
)
CODECS = {
    codec.name: codec
    for codec in (_SCAN, _ODOMETRY, _TRANSFORMS, _GOAL, _MAP, _PATH, _TWIST, _TWIST_STAMPED, _ACKERMANN_DRIVE)
}

MAP_TOPIC = Topic("/map", _MAP)
PATH_TOPIC = Topic("/plan", _PATH)
ROS2 = TopicSchema(
    scan=Topic("/scan", _SCAN),
    odometry=Topic("/odom", _ODOMETRY),
    goal=Topic("/goal_pose", _GOAL),
    transforms=(Topic("/tf_static", _TRANSFORMS), Topic("/tf", _TRANSFORMS)),
    commands={
        "ackermann": Topic("/drive", _ACKERMANN_DRIVE),
        "twist-stamped": Topic("/cmd_vel", _TWIST_STAMPED),
        "twist": Topic("/cmd_vel", _TWIST),
    },
    map=MAP_TOPIC,
    path=PATH_TOPIC,
)


@functools.cache
def get_ros1_schema() -> TopicSchema:
    """Return the schema for reading ROS 1 bags, whose messages have the same fields in another encoding."""
    types = get_typestore(Stores.ROS1_NOETIC)
    types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", _TRANSFORMS.name))

    def convert_to_ros1(topic: Topic) -> Topic:
        name = topic.codec.name
        return topic._replace(
            codec=topic.codec._replace(decode=_make_decoder(types.deserialize_ros1, name, _READERS[name]))
        )

    goal = convert_to_ros1(ROS2.goal)._replace(name="/move_base_simple/goal")
    return TopicSchema(
        convert_to_ros1(ROS2.scan),
        convert_to_ros1(ROS2.odometry),
        goal,
        tuple(map(convert_to_ros1, ROS2.transforms)),
        {},
    )
