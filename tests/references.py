"""Brute-force references for the geometry kernels: float64, every shape, and no spatial index."""

import numpy as np
import shapely

_MIN_DETERMINANT = 1e-14  # below this, a ray is parallel to a segment


def cast_scan(world, x_m, y_m, angles_rad, max_range_m):
    """Return the range along each of the world-frame `angles_rad` from the point (`x_m`, `y_m`)."""
    origin_m = np.array([x_m, y_m])
    directions = np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])
    circle_hits_m = _find_circle_hits(world.circles, origin_m, directions)
    segment_hits_m = _find_segment_hits(world.segments, origin_m, directions)
    hits_m = np.hstack([circle_hits_m, segment_hits_m])
    return hits_m.min(axis=1, initial=max_range_m, where=hits_m >= 0)


def _find_circle_hits(circles, origin_m, directions):
    """Return [lines, circles]: the signed distance at which a line enters a circle, or NaN if it misses."""
    centers_m = circles[:, :2] - origin_m
    projections_m = directions @ centers_m.T
    discriminants = projections_m**2 - (centers_m**2).sum(axis=1) + circles[:, 2] ** 2
    return projections_m - np.sqrt(np.where(discriminants >= 0, discriminants, np.nan))


def _find_segment_hits(segments, origin_m, directions):
    """Return [lines, segments]: the signed distance along a line to a segment, or NaN if it misses.

    Cramer's rule solves `distance * direction = start + fraction * vector`.
    """
    starts_m = segments[:, :2] - origin_m
    vectors_m = segments[:, 2:] - segments[:, :2]
    determinants = _compute_cross_product(directions[:, None], vectors_m)
    determinants[np.abs(determinants) <= _MIN_DETERMINANT] = np.nan
    distances_m = _compute_cross_product(starts_m, vectors_m) / determinants
    fractions = _compute_cross_product(starts_m, directions[:, None]) / determinants
    return np.where((fractions >= 0) & (fractions <= 1), distances_m, np.nan)


def _compute_cross_product(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def compute_clearance(world, points_m):
    """Return the distance from the polyline through `points_m` to the nearest shape; negative in a circle."""
    path = shapely.LineString(points_m) if len(points_m) > 1 else shapely.Point(points_m[0])
    shapes = np.concatenate(
        [shapely.points(world.circles[:, :2]), shapely.linestrings(world.segments.reshape(-1, 2, 2))]
    )
    radii_m = np.concatenate([world.circles[:, 2], np.zeros(len(world.segments))])
    # By the triangle inequality, a shape that is this much farther from the start is never the nearest.
    start_distances_m = shapely.distance(shapely.Point(points_m[0]), shapes) - radii_m
    is_candidate = start_distances_m <= start_distances_m.min() + path.length
    return (shapely.distance(path, shapes[is_candidate]) - radii_m[is_candidate]).min()


def integrate_arc(x_m, y_m, heading_rad, length_m, turn_rad, step_count=400):
    """Return the points [step_count + 1, 2] of an arc, integrated with the midpoint rule."""
    headings_rad = heading_rad + turn_rad * (np.arange(step_count) + 0.5) / step_count
    steps_m = length_m / step_count * np.column_stack([np.cos(headings_rad), np.sin(headings_rad)])
    return np.cumsum(np.vstack([[x_m, y_m], steps_m]), axis=0)
