"""Training with a user's reward function, from Python, from the command line and in a study."""

import functools
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import jink
from examples.custom_task import Balance
from jink.training.config import RunConfig
from jink.training.custom_reward import REWARDS
from jink.training.trainer import Trainer
from tests.studies.helpers import SMALL_STUDY, write_study

REWARD_MODULE = """
import jink

@jink.register_reward
def crash_early(info):
    return 1.0 * info["outcome"]["collided"]
"""


@pytest.fixture(autouse=True)
def isolate_imports(monkeypatch):
    monkeypatch.setattr(REWARDS, "_entries", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("my_rewards", None)


def create_trainer(reward, task="drive", **settings):
    defaults = {"learner": "table", "pool": 2} if task == "drive" else {}
    values = {"task": task, "envs": 20, "reward": reward and "mine"} | defaults | settings
    return Trainer(RunConfig.resolve(values), 1, reward)


def compute_drive_reward(info):
    return np.where(info["outcome"]["collided"], -1, 0.01 * (info["action"] == 1))


def test_numpy_copy_of_the_built_in_reward_gives_the_same_run(quick_settings):
    settings = quick_settings | {"straight_reward": 0.01, "progress": False}
    expected_run = jink.train("drive", "table", **settings)
    run = jink.train("drive", "table", reward=compute_drive_reward, **settings)
    np.testing.assert_equal(run.policy.weights, expected_run.policy.weights)
    assert 'reward = "compute_drive_reward"' in (run.folder / "settings.toml").read_text()
    assert "compute_drive_reward" in run.report.read_text(encoding="utf-8")


def test_learner_gets_the_function_s_rewards_and_zero_on_reset_steps():
    def measure_distance(info):
        return np.linalg.norm(info["state"]["position_m"] - info["previous_state"]["position_m"], axis=1)

    trainer = create_trainer(measure_distance, speed_m_s=10)
    results = [trainer.learner._runner.step(np.ones(20, int)) for _ in range(200)]
    valid_mask = np.array([result.valid_mask for result in results])
    assert not valid_mask.all()
    expected_rewards = valid_mask * 10 * trainer.config.training_task.dt_s
    np.testing.assert_allclose([result.rewards for result in results], expected_rewards, atol=1e-4)


def test_custom_task_takes_a_reward_function():
    def compute_reward(info):
        return info["reward_terms"]["task"] - 0.05 * (1 - abs(info["state"]["x_m"])) + info["action"][:, 0]

    runner = create_trainer(compute_reward, Balance.name).learner._runner
    np.testing.assert_allclose(runner.step(np.full((20, 1), 0.5, np.float32)).rewards, 4, atol=1e-6)


def modify_state(info):
    info["state"]["position_m"] -= 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda info: 1.0, r"mine must return one reward for each environment.* not \(\)"),
        (lambda info: info["state"]["position_m"], r"with the shape \(\d+,\), not \(\d+, 2\)"),
        (lambda info: None, "must return real numbers, not NoneType"),
        (lambda info: info["state"]["speed"], r"KeyError: 'speed' \(test_.*state \(position_m, heading\)"),
        (lambda info: np.where(info["step_count"] == 3, np.nan, 0), "nan for environment 0, at step 3 "),
        (lambda info: np.where(info["step_count"] == 2, -np.inf, 0), "-inf for environment 0, at step 2 "),
        (modify_state, "read-only"),
    ],
)
def test_faulty_function_is_named_in_the_error(function, message):
    with pytest.raises(jink.JinkError, match=message):
        create_trainer(function).learner.train_iteration()


@pytest.mark.parametrize(
    ("reward", "message"), [(3, "must be a function"), ("absent", "not registered"), (len, "shape")]
)
def test_invalid_reward_fails_before_a_directory_is_created(reward, message):
    with pytest.raises(jink.JinkError, match=message):
        jink.train("drive", "table", reward=reward, pool=2)
    assert not list(Path().iterdir())


def test_resume_requires_the_same_function(quick_settings):
    def interrupt_once(calls, info):
        calls.append(len(info["reward"]))
        if len(calls) == 900:
            raise KeyboardInterrupt
        return info["reward"]

    reward = functools.partial(interrupt_once, [])
    with pytest.raises(KeyboardInterrupt):
        jink.train("drive", "table", reward=reward, out="run", progress=False, **quick_settings)
    with pytest.raises(jink.JinkError, match=r"'interrupt_once' is not registered.*reward=function"):
        jink.resume("run")
    with pytest.raises(jink.JinkError, match="trains with the reward interrupt_once, not compute_drive"):
        jink.resume("run", reward=compute_drive_reward)
    assert jink.resume("run", reward=reward, progress=False).curve[-1]["steps"] >= quick_settings["steps"]
    assert len(reward.args[0]) > 900


@pytest.mark.parametrize("name", ["crash_early", "my_rewards:crash_early", "my_rewards.crash_early"])
def test_no_file_causes_an_import(run_command, monkeypatch, name):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("my_rewards.py").write_text(REWARD_MODULE)
    Path("settings.toml").write_text(f'task = "drive"\nreward = "{name}"')
    study_path = write_study(f'{SMALL_STUDY}[vary]\nreward = ["built-in", "{name}"]')
    for arguments in (["train", "--settings", "settings.toml"], ["study", study_path]):
        exit_code, _, stderr = run_command(*arguments)
        assert exit_code == 1
        assert "is not registered" in stderr
    assert "my_rewards" not in sys.modules


def run_documented_program(index):
    page = (Path(__file__).parents[2] / "docs/own-tasks.md").read_text(encoding="utf-8")
    program = re.findall(r"```py\n(.*?)```", page, re.DOTALL)[index]
    assert len(program.splitlines()) < 15
    namespace = {}
    exec(program, namespace)
    return namespace


def test_documented_programs_run():
    assert run_documented_program(1)["keep_clear"] is REWARDS["keep_clear"].function
    assert run_documented_program(2)["info"]["reward_terms"] == {"straight": 0, "collision": -1}
    assert run_documented_program(3)["ranges_m"].shape == (30, 100)


@pytest.mark.long
def test_documented_reward_learns_to_drive():
    assert run_documented_program(0)["run"].evaluation["seconds_between_crashes"].value > 60


def test_imported_reward_is_an_arm_of_a_study(run_command):
    Path("my_rewards.py").write_text(REWARD_MODULE)
    path = write_study(SMALL_STUDY + '[vary]\nreward = ["built-in", "crash_early"]')
    exit_code, stdout, _ = run_command("study", path, "--import", "my_rewards", "--workers", 1)
    assert exit_code == 0
    assert "reward = built-in" in stdout.partition(" is best")[0]
    assert "rewards: built-in, crash_early" in run_command("--import=my_rewards", "list")[1]
