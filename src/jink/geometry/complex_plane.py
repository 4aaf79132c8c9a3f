"""Converts between points in the plane and the complex numbers x + iy."""

import numpy as np
from numpy.typing import ArrayLike

from jink.core.arrays import Array, Floats


def to_complex(points_m: ArrayLike) -> Array:
    """Convert the first two columns of `points_m` [n, columns] to complex numbers [n]."""
    rows_m = np.asarray(points_m, float)
    return rows_m[:, 0] + 1j * rows_m[:, 1]


def to_points(points_m: Array) -> Floats:
    """Convert complex numbers [n] to points [n, 2]."""
    return np.column_stack([points_m.real, points_m.imag])
