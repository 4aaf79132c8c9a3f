import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

import jink
from jink.export.crazyflie.sources import (
    compute_min_flip_height,
    generate_controller_sources,
    make_hardware_task,
)
from jink.vehicles.quadrotor.config import PRESETS


def replace_settings(name, **settings):
    policy = jink.load_policy(name)
    return dataclasses.replace(policy, task_settings={**policy.task_settings, **settings})


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("flip", r"flip succeeds in \d+\.\d% of 1,000 episodes under hardware conditions, .* needs 95%"),
        ("drive", "needs a flip policy"),
    ],
)
def test_unfit_policy_is_refused_and_nothing_is_written(run_command, name, message):
    exit_code, _, stderr = run_command("export", name, "--format", "crazyflie", "--out", "controller")
    assert exit_code == 1
    assert re.search(message, " ".join(stderr.split()))
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(("max_span_m", "expected_height_m"), [(0.4, 0.8), (2.0, 2.08)])
def test_min_flip_height_covers_height_span_of_policy(max_span_m, expected_height_m):
    assert compute_min_flip_height(np.linspace(0, max_span_m, 1_001)) == expected_height_m


def test_easier_training_conditions_do_not_ease_evaluation():
    policy = replace_settings("flip-hardware", latency_s=0.0, center_of_mass_m=0.0, flips=1)
    assert make_hardware_task(policy) == make_hardware_task(jink.load_policy("flip-hardware"))
    assert make_hardware_task(policy).latency_s == (0.005, 0.03)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vehicle": PRESETS["hummingbird"].to_dict()}, r"trained for arm_m=0\.17"),
        ({"dt_s": 0.0125}, r"dt_s=0\.0125 must be a multiple"),
        ({"turns": 0}, "needs a flip policy"),
    ],
)
def test_policy_that_does_not_fit_firmware_is_refused(settings, message):
    with pytest.raises(jink.JinkError, match=message):
        generate_controller_sources(replace_settings("flip-hardware", **settings))
