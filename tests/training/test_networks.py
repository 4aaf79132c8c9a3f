"""The GRU and the scan encoder, from training to the pilot, warm starts and ONNX."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import jink
from jink.networks.gru import Gru
from jink.networks.scan_encoder import ScanEncoder
from jink.policies.serialization import write_policy
from jink.training.config import RunConfig
from jink.training.trainer import Trainer
from jink.training.warm_start import initialize_from_policy


@pytest.fixture(scope="module")
def recurrent_policy():
    """An untrained car policy with an adapter state, a scan encoder and a GRU."""
    policy = jink.load_policy("navigate-turtlebot3")
    model = policy.model.replace(
        gru=Gru(size=5), encoder=ScanEncoder(beams=policy.adapter.scan_feature_count)
    )
    weights = model.initialize_weights(np.random.default_rng(0))
    weights[f"w{len(model.hidden)}"] *= 30
    return replace(policy, model=model, weights=weights)


def sample_observations(policy, step_count, vehicle_count):
    shape = (step_count, vehicle_count, policy.observation_spec.size)
    return np.random.default_rng(1).uniform(0.2, 2, shape).astype(np.float32)


def test_reset_clears_the_memory_of_the_selected_vehicle_only(recurrent_policy):
    write_policy(recurrent_policy, Path("policy.npz"))
    runner = jink.load_policy("policy.npz").start(2)
    first_observations, *observation_sequence = sample_observations(recurrent_policy, 4, 2)
    first_actions = runner.act(first_observations)
    for observations in observation_sequence:
        runner.act(observations)
    runner.reset([True, False])
    network_state = recurrent_policy.state_spec.get_field(runner.state.recurrent, "network_state")
    assert network_state.any(axis=1).tolist() == [False, True]
    assert (runner.act(first_observations) == first_actions).all(axis=1).tolist() == [True, False]


def test_amended_actions_change_the_adapter_state_but_not_the_network_state(recurrent_policy):
    runner = recurrent_policy.start(1)
    runner.act(sample_observations(recurrent_policy, 1, 1)[0])
    previous_fields = recurrent_policy.state_spec.unpack(runner.state.recurrent)
    runner.amend([[0, 0]])
    fields = recurrent_policy.state_spec.unpack(runner.state.recurrent)
    assert fields["commanded_turn"] == 0 != previous_fields["commanded_turn"]
    np.testing.assert_array_equal(fields["network_state"], previous_fields["network_state"])


def test_onnx_export_carries_the_network_state(recurrent_policy):
    from tests.export.test_onnx import MODEL_PATH, assert_model_matches_runner, export_onnx

    export_onnx(recurrent_policy, MODEL_PATH)
    assert_model_matches_runner(recurrent_policy, sample_observations(recurrent_policy, 12, 1)[:, 0])


def test_recurrent_run_learns_and_is_independent_of_the_thread_count(quick_settings):
    settings = quick_settings | {"network": "gru", "gru_size": 8, "encoder": "conv", "hidden": "16"}
    runs = [jink.train("drive", "ppo", threads=count, progress=False, **settings) for count in (1, 2)]
    assert runs[0].policy.state_spec.size == 8
    for name, weights in runs[0].policy.weights.items():
        np.testing.assert_array_equal(weights, runs[1].policy.weights[name])


def test_cloned_recurrent_network_starts_without_memory(quick_settings):
    values = quick_settings | {"task": "drive", "network": "gru", "hidden": "8"}
    trainer = Trainer(RunConfig.resolve(values), thread_count=1)
    initialize_from_policy(trainer.learner, jink.load_policy("braitenberg"), trainer.config)
    runner = trainer.make_policy(trainer.learner.get_weights()).start(1)
    obstacle_on_the_right = np.float32([[10] * 5 + [3] * 4 + [10] * 11])
    assert runner.act(obstacle_on_the_right) == 0
    first_outputs = runner.outputs
    runner.act(obstacle_on_the_right)
    np.testing.assert_array_equal(runner.outputs, first_outputs)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "flip", "encoder": "conv"}, "encoder=conv requires a planar scan"),
        ({"task": "drive", "encoder": "conv", "features": "bins"}, "encoder=conv requires a planar scan"),
        ({"task": "drive", "gru_size": 8}, "gru_size has no effect with network = mlp"),
    ],
)
def test_inapplicable_network_settings_are_refused(settings, message):
    with pytest.raises(jink.JinkError, match=message):
        jink.train(**settings)


def test_zero_finalists_select_the_last_checkpoint(quick_settings):
    config = RunConfig.resolve(quick_settings | {"task": "drive", "learner": "table", "finalists": 0})
    trainer = Trainer(config, thread_count=1)
    for _ in trainer.iter_training():
        assert trainer.select_best_snapshot().steps == trainer.curve[-1]["steps"]
    assert trainer.curve[-1]["steps"] == trainer.learner.steps
