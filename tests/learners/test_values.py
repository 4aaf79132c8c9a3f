from functools import partial

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from jink.learners.learner import DivergenceError
from jink.learners.observations import Observations
from jink.learners.value_diagnostics import ValueDiagnostics
from tests.learners.environments import ChainEnv, RandomMdp, TwoStateEnv, make_learner, make_vector_env

SETTINGS_BY_LEARNER = {
    "table": {},
    "linear": {"step_size": 0.1, "patience": 100},
    "neural": {"hidden": [32], "horizon": 8, "minibatch": 64, "step_size": 0.01},
    "ppo": {"hidden": [32], "horizon": 8, "minibatch": 64, "step_size": 0.01},
}


def predict_values(learner, states):
    return learner.predict_values(Observations(np.array(states)[:, None]))


@pytest.mark.parametrize(
    ("learner_name", "td_lambda"),
    [
        ("table", 0),
        ("table", 0.8),
        ("linear", 0.8),
        ("neural", 0.8),
        pytest.param("linear", 0, marks=pytest.mark.long),
        pytest.param("neural", 0, marks=pytest.mark.long),
    ],
)
def test_q_learning_converges_to_optimal_values_and_sarsa_to_on_policy_values(learner_name, td_lambda):
    optimal_values = RandomMdp.compute_q_values(0.9)
    on_policy_values = RandomMdp.compute_q_values(0.9, epsilon=0.6)
    assert np.abs(optimal_values - on_policy_values).min() > 0.3
    for rule, expected_values in [("q", optimal_values), ("sarsa", on_policy_values)]:
        settings = {"rule": rule, "trace": td_lambda, "gamma": 0.9, "explore": 0.6, "explore_last": 0.6}
        settings |= SETTINGS_BY_LEARNER[learner_name]
        learner = make_learner(learner_name, make_vector_env(RandomMdp), steps=200_000, **settings).learn()
        np.testing.assert_allclose(predict_values(learner, range(5)), expected_values, atol=0.1)


@pytest.mark.parametrize("autoreset_mode", AutoresetMode)
@pytest.mark.parametrize("learner_name", SETTINGS_BY_LEARNER)
def test_values_bootstrap_through_truncation_but_not_termination(learner_name, autoreset_mode):
    settings = SETTINGS_BY_LEARNER[learner_name]
    for terminates, expected_values in [(False, [1, 2]), (True, [0.5, 1])]:
        env = make_vector_env(partial(TwoStateEnv, terminates), autoreset_mode=autoreset_mode)
        learner = make_learner(learner_name, env, steps=15_000, gamma=0.5, **settings).learn()
        assert predict_values(learner, [0, 1]).max(axis=1) == pytest.approx(expected_values, abs=0.03)


@pytest.mark.parametrize("learner_name", ["table", "linear"])
def test_eligibility_traces_propagate_a_reward_within_one_episode(learner_name):
    settings = {"steps": ChainEnv.LENGTH, "gamma": 0.9, "trace": 0.8, "step_size": 1, "patience": 1e12}
    learner = make_learner(learner_name, make_vector_env(ChainEnv, 1), **settings).learn()
    eligibilities = (0.9 * 0.8) ** np.arange(ChainEnv.LENGTH)[::-1]
    if learner_name == "linear":  # Each update is split equally between the state's weight and the bias.
        eligibilities = (eligibilities + eligibilities.sum()) / 2
    last_states = np.arange(24, ChainEnv.LENGTH)
    assert predict_values(learner, last_states).ravel() == pytest.approx(eligibilities[last_states])


def test_value_diagnostics_detect_biased_values():
    learner = make_learner("table", make_vector_env(RandomMdp), gamma=0.9)
    diagnostics = ValueDiagnostics(make_vector_env(RandomMdp, 2_000))
    optimal_values = np.vstack([RandomMdp.compute_q_values(0.9), [0, 0]])
    learner.set_weights({"table": optimal_values})
    exact_metrics = diagnostics.compute_metrics(learner)
    learner.set_weights({"table": optimal_values + 1})
    biased_metrics = diagnostics.compute_metrics(learner)
    assert exact_metrics["predicted_value"] == pytest.approx(exact_metrics["realised_return"], abs=0.05)
    assert biased_metrics["predicted_value"] - biased_metrics["realised_return"] == pytest.approx(1, abs=0.05)
    assert biased_metrics["value_change"] == pytest.approx(1)


@pytest.mark.parametrize("learner_name", SETTINGS_BY_LEARNER)
def test_diverging_values_raise_an_error(learner_name):
    settings = SETTINGS_BY_LEARNER[learner_name] | {"step_size": 1e4}
    with pytest.raises(DivergenceError, match=r"diverged.*step_size"):
        make_learner(learner_name, make_vector_env(RandomMdp), steps=50_000, **settings).learn()
