"""Training on the drive task: results, reproducibility, the run directory, warm starts and resuming."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jink
from jink.learners import LEARNERS
from jink.learners.learner import DivergenceError

# A process that is started in the background inherits an ignored SIGINT, so restore the default handler.
INTERRUPTIBLE_PROGRAM = (
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import jink.__main__"
)


def read_policy_bytes(run):
    return (run.folder / "policy.npz").read_bytes()


def test_run_directory_contains_policy_settings_curve_result_and_report(table_run):
    names = {path.name for path in table_run.folder.iterdir()} - {".lock"}
    assert names == {"policy.npz", "settings.toml", "curve.csv", "result.json", "report.html", "plots"}
    curve = pd.read_csv(table_run.folder / "curve.csv").query("steps == validation_steps").reset_index()
    assert len(curve) == 3
    assert curve.iloc[-1][["td_error", "value_change", "predicted_value", "realised_return"]].notna().all()
    assert 0 == curve.states_visited[0] < curve.states_visited[1] <= curve.states_visited[2] < 1
    evaluations = json.loads((table_run.folder / "result.json").read_text())["evaluations"]
    assert [evaluation["policy"] for evaluation in evaluations] == ["table", "braitenberg", "random"]
    assert evaluations[0]["seconds"] == jink.evaluate(table_run, 16).seconds


def test_stored_settings_reproduce_the_policy_and_another_seed_changes_it(table_run):
    settings = table_run.folder / "settings.toml"
    assert read_policy_bytes(jink.train(settings=settings)) == read_policy_bytes(table_run)
    reseeded_run = jink.train(settings=settings, seed=1)
    assert reseeded_run.folder == Path("runs/drive-table-2")
    assert not np.array_equal(reseeded_run.policy.weights["table"], table_run.policy.weights["table"])


@pytest.mark.parametrize("learner", LEARNERS)
def test_policy_does_not_depend_on_the_thread_count(learner, quick_settings):
    settings = quick_settings | {"envs": 8_192, "steps": 1_500_000, "finalists": 1}
    serial_run, parallel_run = (
        jink.train("drive", learner, threads=thread_count, **settings) for thread_count in (1, 2)
    )
    assert read_policy_bytes(serial_run) == read_policy_bytes(parallel_run)
    assert json.loads((serial_run.folder / "result.json").read_text())["chosen_steps"] > 0


@pytest.mark.parametrize(
    ("learner", "rule", "min_seconds", "min_straightness", "min_coverage"),
    [
        pytest.param("neural", "q", 3_000, 0.85, 0.30, marks=pytest.mark.long),
        pytest.param("ppo", None, 1_000, 0.6, 0.25, marks=pytest.mark.long),
        pytest.param("search", None, 600, 0.6, 0.25, marks=pytest.mark.long),
        ("table", "q", 300, 0.6, 0.25),
        pytest.param("table", "sarsa", 300, 0.6, 0.25, marks=pytest.mark.long),
        pytest.param("linear", "q", 200, 0.6, 0.25, marks=pytest.mark.long),
        ("linear", "sarsa", 200, 0.6, 0.25),
    ],
)
def test_default_settings_learn_to_drive_without_circling(
    learner, rule, min_seconds, min_straightness, min_coverage
):
    result = jink.train("drive", learner, **{"rule": rule} if rule else {}).evaluation
    assert result["seconds_between_crashes"].value >= min_seconds
    assert result["straightness"].value >= min_straightness
    assert result["coverage"].value >= min_coverage


@pytest.mark.parametrize("learner", ["table", "linear"])
def test_values_converge_and_crashes_stop_in_the_empty_world(learner):
    run = jink.train("drive", learner, world="empty", test_episodes=300)
    curve = pd.DataFrame(run.curve)
    assert curve.value_change.iloc[-1] < min(0.01, curve.value_change.max() / 5)
    assert abs(curve.predicted_value - curve.realised_return).iloc[-1] < 0.1
    assert learner != "table" or curve.value_gap.iloc[-1] < 0.1
    assert run.evaluation["seconds_between_crashes"].low > 3_000
    assert run.evaluation["straightness"].value > 0.6
    assert run.evaluation["coverage"].value > 0.15


@pytest.mark.parametrize(
    ("learner", "features"),
    [("table", "nearest"), ("table", "minima"), ("linear", "bins"), ("neural", "gap")],
)
def test_other_features_also_outperform_the_random_policy(learner, features, quick_settings):
    settings = quick_settings | {"steps": 1_000_000, "test_episodes": 200}
    run = jink.train("drive", learner, features=features, beams=61, **settings)
    assert (
        run.evaluation["seconds_between_crashes"].value
        > 3 * run.comparisons[-1]["seconds_between_crashes"].value
    )


def test_existing_run_directory_is_never_overwritten(table_run, quick_settings):
    original_bytes = read_policy_bytes(table_run)
    with pytest.raises(jink.JinkError, match="never overwrites"):
        jink.train("drive", "table", out=table_run.folder, seed=5, **quick_settings)
    with pytest.raises(jink.JinkError, match="has finished"):
        jink.resume(table_run.folder)
    assert read_policy_bytes(table_run) == original_bytes


def test_invalid_configuration_creates_no_directory():
    with pytest.raises(jink.JinkError, match="table over 20 features"):
        jink.train("drive", "table", features="inverse")
    assert not list(Path().iterdir())


def test_divergence_stops_the_run_and_keeps_finite_weights(quick_settings):
    with pytest.raises(DivergenceError):
        jink.train("drive", "linear", step_size=50, out="run", **quick_settings)
    assert np.isfinite(jink.load_policy("run").weights["w0"]).all()


def test_warm_start_copies_the_weights_and_is_reproducible(table_run, quick_settings):
    run = jink.train(start_from=table_run, **quick_settings)
    assert run.curve[0]["straightness"] in [row["straightness"] for row in table_run.curve[1:]]
    assert read_policy_bytes(jink.train(settings=run.folder / "settings.toml")) == read_policy_bytes(run)


def test_resume_without_a_checkpoint_does_not_overwrite_the_policy(table_run):
    shutil.copytree(table_run.folder, "run", ignore=shutil.ignore_patterns("result.json"))
    with pytest.raises(jink.JinkError, match="no checkpoint"):
        jink.resume("run")
    assert Path("run/policy.npz").read_bytes() == read_policy_bytes(table_run)


def test_untrained_policy_fails_the_run(quick_settings):
    with pytest.raises(jink.JinkError, match="failed to learn"):
        jink.train("drive", "neural", **quick_settings | {"steps": 1, "test_episodes": 200})


def test_large_worlds_are_evaluated_in_small_batches():
    assert jink.evaluate("random", 150, size_m=1_500, episode_s=1).episodes == 150


@pytest.mark.parametrize(
    ("teacher", "learner"),
    [("drive", "table"), ("drive", "ppo"), ("braitenberg", "neural"), ("braitenberg", "search")],
)
def test_warm_start_from_another_model_uses_behavior_cloning(teacher, learner, quick_settings):
    run = jink.train(learner=learner, start_from=teacher, **quick_settings | {"check_episodes": 100})
    assert run.curve[0]["seconds_between_crashes"] > 5  # an untrained policy crashes every 2 s
    assert run.curve[0]["straightness"] > 0.45


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize(("learner", "signal_name"), [("table", "SIGINT"), ("neural", "SIGKILL")])
def test_interrupted_run_keeps_its_policy_and_resumes(learner, signal_name, quick_settings):
    options = [
        f"--{name}={value}" for name, value in (quick_settings | {"steps": 3_000_000, "checks": 20}).items()
    ]
    command = [sys.executable, "-c", INTERRUPTIBLE_PROGRAM, "train", "drive", "--learner", learner]
    process = subprocess.Popen([*command, "--out", "run", *options], stderr=subprocess.PIPE, text=True)
    while not Path("run/curve.csv").exists() or Path("run/curve.csv").read_text().count("\n") < 12:
        assert process.poll() is None
        time.sleep(0.01)
    with pytest.raises(jink.JinkError, match="another run"):
        jink.resume("run")
    process.send_signal(getattr(signal, signal_name))
    stderr = process.communicate()[1]
    if signal_name == "SIGINT":
        assert process.returncode == 130
        assert stderr.splitlines()[-1].endswith("jink train --resume run")
        assert "Traceback" not in stderr
    interrupted_curve = pd.read_csv("run/curve.csv")
    assert jink.evaluate("run", 16)["seconds_between_crashes"].value > 4

    validations = pd.DataFrame(jink.resume("run").curve)
    resumed_curve = pd.read_csv("run/curve.csv")
    assert len(validations) == 21
    assert len(interrupted_curve) < 100 < len(resumed_curve)
    pd.testing.assert_frame_equal(
        resumed_curve[: len(interrupted_curve)], interrupted_curve, check_dtype=False
    )
    assert (resumed_curve.steps.diff()[1:] > 0).all()
    assert resumed_curve.training_return[1:].notna().all()
    last_row = interrupted_curve.iloc[-1]
    assert validations[validations.steps > last_row.steps].td_error.iloc[0] < 1.5 * last_row.td_error
