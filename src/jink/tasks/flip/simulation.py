"""The compiled simulation of the flip and hover tasks."""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.ops import Condition, Real, equation
from jink.backends.random import sample_normal
from jink.backends.simd import SIMD_WIDTH, store
from jink.core.array_spec import ArrayField, ArraySpec
from jink.core.arrays import Array, Floats, Ints
from jink.geometry.rotations import Vector3, dot
from jink.sensors.observation_specs import STATE_FEEDBACK_SPEC
from jink.tasks.autoreset import Transition
from jink.tasks.flight_env import copy_block_columns, create_quadrotors
from jink.tasks.flip.config import FLIP_STATE_SPEC, GYRO_LIMIT_RAD_S, FlipConfig
from jink.tasks.flip.imperfections import get_interval
from jink.tasks.flip.initial_state import StartDistribution, make_start_distribution, sample_initial_state
from jink.tasks.flip.rewards import (
    EpisodeStatistics,
    FlipGoal,
    RewardTerms,
    compute_reward_terms,
    compute_smoothness_multiplier,
    initialize_statistics,
    make_flip_goal,
    update_statistics,
)
from jink.tasks.info import InfoLayout
from jink.vehicles.quadrotor.batch import QuadrotorBatch, load_commands, reset_quadrotor, step_block
from jink.vehicles.quadrotor.blocks import (
    allocate_blocks,
    get_value,
    load_column,
    set_value,
    set_values,
    store_column,
    store_columns,
)
from jink.vehicles.quadrotor.dynamics import RigidBodyState
from jink.vehicles.quadrotor.specs import ROTOR_COUNT, STATE_SPEC, make_row

_EPISODE_SPEC = ArraySpec(
    *(ArrayField(name) for name in EpisodeStatistics._fields),
    # These describe the latest control period.
    ArrayField("peak_rate_rad_s", "rad/s"),
    ArrayField("reward"),
    ArrayField("is_out_of_bounds"),
    *map(ArrayField, RewardTerms._fields),
)
EPISODE = _EPISODE_SPEC.offsets

INFO_LAYOUT = InfoLayout(FLIP_STATE_SPEC, ROTOR_COUNT, ("out_of_bounds",), RewardTerms._fields)
_INFO = INFO_LAYOUT.offsets
_INFO_STATE = FLIP_STATE_SPEC.offsets
_VEHICLE_STATE_COLUMNS = (0, STATE_SPEC.size)
_OUTCOME_AND_TERM_COLUMNS = (EPISODE.is_out_of_bounds, _EPISODE_SPEC.size)  # in the order of `INFO_LAYOUT`

_OBSERVATION = STATE_FEEDBACK_SPEC.offsets
_OBSERVATION_SIZE = STATE_FEEDBACK_SPEC.size
_OBSERVATION_LIMITS = STATE_FEEDBACK_SPEC.high
NOISE_STD = make_row(
    STATE_FEEDBACK_SPEC, position_m=0.002, velocity_m_s=0.02, attitude_wxyz=0.005, body_rates_rad_s=0.02
)

_MAX_OVERSHOOT_RAD = 2.4  # beyond this, the vehicle has been inverted once too often
_MAX_RATE_RAD_S = 2 * GYRO_LIMIT_RAD_S
_BASE_MAX_DISTANCE_M = 2.0
_MAX_DISTANCE_M_PER_TURN = 2.0
_MAX_DISTANCE_M_PER_THROW = 6.0


@equation
def exceeds_bounds(
    goal: FlipGoal, max_distance_m: float, position_m: Vector3, remaining_rad: Real, peak_rate_rad_s: Real
) -> Condition:
    """Return whether the episode must terminate. `position_m` is relative to the setpoint."""
    return (
        (remaining_rad < -_MAX_OVERSHOOT_RAD)
        | (remaining_rad > goal.target_angle_rad + _MAX_OVERSHOOT_RAD)
        | (dot(position_m, position_m) > max_distance_m**2)
        | (peak_rate_rad_s > _MAX_RATE_RAD_S)
    )


@equation
def evaluate_control_period(
    goal: FlipGoal,
    max_distance_m: float,
    previous_statistics: EpisodeStatistics,
    state: RigidBodyState,
    peak_rate_rad_s: Real,
    smoothness: Real,
) -> tuple[EpisodeStatistics, RewardTerms, Condition]:
    """Return the results of `update_statistics`, `compute_reward_terms` and `exceeds_bounds` for a period."""
    statistics = update_statistics(goal, previous_statistics, state, peak_rate_rad_s)
    terms = compute_reward_terms(
        goal, previous_statistics.remaining_angle_rad, statistics, state, peak_rate_rad_s, smoothness
    )
    is_out_of_bounds = exceeds_bounds(
        goal, max_distance_m, state.position_m, statistics.remaining_angle_rad, peak_rate_rad_s
    )
    return statistics, terms, is_out_of_bounds


@inline
def write_rest_observation(observation: Floats) -> None:
    """Write the observation of a level vehicle at rest at the setpoint."""
    observation[:] = 0
    observation[_OBSERVATION.attitude_wxyz] = 1  # the identity quaternion


@inline
def load_statistics(episodes: Floats, block: int) -> EpisodeStatistics:
    """Return the episode statistics of a block of vehicles."""
    return EpisodeStatistics(
        remaining_angle_rad=load_column(episodes, block, EPISODE.remaining_angle_rad),
        start_x_m=load_column(episodes, block, EPISODE.start_x_m),
        start_y_m=load_column(episodes, block, EPISODE.start_y_m),
        min_height_m=load_column(episodes, block, EPISODE.min_height_m),
        max_height_m=load_column(episodes, block, EPISODE.max_height_m),
        max_squared_lateral_m2=load_column(episodes, block, EPISODE.max_squared_lateral_m2),
        technique_score=load_column(episodes, block, EPISODE.technique_score),
    )


