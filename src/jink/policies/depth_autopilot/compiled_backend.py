"""The depth autopilot as Numba kernels, with points, blocks or directions in the SIMD lanes."""

import numpy as np

from jink.backends.jit import inline, kernel
from jink.backends.simd import (
    SIMD_WIDTH,
    allocate_stack,
    broadcast,
    find_min_lane,
    load,
    load_broadcast,
    load_partial,
    pop_lowest_bit,
    store,
    sum_lanes,
    to_bitmask,
    where,
)
from jink.core.arrays import Floats
from jink.geometry.rotations import Vector3, add_scaled, scale_vector
from jink.networks.direction_grid import DIRECTION_COUNT, DIRECTIONS
from jink.policies.autopilot.attitude_controller import ControllerParameters
from jink.policies.depth_autopilot import perception
from jink.policies.depth_autopilot.estimator import EstimatorParameters, update_inner_estimate
from jink.policies.depth_autopilot.layout import FEATURE, OBSERVATION, POINT_COUNT, STATE
from jink.policies.depth_autopilot.perception import (
    EMPTY_KEY,
    KEY_STRIDE,
    MAX_BLOCK_COUNT,
    NEIGHBORS,
    Cone,
    Frame,
    PerceptionParameters,
)
from jink.policies.depth_autopilot.velocity_controller import compute_acceleration_action

_CANDIDATE_COUNT = POINT_COUNT + MAX_BLOCK_COUNT  # the remembered points, and then the image's
_CANDIDATES_SIZE = 3 * _CANDIDATE_COUNT
_CONES_SIZE = 5 * POINT_COUNT
_PADDED_ROW_SIZE = SIMD_WIDTH + 2
_LANE_INDICES = np.arange(SIMD_WIDTH, dtype=np.float32)
_FLAT_DIRECTIONS = DIRECTIONS.ravel()


@kernel
def update_batch_estimates(parameters: EstimatorParameters, states: Floats, observations: Floats) -> None:
    """Update `states` in place, as `array_backend.update_estimate` does."""
    for index in range(len(states)):
        state = states[index]
        estimate = update_inner_estimate(parameters, state, observations[index])
        _write_vector(state, STATE.position_m, estimate.motion.position_m)
        _write_vector(state, STATE.velocity_m_s, estimate.motion.velocity_m_s)
        attitude = estimate.motion.attitude_wxyz
        state[STATE.attitude_wxyz] = attitude.w
        _write_vector(state, STATE.attitude_wxyz + 1, Vector3(attitude.x, attitude.y, attitude.z))
        _write_vector(state, STATE.body_rates_rad_s, estimate.motion.body_rates_rad_s)
        state[STATE.course], state[STATE.course + 1] = estimate.course
        _write_vector(state, STATE.goal_m, estimate.goal_m)
        _write_vector(state, STATE.disturbance_m_s2, estimate.disturbance_m_s2)
        state[STATE.vertical_bias_m_s2] = estimate.vertical_bias_m_s2
        state[STATE.step_counter] = estimate.step_counter


@kernel
def compute_batch_accelerations(
    parameters: ControllerParameters,
    max_climb_m_s: float,
    states: Floats,
    model_actions: Floats,
    accelerations: Floats,
) -> None:
    """Write the result of `compute_acceleration_action` for each vehicle to `accelerations`."""
    for index in range(len(states)):
        row = accelerations[index]
        row[0], row[1], row[2], row[3] = compute_acceleration_action(
            parameters, max_climb_m_s, states[index], model_actions[index]
        )


@kernel
def compute_batch_obstacle_features(
    parameters: PerceptionParameters, states: Floats, observations: Floats, features: Floats
) -> None:
    """Update the points in `states`, and write the result of `compute_obstacle_features` to `features`."""
    near_m = allocate_stack(MAX_BLOCK_COUNT)
    far_m = allocate_stack(MAX_BLOCK_COUNT)
    for index in range(len(states)):
        state = states[index]
        row = features[index]
        frame = perception.compute_frame(state)
        valid_fraction = _pool_image(parameters, observations[index], near_m, far_m)
        row[FEATURE.valid_fraction] = valid_fraction
        _update_points(parameters, frame, valid_fraction, near_m, state)
        _write_visible_ranges(parameters, frame, far_m, row)
        _write_proximities(parameters, frame, state, row)
        _write_contrasts(row, FEATURE.proximity, FEATURE.proximity_contrast, False)
        _write_contrasts(row, FEATURE.visible_range, FEATURE.range_contrast, True)


@inline
def _write_vector(row: Floats, offset: int, vector: Vector3) -> None:
    row[offset], row[offset + 1], row[offset + 2] = vector


@inline
def _load_vectors(array: Floats, start: int, stride: int) -> Vector3:
    return Vector3(load(array, start), load(array, start + stride), load(array, start + 2 * stride))


@inline
def _store_vectors(array: Floats, start: int, stride: int, vectors: Vector3) -> None:
    store(array, start, vectors.x, SIMD_WIDTH)
    store(array, start + stride, vectors.y, SIMD_WIDTH)
    store(array, start + 2 * stride, vectors.z, SIMD_WIDTH)


