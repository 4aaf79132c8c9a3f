"""An equation gives the same values under NumPy, JAX, Numba on scalars and Numba on SIMD vectors."""

import subprocess
import sys

import jax
import numba
import numpy as np
import pytest

import jink.backends.jit  # noqa: F401 (registers the equations with Numba)
from jink.backends import ops
from jink.backends.simd import SIMD_WIDTH, load, store


@ops.equation
def evaluate_vector_operations(x, y):
    return ops.where((x > 0) | (y < -1), ops.sqrt(abs(x)) / y, ops.clip(ops.minimum(x, y), -0.5, 0.5))


@ops.equation
def evaluate_scalar_operations(x, y):
    return ops.atan2(ops.sin(x), ops.cos(y)) + ops.exp(x) * ops.tan(0.1 * y)


def evaluate_with_numpy(function, x, y):
    return function(x, y)


def evaluate_with_jax(function, x, y):
    return jax.jit(function)(x, y)


def evaluate_on_scalars(function, x, y):
    compiled = numba.njit(lambda a, b: function(a, b))
    return np.array([compiled(a, b) for a, b in zip(x, y, strict=True)], np.float32)


def evaluate_on_vectors(function, x, y):
    result = np.empty(SIMD_WIDTH, np.float32)
    numba.njit(lambda a, b, out: store(out, 0, function(load(a, 0), load(b, 0)), SIMD_WIDTH))(x, y, result)
    return result


BACKENDS = [evaluate_with_numpy, evaluate_with_jax, evaluate_on_scalars, evaluate_on_vectors]
X, Y = np.random.default_rng(0).normal(size=(2, SIMD_WIDTH)).astype(np.float32)


@pytest.mark.parametrize("evaluate", BACKENDS)
def test_vector_operations_match_numpy(evaluate):
    expected = np.where((X > 0) | (Y < -1), np.sqrt(abs(X)) / Y, np.minimum(X, Y).clip(-0.5, 0.5))
    actual = evaluate(evaluate_vector_operations, X, Y)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("evaluate", BACKENDS[:3])
def test_scalar_operations_match_numpy(evaluate):
    expected = np.arctan2(np.sin(X), np.cos(Y)) + np.exp(X) * np.tan(0.1 * Y)
    np.testing.assert_allclose(evaluate(evaluate_scalar_operations, X, Y), expected, atol=1e-5)


@pytest.mark.parametrize("evaluate", BACKENDS)
@pytest.mark.parametrize("operation", [ops.minimum, ops.maximum])
def test_minimum_and_maximum_return_first_argument_on_nan(evaluate, operation):
    nan = np.full(SIMD_WIDTH, np.nan, np.float32)
    np.testing.assert_array_equal(evaluate(operation, X, nan), X)
    np.testing.assert_array_equal(evaluate(operation, nan, X), nan)


@pytest.mark.parametrize("evaluate", BACKENDS)
def test_select_nearer_ignores_negative_and_nan_candidates(evaluate):
    candidates = np.resize(np.float32([1, 3, 0, -1, np.nan, -np.nan, np.inf, -np.inf]), SIMD_WIDTH)
    actual = evaluate(ops.select_nearer, np.full_like(candidates, 2), candidates)
    np.testing.assert_array_equal(actual, np.resize([1, 2, 0, 2, 2, 2, 2, 2], SIMD_WIDTH))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("evaluate", BACKENDS)
def test_division_by_zero_gives_infinity_or_nan_without_warning(evaluate):
    dividends = np.resize(np.float32([1, -1, 0]), SIMD_WIDTH)
    actual = evaluate(ops.divide, dividends, np.zeros_like(dividends))
    np.testing.assert_array_equal(actual, np.resize([np.inf, -np.inf, np.nan], SIMD_WIDTH))


def test_constants_do_not_promote_float32():
    assert (ops.where(X > 0, 1.0, 2.0) * ops.exp(0.5) * X).dtype == np.float32


def test_equations_import_neither_numba_nor_jax():
    program = (
        "import sys, jink.geometry.rotations, jink.vehicles.actuators, jink.tasks.autoreset;"
        "assert not {'numba', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
