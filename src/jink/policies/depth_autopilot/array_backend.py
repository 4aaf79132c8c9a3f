"""The depth autopilot on NumPy or JAX arrays. Every point is tested against every direction."""

from typing import Any

import numpy as np

from jink.backends import ops
from jink.core.arrays import Tensor
from jink.geometry.rotations import Vector3, scale_vector
from jink.networks.direction_grid import DIRECTION_COUNT, DIRECTIONS
from jink.policies.depth_autopilot import perception
from jink.policies.depth_autopilot.estimator import EstimatorParameters, update_inner_estimate
from jink.policies.depth_autopilot.layout import (
    INNER_STATE_SPEC,
    OBSERVATION,
    POINT_COUNT,
    STATE_SPEC,
    Channels,
)
from jink.policies.depth_autopilot.perception import (
    EMPTY_KEY,
    KEY_STRIDE,
    NEIGHBORS,
    Cone,
    Frame,
    PerceptionParameters,
)

_HOMOGENEOUS_DIRECTIONS = np.vstack([DIRECTIONS, np.ones_like(DIRECTIONS[:1])])
_IMAGE_BLOCK_VEHICLES = 64  # NumPy's temporaries for a block stay in the CPU's cache
_CONE_BLOCK_VEHICLES = 4


@np.errstate(all="ignore")  # invalid observations are masked after the arithmetic
def update_estimate(
    xp: Any, parameters: EstimatorParameters, inner_state: Tensor, observations: Tensor
) -> Tensor:
    """Return `inner_state` after the `observations` of one control period."""
    values = update_inner_estimate(parameters, inner_state.T, observations.T)._asdict()
    values |= values.pop("motion")._asdict()
    fields = INNER_STATE_SPEC.unpack(inner_state) | {
        name: xp.asarray(value).T for name, value in values.items()
    }
    return INNER_STATE_SPEC.pack(xp, fields)


@np.errstate(all="ignore")
def compute_obstacle_features(
    xp: Any, parameters: PerceptionParameters, state: Tensor, observations: Tensor
) -> tuple[Tensor, Tensor]:
    """Update the point memory with the depth image, and compute the obstacle features.

    Args:
        xp: The array namespace, `numpy` or `jax.numpy`.
        parameters: The camera and the vehicle's size.
        state: The policy state, with the estimate of the current period.
        observations: [vehicles, observation size].

    Returns:
        The field `points_m` of the next state, and the features of `CHANNEL_SPEC` and `SUMMARY_SPEC`.
    """
    if xp is np and len(state) > _IMAGE_BLOCK_VEHICLES:
        blocks = [
            compute_obstacle_features(xp, parameters, state[block], observations[block])
            for block in _split_rows(len(state), _IMAGE_BLOCK_VEHICLES)
        ]
        point_blocks, feature_blocks = zip(*blocks, strict=True)
        return np.concatenate(point_blocks), np.concatenate(feature_blocks)
    frame = perception.compute_frame(state.T[..., None])
    pixels_m = xp.take(observations, OBSERVATION.depth_m + parameters.pixel_indices, axis=1)
    near_m, far_m = perception.sanitize_depth(parameters, pixels_m)
    near_m = near_m.min(axis=1)
    far_m = _pool_far_depths(xp, far_m)
    valid_fraction = (far_m > 0).astype(xp.float32).mean(axis=1, keepdims=True)
    rays = perception.compute_block_ray(frame, *parameters.block_rays)
    points_m = _update_points(xp, parameters, frame, state, rays, near_m, valid_fraction)

    cells, *block_values = perception.project_far_depth(parameters, frame, rays, far_m)
    visible_ranges, progress = (
        -ops.scatter_minima(DIRECTION_COUNT, 0.0, cells.astype(xp.int32), -values) for values in block_values
    )
    cone, directions, intrusion = perception.compute_cone(parameters, points_m)
    proximities = _compute_proximities(xp, cone)
    channels = Channels(
        proximities,
        visible_ranges,
        progress,
        perception.compute_contrast(proximities[:, None], xp.take(proximities, NEIGHBORS, axis=1), False).sum(
            axis=1
        ),
        perception.compute_contrast(
            visible_ranges[:, None], xp.take(visible_ranges, NEIGHBORS, axis=1), True
        ).sum(axis=1),
    )
    weights = perception.compute_direction_weight(intrusion)
    intrusion = intrusion.max(axis=1)
    weighted_sum = Vector3(*((weights * component).sum(axis=1) for component in directions))
    summary = [
        *(
            perception.compute_obstruction(cone, direction).max(axis=1).clip(0, np.inf)
            for direction in (perception.normalize_vector(frame.goal_m), frame.velocity_direction)
        ),
        *perception.compute_obstacle_direction(weighted_sum, weights.sum(axis=1), intrusion),
        intrusion,
        valid_fraction[:, 0],
    ]
    return xp.concatenate(points_m, axis=1), xp.concatenate([*channels, xp.stack(summary, axis=1)], axis=1)


