"""The compiled simulation of `roam` and `navigate`: dynamics, collision, sensors, rewards and termination."""

from typing import Any, NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline, kernel
from jink.backends.parallel import WorkQueue
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import rotate_2d
from jink.tasks.autoreset import Transition
from jink.tasks.cars import rewards
from jink.tasks.cars.metrics import WINDOW_RADII
from jink.tasks.cars.odometry import ODOMETRY, Odometry, reset_odometry, update_odometry
from jink.tasks.cars.path_fields import NO_FIELD, PathFieldArrays, get_lap_length, sample_path_field
from jink.tasks.cars.pool import StartArrays
from jink.tasks.cars.sensing import (
    Lidar,
    add_lidar_errors,
    cast_ranges,
    compute_clearance,
    prefetch_next_cell,
    sample_lidar_errors,
)
from jink.tasks.info import InfoLayout
from jink.tasks.simulation import Episodes, Outputs, step_environments
from jink.vehicles.car.batch import (
    CAR,
    get_displacement,
    get_heading,
    get_position,
)
from jink.vehicles.car.factory import AnyCarBatch
from jink.vehicles.car.specs import ACTION_SPEC, MOTION_SPEC
from jink.worlds.pool import PoolArrays, select_start

EPISODE_STATE_SPEC = ArraySpec(
    ArrayField("collided"),
    ArrayField("range_noise_m", "m"),
    ArrayField("dropout_threshold"),
    ArrayField("path_distance_radii"),  # 0 until the path field has been sampled
    make_vector_field("lead_radii", "", "xy"),  # from the trailing point to a roaming car
    # The latest step's outcome and reward terms, before a collision replaces the terms.
    ArrayField("arrived"),
    ArrayField("motion_reward"),  # for progress, displacement or straight driving
    ArrayField("turn_change_penalty"),
    ArrayField("proximity_penalty"),
    ArrayField("collision_penalty"),
)
"""The per-episode task state. A length in radii is a multiple of the car's bounding radius."""

PRIVILEGED_SPEC = ArraySpec(
    ArrayField("distance_windows"),
    make_vector_field("direction", "", ("ahead", "left")),
    ArrayField("relative_turn"),
)
"""The layout of the critic's privileged observations.

The distance, in units of `WINDOW_RADII`, is the path length to the goal, or a roaming car's lead. The
direction, in the body frame, is the direction of the reward's gradient.
"""

INFO_LAYOUT = InfoLayout(
    MOTION_SPEC + ArraySpec(make_vector_field("goal_m", "m", "xy"), ArrayField("path_distance_m", "m")),
    ACTION_SPEC.size,
    outcomes=("collided", "arrived"),
    reward_terms=("progress", "displacement", "straight", "arrival", "turn_change", "proximity", "collision"),
)
"""The fields of both tasks. A task has one of the first three terms."""

_INFO = INFO_LAYOUT.offsets
_INFO_STATE = INFO_LAYOUT.state.offsets
_MOTION_SIZE = MOTION_SPEC.size
_EPISODE = EPISODE_STATE_SPEC.offsets
_PRIVILEGED = PRIVILEGED_SPEC.offsets
_ACTION = ACTION_SPEC.offsets

_LAP_TRAILING_FACTOR = 4  # on a track the trailing point is this many times as slow: reversing never helps
_LEAD_EPSILON_RADII = 1e-9


class ObservationOffsets(NamedTuple):
    """The first columns of the fields that follow the ranges, which depend on the number of beams."""

    goal_m: int
    """Unused without a goal."""
    speed_m_s: int
    yaw_rate_rad_s: int


class TaskParameters(NamedTuple):
    has_goal: bool
    goal_tolerance_m: float
    max_steps: int
    straight_reward: float
    collision_penalty: float
    proximity_penalty: float
    """Per step, at zero clearance."""
    proximity_threshold_m: float
    moving_proximity_threshold_m: float
    moving_proximity_penalty: float
    moving_collision_penalty: float
    trailing_rate: float
    """The fraction of its distance to a roaming car that the trailing point covers in a step."""


