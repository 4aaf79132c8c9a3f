"""The autopilot as Numba kernels: only the valid circles are intersected, with 16 headings at a time."""

from typing import NamedTuple

from jink.backends.jit import inline, kernel
from jink.backends.rows import write_values
from jink.backends.simd import (
    SIMD_WIDTH,
    Float32x16,
    broadcast,
    extract_lane,
    load,
    load_partial,
    pop_lowest_bit,
    store,
    to_bitmask,
)
from jink.core.arrays import Floats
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
from jink.policies.autopilot.layout import COMMON_FEATURE_SPEC, LANDMARK_COUNT, OBSERVATION, STATE, Course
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

_FEATURE = COMMON_FEATURE_SPEC.offsets
_BEAM_FEATURE_OFFSET = COMMON_FEATURE_SPEC.size


class _Headings(NamedTuple):
    """One SIMD vector of candidate headings: their directions in the world frame, and free distances."""

    x: Float32x16
    y: Float32x16
    free_distance_m: Float32x16


@kernel
def compute_batch_features(
    motion_parameters: MotionParameters,
    obstacle_parameters: ObstacleParameters,
    states: Floats,
    observations: Floats,
    features: Floats,
) -> None:
    """Update `states` in place and write `features`, as `array_backend.compute_features` does."""
    for index in range(len(states)):
        state = states[index]
        motion = estimate_motion(motion_parameters, state, observations[index])
        write_values(state, STATE.position_m, motion.estimate.position_m)
        write_values(state, STATE.velocity_m_s, motion.estimate.velocity_m_s)
        write_values(state, STATE.attitude_wxyz, motion.estimate.attitude_wxyz)
        write_values(state, STATE.body_rates_rad_s, motion.estimate.body_rates_rad_s)
        write_values(state, STATE.course, motion.course)
        _write_obstacle_features(obstacle_parameters, motion, state, observations[index], features[index])

        ego_features = compute_ego_features(motion_parameters, motion, observations[index])
        for column_index in range(len(ego_features)):
            features[index, _FEATURE.ego + column_index] = clip_ego_feature(ego_features[column_index])
        for beam_index in range(features.shape[1] - _BEAM_FEATURE_OFFSET):
            features[index, _BEAM_FEATURE_OFFSET + beam_index] = compute_beam_proximity(
                observations[index, OBSERVATION.ranges_m + beam_index], obstacle_parameters.max_range_m
            )


@kernel
def compute_batch_actions(
    parameters: ControllerParameters, states: Floats, model_actions: Floats, actions: Floats
) -> None:
    """Update `states` in place and write `actions`, as `array_backend.compute_actions` does."""
    for index in range(len(states)):
        state = states[index]
        setpoint = compute_setpoint(parameters, state, model_actions[index])
        state[STATE.thrust_setpoint_n] = setpoint.thrust_n
        write_values(state, STATE.rate_setpoint_rad_s, setpoint.body_rates_rad_s)
        thrusts_n = compute_rotor_thrusts(parameters, state, setpoint)
        for rotor_index in range(len(thrusts_n)):
            speed_fraction = state[STATE.rotor_speed_fractions + rotor_index]
            action = compute_rotor_action(parameters, speed_fraction, thrusts_n[rotor_index])
            actions[index, rotor_index] = action
            state[STATE.rotor_speed_fractions + rotor_index] = predict_rotor_speed(
                parameters, speed_fraction, action
            )