def _split_rows(row_count: int, block_size: int) -> list[slice]:
    return [slice(start, start + block_size) for start in range(0, max(1, row_count), block_size)]


def _pool_far_depths(xp: Any, depths_m: Tensor) -> Tensor:
    """Apply `select_far_depth` to the two largest of `depths_m` [vehicles, pixels in a block, blocks]."""
    largest_m = depths_m.max(axis=1)
    is_largest = depths_m == largest_m[:, None]
    is_tied = is_largest.astype(xp.float32).sum(axis=1) > 1
    second_m = xp.where(is_tied, largest_m, xp.where(is_largest, 0.0, depths_m).max(axis=1))
    return perception.select_far_depth(largest_m, second_m)


def _update_points(
    xp: Any,
    parameters: PerceptionParameters,
    frame: Frame,
    state: Tensor,
    rays: Vector3,
    depths_m: Tensor,
    valid_fraction: Tensor,
) -> Vector3:
    """Return the nearest of the new and the remembered points in each cell of the panorama."""
    stored_m = Vector3(*xp.split(STATE_SPEC.get_field(state, "points_m"), 3, axis=1))
    carried_m, is_kept = perception.transform_stored_point(parameters, frame, valid_fraction, stored_m)
    candidates_m = Vector3(
        *(
            xp.concatenate(parts, axis=1)
            for parts in zip(carried_m, scale_vector(depths_m, rays), strict=True)
        )
    )
    is_valid = xp.concatenate([is_kept, perception.is_return(parameters, depths_m)], axis=1)
    candidate_indices = np.arange(is_valid.shape[1], dtype=np.float32)
    cells, keys = perception.compute_cell_and_key(parameters, candidates_m, candidate_indices, is_valid)
    keys = ops.scatter_minima(POINT_COUNT, EMPTY_KEY, cells.astype(xp.int32), keys)
    indices = (keys - KEY_STRIDE * xp.floor(keys / KEY_STRIDE)).astype(xp.int32)
    return Vector3(
        *(
            xp.where(keys < EMPTY_KEY, xp.take_along_axis(component, indices, axis=1), 0.0)
            for component in candidates_m
        )
    )


def _compute_proximities(xp: Any, cone: Cone) -> Tensor:
    """Return [vehicles, DIRECTION_COUNT]: the maximum of `compute_obstruction`, as a matrix product."""
    coefficients = xp.stack([*cone.axis, cone.offset], axis=2)
    blocks = _split_rows(len(coefficients), _CONE_BLOCK_VEHICLES) if xp is np else [slice(None)]
    maxima = [
        xp.minimum(coefficients[block] @ _HOMOGENEOUS_DIRECTIONS, cone.proximity[block, :, None]).max(axis=1)
        for block in blocks
    ]
    return xp.concatenate(maxima).clip(0, np.inf)
