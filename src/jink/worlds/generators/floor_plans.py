"""Rooms, corridors and race tracks, in a square of side `size`.

Lengths are in units of the minimum passage width.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import batched, product
from typing import Any

import numpy as np

from jink.core.arrays import Array, Floats
from jink.geometry import shapes
from jink.geometry.complex_plane import to_points
from jink.worlds.generators.clutter import PHASE_RANGE_RAD, Obstacles, generate_furniture, sample_between
from jink.worlds.generators.obstacles import Maze
from jink.worlds.world import Point

_MIN_ROOM_WIDTH = 2.2
_WALL_LENGTH_PER_DOOR = 6
_SIMPLIFY_TOLERANCE = 0.02
_MAX_EXTRA_CORNERS = 5
_MIN_HAIRPIN_TURN_RAD = 2.2
_MIN_INFIELD_FRACTION = 0.15  # of the track's area
_CELL_STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1))


def generate_rooms(rng: np.random.Generator, size: float) -> Obstacles:
    """Generate furnished rooms with doors."""
    circles, polygons = generate_furniture(rng, size, round(size**2 * sample_between(rng, 0.0, 0.06)))
    max_length = sample_between(rng, 5.5, 9)
    walls = np.reshape(list(_partition_room(rng, (0, 0), (size, size), max_length)), (-1, 2, 2))
    return circles, polygons + shapes.place_shapes("box", walls[:, 0], walls[:, 1], np.zeros(len(walls)))


def _partition_room(
    rng: np.random.Generator, low: Point, high: Point, max_length: float
) -> Iterator[tuple[Point, Point]]:
    """Split the room from `low` to `high` by walls with doors, and yield each wall's center and extent."""
    split_axis = int(high[1] - low[1] > high[0] - low[0])
    wall_axis = 1 - split_axis
    if high[split_axis] - low[split_axis] < max_length:
        return

    def make_point(across: float, along: float) -> Point:
        return (along, across) if split_axis else (across, along)

    position = sample_between(rng, low[split_axis] + _MIN_ROOM_WIDTH, high[split_axis] - _MIN_ROOM_WIDTH)
    thickness = 2 * sample_between(rng, 0.04, 0.15)
    wall_length = high[wall_axis] - low[wall_axis]
    door_count = 1 + int(wall_length / _WALL_LENGTH_PER_DOOR)
    section_length = wall_length / door_count
    wall_ends = [low[wall_axis]]
    for door_index, door_width in enumerate(sample_between(rng, 1, 2, door_count).tolist()):
        section_start = low[wall_axis] + door_index * section_length
        door_start = sample_between(rng, section_start, section_start + section_length - door_width)
        wall_ends += [door_start, door_start + door_width]
    for start, stop in batched([*wall_ends, high[wall_axis]], 2, strict=True):
        yield make_point(position, (start + stop) / 2), make_point(thickness, stop - start)
    yield from _partition_room(rng, low, make_point(position, high[wall_axis]), max_length)
    yield from _partition_room(rng, make_point(position, low[wall_axis]), high, max_length)


def generate_corridors(rng: np.random.Generator, size: float) -> Obstacles:
    """Generate the passages of a maze, between junctions that are displaced at random."""
    import shapely

    cells_per_side = max(3, round(size / sample_between(rng, 3, 5.5)))
    pitch = size / cells_per_side
    junctions = pitch * (np.indices((cells_per_side, cells_per_side)).transpose(1, 2, 0) + 0.5)
    junctions += pitch * rng.random() * sample_between(rng, -0.15, 0.15, junctions.shape)
    maze = Maze(cells=cells_per_side, loops=0.5 * rng.random())
    passages = np.array([(junctions[a], junctions[b]) for a, b, is_open in maze.sample_edges(rng) if is_open])
    widths = sample_between(rng, 1, 0.7 * pitch, len(passages))
    free_space = shapely.union_all(
        shapely.buffer(shapely.linestrings(passages), widths / 2, cap_style="square")
    )
    furniture_count = round(size**2 * max(0, sample_between(rng, -0.03, 0.03)))
    circles, polygons = generate_furniture(rng, size, furniture_count)
    return circles, polygons + _compute_complement(free_space, size)