@inline
def write_flip_info(
    quadrotors: QuadrotorBatch,
    goal: FlipGoal,
    episodes: Floats,
    info: Floats,
    rows: tuple[int, int],
    block_start: int,
    env_count: int,
) -> None:
    """Write a block's fields of `INFO_LAYOUT`. `rows` are the first rows of the outcome and of the state."""
    outcome_row, state_row = rows
    copy_block_columns(info, state_row, quadrotors.vehicles, _VEHICLE_STATE_COLUMNS, block_start, env_count)
    copy_block_columns(info, outcome_row, episodes, _OUTCOME_AND_TERM_COLUMNS, block_start, env_count)
    block = block_start // SIMD_WIDTH
    remaining_rad = goal.direction * load_column(episodes, block, EPISODE.remaining_angle_rad)
    store(info, (state_row + _INFO_STATE.remaining_angle_rad, block_start), remaining_rad, env_count)
    peak_rate_rad_s = load_column(episodes, block, EPISODE.peak_rate_rad_s)
    store(info, (state_row + _INFO_STATE.peak_rate_rad_s, block_start), peak_rate_rad_s, env_count)


class FlipSimulation(NamedTuple):
    """A `FlightSimulation` that computes rewards and bounds with the dynamics, on whole SIMD vectors."""

    quadrotors: QuadrotorBatch
    goal: FlipGoal
    start_distribution: StartDistribution
    max_steps: int
    max_distance_m: float
    noise_scale: float
    episodes: Floats
    """Blocks with the columns of `EPISODE`."""

    def step_dynamics(self, actions: Array, block_start: int, env_count: int) -> None:
        block = block_start // SIMD_WIDTH
        quadrotors = self.quadrotors
        state, peak_rate_rad_s = step_block(quadrotors, block, actions)
        smoothness = compute_smoothness_multiplier(
            load_commands(quadrotors.commands_rad_s, block, command_age=1),
            load_commands(quadrotors.commands_rad_s, block, command_age=0),
            quadrotors.nominal.max_speed_rad_s,
        )
        previous_statistics = load_statistics(self.episodes, block)
        statistics, terms, is_out_of_bounds = evaluate_control_period(
            self.goal, self.max_distance_m, previous_statistics, state, peak_rate_rad_s, smoothness
        )
        store_columns(self.episodes, block, EPISODE.remaining_angle_rad, statistics)
        store_column(self.episodes, block, EPISODE.peak_rate_rad_s, peak_rate_rad_s)
        store_column(self.episodes, block, EPISODE.reward, terms.progress + (terms.hover + terms.overspeed))
        store_columns(self.episodes, block, EPISODE.progress, terms)
        store_column(self.episodes, block, EPISODE.is_out_of_bounds, ops.where(is_out_of_bounds, 1.0, 0.0))

    def reset_episode(self, rng_states: Ints, index: int) -> None:
        state, remaining_rad = sample_initial_state(self.start_distribution, self.goal, rng_states, index)
        reset_quadrotor(self.quadrotors, rng_states, index, state)
        statistics = initialize_statistics(state.position_m, remaining_rad)
        set_values(self.episodes, index, EPISODE.remaining_angle_rad, statistics)
        set_value(self.episodes, index, EPISODE.peak_rate_rad_s, 0.0)

    def compute_transition(self, actions: Array, step_count: int, index: int) -> Transition:
        return Transition(
            reward=get_value(self.episodes, index, EPISODE.reward),
            terminated=get_value(self.episodes, index, EPISODE.is_out_of_bounds) > 0,
            timed_out=step_count >= self.max_steps,
        )

    def write_observation(self, rng_states: Ints, step_count: int, observation: Floats, index: int) -> None:
        # The columns before the remaining angle are the leading columns of the state.
        for column in range(_OBSERVATION.remaining_angle_rad):
            observation[column] = get_value(self.quadrotors.vehicles, index, column)
        remaining_rad = get_value(self.episodes, index, EPISODE.remaining_angle_rad)
        observation[_OBSERVATION.remaining_angle_rad] = self.goal.direction * remaining_rad
        if self.noise_scale:
            for column in range(_OBSERVATION_SIZE):
                noise_std = self.noise_scale * NOISE_STD[column]
                observation[column] += noise_std * sample_normal(rng_states, index)
        for column in range(_OBSERVATION_SIZE):
            limit = _OBSERVATION_LIMITS[column]
            observation[column] = ops.clip(observation[column], -limit, limit)

    def write_info(self, info: Floats, block_start: int, env_count: int) -> None:
        rows = (_INFO.out_of_bounds, _INFO.state)
        write_flip_info(self.quadrotors, self.goal, self.episodes, info, rows, block_start, env_count)

    def write_fallback_observation(self, observation: Floats) -> None:
        write_rest_observation(observation)


def create_flip_simulation(config: FlipConfig, env_count: int) -> FlipSimulation:
    """Allocate the simulation of `env_count` environments."""
    max_distance_m = (
        _BASE_MAX_DISTANCE_M
        + _MAX_DISTANCE_M_PER_TURN * config.turns
        + _MAX_DISTANCE_M_PER_THROW * config.throw
    )
    return FlipSimulation(
        quadrotors=create_quadrotors(config, env_count),
        goal=make_flip_goal(config),
        start_distribution=make_start_distribution(config),
        max_steps=config.max_steps,
        max_distance_m=max_distance_m,
        noise_scale=max(get_interval(config.sensor_noise)),
        episodes=allocate_blocks(env_count, _EPISODE_SPEC.size),
    )
