"""Generators of halls that are crossed along +x: the benchmark's hall, randomized halls and dead ends."""

import math
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from jink.core.arrays import Floats
from jink.core.config import CommaSeparated, Fraction, Settings
from jink.core.ranges import Ordered
from jink.geometry.solids import (
    BOX,
    compute_axes,
    compute_point_distances,
    make_aligned_boxes,
    make_cylinders,
    make_solids,
    make_spheres,
)
from jink.worlds.three_d.world import Length, Point3d, World3d

END_DISTANCE_M = 1.5
"""From an end wall to the start or the goal."""
FREE_RADIUS_M = 0.9
"""Randomized worlds have no solid within this distance of the start or the goal."""

# Margins between the enclosure or a cross wall and the centers of other things.
_OBSTACLE_END_MARGIN_M = 4.0
_OBSTACLE_WALL_MARGIN_M = 2.0
_ROUTE_SIDE_MARGIN_M = 2.0
_GOAL_HEIGHT_MARGIN_M = 1.0
_BAR_HEIGHT_MARGIN_M = 0.5
# Margins between the enclosure and the edges of an opening.
_OPENING_SIDE_MARGIN_M = 0.7
_OPENING_HEIGHT_MARGIN_M = 0.2

_ALONG_Y = compute_axes(math.pi / 2, 0, 0)


LengthRange = Annotated[tuple[Length, Length], CommaSeparated, Ordered]
_ObstacleCount = Annotated[int, Field(ge=0, le=4_000)]


class Enclosure(Settings):
    """The size of a generated world, which spans x from 0, y about 0, and z from 0."""

    length_m: Annotated[float, Field(ge=6, le=500)] = 30.0
    """Length of the world, along x."""
    width_m: Annotated[float, Field(ge=2, le=500)] = 12.0
    """Width of the world, along y."""
    height_m: Annotated[float, Field(ge=2, le=100)] = 4.0
    """Height of the ceiling."""

    @property
    def bounds_m(self) -> tuple[Point3d, Point3d]:
        """The low and the high corner."""
        return (0.0, -self.width_m / 2, 0.0), (self.length_m, self.width_m / 2, self.height_m)

    def _make_crossing(self, solids: Floats, rng: np.random.Generator) -> World3d:
        """Return the world of `solids`, with starts at one end and a random goal at the other."""
        max_y_m = max(self.width_m / 2 - _ROUTE_SIDE_MARGIN_M, 0.0)
        goal_m = (
            self.length_m - END_DISTANCE_M,
            rng.uniform(-max_y_m, max_y_m),
            rng.uniform(_GOAL_HEIGHT_MARGIN_M, self.height_m - _GOAL_HEIGHT_MARGIN_M),
        )
        return World3d(
            *self.bounds_m,
            solids,
            start_m=(END_DISTANCE_M, 0.0, self.height_m / 2),
            start_spread_m=(0.0, max_y_m, 0.0),
            start_yaw_rad=0.0,
            waypoints_m=(goal_m,),
        )


