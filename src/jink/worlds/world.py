"""One world: a rectangle and the obstacles in it."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from jink.core.arrays import Floats
from jink.worlds.moving import MovingObstacleSettings
from jink.worlds.occupancy import Occupancy

type Point = tuple[float, float]


@dataclass(frozen=True, eq=False)
class World:
    """A rectangle of `size_m` and its obstacles. All lengths are in meters."""

    size_m: Point
    circles: Floats = field(default_factory=lambda: np.empty((0, 3)))
    """[n, 3]: x, y, radius."""
    polygons: tuple[Floats, ...] = ()
    """Solid, convex or concave. Each is [corners, 2], counter-clockwise."""
    walls: Floats = field(default_factory=lambda: np.empty((0, 4)))
    """[n, 4]: x and y of one end, then of the other. They have no thickness."""
    corner_m: Point = (0.0, 0.0)
    """The rectangle's lower left corner."""
    walled: bool = True
    """Whether a wall encloses the rectangle."""
    occupancy: Occupancy | None = None
    """A map, in which every cell is solid unless it is mapped and free."""
    inside_m: Point | None = None
    """A point in the region to drive in."""
    outside_m: Point | None = None
    """A point that is known to lie outside all walls."""
    is_imported: bool = False
    """Whether the source is a map or a Gazebo world, whose largest region may not be the intended region."""
    moving_obstacles: MovingObstacleSettings | None = None
    """The obstacles whose motion each episode samples. No other field or property includes them."""

    @cached_property
    def edges(self) -> Floats:
        """[n, 4]: the edges of all polygons, each with the solid on its left."""
        if not self.polygons:
            return np.empty((0, 4))
        corners = np.concatenate(self.polygons)
        vertex_counts = np.array([len(polygon) for polygon in self.polygons])
        next_indices = np.arange(1, len(corners) + 1)
        next_indices[np.cumsum(vertex_counts) - 1] -= vertex_counts
        return np.hstack([corners, corners[next_indices]])

    @property
    def outline(self) -> Floats:
        """[n, 4]: the edges of the map's free space, each with the solid on its left."""
        return self.occupancy.outline if self.occupancy else np.empty((0, 4))

    @cached_property
    def lines(self) -> Floats:
        """[n, 4]: the border and the walls."""
        left, bottom = self.corner_m
        right = left + self.size_m[0]
        top = bottom + self.size_m[1]
        corners = [(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)]
        border = np.array([start + end for start, end in pairwise(corners)], float)
        return np.concatenate([border, self.walls]) if self.walled else self.walls

    @cached_property
    def segments(self) -> Floats:
        """[n, 4]: every segment that stops a beam or a vehicle."""
        return np.concatenate([self.lines, self.edges, self.outline])


def compute_bounds(points_m: Floats, margin_m: float) -> tuple[Point, Point]:
    """Return the lower left corner and the size of the bounding box of `points_m` [n, 2], plus a margin."""
    low = points_m.min(axis=0) - margin_m
    high = points_m.max(axis=0) + margin_m
    return tuple(low.tolist()), tuple((high - low).tolist())
