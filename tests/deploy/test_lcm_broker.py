import socket
import threading

import pytest

from jink.deploy.transports.lcm.broker import Broker


@pytest.mark.parametrize("iteration_count", [2, 3, 4])
def test_close_returns_while_a_client_is_being_accepted(iteration_count):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    broker = Broker(port)
    with socket.create_connection(("127.0.0.1", port)) as first_client:
        assert first_client.recv(1)
        # The connection arrives while the loop is blocked, `iteration_count` iterations before the close.
        is_blocked = threading.Event()
        is_released = threading.Event()
        broker._loop.call_soon_threadsafe(lambda: (is_blocked.set(), is_released.wait()))
        is_blocked.wait()
        with socket.create_connection(("127.0.0.1", port)):
            broker._loop.call_soon_threadsafe(
                *[broker._loop.call_soon] * iteration_count, broker._closing.set
            )
            is_released.set()
            broker._thread.join(5)
            assert not broker._thread.is_alive()
    broker.close()
