"""The environment of `navigate` with a map or waypoints, whose observed goal is a local goal on the route."""

import functools
import logging

import numpy as np

from jink.core.arrays import Array, Bools, Floats, Ints
from jink.geometry.complex_plane import to_complex, to_points
from jink.routes.follower import RouteFollower, RouteStatus
from jink.routes.planner import Planner, format_point
from jink.routes.settings import load_map
from jink.tasks.cars.config import NavigateConfig
from jink.tasks.cars.env import CarEnv
from jink.tasks.cars.pool import CarPool
from jink.tasks.vector import NO_ROWS, PlannedPath, StepResult
from jink.vehicles.car.specs import POSE_SPEC

_STOP_REASONS = {
    RouteStatus.INVALID_START: "it is not in the map's free space",
    RouteStatus.UNREACHABLE: "no path on the map leads to the goal",
    RouteStatus.OBSTRUCTED: "obstacles that the map lacks block every path to the goal",
}

_get_planner = functools.lru_cache(maxsize=2)(Planner)  # every batch of an evaluation shares one graph


class RouteEnv(CarEnv):
    """Evaluation episodes in which a `RouteFollower` guides each car from its true pose.

    The goal counts only once the car has passed each earlier waypoint, which is judged without the follower.
    """

    uses_route_follower = True
    """If False, the observed goal and the actions are left alone, for a client that follows routes itself."""

    def __init__(self, task: NavigateConfig, pool: CarPool, env_count: int) -> None:
        super().__init__(task, pool, env_count, thread_count=1)
        starts = self.simulation.starts
        self.simulation = self.simulation._replace(starts=starts._replace(goals_m=starts.goals_m.copy()))
        self._goals_m = to_complex(starts.goals_m)
        self._waypoints_m = to_complex(task.waypoints)[:-1] if task.waypoints else np.empty(0, complex)
        self._tolerance_m = task.goal_tolerance_m
        planner = _get_planner(load_map(task.map), task.vehicle, self._tolerance_m) if task.map else None
        self._follower = RouteFollower(task.vehicle, self._tolerance_m, env_count, planner)
        self._goal_columns = task.observation_spec.get_index("goal_m")
        self._passed_counts = np.zeros(env_count, int)
        self._is_stopped = np.zeros(env_count, bool)
        self._has_new_goal = np.zeros(env_count, bool)
        self._paths: list[list[PlannedPath]] = []  # by start
        self._step_count = 0
        self._has_warned = False

    def select_envs(self, indices: Ints) -> bool:
        self._follower.select_robots(indices)
        self._passed_counts = self._passed_counts[indices]
        self._is_stopped = self._is_stopped[indices]
        self._has_new_goal = self._has_new_goal[indices]
        return super().select_envs(indices)

    def limit_scan_range(self, range_m: float) -> None:
        super().limit_scan_range(max(range_m, self._follower.detector.range_m))

    def get_goal_changes(self) -> Bools:
        return self._has_new_goal

    def get_planned_paths(self, index: int) -> list[PlannedPath]:
        return self._paths[self.simulation.start_indices[index]]

    def _reset_all(self) -> tuple[Floats, dict[str, object]]:
        self._paths = [[] for _ in self._goals_m]
        self._step_count = -1
        return super()._reset_all()

    def _step_all(self, actions: Array, final_observations: Floats = NO_ROWS) -> StepResult:
        result = super()._step_all(np.where(self._is_stopped[:, None], 0, actions), final_observations)
        self._step_count += 1
        pose = POSE_SPEC.unpack(self.simulation.cars.states[:, : POSE_SPEC.size])
        positions_m = to_complex(pose["position_m"])
        is_reset = self._episodes.step_counts == 0
        if len(self._waypoints_m):
            self._count_passed_waypoints(positions_m, is_reset)
        if self.uses_route_follower:
            self._write_local_goals(result[0], positions_m, to_complex(pose["heading"]), is_reset)
        return result

    def _count_passed_waypoints(self, positions_m: Array, is_reset: Bools) -> None:
        """Count the waypoints in order, and hide the goal from the simulation until none remains."""
        self._passed_counts[is_reset] = 0
        next_waypoints_m = self._waypoints_m.take(self._passed_counts, mode="clip")
        self._passed_counts += np.abs(positions_m - next_waypoints_m) <= self._tolerance_m
        start_indices = self.simulation.start_indices
        has_passed_all = self._passed_counts[:, None] >= len(self._waypoints_m)
        goals_m = self._pool.starts.goals_m[start_indices]
        self.simulation.starts.goals_m[start_indices] = np.where(has_passed_all, goals_m, np.nan)

    def _write_local_goals(
        self, observations: Floats, positions_m: Array, headings: Array, is_reset: Bools
    ) -> None:
        start_indices = self.simulation.start_indices
        for index in np.flatnonzero(is_reset).tolist():
            waypoints_m = np.append(self._waypoints_m, self._goals_m[start_indices[index]])
            self._follower.set_waypoints(index, waypoints_m)
        ranges_m = observations[:, : self.task.vehicle.beams]
        guidance = self._follower.update_routes(
            positions_m, headings, ranges_m, self._step_count * self.task.dt_s
        )
        observations[:, self._goal_columns] = to_points(guidance.goals_m)
        self._has_new_goal = guidance.has_new_goal
        for index, vertices_m in guidance.new_paths_m.items():
            points_m = to_points(vertices_m)
            self._paths[start_indices[index]].append(PlannedPath(self._step_count, points_m))
        is_stopped = guidance.statuses > RouteStatus.ARRIVED
        if is_stopped.any() and not self._has_warned:
            index = int(is_stopped.argmax())
            reason = _STOP_REASONS[RouteStatus(guidance.statuses[index])]
            logging.getLogger("jink").warning(
                "A car stopped at %s: %s.", format_point(positions_m[index]), reason
            )
            self._has_warned = True
        self._is_stopped = is_stopped
