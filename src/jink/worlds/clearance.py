"""A raster of the distance to the nearest obstacle, and of the cells in which a disc fits."""

import math
from typing import NamedTuple

import numpy as np

from jink.backends.jit import inline, kernel
from jink.core.arrays import Array, Bools, Floats, Ints
from jink.geometry.distances import compute_squared_segment_distance
from jink.worlds.world import Point, World

_MAX_CELL_COUNT = 8_000_000
_PREFERRED_CELL_M = 0.05
_MIN_CELLS_PER_RADIUS = 2
_MAX_CELLS_PER_RADIUS = 4
_MAX_CLEARANCE_RADII = 1.25  # the largest threshold of any caller; the raster's cost grows with its square
_CLEARANCE_TOLERANCE_M = 1e-4
_ROUNDING_TOLERANCE_CELLS = 1e-6


class Region(NamedTuple):
    """A raster [rows, columns] over a world, from the bottom row up."""

    clearance_m: Floats
    """The distance to the nearest obstacle. It saturates a little above 1.25 radii of the disc."""
    cells: Bools
    """The cells in which a disc fits, and between which it can move."""
    corner_m: Point
    cell_m: float

    def get_cell_centers_m(self, rows: Ints, columns: Ints) -> Floats:
        """Return the centers [..., 2] of the cells at `rows` and `columns`, in the world frame."""
        centers_m = np.empty((*np.shape(rows), 2))
        centers_m[..., 0] = (columns + 0.5) * self.cell_m + self.corner_m[0]
        centers_m[..., 1] = (rows + 0.5) * self.cell_m + self.corner_m[1]
        return centers_m

    def get_axes_m(self) -> tuple[Floats, Floats]:
        """Return the x of each column's center and the y of each row's center."""
        row_count, column_count = self.cells.shape
        x_m = (np.arange(column_count) + 0.5) * self.cell_m + self.corner_m[0]
        y_m = (np.arange(row_count) + 0.5) * self.cell_m + self.corner_m[1]
        return x_m, y_m

    def get_cell_indices(self, points_m: Array | Point) -> tuple[Ints, Ints]:
        """Return the row and column of the cell nearest to each of `points_m` [..., 2]."""
        row_count, column_count = self.cells.shape
        points_m = np.asarray(points_m)
        rows = ((points_m[..., 1] - self.corner_m[1]) / self.cell_m).astype(int)
        columns = ((points_m[..., 0] - self.corner_m[0]) / self.cell_m).astype(int)
        # For a few points, `clip` takes several times as long.
        return np.minimum(np.maximum(rows, 0), row_count - 1), np.minimum(
            np.maximum(columns, 0), column_count - 1
        )

    def get_window(self, point_m: Array | Point, half_size_m: float) -> tuple[slice, slice]:
        """Return the rows and columns of the square that extends `half_size_m` around `point_m`."""
        rows, columns = self.get_cell_indices(np.add(point_m, [[-half_size_m], [half_size_m]]))
        return slice(rows[0], rows[1] + 1), slice(columns[0], columns[1] + 1)

    def crop_around(self, point_m: Array | Point, half_size_m: float) -> Region:
        """Return the part of this raster in the square that extends `half_size_m` around `point_m`."""
        rows, columns = window = self.get_window(point_m, half_size_m)
        corner_m = self.get_cell_centers_m(rows.start, columns.start) - self.cell_m / 2
        return Region(self.clearance_m[window], self.cells[window], tuple(corner_m), self.cell_m)

    def find_nearest_cell(self, point_m: Array | Point, max_distance_m: float) -> Floats | None:
        """Return the center of the free cell nearest to `point_m`, or None beyond `max_distance_m`."""
        cropped = self.crop_around(point_m, max_distance_m)
        centers_m = cropped.get_cell_centers_m(*np.nonzero(cropped.cells))
        distances_m = np.linalg.norm(centers_m - point_m, axis=1)
        return centers_m[distances_m.argmin()] if distances_m.min(initial=np.inf) <= max_distance_m else None


