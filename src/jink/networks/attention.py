"""A network that scores directions with shared weights, and steers toward the best."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from jink.backends.activation import Activation
from jink.backends.ops import get_namespace, uses_compiled_backend
from jink.core.arrays import Tensor, Weights
from jink.core.config import Count
from jink.core.errors import JinkError
from jink.networks.attention_layout import (
    HEAD_COUNT,
    POOLED_SIZE,
    QUERY_SIZE,
    SCORE_GAIN,
    UNIT_COUNT,
    find_weight_rows,
)
from jink.networks.dense import RELU_GAIN, DenseFunction, apply_dense, get_layer, get_layer_shapes
from jink.networks.direction_grid import DIRECTION_COUNT, DIRECTIONS
from jink.networks.mlp import Mlp
from jink.networks.symmetry import MirrorSymmetry, symmetrize_layers

_INITIAL_GAINS = {"_channels": 1.0, "_query": 0.7, "_mixing": RELU_GAIN, "_scores": 0.3}
_INITIAL_SPEED_ACTION = 0.7
_QUERY_SIGNS = np.array([1, -1, 1, 1], np.float32)  # under the left-right reflection

type PoolFunction = Callable[[Tensor, Tensor, Tensor], Tensor]
"""A function with the arguments and the result of `pool_directions`."""


class AttentionNetwork(Mlp):
    """Attention pooling over `DIRECTIONS`, before the dense layers.

    The features are `channels` values for each direction, and then a context, such as the goal and the
    velocity. One small perceptron scores every direction, from its channels and from queries that are linear
    in the context. The first three outputs are a velocity: the first head's mean direction, which the dense
    layers scale and correct.
    """

    kind: Literal["attention"] = "attention"  # type: ignore[assignment]
    channels: Count

    @classmethod
    def from_mlp(cls, model: Mlp, direction_feature_count: int) -> AttentionNetwork:
        """Add attention over the first `direction_feature_count` inputs of `model`.

        Raises:
            JinkError: If those inputs are not whole channels, or the outputs do not start with a velocity.
        """
        channel_count, remainder = divmod(direction_feature_count, DIRECTION_COUNT)
        if remainder or not channel_count or model.meaning != "action" or model.outputs < 3:
            raise JinkError("encoder=attention requires the features and the actions of fly3d")
        return cls.from_subset(model.to_dict() | {"kind": "attention", "channels": channel_count})

    @property
    def embedding_size(self) -> int:
        return HEAD_COUNT * POOLED_SIZE + self._context_size

    @property
    def critic_input_size(self) -> int:
        return self.embedding_size + self.state_size

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return (
            super().weight_shapes
            | get_layer_shapes("_channels", self.channels, UNIT_COUNT)
            | get_layer_shapes("_query", self._context_size, QUERY_SIZE * UNIT_COUNT)
            | get_layer_shapes("_mixing", UNIT_COUNT, UNIT_COUNT)
            | get_layer_shapes("_scores", UNIT_COUNT, HEAD_COUNT)
        )

    def initialize_weights(self, rng: np.random.Generator) -> Weights:
        """Sample weights with which the attention is nearly uniform."""
        weights = super().initialize_weights(rng)
        for layer, gain in _INITIAL_GAINS.items():
            matrix, _ = get_layer(weights, layer)
            matrix += rng.normal(0, gain / math.sqrt(len(matrix)), matrix.shape)
        return weights

    def symmetrize_weights(self, mirror: MirrorSymmetry | None, weights: Weights) -> Weights:
        """Project `weights` so that mirrored features give mirrored outputs.

        The reflection reverses the order of the units in each hidden layer, and may change only the signs of
        the context.
        """
        if mirror is None:
            return weights
        context_signs = mirror.signs[-self._context_size :]
        reversed_units = np.arange(UNIT_COUNT)[::-1]
        channel_mirror = MirrorSymmetry(
            np.arange(self.channels), np.ones(self.channels, np.float32), np.arange(HEAD_COUNT)
        )
        query_mirror = MirrorSymmetry(
            np.arange(self._context_size),
            context_signs,
            (UNIT_COUNT * np.arange(QUERY_SIZE)[:, None] + reversed_units).ravel(),
            _QUERY_SIGNS.repeat(UNIT_COUNT),
        )
        order = np.arange(self.embedding_size)
        signs = np.ones(self.embedding_size, np.float32)
        signs[-self._context_size :] = context_signs
        for start in range(0, HEAD_COUNT * POOLED_SIZE, POOLED_SIZE):
            signs[start : start + 3] = _QUERY_SIGNS[:3]
            order[start + 3 : start + POOLED_SIZE] = start + 3 + reversed_units
        return (
            symmetrize_layers(channel_mirror, weights, ["_channels", "_mixing", "_scores"])
            | symmetrize_layers(query_mirror, weights, ["_query"])
            | symmetrize_layers(
                mirror._replace(order=order, signs=signs), weights, range(len(self.hidden) + 1)
            )
        )

    def embed_features(
        self,
        xp: Any,
        weights: Weights,
        features: Tensor,
        dense: DenseFunction,
        pool: PoolFunction | None = None,
    ) -> Tensor:
        """Return the result of each head and then the context, with `pool` in place of `pool_directions`."""
        context = features[:, self.channels * DIRECTION_COUNT :]
        queries = dense(context, *get_layer(weights, "_query"), Activation.IDENTITY)
        pooled = (pool or pool_directions)(features, queries, stack_shared_weights(xp, weights))
        return xp.concatenate([pooled, context], axis=1)

    def select_critic_inputs(self, xp: Any, features: Tensor, head_inputs: Tensor) -> list[Tensor]:
        """Return `head_inputs`, in which the pooling replaces the directions' features."""
        return [head_inputs]

    def apply_head(self, weights: Weights, head_inputs: Tensor, dense: DenseFunction = apply_dense) -> Tensor:
        """Return the velocity and the other outputs. The first dense output scales the mean direction."""
        outputs = super().apply_head(weights, head_inputs, dense)
        velocity = head_inputs[:, :3] * (_INITIAL_SPEED_ACTION + outputs[:, :1])
        parts = [velocity[:, :1], velocity[:, 1:] + outputs[:, 1:3], outputs[:, 3:]]
        return get_namespace(outputs).concatenate(parts, axis=1)

    @property
    def _context_size(self) -> int:
        return self.inputs - self.channels * DIRECTION_COUNT


