"""The compiled simulation of the fly3d task."""

import math
from typing import NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.random import sample_integer, sample_interval
from jink.core.arrays import Array, Floats, Ints
from jink.geometry.rotations import Vector3, add_scaled, compute_body_axes, dot, rotate_to_body
from jink.sensors.depth_camera import DepthCameras, create_depth_cameras, reset_camera, write_depths
from jink.sensors.motion_sensors import (
    MotionSensors,
    create_motion_sensors,
    reset_motion_sensors,
    write_motion,
)
from jink.sensors.noise import NORMAL_TABLE_SIZE
from jink.sensors.observation_specs import MAX_GOAL_OFFSET_M, make_depth_observation_spec
from jink.tasks.autoreset import Transition
from jink.tasks.flight_env import copy_block_columns, create_quadrotors
from jink.tasks.fly3d.config import EPISODE_SPEC, FLY3D_STATE_SPEC, Fly3dConfig
from jink.tasks.fly3d.pool import Fly3dPool, Fly3dPoolArrays
from jink.tasks.fly3d.progress import (
    ProgressTracker,
    advance_track,
    compute_heading,
    create_progress_tracker,
    find_path,
    restart_track,
)
from jink.tasks.fly3d.rewards import RewardTerms, RewardWeights, StepMeasures, compute_reward_terms
from jink.tasks.info import InfoLayout
from jink.tasks.onboard_flight import PREVIOUS, PREVIOUS_SPEC, make_hover_state, step_with_sensors
from jink.vehicles.quadrotor.batch import (
    VEHICLE,
    QuadrotorBatch,
    get_attitude,
    reset_quadrotor,
    select_quadrotors,
)
from jink.vehicles.quadrotor.blocks import (
    allocate_blocks,
    get_value,
    get_vector3,
    select_vehicles,
    set_value,
    set_values,
)
from jink.vehicles.quadrotor.specs import ROTOR_COUNT, STATE_SPEC
from jink.worlds.pool import select_start
from jink.worlds.three_d.distances import sweep_sphere

INFO_LAYOUT = InfoLayout(
    FLY3D_STATE_SPEC,
    ROTOR_COUNT,
    ("collided", "overspeed", "passed_waypoint", "arrived"),
    RewardTerms._fields,
)
_INFO = INFO_LAYOUT.offsets
_OUTCOME_COUNT = len(INFO_LAYOUT.outcomes)
_RESULT_COUNT = _OUTCOME_COUNT + len(INFO_LAYOUT.reward_terms)
_VEHICLE_STATE_SIZE = STATE_SPEC.size
_EPISODE_SIZE = EPISODE_SPEC.size

EPISODE = EPISODE_SPEC.offsets
# The offsets up to that of the first pixel do not depend on these arguments.
_OBSERVATION = make_depth_observation_spec(rows=1, columns=1, range_m=1.0).offsets

_AWAY_FROM_GOAL = -1.0  # the value of `hover_s`


class Rules(NamedTuple):
    radius_m: float
    speed_limit_range_m_s: tuple[float, float]
    overspeed_ratio: float
    goal_radius_m: float
    goal_speed_m_s: float
    goal_noise_std_m: float
    hover_s: float
    max_steps: int
    reward_weights: RewardWeights
    dt_s: float


class Outcomes(NamedTuple):
    """The events of one step, in the order of `INFO_LAYOUT`."""

    collided: bool
    overspeed: bool
    passed_waypoint: bool
    arrived: bool


