"""The base class of the adapters that end in the attitude controller."""

from functools import cached_property
from typing import Any

import numpy as np

from jink.backends.ops import get_namespace, uses_compiled_backend
from jink.core.arrays import Floats, Tensor
from jink.core.config import Positive
from jink.policies.adapters.adapter import Adapter
from jink.policies.autopilot import array_backend
from jink.policies.autopilot.attitude_controller import (
    ControllerParameters,
    make_controller_parameters,
    predict_rotor_speed,
)
from jink.policies.autopilot.layout import CONTROLLER_STATE_SPEC, ESTIMATE_SPEC, STATE
from jink.vehicles.quadrotor.config import QuadrotorConfig
from jink.vehicles.quadrotor.specs import ACTION_SPEC


class AttitudeControlAdapter(Adapter):
    """Converts a normalized acceleration to rotor actions. The state starts with `CONTROLLER_STATE_SPEC`."""

    vehicle: QuadrotorConfig
    """Nominal vehicle, from which the controller's gains are derived."""
    dt_s: Positive
    """Control period."""

    def create_initial_state(self, vehicle_count: int) -> Floats:
        """Return the state of vehicles that hover, level and facing +x."""
        state = super().create_initial_state(vehicle_count)
        state[:, STATE.attitude_wxyz] = 1
        state[:, STATE.course] = 1
        CONTROLLER_STATE_SPEC.get_field(state, "rotor_speed_fractions")[:] = self.vehicle.hover_speed_fraction
        return state

    def compute_actions(self, xp: Any, state: Tensor, model_actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the state with the setpoint and the rotor speeds updated, and the rotor actions."""
        model_actions = xp.asarray(model_actions, np.float32)
        if not uses_compiled_backend(xp):
            return array_backend.compute_actions(xp, self._controller_parameters, state, model_actions)
        from jink.policies.autopilot.compiled_backend import compute_batch_actions

        next_state = state.copy()
        actions = np.empty((len(state), ACTION_SPEC.size), np.float32)
        compute_batch_actions(
            self._controller_parameters, next_state, np.ascontiguousarray(model_actions), actions
        )
        return next_state, actions

    def replace_actions(self, observed_state: Tensor, commanded_state: Tensor, actions: Tensor) -> Tensor:
        """Update the estimated rotor speeds. The setpoint keeps its value from `commanded_state`."""
        speed_fractions = CONTROLLER_STATE_SPEC.get_field(observed_state, "rotor_speed_fractions")
        fields = self.state_spec.unpack(commanded_state)
        fields["rotor_speed_fractions"] = predict_rotor_speed(
            self._controller_parameters, speed_fractions, actions
        )
        return self.state_spec.pack(get_namespace(commanded_state, actions), fields)

    def get_info(self, state: Floats) -> dict[str, Floats]:
        """Return copies of the estimate, and of the setpoint for a flight controller's rate loop."""
        return {
            "estimate": state[:, : ESTIMATE_SPEC.size].copy(),
            "thrust_n": CONTROLLER_STATE_SPEC.get_field(state, "thrust_setpoint_n").copy(),
            "rates_rad_s": CONTROLLER_STATE_SPEC.get_field(state, "rate_setpoint_rad_s").copy(),
        }

    @cached_property
    def _controller_parameters(self) -> ControllerParameters:
        return make_controller_parameters(self.vehicle, self.dt_s)
