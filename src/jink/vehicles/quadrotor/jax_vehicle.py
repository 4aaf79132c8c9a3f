"""A quadrotor as pure JAX functions, with the equations that the compiled batch uses.

Each array has the batch's shape as its last axes, and that shape may be empty.
"""

from itertools import groupby
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jink.core.arrays import Tensor
from jink.geometry.rotations import Vector3
from jink.vehicles.actuators import compute_command_age
from jink.vehicles.quadrotor.aerodynamics import Aerodynamics, scale_aerodynamic_coefficients
from jink.vehicles.quadrotor.batch import Timing, count_stored_commands
from jink.vehicles.quadrotor.dynamics import RigidBodyState, step_rk4, update_peak_rate
from jink.vehicles.quadrotor.parameters import (
    DynamicsCoefficients,
    VehicleParameters,
    compute_dynamics_coefficients,
    compute_hover_speed,
)
from jink.vehicles.quadrotor.randomization import (
    RandomizationParameters,
    UniformSamples,
    randomize_aerodynamic_scale,
    randomize_vehicle,
    randomize_wind,
)
from jink.vehicles.quadrotor.rotors import Rotors, convert_action_to_speed
from jink.vehicles.quadrotor.specs import ROTOR_COUNT

type _Integration = tuple[RigidBodyState, Rotors, Tensor]
"""The rigid-body state, the rotor speeds and the peak body rate."""


class QuadrotorState(NamedTuple):
    """A vehicle's state, and the parameters of its current episode."""

    body: RigidBodyState
    rotor_speeds_rad_s: Rotors
    commands_rad_s: Tensor
    """[commands, ROTOR_COUNT, ...]: the commanded speeds of recent control periods, with the latest first."""
    peak_rate_rad_s: Tensor
    """The peak rate about any body axis during the latest control period."""
    coefficients: DynamicsCoefficients
    aerodynamic_scale: Tensor
    wind_m_s: Vector3


class JaxQuadrotor(NamedTuple):
    """The constant parameters of a quadrotor."""

    nominal: VehicleParameters
    randomization: RandomizationParameters
    timing: Timing

    def reset(self, body: RigidBodyState, samples: UniformSamples) -> QuadrotorState:
        """Randomize a vehicle by `samples`, and start it in `body` with its rotors at its hover speed."""
        vehicle = randomize_vehicle(self.nominal, self.randomization, samples)
        speed_rad_s = compute_hover_speed(vehicle)
        history_shape = (count_stored_commands(self.timing), ROTOR_COUNT, *speed_rad_s.shape)
        return QuadrotorState(
            body=body,
            rotor_speeds_rad_s=Rotors(*ROTOR_COUNT * [speed_rad_s]),
            commands_rad_s=jnp.broadcast_to(speed_rad_s, history_shape),
            peak_rate_rad_s=0.0,
            coefficients=compute_dynamics_coefficients(vehicle, self.timing.substep_s),
            aerodynamic_scale=randomize_aerodynamic_scale(self.randomization, samples),
            wind_m_s=randomize_wind(self.randomization, samples),
        )

    def step(self, state: QuadrotorState, action: Tensor) -> QuadrotorState:
        """Advance `state` by one control period under `action` [..., ROTOR_COUNT], which is from -1 to 1."""
        timing = self.timing
        command_rad_s = convert_action_to_speed(jnp.moveaxis(action, -1, 0), self.nominal.max_speed_rad_s)
        history_rad_s = jnp.concatenate([command_rad_s[None], state.commands_rad_s[:-1]])
        command_ages = [
            compute_command_age(timing.latency_substeps, substep, timing.substep_count)
            for substep in range(timing.substep_count)
        ]
        zero = jnp.zeros_like(state.peak_rate_rad_s)
        body = state.body._replace(rotation_rad=Vector3(zero, zero, zero))
        integration = (body, state.rotor_speeds_rad_s, zero)
        for command_age, substeps in groupby(command_ages):
            commands_rad_s = Rotors(*history_rad_s[command_age])
            integration = self._integrate_substeps(state, integration, commands_rad_s, len(list(substeps)))
        body, speeds_rad_s, peak_rate_rad_s = integration
        return state._replace(
            body=body,
            rotor_speeds_rad_s=speeds_rad_s,
            commands_rad_s=history_rad_s,
            peak_rate_rad_s=peak_rate_rad_s,
        )

    def _integrate_substeps(
        self, state: QuadrotorState, integration: _Integration, commands_rad_s: Rotors, substep_count: int
    ) -> _Integration:
        """Take `substep_count` physics steps from `integration`, with the parameters in `state`."""
        aerodynamics = None
        if self.randomization.max_aerodynamic_scale:
            coefficients = scale_aerodynamic_coefficients(state.aerodynamic_scale, self.nominal.aerodynamics)
            aerodynamics = Aerodynamics(coefficients, state.wind_m_s)

        def run_substep(_: Tensor, integration: _Integration) -> _Integration:
            body, speeds_rad_s, peak_rate_rad_s = integration
            body, speeds_rad_s = step_rk4(
                state.coefficients, aerodynamics, body, speeds_rad_s, commands_rad_s, self.timing.substep_s
            )
            return body, speeds_rad_s, update_peak_rate(peak_rate_rad_s, body.body_rates_rad_s)

        return jax.lax.fori_loop(0, substep_count, run_substep, integration)
