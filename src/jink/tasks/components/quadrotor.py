"""The quadrotor of the flight tasks, as a function from a state and an action to the next state."""

import math
from typing import Any

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline, kernel
from jink.backends.simd import SIMD_WIDTH, load_partial, store
from jink.core.arrays import Floats
from jink.geometry import rotations
from jink.geometry.rotations import Quaternion, Vector3
from jink.tasks.components.rows import convert_rows
from jink.tasks.flight_env import compute_timing
from jink.tasks.flip.task import Hover
from jink.vehicles.quadrotor.aerodynamics import Aerodynamics
from jink.vehicles.quadrotor.batch import Timing
from jink.vehicles.quadrotor.config import QuadrotorConfig
from jink.vehicles.quadrotor.dynamics import RigidBodyState, is_state_valid, step_rk4
from jink.vehicles.quadrotor.parameters import (
    DynamicsCoefficients,
    compute_dynamics_coefficients,
    compute_hover_speed,
    make_vehicle_parameters,
)
from jink.vehicles.quadrotor.rotors import Rotors, convert_action_to_speed
from jink.vehicles.quadrotor.specs import ROTOR_COUNT, STATE_SPEC

_STATE = STATE_SPEC.offsets


class QuadrotorDynamics:
    """The rigid-body dynamics, rotor lag and aerodynamics of a quadrotor, integrated by RK4 in float32.

    World z is up, and there is no ground. Body x is forward, y is left and z is up.
    """

    vehicle: QuadrotorConfig
    """The quadrotor's settings."""
    dt_s: float
    """The duration of a step."""
    hover_action: float
    """The action of each rotor at which thrust equals weight."""
    state_names: tuple[str, ...] = tuple(STATE_SPEC.column_names)
    """The rows of a state: position, world velocity, attitude (wxyz), body rates and rotor speeds."""

    def __init__(self, vehicle: Any = "crazyflie-brushless", dt_s: float = 0.02) -> None:
        """Define the vehicle.

        Args:
            vehicle: A preset, the path of a TOML file, or a dictionary with the keys of such a file.
            dt_s: The duration of a step, from 0.001 to 0.05 s. It has substeps of at most 5 ms.

        Raises:
            JinkError: If `vehicle` or `dt_s` is invalid.
        """
        task = Hover.parse({"vehicle": vehicle, "dt_s": dt_s})
        parameters = make_vehicle_parameters(task.vehicle)
        self.vehicle = task.vehicle
        self.dt_s = task.dt_s
        self._hover_speed_rad_s = float(compute_hover_speed(parameters))
        self.hover_action = 2 * self._hover_speed_rad_s / parameters.max_speed_rad_s - 1
        self._timing = compute_timing(task)
        self._coefficients = compute_dynamics_coefficients(parameters, self._timing.substep_s)
        self._aerodynamics = Aerodynamics(parameters.aerodynamics, wind_m_s=Vector3(0.0, 0.0, 0.0))

    def create_state(self, position_m: Any, yaw_rad: Any = 0.0) -> Floats:
        """Return the state [17, robots] of a level hover at `position_m` [3, robots].

        Args:
            position_m: x, y and z. Each is an array [robots] or a number.
            yaw_rad: The heading, counter-clockwise from world x: an array [robots] or a number.

        Raises:
            JinkError: If an argument has another shape.
        """
        pose = convert_rows("position_m and yaw_rad", (*position_m, yaw_rad), 4)
        state = np.zeros((STATE_SPEC.size, pose.shape[1]))
        state[STATE_SPEC.get_index("position_m")] = pose[:-1]
        w, _, _, z = state[STATE_SPEC.get_index("attitude_wxyz")]
        w[:] = np.cos(pose[-1] / 2)
        z[:] = np.sin(pose[-1] / 2)
        state[STATE_SPEC.get_index("rotor_speeds_rad_s")] = self._hover_speed_rad_s
        return state

    def step(self, state: Any, actions: Any) -> Floats:
        """Advance every quadrotor by `dt_s`.

        Args:
            state: [17, robots], with the rows of `state_names`. It is not modified.
            actions: [4, robots]: the speed command of the front right, back right, back left and front left
                rotor, clipped to the range from -1 (stopped) to 1 (maximum speed).

        Returns:
            The next state. Its `x_m` is NaN for a robot whose integration has diverged.

        Raises:
            JinkError: If an argument has another shape.
        """
        rows = convert_rows("state", state, STATE_SPEC.size, dtype=np.float32)
        actions = convert_rows("actions", actions, ROTOR_COUNT, rows.shape[1], np.float32)
        max_speed_rad_s = float(self.vehicle.max_speed_rad_s)
        _step_rows(self._coefficients, self._aerodynamics, self._timing, max_speed_rad_s, rows, actions)
        return rows.astype(np.float64)

    def unpack_state(self, state: Any) -> dict[str, Floats]:
        """Return copies of the fields of `state`, each [components, robots].

        The keys are `position_m`, `velocity_m_s`, `attitude_wxyz`, `body_rates_rad_s` and
        `rotor_speeds_rad_s`.
        """
        rows = convert_rows("state", state, STATE_SPEC.size)
        return {name: rows[STATE_SPEC.get_index(name)] for name in STATE_SPEC.fields}

    def rotate_to_body(self, state: Any, *vectors: Any) -> Floats:
        """Express world-frame `vectors`, each [3, robots] or three numbers, in the body frames of `state`.

        Returns:
            [3 * len(vectors), robots]: the forward, left and up components of each vector in turn.
        """
        attitude = self.unpack_state(state)["attitude_wxyz"]
        axes = rotations.compute_body_axes(Quaternion(*attitude))
        world_vectors = [Vector3(*convert_rows("vector", vector, 3, attitude.shape[1])) for vector in vectors]
        return np.concatenate([rotations.rotate_to_body(axes, vector) for vector in world_vectors])


