"""Limits the duration of each call of a wrapped policy, so that a function that hangs stops the robot."""

from concurrent.futures import Future, wait
from dataclasses import replace
from queue import SimpleQueue
from threading import Thread
from typing import Any

from jink.core.arrays import Floats
from jink.core.errors import JinkError
from jink.interop.wrapped_policy import WrappedPolicy

_TIMEOUT_PERIODS = 2
_MIN_TIMEOUT_S = 0.25  # longer than a garbage collection or the scheduling delay of a busy host


def add_timeout(policy: WrappedPolicy) -> WrappedPolicy:
    """Return a copy of `policy` that raises JinkError if a call takes over two control periods and 0.25 s.

    The first call has no limit, since it may compile the function. It must precede the first command.
    """
    timeout_s = max(_TIMEOUT_PERIODS * policy.dt, _MIN_TIMEOUT_S)
    requests = SimpleQueue[tuple[Future[Any], tuple[Floats, ...]]]()
    is_first_call = True

    def serve_requests() -> None:
        while True:
            future, arguments = requests.get()
            try:
                future.set_result(policy.function(*arguments))
            except BaseException as error:
                future.set_exception(error)

    def call_with_timeout(*arguments: Floats) -> Any:
        nonlocal is_first_call
        future = Future[Any]()
        requests.put((future, arguments))
        if not wait([future], None if is_first_call else timeout_s).done:
            raise JinkError(f"{policy.name} did not return its actions within {timeout_s:g} s")
        is_first_call = False
        return future.result()

    # A ThreadPoolExecutor would join its thread at exit, and so wait for a call that never returns.
    Thread(target=serve_requests, name="jink-policy", daemon=True).start()
    return replace(policy, function=call_with_timeout)
