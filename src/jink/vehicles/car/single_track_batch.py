"""The state of many single-track cars, their domain randomization, and one control period of their motion."""

import math
from typing import NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.random import sample_symmetric, sample_uniform
from jink.core.array_spec import ArrayField, ArraySpec
from jink.core.arrays import Floats, Ints
from jink.vehicles.actuators import apply_rate_limited_lag, compute_command_age
from jink.vehicles.car.batch import (
    CAR_STATE_SPEC,
    HISTORY_LENGTH,
    ActuatorParameters,
    Pose,
    create_car_batch,
    get_heading,
    push_command,
    reset_car,
    store_pose,
    store_sweep_pose,
)
from jink.vehicles.car.config import SUBSTEP_COUNT, Car
from jink.vehicles.car.footprint import Footprint
from jink.vehicles.car.integrator import rotate_heading
from jink.vehicles.car.models.single_track import (
    MAX_PHYSICS_STEP_S,
    Motion,
    SingleTrackConfig,
    SingleTrackModel,
    compute_drive_acceleration,
    compute_kinematic_motion,
    compute_stable_speed,
    has_tire_slip,
    limit_traction,
    step_bang_bang_servo,
    step_dynamic_motion,
)
from jink.vehicles.car.specs import DYNAMICS_SPEC

SINGLE_TRACK_STATE_SPEC = (
    CAR_STATE_SPEC
    + DYNAMICS_SPEC
    + ArraySpec(
        # The randomized parameters of the episode.
        ArrayField("friction"),
        ArrayField("front_stiffness"),
        ArrayField("rear_stiffness"),
        ArrayField("mass_gain"),
        ArrayField("steering_stop_rad", "rad"),
        ArrayField("speed_latency_substeps"),
        ArrayField("is_saturating"),
        ArrayField("drive_priority"),
        ArrayField("is_bang_bang"),
    )
)
SINGLE_TRACK = SINGLE_TRACK_STATE_SPEC.offsets

_AXLE_VARIATION_FRACTION = 0.3  # of the stiffness variation; the remainder is common to both axles
_STEP_COUNT_TOLERANCE = 1e-9


class Randomization(NamedTuple):
    """The distribution of an episode's parameters. Variations include the randomization scale."""

    friction: float
    stiffness: float
    mass: float
    steering: float
    latency_s: float
    saturating_probability: float
    has_random_drive_priority: bool
    bang_bang_probability: float


class SingleTrackBatch(NamedTuple):
    """Single-track cars. It implements `Cars`, and has every field of `CarBatch`."""

    model: SingleTrackModel
    actuators: ActuatorParameters
    footprint: Footprint
    substep_s: float
    randomization_scale: float
    states: Floats
    """[car_count, SINGLE_TRACK_STATE_SPEC.size]."""
    sweeps: Floats
    substep_count: int
    steering_stop_rad: float
    speed_latency_s: float
    randomization: Randomization

    def reset_state(self, pose: Floats | Pose, rng_states: Ints, index: int) -> None:
        reset_car(self, pose, rng_states, index)
        _sample_parameters(self, rng_states, index)

    def step_state(self, commanded_speed_m_s: float, commanded_turn: float, index: int) -> None:
        push_command(self.actuators, self.states[index], commanded_speed_m_s, commanded_turn)
        _integrate_period(self, index)

    def select_cars(self, indices: Ints) -> SingleTrackBatch:
        """Return a copy that has only the cars at `indices`."""
        return self._replace(states=self.states[indices], sweeps=self.sweeps[indices])


def create_single_track_batch(car: Car, car_count: int, randomization_scale: float) -> SingleTrackBatch:
    """Allocate `car_count` single-track cars, each of which needs `reset_state` before its state is valid."""
    config = car.dynamics
    assert isinstance(config, SingleTrackConfig)
    substep_count = math.ceil(car.dt_s / MAX_PHYSICS_STEP_S - _STEP_COUNT_TOLERANCE)
    saturating_probabilities = {"linear": 0.0, "saturating": 1.0, "mixed": config.saturating_share}
    bang_bang_probabilities = {"proportional": 0.0, "bang-bang": 1.0, "mixed": config.bang_bang_share}
    common_fields = create_car_batch(car, car_count, randomization_scale)._replace(
        substep_s=car.dt_s / substep_count, states=np.zeros((car_count, SINGLE_TRACK_STATE_SPEC.size))
    )
    return SingleTrackBatch(
        **common_fields._asdict(),
        substep_count=substep_count,
        steering_stop_rad=min(config.steering_rad, config.steering_stop_rad or math.inf),
        speed_latency_s=config.speed_latency_s,
        randomization=Randomization(
            friction=randomization_scale * config.friction_variation,
            stiffness=randomization_scale * config.stiffness_variation,
            mass=randomization_scale * config.mass_variation,
            steering=randomization_scale * config.steering_variation,
            latency_s=randomization_scale * config.latency_variation_s,
            saturating_probability=saturating_probabilities[config.tires],
            has_random_drive_priority=config.tires == "mixed",
            bang_bang_probability=bang_bang_probabilities[config.servo],
        ),
    )


