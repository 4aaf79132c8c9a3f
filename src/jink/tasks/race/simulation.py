"""The compiled simulation of the race task: starts, progress, terminal events, sensors and the reward."""

from typing import NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline, kernel
from jink.backends.parallel import WorkQueue
from jink.backends.random import sample_integer, sample_symmetric, sample_uniform
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import rotate_2d
from jink.sensors.noise import NORMAL_TABLE_SIZE
from jink.sensors.observation_specs import RACING_LINE_POINT_COUNT, RACING_LINE_SPEC
from jink.tasks.autoreset import Transition
from jink.tasks.cars.sensing import (
    Lidar,
    add_lidar_errors,
    cast_ranges,
    compute_clearance,
    prefetch_next_cell,
    sample_lidar_errors,
)
from jink.tasks.info import InfoLayout
from jink.tasks.race.config import (
    LAP_FRACTION,
    OUTCOMES,
    PROGRESS_SPEC,
    SPIN_SLIP_ANGLE_RAD,
    WRONG_WAY_DISTANCE_M,
)
from jink.tasks.race.privileged import write_privileged_observation
from jink.tasks.race.rewards import RewardInputs, RewardParameters, RewardTerms, compute_reward_terms
from jink.tasks.simulation import Episodes, Outputs, step_environments
from jink.vehicles.car.batch import get_displacement, get_heading, get_position
from jink.vehicles.car.integrator import rotate_heading
from jink.vehicles.car.models.single_track import MAX_YAW_RATE_RAD_S
from jink.vehicles.car.single_track_batch import SINGLE_TRACK, SingleTrackBatch, set_rolling_speed
from jink.vehicles.car.specs import ACTION_SPEC, DYNAMICS_SPEC, MOTION_SPEC
from jink.worlds.closed_paths import (
    ClosedPaths,
    advance_row,
    count_points,
    find_nearest_row,
    follow_nearest_row,
    get_path_length,
    project_position,
)
from jink.worlds.pool import PoolArrays, select_start

_TERM_COUNT = len(RewardTerms._fields)

EPISODE_STATE_SPEC = (
    ArraySpec(*map(ArrayField, OUTCOMES))
    + PROGRESS_SPEC
    + ArraySpec(
        ArrayField("max_progress_m", "m"),
        ArrayField("station_m", "m"),  # the distance along the centerline from its first point
        ArrayField("centerline_row"),
        ArrayField("racing_line_row"),
        ArrayField("speed_cap_m_s", "m/s"),
        ArrayField("range_noise_m", "m"),
        ArrayField("dropout_threshold"),
        make_vector_field("reward_terms", "", _TERM_COUNT),
    )
)
"""The per-episode task state."""

INFO_LAYOUT = InfoLayout(
    MOTION_SPEC + PROGRESS_SPEC + DYNAMICS_SPEC,
    ACTION_SPEC.size,
    outcomes=OUTCOMES,
    reward_terms=RewardTerms._fields,
)

_INFO = INFO_LAYOUT.offsets
_INFO_STATE = INFO_LAYOUT.state.offsets
_FIRST_TERM_ROW = getattr(_INFO, RewardTerms._fields[0])
_EPISODE = EPISODE_STATE_SPEC.offsets
_ACTION = ACTION_SPEC.offsets
_LINE = RACING_LINE_SPEC.offsets
_MOTION_SIZE = MOTION_SPEC.size
_PROGRESS_SIZE = PROGRESS_SPEC.size
_DYNAMICS_SIZE = DYNAMICS_SPEC.size
_OUTCOME_COUNT = len(OUTCOMES)

# A rolling start.
_MAX_HEADING_ERROR_RAD = 0.15
_WALL_MARGIN_M = 0.1  # beyond the car's bounding radius

_MIN_SPEED_CAP_FRACTION = 0.05
_MAX_SPEED_CAP_FRACTION = 0.6


class RaceParameters(NamedTuple):
    max_steps: int
    lap_count: int
    rolling_start_probability: float
    speed_cap_probability: float
    speed_noise_m_s: float
    yaw_rate_noise_rad_s: float
    max_measured_speed_m_s: float
    speed_column: int
    yaw_rate_column: int
    racing_line_column: int
    """The first column of `RACING_LINE_SPEC` in an observation, or 0 if it is not observed."""


