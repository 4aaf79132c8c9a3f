"""The Gymnasium vector environment of `roam` and `navigate`."""

from functools import cached_property, partial

import numpy as np

from jink.core.arrays import Floats
from jink.tasks.cars.config import STATE_SPEC, CarTaskConfig, NavigateConfig, RoamConfig
from jink.tasks.cars.lidar_env import LidarCarEnv, estimate_step_cost_s, make_clearance_query
from jink.tasks.cars.metrics import compute_window_s
from jink.tasks.cars.moving_simulation import (
    MovingCarSimulation,
    step_cars_and_obstacles,
    write_privileged_obstacles,
)
from jink.tasks.cars.odometry import SKID_SPEC, create_odometry, observe_skidding
from jink.tasks.cars.pool import CarPool
from jink.tasks.cars.sensing import make_lidar
from jink.tasks.cars.simulation import (
    EPISODE_STATE_SPEC,
    INFO_LAYOUT,
    PRIVILEGED_SPEC,
    CarSimulation,
    ObservationOffsets,
    TaskParameters,
    step_cars,
)
from jink.tasks.cars.teacher import follow_path_direction
from jink.tasks.info import InfoDecoder
from jink.tasks.moving.batch import create_obstacle_batch
from jink.tasks.moving.observations import CRITICAL_OBSTACLES_SPEC, add_obstacle_info
from jink.vehicles.actuators import compute_lag_decay
from jink.vehicles.car.factory import create_cars
from jink.vehicles.car.specs import ACTION_SPEC, MOTION_SPEC
from jink.worlds.generators.arena import MAX_ARENA_OBSTACLES


class CarEnv(LidarCarEnv):
    """`env_count` cars, each alone in a world of `pool`."""

    privileged_spec = PRIVILEGED_SPEC

    def __init__(self, task: CarTaskConfig, pool: CarPool, env_count: int, thread_count: int | None) -> None:
        super().__init__(
            task,
            env_count,
            lambda: _create_simulation(task, pool, env_count),
            step_cars_and_obstacles if pool.moving_pool else step_cars,
            info_decoder=_make_info_decoder(task, pool),
            step_cost_s=estimate_step_cost_s(task),
            threads=thread_count,
        )
        self.task = task
        self._pool = pool
        self._world_pool = pool.world_pool
        if task.has_goal:
            self.compute_teacher_actions = partial(
                follow_path_direction, can_turn_in_place=task.vehicle.can_turn_in_place
            )
        if obstacles := self.simulation.obstacles:
            self.privileged_spec = PRIVILEGED_SPEC + CRITICAL_OBSTACLES_SPEC
            self._info_decoder = add_obstacle_info(self._info_decoder, obstacles, ACTION_SPEC.size)
        if task.skid_fraction:
            self.privileged_spec += SKID_SPEC

    def get_true_state(self) -> Floats:
        simulation = self.simulation
        states = self._start_states.take(simulation.start_indices, axis=0)
        motion_columns = slice(MOTION_SPEC.size)  # a prefix of both layouts
        states[:, motion_columns] = simulation.cars.states[:, motion_columns]
        collided = EPISODE_STATE_SPEC.get_field(simulation.episode_states, "collided")
        states[:, STATE_SPEC.get_index("collided")] = collided
        return np.hstack([states, simulation.obstacles.contacts]) if simulation.obstacles else states

    def get_privileged_observations(self) -> Floats:
        if self.simulation.obstacles:  # not in the step, since only a critic reads them
            self._thread_pool.run(write_privileged_obstacles, self.simulation)
        observations = super().get_privileged_observations()
        if not self.task.skid_fraction:
            return observations
        return np.hstack([observations, observe_skidding(self.simulation.cars.states)], dtype=np.float32)

    def get_moving_obstacles(self) -> Floats:
        obstacles = self.simulation.obstacles
        return obstacles.copy_obstacles() if obstacles else super().get_moving_obstacles()

    @cached_property
    def _start_states(self) -> Floats:
        """[starts, STATE_SPEC.size]: the fields that are constant in an episode, and zeros."""
        states = np.zeros((len(self._pool.starts.poses), STATE_SPEC.size))
        states[:, STATE_SPEC.get_index("goal_m")] = self._pool.starts.goals_m
        states[:, STATE_SPEC.get_index("reference_length_m")] = self._pool.reference_lengths_m
        states[:, STATE_SPEC.get_index("coverage_cell_count")] = self._pool.coverage_cell_counts
        return states


def _create_simulation(task: CarTaskConfig, pool: CarPool, env_count: int) -> CarSimulation:
    offsets = task.observation_spec.offsets
    simulation = CarSimulation(
        cars=create_cars(task.vehicle, env_count, task.scatter),
        lidar=make_lidar(task),
        observation_offsets=ObservationOffsets(
            goal_m=offsets.goal_m if task.has_goal else 0,
            speed_m_s=offsets.speed_m_s,
            yaw_rate_rad_s=offsets.yaw_rate_rad_s,
        ),
        parameters=_make_task_parameters(task),
        pool=pool.world_pool.arrays,
        starts=pool.starts,
        path_fields=pool.path_fields,
        start_indices=np.zeros(env_count, np.int32),
        episode_states=np.zeros((env_count, EPISODE_STATE_SPEC.size)),
        privileged_observations=np.zeros((env_count, PRIVILEGED_SPEC.size), np.float32),
        odometry=create_odometry(task, env_count),
    )
    if not pool.moving_pool:
        return simulation
    min_slot_count = MAX_ARENA_OBSTACLES if task.has_arenas else 1  # the same in every pool of the task
    return MovingCarSimulation(*simulation)._replace(
        obstacles=create_obstacle_batch(
            pool.moving_pool, simulation.cars.footprint, task.dt_s, env_count, min_slot_count
        ),
        privileged_observations=np.zeros(
            (env_count, PRIVILEGED_SPEC.size + CRITICAL_OBSTACLES_SPEC.size), np.float32
        ),
    )


def _make_info_decoder(task: CarTaskConfig, pool: CarPool) -> InfoDecoder:
    query = make_clearance_query(task, pool.world_pool)
    if task.has_goal:
        return InfoDecoder(INFO_LAYOUT, query.compute_clearances, excluded_names={"displacement", "straight"})
    goal_names = {"goal_m", "path_distance_m", "arrived", "progress", "arrival", "turn_change"}
    unused_term = "displacement" if _make_task_parameters(task).straight_reward else "straight"
    return InfoDecoder(INFO_LAYOUT, query.compute_clearances, excluded_names=goal_names | {unused_term})


def _make_task_parameters(task: CarTaskConfig) -> TaskParameters:
    return TaskParameters(
        has_goal=task.has_goal,
        goal_tolerance_m=task.goal_tolerance_m if isinstance(task, NavigateConfig) else 0.0,
        max_steps=task.max_steps,
        straight_reward=task.straight_reward if isinstance(task, RoamConfig) else 0.0,
        collision_penalty=task.crash_cost,
        proximity_penalty=task.near_cost * task.dt_s,
        proximity_threshold_m=task.near_m,
        moving_proximity_threshold_m=task.moving_near_m,
        moving_collision_penalty=task.moving_crash_cost,
        moving_proximity_penalty=task.moving_near_cost * task.dt_s,
        trailing_rate=1 - compute_lag_decay(task.dt_s, compute_window_s(task.vehicle)),
    )
