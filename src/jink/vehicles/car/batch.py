"""The state of many real cars, and one control period of their motion under any dynamics model."""

from typing import NamedTuple, Protocol

import numpy as np

from jink.backends import ops
from jink.backends.jit import compile_methods, inline
from jink.backends.random import sample_symmetric
from jink.backends.simd import SIMD_WIDTH
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats, Ints
from jink.vehicles.actuators import apply_rate_limited_lag, compute_command_age, compute_lag_decay
from jink.vehicles.car.config import MAX_LATENCY_PERIODS, SUBSTEP_COUNT, Car
from jink.vehicles.car.footprint import SWEEP, SWEEP_SPEC, Footprint, make_footprint
from jink.vehicles.car.integrator import average_twists, integrate_twist
from jink.vehicles.car.models.model import DynamicsModel, Twist
from jink.vehicles.car.skid import Tires, apply_tire_friction
from jink.vehicles.car.specs import MOTION_SPEC, POSE_SPEC

compile_methods(DynamicsModel)

# The half-widths of the uniform domain randomization at a scale of 1, relative to the nominal value.
_LATENCY_VARIATION = 0.5
_LAG_VARIATION = 0.4
_SPEED_GAIN_VARIATION = 0.05
_TURN_GAIN_VARIATION = 0.1
_STEERING_OFFSET_VARIATION = 0.04  # of the maximum steering angle

HISTORY_LENGTH = 2 * MAX_LATENCY_PERIODS + 1  # randomization at a scale of 2 may double the latency

CAR_STATE_SPEC = MOTION_SPEC + ArraySpec(
    ArrayField("lateral_speed_m_s", "m/s"),
    # The changes in the latest control period.
    make_vector_field("displacement_m", "m", "xy"),
    ArrayField("turn_change"),
    # The randomized parameters of the episode.
    ArrayField("latency_substeps"),
    ArrayField("lag_decay"),
    ArrayField("speed_gain"),
    ArrayField("turn_gain"),
    ArrayField("turn_offset"),
    # The fractions of the wheels' speed and yaw rate that are lost, in the latest period and in the next.
    make_vector_field("slips", "", ("speed", "yaw_rate")),
    make_vector_field("next_slips", "", ("speed", "yaw_rate")),
    # The fields of `Tires`, or zeros in an episode without skidding.
    make_vector_field("tires", "", Tires._fields),
    # By how much the wheels' speed and yaw rate, after slip, exceed those of a skidding body.
    make_vector_field("skids", "", ("speed", "yaw_rate")),
    # The actuators' targets, newest first.
    make_vector_field("speed_commands_m_s", "m/s", HISTORY_LENGTH),
    make_vector_field("turn_commands", "", HISTORY_LENGTH),
)
CAR = CAR_STATE_SPEC.offsets
_POSE_SIZE = POSE_SPEC.size


class ActuatorParameters(NamedTuple):
    """The nominal limits and delays of the speed and turn actuators."""

    min_speed_m_s: float
    max_speed_m_s: float
    turn_limit: float
    acceleration_m_s2: float
    turn_change_limit_per_s: float
    latency_s: float
    lag_s: float
    has_steering: bool


type Pose = tuple[float, float, float, float]
"""The fields of `POSE_SPEC`."""


class Cars(Protocol):
    """Cars with the same nominal parameters. The first columns of their `states` are `CAR_STATE_SPEC`."""

    @property
    def actuators(self) -> ActuatorParameters: ...
    @property
    def substep_s(self) -> float: ...
    @property
    def randomization_scale(self) -> float: ...
    @property
    def states(self) -> Floats: ...

    def reset_state(self, pose: Floats | Pose, rng_states: Ints, index: int) -> None:
        """Put car `index` at rest at `pose`, and sample its randomized parameters."""

    def step_state(self, commanded_speed_m_s: float, commanded_turn: float, index: int) -> None:
        """Advance car `index` by one control period, and record its sweep."""


compile_methods(Cars)


class CarBatch(NamedTuple):
    """Cars of a `DynamicsModel`, with one row of each array for each car. It implements `Cars`."""

    model: DynamicsModel
    actuators: ActuatorParameters
    footprint: Footprint
    substep_s: float
    randomization_scale: float
    states: Floats
    """[car_count, CAR_STATE_SPEC.size]."""
    sweeps: Floats
    """[car_count, SWEEP_SPEC.size, SIMD_WIDTH]: the body's poses during the latest control period."""

    def reset_state(self, pose: Floats | Pose, rng_states: Ints, index: int) -> None:
        reset_car(self, pose, rng_states, index)

    def step_state(self, commanded_speed_m_s: float, commanded_turn: float, index: int) -> None:
        step_car(self, commanded_speed_m_s, commanded_turn, index)

    def select_cars(self, indices: Ints) -> CarBatch:
        """Return a copy that has only the cars at `indices`."""
        return self._replace(states=self.states[indices], sweeps=self.sweeps[indices])


