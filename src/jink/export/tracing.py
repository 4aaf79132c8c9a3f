"""The function that every export format traces: one step of one vehicle."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jink.core.arrays import Tensor
from jink.policies.policy import Policy
from jink.policies.step_function import PolicyState


class TraceableStep(NamedTuple):
    """A function from `readings` and `memory` to `actions` and `next_memory`, with its signature.

    `memory` is the difference between the recurrent state and its initial value, so it is zero at the start
    of an episode. A policy without a recurrent state has neither `memory` nor `next_memory`.
    """

    function: Callable[..., tuple[Tensor, ...]]
    inputs: dict[str, jax.ShapeDtypeStruct]
    output_names: list[str]


def make_traceable_step(policy: Policy) -> TraceableStep:
    """Return the step function of `policy` for one vehicle, with the weights as constants."""
    initial_state = policy.create_initial_state(1).recurrent
    inputs = {"readings": jax.ShapeDtypeStruct((1, policy.observation_spec.size), np.float32)}
    output_names = ["actions"]
    if initial_state.size:
        inputs["memory"] = jax.ShapeDtypeStruct(initial_state.shape, np.float32)
        output_names.append("next_memory")

    def run_step(observations: Tensor, state_offset: Tensor = 0) -> tuple[Tensor, ...]:
        state = PolicyState(jnp.asarray(state_offset + initial_state))
        state, actions = policy.step(policy.parameters, state, observations)
        return (actions, state.recurrent - initial_state) if initial_state.size else (actions,)

    return TraceableStep(run_step, inputs, output_names)
