"""A 3D world whose solids are listed in a user's TOML file."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from jink.core.arrays import Floats
from jink.core.config import Settings
from jink.geometry.solids import (
    BOX,
    SOLID_KINDS,
    compute_aligned_bounds,
    compute_axes,
    make_cylinders,
    make_solids,
    make_spheres,
)
from jink.worlds.three_d.world import MAX_SOLID_COUNT, Angle, Length, PointSetting, WaypointsSetting, World3d


class _Solid(Settings):
    name: Annotated[str, Field(max_length=100)] | None = None
    at_m: PointSetting


class _OrientedSolid(_Solid):
    rpy_deg: tuple[Angle, Angle, Angle] = (0.0, 0.0, 0.0)


class Box(_OrientedSolid):
    size_m: tuple[Length, Length, Length]


class Cylinder(_OrientedSolid):
    radius_m: Length
    length_m: Length


class Sphere(_Solid):
    radius_m: Length


def _compute_solid_axes(solids: Sequence[_OrientedSolid]) -> Floats:
    return compute_axes(*np.radians([solid.rpy_deg for solid in solids]).reshape(-1, 3).T)


class Layout3d(Settings):
    """The same world in every episode."""

    generator: Literal["layout-3d"] = "layout-3d"
    size_m: tuple[Length, Length, Length]
    corner_m: PointSetting = (0.0, 0.0, 0.0)
    start_m: PointSetting | None = None
    start_yaw_deg: Angle | None = None
    waypoints_m: WaypointsSetting = ()
    goal_m: PointSetting | None = None
    box: tuple[Box, ...] = ()
    cylinder: tuple[Cylinder, ...] = ()
    sphere: tuple[Sphere, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _check_solid_tables(cls, values: Any) -> Any:
        if not isinstance(values, dict):  # a union of sources also tries this class on other instances
            return values
        if "mesh" in values:
            raise ValueError("mesh is not supported in a 3D world; expected box, cylinder or sphere")
        solid_count = sum(len(values[kind]) for kind in SOLID_KINDS if isinstance(values.get(kind), list))
        if solid_count > MAX_SOLID_COUNT:
            raise ValueError(f"the world has {solid_count:,} solids; the limit is {MAX_SOLID_COUNT:,}")
        return values

    @model_validator(mode="after")
    def _check_solids_inside(self) -> Self:
        """Reject a solid that lies wholly outside, as when the origin is mistaken for the center."""
        world = self._world
        lows_m, highs_m = compute_aligned_bounds(world.solids)
        for index in np.flatnonzero(((highs_m < world.low_m) | (lows_m > world.high_m)).any(axis=1)):
            raise ValueError(
                f"{world.solid_names[index]} lies outside the world, "
                f"which spans {world.low_m} to {world.high_m}"
            )
        return self

    def generate_world(self, rng: np.random.Generator) -> World3d:
        """Return the world, which does not depend on `rng`."""
        return self._world

    @cached_property
    def _world(self) -> World3d:
        solids = [
            make_solids(
                BOX,
                [box.at_m for box in self.box],
                np.reshape([box.size_m for box in self.box], (-1, 3)),
                _compute_solid_axes(self.box),
            ),
            make_cylinders(
                [cylinder.at_m for cylinder in self.cylinder],
                [cylinder.radius_m for cylinder in self.cylinder],
                [cylinder.length_m for cylinder in self.cylinder],
                _compute_solid_axes(self.cylinder),
            ),
            make_spheres(
                [sphere.at_m for sphere in self.sphere], [sphere.radius_m for sphere in self.sphere]
            ),
        ]
        names = tuple(
            f"{kind} #{number}" + (f" ({solid.name!r})" if solid.name else "")
            for kind in SOLID_KINDS
            for number, solid in enumerate(getattr(self, kind), 1)
        )
        return World3d(
            self.corner_m,
            tuple(np.add(self.corner_m, self.size_m).tolist()),
            np.concatenate(solids),
            start_m=self.start_m,
            start_yaw_rad=None if self.start_yaw_deg is None else math.radians(self.start_yaw_deg),
            waypoints_m=(*self.waypoints_m, self.goal_m) if self.goal_m else self.waypoints_m,
            solid_names=names,
        )
