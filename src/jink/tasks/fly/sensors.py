"""The range beams of a batch of quadrotors, with their noise and sampling period."""

import math
from typing import NamedTuple

import numpy as np

from jink.backends.jit import inline
from jink.backends.simd import SIMD_WIDTH, load, store
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import BodyAxes
from jink.sensors.noise import (
    add_range_noise,
    compute_dropout_threshold,
    make_normal_table,
)
from jink.sensors.range_sensor import RangeSensor, cast_rays_3d, make_range_sensor
from jink.tasks.fly.config import FlyConfig
from jink.worlds.uniform_grid import GridCell, UniformGrid

_RANGE_NOISE_STD_M = 0.02


class RangeBeams(NamedTuple):
    range_sensor: RangeSensor
    range_period_steps: int
    noise_scale: float
    dropout_threshold: float
    normal_table: Floats
    ranges_m: Floats
    """[vehicles, padded rays]: each row starts with the latest sample of the beams."""


def create_range_beams(config: FlyConfig, vehicle_count: int) -> RangeBeams:
    """Allocate the beams of `vehicle_count` quadrotors."""
    range_sensor = make_range_sensor(config.pattern_deg, config.cone_deg, config.range_m)
    return RangeBeams(
        range_sensor=range_sensor,
        range_period_steps=max(1, round(config.beam_period_s / config.dt_s)),
        noise_scale=config.sensor_noise,
        dropout_threshold=compute_dropout_threshold(config.dropout),
        normal_table=make_normal_table(range_sensor.beam_count),
        ranges_m=np.zeros((vehicle_count, range_sensor.rays.shape[1]), np.float32),
    )


@inline
def sample_ranges(
    sensors: RangeBeams,
    grid: UniformGrid,
    cell: GridCell,
    height_m: float,
    axes: BodyAxes,
    rng_states: Ints,
    index: int,
) -> None:
    """Cast the beams of vehicle `index` from `cell` at `height_m`, and store the noisy ranges."""
    range_sensor = sensors.range_sensor
    ranges_m = sensors.ranges_m[index]
    cast_rays_3d(grid, cell, height_m, axes, range_sensor, ranges_m)
    add_range_noise(
        ranges_m[: range_sensor.beam_count],
        range_sensor.range_m,
        sensors.noise_scale * _RANGE_NOISE_STD_M,
        sensors.dropout_threshold,
        math.nan,
        sensors.normal_table,
        rng_states,
        index,
    )


@inline
def write_ranges(sensors: RangeBeams, index: int, output: Floats) -> None:
    """Write the latest ranges of vehicle `index` to the start of `output`."""
    beam_count = sensors.range_sensor.beam_count
    for beam in range(0, beam_count, SIMD_WIDTH):
        store(output, beam, load(sensors.ranges_m, (index, beam)), beam_count - beam)
