"""Resets and advances the moving obstacles of one environment."""

import math

import numpy as np

from jink.backends.jit import inline
from jink.backends.random import sample_uniform
from jink.backends.simd import SIMD_WIDTH, load, pop_lowest_bit, prefetch, store, to_bitmask
from jink.core.arrays import Ints
from jink.geometry.rotations import rotate_2d
from jink.tasks.moving.batch import (
    ROW,
    CarMotion,
    ObstacleBatch,
    clear_slot,
    get_world_record,
    load_pair,
    sample_between,
)
from jink.tasks.moving.pedestrians import sample_pedestrian, select_waypoint, steer_pedestrians
from jink.tasks.moving.scripted import follow_trajectory, sample_scripted_obstacle, sample_segment
from jink.vehicles.car.footprint import compute_point_clearance

_MAX_ATTEMPTS = 32
_MIN_START_TIME_TO_CONTACT_S = 1.0  # for a sampled obstacle that heads straight for a stationary car
_SEED_RANGE = 2.0**53


@inline
def reset_obstacles(
    batch: ObstacleBatch, world_index: int, car: CarMotion, rng_states: Ints, index: int
) -> None:
    """Sample the obstacles of a new episode. One that finds no start clear of `car` is omitted.

    Args:
        batch: The obstacles.
        world_index: The episode's world.
        car: The car at its start.
        rng_states: The environments' random streams, which seed those of the obstacles.
        index: The environment.
    """
    batch.world_indices[index] = world_index
    batch.rng_states[index] = np.uint64(_SEED_RANGE * sample_uniform(rng_states, index))
    batch.contacts[index][:] = 0
    batch.steering_phases[index] = 0
    world = get_world_record(batch, index)
    state = batch.states[index]
    for slot in range(state.shape[1]):
        clear_slot(state, slot)

    for slot in range(world.scripted_stop):
        is_valid = False
        for _ in range(_MAX_ATTEMPTS):
            if slot < world.pedestrian_stop:
                is_valid = sample_pedestrian(batch, slot, index)
            else:
                sample_scripted_obstacle(batch, slot, index)
                sample_segment(batch, slot, index)
                is_valid = True
            speed_m_s = math.sqrt(state[ROW.vx_m_s, slot] ** 2 + state[ROW.vy_m_s, slot] ** 2)
            min_clearance_m = _MIN_START_TIME_TO_CONTACT_S * speed_m_s
            is_valid = is_valid and _compute_car_clearance(batch, car, slot, index) > min_clearance_m
            if is_valid:
                break
        if not is_valid:
            clear_slot(state, slot)

    for _ in range(_MAX_ATTEMPTS):
        batch.times_s[index] = sample_between(batch, 0.0, world.max_start_time_s, index)
        is_complete = True
        for slot in range(world.scripted_stop, world.obstacle_count):
            follow_trajectory(batch, slot, index)
            if _compute_car_clearance(batch, car, slot, index) <= 0:
                clear_slot(state, slot)
                is_complete = False
        if is_complete:
            break


@inline
def _compute_car_clearance(batch: ObstacleBatch, car: CarMotion, slot: int, index: int) -> float:
    state = batch.states[index]
    dx_m = state[ROW.x_m, slot] - car.x_m
    dy_m = state[ROW.y_m, slot] - car.y_m
    forward_m, left_m = rotate_2d(dx_m, dy_m, car.cos, -car.sin)
    return compute_point_clearance(batch.footprint, forward_m, left_m) - state[ROW.radius_m, slot]


@inline
def step_obstacles(batch: ObstacleBatch, car: CarMotion, index: int) -> None:
    """Advance the obstacles of environment `index` by one step, at whose start the car is at `car`."""
    world = get_world_record(batch, index)
    state = batch.states[index]
    next_index = min(int(np.int64(index)) + 1, len(batch.states) - 1)
    next_state = batch.states[next_index]
    for first_slot in range(0, world.obstacle_count, SIMD_WIDTH):
        for row in range(ROW.duration_s + 1):  # the rows that every step reads
            prefetch(next_state, (row, first_slot))
    if batch.steering_phases[next_index] == 0:
        for first_slot in range(0, world.pedestrian_stop, SIMD_WIDTH):
            for row in range(ROW.target_vx_m_s, ROW.static_clearance_m + 1):
                prefetch(next_state, (row, first_slot))
    phase = batch.steering_phases[index]
    if phase == 0:
        steer_pedestrians(batch, car, index)
    batch.steering_phases[index] = phase + 1 if phase + 1 < batch.steering_step_count else 0
    batch.times_s[index] += batch.dt_s
    for first_slot in range(0, world.obstacle_count, SIMD_WIDTH):
        x, y = load_pair(state, ROW.x_m, first_slot)
        vx, vy = load_pair(state, ROW.vx_m_s, first_slot)
        remaining_s = load(state, (ROW.remaining_s, first_slot)) - batch.dt_s
        store(state, (ROW.x_m, first_slot), x + vx * batch.dt_s, SIMD_WIDTH)
        store(state, (ROW.y_m, first_slot), y + vy * batch.dt_s, SIMD_WIDTH)
        store(state, (ROW.remaining_s, first_slot), remaining_s, SIMD_WIDTH)
        lanes = to_bitmask(remaining_s <= 0.0, world.obstacle_count - first_slot)
        while lanes:
            lane, lanes = pop_lowest_bit(lanes)
            slot = first_slot + lane
            if slot < world.pedestrian_stop:
                select_waypoint(batch, slot, index)
                continue
            for axis in range(2):
                state[ROW.previous_x_m + axis, slot] = state[ROW.x_m + axis, slot]
                state[ROW.previous_vx_m_s + axis, slot] = state[ROW.vx_m_s + axis, slot]
            if slot < world.scripted_stop:
                sample_segment(batch, slot, index)
            else:
                follow_trajectory(batch, slot, index)
