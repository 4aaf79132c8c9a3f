import hashlib

import numpy as np
import pytest
import shapely
from scipy import stats

from jink.geometry import shapes
from jink.worlds.generators.obstacles import Maze, RandomObstacles
from jink.worlds.registry import NAMED_WORLDS

FINGERPRINTS = {
    "empty": "3cef0b7da9d8",
    "classic": "fb0ba2a20642",
    "dense": "8dd4c91f25b4",
    "convex": "ef237f2f9cde",
    "concave": "b3af49f655c9",
    "maze": "636303c543c9",
    "mixed": "834d33d5a915",
    "small": "475a4d0d3baf",
    "clutter": "d54dd5e16715",
    "rooms": "365ed547a7ba",
    "corridors": "a108410a40c9",
    "tracks": "b8f77528a141",
    "circuits": "37125027380e",
}


def compute_fingerprint(source):
    worlds = [source.generate_world(np.random.default_rng([3, 0, index])) for index in range(3)]
    coordinates = np.concatenate(
        [part.ravel() for world in worlds for part in (world.circles, world.segments)]
    )
    return hashlib.sha256(np.round(coordinates * 1e3).astype("<i8").tobytes()).hexdigest()[:12]


def test_named_worlds_never_change():
    assert {name: compute_fingerprint(source) for name, source in NAMED_WORLDS.items()} == FINGERPRINTS


def test_classic_field_has_45_circles_uniform_over_inner_square():
    worlds = [NAMED_WORLDS["classic"].generate_world(np.random.default_rng(seed)) for seed in range(100)]
    circles = np.array([world.circles for world in worlds])
    assert circles.shape == (100, 45, 3)
    assert (circles[..., 2] == 1.75).all()
    assert stats.kstest(circles[..., :2].ravel(), stats.uniform(7.5, 85).cdf).pvalue > 0.01
    assert worlds[0].size_m == (100, 100)


@pytest.mark.parametrize(("convex", "concave"), [(1, 0), (0, 1), (0.3, 0.4)])
def test_every_shape_mix_covers_same_area(convex, concave):
    world = RandomObstacles(convex=convex, concave=concave).generate_world(np.random.default_rng(0))
    area = shapely.area([shapely.Polygon(polygon) for polygon in world.polygons]).sum()
    assert area + len(world.circles) * np.pi * 1.75**2 == pytest.approx(45 * np.pi * 1.75**2)
    assert len(world.circles) == 45 - round(45 * (convex + concave))


def test_density_is_independent_of_world_size():
    assert RandomObstacles(size_m=15 + 2 * 85, density=1.5).obstacle_count == 4 * 45 * 1.5


@pytest.mark.parametrize("name", shapes.SHAPES)
def test_shapes_are_valid_counter_clockwise_and_classified_by_convexity(name):
    parts = [shapely.Polygon(polygon) for polygon in shapes.SHAPES[name]]
    shape = shapely.MultiPolygon(parts)
    assert shape.is_valid
    assert all(part.exterior.is_ccw for part in parts)
    assert (shape.convex_hull.area - shape.area < 1e-9) == (name in shapes.CONVEX)


@pytest.mark.parametrize("seed", range(5))
def test_perfect_maze_is_one_region_without_loops(seed):
    world = Maze(loops=0).generate_world(np.random.default_rng(seed))
    walls = shapely.union_all(shapely.buffer(shapely.linestrings(world.segments.reshape(-1, 2, 2)), 0.1))
    free = shapely.box(0, 0, 100, 100).difference(walls)
    assert free.geom_type == "Polygon"
    assert not free.interiors