class RaceSimulation(NamedTuple):
    """Cars that are each alone on a track of the pool. It implements `Simulation`."""

    cars: SingleTrackBatch
    lidar: Lidar
    parameters: RaceParameters
    reward_parameters: RewardParameters
    pool: PoolArrays
    centerlines: ClosedPaths
    widths_m: Floats
    racing_lines: ClosedPaths
    start_indices: Ints
    """[env_count]: the start, and so the track, of each environment's episode."""
    episode_states: Floats
    """[env_count, EPISODE_STATE_SPEC.size]."""
    privileged_observations: Floats
    """[env_count, PRIVILEGED_SPEC.size]."""

    def step_dynamics(self, actions: Floats, block_start: int, env_count: int) -> None:
        for index in range(np.uint64(block_start), np.uint64(block_start + env_count)):
            speed_cap_m_s = self.episode_states[index, _EPISODE.speed_cap_m_s]
            speed_m_s = ops.minimum(np.float64(actions[index, _ACTION.speed_m_s]), speed_cap_m_s)
            self.cars.step_state(speed_m_s, actions[index, _ACTION.turn], index)

    def reset_episode(self, rng_states: Ints, index: int) -> None:
        self.start_indices[index] = select_start(self.pool, rng_states, index)
        episode = self.episode_states[index]
        episode[:] = 0
        episode[_EPISODE.speed_cap_m_s] = _sample_speed_cap(self, rng_states, index)
        _sample_start(self, rng_states, index)
        episode[_EPISODE.range_noise_m], episode[_EPISODE.dropout_threshold] = sample_lidar_errors(
            self, rng_states, index
        )

    def compute_transition(self, actions: Floats, step_count: int, index: int) -> Transition:
        prefetch_next_cell(self, index)
        state = self.cars.states[index]
        episode = self.episode_states[index]
        threshold_m = self.reward_parameters.proximity_threshold_m
        # On the reset step the car has no sweep.
        clearance_m = compute_clearance(self, threshold_m, index) if step_count else threshold_m
        progress_change_m = _update_progress(self, index)

        lap_count = self.parameters.lap_count
        finish_m = (lap_count - 1 + LAP_FRACTION) * episode[_EPISODE.lap_length_m]
        collided = clearance_m <= 0
        spun = not collided and abs(state[SINGLE_TRACK.slip_angle_rad]) > SPIN_SLIP_ANGLE_RAD
        is_wrong_way = not collided and not spun and _is_going_wrong_way(self, index)
        has_failed = collided or spun or is_wrong_way
        has_finished = not has_failed and lap_count > 0 and episode[_EPISODE.progress_m] >= finish_m
        episode[_EPISODE.collided] = collided
        episode[_EPISODE.spun] = spun
        episode[_EPISODE.wrong_way] = is_wrong_way
        episode[_EPISODE.finished] = has_finished

        inputs = RewardInputs(
            progress_change_m,
            clearance_m,
            state[SINGLE_TRACK.lateral_m_s2],
            state[SINGLE_TRACK.turn_commands] - state[SINGLE_TRACK.turn_commands + 1],
            has_failed,
        )
        terms = compute_reward_terms(self.reward_parameters, inputs)
        reward = 0.0
        for term in range(_TERM_COUNT):
            episode[_EPISODE.reward_terms + term] = terms[term]
            reward += terms[term]
        return Transition(reward, has_failed or has_finished, step_count >= self.parameters.max_steps)

    def write_observation(self, rng_states: Ints, step_count: int, observation: Floats, index: int) -> None:
        episode = self.episode_states[index]
        lidar_errors = (episode[_EPISODE.range_noise_m], episode[_EPISODE.dropout_threshold])
        ranges_m = observation[: self.lidar.beam_count]
        cast_ranges(self, ranges_m, index)
        add_lidar_errors(self.lidar, lidar_errors, rng_states, ranges_m, index)
        _write_odometry(self, rng_states, observation, index)
        if self.parameters.racing_line_column:
            _write_racing_line(self, step_count, observation[self.parameters.racing_line_column :], index)
        write_privileged_observation(
            self.cars,
            self.centerlines,
            self.widths_m,
            _get_track(self, index),
            int(episode[_EPISODE.centerline_row]),
            episode[_EPISODE.offset_m],
            episode[_EPISODE.speed_cap_m_s],
            self.privileged_observations[index],
            index,
        )

    def write_info(self, info: Floats, block_start: int, env_count: int) -> None:
        for index in range(np.uint64(block_start), np.uint64(block_start + env_count)):
            state = self.cars.states[index]
            episode = self.episode_states[index]
            info[_INFO.world_index, index] = _get_track(self, index)
            for column in range(_MOTION_SIZE):
                info[_INFO.state + column, index] = state[column]
            for column in range(_PROGRESS_SIZE):
                row = _INFO.state + _INFO_STATE.progress_m + column
                info[row, index] = episode[_EPISODE.progress_m + column]
            for column in range(_DYNAMICS_SIZE):
                row = _INFO.state + _INFO_STATE.slip_angle_rad + column
                info[row, index] = state[SINGLE_TRACK.slip_angle_rad + column]
            for column in range(_OUTCOME_COUNT):
                info[_INFO.collided + column, index] = episode[_EPISODE.collided + column]
            for term in range(_TERM_COUNT):
                info[_FIRST_TERM_ROW + term, index] = episode[_EPISODE.reward_terms + term]

    def select_envs(self, indices: Ints) -> RaceSimulation:
        """Return a copy that has only the environments at `indices`."""
        return self._replace(
            cars=self.cars.select_cars(indices),
            start_indices=self.start_indices[indices],
            episode_states=self.episode_states[indices],
            privileged_observations=self.privileged_observations[indices],
        )


