"""The ROS 2 transport, through Cyclone DDS. It carries the bytes that `codecs` writes and reads."""

import functools
import os
from contextlib import nullcontext, suppress
from typing import Any

from cyclonedds import builtin, core, domain, idl, pub, sub
from cyclonedds import topic as dds_topic
from cyclonedds.qos import Policy, Qos
from rosbags.interfaces import Nodetype

from jink.core.errors import JinkError
from jink.deploy.messages import Message
from jink.deploy.topics import Packet, Topic
from jink.deploy.transports.ros2.codecs import CODECS, MAP_TOPIC, PATH_TOPIC, ROS2, TYPESTORE
from jink.deploy.transports.ros2.loopback import bind_new_sockets_to_loopback
from jink.deploy.transports.transport import Transport, TransportSettings

_LOOPBACK_CONFIG = """
<General>
  <Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
  <AllowMulticast>false</AllowMulticast>
</General>
<Discovery>
  <ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>60</MaxAutoParticipantIndex>
  <Peers><Peer address="127.0.0.1"/></Peers>
</Discovery>"""
# Fast DDS, vendor 1.15, describes its types in a way that would stop them matching.
_COMPATIBILITY_CONFIG = "<Compatibility><IgnoreTypeInformation>1.15</IgnoreTypeInformation></Compatibility>"
_HISTORY_DEPTH = 32  # messages queued per topic
_MAX_ENDPOINTS = 10_000
_ACK_TIMEOUT_NS = 300_000_000
_MAX_DOMAIN_ID = 232


class Ros2Transport(Transport):
    """A DDS participant in the domain `$ROS_DOMAIN_ID`."""

    schema = ROS2

    def __init__(self, settings: TransportSettings) -> None:
        domain_id = os.environ.get("ROS_DOMAIN_ID") or "0"
        if not domain_id.isdecimal() or int(domain_id) > _MAX_DOMAIN_ID:
            raise JinkError(f"ROS_DOMAIN_ID must be 0 to {_MAX_DOMAIN_ID}, not {domain_id!r}")
        if settings.url:
            raise JinkError(f"url={settings.url!r} applies only to LCM: add --link lcm, or set ROS_DOMAIN_ID")
        self.address = f"ROS domain {domain_id} " + ("of the network" if settings.network else "on loopback")
        loopback_config = "" if settings.network else _LOOPBACK_CONFIG
        config = f"<CycloneDDS><Domain>{loopback_config}{_COMPATIBILITY_CONFIG}</Domain></CycloneDDS>"
        user_config = os.environ.get("CYCLONEDDS_URI") if settings.network else None
        try:
            with nullcontext() if settings.network else bind_new_sockets_to_loopback():
                self._domain = domain.Domain(
                    int(domain_id), f"{user_config},{config}" if user_config else config
                )
                self._participant = domain.DomainParticipant(int(domain_id))
        except core.DDSException as error:
            raise JinkError(f"cannot join {self.address}: {error}") from error
        except PermissionError as error:
            raise JinkError("before Linux 5.7, only root can keep ROS on loopback: add --network") from error
        self._wait_set = core.WaitSet(self._participant)
        self._readers: dict[Topic, tuple[Any, Any]] = {}
        self._writers: dict[Topic, Any] = {}
        self._publications = builtin.BuiltinDataReader(self._participant, builtin.BuiltinTopicDcpsPublication)
        self._subscriptions = builtin.BuiltinDataReader(
            self._participant, builtin.BuiltinTopicDcpsSubscription
        )

    def get_published_topics(self) -> set[Topic]:
        return self._list_topics(self._publications)

    def get_subscribed_topics(self) -> set[Topic]:
        return self._list_topics(self._subscriptions)

    def _list_topics(self, endpoints: Any) -> set[Topic]:
        codecs = {_get_dds_type_name(name): codec for name, codec in CODECS.items()}
        return {
            Topic(endpoint.topic_name.removeprefix("rt"), codecs[endpoint.type_name])
            for endpoint in endpoints.read(_MAX_ENDPOINTS)
            if endpoint.sample_info.instance_state == core.InstanceState.Alive
            and endpoint.participant_key != self._participant.guid
            and endpoint.type_name in codecs
        }

    def subscribe(self, topic: Topic) -> None:
        """Subscribe as best effort, which matches every publisher, unless messages are sent only once."""
        qos = _make_qos(
            topic, reliable=topic.codec in (ROS2.goal.codec, PATH_TOPIC.codec) or _is_latched(topic)
        )
        reader = sub.DataReader(self._participant, self._create_dds_topic(topic), qos)
        read_condition = core.ReadCondition(
            reader, core.SampleState.Any | core.ViewState.Any | core.InstanceState.Any
        )
        self._wait_set.attach(read_condition)
        self._readers[topic] = reader, read_condition

    def advertise_topic(self, topic: Topic) -> None:
        qos = _make_qos(topic, reliable=topic.codec != ROS2.scan.codec)
        self._writers[topic] = pub.DataWriter(self._participant, self._create_dds_topic(topic), qos)

    def _create_dds_topic(self, topic: Topic) -> Any:
        try:
            return dds_topic.Topic(
                self._participant, f"rt{topic.name}", _make_passthrough_type(topic.codec.name)
            )
        except core.DDSException as error:
            raise JinkError(f"{topic.name!r} cannot be the name of a ROS topic") from error

    def send(self, topic: Topic, message: Message) -> None:
        self._writers[topic].write(
            _make_passthrough_type(topic.codec.name).deserialize(topic.codec.encode(message))
        )

    def receive(self, timeout_s: float) -> list[Packet]:
        if not self._wait_set.wait(round(1e9 * max(0, timeout_s))):
            return []
        return [
            Packet(topic, sample.cdr)
            for topic, (reader, _) in self._readers.items()
            for sample in reader.take(_HISTORY_DEPTH)
            if sample.sample_info.valid_data
        ]

    def close(self) -> None:
        for writer in self._writers.values():
            with suppress(Exception):  # a subscriber that has left never acknowledges
                writer.wait_for_acks(_ACK_TIMEOUT_NS)
        self._writers.clear()
        self._readers.clear()
        del self._wait_set, self._publications, self._subscriptions, self._participant, self._domain


