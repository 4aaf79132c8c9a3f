"""Resolves a user's `world` setting: a name, a file, or a generator's settings."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator
from pydantic.fields import FieldInfo

from jink.core.config import Settings, resolve_named
from jink.core.errors import JinkError, UnknownNameError
from jink.core.files import expand_path
from jink.core.registry import Registry
from jink.worlds.generators.circuits import Circuits
from jink.worlds.generators.indoor import IndoorGenerator
from jink.worlds.generators.obstacles import Maze, RandomObstacles
from jink.worlds.loaders.barn import Barn
from jink.worlds.loaders.centerline import CenterlineFile
from jink.worlds.loaders.dynabarn import DynaBarn
from jink.worlds.loaders.file_source import FileSource
from jink.worlds.loaders.layout import Layout
from jink.worlds.loaders.ros_map import IMAGE_SUFFIXES, RosMap
from jink.worlds.loaders.sdf import Sdf

WorldSource = (
    RandomObstacles
    | Maze
    | IndoorGenerator
    | Layout
    | RosMap
    | Sdf
    | Barn
    | DynaBarn
    | Circuits
    | CenterlineFile
)

GENERATORS = Registry[type[WorldSource]](
    "generator",
    {
        "scatter": RandomObstacles,
        "maze": Maze,
        "places": IndoorGenerator,
        "layout": Layout,
        "map": RosMap,
        "sdf": Sdf,
        "barn": Barn,
        "dynabarn": DynaBarn,
        "circuits": Circuits,
        "centerline": CenterlineFile,
    },
)
READERS: dict[str, type[RosMap | Sdf | CenterlineFile]] = {
    ".csv": CenterlineFile,
    ".yaml": RosMap,
    ".yml": RosMap,
    ".sdf": Sdf,
    ".world": Sdf,
    ".model": Sdf,
}


def collect_generator_settings(*generators: type[Settings]) -> dict[str, FieldInfo]:
    """Return the fields of `generators` that have help text. A later generator's field takes precedence."""
    return {
        name: field
        for generator in generators
        for name, field in generator.model_fields.items()
        if field.description
    }


GENERATOR_SETTINGS = collect_generator_settings(Sdf, Circuits, IndoorGenerator, Maze, RandomObstacles)
"""The settings of a world that are also options of a command."""

# These never change: published results depend on them, and a test pins each.
NAMED_WORLDS: dict[str, WorldSource] = {
    "empty": RandomObstacles(density=0.0),
    "classic": RandomObstacles(),
    "dense": RandomObstacles(density=2.0),
    "convex": RandomObstacles(convex=1.0),
    "concave": RandomObstacles(concave=1.0),
    "mixed": RandomObstacles(convex=0.5, concave=0.5),
    "maze": Maze(),
    "small": RandomObstacles(size_m=25, margin_m=1.875, obstacles=45, obstacle_radius_m=0.4375),
    "clutter": IndoorGenerator(clutter=1),
    "rooms": IndoorGenerator(rooms=1),
    "corridors": IndoorGenerator(corridors=1),
    "tracks": IndoorGenerator(tracks=1, size_m=30, gap_m=1.5),
    "circuits": Circuits(),
}


def find_source(specification: Any) -> WorldSource:
    """Resolve a name, the path of a file or directory, or a table of settings to a source of worlds.

    Raises:
        JinkError: If the name is unknown, or the file or the settings are invalid.
    """
    if isinstance(specification, str | Path) and str(specification) not in NAMED_WORLDS:
        path = expand_path(specification)
        if path.is_dir():
            return DynaBarn(path=path) if any(path.glob(f"world_*{DynaBarn.suffix}")) else Barn(path=path)
        if path.suffix.lower() in READERS:
            return READERS[path.suffix.lower()](path=path)
        if path.suffix.lower() in IMAGE_SUFFIXES:
            raise JinkError(f"{path} is an image: name the map's YAML file, which gives its scale")
        return resolve_named(
            "world",
            specification,
            NAMED_WORLDS,
            lambda table: _parse_world_table(resolve_world_paths(table, path.parent)),
        )
    return resolve_named("world", specification, NAMED_WORLDS, _parse_world_table)


def resolve_world_paths(table: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Resolve the `path` of a world, or of each member of a mixture, against the directory of its TOML file.

    Args:
        table: The settings of a world.
        directory: The directory of the TOML file.

    Returns:
        A copy of `table`.
    """
    resolved = dict(table)
    if isinstance(path := table.get("path"), str):
        resolved["path"] = directory / expand_path(path)
    if isinstance(members := table.get("worlds"), list):
        resolved["worlds"] = [
            resolve_world_paths(member, directory) if isinstance(member, dict) else member
            for member in members
        ]
    return resolved


def _parse_world_table(table: Mapping[str, Any]) -> WorldSource:
    if "generator" in table:
        return GENERATORS.resolve(table["generator"]).parse(table)
    for name, generator in GENERATORS.items():
        if generator is not Layout and (set(table) - set(Layout.model_fields)) & set(generator.model_fields):
            raise JinkError(f'these settings need the line generator = "{name}"')
    return Layout.parse(table)


def apply_world_overrides(specification: Any, overrides: Mapping[str, Any]) -> WorldSource:
    """Resolve a world as `find_source` does, and override some of its `GENERATOR_SETTINGS`.

    Raises:
        JinkError: If the world has no such setting, or a value is invalid.
    """
    source = find_source(specification)
    check_world_overrides(source, get_world_name(source), overrides, GENERATOR_SETTINGS)
    if "density" not in overrides:
        return source.replace(**overrides)
    if "obstacles" in overrides:
        raise JinkError("give density or obstacles, not both")
    return source.replace(obstacles=None, **overrides)


def check_world_overrides(
    source: Settings, world_name: str, names: Iterable[str], known_names: Collection[str]
) -> None:
    """Raise JinkError unless each of `names` is in `known_names` and is a setting of `source`."""
    for name in names:
        if name not in known_names:
            raise UnknownNameError("world setting", name, known_names)
        if name not in source.get_setting_names():
            raise JinkError(f"the {world_name} world has no setting {name}")


def get_world_name(source: WorldSource) -> str:
    """Return the name under which reports show a source."""
    if isinstance(source, FileSource | Barn):
        return source.path.name
    fallback_name = "generated" if isinstance(source, IndoorGenerator) else f"custom {source.generator}"
    return next((name for name, named in NAMED_WORLDS.items() if named == source), fallback_name)


WorldSetting = Annotated[WorldSource, BeforeValidator(find_source)]
