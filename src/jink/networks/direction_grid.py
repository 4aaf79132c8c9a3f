"""The directions around a vehicle at which the attention network receives its features."""

import numpy as np

from jink.backends import ops
from jink.backends.ops import Real, equation

AZIMUTH_COUNT = 16
ELEVATION_COUNT = 6
DIRECTION_COUNT = AZIMUTH_COUNT * ELEVATION_COUNT


def _compute_cell_centers(count: int) -> Real:
    """Return `count` sines between -1 and 1, which are densest around 0."""
    uniform = (2 * np.arange(count) + 1) / count - 1
    return uniform * (1 + abs(uniform)) / 2


_ELEVATIONS_RAD, _AZIMUTHS_RAD = np.meshgrid(
    np.arcsin(_compute_cell_centers(ELEVATION_COUNT)),
    2 * np.arcsin(_compute_cell_centers(AZIMUTH_COUNT)),
    indexing="ij",
)
DIRECTIONS = np.array(
    [
        np.cos(_ELEVATIONS_RAD) * np.cos(_AZIMUTHS_RAD),
        np.cos(_ELEVATIONS_RAD) * np.sin(_AZIMUTHS_RAD),
        np.sin(_ELEVATIONS_RAD),
    ],
    np.float32,
).reshape(3, DIRECTION_COUNT)
"""[3, DIRECTION_COUNT]: unit vectors in rows from the bottom, each from the right. They are densest ahead."""


@equation
def convert_to_grid_coordinate(sine: Real) -> Real:
    """Map the sine of an elevation, or of half an azimuth, to [-1, 1], in which cells are equal."""
    magnitude = (ops.sqrt(1 + 8 * abs(sine)) - 1) * 0.5
    return ops.where(sine < 0, -magnitude, magnitude)