def _is_latched(topic: Topic) -> bool:
    return topic.codec == MAP_TOPIC.codec or topic.has_static_transforms


def _make_qos(topic: Topic, reliable: bool) -> Any:
    return Qos(
        Policy.Reliability.Reliable(0) if reliable else Policy.Reliability.BestEffort,
        Policy.Durability.TransientLocal if _is_latched(topic) else Policy.Durability.Volatile,
        Policy.History.KeepLast(1 if topic.codec in (MAP_TOPIC.codec, PATH_TOPIC.codec) else _HISTORY_DEPTH),
        Policy.DataRepresentation(use_cdrv0_representation=True),
        Policy.Userdata(f"typehash={TYPESTORE.hash_rihs01(topic.codec.name)};".encode()),
    )


def _get_dds_type_name(name: str) -> str:
    package, _, type_name = name.split("/")
    return f"{package}::msg::dds_::{type_name}_"


@functools.cache
def _make_passthrough_type(name: str) -> Any:
    """Return a DDS type for the ROS message `name` whose samples stay serialized."""

    def deserialize(cls: Any, data: bytes) -> Any:
        sample = object.__new__(cls)
        sample.cdr = data
        return sample

    idl_struct = _make_idl_struct(name)
    idl_struct.serialize = lambda sample, **_: sample.cdr
    idl_struct.deserialize = classmethod(deserialize)
    return idl_struct


def _make_idl_struct(name: str) -> Any:
    fields = {field: _make_idl_type(*description) for field, description in TYPESTORE.fielddefs[name][1]}
    return idl.make_idl_struct(name.replace("/", "_"), _get_dds_type_name(name), fields)


def _make_idl_type(node: Nodetype, type_description: Any) -> Any:
    if node == Nodetype.NAME:
        return _make_idl_struct(type_description)
    if node == Nodetype.BASE:
        return str if type_description[0] == "string" else getattr(idl.types, type_description[0])
    element_type = _make_idl_type(*type_description[0])
    return (
        idl.types.array[element_type, type_description[1]]
        if node == Nodetype.ARRAY
        else idl.types.sequence[element_type]
    )
