import jax
import numpy as np
import optax
import pytest
from scipy.stats import ortho_group

from jink.learners.observations import Observations
from jink.learners.soap import scale_by_soap
from jink.training.config import RunConfig
from jink.training.trainer import Trainer


def minimize_quadratic(transform, left, right, step_count=300):
    """Minimize |left (W - 1) right|² from W = 0, and return the largest error of an element of W."""

    def compute_loss(matrix):
        return ((left @ (matrix - 1) @ right) ** 2).sum()

    def run_step(carry, learning_rate):
        matrix, state = carry
        update, state = transform.update(jax.grad(compute_loss)(matrix), state)
        return (matrix - learning_rate * update, state), None

    initial_matrix = np.zeros((len(left), len(right)), np.float32)
    learning_rates = np.linspace(0.1, 0, step_count, dtype=np.float32)
    (matrix, _), _ = jax.lax.scan(run_step, (initial_matrix, transform.init(initial_matrix)), learning_rates)
    return np.abs(matrix - 1).max()


def test_soap_solves_a_rotated_ill_conditioned_quadratic_that_adam_does_not():
    left, right = (
        np.float32(np.geomspace(1, 0.05, size)[:, None] * ortho_group.rvs(size, random_state=size))
        for size in (6, 4)
    )
    assert minimize_quadratic(scale_by_soap(), left, right.T) < 0.02
    assert minimize_quadratic(optax.scale_by_adam(), left, right.T) > 0.2


def test_update_of_a_vector_equals_adam():
    soap = scale_by_soap()
    adam = optax.scale_by_adam(b1=0.85, b2=0.98, eps=1e-7)
    gradients = np.random.default_rng(0).standard_normal((5, 3), np.float32)

    def compute_updates(transform):
        return jax.lax.scan(
            lambda state, g: transform.update(g, state)[::-1], transform.init(gradients[0]), gradients
        )

    np.testing.assert_allclose(compute_updates(soap)[1], compute_updates(adam)[1], rtol=1e-4)


def test_default_drive_network_gives_mirrored_values_for_mirrored_scans(quick_settings):
    config = RunConfig.resolve(quick_settings | {"task": "drive", "steps": 20_000})
    learner = Trainer(config, thread_count=1).learner.learn()
    features = np.random.default_rng(0).random((5, 20), np.float32)
    values = learner.predict_values(Observations(features))
    assert learner.predict_values(Observations(features[:, ::-1])) == pytest.approx(values[:, ::-1], abs=1e-5)
    assert np.abs(values[:, 0] - values[:, 2]).max() > 1e-3
