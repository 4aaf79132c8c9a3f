"""The depth autopilot's stored settings, and its interface to training and the policy runner."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field

from jink.backends.ops import uses_compiled_backend
from jink.core.array_spec import ArraySpec
from jink.core.arrays import Tensor
from jink.core.config import Positive
from jink.networks.symmetry import MirrorSymmetry
from jink.policies.adapters.adapter import Adapter
from jink.policies.adapters.multirate import MultirateAdapter
from jink.policies.autopilot.attitude_controller import ControllerParameters, make_controller_parameters
from jink.policies.autopilot.control_adapter import AttitudeControlAdapter
from jink.policies.depth_autopilot import array_backend
from jink.policies.depth_autopilot.ego_features import compute_ego_features
from jink.policies.depth_autopilot.estimator import EstimatorParameters
from jink.policies.depth_autopilot.layout import (
    CHANNEL_SPEC,
    FEATURE,
    FEATURE_SPEC,
    INNER_STATE_SPEC,
    MODEL_ACTION_NAMES,
    STATE,
    STATE_SPEC,
    make_feature_mirror,
)
from jink.policies.depth_autopilot.perception import PerceptionParameters, make_perception_parameters
from jink.policies.depth_autopilot.velocity_controller import compute_acceleration_action
from jink.sensors.camera import PixelCount, find_camera
from jink.sensors.observation_specs import make_depth_observation_spec

_MAX_YAW_THRUST_FRACTION = 0.5  # more than the autopilot's, since the heading decides what the camera sees
_MAX_SPEED_M_S = 20.0  # the highest speed limit of a task
_MODEL_ACTION_COLUMNS = INNER_STATE_SPEC.get_index("model_action")

_FieldOfView = Annotated[Positive, Field(lt=180)]


class DepthAutopilotAdapter(AttitudeControlAdapter, MultirateAdapter):
    """A state estimator and a memory of depth returns before the model, and a velocity loop after it.

    The model receives the obstruction of each direction, the goal and the motion, and outputs a velocity and
    a yaw rate. The adapter limits the speed and stops a blind vehicle, but itself avoids no obstacle.
    """

    radius_m: Positive
    """Collision radius of the vehicle."""
    image_shape: tuple[PixelCount, PixelCount]
    """Rows and columns of the depth image."""
    fov_deg: tuple[_FieldOfView, _FieldOfView]
    """Horizontal and vertical field of view."""
    range_m: Positive
    """Maximum depth."""
    decision_s: Annotated[Positive, Field(le=1)] = 0.08
    """Decision period: the time between evaluations of the network, rounded to control periods."""
    max_climb_m_s: Annotated[Positive, Field(le=_MAX_SPEED_M_S)] = _MAX_SPEED_M_S
    """Vertical speed limit, up or down. By default only the task's speed limit applies."""
    blank_depth: bool = False
    """Depth ablation: every valid pixel reads as the maximum depth, so the network sees no obstacle."""

    @cached_property
    def observation_spec(self) -> ArraySpec:
        return make_depth_observation_spec(*self.image_shape, self.range_m)

    @property
    def state_spec(self) -> ArraySpec:
        return STATE_SPEC

    @property
    def feature_space(self) -> spaces.Space[Any]:
        return FEATURE_SPEC.to_space()

    @property
    def model_action_space(self) -> spaces.Space[Any]:
        return spaces.Box(-1.0, 1.0, (len(MODEL_ACTION_NAMES),), np.float32)

    @property
    def mirror(self) -> MirrorSymmetry:
        return make_feature_mirror()

    @property
    def scan_feature_count(self) -> int:
        return CHANNEL_SPEC.size

    @property
    def decision_interval(self) -> int:
        return max(1, round(self.decision_s / self.dt_s))

    @property
    def inner_state_size(self) -> int:
        return INNER_STATE_SPEC.size

    @classmethod
    def from_task_settings(cls, task_settings: Mapping[str, Any], **features: Any) -> Self:
        """Create the adapter for a fly3d task's vehicle and camera, with `features` as other fields."""
        camera = find_camera(task_settings["camera"])
        camera_fields = {
            "image_shape": (camera.rows, camera.columns),
            "fov_deg": camera.fov_deg,
            "range_m": camera.range_m,
        }
        return cls.from_subset({**task_settings, **camera_fields, **features})

    def adapt_to_task(self, task_settings: Mapping[str, Any]) -> Self:
        """Return the adapter for the vehicle and the camera in `task_settings`."""
        return self.from_task_settings(
            task_settings,
            decision_s=self.decision_s,
            max_climb_m_s=self.max_climb_m_s,
            blank_depth=self.blank_depth,
        )

    def is_compatible_with(self, other: Adapter) -> bool:
        """Return whether `other` is a depth autopilot, whose features are the same for every camera."""
        return type(self) is type(other)

    def update_estimate(self, xp: Any, inner_state: Tensor, observations: Tensor) -> Tensor:
        if not uses_compiled_backend(xp):
            return array_backend.update_estimate(xp, self._estimator_parameters, inner_state, observations)
        from jink.policies.depth_autopilot.compiled_backend import update_batch_estimates

        next_state = inner_state.copy()
        update_batch_estimates(self._estimator_parameters, next_state, np.ascontiguousarray(observations))
        return next_state

    def is_decision_due(self, state: Tensor) -> Tensor:
        return state[:, STATE.step_counter] == 1

    def get_held_actions(self, state: Tensor) -> Tensor:
        return state[:, _MODEL_ACTION_COLUMNS]

    def compute_features(self, xp: Any, state: Tensor, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Return the state with the point memory and the history updated, and the features."""
        interval_s = self.decision_interval * self.dt_s
        if not uses_compiled_backend(xp):
            points_m, features = array_backend.compute_obstacle_features(
                xp, self._perception_parameters, state, observations
            )
            fields, ego_features = compute_ego_features(
                xp, interval_s, self.range_m, state, observations, features
            )
            next_state = STATE_SPEC.pack(xp, STATE_SPEC.unpack(state) | fields | {"points_m": points_m})
            return next_state, xp.concatenate([features, ego_features], axis=1)
        from jink.policies.depth_autopilot.compiled_backend import compute_batch_obstacle_features

        next_state = state.copy()
        features = np.empty((len(state), FEATURE_SPEC.size), np.float32)
        compute_batch_obstacle_features(
            self._perception_parameters, next_state, np.ascontiguousarray(observations), features
        )
        fields, features[:, FEATURE.goal_direction :] = compute_ego_features(
            np, interval_s, self.range_m, state, observations, features
        )
        for name, values in fields.items():
            next_state[:, STATE_SPEC.get_index(name)] = values
        return next_state, features

    def compute_actions(self, xp: Any, state: Tensor, model_actions: Tensor) -> tuple[Tensor, Tensor]:
        """Run the velocity loop and the attitude controller, and hold `model_actions` in the state."""
        model_actions = xp.asarray(model_actions, np.float32)
        parameters = self._controller_parameters
        if not uses_compiled_backend(xp):
            accelerations = xp.stack(
                compute_acceleration_action(parameters, self.max_climb_m_s, state.T, model_actions.T), axis=1
            )
            state, actions = super().compute_actions(xp, state, accelerations)
            parts = [
                state[:, : _MODEL_ACTION_COLUMNS.start],
                model_actions,
                state[:, _MODEL_ACTION_COLUMNS.stop :],
            ]
            return xp.concatenate(parts, axis=1), actions
        from jink.policies.depth_autopilot.compiled_backend import compute_batch_accelerations

        accelerations = np.empty(model_actions.shape, np.float32)
        compute_batch_accelerations(
            parameters, self.max_climb_m_s, state, np.ascontiguousarray(model_actions), accelerations
        )
        state, actions = super().compute_actions(np, state, accelerations)
        state[:, _MODEL_ACTION_COLUMNS] = model_actions
        return state, actions

    @cached_property
    def _controller_parameters(self) -> ControllerParameters:
        parameters = make_controller_parameters(self.vehicle, self.dt_s)
        return parameters._replace(max_yaw_thrust_fraction=_MAX_YAW_THRUST_FRACTION)

    @cached_property
    def _estimator_parameters(self) -> EstimatorParameters:
        return EstimatorParameters(
            self.dt_s, self.decision_interval, self.vehicle.max_rotor_thrust_n / self.vehicle.mass_kg
        )

    @cached_property
    def _perception_parameters(self) -> PerceptionParameters:
        return make_perception_parameters(
            self.image_shape, self.fov_deg, self.range_m, self.radius_m, self.blank_depth
        )
