import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jink.backends.activation import RMS_EPSILON, Activation
from jink.backends.dense_kernels import run_dense_layer
from jink.backends.dense_primitive import apply_compiled_dense

# Batch, input and output sizes on both sides of the block, tile and vector sizes.
SHAPES = [(1, 1, 1), (49, 16, 3), (96, 10, 16), (101, 37, 70)]


def compute_reference(inputs, matrix, bias, activation):
    activations = inputs if activation == Activation.IDENTITY else jnp.maximum(inputs, 0)
    if activation == Activation.RMS_RELU:
        activations /= jnp.sqrt(jnp.mean(inputs**2, axis=1, keepdims=True) + RMS_EPSILON)
    return activations @ matrix + bias


def sample_layer(batch_size, input_count, output_count):
    rng = np.random.default_rng(0)
    shapes = [(batch_size, input_count), (input_count, output_count), (1, output_count)]
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


@pytest.mark.parametrize("activation", Activation)
@pytest.mark.parametrize("shape", SHAPES)
def test_outputs_and_gradients_match_automatic_differentiation(shape, activation):
    layer = sample_layer(*shape)

    def compute_results(apply_layer):
        def compute_loss(*arrays):
            return jnp.sum(jnp.sin(apply_layer(*arrays, activation)))

        weight_gradients = jax.grad(compute_loss, (1, 2))(*layer)  # skips the gradients of the inputs
        return apply_layer(*layer, activation), *weight_gradients, *jax.grad(compute_loss, (0, 1, 2))(*layer)

    expected_results = jax.jit(lambda: compute_results(compute_reference))()
    results = jax.jit(lambda: compute_results(apply_compiled_dense))()
    for result, expected in zip(results, expected_results, strict=True):
        np.testing.assert_allclose(result, expected, atol=2e-4)
    np.testing.assert_array_equal(run_dense_layer(*layer, activation), results[0])


def test_a_row_does_not_depend_on_the_other_rows():
    inputs, matrix, bias = sample_layer(101, 37, 5)
    expected = run_dense_layer(inputs[60:61], matrix, bias, Activation.RMS_RELU)
    inputs[59] = np.nan
    outputs = run_dense_layer(inputs, matrix, bias, Activation.RMS_RELU)
    np.testing.assert_array_equal(outputs[60:61], expected)
    assert np.isnan(outputs).any(axis=1).nonzero()[0].tolist() == [59]


@pytest.mark.parametrize("apply_layer", [run_dense_layer, apply_compiled_dense])
def test_mismatched_shapes_raise_an_error(apply_layer):
    inputs, matrix, bias = sample_layer(4, 3, 2)
    with pytest.raises(ValueError, match="do not match"):
        apply_layer(inputs[:, :2], matrix, bias, Activation.RELU)
