"""A multilayer perceptron, optionally after a scan encoder and a GRU."""

import math
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from jink.backends.activation import Activation
from jink.core.arrays import Tensor, Weights
from jink.core.config import Count
from jink.networks.dense import RELU_GAIN, DenseFunction, apply_dense, get_layer, get_layer_shapes
from jink.networks.gru import Gru
from jink.networks.model import Model, get_feature_level_counts
from jink.networks.scan_encoder import ScanEncoder
from jink.networks.symmetry import MirrorSymmetry, symmetrize_layers

_OUTPUT_GAIN = 0.01
_FIRST_BIAS_STD = 0.1


class Mlp(Model):
    """Dense layers with ReLU activations. With no hidden layer it is a linear model.

    The features become an embedding, by one-hot encoding or by `encoder`. The head, a stack of dense layers,
    receives the embedding and the state of `gru`, so a recurrent network keeps a direct path to its outputs.
    """

    kind: Literal["network"] = "network"
    inputs: Count
    levels: tuple[Count, ...] = ()
    """The number of values of each discrete feature. Discrete features are one-hot encoded."""
    hidden: tuple[Count, ...] = ()
    normalise: bool = False
    """RMS normalization: scale each hidden layer to a root mean square of 1 before its ReLU."""
    encoder: ScanEncoder | None = None
    gru: Gru | None = None

    @classmethod
    def from_space(cls, space: spaces.Space[Any], **fields: Any) -> Mlp:
        """Create a network whose inputs are the features of `space`, with `fields` as its other settings."""
        return cls(inputs=spaces.flatdim(space), levels=get_feature_level_counts(space), **fields)

    @property
    def state_size(self) -> int:
        return self.gru.size if self.gru else 0

    @property
    def embedding_size(self) -> int:
        """The number of values that `embed_features` returns."""
        return self.inputs + (self.encoder.output_size - self.encoder.input_size if self.encoder else 0)

    @property
    def critic_input_size(self) -> int:
        """The total number of columns that `select_critic_inputs` returns."""
        encoder = self.encoder
        omitted_count = encoder.input_size - encoder.input_size // encoder.beam_channels if encoder else 0
        return self.inputs - omitted_count + self.state_size

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        layer_sizes = [self.embedding_size + self.state_size, *self.hidden, self.outputs]
        for layer_index, (input_size, output_size) in enumerate(pairwise(layer_sizes)):
            shapes |= get_layer_shapes(layer_index, input_size, output_size)
        if self.encoder:
            shapes |= self.encoder.weight_shapes
        if self.gru:
            shapes |= self.gru.get_weight_shapes(self.embedding_size)
        return shapes

    def initialize_weights(self, rng: np.random.Generator) -> Weights:
        """Sample weights by He initialization, with a small last layer so that no action is preferred."""
        weights = {name: np.zeros(shape, np.float32) for name, shape in self.weight_shapes.items()}
        for layer_index in range(len(self.hidden) + 1):
            matrix = weights[f"w{layer_index}"]
            gain = _OUTPUT_GAIN if layer_index == len(self.hidden) else RELU_GAIN
            matrix += rng.normal(0, gain / math.sqrt(len(matrix)), matrix.shape)
        if self.normalise and self.hidden:  # normalization is singular if all features and biases are zero
            weights["b0"] += rng.normal(0, _FIRST_BIAS_STD, weights["b0"].shape)
        if self.encoder:
            weights |= self.encoder.initialize_weights(rng)
        if self.gru:
            weights |= self.gru.initialize_weights(rng, self.embedding_size)
        return weights

    def symmetrize_weights(self, mirror: MirrorSymmetry | None, weights: Weights) -> Weights:
        """Project `weights` onto the subspace in which mirrored features give mirrored outputs.

        Args:
            mirror: The mirror symmetry of the features and the outputs, or None.
            weights: The weights, which may have leading batch axes.

        Returns:
            The nearest symmetric weights, or `weights` if `mirror` is None or the features are discrete.
        """
        if mirror is None or self.levels:
            return weights
        head_layers = range(len(self.hidden) + 1)
        if not self.encoder:
            return symmetrize_layers(mirror, weights, head_layers)
        head_weights = symmetrize_layers(self.encoder.make_embedding_mirror(mirror), weights, head_layers)
        return head_weights | self.encoder.symmetrize_weights(mirror, weights)

    def encode_features(self, xp: Any, features: Tensor) -> Tensor:
        """Return `features`, one-hot encoded if they are discrete."""
        if not self.levels:
            return features
        feature_indices = np.repeat(np.arange(len(self.levels)), self.levels)
        level_indices = np.concatenate([np.arange(level_count) for level_count in self.levels])
        return (features[..., feature_indices] == level_indices).astype(xp.float32)

    def embed_features(self, xp: Any, weights: Weights, features: Tensor, dense: DenseFunction) -> Tensor:
        """Return the embedding [..., embedding_size] of `features`, with `dense` as each layer."""
        if self.encoder:
            return self.encoder.encode_scan(xp, weights, features, dense)
        return self.encode_features(xp, features)

    def compute_head_inputs(
        self, xp: Any, weights: Weights, state: Tensor, features: Tensor, dense: DenseFunction = apply_dense
    ) -> tuple[Tensor, Tensor]:
        """Return the successor of `state`, and the embedding of `features` followed by that successor."""
        embedding = self.embed_features(xp, weights, features, dense)
        if not self.gru:
            return state, embedding
        projected_inputs = self.gru.project_inputs(weights, embedding, dense)
        state = self.gru.update_state(xp, weights, state, projected_inputs, dense)
        return state, xp.concatenate([embedding, state], axis=1)

    def select_critic_inputs(self, xp: Any, features: Tensor, head_inputs: Tensor) -> list[Tensor]:
        """Return the arrays [batch, ...] that a critic receives: `features`, and the state in `head_inputs`.

        Only the first channel of a scan is kept. With all, its first layer would dominate its cost.
        """
        if (encoder := self.encoder) and encoder.beam_channels > 1:
            parts = [
                features[:, : encoder.input_size : encoder.beam_channels],
                features[:, encoder.input_size :],
            ]
        else:
            parts = [self.encode_features(xp, features)]
        return [*parts, head_inputs[:, self.embedding_size :]] if self.gru else parts

    def apply_head(self, weights: Weights, head_inputs: Tensor, dense: DenseFunction = apply_dense) -> Tensor:
        """Return the outputs of the dense layers for `head_inputs`, with `dense` as each layer."""
        activation = Activation.RMS_RELU if self.normalise else Activation.RELU
        outputs = dense(head_inputs, *get_layer(weights, 0), Activation.IDENTITY)
        for layer_index in range(1, len(self.hidden) + 1):
            outputs = dense(outputs, *get_layer(weights, layer_index), activation)
        return outputs

    def compute_step(
        self, xp: Any, weights: Weights, state: Tensor, features: Tensor
    ) -> tuple[Tensor, Tensor]:
        state, head_inputs = self.compute_head_inputs(xp, weights, state, features)
        return state, self.apply_head(weights, head_inputs)

    def compute_outputs(self, xp: Any, weights: Weights, features: Tensor) -> Tensor:
        initial_state = xp.zeros((features.shape[0], self.state_size), xp.float32)
        _, outputs = self.compute_step(xp, weights, initial_state, features)
        return outputs
