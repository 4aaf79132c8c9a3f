"""A Gazebo world (SDF) as a 3D world: the boxes, cylinders, spheres and capsules of its collisions."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from jink.core.config import NonNegative, Settings
from jink.core.errors import JinkError
from jink.geometry.solids import SOLID_SPEC, compute_aligned_bounds
from jink.worlds.loaders.file_source import FullPath
from jink.worlds.loaders.sdf import ModelNames
from jink.worlds.three_d.world import MAX_COORDINATE_M, MAX_SOLID_COUNT, Length, World3d


class GazeboContents(NamedTuple):
    world: World3d
    notes: list[str]
    """What was omitted."""
    files: list[Path]
    """Every file that was read."""


class GazeboWorld(Settings):
    """The same world in every episode. Its file is read when it is first needed."""

    generator: Literal["sdf-3d"] = "sdf-3d"
    path: FullPath
    exclude_models: ModelNames = ()
    """Excluded models: names or glob patterns of the models to omit from a Gazebo world, such as a,tree_*."""
    margin_m: Annotated[NonNegative, Field(le=100)] = 3.0
    """Distance from the outermost solids of a Gazebo world to the walls and the ceiling that enclose it."""
    height_m: Length | None = None
    """Height of the ceiling."""

    def generate_world(self, rng: np.random.Generator) -> World3d:
        """Return the world, which does not depend on `rng`."""
        return self.contents.world

    @cached_property
    def contents(self) -> GazeboContents:
        """The result of reading the file, which raises JinkError if it is unreadable or over a limit."""
        try:
            return self._load_file()
        except OSError as error:
            raise JinkError(f"cannot read {error.filename or self.path}: {error.strerror}") from error
        except JinkError as error:
            raise JinkError(f"{self.path}: {error}") from None

    def _load_file(self) -> GazeboContents:
        from jink.worlds.loaders.sdf.primitives import read_primitives  # imports Shapely

        solids, model_names, floor_m, notes, files = read_primitives(self.path, self.exclude_models)
        if not len(solids):
            raise JinkError("the world has no box, cylinder, sphere or capsule as a collision geometry")
        if len(solids) > MAX_SOLID_COUNT:
            raise JinkError(f"the world has {len(solids):,} solids; the limit is {MAX_SOLID_COUNT:,}")
        lows_m, highs_m = compute_aligned_bounds(solids)
        extents_m = np.maximum(-lows_m, highs_m).max(axis=1)
        if not extents_m.max() <= MAX_COORDINATE_M:
            raise JinkError(
                f"model {model_names[extents_m.argmax()]!r} extends {extents_m.max():,.0f} m from the "
                f"origin; the limit is {MAX_COORDINATE_M:,.0f} m"
            )
        low_x_m, low_y_m, _ = (lows_m.min(axis=0) - self.margin_m).tolist()
        high_x_m, high_y_m, top_m = (highs_m.max(axis=0) + self.margin_m).tolist()
        if floor_m is None:
            floor_m = min(0.0, float(SOLID_SPEC.get_field(solids, "center_m")[:, 2].min()))
        ceiling_m = floor_m + self.height_m if self.height_m else top_m
        if ceiling_m <= floor_m:
            raise JinkError(f"every solid is below the ground plane at z={floor_m:g}")
        world = World3d(
            (low_x_m, low_y_m, floor_m),
            (high_x_m, high_y_m, ceiling_m),
            solids,
            solid_names=tuple(f"model {name!r}" for name in model_names),
        )
        return GazeboContents(world, notes, files)
