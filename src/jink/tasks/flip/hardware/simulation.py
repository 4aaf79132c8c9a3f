"""The compiled simulation of a whole flight: take-off, a moving setpoint, repeated flips and landing."""

import math
from typing import NamedTuple

from jink.backends import ops
from jink.backends.jit import inline, inline_source
from jink.backends.ops import Condition, Real
from jink.backends.random import sample_integer, sample_symmetric, sample_uniform
from jink.backends.simd import SIMD_WIDTH, store
from jink.core.array_spec import ArrayField, ArraySpec
from jink.core.arrays import Array, Floats, Ints
from jink.geometry.rotations import (
    Quaternion,
    Vector3,
    add_scaled,
    multiply_quaternions,
    scale_vector,
)
from jink.sensors.observation_specs import STATE_FEEDBACK_SPEC
from jink.tasks.autoreset import Transition
from jink.tasks.flight_env import compute_timing, copy_block_columns
from jink.tasks.flip.config import HARDWARE_STATE_SPEC, FlipConfig
from jink.tasks.flip.hardware.estimator import (
    ESTIMATOR,
    Estimator,
    advance_estimator,
    create_estimator,
    estimate_state,
    reset_estimator,
)
from jink.tasks.flip.hardware.rewards import (
    compute_flip_multiplier,
    compute_launch_reward,
    compute_tracking_reward,
)
from jink.tasks.flip.hardware.setpoint import (
    SETPOINT,
    SETPOINT_SPEC,
    Path,
    advance_setpoints,
    apply_ground_contact,
    has_ground,
    make_path,
    reset_setpoint,
    sample_path,
)
from jink.tasks.flip.imperfections import get_interval
from jink.tasks.flip.initial_state import StartDistribution, sample_initial_state
from jink.tasks.flip.rewards import (
    FlipGoal,
    RewardTerms,
    compute_overspeed_penalty,
    compute_progress_reward,
    compute_smoothness_multiplier,
    initialize_statistics,
    update_statistics,
)
from jink.tasks.flip.simulation import (
    EPISODE,
    create_flip_simulation,
    exceeds_bounds,
    load_statistics,
    write_flip_info,
    write_rest_observation,
)
from jink.tasks.info import InfoLayout
from jink.vehicles.quadrotor.batch import (
    VEHICLE,
    QuadrotorBatch,
    get_attitude,
    load_commands,
    load_state,
    reset_imperfect_quadrotor,
    set_rotor_speeds,
    step_imperfect_block,
    store_rigid_body_state,
)
from jink.vehicles.quadrotor.blocks import (
    allocate_blocks,
    get_value,
    get_vector3,
    load_column,
    set_value,
    set_values,
    store_column,
    store_columns,
)
from jink.vehicles.quadrotor.dynamics import RigidBodyState
from jink.vehicles.quadrotor.imperfections import ImperfectionIntervals, Imperfections, create_imperfections
from jink.vehicles.quadrotor.specs import ROTOR_COUNT

_COMMAND_SPEC = ArraySpec(
    ArrayField("flip_count"),
    ArrayField("steps_since_flip"),
    ArrayField("steps_to_flip"),
    ArrayField("interval_steps"),
    ArrayField("launch_term"),
)
"""The flips that have been commanded in the episode, the time of the next, and one term of the reward."""
COMMAND = _COMMAND_SPEC.offsets

INFO_LAYOUT = InfoLayout(
    HARDWARE_STATE_SPEC, ROTOR_COUNT, ("out_of_bounds",), (*RewardTerms._fields, "launch")
)
_INFO = INFO_LAYOUT.offsets
_SETPOINT_INFO_ROW = _INFO.state + HARDWARE_STATE_SPEC.offsets.setpoint_m
_SETPOINT_COLUMNS = (SETPOINT.position_m, SETPOINT.velocity_m_s)

_OBSERVATION = STATE_FEEDBACK_SPEC.offsets
_OBSERVATION_LIMITS = STATE_FEEDBACK_SPEC.high
_NEVER = 1e9  # a step count

# The maximum initial errors on a random path, which stand for steps of the setpoint.
_MAX_POSITION_STEP_M = 1.0
_MAX_HEADING_STEP_RAD = math.pi


class FlipSchedule(NamedTuple):
    """When flips are commanded, in steps."""

    flip_count: int
    first_step: int
    interval_steps: int
    max_advance_steps: int
    """A random number of steps up to this one is subtracted from `first_step` and from `interval_steps`."""
    visible_angle_steps: int
    """The time after a command from which the observed remaining angle is 0."""


@inline
def _sample_step(rng_states: Ints, index: int, limit: float) -> float:
    """Return a number from -`limit` to `limit` that is usually small."""
    return limit * sample_symmetric(rng_states, index, 1.0) ** 3