class CarSimulation(NamedTuple):
    """Cars that are each alone in a world of the pool. It implements `Simulation`."""

    cars: AnyCarBatch
    lidar: Lidar
    observation_offsets: ObservationOffsets
    parameters: TaskParameters
    pool: PoolArrays
    starts: StartArrays
    path_fields: PathFieldArrays
    start_indices: Ints
    """[env_count]: the start of each environment's episode."""
    episode_states: Floats
    """[env_count, EPISODE_STATE_SPEC.size]."""
    privileged_observations: Floats
    """[env_count, PRIVILEGED_SPEC.size], followed by `CRITICAL_OBSTACLES_SPEC` among moving obstacles."""
    odometry: Odometry
    obstacles: Any = None
    """The `ObstacleBatch` of the subclass `MovingCarSimulation`."""

    def step_dynamics(self, actions: Floats, block_start: int, env_count: int) -> None:
        for index in range(np.uint64(block_start), np.uint64(block_start + env_count)):
            self.cars.step_state(actions[index, _ACTION.speed_m_s], actions[index, _ACTION.turn], index)

    def reset_episode(self, rng_states: Ints, index: int) -> None:
        self.start_indices[index] = select_start(self.pool, rng_states, index)
        self.cars.reset_state(self.starts.poses[self.start_indices[index]], rng_states, index)

        episode = self.episode_states[index]
        episode[:] = 0
        episode[_EPISODE.range_noise_m], episode[_EPISODE.dropout_threshold] = sample_lidar_errors(
            self, rng_states, index
        )
        if self.odometry.is_enabled:
            state = self.cars.states[index]
            goal_m = _rotate_to_body(state, _compute_goal_offset(self, index))
            reset_odometry(self.odometry, state, goal_m, rng_states, index)

    def compute_transition(self, actions: Floats, step_count: int, index: int) -> Transition:
        prefetch_next_cell(self, index)
        parameters = self.parameters
        state = self.cars.states[index]
        # On the reset step the car has no sweep.
        threshold_m = parameters.proximity_threshold_m
        clearance_m = compute_clearance(self, threshold_m, index) if step_count else threshold_m
        collided = clearance_m <= 0

        has_arrived = False
        turn_change_penalty = 0.0
        if parameters.has_goal:
            goal_x_m, goal_y_m = _compute_goal_offset(self, index)
            has_arrived = goal_x_m**2 + goal_y_m**2 <= parameters.goal_tolerance_m**2
            motion_reward = rewards.compute_progress_reward(_update_goal_distance(self, index))
            turn_change_penalty = rewards.compute_turn_change_penalty(
                state[CAR.turn_change], self.cars.actuators.turn_limit
            )
        elif parameters.straight_reward:
            relative_speed = state[CAR.speed_m_s] / self.cars.actuators.max_speed_m_s
            commanded_turn = actions[index, _ACTION.turn]
            motion_reward = rewards.compute_straight_reward(
                relative_speed, commanded_turn, parameters.straight_reward
            )
        else:
            previous_lead_radii, step_radii = _update_lead(self, index)
            motion_reward = rewards.compute_displacement_reward(previous_lead_radii, step_radii)
        proximity_penalty = rewards.compute_proximity_penalty(
            clearance_m, parameters.proximity_threshold_m, parameters.proximity_penalty
        )
        arrival_reward = rewards.compute_arrival_reward(has_arrived)
        reward = motion_reward + arrival_reward - turn_change_penalty - proximity_penalty
        reward = rewards.apply_collision_penalty(reward, collided, parameters.collision_penalty)

        episode = self.episode_states[index]
        episode[_EPISODE.collided] = collided
        episode[_EPISODE.arrived] = has_arrived and not collided
        episode[_EPISODE.motion_reward] = motion_reward
        episode[_EPISODE.turn_change_penalty] = turn_change_penalty
        episode[_EPISODE.proximity_penalty] = proximity_penalty
        episode[_EPISODE.collision_penalty] = parameters.collision_penalty
        return Transition(reward, collided or has_arrived, step_count >= parameters.max_steps)

    def write_observation(self, rng_states: Ints, step_count: int, observation: Floats, index: int) -> None:
        cast_ranges(self, observation[: self.lidar.beam_count], index)
        complete_observation(self, rng_states, step_count, observation, index)

    def write_info(self, info: Floats, block_start: int, env_count: int) -> None:
        for index in range(np.uint64(block_start), np.uint64(block_start + env_count)):
            _write_info_state(self, info, index)
            _write_info_terms(self, info, index)

    def select_envs(self, indices: Ints) -> CarSimulation:
        """Return a copy that has only the environments at `indices`."""
        return self._replace(
            cars=self.cars.select_cars(indices),
            start_indices=self.start_indices[indices],
            episode_states=self.episode_states[indices],
            privileged_observations=self.privileged_observations[indices],
            odometry=self.odometry._replace(states=self.odometry.states[indices]),
            obstacles=self.obstacles and self.obstacles.select_envs(indices),
        )


