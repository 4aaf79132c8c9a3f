"""The autopilot's stored settings, and its interface to training and the policy runner."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field

from jink.backends.ops import uses_compiled_backend
from jink.core.array_spec import ArraySpec, make_vector_field
from jink.core.arrays import Tensor
from jink.core.config import NonNegative, Positive
from jink.policies.autopilot import array_backend
from jink.policies.autopilot.control_adapter import AttitudeControlAdapter
from jink.policies.autopilot.ego_features import MotionParameters
from jink.policies.autopilot.layout import (
    COMMON_FEATURE_SPEC,
    MAX_SPARSE_BEAM_COUNT,
    OBSERVATION,
    STATE_SPEC,
)
from jink.policies.autopilot.obstacle_features import RADIUS_MARGIN, ObstacleParameters
from jink.sensors.beam_pattern import compute_beam_pattern, compute_ray_directions
from jink.sensors.observation_specs import make_onboard_observation_spec

_ACCELERATION_ACTION_COUNT = 3


class AutopilotAdapter(AttitudeControlAdapter):
    """A state estimator and obstacle features before the model, and an attitude controller after it.

    The model receives the free distance along each candidate heading and the ego motion, and outputs
    an acceleration in the course frame. The adapter itself avoids no obstacle.

    Normally the course is the direction of travel, and the vehicle's heading follows it. With sparse beams
    the heading decides what is visible, so the course is the heading and the model also commands a yaw rate.
    """

    radius_m: Positive
    """Collision radius of the vehicle."""
    width_m: Positive
    """Width of the corridor, which scales the cross-track error."""
    pattern_deg: Annotated[tuple[tuple[float, float], ...], Field(min_length=1)]
    """Bearing and elevation of each beam."""
    range_m: Positive
    """Maximum range of a beam."""
    cone_deg: NonNegative
    """Beam divergence: the full angle of a beam's cone."""
    true_state: bool
    """Whether the observation includes the true state, which then replaces the estimate."""

    @cached_property
    def observation_spec(self) -> ArraySpec:
        return make_onboard_observation_spec(
            len(self.pattern_deg), self.range_m, has_true_state=self.true_state
        )

    @property
    def state_spec(self) -> ArraySpec:
        return STATE_SPEC

    @cached_property
    def feature_spec(self) -> ArraySpec:
        if not self._has_sparse_beams:
            return COMMON_FEATURE_SPEC
        return COMMON_FEATURE_SPEC + ArraySpec(
            make_vector_field("beam_proximities", "", len(self.pattern_deg))
        )

    @property
    def feature_space(self) -> spaces.Space[Any]:
        return self.feature_spec.to_space()

    @property
    def model_action_space(self) -> spaces.Space[Any]:
        yaw_action_count = 1 if self._has_sparse_beams else 0
        return spaces.Box(-1.0, 1.0, (_ACCELERATION_ACTION_COUNT + yaw_action_count,), np.float32)

    def adapt_to_task(self, task_settings: Mapping[str, Any]) -> Self:
        """Return the adapter for the vehicle, the beams and the corridor in `task_settings`."""
        return self.from_subset({**task_settings, "pattern_deg": compute_beam_pattern(task_settings)})

    def compute_features(self, xp: Any, state: Tensor, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Return the state with the estimate and the landmarks updated, and the features."""
        parameters = (self._motion_parameters, self._obstacle_parameters)
        if not uses_compiled_backend(xp):
            return array_backend.compute_features(xp, *parameters, state, observations)
        from jink.policies.autopilot.compiled_backend import compute_batch_features

        next_state = state.copy()
        features = np.empty((len(state), self.feature_spec.size), np.float32)
        compute_batch_features(*parameters, next_state, np.ascontiguousarray(observations), features)
        return next_state, features

    @property
    def _has_sparse_beams(self) -> bool:
        return len(self.pattern_deg) <= MAX_SPARSE_BEAM_COUNT

    @cached_property
    def _motion_parameters(self) -> MotionParameters:
        return MotionParameters(
            dt_s=self.dt_s,
            corridor_width_m=self.width_m,
            has_sparse_beams=self._has_sparse_beams,
            has_true_state=self.true_state,
            true_state_offset=OBSERVATION.ranges_m + len(self.pattern_deg),
        )

    @cached_property
    def _obstacle_parameters(self) -> ObstacleParameters:
        return ObstacleParameters(
            beam_directions=compute_ray_directions(self.pattern_deg, cone_deg=0),
            max_range_m=self.range_m,
            inflation_radius_m=RADIUS_MARGIN * self.radius_m,
            cone_slope=math.tan(math.radians(self.cone_deg) / 2),
        )
