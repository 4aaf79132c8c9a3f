"""The drive task as a Gymnasium vector environment."""

import numpy as np

from jink.backends.jit import kernel
from jink.core.arrays import Array, Floats, Ints
from jink.core.errors import JinkError
from jink.tasks.clearance import ClearanceQuery, make_disc_footprint
from jink.tasks.compiled_env import CompiledEnv
from jink.tasks.drive.config import DriveConfig
from jink.tasks.drive.moving_simulation import (
    MovingDriveSimulation,
    create_moving_simulation,
    step_cars_and_obstacles,
)
from jink.tasks.drive.pool import DrivePool
from jink.tasks.drive.simulation import INFO_LAYOUT, DriveSimulation, create_simulation, step_cars
from jink.tasks.info import InfoDecoder
from jink.tasks.moving.observations import add_obstacle_info
from jink.vehicles.car.simple import ACTIONS
from jink.worlds.world import World

_BASE_STEP_COST_S = 40e-9
_BEAM_COST_S = 0.45e-9
_INVALID_ACTION = -1


class DriveEnv(CompiledEnv[DriveSimulation | MovingDriveSimulation]):
    """Runs `env_count` simple cars, each alone in a world of `pool`."""

    def __init__(self, task: DriveConfig, pool: DrivePool, env_count: int, threads: int | None) -> None:
        clearance_query = ClearanceQuery(
            pool.world_pool.arrays.grid,
            make_disc_footprint(task.radius_m),
            task.query_radius_m - task.radius_m,
        )
        create = create_moving_simulation if task.has_moving_obstacles else create_simulation
        super().__init__(
            task,
            env_count,
            lambda: create(task, pool, env_count),
            step_cars_and_obstacles if task.has_moving_obstacles else step_cars,
            info_decoder=InfoDecoder(
                INFO_LAYOUT, clearance_query.compute_clearances, has_discrete_actions=True
            ),
            step_cost_s=_BASE_STEP_COST_S + task.beams * _BEAM_COST_S,
            threads=threads,
        )
        self.task = task
        self._worlds = pool.world_pool.worlds
        if isinstance(self.simulation, MovingDriveSimulation):
            self._info_decoder = add_obstacle_info(
                self._info_decoder, self.simulation.obstacles, action_size=1
            )

    @property
    def _cars(self) -> DriveSimulation:
        return self.simulation.cars if isinstance(self.simulation, MovingDriveSimulation) else self.simulation

    def _convert_actions(self, actions: Array) -> Array:
        integers = actions
        if actions.dtype.kind == "f":  # a cast would truncate fractions
            integers = np.where(np.isin(actions, range(len(ACTIONS))), actions, _INVALID_ACTION)
        integers = np.ascontiguousarray(integers, np.int64)
        if not _are_actions_valid(integers):
            index = np.argmin(np.isin(integers, range(len(ACTIONS))))
            raise JinkError(
                f"the action of environment {index} is {actions[index]}; "
                "expected 0 (left), 1 (straight) or 2 (right)"
            )
        return integers

    def get_true_state(self) -> Floats:
        if isinstance(self.simulation, MovingDriveSimulation):
            return np.hstack([self._cars.poses, self.simulation.obstacles.contacts])
        return self.simulation.poses.copy()

    def get_moving_obstacles(self) -> Floats:
        if isinstance(self.simulation, MovingDriveSimulation):
            return self.simulation.obstacles.copy_obstacles()
        return super().get_moving_obstacles()

    def get_world(self, index: int) -> World:
        return self._worlds[self._cars.world_indices[index]]

    def render_frame(self, index: int) -> Array:
        from jink.tasks.ground_rendering import draw_car
        from jink.worlds.rendering import draw_moving_obstacles, draw_world

        world = self.get_world(index)
        poses = self._cars.poses[index : index + 1]
        background = draw_moving_obstacles(draw_world(world), world, self.get_moving_obstacles()[index])
        image = draw_car(background, world, self.task.geometry, poses, self._observations[index])
        return np.asarray(image)


@kernel
def _are_actions_valid(actions: Ints) -> bool:
    """Return whether every action is an index of `ACTIONS`. A negative action wraps around as uint64."""
    max_action = np.uint64(0)
    for index in range(len(actions)):
        max_action = max(max_action, np.uint64(actions[index]))
    return bool(max_action < len(ACTIONS))
