"""Pedestrians, who walk toward random waypoints.

A pedestrian's velocity is computed in four stages: the preferred velocity; a social force from the other
moving obstacles (Helbing and Molnár, 1995), applied to the velocity; a projection out of the car's velocity
obstacle (Fiorini and Shiller, 1998), if the pedestrian yields; and a turn or a stop at a static obstacle.
"""

import math

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.random import sample_integer
from jink.backends.simd import (
    SIMD_WIDTH,
    Float32x16,
    broadcast,
    extract_lane,
    load,
    load_broadcast,
    make_prefix_mask,
    pop_lowest_bit,
    store,
    to_bitmask,
    where,
)
from jink.core.arrays import Floats
from jink.geometry.rotations import rotate_2d
from jink.tasks.moving.batch import (
    ROW,
    CarMotion,
    ObstacleBatch,
    get_world_record,
    load_pair,
    sample_between,
)
from jink.tasks.moving.distance_raster import DistanceSample, sample_distance
from jink.worlds.uniform_grid import is_circle_within

_RELAXATION_S = 0.4
_WAYPOINT_TIMEOUT_S = 10.0
_MIN_SEGMENT_S = 1.0

_SOCIAL_RANGE_M = 0.8  # the clearance below which pedestrians repel each other
_SOCIAL_GAIN_PER_S = 1.0
_KEEP_RIGHT_RAD = 0.5  # the rotation of the repulsion, which resolves a head-on encounter
_SOCIAL_COS = _SOCIAL_GAIN_PER_S * math.cos(_KEEP_RIGHT_RAD)
_SOCIAL_SIN = _SOCIAL_GAIN_PER_S * math.sin(_KEEP_RIGHT_RAD)

_PASSING_CLEARANCE_M = 0.15  # from the car's bounding circle
_RETREAT_RATE_PER_S = 3.0  # at which a pedestrian restores the passing clearance

_STOPPING_CLEARANCE_M = 0.03
_CHORD_FACTOR = 3.6  # a squared chord is 4 times the squared half chord; the rest is a margin for rounding
_SLIDING_RETREAT = 0.2  # the fraction of its speed at which a blocked pedestrian moves away from the obstacle

_DEFLECTION_HORIZON_S = 0.3  # after the step
_DEFLECTION_SINES = (0.1, 0.72)  # of the angle from the tangent of a static obstacle
_DEFLECTION_TIMEOUT_S = 3.0
_EPSILON = 1e-6

type _Vectors = tuple[Float32x16, Float32x16]


@inline
def sample_pedestrian(batch: ObstacleBatch, slot: int, index: int) -> bool:
    """Sample the pedestrian in `slot`, and return whether it is clear of walls and of earlier pedestrians."""
    world = get_world_record(batch, index)
    state = batch.states[index]
    x_m, y_m = _sample_waypoint(batch, index)
    radius_m = sample_between(batch, world.min_pedestrian_radius_m, world.max_pedestrian_radius_m, index)
    clearance_m = sample_distance(batch.pool.raster_nodes, world, x_m, y_m).distance_m - radius_m
    if clearance_m < _STOPPING_CLEARANCE_M:
        return False
    for first_slot in range(0, slot, SIMD_WIDTH):
        others = (*load_pair(state, ROW.x_m, first_slot), load(state, (ROW.radius_m, first_slot)))
        if to_bitmask(is_circle_within(others, x_m, y_m, radius_m + _PASSING_CLEARANCE_M), slot - first_slot):
            return False

    state[ROW.x_m, slot] = x_m
    state[ROW.y_m, slot] = y_m
    state[ROW.radius_m, slot] = radius_m
    is_yielding = sample_between(batch, 0.0, 1.0, index) >= world.non_yielding_fraction
    state[ROW.yield_distance_m, slot] = world.yield_distance_m if is_yielding else 0.0
    state[ROW.static_clearance_m, slot] = clearance_m
    select_waypoint(batch, slot, index)
    for axis in range(2):
        state[ROW.vx_m_s + axis, slot] = state[ROW.target_vx_m_s + axis, slot]
        state[ROW.filtered_vx_m_s + axis, slot] = state[ROW.target_vx_m_s + axis, slot]
    return True


