"""Reads a centerline from a CSV file, and builds a track from a centerline with widths."""

import re
from pathlib import Path
from typing import Literal

import numpy as np

from jink.core.arrays import Array
from jink.core.errors import JinkError
from jink.geometry.complex_plane import to_complex, to_points
from jink.worlds.generators.obstacles import MAX_SIZE_M
from jink.worlds.loaders.csv_table import Column, make_position_columns, read_columns
from jink.worlds.loaders.file_source import FileSource, LoadResult
from jink.worlds.track import (
    Centerline,
    Track,
    build_track,
    compute_edges,
    format_point,
    resample_curve,
)

MAX_CSV_BYTES = 16 * 2**20
MAX_LENGTH_M = 10_000.0
MAX_HALF_WIDTH_M = 50.0

_POSITION_COLUMNS = make_position_columns(MAX_SIZE_M)
_WIDTH_COLUMNS = [Column(f"{side} width", side, 0, MAX_HALF_WIDTH_M) for side in ("right", "left")]
_MIN_POINT_COUNT = 4
_MAX_CLOSING_GAP_M = 2.0
_MAX_CLOSING_GAP_STEPS = 1.5  # of the longest step between consecutive points
_WALL_TOLERANCE_M = 0.005
_MIN_INFIELD_AREA_M2 = 0.01  # a smaller hole is a rounding error


class CenterlineFile(FileSource):
    """A track whose walls lie at the widths in its centerline's CSV file."""

    generator: Literal["centerline"] = "centerline"

    def _load_file(self) -> LoadResult:
        centerline = read_centerline(self.path)
        if np.isinf(centerline.left_widths_m).any():
            raise JinkError(
                "the file has no widths, so it defines no walls: add the columns right_width_m and "
                "left_width_m, or pass a map as the world and this file as the centerline"
            )
        return LoadResult(_build_walls(centerline), [f"centerline: {centerline.length_m:.1f} m"], [])


def read_centerline(path: Path) -> Centerline:
    """Read rows of x, y and optionally the right and the left width, in meters and in the order of travel.

    Args:
        path: The CSV file, in a form that `read_columns` accepts.

    Returns:
        The resampled centerline. Its widths are infinite if the file has none.

    Raises:
        JinkError: If the file is malformed or over a limit, or the curve is open or crosses itself.
        OSError: If the file cannot be read.
    """
    rows = read_columns(path, MAX_CSV_BYTES, _POSITION_COLUMNS, _WIDTH_COLUMNS)
    rows = rows[compute_edges(to_complex(rows)) != 0]
    if len(rows) < _MIN_POINT_COUNT:
        raise JinkError(f"the file has {len(rows)} distinct points; expected at least {_MIN_POINT_COUNT}")
    points_m = to_complex(rows)
    _check_loop(points_m)
    if rows.shape[1] > len(_POSITION_COLUMNS):
        return Centerline(*resample_curve(points_m, rows[:, 3], rows[:, 2]))
    (points_m,) = resample_curve(points_m)
    return Centerline(points_m, *np.full((2, len(points_m)), np.inf))


def _check_loop(points_m: Array) -> None:
    """Raise JinkError unless `points_m` form a simple closed curve of at most `MAX_LENGTH_M`."""
    import shapely

    steps_m = np.abs(compute_edges(points_m))
    if steps_m.sum() > MAX_LENGTH_M:
        raise JinkError(
            f"the centerline is {steps_m.sum():,.0f} m long, over the limit of {MAX_LENGTH_M:,.0f} m"
        )
    if steps_m[-1] > max(_MAX_CLOSING_GAP_M, _MAX_CLOSING_GAP_STEPS * steps_m[:-1].max()):
        raise JinkError(
            f"the centerline is not a closed loop: it starts at {format_point(points_m[0])} and ends at "
            f"{format_point(points_m[-1])}, {steps_m[-1]:.1f} m away"
        )
    (resampled_m,) = resample_curve(points_m)
    reason = shapely.is_valid_reason(shapely.polygons(to_points(resampled_m)))
    if location := re.search(r"\[(\S+) (\S+)\]", reason):
        crossing_m = complex(float(location[1]), float(location[2]))
        raise JinkError(f"the centerline crosses itself at {format_point(crossing_m)}")


def _build_walls(centerline: Centerline) -> Track:
    """Sweep the cross-section along `centerline`, which also handles a turn tighter than its width."""
    import shapely

    sections_m = np.stack([to_points(boundary_m) for boundary_m in centerline.compute_boundaries()], axis=1)
    quadrilaterals_m = np.concatenate([sections_m, np.roll(sections_m, -1, axis=0)], axis=1)
    surface = shapely.union_all(shapely.convex_hull(shapely.multipoints(quadrilaterals_m)))
    surface = max(shapely.get_parts(surface.simplify(_WALL_TOLERANCE_M)), key=shapely.area)
    holes = sorted(map(shapely.polygons, surface.interiors), key=shapely.area, reverse=True)
    holes = [hole for hole in holes if hole.area >= _MIN_INFIELD_AREA_M2]
    if len(holes) != 1:
        center = (holes[1] if holes else surface).representative_point()
        raise JinkError(
            f"at these widths the track overlaps itself around {format_point(complex(center.x, center.y))}"
        )
    return build_track(
        centerline, *(shapely.get_coordinates(polygon.exterior)[:-1] for polygon in (surface, holes[0]))
    )
