"""The planar primitives match independent references under NumPy and under JAX, without warnings."""

import jax
import numpy as np
import pytest
import shapely

from jink.geometry.arcs import compute_arc_point_distance, compute_arc_segment_distance, make_arc
from jink.geometry.bearings import (
    BEARING_TOLERANCE_RAD,
    approximate_bearing,
    compute_circle_bearings,
    compute_segment_bearings,
)
from jink.geometry.distances import compute_squared_segment_distance
from jink.geometry.intersection import intersect_circle, intersect_segment
from jink.geometry.inverse_ranges import (
    compute_inverse_power,
    compute_line_coefficients,
    hit_circle,
    hit_segment,
)
from tests import references

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SAMPLE_COUNT = 500
MAX_RANGE_M = 6.0
ARC_LENGTH_M = 3.0
TURNS_RAD = [0.0, 1e-5, 0.2, -1.5, 3.0]

_rng = np.random.default_rng(0)
AX, AY, BX, BY = _rng.uniform(-5, 5, (4, SAMPLE_COUNT)).astype(np.float32)
RADII = _rng.uniform(0.2, 3, SAMPLE_COUNT).astype(np.float32)
ANGLES_RAD = _rng.uniform(-np.pi, np.pi, SAMPLE_COUNT).astype(np.float32)
DIRECTIONS = (np.cos(ANGLES_RAD), np.sin(ANGLES_RAD))
ORIGIN = shapely.Point(0, 0)
POINTS = shapely.points(AX, AY)
SEGMENTS = shapely.linestrings(np.column_stack([AX, AY, BX, BY]).reshape(-1, 2, 2))


@pytest.fixture(params=["numpy", "jax"])
def evaluate(request):
    """Return a function that runs an equation on one backend, and checks that the result is float32."""

    def evaluate_equation(equation, *arguments):
        result = np.asarray((jax.jit(equation) if request.param == "jax" else equation)(*arguments))
        assert result.dtype == np.float32
        return result

    return evaluate_equation


def compute_expected_ranges(shapes):
    """Return the range to each of `shapes` along the ray with the same index."""
    ends_m = MAX_RANGE_M * np.column_stack(DIRECTIONS)
    rays = shapely.linestrings(np.stack([np.zeros_like(ends_m), ends_m], axis=1))
    ranges_m = np.nan_to_num(shapely.distance(ORIGIN, shapely.intersection(rays, shapes)), nan=MAX_RANGE_M)
    assert 0.1 < np.mean(ranges_m < MAX_RANGE_M) < 0.9
    return ranges_m


def make_reference_arc(turn_rad):
    return shapely.LineString(references.integrate_arc(0, 0, 0, ARC_LENGTH_M, turn_rad))


def test_circle_intersection_matches_shapely(evaluate):
    expected_m = compute_expected_ranges(shapely.buffer(POINTS, RADII, quad_segs=512))
    ranges_m = evaluate(intersect_circle, *DIRECTIONS, MAX_RANGE_M, AX, AY, RADII)
    np.testing.assert_allclose(ranges_m, expected_m, atol=1e-3)


def test_segment_intersection_matches_shapely(evaluate):
    ranges_m = evaluate(intersect_segment, *DIRECTIONS, MAX_RANGE_M, AX, AY, BX, BY)
    np.testing.assert_allclose(ranges_m, compute_expected_ranges(SEGMENTS), atol=1e-4)


def test_parallel_and_collinear_rays_miss_segment(evaluate):
    y_m = np.array([0, 1], np.float32)
    ranges_m = evaluate(intersect_segment, 1.0, 0.0, MAX_RANGE_M, 1.0, y_m, 2.0, y_m)
    np.testing.assert_array_equal(ranges_m, [MAX_RANGE_M, MAX_RANGE_M])


def test_point_segment_distance_matches_shapely(evaluate):
    distances_m2 = evaluate(compute_squared_segment_distance, AX, AY, BX, BY)
    np.testing.assert_allclose(np.sqrt(distances_m2), shapely.distance(ORIGIN, SEGMENTS), atol=1e-5)


