"""The moving obstacles in a car's scan, in the critic's observations and in the info."""

import functools
import math
from collections.abc import Callable

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.simd import (
    SIMD_WIDTH,
    allocate_stack,
    broadcast,
    find_min_lane,
    load,
    pop_lowest_bit,
    store,
    to_bitmask,
    where,
)
from jink.core.array_spec import ArraySpec, make_vector_field
from jink.core.arrays import Array, Floats
from jink.geometry.rotations import rotate_2d
from jink.sensors.large_scan import CircleSet
from jink.tasks.info import InfoDecoder, InfoLayout
from jink.tasks.moving.batch import ROW, CarMotion, ObstacleBatch, get_world_record, load_pair
from jink.tasks.moving.metrics import CONTACT_SPEC
from jink.vehicles.car.footprint import Footprint, compute_point_clearance
from jink.worlds.moving import MAX_MOVING_OBSTACLES

_CRITICAL_COUNT = 3
_CRITICAL_COMPONENTS = ("ahead", "left", "velocity_ahead", "velocity_left", "radius")
_CRITICAL_SIZE = len(_CRITICAL_COMPONENTS)
CRITICAL_OBSTACLES_SPEC = ArraySpec(
    *(make_vector_field(f"obstacle_{rank}", "", _CRITICAL_COMPONENTS) for rank in range(_CRITICAL_COUNT))
)
"""The obstacles by decreasing collision risk, in the body frame and scaled to about 1; zeros for none."""

_APPROACH_HORIZON_S = 3.0
_APPROACH_DISCOUNT_M_S = 0.5  # an approach one second later counts as this much farther away
_SPEED_SCALE_M_S = 2.0
_RADIUS_SCALE_M = 0.5
_EPSILON = 1e-6

_CONTACT_SIZE = CONTACT_SPEC.size
_INFO_NAMES = ("obstacle_x_m", "obstacle_y_m", "obstacle_radius_m")  # the first rows of an obstacle's state
_INFO_ROW_COUNT = len(_INFO_NAMES)


@inline
def get_circle_set(batch: ObstacleBatch, sensor_m: tuple[float, float], index: int) -> CircleSet:
    """Return the obstacles of environment `index`, for a scan from `sensor_m` in the world frame."""
    return CircleSet(batch.states[index], get_world_record(batch, index).obstacle_count, sensor_m)


