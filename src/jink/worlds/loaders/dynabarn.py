"""A directory of DynaBARN's worlds (Nair et al., 2022), with their course."""

import functools
import json
import math
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from jink.core.errors import JinkError
from jink.geometry.shapes import place_shapes
from jink.worlds.loaders.barn import Barn, Course
from jink.worlds.moving import MovingObstacleSettings
from jink.worlds.world import World

_MAX_FILE_BYTES = 4 * 2**20
_CYLINDER_RADIUS_M = 0.5
_MAX_START_TIME_S = 60.0
_WALL_CENTERS_M = np.array([(-10.0, 0.0), (0.0, 10.0), (0.0, -10.0)])
_WALL_SIZES_M = np.array([(0.5, 20.0), (20.0, 0.5), (20.0, 0.5)])
_HALF_SIZE_M = 12.5  # of the rectangle that is drawn, which has no border


class DynaBarn(Barn):
    """A DynaBARN directory, with the keyframes of each world's cylinders in a file world_N.json."""

    title: ClassVar = "DynaBARN"
    suffix: ClassVar = ".json"
    start_m: ClassVar = (11.0, 0.0)
    start_heading_rad: ClassVar = 3.14
    goal_m: ClassVar = (-9.0, 0.0)

    generator: Literal["dynabarn"] = "dynabarn"  # type: ignore[assignment]

    def generate_world(self, rng: np.random.Generator) -> World:
        """Raise JinkError, since DynaBARN is a held-out test and must not be sampled for training."""
        raise JinkError(f"{self.path} is a DynaBARN directory, which only tests a navigate policy")

    def _load_course(self, world_index: int, path: Path) -> Course:
        try:
            if path.stat().st_size > _MAX_FILE_BYTES:
                raise JinkError(f"the file is over the limit of {_MAX_FILE_BYTES >> 20} MB")
            return Course(_parse_world(path.read_bytes()), math.dist(self.start_m, self.goal_m))
        except (OSError, ValueError, RecursionError, JinkError) as error:
            reason = getattr(error, "strerror", None) or error
            raise JinkError(f"cannot read the DynaBARN world {path}: {reason}") from error


@functools.lru_cache(maxsize=64)  # enough for all 60 worlds
def _parse_world(content: bytes) -> World:
    match json.loads(content):
        case {"obstacles": list(obstacles)}:
            trajectories = [{"radius_m": _CYLINDER_RADIUS_M, "keyframes": item} for item in obstacles]
        case _:
            raise JinkError('expected {"obstacles": [...]}, with a list of [seconds, x, y] for each cylinder')
    return World(
        size_m=(2 * _HALF_SIZE_M, 2 * _HALF_SIZE_M),
        polygons=tuple(place_shapes("box", _WALL_CENTERS_M, _WALL_SIZES_M, np.zeros(len(_WALL_SIZES_M)))),
        corner_m=(-_HALF_SIZE_M, -_HALF_SIZE_M),
        walled=False,
        moving_obstacles=MovingObstacleSettings.parse(
            {"trajectory": trajectories, "max_start_time_s": _MAX_START_TIME_S}
        ),
    )
