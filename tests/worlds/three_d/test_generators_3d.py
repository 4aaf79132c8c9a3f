"""The generators of 3D worlds."""

import hashlib

import numpy as np
import pytest
from scipy import ndimage, stats

from jink.core.errors import JinkError
from jink.geometry.solids import BOX, CYLINDER, SOLID_SPEC, compute_aligned_bounds
from jink.worlds.three_d.distances import compute_distance_grid
from jink.worlds.three_d.registry import NAMED_WORLDS_3D, apply_world_overrides_3d, find_source_3d

RADIUS_M = 0.27
VOXEL_M = 0.1


def generate_worlds(specification, count):
    source = find_source_3d(specification)
    return [source.generate_world(np.random.default_rng(seed)) for seed in range(count)]


def assert_uniform(values, low, high):
    assert low <= np.min(values) <= np.max(values) <= high
    assert stats.kstest(np.ravel(values), "uniform", (low, high - low)).pvalue > 1e-3


def is_goal_reachable(world):
    low_m = np.add(world.low_m, VOXEL_M / 2)
    shape = tuple((np.subtract(world.high_m, world.low_m) / VOXEL_M).astype(int))
    labels, _ = ndimage.label(compute_distance_grid(world, low_m, VOXEL_M, shape, 0.3) > RADIUS_M)
    start, goal = (
        tuple(((point_m - low_m) / VOXEL_M).round().astype(int))
        for point_m in (world.start_m, *world.waypoints_m)
    )
    assert labels[start]
    assert labels[goal]
    return labels[start] == labels[goal]


def test_hall_has_the_distribution_of_the_benchmark():
    worlds = generate_worlds("hall", 300)
    assert {(world.low_m, world.high_m) for world in worlds} == {((0, -6, 0), (30, 6, 4))}
    assert {(world.start_m, world.start_spread_m) for world in worlds} == {((1.5, 0, 2), (0, 4, 0))}
    goal_x_m, goal_y_m, goal_z_m = np.concatenate([world.waypoints_m for world in worlds]).T
    assert set(goal_x_m) == {28.5}
    assert_uniform(goal_y_m, -4, 4)
    assert_uniform(goal_z_m, 1, 3)

    solids = np.array([world.solids for world in worlds])
    assert solids[0, :, SOLID_SPEC.get_index("kind")].tolist() == 27 * [CYLINDER] + 17 * [BOX]
    lows_m, highs_m = np.reshape(compute_aligned_bounds(np.concatenate(solids)), (2, len(worlds), -1, 3))
    centers_m = (lows_m + highs_m) / 2
    sizes_m = (highs_m - lows_m).round(9)
    x_m = centers_m[:, :36, 0]
    assert ((abs(x_m - 6) <= 2) | (abs(x_m - 15) <= 3) | (abs(x_m - 24) <= 2)).all()
    assert_uniform(x_m - 4 * (x_m > 10) - 4 * (x_m > 20), 4, 18)
    assert_uniform(centers_m[:, :36, 1], -6, 6)
    assert (lows_m[:, :18, 2] == 0).all()
    assert (highs_m[:, :18, 2] == 4).all()
    assert_uniform(sizes_m[:, :18, 0] / 2, 0.1, 0.4)
    assert (sizes_m[:, 18:27, ::2] == 0.2).all()
    assert_uniform(sizes_m[:, 18:27, 1], 2, 6)
    assert_uniform(centers_m[:, 18:27, 2], 0.5, 3.5)
    assert_uniform(sizes_m[:, 27:36], 0.5, 1.5)
    assert_uniform(centers_m[:, 27:36, 2], 0, 4)

    np.testing.assert_allclose(centers_m[:, 36:, 0], [4 * [10] + 4 * [20]] * len(worlds))
    np.testing.assert_allclose(sizes_m[:, 36:].prod(axis=2).sum(axis=1), 2 * 0.2 * (12 * 4 - 1.6**2))
    sills = np.s_[:, [38, 42]]
    assert (sizes_m[sills][..., 1] == 1.6).all()
    assert_uniform(centers_m[sills][..., 1], -4.5, 4.5)
    assert_uniform(highs_m[sills][..., 2] + 0.8, 1, 3)


def test_door_is_one_by_two_meters_and_starts_at_the_floor():
    (world,) = generate_worlds("door", 1)
    lows_m, highs_m = compute_aligned_bounds(world.solids)
    assert len(world.solids) == 3
    assert lows_m[1, 1] - highs_m[0, 1] == pytest.approx(1)
    assert lows_m[2, 2] == pytest.approx(2)


@pytest.mark.parametrize("name", NAMED_WORLDS_3D)
def test_goal_is_reachable_unless_the_hall_is_sealed(name):
    source = apply_world_overrides_3d(name, {"sealed": 0} if name == "random-halls" else {})
    assert {is_goal_reachable(world) for world in generate_worlds(source, 3)} == {name != "sealed-hall"}


def test_named_worlds_are_pinned():
    digest = hashlib.sha256()
    for name in NAMED_WORLDS_3D:
        for world in generate_worlds(name, 2):
            values = np.concatenate([world.solids.ravel(), world.high_m, world.start_m, *world.waypoints_m])
            digest.update((values.round(4) + 0.0).tobytes())
    assert digest.hexdigest()[:16] == "69358f12cc17f7ed"


def test_mixture_follows_its_weights():
    mixture = {"generator": "mixture", "worlds": ["empty-room", "door", "hall"], "weights": [3, 1, 0]}
    solid_counts = [len(world.solids) for world in generate_worlds(mixture, 200)]
    assert set(solid_counts) == {0, 3}
    assert solid_counts.count(0) == pytest.approx(150, abs=20)
    source = find_source_3d(mixture)
    assert find_source_3d(source.to_dict()) == source


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("hall", {"opening_m": "2,5"}, "opening_m=2,5 does not fit"),
        ("hall", {"cross_walls": 20}, "leaves no space for obstacles"),
        ("hall", {"box_side_m": "2,1"}, "box_side_m: 2,1 must give the minimum first"),
        ("empty-room", {"sealed": 1}, "requires cross_walls"),
        ("forest", {"length_m": 500, "width_m": 500}, "the limit is 20,000"),
        ("forest", {"pillars": 3}, "the forest world has no setting pillars"),
        ("hal", {}, "did you mean 'hall'"),
    ],
)
def test_invalid_settings_are_refused_by_name(name, overrides, message):
    with pytest.raises(JinkError, match=message):
        apply_world_overrides_3d(name, overrides)
