"""A lookup table."""

import functools
import math
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from jink.core.arrays import Floats, Tensor, Weights
from jink.core.config import Count
from jink.core.errors import JinkError
from jink.networks.model import Model, get_feature_level_counts

MAX_TABLE_STATES = 2**22


class Table(Model):
    """A row of outputs for each combination of the features' levels."""

    kind: Literal["table"] = "table"
    levels: tuple[Count, ...]
    bounds: tuple[tuple[float, float], ...] = ()
    """The range of each continuous feature, which is divided into levels of equal width."""

    @classmethod
    def from_space(cls, space: spaces.Space[Any], level_count: int, action_count: int) -> Table:
        """Create a table of Q values.

        Args:
            space: The space of the features.
            level_count: The number of levels into which each continuous feature is discretized.
            action_count: The number of actions.

        Returns:
            The table.

        Raises:
            JinkError: If `space` is unbounded, or the table would have over `MAX_TABLE_STATES` rows.
        """
        bounds: list[tuple[float, float]] = []
        if isinstance(space, spaces.Box):
            if not space.is_bounded():
                raise JinkError(f"a table needs bounded observations, not {space}")
            bounds = list(zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True))
        level_counts = get_feature_level_counts(space) or (level_count,) * len(bounds)
        if math.prod(level_counts) > MAX_TABLE_STATES:
            raise JinkError(
                f"a table over {len(level_counts)} features of {max(level_counts)} levels has over "
                f"{MAX_TABLE_STATES:,} states: use fewer features or levels"
            )
        return cls(levels=level_counts, bounds=tuple(bounds), outputs=action_count, meaning="Q value")

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"table": (math.prod(self.levels), self.outputs)}

    def compute_state_indices(self, xp: Any, features: Tensor) -> Tensor:
        """Return the row index for `features` [..., k]. The first feature is the most significant digit."""
        if self.bounds:
            level_counts = np.array(self.levels, np.float32)
            low, high = np.array(self.bounds, np.float32).T
            features = xp.clip(
                xp.floor((features - low) * (level_counts / (high - low))), 0, level_counts - 1
            )
        return (features.astype(xp.float32) @ _compute_strides(self.levels)).astype(xp.int32)

    def compute_outputs(self, xp: Any, weights: Weights, features: Tensor) -> Tensor:
        return xp.take(weights["table"], self.compute_state_indices(xp, features), axis=0)


@functools.cache
def _compute_strides(levels: tuple[int, ...]) -> Floats:
    """Return the row stride of each feature, which is exact in float32 up to `MAX_TABLE_STATES`."""
    level_counts = np.array(levels, np.float32)
    return level_counts[::-1].cumprod()[::-1] / level_counts