class Fly3dSimulation(NamedTuple):
    """A `FlightSimulation` in a pool of 3D worlds."""

    quadrotors: QuadrotorBatch
    motion_sensors: MotionSensors
    cameras: DepthCameras
    pool: Fly3dPoolArrays
    rules: Rules
    progress: ProgressTracker
    world_indices: Ints
    """[vehicles]: the index of each episode's world in `pool`."""
    goal_indices: Ints
    """[vehicles]: the row of each episode's current waypoint in `pool.goals_m`."""
    episodes: Floats
    """Blocks of `EPISODE_SPEC`."""
    previous_positions_m: Floats
    """Blocks of the position before the latest step."""
    step_results: Floats
    """Blocks of the latest step's outcomes and reward terms, in the order of `INFO_LAYOUT`."""

    def step_dynamics(self, actions: Array, block_start: int, env_count: int) -> None:
        step_with_sensors(self, actions, block_start, self.rules.dt_s)

    def reset_episode(self, rng_states: Ints, index: int) -> None:
        start_index = select_start(self.pool, rng_states, index)
        self.world_indices[index] = self.pool.start_worlds[start_index]
        _set_goal(self, index, self.pool.goal_offsets[self.world_indices[index]])
        speed_limit_m_s = sample_interval(rng_states, index, self.rules.speed_limit_range_m_s)
        set_value(self.episodes, index, EPISODE.speed_limit_m_s, speed_limit_m_s)
        x_m, y_m, z_m, yaw_rad = self.pool.start_poses[start_index]
        hover = make_hover_state(Vector3(x_m, y_m, z_m), yaw_rad)
        reset_quadrotor(self.quadrotors, rng_states, index, hover)
        reset_motion_sensors(self.motion_sensors, rng_states, index, z_m)
        reset_camera(self.cameras, rng_states, index)
        set_values(self.previous_positions_m, index, PREVIOUS.position_m, hover.position_m)

    def compute_transition(self, actions: Array, step_count: int, index: int) -> Transition:
        rules = self.rules
        outcomes = _apply_rules(self, step_count, index)
        measures = _measure_step(self, step_count == 0 or outcomes.passed_waypoint, index)
        terms = compute_reward_terms(
            measures, outcomes.arrived, outcomes.collided, rules.reward_weights, rules.dt_s
        )
        set_values(self.step_results, index, 0, outcomes)
        set_values(self.step_results, index, _OUTCOME_COUNT, terms)
        return Transition(
            reward=terms.progress
            + terms.stagnation
            + terms.proximity
            + terms.sideslip
            + terms.speeding
            + terms.arrival
            + terms.crash,
            terminated=outcomes.collided or outcomes.arrived,
            timed_out=step_count >= rules.max_steps,
        )

    def write_observation(self, rng_states: Ints, step_count: int, observation: Floats, index: int) -> None:
        position_m = get_vector3(self.quadrotors.vehicles, index, VEHICLE.position_m)
        attitude = get_attitude(self.quadrotors.vehicles, index)
        write_motion(self.motion_sensors, rng_states, index, observation[: _OBSERVATION.goal_m])
        offset_m = add_scaled(get_vector3(self.episodes, index, EPISODE.goal_m), -1.0, position_m)
        goal_m = rotate_to_body(compute_body_axes(attitude), offset_m)
        normal_samples = self.motion_sensors.normal_table[
            sample_integer(rng_states, index, NORMAL_TABLE_SIZE) :
        ]
        for axis in range(3):
            measured_m = goal_m[axis] + self.rules.goal_noise_std_m * normal_samples[axis]
            observation[_OBSERVATION.goal_m + axis] = ops.clip(
                measured_m, -MAX_GOAL_OFFSET_M, MAX_GOAL_OFFSET_M
            )
        observation[_OBSERVATION.speed_limit_m_s] = get_value(self.episodes, index, EPISODE.speed_limit_m_s)
        write_depths(
            self.cameras,
            self.pool.solids,
            self.world_indices[index],
            (position_m, attitude),
            step_count,
            rng_states,
            index,
            observation[_OBSERVATION.depth_m :],
        )

    def write_info(self, info: Floats, block_start: int, env_count: int) -> None:
        vehicles = self.quadrotors.vehicles
        copy_block_columns(info, _INFO.state, vehicles, (0, _VEHICLE_STATE_SIZE), block_start, env_count)
        episode_row = _INFO.state + _VEHICLE_STATE_SIZE
        copy_block_columns(info, episode_row, self.episodes, (0, _EPISODE_SIZE), block_start, env_count)
        copy_block_columns(
            info, _INFO.collided, self.step_results, (0, _RESULT_COUNT), block_start, env_count
        )
        for index in range(np.uint64(block_start), np.uint64(block_start + env_count)):
            info[_INFO.world_index, index] = self.world_indices[index]

    def write_fallback_observation(self, observation: Floats) -> None:
        observation[:] = 0

    def select_envs(self, indices: Ints) -> Fly3dSimulation:
        """Return a copy with only the environments at `indices`."""
        pool = self.pool
        if pool.is_assigned:
            pool = pool._replace(
                start_poses=pool.start_poses[indices], start_worlds=pool.start_worlds[indices]
            )
        return self._replace(
            quadrotors=select_quadrotors(self.quadrotors, indices),
            motion_sensors=self.motion_sensors.select_vehicles(indices),
            cameras=self.cameras.select_vehicles(indices),
            pool=pool,
            progress=self.progress._replace(tracks=self.progress.tracks[indices]),
            world_indices=self.world_indices[indices],
            goal_indices=self.goal_indices[indices],
            episodes=select_vehicles(self.episodes, indices),
            previous_positions_m=select_vehicles(self.previous_positions_m, indices),
            step_results=select_vehicles(self.step_results, indices),
        )


@inline
def _compute_distance(a_m: Vector3, b_m: Vector3) -> float:
    offset_m = add_scaled(a_m, -1.0, b_m)
    return math.sqrt(dot(offset_m, offset_m))


@inline
def _set_goal(simulation: Fly3dSimulation, index: int, goal_index: int) -> None:
    pool = simulation.pool
    simulation.goal_indices[index] = goal_index
    set_values(simulation.episodes, index, EPISODE.goal_m, pool.goals_m[goal_index])
    passed_count = goal_index - pool.goal_offsets[simulation.world_indices[index]]
    set_value(simulation.episodes, index, EPISODE.passed_waypoint_count, passed_count)


