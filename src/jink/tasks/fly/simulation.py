"""The compiled simulation of the fly task."""

import math
from typing import NamedTuple

import numpy as np

from jink.backends.jit import inline
from jink.backends.random import sample_interval
from jink.core.array_spec import ArraySpec
from jink.core.arrays import Array, Floats, Ints
from jink.geometry.arcs import make_straight_arc
from jink.geometry.rotations import Vector3, compute_body_axes
from jink.sensors.motion_sensors import (
    MotionSensors,
    create_motion_sensors,
    reset_motion_sensors,
    write_motion,
)
from jink.sensors.observation_specs import make_onboard_observation_spec
from jink.tasks.autoreset import Transition
from jink.tasks.flight_env import copy_block_columns, create_quadrotors
from jink.tasks.fly.config import (
    FLY_STATE_SPEC,
    MAX_HEIGHT_M,
    MIN_HEIGHT_M,
    START_HEIGHT_M,
    FlyConfig,
    compute_time_limit,
)
from jink.tasks.fly.rewards import (
    NEAR_MISS_RADIUS_RATIO,
    RewardTerms,
    compute_reward_terms,
    compute_tracking_reward,
)
from jink.tasks.fly.sensors import RangeBeams, create_range_beams, sample_ranges, write_ranges
from jink.tasks.info import InfoLayout
from jink.tasks.onboard_flight import PREVIOUS, PREVIOUS_SPEC, make_hover_state, step_with_sensors
from jink.vehicles.quadrotor.batch import (
    VEHICLE,
    QuadrotorBatch,
    get_attitude,
    reset_quadrotor,
)
from jink.vehicles.quadrotor.blocks import allocate_blocks, get_value, get_vector3, set_values
from jink.vehicles.quadrotor.specs import ROTOR_COUNT, STATE_SPEC
from jink.worlds.collision import swept_disc_collides
from jink.worlds.pool import PoolArrays, select_start
from jink.worlds.uniform_grid import GridCell, UniformGrid, find_cell

INFO_LAYOUT = InfoLayout(
    FLY_STATE_SPEC, ROTOR_COUNT, ("collided", "out_of_bounds", "near_miss", "arrived"), RewardTerms._fields
)
_INFO = INFO_LAYOUT.offsets
_INFO_STATE = FLY_STATE_SPEC.offsets
_VEHICLE_STATE_COLUMNS = (0, STATE_SPEC.size)
_OUTCOME_COUNT = len(INFO_LAYOUT.outcomes)
_RESULT_COUNT = _OUTCOME_COUNT + len(INFO_LAYOUT.reward_terms)

# The offsets up to that of the first beam do not depend on these arguments.
_OBSERVATION = make_onboard_observation_spec(beam_count=1, range_m=1.0, has_true_state=False).offsets

_MAX_SWEPT_DISTANCE_M = 2.0  # of one step's collision check: 100 m/s at the default control period
_MIN_SWEPT_DISTANCE_M = 1e-12  # gives the path of a stationary vehicle a direction
_TIME_TOLERANCE_S = 1e-9


class Course(NamedTuple):
    """The geometry and rules of a crossing. Positions are relative to the start."""

    start_in_world_m: tuple[float, float]
    finish_x_m: float
    half_width_m: float
    collision_radius_m: float
    speed_range_m_s: tuple[float, float]
    time_limit_terms: tuple[float, float]
    crash_cost: float
    dt_s: float


@inline
def _find_vehicle_cell(pool: PoolArrays, course: Course, start_index: int, position_m: Vector3) -> GridCell:
    start_x_m, start_y_m = course.start_in_world_m
    world_index = pool.start_worlds[start_index]
    return find_cell(pool.grid, world_index, start_x_m + position_m.x, start_y_m + position_m.y)


@inline
def _check_swept_path(
    grid: UniformGrid, cell: GridCell, offset_x_m: float, offset_y_m: float, radius_m: float
) -> tuple[bool, bool]:
    """Return (near miss, collision) for a disc swept from `cell` by (`offset_x_m`, `offset_y_m`)."""
    length_m = math.sqrt(offset_x_m**2 + offset_y_m**2) + _MIN_SWEPT_DISTANCE_M
    cos = (offset_x_m + _MIN_SWEPT_DISTANCE_M) / length_m
    sin = offset_y_m / length_m
    path = make_straight_arc(length_m)
    is_near_miss = swept_disc_collides(grid, cell, cos, sin, path, radius_m * NEAR_MISS_RADIUS_RATIO)
    return is_near_miss, is_near_miss and swept_disc_collides(grid, cell, cos, sin, path, radius_m)


