"""Turns a world into a track, by finding its centerline or by checking a given one against its walls."""

import numpy as np

from jink.core.arrays import Array, Bools, Floats
from jink.core.errors import JinkError
from jink.geometry.complex_plane import to_complex, to_points
from jink.geometry.shapes import compute_signed_area
from jink.worlds.clearance import Region
from jink.worlds.distance_field import compute_distance_field
from jink.worlds.free_space import label_regions
from jink.worlds.laps import find_infield_holes
from jink.worlds.track import (
    Centerline,
    Track,
    attach_centerline,
    compute_edges,
    compute_tangents,
    format_point,
    resample_curve,
    smooth_curve,
)
from jink.worlds.world import World

_SMOOTHING_CLEARANCES = 0.6  # the filter's deviation, relative to the median distance to the walls
_SMOOTHING_ATTEMPT_COUNT = 4
_MIN_KEPT_CLEARANCE = 0.4  # the fraction of its clearance that each point keeps after smoothing
_WALL_SAMPLE_SPACING_M = 0.05
_WALL_NEIGHBOR_COUNT = 256


def find_track(world: World, region: Region) -> Track:
    """Find the counter-clockwise loop that is equidistant from the infield and the outside of `region`.

    Args:
        world: The world.
        region: The cells that the center of the car can reach. Its largest hole is the infield.

    Returns:
        The track.

    Raises:
        JinkError: If `region` has no closed loop.
    """
    import contourpy
    from scipy import ndimage

    rows, columns = ndimage.find_objects(region.cells.view(np.uint8))[0]
    cells = np.pad(region.cells[rows, columns], 1)
    first_center_m = complex(*region.get_cell_centers_m(rows.start - 1, columns.start - 1))
    holes = find_infield_holes(cells)
    if not holes:
        start_m, end_m = (first_center_m + region.cell_m * end for end in _find_farthest_cells(cells))
        raise JinkError(
            f"the world has no closed loop that the car fits through: its free space runs from "
            f"{format_point(start_m)} to {format_point(end_m)}. Open the track there, or select another "
            "region with --inside-m X,Y"
        )

    def compute_distances(mask: Bools) -> Floats:
        return ndimage.distance_transform_edt(~mask)

    labels, areas, _ = holes
    is_outside = labels == labels[0, 0]
    is_infield = labels == areas.argmax()
    balance = compute_distances(is_infield) - compute_distances(is_outside)
    if np.count_nonzero(areas) > 1:  # each obstacle joins the nearer side, so that the loop avoids it
        is_inner_label = np.bincount(labels.ravel(), balance.ravel()) < 0
        is_infield = ~cells & is_inner_label[labels]
        balance = compute_distances(is_infield) - compute_distances(~cells & ~is_infield)
    contours = [np.asarray(line)[:-1] for line in contourpy.contour_generator(z=balance).lines(0.0)]
    contour = max(contours, key=lambda line: abs(compute_signed_area(line)))
    loop = to_complex(contour if compute_signed_area(contour) > 0 else contour[::-1])
    (loop_m,) = resample_curve(first_center_m + region.cell_m * loop)
    return attach_centerline(world, _smooth_loop(world, loop_m))


def fit_centerline(world: World, centerline: Centerline, radius_m: float) -> Track:
    """Check that a centerline lies on the track, and limit its widths to the distances to the walls.

    Args:
        world: The world.
        centerline: The centerline.
        radius_m: The distance that the centerline must keep from every wall.

    Returns:
        The track.

    Raises:
        JinkError: If the centerline leaves the free space, or is within `radius_m` of a wall.
    """
    points_m = centerline.points_m
    left_widths_m, right_widths_m = _measure_widths(world, points_m)
    clearances_m = np.minimum(left_widths_m, right_widths_m)
    is_blocked = clearances_m < max(radius_m, np.abs(compute_edges(points_m)).max() / 2)
    if not label_regions(world, radius_m).find_label_near((points_m[0].real, points_m[0].imag)):
        raise JinkError(
            f"the centerline starts off the track, at {format_point(points_m[0])}: "
            "check that it is in meters and in the map's frame"
        )
    if is_blocked.any():
        raise JinkError(
            f"the centerline leaves the track near {format_point(points_m[is_blocked.argmax()])}: "
            f"it must stay {radius_m:.3g} m, half the car's width, from every wall"
        )
    return attach_centerline(
        world,
        Centerline(
            points_m,
            np.minimum(left_widths_m, centerline.left_widths_m),
            np.minimum(right_widths_m, centerline.right_widths_m),
        ),
    )


def _find_farthest_cells(cells: Bools) -> list[complex]:
    """Return the two ends of the longest shortest path through `cells`, each as column + i row."""
    costs = np.where(cells, np.float32(1), np.float32(np.inf))
    cell_index = cells.argmax()
    ends = []
    for _ in range(2):
        sources = np.zeros_like(cells)
        sources.flat[cell_index] = True
        cell_index = np.nan_to_num(compute_distance_field(sources, costs), posinf=-1).argmax()
        row, column = divmod(int(cell_index), cells.shape[1])
        ends.append(complex(column, row))
    return ends


def _smooth_loop(world: World, loop_m: Array) -> Centerline:
    """Smooth a contour with the widest filter that keeps it clear of the walls."""
    clearances_m = np.minimum(*_measure_widths(world, loop_m))
    sigma_m = _SMOOTHING_CLEARANCES * float(np.median(clearances_m))
    for _ in range(_SMOOTHING_ATTEMPT_COUNT):
        smoothed_m = smooth_curve(loop_m, sigma_m)
        if (np.abs(smoothed_m - loop_m) <= (1 - _MIN_KEPT_CLEARANCE) * clearances_m).all():
            (loop_m,) = resample_curve(smoothed_m)
            break
        sigma_m /= 2
    return Centerline(loop_m, *_measure_widths(world, loop_m))


def _measure_widths(world: World, points_m: Array) -> tuple[Floats, Floats]:
    """Return lower bounds on the distance from each point to the nearest wall on its left and its right."""
    import shapely
    from scipy.spatial import KDTree

    outlines = [
        *shapely.linestrings(world.segments.reshape(-1, 2, 2)),
        *shapely.buffer(shapely.points(world.circles[:, :2]), world.circles[:, 2]),
    ]
    walls_m = np.unique(shapely.get_coordinates(shapely.segmentize(outlines, _WALL_SAMPLE_SPACING_M)), axis=0)
    neighbor_count = min(_WALL_NEIGHBOR_COUNT, len(walls_m))
    distances_m, indices = KDTree(walls_m).query(to_points(points_m), neighbor_count)
    offsets_m = to_complex(walls_m)[indices] - points_m[:, None]
    is_left = (offsets_m / compute_tangents(points_m)[:, None]).imag > 0
    # A side without any of the nearest samples is at least as far as the last of them.
    left_widths_m, right_widths_m = (
        np.where(is_side, distances_m, distances_m[:, -1:]).min(axis=1) for is_side in (is_left, ~is_left)
    )
    return left_widths_m, right_widths_m
