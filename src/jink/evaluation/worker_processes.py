"""Worker processes, for work that holds the GIL."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from jink.core.errors import JinkError

_worker_function: Callable[[Any], Any]
"""Defined only in a forked worker."""


def can_fork() -> bool:
    """Return whether forking is safe: on Linux, when no other thread can hold a lock.

    JAX has native threads. So has OpenBLAS, but it stops them before a fork.
    """
    return sys.platform == "linux" and threading.active_count() == 1 and "jax" not in sys.modules


@contextmanager
def map_in_forked_processes[T, R](
    function: Callable[[T], R], items: Iterable[T], process_count: int
) -> Iterator[Iterator[R]]:
    """Apply `function` to `items` in forked processes, which are killed when the context exits.

    Args:
        function: The function to apply. The workers inherit it, so only items and results are pickled.
        items: The arguments of `function`.
        process_count: The number of worker processes.

    Yields:
        An iterator that waits for each result in order, and raises any exception of `function`.

    Raises:
        JinkError: If a worker process is killed.
    """
    context = multiprocessing.get_context("fork")
    executor = ProcessPoolExecutor(process_count, context, _initialize_forked_worker, (function,))
    try:
        futures = [executor.submit(_call_worker_function, item) for item in items]
        yield (future.result() for future in futures)
    except BrokenExecutor:
        raise JinkError("a worker process was killed, possibly because it ran out of memory") from None
    finally:
        executor.kill_workers()


def bind_lifetime_to_parent() -> None:
    """Make this worker process ignore SIGINT, which its parent handles, and exit when its parent exits."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _initialize_forked_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    bind_lifetime_to_parent()


def _call_worker_function(item: Any) -> Any:
    return _worker_function(item)
