"""Small environments whose values are known exactly."""

from bisect import bisect_left

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from jink.learners import get_learner_class


class RandomMdp(gymnasium.Env):
    """Six states with random transition probabilities and rewards. The last state is terminal."""

    TERMINAL_STATE = 5
    observation_space = spaces.Discrete(6)
    action_space = spaces.Discrete(2)
    transition_probabilities = np.random.default_rng(0).dirichlet(np.ones(6), (6, 2))
    cumulative_probabilities = transition_probabilities.cumsum(axis=-1)
    rewards = np.random.default_rng(1).uniform(-1, 1, (6, 2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(self.TERMINAL_STATE))
        return self.state, {}

    def step(self, action):
        reward = self.rewards[self.state, action]
        self.state = bisect_left(self.cumulative_probabilities[self.state, action], self.np_random.random())
        return self.state, reward, self.state == self.TERMINAL_STATE, False, {}

    @classmethod
    def compute_q_values(cls, gamma, epsilon=0.0):
        """Return the epsilon-greedy action values of the non-terminal states, by value iteration."""
        q_values = np.zeros((6, 2))
        for _ in range(1000):
            state_values = (1 - epsilon) * q_values.max(axis=1) + epsilon * q_values.mean(axis=1)
            state_values[cls.TERMINAL_STATE] = 0
            q_values = cls.rewards + gamma * cls.transition_probabilities @ state_values
        return q_values[: cls.TERMINAL_STATE]


class TwoStateEnv(gymnasium.Env):
    """State 0 leads to state 1, which gives a reward of 1 per step until termination or truncation."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)

    def __init__(self, terminates=False):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return 0, {}

    def step(self, action):
        self.step_count += 1
        done = self.step_count == (2 if self.terminates else 3)
        return 1, float(self.step_count > 1), done and self.terminates, done and not self.terminates, {}


class PrivilegedStateEnv(gymnasium.ObservationWrapper):
    """Moves a two-state environment's state to the privileged group, and gives the actor a constant."""

    def __init__(self, terminates=False):
        super().__init__(TwoStateEnv(terminates))
        self.observation_space = spaces.Dict(actor=spaces.Box(0, 1, (2,)), privileged=spaces.Box(0, 1, (1,)))

    def observation(self, state):
        return {"actor": np.ones(2, np.float32), "privileged": np.float32([state])}


class ChainEnv(gymnasium.Env):
    """A chain of 32 steps with one action, in which only the last step has a reward."""

    LENGTH = 32
    observation_space = spaces.Discrete(LENGTH + 1)
    action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return self.state, {}

    def step(self, action):
        self.state += 1
        terminated = self.state == self.LENGTH
        return self.state, float(terminated), terminated, False, {}


class ContinuousBandit(gymnasium.Env):
    """One-step episodes in which the optimal action is 3 + the observation."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(1, 5, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.target, {}

    def step(self, action):
        return self.target, -float((action - 3 - self.target)[0] ** 2), True, False, {}


def make_vector_env(make_env, num_envs=16, autoreset_mode=AutoresetMode.NEXT_STEP):
    return SyncVectorEnv([make_env] * num_envs, autoreset_mode=autoreset_mode)


def make_learner(learner_name, env, seed=0, **settings):
    learner_type = get_learner_class(learner_name)
    return learner_type(env, learner_type.settings_class.parse(settings), seed)
