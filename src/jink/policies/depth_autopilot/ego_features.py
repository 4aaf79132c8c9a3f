"""The features of the vehicle's motion, its goal and its past path."""

from typing import Any

import numpy as np

from jink.core.arrays import Tensor
from jink.geometry.rotations import Vector3, compute_body_axes, rotate_2d
from jink.networks.direction_grid import DIRECTIONS
from jink.policies.autopilot.layout import read_quaternion
from jink.policies.autopilot.validity import replace_invalid
from jink.policies.depth_autopilot.layout import (
    FEATURE,
    FEATURE_SPEC,
    MEAN_TIME_CONSTANTS_S,
    OBSERVATION,
    STATE,
    STATE_SPEC,
)
from jink.policies.depth_autopilot.perception import PROGRESS_SCALE
from jink.policies.depth_autopilot.velocity_controller import rotate_to_heading

SPEED_SCALE_M_S = 3.0
_TILT_SINE_SCALE = 0.5
_YAW_RATE_SCALE_RAD_S = 2.0
_DISPLACEMENT_SCALE_M = 1.5
_NEAR_GOAL_M = 2.0
_FAR_GOAL_M = 10.0
_DETOUR_SCALE_M = 3.0
_STALL_SCALE_S = 5.0
_MIN_SPEED_LIMIT_M_S = 0.5  # for the features only
_MAX_SPEED_LIMIT_M_S = 20.0
_NEW_GOAL_M = 0.5  # a larger change of distance than the vehicle's motion explains
_FRONTIER_DECAY_M_S = 0.6  # with age, a frontier counts as farther from the goal
_MAX_FEATURE = 5.0
# The speed limit applies in full with this fraction of valid blocks, and is 0 with the first.
_BLIND_FRACTION = 0.25
_FULL_SPEED_FRACTION = 0.5

_MEAN_RATES_PER_S = 1 / np.array(MEAN_TIME_CONSTANTS_S, np.float32)
_EGO_NAMES = [name for name in FEATURE_SPEC.fields if FEATURE_SPEC.get_offset(name) >= FEATURE.goal_direction]
_EGO_SPEC = FEATURE_SPEC.select_fields(*_EGO_NAMES)


def _compute_length(xp: Any, vectors: Tensor) -> Tensor:
    """Return the length of `vectors` along axis 1, which is kept."""
    return xp.sqrt((vectors * vectors).sum(axis=1, keepdims=True) + 1e-9)


def _rotate_rows_to_heading(xp: Any, state: Tensor, vectors: Tensor) -> Tensor:
    """Express `vectors` [vehicles, 3, k] in the heading frame."""
    return xp.stack(rotate_to_heading(state.T[..., None], Vector3(*vectors.transpose(1, 0, 2))), axis=1)


def _update_frontier(
    xp: Any, interval_s: float, range_m: float, fields: dict[str, Tensor], obstacle_features: Tensor
) -> tuple[dict[str, Tensor], Tensor]:
    """Return the frontier's fields, and how much nearer to the goal it is than any visible point, in m."""
    progress = FEATURE_SPEC.get_field(obstacle_features, "progress")
    best_index = xp.argmax(progress, axis=1)
    progress_m = PROGRESS_SCALE * range_m * progress.max(axis=1, keepdims=True)
    x, y, z = xp.take(DIRECTIONS, best_index, axis=1)
    visible_range = xp.take_along_axis(
        FEATURE_SPEC.get_field(obstacle_features, "visible_range"), best_index[:, None], axis=1
    )
    distance_m = _compute_length(xp, fields["goal_m"])
    direction = xp.stack([*rotate_2d(x, y, *fields["course"].T), z], axis=1)
    visible_m = fields["position_m"] + xp.minimum(range_m * visible_range, distance_m) * direction

    age_s = fields["frontier_age_s"][:, None] + interval_s
    frontier_to_goal_m = _compute_length(xp, fields["position_m"] + fields["goal_m"] - fields["frontier_m"])
    advantage_m = distance_m - progress_m - frontier_to_goal_m - _FRONTIER_DECAY_M_S * age_s
    retains_frontier = advantage_m > 0
    frontier_fields = {
        "frontier_m": xp.where(retains_frontier, fields["frontier_m"], visible_m),
        "frontier_age_s": xp.where(retains_frontier, age_s, 0.0)[:, 0],
    }
    return frontier_fields, xp.where(retains_frontier, advantage_m, 0.0)[:, 0]


