"""A recorded log of any supported format, as a stream of messages."""

from collections.abc import Callable, Iterator
from pathlib import Path

from jink.core.errors import JinkError, import_extra
from jink.deploy.messages import Message
from jink.deploy.topics import Packet, Topic, TopicNames, format_topics
from jink.deploy.transports.lcm import log as lcm_log
from jink.deploy.transports.lcm.codecs import LCM

_ROS1_MAGIC = b"#ROS"


class Log:
    """A ROS 1 bag, a ROS 2 bag (its directory, or an MCAP or SQLite file) or an LCM log.

    Args:
        path: The path of the log.
        names: The topic names to read.

    Raises:
        JinkError: If the log cannot be read, or lacks scans or a named topic.
    """

    def __init__(self, path: Path, names: TopicNames) -> None:
        self.path = path.parent if path.name == "metadata.yaml" else path
        self._read_packets: Callable[[Path], Iterator[tuple[int, Packet]]]
        if _is_lcm_log(self.path):
            self._read_packets = lcm_log.read_events
            schema = LCM
        else:
            bags = import_extra("jink.deploy.transports.ros2.bags", "ros")
            self._read_packets = bags.read_bag
            schema = bags.detect_schema(self.path)
        available = {packet.topic for _, packet in self._read_packets(self.path)}
        scan = names.find_scan_topic(schema, available)
        if not scan:
            location = f" on {names.scan_topic}" * bool(names.scan_topic)
            location += f" in the namespace {names.namespace}" * bool(names.namespace)
            raise JinkError(f"{path} has no scans{location}: it has {format_topics(available)}")
        odometry = names.find_odometry_topic(schema, available, scan)
        if names.odom_topic and not odometry:
            raise JinkError(
                f"{path} has no odometry on {names.odom_topic}: it has {format_topics(available)}"
            )
        self.scan_topic = scan.name
        self.has_odometry = odometry is not None
        self.has_transform_topics = schema.has_transforms(available)
        transforms = names.find_transform_topics(schema, available, scan)
        route_topics = names.get_route_topics(schema)
        selected = filter(None, (scan, odometry, names.get_goal_topic(schema), *route_topics, *transforms))
        self._topics = {_make_key(topic): topic for topic in selected}

    def __iter__(self) -> Iterator[tuple[int, Message | None]]:
        """Yield each message's record time in ns, and the message or None if it is malformed."""
        for time_ns, packet in self._read_packets(self.path):
            if topic := self._topics.get(_make_key(packet.topic)):
                yield time_ns, topic.decode_message(packet.data)


def _make_key(topic: Topic) -> tuple[str, str]:
    return topic.name.lstrip("/"), topic.codec.name


def _is_lcm_log(path: Path) -> bool:
    if path.is_dir():
        return False
    try:
        with path.open("rb") as file:
            magic = file.read(len(lcm_log.MAGIC))
    except OSError as error:
        raise JinkError(f"cannot read {path}: {error.strerror}") from error
    if magic not in (lcm_log.MAGIC, _ROS1_MAGIC) and path.suffix not in (".mcap", ".db3"):
        raise JinkError(
            f"{path} is not a ROS 1 bag, a ROS 2 bag (.mcap, .db3 or their directory) or an LCM log"
        )
    return magic == lcm_log.MAGIC