@inline
def select_waypoint(batch: ObstacleBatch, slot: int, index: int) -> None:
    """Direct the preferred velocity of the pedestrian in `slot` to a new waypoint, at a new speed."""
    world = get_world_record(batch, index)
    state = batch.states[index]
    x_m, y_m = _sample_waypoint(batch, index)
    dx_m = x_m - state[ROW.x_m, slot] + _EPSILON
    dy_m = y_m - state[ROW.y_m, slot]
    speed_m_s = sample_between(batch, world.min_pedestrian_speed_m_s, world.max_pedestrian_speed_m_s, index)
    duration_s = math.sqrt(dx_m * dx_m + dy_m * dy_m) / speed_m_s
    state[ROW.target_vx_m_s, slot] = dx_m / duration_s
    state[ROW.target_vy_m_s, slot] = dy_m / duration_s
    state[ROW.remaining_s, slot] = min(max(duration_s, _MIN_SEGMENT_S), _WAYPOINT_TIMEOUT_S)


@inline
def _sample_waypoint(batch: ObstacleBatch, index: int) -> tuple[float, float]:
    world = get_world_record(batch, index)
    waypoint = world.first_waypoint + sample_integer(batch.rng_states, index, world.waypoint_count)
    return batch.pool.waypoints_m[waypoint, 0], batch.pool.waypoints_m[waypoint, 1]


@inline
def steer_pedestrians(batch: ObstacleBatch, car: CarMotion, index: int) -> None:
    """Compute the velocities of the pedestrians of environment `index` for the next steering period."""
    world = get_world_record(batch, index)
    state = batch.states[index]
    dt_s = batch.steering_step_count * batch.dt_s
    for first_slot in range(0, world.pedestrian_stop, SIMD_WIDTH):
        pedestrian_count = world.pedestrian_stop - first_slot
        vx, vy = load_pair(state, ROW.filtered_vx_m_s, first_slot)
        target_vx, target_vy = load_pair(state, ROW.target_vx_m_s, first_slot)
        vx += dt_s / (dt_s + _RELAXATION_S) * (target_vx - vx)
        vy += dt_s / (dt_s + _RELAXATION_S) * (target_vy - vy)
        store(state, (ROW.filtered_vx_m_s, first_slot), vx, SIMD_WIDTH)
        store(state, (ROW.filtered_vy_m_s, first_slot), vy, SIMD_WIDTH)

        social_vx, social_vy = _compute_social_velocity(state, first_slot, world.obstacle_count)
        vx, vy = _limit_speed(vx + social_vx, vy + social_vy, world.max_pedestrian_speed_m_s)
        vx, vy = _yield_to_car(batch, car, (vx, vy), first_slot, index)

        is_pedestrian = make_prefix_mask(pedestrian_count)
        scripted_vx, scripted_vy = load_pair(state, ROW.vx_m_s, first_slot)
        store(state, (ROW.vx_m_s, first_slot), where(is_pedestrian, vx, scripted_vx), SIMD_WIDTH)
        store(state, (ROW.vy_m_s, first_slot), where(is_pedestrian, vy, scripted_vy), SIMD_WIDTH)

        # The static obstacles are queried only once a pedestrian has walked far enough to reach one.
        speeds_m_s = math.sqrt(vx * vx + vy * vy)
        clearances_m = load(state, (ROW.static_clearance_m, first_slot)) - speeds_m_s * dt_s
        store(state, (ROW.static_clearance_m, first_slot), clearances_m, SIMD_WIDTH)
        lanes = to_bitmask(clearances_m < _STOPPING_CLEARANCE_M, pedestrian_count)
        while lanes:
            lane, lanes = pop_lowest_bit(lanes)
            _avoid_static_obstacles(batch, extract_lane(speeds_m_s, lane), first_slot + lane, index)


