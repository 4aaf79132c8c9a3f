"""Runs a policy over a recorded log. Nothing moves, so an incompatibility is a warning and not an error."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jink.core.errors import JinkError
from jink.deploy.controller import Controller, ControllerSettings, create_controller
from jink.deploy.logs import Log
from jink.deploy.message_cache import MessageCache, ScannerSettings
from jink.deploy.messages import Command, Scan
from jink.deploy.recorder import open_recorder
from jink.deploy.scan_statistics import ScanStatistics
from jink.deploy.states import REMEDIES
from jink.deploy.topics import TopicNames
from jink.policies.policy import IncompatiblePolicyError, Policy
from jink.tasks.cars.task import Navigate
from jink.vehicles.car.config import Car
from jink.visualization.scenes.log import LogReplayWriter

SUMMARY_FORMAT_VERSION = 1
LOG_OPTIONS = ("namespace", "scan_topic", "odom_topic", *ScannerSettings.get_setting_names())
"""The options that configure the log reader."""
_DEFAULT_VEHICLE = "f1tenth"
_MIN_FALLBACK_GOAL_RADII = 3
_COMMAND_FIELDS = Command._fields[1:]


def replay_log(
    policy: Policy,
    overrides: Mapping[str, Any],
    settings: ControllerSettings,
    log: Log,
    page_path: Path,
    record_path: Path | None,
) -> dict[str, Any]:
    """Run a policy over `log`, and write the replay page.

    Args:
        policy: A car's policy.
        overrides: Task settings that override the policy's training configuration.
        settings: The controller's settings.
        log: The recorded log to replay.
        page_path: The HTML file to write.
        record_path: A new file for the log's messages and the commands, or None.

    Returns:
        The summary that `jink robot --json` prints.
    """
    controller, warnings = _create_replay_controller(policy, overrides, settings)
    scanner, final_messages = _measure_log(log, settings, controller.car)
    mount = final_messages.resolve_mount(scanner.first_scan)
    description = f"{scanner.format_description(mount)} ({final_messages.mount_source})"
    # A mount may be published after the first scan, so the transforms are known from the start.
    controller.messages.transforms = final_messages.transforms
    controller.messages.body_frame = final_messages.body_frame
    if arming_error := controller.configure_scanner(scanner, False, log.has_transform_topics):
        warnings.append(f"It would not arm, since {arming_error}")
    warnings += _substitute_missing_inputs(controller, log.has_odometry, final_messages.goal is not None)
    page = LogReplayWriter(controller.task, scanner.scan_count)
    minima = np.full(len(_COMMAND_FIELDS), np.inf)
    maxima = -minima
    with open_recorder(record_path, controller.car) as write_message:
        for time_ns, message in log:
            controller.handle_message(message, time_ns / 1e9)
            if message:
                write_message(time_ns, message)
            if isinstance(message, Scan) and (command := controller.process_scan(message, time_ns / 1e9)):
                write_message(time_ns, command)
                minima = np.minimum(minima, command[1:])
                maxima = np.maximum(maxima, command[1:])
                page.add_frame(
                    controller.returns_m, controller.requested_action, controller.action, controller.state
                )
    warnings += [state.format_message() for state in controller.state_counts if state in REMEDIES]
    properties = {
        "topic": log.scan_topic,
        "scans": f"{scanner.scan_count:,}",
        "scanner": description,
        "malformed messages": controller.messages.malformed_count,
    }
    period_s = scanner.period_s or controller.car.dt_s
    page.write_html(page_path, f"{policy.name} over {log.path.name}", period_s, properties, warnings)
    return {
        "format": SUMMARY_FORMAT_VERSION,
        "topic": log.scan_topic,
        **scanner.to_dict(),
        "malformed": controller.messages.malformed_count,
        "scanner": description,
        "states": dict(controller.state_counts),
        "notes": warnings,
        **{name: [minima[index], maxima[index]] for index, name in enumerate(_COMMAND_FIELDS)},
    }


def read_sensor_settings(path: Path, car: Car, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that give `car` the scanner of a log.

    Args:
        path: The path of the log.
        car: The car to train for.
        options: The user's settings. Only `LOG_OPTIONS` and the car's scanner settings are used.

    Raises:
        JinkError: If the log cannot be read, or its scanner gives an invalid car.
    """
    log = Log(path, TopicNames.from_subset(options))
    scanner, messages = _measure_log(log, ScannerSettings.from_subset(options), car)
    mount = messages.resolve_mount(scanner.first_scan)
    laser_m = (round(mount.position_m.real, 4), round(mount.position_m.imag, 4))
    settings = scanner.get_car_settings(car, mount) | {"laser_m": laser_m}
    try:
        car.replace(**settings | {name: value for name, value in options.items() if name in settings})
    except JinkError as error:
        raise JinkError(
            f"the scanner of {path} ({scanner.format_description(mount)}) does not suit this car: {error}"
        ) from None
    return settings


def _measure_log(log: Log, settings: ScannerSettings, car: Car) -> tuple[ScanStatistics, MessageCache]:
    """Return the statistics of all scans, and a cache of the latest non-scan messages."""
    scanner = ScanStatistics(settings.nan_is_no_return)
    messages = MessageCache(settings, car.laser_m)
    for time_ns, message in log:
        messages.handle_message(message, time_ns / 1e9)
        if isinstance(message, Scan):
            scanner.add_scan(message, time_ns / 1e9)
    if not scanner.scan_count:
        raise JinkError(f"every scan on {log.scan_topic} in {log.path} is malformed")
    return scanner, messages


def _substitute_missing_inputs(controller: Controller, has_odometry: bool, has_goal: bool) -> list[str]:
    """Configure fallbacks for missing odometry or goal, and return a warning for each fallback."""
    warnings = []
    if controller.requires_odometry and not has_odometry:
        controller.requires_odometry = False
        warnings.append("The log has no odometry, so the car is assumed to follow its commands.")
    if isinstance(task := controller.task, Navigate) and not controller.navigator:
        distance_m = max(_MIN_FALLBACK_GOAL_RADII * task.goal_tolerance_m, task.max_goal_distance_m / 2)
        controller.fallback_goal_m = complex(distance_m)
        condition = "While the log's goal cannot be located," if has_goal else "The log has no goal, so"
        warnings.append(f"{condition} one is assumed {distance_m:.3g} m straight ahead.")
    return warnings


def _create_replay_controller(
    policy: Policy, overrides: Mapping[str, Any], settings: ControllerSettings
) -> tuple[Controller, list[str]]:
    """Create the controller, with a fallback car if `overrides` has no compatible vehicle."""
    if policy.task == "drive" and "vehicle" not in overrides:
        warning = (
            f"This policy of the simple car is shown driving the {_DEFAULT_VEHICLE}; --vehicle names another."
        )
        return create_controller(policy, {**overrides, "vehicle": _DEFAULT_VEHICLE}, settings), [warning]
    try:
        return create_controller(policy, overrides, settings), []
    except IncompatiblePolicyError as error:
        return create_controller(policy, {}, settings), [
            f"The replay uses the policy's training vehicle: {error}."
        ]