class Hall(Enclosure):
    """A hall with cross walls, each with one opening, and obstacles between them."""

    generator: Literal["hall"] = "hall"
    cross_walls: Annotated[int, Field(ge=0, le=100)] = 2
    """Number of evenly spaced cross walls."""
    wall_thickness_m: Annotated[Length, Field(le=1)] = 0.2
    """Thickness of a cross wall."""
    opening_m: Annotated[tuple[Length, Length], CommaSeparated] = (1.6, 1.6)
    """Width and height of the opening in a cross wall."""
    doors: Fraction = 0.0
    """Probability that an opening starts at the floor."""
    sealed: Fraction = 0.0
    """Probability that the last cross wall has no opening."""
    pillars: _ObstacleCount = 18
    """Number of cylinders from floor to ceiling."""
    pillar_radius_m: LengthRange = (0.1, 0.4)
    """Range of a pillar's radius."""
    bars: _ObstacleCount = 9
    """Number of horizontal cylinders along y."""
    bar_radius_m: Length = 0.1
    """Radius of a bar."""
    bar_length_m: LengthRange = (2.0, 6.0)
    """Range of a bar's length."""
    boxes: _ObstacleCount = 9
    """Number of axis-aligned boxes."""
    box_side_m: LengthRange = (0.5, 1.5)
    """Range of each side of a box."""

    @model_validator(mode="after")
    def _check_dimensions(self) -> Self:
        opening_width_m, opening_height_m = self.opening_m
        if self.cross_walls and (opening_width_m > self.width_m or opening_height_m > self.height_m):
            raise ValueError(
                f"opening_m={opening_width_m:g},{opening_height_m:g} does not fit in "
                f"width_m={self.width_m:g} and height_m={self.height_m:g}"
            )
        if self.sealed and not self.cross_walls:
            raise ValueError(f"sealed={self.sealed:g} requires cross_walls of at least 1")
        if self.pillars + self.bars + self.boxes and not np.ptp(self._compute_obstacle_bands(), axis=0).any():
            raise ValueError(
                f"length_m={self.length_m:g} with cross_walls={self.cross_walls} leaves no space for "
                f"obstacles, which stay {_OBSTACLE_END_MARGIN_M:g} m from the ends and "
                f"{_OBSTACLE_WALL_MARGIN_M:g} m from cross walls"
            )
        return self

    def generate_world(self, rng: np.random.Generator) -> World3d:
        """Sample a world."""
        pillar_centers_m = self.sample_centers(rng, self.pillars, self.height_m / 2)
        bar_centers_m = self.sample_centers(rng, self.bars, _BAR_HEIGHT_MARGIN_M)
        box_centers_m = self.sample_centers(rng, self.boxes, 0.0)
        solids = [
            make_cylinders(pillar_centers_m, rng.uniform(*self.pillar_radius_m, self.pillars), self.height_m),
            make_cylinders(
                bar_centers_m, self.bar_radius_m, rng.uniform(*self.bar_length_m, self.bars), _ALONG_Y
            ),
            make_solids(BOX, box_centers_m, rng.uniform(*self.box_side_m, (self.boxes, 3))),
            *(self._sample_cross_wall(rng, wall_index) for wall_index in range(self.cross_walls)),
        ]
        return self._make_crossing(np.concatenate(solids), rng)

    def sample_centers(self, rng: np.random.Generator, count: int, height_margin_m: float) -> Floats:
        """Return `count` uniform points in the obstacle bands, `height_margin_m` from floor and ceiling."""
        starts_m, stops_m = self._compute_obstacle_bands()
        cumulative_m = np.cumsum(stops_m - starts_m)
        centers_m = rng.uniform(
            (0, -self.width_m / 2, height_margin_m),
            (cumulative_m[-1], self.width_m / 2, self.height_m - height_margin_m),
            (count, 3),
        )
        centers_m[:, 0] += (stops_m - cumulative_m)[cumulative_m.searchsorted(centers_m[:, 0])]
        return centers_m

    def _compute_obstacle_bands(self) -> tuple[Floats, Floats]:
        """Return the x at which the obstacles' centers start and stop in each section of the hall."""
        walls_m = np.arange(self.cross_walls + 2) * self.length_m / (self.cross_walls + 1)
        starts_m = np.maximum(walls_m[:-1] + _OBSTACLE_WALL_MARGIN_M, _OBSTACLE_END_MARGIN_M)
        stops_m = np.minimum(walls_m[1:] - _OBSTACLE_WALL_MARGIN_M, self.length_m - _OBSTACLE_END_MARGIN_M)
        return starts_m, np.maximum(starts_m, stops_m)

    def _sample_cross_wall(self, rng: np.random.Generator, wall_index: int) -> Floats:
        x_m = self.length_m * (wall_index + 1) / (self.cross_walls + 1)
        low_m = (x_m - self.wall_thickness_m / 2, -self.width_m / 2, 0.0)
        high_m = (x_m + self.wall_thickness_m / 2, self.width_m / 2, self.height_m)
        width_m, height_m = self.opening_m
        y_sample, z_sample, door_sample, seal_sample = rng.random(4)
        if wall_index == self.cross_walls - 1 and seal_sample < self.sealed:
            return make_aligned_boxes(low_m, high_m)
        y_m = (2 * y_sample - 1) * max((self.width_m - width_m) / 2 - _OPENING_SIDE_MARGIN_M, 0)
        z_spread_m = max((self.height_m - height_m) / 2 - _OPENING_HEIGHT_MARGIN_M, 0)
        z_m = (
            height_m / 2 if door_sample < self.doors else self.height_m / 2 + (2 * z_sample - 1) * z_spread_m
        )
        return make_wall_with_opening(low_m, high_m, 1, (y_m, z_m), self.opening_m)


