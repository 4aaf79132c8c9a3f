"""The simulation of `roam` and `navigate` among moving obstacles.

It is a separate kernel, so that a task without moving obstacles neither compiles nor runs their code.
"""

import numpy as np
from numba import float32

from jink.backends.jit import inline, kernel
from jink.backends.parallel import WorkQueue, claim_chunk
from jink.backends.simd import load
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import rotate_2d
from jink.sensors.lidar_2d import cast_scan_with_circles
from jink.tasks.autoreset import Transition
from jink.tasks.cars import rewards
from jink.tasks.cars.sensing import compute_lidar_offset, find_lidar_cell
from jink.tasks.cars.simulation import (
    EPISODE_STATE_SPEC,
    INFO_LAYOUT,
    PRIVILEGED_SPEC,
    CarSimulation,
    complete_observation,
)
from jink.tasks.moving.batch import CarMotion
from jink.tasks.moving.collision import collide_with_obstacles
from jink.tasks.moving.motion import reset_obstacles, step_obstacles
from jink.tasks.moving.observations import get_circle_set, write_critical_obstacles, write_obstacle_info
from jink.tasks.simulation import Episodes, Outputs, step_environments
from jink.vehicles.car.batch import CAR, get_displacement, get_heading, get_position
from jink.vehicles.car.footprint import SWEEP

_EPISODE = EPISODE_STATE_SPEC.offsets
_FIRST_OBSTACLE_COLUMN = PRIVILEGED_SPEC.size
_FIRST_INFO_ROW = INFO_LAYOUT.offsets.state + INFO_LAYOUT.state.size

_CRITICAL_RANGE_S = 2.5  # at the car's maximum speed
_MIN_CRITICAL_RANGE_M = 2.5
_MAX_CRITICAL_RANGE_M = 8.0

_step_cars = inline(CarSimulation.step_dynamics)
_reset_car_episode = inline(CarSimulation.reset_episode)
_compute_static_transition = inline(CarSimulation.compute_transition)
_write_car_info = inline(CarSimulation.write_info)


class MovingCarSimulation(CarSimulation):
    """A `CarSimulation` whose `obstacles` are an `ObstacleBatch`."""

    __slots__ = ()

    def step_dynamics(self, actions: Floats, block_start: int, env_count: int) -> None:
        for index in range(np.uint64(block_start), np.uint64(block_start + env_count)):
            step_obstacles(self.obstacles, _get_car_motion(self, index), index)
        _step_cars(self, actions, block_start, env_count)

    def reset_episode(self, rng_states: Ints, index: int) -> None:
        _reset_car_episode(self, rng_states, index)
        world_index = self.pool.start_worlds[self.start_indices[index]]
        car = _get_car_motion(self, index)
        reset_obstacles(self.obstacles, world_index, car, rng_states, index)

    def compute_transition(self, actions: Floats, step_count: int, index: int) -> Transition:
        static_reward, terminated, timed_out = _compute_static_transition(self, actions, step_count, index)
        parameters = self.parameters
        threshold_m = parameters.moving_proximity_threshold_m
        clearance_m = _collide_with_obstacles(self, threshold_m, index) if step_count else threshold_m
        penalty = rewards.compute_proximity_penalty(
            clearance_m, threshold_m, parameters.moving_proximity_penalty
        )

        episode = self.episode_states[index]
        episode[_EPISODE.proximity_penalty] += penalty
        if clearance_m <= 0:
            episode[_EPISODE.collided] = 1
            episode[_EPISODE.arrived] = 0
            episode[_EPISODE.collision_penalty] = parameters.moving_collision_penalty
        collided = episode[_EPISODE.collided] > 0
        reward = rewards.apply_collision_penalty(
            static_reward - penalty, collided, episode[_EPISODE.collision_penalty]
        )
        return Transition(reward, terminated or collided, timed_out)

    def write_observation(self, rng_states: Ints, step_count: int, observation: Floats, index: int) -> None:
        x_m, y_m = get_position(self.cars.states[index])
        cos, sin = get_heading(self.cars.states[index])
        offset_x_m, offset_y_m = compute_lidar_offset(self, index)
        circles = get_circle_set(self.obstacles, (x_m + offset_x_m, y_m + offset_y_m), index)
        cell = find_lidar_cell(self, index)
        ranges_m = observation[: self.lidar.beam_count]
        cast_scan_with_circles(
            self.pool.grid, cell, float32(cos), float32(sin), self.lidar.pattern, circles, ranges_m
        )
        complete_observation(self, rng_states, step_count, observation, index)

    def write_info(self, info: Floats, block_start: int, env_count: int) -> None:
        _write_car_info(self, info, block_start, env_count)
        for index in range(np.uint64(block_start), np.uint64(block_start + env_count)):
            write_obstacle_info(self.obstacles, info, _FIRST_INFO_ROW, index)


@kernel
def step_cars_and_obstacles(
    simulation: MovingCarSimulation, episodes: Episodes, actions: Floats, outputs: Outputs, queue: WorkQueue
) -> None:
    """Step the environments that this thread claims from `queue`."""
    step_environments(simulation, episodes, actions, outputs, queue)


@kernel
def write_privileged_obstacles(simulation: MovingCarSimulation, queue: WorkQueue) -> None:
    """Complete the privileged observations of the environments that this thread claims from `queue`."""
    range_m = _CRITICAL_RANGE_S * simulation.cars.actuators.max_speed_m_s
    range_m = min(max(range_m, _MIN_CRITICAL_RANGE_M), _MAX_CRITICAL_RANGE_M)
    chunk_start, chunk_stop = claim_chunk(queue, 0)
    while chunk_start < chunk_stop:
        for index in range(np.uint64(chunk_start), np.uint64(chunk_stop)):
            columns = simulation.privileged_observations[index][_FIRST_OBSTACLE_COLUMN:]
            car = _get_car_motion(simulation, index)
            write_critical_obstacles(simulation.obstacles, car, range_m, columns, index)
        chunk_start, chunk_stop = claim_chunk(queue, chunk_stop - chunk_start)


@inline
def _get_car_motion(simulation: CarSimulation, index: int) -> CarMotion:
    state = simulation.cars.states[index]
    offset_m = simulation.cars.footprint.center_offset_m
    x_m, y_m = get_position(state)
    cos, sin = get_heading(state)
    lateral_m_s = state[CAR.lateral_speed_m_s] + offset_m * state[CAR.yaw_rate_rad_s]
    vx_m_s, vy_m_s = rotate_2d(state[CAR.speed_m_s], lateral_m_s, cos, sin)
    return CarMotion(x_m + offset_m * cos, y_m + offset_m * sin, cos, sin, vx_m_s, vy_m_s)


@inline
def _collide_with_obstacles(simulation: CarSimulation, max_clearance_m: float, index: int) -> float:
    x_m, y_m = get_position(simulation.cars.states[index])
    dx_m, dy_m = get_displacement(simulation.cars.states[index])
    rows = simulation.cars.sweeps[index]
    sweep = (
        load(rows, (SWEEP.x_m, 0)),
        load(rows, (SWEEP.y_m, 0)),
        load(rows, (SWEEP.cos, 0)),
        load(rows, (SWEEP.sin, 0)),
    )
    return collide_with_obstacles(
        simulation.obstacles, sweep, (x_m - dx_m, y_m - dy_m), max_clearance_m, index
    )
