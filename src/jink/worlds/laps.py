"""The infield of a closed track, and the distance around it."""

import math
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Bools, Floats
from jink.worlds.clearance import Region
from jink.worlds.components import Components, label_components
from jink.worlds.distance_field import compute_distance_field

_DILATION_CELLS = 13  # the side of a square that reaches from the region to any cell that a body can cover
_MIN_INFIELD_FRACTION = 0.05  # of the region's area: a smaller hole is an obstacle, not an infield


class Lap(NamedTuple):
    """A loop around a closed track."""

    along_m: Floats
    """For each cell in or beside the region, the shortest-path distance from the start line."""
    length_m: float
    """The length of the shortest lap that the body can drive."""


def find_infield_holes(cells: Bools) -> Components | None:
    """Label the complement of a region, or return None if no hole is large enough to be an infield.

    Args:
        cells: [rows, columns]: the region, which must not touch the border.

    Returns:
        The components, in which the exterior has the label of cell (0, 0) and a cell count of 0.
    """
    holes = label_components(~cells, connects_diagonals=True)
    holes.cell_counts[holes.labels[0, 0]] = 0
    return holes if holes.cell_counts.max() >= _MIN_INFIELD_FRACTION * np.count_nonzero(cells) else None


def find_lap(region: Region, *, allows_other_holes: bool = True) -> Lap | None:
    """Find the lap around the largest hole of `region`.

    Args:
        region: The free space.
        allows_other_holes: Whether `region` may have other holes to drive around.

    Returns:
        The lap, or None if `region` has no large hole, or has other holes that are not allowed.
    """
    from scipy import ndimage

    holes = find_infield_holes(np.pad(region.cells, 1))
    if not holes or (not allows_other_holes and np.count_nonzero(holes.cell_counts) > 1):
        return None

    # The start line runs from the rightmost cell of the infield to the right.
    is_infield = holes.labels[1:-1, 1:-1] == int(holes.cell_counts.argmax())
    last_column = np.flatnonzero(is_infield.any(axis=0))[-1]
    line_row = is_infield[:, last_column].argmax()
    line_columns = slice(last_column, None)
    is_line_free = region.cells[line_row, line_columns]
    costs = np.where(region.cells, np.float32(region.cell_m), np.float32(np.inf))
    costs[line_row, line_columns] = np.inf
    sources = np.zeros_like(region.cells)
    sources[line_row + 1, line_columns] = region.cells[line_row + 1, line_columns] & is_line_free
    distances_m = compute_distance_field(sources, costs)
    finish_distances_m = distances_m[line_row - 1, line_columns][is_line_free]
    length_m = float(finish_distances_m.min(initial=np.inf)) + 2 * region.cell_m
    if not math.isfinite(length_m):
        return None
    distances_m = np.where(
        np.isinf(distances_m), ndimage.minimum_filter(distances_m, _DILATION_CELLS), distances_m
    )
    return Lap(distances_m, length_m)
