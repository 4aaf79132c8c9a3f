"""The parts that the simulations of quadrotors with onboard sensors share."""

import math
from typing import Protocol

from jink.backends.jit import inline, inline_source
from jink.backends.simd import SIMD_WIDTH
from jink.core.arrays import Array, Floats
from jink.geometry.rotations import Quaternion, Vector3
from jink.sensors.motion_sensors import MotionSensors, update_true_motion
from jink.vehicles.quadrotor.batch import QuadrotorBatch, load_state, step_block
from jink.vehicles.quadrotor.blocks import store_columns
from jink.vehicles.quadrotor.dynamics import RigidBodyState
from jink.vehicles.quadrotor.specs import STATE_SPEC

PREVIOUS_SPEC = STATE_SPEC.select_fields("position_m")
"""The state before the latest step, from which the collision check sweeps."""
PREVIOUS = PREVIOUS_SPEC.offsets


class OnboardSimulation(Protocol):
    """The fields of a simulation that this module reads."""

    @property
    def quadrotors(self) -> QuadrotorBatch: ...

    @property
    def motion_sensors(self) -> MotionSensors: ...

    @property
    def previous_positions_m(self) -> Floats: ...


@inline_source
def step_with_sensors(simulation: OnboardSimulation, actions: Array, block_start: int, dt_s: float) -> None:
    """Advance a block of vehicles by `dt_s`, and update their motion sensors and previous positions."""
    block = block_start // SIMD_WIDTH
    previous_state = load_state(simulation.quadrotors.vehicles, block)
    current_state, _ = step_block(simulation.quadrotors, block, actions)
    update_true_motion(simulation.motion_sensors, block, previous_state, current_state, dt_s)
    store_columns(simulation.previous_positions_m, block, PREVIOUS.position_m, previous_state.position_m)


@inline
def make_hover_state(position_m: Vector3, yaw_rad: float) -> RigidBodyState:
    """Return the state of a level vehicle at rest."""
    zero = Vector3(0.0, 0.0, 0.0)
    return RigidBodyState(
        position_m=position_m,
        velocity_m_s=zero,
        attitude=Quaternion(math.cos(yaw_rad / 2), 0.0, 0.0, math.sin(yaw_rad / 2)),
        body_rates_rad_s=zero,
        rotation_rad=zero,
    )
