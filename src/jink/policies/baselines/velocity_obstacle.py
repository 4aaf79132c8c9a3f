"""The velocity-obstacle baseline of real cars, for worlds with moving obstacles."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from jink.backends.ops import get_namespace
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Tensor, Weights
from jink.core.config import Settings
from jink.policies.adapters.car_features import replace_invalid_values
from jink.policies.adapters.ego_motion import MotionSample, estimate_motion
from jink.policies.adapters.scan_downsampling import ScanDownsampler, is_simulated_batch
from jink.policies.baselines.car_baseline import CarBaseline
from jink.policies.baselines.motion_primitives import MotionPrimitives, simulate_primitives
from jink.policies.baselines.obstacle_tracker import (
    ABSENT_M,
    TRACK_COUNT,
    EgoMotion,
    Points,
    Tracks,
    detect_discs,
    predict_tracks,
    update_tracks,
)
from jink.policies.baselines.velocity_obstacle_equations import (
    CostParameters,
    Obstacle,
    compute_obstacle_distance,
    compute_segment_cost,
    make_segment,
)
from jink.policies.step_function import PolicyState

_RAY_COUNT = 180
_RAYS_PER_POINT = 4
_MAX_RANGE_M = 8.0
_MAX_GOAL_COORDINATE_M = 500.0
_MAX_SLOW_SPEED_M_S = 1.0

_MOTION_SPEC = ArraySpec(
    ArrayField("speed_m_s", "m/s"),
    ArrayField("yaw_rate_rad_s", "rad/s"),
    make_vector_field("goal_m", "m", "xy"),
)
_TRACK_SPEC = ArraySpec(*(make_vector_field(name, "", TRACK_COUNT) for name in Tracks._fields))
_STATE_SPEC = _MOTION_SPEC + _TRACK_SPEC


class VelocityObstacleGains(Settings):
    """The defaults are the start of `scripts/tune_velocity_obstacle.py`. Full progress saves about 0.5."""

    horizon_s: float = 2.5
    """The duration of a primitive."""
    steering_gain: float = 1.0
    """The fraction of the turn limit per radian of heading error."""
    body_radius: float = 0.9
    """The radius of the disc that replaces the body, in bounding radii."""
    moving_margin_m: float = 0.05
    """The amount that is added to the radius of a moving obstacle."""
    margin_m: float = 0.3
    """The clearance below which proximity has a cost."""
    proximity_weight: float = 0.1
    """The cost of a segment with no clearance. It is quadratic in the depth inside the margin."""
    collision_weight: float = 1.0
    """The additional cost of a segment with a collision."""
    discount_time_s: float = 0.7
    """The time constant of the exponential discount of those two costs."""
    heading_weight: float = 0.05
    """The cost per radian between the final heading and the goal's bearing."""
    reverse_weight: float = 0.1
    """The cost of reversing."""
    speed_weight: float = 0.05
    """The reward for driving forward at top speed, which moves the car out of shallow local minima."""
    filter_time_s: float = 0.3
    """The time constant of the low-pass filter of the obstacles' velocities."""
    min_obstacle_speed_m_s: float = 0.25
    """An obstacle that seems slower is static."""
    radius_growth: float = 0.1
    """The growth of a moving obstacle's radius per meter of its predicted travel."""


# `body_radius`, `moving_margin_m`, `speed_weight` and one obstacle weight were then adjusted indoors.
_FAST_CAR_GAINS = VelocityObstacleGains(
    horizon_s=2.94,
    steering_gain=1.44,
    body_radius=1.05,
    moving_margin_m=0.15,
    margin_m=0.046,
    proximity_weight=0.0698,
    collision_weight=1.0,
    discount_time_s=0.25,
    heading_weight=0.103,
    reverse_weight=0.147,
    speed_weight=0.6,
    filter_time_s=0.0834,
    min_obstacle_speed_m_s=0.105,
    radius_growth=0.109,
)
_SLOW_CAR_GAINS = VelocityObstacleGains(
    horizon_s=2.12,
    steering_gain=1.12,
    body_radius=1.3,
    moving_margin_m=0.047,
    margin_m=0.319,
    proximity_weight=0.02,
    collision_weight=2.38,
    discount_time_s=0.617,
    heading_weight=0.0867,
    reverse_weight=0.0859,
    speed_weight=0.2,
    filter_time_s=0.0818,
    min_obstacle_speed_m_s=0.182,
    radius_growth=0.109,
)


