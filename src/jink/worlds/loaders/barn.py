"""A directory of the BARN Challenge's worlds (Perille, Truong, Xiao and Stone, 2020), with their course."""

import functools
import re
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from jink.core.config import Settings
from jink.core.errors import JinkError
from jink.worlds.loaders.file_source import FullPath
from jink.worlds.loaders.sdf import Sdf
from jink.worlds.world import Point, World, compute_bounds

# The challenge's course, and the grid of its reference paths.
START_M = (-2.25, 3.0)
START_HEADING_RAD = 1.57
GOAL_M = (-2.25, 13.0)
GOAL_RADIUS_M = 1.0
SPEED_M_S = 2.0  # at which the reference path is timed
_PATH_CELL_M = 0.15
_PATH_ORIGIN_M = (-4.575, 5.075)

_MARGIN_M = 1.5


class Course(NamedTuple):
    world: World
    reference_m: float
    """The length of the path from the start along the reference path to the goal."""


class Barn(Settings):
    """A BARN directory. Episodes cycle through its worlds."""

    title: ClassVar[str] = "BARN"
    suffix: ClassVar[str] = ".world"
    start_m: ClassVar[Point] = START_M
    start_heading_rad: ClassVar[float] = START_HEADING_RAD
    goal_m: ClassVar[Point] = GOAL_M

    generator: Literal["barn"] = "barn"
    path: FullPath

    def list_worlds(self) -> dict[int, Path]:
        """Return the world files by their index, in order.

        Raises:
            JinkError: If `path` contains no world file.
        """
        paths = {
            int(match[1]): path
            for path in self.path.glob(f"*{self.suffix}")
            if (match := re.fullmatch(r"world_(\d+)", path.stem))
        }
        if not paths:
            raise JinkError(
                f"{self.path} is not a directory of {self.title} worlds: it holds no world_N{self.suffix}"
            )
        return dict(sorted(paths.items()))

    def load_courses(self, episodes: range) -> list[Course]:
        """Load the course of each episode. Episodes in the same world share one object."""
        paths = self.list_worlds()
        all_indices = list(paths)
        world_indices = [all_indices[episode % len(paths)] for episode in episodes]
        courses = {index: self._load_course(index, paths[index]) for index in set(world_indices)}
        return [courses[index] for index in world_indices]

    def list_files(self) -> list[Path]:
        """Return every file that a result depends on."""
        return [*self.list_worlds().values(), *sorted(self.path.glob("path_files/*.npy"))]

    def generate_world(self, rng: np.random.Generator) -> World:
        """Raise JinkError, since BARN is a held-out test and must not be sampled for training."""
        raise JinkError(
            f"{self.path} is a BARN directory, which only tests a navigate policy: name one world in it"
        )

    def _load_course(self, world_index: int, path: Path) -> Course:
        return Course(_remove_border(Sdf(path=path).load().world), self._read_reference_length(world_index))

    def _read_reference_length(self, world_index: int) -> float:
        path = self.path / "path_files" / f"path_{world_index}.npy"
        try:
            cells = np.load(path, mmap_mode="r")
            points_m = np.vstack([START_M, _PATH_CELL_M * cells + _PATH_ORIGIN_M, GOAL_M])
        except (OSError, ValueError, EOFError, TypeError) as error:
            reason = getattr(error, "strerror", None) or "expected an array of cells [n, 2]"
            raise JinkError(f"cannot read BARN's reference path {path}: {reason}") from error
        return float(np.linalg.norm(np.diff(points_m, axis=0), axis=1).sum())


@functools.lru_cache(maxsize=512)
def _remove_border(world: World) -> World:
    """Return the world without an enclosing wall, as in Gazebo, and extended to the start and the goal."""
    corners_m = [world.corner_m, np.add(world.corner_m, world.size_m), START_M, GOAL_M]
    corner_m, size_m = compute_bounds(np.array(corners_m), _MARGIN_M)
    return replace(world, size_m=size_m, corner_m=corner_m, walled=False, inside_m=START_M)
