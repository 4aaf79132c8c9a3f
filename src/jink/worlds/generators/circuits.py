"""The generator of race circuits at 1:10 scale, with long straights, sweepers, chicanes and hairpins.

The centerline is the outline of a region. The region starts as a short tour of random points with rounded
corners. Peninsulas and inlets add hairpins, and a morphological opening and closing enforce a minimum radius.
"""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from jink.core.arrays import Array, Floats
from jink.core.errors import JinkError
from jink.geometry.complex_plane import to_complex, to_points
from jink.worlds.moving import MovingObstacleSettings
from jink.worlds.track import (
    Centerline,
    Track,
    build_track,
    compute_edges,
    compute_tangents,
    resample_curve,
    smooth_curve,
)

_SIZE_RANGE_M = (18.0, 65.0)  # the longer side of the rectangle that holds the corners
_ASPECT_RANGE = (0.4, 1.0)
_CORNER_DENSITY_RANGE_PER_M = (0.2, 0.5)  # per meter of the longer side
_MIN_CORNER_COUNT = 6
_CORNER_RADIUS_RANGE_M = (0.8, 14.0)
_CORNER_POINT_COUNT = 12
_CORNER_SHARPNESS_RANGE = (0.8, 1.5)  # 1 gives a circular arc, and more a tighter apex
_MIN_OUTER_RADIUS_M = 1.65  # of a turn's outer wall
_MIN_INNER_RADIUS_M = 0.08
_MIN_RADIUS_SCALE_RANGE = (1.0, 1.4)

_CHICANE_PROBABILITY = 0.3  # on each edge that is long enough
_CHICANE_OFFSET_RANGE_M = (0.7, 3.0)
_CHICANE_RAMP_RANGE_M = (1.2, 4.0)
_CHICANE_RAMP_COUNT = 3  # away from the edge, parallel to it, and back
_CHICANE_EDGE_FRACTION = 0.7

_MAX_HAIRPIN_COUNT = 4
_HAIRPIN_LENGTH_RANGE = (0.15, 0.45)  # relative to the longer side
_HAIRPIN_RADIUS_SCALE_RANGE = (1.05, 1.9)  # relative to the minimum radius
_HAIRPIN_ANGLE_LIMIT_RAD = 0.9  # from the outline's normal

_MAX_ATTEMPTS = 5_000
_CONSTANT_WIDTH_PROBABILITY = 0.5
_WIDTH_VARIATION = 0.25
_WIDTH_CORRELATION_RANGE_M = (1.5, 8.0)

_MIN_LENGTH_WIDTHS = 20
_REFERENCE_WIDTH_M = 2.5  # a wider track is scaled up in proportion
_SMOOTHING_M = 0.25
_WALL_TOLERANCE_M = 0.015
_ARC_SEGMENT_COUNT = 8  # per quarter circle

_Width = Annotated[float, Field(ge=0.5, le=20)]


class Circuits(MovingObstacleSettings):
    """Samples a closed circuit, which runs clockwise or counter-clockwise with equal probability."""

    generator: Literal["circuits"] = "circuits"
    min_width_m: _Width = 1.2
    """Minimum width of a generated circuit."""
    max_width_m: _Width = 3.5
    """Maximum width of a generated circuit."""

    @model_validator(mode="after")
    def _check_widths(self) -> Self:
        if self.min_width_m > self.max_width_m:
            raise ValueError(f"min_width_m={self.min_width_m:g} is above max_width_m={self.max_width_m:g}")
        return self

    def generate_world(self, rng: np.random.Generator) -> Track:
        """Sample a circuit. Its width is drawn once, so rejected layouts do not bias the widths."""
        width_m = float(_sample_log_uniform(rng, (self.min_width_m, self.max_width_m)))
        variation = 0.0 if rng.random() < _CONSTANT_WIDTH_PROBABILITY else _WIDTH_VARIATION
        width_range_m = (
            max(self.min_width_m, (1 - variation) * width_m),
            min(self.max_width_m, (1 + variation) * width_m),
        )
        for _ in range(_MAX_ATTEMPTS):
            if track := _sample_track(rng, width_range_m):
                return replace(track, moving_obstacles=self.get_moving_obstacles())
        raise JinkError(f"no circuit {width_m:.3g} m wide in {_MAX_ATTEMPTS:,} attempts; reduce max_width_m")