@kernel
def step_races(
    simulation: RaceSimulation, episodes: Episodes, actions: Floats, outputs: Outputs, queue: WorkQueue
) -> None:
    """Step the environments that this thread claims from `queue`."""
    step_environments(simulation, episodes, actions, outputs, queue)


@inline
def _get_track(simulation: RaceSimulation, index: int) -> int:
    return int(np.int64(simulation.pool.start_worlds[simulation.start_indices[index]]))


@inline
def _sample_speed_cap(simulation: RaceSimulation, rng_states: Ints, index: int) -> float:
    """Return the speed cap of a new episode in m/s. A task without caps draws no random number."""
    top_speed_m_s = simulation.cars.actuators.max_speed_m_s
    probability = simulation.parameters.speed_cap_probability
    if probability == 0 or sample_uniform(rng_states, index) >= probability:
        return top_speed_m_s
    fraction_range = _MAX_SPEED_CAP_FRACTION - _MIN_SPEED_CAP_FRACTION
    return top_speed_m_s * (_MIN_SPEED_CAP_FRACTION + fraction_range * sample_uniform(rng_states, index))


@inline
def _sample_start(simulation: RaceSimulation, rng_states: Ints, index: int) -> None:
    """Put a car at a uniform point of its centerline: at rest and along it, unless the start is rolling."""
    cars = simulation.cars
    centerlines = simulation.centerlines
    track = _get_track(simulation, index)
    row = centerlines.first_rows[track] + sample_integer(rng_states, index, count_points(centerlines, track))
    along_m = sample_symmetric(rng_states, index, centerlines.spacings_m[track] / 2)
    left_m = 0.0
    heading_error_rad = 0.0
    speed_m_s = 0.0
    if sample_uniform(rng_states, index) < simulation.parameters.rolling_start_probability:
        margin_m = cars.footprint.bounding_radius_m + _WALL_MARGIN_M
        max_left_m = max(0.0, simulation.widths_m[row, 0] - margin_m)
        max_right_m = max(0.0, simulation.widths_m[row, 1] - margin_m)
        left_m = sample_uniform(rng_states, index) * (max_left_m + max_right_m) - max_right_m
        heading_error_rad = sample_symmetric(rng_states, index, _MAX_HEADING_ERROR_RAD)
        speed_m_s = ops.sqrt(sample_uniform(rng_states, index)) * centerlines.speeds_m_s[row]

    tangent_x = np.float64(centerlines.tangents[row, 0])
    tangent_y = np.float64(centerlines.tangents[row, 1])
    dx_m, dy_m = rotate_2d(along_m, left_m, tangent_x, tangent_y)
    x_m = centerlines.points_m[row, 0] + dx_m
    y_m = centerlines.points_m[row, 1] + dy_m
    cos, sin = rotate_heading(tangent_x, tangent_y, heading_error_rad)
    cars.reset_state((x_m, y_m, cos, sin), rng_states, index)
    set_rolling_speed(cars, speed_m_s, index)

    episode = simulation.episode_states[index]
    row = follow_nearest_row(centerlines, track, row, x_m, y_m)
    episode[_EPISODE.centerline_row] = row
    episode[_EPISODE.station_m] = project_position(centerlines, track, row, x_m, y_m)[0]
    episode[_EPISODE.lap_length_m] = get_path_length(centerlines, track)


