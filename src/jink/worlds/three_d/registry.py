"""Resolves the `world` setting of a 3D task: a name, a file, or a generator's settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from jink.core.config import NonNegative, Settings, read_toml, resolve_named
from jink.core.errors import JinkError, get_choice
from jink.core.files import expand_path
from jink.core.registry import Registry
from jink.worlds.loaders.sdf import Sdf
from jink.worlds.registry import (
    READERS,
    check_world_overrides,
    collect_generator_settings,
    resolve_world_paths,
)
from jink.worlds.three_d.forest import BranchedForest
from jink.worlds.three_d.gazebo import GazeboWorld
from jink.worlds.three_d.halls import DeadEnd, Hall, RandomHalls
from jink.worlds.three_d.layout import Layout3d
from jink.worlds.three_d.rooms import FurnishedRooms
from jink.worlds.three_d.world import World3d

_SingleSource = Hall | RandomHalls | DeadEnd | FurnishedRooms | BranchedForest | Layout3d | GazeboWorld


def _find_mixture_member(specification: Any) -> _SingleSource:
    if isinstance(specification, str):
        specification = get_choice("3D world", specification, NAMED_WORLDS_3D)
    if isinstance(source := find_source_3d(specification), Mixture):
        raise JinkError("a mixture cannot contain a mixture")
    return source


class Mixture(Settings):
    """Draws each world from one of several sources."""

    generator: Literal["mixture"] = "mixture"
    worlds: Annotated[
        tuple[Annotated[_SingleSource, BeforeValidator(_find_mixture_member)], ...], Field(min_length=1)
    ]
    weights: tuple[Annotated[NonNegative, Field(le=1e6)], ...] | None = None

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.weights is not None and (len(self.weights) != len(self.worlds) or not any(self.weights)):
            raise ValueError(
                f"weights={list(self.weights)} must have {len(self.worlds)} values, one for each of worlds, "
                "and not all 0"
            )
        return self

    def generate_world(self, rng: np.random.Generator) -> World3d:
        """Sample a source, and then a world from it."""
        weights = np.array(self.weights or [1.0] * len(self.worlds))
        return self.worlds[rng.choice(len(weights), p=weights / weights.sum())].generate_world(rng)


WorldSource3d = _SingleSource | Mixture

_SOURCE_CLASSES = (GazeboWorld, DeadEnd, FurnishedRooms, BranchedForest, RandomHalls, Hall, Layout3d, Mixture)
GENERATORS_3D = Registry[type[WorldSource3d]](
    "3D generator", {source.model_fields["generator"].default: source for source in _SOURCE_CLASSES}
)
GENERATOR_SETTINGS_3D = collect_generator_settings(*_SOURCE_CLASSES)
"""The settings of a world that are also options of a command."""

_EMPTY_HALL = Hall(length_m=14, width_m=8, height_m=3, cross_walls=0, pillars=0, bars=0, boxes=0)
# These never change: published results depend on them, and a test pins each.
NAMED_WORLDS_3D: dict[str, WorldSource3d] = {
    "hall": Hall(),
    "sealed-hall": Hall(sealed=1),
    "random-halls": RandomHalls(),
    "furnished-rooms": FurnishedRooms(),
    "forest": BranchedForest(),
    "empty-room": _EMPTY_HALL.replace(height_m=2.5),
    "dead-end": DeadEnd(),
    "door": _EMPTY_HALL.replace(cross_walls=1, opening_m=(1.0, 2.0), doors=1),
}


def find_source_3d(specification: Any) -> WorldSource3d:
    """Resolve a name, the path of a file, or a table of settings to a source of 3D worlds.

    Raises:
        JinkError: If the name is unknown, or the file or the settings are invalid.
    """
    if not isinstance(specification, str | Path):
        return resolve_named("3D world", specification, NAMED_WORLDS_3D, _parse_world_table)
    path = expand_path(specification)
    if reader := READERS.get(path.suffix.lower()):
        if reader is not Sdf:
            raise JinkError(f"{path} is a planar world; expected a TOML layout or a Gazebo world")
        return GazeboWorld(path=path)
    return resolve_named(
        "3D world",
        specification,
        NAMED_WORLDS_3D,
        lambda table: _parse_world_table(resolve_world_paths(table, path.parent)),
    )


def _parse_world_table(table: Mapping[str, Any]) -> WorldSource3d:
    if "generator" in table:
        return GENERATORS_3D.resolve(table["generator"]).parse(table)
    if isinstance(size_m := table.get("size_m"), list) and len(size_m) != 3:
        raise JinkError(f"size_m has {len(size_m)} values; a 3D world needs 3: length, width and height")
    return Layout3d.parse(table)


def is_world_3d(specification: str) -> bool:
    """Return whether `specification` is the name or the TOML file of a 3D world. A Gazebo file is neither."""
    path = expand_path(specification)
    if path.suffix.lower() != ".toml" or not path.is_file():
        return specification in NAMED_WORLDS_3D
    table = read_toml(path)
    has_height = isinstance(size_m := table.get("size_m"), list) and len(size_m) == 3
    return has_height or str(table.get("generator")) in GENERATORS_3D


def apply_world_overrides_3d(specification: Any, overrides: Mapping[str, Any]) -> WorldSource3d:
    """Resolve a world as `find_source_3d` does, and override some of its `GENERATOR_SETTINGS_3D`.

    Raises:
        JinkError: If the world has no such setting, or a value is invalid.
    """
    source = find_source_3d(specification)
    check_world_overrides(source, get_world_name_3d(source), overrides, GENERATOR_SETTINGS_3D)
    return source.replace(**overrides) if overrides else source


def list_world_files_3d(source: WorldSource3d) -> list[Path]:
    """Return the files that the worlds of `source` depend on, beyond its settings."""
    if isinstance(source, Mixture):
        return [path for member in source.worlds for path in list_world_files_3d(member)]
    return [source.path, *source.contents.files] if isinstance(source, GazeboWorld) else []


def get_world_name_3d(source: WorldSource3d) -> str:
    """Return the name under which reports show a source."""
    if isinstance(source, GazeboWorld):
        return source.path.name
    fallback_name = f"custom {source.generator}"
    return next((name for name, named in NAMED_WORLDS_3D.items() if named == source), fallback_name)


WorldSetting3d = Annotated[WorldSource3d, BeforeValidator(find_source_3d)]