def create_car_batch(car: Car, car_count: int, randomization_scale: float) -> CarBatch:
    """Allocate `car_count` cars, each of which needs `reset_car` before its state is valid."""
    actuators = ActuatorParameters(
        min_speed_m_s=-car.max_reverse_speed_m_s,
        max_speed_m_s=car.speed_m_s,
        turn_limit=car.turn_limit,
        acceleration_m_s2=car.acceleration_m_s2,
        turn_change_limit_per_s=car.turn_change_limit_per_s,
        latency_s=car.latency_s,
        lag_s=car.lag_s,
        has_steering=not car.can_turn_in_place,
    )
    return CarBatch(
        model=car.dynamics.create_model(),
        actuators=actuators,
        footprint=make_footprint(car),
        substep_s=car.dt_s / SUBSTEP_COUNT,
        randomization_scale=randomization_scale,
        states=np.zeros((car_count, CAR_STATE_SPEC.size)),
        sweeps=np.zeros((car_count, SWEEP_SPEC.size, SIMD_WIDTH), np.float32),
    )


@inline
def get_position(state: Floats) -> tuple[float, float]:
    """Return x and y of the reference axle in meters, from one car's state."""
    return state[CAR.position_m], state[CAR.position_m + 1]


@inline
def get_heading(state: Floats) -> tuple[float, float]:
    """Return the cosine and sine of the heading, from one car's state."""
    return state[CAR.heading], state[CAR.heading + 1]


@inline
def get_displacement(state: Floats) -> tuple[float, float]:
    """Return the change of `get_position` in the latest control period."""
    return state[CAR.displacement_m], state[CAR.displacement_m + 1]


@inline
def reset_car(cars: Cars, pose: Floats | Pose, rng_states: Ints, index: int) -> None:
    """Put car `index` at rest at `pose` [POSE_SPEC.size], and sample its randomized parameters."""
    state = cars.states[index]
    state[:] = 0
    for column in range(_POSE_SIZE):
        state[column] = pose[column]

    actuators = cars.actuators
    scale = cars.randomization_scale
    latency_s = actuators.latency_s * (1 + sample_symmetric(rng_states, index, _LATENCY_VARIATION * scale))
    lag_s = actuators.lag_s * (1 + sample_symmetric(rng_states, index, _LAG_VARIATION * scale))
    state[CAR.latency_substeps] = round(latency_s / cars.substep_s)
    state[CAR.lag_decay] = compute_lag_decay(cars.substep_s, lag_s)
    state[CAR.speed_gain] = 1 + sample_symmetric(rng_states, index, _SPEED_GAIN_VARIATION * scale)
    state[CAR.turn_gain] = 1 + sample_symmetric(rng_states, index, _TURN_GAIN_VARIATION * scale)
    relative_offset = sample_symmetric(rng_states, index, _STEERING_OFFSET_VARIATION * scale)
    state[CAR.turn_offset] = relative_offset * actuators.turn_limit if actuators.has_steering else 0.0


