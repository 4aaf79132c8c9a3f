"""The C translation of each array operation, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jink
from jink.backends import ops
from jink.core.array_spec import ArraySpec, make_vector_field
from jink.export.c.sources import generate_step_sources
from jink.export.tracing import TraceableStep
from tests.export.compiled_policy import CompiledPolicy, write_sources

SHAPE = (2, 3, 4)
SIZE = np.prod(SHAPE)
MATRIX = np.random.default_rng(0).normal(size=(4, 5)).astype(np.float32)
SPECIAL_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, 1.5, 2.5, -0.5, 1.0, 1.0, -1.0]


def make_integers(xp, x):
    return (4 * xp.nan_to_num(x).clip(-9, 9)).astype(xp.int32)


def compute_elementwise(xp, x):
    unary_names = "abs arccos arcsin arctan ceil cos cosh exp expm1 floor isfinite isnan log log1p nan_to_num"
    unary_names += " negative round sign sin sinh sqrt square tan tanh"
    binary_names = (
        "arctan2 divide fmax fmin fmod greater_equal less maximum minimum not_equal power remainder"
    )
    return [
        *(getattr(xp, name)(x) for name in unary_names.split()),
        *(getattr(xp, name)(x, x[::-1]) for name in binary_names.split()),
        x**3 - x**-2 + x**0,
        xp.where(x > 0, -np.inf, x).clip(-1, None),
        ~(x > 0) ^ (x < 1) | x.astype(bool) & (x == 1),
    ]


def compute_integer_arithmetic(xp, x):
    n = make_integers(xp, x)
    m = abs(n).astype(xp.uint32)
    unsigned_results = [m % 3, m >> 2, m < 0, m <= 2, m > 2, m >= 2]
    return [
        *unsigned_results,
        n // 3,
        n % 5,
        abs(n) * xp.sign(n),
        xp.maximum(n, 2) & 6,
        (x > 0).astype(xp.uint8) - xp.uint8(1),
    ]


def rearrange_array(xp, x):
    return [
        x.transpose(2, 0, 1).reshape(6, 4)[1::2, ::-1],
        xp.roll(2 * x, 5),
        xp.tile(x[0] + 1, (2, 2)),
        xp.repeat(x, 2, axis=1),
        xp.stack([x[1], -x[0], np.ones((3, 4), np.float32)], axis=1),
        xp.concatenate([*xp.split(x + 1, [1, 1, 3], axis=2)[::-1]], axis=2),
        xp.pad(x, ((0, 1), (2, 0), (1, 1)), constant_values=7),
        xp.pad(x[0], 2, "edge"),
        *xp.unstack(x * x, axis=1),
    ]


def reduce_array(xp, x):
    names = ("sum", "prod", "min", "max", "mean", "argmin", "argmax")
    return [
        *(getattr(xp, name)(x, axis=axis) for name in names for axis in (None, 0, 2)),
        x.sum(axis=(0, 2), keepdims=True),
        x[:1].max(axis=0),
        (x > 0).any(axis=1),
        (x > 0).all(axis=1),
        (x > 0).argmax(axis=2),
    ]


def multiply_matrices(xp, x):
    return [
        x @ MATRIX,
        MATRIX.T @ x[0, 0],
        (x + 1) @ x.transpose(0, 2, 1),
        xp.einsum("abc,adc->bd", x, x),
        x.ravel() @ x.ravel()[::-1],
    ]


def index_array(xp, x):
    indices = make_integers(xp, x) % 4
    return [
        x[:, np.array([[2, 0], [1, 1]])],
        (x + 1)[np.array([1, 0, 1]), :, np.array([-1, 3, 0])],
        xp.take(MATRIX, indices, axis=0),
        xp.take_along_axis(x, indices - 4, axis=2),
        xp.asarray(MATRIX)[indices[0], indices[1]],
        x[1, :, indices[0, 0, 0]],
    ]


def scatter_array(xp, x):
    return [ops.scatter_minima(5, 1.0, make_integers(xp, x).reshape(2, -1) % 5, x[::-1].reshape(2, -1))]


def generate_sources(function):
    inputs = {"readings": jax.ShapeDtypeStruct((1, SIZE), np.float32)}
    step = TraceableStep(lambda observations: (function(observations),), inputs, ["actions"])
    return generate_step_sources(step, ArraySpec(make_vector_field("x", "", int(SIZE))), "test", 0.1)


@pytest.mark.parametrize(
    "compute_results",
    [
        compute_elementwise,
        compute_integer_arithmetic,
        rearrange_array,
        reduce_array,
        multiply_matrices,
        index_array,
        scatter_array,
    ],
)
@np.errstate(all="ignore")
def test_operations_match_numpy(compute_results):
    def compute_flat_results(xp, observations):
        results = compute_results(xp, observations.reshape(SHAPE))
        return xp.concatenate([result.ravel().astype(xp.float32) for result in results])

    sources = generate_sources(lambda observations: compute_flat_results(jnp, observations))
    compiled_function = CompiledPolicy(write_sources(sources))
    rng = np.random.default_rng(0)
    for special_fraction in np.repeat([0, 0.1, 0.9], 10):
        is_special = rng.random(SIZE) < special_fraction
        observation = np.where(is_special, rng.choice(SPECIAL_VALUES, SIZE), rng.normal(size=SIZE))
        expected = compute_flat_results(np, observation.astype(np.float32))
        np.testing.assert_allclose(
            compiled_function.compute_action(observation), expected, rtol=1e-5, atol=1e-5
        )


def test_index_out_of_bounds_reads_nearest_element():
    sources = generate_sources(lambda x: jnp.asarray(MATRIX[0])[x[0].astype(jnp.int32)])
    actions = CompiledPolicy(write_sources(sources)).compute_action(np.resize([5, 1e30, -1e30, np.nan], SIZE))
    np.testing.assert_array_equal(actions[:4], MATRIX[0, [4, 4, 0, 0]])


def test_unsupported_operation_is_named():
    with pytest.raises(jink.JinkError, match="does not support the JAX operation sort on float32"):
        generate_sources(jnp.sort)
