"""The adapter of a racing car: log ranges that are densest ahead, recent motion, and relative commands."""

from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, model_validator

from jink.backends.ops import get_namespace
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats, Ints, Tensor
from jink.policies.adapters.adapter import Adapter
from jink.policies.adapters.car_features import replace_invalid_values
from jink.policies.adapters.scan_downsampling import ScanDownsampler
from jink.sensors.observation_specs import make_car_observation_spec
from jink.vehicles.actuators import apply_first_order_lag, compute_lag_decay
from jink.vehicles.car.config import Car, make_beam_bearings
from jink.vehicles.car.models.single_track import SingleTrackConfig

# The rays are a subset of evenly spaced beams, so that training needs only those beams.
_BEAMS_PER_RAY = 2.5
_RAY_SPACING_EXPONENT = 2.5
_RAY_WIDTH_DEG = 0.75  # three beams of a typical scanner, so that one lost beam has no effect
_MIN_RANGE_M = 0.15
_REFERENCE_RANGE_M = 2.0

# The change of these rays shows the sideslip, which odometry does not measure.
_FLOW_BEARINGS_DEG = (-90, -55, 55, 90)
_FLOW_GAIN = 5.0

_MAX_SPEED_RATIO = 2.0  # of a measured speed to the top speed
_MAX_YAW_RATE_RAD_S = 15.0
_YAW_RATE_SCALE_RAD_S = 3.0
_MAX_MOTION_FEATURE = 3.0
_LATERAL_TIME_CONSTANT_S = 0.2

_MIN_SPEED_FRACTION = 0.125
_BRAKE_RANGE_RATIO = 1.6  # to the speed error at which the controller reaches the acceleration limit
_FULL_STEERING_SPEED_FRACTION = 0.44  # above this fraction of the top speed, the steering range shrinks

_ACTION_NAMES = ("speed", "steering")

_STATE_SPEC = ArraySpec(
    make_vector_field("last_action", "", _ACTION_NAMES),
    make_vector_field("earlier_action", "", _ACTION_NAMES),
    ArrayField("estimated_steering_rad", "rad"),
    ArrayField("has_observation"),
    ArrayField("speed_m_s", "m/s"),
    ArrayField("yaw_rate_rad_s", "rad/s"),
    ArrayField("mean_lateral"),
    make_vector_field("flow_log_ranges", "", len(_FLOW_BEARINGS_DEG)),
)
"""Actions are the network's, and accelerations are fractions of the car's limits."""


