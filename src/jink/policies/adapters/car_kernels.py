"""The compiled form of a real car's default features, for batches in a simulator."""

from typing import NamedTuple

import numpy as np

from jink.backends.jit import inline, kernel
from jink.backends.rows import write_values
from jink.backends.simd import (
    SIMD_WIDTH,
    load_partial,
    store,
)
from jink.core.arrays import Floats, Ints
from jink.policies.adapters.car_features import (
    COMMAND_SPEC,
    MAX_MAGNITUDE,
    OdometryParameters,
    compute_disc_ranges,
    read_odometry,
    replace_invalid_values,
)
from jink.policies.adapters.history_features import (
    HISTORY_SPEC,
    History,
    HistoryParameters,
    compute_goal_features,
    update_history,
)
from jink.policies.adapters.scan import compute_proximity

_STATE = (COMMAND_SPEC + HISTORY_SPEC).offsets


class FeatureParameters(NamedTuple):
    odometry: OdometryParameters
    history: HistoryParameters
    history_feature_indices: Ints
    """The features of `update_history` that the network reads."""
    goal_column: int
    speed_column: int
    yaw_rate_column: int
    """Columns of the observation. `goal_column` is unused without a goal."""
    footprint_ranges_m: Floats
    disc_radius_m: np.float32
    cutoff_m: np.float32
    sight_m: np.float32


@kernel
def compute_batch_features(
    parameters: FeatureParameters, ranges_m: Floats, observations: Floats, states: Floats, features: Floats
) -> None:
    """Update `states` in place and write `features`, as `CarAdapter` does with its default feature types."""
    ray_count = ranges_m.shape[1]
    for index in range(len(states)):
        for ray in range(0, ray_count, SIMD_WIDTH):
            rays_m = load_partial(ranges_m, (index, ray), ray_count - ray)
            clearances_m = rays_m - load_partial(parameters.footprint_ranges_m, ray, ray_count - ray)
            disc_m = compute_disc_ranges(rays_m, clearances_m, parameters.disc_radius_m, parameters.sight_m)
            proximities = compute_proximity(
                min(disc_m, parameters.sight_m), parameters.cutoff_m, parameters.sight_m
            )
            # The excess lanes are overwritten below.
            store(features, (index, ray), proximities, features.shape[1] - ray)
        _write_scalar_features(parameters, observations[index], states[index], features[index], ray_count)


@inline
def _write_scalar_features(
    parameters: FeatureParameters, observation: Floats, state: Floats, features: Floats, column: int
) -> None:
    """Write the features that follow the scan's, from `column` on, and update the history in `state`."""
    odometry = read_odometry(
        parameters.odometry,
        observation[parameters.speed_column],
        observation[parameters.yaw_rate_column],
        state[_STATE.estimated_steering],
    )
    column = write_values(features, column, (odometry.speed_fraction, odometry.turn_fraction))
    goal_x_m = replace_invalid_values(observation[parameters.goal_column], MAX_MAGNITUDE)
    goal_y_m = replace_invalid_values(observation[parameters.goal_column + 1], MAX_MAGNITUDE)
    if parameters.history.has_goal:
        goal_features = compute_goal_features(parameters.history.radius_m, goal_x_m, goal_y_m)
        column = write_values(features, column, goal_features)
    features[column] = state[_STATE.commanded_speed]
    features[column + 1] = state[_STATE.commanded_turn]

    history = History(
        np.float64(state[_STATE.short_mean_x]),
        np.float64(state[_STATE.short_mean_y]),
        np.float64(state[_STATE.short_mean_goal_side]),
        np.float64(state[_STATE.long_mean_x]),
        np.float64(state[_STATE.long_mean_y]),
        np.float64(state[_STATE.long_mean_goal_side]),
        np.float64(state[_STATE.min_goal_distance]),
        np.float64(state[_STATE.stall_duration]),
    )
    next_history, history_features = update_history(
        parameters.history, history, odometry.speed_m_s, odometry.yaw_rate_rad_s, goal_x_m, goal_y_m
    )
    write_values(state, _STATE.short_mean_x, next_history)
    for offset in range(len(parameters.history_feature_indices)):
        features[column + 2 + offset] = history_features[parameters.history_feature_indices[offset]]
