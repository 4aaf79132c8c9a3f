"""Obstacles that move in straight lines between keyframes, which are either listed or sampled on the way."""

import math

from jink.backends.jit import inline
from jink.geometry.rotations import rotate_2d
from jink.tasks.moving.batch import ROW, ObstacleBatch, get_world_record, sample_between

_STRAIGHT, _ZIGZAG, _CURVED = range(3)
_STYLE_COUNT = 3
# By style: the intervals of a segment's duration, and of the turn at a keyframe.
_DURATIONS_S = ((1.5, 8.0), (1.0, 5.0), (0.4, 1.6))
_TURNS_RAD = ((0.0, 0.0), (0.5, 2.6), (0.1, 0.7))
_CURVE_REVERSAL_PROBABILITY = 0.2
_BORDER_OVERSHOOT_M = 0.5  # an obstacle turns back at most this far outside its world
_EPSILON = 1e-9


@inline
def follow_trajectory(batch: ObstacleBatch, slot: int, index: int) -> None:
    """Put the obstacle in `slot` on the segment of its trajectory that contains the current time."""
    world = get_world_record(batch, index)
    trajectory = batch.pool.trajectories[world.first_trajectory + slot - world.scripted_stop]
    keyframes = batch.pool.keyframes
    start = trajectory.first_keyframe
    end = trajectory.last_keyframe
    time_s = batch.times_s[index] % keyframes[end, 0]
    while end - start > 1:
        middle = (start + end) // 2
        if keyframes[middle, 0] <= time_s:
            start = middle
        else:
            end = middle

    state = batch.states[index]
    duration_s = keyframes[end, 0] - keyframes[start, 0]
    elapsed_s = time_s - keyframes[start, 0]
    for axis in range(2):
        velocity_m_s = (keyframes[end, 1 + axis] - keyframes[start, 1 + axis]) / duration_s
        state[ROW.x_m + axis, slot] = keyframes[start, 1 + axis] + velocity_m_s * elapsed_s
        state[ROW.vx_m_s + axis, slot] = velocity_m_s
    state[ROW.radius_m, slot] = trajectory.radius_m
    state[ROW.duration_s, slot] = duration_s
    state[ROW.remaining_s, slot] = duration_s - elapsed_s


@inline
def sample_scripted_obstacle(batch: ObstacleBatch, slot: int, index: int) -> None:
    """Sample the position, radius, heading and path style of an obstacle that is at a keyframe."""
    world = get_world_record(batch, index)
    state = batch.states[index]
    heading_rad = sample_between(batch, -math.pi, math.pi, index)
    state[ROW.x_m, slot] = sample_between(batch, world.left_m, world.right_m, index)
    state[ROW.y_m, slot] = sample_between(batch, world.bottom_m, world.top_m, index)
    state[ROW.radius_m, slot] = sample_between(
        batch, world.min_scripted_radius_m, world.max_scripted_radius_m, index
    )
    state[ROW.vx_m_s, slot] = math.cos(heading_rad)
    state[ROW.vy_m_s, slot] = math.sin(heading_rad)
    state[ROW.path_style, slot] = int(sample_between(batch, 0.0, float(_STYLE_COUNT), index))
    state[ROW.turn_rad, slot] = sample_between(batch, -1.0, 1.0, index)
    state[ROW.remaining_s, slot] = 0


@inline
def sample_segment(batch: ObstacleBatch, slot: int, index: int) -> None:
    """Sample the next segment of the obstacle in `slot`, which has passed a keyframe within this step."""
    world = get_world_record(batch, index)
    state = batch.states[index]
    elapsed_s = -float(state[ROW.remaining_s, slot])
    direction_x = float(state[ROW.vx_m_s, slot])
    direction_y = float(state[ROW.vy_m_s, slot])
    x_m = state[ROW.x_m, slot] - direction_x * elapsed_s
    y_m = state[ROW.y_m, slot] - direction_y * elapsed_s

    style = int(state[ROW.path_style, slot])
    if world.left_m <= x_m <= world.right_m and world.bottom_m <= y_m <= world.top_m:
        is_reversed = style == _ZIGZAG or sample_between(batch, 0.0, 1.0, index) < _CURVE_REVERSAL_PROBABILITY
        turn_rad = sample_between(batch, _TURNS_RAD[style][0], _TURNS_RAD[style][1], index)
        if (state[ROW.turn_rad, slot] > 0) == is_reversed:
            turn_rad = -turn_rad
        state[ROW.turn_rad, slot] = turn_rad
        direction_x, direction_y = rotate_2d(direction_x, direction_y, math.cos(turn_rad), math.sin(turn_rad))
    else:
        direction_x = sample_between(batch, world.left_m, world.right_m, index) - x_m
        direction_y = sample_between(batch, world.bottom_m, world.top_m, index) - y_m
    speed_m_s = sample_between(batch, world.min_scripted_speed_m_s, world.max_scripted_speed_m_s, index)
    scale = speed_m_s / (math.sqrt(direction_x * direction_x + direction_y * direction_y) + _EPSILON)
    vx_m_s = scale * direction_x
    vy_m_s = scale * direction_y

    duration_s = min(
        sample_between(batch, _DURATIONS_S[style][0], _DURATIONS_S[style][1], index),
        _compute_exit_time(x_m, vx_m_s, world.left_m, world.right_m),
        _compute_exit_time(y_m, vy_m_s, world.bottom_m, world.top_m),
    )
    duration_s = max(duration_s, batch.dt_s)
    state[ROW.x_m, slot] = x_m + vx_m_s * elapsed_s
    state[ROW.y_m, slot] = y_m + vy_m_s * elapsed_s
    state[ROW.vx_m_s, slot] = vx_m_s
    state[ROW.vy_m_s, slot] = vy_m_s
    state[ROW.duration_s, slot] = duration_s
    state[ROW.remaining_s, slot] = duration_s - elapsed_s


@inline
def _compute_exit_time(position_m: float, velocity_m_s: float, low_m: float, high_m: float) -> float:
    """Return the time at which a coordinate is `_BORDER_OVERSHOOT_M` beyond the end of an interval."""
    distance_m = high_m - position_m if velocity_m_s > 0 else position_m - low_m
    return (distance_m + _BORDER_OVERSHOOT_M) / (abs(velocity_m_s) + _EPSILON)
