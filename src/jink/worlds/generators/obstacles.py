"""Generators of random obstacle fields and mazes.

They sample only with `Generator.random`, whose sequence NumPy never changes, so a seed gives the same world
on every host.
"""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from jink.core.config import Fraction, NonNegative
from jink.geometry import shapes
from jink.worlds.moving import MovingObstacleSettings
from jink.worlds.world import World

MAX_SIZE_M = 5_000.0
MAX_OBSTACLES = 100_000
_CLASSIC_OBSTACLES_PER_M2 = 45 / 85**2
_MAX_EXTRA_STRETCH = 0.3  # a polygon is stretched by up to 30% along one axis, at constant area

Length = Annotated[float, Field(gt=0, le=MAX_SIZE_M)]
type _Cell = tuple[int, int]


class RandomObstacles(MovingObstacleSettings):
    """Obstacles at uniform poses, which may overlap. Each has the same area, whatever its shape."""

    generator: Literal["scatter"] = "scatter"
    size_m: Length = 100.0
    """World size: the side of the square."""
    margin_m: NonNegative = 7.5
    """Margin: the width of the strip along the border that contains no obstacle's center."""
    density: Annotated[NonNegative, Field(le=1e6)] = 1.0
    """Obstacle density, as a multiple of the classic field's."""
    obstacles: Annotated[int, Field(ge=0)] | None = None
    """Obstacle count, instead of density."""
    obstacle_radius_m: Length = 1.75
    """Obstacle radius: that of a circle. Every other shape has the same area."""
    convex: Fraction = 0.0
    """Fraction of the obstacles that are convex polygons."""
    concave: Fraction = 0.0
    """Fraction of the obstacles that are Ls, Us, pockets and corridors. The rest are circles."""

    @model_validator(mode="after")
    def _check_obstacles_fit(self) -> Self:
        if self.convex + self.concave > 1 + 1e-9:
            raise ValueError(f"convex + concave must be at most 1; got {self.convex:g} + {self.concave:g}")
        if 2 * self.margin_m >= self.size_m:
            raise ValueError(f"margin_m={self.margin_m:g} must be less than half of size_m={self.size_m:g}")
        if self.obstacle_count > MAX_OBSTACLES:
            raise ValueError(f"{self.obstacle_count:,} obstacles exceed the limit of {MAX_OBSTACLES:,}")
        return self

    @property
    def obstacle_count(self) -> int:
        """The number of obstacles."""
        if self.obstacles is not None:
            return self.obstacles
        return round(self.density * _CLASSIC_OBSTACLES_PER_M2 * (self.size_m - 2 * self.margin_m) ** 2)

    def make_training_variant(self, max_size_m: float, margin_scale: float, density_scale: float) -> Self:
        """Return a generator of similar worlds that are smaller and denser, with a narrower margin."""
        size_m = min(max_size_m, self.size_m)
        margin_m = min(self.margin_m * margin_scale, size_m / 4)
        area_ratio = ((size_m - 2 * margin_m) / (self.size_m - 2 * self.margin_m)) ** 2
        obstacle_count = min(MAX_OBSTACLES, round(self.obstacle_count * area_ratio * density_scale))
        return self.replace(size_m=size_m, margin_m=margin_m, obstacles=obstacle_count)

    def generate_world(self, rng: np.random.Generator) -> World:
        """Sample a world."""
        x_samples, y_samples, angle_samples, stretch_samples, shape_samples = rng.random(
            (self.obstacle_count, 5)
        ).T
        centers_m = self.margin_m + np.column_stack([x_samples, y_samples]) * (
            self.size_m - 2 * self.margin_m
        )
        polygon_count = 0
        polygons = []
        for names, cumulative_fraction in [
            (shapes.CONVEX, self.convex),
            (shapes.CONCAVE, self.convex + self.concave),
        ]:
            indices = np.arange(polygon_count, round(cumulative_fraction * self.obstacle_count))
            polygon_count += len(indices)
            for shape_index, name in enumerate(names if len(indices) else ()):
                selected = indices[(shape_samples[indices] * len(names)).astype(int) == shape_index]
                side_m = self.obstacle_radius_m * np.sqrt(np.pi / shapes.UNIT_AREAS[name])
                stretches = 1 + _MAX_EXTRA_STRETCH * stretch_samples[selected]
                sizes_m = side_m * np.column_stack([1 / stretches, stretches])
                angles_rad = 2 * np.pi * angle_samples[selected]
                polygons += shapes.place_shapes(name, centers_m[selected], sizes_m, angles_rad)
        radii_m = np.full(self.obstacle_count - polygon_count, self.obstacle_radius_m)
        circles = np.column_stack([centers_m[polygon_count:], radii_m])
        return World(
            (self.size_m, self.size_m), circles, tuple(polygons), moving_obstacles=self.get_moving_obstacles()
        )


class Maze(MovingObstacleSettings):
    """Thin walls on a square grid. Every cell is reachable from every other."""

    generator: Literal["maze"] = "maze"
    size_m: Length = 100.0
    """World size: the side of the square."""
    cells: Annotated[int, Field(ge=2, le=200)] = 6
    """Number of cells along a side of the maze."""
    loops: Fraction = 0.3
    """Fraction of a perfect maze's walls that are removed, which makes loops."""

    def generate_world(self, rng: np.random.Generator) -> World:
        """Sample a world."""
        walls = [[*b, a[0] + 1, a[1] + 1] for a, b, is_open in self.sample_edges(rng) if not is_open]
        walls_m = np.reshape(walls, (-1, 4)) * (self.size_m / self.cells)
        return World((self.size_m, self.size_m), walls=walls_m, moving_obstacles=self.get_moving_obstacles())

    def sample_edges(self, rng: np.random.Generator) -> Iterator[tuple[_Cell, _Cell, bool]]:
        """Yield each pair of adjacent cells, and whether the passage between them is open.

        This is Kruskal's algorithm: in random order, open each wall that separates two components.
        """
        size = self.cells
        edges = [((x, y), (x + 1, y)) for x in range(size - 1) for y in range(size)]
        edges += [((x, y), (x, y + 1)) for x in range(size) for y in range(size - 1)]
        order = np.argsort(rng.random(len(edges)))
        is_removed = rng.random(len(edges)) < self.loops
        components = {(x, y): [(x, y)] for x in range(size) for y in range(size)}
        for index in order:
            a, b = edges[index]
            smaller, larger = sorted([components[a], components[b]], key=len)
            yield a, b, smaller is not larger or is_removed[index]
            if smaller is not larger:
                larger += smaller
                components.update(dict.fromkeys(smaller, larger))
