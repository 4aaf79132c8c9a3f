"""The activations of a dense layer, which its array form and its compiled form share."""

from enum import IntEnum

RMS_EPSILON = 1e-5


class Activation(IntEnum):
    """The function that a dense layer applies to each row of its inputs, before the matrix product."""

    IDENTITY = 0
    RELU = 1
    RMS_RELU = 2
    """ReLU, divided by sqrt(mean(inputs²) + `RMS_EPSILON`)."""
