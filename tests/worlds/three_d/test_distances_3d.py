"""Distances in 3D worlds, against closed forms for each kind of solid."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jink.geometry.solids import compute_axes
from jink.worlds.three_d.distances import compute_distance_grid, compute_obstacle_distances
from jink.worlds.three_d.index import build_solid_index
from jink.worlds.three_d.registry import NAMED_WORLDS_3D
from tests.references_3d import compute_reference_distances


@pytest.fixture(scope="module")
def worlds():
    rng = np.random.default_rng(0)
    sources = [*NAMED_WORLDS_3D.values(), NAMED_WORLDS_3D["forest"].replace(trees_per_m2=0.25)]
    return [source.generate_world(rng) for source in sources]


def test_axes_are_rotations_about_fixed_x_y_and_z():
    angles_rad = np.random.default_rng(0).uniform(-3, 3, (20, 3))
    expected = Rotation.from_euler("xyz", angles_rad).as_matrix()
    np.testing.assert_allclose(compute_axes(*angles_rad.T).mT, expected, atol=1e-12)


def test_indexed_distances_match_brute_force(worlds):
    index = build_solid_index(worlds)
    rng = np.random.default_rng(1)
    for world_index, world in enumerate(worlds):
        points_m = rng.uniform(np.subtract(world.low_m, 0.1), world.high_m, (500, 3))
        distances_m = compute_obstacle_distances(index, world_index, points_m)
        np.testing.assert_allclose(distances_m, compute_reference_distances(world, points_m), atol=1e-5)


def test_distance_grid_matches_brute_force_up_to_its_limit(worlds):
    shape = (14, 9, 17)
    for world in worlds:
        first_center_m = np.add(world.low_m, (5.1, 1.2, -0.1))
        points_m = first_center_m + 0.3 * np.indices(shape).reshape(3, -1).T
        expected_m = compute_reference_distances(world, points_m).clip(max=0.8).reshape(shape)
        np.testing.assert_allclose(
            compute_distance_grid(world, first_center_m, 0.3, shape, 0.8), expected_m, atol=1e-5
        )
