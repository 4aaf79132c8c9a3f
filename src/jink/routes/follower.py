"""Follows routes: plans each leg, replans when it is blocked, and gives the policy a local goal.

An evaluation runs a batch of robots, and a real robot is a batch of one. There is no clock and no transport.
"""

import math
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Array, Bools, Floats, Ints
from jink.routes.obstacles import ObstacleDetector, find_points_near
from jink.routes.planner import InvalidStartError, Planner, UnreachableGoalError
from jink.routes.settings import compute_default_goal_distance
from jink.routes.tracker import PathTracker
from jink.vehicles.car.config import Car

_CHECK_INTERVAL_S = 0.95  # between two comparisons of a scan with the map
_STATIC_TOLERANCE_M = 0.1  # an obstacle that moves less between two checks is static
_MIN_STALL_TIMEOUT_S = 5.0
_STALL_TIMEOUT_RADII = 20  # as a distance at top speed
_MAX_MOVING_NODE_COUNT = 100_000  # SciPy's search holds the GIL, for about 30 ms at this size
_NO_POINTS = np.empty(0, complex)


class RouteStatus(IntEnum):
    """The state of one robot's route. The robot may move only while it is `FOLLOWING`."""

    IDLE = 0
    PLANNING = 1
    FOLLOWING = 2
    ARRIVED = 3
    INVALID_START = 4
    UNREACHABLE = 5
    """The map has no path."""
    OBSTRUCTED = 6
    """Unmapped obstacles block every path."""


class Guidance(NamedTuple):
    """The result of one step, for each robot."""

    statuses: Ints
    """Values of `RouteStatus`."""
    goals_m: Array
    """The local goals, in the body frame."""
    has_new_goal: Bools
    """Whether the local goal has jumped, so that the policy's state no longer applies."""
    new_paths_m: dict[int, Array]
    """The vertices of each path that has just been planned, by robot."""


class _Scan(NamedTuple):
    position_m: complex
    heading: complex
    ranges_m: Floats


class _PlanRequest(NamedTuple):
    planner: Planner | None
    start_m: complex
    goal_m: complex
    obstacles_m: Array


@dataclass
class _Route:
    """The state of one robot that is not read at every step."""

    waypoints_m: Array
    """The waypoints that remain, with the current one first."""
    is_given_path: bool = False
    obstacles_m: Array = field(default_factory=_NO_POINTS.copy)
    """The static unmapped obstacles that have been seen."""
    previous_returns_m: Array = field(default_factory=_NO_POINTS.copy)
    """The unmapped returns of the last check."""
    plan_start_m: complex = 0j
    request: _PlanRequest | None = None
    plan: Future[Array | RouteStatus] | None = None


