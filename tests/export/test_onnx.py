import json
from pathlib import Path

import numpy as np
import pytest

import jink
from tests.export.discontinuous_steps import assert_each_step_matches
from tests.policies.recorded_cases import CASE_NAMES, load_case

onnxruntime = pytest.importorskip("onnxruntime")
export_onnx = pytest.importorskip("jink.export.onnx").export_onnx

MODEL_PATH = Path("policy.onnx")
TOLERANCE = 1e-4


def assert_model_matches_runner(policy, observation_sequence):
    """Compare the ONNX model with `policy` on `observation_sequence` [steps, d], with NaN and ±inf added."""
    session = onnxruntime.InferenceSession(MODEL_PATH)
    has_state = policy.state_spec.size > 0
    assert [node.name for node in session.get_inputs()] == (
        ["readings", "memory"] if has_state else ["readings"]
    )
    assert [node.name for node in session.get_outputs()] == (
        ["actions", "next_memory"] if has_state else ["actions"]
    )
    runner = policy.start(1)
    state_inputs = {node.name: np.zeros(node.shape, np.float32) for node in session.get_inputs()[1:]}
    observation_sequence[3, :3] = [np.nan, np.inf, -np.inf]
    for observations in observation_sequence[:, None]:
        actions, *state_outputs = session.run(None, {"readings": observations, **state_inputs})
        np.testing.assert_allclose(actions, runner.act(observations), atol=TOLERANCE)
        state_inputs = dict(zip(state_inputs, state_outputs, strict=True))


@pytest.mark.parametrize("name", CASE_NAMES)
def test_exported_policy_of_each_kind_matches_runner(name):
    policy, observation_sequence = load_case(name)
    export_onnx(policy, MODEL_PATH)
    assert_model_matches_runner(policy, observation_sequence[:, 0])


@pytest.mark.parametrize("name", ["drive", "navigate-turtlebot3", "race-f1tenth", "flip", "fly"])
def test_export_command_matches_runner_over_whole_episode(name, run_command):
    assert run_command("export", name, "--format", "onnx", "--out", MODEL_PATH)[0] == 0
    observation_sequence = jink.replay(name)[0].readings
    assert len(observation_sequence) > 20
    assert_model_matches_runner(jink.load_policy(name), observation_sequence)


@pytest.mark.long
def test_fly3d_model_matches_runner_and_reaches_goals():
    policy = jink.load_policy("fly3d")
    export_onnx(policy, MODEL_PATH)
    session = onnxruntime.InferenceSession(MODEL_PATH)
    observation_sequence = jink.replay("fly3d")[0].readings
    observation_sequence[100, :3] = [np.nan, np.inf, -np.inf]
    memory = np.zeros((1, policy.state_spec.size), np.float32)
    steps = []
    for observations in observation_sequence[:, None]:
        actions, memory = session.run(None, {"readings": observations, "memory": memory})
        steps.append((memory, actions))
    assert_each_step_matches(policy, observation_sequence, *map(np.vstack, zip(*steps, strict=True)))
    assert jink.evaluate(MODEL_PATH, episodes=4, speed_limit_m_s=4)["success"].value == 1


def test_export_command_writes_metadata_for_run_directory(table_run, run_command):
    assert run_command("export", table_run.folder, "--out", MODEL_PATH)[0] == 0
    metadata = onnxruntime.InferenceSession(MODEL_PATH).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["jink"]) == {
        "format": 2,
        "task": "drive",
        "dt_s": 0.05,
        "readings": "ranges_m (20)",
        "task_settings": table_run.policy.task_settings,
        "accepts_batches": True,
    }
    assert_model_matches_runner(table_run.policy, jink.replay(table_run.folder)[0].readings)
