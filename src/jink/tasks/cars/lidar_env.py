"""The base class of the environments of real cars."""

from typing import Any

import numpy as np

from jink.core.arrays import Array, Floats, Ints
from jink.tasks.cars.config import CarTaskConfig
from jink.tasks.clearance import ClearanceQuery
from jink.tasks.compiled_env import CompiledEnv
from jink.vehicles.car.footprint import make_footprint
from jink.worlds.pool import WorldPool
from jink.worlds.world import World

# Rough CPU times, which size the chunks of the thread pool.
_STEP_COST_S = 0.6e-6
_BEAM_COST_S = 1e-9

_RANGE_MARGIN_M = 1e-3  # for rounding


class LidarCarEnv(CompiledEnv[Any]):
    """Its simulation has the fields of `SensingCars`, `privileged_observations` and `select_envs`."""

    task: CarTaskConfig
    _world_pool: WorldPool

    def select_envs(self, indices: Ints) -> bool:
        self._replace_simulation(self.simulation.select_envs(indices), indices)
        return True

    def limit_scan_range(self, range_m: float) -> None:
        lidar = self.simulation.lidar
        max_noise_m = 2**self.task.scatter * lidar.noise_m * float(np.abs(lidar.normal_table).max())
        cast_range_m = min(lidar.pattern.range_m, range_m + max_noise_m + _RANGE_MARGIN_M)
        pattern = lidar.pattern._replace(range_m=cast_range_m)
        self.simulation = self.simulation._replace(lidar=lidar._replace(pattern=pattern))

    def get_privileged_observations(self) -> Floats:
        return self.simulation.privileged_observations.copy()

    def get_world(self, index: int) -> World:
        return self._world_pool.get_world(self.simulation.start_indices[index])

    def render_frame(self, index: int) -> Array:
        from jink.tasks.ground_rendering import draw_car
        from jink.worlds.rendering import draw_moving_obstacles, draw_world

        task = self.task
        world = self.get_world(index)
        states = self.get_true_state()[index : index + 1]
        goal_m = task.state_spec.get_field(states[0], "goal_m") if task.has_goal else None
        background = draw_moving_obstacles(draw_world(world), world, self.get_moving_obstacles()[index])
        return np.asarray(
            draw_car(background, world, task.geometry, states, self._observations[index], goal_m)
        )


def estimate_step_cost_s(task: CarTaskConfig) -> float:
    """Return a rough CPU time for one step of one environment."""
    return _STEP_COST_S + task.vehicle.beams * _BEAM_COST_S


def make_clearance_query(task: CarTaskConfig, world_pool: WorldPool) -> ClearanceQuery:
    """Return the query that computes `info["clearance_m"]`."""
    car = task.vehicle
    max_clearance_m = max(car.range_m - car.bounding_radius_m, task.near_m)
    return ClearanceQuery(world_pool.arrays.grid, make_footprint(car), max_clearance_m)
