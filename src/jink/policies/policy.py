"""A policy: a step function, with the task that it was made for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import getitem
from typing import Any, Self

import numpy as np

from jink.backends.ops import get_namespace
from jink.core.array_spec import ArraySpec, make_vector_field
from jink.core.arrays import Floats, Tensor, Weights
from jink.core.errors import JinkError
from jink.networks.model import Model
from jink.policies.adapters.adapter import Adapter
from jink.policies.adapters.multirate import Decision, MultirateAdapter
from jink.policies.adapters.scan_downsampling import ScanDownsampler
from jink.policies.runner import PolicyRunner
from jink.policies.step_function import PolicyState, StepFunction


class IncompatiblePolicyError(JinkError):
    """The sensors or the vehicle of a task differ from those that a policy was trained with."""


@dataclass(frozen=True, eq=False)
class Policy(StepFunction):
    """The base class of learned policies and baselines."""

    name: str
    task: str
    task_settings: Mapping[str, Any] = field(repr=False)
    """The settings of the vehicle, the sensors and the world."""

    @property
    def dt(self) -> float:
        """The control period: the time between calls of `PolicyRunner.act`, in seconds."""
        return self.task_settings["dt_s"]

    def start(self, count: int = 1) -> PolicyRunner:
        """Create a runner of this policy for `count` independent vehicles."""
        return PolicyRunner(self, count)

    def with_task_config(self, task_settings: Mapping[str, Any], compatibility_keys: tuple[str, ...]) -> Self:
        """Return a copy of this policy that is configured for `task_settings`.

        Args:
            task_settings: The settings of the vehicle, the sensors and the world to run with.
            compatibility_keys: The settings that define the meaning of observations and actions.

        Raises:
            IncompatiblePolicyError: If the policy is learned and one of `compatibility_keys` differs.
        """
        return replace(self, task_settings=task_settings)


@dataclass(frozen=True, eq=False)
class LearnedPolicy(Policy):
    """The composition of an adapter and a network. Training calls the same functions of both."""

    adapter: Adapter
    model: Model
    weights: Weights = field(repr=False)
    training_config: Mapping[str, Any] = field(repr=False, default_factory=dict)
    """The settings of the run that trained the policy."""

    @property
    def observation_spec(self) -> ArraySpec:
        return self.adapter.observation_spec

    @property
    def state_spec(self) -> ArraySpec:
        """The adapter's state, then the network's."""
        if not self.model.state_size:
            return self.adapter.state_spec
        return self.adapter.state_spec + ArraySpec(
            make_vector_field("network_state", "", self.model.state_size)
        )

    @property
    def parameters(self) -> Weights:
        return self.weights

    @property
    def downsampler(self) -> ScanDownsampler | None:
        return self.adapter.downsampler

    @property
    def needs_odometry(self) -> bool:
        return self.adapter.needs_odometry

    def create_initial_state(self, vehicle_count: int) -> PolicyState:
        network_state = np.zeros((vehicle_count, self.model.state_size), np.float32)
        return PolicyState(
            self._join_states(np, self.adapter.create_initial_state(vehicle_count), network_state)
        )

    def step(
        self, parameters: Weights, state: PolicyState, observations: Tensor
    ) -> tuple[PolicyState, Tensor]:
        xp = get_namespace(observations)
        adapter_state, network_state = self._split_state(state.recurrent)

        def run_model(adapter_state: Tensor, network_state: Tensor, observations: Tensor) -> Decision:
            observed_state, features = self.adapter.compute_features(xp, adapter_state, observations)
            return observed_state, *self.model.compute_step(xp, parameters, network_state, features)

        decide = run_model
        if isinstance(self.adapter, MultirateAdapter):
            decide = partial(self.adapter.run_scheduled_model, xp, run_model)
        observed_state, network_state, outputs = decide(adapter_state, network_state, observations)
        adapter_state, actions = self.adapter.compute_actions(
            xp, observed_state, self.model.select_actions(xp, outputs)
        )
        recurrent = self._join_states(xp, adapter_state, network_state)
        return PolicyState(recurrent, actions, outputs, observed_state), actions

    def _split_state(self, recurrent: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the adapter's state, and the network's state or None."""
        if not self.model.state_size:
            return recurrent, None
        return recurrent[:, : -self.model.state_size], recurrent[:, -self.model.state_size :]

    def _join_states(self, xp: Any, adapter_state: Tensor, network_state: Tensor) -> Tensor:
        """Invert `_split_state`."""
        if not self.model.state_size:
            return adapter_state
        return xp.concatenate([adapter_state, network_state], axis=1) if adapter_state.size else network_state

    def set_applied_actions(self, state: PolicyState, actions: Tensor) -> PolicyState:
        xp = get_namespace(state.recurrent, actions)
        # Recomputing the state from an unchanged action would round differently, so those rows are kept.
        is_replaced = (actions != state.applied_actions).reshape(len(actions), -1).any(axis=1, keepdims=True)
        adapter_state, network_state = self._split_state(state.recurrent)
        replaced_state = self.adapter.replace_actions(state.observed, adapter_state, actions)
        recurrent = self._join_states(xp, xp.where(is_replaced, replaced_state, adapter_state), network_state)
        return state._replace(recurrent=recurrent, applied_actions=actions)

    def get_info(self, state: PolicyState) -> dict[str, Floats]:
        adapter_state, _ = self._split_state(state.recurrent)
        return self.adapter.get_info(adapter_state)

    def with_task_config(self, task_settings: Mapping[str, Any], compatibility_keys: tuple[str, ...]) -> Self:
        check_compatibility(self.name, self.task_settings, task_settings, compatibility_keys)
        return replace(self, task_settings=task_settings, adapter=self.adapter.adapt_to_task(task_settings))


def check_compatibility(
    policy_name: str,
    trained_settings: Mapping[str, Any],
    requested_settings: Mapping[str, Any],
    compatibility_keys: tuple[str, ...],
) -> None:
    """Check that observations and actions have the same meaning under two sets of task settings.

    Args:
        policy_name: The name of the policy in the error message.
        trained_settings: The settings that the policy was trained with.
        requested_settings: The settings that the policy will run with.
        compatibility_keys: The settings that must be equal, as dotted paths such as "vehicle.beams".

    Raises:
        IncompatiblePolicyError: If the two settings differ in any key of `compatibility_keys`.
    """
    for key in compatibility_keys:
        *parent_keys, name = key.split(".")
        trained_value = reduce(getitem, parent_keys, trained_settings).get(name)
        requested_value = reduce(getitem, parent_keys, requested_settings).get(name)
        if trained_value != requested_value:
            raise IncompatiblePolicyError(
                f"{policy_name} was trained with {name} = {trained_value}, "
                f"and does not fit {name} = {requested_value}"
            )