@np.errstate(all="ignore")
def compute_ego_features(
    xp: Any, interval_s: float, range_m: float, state: Tensor, observations: Tensor, obstacle_features: Tensor
) -> tuple[dict[str, Tensor], Tensor]:
    """Record a decision in the state, and compute the features from `goal_direction` on.

    Args:
        xp: The array namespace, `numpy` or `jax.numpy`.
        interval_s: The time since the previous decision.
        range_m: The camera's maximum depth.
        state: The policy state, with the estimate of the current period.
        observations: [vehicles, observation size].
        obstacle_features: The features that precede `goal_direction`.

    Returns:
        The fields of the state that change, by name, and the features.
    """
    fields = STATE_SPEC.unpack(state)
    position_m = fields["position_m"]
    distance_m = _compute_length(xp, fields["goal_m"])[:, 0]
    change_m = distance_m - fields["goal_distance_m"]
    is_same_goal = (
        abs(change_m) < _NEW_GOAL_M + _compute_length(xp, position_m - fields["decision_position_m"])[:, 0]
    )
    detour_m = xp.where(is_same_goal, (fields["detour_m"] + change_m).clip(0, np.inf), 0.0)
    stall_s = xp.where(detour_m > 0, fields["stall_s"] + interval_s, 0.0)
    mean_positions_m = fields["mean_positions_m"].reshape(-1, 3, len(MEAN_TIME_CONSTANTS_S))
    mean_positions_m = mean_positions_m + interval_s * _MEAN_RATES_PER_S * (
        position_m[..., None] - mean_positions_m
    )
    limit_m_s = replace_invalid(observations[:, OBSERVATION.speed_limit_m_s], 0.0).clip(
        0, _MAX_SPEED_LIMIT_M_S
    )
    visibility = (obstacle_features[:, FEATURE.valid_fraction] - _BLIND_FRACTION) / (
        _FULL_SPEED_FRACTION - _BLIND_FRACTION
    )
    frontier_fields, advantage_m = _update_frontier(xp, interval_s, range_m, fields, obstacle_features)
    changed_fields = frontier_fields | {
        "max_speed_m_s": limit_m_s * visibility.clip(0, 1),
        "decision_position_m": position_m,
        "decision_course": fields["course"],
        "mean_positions_m": mean_positions_m.reshape(fields["mean_positions_m"].shape),
        "goal_distance_m": distance_m,
        "detour_m": detour_m,
        "stall_s": stall_s,
    }

    up = xp.stack(compute_body_axes(read_quaternion(state.T, STATE.attitude_wxyz)).up, axis=1)
    vectors = xp.stack(
        [fields["goal_m"], fields["velocity_m_s"], up, frontier_fields["frontier_m"] - position_m], axis=2
    )
    goal_m, velocity_m_s, up, frontier_m = _rotate_rows_to_heading(xp, state, vectors).transpose(2, 0, 1)
    departures_m = _rotate_rows_to_heading(xp, state, position_m[..., None] - mean_positions_m)
    departures = departures_m / (_compute_length(xp, departures_m) + _DISPLACEMENT_SCALE_M)
    speed = _compute_length(xp, velocity_m_s)[:, 0] / SPEED_SCALE_M_S
    features = {
        "goal_direction": goal_m / distance_m[:, None],
        "relative_velocity": velocity_m_s / limit_m_s.clip(_MIN_SPEED_LIMIT_M_S, np.inf)[:, None],
        "velocity": velocity_m_s / SPEED_SCALE_M_S,
        "tilt": up[:, :2] / _TILT_SINE_SCALE,
        "previous_action": fields["model_action"],
        "mean_displacements": departures.transpose(0, 2, 1).reshape(fields["mean_positions_m"].shape),
        "frontier": frontier_m / (_compute_length(xp, frontier_m) + _DISPLACEMENT_SCALE_M),
        "frontier_advantage": xp.tanh(advantage_m / _DETOUR_SCALE_M),
        "yaw_rate": fields["body_rates_rad_s"][:, 2] / _YAW_RATE_SCALE_RAD_S,
        "speed_limit": limit_m_s / SPEED_SCALE_M_S - 1,
        "inverse_goal_distance": 2 * _NEAR_GOAL_M / (_NEAR_GOAL_M + distance_m),
        "goal_distance": xp.tanh(distance_m / _FAR_GOAL_M),
        "detour": xp.tanh(detour_m / _DETOUR_SCALE_M),
        "stall": xp.tanh(stall_s / _STALL_SCALE_S),
        "approach_rate": speed * obstacle_features[:, FEATURE.velocity_proximity],
    }
    return changed_fields, replace_invalid(_EGO_SPEC.pack(xp, features), 0.0).clip(
        -_MAX_FEATURE, _MAX_FEATURE
    )
