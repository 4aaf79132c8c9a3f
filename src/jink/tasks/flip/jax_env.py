"""The flip and hover tasks of an ideal vehicle, as pure JAX functions."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from jink.backends import ops
from jink.core.arrays import Tensor
from jink.geometry.rotations import Vector3
from jink.sensors.observation_specs import STATE_FEEDBACK_SPEC
from jink.tasks.autoreset import Transition
from jink.tasks.flip.config import FlipConfig
from jink.tasks.flip.initial_state import (
    HoverSamples,
    StartDistribution,
    make_hover_start,
    make_mid_flip_start,
)
from jink.tasks.flip.privileged import compute_privileged_values, limit_privileged_value
from jink.tasks.flip.rewards import (
    EpisodeStatistics,
    FlipGoal,
    compute_smoothness_multiplier,
    initialize_statistics,
)
from jink.tasks.flip.simulation import NOISE_STD, create_flip_simulation, evaluate_control_period
from jink.tasks.jax_env import JaxEnv
from jink.vehicles.quadrotor.dynamics import is_state_valid
from jink.vehicles.quadrotor.jax_vehicle import JaxQuadrotor, QuadrotorState
from jink.vehicles.quadrotor.randomization import UniformSamples
from jink.vehicles.quadrotor.rotors import Rotors
from jink.vehicles.quadrotor.specs import make_row

_REST_OBSERVATION = make_row(STATE_FEEDBACK_SPEC, attitude_wxyz=(1, 0, 0, 0))


class FlipState(NamedTuple):
    """A vehicle and its episode. The last two fields describe the latest control period."""

    quadrotor: QuadrotorState
    statistics: EpisodeStatistics
    reward: Tensor
    is_out_of_bounds: Tensor


class _ResetSamples(NamedTuple):
    hover: HoverSamples
    is_mid_flip: Tensor
    mid_flip: Vector3
    vehicle: UniformSamples


_PLACEHOLDER = Vector3(0, 0, 0)
_SAMPLE_STRUCTURE: Any = jax.tree.structure(
    _ResetSamples(
        hover=HoverSamples(_PLACEHOLDER, _PLACEHOLDER, _PLACEHOLDER, _PLACEHOLDER),
        is_mid_flip=0,
        mid_flip=_PLACEHOLDER,
        vehicle=UniformSamples(0, 0, 0, _PLACEHOLDER, 0, 0),
    )
)


@jax.tree_util.register_static
@dataclass(frozen=True)
class JaxFlipEnv(JaxEnv[FlipState]):
    """The fields are the parameters of `FlipSimulation`."""

    reset_sample_count: ClassVar = _SAMPLE_STRUCTURE.num_leaves

    quadrotor: JaxQuadrotor
    goal: FlipGoal
    start_distribution: StartDistribution
    max_steps: int
    max_distance_m: float
    noise_scale: float

    def start_episode(self, samples: Tensor) -> FlipState:
        named_samples = jax.tree.unflatten(_SAMPLE_STRUCTURE, samples)
        hover = make_hover_start(self.start_distribution, named_samples.hover)
        is_mid_flip = named_samples.is_mid_flip < self.start_distribution.mid_flip_probability
        body, remaining_rad = jax.tree.map(
            lambda if_mid_flip, if_hover: jnp.where(is_mid_flip, if_mid_flip, if_hover),
            make_mid_flip_start(self.goal, hover, named_samples.mid_flip),
            (hover, self.goal.target_angle_rad),
        )
        state = FlipState(
            self.quadrotor.reset(body, named_samples.vehicle),
            initialize_statistics(body.position_m, remaining_rad),
            reward=0.0,
            is_out_of_bounds=False,
        )
        zeros = jnp.zeros_like(remaining_rad)  # gives the constant fields the batch's shape
        state = jax.tree.map(lambda field: field + zeros, state)
        return state._replace(is_out_of_bounds=zeros.astype(bool))

    def step_dynamics(self, simulation: FlipState, action: Tensor) -> FlipState:
        quadrotor = self.quadrotor.step(simulation.quadrotor, action)
        latest_rad_s, previous_rad_s = quadrotor.commands_rad_s[:2]
        smoothness = compute_smoothness_multiplier(
            Rotors(*previous_rad_s), Rotors(*latest_rad_s), self.quadrotor.nominal.max_speed_rad_s
        )
        statistics, terms, is_out_of_bounds = evaluate_control_period(
            self.goal,
            self.max_distance_m,
            simulation.statistics,
            quadrotor.body,
            quadrotor.peak_rate_rad_s,
            smoothness,
        )
        return FlipState(quadrotor, statistics, sum(terms), is_out_of_bounds)

    def compute_transition(self, simulation: FlipState, action: Tensor, step_count: Tensor) -> Transition:
        has_diverged = self.has_diverged(simulation)
        return Transition(
            reward=jnp.where(has_diverged, 0, simulation.reward),
            terminated=simulation.is_out_of_bounds | has_diverged,
            timed_out=step_count >= self.max_steps,
        )

    def observe(self, key: Tensor, simulation: FlipState) -> Tensor:
        body = simulation.quadrotor.body
        remaining_rad = self.goal.direction * simulation.statistics.remaining_angle_rad
        observation = jnp.stack(
            [*body.position_m, *body.velocity_m_s, *body.attitude, *body.body_rates_rad_s, remaining_rad], -1
        )
        if self.noise_scale:
            observation += (
                self.noise_scale * NOISE_STD * jax.random.normal(key, observation.shape, jnp.float32)
            )
        observation = ops.clip(observation, -STATE_FEEDBACK_SPEC.high, STATE_FEEDBACK_SPEC.high)
        return jnp.where(self.has_diverged(simulation)[..., None], _REST_OBSERVATION, observation)

    def observe_privileged(self, simulation: FlipState) -> Tensor:
        quadrotor = simulation.quadrotor
        values = compute_privileged_values(
            self.quadrotor.nominal,
            self.goal,
            quadrotor.coefficients,
            quadrotor.aerodynamic_scale,
            quadrotor.rotor_speeds_rad_s,
            quadrotor.body.position_m.z,
            simulation.statistics,
        )
        return limit_privileged_value(jnp.stack(values, -1))

    def has_diverged(self, simulation: FlipState) -> Tensor:
        return ~is_state_valid(simulation.quadrotor.body)


def create_flip_env(config: FlipConfig) -> JaxFlipEnv:
    """Create the environment of `config`, for which `config.is_ideal` must be true."""
    simulation = create_flip_simulation(config, env_count=1)
    quadrotors = simulation.quadrotors
    return JaxFlipEnv(
        quadrotor=JaxQuadrotor(quadrotors.nominal, quadrotors.randomization, quadrotors.timing),
        goal=simulation.goal,
        start_distribution=simulation.start_distribution,
        max_steps=simulation.max_steps,
        max_distance_m=simulation.max_distance_m,
        noise_scale=simulation.noise_scale,
    )
