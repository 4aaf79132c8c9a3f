"""The baselines of the race task, with the parameters that f1tenth_benchmarks (Evans et al., 2024) uses."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from jink.backends.ops import get_namespace
from jink.core.array_spec import ArraySpec
from jink.core.arrays import Floats, Tensor, Weights
from jink.policies.adapters.scan_downsampling import ScanDownsampler
from jink.policies.baselines.car_baseline import CarBaseline
from jink.policies.policy import IncompatiblePolicyError
from jink.policies.step_function import PolicyState
from jink.sensors.observation_specs import (
    RACING_LINE_POINT_COUNT,
    RACING_LINE_SPEC,
    make_car_observation_spec,
)

# Follow the gap.
_RAY_COUNT = 135
_FOV_DEG = 202.0
_MAX_RANGE_M = 10.0
_BUBBLE_HALF_ANGLE_RAD = 0.697
_WINDOW_HALF_ANGLE_RAD = 0.174
_CORNER_STEERING_RAD = 0.174

# Pure pursuit.
_MIN_LOOKAHEAD_M = 0.8
_LOOKAHEAD_S = 0.075
_MAX_STEERED_GRIP_M_S2 = 14.7  # the speed is limited so that v² tan(δ) / L stays below this
_MIN_CURVATURE_PER_M = 1e-6


class _GapGains(NamedTuple):
    steering_per_bearing: float
    corner_speed_m_s: float
    straight_speed_m_s: float


# The published gains need linear tires, and cut corners on a car that is slower than their speeds.
_PUBLISHED_GAINS = _GapGains(0.668, 3.0, 5.0)
_CONSERVATIVE_GAINS = _GapGains(0.35, 2.5, 3.5)


@dataclass(frozen=True, eq=False)
class _RaceBaseline(CarBaseline):
    @cached_property
    def observation_spec(self) -> ArraySpec:
        spec = make_car_observation_spec(self._car.beams, self._car.range_m, has_goal=False)
        return spec + RACING_LINE_SPEC if self.task_settings.get("observes_line") else spec


@dataclass(frozen=True, eq=False)
class RaceGapFollower(_RaceBaseline):
    """Blanks a sector around the nearest return, and steers to the deepest part of the wider gap."""

    @cached_property
    def downsampler(self) -> ScanDownsampler:
        return ScanDownsampler.from_car(self._car, _RAY_COUNT, _FOV_DEG, min(self._car.range_m, _MAX_RANGE_M))

    @cached_property
    def _gains(self) -> _GapGains:
        has_linear_tires = self.task_settings["vehicle"]["tires"] == "linear"
        is_fast_enough = self._car.speed_m_s >= _PUBLISHED_GAINS.straight_speed_m_s
        return _PUBLISHED_GAINS if has_linear_tires and is_fast_enough else _CONSERVATIVE_GAINS

    @cached_property
    def _bearings_rad(self) -> Floats:
        return self.downsampler.bearings_rad.astype(np.float32)

    @cached_property
    def _window_weights(self) -> Floats:
        """[rays, rays]: sums the rays in a window around each ray."""
        angles_rad = np.abs(self._bearings_rad[:, None] - self._bearings_rad)
        return (angles_rad <= _WINDOW_HALF_ANGLE_RAD).astype(np.float32)

    def step(
        self, parameters: Weights, state: PolicyState, observations: Tensor
    ) -> tuple[PolicyState, Tensor]:
        xp = get_namespace(observations)
        bearings_rad = self._bearings_rad
        rays_m = self.downsampler.downsample_scans(xp, observations)
        nearest_rad = xp.take(bearings_rad, xp.argmin(rays_m, axis=1))[:, None]
        is_in_gap = xp.where(
            nearest_rad > 0,
            bearings_rad < nearest_rad - _BUBBLE_HALF_ANGLE_RAD,
            bearings_rad > nearest_rad + _BUBBLE_HALF_ANGLE_RAD,
        )
        depths_m = (rays_m * is_in_gap) @ self._window_weights
        steering_rad = self._gains.steering_per_bearing * xp.take(bearings_rad, xp.argmax(depths_m, axis=1))
        corner_m_s, straight_m_s = (
            np.float32(min(speed_m_s, self._car.speed_m_s))
            for speed_m_s in (self._gains.corner_speed_m_s, self._gains.straight_speed_m_s)
        )
        speed_m_s = xp.where(abs(steering_rad) > _CORNER_STEERING_RAD, corner_m_s, straight_m_s)
        turn_limit = self._car.turn_limit
        actions = xp.stack([speed_m_s, xp.clip(steering_rad, -turn_limit, turn_limit)], axis=1)
        return PolicyState(state.recurrent, actions), actions


@dataclass(frozen=True, eq=False)
class LineFollower(_RaceBaseline):
    """Pure pursuit of the minimum-curvature line. It is privileged: it needs the map and the true pose."""

    def with_task_config(self, task_settings: Mapping[str, Any], compatibility_keys: tuple[str, ...]) -> Self:
        if not task_settings.get("observes_line"):
            raise IncompatiblePolicyError(
                f"{self.name} needs the map and the true pose: set observes_line=true"
            )
        return super().with_task_config(task_settings, compatibility_keys)

    def step(
        self, parameters: Weights, state: PolicyState, observations: Tensor
    ) -> tuple[PolicyState, Tensor]:
        xp = get_namespace(observations)
        fields = self.observation_spec.unpack(observations)
        left_m = fields["line_left_m"]
        squared_distances_m2 = fields["line_ahead_m"] ** 2 + left_m**2
        lookahead_m = _MIN_LOOKAHEAD_M + _LOOKAHEAD_S * fields["speed_m_s"][:, None]
        # The target is the last point within the lookahead distance, but not the nearest point itself.
        inside_counts = xp.sum(squared_distances_m2 <= lookahead_m**2, axis=1, keepdims=True)
        target_indices = xp.where(inside_counts > 1, inside_counts - 1, RACING_LINE_POINT_COUNT // 4)
        is_target = np.arange(RACING_LINE_POINT_COUNT) == target_indices
        curvature_per_m = (
            2 * xp.sum(left_m * is_target, axis=1) / xp.sum(squared_distances_m2 * is_target, axis=1)
        )

        max_curvature_per_m = 1 / self._car.turning_radius_m
        curvature_per_m = xp.clip(curvature_per_m, -max_curvature_per_m, max_curvature_per_m)
        wheelbase_m = self.task_settings["vehicle"]["wheelbase_m"]
        max_speed_m_s = xp.sqrt(
            _MAX_STEERED_GRIP_M_S2 / xp.maximum(abs(curvature_per_m), _MIN_CURVATURE_PER_M)
        )
        speed_m_s = xp.minimum(fields["line_speed_m_s"], max_speed_m_s)
        actions = xp.stack([speed_m_s, xp.atan(wheelbase_m * curvature_per_m)], axis=1)
        return PolicyState(state.recurrent, actions), actions