def stack_shared_weights(xp: Any, weights: Weights) -> Tensor:
    """Return [rows, UNIT_COUNT]: each hidden layer's matrix and bias, and then each head's weights."""
    score_matrix, _ = get_layer(weights, "_scores")  # a softmax ignores a bias
    return xp.concatenate([*get_layer(weights, "_channels"), *get_layer(weights, "_mixing"), score_matrix.T])


def pool_directions(features: Tensor, queries: Tensor, shared_weights: Tensor) -> Tensor:
    """Score every direction, and average over the directions by each head's softmax.

    Args:
        features: [batch, inputs], which start with [channels, DIRECTION_COUNT].
        queries: [batch, QUERY_SIZE * UNIT_COUNT].
        shared_weights: The result of `stack_shared_weights`.

    Returns:
        [batch, HEAD_COUNT * POOLED_SIZE].
    """
    xp = get_namespace(features, shared_weights)
    if uses_compiled_backend(xp):
        from jink.networks.attention_kernels import run_pooling

        return run_pooling(features, queries, shared_weights)
    first_matrix, first_bias, second_matrix, second_bias, score_matrix = xp.split(
        shared_weights, find_weight_rows(shared_weights)
    )
    channel_count = len(first_matrix)
    channels = features[:, : channel_count * DIRECTION_COUNT].reshape(-1, channel_count, DIRECTION_COUNT)
    queries = queries.reshape(-1, QUERY_SIZE, UNIT_COUNT).transpose(0, 2, 1)
    hidden = first_matrix.T @ channels + queries[..., :3] @ DIRECTIONS + (queries[..., 3:] + first_bias.T)
    hidden = (second_matrix.T @ hidden.clip(0, np.inf) + second_bias.T).clip(0, np.inf)
    scores = SCORE_GAIN * score_matrix @ hidden
    attention = xp.exp(scores - scores.max(axis=2, keepdims=True))
    attention /= attention.sum(axis=2, keepdims=True)
    pooled = xp.concatenate([attention @ DIRECTIONS.T, attention @ hidden.transpose(0, 2, 1)], axis=2)
    return pooled.reshape(-1, HEAD_COUNT * POOLED_SIZE)
