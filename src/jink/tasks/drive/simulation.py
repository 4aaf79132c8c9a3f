"""The compiled simulation of the drive task: motion, collision, LIDAR and reward."""

from typing import Any, NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline, kernel
from jink.backends.ops import Real
from jink.backends.parallel import WorkQueue
from jink.backends.simd import load_partial, pop_lowest_bit, prefetch, store
from jink.core.arrays import Array, Floats, Ints
from jink.geometry.arcs import Arc
from jink.sensors.lidar_2d import cast_scan
from jink.sensors.scan_pattern import ScanPattern, make_scan_pattern, specialize_pattern
from jink.tasks.autoreset import Transition
from jink.tasks.drive.config import DriveConfig
from jink.tasks.drive.pool import DrivePool
from jink.tasks.drive.rewards import compute_reward
from jink.tasks.info import HEADER, InfoLayout
from jink.tasks.simulation import Episodes, Outputs, step_environments
from jink.vehicles.car.simple import Pose, advance_pose, make_action_arcs, mirror_action
from jink.vehicles.car.specs import POSE_SPEC
from jink.worlds.collision import swept_disc_collides
from jink.worlds.pool import PoolArrays, select_start
from jink.worlds.uniform_grid import (
    GRID_CELL_DTYPE,
    find_cell,
    locate_point,
    prefetch_cell,
    prefetch_header,
    store_cell,
)

INFO_LAYOUT = InfoLayout(
    POSE_SPEC, action_size=1, outcomes=("collided",), reward_terms=("straight", "collision")
)

_INFO = INFO_LAYOUT.offsets
_POSE = POSE_SPEC.offsets
_POSE_SIZE = POSE_SPEC.size
_ARC_DTYPE = np.dtype([(name, np.float64) for name in Arc._fields])


class DriveSimulation(NamedTuple):
    """A `Simulation` of simple cars, each alone in its world."""

    pool: PoolArrays
    start_poses: Floats
    scan_pattern: ScanPattern
    action_arcs: Array
    """[actions]: records with the fields of `Arc`."""
    radius_m: float
    straight_reward: float
    max_steps: int

    poses: Floats
    """[env_count, POSE_SPEC.size]."""
    world_indices: Ints
    cells: Array
    """[env_count]: records with the fields of `GridCell`, stored for early lookup and prefetch."""
    cell_indices: Ints
    """[env_count, 2]: the row and the column of each of `cells`."""

    def step_dynamics(self, actions: Ints, block_start: int, env_count: int) -> None:
        # Most steps stay in their cell. Its header is then not read, and its shapes are still cached.
        changed_cells = 0
        for lane in range(env_count):
            index: Any = np.uint64(block_start + lane)
            pose = advance_pose(load_pose(self.poses, index), self.action_arcs[np.uint64(actions[index])])
            _store_pose(self.poses, index, pose)
            cell = self.cells[index]
            row, column, cell.x_m, cell.y_m = locate_point(self.pool.grid, pose.x_m, pose.y_m)
            if (row != self.cell_indices[index, 0]) | (column != self.cell_indices[index, 1]):
                prefetch_header(self.pool.grid, self.world_indices[index], row, column)
                changed_cells |= 1 << lane
            else:
                prefetch(self.pool.grid.shapes, cell.offset)
        while changed_cells:
            lane, changed_cells = pop_lowest_bit(changed_cells)
            index = np.uint64(block_start + lane)
            _update_cell(self, index)

    def reset_episode(self, rng_states: Ints, index: int) -> None:
        start_index = select_start(self.pool, rng_states, index)
        self.world_indices[index] = self.pool.start_worlds[start_index]
        _store_pose(self.poses, index, load_pose(self.start_poses, start_index))
        _update_cell(self, index)

    def compute_transition(self, actions: Ints, step_count: int, index: int) -> Transition:
        # The step is swept backward from its end, so that the collision check and the scan share one cell.
        reversed_arc = self.action_arcs[np.uint64(mirror_action(actions[index]))]
        cos, sin = _load_heading(self.poses, index)
        cell = self.cells[index]
        collided = swept_disc_collides(self.pool.grid, cell, -cos, -sin, reversed_arc, self.radius_m)
        reward = compute_reward(actions[index], collided, self.straight_reward)
        return Transition(reward, collided, step_count >= self.max_steps)

    def write_observation(self, rng_states: Ints, step_count: int, observation: Floats, index: int) -> None:
        cos, sin = _load_heading(self.poses, index)
        cast_scan(self.pool.grid, self.cells[index], cos, sin, self.scan_pattern, observation)

    def write_info(self, info: Floats, block_start: int, env_count: int) -> None:
        rewards = load_partial(info, (HEADER.reward, block_start), env_count)
        collided = load_partial(info, (HEADER.terminated, block_start), env_count)
        store(info, (_INFO.collided, block_start), collided, env_count)
        store(info, (_INFO.straight, block_start), ops.where(collided > 0, 0.0, rewards), env_count)
        store(info, (_INFO.collision, block_start), ops.where(collided > 0, rewards, 0.0), env_count)
        for index in range(np.uint64(block_start), np.uint64(block_start + env_count)):
            info[_INFO.world_index, index] = self.world_indices[index]
            for column in range(_POSE_SIZE):
                info[_INFO.state + column, index] = self.poses[index, column]