def compute_clearance(world: World, radius_m: float, min_cell_m: float = 0.0) -> Region:
    """Find every cell in which a disc touches no outline, including the cells inside solids."""
    cell_m = max(
        min_cell_m,
        min(_PREFERRED_CELL_M, radius_m / _MIN_CELLS_PER_RADIUS),
        radius_m / _MAX_CELLS_PER_RADIUS,
        math.sqrt(math.prod(world.size_m) / _MAX_CELL_COUNT),
    )
    corner_m = world.corner_m
    if world.occupancy:
        # Align the cells with the map's frame, so that the image's margin does not shift them.
        corner_cells = np.floor(np.divide(corner_m, cell_m) + _ROUNDING_TOLERANCE_CELLS)
        corner_m = tuple((cell_m * corner_cells).tolist())
    size_m = np.subtract(world.corner_m, corner_m) + world.size_m
    column_count, row_count = np.ceil(size_m / cell_m).astype(int)
    # With this clearance, the disc also fits everywhere between the centers of two adjacent cells.
    min_clearance_m = math.hypot(radius_m, cell_m / 2) + _CLEARANCE_TOLERANCE_M
    max_clearance_m = max(_MAX_CLEARANCE_RADII * min_clearance_m, cell_m)
    clearance_m = np.full((row_count, column_count), max_clearance_m, np.float32)
    rasterize_clearance(world.circles, world.segments, corner_m, cell_m, clearance_m)
    return Region(clearance_m, clearance_m >= min_clearance_m, corner_m, cell_m)


def rasterize_clearance(
    circles: Floats, segments: Floats, corner_m: Point, cell_m: float, clearance_m: Floats
) -> None:
    """Reduce `clearance_m`, which starts at `corner_m` and is filled with its maximum, around each shape."""
    _rasterize_clearance(circles - (*corner_m, 0), segments - corner_m * 2, cell_m, clearance_m)


@kernel
def _rasterize_clearance(circles: Floats, segments: Floats, cell_m: float, clearance_m: Floats) -> None:
    """Reduce `clearance_m`, which is filled with its maximum value, around each shape."""
    max_clearance_m = clearance_m[0, 0]
    for x, y, radius_m in circles:
        _rasterize_capsule(clearance_m, cell_m, max_clearance_m, (x, y, x, y), radius_m)
    for ax, ay, bx, by in segments:
        # The bounding box of a long diagonal segment is mostly empty, so split it.
        piece_count = 1 + int(min(abs(bx - ax), abs(by - ay)) / (2 * max_clearance_m))
        dx = (bx - ax) / piece_count
        dy = (by - ay) / piece_count
        for piece in range(piece_count):
            x = ax + piece * dx
            y = ay + piece * dy
            _rasterize_capsule(clearance_m, cell_m, max_clearance_m, (x, y, x + dx, y + dy), 0.0)


@inline
def _rasterize_capsule(
    clearance_m: Floats,
    cell_m: float,
    max_clearance_m: float,
    segment: tuple[float, float, float, float],
    radius_m: float,
) -> None:
    """Reduce `clearance_m` around the points within `radius_m` of a segment."""
    row_count, column_count = clearance_m.shape
    ax, ay, bx, by = segment
    margin_m = max_clearance_m + radius_m
    first_column = max(int((min(ax, bx) - margin_m) / cell_m), 0)
    stop_column = max(0, min(int((max(ax, bx) + margin_m) / cell_m) + 1, column_count))
    first_row = max(int((min(ay, by) - margin_m) / cell_m), 0)
    stop_row = min(int((max(ay, by) + margin_m) / cell_m) + 1, row_count)
    is_point = ax == bx and ay == by  # as for a circle, which then needs no division
    for row in range(first_row, stop_row):
        y = (row + 0.5) * cell_m
        row_clearance_m = clearance_m[row]
        for column in range(np.uint32(first_column), np.uint32(stop_column)):
            x = (np.int32(column) + 0.5) * cell_m
            if is_point:
                distance_m2 = (ax - x) * (ax - x) + (ay - y) * (ay - y)
            else:
                distance_m2 = compute_squared_segment_distance(ax - x, ay - y, bx - x, by - y)
            # Most cells are already nearer to another shape, and need no square root.
            limit_m = row_clearance_m[column] + radius_m
            if distance_m2 < limit_m * limit_m:
                row_clearance_m[column] = min(row_clearance_m[column], math.sqrt(distance_m2) - radius_m)
