"""The checks before any command is sent: topic discovery, scanner measurement and compatibility."""

import time
from collections.abc import Callable
from typing import NamedTuple

from jink.core.config import Positive
from jink.core.errors import JinkError
from jink.deploy.controller import Controller
from jink.deploy.messages import Scan
from jink.deploy.scan_statistics import ScanStatistics
from jink.deploy.topics import Topic, format_topics
from jink.deploy.transports.transport import Transport, TransportSettings

_DISCOVERY_DURATION_S = 1.0  # at least, so that a second scanner is noticed
_MIN_MEASURED_SCANS = 6
_MIN_MEASUREMENT_S = 0.3


class LiveSettings(TransportSettings):
    """The settings of a run on a live robot."""

    arm: bool = False
    """Whether to send commands."""
    wait_s: Positive = 5.0
    """Timeout for finding the robot."""
    seconds: Positive | None = None
    """How long to drive."""


class _RobotTopics(NamedTuple):
    scan: Topic
    odometry: Topic | None
    transforms: list[Topic]
    command: Topic | None
    has_transform_publishers: bool


class Preflight:
    """Subscribes to a robot's topics, and configures the controller for its scanner.

    Args:
        controller: The controller to configure.
        transport: The connection to the robot.
        settings: The topic names, the timeout, and whether to arm.
        poll_scans: Polls once, passes all messages to the controller, and returns the received scans.
    """

    def __init__(
        self,
        controller: Controller,
        transport: Transport,
        settings: LiveSettings,
        poll_scans: Callable[[], list[Scan]],
    ) -> None:
        self._controller = controller
        self._transport = transport
        self._settings = settings
        self._poll_scans = poll_scans
        self._command_topics = settings.get_command_topics(transport.schema, controller.car)

    def run(self, log: Callable[[str], None]) -> Topic | None:
        """Run the preflight checks, and pass each result to `log`.

        Returns:
            The topic for commands, or None if the run is not armed.

        Raises:
            JinkError: If the robot is not found, or must not be armed.
        """
        controller = self._controller
        settings = self._settings
        if controller.task.has_goal and controller.settings.accepts_goals:
            self._transport.subscribe(settings.get_goal_topic(self._transport.schema))
        route_topics = settings.get_route_topics(self._transport.schema)
        for topic in route_topics:
            self._transport.subscribe(topic)
        topics = self._discover_topics()
        for topic in filter(None, (*topics.transforms, topics.odometry, topics.scan)):
            self._transport.subscribe(topic)
        scanner = self._measure_scanner(topics)
        mount = controller.messages.resolve_mount(scanner.first_scan)
        scanner_description = scanner.format_description(mount)
        log(f"scans: {topics.scan.name}, {scanner_description} ({controller.messages.mount_source})")
        if topics.odometry:
            log(f"odometry: {topics.odometry.name}")
        if route_topics:
            log(f"route: {format_topics(route_topics)}")
        if arming_error := controller.configure_scanner(
            scanner, settings.arm, topics.has_transform_publishers
        ):
            if settings.arm:
                raise JinkError(arming_error)
            log(f"It would not arm, since {arming_error}")
        destination = (
            format_topics([topics.command]) if topics.command else self._describe_missing_subscriber()
        )
        if not settings.arm:
            log(f"Nothing is sent without --arm. Commands: {destination}")
            return None
        log(f"ARMED: commands go to {destination}")
        return topics.command

    def _discover_topics(self) -> _RobotTopics:
        deadline_s = time.monotonic() + self._settings.wait_s
        while True:
            poll_until_s = time.monotonic() + _DISCOVERY_DURATION_S
            while time.monotonic() < poll_until_s:
                self._poll_scans()
            result = self._select_topics()
            if isinstance(result, _RobotTopics):
                return result
            if time.monotonic() >= deadline_s:
                raise JinkError(result)

    def _select_topics(self) -> _RobotTopics | str:
        """Return the robot's topics, or an error message that names the missing topic."""
        settings = self._settings
        schema = self._transport.schema
        published = self._transport.get_published_topics()
        scan = settings.find_scan_topic(schema, published)
        if not scan:
            return (
                f"no scans in {self._transport.address}, which has {format_topics(published)}: "
                "start the scanner, or name it with --scan-topic"
                + "; a real robot needs --network"
                * (not settings.network)
            )
        requires_odometry = self._controller.requires_odometry
        odometry = settings.find_odometry_topic(schema, published, scan, requires_odometry)
        if not odometry and (requires_odometry or settings.odom_topic):
            return (
                f"the policy needs odometry, and there is only {format_topics(published)}: "
                "start it, or name it with --odom-topic"
            )
        subscribed = self._transport.get_subscribed_topics()
        command = next(
            (topic for topic in self._command_topics if subscribed is None or topic in subscribed), None
        )
        if settings.arm and not command:
            return self._describe_missing_subscriber()
        transforms = settings.find_transform_topics(schema, published, scan)
        return _RobotTopics(scan, odometry, transforms, command, schema.has_transforms(published))

    def _describe_missing_subscriber(self) -> str:
        codecs = [topic.codec for topic in self._transport.schema.commands.values()]
        subscribed = [
            topic for topic in self._transport.get_subscribed_topics() or () if topic.codec in codecs
        ]
        return (
            f"no subscriber for {format_topics(self._command_topics)}; there are subscribers for "
            f"{format_topics(subscribed)}: start the robot's base, or give --namespace or --command-topic"
        )

    def _measure_scanner(self, topics: _RobotTopics) -> ScanStatistics:
        messages = self._controller.messages
        scanner = ScanStatistics(self._controller.settings.nan_is_no_return)
        start_s = time.monotonic()
        deadline_s = start_s + self._settings.wait_s + _MIN_MEASURED_SCANS * self._controller.car.dt_s
        while time.monotonic() < deadline_s:
            for scan in self._poll_scans():
                scanner.add_scan(scan, time.monotonic())
            if scanner.scan_count >= _MIN_MEASURED_SCANS and time.monotonic() >= start_s + _MIN_MEASUREMENT_S:
                messages.resolve_mount(scanner.first_scan)
                if messages.mount_source != "assumed" or not topics.has_transform_publishers:
                    break
        if scanner.scan_count < 2:
            raise JinkError(
                f"{topics.scan.name} is advertised, but only {scanner.scan_count} valid and "
                f"{messages.malformed_count} malformed messages arrived: check that the scanner is running"
            )
        return scanner
