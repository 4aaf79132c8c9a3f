"""A gated recurrent unit (GRU; Cho et al., 2014), with the reset gate applied after the matrix product."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from jink.backends.activation import Activation
from jink.core.arrays import Tensor, Weights
from jink.core.config import Count, Settings
from jink.networks.dense import DenseFunction, get_layer, get_layer_shapes

GruSize = Annotated[Count, Field(le=1_024)]

_GATE_COUNT = 3  # reset, update and candidate
_INPUT_LAYER = "_gru_input"
_STATE_LAYER = "_gru_state"
_MAX_INITIAL_TIME_CONSTANT_STEPS = 32


class Gru(Settings):
    """With x = inputs @ W + b and y = state @ U + c, each in the three parts r, z and n, one step is:

    reset = sigmoid(x_r + y_r)
    update = sigmoid(x_z + y_z)
    state = update * state + (1 - update) * tanh(x_n + reset * y_n)
    """

    size: GruSize

    def get_weight_shapes(self, input_count: int) -> dict[str, tuple[int, ...]]:
        """Return the name and shape of each weight array."""
        gate_size = _GATE_COUNT * self.size
        input_shapes = get_layer_shapes(_INPUT_LAYER, input_count, gate_size)
        return input_shapes | get_layer_shapes(_STATE_LAYER, self.size, gate_size)

    def initialize_weights(self, rng: np.random.Generator, input_count: int) -> Weights:
        """Sample weights whose update gates have time constants from 2 to 32 steps."""
        shapes = self.get_weight_shapes(input_count)
        weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        for layer in (_INPUT_LAYER, _STATE_LAYER):
            matrix, _ = get_layer(weights, layer)
            matrix += rng.normal(0, 1 / math.sqrt(len(matrix)), matrix.shape)
        _, bias = get_layer(weights, _INPUT_LAYER)
        time_constants = np.geomspace(2, _MAX_INITIAL_TIME_CONSTANT_STEPS, self.size)
        bias[:, self.size : 2 * self.size] = np.log(time_constants - 1)
        return weights

    def project_inputs(self, weights: Weights, inputs: Tensor, dense: DenseFunction) -> Tensor:
        """Return x. It does not depend on the state, so training computes it for all steps at once."""
        return dense(inputs, *get_layer(weights, _INPUT_LAYER), Activation.IDENTITY)

    def update_state(
        self, xp: Any, weights: Weights, state: Tensor, projected_inputs: Tensor, dense: DenseFunction
    ) -> Tensor:
        """Return the successor of `state` [batch, size], given the result of `project_inputs`."""
        projected_state = dense(state, *get_layer(weights, _STATE_LAYER), Activation.IDENTITY)
        candidate_start = 2 * self.size
        gate_inputs = projected_inputs[:, :candidate_start] + projected_state[:, :candidate_start]
        gates = 0.5 + 0.5 * xp.tanh(0.5 * gate_inputs)  # the sigmoid, which NumPy lacks
        reset = gates[:, : self.size]
        update = gates[:, self.size :]
        candidate = xp.tanh(
            projected_inputs[:, candidate_start:] + reset * projected_state[:, candidate_start:]
        )
        return candidate + update * (state - candidate)
