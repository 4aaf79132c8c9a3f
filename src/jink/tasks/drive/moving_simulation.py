"""The simulation of the drive task among moving obstacles, which is a separate kernel."""

from typing import NamedTuple

import numpy as np
from numba import float32

from jink.backends.jit import inline, kernel
from jink.backends.parallel import WorkQueue
from jink.backends.simd import SIMD_WIDTH, load
from jink.core.arrays import Floats, Ints
from jink.geometry.arcs import make_arc
from jink.geometry.rotations import rotate_2d
from jink.sensors.lidar_2d import cast_scan_with_circles
from jink.tasks.autoreset import Transition
from jink.tasks.clearance import make_disc_footprint
from jink.tasks.drive.config import DriveConfig
from jink.tasks.drive.pool import DrivePool
from jink.tasks.drive.rewards import compute_reward
from jink.tasks.drive.simulation import INFO_LAYOUT, DriveSimulation, create_simulation, load_pose
from jink.tasks.drive.start_sampler import find_region_positions
from jink.tasks.moving.batch import CarMotion, ObstacleBatch, create_obstacle_batch
from jink.tasks.moving.collision import collide_with_obstacles
from jink.tasks.moving.motion import reset_obstacles, step_obstacles
from jink.tasks.moving.observations import get_circle_set, write_obstacle_info
from jink.tasks.moving.pool import build_moving_pool
from jink.tasks.simulation import Episodes, Outputs, step_environments
from jink.vehicles.car.config import SUBSTEP_COUNT
from jink.vehicles.car.footprint import SWEEP, SWEEP_SPEC
from jink.vehicles.car.simple import ACTIONS, STRAIGHT

_FIRST_INFO_ROW = INFO_LAYOUT.offsets.state + INFO_LAYOUT.state.size
_MAX_CLEARANCE_M = 1e-3  # only the sign of the clearance is used


class MovingDriveSimulation(NamedTuple):
    """A `Simulation` that adds moving obstacles to a `DriveSimulation`."""

    cars: DriveSimulation
    obstacles: ObstacleBatch
    speed_m_s: float
    action_sweeps: Floats
    """[actions, SWEEP_SPEC.size, SIMD_WIDTH]: the pose at each substep, in the body frame after the step."""

    def step_dynamics(self, actions: Ints, block_start: int, env_count: int) -> None:
        for index in range(np.uint64(block_start), np.uint64(block_start + env_count)):
            step_obstacles(self.obstacles, _get_car_motion(self, index), index)
        self.cars.step_dynamics(actions, block_start, env_count)

    def reset_episode(self, rng_states: Ints, index: int) -> None:
        self.cars.reset_episode(rng_states, index)
        car = _get_car_motion(self, index)
        reset_obstacles(self.obstacles, self.cars.world_indices[index], car, rng_states, index)

    def compute_transition(self, actions: Ints, step_count: int, index: int) -> Transition:
        _, collided, timed_out = self.cars.compute_transition(actions, step_count, index)
        if step_count:
            x_m, y_m, end_cos, end_sin = load_pose(self.cars.poses, index)
            rows = self.action_sweeps[actions[index]]
            x, y = rotate_2d(load(rows, (SWEEP.x_m, 0)), load(rows, (SWEEP.y_m, 0)), end_cos, end_sin)
            cos, sin = rotate_2d(load(rows, (SWEEP.cos, 0)), load(rows, (SWEEP.sin, 0)), end_cos, end_sin)
            clearance_m = collide_with_obstacles(
                self.obstacles, (x, y, cos, sin), (x_m, y_m), _MAX_CLEARANCE_M, index
            )
            collided = collided or clearance_m <= 0
        return Transition(
            compute_reward(actions[index], collided, self.cars.straight_reward), collided, timed_out
        )

    def write_observation(self, rng_states: Ints, step_count: int, observation: Floats, index: int) -> None:
        cars = self.cars
        x_m, y_m, cos, sin = load_pose(cars.poses, index)
        circles = get_circle_set(self.obstacles, (x_m, y_m), index)
        cell = cars.cells[index]
        cast_scan_with_circles(
            cars.pool.grid, cell, float32(cos), float32(sin), cars.scan_pattern, circles, observation
        )

    def write_info(self, info: Floats, block_start: int, env_count: int) -> None:
        self.cars.write_info(info, block_start, env_count)
        for index in range(np.uint64(block_start), np.uint64(block_start + env_count)):
            write_obstacle_info(self.obstacles, info, _FIRST_INFO_ROW, index)


def create_moving_simulation(config: DriveConfig, pool: DrivePool, env_count: int) -> MovingDriveSimulation:
    """Allocate the simulation of `env_count` cars and their moving obstacles."""
    worlds = pool.world_pool.worlds
    moving_pool = build_moving_pool(worlds, find_region_positions(worlds[0], config.start_clearance_m))
    return MovingDriveSimulation(
        cars=create_simulation(config, pool, env_count),
        obstacles=create_obstacle_batch(
            moving_pool, make_disc_footprint(config.radius_m), config.dt_s, env_count
        ),
        speed_m_s=config.speed_m_s,
        action_sweeps=_make_action_sweeps(config),
    )


def _make_action_sweeps(config: DriveConfig) -> Floats:
    sweeps = np.zeros((len(ACTIONS), SWEEP_SPEC.size, SIMD_WIDTH), np.float32)
    for action, substep in np.ndindex(len(ACTIONS), SUBSTEP_COUNT):
        time_s = config.dt_s * (substep + 1 - SUBSTEP_COUNT) / SUBSTEP_COUNT
        arc = make_arc(config.speed_m_s * time_s, (STRAIGHT - action) * config.turn_rate_rad_s * time_s)
        sweeps[action, :, substep] = arc.end_x_m, arc.end_y_m, arc.end_cos, arc.end_sin
    return sweeps


@kernel
def step_cars_and_obstacles(
    simulation: MovingDriveSimulation, episodes: Episodes, actions: Ints, outputs: Outputs, queue: WorkQueue
) -> None:
    """Step the cars that this thread claims from `queue`."""
    step_environments(simulation, episodes, actions, outputs, queue)


@inline
def _get_car_motion(simulation: MovingDriveSimulation, index: int) -> CarMotion:
    x_m, y_m, cos, sin = load_pose(simulation.cars.poses, index)
    return CarMotion(x_m, y_m, cos, sin, simulation.speed_m_s * cos, simulation.speed_m_s * sin)