@inline
def _write_obstacle_features(
    parameters: ObstacleParameters, motion: Motion, state: Floats, observation: Floats, features: Floats
) -> None:
    """Write the headings' proximities, and update the landmarks and the step counter."""
    right_headings = _load_headings(0, motion.course, parameters.max_range_m)
    left_headings = _load_headings(SIMD_WIDTH, motion.course, parameters.max_range_m)
    for start_index in range(0, LANDMARK_COUNT, SIMD_WIDTH):
        world_x_m = load(state, STATE.landmark_x_m + start_index)
        world_y_m = load(state, STATE.landmark_y_m + start_index)
        landmarks = project_landmarks(parameters, motion, world_x_m, world_y_m)
        right_headings, left_headings = _intersect_valid_circles(right_headings, left_headings, landmarks)

    step_counter = int(state[STATE.step_counter])
    state[STATE.step_counter] = increment_step_counter(step_counter)
    schedule = compute_landmark_schedule(step_counter)
    slot_index = int(schedule.slot_index)
    nearest_range_m = parameters.max_range_m
    position_m = motion.estimate.position_m
    beam_count = parameters.beam_directions.shape[1]
    for start_index in range(0, beam_count, SIMD_WIDTH):
        # Lanes beyond the last beam have a range of 0, which is invalid.
        ranges_m = load_partial(observation, OBSERVATION.ranges_m + start_index, beam_count - start_index)
        directions = _load_directions(parameters.beam_directions, start_index, beam_count - start_index)
        returns = project_returns(parameters, motion, directions, ranges_m)
        right_headings, left_headings = _intersect_valid_circles(right_headings, left_headings, returns)
        if not schedule.is_due:
            continue
        is_candidate = is_landmark_candidate(parameters, motion.course, schedule.side, returns, ranges_m)
        candidate_lanes = to_bitmask(is_candidate & (ranges_m < nearest_range_m), SIMD_WIDTH)
        while candidate_lanes:
            lane, candidate_lanes = pop_lowest_bit(candidate_lanes)
            if extract_lane(ranges_m, lane) < nearest_range_m:
                nearest_range_m = extract_lane(ranges_m, lane)
                state[STATE.landmark_x_m + slot_index] = position_m.x + extract_lane(returns.x_m, lane)
                state[STATE.landmark_y_m + slot_index] = position_m.y + extract_lane(returns.y_m, lane)

    offset = _FEATURE.heading_proximities
    store(
        features,
        offset,
        compute_proximity(right_headings.free_distance_m, parameters.max_range_m),
        SIMD_WIDTH,
    )
    offset += SIMD_WIDTH
    store(
        features, offset, compute_proximity(left_headings.free_distance_m, parameters.max_range_m), SIMD_WIDTH
    )


@inline
def _load_headings(start_index: int, course: Course, max_range_m: float) -> _Headings:
    x, y = rotate_2d(
        load(HEADING_COSINES, start_index), load(HEADING_SINES, start_index), course.cos, course.sin
    )
    return _Headings(x, y, broadcast(max_range_m))


@inline
def _load_directions(directions: Floats, start_index: int, lane_count: int) -> Vector3:
    return Vector3(
        load_partial(directions, (0, start_index), lane_count),
        load_partial(directions, (1, start_index), lane_count),
        load_partial(directions, (2, start_index), lane_count),
    )


@inline
def _intersect_valid_circles(
    right_headings: _Headings, left_headings: _Headings, circles: Circles
) -> tuple[_Headings, _Headings]:
    """Shorten the free distances of both vectors of headings by each valid lane of `circles`."""
    right_distances_m = right_headings.free_distance_m
    left_distances_m = left_headings.free_distance_m
    valid_lanes = to_bitmask(circles.is_valid, SIMD_WIDTH)
    while valid_lanes:
        lane, valid_lanes = pop_lowest_bit(valid_lanes)
        x_m = extract_lane(circles.x_m, lane)
        y_m = extract_lane(circles.y_m, lane)
        radius_m = extract_lane(circles.radius_m, lane)
        right_distances_m = intersect_circle(
            right_headings.x, right_headings.y, right_distances_m, x_m, y_m, radius_m
        )
        left_distances_m = intersect_circle(
            left_headings.x, left_headings.y, left_distances_m, x_m, y_m, radius_m
        )
    return (
        _Headings(right_headings.x, right_headings.y, right_distances_m),
        _Headings(left_headings.x, left_headings.y, left_distances_m),
    )
