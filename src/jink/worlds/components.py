"""The connected components of a raster, by union-find on the runs of each row.

A pool labels thousands of rasters. For them this is several times as fast as `scipy.ndimage.label`, and it
releases the GIL.
"""

from typing import NamedTuple

import numpy as np

from jink.backends.jit import inline, kernel
from jink.core.arrays import Bools, Ints

_RUN_FIELD_COUNT = 4
_ROW, _START, _STOP, _PARENT = range(_RUN_FIELD_COUNT)


class Components(NamedTuple):
    """Components are labeled from 1, in the order of their first cells."""

    labels: Ints
    """[rows, columns]: the label of each cell, or 0 outside the mask."""
    cell_counts: Ints
    """The size of each component by label, with 0 for label 0."""
    sample_cells: Ints
    """The flat index of one cell of each component by label, with 0 for label 0."""


def label_components(mask: Bools, *, connects_diagonals: bool = False) -> Components:
    """Label the components of `mask` [rows, columns], with 8 neighbors if `connects_diagonals`, or else 4."""
    row_count, column_count = mask.shape
    max_run_count = row_count * ((column_count + 1) // 2)
    runs = np.empty((max_run_count, _RUN_FIELD_COUNT), np.int32)
    statistics = np.empty((max_run_count + 1, 2), np.int64)
    statistics[0] = 0
    labels = np.zeros(mask.shape, np.int32)
    label_count = _label_runs(np.ascontiguousarray(mask), int(connects_diagonals), runs, labels, statistics)
    return Components(labels, *statistics[: label_count + 1].T.copy())


@kernel
def _label_runs(mask: Bools, margin: int, runs: Ints, labels: Ints, statistics: Ints) -> int:
    """Write `labels`, and each label's cell count and last cell to `statistics`. Return the label count."""
    label_count = 0
    for run in range(_connect_runs(mask, margin, runs)):
        parent = runs[run, _PARENT]
        if parent == run:
            label_count += 1
            label = label_count
            statistics[label, 0] = 0
        else:
            label = runs[parent, _PARENT]  # a parent precedes its run, so its field already holds a label
        runs[run, _PARENT] = label
        row = runs[run, _ROW]
        for column in range(np.uint64(runs[run, _START]), np.uint64(runs[run, _STOP])):
            labels[row, column] = label
        statistics[label, 0] += runs[run, _STOP] - runs[run, _START]
        statistics[label, 1] = row * mask.shape[1] + runs[run, _STOP] - 1
    return label_count


@inline
def _connect_runs(mask: Bools, margin: int, runs: Ints) -> int:
    """Write the runs of `mask`, and unite those of adjacent rows that overlap if extended by `margin`."""
    row_count, column_count = mask.shape
    run_count = 0
    first_run = 0
    for row in range(row_count):
        candidate = first_run  # the first run of the previous row that may touch the next run
        first_run = run_count
        start = _skip_cells(mask, row, 0, False)
        while start < column_count:
            stop = _skip_cells(mask, row, start, True)
            runs[run_count, _ROW] = row
            runs[run_count, _START] = start
            runs[run_count, _STOP] = stop
            runs[run_count, _PARENT] = run_count
            while candidate < first_run and runs[candidate, _STOP] + margin <= start:
                candidate += 1
            neighbor = candidate
            while neighbor < first_run and runs[neighbor, _START] < stop + margin:
                neighbor_root = _find_root(runs, neighbor)
                root = _find_root(runs, run_count)
                runs[max(root, neighbor_root), _PARENT] = min(root, neighbor_root)
                neighbor += 1
            run_count += 1
            start = _skip_cells(mask, row, stop, False)
    return run_count


@inline
def _skip_cells(mask: Bools, row: int, column: int, value: bool) -> int:
    """Return the first column from `column` on whose cell is not `value`, or else the column count."""
    while column < mask.shape[1] and mask[row, np.uint64(column)] == value:
        column += 1
    return column


@inline
def _find_root(runs: Ints, run: int) -> int:
    """Return the root of `run`, and halve the path to it."""
    while runs[run, _PARENT] != run:
        runs[run, _PARENT] = runs[runs[run, _PARENT], _PARENT]
        run = runs[run, _PARENT]
    return run