class RouteFollower:
    """Guides `robot_count` robots of one kind, which share a map.

    Args:
        car: The robots' footprint and scanner.
        goal_tolerance_m: The distance within which a robot has reached a waypoint.
        robot_count: The number of robots.
        planner: The planner, or None to drive straight at each waypoint.
    """

    def __init__(self, car: Car, goal_tolerance_m: float, robot_count: int, planner: Planner | None) -> None:
        self._car = car
        self._goal_tolerance_m = goal_tolerance_m
        self._planner = planner
        self.executor: Executor | None = None
        """Runs the planner after `run_pending_plans`. With None, `update_routes` runs it."""
        self._has_large_graph = False
        self._stall_timeout_s = max(
            _MIN_STALL_TIMEOUT_S, _STALL_TIMEOUT_RADII * car.bounding_radius_m / car.speed_m_s
        )
        self._tracker = PathTracker(robot_count, car.bounding_radius_m, goal_tolerance_m)
        self.detector = ObstacleDetector(car)
        self._routes = [_Route(_NO_POINTS) for _ in range(robot_count)]
        self._states = np.zeros(
            robot_count,
            [
                ("status", int),
                ("target_m", complex),
                ("hidden_length_m", float),  # of the path beyond the local goal
                ("needs_plan", bool),
                ("has_pending_plan", bool),
                ("has_new_goal", bool),
                ("checked_s", float),
                ("progressed_s", float),
            ],
        )

    def set_planner(self, planner: Planner) -> None:
        """Replace the map. Each robot keeps following its path until it has a new one."""
        self._planner = planner
        for state, route in zip(self._states, self._routes, strict=True):
            state["needs_plan"] = len(route.waypoints_m) and not route.is_given_path

    def set_waypoints(self, index: int, waypoints_m: Array) -> None:
        """Send robot `index` to each of `waypoints_m` in turn, and forget the obstacles that it has seen."""
        if plan := self._routes[index].plan:
            plan.cancel()
        self._routes[index] = _Route(waypoints_m)
        self._start_leg(index)

    def set_path(self, index: int, vertices_m: Array, position_m: complex) -> None:
        """Let robot `index`, which is at `position_m`, follow another planner's path without replanning."""
        state = self._states[index]
        state["has_new_goal"] |= abs(vertices_m[-1] - state["target_m"]) > self._goal_tolerance_m
        state["target_m"] = vertices_m[-1]
        self._routes[index] = _Route(vertices_m[-1:], is_given_path=True)
        self._start_path(index, vertices_m)
        self._tracker.join_path(index, position_m)

    def update_routes(self, positions_m: Array, headings: Array, ranges_m: Floats, time_s: float) -> Guidance:
        """Advance every route by one scan.

        Args:
            positions_m: [robots]: the positions in the map frame.
            headings: [robots]: unit vectors in the map frame.
            ranges_m: [robots, beams]: the scans along the car's beams. NaN is no measurement.
            time_s: The time of the scans.

        Raises:
            JinkError: If the map has no free cell, or is over one of the planner's limits.
        """
        states = self._states
        self._advance_waypoints(positions_m)
        if self._planner:
            self._check_routes(self._planner, positions_m, headings, ranges_m, time_s)
        new_paths_m = {}
        for index in np.flatnonzero(states["needs_plan"] | states["has_pending_plan"]).tolist():
            if (vertices_m := self._update_plan(index, complex(positions_m[index]), time_s)) is not None:
                new_paths_m[index] = vertices_m

        tracker = self._tracker
        previous_indices = tracker.progress_indices
        offsets_m = tracker.update_progress(positions_m) - positions_m
        states["progressed_s"][tracker.progress_indices > previous_indices] = time_s
        goals_m = np.sign(offsets_m) * headings.conj() * self._update_goal_distances(np.abs(offsets_m))
        has_new_goal = states["has_new_goal"].copy()
        states["has_new_goal"] = False
        return Guidance(states["status"].copy(), goals_m, has_new_goal, new_paths_m)

    def run_pending_plans(self, timeout_s: float) -> None:
        """Submit the requested plans to `executor`, and wait up to `timeout_s` for them.

        Call this method after a command is sent, so that no search can delay that command.
        """
        for route in self._routes:
            if self.executor and route.request and not route.plan:
                route.plan = self.executor.submit(_plan_leg, *route.request)
        wait([route.plan for route in self._routes if route.plan], timeout_s)

    def select_robots(self, indices: Ints) -> None:
        """Keep only the robots at `indices`."""
        self._tracker.select_robots(indices)
        self._routes = [self._routes[index] for index in indices]
        self._states = self._states[indices]

    def _update_goal_distances(self, lookahead_distances_m: Floats) -> Floats:
        """Return the distances of the local goals, which decrease with progress as in a training episode.

        A policy takes a goal that never comes nearer for a dead end, and it has not seen distant goals. The
        distance therefore counts down to the lookahead distance, and then restarts with a new policy state.
        """
        states = self._states
        lookahead_m = self._tracker.lookahead_m
        max_distance_m = compute_default_goal_distance(self._car)
        lengths_m = lookahead_distances_m + self._tracker.lengths_beyond_lookahead_m
        distances_m = lengths_m - states["hidden_length_m"]
        states["has_new_goal"] |= distances_m < np.minimum(lookahead_m, lengths_m)
        states["has_new_goal"] |= distances_m > max_distance_m + lookahead_m
        np.copyto(
            states["hidden_length_m"], (lengths_m - max_distance_m).clip(min=0), where=states["has_new_goal"]
        )
        return lengths_m - states["hidden_length_m"]

    def _start_leg(self, index: int) -> None:
        state = self._states[index]
        route = self._routes[index]
        route.request = None
        route.plan = None
        state["status"] = RouteStatus.PLANNING
        state["target_m"] = route.waypoints_m[0]
        state["needs_plan"] = True
        state["has_pending_plan"] = False

    def _start_path(self, index: int, vertices_m: Array) -> None:
        state = self._states[index]
        self._tracker.set_path(index, vertices_m)
        state["has_new_goal"] |= state["status"] != RouteStatus.FOLLOWING
        state["status"] = RouteStatus.FOLLOWING

    def _advance_waypoints(self, positions_m: Array) -> None:
        states = self._states
        is_active = (states["status"] != RouteStatus.IDLE) & (states["status"] != RouteStatus.ARRIVED)
        is_near = np.abs(positions_m - states["target_m"]) <= self._goal_tolerance_m
        for index in np.flatnonzero(is_active & is_near).tolist():
            route = self._routes[index]
            if route.is_given_path and not self._tracker.is_on_last_segment[index]:
                continue  # the path passes by its own end
            route.waypoints_m = route.waypoints_m[1:]
            if len(route.waypoints_m):
                self._start_leg(index)
            else:
                self._routes[index] = _Route(_NO_POINTS)
                states["status"][index] = RouteStatus.ARRIVED
                states["needs_plan"][index] = False
                states["has_pending_plan"][index] = False

    def _check_routes(
        self, planner: Planner, positions_m: Array, headings: Array, ranges_m: Floats, time_s: float
    ) -> None:
        """Compare the scans that are due with the map, and request a plan for each route that needs one."""
        states = self._states
        is_due = np.abs(time_s - states["checked_s"]) >= _CHECK_INTERVAL_S
        is_due &= ~(states["needs_plan"] | states["has_pending_plan"])
        is_due &= (states["status"] != RouteStatus.IDLE) & (states["status"] != RouteStatus.ARRIVED)
        indices = np.flatnonzero(is_due)
        if not len(indices):
            return
        states["checked_s"][indices] = time_s
        returns_m = self.detector.find_unmapped_returns(
            planner.costmap, positions_m[indices], headings[indices], ranges_m[indices]
        )
        is_stalled = np.abs(time_s - states["progressed_s"]) > self._stall_timeout_s
        is_routine = (states["status"] == RouteStatus.FOLLOWING) & ~is_stalled
        for index, points_m in zip(indices.tolist(), returns_m, strict=True):
            route = self._routes[index]
            if len(points_m) or len(route.obstacles_m) or not is_routine[index]:
                scan = _Scan(complex(positions_m[index]), complex(headings[index]), ranges_m[index])
                states["needs_plan"][index] = self._update_obstacles(
                    planner, index, scan, points_m, bool(is_stalled[index])
                )
            route.previous_returns_m = points_m

    def _update_obstacles(
        self, planner: Planner, index: int, scan: _Scan, returns_m: Array, is_stalled: bool
    ) -> bool:
        """Update the obstacles of robot `index` from its unmapped returns, and return whether to replan."""
        route = self._routes[index]
        is_cleared = self.detector.find_cleared_points(route.obstacles_m, *scan)
        route.obstacles_m = route.obstacles_m[~is_cleared]
        if self._states["status"][index] == RouteStatus.FOLLOWING:
            sample_count = math.ceil(self.detector.range_m / self._car.bounding_radius_m)
            path_m = self._tracker.get_remaining_path(index)[:sample_count]
            on_path_m = returns_m[find_points_near(returns_m, path_m, min(self._car.half_extents_m))]
            is_blocked = find_points_near(on_path_m, route.previous_returns_m, _STATIC_TOLERANCE_M).any()
            needs_plan = is_stalled or is_blocked
        else:
            has_moved = abs(scan.position_m - route.plan_start_m) > self._car.bounding_radius_m
            needs_plan = has_moved or is_cleared.any()
        if needs_plan:
            is_static = find_points_near(returns_m, route.previous_returns_m, _STATIC_TOLERANCE_M)
            points_m = np.concatenate([returns_m[is_static], route.obstacles_m])
            cells = np.stack(planner.costmap.get_cell_indices(points_m))
            route.obstacles_m = points_m[np.unique(cells, axis=1, return_index=True)[1]]
        return bool(needs_plan)

    def _update_plan(self, index: int, position_m: complex, time_s: float) -> Array | None:
        """Request the plan of robot `index` if none is pending. Apply and return a finished path."""
        state = self._states[index]
        route = self._routes[index]
        if not route.request:
            state["needs_plan"] = False
            route.plan_start_m = position_m
            route.request = _PlanRequest(
                self._planner, position_m, complex(state["target_m"]), route.obstacles_m
            )
        planner = route.request.planner
        if not (self.executor and planner):
            result = _plan_leg(*route.request)
        elif route.plan and route.plan.done():
            result = route.plan.result()
            self._has_large_graph = planner.node_count > _MAX_MOVING_NODE_COUNT
        else:
            state["has_pending_plan"] = True
            if self._has_large_graph and state["status"] == RouteStatus.FOLLOWING:
                state["status"] = RouteStatus.PLANNING
            return None
        route.request = None
        route.plan = None
        state["has_pending_plan"] = False
        state["checked_s"] = time_s
        state["progressed_s"] = time_s
        if isinstance(result, RouteStatus):
            state["status"] = result
            return None
        self._start_path(index, result)
        return result


def _plan_leg(
    planner: Planner | None, start_m: complex, goal_m: complex, obstacles_m: Array
) -> Array | RouteStatus:
    """Return the vertices of a path, or the status that explains why there is none."""
    if not planner:
        return np.array([goal_m])
    try:
        return planner.plan_path(start_m, goal_m, obstacles_m)
    except InvalidStartError:
        return RouteStatus.OBSTRUCTED if len(obstacles_m) else RouteStatus.INVALID_START
    except UnreachableGoalError:
        return RouteStatus.OBSTRUCTED if len(obstacles_m) else RouteStatus.UNREACHABLE
