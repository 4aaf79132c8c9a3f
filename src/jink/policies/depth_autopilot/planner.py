"""A hand-written local planner, against which learned fly3d policies are compared."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np

from jink.core.arrays import Tensor, Weights
from jink.networks.direction_grid import DIRECTIONS
from jink.networks.model import Model, OutputType
from jink.policies.depth_autopilot.adapter import DepthAutopilotAdapter
from jink.policies.depth_autopilot.ego_features import SPEED_SCALE_M_S
from jink.policies.depth_autopilot.layout import FEATURE_SPEC, MODEL_ACTION_NAMES
from jink.policies.depth_autopilot.perception import PROXIMITY_GAIN, PROXIMITY_SLOPE_PER_M
from jink.policies.policy import LearnedPolicy
from jink.sensors.camera import Camera
from jink.vehicles.quadrotor.config import PRESETS

_NEAR_GOAL_INVERSE_DISTANCE = 1.0  # the feature's value 2 m from the goal
_MIN_PROXIMITY = 0.01
_MIN_SPEED_LIMIT_M_S = 0.01
_SEARCH_DISPLACEMENT_COLUMNS = slice(3, 6)  # from the mean position with the second time constant
_FULL_SEARCH_STALL = 0.2  # the feature's value from which `search_weight` applies in full
_GOAL_OBSTRUCTION_OFFSET = 0.6  # a higher value approaches a near goal that is more obstructed
_BLEND_MIN_COSINE = 0.9


class Planner(Model):
    """Flies along the direction of least cost, like a 3D vector field histogram, and brakes for obstacles.

    It has the state estimator, the point memory and the velocity loop of a learned policy. Costs are relative
    to that of a direction's cosine to the goal. The default gains are from `scripts/tune_planner.py`.
    """

    kind: Literal["planner"] = "planner"
    meaning: OutputType = "action"
    outputs: int = len(MODEL_ACTION_NAMES)
    obstacle_weight: float = 2.74
    """The cost of a direction's proximity."""
    progress_weight: float = 0.484
    """The reward for free space that leads nearer to the goal."""
    opening_weight: float = 0.12
    """The reward for a longer range than in the neighboring directions."""
    frontier_weight: float = 0.651
    """The reward for heading to the remembered frontier."""
    search_weight: float = 1.12
    """The reward for leaving recent positions while the goal gets no nearer, so as to follow walls."""
    heading_weight: float = 0.324
    """The reward for keeping the heading, which gives hysteresis."""
    climb_weight: float = 2.7
    """The cost of a direction's squared vertical component."""
    blend_temperature: float = 0.28
    """The cost difference over which directions next to the best one are averaged."""
    braking_m_s2: float = 0.375
    """The deceleration with which the vehicle can stop within the free distance."""
    blind_speed_m_s: float = 0.523
    """The speed toward a direction outside the field of view."""
    repulsion_m_s: float = 0.322
    """The velocity away from near obstacles."""
    damping: float = 0.351
    """The gain against the velocity across the selected direction."""
    yaw_gain: float = 0.368
    """The yaw action for each radian between the heading and the selected direction."""

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {}

    def compute_outputs(self, xp: Any, weights: Weights, features: Tensor) -> Tensor:
        """Return the model actions [vehicles, 4] for the depth autopilot's `features`."""
        fields = {
            name: value.reshape(len(features), -1) for name, value in FEATURE_SPEC.unpack(features).items()
        }
        direction, proximity, is_seen = self._select_direction(xp, fields)
        proximity = xp.maximum(xp.maximum(proximity, fields["velocity_proximity"]), _MIN_PROXIMITY)
        free_distance_m = (PROXIMITY_GAIN / proximity - 1).clip(0, np.inf) / PROXIMITY_SLOPE_PER_M
        speed_m_s = xp.sqrt(2 * self.braking_m_s2 * free_distance_m)
        speed_m_s = xp.where(is_seen, speed_m_s, xp.minimum(speed_m_s, self.blind_speed_m_s))
        limit_m_s = (SPEED_SCALE_M_S * (fields["speed_limit"] + 1)).clip(_MIN_SPEED_LIMIT_M_S, np.inf)
        velocity = fields["relative_velocity"]
        drift = velocity - direction * (velocity * direction).sum(axis=1, keepdims=True)
        command = (
            direction * (speed_m_s / limit_m_s).clip(0, 1)
            - fields["obstacle_direction"] * (self.repulsion_m_s * fields["intrusion"] / limit_m_s)
            - self.damping * drift
        )
        yaw = self.yaw_gain * xp.arctan2(direction[:, 1:2], direction[:, :1])
        return xp.concatenate([command, yaw], axis=1)

    def _select_direction(self, xp: Any, fields: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the best direction or that of a near goal, its proximity, and whether it is in view."""
        displacement = fields["mean_displacements"][:, _SEARCH_DISPLACEMENT_COLUMNS]
        attraction = (
            fields["goal_direction"]
            + self.frontier_weight * fields["frontier"]
            + self.search_weight
            * fields["stall"].clip(0, _FULL_SEARCH_STALL)
            / _FULL_SEARCH_STALL
            * displacement
        )
        costs = (
            self.obstacle_weight * fields["proximity"]
            - self.progress_weight * fields["progress"]
            - self.opening_weight * fields["range_contrast"]
            - attraction @ DIRECTIONS
            + (self.climb_weight * DIRECTIONS[2] ** 2 - self.heading_weight * DIRECTIONS[0])
        )
        best_index = xp.argmin(costs, axis=1)
        is_adjacent = xp.take(DIRECTIONS.T @ DIRECTIONS, best_index, axis=0) > _BLEND_MIN_COSINE
        blend = is_adjacent * xp.exp((costs.min(axis=1, keepdims=True) - costs) / self.blend_temperature)
        direction = blend @ DIRECTIONS.T
        direction /= xp.sqrt((direction * direction).sum(axis=1, keepdims=True))
        proximity, visible_range = (
            xp.take_along_axis(fields[name], best_index[:, None], axis=1)
            for name in ("proximity", "visible_range")
        )
        is_near_goal = (fields["inverse_goal_distance"] > _NEAR_GOAL_INVERSE_DISTANCE) & (
            2 * fields["goal_proximity"] < fields["inverse_goal_distance"] + _GOAL_OBSTRUCTION_OFFSET
        )
        return (
            xp.where(is_near_goal, fields["goal_direction"], direction),
            xp.where(is_near_goal, 0.0, proximity),
            is_near_goal | (visible_range > 0),
        )


class PlannerPolicy(LearnedPolicy):
    """A policy whose model is a `Planner`. It has no weights, so it runs with any vehicle and any camera."""

    def with_task_config(self, task_settings: Mapping[str, Any], compatibility_keys: tuple[str, ...]) -> Self:
        return super().with_task_config(task_settings, ())


def make_planner_policy(planner: Planner) -> PlannerPolicy:
    """Return the baseline with the gains of `planner`, for the default vehicle and camera."""
    settings = {
        "vehicle": PRESETS["quad-720"].to_dict(),
        "radius_m": 0.27,
        "camera": Camera().to_dict(),
        "dt_s": 0.02,
    }
    return PlannerPolicy(
        "fly3d-planner", "fly3d", settings, DepthAutopilotAdapter.from_task_settings(settings), planner, {}
    )
