"""The base of the quadrotor environments: the vehicle batch and the handling of numerical divergence."""

import math
from typing import NamedTuple, Protocol

from jink.backends.jit import compile_methods, inline
from jink.backends.simd import SIMD_WIDTH, store
from jink.core.arrays import Array, Floats, Ints
from jink.tasks.autoreset import Transition
from jink.tasks.compiled_env import CompiledEnv
from jink.tasks.flight import FlightTask
from jink.tasks.simulation import Simulation
from jink.vehicles.quadrotor.batch import QuadrotorBatch, Timing, create_quadrotor_batch, has_diverged
from jink.vehicles.quadrotor.blocks import load_column
from jink.vehicles.quadrotor.parameters import make_vehicle_parameters
from jink.vehicles.quadrotor.randomization import RandomizationParameters

_ROUNDING_TOLERANCE = 1e-9


class FlightSimulation(Simulation, Protocol):
    """The `Simulation` of a quadrotor task, which `DivergenceGuard` wraps."""

    @property
    def quadrotors(self) -> QuadrotorBatch: ...

    def write_fallback_observation(self, observation: Floats) -> None:
        """Write finite placeholder values to `observation`, for a diverged vehicle."""


compile_methods(FlightSimulation)


class DivergenceGuard(NamedTuple):
    """A `Simulation` that terminates and counts the episodes in which a quadrotor diverges numerically.

    Such a step has zero reward and a fallback observation, so no NaN reaches a learner or a grid lookup.
    """

    simulation: FlightSimulation

    def step_dynamics(self, actions: Array, block_start: int, env_count: int) -> None:
        self.simulation.step_dynamics(actions, block_start, env_count)

    def reset_episode(self, rng_states: Ints, index: int) -> None:
        self.simulation.reset_episode(rng_states, index)

    def compute_transition(self, actions: Array, step_count: int, index: int) -> Transition:
        quadrotors = self.simulation.quadrotors
        if has_diverged(quadrotors.vehicles, index):
            quadrotors.divergence_counts[index] += 1
            reward = 0.0
            terminated = True
            timed_out = False
        else:
            reward, terminated, timed_out = self.simulation.compute_transition(actions, step_count, index)
        return Transition(reward, terminated, timed_out)

    def write_observation(self, rng_states: Ints, step_count: int, observation: Floats, index: int) -> None:
        if has_diverged(self.simulation.quadrotors.vehicles, index):
            self.simulation.write_fallback_observation(observation)
        else:
            self.simulation.write_observation(rng_states, step_count, observation, index)

    def write_info(self, info: Floats, block_start: int, env_count: int) -> None:
        self.simulation.write_info(info, block_start, env_count)


@inline
def copy_block_columns(
    info: Floats, first_row: int, blocks: Floats, columns: tuple[int, int], block_start: int, env_count: int
) -> None:
    """Copy the half-open range `columns` of one block of `blocks` to consecutive rows of `info`."""
    first_column, stop_column = columns
    for offset in range(stop_column - first_column):
        values = load_column(blocks, block_start // SIMD_WIDTH, first_column + offset)
        store(info, (first_row + offset, block_start), values, env_count)


class FlightEnv[S: FlightSimulation](CompiledEnv[S]):
    """The vector environment of a task whose kernel wraps its simulation in a `DivergenceGuard`."""

    @property
    def divergence_count(self) -> int:
        return int(self.simulation.quadrotors.divergence_counts.sum())


def compute_timing(task: FlightTask) -> Timing:
    """Divide the control period into the fewest equal substeps of at most `task.physics_dt_s`."""
    substep_count = math.ceil(task.dt_s / task.physics_dt_s - _ROUNDING_TOLERANCE)
    substep_s = task.dt_s / substep_count
    return Timing(substep_s, substep_count, latency_substeps=round(task.max_latency_s / substep_s))


def create_quadrotors(task: FlightTask, vehicle_count: int) -> QuadrotorBatch:
    """Allocate `vehicle_count` quadrotors with the vehicle, randomization and timing of `task`."""
    min_aerodynamic_scale, max_aerodynamic_scale = task.air
    randomization = RandomizationParameters(
        task.scatter, min_aerodynamic_scale, max_aerodynamic_scale, task.wind_m_s
    )
    return create_quadrotor_batch(
        make_vehicle_parameters(task.vehicle), randomization, compute_timing(task), vehicle_count
    )