@inline
def _compute_social_velocity(state: Floats, first_slot: int, obstacle_count: int) -> _Vectors:
    """Return the repulsion from all moving obstacles on the pedestrians from `first_slot` on."""
    x, y = load_pair(state, ROW.x_m, first_slot)
    own_ranges_m = load(state, (ROW.radius_m, first_slot)) + _SOCIAL_RANGE_M
    sum_x = broadcast(0)
    sum_y = broadcast(0)
    for other in range(obstacle_count):
        dx = x - load_broadcast(state, (ROW.x_m, other))
        dy = y - load_broadcast(state, (ROW.y_m, other))
        ranges_m = own_ranges_m + load_broadcast(state, (ROW.radius_m, other))
        weights = max(ranges_m * ranges_m / (dx * dx + (dy * dy + _EPSILON)) - 1.0, 0.0)
        sum_x += weights * dx
        sum_y += weights * dy
    return rotate_2d(sum_x, sum_y, _SOCIAL_COS, _SOCIAL_SIN)


@inline
def _limit_speed(vx: Float32x16, vy: Float32x16, max_speed_m_s: float) -> _Vectors:
    scale = min(max_speed_m_s / math.sqrt(vx * vx + vy * vy + _EPSILON), 1.0)
    return scale * vx, scale * vy


@inline
def _yield_to_car(
    batch: ObstacleBatch, car: CarMotion, velocity: _Vectors, first_slot: int, index: int
) -> _Vectors:
    """Return `velocity`, changed so that each pedestrian within its yield distance passes the car."""
    state = batch.states[index]
    vx, vy = velocity
    x, y = load_pair(state, ROW.x_m, first_slot)
    dx = car.x_m - x
    dy = car.y_m - y
    squared_distances_m2 = dx * dx + dy * dy + _EPSILON
    yield_distances_m = load(state, (ROW.yield_distance_m, first_slot))
    is_yielding = squared_distances_m2 < yield_distances_m * yield_distances_m
    if not to_bitmask(is_yielding, SIMD_WIDTH):
        return velocity

    # The relative velocity, along the line to the car and to its left.
    distances_m = math.sqrt(squared_distances_m2)
    cos = dx / distances_m
    sin = dy / distances_m
    approach, lateral = rotate_2d(vx - car.vx_m_s, vy - car.vy_m_s, cos, -sin)
    contact_distances_m = load(state, (ROW.radius_m, first_slot)) + batch.footprint.bounding_radius_m
    passing_distances_m = contact_distances_m + _PASSING_CLEARANCE_M
    # The velocity obstacle is a cone. A velocity in it is rotated to the nearer edge.
    edge_sin = min(passing_distances_m / distances_m, 1.0)
    edge_cos = math.sqrt(max(1.0 - edge_sin * edge_sin, 0.0))
    is_in_cone = approach * edge_sin > abs(lateral) * edge_cos
    relative_speeds_m_s = math.sqrt(approach * approach + lateral * lateral)
    lateral = where(is_in_cone, relative_speeds_m_s * where(lateral > 0.0, edge_sin, -edge_sin), lateral)
    approach = where(is_in_cone, relative_speeds_m_s * edge_cos, approach)
    approach -= _RETREAT_RATE_PER_S * max(passing_distances_m - distances_m, 0.0)
    relative_vx, relative_vy = rotate_2d(approach, lateral, cos, sin)
    max_speed_m_s = get_world_record(batch, index).max_pedestrian_speed_m_s
    new_vx, new_vy = _limit_speed(relative_vx + car.vx_m_s, relative_vy + car.vy_m_s, max_speed_m_s)
    return ops.where(is_yielding, new_vx, vx), ops.where(is_yielding, new_vy, vy)


