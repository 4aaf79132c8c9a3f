"""The adapter of a quadrotor whose motors, balance and latency are unknown, and which holds a heading.

Its state holds history features, from which the policy adapts to the vehicle in flight:

- the trim: the thrust that each motor must be commanded for a hover;
- the acceleration that the commanded thrust does not explain, as from drag or an accelerating setpoint;
- during a flip, the change of velocity that the estimate has missed, as when it freezes without a fix;
- the last two commands, which latency may still withhold, and the last change of the body rates.

A thrust is a fraction of the nominal maximum, which is the square of a fraction of the maximum rotor speed.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from gymnasium import spaces

from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats, Tensor
from jink.core.config import Fraction, Positive
from jink.policies.adapters.flight import FEATURE_SPEC, FlightAdapter, get_field_slices, read_state_feedback
from jink.vehicles.actuators import apply_first_order_lag, compute_lag_decay
from jink.vehicles.quadrotor.config import GRAVITY_M_S2, QuadrotorConfig, find_quadrotor
from jink.vehicles.quadrotor.specs import ROTOR_COUNT, ROTOR_NAMES

_TRIM_TIME_CONSTANT_S = 1.0
_TRIM_PRIOR_S = 0.1  # the nominal trim has the weight of this much flight
_TRIM_LIMITS = (0.5, 2.0)  # times the nominal trim
_DISTURBANCE_TIME_CONSTANT_S = 0.15
_MAX_ACCELERATION_M_S2 = 15.0  # a larger change of velocity is a jump of the estimate or of the setpoint
_RESIDUAL_TIME_CONSTANT_S = 0.7
_MAX_RESIDUAL_M_S = 10.0
_STALE_RESIDUAL_M_S = 0.8  # at this velocity residual, the model and the estimate are trusted equally
_DEAD_ZONE_RAMP = 0.03  # of the maximum speed; a step would amplify rounding differences between backends
_MIN_COMMAND = 0.1  # of the maximum speed; the square root is ill-conditioned at 0

# The trim and the disturbance adapt at half their rate at each of these values, so they pause during a flip.
_HALF_GAIN_RATE_RAD_S = 4.0
_HALF_GAIN_ANGLE_RAD = 0.7
_HALF_GAIN_CLIMB_M_S = 0.8

# The gains that scale each feature to a magnitude of about 1.
_HEADING_GAIN = 2.0
_COMMAND_GAIN = 1.5
_TRIM_GAIN = 4.0
_ANGULAR_ACCELERATION_GAIN_S2_RAD = 0.015
_DISTURBANCE_GAIN_S2_M = 0.5
_RESIDUAL_GAIN_S_M = 1.0

# The signs of each rotor's roll, pitch and yaw torque.
_TORQUE_SIGNS = np.array([[-1, -1, -1], [-1, 1, 1], [1, 1, -1], [1, -1, 1]])
_UP = np.array([[0], [0], [1]], np.float32)

_STATE_SPEC = ArraySpec(
    make_vector_field("rotor_speeds", "", ROTOR_NAMES),
    make_vector_field("last_commands", "", ROTOR_NAMES),
    make_vector_field("earlier_commands", "", ROTOR_NAMES),
    make_vector_field("trim", "", ROTOR_NAMES),
    make_vector_field("disturbance_m_s2", "m/s²", "xyz"),
    make_vector_field("velocity_residual_m_s", "m/s", "xyz"),
    make_vector_field("last_velocity_m_s", "m/s", "xyz"),
    make_vector_field("last_body_rates_rad_s", "rad/s", "xyz"),
    ArrayField("trim_window_s", "s"),
)
"""Speeds and commands are fractions of the maximum speed. `trim_window_s` is 0 before the first step."""
_STATE_ROWS = get_field_slices(_STATE_SPEC)
_FEATURE_SPEC = FEATURE_SPEC + ArraySpec(
    make_vector_field("heading", "", ("sine", "versine")),
    make_vector_field("last_commands", "", ROTOR_NAMES),
    make_vector_field("earlier_commands", "", ROTOR_NAMES),
    make_vector_field("trim", "", ROTOR_NAMES),
    make_vector_field("body_disturbance", "", "xyz"),
    make_vector_field("velocity_residual", "", "xyz"),
    make_vector_field("angular_acceleration", "", "xyz"),
    make_vector_field("trim_gain", "", 1),
)


def get_vehicle_fields(vehicle: QuadrotorConfig) -> dict[str, Any]:
    """Return the fields of an `AdaptiveFlightAdapter` that describe the nominal `vehicle`."""
    moment_arms_m = (vehicle.rotor_offset_m, vehicle.rotor_offset_m, vehicle.yaw_torque_ratio_m)
    return {
        "lag_s": vehicle.lag_s,
        "hover_share": vehicle.hover_speed_fraction,
        "angular_acceleration_rad_s2": [
            vehicle.max_rotor_thrust_n * arm_m / inertia
            for arm_m, inertia in zip(moment_arms_m, vehicle.inertia, strict=True)
        ],
    }


class AdaptiveFlightAdapter(FlightAdapter):
    """Adds the heading and history features to a `FlightAdapter`. An action of 0 commands the trim."""

    axis: Literal["roll", "pitch"]
    angular_acceleration_rad_s2: tuple[Positive, Positive, Positive]
    """The effect of one rotor's maximum thrust about each body axis."""
    dead_zone: Fraction
    idle_speed: Fraction

    @property
    def state_spec(self) -> ArraySpec:
        return _STATE_SPEC

    @property
    def feature_space(self) -> spaces.Space[Any]:
        return _FEATURE_SPEC.to_space()

    def adapt_to_task(self, task_settings: Mapping[str, Any]) -> Self:
        return self.replace(**get_vehicle_fields(find_quadrotor(task_settings["vehicle"])))

    def create_initial_state(self, vehicle_count: int) -> Floats:
        state = np.zeros((_STATE_SPEC.size, vehicle_count), np.float32)
        for name in ("rotor_speeds", "last_commands", "earlier_commands"):
            state[_STATE_SPEC.get_index(name)] = self.hover_share
        state[_STATE_SPEC.get_index("trim")] = self.hover_share**2
        return state.T

    def compute_features(self, xp: Any, state: Tensor, observations: Tensor) -> tuple[Tensor, Tensor]:
        feedback, axes = read_state_feedback(xp, observations)
        fields = _unpack_state(state)
        is_started = fields["trim_window_s"] > 0
        inverse_dt = xp.where(is_started, xp.float32(1 / self.dt_s), xp.float32(0))
        rates_rad_s = feedback["body_rates_rad_s"]
        angular_acceleration_rad_s2 = (rates_rad_s - fields["last_body_rates_rad_s"]) * inverse_dt
        acceleration_m_s2 = (feedback["velocity_m_s"] - fields["last_velocity_m_s"]) * inverse_dt
        fields |= self._update_estimates(
            xp, fields, feedback, axes[2], acceleration_m_s2, angular_acceleration_rad_s2
        )
        fields |= {"last_velocity_m_s": feedback["velocity_m_s"], "last_body_rates_rad_s": rates_rad_s}
        residual_m_s = fields["velocity_residual_m_s"]
        staleness = _compute_relative_square(residual_m_s, _STALE_RESIDUAL_M_S) ** 2
        feedback["velocity_m_s"] = feedback["velocity_m_s"] + residual_m_s * (staleness / (1 + staleness))

        # The rotation axis keeps its direction through a flip, so it defines the heading.
        cosine, sine = axes[0, :2] if self.axis == "roll" else (axes[1, 1], -axes[1, 0])
        trim_speeds = xp.sqrt(fields["trim"])
        command_gain = _COMMAND_GAIN / self.hover_share
        features = self._compute_feedback_features(xp, feedback, axes, fields["rotor_speeds"] - trim_speeds)
        features |= {
            "heading": _HEADING_GAIN * xp.stack([sine, 1 - cosine]),
            "last_commands": command_gain * (fields["last_commands"] - trim_speeds),
            "earlier_commands": command_gain * (fields["earlier_commands"] - trim_speeds),
            "trim": _TRIM_GAIN * (fields["trim"] * self.hover_share**-2 - 1),
            "body_disturbance": _DISTURBANCE_GAIN_S2_M * (axes * fields["disturbance_m_s2"]).sum(axis=1),
            "velocity_residual": xp.tanh(_RESIDUAL_GAIN_S_M * residual_m_s),
            "angular_acceleration": _ANGULAR_ACCELERATION_GAIN_S2_RAD * angular_acceleration_rad_s2,
            "trim_gain": _TRIM_PRIOR_S / fields["trim_window_s"],
        }
        return _pack_state(xp, fields), xp.concatenate([features[name] for name in _FEATURE_SPEC.fields]).T

    def _update_estimates(
        self,
        xp: Any,
        fields: Mapping[str, Tensor],
        feedback: Mapping[str, Tensor],
        up_axis: Tensor,
        acceleration_m_s2: Tensor,
        angular_acceleration_rad_s2: Tensor,
    ) -> dict[str, Tensor]:
        """Average the thrust, and the acceleration, that the nominal model leaves unexplained."""
        thrusts = fields["rotor_speeds"] ** 2
        trim = fields["trim"]
        expected_m_s2 = GRAVITY_M_S2 * (thrusts.sum(axis=0) / trim.sum(axis=0) * up_axis - _UP)
        residual_m_s = self._residual_decay * fields["velocity_residual_m_s"]
        residual_m_s += self.dt_s * (expected_m_s2 - acceleration_m_s2)
        # Outside a flip, a residual is more likely to come from an accelerating setpoint.
        residual_m_s = xp.where(feedback["remaining_angle_rad"] != 0, residual_m_s, 0)

        activity = (
            _compute_relative_square(feedback["body_rates_rad_s"], _HALF_GAIN_RATE_RAD_S)
            + _compute_relative_square(feedback["remaining_angle_rad"], _HALF_GAIN_ANGLE_RAD)
            + _compute_relative_square(feedback["velocity_m_s"][2:], _HALF_GAIN_CLIMB_M_S)
            + _compute_relative_square(residual_m_s, _STALE_RESIDUAL_M_S)
        )
        adaptation_gain = 1 / (1 + activity * activity)
        acceleration_m_s2 = acceleration_m_s2.clip(-_MAX_ACCELERATION_M_S2, _MAX_ACCELERATION_M_S2)
        load_factor = ((acceleration_m_s2 * (1 / GRAVITY_M_S2) + _UP) * up_axis).sum(axis=0)

        # The window grows to the time constant, so the trim starts as a plain mean and converges quickly.
        window_s = (xp.maximum(fields["trim_window_s"], _TRIM_PRIOR_S) + self.dt_s * adaptation_gain).clip(
            0, _TRIM_TIME_CONSTANT_S
        )
        trim_error = thrusts - load_factor * trim - self._thrust_allocation @ angular_acceleration_rad_s2
        low, high = (limit * self.hover_share**2 for limit in _TRIM_LIMITS)
        unexplained_m_s2 = adaptation_gain * (acceleration_m_s2 - expected_m_s2)
        return {
            "trim": (trim + trim_error * (self.dt_s * adaptation_gain / window_s)).clip(low, min(high, 1.0)),
            "trim_window_s": window_s,
            "velocity_residual_m_s": residual_m_s.clip(-_MAX_RESIDUAL_M_S, _MAX_RESIDUAL_M_S),
            "disturbance_m_s2": apply_first_order_lag(
                fields["disturbance_m_s2"], unexplained_m_s2, self._disturbance_decay
            ),
        }

    def compute_actions(self, xp: Any, state: Tensor, model_actions: Tensor) -> tuple[Tensor, Tensor]:
        """Add a cubic of the normalized action to the trim, so that -1 and 1 saturate at every trim."""
        slope = self.hover_share**2
        normalized = model_actions.T
        offsets = normalized * (slope + (1 - slope) * normalized * normalized)
        commands = xp.sqrt((_unpack_state(state)["trim"] + offsets).clip(_MIN_COMMAND**2, 1))
        return self._record_commands(xp, state, commands), (2 * commands - 1).T

    def set_applied_action(self, xp: Any, state: Tensor, actions: Tensor) -> Tensor:
        return self._record_commands(xp, state, 0.5 * actions.T.clip(-1, 1) + 0.5)

    def _record_commands(self, xp: Any, state: Tensor, commands: Tensor) -> Tensor:
        """Return `state` after `commands` [rotors, vehicles], which are fractions of the maximum speed."""
        fields = _unpack_state(state)
        active_fraction = ((commands - self.dead_zone) * (1 / _DEAD_ZONE_RAMP) + 0.5).clip(0, 1)
        targets = self.idle_speed + active_fraction * (commands - self.idle_speed)
        fields |= {
            "rotor_speeds": apply_first_order_lag(fields["rotor_speeds"], targets, self._rotor_decay),
            "last_commands": targets,
            "earlier_commands": fields["last_commands"],
        }
        return _pack_state(xp, fields)

    def get_info(self, state: Floats) -> dict[str, Floats]:
        return {"trim": _STATE_SPEC.get_field(state, "trim")}

    @cached_property
    def _thrust_allocation(self) -> Floats:
        """[rotors, axes]: the thrusts that give an angular acceleration of 1 rad/s² about each axis."""
        return (_TORQUE_SIGNS / ROTOR_COUNT / self.angular_acceleration_rad_s2).astype(np.float32)

    @cached_property
    def _residual_decay(self) -> float:
        return compute_lag_decay(self.dt_s, _RESIDUAL_TIME_CONSTANT_S)

    @cached_property
    def _disturbance_decay(self) -> float:
        return compute_lag_decay(self.dt_s, _DISTURBANCE_TIME_CONSTANT_S)


def _compute_relative_square(vector: Tensor, scale: float) -> Tensor:
    """Return [1, vehicles]: the squared norm of `vector` [components, vehicles] in units of `scale`."""
    return (vector * vector).sum(axis=0, keepdims=True) * scale**-2


def _unpack_state(state: Tensor) -> dict[str, Tensor]:
    """Return each field of `state` as [columns, vehicles]. `state` is stored in column-major order."""
    rows = state.T
    return {name: rows[field_rows] for name, field_rows in _STATE_ROWS.items()}


def _pack_state(xp: Any, fields: Mapping[str, Tensor]) -> Tensor:
    return xp.concatenate([fields[name] for name in _STATE_SPEC.fields]).T
