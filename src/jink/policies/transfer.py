"""Runs a policy of the simple car on a real car."""

from dataclasses import dataclass
from functools import cached_property

from jink.backends.ops import get_namespace
from jink.core.array_spec import ArraySpec
from jink.core.arrays import Floats, Tensor, Weights
from jink.core.errors import JinkError
from jink.policies.adapters.car import make_action_table
from jink.policies.adapters.scan import TURN_COUNT
from jink.policies.adapters.scan_downsampling import ScanDownsampler
from jink.policies.policy import Policy
from jink.policies.step_function import PolicyState
from jink.sensors.observation_specs import make_car_observation_spec
from jink.vehicles.car.config import Car, find_car

_FOV_TOLERANCE_DEG = 1.0


@dataclass(frozen=True, eq=False)
class TransferredPolicy(Policy):
    """The simple car is scaled until it covers the real body and turns no tighter than the real car can.

    The scan is downsampled to the simple car's beams and divided by that scale. The real car then tracks the
    curvature of the selected turn, no faster than its cornering speed.
    """

    simple_policy: Policy

    @cached_property
    def observation_spec(self) -> ArraySpec:
        return make_car_observation_spec(self._car.beams, self._car.range_m, has_goal=False)

    @property
    def state_spec(self) -> ArraySpec:
        return self.simple_policy.state_spec

    @property
    def parameters(self) -> Weights:
        return self.simple_policy.parameters

    @cached_property
    def downsampler(self) -> ScanDownsampler:
        """The downsampler to the simple car's beams.

        Raises:
            JinkError: If the real car's field of view or range is too small for the scaled simple car.
        """
        car = self._car
        simple_settings = self.simple_policy.task_settings
        fov_deg = simple_settings["fov_deg"]
        range_m = self._scale * simple_settings["range_m"]
        if fov_deg > car.fov_deg + _FOV_TOLERANCE_DEG or range_m > car.range_m:
            raise JinkError(
                f"{self.simple_policy.name} needs a laser with fov_deg >= {fov_deg:g} and range_m >= "
                f"{range_m:.3g}; got fov_deg = {car.fov_deg:g} and range_m = {car.range_m:g}"
            )
        return ScanDownsampler.from_car(car, simple_settings["beams"], fov_deg, range_m)

    def create_initial_state(self, vehicle_count: int) -> PolicyState:
        return self.simple_policy.create_initial_state(vehicle_count)

    def step(
        self, parameters: Weights, state: PolicyState, observations: Tensor
    ) -> tuple[PolicyState, Tensor]:
        xp = get_namespace(observations)
        ranges_m = self.downsampler.downsample_scans(xp, observations)
        is_hit = ranges_m < self.downsampler.max_range_m
        scaled_ranges_m = xp.where(
            is_hit, ranges_m / self._scale, self.simple_policy.task_settings["range_m"]
        )
        state, turn_indices = self.simple_policy.step(parameters, state, scaled_ranges_m)
        actions = xp.take(self._action_table, turn_indices, axis=0)
        return state._replace(applied_actions=actions), actions

    def reset_state(self, state: PolicyState, mask: Tensor) -> PolicyState:
        return self.simple_policy.reset_state(state, mask)

    @cached_property
    def _car(self) -> Car:
        return find_car(self.task_settings["vehicle"])

    @property
    def _simple_turn_radius_m(self) -> float:
        simple_settings = self.simple_policy.task_settings
        return simple_settings["speed_m_s"] / simple_settings["turn_rate_rad_s"]

    @cached_property
    def _scale(self) -> float:
        """The ratio of real lengths to the simple car's."""
        return max(
            self._car.bounding_radius_m / self.simple_policy.task_settings["radius_m"],
            self._car.turning_radius_m / self._simple_turn_radius_m,
        )

    @cached_property
    def _action_table(self) -> Floats:
        turn_radius_m = self._scale * self._simple_turn_radius_m
        speed_m_s = self._car.compute_cornering_speed(turn_radius_m)
        return make_action_table(self._car, TURN_COUNT, [speed_m_s], turn_radius_m)
