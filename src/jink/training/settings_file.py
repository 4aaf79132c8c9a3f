"""Reads and writes settings files: a user-written file, or the `settings.toml` of a run."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from jink.core.config import read_toml
from jink.core.errors import JinkError
from jink.core.files import check_version, expand_path, write_text
from jink.core.overrides import infer_explicit_values
from jink.policies.baselines import BASELINES
from jink.policies.loading import SHIPPED
from jink.routes.settings import is_waypoint_path
from jink.sensors.camera import CAMERA_PRESETS
from jink.tasks import apply_overrides
from jink.tasks.cars.task import CarTask
from jink.training.config import SECTIONS, SETTINGS_FORMAT, RunConfig, get_format_1_settings
from jink.training.defaults import get_defaults_class
from jink.vehicles.car import config as cars
from jink.vehicles.quadrotor import config as quadrotors
from jink.worlds.registry import NAMED_WORLDS, resolve_world_paths
from jink.worlds.three_d.registry import NAMED_WORLDS_3D

_EXPLICIT_KEY = "explicit"  # in a run's settings.toml: the names of the settings that the user gave

# The settings whose value is either one of these built-in names or a path.
_BUILT_IN_NAMES: dict[str, Collection[str]] = {
    "world": [*NAMED_WORLDS, *NAMED_WORLDS_3D],
    "camera": CAMERA_PRESETS,
    "vehicle": [*cars.PRESETS, *quadrotors.PRESETS],
    "centerline": (),
    "map": (),
    "start_from": [*SHIPPED, *BASELINES],
}


class SettingsFile(NamedTuple):
    """The settings in a file, without the defaults that a run stored there."""

    values: dict[str, Any]
    resolved: RunConfig | None = None
    """The configuration of the run that wrote the file, or None if a user wrote it."""

    def merge_overrides(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return the file's values with `overrides` applied."""
        if self.resolved is None:
            return self.values | dict(overrides)
        return apply_overrides(self.resolved.task, self.values, overrides)


def write_settings_file(path: Path, config: RunConfig) -> None:
    """Write every setting of `config` to `path`, with the names of the explicit settings."""
    table = config.to_dict() | {_EXPLICIT_KEY: sorted(config.explicit_names)}
    write_text(path, "# Repeat this run with: jink train --settings FILE\n" + tomli_w.dumps(table))


def read_settings_file(path: Path) -> SettingsFile:
    """Read the explicit settings of a TOML file, and resolve its paths against its directory.

    Every value of a file that a user wrote is explicit. A run's file also stores defaults, so a value in it
    is explicit only if listed under `explicit` or different from the default that the other values imply.

    Raises:
        JinkError: If the file is unreadable, has a newer format, or holds an invalid run configuration.
    """
    table = read_toml(path)
    check_version(path, "settings file", table.get("format", SETTINGS_FORMAT), SETTINGS_FORMAT)
    explicit_names = table.pop(_EXPLICIT_KEY, [])
    if not isinstance(explicit_names, list):
        raise JinkError(
            f"{path}: {_EXPLICIT_KEY} must be a list of setting names, not {explicit_names!r:.60}"
        )
    values = resolve_paths(path, flatten_sections(table))
    if not _is_run_configuration(table):
        return SettingsFile(values)
    if table["format"] == 1:
        values = _migrate_format_1(values)
    resolved = RunConfig.resolve(values)
    _check_control_period(path, values)
    task_values = resolved.task.expand_values()
    other_values = {
        name: value for name, value in values.items() if name not in resolved.task.get_setting_names()
    }
    kept_names = [*explicit_names, "task", "learner"]
    if isinstance(resolved.task, CarTask):
        kept_names.append("vehicle")  # otherwise the task name drive would select the simple car
    explicit_settings = infer_explicit_values(task_values | other_values, _resolve_to_table, kept_names)
    return SettingsFile(explicit_settings, resolved)


def flatten_sections(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of `table` by name. The `name` of a section becomes the value of that section.

    Raises:
        JinkError: If a setting occurs twice.
    """
    values: dict[str, Any] = {}
    for key, value in table.items():
        entries = value if key in SECTIONS and isinstance(value, Mapping) else {key: value}
        for entry_key, entry_value in entries.items():
            name = key if entry_key == "name" else entry_key
            if name in values:
                raise JinkError(f"{name} is set twice")
            values[name] = entry_value
    values.pop("format", None)
    return values


def resolve_paths(file_path: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values`, which were read from `file_path`, with each path resolved against its directory."""
    resolved = dict(values)
    for name, built_in_names in _BUILT_IN_NAMES.items():
        match values.get(name):
            case dict(table):
                resolved[name] = resolve_world_paths(table, file_path.parent)
            case str(value) if value not in built_in_names:
                path = file_path.parent / expand_path(value)
                is_misspelled_name = value == path.stem and not path.exists() and not Path(value).exists()
                resolved[name] = value if is_misspelled_name else str(path)
    if is_waypoint_path(values.get("waypoints")):
        resolved["waypoints"] = str(file_path.parent / expand_path(values["waypoints"]))
    return resolved


def _migrate_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """Add the settings that a run of format 1 lacks. A newer practice setting's field default is neutral."""
    defaults = get_defaults_class(str(values.get("task")))()
    learner_values = get_format_1_settings(str(values.get("learner")))
    return {**defaults.to_dict(), **defaults.format_1_features, **learner_values, **values}


def _resolve_to_table(values: Mapping[str, Any]) -> dict[str, Any]:
    return RunConfig.resolve(values).to_dict()


def _is_run_configuration(table: Mapping[str, Any]) -> bool:
    """Return whether a run wrote `table`. A run writes the format, every section and the control period."""
    has_all_sections = all(isinstance(table.get(section), Mapping) for section in SECTIONS)
    return has_all_sections and "format" in table and "dt_s" in table["task"]


def _check_control_period(path: Path, values: Mapping[str, Any]) -> None:
    """Raise JinkError if `dt_s` differs between the `[task]` and `[task.vehicle]` tables."""
    vehicle = values.get("vehicle")
    if isinstance(vehicle, Mapping) and vehicle.get("dt_s", values["dt_s"]) != values["dt_s"]:
        raise JinkError(
            f"{path}: dt_s is {values['dt_s']} under [task] but {vehicle['dt_s']} under [task.vehicle]: "
            "set both to the same value"
        )
