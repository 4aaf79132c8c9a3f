"""Observation groups: the inputs of the actor, and the privileged inputs that only a critic receives.

An environment with privileged observations has a `Dict` observation space with the keys `ACTOR_KEY` and
`PRIVILEGED_KEY`. Any other observation space is the actor's group alone.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from jink.core.arrays import Tensor
from jink.core.errors import JinkError

ACTOR_KEY = "actor"
PRIVILEGED_KEY = "privileged"


class Observations(NamedTuple):
    """A batch of observations, by group."""

    actor: Tensor
    """[batch, actor_size]: the inputs of the policy."""
    privileged: Tensor | None = None
    """[batch, privileged_size]: the additional inputs of a critic, or None."""


class ObservationSpec(NamedTuple):
    """The layout of an environment's observation groups."""

    actor_space: spaces.Space[Any]
    privileged_size: int


def parse_observation_space(space: spaces.Space[Any]) -> ObservationSpec:
    """Split an observation space into its groups.

    Args:
        space: The observation space of a single environment.

    Returns:
        The actor's space and the number of privileged observations.

    Raises:
        JinkError: If `space` is a `Dict` whose keys are not `ACTOR_KEY` and `PRIVILEGED_KEY`.
    """
    if not isinstance(space, spaces.Dict):
        return ObservationSpec(space, privileged_size=0)
    if set(space.keys()) != {ACTOR_KEY, PRIVILEGED_KEY}:
        raise JinkError(
            f"a Dict observation space must have the keys {[ACTOR_KEY, PRIVILEGED_KEY]}, "
            f"got {list(space.keys())}; wrap the environment in FlattenObservation"
        )
    return ObservationSpec(space[ACTOR_KEY], spaces.flatdim(space[PRIVILEGED_KEY]))


def group_observations(batch: Any, batch_size: int, actor_dtype: Any = None) -> Observations:
    """Convert a batch from Gymnasium to groups with one flat row per observation.

    Args:
        batch: An array of the actor's observations, or a mapping with an array for each group.
        batch_size: The number of observations in `batch`.
        actor_dtype: The data type of the actor's group. None keeps the data type of `batch`.

    Returns:
        The observation groups, which may share memory with `batch`.
    """
    if isinstance(batch, np.ndarray) or not isinstance(batch, Mapping):
        return Observations(np.ascontiguousarray(batch, actor_dtype).reshape(batch_size, -1))
    return Observations(
        actor=np.ascontiguousarray(batch[ACTOR_KEY], actor_dtype).reshape(batch_size, -1),
        privileged=np.ascontiguousarray(batch[PRIVILEGED_KEY], np.float32).reshape(batch_size, -1),
    )


def copy_observations(observations: Observations) -> Observations:
    """Return a copy of `observations` that stays valid if the environment reuses its buffers."""
    return Observations._make(None if group is None else group.copy() for group in observations)
