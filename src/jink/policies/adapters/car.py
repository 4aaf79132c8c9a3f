"""The adapter of a real car: features of its scan, its motion and its goal, and its commands."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, model_validator

from jink.core.array_spec import ArraySpec
from jink.core.arrays import Floats, Ints, Tensor
from jink.core.config import Count, Positive
from jink.networks.symmetry import MirrorSymmetry
from jink.policies.adapters.adapter import Adapter
from jink.policies.adapters.car_features import (
    COMMAND_SPEC,
    MAX_MAGNITUDE,
    OdometryParameters,
    compute_disc_ranges,
    read_odometry,
    replace_invalid_values,
)
from jink.policies.adapters.history_features import (
    HISTORY_SPEC,
    History,
    HistoryParameters,
    compute_goal_features,
    list_feature_indices,
    list_feature_signs,
    make_history_parameters,
    update_history,
)
from jink.policies.adapters.ray_channels.channels import ChannelSet, RayChannels
from jink.policies.adapters.scan import ScanAdapter, ScanFeatureSettings
from jink.policies.adapters.scan_downsampling import ScanDownsampler, is_simulated_batch
from jink.sensors.observation_specs import make_car_observation_spec
from jink.vehicles.actuators import apply_rate_limited_lag, compute_lag_decay
from jink.vehicles.car.config import Car

if TYPE_CHECKING:  # this module imports Numba
    from jink.policies.adapters.car_kernels import FeatureParameters

_MAX_ODOMETRY_RATIO = 2.0  # of a measured speed or yaw rate to the car's limit
_MOTION_BIN_COUNT = 3  # of the speed, and of the turn
_SPEED_BIN_SCALE = 0.9  # the speed bins span 1 / 0.9 of the top speed
_MIN_TTC_SPEED_FRACTION = 0.15  # time to collision assumes at least this fraction of the top speed
_MAX_REVERSE_FRACTION = 0.5  # of the top speed, since the laser may not cover the rear


class CarAdapter(ScanFeatureSettings, Adapter):
    """Downsamples the scan to `rays`, and computes the features of a `ScanAdapter` from the rays.

    | state | how the speed and the turn enter the features |
    |---|---|
    | `none` | not at all |
    | `inputs` | as two additional features |
    | `products` | as with `inputs`, and also multiplied by each scan feature |
    | `ttc` | each clearance is divided by the speed, which gives a time to collision |

    The turn is the measured yaw rate or, for an Ackermann car, a steering angle estimated from the commands.
    """

    vehicle: Car
    has_goal: bool
    rays: Annotated[Count, Field(le=2_048)] = 60
    """Number of rays to which the scan is downsampled; each is the minimum of its beams."""
    view_deg: Annotated[float, Field(gt=0, le=360)] = 360.0
    """Field of view of the rays, limited to that of the laser."""
    sight_m: Positive = 3.0
    """Maximum range of the rays."""
    state: Literal["none", "inputs", "products", "ttc"] = "inputs"
    """Motion features: how the speed and the turn enter, as none, inputs, products or ttc."""
    remembers: bool = True
    """History features: whether to add the last command, past positions and the progress to the goal."""
    channels: ChannelSet = "range"
    """Features of each ray: range; path, which adds its free path and the goal's direction; or motion, which
    also adds the velocities of obstacles."""
    turn_choices: Annotated[int, Field(ge=0, le=15)] = 0
    """Number of discrete turns; with 0, the speed and the turn are continuous."""
    speed_choices: Annotated[Count, Field(le=10)] = 1
    """Number of discrete speeds, evenly spaced up to the top speed."""
    turn_radius_m: Positive = 1.0
    """Turning radius of the tightest discrete turn."""

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if self.turn_choices == 1:
            raise ValueError("turn_choices must be 0, or 2 or more; got 1")
        if self.features == "bins" and (self.state == "products" or self.remembers or self.has_goal):
            raise ValueError(
                "features = bins requires a task without a goal, remembers = false, and state = none, inputs "
                f"or ttc; got has_goal = {self.has_goal}, remembers = {self.remembers}, state = {self.state}"
            )
        if self.channels != "range" and (self.features != "inverse" or self.state != "inputs"):
            raise ValueError(
                f"channels = {self.channels} requires features = inverse and state = inputs; "
                f"got features = {self.features} and state = {self.state}"
            )
        if self.sight_m > self.vehicle.range_m:
            raise ValueError(
                f"sight_m = {self.sight_m:g} exceeds the laser's range_m = {self.vehicle.range_m:g}"
            )
        self._scan_adapter  # noqa: B018 (creating it validates the scan's settings)
        return self

    def find_unused_settings(self) -> dict[str, str]:
        names = () if self.turn_choices else ("speed_choices", "turn_radius_m")
        return super().find_unused_settings() | dict.fromkeys(names, "with turn_choices = 0")

    @cached_property
    def observation_spec(self) -> ArraySpec:
        return make_car_observation_spec(self.vehicle.beams, self.vehicle.range_m, has_goal=self.has_goal)

    @cached_property
    def state_spec(self) -> ArraySpec:
        return self._own_state_spec + self._ray_channels.state_spec

    @cached_property
    def downsampler(self) -> ScanDownsampler:
        return ScanDownsampler.from_car(self.vehicle, self.rays, self.view_deg, self.sight_m)

    @property
    def needs_odometry(self) -> bool:
        return self.remembers or self.state != "none"

    @property
    def feature_space(self) -> spaces.Space[Any]:
        if self.features == "bins":
            motion_bin_counts = [_MOTION_BIN_COUNT, _MOTION_BIN_COUNT] if self._has_motion_features else []
            return spaces.MultiDiscrete([self.distances] * self.sectors + motion_bin_counts)
        return spaces.Box(-1.0, 1.0, (self._feature_count,))

    @property
    def model_action_space(self) -> spaces.Space[Any]:
        if self.turn_choices:
            return spaces.Discrete(len(self._action_table))
        return spaces.Box(-1.0, 1.0, self._action_limits.shape)

    @property
    def scan_feature_count(self) -> int:
        return self._scan_adapter.scan_feature_count

    @property
    def scan_channel_count(self) -> int:
        return self._ray_channels.channel_count

    @property
    def mirror(self) -> MirrorSymmetry | None:
        _, laser_left_m = self.vehicle.laser_m
        if laser_left_m:
            return None
        return self._make_discrete_mirror() if self.turn_choices else self._make_continuous_mirror()

    def compute_features(self, xp: Any, state: Tensor, observations: Tensor) -> tuple[Tensor, Tensor]:
        ranges_m = self.downsampler.downsample_scans(xp, observations)
        if self.channels == "range":
            return self._compute_range_features(xp, state, observations, ranges_m)
        own_size = self._own_state_spec.size
        own_state, features = self._compute_range_features(xp, state[:, :own_size], observations, ranges_m)
        tracker_state, features = self._ray_channels.add_channels(
            xp, state[:, own_size:], self.observation_spec.unpack(observations), ranges_m, features
        )
        return xp.concatenate([own_state, tracker_state], axis=1), features

    def _compute_range_features(
        self, xp: Any, state: Tensor, observations: Tensor, ranges_m: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the result of `compute_features` with `channels = range`, given the rays `ranges_m`."""
        has_kernel = self.features == "inverse" and self.state == "inputs" and self.remembers
        if has_kernel and is_simulated_batch(xp, observations):
            return self._run_feature_kernel(state, observations, ranges_m)

        state_fields = self._own_state_spec.unpack(state)
        fields = self.observation_spec.unpack(observations)
        speed_m_s, yaw_rate_rad_s, speed, turn = read_odometry(
            self._odometry_parameters,
            fields["speed_m_s"],
            fields["yaw_rate_rad_s"],
            state_fields["estimated_steering"],
        )
        scan_features = self._compute_scan_features(xp, ranges_m, speed)
        if self.features == "bins":
            motion_bins = _discretize_motion(xp, speed, turn) if self._has_motion_features else []
            return state, xp.column_stack([scan_features, *motion_bins])

        scalar_features = [speed, turn] if self._has_motion_features else []
        goal_m = (0.0, 0.0)
        if self.has_goal:
            goal_m = tuple(replace_invalid_values(fields["goal_m"].T, MAX_MAGNITUDE))
            scalar_features += compute_goal_features(self.vehicle.bounding_radius_m, *goal_m)
        if self.remembers:
            scalar_features += [state_fields["commanded_speed"], state_fields["commanded_turn"]]
            history = History._make(state_fields[name] for name in History._fields)
            history, history_features = update_history(
                self._history_parameters, history, speed_m_s, yaw_rate_rad_s, *goal_m
            )
            state = self._own_state_spec.pack(xp, state_fields | history._asdict())
            scalar_features += [history_features[index] for index in list_feature_indices(self.has_goal)]
        blocks = [scan_features]
        if scalar_features:
            blocks.append(xp.asarray(scalar_features).T)
        if self.state == "products":
            blocks += [scan_features * speed[:, None], scan_features * turn[:, None]]
        return state, xp.concatenate(blocks, axis=1)

    def compute_actions(self, xp: Any, state: Tensor, model_actions: Tensor) -> tuple[Tensor, Tensor]:
        if self.turn_choices:
            actions = xp.take(self._action_table, model_actions, axis=0)
        else:
            actions = model_actions * xp.where(model_actions < 0, self._reverse_limits, self._action_limits)
        return self.set_applied_action(xp, state, actions), actions

    def set_applied_action(self, xp: Any, state: Tensor, actions: Tensor) -> Tensor:
        car = self.vehicle
        speed, turn = (actions / self._action_limits).T
        steering = self.state_spec.get_field(state, "estimated_steering")
        if not car.can_turn_in_place:
            max_change = car.turn_change_limit_per_s * car.dt_s / car.turn_limit
            steering = apply_rate_limited_lag(steering, turn, self._steering_decay, max_change)
        command = {"commanded_speed": speed, "commanded_turn": turn, "estimated_steering": steering}
        return xp.concatenate([COMMAND_SPEC.pack(xp, command), state[:, COMMAND_SPEC.size :]], axis=1)

    def _make_discrete_mirror(self) -> MirrorSymmetry | None:
        """Return the symmetry with discrete actions, or None with a goal, a history or further channels."""
        if self.remembers or self.has_goal or self.channels != "range":
            return None
        scan_mirror = self._scan_adapter.mirror
        order = scan_mirror.order
        signs = scan_mirror.signs
        blocks: list[tuple[Ints, Floats]] = []
        if self._has_motion_features:  # a reflection keeps the speed and negates the turn
            blocks.append((np.arange(2), np.array([1, -1], np.float32)))
        if self.state == "products":
            blocks += [(scan_mirror.order, scan_mirror.signs), (scan_mirror.order, -scan_mirror.signs)]
        for block_order, block_signs in blocks:
            order = np.concatenate([order, len(order) + block_order])
            signs = np.concatenate([signs, block_signs])
        action_indices = np.arange(len(self._action_table)).reshape(self.speed_choices, self.turn_choices)
        return MirrorSymmetry(order, signs, action_indices[:, ::-1].ravel())

    def _make_continuous_mirror(self) -> MirrorSymmetry | None:
        """Return the symmetry of the default feature types with continuous actions, and None for others."""
        if self.features != "inverse" or self.state != "inputs" or self.rays % 2:
            return None
        motion_signs = [1, -1]  # of a speed and a turn
        scalar_signs = motion_signs + ([1, -1, 1] if self.has_goal else [])
        if self.remembers:
            scalar_signs += motion_signs + list_feature_signs(self.has_goal)
        ray_order = np.arange(self.rays * self.scan_channel_count).reshape(self.rays, -1)[::-1].ravel()
        return MirrorSymmetry(
            order=np.concatenate([ray_order, len(ray_order) + np.arange(len(scalar_signs))]),
            signs=np.array(self._ray_channels.mirror_signs * self.rays + scalar_signs, np.float32),
            output_order=np.arange(len(motion_signs)),
            output_signs=np.array(motion_signs, np.float32),
        )

    def _run_feature_kernel(
        self, state: Floats, observations: Floats, ranges_m: Floats
    ) -> tuple[Floats, Floats]:
        """Return the result of `_compute_range_features`."""
        from jink.policies.adapters.car_kernels import compute_batch_features

        expected_shapes = [
            (len(ranges_m), spec.size) for spec in (self._own_state_spec, self.observation_spec)
        ]
        if [state.shape, observations.shape] != expected_shapes:
            raise ValueError(
                f"state and observations must have the shapes {expected_shapes}; "
                f"got {state.shape} and {observations.shape}"
            )
        next_state = np.array(state, np.float32, order="C")
        feature_count = self._feature_count - self.rays * (self.scan_channel_count - 1)
        features = np.empty((len(state), feature_count), np.float32)
        observations = np.require(observations, np.float32, ["C", "W"])
        compute_batch_features(self._kernel_parameters, ranges_m, observations, next_state, features)
        return next_state, features

    def _compute_scan_features(self, xp: Any, ranges_m: Tensor, speed_fraction: Tensor) -> Tensor:
        """Return the features of `ranges_m`, converted to a circular footprint with equal clearances."""
        footprint_ranges_m = self.downsampler.footprint_ranges_m
        clearances_m = ranges_m - footprint_ranges_m
        if self.state == "ttc":
            clearances_m = clearances_m / xp.maximum(xp.abs(speed_fraction), _MIN_TTC_SPEED_FRACTION)[:, None]
        disc_ranges_m = compute_disc_ranges(ranges_m, clearances_m, footprint_ranges_m.min(), self.sight_m)
        return self._scan_adapter.reduce_scans(xp, disc_ranges_m)

    @property
    def _has_motion_features(self) -> bool:
        return self.state in ("inputs", "products")

    @cached_property
    def _own_state_spec(self) -> ArraySpec:
        """The layout of the state before the fields of the ray channels."""
        return COMMAND_SPEC + HISTORY_SPEC if self.remembers else COMMAND_SPEC

    @cached_property
    def _ray_channels(self) -> RayChannels:
        return RayChannels(self.channels, self.vehicle, self.downsampler, self._odometry_parameters)

    @cached_property
    def _feature_count(self) -> int:
        observations = np.ones((1, self.observation_spec.size), np.float32)
        _, features = self.compute_features(np, self.create_initial_state(1), observations)
        return int(features.shape[1])

    @cached_property
    def _odometry_parameters(self) -> OdometryParameters:
        car = self.vehicle
        return OdometryParameters(
            top_speed_m_s=car.speed_m_s,
            turn_limit=car.turn_limit,
            can_turn_in_place=car.can_turn_in_place,
            max_speed_m_s=min(_MAX_ODOMETRY_RATIO * car.speed_m_s, MAX_MAGNITUDE),
            max_yaw_rate_rad_s=min(_MAX_ODOMETRY_RATIO * car.yaw_limit_rad_s, MAX_MAGNITUDE),
        )

    @cached_property
    def _history_parameters(self) -> HistoryParameters:
        return make_history_parameters(self.vehicle, self.has_goal)

    @cached_property
    def _kernel_parameters(self) -> FeatureParameters:
        from jink.policies.adapters.car_kernels import FeatureParameters

        offsets = self.observation_spec.offsets
        footprint_ranges_m = self.downsampler.footprint_ranges_m
        return FeatureParameters(
            odometry=self._odometry_parameters,
            history=self._history_parameters,
            history_feature_indices=np.array(list_feature_indices(self.has_goal)),
            goal_column=offsets.goal_m if self.has_goal else 0,
            speed_column=offsets.speed_m_s,
            yaw_rate_column=offsets.yaw_rate_rad_s,
            footprint_ranges_m=footprint_ranges_m,
            disc_radius_m=footprint_ranges_m.min(),
            cutoff_m=np.float32(self.cutoff_m),
            sight_m=np.float32(self.sight_m),
        )

    @cached_property
    def _scan_adapter(self) -> ScanAdapter:
        settings = {name: getattr(self, name) for name in ScanFeatureSettings.get_setting_names()}
        geometry = {
            "beams": self.rays,
            "fov_deg": self.downsampler.fov_deg,
            "range_m": self.sight_m,
            "radius_m": self.cutoff_m,
        }
        return ScanAdapter.parse(settings | geometry)

    @cached_property
    def _action_table(self) -> Floats:
        speeds_m_s = self.vehicle.speed_m_s * np.arange(1, self.speed_choices + 1) / self.speed_choices
        return make_action_table(self.vehicle, self.turn_choices, speeds_m_s.tolist(), self.turn_radius_m)

    @cached_property
    def _action_limits(self) -> Floats:
        return np.array([self.vehicle.speed_m_s, self.vehicle.turn_limit], np.float32)

    @cached_property
    def _reverse_limits(self) -> Floats:
        """The magnitudes of the actions for a normalized action of -1."""
        car = self.vehicle
        reverse_speed_m_s = min(car.max_reverse_speed_m_s, _MAX_REVERSE_FRACTION * car.speed_m_s)
        return np.array([reverse_speed_m_s, car.turn_limit], np.float32)

    @cached_property
    def _steering_decay(self) -> float:
        return compute_lag_decay(self.vehicle.dt_s, self.vehicle.lag_s)


