"""`jink list`."""

from functools import partial
from typing import Any

from jink.cli.options import format_option_name, forward_options
from jink.cli.output import print_table
from jink.core.errors import JinkError


def list_names(task: str | None = None, /, *, learner: str | None = None, **setting: str) -> None:
    """List the tasks, learners, worlds, vehicles and policies, or every setting of a task.

    Args:
        task: Show this task's settings, with their defaults.
        learner: The learner whose settings and defaults are shown.
        setting: An override from which the shown defaults are derived, such as --vehicle f1tenth.
    """
    if task:
        forward_options(
            partial(_print_settings, task), {}, setting | ({"learner": learner} if learner else {})
        )
    elif learner or setting:
        raise JinkError("options require a task argument, as in: jink list drive")
    else:
        _print_registries()


def _print_registries() -> None:
    from jink.learners import LEARNERS
    from jink.policies.baselines import BASELINES
    from jink.policies.loading import SHIPPED
    from jink.sensors.camera import CAMERA_PRESETS
    from jink.studies import BUILT_IN
    from jink.tasks import TASKS
    from jink.training.custom_reward import BUILT_IN_REWARD, REWARDS
    from jink.vehicles.car import config as cars
    from jink.vehicles.quadrotor import config as quadrotors
    from jink.worlds.registry import NAMED_WORLDS
    from jink.worlds.three_d.registry import NAMED_WORLDS_3D

    baseline_files = [name for name, path in SHIPPED.items() if path.parent.name == "baselines"]
    names_by_kind: dict[str, Any] = {
        "tasks": TASKS,
        "learners": LEARNERS,
        "rewards": [BUILT_IN_REWARD, *REWARDS],
        "worlds": NAMED_WORLDS,
        "3D worlds": NAMED_WORLDS_3D,
        "cameras": CAMERA_PRESETS,
        "cars": cars.PRESETS,
        "quadrotors": quadrotors.PRESETS,
        "shipped policies": [name for name in SHIPPED if name not in baseline_files],
        "studies": BUILT_IN,
        "baselines": [*BASELINES, *baseline_files],
    }
    for kind, names in names_by_kind.items():
        print(f"{kind}: {', '.join(names)}")


def _print_settings(task: str, **settings: str) -> None:
    from jink.training.config import RunConfig

    config = RunConfig.resolve({"task": task} | settings)
    config.check_settings_used(settings)
    rows: dict[str, list[str]] = {}
    for name, value, help_text in config.iter_settings():
        if help_text:
            row = [format_option_name(name), _format_value(value), " ".join(help_text.split())]
            rows.setdefault(name, row)
    print_table(["setting", "default", f"for {task}, with --learner {config.learner_name}"], rows.values())


def _format_value(value: Any) -> str:
    """Format the value of a setting in command-line syntax."""
    from jink.vehicles.quadrotor.config import QuadrotorConfig, get_quadrotor_name

    match value:
        case None:
            return ""
        case QuadrotorConfig():
            return get_quadrotor_name(value)
        case tuple():
            return ",".join(map(str, value))
    return str(value)