@kernel
def step_cars(
    simulation: CarSimulation, episodes: Episodes, actions: Floats, outputs: Outputs, queue: WorkQueue
) -> None:
    """Step the environments that this thread claims from `queue`."""
    step_environments(simulation, episodes, actions, outputs, queue)


@inline
def _write_info_state(simulation: CarSimulation, info: Floats, index: int) -> None:
    start_index = simulation.start_indices[index]
    info[_INFO.world_index, index] = simulation.pool.start_worlds[start_index]
    for column in range(_MOTION_SIZE):
        info[_INFO.state + column, index] = simulation.cars.states[index, column]
    for axis in range(2):
        info[_INFO.state + _INFO_STATE.goal_m + axis, index] = simulation.starts.goals_m[start_index, axis]
    distance_radii = simulation.episode_states[index, _EPISODE.path_distance_radii]
    distance_m = distance_radii * simulation.cars.footprint.bounding_radius_m
    info[_INFO.state + _INFO_STATE.path_distance_m, index] = distance_m


@inline
def _write_info_terms(simulation: CarSimulation, info: Floats, index: int) -> None:
    episode = simulation.episode_states[index]
    collided = episode[_EPISODE.collided]
    weight = 1 - collided
    info[_INFO.collided, index] = collided
    info[_INFO.arrived, index] = episode[_EPISODE.arrived]
    for row in (_INFO.progress, _INFO.displacement, _INFO.straight):
        info[row, index] = weight * episode[_EPISODE.motion_reward]
    info[_INFO.arrival, index] = rewards.compute_arrival_reward(episode[_EPISODE.arrived] > 0)
    info[_INFO.turn_change, index] = 0 - weight * episode[_EPISODE.turn_change_penalty]
    info[_INFO.proximity, index] = 0 - weight * episode[_EPISODE.proximity_penalty]
    info[_INFO.collision, index] = 0 - collided * episode[_EPISODE.collision_penalty]


@inline
def _rotate_to_body(state: Floats, vector: tuple[float, float]) -> tuple[float, float]:
    cos, sin = get_heading(state)
    return rotate_2d(vector[0], vector[1], cos, -sin)


@inline
def _compute_goal_offset(simulation: CarSimulation, index: int) -> tuple[float, float]:
    """Return the vector in meters from the reference axle to the goal, in the world frame."""
    goal_m = simulation.starts.goals_m[simulation.start_indices[index]]
    x_m, y_m = get_position(simulation.cars.states[index])
    return goal_m[0] - x_m, goal_m[1] - y_m


@inline
def complete_observation(
    simulation: CarSimulation, rng_states: Ints, step_count: int, observation: Floats, index: int
) -> None:
    """Add noise and dropout to the true ranges in `observation`, and write the fields that follow them."""
    lidar = simulation.lidar
    episode = simulation.episode_states[index]
    lidar_errors = (episode[_EPISODE.range_noise_m], episode[_EPISODE.dropout_threshold])
    add_lidar_errors(lidar, lidar_errors, rng_states, observation[: lidar.beam_count], index)

    state = simulation.cars.states[index]
    odometry = simulation.odometry
    goal_m = _rotate_to_body(state, _compute_goal_offset(simulation, index))
    speed_m_s = state[CAR.speed_m_s]
    yaw_rate_rad_s = state[CAR.yaw_rate_rad_s]
    if odometry.is_enabled:
        update_odometry(odometry, state, lidar.normal_table, rng_states, step_count, index)
        estimate = odometry.states[index]
        speed_m_s = estimate[ODOMETRY.measurements]
        yaw_rate_rad_s = estimate[ODOMETRY.measurements + 1]
        if odometry.has_goal_drift:
            goal_m = (estimate[ODOMETRY.goal_m], estimate[ODOMETRY.goal_m + 1])

    offsets = simulation.observation_offsets
    if simulation.parameters.has_goal:
        observation[offsets.goal_m], observation[offsets.goal_m + 1] = goal_m
    observation[offsets.speed_m_s] = speed_m_s
    observation[offsets.yaw_rate_rad_s] = yaw_rate_rad_s
    relative_turn = state[CAR.turn] / simulation.cars.actuators.turn_limit
    simulation.privileged_observations[index, _PRIVILEGED.relative_turn] = relative_turn