@inline
def _transform_to_path_start(
    state: RigidBodyState, path: Path, is_random: bool, rng_states: Ints, index: int
) -> RigidBodyState:
    """Turn a disturbed hover `state` into the initial state on `path`."""
    position_m, velocity_m_s, attitude, rates_rad_s, zero = state
    velocity_fraction = 1.0
    heading_rad = 0.0
    if is_random:
        velocity_fraction = 1 - abs(_sample_step(rng_states, index, 1.0))
        heading_rad = _sample_step(rng_states, index, _MAX_HEADING_STEP_RAD)
        step_m = Vector3(
            _sample_step(rng_states, index, _MAX_POSITION_STEP_M),
            _sample_step(rng_states, index, _MAX_POSITION_STEP_M),
            _sample_step(rng_states, index, _MAX_POSITION_STEP_M),
        )
        position_m = add_scaled(position_m, 0.0 if has_ground(path) else 1.0, step_m)
    heading = Quaternion(math.cos(heading_rad / 2), 0.0, 0.0, math.sin(heading_rad / 2))
    if has_ground(path):
        return RigidBodyState(Vector3(position_m.x, position_m.y, path.ground_z_m), zero, heading, zero, zero)
    velocity_m_s = add_scaled(velocity_m_s, velocity_fraction, path.initial_velocity_m_s)
    return RigidBodyState(
        position_m, velocity_m_s, multiply_quaternions(heading, attitude), rates_rad_s, zero
    )


@inline
def _subtract_setpoint(state: RigidBodyState, position_m: Vector3, velocity_m_s: Vector3) -> RigidBodyState:
    return RigidBodyState(
        add_scaled(state.position_m, -1.0, position_m),
        add_scaled(state.velocity_m_s, -1.0, velocity_m_s),
        state.attitude,
        state.body_rates_rad_s,
        state.rotation_rad,
    )


