"""Closed paths in the form that kernels read, such as the centerlines of a pool, and progress along them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline
from jink.core.arrays import Array, Floats, Ints
from jink.geometry.complex_plane import to_points
from jink.worlds.track import compute_edges, compute_tangents

_MAX_SEARCH_STRIDE = 16  # points; a car that cuts a sharp corner makes its nearest point jump by meters


class ClosedPaths(NamedTuple):
    """The evenly spaced points of several paths. A row is an index into the concatenated points."""

    first_rows: Ints
    """[paths + 1]."""
    spacings_m: Floats
    """[paths]."""
    points_m: Floats
    """[rows, 2]."""
    tangents: Floats
    """[rows, 2]."""
    speeds_m_s: Floats
    """[rows]: a speed profile."""


def stack_paths(curves_m: Sequence[Array], speeds_m_s: Sequence[Floats]) -> ClosedPaths:
    """Concatenate closed complex curves and their speed profiles."""
    return ClosedPaths(
        first_rows=np.cumsum([0, *map(len, curves_m)]),
        spacings_m=np.array([np.abs(compute_edges(curve_m)).mean() for curve_m in curves_m], float),
        points_m=np.concatenate([np.empty((0, 2)), *map(to_points, curves_m)], dtype=np.float32),
        tangents=np.concatenate(
            [np.empty((0, 2)), *(to_points(compute_tangents(curve_m)) for curve_m in curves_m)],
            dtype=np.float32,
        ),
        speeds_m_s=np.concatenate([np.empty(0), *speeds_m_s], dtype=np.float32),
    )


@inline
def count_points(paths: ClosedPaths, path: int) -> int:
    """Return the number of points of `path`."""
    return paths.first_rows[path + 1] - paths.first_rows[path]


@inline
def get_path_length(paths: ClosedPaths, path: int) -> float:
    """Return the length of `path` in meters."""
    return count_points(paths, path) * paths.spacings_m[path]


@inline
def advance_row(paths: ClosedPaths, path: int, row: int, point_count: int) -> int:
    """Return the row that is `point_count` points after `row`, or before it if negative, around the loop."""
    row += point_count
    while row >= paths.first_rows[path + 1]:
        row -= count_points(paths, path)
    while row < paths.first_rows[path]:
        row += count_points(paths, path)
    return row


@inline
def _compute_squared_distance(paths: ClosedPaths, row: int, x_m: float, y_m: float) -> float:
    point_m = paths.points_m[np.uint64(row)]
    return (point_m[0] - x_m) ** 2 + (point_m[1] - y_m) ** 2


@inline
def follow_nearest_row(paths: ClosedPaths, path: int, row: int, x_m: float, y_m: float) -> int:
    """Return the nearest row to a position, by a search from `row` that ignores the rest of the lap."""
    nearest_m2 = _compute_squared_distance(paths, row, x_m, y_m)
    stride = _MAX_SEARCH_STRIDE
    while stride:
        center_row = row
        for offset in (stride, -stride):
            candidate_row = advance_row(paths, path, center_row, offset)
            candidate_m2 = _compute_squared_distance(paths, candidate_row, x_m, y_m)
            if candidate_m2 < nearest_m2:
                nearest_m2 = candidate_m2
                row = candidate_row
        if row == center_row:
            stride >>= 1
    return row


@inline
def find_nearest_row(paths: ClosedPaths, path: int, x_m: float, y_m: float) -> int:
    """Return the row of `path` that is nearest to a position, by an exhaustive search."""
    nearest_row = paths.first_rows[path]
    for row in range(paths.first_rows[path], paths.first_rows[path + 1]):
        nearest_m2 = _compute_squared_distance(paths, nearest_row, x_m, y_m)
        if _compute_squared_distance(paths, row, x_m, y_m) < nearest_m2:
            nearest_row = row
    return nearest_row


@inline
def project_position(paths: ClosedPaths, path: int, row: int, x_m: float, y_m: float) -> tuple[float, float]:
    """Return the distance along `path` and the offset to its left, of a position that is nearest to `row`."""
    spacing_m = paths.spacings_m[path]
    dx_m = x_m - paths.points_m[row, 0]
    dy_m = y_m - paths.points_m[row, 1]
    along_m = dx_m * paths.tangents[row, 0] + dy_m * paths.tangents[row, 1]
    left_m = dy_m * paths.tangents[row, 0] - dx_m * paths.tangents[row, 1]
    return (row - paths.first_rows[path]) * spacing_m + ops.clip(along_m, -spacing_m, spacing_m), left_m
