"""The follower with an ideal policy, which moves a point straight toward the local goal."""

from concurrent.futures import Future
from functools import partial

import numpy as np
import pytest
import shapely

from jink.routes.follower import RouteFollower, RouteStatus
from jink.routes.planner import Planner
from tests.routes.maps import (
    BURGER,
    DIVIDING_WALL,
    LOWER_DOOR,
    UPPER_DOOR,
    cast_scan,
    make_line,
    make_map,
    make_outline,
)

TOLERANCE_M = 0.2
STEP_S = 0.5
STEP_M = BURGER.speed_m_s * STEP_S
HEADING = np.exp(0.7j)
OFFICE = make_map(DIVIDING_WALL)


class Robot:
    def __init__(self, position_m, occupancy=None):
        planner = occupancy and Planner(occupancy, BURGER, TOLERANCE_M)
        self.follower = RouteFollower(BURGER, TOLERANCE_M, 1, planner)
        self.positions_m = [position_m]
        self.plan_count = 0
        self.new_goal_count = 0

    def step(self, world):
        position_m = self.positions_m[-1]
        ranges_m = cast_scan(world, position_m, HEADING)[None]
        time_s = STEP_S * len(self.positions_m)
        guidance = self.follower.update_routes(np.array([position_m]), np.array([HEADING]), ranges_m, time_s)
        self.follower.run_pending_plans(0)
        self.plan_count += len(guidance.new_paths_m)
        self.new_goal_count += guidance.has_new_goal[0]
        status = RouteStatus(guidance.statuses[0])
        step_m = STEP_M * HEADING * np.sign(guidance.goals_m[0]) * (status is RouteStatus.FOLLOWING)
        self.positions_m.append(position_m + step_m)
        return status

    def drive_route(self, world, max_step_count=400):
        """Step until the robot stops, and return the status."""
        for _ in range(max_step_count):
            if (status := self.step(world)) is not RouteStatus.FOLLOWING:
                break
        return status

    def compute_clearance(self, world):
        return make_line(np.array(self.positions_m)).distance(make_outline(world))


def start_robot(waypoints_m, position_m=1 + 1j, occupancy=OFFICE):
    robot = Robot(position_m, occupancy)
    robot.follower.set_waypoints(0, np.array(waypoints_m))
    return robot


def test_the_local_goal_leads_around_a_thin_wall():
    world = make_map([(4, 0, 4.05, 4)])
    robot = start_robot([4.5 + 1j], 3.5 + 1j, world)
    assert robot.drive_route(world) is RouteStatus.ARRIVED
    assert (robot.plan_count, robot.compute_clearance(world) > 2 * BURGER.radius_m) == (1, True)


@pytest.mark.parametrize("occupancy", [OFFICE, None])
def test_waypoints_are_visited_in_order_and_may_end_at_the_start(occupancy):
    waypoints_m = [3 + 1j, 3 + 3j, 1 + 1j]
    robot = start_robot(waypoints_m, occupancy=occupancy)
    assert robot.drive_route(OFFICE) is RouteStatus.ARRIVED
    is_near = np.abs(np.subtract.outer(waypoints_m, robot.positions_m)) <= TOLERANCE_M
    assert 0 < is_near[0].argmax() < is_near[1].argmax()
    assert (is_near[1].any(), is_near[2, -1], robot.new_goal_count) == (True, True, 3)


def test_the_local_goal_comes_nearer_between_resets_and_stays_within_the_trained_range():
    follower = RouteFollower(BURGER, TOLERANCE_M, 1, Planner(make_map(size_m=(20, 2)), BURGER, TOLERANCE_M))
    follower.set_waypoints(0, np.array([19 + 1j]))
    ranges_m = np.full((1, BURGER.beams), np.inf)
    steps = [
        follower.update_routes(np.array([x_m + 1j]), np.array([1j]), ranges_m, x_m)
        for x_m in np.arange(1, 18.6, 0.25)
    ]
    distances_m = np.array([(1j * step.goals_m[0]).real for step in steps])  # the goal is to the right
    is_new = np.array([step.has_new_goal[0] for step in steps])
    np.testing.assert_allclose(np.diff(distances_m)[~is_new[1:]], -0.25, atol=0.01)
    assert (distances_m.max(), distances_m[-1], is_new.sum()) == pytest.approx((5, 0.5, 5), abs=0.01)


def test_a_closed_door_causes_a_detour():
    world = make_map([*DIVIDING_WALL, LOWER_DOOR])
    robot = start_robot([7 + 1j])
    assert robot.drive_route(world) is RouteStatus.ARRIVED
    assert (robot.compute_clearance(world) > BURGER.radius_m, robot.plan_count <= 4) == (True, True)


