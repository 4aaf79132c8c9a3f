"""Writes to the rows of arrays from compiled kernels."""

from jink.backends.jit import inline
from jink.core.arrays import Floats


@inline
def write_values(row: Floats, column: int, values: tuple[float, ...]) -> int:
    """Write `values` to `row` from `column` on, and return the next column."""
    for offset in range(len(values)):
        row[column + offset] = values[offset]
    return column + len(values)
