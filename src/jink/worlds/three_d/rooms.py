"""The generator of furnished rooms: a grid of rooms with a door in every inner wall."""

import itertools
import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from jink.core.arrays import Floats
from jink.core.config import CommaSeparated, Settings
from jink.geometry.solids import (
    SOLID_SPEC,
    compute_axes,
    get_axes,
    make_aligned_boxes,
    make_cylinders,
    make_spheres,
)
from jink.worlds.three_d.halls import FREE_RADIUS_M, make_wall_with_opening
from jink.worlds.three_d.world import Point3d, World3d

_ROOM_SIDE_RANGE_M = (3.5, 6.5)
_WALL_THICKNESS_M = 0.12
_DOOR_WIDTH_RANGE_M = (1.0, 1.6)
_DOOR_HEIGHT_M = 2.0
_DOOR_CORNER_MARGIN_M = 1.1
_ROUTE_MARGIN_M = 1.0  # from the start or the goal to the walls, the floor and the ceiling
_FURNITURE_WALL_MARGIN_M = 0.4

_RoomCount = Annotated[int, Field(ge=1, le=10)]


def _make_furniture_catalog(ceiling_m: float) -> list[Floats]:
    """Return a table, a cabinet, a sofa, a pendant lamp and a floor lamp, each standing at the origin."""
    legs = make_cylinders(list(itertools.product((-0.65, 0.65), (-0.35, 0.35), [0.36])), 0.03, 0.72)
    table = [make_aligned_boxes((-0.7, -0.4, 0.72), (0.7, 0.4, 0.76)), legs]
    cabinet = [make_aligned_boxes((-0.5, -0.25, 0), (0.5, 0.25, 1.9))]
    sofa = [make_aligned_boxes([(-0.9, -0.4, 0), (-0.9, 0.2, 0.45)], [(0.9, 0.4, 0.45), (0.9, 0.4, 0.9)])]
    pendant = [
        make_cylinders((0, 0, ceiling_m - 0.25), 0.015, 0.5),
        make_spheres((0, 0, ceiling_m - 0.6), 0.2),
    ]
    floor_lamp = [make_cylinders([(0, 0, 0.7), (0, 0, 1.55)], [0.025, 0.2], [1.4, 0.3])]
    return [np.concatenate(parts) for parts in (table, cabinet, sofa, pendant, floor_lamp)]


class FurnishedRooms(Settings):
    """The start is in the room at one corner, and the goal in the room at the opposite corner."""

    generator: Literal["furnished-rooms"] = "furnished-rooms"
    room_counts: Annotated[tuple[_RoomCount, _RoomCount], CommaSeparated] = (3, 2)
    """Number of furnished rooms along x and along y."""
    height_m: Annotated[float, Field(ge=2.1, le=100)] = 2.7
    """Height of the ceiling."""
    furniture: Annotated[int, Field(ge=0, le=30)] = 6
    """Pieces of furniture in a room, before those at a door, the start or the goal are removed."""

    def generate_world(self, rng: np.random.Generator) -> World3d:
        """Sample a world."""
        x_m, y_m = (np.cumsum([0, *rng.uniform(*_ROOM_SIDE_RANGE_M, count)]) for count in self.room_counts)
        rooms_m = [
            np.array([(x_m[column], y_m[row], 0), (x_m[column + 1], y_m[row + 1], self.height_m)])
            for column, row in np.ndindex(self.room_counts)
        ]
        start_m, goal_m = (
            tuple(rng.uniform(low_m + _ROUTE_MARGIN_M, high_m - _ROUTE_MARGIN_M).tolist())
            for low_m, high_m in (rooms_m[0], rooms_m[-1])
        )
        inner_walls = [
            _sample_inner_wall(rng, room_m, axis)
            for room_m, axis in itertools.product(rooms_m, range(2))
            if room_m[0, axis] > 0
        ]
        free_points_m = np.array([start_m, goal_m, *(door_m for _, door_m in inner_walls)])
        solids = [wall for wall, _ in inner_walls] + self._sample_furniture(rng, rooms_m, free_points_m)
        return World3d(
            (0.0, 0.0, 0.0),
            (x_m[-1], y_m[-1], self.height_m),
            np.concatenate([np.empty((0, SOLID_SPEC.size)), *solids]),
            start_m=start_m,
            waypoints_m=(goal_m,),
        )

    def _sample_furniture(
        self, rng: np.random.Generator, rooms_m: list[Floats], free_points_m: Floats
    ) -> list[Floats]:
        """Return the solids of each piece that is clear of the vertical lines through `free_points_m`."""
        catalog = _make_furniture_catalog(self.height_m)
        radii_m = np.array([_compute_footprint_radius(piece) for piece in catalog])
        bounds_m = np.repeat(rooms_m, self.furniture, axis=0)[..., :2]
        positions_m = rng.uniform(
            bounds_m[:, 0] + _FURNITURE_WALL_MARGIN_M, bounds_m[:, 1] - _FURNITURE_WALL_MARGIN_M
        )
        choices = rng.integers(len(catalog), size=len(positions_m))
        rotations = compute_axes(0, 0, rng.uniform(0, 2 * math.pi, len(positions_m)))
        distances_m = np.linalg.norm(positions_m[:, None] - free_points_m[:, :2], axis=2).min(axis=1)
        pieces = []
        for index in np.flatnonzero(distances_m > radii_m[choices] + FREE_RADIUS_M):
            piece = catalog[choices[index]].copy()
            fields = SOLID_SPEC.unpack(piece)
            fields["center_m"][:] = fields["center_m"] @ rotations[index] + (*positions_m[index], 0)
            fields["axes"][:] = (get_axes(piece) @ rotations[index]).reshape(-1, 9)
            pieces.append(piece)
        return pieces


def _compute_footprint_radius(piece: Floats) -> float:
    fields = SOLID_SPEC.unpack(piece)
    return float(np.linalg.norm((np.abs(fields["center_m"]) + fields["half_size_m"])[:, :2], axis=1).max())


def _sample_inner_wall(rng: np.random.Generator, room_m: Floats, normal_axis: int) -> tuple[Floats, Point3d]:
    """Return the wall on the low side of the room with the corners `room_m`, and the position of its door."""
    axis = 1 - normal_axis
    low_m, high_m = room_m.copy()
    door_m = low_m.copy()
    door_m[axis] = rng.uniform(low_m[axis] + _DOOR_CORNER_MARGIN_M, high_m[axis] - _DOOR_CORNER_MARGIN_M)
    high_m[normal_axis] = low_m[normal_axis] + _WALL_THICKNESS_M / 2
    low_m[normal_axis] -= _WALL_THICKNESS_M / 2
    size_m = (rng.uniform(*_DOOR_WIDTH_RANGE_M), _DOOR_HEIGHT_M)
    return make_wall_with_opening(low_m, high_m, axis, (door_m[axis], _DOOR_HEIGHT_M / 2), size_m), door_m