def test_the_robot_stops_when_all_doors_are_closed_and_resumes_when_one_opens():
    world = make_map([*DIVIDING_WALL, LOWER_DOOR, UPPER_DOOR])
    robot = start_robot([7 + 1j])
    assert robot.drive_route(world) is RouteStatus.OBSTRUCTED
    assert {robot.step(world) for _ in range(30)} == {RouteStatus.OBSTRUCTED}
    assert robot.compute_clearance(world) > BURGER.radius_m
    opened_world = make_map([*DIVIDING_WALL, LOWER_DOOR])
    for _ in range(3):
        robot.step(opened_world)
    assert robot.drive_route(opened_world) is RouteStatus.ARRIVED


def test_an_obstacle_that_crosses_the_path_causes_no_replan():
    robot = start_robot([7 + 1j])
    for x_m in np.arange(3.5, 2, -0.25):
        robot.step(make_map([*DIVIDING_WALL, (x_m, 0.9, x_m + 0.1, 1.1)]))
    assert robot.plan_count == 1


def test_a_localization_error_does_not_close_a_door():
    robot = start_robot([7 + 1j])
    shifted_world = make_map(np.add(DIVIDING_WALL, [0.05, 0.1, 0.05, 0.1]))
    assert (robot.drive_route(shifted_world), robot.plan_count) == (RouteStatus.ARRIVED, 1)


def test_a_robot_that_is_carried_away_gets_a_new_path():
    robot = start_robot([7 + 1j])
    robot.step(OFFICE)
    for _ in range(25):
        robot.positions_m[-1] = 0.5 + 5j
        robot.step(OFFICE)
    assert robot.drive_route(OFFICE) is RouteStatus.ARRIVED
    assert robot.compute_clearance(OFFICE) > BURGER.radius_m
    assert robot.plan_count == 2


@pytest.mark.parametrize(
    ("position_m", "goal_m", "expected"),
    [(1 + 1j, 20 + 1j, RouteStatus.UNREACHABLE), (-5 + 1j, 1 + 1j, RouteStatus.INVALID_START)],
)
def test_without_a_path_the_robot_does_not_move(position_m, goal_m, expected):
    robot = start_robot([goal_m], position_m)
    assert {robot.step(OFFICE) for _ in range(5)} == {expected}


@pytest.mark.parametrize(
    "vertices_m",
    [
        [1 + 1j, 3 + 1j, 3 + 3j, 1 + 3j, 1 + 1j],
        [1 + 1j, 3 + 1j, 1 + 1j],
        [1 + 1j, 3 + 3j, 3 + 1j, 1 + 3j],
        [3 + 1j],
    ],
    ids=["loop", "out and back", "crossing", "one pose"],
)
def test_a_given_path_is_followed_to_its_end(vertices_m):
    robot = Robot(1 + 1j)
    robot.follower.set_path(0, np.array(vertices_m), 1 + 1j)
    assert robot.drive_route(OFFICE) is RouteStatus.ARRIVED
    expected = make_line(np.array([1 + 1j, *vertices_m]))
    assert shapely.hausdorff_distance(make_line(np.array(robot.positions_m)), expected) < 0.35


class ManualExecutor:
    """Runs the submitted jobs only in `run_jobs`."""

    def __init__(self):
        self.jobs = {}

    def submit(self, function, *arguments):
        future = Future()
        self.jobs[future] = partial(function, *arguments)
        return future

    def run_jobs(self):
        for future, job in self.jobs.items():
            if not future.done():
                future.set_result(job())


def test_a_pending_plan_does_not_block_and_a_superseded_plan_is_canceled():
    robot = start_robot([7 + 1j])
    executor = robot.follower.executor = ManualExecutor()
    assert {robot.step(OFFICE) for _ in range(3)} == {RouteStatus.PLANNING}
    robot.follower.set_waypoints(0, np.array([1 + 3j]))
    assert robot.step(OFFICE) is RouteStatus.PLANNING
    executor.run_jobs()
    assert [future.cancelled() for future in executor.jobs] == [True, False]
    assert robot.drive_route(OFFICE) is RouteStatus.ARRIVED
    assert abs(robot.positions_m[-1] - (1 + 3j)) <= TOLERANCE_M


@pytest.mark.parametrize(("limit", "expected"), [(10**5, RouteStatus.FOLLOWING), (10, RouteStatus.PLANNING)])
def test_a_replan_stops_the_robot_only_on_a_large_graph(limit, expected, monkeypatch):
    monkeypatch.setattr("jink.routes.follower._MAX_MOVING_NODE_COUNT", limit)
    robot = start_robot([7 + 1j])
    executor = robot.follower.executor = ManualExecutor()
    robot.step(OFFICE)
    executor.run_jobs()
    assert robot.step(OFFICE) is RouteStatus.FOLLOWING
    robot.follower.set_planner(Planner(make_map(), BURGER, TOLERANCE_M))
    assert {robot.step(OFFICE) for _ in range(3)} == {expected}
    executor.run_jobs()
    assert (robot.step(OFFICE), robot.plan_count) == (RouteStatus.FOLLOWING, 2)
