import json
import time

import gymnasium
import numpy as np
import pytest

import jink
from tests.interop.functions import BRAITENBERG_SOURCE, steer


@pytest.mark.parametrize(
    ("episode_count", "settings"),
    [
        (40, {"episode_s": 20}),
        (8, {"episode_s": 10, "vehicle": "turtlebot3"}),
        pytest.param(1_000, {}, marks=pytest.mark.long),
    ],
)
def test_braitenberg_function_gets_exactly_the_evaluation_of_the_baseline(episode_count, settings):
    evaluation = jink.evaluate(jink.wrap_policy(steer, "drive"), episode_count, **settings)
    expected = jink.evaluate("braitenberg", episode_count, **settings)
    np.testing.assert_equal(evaluation.outcomes, expected.outcomes)
    np.testing.assert_equal(evaluation.fingerprints, expected.fingerprints)


@pytest.mark.parametrize("arguments", [("mine:steer", "--task", "drive"), ("mine:policy",)])
def test_commands_import_a_function_or_a_policy(arguments, write_module, run_command):
    write_module("mine", f"{BRAITENBERG_SOURCE}\nimport jink\npolicy = jink.wrap_policy(steer, 'drive')")
    exit_code, stdout, _ = run_command("eval", *arguments, "--episodes=8", "--episode-s=5", "--json")
    expected_coverage = jink.evaluate("braitenberg", 8, episode_s=5).plain()["coverage"]
    assert (exit_code, json.loads(stdout)["coverage"]) == (0, expected_coverage)
    assert run_command("replay", *arguments, "--episode-s=5", "--csv=mine.csv")[0] == 0
    (expected,) = jink.replay("braitenberg", episode_s=5)
    actions = np.genfromtxt("mine.csv", delimiter=",", names=True)["action"][:-1]
    np.testing.assert_array_equal(actions, expected.actions)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("mine:steer",), "does not state its task: give one, such as --task drive"),
        (("mine:steer", "--task=drve"), "unknown task 'drve'; did you mean 'drive'"),
        (("mine:steer", "--task=drive", "--beems=4"), "did you mean '--beams'"),
        (("mine:steer", "--task=drive", "--beams=21"), "raised ValueError: array split"),
        (("mine:stear", "--task=drive"), "the module mine does not define stear"),
        (("mine:np", "--task=drive"), "must be a function or a policy; got module"),
        (("mine.py:steer",), "write my_module for the file my_module.py"),
        (("absent:steer",), "no module absent is installed or in"),
        (
            ("broken:steer",),
            "importing broken raised ZeroDivisionError: division by zero (broken.py, line 2)",
        ),
        (("drive", "--task=flip"), "drive is a policy for drive, not for flip"),
    ],
)
def test_invalid_source_gets_one_line(arguments, message, write_module, run_command):
    write_module("mine", BRAITENBERG_SOURCE)
    write_module("broken", "\n1 / 0")
    exit_code, _, stderr = run_command("eval", *arguments, "--episodes=2")
    assert (exit_code, stderr.count("\n")) == (1, 1)
    assert message in stderr


def test_run_directory_with_a_colon_is_not_imported(table_run, tmp_path):
    (tmp_path / "run:one").symlink_to(table_run.folder)
    assert jink.load_policy("run:one").model == table_run.policy.model


def test_settings_file_cannot_import_its_initial_policy(write_module, run_command, tmp_path):
    write_module("marker", "open('imported', 'w')")
    (tmp_path / "settings.toml").write_text('task = "drive"\nstart_from = "marker:policy"')
    exit_code, _, stderr = run_command("train", "--settings=settings.toml")
    assert (exit_code, "marker:policy" in stderr, (tmp_path / "imported").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("task", "result", "message"),
    [
        ("drive", [1, 1, 1], r"shape \(3,\); expected \(2,\): an integer from 0 to 2"),
        ("drive", [1, np.nan], "the action nan"),
        ("drive", [1, 3], "the action 3; expected an integer from 0 to 2"),
        ("drive", [0.5, 1], "the action 0.5"),
        ("drive", None, "an array of numbers; got None"),
        ("drive", (np.ones(2), None), "if the first item holds the actions, return only that"),
        ("roam", [1, 0], r"shape \(2,\); expected \(2, 2\): a row of speed_m_s, turn"),
        ("roam", [[1, 0], [1, np.nan]], "the action nan"),
        ("hover", np.full((2, 4), np.inf), "the action inf"),
    ],
)
def test_invalid_actions_are_refused(task, result, message):
    policy = jink.wrap_policy(lambda _: result, task, name="mine")
    with pytest.raises(jink.JinkError, match=f"^mine .*{message}"):
        policy.start(2).act(np.ones((2, policy.observation_spec.size)))


