"""The success conditions and metrics of a flip or hover, computed from the ground-truth trajectory."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from jink.core.arrays import Array, Bools, Floats
from jink.geometry.rotations import Quaternion, compute_body_axes
from jink.tasks.flip.config import ACCELERATION_ANGLE_RAD, GYRO_LIMIT_RAD_S, MIN_FLIP_RATE_RAD_S, FlipConfig
from jink.tasks.task import FailureCause, Figure, Trajectories, find_crossing_step

_INVERTED_TILT_COS = -0.7
_ANGLE_TOLERANCE_RAD = math.radians(30)
_SETTLING_DURATION_S = 0.5
_SETTLED_TILT_RAD = math.radians(10)
_SETTLED_DISTANCE_M = 0.15
_SETTLED_SPEED_M_S = 0.3
_MAX_DISTANCE_M_PER_TURN = 1.5
_HEADING_TOLERANCE_RAD = math.radians(20)
_LANDED_HEIGHT_M = 0.01

_SCORE_PENALTY_PER_M = 0.1
_MAX_PENALIZED_EXTENT_M = 2.0
_DIVERGED_SCORE = -1.0

HOVER_METRICS = (
    Figure("success", "success", "rate", better="higher"),
    Figure("height_span_m", "height span (m)", "median", better="lower"),
    Figure("sideways_m", "sideways (m)", "median", better="lower"),
)
FLIP_METRICS = (*HOVER_METRICS, Figure("turning_s", "turning time (s)", "median", better="lower"))
PATH_METRICS = (
    *HOVER_METRICS,
    Figure("tracking_error_m", "RMS tracking error (m)", "median", better="lower"),
)
HOVER_FAILURE_CAUSES = (
    FailureCause("wrong_final_angle", "wrong final angle", "right_angle", failing_value=False),
    FailureCause("gyro_limit_exceeded", "gyro limit exceeded", "within_gyro", failing_value=False),
    FailureCause("not_settled", "not settled at the end", "settled", failing_value=False),
    FailureCause("left_volume", "too far from the setpoint", "within_volume", failing_value=False),
    FailureCause("wrong_final_heading", "wrong final heading", "right_heading", failing_value=False),
    FailureCause("out_of_bounds", "position or angle out of bounds", "out_of_bounds"),
    FailureCause("numerical_divergence", "numerical divergence", "blew_up"),
)
FLIP_FAILURE_CAUSES = (
    FailureCause("wrong_turn_count", "wrong number of turns", "right_turns", failing_value=False),
    FailureCause("paused_rotation", "rotation paused", "one_manoeuvre", failing_value=False),
    *HOVER_FAILURE_CAUSES,
)


def compute_episode_outcomes(config: FlipConfig, trajectories: Trajectories) -> dict[str, Array]:
    """Compute the outcomes of each episode in `trajectories`.

    Args:
        config: The task's settings.
        trajectories: The ground-truth states.

    Returns:
        An array [episodes] for success, for each of its conditions and for each metric.
    """
    padded_states = trajectories.pad_with_final_state()
    states = config.state_spec.unpack(padded_states)
    states["error_m"] = states["position_m"] - states.get("setpoint_m", 0)
    states["remaining_angle_rad"] = config.direction * states["remaining_angle_rad"]
    flips = _split_into_flips(config, states)
    flip_conditions = [_check_flip_conditions(config, flip) for flip in flips]
    conditions = {
        name: np.all([flip[name] for flip in flip_conditions], axis=0) for name in flip_conditions[0]
    }
    conditions |= _check_flight_conditions(config, states)
    conditions["settled"] &= ~trajectories.terminated & _check_landing(config, states)
    success = np.all(list(conditions.values()), axis=0)
    has_diverged = np.isnan(padded_states[-1]).any(axis=-1)

    airborne_error_m = states["error_m"][min(config.airborne_steps.start, len(padded_states) - 1) :]
    airborne_error_m = airborne_error_m[: len(config.airborne_steps) + 1]
    x_m, y_m, z_m = np.moveaxis(airborne_error_m, -1, 0)
    return {
        "seconds": trajectories.steps * config.dt_s,
        "failed": ~success,
        "success": success,
        "height_span_m": np.ptp(z_m, axis=0),
        "flip_height_span_m": np.max([np.ptp(flip["error_m"][..., 2], axis=0) for flip in flips], axis=0),
        "sideways_m": np.hypot(x_m - x_m[0], y_m - y_m[0]).max(axis=0),
        "turning_s": np.mean([_measure_turning_time(config, flip) for flip in flips], axis=0),
        "tracking_error_m": np.sqrt(np.mean(x_m * x_m + y_m * y_m + z_m * z_m, axis=0)),
        "blew_up": has_diverged,
        "out_of_bounds": trajectories.terminated & ~has_diverged,
        **conditions,
    }


def _split_into_flips(config: FlipConfig, states: Mapping[str, Floats]) -> list[dict[str, Floats]]:
    """Return the states from each flip command to the next, both included, or all states of a hover."""
    last_step = len(states["error_m"]) - 1  # below `config.max_steps` if every episode has terminated
    boundaries = [*(config.flip_steps or [config.airborne_steps.start]), config.airborne_steps.stop]
    flips = [
        {name: values[min(start, last_step) : stop + 1] for name, values in states.items()}
        for start, stop in pairwise(boundaries)
    ]
    for flip in flips[:-1]:  # the last state already holds the angle of the next command
        flip["remaining_angle_rad"] = remaining_rad = flip["remaining_angle_rad"].copy()
        remaining_rad[-1] = remaining_rad[max(-2, -len(remaining_rad))]
    return flips


def _measure_turning_time(config: FlipConfig, flip: Mapping[str, Floats]) -> Floats:
    """Return the time in seconds between the first and the last 30° of `flip`, or NaN."""
    angle_rad = -flip["remaining_angle_rad"]
    start_step = find_crossing_step(angle_rad, _ANGLE_TOLERANCE_RAD - config.target_angle_rad)
    return config.dt_s * (find_crossing_step(angle_rad, -_ANGLE_TOLERANCE_RAD) - start_step)


def _check_flip_conditions(config: FlipConfig, flip: Mapping[str, Floats]) -> dict[str, Bools]:
    """Return whether each episode meets each condition during one result of `_split_into_flips`."""
    _, x, y, _ = np.moveaxis(flip["attitude_wxyz"], -1, 0)
    tilt_cos = 1 - 2 * (x * x + y * y)
    is_inverted = tilt_cos < _INVERTED_TILT_COS
    inversion_count = np.sum(is_inverted[1:] & ~is_inverted[:-1], axis=0)

    remaining_rad = flip["remaining_angle_rad"]
    flip_rate_rad_s = config.direction * flip["body_rates_rad_s"][..., config.axis_index]
    is_mid_flip = (remaining_rad >= ACCELERATION_ANGLE_RAD) & (
        remaining_rad <= config.target_angle_rad - ACCELERATION_ANGLE_RAD
    )

    final_steps = slice(-round(_SETTLING_DURATION_S / config.dt_s) - 1, None)
    is_settled = (
        (tilt_cos[final_steps] > math.cos(_SETTLED_TILT_RAD))
        & (np.linalg.norm(flip["error_m"][final_steps], axis=-1) < _SETTLED_DISTANCE_M)
        & (np.linalg.norm(flip["velocity_m_s"][final_steps], axis=-1) < _SETTLED_SPEED_M_S)
    )
    return {
        "right_turns": (inversion_count == config.turns) | (not config.flip_steps),
        "one_manoeuvre": ~np.any(is_mid_flip & (flip_rate_rad_s <= MIN_FLIP_RATE_RAD_S), axis=0),
        "right_angle": np.abs(remaining_rad[-1]) <= _ANGLE_TOLERANCE_RAD,
        "within_gyro": flip["peak_rate_rad_s"].max(axis=0) <= GYRO_LIMIT_RAD_S,
        "settled": is_settled.all(axis=0) | (config.path != "fixed"),
    }


def _check_flight_conditions(config: FlipConfig, states: Mapping[str, Floats]) -> dict[str, Bools]:
    """Return whether each episode meets the two conditions that only hardware conditions impose."""
    error_m = states["error_m"]
    if config.conditions == "nominal":
        return {name: np.ones(error_m.shape[1], bool) for name in ("within_volume", "right_heading")}
    squared_distance_m2 = np.einsum("tei,tei->te", error_m, error_m).max(axis=0)
    forward = compute_body_axes(Quaternion(*states["attitude_wxyz"][-1].T)).forward
    return {
        "within_volume": squared_distance_m2 <= (_MAX_DISTANCE_M_PER_TURN * max(1, config.turns)) ** 2,
        "right_heading": np.abs(np.arctan2(forward.y, forward.x)) <= _HEADING_TOLERANCE_RAD,
    }


def _check_landing(config: FlipConfig, states: Mapping[str, Floats]) -> Bools:
    """Return whether each episode ends on the ground, or needs no landing."""
    height_m = states["position_m"][-1, :, 2] + config.takeoff_m
    return (height_m < _LANDED_HEIGHT_M) | (not config.takeoff_m)


def compute_selection_score(config: FlipConfig, metrics: Mapping[str, float]) -> float:
    """Return the success rate, less 0.01 for each 0.1 m of height span and lateral motion per turn²."""
    extent_m = metrics["height_span_m"] + metrics["sideways_m"]
    if not math.isfinite(extent_m):
        return _DIVERGED_SCORE
    normalized_extent_m = min(extent_m / max(1, config.turns) ** 2, _MAX_PENALIZED_EXTENT_M)
    return metrics["success"] - _SCORE_PENALTY_PER_M * normalized_extent_m