class FlySimulation(NamedTuple):
    """A `FlightSimulation` in a pool of forests."""

    quadrotors: QuadrotorBatch
    motion_sensors: MotionSensors
    beams: RangeBeams
    pool: PoolArrays
    course: Course
    true_state_size: int
    """The number of leading state columns that are appended to the observation."""
    start_indices: Ints
    """[vehicles]: the index of each episode's start in `pool`."""
    commanded_speeds_m_s: Floats
    previous_positions_m: Floats
    """Blocks of the position before the latest step."""
    step_results: Floats
    """Blocks of the latest step's outcomes and reward terms, in the order of `INFO_LAYOUT`."""

    def step_dynamics(self, actions: Array, block_start: int, env_count: int) -> None:
        step_with_sensors(self, actions, block_start, self.course.dt_s)

    def reset_episode(self, rng_states: Ints, index: int) -> None:
        self.start_indices[index] = select_start(self.pool, rng_states, index)
        self.commanded_speeds_m_s[index] = sample_interval(rng_states, index, self.course.speed_range_m_s)
        reset_motion_sensors(self.motion_sensors, rng_states, index, START_HEIGHT_M)
        hover = make_hover_state(Vector3(0.0, 0.0, START_HEIGHT_M), 0.0)
        reset_quadrotor(self.quadrotors, rng_states, index, hover)
        set_values(self.previous_positions_m, index, PREVIOUS.position_m, hover.position_m)

    def compute_transition(self, actions: Array, step_count: int, index: int) -> Transition:
        course = self.course
        position_m = get_vector3(self.quadrotors.vehicles, index, VEHICLE.position_m)
        previous_m = get_vector3(self.previous_positions_m, index, PREVIOUS.position_m)
        is_near_miss, has_collided = _check_swept_path(
            self.pool.grid,
            _find_vehicle_cell(self.pool, course, self.start_indices[index], position_m),
            previous_m.x - position_m.x,
            previous_m.y - position_m.y,
            course.collision_radius_m,
        )
        is_in_corridor = (
            MIN_HEIGHT_M <= position_m.z <= MAX_HEIGHT_M and abs(position_m.y) <= course.half_width_m
        )
        has_crashed = has_collided or not is_in_corridor

        commanded_m_s = self.commanded_speeds_m_s[index]
        forward_m_s = get_vector3(self.quadrotors.vehicles, index, VEHICLE.velocity_m_s).x
        tracking_reward = compute_tracking_reward(
            forward_m_s / commanded_m_s, position_m.z - START_HEIGHT_M, position_m.y / course.half_width_m
        )
        time_limit_s = compute_time_limit(course.time_limit_terms, commanded_m_s)
        is_timed_out = step_count * course.dt_s >= time_limit_s - _TIME_TOLERANCE_S
        has_finished = position_m.x >= course.finish_x_m
        terms = compute_reward_terms(
            tracking_reward, is_near_miss, has_crashed, course.crash_cost, course.dt_s
        )
        outcomes = (has_collided, not is_in_corridor, is_near_miss, has_finished and not has_crashed)
        set_values(self.step_results, index, 0, outcomes)
        set_values(self.step_results, index, _OUTCOME_COUNT, terms)
        return Transition(
            reward=terms.tracking + terms.proximity + terms.crash,
            terminated=has_crashed,
            timed_out=is_timed_out or has_finished,
        )

    def write_observation(self, rng_states: Ints, step_count: int, observation: Floats, index: int) -> None:
        vehicles = self.quadrotors.vehicles
        write_motion(self.motion_sensors, rng_states, index, observation[: _OBSERVATION.commanded_speed_m_s])
        observation[_OBSERVATION.commanded_speed_m_s] = self.commanded_speeds_m_s[index]
        if step_count % self.beams.range_period_steps == 0:
            position_m = get_vector3(vehicles, index, VEHICLE.position_m)
            cell = _find_vehicle_cell(self.pool, self.course, self.start_indices[index], position_m)
            axes = compute_body_axes(get_attitude(vehicles, index))
            sample_ranges(self.beams, self.pool.grid, cell, position_m.z, axes, rng_states, index)
        write_ranges(self.beams, index, observation[_OBSERVATION.ranges_m :])
        true_state_offset = len(observation) - self.true_state_size
        for column in range(self.true_state_size):
            observation[true_state_offset + column] = get_value(vehicles, index, column)

    def write_info(self, info: Floats, block_start: int, env_count: int) -> None:
        vehicles = self.quadrotors.vehicles
        copy_block_columns(info, _INFO.state, vehicles, _VEHICLE_STATE_COLUMNS, block_start, env_count)
        copy_block_columns(
            info, _INFO.collided, self.step_results, (0, _RESULT_COUNT), block_start, env_count
        )
        for index in range(np.uint64(block_start), np.uint64(block_start + env_count)):
            info[_INFO.state + _INFO_STATE.commanded_speed_m_s, index] = self.commanded_speeds_m_s[index]
            info[_INFO.world_index, index] = self.pool.start_worlds[self.start_indices[index]]

    def write_fallback_observation(self, observation: Floats) -> None:
        observation[:] = 0


def compute_query_radius(config: FlyConfig) -> float:
    """Return the maximum distance in m from a vehicle that a beam or a collision check reaches."""
    return max(config.range_m, config.radius_m * NEAR_MISS_RADIUS_RATIO + _MAX_SWEPT_DISTANCE_M)


def _count_true_state_columns(spec: ArraySpec) -> int:
    return spec.size - spec.get_offset("position_m") if "position_m" in spec else 0


def create_fly_simulation(config: FlyConfig, pool: PoolArrays, env_count: int) -> FlySimulation:
    """Allocate the simulation of `env_count` environments in the forests of `pool`."""
    course = Course(
        start_in_world_m=config.forest.start_m,
        finish_x_m=config.forest.last_m,
        half_width_m=config.width_m / 2,
        collision_radius_m=config.radius_m,
        speed_range_m_s=config.speed_m_s,
        time_limit_terms=config.time_limit_terms,
        crash_cost=config.crash_cost,
        dt_s=config.dt_s,
    )
    return FlySimulation(
        quadrotors=create_quadrotors(config, env_count),
        motion_sensors=create_motion_sensors(config.sensor_noise, env_count),
        beams=create_range_beams(config, env_count),
        pool=pool,
        course=course,
        true_state_size=_count_true_state_columns(config.observation_spec),
        start_indices=np.zeros(env_count, np.int32),
        commanded_speeds_m_s=np.zeros(env_count),
        previous_positions_m=allocate_blocks(env_count, PREVIOUS_SPEC.size),
        step_results=allocate_blocks(env_count, _RESULT_COUNT),
    )
