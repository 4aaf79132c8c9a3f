"""The adapter of a quadrotor that observes its position, velocity, attitude and body rates."""

import math
from collections.abc import Mapping
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from jink.core.array_spec import ArraySpec, make_vector_field
from jink.core.arrays import Floats, Tensor
from jink.core.config import Fraction, Positive
from jink.geometry.rotations import Quaternion, multiply_quaternions
from jink.policies.adapters.adapter import Adapter
from jink.sensors.observation_specs import STATE_FEEDBACK_SPEC
from jink.vehicles.actuators import apply_first_order_lag, compute_lag_decay
from jink.vehicles.quadrotor.config import find_quadrotor
from jink.vehicles.quadrotor.specs import ACTION_SPEC, ROTOR_NAMES

_MAX_MAGNITUDE = 1e3  # a larger observation is invalid, and is replaced by 0

# The gains that scale each feature to a magnitude of about 1.
_POSITION_GAIN_PER_M = 6.0
_POSITION_SATURATION_PER_M2 = 4.0
_VELOCITY_GAIN_S_M = 1.5
_VELOCITY_SATURATION_S2_M2 = 0.1
_UP_GAIN = 2.0
_RATE_GAIN_S_RAD = 0.15
_FINE_RATE_GAIN_S_RAD = 0.3
_FINE_ANGLE_GAIN_PER_RAD = 0.4
_FINE_ANGLE_AMPLITUDE = 2.0
_ROTOR_GAIN = 3.0

_STATE_SPEC = ArraySpec(make_vector_field("rotor_speed_fractions", "", ROTOR_NAMES))
FEATURE_SPEC = ArraySpec(
    make_vector_field("body_position", "", "xyz"),
    make_vector_field("body_velocity", "", "xyz"),
    make_vector_field("world_position", "", "z"),
    make_vector_field("world_velocity", "", "z"),
    make_vector_field("body_up", "", "xyz"),
    make_vector_field("body_rates", "", ("roll", "pitch", "yaw")),
    make_vector_field("remaining_angle", "", ("linear",)),
    make_vector_field("fine_remaining_angle", "", ("tanh",)),
    make_vector_field("fine_body_rates", "", ("roll", "pitch")),
    make_vector_field("rotor_speeds", "", ROTOR_NAMES),
)


def get_field_slices(spec: ArraySpec) -> dict[str, slice]:
    """Return the columns of each field of `spec` as a slice, also for a scalar field."""
    return {
        name: slice(spec.get_offset(name), spec.get_offset(name) + field.size)
        for name, field in spec.fields.items()
    }


_FEEDBACK_ROWS = get_field_slices(STATE_FEEDBACK_SPEC)


def _make_rotation_coefficients() -> Floats:
    """Return [9, 16]: the linear map from the products of a quaternion's components to the body axes.

    A body axis is q v q*, which is bilinear in q. As one matrix product it takes a tenth of the NumPy calls
    of `compute_body_axes`, and the number of calls determines the time of a step for one vehicle.
    """
    basis = [Quaternion(*row) for row in np.eye(4)]
    _, *unit_vectors = basis
    coefficients = [
        multiply_quaternions(multiply_quaternions(left, vector), Quaternion(w, -x, -y, -z))[1:]
        for vector, left, (w, x, y, z) in product(unit_vectors, basis, basis)
    ]
    return np.array(coefficients, np.float32).reshape(3, 16, 3).transpose(0, 2, 1).reshape(9, 16)


_ROTATION_COEFFICIENTS = _make_rotation_coefficients()


def compute_axis_matrices(xp: Any, quat_wxyz: Tensor) -> Tensor:
    """Return [3 body axes, 3 world components, vehicles] for quaternions [4, vehicles] of either sign."""
    products = xp.reshape(quat_wxyz[:, None] * quat_wxyz, (16, -1))
    return (_ROTATION_COEFFICIENTS @ products).reshape(3, 3, -1)