def generate_track(rng: np.random.Generator, size: float) -> Obstacles:
    """Generate a closed track along the smoothed, warped outline of a random polyomino."""
    import shapely

    cells_per_side = max(2, round(size / sample_between(rng, 2.0, 4.2)) - 1)
    pitch = size / (cells_per_side + 1.4)
    x, y = np.transpose(_grow_polyomino(rng, cells_per_side))
    squares = shapely.box(x, y, x + 1, y + 1)
    centerline = np.array(shapely.union_all(squares).exterior.segmentize(0.5).coords)[:-1]
    for _ in range(int(4 * rng.random())):
        centerline = (np.roll(centerline, 1, axis=0) + 2 * centerline + np.roll(centerline, -1, axis=0)) / 4
    warp_amplitude = 0.2 * rng.random()
    warp = np.sin(sample_between(rng, 0.5, 2, 2) * centerline[:, ::-1] + PHASE_RANGE_RAD * rng.random(2))
    centerline = pitch * (0.7 + centerline + warp_amplitude * warp)
    max_width = sample_between(rng, 0.7, 0.9) * pitch
    knot_widths = 1 + (max_width - 1) * rng.random(len(centerline) // 3 + 1) ** rng.random()
    widths = np.interp(np.arange(len(centerline)) / 3, np.arange(len(knot_widths)), knot_widths)
    discs = shapely.buffer(shapely.points(centerline), widths / 2, quad_segs=4)
    vertices = shapely.get_coordinates(discs).reshape(len(discs), -1, 2)
    disc_pairs = shapely.linestrings(np.concatenate([vertices, np.roll(vertices, 1, axis=0)], axis=1))
    free_space = shapely.union_all(shapely.convex_hull(disc_pairs))
    return np.empty((0, 3)), _compute_complement(free_space, size)


def generate_hairpin_track(rng: np.random.Generator, size: float) -> Obstacles:
    """Generate a closed track along a stretched, star-shaped polygon, whose tips are acute corners."""
    import shapely

    while True:
        corner_count = 3 + int(rng.random() * _MAX_EXTRA_CORNERS)
        turns = (np.arange(corner_count) + sample_between(rng, -0.3, 0.3, corner_count)) / corner_count
        radii = np.where(rng.random(corner_count) < 0.3, sample_between(rng, 0.25, 0.6, corner_count), 1.0)
        corners = radii * np.exp(2j * np.pi * turns)
        corners = corners.real + 1j * sample_between(rng, 0.3, 1.0) * corners.imag
        edges = np.roll(corners, -1) - corners
        if np.abs(np.angle(edges / np.roll(edges, 1))).max() < _MIN_HAIRPIN_TURN_RAD:
            continue
        width = sample_between(rng, 1.0, min(2.0, size / 7))
        centerline = shapely.LinearRing(_fit_to_square(rng, corners, size, width))
        free_space = centerline.buffer(width / 2, quad_segs=4)
        infield_areas = [shapely.Polygon(ring).area for ring in free_space.interiors]
        if len(infield_areas) == 1 and infield_areas[0] > _MIN_INFIELD_FRACTION * free_space.area:
            return np.empty((0, 3)), _compute_complement(free_space, size)


def generate_switchbacks(rng: np.random.Generator, size: float) -> Obstacles:
    """Generate one corridor that reverses several times, at acute corners or in U-turns."""
    import shapely

    width = sample_between(rng, 1.0, 1.8)
    leg_count = 3 + int(rng.random() * (size / (2.5 * width) - 1))
    ends = np.arange(leg_count + 1)
    corners = 1j * ends / leg_count + (ends % 2 - 0.5) * sample_between(rng, 0.7, 1.0, len(ends))
    half_gaps = np.where(rng.random(len(ends)) < 0.5, sample_between(rng, 0.3, 0.5, len(ends)) / leg_count, 0)
    corners = (corners[:, None] + 1j * half_gaps[:, None] * np.array([-1, 1])).ravel()[1:-1]
    free_space = shapely.LineString(_fit_to_square(rng, corners, size, width)).buffer(width / 2, quad_segs=4)
    return np.empty((0, 3)), _compute_complement(free_space, size)


def _fit_to_square(rng: np.random.Generator, points: Array, size: float, margin: float) -> Floats:
    """Rotate complex `points` at random, and scale them to fill the square within `margin`, as [n, 2]."""
    rotated = points * np.exp(2j * np.pi * rng.random())
    coordinates = to_points(rotated)
    coordinates -= (coordinates.min(axis=0) + coordinates.max(axis=0)) / 2
    return size / 2 + coordinates * (size / 2 - margin) / coordinates.max()


def _grow_polyomino(rng: np.random.Generator, cells_per_side: int) -> list[tuple[int, int]]:
    """Return connected cells. A new cell has few neighbors, so the shape has thin arms."""
    cells = [(cells_per_side // 2, cells_per_side // 2)]
    neighbor_counts = Counter(_list_neighborhood(*cells[0]))
    for _ in range(20 * cells_per_side):
        parent_x, parent_y = cells[int(rng.random() ** 0.3 * len(cells))]
        dx, dy = _CELL_STEPS[int(4 * rng.random())]
        x = parent_x + dx
        y = parent_y + dy
        candidate = (x, y)
        is_available = 0 <= x < cells_per_side and 0 <= y < cells_per_side and candidate not in cells
        if is_available and neighbor_counts[candidate] <= (3 if rng.random() < 0.2 else 2):
            cells.append(candidate)
            neighbor_counts.update(_list_neighborhood(*candidate))
    return cells


def _list_neighborhood(x: int, y: int) -> list[tuple[int, int]]:
    """Return the cell (`x`, `y`) and its eight neighbors."""
    return list(product(range(x - 1, x + 2), range(y - 1, y + 2)))


def _compute_complement(free_space: Any, size: float) -> list[Floats]:
    """Return polygons that fill the square except `free_space`. The outer one is halved to have no hole."""
    import shapely

    split_x = free_space.centroid.x
    free_space = free_space.simplify(_SIMPLIFY_TOLERANCE)
    halves = [shapely.box(0, 0, split_x, size), shapely.box(split_x, 0, size, size)]
    outer_parts = shapely.get_parts(shapely.difference(halves, shapely.Polygon(free_space.exterior)))
    rings = [*shapely.get_exterior_ring(outer_parts), *free_space.interiors]
    return [np.array(ring.coords)[:-1][:: 1 if ring.is_ccw else -1] for ring in rings]