def _discretize_motion(xp: Any, speed_fraction: Tensor, turn_fraction: Tensor) -> list[Tensor]:
    """Return the bin indices of `speed_fraction` in [0, 1] and of `turn_fraction` in [-1, 1]."""
    return [
        xp.clip(xp.floor(_MOTION_BIN_COUNT * value), 0, _MOTION_BIN_COUNT - 1).astype(xp.uint8)
        for value in (_SPEED_BIN_SCALE * speed_fraction, (turn_fraction + 1) / 2)
    ]


def make_action_table(car: Car, turn_count: int, speeds_m_s: Sequence[float], turn_radius_m: float) -> Floats:
    """Create a table of discrete actions that track evenly spaced curvatures, within the car's limits.

    Args:
        car: The car whose kinematics and limits apply.
        turn_count: The number of curvatures.
        speeds_m_s: The forward speeds, each of which is combined with every curvature.
        turn_radius_m: The radius of the tightest turn.

    Returns:
        [speeds x turn_count, 2]: for each speed, the actions from the left turn to the right turn.
    """
    curvatures = np.linspace(1, -1, turn_count) / turn_radius_m
    actions = [
        car.track_curvature(speed_m_s, curvature) for speed_m_s in speeds_m_s for curvature in curvatures
    ]
    return np.array(actions, np.float32)
