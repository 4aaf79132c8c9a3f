"""A map's clearance and traversal cost for one car, as a raster."""

import cmath
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jink.core.arrays import Array, Bools, Floats, Ints
from jink.core.errors import JinkError
from jink.vehicles.car.config import Car
from jink.worlds.occupancy import FREE, Occupancy

MAX_CELL_COUNT = 25_000_000
BLOCK_CELLS = 16
"""The raster's height and width are multiples of this."""

_PREFERRED_CELL_M = 0.05
_MIN_INFLATION_M = 0.3  # beyond the bounding radius; the cost is 1 from there on
_MAX_INFLATION_CELLS = 24  # of the preferred size, which bounds the cost of the distance transform
_PROXIMITY_WEIGHT = 4.0  # the extra cost of a meter with no clearance beside the body
_TIGHT_MARGIN_M = 0.06  # with less beside the body, the safety filter may refuse a passage
_TIGHT_COST = 30.0
_ROUNDING_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Costmap:
    """A raster [rows, columns] over the free space of a map, whose outermost cells are obstacles."""

    squared_distances: Array
    """From each cell's center to the nearest obstacle cell's edge, in half cells. It saturates."""
    corner_m: complex
    """The outer corner of cell (0, 0), in the map frame."""
    column_step_m: complex
    """The vector to the next column. The vector to the next row is 1j times this."""
    car: Car

    @classmethod
    def from_occupancy(cls, occupancy: Occupancy, car: Car) -> Self:
        """Crop `occupancy` to its free cells, downsample it conservatively, and compute the clearance.

        Raises:
            JinkError: If no cell is free, or the raster would have over `MAX_CELL_COUNT` cells.
        """
        is_free = occupancy.cells == FREE
        rows = np.flatnonzero(is_free.any(axis=1))
        columns = np.flatnonzero(is_free.any(axis=0))
        if not len(rows):
            raise JinkError(f"the map has no free cell among its {is_free.size:,} cells")
        preferred_cell_m = max(
            min(_PREFERRED_CELL_M, min(car.half_extents_m) / 2),
            _get_inflation_radius(car) / _MAX_INFLATION_CELLS,
        )
        factor = max(1, int(preferred_cell_m / occupancy.resolution_m + _ROUNDING_TOLERANCE))
        cell_m = factor * occupancy.resolution_m
        is_free = is_free[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        if is_free.size > MAX_CELL_COUNT * factor**2:
            raise JinkError(
                f"the map's free space spans {is_free.size // factor**2:,} cells of {cell_m:.3g} m, over the "
                f"planner's limit of {MAX_CELL_COUNT:,}: crop the map, or lower its resolution"
            )
        padding = [(factor, factor + -(size + 2 * factor) % (BLOCK_CELLS * factor)) for size in is_free.shape]
        is_free = pool_minimum(np.pad(is_free, padding), factor)
        x_m, y_m, yaw_rad = occupancy.origin
        corner_pixels = complex(columns[0] - factor, rows[0] - factor)
        return cls(
            _compute_squared_distances(is_free, _get_inflation_cells(car, cell_m)),
            complex(x_m, y_m) + corner_pixels * cmath.rect(occupancy.resolution_m, yaw_rad),
            cmath.rect(cell_m, yaw_rad),
            car,
        )

    @property
    def cell_m(self) -> float:
        return abs(self.column_step_m)

    @property
    def inflation_radius_m(self) -> float:
        """The clearance from which the cost is 1."""
        return _get_inflation_radius(self.car)

    @cached_property
    def clearance_table_m(self) -> Floats:
        """The clearance for each value of `squared_distances`."""
        saturated = (2 * _get_inflation_cells(self.car, self.cell_m) + 1) ** 2
        return np.sqrt(np.arange(saturated + 1)) * self.cell_m / 2

    @cached_property
    def cost_table(self) -> Floats:
        """The cost of a meter for each value of `squared_distances`; infinite where the body does not fit."""
        half_width_m = min(self.car.half_extents_m)
        margins_m = self.clearance_table_m - half_width_m
        proximities = (1 - margins_m / (self.inflation_radius_m - half_width_m)).clip(min=0)
        costs = 1 + _PROXIMITY_WEIGHT * proximities**2 + _TIGHT_COST * (margins_m < _TIGHT_MARGIN_M)
        return np.where(margins_m > _ROUNDING_TOLERANCE, costs, np.inf)

    def get_cell_indices(self, points_m: Array | complex) -> tuple[Ints, Ints]:
        """Return the row and the column of the cell nearest to each of `points_m`."""
        row_count, column_count = self.squared_distances.shape
        points = (np.asarray(points_m) - self.corner_m) * (1 / self.column_step_m)
        rows = np.minimum(np.maximum(points.imag, 0), row_count - 1)
        columns = np.minimum(np.maximum(points.real, 0), column_count - 1)
        return rows.astype(np.intp), columns.astype(np.intp)

    def get_cell_centers(self, rows: Array, columns: Array) -> Array:
        """Return the centers of the cells at `rows` and `columns`, in the map frame."""
        return self.corner_m + (columns + 0.5 + 1j * (rows + 0.5)) * self.column_step_m

    def get_clearances(self, points_m: Array) -> Floats:
        """Return the clearance in meters of the cell at each of `points_m`; 0 outside the raster."""
        return self.clearance_table_m[self.squared_distances[self.get_cell_indices(points_m)]]

    def get_costs(self, points_m: Array) -> Floats:
        """Return the cost of a meter in the cell at each of `points_m`."""
        return self.cost_table[self.squared_distances[self.get_cell_indices(points_m)]]

    def add_obstacles(self, points_m: Array) -> Self:
        """Return a copy in which the cell at each of `points_m` is an obstacle."""
        rows, columns = self.get_cell_indices(points_m)
        margin = _get_inflation_cells(self.car, self.cell_m)
        first_row = max(0, rows.min() - margin)
        first_column = max(0, columns.min() - margin)
        squared_distances = self.squared_distances.copy()
        window = squared_distances[
            first_row : rows.max() + margin + 1, first_column : columns.max() + margin + 1
        ]
        is_free = np.ones(window.shape, bool)
        is_free[rows - first_row, columns - first_column] = False
        np.minimum(window, _compute_squared_distances(is_free, margin), out=window)
        return replace(self, squared_distances=squared_distances)


def pool_minimum(values: Array, factor: int) -> Array:
    """Return the minimum of each `factor` x `factor` block of `values`, whose sides are multiples of it."""
    values = np.minimum.reduce([values[offset::factor] for offset in range(factor)])
    return np.minimum.reduce([values[:, offset::factor] for offset in range(factor)])


def _get_inflation_radius(car: Car) -> float:
    return car.bounding_radius_m + max(_MIN_INFLATION_M, car.bounding_radius_m)


def _get_inflation_cells(car: Car, cell_m: float) -> int:
    return math.ceil(_get_inflation_radius(car) / cell_m)


def _compute_squared_distances(is_free: Bools, max_offset: int) -> Array:
    """Return the exact distance transform to the edges of the other cells, up to `max_offset` cells.

    The squared distance is separable, so each axis is a minimum over shifted copies. For a short
    `max_offset`, this is many times as fast as `scipy.ndimage.distance_transform_edt`.
    """
    distances = is_free * np.uint16((2 * max_offset + 1) ** 2)
    for axis in range(2):
        source = distances.swapaxes(0, axis)
        distances = distances.copy()
        target = distances.swapaxes(0, axis)
        for offset in range(1, max_offset + 1):
            shifted = source + np.uint16((2 * offset - 1) ** 2)
            np.minimum(target[offset:], shifted[:-offset], out=target[offset:])
            np.minimum(target[:-offset], shifted[offset:], out=target[:-offset])
    return distances