@kernel
def _step_rows(
    coefficients: DynamicsCoefficients,
    aerodynamics: Aerodynamics,
    timing: Timing,
    max_speed_rad_s: float,
    rows: Floats,
    actions: Floats,
) -> None:
    """Advance `rows` [STATE_SPEC.size, robots] in place, with one robot in each SIMD lane."""
    for start in range(0, rows.shape[1], SIMD_WIDTH):
        lanes = (start, min(SIMD_WIDTH, rows.shape[1] - start))
        position_m = _load_vector3(rows, _STATE.position_m, lanes)
        state = RigidBodyState(
            position_m=position_m,
            velocity_m_s=_load_vector3(rows, _STATE.velocity_m_s, lanes),
            attitude=Quaternion(*_load_four_rows(rows, _STATE.attitude_wxyz, lanes)),
            body_rates_rad_s=_load_vector3(rows, _STATE.body_rates_rad_s, lanes),
            rotation_rad=rotations.scale_vector(0.0, position_m),
        )
        speeds_rad_s = Rotors(*_load_four_rows(rows, _STATE.rotor_speeds_rad_s, lanes))
        front_right, back_right, back_left, front_left = _load_four_rows(actions, 0, lanes)
        commands_rad_s = Rotors(
            convert_action_to_speed(front_right, max_speed_rad_s),
            convert_action_to_speed(back_right, max_speed_rad_s),
            convert_action_to_speed(back_left, max_speed_rad_s),
            convert_action_to_speed(front_left, max_speed_rad_s),
        )
        for _ in range(timing.substep_count):
            state, speeds_rad_s = step_rk4(
                coefficients, aerodynamics, state, speeds_rad_s, commands_rad_s, timing.substep_s
            )
        x_m, y_m, z_m = state.position_m
        _store_rows(
            rows, _STATE.position_m, lanes, (ops.where(is_state_valid(state), x_m, math.nan), y_m, z_m)
        )
        _store_rows(rows, _STATE.velocity_m_s, lanes, state.velocity_m_s)
        _store_rows(rows, _STATE.attitude_wxyz, lanes, state.attitude)
        _store_rows(rows, _STATE.body_rates_rad_s, lanes, state.body_rates_rad_s)
        _store_rows(rows, _STATE.rotor_speeds_rad_s, lanes, speeds_rad_s)


@inline
def _load_vector3(rows: Floats, first_row: int, lanes: tuple[int, int]) -> Vector3:
    """Load three rows of the robots in `lanes`, which holds the first robot's index and their number."""
    start, lane_count = lanes
    return Vector3(
        load_partial(rows, (first_row, start), lane_count),
        load_partial(rows, (first_row + 1, start), lane_count),
        load_partial(rows, (first_row + 2, start), lane_count),
    )


@inline
def _load_four_rows(rows: Floats, first_row: int, lanes: tuple[int, int]) -> tuple[Any, Any, Any, Any]:
    start, lane_count = lanes
    first, second, third = _load_vector3(rows, first_row, lanes)
    return first, second, third, load_partial(rows, (first_row + 3, start), lane_count)


@inline
def _store_rows(rows: Floats, first_row: int, lanes: tuple[int, int], values: tuple[Any, ...]) -> None:
    start, lane_count = lanes
    for offset in range(len(values)):
        store(rows, (first_row + offset, start), values[offset], lane_count)
