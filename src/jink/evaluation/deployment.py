"""Runs a real car's policy as it is deployed: behind the safety filter of `jink robot`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jink.core.arrays import Array, Floats, Ints
from jink.core.config import Settings, reject_unused_settings
from jink.policies.runner import PolicyRunner
from jink.policies.safety.footprint import compute_max_point_speed, make_footprint
from jink.policies.safety.motion import Velocity
from jink.policies.safety.settings import ROBOT_SPEED_CAP_M_S, SafetySettings
from jink.tasks.task import Figure, Task
from jink.vehicles.car.config import Car

FILTER_METRIC = Figure(
    "filtered_steps", "steps that the filter changed", "mean", weight="seconds", bounds=(0, 1)
)
"""The fraction of steps in which the applied action differs from the policy's."""

_ACTION_TOLERANCE = 1e-5  # float32 rounding


class _FilterSwitch(Settings):
    safety_filter: bool


def list_safety_setting_names() -> list[str]:
    """Return the names that `resolve_safety` accepts."""
    return [*_FilterSwitch.get_setting_names(), *SafetySettings.get_setting_names()]


def resolve_safety(task: Task, values: Mapping[str, Any]) -> SafetySettings | None:
    """Return the settings of the safety filter for an evaluation of `task`, or None for no filter.

    Args:
        task: The task. Its default applies if `values` is empty, and a margin or a cap enables the filter.
        values: The user's `safety_filter`, and any of the `SafetySettings`.

    Raises:
        JinkError: If a value is invalid, or has no effect.
    """
    car = task.deployed_car
    if car is None:
        reason = f"on {task.name}: only a real car has a safety filter"
        reject_unused_settings(values, dict.fromkeys(values, reason))
        return None
    is_enabled = values.get("safety_filter", bool(values) or task.is_filtered_by_default)
    if not _FilterSwitch.parse({"safety_filter": is_enabled}).safety_filter:
        reason = "with safety_filter = false"
        reject_unused_settings(values, dict.fromkeys(SafetySettings.get_setting_names(), reason))
        return None
    if car.can_turn_in_place:
        reject_unused_settings(values, dict.fromkeys(("understeer", "swerve"), f"on a {car.kind} car"))
    return SafetySettings.from_subset({**task.safety_defaults, **values})


def describe_safety(task: Task, safety: SafetySettings | None) -> list[str]:
    """Return sentences on whether a real car's results include the safety filter, and its settings."""
    car = task.deployed_car
    if car is None:
        return []
    if safety is None:
        reason = "" if task.is_filtered_by_default else ", by the benchmark's rules"
        return [f"Without the safety filter{reason}. Add --safety-filter true for the result as deployed."]
    defaults = SafetySettings.parse(task.safety_defaults)
    changes = {name: value for name, value in safety if value != getattr(defaults, name)}
    options = "".join(f" --{name.replace('_', '-')} {str(value).lower()}" for name, value in changes.items())
    notes = [f"As deployed, with the safety filter{' and' * bool(options)}{options}."]
    if safety.max_speed_m_s is None and (speed_m_s := _compute_top_point_speed(car)) > ROBOT_SPEED_CAP_M_S:
        notes.append(
            f"There is no speed cap, as with jink robot --max-speed-m-s {math.ceil(speed_m_s)}. "
            f"Add --max-speed-m-s {ROBOT_SPEED_CAP_M_S:g} for that command's default."
        )
    return notes


def _compute_top_point_speed(car: Car) -> float:
    velocity = Velocity(car.speed_m_s, car.compute_yaw_rate(car.speed_m_s, car.turn_limit))
    return compute_max_point_speed(make_footprint(car), velocity)


class DeployedRunner:
    """Runs a policy for a batch of episodes, and passes its actions through the safety filter, if any.

    Args:
        runner: The policy's runner, whose state receives the applied actions.
        task: The task of the episodes.
        safety: The settings of the filter, or None to apply the policy's actions unchanged.

    Attributes:
        scan_range_m: The range beyond which the scan does not affect the actions, or inf.
        is_changed: [vehicles]: whether the filter changed the last action.
    """

    def __init__(self, runner: PolicyRunner, task: Task, safety: SafetySettings | None) -> None:
        vehicle_count = len(runner.state.recurrent)
        self._runner = runner
        self._filter = None
        self.scan_range_m = runner.downsampler.max_range_m if runner.downsampler else math.inf
        self.is_changed = np.zeros(vehicle_count, bool)
        if safety and (car := task.deployed_car):
            from jink.policies.safety.batch import BatchSafetyFilter

            self._filter = BatchSafetyFilter(car, safety, vehicle_count, self.scan_range_m)
            self.scan_range_m = self._filter.cast_range_m
            state = task.state_spec.offsets
            self._pose_columns = [state.position_m, state.position_m + 1, state.heading, state.heading + 1]
            observation = task.observation_spec.offsets
            self._velocity_columns = [observation.speed_m_s, observation.yaw_rate_rad_s]

    def act(self, observations: Floats, states: Floats) -> Array:
        """Return the actions to apply. The ground-truth `states` supply the pose that odometry reports."""
        if not self._filter:
            return self._runner.act(observations)
        poses = np.ascontiguousarray(states[:, self._pose_columns], float).view(complex)
        requested = self._runner.act(self._filter.add_scans(observations, poses))
        applied = self._filter.filter_actions(requested, observations[:, self._velocity_columns])
        self.is_changed = ~(np.abs(applied - requested) <= _ACTION_TOLERANCE).all(axis=1)
        if self.is_changed.any():
            self._runner.amend(applied)
        return applied

    def select_envs(self, indices: Ints) -> None:
        """Keep only the vehicles at `indices`, in that order."""
        self._runner.select_envs(indices)
        self.is_changed = self.is_changed[indices]
        if self._filter:
            self._filter.select_envs(indices)
