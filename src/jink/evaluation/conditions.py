"""Finds the settings in which a task differs from its benchmark, which is the task's default settings."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jink.tasks.cars.task import CarTask
from jink.tasks.flight import FlightTask
from jink.tasks.flip.task import Flip
from jink.tasks.fly3d.task import Fly3d
from jink.tasks.ground import GroundTask
from jink.tasks.task import Task
from jink.vehicles.car import config as car_config
from jink.vehicles.quadrotor import config as quadrotor_config
from jink.worlds import registry as world_registry
from jink.worlds.loaders.barn import Barn
from jink.worlds.three_d.halls import Hall
from jink.worlds.three_d.registry import NAMED_WORLDS_3D, get_world_name_3d


class Difference(NamedTuple):
    """A setting's value in an evaluation and in the benchmark, as JSON values. None means not set."""

    value: Any
    benchmark: Any

    def __str__(self) -> str:
        return f"{_format_setting(self.value)} (benchmark: {_format_setting(self.benchmark)})"


def find_benchmark_differences(task: Task) -> dict[str, Difference]:
    """Compare the settings that can affect an evaluation of `task` with their defaults.

    A changed preset, named vehicle or world type counts as one difference, including its dependent
    defaults. The BARN worlds and hardware conditions are also benchmarks, so neither is a difference.

    Returns:
        The differences by setting. A field of the vehicle or the world has a key such as `world.density`.
    """
    if not isinstance(task, GroundTask | FlightTask):
        return _compare_settings(task, type(task).model_construct())
    differences: dict[str, Difference] = {}
    presets: dict[str, str] = {}
    if isinstance(task, Flip):
        presets["conditions"] = task.conditions
    reference = task.parse(presets)
    for key, name in _get_preset_names(task).items():
        if name != (reference_name := _get_preset_names(reference)[key]):
            differences[key] = Difference(name, reference_name)
            presets[key] = name
            reference = task.parse(presets)
    if isinstance(task, GroundTask) and isinstance(reference, GroundTask) and task.world != reference.world:
        world_name = world_registry.get_world_name(task.world)
        if world_name in world_registry.NAMED_WORLDS or type(task.world) is not type(reference.world):
            if not isinstance(task.world, Barn):
                differences["world"] = Difference(world_name, world_registry.get_world_name(reference.world))
            reference = reference.model_copy(update={"world": task.world})
    if isinstance(task, Fly3d) and isinstance(reference, Fly3d):
        world_name = get_world_name_3d(task.world)
        if world_name != "hall" and (world_name in NAMED_WORLDS_3D or not isinstance(task.world, Hall)):
            differences["world"] = Difference(world_name, "hall")
            reference = reference.model_copy(update={"world": task.world})
    return differences | _compare_settings(task, reference)


def _get_preset_names(task: Task) -> dict[str, str]:
    """Return the names of the presets that `task` uses, by setting. A custom vehicle is omitted."""
    names = {"preset": task.preset} if hasattr(task, "preset") else {}
    if isinstance(task, CarTask) and (name := car_config.get_car_name(task.vehicle)) in car_config.PRESETS:
        names["vehicle"] = name
    if isinstance(task, FlightTask) and task.vehicle in quadrotor_config.PRESETS.values():
        names["vehicle"] = quadrotor_config.get_quadrotor_name(task.vehicle)
    return names


def _compare_settings(task: Task, reference: Task) -> dict[str, Difference]:
    values = _flatten_settings(task.to_dict())
    reference_values = _flatten_settings(reference.to_dict())
    return {
        key: Difference(values.get(key), reference_values.get(key))
        for key in values | reference_values
        if values.get(key) != reference_values.get(key) and key not in task.training_only_settings
    }


def _flatten_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten `settings` to dotted keys, omitting nested duplicates of top-level settings such as `dt_s`."""
    flattened: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flattened |= {
                f"{key}.{name}": item
                for name, item in value.items()
                if name not in settings or settings[name] != item or key == "camera"
            }
        else:
            flattened[key] = value
    return flattened


def _format_setting(value: Any) -> str:
    match value:
        case None:
            return "not set"
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.10g}"
        case list():
            return f"[{', '.join(map(_format_setting, value))}]"
    return str(value)
