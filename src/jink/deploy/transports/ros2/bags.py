"""Reads ROS 1 and ROS 2 bags, and writes MCAP."""

import re
import struct
from collections.abc import Iterator
from compression import zstd
from pathlib import Path
from typing import Any, BinaryIO

from mcap import records
from mcap.exceptions import EndOfFile, McapError
from mcap.stream_reader import StreamReader
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1, rosbag2

from jink.core.errors import JinkError
from jink.deploy.topics import Codec, Packet, Topic, TopicSchema
from jink.deploy.transports.ros2.codecs import ROS2, TYPESTORE, get_ros1_schema

FORMAT_VERSION = 1
_ROS1_MAGIC = b"#ROSBAG V2.0"
_OBSOLETE_ROS1_MAGIC = b"#ROSRECORD V"
_ROS1_HEADER_BYTES = 16
_ZSTD_MAGIC = bytes.fromhex("28b52ffd")  # a CDR message starts with a zero byte
_MAX_RECORD_BYTES = 256 * 2**20
_MAX_DECOMPRESSED_BYTES = 64 * 2**20  # of one message, which may be a map

type _Packets = Iterator[tuple[int, Packet]]


def detect_schema(path: Path) -> TopicSchema:
    """Return the ROS 1 schema for a ROS 1 bag, and otherwise the ROS 2 schema."""
    is_ros1 = path.is_file() and _read_header(path).startswith((_ROS1_MAGIC, _OBSOLETE_ROS1_MAGIC))
    return get_ros1_schema() if is_ros1 else ROS2


def read_bag(path: Path) -> _Packets:
    """Yield the record time in ns and the packet of each message of a type that a controller reads.

    Raises:
        JinkError: If the bag is damaged or in an obsolete format.
    """
    schema = detect_schema(path)
    topics = filter(
        None, (schema.scan, schema.odometry, schema.goal, schema.map, schema.path, *schema.transforms)
    )
    codecs = {topic.codec.name: topic.codec for topic in topics}
    if schema is not ROS2:
        yield from _read_ros1_bag(path, codecs)
        return
    try:
        for storage_path in _list_storage_files(path):
            if storage_path.suffix == ".mcap":
                packets = _read_mcap(storage_path, codecs)
            else:
                packets = _read_connections(rosbag2.Reader(storage_path), codecs)
            for time_ns, (topic, data) in packets:
                yield time_ns, Packet(topic, _decompress_message(data))
    except Exception as error:  # the libraries have no common error type for a damaged file
        raise JinkError(
            f"cannot read {path} as a ROS 2 bag: {str(error) or 'the file is damaged'}"
        ) from error


def _list_storage_files(path: Path) -> list[Path]:
    """Return a bag's files in order. A killed recorder leaves no metadata.yaml, so metadata is optional.

    A bag of compressed files is left to the library, which finds them through the metadata.
    """
    storage_paths = [*path.glob("*.mcap"), *path.glob("*.db3")] if path.is_dir() else []
    return sorted(storage_paths, key=lambda part: list(map(int, re.findall(r"\d+", part.stem)))) or [path]


def _decompress_message(data: bytes) -> bytes:
    """Undo rosbag2's per-message compression. A damaged or oversized message then fails to decode."""
    if data[: len(_ZSTD_MAGIC)] != _ZSTD_MAGIC:
        return data
    try:
        return zstd.ZstdDecompressor().decompress(data, _MAX_DECOMPRESSED_BYTES)
    except zstd.ZstdError:
        return b""


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_ROS1_HEADER_BYTES)


def _read_ros1_bag(path: Path, codecs: dict[str, Codec]) -> _Packets:
    if (header := _read_header(path)).startswith(_OBSOLETE_ROS1_MAGIC):
        version = header.removeprefix(_OBSOLETE_ROS1_MAGIC)[:3].decode("latin-1")
        raise JinkError(
            f"{path} is a ROS bag of format {version}, and only 2.0 can be read: "
            f"convert it with ROS 1's rosbag fix {path.name} new.bag"
        )
    try:
        yield from _read_connections(rosbag1.Reader(path), codecs)
    except OSError:
        raise
    except Exception as error:  # some are bare assertions
        raise JinkError(
            f"{path} has a damaged or outdated index ({str(error) or 'its records are inconsistent'}): "
            f"rebuild it with ROS 1's rosbag reindex {path.name}"
        ) from error


def _read_connections(reader: Any, codecs: dict[str, Codec]) -> _Packets:
    with reader:
        connections = [connection for connection in reader.connections if connection.msgtype in codecs]
        for connection, time_ns, data in reader.messages(connections) if connections else ():
            yield time_ns, Packet(Topic(connection.topic, codecs[connection.msgtype]), data)


def _read_mcap(path: Path, codecs: dict[str, Codec]) -> _Packets:
    """Read sequentially and without the index, so that a truncated file is read up to its end."""
    type_names: dict[int, str] = {}
    topics: dict[int, Topic] = {}
    with path.open("rb") as file:
        try:
            for record in StreamReader(file, record_size_limit=_MAX_RECORD_BYTES).records:
                if isinstance(record, records.Message) and record.channel_id in topics:
                    yield record.log_time, Packet(topics[record.channel_id], record.data)
                elif isinstance(record, records.Schema):
                    type_names[record.id] = record.name
                elif isinstance(record, records.Channel) and type_names.get(record.schema_id) in codecs:
                    topics[record.id] = Topic(record.topic, codecs[type_names[record.schema_id]])
        except EndOfFile, McapError, struct.error:
            if file.read(1) or not topics:
                raise


class McapWriter:
    """Writes ROS 2 MCAP without chunks, which would buffer messages in memory."""

    schema = ROS2

    def __init__(self, file: BinaryIO) -> None:
        self._writer = Writer(file, compression=CompressionType.NONE, use_chunking=False)
        self._writer.start("ros2", "jink")
        self._writer.add_metadata("jink", {"format": str(FORMAT_VERSION)})
        self._channel_ids: dict[Topic, int] = {}

    def write_packet(self, time_ns: int, packet: Packet) -> None:
        """Append `packet` with the record time `time_ns`."""
        topic = packet.topic
        if topic not in self._channel_ids:
            definition = TYPESTORE.generate_msgdef(topic.codec.name, ros_version=2)[0]
            schema_id = self._writer.register_schema(topic.codec.name, "ros2msg", definition.encode())
            self._channel_ids[topic] = self._writer.register_channel(topic.name, "cdr", schema_id)
        self._writer.add_message(self._channel_ids[topic], time_ns, packet.data, time_ns)

    def finish_file(self) -> None:
        """Write the summary and the footer."""
        self._writer.finish()