@inline
def _apply_rules(simulation: Fly3dSimulation, step_count: int, index: int) -> Outcomes:
    """Update the clearance, the waypoint and the hover time of environment `index` after a step."""
    rules = simulation.rules
    episodes = simulation.episodes
    world_index = simulation.world_indices[index]
    position_m = get_vector3(simulation.quadrotors.vehicles, index, VEHICLE.position_m)
    previous_m = get_vector3(simulation.previous_positions_m, index, PREVIOUS.position_m)
    clearance_m = sweep_sphere(simulation.pool.solids, world_index, previous_m, position_m, rules.radius_m)
    set_value(episodes, index, EPISODE.clearance_m, clearance_m)

    velocity_m_s = get_vector3(simulation.quadrotors.vehicles, index, VEHICLE.velocity_m_s)
    speed_m_s = math.sqrt(dot(velocity_m_s, velocity_m_s))
    is_near = (
        _compute_distance(position_m, get_vector3(episodes, index, EPISODE.goal_m)) <= rules.goal_radius_m
    )
    next_goal_index = simulation.goal_indices[index] + 1
    is_last = next_goal_index == simulation.pool.goal_offsets[world_index + 1]
    if is_near and not is_last:
        _set_goal(simulation, index, next_goal_index)
    hover_s = _AWAY_FROM_GOAL
    if is_near and is_last and speed_m_s < rules.goal_speed_m_s and step_count > 0:
        previous_hover_s = get_value(episodes, index, EPISODE.hover_s)
        hover_s = 0.0 if previous_hover_s < 0 else previous_hover_s + rules.dt_s
    set_value(episodes, index, EPISODE.hover_s, hover_s)
    return Outcomes(
        collided=clearance_m == 0,
        overspeed=speed_m_s > rules.overspeed_ratio * get_value(episodes, index, EPISODE.speed_limit_m_s),
        passed_waypoint=is_near and not is_last,
        arrived=clearance_m > 0 and hover_s > rules.hover_s - rules.dt_s / 2,
    )


@inline
def _measure_step(simulation: Fly3dSimulation, has_new_goal: bool, index: int) -> StepMeasures:
    """Advance the progress tracker of environment `index`, and return the arguments of its reward."""
    vehicles = simulation.quadrotors.vehicles
    position_m = get_vector3(vehicles, index, VEHICLE.position_m)
    velocity_m_s = get_vector3(vehicles, index, VEHICLE.velocity_m_s)
    goal_m = get_vector3(simulation.episodes, index, EPISODE.goal_m)
    remaining_m, _ = find_path(simulation.progress, simulation.goal_indices[index], goal_m, position_m)
    track = simulation.progress.tracks[index]
    if has_new_goal:
        restart_track(track, remaining_m, position_m)
    progress_m, record_progress_m, departure_m_s = advance_track(
        track, remaining_m, position_m, velocity_m_s, simulation.rules.dt_s
    )
    speed_m_s = math.sqrt(dot(velocity_m_s, velocity_m_s))
    return StepMeasures(
        progress_m=progress_m,
        record_progress_m=record_progress_m,
        departure_m_s=departure_m_s,
        sideslip_m_s=speed_m_s - dot(velocity_m_s, compute_heading(get_attitude(vehicles, index))),
        speed_m_s=speed_m_s,
        speed_limit_m_s=get_value(simulation.episodes, index, EPISODE.speed_limit_m_s),
        clearance_m=get_value(simulation.episodes, index, EPISODE.clearance_m),
        goal_distance_m=_compute_distance(position_m, goal_m),
    )


def create_fly3d_simulation(config: Fly3dConfig, pool: Fly3dPool, env_count: int) -> Fly3dSimulation:
    """Allocate the simulation of `env_count` environments in the worlds of `pool`."""
    rules = Rules(
        radius_m=config.radius_m,
        speed_limit_range_m_s=config.speed_limit_m_s,
        overspeed_ratio=config.overspeed_ratio,
        goal_radius_m=config.goal_radius_m,
        goal_speed_m_s=config.goal_speed_m_s,
        goal_noise_std_m=config.sensor_noise * config.goal_noise_m,
        hover_s=config.hover_s,
        max_steps=config.max_steps,
        reward_weights=RewardWeights(config.crash_cost, config.proximity_cost_per_s),
        dt_s=config.dt_s,
    )
    return Fly3dSimulation(
        quadrotors=create_quadrotors(config, env_count),
        motion_sensors=create_motion_sensors(config.sensor_noise, env_count),
        cameras=create_depth_cameras(
            config.camera, config.dt_s, config.sensor_noise, env_count, is_dropout_nan=config.lost_as_nan
        ),
        pool=pool.arrays,
        rules=rules,
        progress=create_progress_tracker(
            pool, config.radius_m, env_count, uses_paths=config.progress == "path"
        ),
        world_indices=np.zeros(env_count, np.int64),
        goal_indices=np.zeros(env_count, np.int64),
        episodes=allocate_blocks(env_count, EPISODE_SPEC.size),
        previous_positions_m=allocate_blocks(env_count, PREVIOUS_SPEC.size),
        step_results=allocate_blocks(env_count, _RESULT_COUNT),
    )
