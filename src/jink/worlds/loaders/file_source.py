"""The base class of the worlds that are loaded from other programs' files."""

import functools
import threading
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator, Field, field_validator

from jink.core.config import CommaSeparated
from jink.core.errors import JinkError
from jink.core.files import expand_path
from jink.worlds.generators.obstacles import MAX_SIZE_M
from jink.worlds.moving import MovingObstacleSettings
from jink.worlds.world import World, compute_bounds

Coordinate = Annotated[float, Field(ge=-2 * MAX_SIZE_M, le=2 * MAX_SIZE_M)]
PointSetting = Annotated[tuple[Coordinate, Coordinate], CommaSeparated]
Rectangle = Annotated[tuple[Coordinate, Coordinate, Coordinate, Coordinate], CommaSeparated]
FullPath = Annotated[Path, AfterValidator(lambda path: expand_path(path).absolute())]

_load_lock = threading.RLock()  # so that concurrent callers read a file once, and share its world


class LoadResult(NamedTuple):
    world: World
    notes: list[str]
    """Warnings and diagnostics from loading the file."""
    files: list[Path]
    """The other files that the world depends on."""


class FileSource(MovingObstacleSettings, ABC):
    """The same world in every episode. Its file is read when it is first needed, and again if it changes."""

    path: FullPath
    inside_m: PointSetting | None = None
    """Region selector: a point in the region to drive in, such as 1.5,-2."""
    bounds_m: Rectangle | None = None
    """Bounding box: left, bottom, right and top of a wall to add around the region, such as -10,-5,10,5."""

    @field_validator("bounds_m")
    @classmethod
    def _check_bounds(cls, bounds_m: Rectangle | None) -> Rectangle | None:
        if bounds_m and not (bounds_m[0] < bounds_m[2] and bounds_m[1] < bounds_m[3]):
            raise ValueError(
                f"expected left,bottom,right,top with left < right and bottom < top; got {bounds_m}"
            )
        return bounds_m

    @abstractmethod
    def _load_file(self) -> LoadResult:
        """Read the file, without caching."""

    def load(self) -> LoadResult:
        """Return the world, from the cache unless one of its files has changed.

        Raises:
            JinkError: If a file is missing, malformed or over a limit.
        """
        try:
            with _load_lock:
                result, modification_times = _load_cached(self)
                if modification_times != _get_modification_times(self, result):
                    _load_cached.cache_clear()
                    result, _ = _load_cached(self)
        except OSError as error:
            raise JinkError(
                f"cannot read {error.filename or self.path}: {error.strerror or error}"
            ) from error
        except JinkError as error:
            raise JinkError(f"{self.path}: {error}") from None
        return result

    def list_files(self) -> list[Path]:
        """Return every file that the world depends on."""
        return list(dict.fromkeys([self.path, *self.load().files]))

    def generate_world(self, rng: np.random.Generator) -> World:
        """Return the world, which does not depend on `rng`."""
        return self.load().world


@functools.lru_cache(maxsize=512)  # enough for all 300 BARN worlds
def _load_cached(source: FileSource) -> tuple[LoadResult, list[int]]:
    result = source._load_file()
    world = replace(result.world, is_imported=True, moving_obstacles=source.get_moving_obstacles())
    result = result._replace(world=_crop_world(world, source.bounds_m) if source.bounds_m else world)
    if max(result.world.size_m) > MAX_SIZE_M:
        raise JinkError(
            f"the world is {max(result.world.size_m):,.0f} m across, over the limit of {MAX_SIZE_M:,.0f} m"
        )
    return result, _get_modification_times(source, result)


def _crop_world(world: World, bounds_m: Rectangle) -> World:
    """Return the part of `world` within `bounds_m`, with a wall around it."""
    world_bounds_m = np.concatenate([world.corner_m, np.add(world.corner_m, world.size_m)])
    lower_m = np.maximum(bounds_m[:2], world_bounds_m[:2])
    upper_m = np.minimum(bounds_m[2:], world_bounds_m[2:])
    if (lower_m >= upper_m).any():
        extent_m = tuple(world_bounds_m.round(2).tolist())
        raise JinkError(f"bounds_m={bounds_m} lies outside the world, which spans {extent_m}")
    corner_m, size_m = compute_bounds(np.stack([lower_m, upper_m]), 0.0)
    return replace(world, corner_m=corner_m, size_m=size_m, walled=True, outside_m=None)


def _get_modification_times(source: FileSource, result: LoadResult) -> list[int]:
    return [path.stat().st_mtime_ns for path in (source.path, *result.files)]