@inline
def write_critical_obstacles(
    batch: ObstacleBatch, car: CarMotion, range_m: float, out: Floats, index: int
) -> None:
    """Write `CRITICAL_OBSTACLES_SPEC` to `out`, for the obstacles within `range_m` of the car.

    They are ranked by the clearance at their closest approach at constant velocities, and by how soon it is.
    """
    state = batch.states[index]
    obstacle_count = get_world_record(batch, index).obstacle_count
    costs_m = allocate_stack(MAX_MOVING_OBSTACLES)
    for first_slot in range(0, obstacle_count, SIMD_WIDTH):
        dx, dy = load_pair(state, ROW.x_m, first_slot)
        vx, vy = load_pair(state, ROW.vx_m_s, first_slot)
        dx -= car.x_m
        dy -= car.y_m
        vx -= car.vx_m_s
        vy -= car.vy_m_s
        times_s = ops.clip(-(dx * vx + dy * vy) / (vx * vx + vy * vy + _EPSILON), 0.0, _APPROACH_HORIZON_S)
        closest_x = dx + vx * times_s
        closest_y = dy + vy * times_s
        clearances_m = math.sqrt(closest_x * closest_x + closest_y * closest_y) - load(
            state, (ROW.radius_m, first_slot)
        )
        is_in_range = dx * dx + dy * dy < range_m * range_m
        costs = where(is_in_range, clearances_m + _APPROACH_DISCOUNT_M_S * times_s, math.inf)
        store(costs_m, first_slot, costs, SIMD_WIDTH)

    for column in range(_CRITICAL_COUNT * _CRITICAL_SIZE):
        out[column] = 0
    for column in range(0, _CRITICAL_COUNT * _CRITICAL_SIZE, _CRITICAL_SIZE):
        min_costs_m = broadcast(math.inf)
        for first_slot in range(0, obstacle_count, SIMD_WIDTH):
            min_costs_m = min(min_costs_m, load(costs_m, first_slot))
        min_cost_m = find_min_lane(min_costs_m)
        if min_cost_m == math.inf:
            break
        slot = 0
        for first_slot in range(0, obstacle_count, SIMD_WIDTH):
            lanes = to_bitmask(load(costs_m, first_slot) <= min_cost_m, SIMD_WIDTH)
            if lanes:
                slot = first_slot + pop_lowest_bit(lanes)[0]
        costs_m[slot] = math.inf
        ahead_m, left_m = rotate_2d(
            state[ROW.x_m, slot] - car.x_m, state[ROW.y_m, slot] - car.y_m, car.cos, -car.sin
        )
        ahead_m_s, left_m_s = rotate_2d(state[ROW.vx_m_s, slot], state[ROW.vy_m_s, slot], car.cos, -car.sin)
        out[column] = ahead_m * (1 / range_m)
        out[column + 1] = left_m * (1 / range_m)
        out[column + 2] = ahead_m_s * (1 / _SPEED_SCALE_M_S)
        out[column + 3] = left_m_s * (1 / _SPEED_SCALE_M_S)
        out[column + 4] = state[ROW.radius_m, slot] * (1 / _RADIUS_SCALE_M)


@inline
def write_obstacle_info(batch: ObstacleBatch, info: Floats, first_row: int, index: int) -> None:
    """Write the state fields that `add_obstacle_info` appends, from `first_row` of `info` on."""
    state = batch.states[index]
    for column in range(_CONTACT_SIZE):
        info[first_row + column, index] = batch.contacts[index, column]
    for slot in range(batch.slot_count):
        is_present = state[ROW.radius_m, slot] > 0
        for row in range(_INFO_ROW_COUNT):
            value = state[row, slot] if is_present else np.float32(0)
            info[first_row + _CONTACT_SIZE + row * batch.slot_count + slot, index] = value


def add_obstacle_info(decoder: InfoDecoder, batch: ObstacleBatch, action_size: int) -> InfoDecoder:
    """Return `decoder` with the contacts and the obstacles after its state, and included in its clearance."""
    layout = decoder.layout
    obstacle_fields = (make_vector_field(name, "m", batch.slot_count) for name in _INFO_NAMES)
    state_spec = layout.state + CONTACT_SPEC + ArraySpec(*obstacle_fields)
    assert decoder.compute_clearance
    return decoder._replace(
        layout=InfoLayout(state_spec, action_size, layout.outcomes, layout.reward_terms),
        compute_clearance=functools.partial(_compute_clearances, decoder.compute_clearance, batch.footprint),
    )


def _compute_clearances(
    compute_static_clearances: Callable[[dict[str, Floats], Array], Floats],
    footprint: Footprint,
    state: dict[str, Floats],
    world_indices: Array,
) -> Floats:
    """Return the clearance in meters of each car of `state` from all obstacles, which is 0 at an overlap."""
    x_m, y_m = state["position_m"].T[..., None]
    cos, sin = state["heading"].T[..., None]
    obstacle_x_m, obstacle_y_m, radii_m = (state[name] for name in _INFO_NAMES)
    forward_m, left_m = rotate_2d(obstacle_x_m - x_m, obstacle_y_m - y_m, cos, -sin)
    clearances_m = compute_point_clearance(footprint, forward_m - footprint.center_offset_m, left_m) - radii_m
    min_clearances_m = clearances_m.min(axis=1, where=radii_m > 0, initial=np.inf).clip(min=0)
    return np.minimum(compute_static_clearances(state, world_indices), min_clearances_m)
