"""The attention network: its kernels against the array form and its automatic derivative."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jink
from jink.networks.attention import AttentionNetwork, stack_shared_weights
from jink.networks.attention_primitive import apply_compiled_pooling
from jink.networks.dense import apply_dense
from jink.networks.direction_grid import (
    AZIMUTH_COUNT,
    DIRECTION_COUNT,
    DIRECTIONS,
    convert_to_grid_coordinate,
)
from jink.networks.mlp import Mlp
from jink.networks.symmetry import MirrorSymmetry

CHANNEL_COUNT = 2
MODEL = AttentionNetwork(
    inputs=CHANNEL_COUNT * DIRECTION_COUNT + 5,
    channels=CHANNEL_COUNT,
    hidden=(8,),
    outputs=4,
    meaning="action",
)


def sample_weights_and_features():
    rng = np.random.default_rng(0)
    weights = {
        name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in MODEL.weight_shapes.items()
    }
    return weights, rng.normal(size=(7, MODEL.inputs)).astype(np.float32)


def test_compiled_pooling_matches_array_form_and_its_gradients():
    weights, features = sample_weights_and_features()
    loss_weights = (
        np.random.default_rng(1).normal(size=(len(features), MODEL.embedding_size)).astype(np.float32)
    )

    def compute_loss(pool, weights):
        embedding = MODEL.embed_features(jnp, weights, jnp.asarray(features), apply_dense, pool)
        return (loss_weights * embedding).sum(), embedding

    (gradients, embedding), (expected_gradients, expected_embedding) = (
        jax.jit(jax.grad(partial(compute_loss, pool), has_aux=True))(weights)
        for pool in (apply_compiled_pooling, None)
    )
    np.testing.assert_allclose(embedding, expected_embedding, atol=1e-4)
    np.testing.assert_allclose(
        MODEL.embed_features(np, weights, features, apply_dense), expected_embedding, atol=1e-4
    )
    assert np.abs(expected_gradients["w_channels"]).max() > 1
    for name, expected in expected_gradients.items():
        np.testing.assert_allclose(gradients[name], expected, rtol=1e-3, atol=1e-3, err_msg=name)


def test_velocity_points_along_the_only_direction_with_a_high_score():
    weights = {name: np.zeros(shape, np.float32) for name, shape in MODEL.weight_shapes.items()}
    weights["w_channels"][0, 0] = weights["w_mixing"][0, 0] = 1
    weights["w_scores"][0, 0] = 10
    features = np.eye(DIRECTION_COUNT, MODEL.inputs, dtype=np.float32)
    outputs = MODEL.compute_outputs(np, weights, features)
    np.testing.assert_allclose(outputs[:, :3], 0.7 * DIRECTIONS.T, atol=1e-4)


def test_symmetrized_network_commutes_with_the_mirror():
    weights, features = sample_weights_and_features()
    order = np.arange(MODEL.inputs)
    order[:-5] = order[:-5].reshape(-1, AZIMUTH_COUNT)[:, ::-1].ravel()
    signs = np.ones(MODEL.inputs, np.float32)
    signs[-2:] = -1
    mirror = MirrorSymmetry(order, signs, np.arange(4), np.array([1, -1, 1, -1], np.float32))
    weights = MODEL.symmetrize_weights(mirror, weights)
    outputs = MODEL.compute_outputs(np, weights, features)
    assert np.abs(outputs).max(axis=0).min() > 0.01
    np.testing.assert_allclose(
        MODEL.compute_outputs(np, weights, features[:, order] * signs),
        outputs * mirror.output_signs,
        atol=1e-4,
    )


def test_each_direction_is_the_center_of_its_cell():
    x, y, _ = DIRECTIONS[:, :AZIMUTH_COUNT]
    coordinates = convert_to_grid_coordinate(np.sin(np.arctan2(y, x) / 2))
    np.testing.assert_allclose(
        (coordinates + 1) * AZIMUTH_COUNT / 2, np.arange(AZIMUTH_COUNT) + 0.5, atol=1e-4
    )


def test_mismatched_shapes_are_refused():
    weights, features = sample_weights_and_features()
    with pytest.raises(ValueError, match="do not match"):
        apply_compiled_pooling(features, features, stack_shared_weights(np, weights))
    with pytest.raises(jink.JinkError, match="encoder=attention requires"):
        AttentionNetwork.from_mlp(Mlp(inputs=20, outputs=3, meaning="logit"), 20)
