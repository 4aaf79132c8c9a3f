"""The real cars of `roam` and `navigate`, as a function from a state and an action to the next state."""

import math
from typing import Any

import numpy as np

from jink.backends.jit import kernel
from jink.core.arrays import Floats, Ints
from jink.tasks.components.rows import convert_rows
from jink.vehicles.car.batch import (
    CAR,
    CAR_STATE_SPEC,
    HISTORY_LENGTH,
)
from jink.vehicles.car.config import SUBSTEP_COUNT, Car, find_car
from jink.vehicles.car.factory import AnyCarBatch, create_cars
from jink.vehicles.car.models.single_track import SingleTrackConfig
from jink.vehicles.car.single_track_batch import SINGLE_TRACK, SINGLE_TRACK_STATE_SPEC
from jink.vehicles.car.specs import ACTION_SPEC, MOTION_SPEC, POSE_SPEC, make_action_spec

_MOTION_SPEC = CAR_STATE_SPEC.select_fields(*MOTION_SPEC.fields, "lateral_speed_m_s")
_ACTION = ACTION_SPEC.offsets


class CarDynamics:
    """The motion of an Ackermann or differential-drive car, with its actuators' limits, lag and latency."""

    vehicle: Car
    """The car's settings, such as `speed_m_s`, `turn_limit` and `bounding_radius_m`."""
    dt_s: float
    """The duration of a step: the car's control period."""
    action_limits: dict[str, float]
    """The name and the maximum of each action, as `PlainTask.actions` takes them."""
    state_names: tuple[str, ...]
    """The rows of a state: the reference axle's pose and velocity, and the commands that latency delays."""

    def __init__(self, vehicle: Any = "f1tenth", **settings: Any) -> None:
        """Define the vehicle.

        Args:
            vehicle: A preset, the path of a TOML file, or a dictionary with the keys of such a file.
            settings: Overrides of the car's settings, such as `speed_m_s=3` or `latency_s=0`.

        Raises:
            JinkError: If `vehicle` or one of `settings` is invalid.
        """
        self.vehicle = car = find_car(vehicle, settings)
        self.dt_s = car.dt_s
        action_spec = make_action_spec(car)
        self.action_limits = dict(zip(action_spec.column_names, action_spec.high.tolist(), strict=True))

        latency_substeps = round(car.latency_s / (car.dt_s / SUBSTEP_COUNT))
        model_columns = []
        if isinstance(car.dynamics, SingleTrackConfig):
            latency_s = max(car.latency_s, car.dynamics.speed_latency_s)
            latency_substeps = math.ceil(min(latency_s / car.dt_s, HISTORY_LENGTH - 1) * SUBSTEP_COUNT)
            model_columns = [SINGLE_TRACK.slip_angle_rad]
        command_ages = range(math.ceil(latency_substeps / SUBSTEP_COUNT))
        columns = [
            *(CAR_STATE_SPEC.column_names.index(name) for name in _MOTION_SPEC.column_names),
            *model_columns,
            *(CAR.speed_commands_m_s + age for age in command_ages),
            *(CAR.turn_commands + age for age in command_ages),
        ]
        self._columns = np.array(columns)
        self.state_names = tuple(SINGLE_TRACK_STATE_SPEC.column_names[column] for column in columns)

    def create_state(self, position_m: Any, yaw_rad: Any = 0.0) -> Floats:
        """Return the state [len(state_names), robots] of cars at rest.

        Args:
            position_m: x and y of the reference axle. Each is an array [robots] or a number.
            yaw_rad: The heading, counter-clockwise from world x: an array [robots] or a number.

        Raises:
            JinkError: If an argument has another shape.
        """
        pose = convert_rows(
            "position_m and the heading", (*position_m, np.cos(yaw_rad), np.sin(yaw_rad)), POSE_SPEC.size
        )
        state = np.zeros((len(self.state_names), pose.shape[1]))
        state[: POSE_SPEC.size] = pose
        return state

    def step(self, state: Any, actions: Any) -> Floats:
        """Advance every car by `dt_s`.

        Args:
            state: [len(state_names), robots]. It is not modified.
            actions: [2, robots]: the commanded speed in m/s, and the steering angle in rad or, for a
                differential-drive car, the yaw rate in rad/s. Both are clipped to the car's limits.

        Returns:
            The next state.

        Raises:
            JinkError: If an argument has another shape.
        """
        rows = convert_rows("state", state, len(self.state_names))
        actions = convert_rows("actions", actions, ACTION_SPEC.size, rows.shape[1])
        work_car = create_cars(self.vehicle, car_count=1, randomization_scale=0.0)
        _step_rows(work_car, np.zeros(POSE_SPEC.size), np.zeros(1, np.uint64), self._columns, rows, actions)
        return rows

    def unpack_state(self, state: Any) -> dict[str, Floats]:
        """Return copies of the fields of `state`.

        `position_m` and `heading` (its cosine and sine) are [2, robots]. `speed_m_s`, `lateral_speed_m_s`,
        `yaw_rate_rad_s` and `turn` are [robots].
        """
        rows = convert_rows("state", state, len(self.state_names))
        return {name: rows[_MOTION_SPEC.get_index(name)] for name in _MOTION_SPEC.fields}


@kernel
def _step_rows(
    work_car: AnyCarBatch, pose: Floats, rng_states: Ints, columns: Ints, rows: Floats, actions: Floats
) -> None:
    """Advance `rows` in place, by loading each robot into the `columns` of the state of `work_car`."""
    work_car.reset_state(pose, rng_states, 0)  # sets the nominal parameters
    state = work_car.states[0]
    for index in range(rows.shape[1]):
        for row in range(len(columns)):
            state[columns[row]] = rows[row, index]
        work_car.step_state(actions[_ACTION.speed_m_s, index], actions[_ACTION.turn, index], 0)
        for row in range(len(columns)):
            rows[row, index] = state[columns[row]]
