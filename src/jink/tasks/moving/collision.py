"""The clearance between a car and the moving obstacles, with both in motion during a control period."""

import math

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.simd import (
    SIMD_WIDTH,
    Float32x16,
    extract_lane,
    find_min_lane,
    load,
    make_prefix_mask,
    pop_lowest_bit,
    to_bitmask,
    where,
)
from jink.core.arrays import Floats
from jink.geometry.rotations import rotate_2d
from jink.tasks.moving.batch import ROW, ObstacleBatch, get_world_record, load_pair
from jink.tasks.moving.metrics import CONTACT_SPEC
from jink.vehicles.car.config import SUBSTEP_COUNT
from jink.vehicles.car.footprint import compute_point_clearance

_CONTACT = CONTACT_SPEC.offsets
_MIN_APPROACH_SPEED_M_S = 0.01  # the speed of a car that has stopped only decays toward 0

type Sweep = tuple[Float32x16, Float32x16, Float32x16, Float32x16]
"""The body's pose at each substep: x and y of its center, relative to an origin, and its cosine and sine."""


@inline
def collide_with_obstacles(
    batch: ObstacleBatch, sweep: Sweep, origin_m: tuple[float, float], max_clearance_m: float, index: int
) -> float:
    """Compute the minimum clearance over the latest step, and record any contact in `batch.contacts`.

    Args:
        batch: The obstacles, at the end of the step.
        sweep: The poses of the car's body.
        origin_m: The origin of the sweep's positions, in the world frame.
        max_clearance_m: The upper limit of the result.
        index: The environment.

    Returns:
        The clearance in meters, which is at most 0 after a collision.
    """
    state = batch.states[index]
    obstacle_count = get_world_record(batch, index).obstacle_count
    x, y, cos, sin = sweep
    is_substep = make_prefix_mask(SUBSTEP_COUNT)
    end_x_m = extract_lane(x, SUBSTEP_COUNT - 1)
    end_y_m = extract_lane(y, SUBSTEP_COUNT - 1)
    travel_m = -find_min_lane(where(is_substep, -abs(x - end_x_m) - abs(y - end_y_m), 0.0))
    max_distance_m = batch.footprint.bounding_radius_m + max_clearance_m + travel_m

    min_clearance_m = max_clearance_m
    first_contact = SUBSTEP_COUNT
    for first_slot in range(0, obstacle_count, SIMD_WIDTH):
        # The broad phase keeps the obstacles that end near the car, and those that passed a keyframe.
        dx, dy = load_pair(state, ROW.x_m, first_slot)
        dx -= origin_m[0] + end_x_m
        dy -= origin_m[1] + end_y_m
        vx, vy = load_pair(state, ROW.vx_m_s, first_slot)
        limits_m = load(state, (ROW.radius_m, first_slot)) + (abs(vx) + abs(vy)) * batch.dt_s + max_distance_m
        remaining_s, durations_s = load_pair(state, ROW.remaining_s, first_slot)
        is_candidate = (dx * dx + dy * dy < limits_m * limits_m) | (durations_s - remaining_s < batch.dt_s)
        lanes = to_bitmask(is_candidate, obstacle_count - first_slot)
        while lanes:
            lane, lanes = pop_lowest_bit(lanes)
            slot = first_slot + lane
            path_x, path_y = _compute_path(state, slot, origin_m, load(batch.lookbacks_s, 0))
            forward_m, left_m = rotate_2d(path_x - x, path_y - y, cos, -sin)
            clearances_m = (
                compute_point_clearance(batch.footprint, forward_m, left_m) - state[ROW.radius_m, slot]
            )
            min_clearance_m = min(min_clearance_m, find_min_lane(where(is_substep, clearances_m, math.inf)))
            contacts = to_bitmask(clearances_m <= 0.0, first_contact)
            if contacts:
                first_contact, _ = pop_lowest_bit(contacts)
                center_m = (extract_lane(forward_m, first_contact), extract_lane(left_m, first_contact))
                has_moved_into = _is_moving_toward(batch, sweep, first_contact, center_m)
                batch.contacts[index, _CONTACT.moved_into_obstacle] = has_moved_into
                batch.contacts[index, _CONTACT.was_hit] = not has_moved_into
    return min_clearance_m


@inline
def _compute_path(
    state: Floats, slot: int, origin_m: tuple[float, float], lookbacks_s: Float32x16
) -> tuple[Float32x16, Float32x16]:
    """Return an obstacle's position at each substep, relative to `origin_m`."""
    is_previous = lookbacks_s > state[ROW.duration_s, slot] - state[ROW.remaining_s, slot]
    x = where(
        is_previous,
        state[ROW.previous_x_m, slot] - origin_m[0] - state[ROW.previous_vx_m_s, slot] * lookbacks_s,
        state[ROW.x_m, slot] - origin_m[0] - state[ROW.vx_m_s, slot] * lookbacks_s,
    )
    y = where(
        is_previous,
        state[ROW.previous_y_m, slot] - origin_m[1] - state[ROW.previous_vy_m_s, slot] * lookbacks_s,
        state[ROW.y_m, slot] - origin_m[1] - state[ROW.vy_m_s, slot] * lookbacks_s,
    )
    return x, y


@inline
def _is_moving_toward(
    batch: ObstacleBatch, sweep: Sweep, substep: int, center_m: tuple[float, float]
) -> bool:
    """Return whether the body's point nearest to `center_m`, in the body frame, moves toward that center."""
    x, y, cos, sin = sweep
    end = max(substep, 1)
    start = end - 1
    end_cos = extract_lane(cos, end)
    end_sin = extract_lane(sin, end)
    forward_m, left_m = rotate_2d(
        extract_lane(x, end) - extract_lane(x, start),
        extract_lane(y, end) - extract_lane(y, start),
        end_cos,
        -end_sin,
    )
    turn_rad = extract_lane(cos, start) * end_sin - extract_lane(sin, start) * end_cos

    footprint = batch.footprint
    point_x_m = 0.0  # the rotation of a disc moves no point along the normal
    point_y_m = 0.0
    if not footprint.is_round:
        point_x_m = ops.clip(float(center_m[0]), -footprint.half_length_m, footprint.half_length_m)
        point_y_m = ops.clip(float(center_m[1]), -footprint.half_width_m, footprint.half_width_m)
    normal_x_m = center_m[0] - point_x_m
    normal_y_m = center_m[1] - point_y_m
    approach_m2 = (forward_m - turn_rad * point_y_m) * normal_x_m + (
        left_m + turn_rad * point_x_m
    ) * normal_y_m
    min_approach_m = _MIN_APPROACH_SPEED_M_S * batch.dt_s / SUBSTEP_COUNT
    return approach_m2 > min_approach_m * math.sqrt(normal_x_m * normal_x_m + normal_y_m * normal_y_m)
