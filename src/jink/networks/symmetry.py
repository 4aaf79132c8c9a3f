"""Left-right symmetry of a policy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Floats, Ints, Weights


class MirrorSymmetry(NamedTuple):
    """A reflection: features become `features[order] * signs`, and outputs likewise."""

    order: Ints
    signs: Floats
    output_order: Ints
    output_signs: Floats | float = 1.0


def symmetrize_layers(mirror: MirrorSymmetry, weights: Weights, layers: Sequence[int | str]) -> Weights:
    """Return the nearest weights with which a stack of dense `layers` commutes with `mirror`.

    The reflection reverses the order of the units in each hidden layer. Arrays may have leading batch axes.
    """
    symmetric_weights = {}
    for layer in layers:
        matrix = weights[f"w{layer}"]
        bias = weights[f"b{layer}"]
        is_first = layer == layers[0]
        is_last = layer == layers[-1]
        row_order = mirror.order if is_first else np.arange(matrix.shape[-2])[::-1]
        row_signs = mirror.signs[:, None] if is_first else 1
        column_order = mirror.output_order if is_last else np.arange(matrix.shape[-1])[::-1]
        column_signs = mirror.output_signs if is_last else 1
        mirrored_matrix = matrix[..., row_order, :][..., column_order] * (row_signs * column_signs)
        symmetric_weights[f"w{layer}"] = (matrix + mirrored_matrix) / 2
        symmetric_weights[f"b{layer}"] = (bias + bias[..., column_order] * column_signs) / 2
    return symmetric_weights
