"""Records a run. Each message is flushed to the file as it is written."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jink.core.errors import JinkError, import_extra
from jink.deploy.messages import (
    Command,
    Goal,
    MapMessage,
    Message,
    Odometry,
    PathMessage,
    Scan,
    TransformMessage,
)
from jink.deploy.topics import Packet, Topic
from jink.deploy.transports.lcm.log import EventWriter
from jink.vehicles.car.config import Car

type MessageWriter = Callable[[int, Message], None]
"""Takes the time in ns and a message."""

# Commands are recorded under a separate name, so that playing the file back moves no robot.
_COMMAND_TOPIC_NAMES = {".mcap": "/jink/command", ".lcmlog": "JINK_COMMAND"}


@contextmanager
def open_recorder(path: Path | None, car: Car) -> Iterator[MessageWriter]:
    """Create a recording, and yield the function that writes to it. An empty recording is deleted.

    Args:
        path: A new `.mcap` or `.lcmlog` file. With None, messages are discarded.
        car: The car, which determines the command message type.

    Raises:
        JinkError: If `path` has another extension, already exists or cannot be created.
    """
    if path is None:
        yield lambda *_: None
        return
    if path.suffix not in _COMMAND_TOPIC_NAMES:
        raise JinkError(f"{path} must end in .mcap or .lcmlog")
    is_mcap = path.suffix == ".mcap"
    writer_class = (
        import_extra("jink.deploy.transports.ros2.bags", "ros").McapWriter if is_mcap else EventWriter
    )
    schema = writer_class.schema
    command_topic = next(iter(schema.get_command_topics(car).values()))
    topics: dict[type, Topic | None] = {
        Scan: schema.scan,
        Odometry: schema.odometry,
        Goal: schema.goal,
        MapMessage: schema.map,
        PathMessage: schema.path,
        TransformMessage: schema.transforms[-1] if schema.transforms else None,
        Command: command_topic._replace(name=_COMMAND_TOPIC_NAMES[path.suffix]),
    }
    try:
        file = path.open("xb")
    except FileExistsError:
        raise JinkError(
            f"{path} exists, and jink never overwrites a recording: choose another name"
        ) from None
    except OSError as error:
        raise JinkError(f"cannot write {path}: {error.strerror}") from error
    with file:
        writer = writer_class(file)
        is_empty = True

        def write_message(time_ns: int, message: Message) -> None:
            nonlocal is_empty
            topic = topics[type(message)]
            if topic and isinstance(message, TransformMessage) and message.is_static:
                topic = schema.transforms[0]
            if topic:
                writer.write_packet(time_ns, Packet(topic, topic.codec.encode(message)))
                file.flush()
                is_empty = False

        try:
            yield write_message
        finally:
            writer.finish_file()
            if is_empty:
                file.close()
                path.unlink()