@inline
def _avoid_static_obstacles(batch: ObstacleBatch, speed_m_s: float, slot: int, index: int) -> None:
    """Deflect a pedestrian from a static obstacle ahead. If its step is blocked, it slides along or stops."""
    state = batch.states[index]
    dt_s = batch.steering_step_count * batch.dt_s
    vx_m_s = float(state[ROW.vx_m_s, slot])
    vy_m_s = float(state[ROW.vy_m_s, slot])
    sample = _trace_step(batch, (vx_m_s * dt_s, vy_m_s * dt_s), speed_m_s * dt_s, slot, index)
    clearance_m = sample.distance_m - state[ROW.radius_m, slot]
    state[ROW.static_clearance_m, slot] = clearance_m
    if clearance_m > _STOPPING_CLEARANCE_M + speed_m_s * _DEFLECTION_HORIZON_S:
        return
    # The normal points toward the obstacle.
    scale = -1 / (math.sqrt(sample.gradient_x**2 + sample.gradient_y**2) + _EPSILON)
    cos = scale * sample.gradient_x
    sin = scale * sample.gradient_y
    approach_m_s = vx_m_s * cos + vy_m_s * sin
    if clearance_m < _STOPPING_CLEARANCE_M:
        vx_m_s -= (approach_m_s + _SLIDING_RETREAT * speed_m_s) * cos
        vy_m_s -= (approach_m_s + _SLIDING_RETREAT * speed_m_s) * sin
        scale = 1 / math.sqrt(1 + _SLIDING_RETREAT**2)  # keeps the speed under `speed_m_s`
        step_m = (scale * vx_m_s * dt_s, scale * vy_m_s * dt_s)
        distance_m = _trace_step(batch, step_m, speed_m_s * dt_s, slot, index).distance_m
        if distance_m < state[ROW.radius_m, slot] + _STOPPING_CLEARANCE_M:
            scale = 0.0
        state[ROW.vx_m_s, slot] = scale * vx_m_s
        state[ROW.vy_m_s, slot] = scale * vy_m_s
        state[ROW.static_clearance_m, slot] = 0
    elif approach_m_s * _DEFLECTION_HORIZON_S <= clearance_m - _STOPPING_CLEARANCE_M:
        return
    _deflect_pedestrian(batch, cos, sin, slot, index)


@inline
def _trace_step(
    batch: ObstacleBatch, step_m: tuple[float, float], max_length_m: float, slot: int, index: int
) -> DistanceSample:
    """Return the first sample along `step_m` that is within `_STOPPING_CLEARANCE_M`, or else the last.

    The samples are so close that a pedestrian with that clearance at two of them touches nothing in between.
    """
    state = batch.states[index]
    world = get_world_record(batch, index)
    radius_m = state[ROW.radius_m, slot]
    squared_spacing_m2 = _CHORD_FACTOR * _STOPPING_CLEARANCE_M * (2 * radius_m + _STOPPING_CLEARANCE_M)
    remaining_count = 1
    step_x_m, step_y_m = step_m
    if max_length_m * max_length_m > squared_spacing_m2:
        remaining_count = math.ceil(max_length_m / math.sqrt(squared_spacing_m2))
        step_x_m /= remaining_count
        step_y_m /= remaining_count
    x_m = float(state[ROW.x_m, slot])
    y_m = float(state[ROW.y_m, slot])
    while True:
        x_m += step_x_m
        y_m += step_y_m
        sample = sample_distance(batch.pool.raster_nodes, world, x_m, y_m)
        remaining_count -= 1
        if not remaining_count or sample.distance_m - radius_m < _STOPPING_CLEARANCE_M:
            return sample


@inline
def _deflect_pedestrian(batch: ObstacleBatch, cos: float, sin: float, slot: int, index: int) -> None:
    """Turn the preferred and the filtered velocity away from an obstacle in the direction (`cos`, `sin`)."""
    state = batch.states[index]
    approach, lateral = rotate_2d(state[ROW.target_vx_m_s, slot], state[ROW.target_vy_m_s, slot], cos, -sin)
    if approach > 0:
        target_speed_m_s = math.sqrt(approach * approach + lateral * lateral)
        sine = sample_between(batch, _DEFLECTION_SINES[0], _DEFLECTION_SINES[1], index)
        state[ROW.target_vx_m_s, slot], state[ROW.target_vy_m_s, slot] = rotate_2d(
            -target_speed_m_s * sine,
            math.copysign(target_speed_m_s * math.sqrt(1 - sine * sine), lateral),
            cos,
            sin,
        )
        state[ROW.remaining_s, slot] = min(state[ROW.remaining_s, slot], _DEFLECTION_TIMEOUT_S)
    filtered_approach = max(
        state[ROW.filtered_vx_m_s, slot] * cos + state[ROW.filtered_vy_m_s, slot] * sin, 0
    )
    state[ROW.filtered_vx_m_s, slot] -= filtered_approach * cos
    state[ROW.filtered_vy_m_s, slot] -= filtered_approach * sin
