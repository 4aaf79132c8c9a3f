"""Policies and tasks behave as they did when they were recorded.

In the directory of each format version, `policies` holds a policy file of each kind that is new in it,
`actions` the actions of policies and baselines on fixed observations, and `trajectories` the trajectories of
tasks under fixed actions.
"""

import json
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from jink.evaluation.episodes import load_policy_and_task

TOLERANCE = 1e-4
STEPS_AFTER_RESET = 4
MAX_RANGER_NOISE_M = 0.1
UPWARD_RANGER_COLUMN = 14
RANGER_MAX_RANGE_M = 4


def parametrize_files(directory_name):
    paths = sorted(Path(__file__).parent.glob(f"*/{directory_name}/*.npz"))
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def assert_close(actual, expected, name):
    np.testing.assert_allclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE, err_msg=name)


@parametrize_files("actions")
def test_policy_gives_recorded_actions(path):
    recorded = dict(np.load(path))
    source = recorded["policy"].item()
    if source == "custom-task.npz":
        runpy.run_path(str(Path(__file__).parents[2] / "examples/custom_task.py"))
    if source.endswith(".npz"):
        source = path.parents[1] / "policies" / source
    policy, _ = load_policy_and_task(source, json.loads(recorded["settings"].item()))
    runner = policy.start(2)
    for step, observations in enumerate(recorded["observations"]):
        if step == len(recorded["observations"]) - STEPS_AFTER_RESET:
            runner.reset([True, False])
        assert_close(runner.act(observations), recorded["actions"][step], f"actions at step {step}")
        if "outputs" in recorded:
            assert_close(runner.outputs, recorded["outputs"][step], f"outputs at step {step}")


@parametrize_files("trajectories")
def test_task_follows_recorded_trajectory(path):
    recorded = dict(np.load(path))
    if path.parts[-3:] == ("1", "trajectories", "fly-crazyflie.npz"):
        # In version 1, the upward ranger of an exactly level vehicle read 0 in place of its maximum range.
        up_ranges_m = recorded["observations"][..., UPWARD_RANGER_COLUMN]
        up_ranges_m[up_ranges_m < MAX_RANGER_NOISE_M] = RANGER_MAX_RANGE_M
    env = gymnasium.make_vec(recorded["env_id"].item(), 3, **json.loads(recorded["settings"].item()))
    assert_close(env.reset(seed=1)[0], recorded["observations"][0], "first observations")
    for step, actions in enumerate(recorded["actions"]):
        observations, rewards, terminated, truncated, _ = env.step(actions)
        assert_close(observations, recorded["observations"][step + 1], f"observations at step {step}")
        actual = {
            "rewards": rewards,
            "terminated": terminated,
            "truncated": truncated,
            "states": env.unwrapped.get_true_state(),
            "privileged_observations": env.unwrapped.get_privileged_observations(),
        }
        for name, values in actual.items():
            assert_close(values, recorded[name][step], f"{name} at step {step}")