def _sample_log_uniform(
    rng: np.random.Generator, bounds: tuple[float, float], size: int | None = None
) -> Any:
    low, high = bounds
    return low * (high / low) ** rng.random(size)


def _sample_track(rng: np.random.Generator, width_range_m: tuple[float, float]) -> Track | None:
    """Sample a track, or return None if it is too short or its walls intersect."""
    import shapely

    min_width_m, max_width_m = width_range_m
    min_radius_m = max(max_width_m / 2 + _MIN_INNER_RADIUS_M, _MIN_OUTER_RADIUS_M - min_width_m / 2)
    min_radius_m *= rng.uniform(*_MIN_RADIUS_SCALE_RANGE)
    outline_m = _sample_outline(rng, min_radius_m, scale=max(1.0, max_width_m / _REFERENCE_WIDTH_M))
    if outline_m is None:
        return None
    (points_m,) = resample_curve(outline_m[:: rng.choice((-1, 1))])
    (points_m,) = resample_curve(smooth_curve(points_m, _SMOOTHING_M))
    centerline = Centerline(points_m, *_sample_half_widths(rng, len(points_m), width_range_m))
    if centerline.length_m < _MIN_LENGTH_WIDTHS * max_width_m:
        return None
    walls = [
        shapely.polygons(to_points(boundary_m)).simplify(_WALL_TOLERANCE_M, preserve_topology=False)
        for boundary_m in centerline.compute_boundaries()
        if shapely.linearrings(to_points(boundary_m)).is_simple
    ]
    if [wall.geom_type for wall in walls] != ["Polygon", "Polygon"]:
        return None
    inner_wall, outer_wall = sorted(walls, key=shapely.area)
    if not outer_wall.contains_properly(inner_wall):
        return None
    return build_track(
        centerline, *(shapely.get_coordinates(wall.exterior)[:-1] for wall in (outer_wall, inner_wall))
    )


def _sample_outline(rng: np.random.Generator, min_radius_m: float, scale: float) -> Array | None:
    """Return a closed curve with no radius below `min_radius_m`, or None if the region vanishes."""
    import shapely

    size_m = _sample_log_uniform(rng, _SIZE_RANGE_M)
    corner_count = max(_MIN_CORNER_COUNT, round(size_m * rng.uniform(*_CORNER_DENSITY_RANGE_PER_M)))
    corners_m = size_m * to_complex(rng.random((corner_count, 2)) * (1, rng.uniform(*_ASPECT_RANGE)))
    corners_m = _insert_chicanes(rng, _shorten_tour(corners_m))
    outline_m = scale * _round_corners(rng, corners_m) * np.exp(1j * rng.uniform(0, math.tau))
    region = shapely.polygons(to_points(outline_m)).buffer(0)

    (samples_m,) = resample_curve(outline_m, spacing_m=1.0)
    normals = 1j * compute_tangents(samples_m)
    for index in rng.integers(len(samples_m), size=rng.integers(_MAX_HAIRPIN_COUNT + 1)):
        radius_m = min_radius_m * rng.uniform(*_HAIRPIN_RADIUS_SCALE_RANGE)
        angle_rad = rng.uniform(-_HAIRPIN_ANGLE_LIMIT_RAD, _HAIRPIN_ANGLE_LIMIT_RAD)
        direction = rng.choice((-1, 1)) * normals[index] * np.exp(1j * angle_rad)
        length_m = scale * size_m * rng.uniform(*_HAIRPIN_LENGTH_RANGE)
        axis_m = to_points(samples_m[index] + direction * np.array([0, length_m]))
        capsule = shapely.linestrings(axis_m).buffer(radius_m, quad_segs=_ARC_SEGMENT_COUNT)
        is_inlet = shapely.contains_xy(region, *axis_m[1])
        region = region - capsule if is_inlet else region | capsule

    for distance_m in (min_radius_m, -2 * min_radius_m, min_radius_m):
        region = region.buffer(distance_m, quad_segs=_ARC_SEGMENT_COUNT)
        if region.is_empty:
            return None
        region = shapely.polygons(max(shapely.get_parts(region), key=shapely.area).exterior)
    return to_complex(shapely.get_coordinates(region)[:-1])


