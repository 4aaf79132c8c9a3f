import numpy as np
import pytest
import shapely

from jink.tasks import make_task
from jink.tasks.task import Split
from jink.worlds.distance_field import compute_distance_field
from jink.worlds.free_space import find_region
from jink.worlds.laps import find_lap
from jink.worlds.world import World


@pytest.mark.parametrize("world", ["clutter", "rooms", "corridors", "tracks"])
@pytest.mark.parametrize("vehicle", ["jackal", "f1tenth"])
def test_every_goal_is_reachable_from_its_start(world, vehicle):
    task = make_task("navigate", {"world": world, "vehicle": vehicle})
    car = task.vehicle
    env = task.make_eval_env(Split.TEST, 0, range(6))
    env.reset()
    for index, state in enumerate(map(task.state_spec.unpack, env.get_true_state())):
        sampled_world = env.get_world(index)
        solids = [
            *map(shapely.Polygon, sampled_world.polygons),
            *shapely.linestrings(sampled_world.lines.reshape(-1, 2, 2)),
        ]
        centers_m, radii_m = np.hsplit(sampled_world.circles, [2])
        inflated_circles = shapely.buffer(shapely.points(centers_m), radii_m.ravel() + car.bounding_radius_m)
        inflated_obstacles = shapely.union_all(
            [*shapely.buffer(solids, car.bounding_radius_m), *inflated_circles]
        )
        free_space = shapely.box(0, 0, *sampled_world.size_m) - inflated_obstacles
        body_center_m = state["position_m"] + car.center_offset_m * state["heading"]
        endpoints = shapely.MultiPoint([body_center_m, state["goal_m"]])
        assert any(part.contains(endpoints) for part in shapely.get_parts(free_space))
        goal_distance_m = np.linalg.norm(state["goal_m"] - state["position_m"])
        assert task.goal_tolerance_m < goal_distance_m <= task.max_goal_distance_m


def test_door_narrower_than_body_separates_regions():
    world = World((10.0, 4.0), walls=np.array([[3, 0, 3, 1.7], [3, 2.3, 3, 4.0]]))
    for radius_m, leftmost_m in [(0.25, 0.25), (0.31, 3.3)]:
        region = find_region(world, radius_m)
        assert region.get_cell_centers_m(*np.nonzero(region.cells))[:, 0].min() == pytest.approx(
            leftmost_m, abs=0.2
        )


def test_interior_of_solid_is_not_region():
    region = find_region(
        World((10.0, 10.0), polygons=(np.array([[1, 0], [10, 0], [10, 10], [1, 10.0]]),)), 0.2
    )
    assert region.get_cell_centers_m(*np.nonzero(region.cells))[:, 0].max() < 1


def test_distance_field_matches_shortest_path_around_wall():
    costs = np.ones((201, 201))
    costs[:150, 100] = np.inf
    sources = np.zeros((201, 201), bool)
    sources[0, 0] = True
    distances = compute_distance_field(sources, costs)
    assert distances[120, 50] == pytest.approx(130, rel=0.02)
    assert distances[0, 200] == pytest.approx(2 * np.hypot(100, 150), rel=0.02)


def solve_eikonal_by_jacobi_iteration(sources, costs):
    distances = np.where(sources, 0, np.inf)
    for _ in range(costs.size):
        padded = np.pad(distances, 1, constant_values=np.inf)
        horizontal = np.minimum(padded[1:-1, :-2], padded[1:-1, 2:])
        vertical = np.minimum(padded[:-2, 1:-1], padded[2:, 1:-1])
        with np.errstate(invalid="ignore"):
            oblique = (horizontal + vertical + np.sqrt(2 * costs**2 - (horizontal - vertical) ** 2)) / 2
            is_oblique = np.abs(horizontal - vertical) < costs
        updates = np.where(is_oblique, oblique, np.minimum(horizontal, vertical) + costs)
        if not (updates < distances - 1e-9).any():
            break
        distances = np.minimum(distances, updates)
    return distances


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (16, 17), (70, 9), (33, 50)])
def test_distance_field_matches_jacobi_iteration(shape):
    rng = np.random.default_rng(0)
    costs = np.where(rng.random(shape) < 0.25, np.inf, rng.uniform(1, 3, shape))
    sources = np.zeros(shape, bool)
    sources[shape[0] // 2, shape[1] // 3] = True
    expected = solve_eikonal_by_jacobi_iteration(sources, costs)
    np.testing.assert_allclose(compute_distance_field(sources, costs), expected, rtol=0.02)


def test_lap_length_matches_inflated_infield_perimeter():
    lap = find_lap(find_region(World((16.0, 16.0), np.array([[8, 8, 5.0]])), 0.3))
    assert lap.length_m == pytest.approx(2 * np.pi * 5.3, rel=0.055)
    assert find_lap(find_region(World((16.0, 16.0), np.array([[8, 8, 0.2]])), 0.3)) is None
