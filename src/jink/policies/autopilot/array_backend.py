"""The autopilot on NumPy or JAX arrays: every circle is intersected with every heading.

The vehicles are on the last axis of every intermediate array, so a value for each vehicle broadcasts against
the beams, the landmarks and the headings.
"""

from typing import Any

import numpy as np

from jink.backends import ops
from jink.core.arrays import Tensor
from jink.geometry.intersection import intersect_circle
from jink.geometry.rotations import Vector3, rotate_2d
from jink.policies.autopilot.attitude_controller import (
    ControllerParameters,
    compute_rotor_action,
    compute_rotor_thrusts,
    compute_setpoint,
    predict_rotor_speed,
)
from jink.policies.autopilot.ego_features import (
    Motion,
    MotionParameters,
    clip_ego_feature,
    compute_ego_features,
    estimate_motion,
)
from jink.policies.autopilot.layout import (
    CONTROLLER_STATE_SPEC,
    LANDMARK_COUNT,
    OBSERVATION,
    STATE_SPEC,
    Course,
)
from jink.policies.autopilot.obstacle_features import (
    HEADING_COSINES,
    HEADING_SINES,
    Circles,
    ObstacleParameters,
    compute_beam_proximity,
    compute_landmark_schedule,
    compute_proximity,
    increment_step_counter,
    is_landmark_candidate,
    project_landmarks,
    project_returns,
)

_SLOT_INDICES = np.arange(LANDMARK_COUNT, dtype=np.float32)[:, None]
_MAX_BLOCK_CIRCLES = 2_048  # over all vehicles; NumPy's temporaries for a block then stay in the CPU's cache


@np.errstate(all="ignore")  # invalid observations are masked after the arithmetic
def compute_features(
    xp: Any,
    motion_parameters: MotionParameters,
    obstacle_parameters: ObstacleParameters,
    state: Tensor,
    observations: Tensor,
) -> tuple[Tensor, Tensor]:
    """Update the estimate and the landmarks, and compute the features.

    Args:
        xp: The array namespace, `numpy` or `jax.numpy`.
        motion_parameters: The constants of the state estimator and the ego features.
        obstacle_parameters: The constants of the obstacle features.
        state: The policy state [vehicles, STATE_SPEC.size].
        observations: The observations [vehicles, observation size].

    Returns:
        The next state and the features.
    """
    fields = STATE_SPEC.unpack(state)
    columns = observations.T
    motion = estimate_motion(motion_parameters, state.T, columns)
    directions = Vector3(*obstacle_parameters.beam_directions[..., None])
    ranges_m = columns[OBSERVATION.ranges_m : OBSERVATION.ranges_m + len(directions.x)]
    returns = project_returns(obstacle_parameters, motion, directions, ranges_m)
    landmarks = project_landmarks(
        obstacle_parameters, motion, fields["landmark_x_m"].T, fields["landmark_y_m"].T
    )
    circles = Circles(*(xp.concatenate(parts) for parts in zip(returns, landmarks, strict=True)))

    max_range_m = obstacle_parameters.max_range_m
    features = [
        compute_proximity(_compute_free_distances(xp, motion.course, circles, max_range_m), max_range_m),
        clip_ego_feature(xp.asarray(compute_ego_features(motion_parameters, motion, columns))),
    ]
    if motion_parameters.has_sparse_beams:
        features.append(compute_beam_proximity(ranges_m, max_range_m))

    fields |= _update_landmarks(xp, obstacle_parameters, motion, fields, returns, ranges_m)
    fields |= {name: xp.asarray(vector).T for name, vector in motion.estimate._asdict().items()}
    fields["course"] = xp.asarray(motion.course).T
    fields["step_counter"] = increment_step_counter(fields["step_counter"])
    return STATE_SPEC.pack(xp, fields), xp.concatenate(features).T


