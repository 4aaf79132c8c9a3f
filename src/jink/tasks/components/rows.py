"""Validates the arrays of the components, since their kernels check no bounds."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jink.core.arrays import Floats
from jink.core.errors import JinkError


def convert_rows(
    name: str, rows: Any, row_count: int, robot_count: int | None = None, dtype: DTypeLike = np.float64
) -> Floats:
    """Copy `rows` to a C-contiguous array [row_count, robots].

    Args:
        name: The name of the argument, for error messages.
        rows: An array, or a sequence in which a number stands for a row with the same value for each robot.
        row_count: The required number of rows.
        robot_count: The required number of columns, if it is known.
        dtype: The type of the result.

    Raises:
        JinkError: If `rows` is not numeric or has another shape.
    """
    expected_shape = f"({row_count}, {'robots' if robot_count is None else robot_count})"
    try:
        if isinstance(rows, tuple | list):
            rows = np.broadcast_arrays(*rows, np.zeros(1 if robot_count is None else robot_count))[:-1]
        array = np.array(rows, dtype, order="C")
    except (TypeError, ValueError) as error:
        raise JinkError(f"{name} must be numbers with the shape {expected_shape}") from error
    if array.ndim != 2 or len(array) != row_count or robot_count not in (None, array.shape[1]):
        raise JinkError(
            f"{name} must have the shape {expected_shape}, with a row for each quantity, not {array.shape}"
        )
    return array
