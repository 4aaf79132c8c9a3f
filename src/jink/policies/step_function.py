"""The interface of every policy: `step(parameters, state, observations) -> (state, actions)`."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from jink.backends.ops import get_namespace
from jink.core.array_spec import ArraySpec
from jink.core.arrays import Floats, Tensor, Weights
from jink.policies.adapters.scan_downsampling import ScanDownsampler


class PolicyState(NamedTuple):
    """The state of a policy, with one row for each vehicle. A step reads only `recurrent`."""

    recurrent: Tensor
    """[vehicles, m], float32, in the layout of the policy's `state_spec`."""
    applied_actions: Tensor | None = None
    """The actions of the last step, or those that replaced them. None before the first step."""
    outputs: Tensor | None = None
    """The network's outputs in the last step, if the policy has a network."""
    observed: Tensor | None = None
    """The adapter's state after the last observations and before the last actions."""


class StepFunction(ABC):
    """The pure functions of a policy, which NumPy evaluates and JAX traces in float32.

    They modify none of their arguments. `step` computes in the array namespace of its observations.
    """

    @property
    @abstractmethod
    def observation_spec(self) -> ArraySpec:
        """The layout of one vehicle's observation."""

    @property
    def state_spec(self) -> ArraySpec:
        """The layout of `PolicyState.recurrent`."""
        return ArraySpec()

    @property
    def parameters(self) -> Weights:
        """The trainable arrays that `step` takes, by name."""
        return {}

    @property
    def downsampler(self) -> ScanDownsampler | None:
        """The downsampler of a real car's scan, which defines the required field of view and range."""
        return None

    @property
    def needs_odometry(self) -> bool:
        """Whether a real car's actions depend on its measured speed and yaw rate."""
        return False

    def create_initial_state(self, vehicle_count: int) -> PolicyState:
        """Return the state of `vehicle_count` vehicles before their first step."""
        return PolicyState(np.zeros((vehicle_count, self.state_spec.size), np.float32))

    @abstractmethod
    def step(
        self, parameters: Weights, state: PolicyState, observations: Tensor
    ) -> tuple[PolicyState, Tensor]:
        """Compute the actions for one control period.

        Args:
            parameters: Arrays with the names and shapes of `self.parameters`.
            state: The initial state, or the result of the previous step.
            observations: [vehicles, d], float32, in the layout of `observation_spec`.

        Returns:
            The next state, and the actions: [vehicles] integers or [vehicles, k] float32 values.
        """

    def set_applied_actions(self, state: PolicyState, actions: Tensor) -> PolicyState:
        """Return a copy of `state` with `applied_actions` set to the executed `actions`."""
        return state._replace(applied_actions=actions)

    def reset_state(self, state: PolicyState, mask: Tensor) -> PolicyState:
        """Return `state` with a new episode started for the vehicles where `mask` [vehicles] is true."""
        xp = get_namespace(state.recurrent, mask)
        initial_state = self.create_initial_state(1).recurrent
        return state._replace(recurrent=xp.where(mask[:, None], initial_state, state.recurrent))

    def get_info(self, state: PolicyState) -> dict[str, Floats]:
        """Return the fields of `state` that the policy runner exposes, such as a state estimate, by name."""
        return {}
