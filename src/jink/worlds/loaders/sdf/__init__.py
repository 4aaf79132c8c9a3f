"""Gazebo worlds (SDF): the collision geometry of their models, sliced at the height of the laser."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from jink.core.errors import JinkError
from jink.worlds.generators.obstacles import MAX_OBSTACLES
from jink.worlds.loaders.file_source import FileSource, LoadResult
from jink.worlds.world import World, compute_bounds

_BOUNDARY_MARGIN_M = 2.0  # from the outermost obstacle to the wall that encloses the world


def _split_names(value: Any) -> Any:
    """Split a string at commas only, because model names may contain spaces."""
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


ModelNames = Annotated[tuple[str, ...], BeforeValidator(_split_names)]


class Sdf(FileSource):
    """A Gazebo world or model file."""

    generator: Literal["sdf"] = "sdf"
    laser_height_m: Annotated[float, Field(ge=-100, le=100)] = 0.2
    """Slice height: the z coordinate at which the collision geometry of a Gazebo world is cut."""
    exclude_models: ModelNames = ()
    """Excluded models: names or glob patterns of the models to omit from a Gazebo world, such as a,tree_*."""

    def _load_file(self) -> LoadResult:
        # Imported here so that commands which read no Gazebo world do not pay for importing Shapely.
        from jink.worlds.loaders.sdf.slicing import slice_world

        section, warnings, files = slice_world(self.path, self.laser_height_m, self.exclude_models)
        obstacle_count = sum(map(len, section))
        if not obstacle_count:
            raise JinkError(f"no collision geometry crosses laser_height_m={self.laser_height_m:g}")
        if obstacle_count > MAX_OBSTACLES:
            raise JinkError(f"the world has {obstacle_count:,} obstacles; the limit is {MAX_OBSTACLES:,}")
        circles = np.reshape(section.circles, (-1, 3))
        walls = np.reshape(section.walls, (-1, 4))
        circle_bounds_m = [circles[:, :2] - circles[:, 2:], circles[:, :2] + circles[:, 2:]]
        points_m = np.concatenate([*circle_bounds_m, *section.polygons, walls.reshape(-1, 2)])
        corner_m, size_m = compute_bounds(points_m, _BOUNDARY_MARGIN_M)
        world = World(
            size_m,
            circles,
            section.polygons,
            walls,
            corner_m=corner_m,
            inside_m=self.inside_m,
            outside_m=corner_m,
        )
        return LoadResult(world, warnings, files)
