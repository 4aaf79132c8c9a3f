"""The sizes of attention pooling, which its array form and its kernels share."""

from typing import NamedTuple

from jink.backends.ops import equation
from jink.core.arrays import Tensor

UNIT_COUNT = 16
HEAD_COUNT = 2
QUERY_SIZE = 4
"""A hidden unit's query: a vector whose product with the direction adds to the unit, and an offset."""
POOLED_SIZE = 3 + UNIT_COUNT
"""The result of one head: the weighted means of the directions and of the last hidden layer."""
SCORE_GAIN = 3.0


class WeightRows(NamedTuple):
    """The first row of each part of the shared weights, which start with a row for each channel."""

    channel_bias: int
    """It is also the number of channels."""
    mixing: int
    mixing_bias: int
    scores: int


@equation
def find_weight_rows(shared_weights: Tensor) -> WeightRows:
    """Return the layout of a result of `stack_shared_weights`."""
    scores = len(shared_weights) - HEAD_COUNT
    mixing_bias = scores - 1
    mixing = mixing_bias - UNIT_COUNT
    return WeightRows(mixing - 1, mixing, mixing_bias, scores)