class RandomHalls(Settings):
    """Halls whose size, openings and density vary, with further solids at any pose."""

    generator: Literal["random-halls"] = "random-halls"
    sealed: Fraction = 0.1
    """Probability that the last cross wall has no opening."""

    def generate_world(self, rng: np.random.Generator) -> World3d:
        """Sample a world."""
        cross_walls = int(rng.choice(4, p=(0.1, 0.3, 0.45, 0.15)))
        length_m = 6 + (cross_walls + 1) * rng.uniform(5, 8)
        width_m = rng.uniform(4, 13)
        height_m = rng.uniform(2.3, 4.5)
        obstacle_area_m2 = width_m * (length_m - 4 * cross_walls - 8)
        densities_per_m2 = rng.uniform(0, 1.5) * np.array([0.1, 0.04, 0.04, 0.02, 0.01, 0.01])
        pillars, bars, boxes, rods, slabs, spheres = rng.poisson(obstacle_area_m2 * densities_per_m2).tolist()
        hall = Hall(
            length_m=length_m,
            width_m=width_m,
            height_m=height_m,
            cross_walls=cross_walls,
            wall_thickness_m=rng.uniform(0.05, 0.4),
            opening_m=(rng.uniform(0.95, 2.2), rng.uniform(1.3, 2.2)),
            doors=0.4,
            sealed=self.sealed if cross_walls else 0,
            pillars=pillars,
            pillar_radius_m=(0.06, 0.45),
            bars=bars,
            bar_radius_m=rng.uniform(0.05, 0.15),
            boxes=boxes,
        )
        rod_axes, slab_axes = (compute_axes(*rng.uniform(-np.pi, np.pi, (3, n))) for n in (rods, slabs))
        rod_radii_m, rod_lengths_m = rng.uniform((0.04, 1.5), (0.15, 4), (rods, 2)).T
        slab_sizes_m = rng.uniform((0.05, 0.5, 0.5), (0.8, 2, 2), (slabs, 3))
        world = hall.generate_world(rng)
        solids = [
            world.solids,
            make_cylinders(hall.sample_centers(rng, rods, 0), rod_radii_m, rod_lengths_m, rod_axes),
            make_solids(BOX, hall.sample_centers(rng, slabs, 0), slab_sizes_m, slab_axes),
            make_spheres(hall.sample_centers(rng, spheres, 0), rng.uniform(0.15, 0.7, spheres)),
        ]
        return remove_solids_at_endpoints(world, np.concatenate(solids), rng)


class DeadEnd(Enclosure):
    """A corridor that opens toward the start and is closed toward the goal, with a way around each side."""

    generator: Literal["dead-end"] = "dead-end"
    length_m: Annotated[float, Field(ge=10, le=500)] = 18.0
    width_m: Annotated[float, Field(ge=7, le=500)] = 10.0
    height_m: Annotated[float, Field(ge=2, le=100)] = 3.0

    def generate_world(self, rng: np.random.Generator) -> World3d:
        """Sample a world, whose start and goal are in line with the corridor."""
        inner_m = rng.uniform(1.0, 1.5)
        outer_m = inner_m + 0.2
        end_m = self.length_m - _OBSTACLE_END_MARGIN_M
        mouth_m = end_m - rng.uniform(0.4, 1) * (end_m - _OBSTACLE_END_MARGIN_M)
        top_m = self.height_m
        solids = make_aligned_boxes(
            [(mouth_m, -outer_m, 0), (mouth_m, inner_m, 0), (end_m, -outer_m, 0)],
            [(end_m, -inner_m, top_m), (end_m, outer_m, top_m), (end_m + 0.2, outer_m, top_m)],
        )
        start_y_m, goal_y_m = rng.uniform(-0.5, 0.5, 2)
        return World3d(
            *self.bounds_m,
            solids,
            start_m=(END_DISTANCE_M, start_y_m, top_m / 2),
            start_yaw_rad=0.0,
            waypoints_m=((self.length_m - END_DISTANCE_M, goal_y_m, top_m / 2),),
        )


def make_wall_with_opening(
    low_m: Point3d, high_m: Point3d, axis: int, center_m: tuple[float, float], size_m: tuple[float, float]
) -> Floats:
    """Create the boxes around a rectangular opening in a vertical wall.

    Args:
        low_m: The low corner of the wall.
        high_m: The high corner of the wall.
        axis: The axis along which the wall runs: 0 for x, or 1 for y.
        center_m: The center of the opening, along `axis` and z.
        size_m: The width and the height of the opening.

    Returns:
        Up to four boxes: one on each side, one below and one above.
    """
    first_m, bottom_m = np.subtract(center_m, np.divide(size_m, 2))
    last_m, top_m = np.add(center_m, np.divide(size_m, 2))
    lows_m = np.full((4, 3), low_m, float)
    highs_m = np.full((4, 3), high_m, float)
    lows_m[1:, axis] = last_m, first_m, first_m
    highs_m[:, axis] = first_m, high_m[axis], last_m, last_m
    highs_m[2, 2] = bottom_m
    lows_m[3, 2] = top_m
    return make_aligned_boxes(lows_m, highs_m)


def remove_solids_at_endpoints(world: World3d, solids: Floats, rng: np.random.Generator) -> World3d:
    """Return `world` with one of its starts, and with those of `solids` that are clear of it and the goal."""
    x_m, y_m, z_m = np.asarray(world.start_m) + rng.uniform(-1, 1, 3) * world.start_spread_m
    start_m = (x_m, y_m, z_m)
    distances_m = [compute_point_distances(solids, point_m) for point_m in (start_m, *world.waypoints_m)]
    is_clear = np.min(distances_m, axis=0) > FREE_RADIUS_M
    return replace(world, solids=solids[is_clear], start_m=start_m, start_spread_m=(0.0, 0.0, 0.0))
