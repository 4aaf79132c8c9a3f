"""One random stream for each environment, so that no result depends on the thread scheduling.

The generator is SplitMix64 (Steele, Lea and Flood, 2014), whose whole state is one 64-bit integer. Each
function takes the array of all states and the index of the stream to advance.
"""

import math

import numpy as np

from jink.backends.jit import inline
from jink.core.arrays import Ints

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


def create_rng_states(rng: np.random.Generator, stream_count: int) -> Ints:
    """Return the states of `stream_count` streams. Each state is independent of `stream_count`."""
    return rng.bit_generator.random_raw(stream_count)


@inline
def sample_uniform(rng_states: Ints, index: int) -> float:
    """Return a uniform number in [0, 1)."""
    rng_states[index] += _INCREMENT
    mixed = rng_states[index]
    mixed = (mixed ^ (mixed >> np.uint64(30))) * _FIRST_MULTIPLIER
    mixed = (mixed ^ (mixed >> np.uint64(27))) * _SECOND_MULTIPLIER
    return np.int64((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inline
def sample_integer(rng_states: Ints, index: int, stop: int) -> int:
    """Return a uniform integer from 0 to `stop` - 1."""
    return int(sample_uniform(rng_states, index) * stop)


@inline
def sample_symmetric(rng_states: Ints, index: int, limit: float) -> float:
    """Return a uniform number from -`limit` to `limit`."""
    return limit * (2 * sample_uniform(rng_states, index) - 1)


@inline
def sample_interval(rng_states: Ints, index: int, interval: tuple[float, float]) -> float:
    """Return a uniform number from the minimum to the maximum of `interval`."""
    low, high = interval
    return low + (high - low) * sample_uniform(rng_states, index)


@inline
def sample_normal(rng_states: Ints, index: int) -> float:
    """Return a standard normal number, by the Box-Muller transform."""
    radius = math.sqrt(-2 * math.log(1 - sample_uniform(rng_states, index)))
    return radius * math.cos(sample_symmetric(rng_states, index, math.pi))