@np.errstate(all="ignore")
def compute_actions(
    xp: Any, parameters: ControllerParameters, state: Tensor, model_actions: Tensor
) -> tuple[Tensor, Tensor]:
    """Run the attitude controller.

    Args:
        xp: The array namespace, `numpy` or `jax.numpy`.
        parameters: The controller's gains and limits.
        state: A policy state that starts with `CONTROLLER_STATE_SPEC`, after the current observation.
        model_actions: The model's actions [vehicles, 3 or 4].

    Returns:
        The next state and the rotor actions [vehicles, 4].
    """
    fields = CONTROLLER_STATE_SPEC.unpack(state)
    speed_fractions = fields["rotor_speed_fractions"]
    setpoint = compute_setpoint(parameters, state.T, model_actions.T)
    thrusts_n = xp.stack(compute_rotor_thrusts(parameters, state.T, setpoint), axis=-1)
    actions = compute_rotor_action(parameters, speed_fractions, thrusts_n)
    fields["thrust_setpoint_n"] = setpoint.thrust_n
    fields["rate_setpoint_rad_s"] = xp.asarray(setpoint.body_rates_rad_s).T
    fields["rotor_speed_fractions"] = predict_rotor_speed(parameters, speed_fractions, actions)
    other_columns = state[:, CONTROLLER_STATE_SPEC.size :]
    return xp.concatenate([CONTROLLER_STATE_SPEC.pack(xp, fields), other_columns], axis=1), actions


def _compute_free_distances(xp: Any, course: Course, circles: Circles, max_range_m: float) -> Tensor:
    """Return the distance [headings, vehicles] to the nearest of `circles` [circles, vehicles]."""
    heading_x, heading_y = rotate_2d(HEADING_COSINES[:, None], HEADING_SINES[:, None], *course)
    circle_count, vehicle_count = circles.x_m.shape
    block_slices = [slice(None)]  # JAX fuses the reduction, and so needs no blocks to bound its memory
    if xp is np:
        block_size = max(1, _MAX_BLOCK_CIRCLES // circle_count)
        block_starts = range(0, max(1, vehicle_count), block_size)
        block_slices = [slice(start_index, start_index + block_size) for start_index in block_starts]
    blocks = []
    for block in block_slices:
        x_m, y_m, radius_m, is_valid = (values[:, None, block] for values in circles)
        distances_m = intersect_circle(
            heading_x[:, block], heading_y[:, block], max_range_m, x_m, y_m, radius_m
        )
        blocks.append(ops.where(is_valid, distances_m, max_range_m).min(axis=0))
    return xp.concatenate(blocks, axis=-1)


def _update_landmarks(
    xp: Any,
    parameters: ObstacleParameters,
    motion: Motion,
    fields: dict[str, Tensor],
    returns: Circles,
    ranges_m: Tensor,
) -> dict[str, Tensor]:
    """Return the landmark fields of the state, with the nearest candidate in the scheduled slot."""
    schedule = compute_landmark_schedule(fields["step_counter"])
    is_candidate = is_landmark_candidate(parameters, motion.course, schedule.side, returns, ranges_m)
    nearest_beam_index = xp.argmin(ops.where(is_candidate, ranges_m, parameters.max_range_m), axis=0)
    is_nearest = xp.arange(len(ranges_m))[:, None] == nearest_beam_index
    is_replaced = schedule.is_due & is_candidate.any(axis=0) & (schedule.slot_index == _SLOT_INDICES)
    position_m = motion.estimate.position_m
    world_x_m = position_m.x + ops.where(is_nearest, returns.x_m, 0.0).sum(axis=0)
    world_y_m = position_m.y + ops.where(is_nearest, returns.y_m, 0.0).sum(axis=0)
    return {
        "landmark_x_m": ops.where(is_replaced, world_x_m, fields["landmark_x_m"].T).T,
        "landmark_y_m": ops.where(is_replaced, world_y_m, fields["landmark_y_m"].T).T,
    }
