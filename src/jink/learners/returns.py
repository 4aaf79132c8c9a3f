"""λ-returns, the targets of the neural learners."""

import numpy as np

from jink.backends import ops
from jink.backends.jit import kernel
from jink.backends.ops import Condition, Real, equation
from jink.core.arrays import Bools, Floats


def compute_lambda_returns(
    rewards: Floats, next_values: Floats, lambdas: Floats, terminated: Bools, gamma: float
) -> Floats:
    """Compute G[t] = r[t] + gamma ((1 - λ[t]) V[t + 1] + λ[t] G[t + 1]), or r[t] at a terminal step.

    This is the forward view of eligibility traces. All arrays are [steps, num_envs].

    Args:
        rewards: The rewards r.
        next_values: The values V[t + 1] of the successor states.
        lambdas: The trace decay λ, which must be 0 where an episode ends, and is taken as 0 at the last step.
        terminated: Whether the successor state is terminal. A time limit is not terminal.
        gamma: The discount factor.

    Returns:
        The λ-returns G.
    """
    returns = np.empty_like(rewards)
    _fill_lambda_returns(rewards, next_values, lambdas, terminated, gamma, returns)
    return returns


@equation
def compute_lambda_return(
    reward: Real, next_value: Real, trace_decay: Real, terminated: Condition, next_return: Real, gamma: Real
) -> Real:
    """Return G[t] of `compute_lambda_returns`, given `next_return`, which is G[t + 1]."""
    bootstrap_value = next_value + trace_decay * (next_return - next_value)
    return ops.where(terminated, reward, reward + gamma * bootstrap_value)


@kernel
def _fill_lambda_returns(
    rewards: Floats, next_values: Floats, lambdas: Floats, terminated: Bools, gamma: float, returns: Floats
) -> None:
    step_count, num_envs = rewards.shape
    for step in range(step_count - 1, -1, -1):
        next_returns = returns[step + 1] if step + 1 < step_count else next_values[step]
        for env_index in range(num_envs):
            returns[step, env_index] = compute_lambda_return(
                rewards[step, env_index],
                next_values[step, env_index],
                lambdas[step, env_index],
                terminated[step, env_index],
                next_returns[env_index],
                np.float32(gamma),
            )