@inline
def _load_rays(parameters: PerceptionParameters, frame: Frame, start: int) -> Vector3:
    rays = parameters.block_rays
    lane_count = rays.shape[1] - start
    return perception.compute_block_ray(
        frame, load_partial(rays, (0, start), lane_count), load_partial(rays, (1, start), lane_count)
    )


@inline
def _pool_image(
    parameters: PerceptionParameters, observation: Floats, near_m: Floats, far_m: Floats
) -> float:
    """Write each block's minimum and far depth, and return the fraction of blocks with a valid pixel."""
    pixel_indices = parameters.pixel_indices
    block_size, block_count = pixel_indices.shape
    pixels_m = allocate_stack(MAX_BLOCK_COUNT)
    second_m = allocate_stack(MAX_BLOCK_COUNT)
    for start in range(0, block_count, SIMD_WIDTH):
        store(pixels_m, start, broadcast(0), SIMD_WIDTH)  # lanes beyond the last block stay invalid
        store(near_m, start, broadcast(parameters.max_range_m), SIMD_WIDTH)
        store(far_m, start, broadcast(0), SIMD_WIDTH)
        store(second_m, start, broadcast(0), SIMD_WIDTH)
    for pixel in range(block_size):
        for block in range(np.uint64(block_count)):
            pixels_m[block] = observation[np.uint64(OBSERVATION.depth_m + pixel_indices[pixel, block])]
        for start in range(0, block_count, SIMD_WIDTH):
            nearest_m, farthest_m = perception.sanitize_depth(parameters, load(pixels_m, start))
            store(near_m, start, min(load(near_m, start), nearest_m), SIMD_WIDTH)
            largest_m = load(far_m, start)
            store(second_m, start, max(load(second_m, start), min(largest_m, farthest_m)), SIMD_WIDTH)
            store(far_m, start, max(largest_m, farthest_m), SIMD_WIDTH)
    valid_counts = broadcast(0)
    for start in range(0, block_count, SIMD_WIDTH):
        store(
            far_m, start, perception.select_far_depth(load(far_m, start), load(second_m, start)), SIMD_WIDTH
        )
        valid_counts += where(load(far_m, start) > 0, 1, 0)
    return sum_lanes(valid_counts) / block_count


@inline
def _update_points(
    parameters: PerceptionParameters, frame: Frame, valid_fraction: float, depths_m: Floats, state: Floats
) -> None:
    candidates_m = allocate_stack(_CANDIDATES_SIZE)
    cells = allocate_stack(_CANDIDATE_COUNT)
    keys = allocate_stack(_CANDIDATE_COUNT)
    min_keys = allocate_stack(POINT_COUNT)
    candidate_count = POINT_COUNT + parameters.block_rays.shape[1]
    for start in range(0, candidate_count, SIMD_WIDTH):
        if start < POINT_COUNT:
            stored_m = _load_vectors(state, STATE.points_m + start, POINT_COUNT)
            points_m, is_valid = perception.transform_stored_point(
                parameters, frame, valid_fraction, stored_m
            )
            store(min_keys, start, broadcast(EMPTY_KEY), SIMD_WIDTH)
        else:
            depth_m = load(depths_m, start - POINT_COUNT)
            points_m = scale_vector(depth_m, _load_rays(parameters, frame, start - POINT_COUNT))
            is_valid = perception.is_return(parameters, depth_m)
        cell, key = perception.compute_cell_and_key(
            parameters, points_m, start + load(_LANE_INDICES, 0), is_valid
        )
        _store_vectors(candidates_m, start, _CANDIDATE_COUNT, points_m)
        store(cells, start, cell, SIMD_WIDTH)
        store(keys, start, key, SIMD_WIDTH)
    for candidate in range(np.uint64(candidate_count)):
        cell_index = np.uint32(np.int32(cells[candidate]))
        min_keys[cell_index] = min(min_keys[cell_index], keys[candidate])
    for point in range(POINT_COUNT):
        is_occupied = np.float32(min_keys[point] < EMPTY_KEY)
        source = np.int32(min_keys[point]) & (KEY_STRIDE - 1)
        for axis in range(3):
            state[STATE.points_m + axis * POINT_COUNT + point] = (
                is_occupied * candidates_m[axis * _CANDIDATE_COUNT + source]
            )


@inline
def _write_visible_ranges(
    parameters: PerceptionParameters, frame: Frame, depths_m: Floats, features: Floats
) -> None:
    cells = allocate_stack(MAX_BLOCK_COUNT)
    visible_ranges = allocate_stack(MAX_BLOCK_COUNT)
    progresses = allocate_stack(MAX_BLOCK_COUNT)
    block_count = parameters.block_rays.shape[1]
    for start in range(0, block_count, SIMD_WIDTH):
        cell, visible_range, progress = perception.project_far_depth(
            parameters, frame, _load_rays(parameters, frame, start), load(depths_m, start)
        )
        store(cells, start, cell, SIMD_WIDTH)
        store(visible_ranges, start, visible_range, SIMD_WIDTH)
        store(progresses, start, progress, SIMD_WIDTH)
    for direction in range(DIRECTION_COUNT):
        features[FEATURE.visible_range + direction] = features[FEATURE.progress + direction] = 0
    for block in range(np.uint64(block_count)):
        column = np.uint32(FEATURE.visible_range + np.int32(cells[block]))
        features[column] = max(features[column], visible_ranges[block])
        column = np.uint32(FEATURE.progress + np.int32(cells[block]))
        features[column] = max(features[column], progresses[block])