def create_simulation(config: DriveConfig, pool: DrivePool, env_count: int) -> DriveSimulation:
    """Allocate the simulation of `env_count` cars, which start their episodes in `pool`."""
    scan_pattern = make_scan_pattern(config.bearings_rad, config.range_m)
    return DriveSimulation(
        pool=pool.world_pool.arrays,
        start_poses=pool.start_poses,
        scan_pattern=scan_pattern if config.has_moving_obstacles else specialize_pattern(scan_pattern),
        action_arcs=np.array(
            make_action_arcs(config.speed_m_s, config.turn_rate_rad_s, config.dt_s), _ARC_DTYPE
        ),
        radius_m=config.radius_m,
        straight_reward=config.straight_reward,
        max_steps=config.max_steps,
        poses=np.zeros((env_count, POSE_SPEC.size)),
        world_indices=np.zeros(env_count, np.int32),
        cells=np.zeros(env_count, GRID_CELL_DTYPE),
        cell_indices=np.zeros((env_count, 2), np.int32),
    )


@kernel
def step_cars(
    simulation: DriveSimulation, episodes: Episodes, actions: Ints, outputs: Outputs, queue: WorkQueue
) -> None:
    """Step the cars that this thread claims from `queue`."""
    step_environments(simulation, episodes, actions, outputs, queue)


@inline
def load_pose(poses: Floats, index: int) -> Pose:
    """Return row `index` of `poses` [n, POSE_SPEC.size]."""
    row = poses[index]
    return Pose(row[_POSE.position_m], row[_POSE.position_m + 1], row[_POSE.heading], row[_POSE.heading + 1])


@inline
def _load_heading(poses: Floats, index: int) -> tuple[Real, Real]:
    """Return the cosine and the sine of a car's heading, in the precision of the grid."""
    pose = load_pose(poses, index)
    return np.float32(pose.cos), np.float32(pose.sin)


@inline
def _store_pose(poses: Floats, index: int, pose: Pose) -> None:
    row = poses[index]
    row[_POSE.position_m] = pose.x_m
    row[_POSE.position_m + 1] = pose.y_m
    row[_POSE.heading] = pose.cos
    row[_POSE.heading + 1] = pose.sin


@inline
def _update_cell(simulation: DriveSimulation, index: int) -> None:
    """Look up the grid cell at the pose of car `index`, and prefetch its shapes."""
    pose = load_pose(simulation.poses, index)
    cell = find_cell(simulation.pool.grid, simulation.world_indices[index], pose.x_m, pose.y_m)
    store_cell(simulation.cells, index, cell)
    row, column, _, _ = locate_point(simulation.pool.grid, pose.x_m, pose.y_m)
    simulation.cell_indices[index, 0] = row
    simulation.cell_indices[index, 1] = column
    prefetch_cell(simulation.pool.grid, cell)
