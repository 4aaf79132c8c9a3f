"""Topics (channels in LCM), their codecs, and the selection of a robot's topics by name and namespace."""

import struct
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from jink.core.config import Settings
from jink.core.errors import JinkError
from jink.deploy.messages import Message, TransformMessage, is_valid
from jink.vehicles.car.config import Car


class Codec(NamedTuple):
    """The serialization of one message type."""

    name: str
    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Message]


class Topic(NamedTuple):
    """A named stream of one message type."""

    name: str
    codec: Codec

    @property
    def has_static_transforms(self) -> bool:
        """Whether the topic is `tf_static`, in any namespace."""
        return self.name.rpartition("/")[2] == "tf_static"

    def decode_message(self, data: bytes) -> Message | None:
        """Return the message in `data`, or None if `data` is malformed."""
        try:
            message = self.codec.decode(data)
        except ValueError, struct.error:
            return None
        if isinstance(message, TransformMessage):
            message = message._replace(is_static=self.has_static_transforms)
        return message if is_valid(message) else None


class Packet(NamedTuple):
    """A serialized message and its topic."""

    topic: Topic
    data: bytes


class TopicSchema(NamedTuple):
    """The default topics of one middleware."""

    scan: Topic
    odometry: Topic
    goal: Topic
    transforms: tuple[Topic, ...]
    """The static topic comes first."""
    commands: Mapping[str, Topic]
    """By the name of the command type, in order of preference."""
    map: Topic | None = None
    path: Topic | None = None

    def get_command_topics(self, car: Car) -> dict[str, Topic]:
        """Return the entries of `commands` that can carry an action of `car`."""
        return {
            kind: topic
            for kind, topic in self.commands.items()
            if not (kind == "ackermann" and car.can_turn_in_place)
        }

    def has_transforms(self, topics: Collection[Topic]) -> bool:
        """Return whether any of `topics`, in any namespace, carries transforms."""
        return any(topic.codec == default.codec for topic in topics for default in self.transforms)


class TopicNames(Settings):
    """The user's choice of topics. A name is relative to `namespace` unless it starts with a slash."""

    namespace: Annotated[str, Field(pattern=r"^[\w/]*$", max_length=200)] = ""
    scan_topic: str | None = None
    odom_topic: str | None = None
    goal_topic: str | None = None
    command_topic: str | None = None
    map_topic: str | None = None
    path_topic: str | None = None

    def resolve_topic(self, default: Topic, name: str | None = None) -> Topic:
        """Return `default` in the namespace, renamed to `name` unless `name` is None.

        Raises:
            JinkError: If a namespace is set for LCM, which has no namespaces.
        """
        if not default.name.startswith("/"):
            if self.namespace:
                raise JinkError(
                    f"namespace={self.namespace!r} applies only to ROS: name LCM's channels in full"
                )
            return Topic(name or default.name, default.codec)
        relative_name = name or default.name.removeprefix("/")
        namespace = "" if relative_name.startswith("/") else self.namespace
        return Topic(_join_names(namespace, relative_name), default.codec)

    def find_scan_topic(self, schema: TopicSchema, available: Collection[Topic]) -> Topic | None:
        """Return the topic named `scan_topic`, or else the only scan topic in `namespace`.

        Raises:
            JinkError: If several scan topics match.
        """
        return _select_unique_topic("scan", self._list_candidates(schema.scan, self.scan_topic, available))

    def find_odometry_topic(
        self, schema: TopicSchema, available: Collection[Topic], scan: Topic, is_required: bool = True
    ) -> Topic | None:
        """Return `odom_topic`, the default odometry topic nearest to `scan`, or the only odometry topic.

        Raises:
            JinkError: If several odometry topics match and `is_required` is true.
        """
        goal_name = self.get_goal_topic(schema).name
        candidates = self._list_candidates(schema.odometry, self.odom_topic, available)
        candidates = [topic for topic in candidates if topic.name != goal_name]
        if nearest := _find_in_enclosing_namespace(schema.odometry, scan, candidates):
            return nearest
        return _select_unique_topic("odom", candidates) if is_required or len(candidates) == 1 else None

    def find_transform_topics(
        self, schema: TopicSchema, available: Collection[Topic], scan: Topic
    ) -> list[Topic]:
        """Return each transform topic from the innermost namespace of `scan` that has it."""
        return [
            _find_in_enclosing_namespace(default, scan, available) or self.resolve_topic(default)
            for default in schema.transforms
        ]

    def get_goal_topic(self, schema: TopicSchema) -> Topic:
        """Return the topic for goals."""
        return self.resolve_topic(schema.goal, self.goal_topic)

    def get_route_topics(self, schema: TopicSchema) -> list[Topic]:
        """Return the topics that `map_topic` and `path_topic` name. Neither is read by default.

        Raises:
            JinkError: If the middleware has no such message.
        """
        topics = []
        for kind, name, default in (
            ("map", self.map_topic, schema.map),
            ("path", self.path_topic, schema.path),
        ):
            if name and not default:
                raise JinkError(f"--{kind}-topic needs ROS 2: give a file with --map or --waypoints")
            if name and default:
                topics.append(self.resolve_topic(default, name))
        return topics

    def get_command_topics(self, schema: TopicSchema, car: Car) -> list[Topic]:
        """Return the topics on which `car` may be commanded, in order of preference.

        Other topic names are never inferred, because they might belong to another robot.
        """
        return [
            self.resolve_topic(topic, self.command_topic) for topic in schema.get_command_topics(car).values()
        ]

    def _list_candidates(self, default: Topic, name: str | None, available: Collection[Topic]) -> list[Topic]:
        full_name = _join_names(self.resolve_topic(default, name).name)
        prefix = _join_names(self.namespace).rstrip("/") + "/"
        return [
            topic
            for topic in available
            if topic.codec == default.codec
            and (_join_names(topic.name) == full_name if name else _join_names(topic.name).startswith(prefix))
        ]


def format_topics(topics: Collection[Topic]) -> str:
    """Return the names and types of `topics` as one line."""
    return ", ".join(sorted(f"{topic.name} ({topic.codec.name})" for topic in topics)) or "nothing"


def _join_names(*names: str) -> str:
    """Return an absolute ROS name. Topics in bags may lack the leading slash."""
    return "/" + "/".join(part for name in names for part in name.split("/") if part)


def _find_in_enclosing_namespace(default: Topic, scan: Topic, available: Collection[Topic]) -> Topic | None:
    topics = {_join_names(topic.name): topic for topic in available if topic.codec == default.codec}
    parts = scan.name.strip("/").split("/")
    names = (_join_names(*parts[:depth], default.name) for depth in reversed(range(len(parts))))
    return next((topics[name] for name in names if name in topics), None)


def _select_unique_topic(kind: str, candidates: list[Topic]) -> Topic | None:
    if len(candidates) > 1:
        names = ", ".join(sorted(topic.name for topic in candidates))
        raise JinkError(f"there are several {kind} topics ({names}): choose one with --{kind}-topic")
    return candidates[0] if candidates else None
