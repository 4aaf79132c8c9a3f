"""Files of every format version, stored as they were written. Later releases must load them."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import jink
from jink.deploy.logs import Log
from jink.deploy.topics import TopicNames
from jink.training.config import RunConfig
from jink.training.settings_file import read_settings_file
from jink.training.trainer import Trainer

VERSION_1 = Path(__file__).parent / "1"
VERSION_2 = Path(__file__).parent / "2"


def test_stored_policy_reproduces_stored_result():
    stored_result = json.loads((VERSION_1 / "run/result.json").read_text())["evaluations"][0]
    current_result = jink.evaluate(VERSION_1 / "run", stored_result["episodes"]).plain()
    keys = ("failures", "seconds", "straightness", "coverage")
    assert [current_result[key] for key in keys] == pytest.approx(
        [stored_result[key] for key in keys], rel=0.02
    )


def test_stored_settings_reproduce_training_config():
    repeated_run = jink.train(settings=VERSION_1 / "run/settings.toml", progress=False)
    stored_config = jink.load_policy(VERSION_1 / "run").training_config
    assert repeated_run.policy.training_config == stored_config | {"format": 2}


def test_stored_checkpoint_resumes():
    run = jink.resume(shutil.copytree(VERSION_1 / "stopped", "stopped"), progress=False)
    assert run.evaluation["seconds_between_crashes"].value > 10


def test_stored_checkpoint_of_version_2_continues_its_training_curve():
    stored_rows = (VERSION_2 / "stopped/curve.csv").read_text().splitlines()
    run = jink.resume(shutil.copytree(VERSION_2 / "stopped", "stopped"), progress=False)
    rows = (run.folder / "curve.csv").read_text().splitlines()
    assert 50 < len(stored_rows) < len(rows)
    assert rows[: len(stored_rows)] == stored_rows


@pytest.mark.parametrize(
    ("directory", "expected_settings"),
    [
        (VERSION_1 / "stopped-ppo", {"optimizer": "adam", "practice_progress": 1, "practice_compactness": 1}),
        (VERSION_1 / "stopped-neural", {"optimizer": "adam", "symmetric": False}),
        (VERSION_2 / "stopped-gru", {"optimizer": "soap", "network": "gru", "encoder": "conv"}),
    ],
)
def test_stored_network_checkpoint_keeps_its_settings_and_optimizer_state(directory, expected_settings):
    config = RunConfig.resolve(read_settings_file(directory / "settings.toml").values)
    stored_table = tomllib.loads((directory / "settings.toml").read_text())
    table = config.to_dict()
    expected_settings = stored_table["learner"] | stored_table["practice"] | expected_settings
    assert expected_settings.items() <= (table["learner"] | table["practice"]).items()
    trainer = Trainer(config, thread_count=1)
    trainer.load_state(directory / "checkpoint.npz")
    with np.load(directory / "checkpoint.npz") as stored_arrays:
        for name, array in trainer.learner.get_state().items():
            np.testing.assert_array_equal(array, stored_arrays[f"learner.{name}"])
    assert 0 < trainer.learner.progress < 1
    assert trainer.learner.learn().get_metrics()["td_error"] < 1


@pytest.mark.parametrize("name", ["run.mcap", "run.lcmlog"])
def test_stored_recording_is_read(name):
    scans = [message for _, message in Log(VERSION_1 / name, TopicNames()) if hasattr(message, "ranges_m")]
    assert [scan.stamp_ns for scan in scans] == [1_000_000_000, 1_200_000_000]
    assert np.isfinite(scans[0].ranges_m).sum() == 83
