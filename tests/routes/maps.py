"""Synthetic maps, and brute-force references that share no code with the planner."""

from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from jink.vehicles.car.config import PRESETS
from jink.worlds.occupancy import FREE, OCCUPIED, Occupancy

BURGER = PRESETS["turtlebot3"]
RESOLUTION_M = 0.05

# A wall at x = 4 with doors at y = 1 and y = 5. Each box is left, bottom, right, top.
DIVIDING_WALL = [(3.9, 0, 4.1, 0.5), (3.9, 1.5, 4.1, 4.5), (3.9, 5.5, 4.1, 6)]
LOWER_DOOR = (3.9, 0.5, 4.1, 1.5)
UPPER_DOOR = (3.9, 4.5, 4.1, 5.5)


def make_map(boxes=(), size_m=(8, 6), resolution_m=RESOLUTION_M, origin=(0, 0, 0)):
    """Return a room whose outermost cells, and the cells in `boxes`, are occupied."""
    column_count, row_count = np.rint(np.divide(size_m, resolution_m)).astype(int)
    cells = np.full((row_count, column_count), OCCUPIED, np.uint8)
    cells[1:-1, 1:-1] = FREE
    for box in boxes:
        left, bottom, right, top = np.rint(np.divide(box, resolution_m)).astype(int)
        cells[bottom:top, left:right] = OCCUPIED
    return Occupancy(cells, resolution_m, origin)


def make_random_map(seed, size_m=(5, 4), box_count=14, **options):
    rng = np.random.default_rng(seed)
    corners_m = rng.uniform(0, size_m, (box_count, 2))
    sizes_m = rng.permuted(rng.uniform([0.05, 0.3], [0.3, 2.5], (box_count, 2)), axis=1)
    return make_map(np.hstack([corners_m, corners_m + sizes_m]), size_m, **options)


def write_map(name, occupancy):
    """Save `occupancy` as a ROS map in the working directory, and return the path of its YAML file."""
    Image.fromarray(np.where(occupancy.cells == FREE, 254, 0).astype(np.uint8)[::-1]).save(f"{name}.pgm")
    path = Path(f"{name}.yaml")
    path.write_text(
        f"image: {name}.pgm\nresolution: {occupancy.resolution_m}\norigin: {list(occupancy.origin)}\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    return path


def make_outline(occupancy):
    """Return the boundary of the free space as a Shapely geometry."""
    return shapely.multilinestrings(occupancy.outline.reshape(-1, 2, 2))


def make_line(points_m):
    return shapely.linestrings(points_m.real, points_m.imag)


def cast_scan(occupancy, position_m, heading, car=BURGER):
    """Return the ranges of the beams of `car`, by marching through a map whose origin is zero."""
    distances_m = np.arange(0, car.range_m, 0.02)
    body_points_m = complex(*car.laser_m) + np.exp(1j * car.bearings_rad)[:, None] * distances_m
    points = (position_m + heading * body_points_m) / occupancy.resolution_m
    row_count, column_count = occupancy.cells.shape
    rows = points.imag.astype(int).clip(0, row_count - 1)
    columns = points.real.astype(int).clip(0, column_count - 1)
    is_hit = occupancy.cells[rows, columns] != FREE
    return np.where(is_hit.any(axis=1), distances_m[is_hit.argmax(axis=1)], car.range_m)