@inline
def step_car(cars: CarBatch, commanded_speed_m_s: float, commanded_turn: float, index: int) -> None:
    """Advance car `index` by one control period, and record its sweep."""
    state = cars.states[index]
    sweep = cars.sweeps[index]
    push_command(cars.actuators, state, commanded_speed_m_s, commanded_turn)

    latency_substeps = int(state[CAR.latency_substeps])
    decay = state[CAR.lag_decay]
    max_speed_change_m_s = cars.actuators.acceleration_m_s2 * cars.substep_s
    max_turn_change = cars.actuators.turn_change_limit_per_s * cars.substep_s
    tires = Tires(state[CAR.tires], state[CAR.tires + 1], state[CAR.tires + 2])
    body = Twist(state[CAR.speed_m_s], state[CAR.lateral_speed_m_s], state[CAR.yaw_rate_rad_s])
    twist = Twist(
        body.forward_m_s + state[CAR.skids], body.left_m_s, body.yaw_rate_rad_s + state[CAR.skids + 1]
    )
    twist = _scale_twist(twist, 1 / (1 - state[CAR.slips]), 1 / (1 - state[CAR.slips + 1]))  # of the wheels
    state[CAR.slips] = state[CAR.next_slips]
    state[CAR.slips + 1] = state[CAR.next_slips + 1]
    speed_traction = 1 - state[CAR.slips]
    yaw_traction = 1 - state[CAR.slips + 1]
    turn = state[CAR.turn]
    cos, sin = get_heading(state)
    x_m = 0.0
    y_m = 0.0
    for substep in range(SUBSTEP_COUNT):
        command_age = compute_command_age(latency_substeps, substep, SUBSTEP_COUNT)
        target_speed_m_s = state[CAR.speed_commands_m_s + command_age]
        speed_m_s = apply_rate_limited_lag(twist.forward_m_s, target_speed_m_s, decay, max_speed_change_m_s)
        turn = apply_rate_limited_lag(turn, state[CAR.turn_commands + command_age], decay, max_turn_change)

        previous_twist = twist
        twist = cars.model.compute_twist(previous_twist, speed_m_s, turn, cars.substep_s)
        mean_twist = _scale_twist(average_twists(previous_twist, twist), speed_traction, yaw_traction)
        if tires.max_acceleration_m_s2:
            previous_body = body
            body = apply_tire_friction(tires, previous_body, mean_twist, cars.substep_s)
            mean_twist = average_twists(previous_body, body)
        dx_m, dy_m, cos, sin = integrate_twist(cos, sin, mean_twist, cars.substep_s)
        x_m += dx_m
        y_m += dy_m
        store_sweep_pose(sweep, substep, cars.footprint, (x_m, y_m, cos, sin))

    store_pose(state, (x_m, y_m, cos, sin), turn)
    twist = _scale_twist(twist, speed_traction, yaw_traction)
    if not tires.max_acceleration_m_s2:
        body = twist
    state[CAR.speed_m_s], state[CAR.lateral_speed_m_s], state[CAR.yaw_rate_rad_s] = body
    state[CAR.skids] = twist.forward_m_s - body.forward_m_s
    state[CAR.skids + 1] = twist.yaw_rate_rad_s - body.yaw_rate_rad_s


@inline
def store_sweep_pose(sweep: Floats, lane: int, footprint: Footprint, pose: Pose) -> None:
    """Write the pose of the body to one lane. The position of `pose` is relative to the period's start."""
    x_m, y_m, cos, sin = pose
    sweep[SWEEP.x_m, lane] = x_m + footprint.center_offset_m * cos
    sweep[SWEEP.y_m, lane] = y_m + footprint.center_offset_m * sin
    sweep[SWEEP.cos, lane] = cos
    sweep[SWEEP.sin, lane] = sin


@inline
def store_pose(state: Floats, pose: Pose, turn: float) -> None:
    """Write the pose and the turn at the end of a period. The position of `pose` is relative to its start."""
    x_m, y_m, cos, sin = pose
    heading_norm = ops.sqrt(cos * cos + sin * sin)
    state[CAR.position_m] += x_m
    state[CAR.position_m + 1] += y_m
    state[CAR.heading] = cos / heading_norm
    state[CAR.heading + 1] = sin / heading_norm
    state[CAR.displacement_m] = x_m
    state[CAR.displacement_m + 1] = y_m
    state[CAR.turn_change] = turn - state[CAR.turn]
    state[CAR.turn] = turn


@inline
def _scale_twist(twist: Twist, speed_scale: float, yaw_scale: float) -> Twist:
    return Twist(speed_scale * twist.forward_m_s, twist.left_m_s, yaw_scale * twist.yaw_rate_rad_s)


@inline
def push_command(actuators: ActuatorParameters, state: Floats, speed_m_s: float, turn: float) -> None:
    """Clip a command, apply the episode's gains and offset, and insert it at the front of the history."""
    for command_age in range(HISTORY_LENGTH - 1, 0, -1):
        state[CAR.speed_commands_m_s + command_age] = state[CAR.speed_commands_m_s + command_age - 1]
        state[CAR.turn_commands + command_age] = state[CAR.turn_commands + command_age - 1]
    clipped_speed_m_s = ops.clip(speed_m_s, actuators.min_speed_m_s, actuators.max_speed_m_s)
    clipped_turn = ops.clip(turn, -actuators.turn_limit, actuators.turn_limit)
    state[CAR.speed_commands_m_s] = state[CAR.speed_gain] * clipped_speed_m_s
    state[CAR.turn_commands] = state[CAR.turn_gain] * clipped_turn + state[CAR.turn_offset]
