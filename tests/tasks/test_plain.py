import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import jink
from examples.custom_task import Balance
from jink.tasks.task import Split


def test_custom_task_is_trained_evaluated_and_replayed(open_page, run_command):
    run = jink.train("balance", steps=600_000, checks=3, progress=False)
    assert run.curve[0]["success"] == 0
    assert jink.evaluate(run, 200, seed=1)["success"].value > 0.95
    assert open_page(run.report).locator(".charts h3").all_inner_texts() == [
        *Balance.truth_names,
        *Balance.actions,
    ]
    assert "GIF" in run_command("replay", run.folder, "--gif", "a.gif")[2]


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_custom_task_passes_gymnasium_checker():
    check_env(gymnasium.make("jink/Balance-v0").unwrapped, skip_render_check=True)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (
            {"begin": lambda self, uniform: [uniform(0, 1)]},
            "begin must .* the 4 entries of truth_names, not 1",
        ),
        ({"read": lambda self, state, uniform: state[:3]}, "read must .* the 4 entries of readings, not 3"),
        ({"advance": lambda self, state, actions: (state, actions, False)}, r"rewards .* not \(1, 5\)"),
        (
            {"advance": lambda self, state, actions: (state, np.nan, state[0] > 1)},
            "the reward nan for robot 0",
        ),
    ],
)
def test_faulty_method_is_named_in_the_error(methods, message):
    def step_once():
        env = type("Faulty", (Balance,), methods | {"__module__": __name__})().make_train_env(5)
        env.reset(seed=0)
        env.step(np.zeros((5, 1)))

    with pytest.raises(jink.JinkError, match=message):
        step_once()


def run_with_zero_actions(episodes, **settings):
    env = Balance(**settings).make_eval_env(Split.TEST, 0, episodes)
    env.reset()
    return [
        np.stack(column)
        for column in zip(*(env.step(np.zeros((len(episodes), 1)))[:4] for _ in range(90)), strict=True)
    ]


def test_episode_is_independent_of_batch():
    for batched, single in zip(
        run_with_zero_actions(range(9)), run_with_zero_actions(range(7, 8)), strict=True
    ):
        np.testing.assert_allclose(batched[:, 7], single[:, 0], rtol=1e-5)


def test_step_after_truncation_only_resets():
    _, rewards, terminated, truncated = run_with_zero_actions(range(1), episode_s=0.08)
    assert not terminated.any()
    assert np.flatnonzero(truncated).tolist() == list(range(3, 90, 5))
    assert np.flatnonzero(rewards == 0).tolist() == list(range(4, 90, 5))


def test_built_in_task_name_cannot_be_registered():
    with pytest.raises(jink.JinkError, match="not built in"):
        jink.register(type("CustomTask", (), {"name": "flip"}))
