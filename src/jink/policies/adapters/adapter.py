"""The base class of adapters: the computation between the sensors and a network, and after the network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from jink.backends.ops import get_namespace
from jink.core.array_spec import ArraySpec
from jink.core.arrays import Floats, Tensor
from jink.core.config import Settings
from jink.networks.symmetry import MirrorSymmetry
from jink.policies.adapters.scan_downsampling import ScanDownsampler


class Adapter(Settings, ABC):
    """Pure functions over an array namespace `xp`, which both training and the trained policy call.

    The first axis of every array is the vehicle. The fields are stored in the policy file.
    """

    @property
    @abstractmethod
    def observation_spec(self) -> ArraySpec:
        """The layout of one vehicle's observation."""

    @property
    def state_spec(self) -> ArraySpec:
        """The layout of one vehicle's recurrent state."""
        return ArraySpec()

    @property
    @abstractmethod
    def feature_space(self) -> spaces.Space[Any]:
        """The space of the network's inputs."""

    @property
    @abstractmethod
    def model_action_space(self) -> spaces.Space[Any]:
        """The space of the network's actions: indices into an action table, or normalized actions."""

    @property
    def mirror(self) -> MirrorSymmetry | None:
        """The left-right symmetry of the features and the network's outputs, or None."""
        return None

    @property
    def scan_feature_count(self) -> int:
        """The number of directions, ordered by bearing, whose continuous features lead the others."""
        return 0

    @property
    def scan_channel_count(self) -> int:
        """The number of consecutive features of each of those directions."""
        return 1

    @property
    def downsampler(self) -> ScanDownsampler | None:
        """The downsampler of a real car's scan."""
        return None

    @property
    def needs_odometry(self) -> bool:
        """Whether a real car's features depend on its measured speed and yaw rate."""
        return False

    def is_compatible_with(self, other: Adapter) -> bool:
        """Return whether weights that were trained with `other` are valid with this adapter."""
        return type(self) is type(other) and self.to_dict() == other.to_dict()

    def adapt_to_task(self, task_settings: Mapping[str, Any]) -> Self:
        """Return the adapter for running a trained network under `task_settings`, such as another vehicle."""
        return self

    def create_initial_state(self, vehicle_count: int) -> Floats:
        """Return [vehicle_count, m]: the state at the start of an episode."""
        return np.zeros((vehicle_count, self.state_spec.size), np.float32)

    @abstractmethod
    def compute_features(self, xp: Any, state: Tensor, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Update the state with the observations, and compute the network's inputs.

        Args:
            xp: The array namespace, `numpy` or `jax.numpy`.
            state: The initial state, or the state that `compute_actions` returned.
            observations: [vehicles, d], in the layout of `observation_spec`. Values may be non-finite.

        Returns:
            The new state, and the features, which are always finite.
        """

    def compute_actions(self, xp: Any, state: Tensor, model_actions: Tensor) -> tuple[Tensor, Tensor]:
        """Convert `model_actions` to vehicle actions, and update `state` with the vehicle actions.

        Args:
            xp: The array namespace.
            state: The state that `compute_features` returned.
            model_actions: One element of `model_action_space` for each vehicle.

        Returns:
            The new state, and the vehicle's actions.
        """
        return state, model_actions

    def set_applied_action(self, xp: Any, state: Tensor, actions: Tensor) -> Tensor:
        """Return the `state` from `compute_features`, updated with the applied `actions`."""
        return state

    def replace_actions(self, observed_state: Tensor, commanded_state: Tensor, actions: Tensor) -> Tensor:
        """Return `commanded_state`, with action-dependent fields recomputed from `observed_state`."""
        return self.set_applied_action(get_namespace(observed_state, actions), observed_state, actions)

    def get_info(self, state: Floats) -> dict[str, Floats]:
        """Return the fields of `state` that the policy runner exposes, by name."""
        return {}
