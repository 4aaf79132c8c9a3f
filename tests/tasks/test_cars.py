"""The environments of `roam` and `navigate`, and the shipped policies in them."""

import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import jink
from jink.tasks import make_task
from jink.tasks.task import Split
from tests.factories import create_real_car_env


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # actions are in SI units
@pytest.mark.parametrize(("name", "settings"), [("Navigate", {}), ("Drive", {"vehicle": "f1tenth"})])
def test_environment_passes_gymnasium_checker(name, settings):
    check_env(gymnasium.make(f"jink/{name}-v0", pool=4, render_mode="rgb_array", **settings).unwrapped)


def test_task_settings_import_neither_numba_nor_jax():
    program = "import sys, jink.tasks.cars.task; print(sorted({'numba', 'jax'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_dropped_beams_are_finite_by_default_in_gymnasium():
    env = gymnasium.make_vec("jink/Navigate-v0", 64, pool=4)
    observations, _ = env.reset(seed=0)
    assert observations in env.observation_space


def test_dropped_beams_are_nan_if_lost_as_nan_is_set():
    observations, _ = gymnasium.make_vec("jink/Navigate-v0", 64, pool=4, lost_as_nan=True).reset(seed=0)
    assert np.isnan(observations).mean() == pytest.approx(0.01, rel=0.3)


def test_goal_is_observed_in_body_frame_and_arrival_terminates():
    env, observation = create_real_car_env(
        (10, 10, 90), {"size_m": 20}, "navigate", goal=(9.9, 14), goal_radius_m=1
    )
    beam_count = env.task.vehicle.beams
    assert observation.shape == (724,)
    assert observation[beam_count:] == pytest.approx([4, 0.1, 0, 0], abs=1e-5)
    terminated = False
    while not terminated:
        (observation,), (reward,), (terminated,), _, _ = env.step(np.array([[1.0, 0]]))
        assert reward >= 0
    assert observation[beam_count:] == pytest.approx([0.95, 0.1, 1, 0], abs=0.051)


def test_episodes_do_not_depend_on_thread_count():
    def collect_final_observations(thread_count):
        env = gymnasium.make_vec("jink/Navigate-v0", 512, pool=16, threads=thread_count, scatter=1)
        env.reset(seed=1)
        for _ in range(30):
            observations, *_ = env.step(np.full((512, 2), 1.5))
        return observations

    np.testing.assert_array_equal(collect_final_observations(1), collect_final_observations(3))


def test_selected_environments_continue_unchanged():
    task = make_task("navigate", {"scatter": 1})
    full_env = task.make_eval_env(Split.TEST, 0, range(4))
    reduced_env = task.make_eval_env(Split.TEST, 0, range(4))
    actions = np.tile([0.05, 1.0], (4, 1))
    for env in (full_env, reduced_env):
        env.reset()
        env.step(actions)
    indices = np.array([1, 3])
    assert reduced_env.select_envs(indices)
    *expected_outputs, _ = full_env.step(actions)
    *outputs, _ = reduced_env.step(actions[indices])
    for output, expected in zip(outputs, expected_outputs, strict=True):
        np.testing.assert_array_equal(output, expected[indices])
    np.testing.assert_array_equal(reduced_env.get_true_state(), full_env.get_true_state()[indices])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("navigate-jackal", "--vehicle", "turtlebot3"), "does not fit"),
        (("navigate-jackal", "--beams", "100"), "beams = 720"),
        (("drive-f1tenth", "--vehicle", "hummingbird"), "unknown car"),
        (("flip", "--vehicle", "jackal"), "unknown vehicle"),
        (("navigate-jackal", "--world", "ring.toml", "--start", "8,8,0"), "inside a wall"),
        (("navigate-jackal", "--world", "ring.toml", "--goal", "8,3.1"), "inside a wall"),
        (("navigate-jackal", "--world", "ring.toml", "--start", "-2.5,8,0"), "(-2.5, 8) is inside"),
        (("navigate-jackal", "--world", "."), "BARN"),
        (("drive", "--vehicle", "f1tenth", "--fov-deg", "90"), "needs a laser"),
    ],
)
def test_invalid_settings_give_one_line_error(arguments, message, run_command, tmp_path):
    (tmp_path / "ring.toml").write_text("size_m = 16\n[[circle]]\nat_m = [8, 8]\nradius_m = 5")
    exit_code, _, stderr = run_command("eval", *arguments, "--episodes", 2)
    assert (exit_code, stderr.count("\n")) == (1, 1)
    assert message in stderr


