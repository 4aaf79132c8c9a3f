"""Collision queries for a disc, at rest or swept continuously along an arc, and for a point in polygons."""

import numpy as np

from jink.backends.jit import inline
from jink.backends.ops import Real
from jink.backends.simd import SIMD_WIDTH, pop_lowest_bit
from jink.core.arrays import Floats
from jink.geometry.arcs import (
    Arc,
    compute_arc_point_distance,
    compute_arc_segment_distance,
    make_straight_arc,
)
from jink.geometry.rotations import rotate_2d
from jink.worlds.uniform_grid import (
    MAX_SCALAR_SEGMENT_COUNT,
    GridCell,
    UniformGrid,
    find_circles_within,
    find_lines_within,
    find_segments_within,
    load_circle,
    load_segment,
)

# An arc is within half its length of the midpoint of its chord. The excess is a margin for rounding.
_BOUNDING_RADIUS_PER_ARC_LENGTH = 0.501


@inline
def swept_disc_collides(
    grid: UniformGrid, cell: GridCell, cos: float, sin: float, arc: Arc, radius_m: float
) -> bool:
    """Test a moving disc for a collision with any circle or segment.

    A broad phase tests SIMD vectors of shapes against a circle that bounds the sweep. The narrow phase
    computes the exact distance from each remaining shape to the arc.

    Args:
        grid: The worlds' shapes.
        cell: The initial position of the disc's center.
        cos: The cosine of the initial heading in the world frame.
        sin: The sine of the initial heading.
        arc: The path of the disc's center.
        radius_m: The disc's radius.

    Returns:
        Whether the disc touches a shape anywhere along `arc`.
    """
    half = np.float32(0.5)
    center_m = rotate_2d(half * np.float32(arc.end_x_m), half * np.float32(arc.end_y_m), cos, sin)
    bounding_radius_m: Real = np.float32(radius_m + _BOUNDING_RADIUS_PER_ARC_LENGTH * arc.length_m)
    bounding_circle = (*center_m, bounding_radius_m)
    # Few steps have a candidate. A separate search keeps the setup of the narrow phase out of the others.
    if not _has_candidate(grid, cell, *bounding_circle):
        return False
    for first_circle in range(0, cell.circle_count, SIMD_WIDTH):
        _, candidates = find_circles_within(grid, cell, first_circle, *bounding_circle)
        while candidates:
            lane, candidates = pop_lowest_bit(candidates)
            x, y, circle_radius_m = load_circle(grid, cell, first_circle + lane)
            x_m, y_m = rotate_2d(x, y, cos, -sin)
            if compute_arc_point_distance(arc, x_m, y_m) <= radius_m + circle_radius_m:
                return True
    for first_segment in range(0, cell.segment_count, SIMD_WIDTH):
        _, candidates = find_segments_within(grid, cell, first_segment, *bounding_circle)
        while candidates:
            lane, candidates = pop_lowest_bit(candidates)
            ax, ay, bx, by = load_segment(grid, cell, first_segment + lane)
            ax_m, ay_m = rotate_2d(ax, ay, cos, -sin)
            bx_m, by_m = rotate_2d(bx, by, cos, -sin)
            if compute_arc_segment_distance(arc, ax_m, ay_m, bx_m, by_m) <= radius_m:
                return True
    return False


@inline
def _has_candidate(grid: UniformGrid, cell: GridCell, x_m: float, y_m: float, max_distance_m: float) -> bool:
    """Return False only if no shape of `cell` is within `max_distance_m` of the point (`x_m`, `y_m`)."""
    if cell.segment_count > MAX_SCALAR_SEGMENT_COUNT:
        return True
    candidates = find_lines_within(grid, cell, x_m, y_m, max_distance_m) if cell.segment_count else 0
    first_circle = 0
    while first_circle < cell.circle_count:
        candidates |= find_circles_within(grid, cell, first_circle, x_m, y_m, max_distance_m)[1]
        first_circle += SIMD_WIDTH
    return candidates != 0


@inline
def disc_collides(grid: UniformGrid, cell: GridCell, radius_m: float) -> bool:
    """Return whether a disc that is centered on the query point of `cell` touches a circle or a segment."""
    return swept_disc_collides(grid, cell, 1.0, 0.0, make_straight_arc(0.0), radius_m)


@inline
def is_inside_polygons(edges: Floats, x_m: float, y_m: float) -> bool:
    """Return whether a point is inside a polygon, given `World.edges` [n, 4], by its winding number."""
    winding_number = 0
    for edge_index in range(len(edges)):
        ax, ay, bx, by = edges[edge_index]
        crosses_horizontal = (ay <= y_m) != (by <= y_m)
        is_upward = by > y_m
        is_point_on_left = (ax - x_m) * (by - y_m) > (ay - y_m) * (bx - x_m)
        if crosses_horizontal and is_point_on_left == is_upward:
            winding_number += 1 if is_upward else -1
    return winding_number != 0
