"""A 1D convolutional encoder of the features of a scan."""

import math
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from jink.backends.activation import Activation
from jink.core.arrays import Ints, Tensor, Weights
from jink.core.config import Count, Settings
from jink.networks.dense import RELU_GAIN, DenseFunction, get_layer, get_layer_shapes
from jink.networks.symmetry import MirrorSymmetry, symmetrize_layers

_FIRST_LAYER = "_conv0"
_SECOND_LAYER = "_conv1"
_WIDTH = 8
_STRIDE = 4
_MIN_WIDE_CHANNELS = 4
_WIDE_SIZES = {"hidden_channels": 32, "channels": 12}


class ScanEncoder(Settings):
    """A convolution of width 8 and stride 4, and then a pointwise one, each with a ReLU activation.

    The scan leads the features, with `beam_channels` values for each beam. It is padded with its end values.
    Other features pass through. With several channels the width is 4, so the windows need no copy.
    """

    beams: Annotated[Count, Field(le=16_384)]
    channels: Annotated[Count, Field(le=256)] = 8
    hidden_channels: Annotated[Count, Field(le=256)] = 16
    beam_channels: Annotated[Count, Field(le=256)] = 1

    @classmethod
    def from_scan(cls, beam_count: int, channel_count: int) -> Self:
        """Create an encoder that is wide enough for `channel_count` values of each beam."""
        sizes = _WIDE_SIZES if channel_count >= _MIN_WIDE_CHANNELS else {}
        return cls(beams=beam_count, beam_channels=channel_count, **sizes)

    @property
    def input_size(self) -> int:
        """The number of values in the scan."""
        return self.beams * self.beam_channels

    @property
    def output_size(self) -> int:
        """The number of values that replace the scan."""
        return self._position_count * self.channels

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each weight array."""
        first_shapes = get_layer_shapes(_FIRST_LAYER, self._window_size, self.hidden_channels)
        return first_shapes | get_layer_shapes(_SECOND_LAYER, self.hidden_channels, self.channels)

    def initialize_weights(self, rng: np.random.Generator) -> Weights:
        """Sample weights by He initialization."""
        weights = {name: np.zeros(shape, np.float32) for name, shape in self.weight_shapes.items()}
        for layer in (_FIRST_LAYER, _SECOND_LAYER):
            matrix, _ = get_layer(weights, layer)
            matrix += rng.normal(0, RELU_GAIN / math.sqrt(len(matrix)), matrix.shape)
        return weights

    def symmetrize_weights(self, mirror: MirrorSymmetry, weights: Weights) -> Weights:
        """Return the nearest weights that give a mirrored scan the reversed encoding, if `beams` is even."""
        window_order = np.arange(self._window_size).reshape(self._width, -1)[::-1].ravel()
        window_signs = np.tile(mirror.signs[: self.beam_channels], self._width)
        window_mirror = MirrorSymmetry(window_order, window_signs, np.arange(self.channels)[::-1])
        return symmetrize_layers(window_mirror, weights, (_FIRST_LAYER, _SECOND_LAYER))

    def make_embedding_mirror(self, mirror: MirrorSymmetry) -> MirrorSymmetry:
        """Return `mirror` for the result of `encode_scan` with symmetric weights."""
        other_order = mirror.order[self.input_size :] + self.output_size - self.input_size
        return mirror._replace(
            order=np.concatenate([np.arange(self.output_size)[::-1], other_order]),
            signs=np.concatenate([np.ones(self.output_size, np.float32), mirror.signs[self.input_size :]]),
        )

    def encode_scan(self, xp: Any, weights: Weights, features: Tensor, dense: DenseFunction) -> Tensor:
        """Return `features` [batch, inputs] with the scan replaced by its encoding."""
        is_contiguous = len(self._window_indices) == self.input_size
        scan = (
            features[:, : self.input_size]
            if is_contiguous
            else xp.take(features, self._window_indices, axis=1)
        )
        windows = scan.reshape(-1, self._window_size)
        hidden = dense(windows, *get_layer(weights, _FIRST_LAYER), Activation.IDENTITY)
        encoding = dense(hidden, *get_layer(weights, _SECOND_LAYER), Activation.RELU)
        encoding = encoding.reshape(-1, self.output_size).clip(0, np.inf)
        return xp.concatenate([encoding, features[:, self.input_size :]], axis=1)

    @property
    def _position_count(self) -> int:
        return math.ceil(self.beams / _STRIDE)

    @property
    def _width(self) -> int:
        return _WIDTH if self.beam_channels == 1 else _STRIDE

    @property
    def _window_size(self) -> int:
        return self._width * self.beam_channels

    @cached_property
    def _window_indices(self) -> Ints:
        """The features of each window of the first layer, flattened. The windows are centered on the scan."""
        starts = _STRIDE * np.arange(self._position_count)
        indices = starts[:, None] + np.arange(self._width)
        padding = (indices.max() + 1 - self.beams) // 2
        first_features = self.beam_channels * (indices - padding).clip(0, self.beams - 1)
        return (first_features[..., None] + np.arange(self.beam_channels)).ravel().astype(np.int32)
