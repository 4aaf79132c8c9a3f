import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from jink import JinkError
from jink.learners.recurrence import sample_sequence_indices
from tests.learners.environments import make_learner, make_vector_env


class DelayedCueEnv(gymnasium.Env):
    """Shows a random sign once. After 3 to 6 identical observations, the action must repeat that sign.

    The last observation does not depend on the sign, so a policy without memory is right half of the time.
    """

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        self.remaining_steps = int(self.np_random.integers(4, 8))
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action):
        terminated = self.remaining_steps == 0
        self.remaining_steps -= 1
        reward = float(terminated and action == self.cue)
        return np.float32([0, self.remaining_steps == 0]), reward, terminated, False, {}


def measure_success_rate(learner, episode_count=200):
    env = DelayedCueEnv()
    success_count = 0
    for seed in range(episode_count):
        observation, _ = env.reset(seed=1_000 + seed)
        state = None
        terminated = False
        while not terminated:
            state, (action,) = learner.act_with_state(state, observation[None])
            observation, reward, terminated, _, _ = env.step(action)
        success_count += reward
    return success_count / episode_count


@pytest.mark.parametrize(
    ("learner_name", "network", "autoreset_mode", "expected_rate"),
    [
        ("ppo", "gru", AutoresetMode.NEXT_STEP, pytest.approx(1)),
        ("neural", "gru", AutoresetMode.SAME_STEP, pytest.approx(1)),
        ("ppo", "mlp", AutoresetMode.NEXT_STEP, pytest.approx(0.5, abs=0.1)),
    ],
)
def test_only_a_gru_recalls_a_delayed_cue(learner_name, network, autoreset_mode, expected_rate):
    env = make_vector_env(DelayedCueEnv, 32, autoreset_mode)
    settings = {"steps": 30_000, "horizon": 16, "minibatch": 128, "hidden": [16], "step_size": 5e-3}
    learner = make_learner(learner_name, env, network=network, **settings).learn()
    assert measure_success_rate(learner) == expected_rate


@pytest.mark.parametrize("autoreset_mode", AutoresetMode)
def test_unrolled_states_equal_the_states_of_the_rollout(autoreset_mode):
    env = make_vector_env(DelayedCueEnv, 4, autoreset_mode)
    learner = make_learner("neural", env, network="gru", gru_size=3, horizon=10)
    learner._collect_rollout()  # the next rollout starts in mid-episode
    batch = learner._collect_rollout()
    states, reset_mask = batch.sequences
    np.testing.assert_array_equal(reset_mask, batch.observations.actor[:, 0] != 0)
    np.testing.assert_array_equal(reset_mask, ~states.any(axis=1))
    head_inputs = learner._compute_batch_head_inputs(learner._optimizer.parameters, batch)
    continues = ~reset_mask[4:]
    np.testing.assert_allclose(head_inputs[:-4, -3:][continues], states[4:][continues], atol=1e-6)


def test_sequence_minibatches_hold_each_environment_once_in_time_order():
    indices = sample_sequence_indices(np.random.default_rng(0), 5, 6, minibatch_size=11, epoch_count=1)
    steps, env_indices = np.divmod(indices.reshape(3, 5, 2), 6)
    assert (steps == np.arange(5)[:, None]).all()
    assert (env_indices == env_indices[:, :1]).all()
    assert sorted(env_indices[:, 0].ravel()) == list(range(6))


def test_act_refuses_a_recurrent_network():
    learner = make_learner("ppo", make_vector_env(DelayedCueEnv, 2), network="gru")
    with pytest.raises(JinkError, match="act_with_state"):
        learner.act(np.zeros((1, 2), np.float32))