class HardwareSimulation(NamedTuple):
    """A `FlightSimulation` of imperfect quadrotors. The first five fields are as in `FlipSimulation`."""

    quadrotors: QuadrotorBatch
    goal: FlipGoal
    start_distribution: StartDistribution
    max_distance_m: float
    episodes: Floats
    max_steps: int
    imperfections: Imperfections
    estimator: Estimator
    schedule: FlipSchedule
    path: Path
    random_path_probability: float
    setpoints: Floats
    """Blocks with the columns of `SETPOINT`."""
    commands: Floats
    """Blocks with the columns of `COMMAND`."""

    def step_dynamics(self, actions: Array, block_start: int, env_count: int) -> None:
        block = block_start // SIMD_WIDTH
        quadrotors = self.quadrotors
        goal = self.goal
        previous_state = load_state(quadrotors.vehicles, block)
        state, peak_rate_rad_s = step_imperfect_block(quadrotors, self.imperfections, block, actions)
        ground_z_m = load_column(self.setpoints, block, SETPOINT.ground_z_m)
        state, is_crash = apply_ground_contact(state, ground_z_m)
        store_rigid_body_state(quadrotors.vehicles, block, state)
        has_flip = load_column(self.commands, block, COMMAND.flip_count) > 0
        advance_estimator(self.estimator, block, previous_state, state, has_flip)
        (x_m, y_m, z_m), velocity_m_s = advance_setpoints(self.setpoints, block, goal.dt_s)
        # A setpoint below the ground is reached by resting on the ground.
        error = _subtract_setpoint(
            state,
            Vector3(x_m, y_m, ops.maximum(z_m, ground_z_m)),
            scale_vector(ops.where(z_m < ground_z_m, 0.0, 1.0), velocity_m_s),
        )

        steps_since_flip = load_column(self.commands, block, COMMAND.steps_since_flip) + 1
        steps_to_flip = load_column(self.commands, block, COMMAND.steps_to_flip) - 1
        store_column(self.commands, block, COMMAND.steps_since_flip, steps_since_flip)
        store_column(self.commands, block, COMMAND.steps_to_flip, steps_to_flip)

        _update_reward(self, block, error, previous_state.velocity_m_s.z, peak_rate_rad_s, is_crash)

    def reset_episode(self, rng_states: Ints, index: int) -> None:
        schedule = self.schedule
        is_random = sample_uniform(rng_states, index) < self.random_path_probability
        path = sample_path(rng_states, index) if is_random else self.path
        has_flips = schedule.flip_count > 0 and not is_random
        max_speed_m_s, max_angle_rad, max_rate_rad_s, mid_flip_probability = self.start_distribution
        distribution = StartDistribution(
            max_speed_m_s, max_angle_rad, max_rate_rad_s, mid_flip_probability if has_flips else 0.0
        )
        state, remaining_rad = sample_initial_state(distribution, self.goal, rng_states, index)
        is_mid_flip = remaining_rad < self.goal.target_angle_rad
        state = _transform_to_path_start(state, path, is_random, rng_states, index)
        reset_imperfect_quadrotor(self.quadrotors, self.imperfections, rng_states, index, state)
        if has_ground(path):
            set_rotor_speeds(self.quadrotors, index, 0.0)
        reset_setpoint(self.setpoints, index, path)
        reset_estimator(self.estimator, rng_states, index)
        set_values(
            self.episodes, index, EPISODE.remaining_angle_rad, initialize_statistics(state.position_m, 0.0)
        )
        set_value(self.episodes, index, EPISODE.peak_rate_rad_s, 0.0)

        advance_count = schedule.max_advance_steps + 1
        first_step = schedule.first_step - sample_integer(rng_states, index, advance_count)
        interval_steps = schedule.interval_steps - sample_integer(rng_states, index, advance_count)
        set_value(self.commands, index, COMMAND.flip_count, 0.0)
        set_value(self.commands, index, COMMAND.steps_since_flip, _NEVER)
        set_value(self.commands, index, COMMAND.steps_to_flip, first_step if has_flips else _NEVER)
        set_value(self.commands, index, COMMAND.interval_steps, interval_steps)
        if has_flips and (is_mid_flip or first_step <= 0):
            _start_flip(self, index, remaining_rad)

    def compute_transition(self, actions: Array, step_count: int, index: int) -> Transition:
        if get_value(self.commands, index, COMMAND.steps_to_flip) <= 0:
            _start_flip(self, index, self.goal.target_angle_rad)
        return Transition(
            reward=get_value(self.episodes, index, EPISODE.reward),
            terminated=get_value(self.episodes, index, EPISODE.is_out_of_bounds) > 0,
            timed_out=step_count >= self.max_steps,
        )

    def write_observation(self, rng_states: Ints, step_count: int, observation: Floats, index: int) -> None:
        vehicles = self.quadrotors.vehicles
        goal = self.goal
        rates_rad_s = get_vector3(vehicles, index, VEHICLE.body_rates_rad_s)
        state = RigidBodyState(
            get_vector3(vehicles, index, VEHICLE.position_m),
            get_vector3(vehicles, index, VEHICLE.velocity_m_s),
            get_attitude(vehicles, index),
            rates_rad_s,
            rotation_rad=scale_vector(0.0, rates_rad_s),
        )
        error = _subtract_setpoint(
            state,
            get_vector3(self.setpoints, index, SETPOINT.position_m),
            get_vector3(self.setpoints, index, SETPOINT.velocity_m_s),
        )
        estimate = estimate_state(self.estimator, error, step_count * goal.dt_s, rng_states, index)
        _write_clipped_values(observation, _OBSERVATION.position_m, estimate.position_m)
        _write_clipped_values(observation, _OBSERVATION.velocity_m_s, estimate.velocity_m_s)
        _write_clipped_values(observation, _OBSERVATION.attitude_wxyz, estimate.attitude)
        _write_clipped_values(observation, _OBSERVATION.body_rates_rad_s, estimate.body_rates_rad_s)

        # The remaining angle is integrated from the gyro, so it accumulates the gyro's bias.
        steps_since_flip = get_value(self.commands, index, COMMAND.steps_since_flip)
        bias_rad_s = get_value(self.estimator.errors, index, ESTIMATOR.gyro_bias_rad_s + int(goal.is_pitch))
        remaining_rad = goal.direction * get_value(self.episodes, index, EPISODE.remaining_angle_rad)
        remaining_rad -= bias_rad_s * steps_since_flip * goal.dt_s
        is_visible = steps_since_flip < self.schedule.visible_angle_steps
        _write_clipped_values(
            observation, _OBSERVATION.remaining_angle_rad, (remaining_rad if is_visible else 0.0,)
        )

    def write_info(self, info: Floats, block_start: int, env_count: int) -> None:
        rows = (_INFO.out_of_bounds, _INFO.state)
        write_flip_info(self.quadrotors, self.goal, self.episodes, info, rows, block_start, env_count)
        copy_block_columns(
            info, _SETPOINT_INFO_ROW, self.setpoints, _SETPOINT_COLUMNS, block_start, env_count
        )
        launch = load_column(self.commands, block_start // SIMD_WIDTH, COMMAND.launch_term)
        store(info, (_INFO.launch, block_start), launch, env_count)

    def write_fallback_observation(self, observation: Floats) -> None:
        write_rest_observation(observation)


@inline_source
def _update_reward(
    simulation: HardwareSimulation,
    block: int,
    error: RigidBodyState,
    previous_climb_m_s: Real,
    peak_rate_rad_s: Real,
    is_crash: Condition,
) -> None:
    """Update a block's statistics, reward and termination with `error`, the state minus the setpoint."""
    goal = simulation.goal
    episodes = simulation.episodes
    quadrotors = simulation.quadrotors
    has_flip = load_column(simulation.commands, block, COMMAND.flip_count) > 0
    previous = load_statistics(episodes, block)
    statistics = update_statistics(goal, previous, error, peak_rate_rad_s)
    remaining_rad = ops.where(has_flip, statistics.remaining_angle_rad, 0.0)
    is_terminal = is_crash | exceeds_bounds(
        goal, simulation.max_distance_m, error.position_m, remaining_rad, peak_rate_rad_s
    )
    smoothness = compute_smoothness_multiplier(
        load_commands(quadrotors.commands_rad_s, block, command_age=1),
        load_commands(quadrotors.commands_rad_s, block, command_age=0),
        quadrotors.nominal.max_speed_rad_s,
    )
    multiplier = smoothness * smoothness * ops.where(has_flip, compute_flip_multiplier(goal, statistics), 1.0)
    terms = RewardTerms(
        progress=compute_progress_reward(goal, previous.remaining_angle_rad, remaining_rad),
        hover=goal.dt_s * multiplier * compute_tracking_reward(error),
        overspeed=0 - goal.dt_s * compute_overspeed_penalty(peak_rate_rad_s),
    )
    launch = compute_launch_reward(goal, remaining_rad, previous_climb_m_s, error.velocity_m_s.z)
    launch = ops.where(has_flip, launch, 0.0)
    store_columns(episodes, block, EPISODE.remaining_angle_rad, statistics)
    store_column(episodes, block, EPISODE.remaining_angle_rad, remaining_rad)
    store_column(episodes, block, EPISODE.peak_rate_rad_s, peak_rate_rad_s)
    store_column(episodes, block, EPISODE.is_out_of_bounds, ops.where(is_terminal, 1.0, 0.0))
    store_columns(episodes, block, EPISODE.progress, terms)
    store_column(simulation.commands, block, COMMAND.launch_term, launch)
    store_column(episodes, block, EPISODE.reward, terms.progress + terms.hover + terms.overspeed + launch)


@inline
def _start_flip(simulation: HardwareSimulation, index: int, remaining_rad: float) -> None:
    """Command a flip, or what remains of one, and restart the statistics on which its reward depends."""
    commands = simulation.commands
    position_m = get_vector3(simulation.quadrotors.vehicles, index, VEHICLE.position_m)
    statistics = initialize_statistics(scale_vector(1.0, position_m), remaining_rad)  # all in float64
    set_values(simulation.episodes, index, EPISODE.remaining_angle_rad, statistics)
    flip_count = get_value(commands, index, COMMAND.flip_count) + 1
    is_last = flip_count >= simulation.schedule.flip_count
    interval_steps = _NEVER if is_last else get_value(commands, index, COMMAND.interval_steps)
    set_value(commands, index, COMMAND.flip_count, flip_count)
    set_value(commands, index, COMMAND.steps_since_flip, 0.0)
    set_value(commands, index, COMMAND.steps_to_flip, interval_steps)
    set_value(simulation.estimator.errors, index, ESTIMATOR.time_since_loss_s, 0.0)


@inline
def _write_clipped_values(observation: Floats, first_column: int, values: tuple[float, ...]) -> None:
    """Write `values` to consecutive columns of `observation`, clipped to the observation space."""
    for offset in range(len(values)):
        limit = _OBSERVATION_LIMITS[first_column + offset]
        observation[first_column + offset] = ops.clip(values[offset], -limit, limit)


def create_hardware_simulation(config: FlipConfig, env_count: int) -> HardwareSimulation:
    """Allocate the simulation of `env_count` environments."""
    flip = create_flip_simulation(config, env_count)
    intervals = ImperfectionIntervals._make(
        get_interval(getattr(config, name)) for name in ImperfectionIntervals._fields
    )
    min_latency_substeps = round(min(get_interval(config.latency_s)) / compute_timing(config).substep_s)
    flip_steps = config.flip_steps
    return HardwareSimulation(
        quadrotors=flip.quadrotors,
        goal=flip.goal,
        start_distribution=flip.start_distribution,
        max_distance_m=flip.max_distance_m,
        episodes=flip.episodes,
        max_steps=config.max_steps,
        imperfections=create_imperfections(intervals, min_latency_substeps, env_count),
        estimator=create_estimator(config, env_count),
        schedule=FlipSchedule(
            flip_count=len(flip_steps),
            first_step=flip_steps.start,
            interval_steps=flip_steps.step,
            max_advance_steps=round(config.flip_jitter_s / config.dt_s),
            visible_angle_steps=config.visible_angle_steps,
        ),
        path=make_path(config),
        random_path_probability=config.random_paths,
        setpoints=allocate_blocks(env_count, SETPOINT_SPEC.size),
        commands=allocate_blocks(env_count, _COMMAND_SPEC.size),
    )
