"""A world whose shapes are listed in a user's TOML file."""

from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, field_validator, model_validator

from jink.core.config import CommaSeparated, Settings
from jink.geometry import shapes
from jink.worlds.generators.obstacles import MAX_SIZE_M, Length
from jink.worlds.moving import MovingObstacleSettings
from jink.worlds.world import World

_Coordinate = Annotated[float, Field(ge=-MAX_SIZE_M, le=2 * MAX_SIZE_M)]
_Point = tuple[_Coordinate, _Coordinate]
_Size = Annotated[
    tuple[Length, Length],
    BeforeValidator(lambda size: (size, size) if isinstance(size, int | float | str) else size),
]


class Circle(Settings):
    at_m: _Point
    radius_m: Length


class Wall(Settings):
    points_m: Annotated[tuple[_Point, ...], Field(min_length=2)]


class Polygon(Settings):
    points_m: Annotated[tuple[_Point, ...], Field(min_length=3)]

    @field_validator("points_m")
    @classmethod
    def _orient_counter_clockwise(cls, points_m: tuple[_Point, ...]) -> tuple[_Point, ...]:
        import shapely

        if not shapely.Polygon(points_m).is_valid:
            raise ValueError("the outline crosses itself or has no area")
        return points_m if shapes.compute_signed_area(np.array(points_m)) > 0 else points_m[::-1]


class Shape(Settings):
    kind: Annotated[
        Literal["triangle", "box", "pentagon", "hexagon", "l", "u", "pocket", "corridor"],
        BeforeValidator(lambda kind: str(kind).lower()),
    ]
    at_m: _Point
    size_m: _Size
    angle_deg: float = 0.0


class Layout(MovingObstacleSettings):
    """The same world in every episode."""

    generator: Literal["layout"] = "layout"
    size_m: _Size
    inside_m: Annotated[_Point, CommaSeparated] | None = None
    circle: tuple[Circle, ...] = ()
    wall: tuple[Wall, ...] = ()
    polygon: tuple[Polygon, ...] = ()
    shape: tuple[Shape, ...] = ()

    @model_validator(mode="after")
    def _check_shapes_inside(self) -> Self:
        """Reject a shape that lies wholly outside, as when the origin is mistaken for the center."""
        for kind in ("circle", "wall", "polygon", "shape"):
            for position, item in enumerate(getattr(self, kind), 1):
                points_m = np.array(item.points_m if kind in ("wall", "polygon") else [item.at_m])
                if (points_m.max(axis=0) < 0).any() or (points_m.min(axis=0) > self.size_m).any():
                    raise ValueError(
                        f"{kind} #{position} lies outside the world, which spans (0, 0) to {self.size_m}"
                    )
        return self

    def generate_world(self, rng: np.random.Generator) -> World:
        """Return the world, which does not depend on `rng`."""
        return self._world

    @cached_property
    def _world(self) -> World:
        return _build_world(self)


@lru_cache(maxsize=8)  # equal layouts share one world, and with it the results that are cached by world
def _build_world(layout: Layout) -> World:
    circles = [(*circle.at_m, circle.radius_m) for circle in layout.circle]
    walls = [(*start, *end) for wall in layout.wall for start, end in pairwise(wall.points_m)]
    polygons = [np.array(polygon.points_m) for polygon in layout.polygon]
    for shape in layout.shape:
        pose = np.array([shape.at_m]), np.array([shape.size_m]), np.radians([shape.angle_deg])
        polygons += shapes.place_shapes(shape.kind, *pose)
    return World(
        layout.size_m,
        np.reshape(circles, (-1, 3)),
        tuple(polygons),
        np.reshape(walls, (-1, 4)),
        inside_m=layout.inside_m,
        moving_obstacles=layout.get_moving_obstacles(),
    )
