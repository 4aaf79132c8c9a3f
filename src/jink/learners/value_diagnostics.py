"""Compares a learner's value estimates with Monte Carlo returns."""

import math
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from jink.core.arrays import Floats
from jink.learners.env_runner import EnvRunner
from jink.learners.learner import Learner
from jink.learners.observations import copy_observations

_MIN_DISCOUNT = 0.01  # A rollout stops when the cumulative discount of every episode is below this.
_MAX_ROLLOUT_STEPS = 1_000


class ValueDiagnostics:
    """Rolls out a learner's greedy policy from the same initial states at each measurement."""

    def __init__(self, env: VectorEnv[Any, Any, Any], seed: int = 0) -> None:
        """Record the initial observations that `env` has for `seed`."""
        self._runner = EnvRunner(env, seed)
        self._seed = seed
        self._initial_observations = copy_observations(self._runner.observations)
        self._previous_values: Floats | None = None

    def compute_metrics(self, learner: Learner[Any]) -> dict[str, float]:
        """Compare the predicted values of the initial states with the returns from them.

        Args:
            learner: The learner to evaluate. It is not modified.

        Returns:
            The mean predicted value, the mean return, their mean absolute difference, and the mean change
            of the values since the previous call. It is empty if `learner` has no value function.
        """
        values = learner.predict_values(self._initial_observations)
        if values is None:
            return {}
        state_values = values.max(axis=1)
        returns = self._compute_returns(learner)
        previous_values = self._previous_values
        value_change = math.nan if previous_values is None else np.abs(values - previous_values).mean()
        self._previous_values = values
        return {
            "value_change": float(value_change),
            "predicted_value": float(state_values.mean()),
            "realised_return": float(returns.mean()),
            "value_gap": float(np.abs(state_values - returns).mean()),
        }

    def _compute_returns(self, learner: Learner[Any]) -> Floats:
        """Return the discounted return of the first episode in each environment."""
        runner = self._runner
        weights = learner.get_weights()
        runner.reset(self._seed)
        returns = np.zeros(runner.num_envs)
        discounts = np.ones(runner.num_envs)
        state = None
        for _ in range(_MAX_ROLLOUT_STEPS):
            state, actions = learner.act_with_state(state, runner.observations.actor, weights)
            result = runner.step(actions)
            returns += discounts * result.rewards
            discounts *= learner.settings.gamma * ~result.terminated
            if result.truncated.any():  # A time limit is not terminal, so bootstrap from the final state.
                final_values: Any = learner.predict_values(runner.final_observations, state)
                returns += discounts * result.truncated * final_values.max(axis=1)
                discounts *= ~result.truncated
            if discounts.max() < _MIN_DISCOUNT:
                break
        return returns
