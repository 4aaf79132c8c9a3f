"""The legs of chairs and tables, and thin posts. They have their real sizes, whatever the car's size."""

import numpy as np

from jink.core.arrays import Floats
from jink.worlds.generators.clutter import sample_between

_DIAMETER_M = (0.008, 0.030)
_CHAIR_SIDE_M = (0.3, 0.55)
_TABLE_SIDE_M = (0.55, 1.6)
_TABLE_PROBABILITY = 0.25
_CORNERS = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]) / 2


def generate_thin_obstacles(rng: np.random.Generator, size_m: float, group_count: int) -> Floats:
    """Return circles [n, 3] in meters: `group_count` groups of four legs, and up to as many posts."""
    shape = (group_count, 1)
    is_table = rng.random(shape) < _TABLE_PROBABILITY
    lengths_m, widths_m = np.where(
        is_table,
        sample_between(rng, *_TABLE_SIDE_M, (2, *shape)),
        sample_between(rng, *_CHAIR_SIDE_M, (2, *shape)),
    )
    # Points are complex.
    offsets_m = (lengths_m * _CORNERS.real + 1j * widths_m * _CORNERS.imag) * np.exp(
        2j * np.pi * rng.random(shape)
    )
    legs_m = size_m * (rng.random(shape) + 1j * rng.random(shape)) + offsets_m
    leg_radii_m = np.repeat(sample_between(rng, *_DIAMETER_M, group_count) / 2, len(_CORNERS))

    post_count = int(rng.random() * (group_count + 1))
    posts = np.column_stack(
        [size_m * rng.random((post_count, 2)), sample_between(rng, *_DIAMETER_M, post_count) / 2]
    )
    return np.concatenate([np.column_stack([legs_m.real.ravel(), legs_m.imag.ravel(), leg_radii_m]), posts])
