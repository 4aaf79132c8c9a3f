"""The base class of adapters whose network runs at a lower rate than their inner control loop."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from jink.core.arrays import Tensor
from jink.policies.adapters.adapter import Adapter

type Decision = tuple[Tensor, Tensor, Tensor]
"""The adapter's state, the network's state or None, and the network's outputs."""


class MultirateAdapter(Adapter):
    """Runs the network once in `decision_interval` control periods, and holds its continuous action.

    `update_estimate` and `compute_actions` run in every period, and need only the leading `inner_state_size`
    columns of the state. `compute_features` runs between them, in the periods with a decision.
    """

    @property
    @abstractmethod
    def decision_interval(self) -> int:
        """The number of control periods from one decision to the next."""

    @property
    @abstractmethod
    def inner_state_size(self) -> int:
        """The number of leading columns of the state that the inner loop uses."""

    @abstractmethod
    def update_estimate(self, xp: Any, inner_state: Tensor, observations: Tensor) -> Tensor:
        """Return `inner_state` [vehicles, inner_state_size] after the `observations` of one period."""

    @abstractmethod
    def is_decision_due(self, state: Tensor) -> Tensor:
        """Return [vehicles]: whether the network runs in the period of the latest `update_estimate`."""

    @abstractmethod
    def get_held_actions(self, state: Tensor) -> Tensor:
        """Return the model actions that `compute_actions` last received."""

    def run_scheduled_model(
        self,
        xp: Any,
        run_model: Callable[[Tensor, Tensor, Tensor], Decision],
        state: Tensor,
        network_state: Tensor,
        observations: Tensor,
    ) -> Decision:
        """Update the estimate of every vehicle, and run the network for those whose decision is due.

        Args:
            xp: The array namespace. NumPy skips the other vehicles, and JAX discards their results.
            run_model: Maps the last three arguments to a decision, by `compute_features` and the network.
            state: The adapter's state.
            network_state: The network's state, or None.
            observations: [vehicles, d].

        Returns:
            The result of `run_model` where a decision is due, and elsewhere the held action as the outputs.
        """
        inner_size = self.inner_state_size
        inner_state = self.update_estimate(xp, state[:, :inner_size], observations)
        state = xp.concatenate([inner_state, state[:, inner_size:]], axis=1)
        is_due = self.is_decision_due(state)
        held = (state, network_state, self.get_held_actions(state))
        if xp is np and not is_due.any():
            return held
        if xp is np and is_due.all():
            return run_model(state, network_state, observations)
        rows = np.flatnonzero(is_due) if xp is np else slice(None)
        decided = run_model(
            state[rows], None if network_state is None else network_state[rows], observations[rows]
        )

        def merge_rows(index: int) -> Tensor:
            if xp is not np:
                return xp.where(is_due[:, None], decided[index], held[index])
            merged = held[index].copy()
            merged[rows] = decided[index]
            return merged

        return merge_rows(0), None if network_state is None else merge_rows(1), merge_rows(2)
