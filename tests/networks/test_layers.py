import numpy as np
import pytest
from scipy.special import expit

from jink.networks.dense import apply_dense
from jink.networks.gru import Gru
from jink.networks.scan_encoder import ScanEncoder


def sample_weights(shapes, rng):
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def test_gru_step_follows_its_equations():
    rng = np.random.default_rng(0)
    gru = Gru(size=4)
    weights = sample_weights(gru.get_weight_shapes(3), rng)
    inputs = rng.standard_normal((5, 3), np.float32)
    state = rng.standard_normal((5, 4), np.float32)
    x_r, x_z, x_n = np.split(inputs @ weights["w_gru_input"] + weights["b_gru_input"], 3, axis=1)
    y_r, y_z, y_n = np.split(state @ weights["w_gru_state"] + weights["b_gru_state"], 3, axis=1)
    update = expit(x_z + y_z)
    expected = update * state + (1 - update) * np.tanh(x_n + expit(x_r + y_r) * y_n)
    projected_inputs = gru.project_inputs(weights, inputs, apply_dense)
    next_state = gru.update_state(np, weights, state, projected_inputs, apply_dense)
    np.testing.assert_allclose(next_state, expected, atol=1e-5)


def convolve_channels(channels, matrix, bias, stride):
    """Return the ReLU of a convolution of `channels` [inputs, positions], by `np.correlate`."""
    kernels = matrix.reshape(-1, len(channels), matrix.shape[1]).T
    sums = [sum(map(np.correlate, channels, kernel, strict=True)) for kernel in kernels]
    return np.maximum(np.array(sums)[:, ::stride] + bias.T, 0)


@pytest.mark.parametrize(("beam_count", "padding"), [(20, (2, 2)), (7, (2, 3)), (1, (3, 4))])
def test_scan_encoder_is_a_strided_and_a_pointwise_convolution(beam_count, padding):
    rng = np.random.default_rng(0)
    encoder = ScanEncoder(beams=beam_count, channels=3)
    weights = sample_weights(encoder.weight_shapes, rng)
    features = rng.standard_normal((2, beam_count + 2), np.float32)
    for row, encoding in zip(features, encoder.encode_scan(np, weights, features, apply_dense), strict=True):
        channels = np.pad(row[:beam_count], padding, "edge")[None]
        for layer, stride in [("_conv0", 4), ("_conv1", 1)]:
            channels = convolve_channels(channels, weights[f"w{layer}"], weights[f"b{layer}"], stride)
        np.testing.assert_allclose(encoding, [*channels.T.ravel(), *row[beam_count:]], atol=1e-5)
