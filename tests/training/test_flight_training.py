"""Training of quadrotors."""

import json
from pathlib import Path

import pytest

import jink
from jink.policies.adapters.adaptive_flight import AdaptiveFlightAdapter
from jink.tasks.flip.task import Flip
from jink.training.config import RunConfig
from jink.training.trainer import Trainer
from jink.training.warm_start import initialize_from_policy


def test_short_flip_training_succeeds_from_scratch():
    run = jink.train(
        "flip", seed=0, steps=2_000_000, checks=1, finalists=1, check_episodes=64, test_episodes=128
    )
    assert run.curve[0]["success"] == 0
    assert run.evaluation["success"].value > 0.8


@pytest.mark.long
def test_default_settings_learn_a_flip_with_small_displacement():
    run = jink.train("flip")
    assert run.evaluation["success"].value >= 0.99
    assert run.comparisons[0]["success"].value >= 0.97
    assert run.evaluation["height_span_m"].value <= 0.25
    assert run.evaluation["sideways_m"].value <= 0.15
    assert run.curve[-1]["blowups"] == 0


@pytest.mark.long
@pytest.mark.parametrize(
    "vehicle", ["crazyflie-brushless", Path(__file__).parents[2] / "examples/racer.toml"]
)
def test_default_settings_learn_under_hardware_conditions(vehicle):
    run = jink.train("flip", conditions="hardware", vehicle=vehicle)
    assert run.evaluation["success"].value >= 0.97
    assert run.evaluation["height_span_m"].value <= 0.45


def test_hardware_run_reports_the_nominal_result_too():
    episode_counts = dict.fromkeys(["check_episodes", "final_episodes", "test_episodes"], 32)
    run = jink.train(start_from="flip-hardware", steps=3e4, step_size=1e-5, checks=1, **episode_counts)
    (nominal,) = run.comparisons
    assert run.evaluation.task.conditions == "hardware"
    assert (nominal.policy, nominal.task) == ("nominal", Flip())
    assert run.evaluation["success"].value > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"task": "hover", "conditions": "hardware"},
        {"task": "flip", "motor_gain": (0.9, 1.1)},
        {"task": "flip", "conditions": "hardware", "turns": 2, "axis": "pitch", "takeoff_m": 1},
        {"task": "flip", "conditions": "hardware", "path": "figure-eight"},
    ],
)
def test_training_with_imperfections_widens_their_ranges(settings):
    config = RunConfig.resolve(settings)
    assert isinstance(config.adapter, AdaptiveFlightAdapter)
    assert config.training_task.motor_gain[1] - 1 == pytest.approx(1.1 * (config.task.motor_gain[1] - 1))
    assert config.training_task.max_latency_s == pytest.approx(config.task.max_latency_s + 0.005)


@pytest.mark.long
def test_custom_quadrotor_learns_a_backward_flip():
    Path("custom.toml").write_text("mass_kg = 0.8\narm_m = 0.15\nthrust_to_weight = 4\n")
    run = jink.train("flip", vehicle="custom.toml", axis="pitch", reverse=True)
    Path("custom.toml").unlink()  # the policy stores its vehicle
    assert jink.evaluate(run)["success"].value >= 0.99
    recording = jink.replay(run)[0]
    _, pitch_rate_rad_s, _ = run.evaluation.task.state_spec.get_field(recording.truth, "body_rates_rad_s").T
    assert pitch_rate_rad_s.min() < -10


@pytest.mark.long
def test_hover_learns_to_recover_from_an_initial_disturbance():
    assert jink.train("hover", throw=1).evaluation["success"].value >= 0.97


def test_failed_run_reports_the_failure_cause_and_keeps_its_files(run_command):
    exit_code, _, stderr = run_command("train", "flip", "--steps", "1e4", "--out", "run")
    assert exit_code == 1
    message = stderr.splitlines()[-1]
    assert "failed to learn: only 0.0% of the test episodes succeed" in message
    cause_counts = json.loads(Path("run/result.json").read_text())["evaluations"][0]["failure_causes"]
    most_frequent_cause = max(Flip.failure_causes, key=lambda cause: cause_counts[cause.key])
    episode_count = cause_counts[most_frequent_cause.key]
    assert f'"{most_frequent_cause.label}" ({episode_count:,} of 1,000 episodes)' in message
    assert "<th>hardware</th>" in Path("run/report.html").read_text(encoding="utf-8")
    assert jink.load_policy("run").dt == 0.02


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": "table"}, "use ppo"),
        ({"throw": 1}, "hover task"),
        ({"start_from": "drive"}, "policy for drive"),
        ({"vehicle": "humingbird"}, "did you mean 'hummingbird'"),
        ({"lag_s": 0.1}, "unknown flip setting 'lag_s'"),
    ],
)
def test_invalid_flip_settings_are_rejected(settings, message):
    with pytest.raises(jink.JinkError, match=message):
        jink.train("flip", **settings)


@pytest.mark.long
def test_flip_policy_is_cloned_into_another_network_size():
    trainer = Trainer(RunConfig.resolve({"task": "flip", "hidden": "96,64"}), thread_count=1)
    initialize_from_policy(trainer.learner, jink.load_policy("flip"), trainer.config)
    result = jink.evaluate(trainer.make_policy(trainer.learner.get_weights()), 128)
    assert result["turning_s"].value < 0.4
    assert result["success"].value >= 0.5


@pytest.mark.long
def test_default_settings_learn_to_cross_forests():
    assert jink.train("fly").evaluation["success"].value > 0.99


@pytest.mark.long
def test_fly_continues_from_a_policy_and_plots_success_against_speed(open_page):
    episode_counts = dict.fromkeys(["check_episodes", "final_episodes", "test_episodes"], 100)
    run = jink.train(start_from="fly", steps=2e5, checks=1, pool=32, **episode_counts)
    assert run.evaluation["success"].value > 0.9
    assert [evaluation.policy for evaluation in run.comparisons] == ["avoider", "straight"]
    assert open_page(run.report).locator("svg", has_text="speed (m/s)").is_visible()
