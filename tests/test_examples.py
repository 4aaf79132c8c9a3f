import runpy
from pathlib import Path

import pytest

import jink
from jink.vehicles.quadrotor.config import find_quadrotor

EXAMPLES = Path(__file__).parents[1] / "examples"


def run_example(name):
    return runpy.run_path(str(EXAMPLES / name))


def test_ppo_balances_cartpole():
    assert run_example("other_environment.py")["is_upright"].mean() >= 0.9


def test_custom_reward_changes_learned_behavior():
    variables = run_example("custom_reward.py")
    assert variables["right_fraction"] < 0.01 < variables["left_fraction"] < variables["straight_fraction"]


@pytest.mark.long
def test_stable_baselines_learns_to_drive():
    pytest.importorskip("stable_baselines3")
    assert run_example("stable_baselines.py")["mean_duration_s"] > 8


@pytest.mark.long
def test_stable_baselines_policy_is_evaluated_and_replayed():
    pytest.importorskip("stable_baselines3")
    assert run_example("stable_baselines_vec_env.py")["evaluation"]["seconds_between_crashes"].value > 100
    assert Path("sb3.html").exists()


@pytest.mark.long
def test_gate_racing_learns_in_under_60_lines():
    path = EXAMPLES / "gate_racing.py"
    assert len(path.read_text(encoding="utf-8").splitlines()) < 60
    runpy.run_path(str(path), run_name="__main__")
    assert jink.evaluate("runs/gates-ppo-1", 200, seed=1)["gates"].value > 8


def test_shipped_policy_drives_in_example_world():
    assert jink.evaluate("drive", 20, world=EXAMPLES / "yard.toml")["seconds_between_crashes"].value > 60


def test_example_vehicles_load():
    assert find_quadrotor(EXAMPLES / "racer.toml").mass_kg == 0.8
    assert jink.evaluate("roam-gap", 8, vehicle=EXAMPLES / "buggy.toml")["pace_m_s"].value > 0.5
