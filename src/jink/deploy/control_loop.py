"""Runs a controller over a transport, and stops the robot however the run ends."""

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from jink.deploy.background_worker import BackgroundWorker
from jink.deploy.controller import Controller
from jink.deploy.messages import Command, Message, Scan
from jink.deploy.preflight import LiveSettings, Preflight
from jink.deploy.recorder import MessageWriter, open_recorder
from jink.deploy.signals import catch_termination_signals
from jink.deploy.states import State
from jink.deploy.topics import Topic
from jink.deploy.transports.factory import open_transport
from jink.deploy.transports.transport import Transport

SUMMARY_FORMAT_VERSION = 1
_POLL_INTERVAL_S = 0.02  # the longest wait between two checks for a signal
_FINAL_STOP_COUNT = 3
_LOG_INTERVAL_S = 1.0
_MAX_LATENCY_SAMPLES = 100_000


def run_live(
    controller: Controller, settings: LiveSettings, record_path: Path | None, log: Callable[[str], None]
) -> dict[str, Any]:
    """Drive a robot until `settings.seconds` have passed or a signal arrives.

    Args:
        controller: The controller, not yet configured.
        settings: The transport, the topics, and whether to arm.
        record_path: A new file for all messages, or None.
        log: Callback for each progress message.

    Returns:
        The summary that `jink robot --json` prints.

    Raises:
        JinkError: If the preflight checks fail, or the transport is lost.
    """
    with (
        open_recorder(record_path, controller.car) as write_message,
        closing(BackgroundWorker()) as worker,
        ThreadPoolExecutor(1) as planner_thread,
        closing(open_transport(settings)) as transport,
    ):
        if controller.navigator:
            controller.navigator.follower.executor = planner_thread
        logger = _RunLogger(not controller.car.can_turn_in_place, settings.arm, log, write_message)

        def report_step(messages: list[Message], command: Command | None) -> None:
            worker.submit(logger.log_step, time.time_ns(), controller.state, messages, command)

        loop = _ControlLoop(controller, transport, report_step)
        command_topic = Preflight(controller, transport, settings, loop.poll_scans).run(log)
        with catch_termination_signals() as interrupted:
            loop.run(command_topic, settings.seconds or math.inf, interrupted)
    median_ms, p99_ms = np.percentile(loop.latencies_s or [0], [50, 99]) * 1_000
    return {
        "format": SUMMARY_FORMAT_VERSION,
        "armed": settings.arm,
        "scans": controller.state_counts.total(),
        "malformed": controller.messages.malformed_count,
        "states": dict(controller.state_counts),
        "median_delay_ms": median_ms,
        "p99_delay_ms": p99_ms,
    }


class _ControlLoop:
    def __init__(
        self,
        controller: Controller,
        transport: Transport,
        report_step: Callable[[list[Message], Command | None], None],
    ) -> None:
        self._controller = controller
        self._transport = transport
        self._report_step = report_step
        self.latencies_s: deque[float] = deque(maxlen=_MAX_LATENCY_SAMPLES)

    def poll_scans(self) -> list[Scan]:
        """Receive for one poll interval without sending, and return the scans."""
        _, messages = self._receive_messages(_POLL_INTERVAL_S)
        self._report_step(messages, None)
        return [message for message in messages if isinstance(message, Scan)]

    def run(self, command_topic: Topic | None, duration_s: float, interrupted: Event) -> None:
        """Process scans for `duration_s` or until `interrupted`. Send commands only if `command_topic`."""
        controller = self._controller
        end_s = time.monotonic() + duration_s
        stop_due_s = math.inf
        if command_topic:
            self._transport.advertise_topic(command_topic)

        def send_command(command: Command) -> None:
            if command_topic:
                self._transport.send(command_topic, command)

        try:
            while not interrupted.is_set() and time.monotonic() < end_s:
                now_s, messages = self._receive_messages(min(_POLL_INTERVAL_S, stop_due_s - time.monotonic()))
                scans = [message for message in messages if isinstance(message, Scan)]
                command = controller.process_scan(scans[-1], now_s) if scans else None
                if command:
                    send_command(command)
                    self.latencies_s.append(time.monotonic() - now_s)
                    stop_due_s = controller.scan_deadline_s
                    controller.prepare_next_scan()
                    if controller.navigator:
                        # A simulator that steps on each command would otherwise run far ahead of a plan.
                        controller.navigator.follower.run_pending_plans(_POLL_INTERVAL_S)
                elif now_s >= stop_due_s:
                    command = controller.handle_scan_timeout(now_s)
                    send_command(command)
                    stop_due_s = now_s + controller.car.dt_s
                if messages or command:
                    self._report_step(messages, command)
        finally:
            for _ in range(_FINAL_STOP_COUNT):
                send_command(controller.stop(time.monotonic()))
                time.sleep(_POLL_INTERVAL_S)
        self._report_step([controller.stop(time.monotonic())], None)

    def _receive_messages(self, timeout_s: float) -> tuple[float, list[Message]]:
        """Pass new messages to the controller, and return the arrival time and the valid messages."""
        packets = self._transport.receive(timeout_s)
        now_s = time.monotonic()
        messages = [topic.decode_message(data) for topic, data in packets]
        for message in messages:
            self._controller.handle_message(message, now_s)
        return now_s, list(filter(None, messages))


class _RunLogger:
    """Records every message, and logs each change of state and, periodically, a moving car's command."""

    def __init__(
        self, is_ackermann: bool, is_armed: bool, log: Callable[[str], None], write_message: MessageWriter
    ) -> None:
        self._is_ackermann = is_ackermann
        self._prefix = "" if is_armed else "would be "
        self._log = log
        self._write_message = write_message
        self._logged_state: State | None = None
        self._logged_s = 0.0

    def log_step(self, time_ns: int, state: State, messages: list[Message], command: Command | None) -> None:
        for message in filter(None, (*messages, command)):
            self._write_message(time_ns, message)
        is_moving = state in (State.DRIVING, State.BRAKING)
        coarse_state = State.DRIVING if is_moving else state
        is_log_due = is_moving and time_ns / 1e9 > self._logged_s + _LOG_INTERVAL_S
        if command and (is_log_due or coarse_state is not self._logged_state):
            self._logged_state = coarse_state
            self._logged_s = time_ns / 1e9
            self._log(self._format_command(state, command) if is_moving else state.format_message())

    def _format_command(self, state: State, command: Command) -> str:
        turn = (
            f"{command.steering_rad:+.2f} rad"
            if self._is_ackermann
            else f"{command.yaw_rate_rad_s:+.2f} rad/s"
        )
        return f"{self._prefix}{state}: {command.speed_m_s:+.2f} m/s, {turn}"