class RaceAdapter(Adapter):
    """Computes the features of a single-track car, and scales the network's actions to its speed.

    The speed action is an offset from the measured speed, and so sets the acceleration. The range of the
    steering action shrinks with speed. Exploration noise then has a similar effect at every speed.
    """

    vehicle: Car
    rays: Annotated[int, Field(ge=5, le=255)] = 39
    """Number of rays that the policy reads, which must be odd. They are densest straight ahead."""
    view_deg: Annotated[float, Field(ge=10, le=360)] = 240.0
    """Field of view of the rays, limited to that of the laser."""
    sight_m: Annotated[float, Field(ge=1)] = 12.0
    """Maximum range of the rays."""

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if not isinstance(self.vehicle.dynamics, SingleTrackConfig):
            raise ValueError(f"the race adapter needs kind = single-track; got kind = {self.vehicle.kind}")
        if self.rays % 2 == 0:
            raise ValueError(f"rays must be odd, so that one points straight ahead; got {self.rays}")
        if self.sight_m > self.vehicle.range_m:
            raise ValueError(
                f"sight_m = {self.sight_m:g} exceeds the laser's range_m = {self.vehicle.range_m:g}"
            )
        return self

    @cached_property
    def observation_spec(self) -> ArraySpec:
        return make_car_observation_spec(self.vehicle.beams, self.vehicle.range_m, has_goal=False)

    @property
    def state_spec(self) -> ArraySpec:
        return _STATE_SPEC

    @property
    def min_beam_count(self) -> int:
        """The number of evenly spaced beams over the rays' field of view that include every ray."""
        return 2 * round(_BEAMS_PER_RAY * (self.rays // 2)) + 1

    @cached_property
    def downsampler(self) -> ScanDownsampler:
        side_ray_count = self.rays // 2
        center_index = self.min_beam_count // 2
        fractions = np.linspace(0, 1, side_ray_count + 1)
        skipped_counts = (center_index - side_ray_count) * fractions**_RAY_SPACING_EXPONENT
        offsets = np.arange(side_ray_count + 1) + skipped_counts.round().astype(int)
        fov_deg = min(self.view_deg, self.vehicle.fov_deg)
        beam_indices = center_index + np.concatenate([-offsets[:0:-1], offsets])
        bearings_rad = make_beam_bearings(self.min_beam_count, fov_deg)[beam_indices]
        return ScanDownsampler.from_bearings(
            self.vehicle, bearings_rad, fov_deg, _RAY_WIDTH_DEG, self.sight_m
        )

    @property
    def needs_odometry(self) -> bool:
        return True

    @cached_property
    def feature_space(self) -> spaces.Space[Any]:
        observations = np.ones((1, self.observation_spec.size), np.float32)
        _, features = self.compute_features(np, self.create_initial_state(1), observations)
        return spaces.Box(-np.inf, np.inf, features.shape[1:])

    @property
    def model_action_space(self) -> spaces.Space[Any]:
        return spaces.Box(-1.0, 1.0, (len(_ACTION_NAMES),))

    @property
    def scan_feature_count(self) -> int:
        return self.rays

    def is_compatible_with(self, other: Adapter) -> bool:
        """Accept any car, since the features and the actions are relative to its limits."""
        return isinstance(other, RaceAdapter) and (self.rays, self.view_deg) == (other.rays, other.view_deg)

    def compute_features(self, xp: Any, state: Tensor, observations: Tensor) -> tuple[Tensor, Tensor]:
        car = self.vehicle
        previous = _STATE_SPEC.unpack(state)
        has_previous = previous["has_observation"]
        fields = self.observation_spec.unpack(observations)
        ranges_m = self.downsampler.downsample_scans(xp, observations)
        log_ranges = xp.log(xp.maximum(ranges_m, _MIN_RANGE_M) * (1 / _REFERENCE_RANGE_M))
        flow_log_ranges = log_ranges[:, self._flow_ray_indices]
        flow = _FLOW_GAIN * has_previous[:, None] * (flow_log_ranges - previous["flow_log_ranges"])

        speed_m_s = replace_invalid_values(fields["speed_m_s"], _MAX_SPEED_RATIO * car.speed_m_s)
        yaw_rate_rad_s = replace_invalid_values(fields["yaw_rate_rad_s"], _MAX_YAW_RATE_RAD_S)
        speed_change_m_s = has_previous * (speed_m_s - previous["speed_m_s"])
        acceleration = xp.clip(speed_change_m_s / (car.dt_s * car.acceleration_m_s2), -2, 2)
        lateral = speed_m_s * yaw_rate_rad_s / self._dynamics.grip_m_s2
        steering_rad = previous["estimated_steering_rad"]
        kinematic_lateral = (
            speed_m_s**2 * steering_rad / (self._dynamics.wheelbase_m * self._dynamics.grip_m_s2)
        )
        current = previous | {
            "has_observation": xp.ones_like(has_previous),
            "speed_m_s": speed_m_s,
            "yaw_rate_rad_s": yaw_rate_rad_s,
            "mean_lateral": apply_first_order_lag(previous["mean_lateral"], lateral, self._lateral_decay),
            "flow_log_ranges": flow_log_ranges,
        }
        motion_features = [
            2 * speed_m_s / car.speed_m_s - 1,
            yaw_rate_rad_s / _YAW_RATE_SCALE_RAD_S,
            has_previous * (yaw_rate_rad_s - previous["yaw_rate_rad_s"]),
            2 * steering_rad / car.turn_limit,
            acceleration,
            lateral,
            current["mean_lateral"],
            kinematic_lateral,
        ]
        blocks = [
            log_ranges,
            xp.clip(flow, -1, 1),
            xp.clip(xp.stack(motion_features, axis=1), -_MAX_MOTION_FEATURE, _MAX_MOTION_FEATURE),
            previous["last_action"],
            previous["earlier_action"],
        ]
        return _STATE_SPEC.pack(xp, current), xp.concatenate(blocks, axis=1)

    def compute_actions(self, xp: Any, state: Tensor, model_actions: Tensor) -> tuple[Tensor, Tensor]:
        top_speed_m_s = self.vehicle.speed_m_s
        speed_m_s = _STATE_SPEC.get_field(state, "speed_m_s")
        speed_action, steering_action = model_actions.T
        target_m_s = speed_m_s + speed_action * self._select_speed_range(xp, speed_action)
        commands = [
            xp.clip(target_m_s, _MIN_SPEED_FRACTION * top_speed_m_s, top_speed_m_s),
            steering_action * self._compute_steering_range(xp, speed_m_s),
        ]
        actions = xp.stack(commands, axis=1)
        return self.set_applied_action(xp, state, actions), actions

    def set_applied_action(self, xp: Any, state: Tensor, actions: Tensor) -> Tensor:
        fields = _STATE_SPEC.unpack(state)
        target_m_s, target_rad = actions.T
        offset_m_s = target_m_s - fields["speed_m_s"]
        model_actions = [
            offset_m_s / self._select_speed_range(xp, offset_m_s),
            target_rad / self._compute_steering_range(xp, fields["speed_m_s"]),
        ]
        max_change_rad = self.vehicle.turn_change_limit_per_s * self.vehicle.dt_s
        steering_rad = fields["estimated_steering_rad"]
        changes = {
            "last_action": xp.clip(xp.stack(model_actions, axis=1), -1, 1),
            "earlier_action": fields["last_action"],
            "estimated_steering_rad": xp.clip(
                target_rad, steering_rad - max_change_rad, steering_rad + max_change_rad
            ),
        }
        return _STATE_SPEC.pack(xp, fields | changes)

    def replace_actions(self, observed_state: Tensor, commanded_state: Tensor, actions: Tensor) -> Tensor:
        """Keep the requested speed action, since the network detects a speed cap by its lack of effect."""
        xp = get_namespace(observed_state, actions)
        is_speed_action = np.arange(_STATE_SPEC.size) == _STATE_SPEC.get_offset("last_action")
        return xp.where(
            is_speed_action, commanded_state, self.set_applied_action(xp, observed_state, actions)
        )

    def _select_speed_range(self, xp: Any, direction: Tensor) -> Tensor:
        """Return the speed offset in m/s of a full action: to speed up where `direction` > 0, or to brake."""
        limit_m_s2 = self.vehicle.acceleration_m_s2
        return xp.where(
            direction > 0,
            np.float32(limit_m_s2 / self._dynamics.drive_gain_per_s),
            np.float32(_BRAKE_RANGE_RATIO * limit_m_s2 / self._dynamics.brake_gain_per_s),
        )

    def _compute_steering_range(self, xp: Any, speed_m_s: Tensor) -> Tensor:
        """Return the steering angle in radians of a full action."""
        full_steering_speed_m_s = _FULL_STEERING_SPEED_FRACTION * self.vehicle.speed_m_s
        return self.vehicle.turn_limit * (
            full_steering_speed_m_s / xp.maximum(speed_m_s, full_steering_speed_m_s)
        )

    @cached_property
    def _lateral_decay(self) -> float:
        return compute_lag_decay(self.vehicle.dt_s, _LATERAL_TIME_CONSTANT_S)

    @cached_property
    def _dynamics(self) -> SingleTrackConfig:
        assert isinstance(self.vehicle.dynamics, SingleTrackConfig)
        return self.vehicle.dynamics

    @cached_property
    def _flow_ray_indices(self) -> Ints:
        offsets_rad: Floats = self.downsampler.bearings_rad[:, None] - np.radians(_FLOW_BEARINGS_DEG)
        return np.abs(offsets_rad).argmin(axis=0)
