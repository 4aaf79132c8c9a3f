"""Shortest-path distances around obstacles, on a raster."""

import math

import numpy as np

from jink.backends.jit import inline, kernel
from jink.backends.simd import SIMD_WIDTH, Float32x16, load, pop_lowest_bit, store, to_bitmask, where
from jink.core.arrays import Bools, Floats

_MIN_UPDATE_FRACTION = 0.7  # of a cell's cost: just under the 1/√2 that any update adds
_CONVERGENCE_FRACTION = 0.02  # of a cell's cost
_SKEW_PADDING = 2 * SIMD_WIDTH  # cells of infinite cost, which receive the excess lanes of a vector


def compute_distance_field(sources: Bools, costs: Floats) -> Floats:
    """Compute the minimum cost from any source to each cell.

    Args:
        sources: [rows, columns]: the cells at distance 0.
        costs: [rows, columns]: the cost of crossing each cell; infinite for an obstacle.

    Returns:
        The distances [rows, columns], which are infinite where no source is reachable.
    """
    row_count, column_count = costs.shape
    skewed_shape = (2, column_count + _SKEW_PADDING, row_count + _SKEW_PADDING)
    skewed_costs, skewed_distances = np.full((2, *skewed_shape), np.inf, np.float32)
    distances = np.array(costs, np.float32, order="C")
    _run_fast_sweeping(np.ascontiguousarray(sources), distances, skewed_costs, skewed_distances)
    return distances


@kernel
def _run_fast_sweeping(
    sources: Bools, values: Floats, skewed_costs: Floats, skewed_distances: Floats
) -> None:
    """Solve the eikonal equation by sweeping from each corner in turn (Zhao, 2005).

    The cells of a diagonal are independent in a sweep (Detrixhe, Gibou and Min, 2013), so the rasters are
    skewed to make each diagonal contiguous. With rows and columns counted from 1, a cell is stored at
    [(row + column) % period, row]. Orientation 1 counts the columns from the right.

    Args:
        sources: [rows, columns]: the cells at distance 0.
        values: [rows, columns]: the costs, which are replaced by the distances.
        skewed_costs: [2 orientations, period, padded rows], filled with infinity.
        skewed_distances: The same.
    """
    row_count, column_count = values.shape
    period = skewed_costs.shape[1]
    for orientation in range(2):
        for row in range(row_count):
            diagonal = (row + 1) % period
            for step in range(column_count):
                diagonal = _wrap_index(diagonal + 1, period)
                column = np.uint64(column_count - 1 - step if orientation else step)
                skewed_costs[orientation, diagonal, row + 1] = values[row, column]
                if sources[row, column]:
                    skewed_distances[orientation, diagonal, row + 1] = 0

    sweep_index = 0
    while _sweep_diagonals(skewed_costs, skewed_distances, row_count, column_count, sweep_index):
        sweep_index += 1

    for row in range(row_count):
        diagonal = (row + 1) % period
        for step in range(column_count):
            diagonal = _wrap_index(diagonal + 1, period)
            values[row, step] = skewed_distances[0, diagonal, row + 1]


@inline
def _wrap_index(index: int, period: int) -> int:
    """Return `index` % `period` for an `index` from 0 to 2 `period` - 1, without a division."""
    return index - period if index >= period else index


@inline
def _sweep_diagonals(
    costs: Floats, distances: Floats, row_count: int, column_count: int, sweep_index: int
) -> bool:
    """Run one sweep over the skewed rasters, and return whether it changed a distance significantly."""
    period = costs.shape[1]
    orientation = 0 if sweep_index & 2 else 1
    is_ascending = (sweep_index + 1) & 2 != 0
    changed_lanes = 0
    for step in range(row_count + column_count - 1):
        index_sum = 2 + step if is_ascending else row_count + column_count - step
        before = (index_sum - 1) % period
        diagonal = _wrap_index(before + 1, period)
        after = _wrap_index(diagonal + 1, period)
        for row in range(max(1, index_sum - column_count), min(row_count + 1, index_sum), SIMD_WIDTH):
            cost = load(costs, (orientation, diagonal, row))
            current = load(distances, (orientation, diagonal, row))
            horizontal = min(
                load(distances, (orientation, before, row)), load(distances, (orientation, after, row))
            )
            vertical = min(
                load(distances, (orientation, before, row - 1)),
                load(distances, (orientation, after, row + 1)),
            )
            if not to_bitmask(min(horizontal, vertical) + _MIN_UPDATE_FRACTION * cost < current, SIMD_WIDTH):
                continue
            distance = min(current, _solve_eikonal_cells(horizontal, vertical, cost))
            changed_lanes |= to_bitmask(distance < current - _CONVERGENCE_FRACTION * cost, SIMD_WIDTH)
            store(distances, (orientation, diagonal, row), distance, SIMD_WIDTH)

            updated_lanes = to_bitmask(distance < current, SIMD_WIDTH)
            first_mirrored = (2 * row + column_count + 1 - index_sum) % period
            while updated_lanes:
                lane, updated_lanes = pop_lowest_bit(updated_lanes)
                mirrored = np.uint64(_wrap_index(first_mirrored + 2 * lane, period))
                lane_row = np.uint64(row + lane)
                distances[1 - orientation, mirrored, lane_row] = distances[orientation, diagonal, lane_row]
    return changed_lanes != 0


@inline
def _solve_eikonal_cells(horizontal: Float32x16, vertical: Float32x16, cost: Float32x16) -> Float32x16:
    """Return Godunov's upwind update, from the smaller neighbor's distance along each axis."""
    difference = abs(horizontal - vertical)
    oblique = (difference + math.sqrt(2 * cost * cost - difference * difference)) * 0.5
    return min(horizontal, vertical) + where(difference < cost, oblique, cost)
