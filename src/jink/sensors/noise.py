"""Gaussian noise and dropout on range measurements."""

import math
from statistics import NormalDist

import numpy as np

from jink.backends.jit import inline
from jink.backends.random import sample_integer
from jink.backends.simd import SIMD_WIDTH, broadcast, load, load_partial, store, where
from jink.core.arrays import Floats, Ints

NORMAL_TABLE_SIZE = 2**15
"""The number of offsets at which a slice of the table of normal samples may start."""


def make_normal_table(beam_count: int) -> Floats:
    """Return a fixed table of standard normal samples for scans of up to `beam_count` beams.

    Sampling a number for each beam would take longer than casting it, so a scan reads a random slice.
    """
    return np.random.default_rng(0).standard_normal(NORMAL_TABLE_SIZE + beam_count + SIMD_WIDTH, np.float32)


def compute_dropout_threshold(dropout_probability: float) -> float:
    """Return the value below which a standard normal sample falls with `dropout_probability`."""
    if dropout_probability in (0, 1):
        return math.inf if dropout_probability else -math.inf
    return NormalDist().inv_cdf(dropout_probability)


@inline
def add_range_noise(
    ranges_m: Floats,
    max_range_m: float,
    noise_std_m: float,
    dropout_threshold: float,
    dropout_value_m: float,
    normal_table: Floats,
    rng_states: Ints,
    index: int,
    relative_std: float | None = None,
) -> None:
    """Add noise to the beams that hit something, and apply dropout to all beams, in place.

    Args:
        ranges_m: The true ranges of one scan.
        max_range_m: The value of a beam that hits nothing, and the upper limit of a noisy range.
        noise_std_m: The standard deviation of the noise.
        dropout_threshold: The result of `compute_dropout_threshold`.
        dropout_value_m: The value of a dropped beam.
        normal_table: The result of `make_normal_table`.
        rng_states: The states of all random streams.
        index: The stream to advance.
        relative_std: A fraction of the true range to add to `noise_std_m`.
    """
    noise_offset = sample_integer(rng_states, index, NORMAL_TABLE_SIZE)
    dropout_offset = sample_integer(rng_states, index, NORMAL_TABLE_SIZE)
    for first_beam in range(0, len(ranges_m), SIMD_WIDTH):
        remaining_count = len(ranges_m) - first_beam
        true_m = load_partial(ranges_m, first_beam, remaining_count)
        std_m = broadcast(noise_std_m)
        if relative_std is not None:
            std_m += relative_std * true_m
        noisy_m = true_m + std_m * load(normal_table, noise_offset + first_beam)
        measured_m = where(true_m < max_range_m, min(max(noisy_m, 0), max_range_m), true_m)
        is_dropped = load(normal_table, dropout_offset + first_beam) < dropout_threshold
        store(ranges_m, first_beam, where(is_dropped, dropout_value_m, measured_m), remaining_count)