def test_segment_of_zero_length_is_treated_as_point(evaluate):
    np.testing.assert_allclose(
        evaluate(compute_squared_segment_distance, AX, AY, AX, AY), AX**2 + AY**2, rtol=1e-6
    )


@pytest.mark.parametrize("turn_rad", TURNS_RAD)
def test_arc_point_distance_matches_polyline(evaluate, turn_rad):
    distances_m = evaluate(compute_arc_point_distance, make_arc(ARC_LENGTH_M, turn_rad), AX, AY)
    np.testing.assert_allclose(distances_m, shapely.distance(make_reference_arc(turn_rad), POINTS), atol=1e-4)


@pytest.mark.parametrize("turn_rad", TURNS_RAD)
def test_arc_segment_distance_matches_polyline(evaluate, turn_rad):
    expected_m = shapely.distance(make_reference_arc(turn_rad), SEGMENTS)
    distances_m = evaluate(compute_arc_segment_distance, make_arc(ARC_LENGTH_M, turn_rad), AX, AY, BX, BY)
    np.testing.assert_allclose(distances_m, expected_m, atol=1e-4)


def test_approximate_bearing_matches_arctan2(evaluate):
    np.testing.assert_allclose(
        evaluate(approximate_bearing, AX, AY), np.arctan2(AY, AX), atol=0.7 * BEARING_TOLERANCE_RAD
    )


def assert_interval_contains_points(start_rad, width_rad, x_m, y_m):
    offsets_rad = (np.arctan2(y_m, x_m) - start_rad + BEARING_TOLERANCE_RAD) % (2 * np.pi)
    assert (offsets_rad <= width_rad + 2 * BEARING_TOLERANCE_RAD).all()


def test_circle_bearings_contain_circle(evaluate):
    start_rad, width_rad = evaluate(compute_circle_bearings, AX, AY, RADII)
    angles_rad = np.linspace(0, 2 * np.pi, 100)[:, None]
    x_m = AX + RADII * np.cos(angles_rad)
    y_m = AY + RADII * np.sin(angles_rad)
    assert_interval_contains_points(start_rad, width_rad, x_m, y_m)
    assert (width_rad[np.hypot(AX, AY) > 2 * RADII] < 2 * np.tan(np.pi / 6)).all()


def orient_clockwise():
    """Return the endpoints of the sample segments, ordered so that b is clockwise from a."""
    return np.where(AX * BY < AY * BX, [AX, AY, BX, BY], [BX, BY, AX, AY])


def test_segment_bearings_contain_segment(evaluate):
    ax, ay, bx, by = orient_clockwise()
    start_rad, width_rad = evaluate(compute_segment_bearings, ax, ay, bx, by)
    assert_interval_contains_points(start_rad, width_rad, np.linspace(ax, bx), np.linspace(ay, by))
    expected_rad = np.angle((ax + 1j * ay) / (bx + 1j * by))
    np.testing.assert_allclose(width_rad[expected_rad < 0.3], expected_rad[expected_rad < 0.3], rtol=0.04)


def test_inverse_ranges_match_ranges():
    no_hits = np.zeros(SAMPLE_COUNT, np.float32)
    ax, ay, bx, by = orient_clockwise()
    p, q, is_clockwise = compute_line_coefficients(ax, ay, bx, by)
    assert is_clockwise.all()
    for inverse_ranges, expected_m in [
        (
            hit_segment(*DIRECTIONS, no_hits, (ax, ay, bx, by, p, q)),
            intersect_segment(*DIRECTIONS, no_hits + np.inf, AX, AY, BX, BY),
        ),
        (
            hit_circle(*DIRECTIONS, no_hits, (AX, AY, RADII, compute_inverse_power(AX, AY, RADII))),
            intersect_circle(*DIRECTIONS, no_hits + np.inf, AX, AY, RADII),
        ),
    ]:
        with np.errstate(divide="ignore"):
            np.testing.assert_allclose(1 / inverse_ranges, expected_m, atol=1e-4)