def _shorten_tour(points_m: Array) -> Array:
    """Reorder the points by 2-opt moves until none shortens the closed tour, which then has no crossing."""
    tour_m = points_m[np.angle(points_m - points_m.mean()).argsort()]
    while True:
        next_m = np.roll(tour_m, -1)
        lengths_m = np.abs(next_m - tour_m)
        new_lengths_m = np.abs(tour_m[:, None] - tour_m) + np.abs(next_m[:, None] - next_m)
        savings_m = np.triu(lengths_m[:, None] + lengths_m - new_lengths_m, 2)
        first, last = divmod(savings_m.argmax(), len(tour_m))
        if savings_m[first, last] < _WALL_TOLERANCE_M:
            return tour_m
        tour_m[first + 1 : last + 1] = tour_m[last:first:-1].copy()


def _insert_chicanes(rng: np.random.Generator, corners_m: Array) -> Array:
    """Insert, in some long edges, a lateral step (two corners) or a step and its return (four corners)."""
    vertices_m = []
    for corner_m, edge_m in zip(corners_m.tolist(), compute_edges(corners_m).tolist(), strict=True):
        vertices_m.append(corner_m)
        ramp_m = rng.uniform(*_CHICANE_RAMP_RANGE_M)
        slack_m = _CHICANE_EDGE_FRACTION * abs(edge_m) - _CHICANE_RAMP_COUNT * ramp_m
        if slack_m < 0 or rng.random() > _CHICANE_PROBABILITY:
            continue
        start_m = (1 - _CHICANE_EDGE_FRACTION) / 2 * abs(edge_m) + rng.uniform(0, slack_m)
        offset_m = 1j * rng.choice((-1, 1)) * rng.uniform(*_CHICANE_OFFSET_RANGE_M)
        chicane_m = [0, ramp_m + offset_m, 2 * ramp_m + offset_m, 3 * ramp_m][: rng.choice((2, 4))]
        vertices_m += [corner_m + (start_m + point_m) * edge_m / abs(edge_m) for point_m in chicane_m]
    return np.array(vertices_m)


def _round_corners(rng: np.random.Generator, corners_m: Array) -> Array:
    """Replace each corner by a conic arc of random radius, reduced where consecutive arcs would overlap."""
    edges_m = compute_edges(corners_m)
    exit_directions = edges_m / np.abs(edges_m)
    entry_directions = np.roll(exit_directions, 1)
    half_turns_rad = np.abs(np.angle(exit_directions / entry_directions)) / 2
    radii_m = _sample_log_uniform(rng, _CORNER_RADIUS_RANGE_M, len(corners_m))
    setbacks_m = radii_m * np.tan(half_turns_rad) + _WALL_TOLERANCE_M
    edge_scales = np.minimum(1, np.abs(edges_m) / (setbacks_m + np.roll(setbacks_m, -1)))
    setbacks_m *= np.minimum(edge_scales, np.roll(edge_scales, 1))

    # A rational quadratic Bézier curve, whose middle control point is the corner.
    corner_weights = np.cos(half_turns_rad) * rng.uniform(*_CORNER_SHARPNESS_RANGE, len(corners_m))
    fractions = np.linspace(0, 1, _CORNER_POINT_COUNT)[:, None]
    entry_weights = (1 - fractions) ** 2
    exit_weights = fractions**2
    total_weights = entry_weights + 2 * fractions * (1 - fractions) * corner_weights + exit_weights
    offsets = (exit_weights * exit_directions - entry_weights * entry_directions) / total_weights
    return (corners_m + setbacks_m * offsets).T.ravel()


def _sample_half_widths(
    rng: np.random.Generator, point_count: int, width_range_m: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Return the left and the right widths: independent smooth noise within half of `width_range_m`."""
    min_width_m, max_width_m = width_range_m
    white_noise = to_complex(rng.standard_normal((point_count, 2)))
    noise = to_points(smooth_curve(white_noise, _sample_log_uniform(rng, _WIDTH_CORRELATION_RANGE_M)))
    fractions = (1 + np.tanh(noise / np.sqrt(np.mean(noise**2)))) / 2
    left_widths_m, right_widths_m = (min_width_m + fractions.T * (max_width_m - min_width_m)) / 2
    return left_widths_m, right_widths_m