@inline
def _write_proximities(
    parameters: PerceptionParameters, frame: Frame, state: Floats, features: Floats
) -> None:
    """Write the proximity channel, and the summary except for its valid fraction."""
    cones = allocate_stack(_CONES_SIZE)
    goal_direction = perception.normalize_vector(frame.goal_m)
    goal_proximities = velocity_proximities = max_intrusion = total_weights = broadcast(0)
    weighted_sums = Vector3(broadcast(0), broadcast(0), broadcast(0))
    for start in range(0, POINT_COUNT, SIMD_WIDTH):
        cone, directions, intrusion = perception.compute_cone(
            parameters, _load_vectors(state, STATE.points_m + start, POINT_COUNT)
        )
        _store_vectors(cones, start, POINT_COUNT, cone.axis)
        store(cones, 3 * POINT_COUNT + start, cone.offset, SIMD_WIDTH)
        store(cones, 4 * POINT_COUNT + start, cone.proximity, SIMD_WIDTH)
        goal_proximities = max(goal_proximities, perception.compute_obstruction(cone, goal_direction))
        velocity_proximities = max(
            velocity_proximities, perception.compute_obstruction(cone, frame.velocity_direction)
        )
        max_intrusion = max(max_intrusion, intrusion)
        weights = perception.compute_direction_weight(intrusion)
        total_weights += weights
        weighted_sums = add_scaled(weighted_sums, weights, directions)
    features[FEATURE.goal_proximity] = -find_min_lane(-goal_proximities)
    features[FEATURE.velocity_proximity] = -find_min_lane(-velocity_proximities)
    features[FEATURE.intrusion] = -find_min_lane(-max_intrusion)
    weighted_sum = Vector3(sum_lanes(weighted_sums.x), sum_lanes(weighted_sums.y), sum_lanes(weighted_sums.z))
    obstacle_direction = perception.compute_obstacle_direction(
        weighted_sum, sum_lanes(total_weights), features[FEATURE.intrusion]
    )
    _write_vector(features, FEATURE.obstacle_direction, obstacle_direction)

    _write_direction_proximities(cones, features)


@inline
def _write_direction_proximities(cones: Floats, features: Floats) -> None:
    """Test each row of directions, which is one vector, against only the cones that reach its elevation."""
    for start in range(0, DIRECTION_COUNT, SIMD_WIDTH):
        directions = _load_vectors(_FLAT_DIRECTIONS, start, DIRECTION_COUNT)
        sine = _FLAT_DIRECTIONS[2 * DIRECTION_COUNT + start]
        cosine_square = 1 - sine * sine
        proximities = broadcast(0)
        for first_point in range(0, POINT_COUNT, SIMD_WIDTH):
            x, y, z = _load_vectors(cones, first_point, POINT_COUNT)
            margin = load(cones, 3 * POINT_COUNT + first_point) + sine * z
            lanes = to_bitmask(cosine_square * (x * x + y * y) + margin * abs(margin) > 0, SIMD_WIDTH)
            while lanes:
                lane, lanes = pop_lowest_bit(lanes)
                cone = _get_cone(cones, first_point + lane)
                proximities = max(proximities, perception.compute_obstruction(cone, directions))
        store(features, FEATURE.proximity + start, proximities, SIMD_WIDTH)


@inline
def _get_cone(cones: Floats, point: int) -> Cone:
    axis = Vector3(
        load_broadcast(cones, point),
        load_broadcast(cones, POINT_COUNT + point),
        load_broadcast(cones, 2 * POINT_COUNT + point),
    )
    return Cone(
        axis, load_broadcast(cones, 3 * POINT_COUNT + point), load_broadcast(cones, 4 * POINT_COUNT + point)
    )


@inline
def _write_contrasts(features: Floats, source: int, target: int, ignores_zero: bool) -> None:
    """Write the contrast with `NEIGHBORS`, which are the adjacent vectors and the adjacent lanes."""
    row = allocate_stack(_PADDED_ROW_SIZE)
    for start in range(0, DIRECTION_COUNT, SIMD_WIDTH):
        values = load(features, source + start)
        store(row, 1, values, SIMD_WIDTH)
        row[0] = features[source + start]
        row[SIMD_WIDTH + 1] = features[source + start + SIMD_WIDTH - 1]
        below = load(features, source + NEIGHBORS[0, start])
        above = load(features, source + NEIGHBORS[1, start])
        contrasts = broadcast(0)
        for neighbors in (below, above, load(row, 0), load(row, 2)):
            contrasts += perception.compute_contrast(values, neighbors, ignores_zero)
        store(features, target + start, contrasts, SIMD_WIDTH)