@inline
def _update_progress(simulation: RaceSimulation, index: int) -> float:
    """Project a car on its centerline, and return the change of its progress in meters."""
    episode = simulation.episode_states[index]
    track = _get_track(simulation, index)
    x_m, y_m = get_position(simulation.cars.states[index])
    row = follow_nearest_row(simulation.centerlines, track, int(episode[_EPISODE.centerline_row]), x_m, y_m)
    station_m, offset_m = project_position(simulation.centerlines, track, row, x_m, y_m)
    lap_length_m = episode[_EPISODE.lap_length_m]
    change_m = station_m - episode[_EPISODE.station_m]
    change_m -= lap_length_m * np.rint(change_m / lap_length_m)
    episode[_EPISODE.centerline_row] = row
    episode[_EPISODE.station_m] = station_m
    episode[_EPISODE.offset_m] = offset_m
    episode[_EPISODE.progress_m] += change_m
    episode[_EPISODE.max_progress_m] = max(episode[_EPISODE.max_progress_m], episode[_EPISODE.progress_m])
    return change_m


@inline
def _is_going_wrong_way(simulation: RaceSimulation, index: int) -> bool:
    episode = simulation.episode_states[index]
    if episode[_EPISODE.max_progress_m] - episode[_EPISODE.progress_m] <= WRONG_WAY_DISTANCE_M:
        return False
    tangent = simulation.centerlines.tangents[int(episode[_EPISODE.centerline_row])]
    dx_m, dy_m = get_displacement(simulation.cars.states[index])
    return dx_m * tangent[0] + dy_m * tangent[1] < 0


@inline
def _write_odometry(simulation: RaceSimulation, rng_states: Ints, observation: Floats, index: int) -> None:
    parameters = simulation.parameters
    state = simulation.cars.states[index]
    noise = simulation.lidar.normal_table[sample_integer(rng_states, index, NORMAL_TABLE_SIZE) :]
    # One wheel calibration scales both the commands and the odometry, as in a VESC.
    wheel_speed_m_s = state[SINGLE_TRACK.speed_m_s] / state[SINGLE_TRACK.speed_gain]
    speed_m_s = wheel_speed_m_s + parameters.speed_noise_m_s * noise[0]
    yaw_rate_rad_s = state[SINGLE_TRACK.yaw_rate_rad_s] + parameters.yaw_rate_noise_rad_s * noise[1]
    max_speed_m_s = parameters.max_measured_speed_m_s
    observation[parameters.speed_column] = ops.clip(speed_m_s, -max_speed_m_s, max_speed_m_s)
    observation[parameters.yaw_rate_column] = ops.clip(
        yaw_rate_rad_s, -MAX_YAW_RATE_RAD_S, MAX_YAW_RATE_RAD_S
    )


@inline
def _write_racing_line(simulation: RaceSimulation, step_count: int, fields: Floats, index: int) -> None:
    """Write the fields of `RACING_LINE_SPEC`, from the point of the line that is nearest to the car."""
    lines = simulation.racing_lines
    state = simulation.cars.states[index]
    episode = simulation.episode_states[index]
    track = _get_track(simulation, index)
    x_m, y_m = get_position(state)
    cos, sin = get_heading(state)
    if step_count:
        row = follow_nearest_row(lines, track, int(episode[_EPISODE.racing_line_row]), x_m, y_m)
    else:
        row = find_nearest_row(lines, track, x_m, y_m)
    episode[_EPISODE.racing_line_row] = row
    fields[_LINE.line_speed_m_s] = lines.speeds_m_s[row]
    for point in range(RACING_LINE_POINT_COUNT):
        point_m = lines.points_m[advance_row(lines, track, row, point)]
        forward_m, left_m = rotate_2d(point_m[0] - x_m, point_m[1] - y_m, cos, -sin)
        fields[_LINE.line_ahead_m + point] = forward_m
        fields[_LINE.line_left_m + point] = left_m
