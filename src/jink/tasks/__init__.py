"""The registry of tasks. Each has vector environments with a reward, and metrics that ignore the reward."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium

from jink.core.errors import JinkError, UnknownNameError, find_close_match
from jink.core.overrides import infer_explicit_values
from jink.core.registry import Registry

if TYPE_CHECKING:
    from jink.tasks.task import Task


TASKS: Registry[type[Task]] = Registry(
    "task",
    {
        "drive": "jink.tasks.drive.task:Drive",
        "roam": "jink.tasks.cars.task:Roam",
        "navigate": "jink.tasks.cars.task:Navigate",
        "race": "jink.tasks.race.task:Race",
        "hover": "jink.tasks.flip.task:Hover",
        "flip": "jink.tasks.flip.task:Flip",
        "fly": "jink.tasks.fly.task:Fly",
        "fly3d": "jink.tasks.fly3d.task:Fly3d",
    },
)


def get_task_class(name: str) -> type[Task]:
    """Return the class of the task `name`, or raise JinkError if `name` is not registered."""
    if isinstance(name, str) and name not in TASKS and not find_close_match(name, TASKS):
        raise JinkError(
            f"{UnknownNameError('task', name, TASKS)}; for a custom task, import its module (--import MODULE)"
        )
    return TASKS.resolve(name)


def resolve_task_name(name: str, settings: Mapping[str, Any]) -> str:
    """Return the registered name of a task: "drive" with a `vehicle` is "roam"."""
    return "roam" if name == "drive" and "vehicle" in settings else name


def make_task(name: str, settings: Mapping[str, Any]) -> Task:
    """Build a task from `settings`, or raise JinkError if a setting is unknown or invalid."""
    return get_task_class(resolve_task_name(name, settings)).parse(settings)


def make_checked_task(name: str, settings: Mapping[str, Any]) -> Task:
    """Build a task from a user's `settings`, and raise JinkError if a setting has no effect."""
    task = make_task(name, settings)
    task.check_settings_used(settings)
    return task


def apply_overrides(
    task: Task, explicit_settings: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Merge `overrides` into `explicit_settings`, and log the explicit settings that are superseded.

    Args:
        task: The task of the earlier run.
        explicit_settings: The settings that were set explicitly in the earlier run.
        overrides: The new settings, which take precedence.
    """
    superseded = task.find_superseded_settings(overrides)
    if dropped_names := [name for name in explicit_settings if name in superseded and name not in overrides]:
        logging.getLogger("jink").warning(
            "Not applying the earlier %s, which belonged to the replaced world or vehicle.",
            ", ".join(dropped_names),
        )
    return {name: value for name, value in explicit_settings.items() if name not in superseded} | dict(
        overrides
    )


def override_stored_settings(
    name: str, settings: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Override a task's stored settings: explicit values are kept, and defaults are left to be derived again.

    Args:
        name: The name of the task.
        settings: The stored settings, with or without their defaults.
        overrides: The new settings, which take precedence.

    Returns:
        The explicit values among `settings`, with `overrides` applied.
    """
    parse = get_task_class(name).parse
    task = parse(settings)
    return apply_overrides(task, infer_explicit_values(task.expand_values(), parse), overrides)


def register[T: type[Task]](task: T) -> T:
    """Register a custom task under its name, for training, evaluation, replay, studies and Gymnasium.

    Args:
        task: The class of the task. This function can be used as its decorator.

    Returns:
        `task`.

    Raises:
        JinkError: If a built-in task has the same name.
    """
    is_new = task.name not in TASKS
    TASKS.register(task.name, task)
    if is_new:
        register_environment(task.name)
    return task


def get_environment_id(name: str) -> str:
    """Return the Gymnasium ID of the task `name`, such as jink/Drive-v0."""
    return "jink/Fly3d-v0" if name == "fly3d" else f"jink/{name.title()}-v0"


def register_environment(name: str) -> None:
    """Register the task `name` with Gymnasium, as jink/Name-v0."""
    gymnasium.register(
        get_environment_id(name),
        entry_point="jink.tasks.entry_points:SingleEnv",
        vector_entry_point="jink.tasks.entry_points:make_vector_env",
        kwargs={"task": name},
    )
