"""Generates the sources of the Crazyflie controller, for a policy that passes under hardware conditions."""

import math
from pathlib import Path

import numpy as np

from jink.core.arrays import Floats
from jink.core.errors import JinkError
from jink.evaluation.evaluation import evaluate_policies
from jink.export.c.sources import generate_policy_sources, render_template
from jink.policies.policy import Policy
from jink.tasks.flip.task import Flip
from jink.tasks.task import Split

MIN_SUCCESS_RATE = 0.95
EPISODE_COUNT = 1_000

_FIRMWARE_DIRECTORY = Path(__file__).parent / "firmware"
_TRAINING_COMMAND = "jink train flip --conditions hardware"
_KEPT_SETTINGS = ("vehicle", "dt_s", "turns", "axis", "reverse")  # every other setting is the benchmark's
_ARM_RANGE_M = (0.04, 0.06)  # the Crazyflie 2.x has 0.046, and the Brushless 0.05
_MS_PER_S = 1_000
_HEIGHT_SPAN_QUANTILE = 0.99
_HEIGHT_MARGIN_M = 0.1
_MIN_FLIP_HEIGHT_M = 0.8


def make_hardware_task(policy: Policy) -> Flip:
    """Return the hardware benchmark for the vehicle and the maneuver of `policy`.

    Raises:
        JinkError: If `policy` is not a flip policy for a Crazyflie, or the firmware cannot keep its period.
    """
    if policy.task != "flip" or not policy.task_settings["turns"]:
        raise JinkError(f"--format crazyflie needs a flip policy, such as flip-hardware; got {policy.name}")
    task = Flip.parse({key: policy.task_settings[key] for key in _KEPT_SETTINGS} | {"conditions": "hardware"})
    min_arm_m, max_arm_m = _ARM_RANGE_M
    if not min_arm_m <= task.vehicle.arm_m <= max_arm_m:
        raise JinkError(
            f"{policy.name} was trained for arm_m={task.vehicle.arm_m:g}, and a Crazyflie has "
            f"{min_arm_m:g} to {max_arm_m:g}: use --format c for another vehicle"
        )
    if not math.isclose(task.dt_s * _MS_PER_S, round(task.dt_s * _MS_PER_S)):
        raise JinkError(f"dt_s={task.dt_s:g} must be a multiple of the firmware's period of 0.001 s")
    return task


def compute_min_flip_height(height_spans_m: Floats) -> float:
    """Return the lowest height in meters at which to allow a flip, given the span of each successful one."""
    span_m = float(np.quantile(height_spans_m, _HEIGHT_SPAN_QUANTILE))
    return max(_MIN_FLIP_HEIGHT_M, round(span_m + _HEIGHT_MARGIN_M, 2))


def generate_controller_sources(policy: Policy) -> dict[str, str]:
    """Evaluate `policy` under hardware conditions, and return the text of each source file, by name.

    Raises:
        JinkError: If `policy` does not fit the controller, or its success rate is under `MIN_SUCCESS_RATE`.
    """
    task = make_hardware_task(policy)
    configured_policy = policy.with_task_config(task.to_dict(), task.compatibility_keys)
    (evaluation,) = evaluate_policies([(configured_policy, task)], Split.TEST, 0, EPISODE_COUNT)
    success_rate = evaluation["success"].value
    if not success_rate >= MIN_SUCCESS_RATE:
        raise JinkError(
            f"{policy.name} succeeds in {success_rate:.1%} of {EPISODE_COUNT:,} episodes under hardware "
            f"conditions, and --format crazyflie needs {MIN_SUCCESS_RATE:.0%}: "
            f"export flip-hardware, or run {_TRAINING_COMMAND}"
        )
    outcomes = evaluation.outcomes
    variables = {
        "mass_kg": task.vehicle.mass_kg,
        "success_rate": success_rate,
        "period_ms": round(task.dt_s * _MS_PER_S),
        "max_rotor_thrust_n": task.vehicle.max_rotor_thrust_n,
        "dead_zone": task.dead_zone,
        "min_flip_height_m": compute_min_flip_height(outcomes["height_span_m"][outcomes["success"]]),
        "axis_index": task.axis_index,
        "flip_angle_rad": task.direction * task.target_angle_rad,
        "flip_window_ms": round(task.visible_angle_steps * task.dt_s * _MS_PER_S),
        "flip_interval_ms": round(task.flip_interval_s * _MS_PER_S),
    }
    fixed_paths = [*sorted(_FIRMWARE_DIRECTORY.glob("*.[ch]")), _FIRMWARE_DIRECTORY / "Kbuild"]
    return {
        **generate_policy_sources(configured_policy),
        "jink_config.h": render_template(_FIRMWARE_DIRECTORY / "jink_config.h.jinja", variables),
        **{path.name: path.read_text(encoding="utf-8") for path in fixed_paths},
    }
