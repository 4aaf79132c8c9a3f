"""A reactive obstacle avoidance baseline, against which learned policies are compared."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, Self

from gymnasium import spaces

from jink.core.arrays import Tensor, Weights
from jink.networks.model import Model, OutputType
from jink.policies.adapters.adapter import Adapter
from jink.policies.autopilot.ego_features import COURSE_SCALE_RAD, LATERAL_VELOCITY_SCALE_M_S, SPEED_SCALE_M_S
from jink.policies.autopilot.layout import COMMON_FEATURE_SPEC, HEADINGS_RAD, EgoFeatures
from jink.policies.policy import LearnedPolicy

_CROSS_TRACK_GAIN_RAD = 0.2  # for each unit of the feature
_HEIGHT_GAIN_PER_M = 0.45
_CLIMB_GAIN_S_M = 0.4
_OUTPUT_COUNT_WITH_YAW = 4


class Avoider(Model):
    """Steers to the candidate heading with the lowest cost, like a vector field histogram.

    It uses the same state estimator, features and attitude controller as a learned policy.
    `scripts/tune_avoider.py` tunes its gains, whose names are keys in policy files.
    """

    kind: Literal["avoider"] = "avoider"
    meaning: OutputType = "action"
    caution: float = 6.0
    """Obstacle weight: the cost of a heading's proximity, where a turn of 1 rad costs 1. 0 flies straight."""
    homing: float = 0.5
    """Goal weight: the cost of a heading that is 1 rad from the goal direction."""
    berth: float = 0.5
    """Dilation factor: the fraction of a heading's proximity that also applies to its two neighbors."""
    steering: float = 0.2
    """Steering gain: the lateral action for each radian of turn and m/s of commanded speed."""
    damping: float = 0.01
    """Damping gain: the lateral action against each unit of `EgoFeatures.lateral_tilt`."""
    throttle: float = 0.3
    """Speed gain: the longitudinal action against each unit of `EgoFeatures.speed_error`."""
    cruise: float = 0.17
    """Drag feedforward: the longitudinal action for each unit of `EgoFeatures.commanded_speed`."""
    braking: float = 0.01
    """Braking gain: the longitudinal action against each unit of the selected heading's proximity."""
    yawing: float = 2.0
    """Yaw gain: the yaw action for each radian of turn, if the model commands the yaw rate."""

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {}

    def compute_outputs(self, xp: Any, weights: Weights, features: Tensor) -> Tensor:
        """Return the model actions [vehicles, outputs] for the autopilot's `features`."""
        ego = EgoFeatures(*COMMON_FEATURE_SPEC.get_field(features, "ego").T)
        turn_rad, proximity = self._select_heading(
            xp, COMMON_FEATURE_SPEC.get_field(features, "heading_proximities"), ego
        )
        longitudinal = self.cruise * ego.commanded_speed - self.throttle * ego.speed_error
        if self.caution > 0:
            longitudinal = longitudinal - self.braking * proximity
        lateral_error_m_s = SPEED_SCALE_M_S * ego.commanded_speed * turn_rad
        if self.outputs == _OUTPUT_COUNT_WITH_YAW:
            # The course is then the body's heading, so sideslip is an error too.
            lateral_error_m_s = lateral_error_m_s - LATERAL_VELOCITY_SCALE_M_S * ego.lateral_velocity
        lateral = self.steering * lateral_error_m_s - self.damping * ego.lateral_tilt
        vertical = -_HEIGHT_GAIN_PER_M * ego.height_error - _CLIMB_GAIN_S_M * ego.vertical_velocity
        actions = [longitudinal, lateral, vertical, self.yawing * turn_rad]
        return xp.stack(actions[: self.outputs], axis=1)

    def _select_heading(self, xp: Any, proximities: Tensor, ego: EgoFeatures) -> tuple[Tensor, Tensor]:
        """Return the angle and the dilated proximity of each vehicle's lowest-cost heading."""
        padded_proximities = xp.concatenate([proximities[:, :1], proximities, proximities[:, -1:]], axis=1)
        proximities = xp.maximum(
            proximities, self.berth * xp.maximum(padded_proximities[:, :-2], padded_proximities[:, 2:])
        )
        goal_rad = -(COURSE_SCALE_RAD * ego.course_angle + _CROSS_TRACK_GAIN_RAD * ego.cross_track_error)
        goal_costs = self.homing * (HEADINGS_RAD - goal_rad[:, None]) ** 2
        indices = xp.argmin(self.caution * proximities + HEADINGS_RAD**2 + goal_costs, axis=1)
        return xp.asarray(HEADINGS_RAD)[indices], xp.take_along_axis(proximities, indices[:, None], axis=1)[
            :, 0
        ]


_FOREST_AVOIDER = Avoider(
    outputs=3,
    caution=3.26,
    homing=0.325,
    berth=1.02,
    steering=0.38,
    damping=0.00873,
    throttle=0.607,
    cruise=0.066,
    braking=0.00832,
)
_CRAZYFLIE_AVOIDER = Avoider(
    outputs=_OUTPUT_COUNT_WITH_YAW,
    caution=4.54,
    homing=1.91,
    berth=0.645,
    steering=0.656,
    damping=0.0345,
    throttle=0.0983,
    cruise=0.0235,
    braking=0.00594,
    yawing=2.64,
)


def make_baseline_models(adapter: Adapter) -> dict[str, Avoider]:
    """Return the models of the `avoider` and `straight` baselines for the action space of `adapter`."""
    output_count = spaces.flatdim(adapter.model_action_space)
    return {
        "avoider": _CRAZYFLIE_AVOIDER if output_count == _OUTPUT_COUNT_WITH_YAW else _FOREST_AVOIDER,
        "straight": Avoider(outputs=output_count, caution=0),
    }


class ReactivePolicy(LearnedPolicy):
    """A policy whose model is an `Avoider`. It has no weights, so it runs with any vehicle and any beams."""

    model: Avoider

    def with_task_config(self, task_settings: Mapping[str, Any], compatibility_keys: tuple[str, ...]) -> Self:
        """Return this baseline for `task_settings`, with new gains if the action space changes."""
        adapter = self.adapter.adapt_to_task(task_settings)
        model = self.model
        if adapter.model_action_space != self.adapter.model_action_space:
            model = make_baseline_models(adapter)["avoider" if model.caution else "straight"]
        return replace(self, task_settings=task_settings, adapter=adapter, model=model)
