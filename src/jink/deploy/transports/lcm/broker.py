"""A broker for clients of LCM's `tcpq` provider. LCM itself has one only in Java."""

import asyncio
import re
import socket
import struct
import threading
from contextlib import suppress

_HANDSHAKE = struct.pack(">II", 0x287617FA, 0x0100)  # the server's magic word, and the protocol's version
_PUBLISH = 1
_SUBSCRIBE = 2
_MAX_BYTES = 2**24  # of one message, and of one client's send buffer


class Broker:
    """Listens on loopback, in a dedicated thread."""

    def __init__(self, port: int) -> None:
        self._patterns: dict[asyncio.StreamWriter, list[bytes]] = {}
        self._listener = socket.create_server(("127.0.0.1", port))
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._run_server()], daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Disconnect all clients, and stop the thread."""
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        self._loop.close()

    async def _run_server(self) -> None:
        server = await asyncio.start_server(self._serve_client, sock=self._listener)
        await self._closing.wait()
        server.close()
        for client in self._patterns:
            client.transport.abort()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    async def _serve_client(self, reader: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        if self._closing.is_set():  # accepted too late for `_run_server` to disconnect it
            client.transport.abort()
            return
        patterns = self._patterns.setdefault(client, [])
        client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.write(_HANDSHAKE)
        with suppress(EOFError, OSError, ValueError, re.error):
            await reader.readexactly(len(_HANDSHAKE))
            while True:
                request_type = int.from_bytes(await reader.readexactly(4))
                channel = await _read_length_prefixed(reader)
                if request_type == _PUBLISH:
                    self._relay_message(channel, await _read_length_prefixed(reader))
                elif request_type == _SUBSCRIBE:
                    re.compile(channel)
                    patterns.append(channel)
                else:
                    patterns.remove(channel)
        del self._patterns[client]
        client.close()

    def _relay_message(self, channel: bytes, data: bytes) -> None:
        """Send `data` to the subscribers of `channel`, dropping it for any whose send buffer is full."""
        frame = struct.pack(">II", _PUBLISH, len(channel)) + channel + struct.pack(">I", len(data)) + data
        for client, patterns in self._patterns.items():
            is_subscribed = any(re.fullmatch(pattern, channel) for pattern in patterns)
            if is_subscribed and client.transport.get_write_buffer_size() < _MAX_BYTES:
                client.write(frame)


async def _read_length_prefixed(reader: asyncio.StreamReader) -> bytes:
    byte_count = int.from_bytes(await reader.readexactly(4))
    if byte_count > _MAX_BYTES:
        raise ValueError(f"message of {byte_count} bytes exceeds the limit of {_MAX_BYTES}")
    return await reader.readexactly(byte_count)
