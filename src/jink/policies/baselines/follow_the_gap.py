"""The follow-the-gap baseline of real cars."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jink.backends.ops import get_namespace
from jink.core.array_spec import ArrayField, ArraySpec
from jink.core.arrays import Floats, Ints, Tensor, Weights
from jink.core.config import Settings
from jink.policies.adapters.scan_downsampling import ScanDownsampler, is_simulated_batch
from jink.policies.baselines.car_baseline import CarBaseline
from jink.policies.baselines.gap_equations import (
    GapParameters,
    compute_command,
    compute_goal_target,
    compute_heading_cost,
)
from jink.policies.step_function import PolicyState

_RAY_COUNT = 61
_FOV_DEG = 270.0
_RAYS_PER_HEADING = 2
_HEADING_ALIGNMENT = 16  # `SIMD_WIDTH`, whose module imports Numba
_MAX_BLOCKING_ANGLE_RAD = 1.3  # a return at a larger angle from a heading never blocks it
_MIN_SINE = 1e-6

_STATE_SPEC = ArraySpec(ArrayField("heading_rad", "rad"))


class GapFollowerGains(Settings):
    """Lengths are in bounding radii of the car. `scripts/tune_gap.py` tunes the values."""

    clearance: float = 0.3
    """The clearance on each side of the body."""
    lookahead: float = 8.0
    """The free distance beyond which all headings are equally good."""
    goal_weight: float = 0.3
    """The cost per radian from the goal's bearing. A completely blocked heading costs 1."""
    previous_heading_weight: float = 0.1
    """The cost per radian from the heading that was selected in the previous step."""
    forward_weight: float = 0.05
    """The cost per radian from the forward axis."""
    steering_gain: float = 1.5
    """The fraction of the turn limit per radian of the selected heading."""
    speed_gain: float = 0.15
    """The fraction of the top speed per unit of free distance ahead."""
    stop_distance: float = 0.5
    """The distance from an obstacle ahead at which the speed is zero."""
    turn_slowdown: float = 1.5
    """The relative reduction of the speed per radian of the selected heading."""


_TUNED_GAINS = {
    ("differential", "navigate"): GapFollowerGains(
        clearance=0.138,
        lookahead=8.3,
        goal_weight=0.241,
        previous_heading_weight=0.0503,
        forward_weight=0.0857,
        steering_gain=0.491,
        speed_gain=0.0779,
        stop_distance=0.239,
        turn_slowdown=1.6,
    ),
    ("differential", "roam"): GapFollowerGains(
        clearance=0.144,
        lookahead=8.67,
        goal_weight=0.78,
        previous_heading_weight=0.00967,
        forward_weight=0.107,
        steering_gain=0.674,
        speed_gain=0.207,
        stop_distance=0.147,
        turn_slowdown=0.819,
    ),
    ("ackermann", "navigate"): GapFollowerGains(
        clearance=0.133,
        lookahead=15.2,
        goal_weight=0.263,
        previous_heading_weight=0.0596,
        forward_weight=0.0664,
        steering_gain=2.09,
        speed_gain=0.0476,
        stop_distance=0.408,
        turn_slowdown=5.48,
    ),
    ("ackermann", "roam"): GapFollowerGains(
        clearance=0.27,
        lookahead=12.3,
        goal_weight=0.471,
        previous_heading_weight=0.0252,
        forward_weight=0.156,
        steering_gain=1.42,
        speed_gain=0.0984,
        stop_distance=0.3,
        turn_slowdown=2.38,
    ),
}


class _Corridors(NamedTuple):
    """The straight corridor that the body sweeps along each candidate heading."""

    headings_rad: Floats
    """[headings]."""
    ray_indices: Ints
    """[k, headings]: the k rays nearest to each heading."""
    exit_ranges_m: Floats
    """[k, headings, 1]: the range at which each of those rays leaves the corridor."""
    dense_exit_ranges_m: Floats
    """[rays, padded headings]: the same for all rays, with 0 for a ray that never blocks the heading."""