def test_continuous_actions_are_clipped_to_the_limits_of_the_vehicle():
    policy = jink.wrap_policy(lambda _: [[9, -9]], "roam", vehicle="turtlebot3")
    actions = policy.start(1).act(np.ones((1, policy.observation_spec.size)))
    np.testing.assert_allclose(actions, [[0.22, -2.84]])


def test_state_is_kept_reset_and_selected_for_each_vehicle():
    def accumulate_state(observations, state):
        state += observations[:, :1, None]
        return state[:, 1, 0] % 3, state

    runner = jink.wrap_policy(accumulate_state, "drive", beams=2, initial_state=[[5], [0]]).start(3)
    observations = np.array([[0, 0], [1, 0], [2, 0]])
    assert runner.act(observations).tolist() == [0, 1, 2]
    runner.reset([False, True, False])
    assert runner.act(observations).tolist() == [0, 1, 1]
    runner.select_envs(np.array([2, 1]))
    assert runner.act(observations[1:]).tolist() == [2, 0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda observations, state: np.ones(2), r"must return the tuple \(actions, state\); got ndarray"),
        (lambda observations, state: (np.ones(2), state.T), r"state of shape \(3, 2\); expected \(2, 3\)"),
        (lambda observations: np.ones(2), "raised TypeError: .* takes 1 positional argument"),
    ],
)
def test_invalid_stateful_function_is_refused(function, message):
    with pytest.raises(jink.JinkError, match=message):
        jink.wrap_policy(function, "drive", initial_state=np.zeros(3)).start(2).act(np.ones((2, 20)))


def test_function_cannot_modify_the_recorded_observations():
    def overwrite_observations(observations):
        actions = steer(observations)
        observations[:] = -1
        return actions

    (recording,) = jink.replay(overwrite_observations, task="drive", episode_s=1)
    assert recording.readings.min() > 0


def test_function_is_never_called_concurrently():
    active_calls = []

    def drive_straight(observations):
        active_calls.append(None)
        time.sleep(0.005)  # releases the GIL to the other batch
        assert len(active_calls) == 1
        active_calls.pop()
        return np.ones(len(observations))

    assert jink.evaluate(drive_straight, 500, task="drive", episode_s=2, world="empty").episodes == 500


def test_dropped_beams_read_as_in_gymnasium_unless_nan_is_requested():
    def record_observations(**policy_settings):
        batches = []

        def command_zero_speed(observations):
            batches.append(observations)
            return np.zeros((len(observations), 2))

        jink.evaluate(
            jink.wrap_policy(command_zero_speed, "roam", **settings, **policy_settings),
            2,
            safety_filter=False,
        )
        return np.array(batches)

    settings = {"vehicle": "turtlebot3", "dropout": 0.2, "episode_s": 1}
    assert np.isnan(record_observations(lost_as_nan=True)).any()
    np.testing.assert_array_equal(record_observations(), record_observations(lost_as_nan=False))
    assert gymnasium.make("jink/Roam-v0", **settings).observation_space.contains(record_observations()[0, 0])


def test_dropped_depth_pixels_read_as_in_gymnasium():
    batches = []

    def stop_rotors(observations):
        batches.append(observations)
        return np.full((len(observations), 4), -1.0)

    jink.evaluate(jink.wrap_policy(stop_rotors, "fly3d"), 2)
    assert np.isfinite(np.concatenate(batches)).all()


def test_wrapped_policy_refuses_another_sensor():
    with pytest.raises(jink.JinkError, match=r"fov_deg = 180\.0, and does not fit fov_deg = 90"):
        jink.evaluate(jink.wrap_policy(steer, "drive"), fov_deg=90)
