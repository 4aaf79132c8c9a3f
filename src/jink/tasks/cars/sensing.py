"""The LIDAR and the collision check of a car in a pool of worlds, for any simulation that has these parts."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numba import float32

from jink.backends.jit import inline
from jink.backends.random import sample_symmetric
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import rotate_2d
from jink.sensors.lidar_2d import cast_scan
from jink.sensors.noise import add_range_noise, compute_dropout_threshold, make_normal_table
from jink.sensors.scan_pattern import ScanPattern, make_scan_pattern
from jink.tasks.cars.config import CarTaskConfig
from jink.vehicles.car.batch import get_displacement, get_heading, get_position
from jink.vehicles.car.factory import AnyCarBatch
from jink.vehicles.car.footprint import compute_swept_clearance
from jink.worlds.pool import PoolArrays
from jink.worlds.uniform_grid import GridCell, find_cell, prefetch_large_cell

_DROPOUT_THRESHOLD_VARIATION = 0.5  # standard deviations, at a randomization scale of 1


class Lidar(NamedTuple):
    pattern: ScanPattern
    beam_count: int
    position_m: tuple[float, float]
    """In the body frame."""
    noise_m: float
    dropout_threshold: float
    dropout_value_m: float
    normal_table: Floats


class SensingCars(Protocol):
    """The fields of a simulation that this module reads."""

    @property
    def cars(self) -> AnyCarBatch: ...
    @property
    def lidar(self) -> Lidar: ...
    @property
    def pool(self) -> PoolArrays: ...
    @property
    def start_indices(self) -> Ints: ...


def make_lidar(task: CarTaskConfig) -> Lidar:
    """Return the LIDAR of the task's car in the form that kernels take."""
    car = task.vehicle
    return Lidar(
        pattern=make_scan_pattern(car.bearings_rad, car.range_m),
        beam_count=car.beams,
        position_m=car.laser_m,
        noise_m=car.noise_m,
        dropout_threshold=compute_dropout_threshold(car.dropout),
        dropout_value_m=math.nan if task.lost_as_nan else car.range_m,
        normal_table=make_normal_table(car.beams),
    )


@inline
def sample_lidar_errors(simulation: SensingCars, rng_states: Ints, index: int) -> tuple[float, float]:
    """Return the range noise in meters and the dropout threshold of a new episode."""
    scale = simulation.cars.randomization_scale
    noise_gain = 2 ** sample_symmetric(rng_states, index, scale)
    threshold_offset = sample_symmetric(rng_states, index, _DROPOUT_THRESHOLD_VARIATION * scale)
    return simulation.lidar.noise_m * noise_gain, simulation.lidar.dropout_threshold + threshold_offset


@inline
def compute_lidar_offset(simulation: SensingCars, index: int) -> tuple[float, float]:
    """Return the vector in meters from the reference axle to the LIDAR, in the world frame."""
    forward_m, left_m = simulation.lidar.position_m
    cos, sin = get_heading(simulation.cars.states[index])
    return rotate_2d(forward_m, left_m, cos, sin)


@inline
def find_lidar_cell(simulation: SensingCars, index: int) -> GridCell:
    """Return the grid cell whose query point is the LIDAR."""
    x_m, y_m = get_position(simulation.cars.states[index])
    offset_x_m, offset_y_m = compute_lidar_offset(simulation, index)
    world_index = simulation.pool.start_worlds[simulation.start_indices[index]]
    return find_cell(simulation.pool.grid, world_index, x_m + offset_x_m, y_m + offset_y_m)


@inline
def prefetch_next_cell(simulation: SensingCars, index: int) -> None:
    """Start loading the obstacles of the next environment, which are seldom in the CPU cache."""
    next_index = min(int(np.int64(index)) + 1, len(simulation.start_indices) - 1)
    prefetch_large_cell(simulation.pool.grid, find_lidar_cell(simulation, next_index))


@inline
def compute_clearance(simulation: SensingCars, max_clearance_m: float, index: int) -> float:
    """Return the minimum clearance in meters during the step, up to `max_clearance_m`."""
    cars = simulation.cars
    dx_m, dy_m = get_displacement(cars.states[index])
    offset_x_m, offset_y_m = compute_lidar_offset(simulation, index)
    return compute_swept_clearance(
        cars.footprint,
        cars.sweeps[index],
        (-dx_m - offset_x_m, -dy_m - offset_y_m),
        simulation.pool.grid,
        find_lidar_cell(simulation, index),
        max_clearance_m,
    )


@inline
def cast_ranges(simulation: SensingCars, ranges_m: Floats, index: int) -> None:
    """Write the true ranges to the static obstacles to `ranges_m`."""
    cos, sin = get_heading(simulation.cars.states[index])
    cell = find_lidar_cell(simulation, index)
    cast_scan(simulation.pool.grid, cell, float32(cos), float32(sin), simulation.lidar.pattern, ranges_m)


@inline
def add_lidar_errors(
    lidar: Lidar, errors: tuple[float, float], rng_states: Ints, ranges_m: Floats, index: int
) -> None:
    """Apply the noise and the dropout of `errors`, a result of `sample_lidar_errors`, to `ranges_m`."""
    noise_m, dropout_threshold = errors
    add_range_noise(
        ranges_m,
        lidar.pattern.range_m,
        noise_m,
        dropout_threshold,
        lidar.dropout_value_m,
        lidar.normal_table,
        rng_states,
        index,
    )