def test_shipped_jackal_meets_documented_barn_results_and_beats_baseline(barn_directory, run_command):
    _, stdout, _ = run_command(
        "eval", "navigate-jackal", "--world", barn_directory, "--episodes", 200, "--json"
    )
    result = json.loads(stdout)
    assert result["success"] >= 0.975
    assert result["score"] >= 0.48
    assert 0.5 < result["baseline"]["success"] < result["success"]


def test_shipped_jackal_crosses_dynabarn(shared_data_directory):
    evaluation = jink.evaluate("navigate-jackal", 360, world=shared_data_directory / "dynabarn")
    assert evaluation["success"].value >= 0.86


@pytest.mark.parametrize("name", ["f1tenth_berlin", "f1tenth_columbia_p2"])
def test_shipped_f1tenth_laps_real_tracks(name, find_real_map):
    evaluation = jink.evaluate("drive-f1tenth", 64, world=find_real_map(name))
    assert evaluation["lap_m_s"].value >= 3
    assert evaluation["seconds_between_crashes"].value >= 600


def test_shipped_f1tenth_roams_map_with_dead_ends(find_real_map):
    evaluation = jink.evaluate("drive-f1tenth", 32, world=find_real_map("mit_stata_yaw"))
    assert evaluation["seconds_between_crashes"].value >= 120
    assert evaluation["straightness"].value > 0.8


@pytest.mark.parametrize("name", ["tb3_dot_path", "nav2_depot_025"])
def test_shipped_turtlebot_reaches_goals_on_real_maps(name, find_real_map):
    assert jink.evaluate("navigate-turtlebot3", 200, world=find_real_map(name))["success"].value >= 0.97


def test_shipped_f1tenth_reaches_goals_in_generated_worlds():
    assert jink.evaluate("navigate-f1tenth", 200)["success"].value >= 0.85


def test_shipped_turtlebot_roams_generated_worlds():
    evaluation = jink.evaluate("drive-turtlebot3", 100)
    assert evaluation["seconds_between_crashes"].value > 1_000
    assert evaluation["straightness"].value > 0.75


def test_shipped_jackal_escapes_dead_end():
    world = {"size_m": 12, "shape": [{"kind": "u", "at_m": (6, 6), "size_m": (3, 2.5), "angle_deg": 180}]}
    evaluation = jink.evaluate("navigate-jackal", 20, world=world, start=(6.5, 6, 0), goal=(10, 6))
    assert evaluation["success"].value >= 0.9


def test_simple_car_policy_transfers_to_f1tenth():
    evaluation = jink.evaluate("drive", 64, vehicle="f1tenth", speed_m_s=2)
    assert evaluation["seconds_between_crashes"].value > 200
    assert evaluation["pace_m_s"].value > 1.2


def test_shipped_f1tenth_keeps_lapping_through_a_hairpin(shared_data_directory):
    world = shared_data_directory / "regressions/maps/apex30.yaml"
    evaluation = jink.evaluate("drive-f1tenth", 24, world=world, safety_filter=False)
    assert evaluation["lap_m_s"].value >= 0.9 * evaluation["pace_m_s"].value


@pytest.mark.parametrize("has_filter", [False, True])
def test_shipped_turtlebot_passes_between_chair_legs(has_filter, shared_data_directory):
    world = shared_data_directory / "regressions/worlds/chair_legs.toml"
    evaluation = jink.evaluate("navigate-turtlebot3", 100, world=world, safety_filter=has_filter)
    assert evaluation["crashed"].value == 0
    assert evaluation["success"].value >= 0.98
