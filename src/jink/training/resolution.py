"""Resolves the sources of a run's settings into one configuration.

In order of precedence they are: arguments, the settings file, the `start_from` policy and the defaults.
Settings from `sensor_log` rank below the arguments and the settings file.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jink.core.errors import JinkError
from jink.core.files import PathLike, expand_path
from jink.policies.loading import PolicySource, load_policy
from jink.policies.policy import LearnedPolicy, Policy
from jink.tasks import override_stored_settings, resolve_task_name
from jink.tasks.cars.task import CarTask
from jink.training.config import RunConfig, get_format_1_settings
from jink.training.defaults import get_defaults_class
from jink.training.settings_file import SettingsFile, read_settings_file

_MODEL_SETTINGS = ("rule", "hidden", "normalise", "levels", "network", "gru_size", "encoder", "symmetric")


def resolve_run_settings(
    arguments: Mapping[str, Any],
    settings_path: PathLike | None = None,
    start_from: PolicySource | None = None,
    sensor_log: PathLike | None = None,
) -> tuple[RunConfig, Policy | None]:
    """Resolve the configuration of a run.

    Args:
        arguments: Settings by name, including `task` and `learner`.
        settings_path: A TOML file of settings.
        start_from: A policy that supplies the initial weights, and defaults for the task and the model.
        sensor_log: A log of scans that supplies the LIDAR settings.

    Returns:
        The configuration, and the policy to start from, if any.

    Raises:
        JinkError: If a setting is unknown, invalid or without effect.
    """
    file = SettingsFile({}) if settings_path is None else read_settings_file(expand_path(settings_path))
    values = file.merge_overrides(arguments)
    checked_names = list(arguments if file.resolved else values)
    start_from = start_from or values.get("start_from")
    teacher = None if start_from is None else load_policy(start_from)
    inherited_settings: dict[str, Any] = {}
    if teacher:
        teacher_path = Path(teacher.name)
        values["start_from"] = str(teacher_path.resolve()) if teacher_path.exists() else teacher.name
        values["task"] = _resolve_task_name(teacher, values)
        if not file.resolved:  # a run's file also determines the values that it left at their defaults
            inherited_settings = _inherit_settings(teacher, values)
    if sensor_log is not None:
        values = _add_sensor_settings(expand_path(sensor_log), inherited_settings, values)
    config = RunConfig.resolve(inherited_settings | values)
    config.check_settings_used(checked_names)
    return config, teacher


def _resolve_task_name(teacher: Policy, values: Mapping[str, Any]) -> str:
    task_name = resolve_task_name(values.get("task", teacher.task), {**teacher.task_settings, **values})
    if get_defaults_class(task_name) is not get_defaults_class(teacher.task):
        raise JinkError(f"{teacher.name} is a policy for {teacher.task}, not for {task_name}")
    return task_name


def _inherit_settings(teacher: Policy, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the teacher's explicit task settings and, for the same learner, its features and model."""
    inherited_settings = override_stored_settings(teacher.task, teacher.task_settings, values)
    stored_config = teacher.training_config if isinstance(teacher, LearnedPolicy) else {}
    learner = stored_config.get("learner")
    if learner and values.get("learner", learner["name"]) == learner["name"]:
        learner = get_format_1_settings(learner["name"]) | learner
        model_settings = {name: learner[name] for name in _MODEL_SETTINGS if name in learner}
        features = {**get_defaults_class(teacher.task).format_1_features, **stored_config["adapter"]}
        inherited_settings |= {"learner": learner["name"], **features, **model_settings}
    return {name: value for name, value in inherited_settings.items() if name not in values}


def _add_sensor_settings(
    log_path: Path, inherited_settings: Mapping[str, Any], values: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the LIDAR settings of the log at `log_path` overridden by `values`, without `LOG_OPTIONS`."""
    from jink.deploy.log_replay import LOG_OPTIONS, read_sensor_settings

    run_values = {name: value for name, value in values.items() if name not in LOG_OPTIONS}
    task = RunConfig.resolve({**inherited_settings, **run_values}).task
    if not isinstance(task, CarTask):
        raise JinkError(
            f"sensor_from requires an Ackermann or differential-drive car, but the task is {task.name}: "
            "use navigate, or drive with --vehicle"
        )
    return read_sensor_settings(log_path, task.vehicle, values) | run_values