def read_state_feedback(xp: Any, observations: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    """Return each field of `observations` as finite [columns, vehicles], and `compute_axis_matrices`."""
    # Copy to [columns, vehicles], so that NumPy operates on contiguous rows.
    columns = observations.T.ravel().reshape(STATE_FEEDBACK_SPEC.size, -1)
    columns = xp.where(xp.abs(columns) < _MAX_MAGNITUDE, columns, 0)
    feedback = {name: columns[rows] for name, rows in _FEEDBACK_ROWS.items()}
    return feedback, compute_axis_matrices(xp, feedback["attitude_wxyz"].clip(-1, 1))


class FlightAdapter(Adapter):
    """The features are in the body frame, so they do not depend on the heading. The actions are rotor speeds.

    Rotor speeds are not observed. The state estimates them by applying the rotors' lag to the commands.
    """

    dt_s: Positive
    lag_s: Positive
    hover_share: Fraction
    turns: int

    @property
    def observation_spec(self) -> ArraySpec:
        return STATE_FEEDBACK_SPEC

    @property
    def state_spec(self) -> ArraySpec:
        return _STATE_SPEC

    @property
    def feature_space(self) -> spaces.Space[Any]:
        return FEATURE_SPEC.to_space()

    @property
    def model_action_space(self) -> spaces.Space[Any]:
        return ACTION_SPEC.to_space()

    def is_compatible_with(self, other: Adapter) -> bool:
        return type(other) is type(self)

    def adapt_to_task(self, task_settings: Mapping[str, Any]) -> Self:
        vehicle = find_quadrotor(task_settings["vehicle"])
        return self.replace(lag_s=vehicle.lag_s, hover_share=vehicle.hover_speed_fraction)

    def create_initial_state(self, vehicle_count: int) -> Floats:
        return np.full((vehicle_count, _STATE_SPEC.size), self.hover_share, np.float32)

    def compute_features(self, xp: Any, state: Tensor, observations: Tensor) -> tuple[Tensor, Tensor]:
        feedback, axes = read_state_feedback(xp, observations)
        features = self._compute_feedback_features(xp, feedback, axes, state.T - self.hover_share)
        return state, xp.concatenate([features[name] for name in FEATURE_SPEC.fields]).T

    def _compute_feedback_features(
        self, xp: Any, feedback: Mapping[str, Tensor], axes: Tensor, rotor_deviations: Tensor
    ) -> dict[str, Tensor]:
        """Return the fields of `FEATURE_SPEC`. `rotor_deviations` are speed fractions minus a hover's."""
        position_m = feedback["position_m"]
        velocity_m_s = feedback["velocity_m_s"]
        body_rates_rad_s = feedback["body_rates_rad_s"]
        remaining_angle_rad = feedback["remaining_angle_rad"]
        position = _saturate_vector(xp, position_m, _POSITION_GAIN_PER_M, _POSITION_SATURATION_PER_M2)
        velocity = _saturate_vector(xp, velocity_m_s, _VELOCITY_GAIN_S_M, _VELOCITY_SATURATION_S2_M2)
        return {
            "body_position": (axes * position).sum(axis=1),
            "body_velocity": (axes * velocity).sum(axis=1),
            "world_position": position[2:],
            "world_velocity": velocity[2:],
            "body_up": _UP_GAIN * axes[:, 2],
            "body_rates": _RATE_GAIN_S_RAD * body_rates_rad_s,
            "remaining_angle": remaining_angle_rad * (1 / math.pi / max(1, self.turns)),
            "fine_remaining_angle": _FINE_ANGLE_AMPLITUDE
            * xp.tanh(_FINE_ANGLE_GAIN_PER_RAD * remaining_angle_rad),
            "fine_body_rates": xp.tanh(_FINE_RATE_GAIN_S_RAD * body_rates_rad_s[:2]),
            "rotor_speeds": rotor_deviations * (_ROTOR_GAIN / self.hover_share),
        }

    def compute_actions(self, xp: Any, state: Tensor, model_actions: Tensor) -> tuple[Tensor, Tensor]:
        """Map a normalized action of -1 to a stopped rotor, 0 to the nominal hover and 1 to the top speed."""
        speed_fractions = (0.5 * model_actions + 0.5) ** math.log(self.hover_share, 0.5)
        return apply_first_order_lag(state, speed_fractions, self._rotor_decay), 2 * speed_fractions - 1

    def set_applied_action(self, xp: Any, state: Tensor, actions: Tensor) -> Tensor:
        return apply_first_order_lag(state, 0.5 * actions + 0.5, self._rotor_decay)

    @cached_property
    def _rotor_decay(self) -> float:
        return compute_lag_decay(self.dt_s, self.lag_s)


def _saturate_vector(xp: Any, vector: Tensor, gain: float, saturation: float) -> Tensor:
    """Scale `vector` [3, vehicles] by `gain` near 0, with the norm limited to `gain / sqrt(saturation)`."""
    return vector * (gain / xp.sqrt(1 + saturation * (vector * vector).sum(axis=0)))
