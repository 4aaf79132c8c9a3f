import heapq
import itertools
import math

import numpy as np
import pytest
import shapely

import jink
from jink.routes import costmap as costmap_module
from jink.routes import graph as graph_module
from jink.routes.costmap import Costmap
from jink.routes.planner import InvalidStartError, Planner, UnreachableGoalError
from jink.vehicles.car.config import PRESETS
from jink.worlds.occupancy import OCCUPIED, UNKNOWN, UNMAPPED
from tests.routes.maps import (
    BURGER,
    DIVIDING_WALL,
    LOWER_DOOR,
    UPPER_DOOR,
    make_line,
    make_map,
    make_outline,
    make_random_map,
    write_map,
)

TOLERANCE_M = 0.2


def run_dijkstra(costs, start):
    """Return the cost, in cells, from `start` to each reachable cell of the 8-connected raster `costs`."""
    totals = {}
    queue = [(0.0, start)]
    while queue:
        total, (row, column) = heapq.heappop(queue)
        if (row, column) in totals:
            continue
        totals[row, column] = total
        for next_row, next_column in itertools.product(
            range(row - 1, row + 2), range(column - 1, column + 2)
        ):
            cost = costs[next_row][next_column]
            if cost + costs[row][next_column] + costs[next_row][column] < math.inf:
                length = math.hypot(next_row - row, next_column - column)
                if (next_row, next_column) not in totals:
                    step_cost = length * (cost + costs[row][column]) / 2
                    heapq.heappush(queue, (total + step_cost, (next_row, next_column)))
    return totals


def integrate_cost(costmap, path_m):
    line = make_line(path_m)
    points_m = shapely.get_coordinates(line.interpolate(np.linspace(0, line.length, 1_000))) @ [1, 1j]
    return line.length * costmap.get_costs(points_m).mean()


@pytest.mark.parametrize("origin", [(0, 0, 0), (3, -7, 2.5)])
def test_clearance_is_the_distance_to_the_outline(origin):
    occupancy = make_random_map(0, size_m=(3, 2), box_count=4, origin=origin)
    costmap = Costmap.from_occupancy(occupancy, BURGER)
    centers_m = costmap.get_cell_centers(*np.nonzero(costmap.squared_distances))
    expected_m = shapely.distance(shapely.points(centers_m.real, centers_m.imag), make_outline(occupancy))
    limit_m = costmap.inflation_radius_m
    np.testing.assert_allclose(
        costmap.get_clearances(centers_m).clip(max=limit_m), expected_m.clip(max=limit_m)
    )


@pytest.mark.parametrize("seed", range(4))
def test_reachability_and_cost_match_dijkstra_on_every_cell(seed):
    occupancy = make_random_map(seed, origin=(1, 2, seed))
    planner = Planner(occupancy, BURGER, goal_tolerance_m=0.01)
    costmap = planner.costmap
    costs = costmap.cost_table[costmap.squared_distances]
    rng = np.random.default_rng(seed)
    start = tuple(rng.choice(np.argwhere(costs < 3)).tolist())
    totals = run_dijkstra(costs.tolist(), start)
    start_m = complex(costmap.get_cell_centers(*start))
    for goal in map(tuple, rng.choice(np.argwhere(costs < np.inf), 25).tolist()):
        goal_m = complex(costmap.get_cell_centers(*goal))
        if goal not in totals:
            with pytest.raises(UnreachableGoalError):
                planner.plan_path(start_m, goal_m)
            continue
        path_m = planner.plan_path(start_m, goal_m)
        assert (path_m[0], path_m[-1]) == (start_m, goal_m)
        assert make_line(path_m).distance(make_outline(occupancy)) > BURGER.radius_m - costmap.cell_m / 2
        if costs[goal] < 5:  # beside a wall, the cost of one cell exceeds the tolerance
            expected_cost = totals[goal] * costmap.cell_m
            assert integrate_cost(costmap, path_m) == pytest.approx(expected_cost, rel=0.15, abs=0.2)


def test_a_path_in_open_space_is_straight():
    path_m = Planner(make_map(), BURGER, TOLERANCE_M).plan_path(1 + 1j, 7 + 3.3j)
    assert path_m.tolist() == [1 + 1j, 7 + 3.3j]


