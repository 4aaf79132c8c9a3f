"""The IMU, optical flow and downward range of a batch of quadrotors, with their noise and biases."""

from typing import NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.random import sample_integer, sample_normal
from jink.core.arrays import Floats, Ints
from jink.sensors import imu
from jink.sensors.noise import NORMAL_TABLE_SIZE, make_normal_table
from jink.sensors.observation_specs import MAX_ONBOARD_VALUE, MOTION_SENSOR_SPEC
from jink.vehicles.quadrotor.blocks import (
    allocate_blocks,
    get_value,
    select_vehicles,
    set_value,
    set_values,
    store_column,
    store_columns,
)
from jink.vehicles.quadrotor.config import GRAVITY_M_S2
from jink.vehicles.quadrotor.dynamics import RigidBodyState
from jink.vehicles.quadrotor.specs import make_row

_MOTION = MOTION_SENSOR_SPEC.offsets
_MOTION_SIZE = MOTION_SENSOR_SPEC.size
_MOTION_IN_HOVER = make_row(MOTION_SENSOR_SPEC, accelerometer_m_s2=(0, 0, GRAVITY_M_S2))


class MotionSensors(NamedTuple):
    noise_scale: float
    normal_table: Floats
    true_motion: Floats
    """Blocks of `MOTION_SENSOR_SPEC`, without noise."""
    biases: Floats
    """[vehicles, MOTION_SENSOR_SPEC.size]."""

    def select_vehicles(self, indices: Ints) -> MotionSensors:
        """Return a copy with only the sensors of the vehicles at `indices`."""
        return self._replace(
            true_motion=select_vehicles(self.true_motion, indices), biases=self.biases[indices]
        )


def create_motion_sensors(noise_scale: float, vehicle_count: int) -> MotionSensors:
    """Allocate the sensors of `vehicle_count` quadrotors, with their errors times `noise_scale`."""
    return MotionSensors(
        noise_scale=noise_scale,
        normal_table=make_normal_table(_MOTION_SIZE),
        true_motion=allocate_blocks(vehicle_count, _MOTION_SIZE),
        biases=np.zeros((vehicle_count, _MOTION_SIZE)),
    )


@inline
def reset_motion_sensors(sensors: MotionSensors, rng_states: Ints, index: int, height_m: float) -> None:
    """Sample the biases of vehicle `index`, and set its motion to a hover at `height_m`."""
    for column in range(_MOTION_SIZE):
        sensors.biases[index, column] = imu.BIAS_STD[column] * sample_normal(rng_states, index)
    set_values(sensors.true_motion, index, 0, _MOTION_IN_HOVER)
    set_value(sensors.true_motion, index, _MOTION.ground_range_m, height_m)


@inline
def update_true_motion(
    sensors: MotionSensors,
    block: int,
    previous_state: RigidBodyState,
    current_state: RigidBodyState,
    dt_s: float,
) -> None:
    """Store the noise-free measurements of `block` for the step from `previous_state` to `current_state`."""
    true_motion = sensors.true_motion
    specific_force_m_s2 = imu.measure_specific_force(previous_state, current_state, dt_s)
    store_columns(true_motion, block, _MOTION.gyro_rad_s, imu.measure_body_rates(current_state, dt_s))
    store_columns(true_motion, block, _MOTION.accelerometer_m_s2, specific_force_m_s2)
    store_columns(true_motion, block, _MOTION.flow_m_s, imu.measure_optical_flow(current_state))
    store_column(true_motion, block, _MOTION.ground_range_m, imu.measure_ground_range(current_state))


@inline
def write_motion(sensors: MotionSensors, rng_states: Ints, index: int, output: Floats) -> None:
    """Fill `output` with the leading noisy measurements of vehicle `index`."""
    normal_samples = sensors.normal_table[sample_integer(rng_states, index, NORMAL_TABLE_SIZE) :]
    for column in range(len(output)):
        true_value = get_value(sensors.true_motion, index, column)
        bias = sensors.biases[index, column]
        error = imu.compute_measurement_error(column, true_value, bias, normal_samples[column])
        measurement = true_value + sensors.noise_scale * error
        output[column] = ops.clip(measurement, -MAX_ONBOARD_VALUE, MAX_ONBOARD_VALUE)
