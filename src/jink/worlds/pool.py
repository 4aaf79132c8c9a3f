"""The pool of worlds of a vector environment, built ahead so that a reset costs no more than a step.

A pool has one or more starts in each world. A task keeps whatever else defines a start, such as a pose and a
goal, in separate arrays with one row for each start.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from jink.backends.jit import inline
from jink.backends.random import sample_integer
from jink.core.arrays import Ints
from jink.worlds.uniform_grid import UniformGrid, build_grid
from jink.worlds.world import World

_MAX_POOL_BYTES = 128 * 2**20


class StartTable(Protocol):
    """The fields of `PoolArrays` that do not depend on the kind of world."""

    @property
    def start_worlds(self) -> Ints: ...

    @property
    def is_assigned(self) -> bool: ...


class PoolArrays(NamedTuple):
    """The part of a pool that kernels read."""

    grid: UniformGrid
    start_worlds: Ints
    """[starts]: the index of each start's world in `grid`."""
    is_assigned: bool
    """Whether environment i always takes start i, as in an evaluation, and not a random start."""


class WorldPool(NamedTuple):
    worlds: list[World]
    """Without duplicates."""
    arrays: PoolArrays

    def get_world(self, start_index: int) -> World:
        """Return the world that contains the start `start_index`."""
        return self.worlds[self.arrays.start_worlds[start_index]]


def build_world_pool(
    worlds: Sequence[World],
    start_counts: int | Sequence[int],
    query_radius_m: float,
    *,
    is_assigned: bool,
    one_sided: bool = False,
) -> WorldPool:
    """Index worlds for ray casting and collision checks.

    Args:
        worlds: The sampled worlds. A repeated world, such as a map, is indexed once.
        start_counts: The number of consecutive starts in each of `worlds`.
        query_radius_m: The farthest that a ray or a collision check reaches from its origin.
        is_assigned: Whether environment i always takes start i.
        one_sided: Whether to enable back-face culling, which requires that no ray starts inside a solid.

    Returns:
        The pool.

    Raises:
        JinkError: If the worlds have too many obstacles within `query_radius_m` of each other.
    """
    world_indices = {world: index for index, world in enumerate(dict.fromkeys(worlds))}
    unique_worlds = list(world_indices)
    if len(unique_worlds) == 1:
        grid = _build_single_world_grid(unique_worlds[0], query_radius_m, one_sided)
    else:
        grid = build_grid(unique_worlds, query_radius_m, one_sided)
    start_worlds = np.repeat([world_indices[world] for world in worlds], start_counts).astype(np.int32)
    return WorldPool(unique_worlds, PoolArrays(grid, start_worlds, is_assigned))


@functools.lru_cache(maxsize=2)  # every batch of an evaluation in a map shares one grid
def _build_single_world_grid(world: World, query_radius_m: float, one_sided: bool) -> UniformGrid:
    return build_grid([world], query_radius_m, one_sided)


def compute_pool_capacity(sample: World, query_radius_m: float) -> int:
    """Return how many worlds like `sample` fit in a pool's memory budget of 128 MB; at least 1."""
    grid = build_grid([sample], query_radius_m)
    return max(1, _MAX_POOL_BYTES // (grid.cells.nbytes + grid.shapes.nbytes))


@inline
def select_start(pool: StartTable, rng_states: Ints, index: int) -> int:
    """Return the start of the next episode of environment `index`."""
    if pool.is_assigned:
        return int(np.int64(index))
    return sample_integer(rng_states, index, len(pool.start_worlds))