@dataclass(frozen=True, eq=False)
class VelocityObstaclePlanner(CarBaseline):
    """Tracks the obstacles in its scans, and selects the motion primitive of minimum cost.

    A primitive collides if it meets a return of the scan, or a tracked disc that keeps its velocity. Without
    a goal, the car steers for a point straight ahead.
    """

    custom_gains: VelocityObstacleGains | None = None
    """By default, the tuned gains for a car that is slower, or faster, than a pedestrian."""

    @property
    def state_spec(self) -> ArraySpec:
        return _STATE_SPEC

    @property
    def needs_odometry(self) -> bool:
        return True

    @cached_property
    def downsampler(self) -> ScanDownsampler:
        return ScanDownsampler.from_car(self._car, _RAY_COUNT, 360, min(self._car.range_m, _MAX_RANGE_M))

    def step(
        self, parameters: Weights, state: PolicyState, observations: Tensor
    ) -> tuple[PolicyState, Tensor]:
        xp = get_namespace(observations)
        motion = self._read_motion(xp, observations)
        ranges_m = self.downsampler.downsample_scans(xp, observations)
        bearings_rad = self.downsampler.bearings_rad.astype(np.float32)
        laser_x_m, laser_y_m = self._car.laser_m
        points = Points(
            laser_x_m + ranges_m * np.cos(bearings_rad), laser_y_m + ranges_m * np.sin(bearings_rad)
        )

        previous = _STATE_SPEC.unpack(state.recurrent)
        tracks = Tracks(*(previous[name] for name in Tracks._fields))
        tracks = predict_tracks(xp, tracks, self._estimate_ego_motion(xp, previous, motion), self.dt)
        discs = detect_discs(xp, ranges_m, points, self.downsampler.max_range_m)
        tracks = update_tracks(xp, tracks, discs, self.dt, self._gains.filter_time_s)

        obstacles = self._list_obstacles(xp, tracks, ranges_m, points)
        costs = self._compute_path_costs(xp, motion, obstacles) + self._compute_direction_costs(xp, motion)
        actions = xp.take(self._primitives.actions, xp.argmin(costs, axis=1), axis=0)
        return PolicyState(_STATE_SPEC.pack(xp, motion | tracks._asdict()), actions), actions

    def _read_motion(self, xp: Any, observations: Tensor) -> dict[str, Tensor]:
        """Return the fields of `_MOTION_SPEC`, with finite values."""
        fields = self.observation_spec.unpack(observations)
        if not self._has_goal:
            goal_m = np.array([self._car.speed_m_s * self._gains.horizon_s + _MAX_RANGE_M, 0], np.float32)
            fields["goal_m"] = xp.tile(goal_m, (len(observations), 1))
        limits = {
            "speed_m_s": 2 * self._car.speed_m_s,
            "yaw_rate_rad_s": 2 * self._car.yaw_limit_rad_s,
            "goal_m": _MAX_GOAL_COORDINATE_M,
        }
        return {name: replace_invalid_values(fields[name], limit) for name, limit in limits.items()}

    def _estimate_ego_motion(
        self, xp: Any, previous: dict[str, Tensor], current: dict[str, Tensor]
    ) -> EgoMotion:
        """Return the motion between two values of `_MOTION_SPEC`."""
        previous_sample, sample = (
            MotionSample(fields["speed_m_s"], fields["yaw_rate_rad_s"], *fields["goal_m"].T)
            for fields in (previous, current)
        )
        distance_m, turn_rad = estimate_motion(previous_sample, sample, self.dt)
        return EgoMotion(distance_m * xp.cos(turn_rad / 2), distance_m * xp.sin(turn_rad / 2), turn_rad)

    def _list_obstacles(self, xp: Any, tracks: Tracks, ranges_m: Tensor, points: Points) -> Tensor:
        """Return [vehicles, fields of `Obstacle`, obstacles]: the moving discs, then the returns.

        The returns of a moving disc are kept, since a corner of a wall can also seem to be one.
        """
        speeds_m_s = xp.hypot(tracks.velocity_x_m_s, tracks.velocity_y_m_s)
        discs = Obstacle(
            x_m=xp.where(speeds_m_s > self._gains.min_obstacle_speed_m_s, tracks.x_m, ABSENT_M),
            y_m=tracks.y_m,
            velocity_x_m_s=tracks.velocity_x_m_s,
            velocity_y_m_s=tracks.velocity_y_m_s,
            radius_m=tracks.radius_m + self._gains.moving_margin_m,
            radius_growth_m_s=self._gains.radius_growth * speeds_m_s,
        )
        nearest_offsets = xp.argmin(ranges_m.reshape(len(ranges_m), -1, _RAYS_PER_POINT), axis=2)
        indices = (
            np.arange(len(ranges_m))[:, None],
            nearest_offsets + np.arange(0, _RAY_COUNT, _RAYS_PER_POINT),
        )
        x_m, y_m = (values[indices] for values in points)
        is_return = ranges_m[indices] < self.downsampler.max_range_m
        zeros = xp.zeros_like(x_m)
        returns = Obstacle(xp.where(is_return, x_m, ABSENT_M), y_m, zeros, zeros, zeros, zeros)
        return xp.concatenate([xp.stack(discs, axis=1), xp.stack(returns, axis=1)], axis=2)

    def _compute_path_costs(self, xp: Any, motion: dict[str, Tensor], obstacles: Tensor) -> Tensor:
        """Return [vehicles, primitives]: the sum of `compute_segment_cost` along each primitive."""
        primitives = self._primitives
        waypoints_m = xp.asarray(primitives.waypoints_m)[
            xp.argmin(abs(motion["speed_m_s"][:, None] - primitives.initial_speeds_m_s), axis=1),
            xp.argmin(abs(motion["yaw_rate_rad_s"][:, None] - primitives.initial_yaw_rates_rad_s), axis=1),
        ]
        goals_m = motion["goal_m"]
        if is_simulated_batch(xp, obstacles):
            from jink.policies.baselines.velocity_obstacle_kernel import compute_primitive_costs

            costs = np.empty((len(obstacles), len(primitives.actions)), np.float32)
            waypoints_m, obstacles, goals_m = (
                np.ascontiguousarray(array, np.float32) for array in (waypoints_m, obstacles, goals_m)
            )
            compute_primitive_costs(
                self._cost_parameters, primitives.times_s, waypoints_m, obstacles, goals_m, costs
            )
            return costs

        # The axes are [obstacles, vehicles, primitives].
        obstacle = Obstacle(*obstacles.transpose(1, 2, 0)[..., None])
        waypoints = zip(primitives.times_s.tolist(), *waypoints_m.transpose(2, 1, 0, 3), strict=True)
        goal_m = goals_m[:, :1], goals_m[:, 1:]
        goal_distances_m = ABSENT_M
        segment_costs = []
        for start, end in pairwise(waypoints):
            segment = make_segment(start, end)
            distances_m = compute_obstacle_distance(segment, obstacle)
            obstacle_distances_m = (
                distances_m[:TRACK_COUNT].min(axis=0),
                distances_m[TRACK_COUNT:].min(axis=0),
            )
            segment_cost, goal_distances_m = compute_segment_cost(
                self._cost_parameters, segment, obstacle_distances_m, goal_m, goal_distances_m
            )
            segment_costs.append(segment_cost)
        return sum(segment_costs)

    def _compute_direction_costs(self, xp: Any, motion: dict[str, Tensor]) -> Tensor:
        """Return [vehicles, primitives]: the costs of ending at an angle to the goal, and of the speed."""
        goals_m = motion["goal_m"]
        errors_rad = abs(self._primitives.headings_rad - xp.atan2(goals_m[:, 1:], goals_m[:, :1]))
        speed_fractions = self._primitives.actions[:, 0] / self._car.speed_m_s
        speed_costs = np.where(
            speed_fractions < 0, self._gains.reverse_weight, -self._gains.speed_weight * speed_fractions
        )
        return self._gains.heading_weight * errors_rad + speed_costs

    @cached_property
    def _gains(self) -> VelocityObstacleGains:
        is_slow = self._car.speed_m_s < _MAX_SLOW_SPEED_M_S
        return self.custom_gains or (_SLOW_CAR_GAINS if is_slow else _FAST_CAR_GAINS)

    @cached_property
    def _primitives(self) -> MotionPrimitives:
        return simulate_primitives(self._car, self._gains.horizon_s, self._gains.steering_gain)

    @cached_property
    def _cost_parameters(self) -> CostParameters:
        gains = self._gains
        return CostParameters(
            body_radius_m=gains.body_radius * self._car.bounding_radius_m,
            margin_m=gains.margin_m,
            proximity_weight=gains.proximity_weight,
            collision_weight=gains.collision_weight,
            discount_time_s=gains.discount_time_s,
            goal_weight_per_m_s=1 / (self._car.speed_m_s * gains.horizon_s**2),
            goal_radius_m=self._car.bounding_radius_m,
        )