@pytest.mark.parametrize(("vehicle", "expected_y_m"), [("turtlebot3", 1.0), ("jackal", 5.0)])
def test_the_footprint_selects_the_door(vehicle, expected_y_m):
    narrow_door = [(3.9, 0.5, 4.1, 0.8), (3.9, 1.2, 4.1, 1.5)]
    planner = Planner(make_map(DIVIDING_WALL + narrow_door), PRESETS[vehicle], TOLERANCE_M)
    crossing = make_line(planner.plan_path(2 + 1j, 6 + 1j)).intersection(make_line(np.array([4, 4 + 6j])))
    assert crossing.y == pytest.approx(expected_y_m, abs=0.25)


@pytest.mark.parametrize("resolution_m", [0.01, 0.05, 0.25])
def test_a_diagonal_wall_of_one_cell_is_impassable(resolution_m):
    occupancy = make_map(size_m=(4, 4), resolution_m=resolution_m)
    np.fill_diagonal(occupancy.cells, OCCUPIED)
    planner = Planner(occupancy, BURGER, TOLERANCE_M)
    assert len(planner.plan_path(3 + 1j, 3.4 + 2j)) >= 2
    with pytest.raises(UnreachableGoalError, match=r"from \(3, 1\) to the goal at \(1, 3\)"):
        planner.plan_path(3 + 1j, 1 + 3j)


@pytest.mark.parametrize("kind", [UNKNOWN, UNMAPPED])
def test_unknown_space_is_impassable(kind):
    occupancy = make_map()
    occupancy.cells[:, 80] = kind
    with pytest.raises(UnreachableGoalError):
        Planner(occupancy, BURGER, TOLERANCE_M).plan_path(1 + 1j, 7 + 1j)


def test_endpoints_may_be_near_but_not_far_from_free_space():
    planner = Planner(make_map([(3, 2, 5, 4)]), BURGER, TOLERANCE_M)
    assert planner.plan_path(3.05 + 3j, 5.01 + 3j)[-1] == 5.01 + 3j
    for point_m in (4 + 3j, -50 + 3j, 1e8j):
        with pytest.raises(InvalidStartError):
            planner.plan_path(point_m, 1 + 1j)
        with pytest.raises(UnreachableGoalError):
            planner.plan_path(1 + 1j, point_m)


def test_added_obstacles_equal_a_map_that_has_them():
    planner = Planner(make_map(DIVIDING_WALL), BURGER, TOLERANCE_M)
    closed_planner = Planner(make_map([*DIVIDING_WALL, LOWER_DOOR]), BURGER, TOLERANCE_M)
    door_m = (np.arange(3.925, 4.1, 0.05)[:, None] + 1j * np.arange(0.525, 1.5, 0.05)).ravel()
    np.testing.assert_allclose(
        planner.plan_path(2 + 1j, 6 + 1j, door_m), closed_planner.plan_path(2 + 1j, 6 + 1j)
    )
    assert planner.plan_path(2 + 1j, 6 + 1j).imag.max() < 1.5


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (costmap_module, "MAX_CELL_COUNT", "limit of 100: crop"),
        (graph_module, "MAX_NODE_COUNT", "over 100 nodes"),
    ],
)
def test_a_map_over_a_limit_is_rejected(module, limit, message, monkeypatch):
    monkeypatch.setattr(module, limit, 100)
    with pytest.raises(jink.JinkError, match=message):
        Planner(make_map(), BURGER, TOLERANCE_M).plan_path(1 + 1j, 2 + 2j)


def test_a_map_in_which_the_car_fits_nowhere_has_no_start():
    with pytest.raises(InvalidStartError):
        Planner(make_map(size_m=(0.2, 0.2)), BURGER, TOLERANCE_M).plan_path(0.1 + 0.1j, 0.1 + 0.1j)


def test_plan_path_reads_a_map_file():
    path_m = jink.plan_path(
        write_map("open", make_map([*DIVIDING_WALL, LOWER_DOOR])), (2, 1), np.array([6, 1])
    )
    assert (path_m[[0, -1]].tolist(), path_m[:, 1].max() > 4.6) == ([[2, 1], [6, 1]], True)
    with pytest.raises(jink.JinkError, match="no path through the map's free space"):
        jink.plan_path(
            write_map("closed", make_map([*DIVIDING_WALL, LOWER_DOOR, UPPER_DOOR])), (2, 1), (6, 1)
        )