@dataclass(frozen=True, eq=False)
class GapFollower(CarBaseline):
    """Computes the free distance along each candidate heading, and selects the minimum-cost heading.

    Intermediate arrays have the vehicles on their last axis, so that NumPy operates on contiguous rows.
    """

    custom_gains: GapFollowerGains | None = None
    """By default, the entry of `_TUNED_GAINS` for the steering type and the task."""

    @property
    def state_spec(self) -> ArraySpec:
        return _STATE_SPEC

    @cached_property
    def downsampler(self) -> ScanDownsampler:
        max_range_m = min(self._car.range_m, self._gains.lookahead * self._car.bounding_radius_m)
        return ScanDownsampler.from_car(self._car, _RAY_COUNT, _FOV_DEG, max_range_m)

    def step(
        self, parameters: Weights, state: PolicyState, observations: Tensor
    ) -> tuple[PolicyState, Tensor]:
        xp = get_namespace(observations)
        rays_m = self.downsampler.downsample_scans(xp, observations)
        goals_m = self.observation_spec.get_field(observations, "goal_m") if self._has_goal else None
        if is_simulated_batch(xp, observations):
            recurrent, actions = self._run_kernel(state.recurrent, rays_m, goals_m)
            return PolicyState(recurrent, actions), actions

        gap_parameters = self._gap_parameters
        target = (0.0, gap_parameters.max_range_m)
        if goals_m is not None:
            target = compute_goal_target(gap_parameters, goals_m[:, 0], goals_m[:, 1])
        headings_rad = self._corridors.headings_rad
        free_distances_m = self._compute_free_distances(xp, rays_m)
        previous_heading_rad = _STATE_SPEC.get_field(state.recurrent, "heading_rad")
        costs = compute_heading_cost(
            gap_parameters, headings_rad[:, None], free_distances_m, previous_heading_rad, target
        )
        heading_rad = xp.take(headings_rad, xp.argmin(costs, axis=0))
        command = compute_command(gap_parameters, heading_rad, free_distances_m[len(headings_rad) // 2])
        actions = xp.stack(command, axis=1)
        return PolicyState(_STATE_SPEC.pack(xp, {"heading_rad": heading_rad}), actions), actions

    def _compute_free_distances(self, xp: Any, rays_m: Tensor) -> Tensor:
        """Return [headings, vehicles]: the range of the nearest return in each corridor."""
        max_range_m = np.float32(self.downsampler.max_range_m)
        ranges_m = rays_m.T[self._corridors.ray_indices]
        # Move the returns outside the corridor beyond the maximum range: faster in NumPy than `where`.
        ranges_m += (ranges_m >= self._corridors.exit_ranges_m) * max_range_m
        return xp.minimum(ranges_m.min(axis=0), max_range_m)

    def _run_kernel(self, recurrent: Floats, rays_m: Floats, goals_m: Floats | None) -> tuple[Floats, Floats]:
        """Return the next recurrent state and the actions."""
        from jink.policies.baselines.gap_kernel import step_gap_followers

        # The kernel checks no bounds, and `reshape` rejects a state of the wrong size.
        next_recurrent = np.array(recurrent, np.float32).reshape(len(rays_m), _STATE_SPEC.size)
        actions = np.empty((len(rays_m), 2), np.float32)
        step_gap_followers(
            self._gap_parameters,
            self._corridors.headings_rad,
            self._corridors.dense_exit_ranges_m,
            rays_m,
            np.empty((0, 2)) if goals_m is None else np.array(goals_m, float, order="C"),
            next_recurrent,
            actions,
        )
        return next_recurrent, actions

    @cached_property
    def _gains(self) -> GapFollowerGains:
        steering_kind = "differential" if self._car.can_turn_in_place else "ackermann"
        return self.custom_gains or _TUNED_GAINS[steering_kind, self.task]

    @cached_property
    def _gap_parameters(self) -> GapParameters:
        car = self._car
        gains = self._gains
        return GapParameters(
            can_turn_in_place=car.can_turn_in_place,
            top_speed_m_s=car.speed_m_s,
            turn_limit=car.turn_limit,
            bounding_radius_m=car.bounding_radius_m,
            front_range_m=float(self.downsampler.footprint_ranges_m[_RAY_COUNT // 2]),
            max_range_m=self.downsampler.max_range_m,
            goal_weight=gains.goal_weight if self._has_goal else 0.0,
            previous_heading_weight=gains.previous_heading_weight,
            forward_weight=gains.forward_weight,
            steering_gain=gains.steering_gain,
            speed_gain=gains.speed_gain,
            stop_distance=gains.stop_distance,
            turn_slowdown=gains.turn_slowdown,
        )

    @cached_property
    def _corridors(self) -> _Corridors:
        bearings_rad = self.downsampler.bearings_rad
        headings_rad = bearings_rad[::_RAYS_PER_HEADING].astype(np.float32)
        angles_rad = np.abs(bearings_rad[:, None] - headings_rad)
        _, body_half_width_m = self._car.half_extents_m
        half_width_m = body_half_width_m + self._gains.clearance * self._car.bounding_radius_m
        can_block = angles_rad < _MAX_BLOCKING_ANGLE_RAD
        exit_ranges_m = np.where(can_block, half_width_m / np.maximum(np.sin(angles_rad), _MIN_SINE), 0)
        ray_indices = np.argsort(angles_rad, axis=0)[: can_block.sum(axis=0).max()]
        return _Corridors(
            headings_rad=headings_rad,
            ray_indices=ray_indices,
            exit_ranges_m=np.take_along_axis(exit_ranges_m, ray_indices, axis=0).astype(np.float32)[
                ..., None
            ],
            dense_exit_ranges_m=np.pad(
                exit_ranges_m.astype(np.float32), [(0, 0), (0, -len(headings_rad) % _HEADING_ALIGNMENT)]
            ),
        )
