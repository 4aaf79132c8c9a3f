"""The base class of every function approximator."""

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from jink.core.arrays import Tensor, Weights
from jink.core.config import Count, Settings
from jink.core.errors import JinkError

OutputType = Literal["Q value", "logit", "score", "action"]


class Model(Settings, ABC):
    """The architecture of a network, without its weights. The fields are stored in the policy file."""

    outputs: Count
    meaning: OutputType
    """The output type: a normalized action, or one value for each discrete action."""

    @property
    @abstractmethod
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each weight array."""

    @property
    def state_size(self) -> int:
        """The size of the recurrent state, which is zero at the start of an episode."""
        return 0

    @abstractmethod
    def compute_outputs(self, xp: Any, weights: Weights, features: Tensor) -> Tensor:
        """Evaluate the network. A recurrent network treats `features` as the first of an episode.

        Args:
            xp: The array namespace, `numpy` or `jax.numpy`.
            weights: Arrays with the names and shapes of `weight_shapes`.
            features: [..., inputs].

        Returns:
            [..., outputs].
        """

    def compute_step(
        self, xp: Any, weights: Weights, state: Tensor, features: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the successor of `state` [batch, state_size], and the outputs for `features`."""
        return state, self.compute_outputs(xp, weights, features)

    def select_actions(self, xp: Any, outputs: Tensor) -> Tensor:
        """Return the deterministic actions: `outputs` clipped to [-1, 1], or the argmax of `outputs`."""
        return outputs.clip(-1, 1) if self.meaning == "action" else xp.argmax(outputs, axis=-1)


def get_feature_level_counts(space: spaces.Space[Any]) -> tuple[int, ...]:
    """Return the number of values of each discrete feature, or an empty tuple if `space` is continuous.

    Raises:
        JinkError: If `space` is not a Box, or a Discrete or MultiDiscrete space that starts at 0.
    """
    if isinstance(space, spaces.Box):
        return ()
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and not np.any(space.start):
        return tuple(np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist())
    raise JinkError(f"observations must be a Box, or Discrete or MultiDiscrete with start = 0, not {space}")