@inline
def set_rolling_speed(cars: SingleTrackBatch, speed_m_s: float, index: int) -> None:
    """Give a car that has just been reset a forward speed, and a command history that holds that speed."""
    state = cars.states[index]
    state[SINGLE_TRACK.speed_m_s] = speed_m_s
    for command_age in range(HISTORY_LENGTH):
        state[SINGLE_TRACK.speed_commands_m_s + command_age] = speed_m_s


@inline
def _sample_parameters(cars: SingleTrackBatch, rng_states: Ints, index: int) -> None:
    state = cars.states[index]
    model = cars.model
    randomization = cars.randomization
    axle_variation = _AXLE_VARIATION_FRACTION * randomization.stiffness
    stiffness_gain = 1 + sample_symmetric(rng_states, index, randomization.stiffness - axle_variation)
    front_gain = stiffness_gain + sample_symmetric(rng_states, index, axle_variation)
    rear_gain = stiffness_gain + sample_symmetric(rng_states, index, axle_variation)
    state[SINGLE_TRACK.front_stiffness] = model.front_stiffness * front_gain
    state[SINGLE_TRACK.rear_stiffness] = model.rear_stiffness * rear_gain
    state[SINGLE_TRACK.friction] = model.friction * (
        1 + sample_symmetric(rng_states, index, randomization.friction)
    )
    state[SINGLE_TRACK.mass_gain] = 1 + sample_symmetric(rng_states, index, randomization.mass)
    steering_gain = 1 - randomization.steering * sample_uniform(rng_states, index)
    state[SINGLE_TRACK.steering_stop_rad] = cars.steering_stop_rad * steering_gain

    extra_latency_s = randomization.latency_s * sample_uniform(rng_states, index)
    max_substeps = (HISTORY_LENGTH - 1) * cars.substep_count
    steering_substeps = state[SINGLE_TRACK.latency_substeps] + round(extra_latency_s / cars.substep_s)
    speed_substeps = round((cars.speed_latency_s + extra_latency_s) / cars.substep_s)
    state[SINGLE_TRACK.latency_substeps] = min(steering_substeps, max_substeps)
    state[SINGLE_TRACK.speed_latency_substeps] = min(speed_substeps, max_substeps)

    state[SINGLE_TRACK.is_saturating] = (
        sample_uniform(rng_states, index) < randomization.saturating_probability
    )
    state[SINGLE_TRACK.is_bang_bang] = sample_uniform(rng_states, index) < randomization.bang_bang_probability
    random_priority = float(round(sample_uniform(rng_states, index)))
    state[SINGLE_TRACK.drive_priority] = (
        random_priority if randomization.has_random_drive_priority else model.drive_priority
    )


@inline
def _load_episode_model(nominal: SingleTrackModel, state: Floats) -> SingleTrackModel:
    return SingleTrackModel(
        nominal.front_axle_m,
        nominal.rear_axle_m,
        nominal.mass_height_m,
        nominal.mass_per_inertia * state[SINGLE_TRACK.mass_gain],
        state[SINGLE_TRACK.friction],
        state[SINGLE_TRACK.front_stiffness],
        state[SINGLE_TRACK.rear_stiffness],
        state[SINGLE_TRACK.is_saturating] > 0,
        state[SINGLE_TRACK.drive_priority],
        nominal.switch_speed_m_s,
        nominal.drive_gain_per_s,
        nominal.brake_gain_per_s,
    )


