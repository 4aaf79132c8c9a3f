"""The distance raster against Shapely."""

import numpy as np
import pytest
import shapely

from jink.backends.jit import kernel
from jink.tasks.moving.distance_raster import RASTER_FIELDS, build_distance_raster, sample_distance
from jink.worlds.world import World

RADIUS_M = 0.3


@kernel
def fill_samples(nodes, rasters, points_m, samples):
    for index in range(len(points_m)):
        sample = sample_distance(nodes, rasters[0], points_m[index, 0], points_m[index, 1])
        samples[index, 0], samples[index, 1], samples[index, 2] = sample


def sample_world(world, points_m, max_cell_count=2**16):
    nodes, values = build_distance_raster(world, RADIUS_M, max_cell_count)
    samples = np.empty((len(points_m), 3))
    fill_samples(nodes, np.array([(0, *values)], RASTER_FIELDS), np.array(points_m, float), samples)
    return samples


@pytest.mark.parametrize(("max_cell_count", "max_median_error_m"), [(2**16, 0.015), (2**8, 0.2)])
def test_sample_is_a_tight_lower_bound(max_cell_count, max_median_error_m):
    rng = np.random.default_rng(0)
    corner_m = np.array([-3, 50])
    circles = np.column_stack([corner_m + rng.uniform(0, 7, (20, 2)), rng.uniform(0.001, 0.3, 20)])
    walls = np.tile(corner_m, 2) + rng.uniform(0, 7, (4, 4))
    world = World((9, 7), circles, walls=walls, corner_m=tuple(corner_m))
    points_m = corner_m + rng.uniform(0, 7, (5_000, 2))
    segments = shapely.multilinestrings(world.segments.reshape(-1, 2, 2))
    circle_distances_m = np.linalg.norm(points_m[:, None] - circles[:, :2], axis=-1) - circles[:, 2]
    expected_m = np.minimum(
        shapely.distance(segments, shapely.points(points_m)), circle_distances_m.min(axis=1)
    )
    errors_m = expected_m.clip(min=0) - sample_world(world, points_m, max_cell_count)[:, 0]
    assert errors_m.min() > -1e-5
    assert np.median(errors_m[(expected_m > RADIUS_M) & (expected_m < 1)]) < max_median_error_m


def test_gradient_points_away_from_a_wall_and_an_open_world_has_a_border():
    world = World((9, 9), walls=np.array([[0, 0, 9, 9.0]]), walled=False)
    samples = sample_world(world, [(4, 4.5), (8, 1), (10.4, 1), (99, 1), (-99, 1)])
    assert np.arctan2(samples[0, 2], samples[0, 1]) == pytest.approx(0.75 * np.pi, abs=0.05)
    assert samples[1, 0] > 1
    assert samples[2:, 0].max() < 0.11
