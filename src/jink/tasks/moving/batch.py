"""The state of the moving obstacles of many environments."""

import math
from typing import Any, NamedTuple

import numpy as np

from jink.backends.jit import inline
from jink.backends.random import sample_uniform
from jink.backends.simd import SIMD_WIDTH, Float32x16, load
from jink.core.array_spec import ArrayField, ArraySpec
from jink.core.arrays import Floats, Ints
from jink.tasks.moving.metrics import CONTACT_SPEC
from jink.tasks.moving.pool import MovingPool
from jink.vehicles.car.config import SUBSTEP_COUNT
from jink.vehicles.car.footprint import Footprint

OBSTACLE_SPEC = ArraySpec(
    ArrayField("x_m", "m"),
    ArrayField("y_m", "m"),
    ArrayField("radius_m", "m"),
    ArrayField("vx_m_s", "m/s"),
    ArrayField("vy_m_s", "m/s"),
)
"""One obstacle, in the world frame. An empty slot has a radius of 0."""

_ROW_NAMES = (
    # The time to the next keyframe or waypoint, and the whole duration of the segment that ends there.
    "remaining_s",
    "duration_s",
    # A scripted obstacle's previous segment, extrapolated to the end of the step in which it ended.
    "previous_x_m",
    "previous_y_m",
    "previous_vx_m_s",
    "previous_vy_m_s",
    "path_style",
    "turn_rad",
    # A pedestrian's preferred velocity, and the same after a low-pass filter.
    "target_vx_m_s",
    "target_vy_m_s",
    "filtered_vx_m_s",
    "filtered_vy_m_s",
    "yield_distance_m",
    "static_clearance_m",  # a lower bound
)
_ROW_SPEC = OBSTACLE_SPEC + ArraySpec(*map(ArrayField, _ROW_NAMES))
ROW = _ROW_SPEC.offsets
"""The rows of one environment's state [rows, slots]."""
_ROW_COUNT = _ROW_SPEC.size
_MAX_STEERING_PERIOD_S = 0.201  # 5 Hz, with a margin for rounding
_EMPTY_SLOT_X_M = 1e9  # beyond every range, so that most queries need no mask


class CarMotion(NamedTuple):
    """The center of a car's body, in the world frame."""

    x_m: float
    y_m: float
    cos: float
    sin: float
    vx_m_s: float
    vy_m_s: float


class ObstacleBatch(NamedTuple):
    """The moving obstacles of each environment, as a structure of arrays with one slot for each obstacle."""

    pool: MovingPool
    footprint: Footprint
    dt_s: float
    steering_step_count: int
    """The number of steps for which a pedestrian keeps a velocity."""
    slot_count: int
    lookbacks_s: Floats
    """[SIMD_WIDTH]: the time from each substep to the end of the step."""

    states: Floats
    """[env_count, rows, slots padded to whole vectors]."""
    contacts: Floats
    """[env_count, CONTACT_SPEC.size]."""
    times_s: Floats
    """[env_count]: the time on the trajectories."""
    steering_phases: Ints
    """[env_count]: the number of steps since the pedestrians were steered, modulo `steering_step_count`."""
    world_indices: Ints
    rng_states: Ints

    def select_envs(self, indices: Ints) -> ObstacleBatch:
        """Return a copy that has only the environments at `indices`."""
        return self._replace(
            states=self.states[indices],
            contacts=self.contacts[indices],
            times_s=self.times_s[indices],
            steering_phases=self.steering_phases[indices],
            world_indices=self.world_indices[indices],
            rng_states=self.rng_states[indices],
        )

    def copy_obstacles(self) -> Floats:
        """Return [env_count, slot_count, OBSTACLE_SPEC.size], with zeros in the empty slots."""
        obstacles = self.states[:, : OBSTACLE_SPEC.size, : self.slot_count].transpose(0, 2, 1)
        return np.where(obstacles[..., ROW.radius_m, None] > 0, obstacles, 0)


def create_obstacle_batch(
    pool: MovingPool, footprint: Footprint, dt_s: float, env_count: int, min_slot_count: int = 1
) -> ObstacleBatch:
    """Allocate the obstacles of `env_count` environments, each of which needs `reset_obstacles`."""
    slot_count = max(min_slot_count, int(pool.worlds["obstacle_count"].max()))
    substeps_to_end = np.maximum(SUBSTEP_COUNT - 1 - np.arange(SIMD_WIDTH), 0)
    states = np.zeros((env_count, _ROW_COUNT, slot_count + -slot_count % SIMD_WIDTH), np.float32)
    states[:, ROW.remaining_s] = np.inf  # a step precedes the first reset
    return ObstacleBatch(
        pool=pool,
        footprint=footprint,
        dt_s=float(dt_s),
        steering_step_count=max(1, int(_MAX_STEERING_PERIOD_S / dt_s)),
        slot_count=slot_count,
        lookbacks_s=(substeps_to_end * dt_s / SUBSTEP_COUNT).astype(np.float32),
        states=states,
        contacts=np.zeros((env_count, CONTACT_SPEC.size)),
        times_s=np.zeros(env_count),
        steering_phases=np.zeros(env_count, np.int32),
        world_indices=np.zeros(env_count, np.int32),
        rng_states=np.zeros(env_count, np.uint64),
    )


@inline
def get_world_record(batch: ObstacleBatch, index: int) -> Any:
    """Return the record of `MovingPool.worlds` for environment `index`."""
    return batch.pool.worlds[np.uint64(batch.world_indices[index])]


@inline
def load_pair(state: Floats, first_row: int, first_slot: int) -> tuple[Float32x16, Float32x16]:
    """Load two consecutive rows of one environment's `state`, such as x and y, from `first_slot` on."""
    return load(state, (first_row, first_slot)), load(state, (first_row + 1, first_slot))


@inline
def sample_between(batch: ObstacleBatch, low: float, high: float, index: int) -> float:
    """Return a uniform number from `low` to `high`, from the obstacles' stream of environment `index`."""
    return low + (high - low) * sample_uniform(batch.rng_states, index)


@inline
def clear_slot(state: Floats, slot: int) -> None:
    """Remove the obstacle in `slot` of one environment's `state`."""
    for row in range(_ROW_COUNT):
        state[row, slot] = 0
    state[ROW.x_m, slot] = _EMPTY_SLOT_X_M
    state[ROW.remaining_s, slot] = math.inf
    state[ROW.duration_s, slot] = math.inf
    state[ROW.static_clearance_m, slot] = math.inf
