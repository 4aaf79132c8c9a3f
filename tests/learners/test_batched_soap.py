import jax
import numpy as np
import pytest

from jink.learners.batched_soap import BatchedSoap, refresh_bases
from jink.learners.soap import scale_by_soap

SHAPES = [(5, 3), (9, 1), (4,), (140, 2)]  # the last matrix is too large for the batch


@pytest.fixture(scope="module")
def reference_steps():
    """Gradients of 72 steps, and SOAP's update and state after each."""
    rng = np.random.default_rng(0)
    gradients = [rng.standard_normal((72, *shape), np.float32) for shape in SHAPES]
    soap = scale_by_soap()

    def run_step(state, gradient):
        update, state = soap.update(gradient, state)
        return state, (update, state)

    run_steps = jax.jit(
        lambda: jax.lax.scan(run_step, soap.init([array[0] for array in gradients]), gradients)
    )
    return gradients, *jax.device_get(run_steps()[1])


def select_steps(tree, steps):
    return jax.tree.map(lambda array: array[steps], tree)


def assert_trees_close(actual, expected):
    jax.tree.map(lambda *arrays: np.testing.assert_allclose(*arrays, rtol=1e-3, atol=1e-3), actual, expected)


def test_epoch_between_basis_changes_matches_soap(reference_steps):
    gradients, updates, states = reference_steps

    @jax.jit
    def run_epoch(state, gradients):
        soap = BatchedSoap(state)

        def run_step(state, gradient):
            update, state = soap.create_transform().update(gradient, state)
            return state, (update, state.gradients)

        state, (updates, gradient_history) = jax.lax.scan(run_step, soap.create_state(), gradients)
        return updates, soap.finish_epoch(state, gradient_history)

    epoch = slice(64, 72)
    actual = run_epoch(select_steps(states, 63), select_steps(gradients, epoch))
    assert_trees_close(actual, (select_steps(updates, epoch), select_steps(states, 71)))


def test_due_bases_diagonalize_the_covariances(reference_steps):
    state = select_steps(reference_steps[2], 71)
    refresh = jax.jit(lambda state, epoch_index: refresh_bases(state, epoch_index, steps_per_epoch=8))
    assert_trees_close(refresh(state, 7), state)
    bases = jax.tree.leaves(jax.device_get(refresh(state, 24).bases))
    for basis, covariance in zip(bases, jax.tree.leaves(state.covariances), strict=True):
        eigenvalues = np.linalg.eigvalsh(covariance)
        np.testing.assert_allclose(
            basis.T @ covariance @ basis, np.diag(eigenvalues), atol=1e-4 * eigenvalues[-1]
        )