@inline
def _update_path_distance(
    simulation: CarSimulation, field_index: int, index: int
) -> tuple[float, tuple[float, float]]:
    """Store the path distance of the body's center, and return its change in radii and its gradient."""
    state = simulation.cars.states[index]
    episode = simulation.episode_states[index]
    footprint = simulation.cars.footprint
    x_m, y_m = get_position(state)
    cos, sin = get_heading(state)
    center_x_m = x_m + footprint.center_offset_m * cos
    center_y_m = y_m + footprint.center_offset_m * sin
    sample = sample_path_field(simulation.path_fields, field_index, center_x_m, center_y_m)
    if not sample.is_reachable:
        return 0.0, sample.direction

    previous_radii = episode[_EPISODE.path_distance_radii]
    distance_radii = sample.distance_m / footprint.bounding_radius_m
    episode[_EPISODE.path_distance_radii] = distance_radii
    change_radii = distance_radii - previous_radii if previous_radii else 0.0
    lap_radii = get_lap_length(simulation.path_fields, field_index) / footprint.bounding_radius_m
    has_crossed_starting_line = lap_radii > 0 and abs(change_radii) > lap_radii / 2
    return 0.0 if has_crossed_starting_line else change_radii, sample.direction


@inline
def _update_goal_distance(simulation: CarSimulation, index: int) -> float:
    """Update the path distance to the goal, and return its change in radii; 0 without a path field."""
    field_index = simulation.starts.field_indices[simulation.start_indices[index]]
    if field_index == NO_FIELD:
        return 0.0
    change_radii, (gradient_x, gradient_y) = _update_path_distance(simulation, field_index, index)
    distance_radii = simulation.episode_states[index, _EPISODE.path_distance_radii]
    _store_privileged_target(simulation, distance_radii, (-gradient_x, -gradient_y), index)
    return change_radii


@inline
def _update_lead(simulation: CarSimulation, index: int) -> tuple[tuple[float, float], tuple[float, float]]:
    """Update a roaming car's lead over its trailing point. Return the previous lead and the step, in radii.

    On a track both are measured along the lap, as x: by Euclidean distance, turning back would be rewarded
    as much as driving through a hairpin.
    """
    episode = simulation.episode_states[index]
    field_index = simulation.starts.field_indices[simulation.start_indices[index]]
    if field_index == NO_FIELD:
        radius_m = simulation.cars.footprint.bounding_radius_m
        dx_m, dy_m = get_displacement(simulation.cars.states[index])
        step_radii = (dx_m / radius_m, dy_m / radius_m)
        x_axis = (1.0, 0.0)
        trailing_rate = simulation.parameters.trailing_rate
    else:
        change_radii, x_axis = _update_path_distance(simulation, field_index, index)
        step_radii = (change_radii, 0.0)
        trailing_rate = simulation.parameters.trailing_rate / _LAP_TRAILING_FACTOR

    previous_lead_radii = (episode[_EPISODE.lead_radii], episode[_EPISODE.lead_radii + 1])
    lead_x = previous_lead_radii[0] + step_radii[0]
    lead_y = previous_lead_radii[1] + step_radii[1]
    episode[_EPISODE.lead_radii] = (1 - trailing_rate) * lead_x
    episode[_EPISODE.lead_radii + 1] = (1 - trailing_rate) * lead_y

    norm_radii = ops.sqrt(lead_x * lead_x + lead_y * lead_y) + _LEAD_EPSILON_RADII
    direction = rotate_2d(lead_x / norm_radii, lead_y / norm_radii, x_axis[0], x_axis[1])
    _store_privileged_target(simulation, norm_radii, direction, index)
    return previous_lead_radii, step_radii


@inline
def _store_privileged_target(
    simulation: CarSimulation, distance_radii: float, direction: tuple[float, float], index: int
) -> None:
    """Write the distance and the direction, given in the world frame, that the critic observes."""
    privileged = simulation.privileged_observations[index]
    forward, left = _rotate_to_body(simulation.cars.states[index], direction)
    privileged[_PRIVILEGED.distance_windows] = distance_radii / WINDOW_RADII
    privileged[_PRIVILEGED.direction] = forward
    privileged[_PRIVILEGED.direction + 1] = left