@inline
def _step_servo(cars: SingleTrackBatch, state: Floats, steering_rad: float, substep: int) -> float:
    """Return the steering angle after a substep."""
    command_age = compute_command_age(int(state[SINGLE_TRACK.latency_substeps]), substep, cars.substep_count)
    stop_rad = state[SINGLE_TRACK.steering_stop_rad]
    target_rad = ops.clip(state[SINGLE_TRACK.turn_commands + command_age], -stop_rad, stop_rad)
    step_rad = cars.actuators.turn_change_limit_per_s * cars.substep_s
    if state[SINGLE_TRACK.is_bang_bang]:
        return step_bang_bang_servo(steering_rad, target_rad, step_rad)
    return apply_rate_limited_lag(steering_rad, target_rad, state[SINGLE_TRACK.lag_decay], step_rad)


@inline
def _integrate_period(cars: SingleTrackBatch, index: int) -> None:
    """Take the Euler steps of one control period, in which every derivative uses the earlier state."""
    state = cars.states[index]
    dt_s = cars.substep_s
    model = _load_episode_model(cars.model, state)
    stable_speed_m_s = compute_stable_speed(model, dt_s)
    inverse_mass_gain = 1 / state[SINGLE_TRACK.mass_gain] if state[SINGLE_TRACK.mass_gain] else 1.0
    speed_latency_substeps = int(state[SINGLE_TRACK.speed_latency_substeps])
    motion = Motion(
        state[SINGLE_TRACK.speed_m_s], state[SINGLE_TRACK.slip_angle_rad], state[SINGLE_TRACK.yaw_rate_rad_s]
    )
    steering_rad = state[SINGLE_TRACK.turn]
    cos, sin = get_heading(state)
    x_m = 0.0
    y_m = 0.0
    lateral_sum_m_s2 = 0.0
    lane = 0
    for substep in range(cars.substep_count):
        command_age = compute_command_age(speed_latency_substeps, substep, cars.substep_count)
        target_m_s = state[SINGLE_TRACK.speed_commands_m_s + command_age]
        drive_m_s2 = compute_drive_acceleration(
            model, motion.speed_m_s, target_m_s, cars.actuators.acceleration_m_s2
        )
        acceleration_m_s2 = limit_traction(model, drive_m_s2 * inverse_mass_gain)
        next_steering_rad = _step_servo(cars, state, steering_rad, substep)
        if has_tire_slip(motion.speed_m_s, target_m_s, stable_speed_m_s):
            next_motion, lateral_m_s2 = step_dynamic_motion(
                model, motion, steering_rad, acceleration_m_s2, dt_s
            )
        else:
            motion = compute_kinematic_motion(model, motion.speed_m_s, steering_rad)
            next_speed_m_s = motion.speed_m_s + dt_s * acceleration_m_s2
            next_motion = compute_kinematic_motion(model, next_speed_m_s, next_steering_rad)
            lateral_m_s2 = motion.speed_m_s * motion.yaw_rate_rad_s

        course_cos, course_sin = rotate_heading(cos, sin, motion.slip_angle_rad)
        x_m += dt_s * motion.speed_m_s * course_cos
        y_m += dt_s * motion.speed_m_s * course_sin
        cos, sin = rotate_heading(cos, sin, dt_s * motion.yaw_rate_rad_s)
        motion = next_motion
        steering_rad = next_steering_rad
        lateral_sum_m_s2 += lateral_m_s2
        # A sweep has `SUBSTEP_COUNT` lanes, each of which takes the first pose at or after its time.
        while (lane + 1) * cars.substep_count <= (substep + 1) * SUBSTEP_COUNT:
            store_sweep_pose(cars.sweeps[index], lane, cars.footprint, (x_m, y_m, cos, sin))
            lane += 1

    store_pose(state, (x_m, y_m, cos, sin), steering_rad)
    speed_change_m_s = motion.speed_m_s - state[SINGLE_TRACK.speed_m_s]
    state[SINGLE_TRACK.longitudinal_m_s2] = speed_change_m_s / (dt_s * cars.substep_count)
    state[SINGLE_TRACK.lateral_m_s2] = lateral_sum_m_s2 / cars.substep_count
    state[SINGLE_TRACK.speed_m_s] = motion.speed_m_s
    state[SINGLE_TRACK.slip_angle_rad] = motion.slip_angle_rad
    state[SINGLE_TRACK.yaw_rate_rad_s] = motion.yaw_rate_rad_s
    state[SINGLE_TRACK.lateral_speed_m_s] = rotate_heading(motion.speed_m_s, 0.0, motion.slip_angle_rad)[1]
