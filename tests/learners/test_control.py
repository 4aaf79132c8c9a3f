import gymnasium
import numpy as np
import pytest

from jink import JinkError
from tests.learners.environments import ContinuousBandit, make_learner, make_vector_env

CLIFF_START_STATE = 36
CLIFF_GOAL_STATE = 47


def learn_cliff_walking_path(rule):
    """Train a table on CliffWalking with `rule`, and return the states of its greedy path."""
    settings = {
        "gamma": 0.99,
        "trace": 0.5,
        "explore": 0.1,
        "explore_last": 0.1,
        "step_size": 0.3,
        "patience": 300,
    }
    training_env = gymnasium.make_vec("CliffWalking-v1", 8)
    learner = make_learner("table", training_env, rule=rule, steps=200_000, **settings).learn()
    evaluation_env = gymnasium.make("CliffWalking-v1")
    state, _ = evaluation_env.reset(seed=0)
    path = [state]
    while state != CLIFF_GOAL_STATE and len(path) < 50:
        (action,) = learner.act(np.array([state]))
        state, *_ = evaluation_env.step(action)
        path.append(state)
    return path


def test_q_learning_finds_the_shortest_cliff_walking_path():
    assert learn_cliff_walking_path("q") == [CLIFF_START_STATE, *range(24, 36), CLIFF_GOAL_STATE]


def test_sarsa_avoids_states_adjacent_to_the_cliff():
    path = learn_cliff_walking_path("sarsa")
    assert path[-1] == CLIFF_GOAL_STATE
    assert not set(path) & set(range(26, 34))


def make_scaled_cartpole(num_envs):
    """Return CartPole with the pole angle scaled to about 1, like the other observations."""
    env = gymnasium.make_vec("CartPole-v1", num_envs)
    scales = np.float32([1, 1, 10, 1])
    return gymnasium.wrappers.vector.TransformObservation(env, lambda observations: observations * scales)


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.long)])
@pytest.mark.parametrize(
    ("learner_name", "settings"),
    [
        ("neural", {"gamma": 0.998, "trace": 0.9, "steps": 2e6}),
        pytest.param("ppo", {"steps": 1e6}, marks=pytest.mark.long),  # an example also runs this case
        ("search", {"steps": 1e6, "horizon": 500}),
    ],
)
def test_cartpole_is_solved(learner_name, settings, seed):
    learner = make_learner(learner_name, make_scaled_cartpole(128), seed, **settings).learn()
    env = make_scaled_cartpole(100)
    observations, _ = env.reset(seed=99)
    active_mask = np.ones(env.num_envs, bool)
    episode_lengths = np.zeros(env.num_envs)
    for _ in range(500):
        episode_lengths += active_mask
        observations, _, terminated, _, _ = env.step(learner.act(observations))
        active_mask &= ~terminated
    assert episode_lengths.mean() >= 475


@pytest.mark.parametrize(
    ("learner_name", "settings"),
    [("ppo", {"horizon": 8, "minibatch": 128, "epochs": 4, "entropy": 0}), ("search", {"population": 16})],
)
def test_continuous_actions_are_rescaled_to_the_action_space(learner_name, settings):
    env = make_vector_env(ContinuousBandit, 128)
    learner = make_learner(learner_name, env, steps=60_000, **settings).learn()
    targets = np.linspace(-0.9, 0.9, 7, dtype=np.float32)[:, None]
    np.testing.assert_allclose(3 + 2 * learner.act(targets), 3 + targets, atol=0.1)


@pytest.mark.parametrize(
    ("learner_name", "env_id", "message"),
    [
        ("table", "CartPole-v1", "bounded"),
        ("neural", "Pendulum-v1", "use ppo"),
        ("linear", "Blackjack-v1", "must be a Box"),
    ],
)
def test_unsupported_spaces_raise_an_error(learner_name, env_id, message):
    with pytest.raises(JinkError, match=message):
        make_learner(learner_name, gymnasium.make_vec(env_id, 2))
