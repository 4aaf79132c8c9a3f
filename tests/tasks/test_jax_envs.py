"""Holds the JAX simulators to the Numba ones, step by step and through resets."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jink
from jink.tasks import make_task
from jink.tasks.jax_api import create_jax_envs

ENV_COUNT = 64
KEY = np.zeros(2, np.uint32)
compile_quickly = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def predict_samples(numba_env, sample_count):
    """Return the next uniform samples [sample_count, envs] of each environment's SplitMix64 stream."""
    increments = np.arange(1, sample_count + 1, dtype=np.uint64)[:, None] * np.uint64(0x9E3779B97F4A7C15)
    mixed = numba_env._rng_states + increments
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return (((mixed ^ (mixed >> 31)) >> 11) * 2.0**-53).astype(np.float32)


def predict_flip_samples(numba_env):
    """Insert three unused samples where the kernel, which starts in a hover, draws none for a mid-flip."""
    samples = predict_samples(numba_env, 24)
    is_mid_flip = samples[12] < numba_env.task.midway
    return np.where(is_mid_flip, samples, np.concatenate([samples[:16], samples[13:21]]))


def run_both_backends(name, settings, predict_reset_samples, sample_actions, step_count, monkeypatch):
    """Return the observations, rewards, flags and privileged observations of JAX, and those of Numba."""
    task = make_task(name, settings)
    numba_env = task.make_train_env(ENV_COUNT, seed=3, threads=1)
    numba_env.reset(seed=0)
    numba_env._episodes.step_counts[:] = -1
    jax_env = jink.make_jax_env(name, seed=3, **settings)
    shapes, _ = jax.eval_shape(jax.vmap(jax_env.reset), np.zeros((ENV_COUNT, 2), np.uint32))
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    state = state._replace(step_count=state.step_count - 1)

    @compile_quickly
    @partial(jax.vmap, in_axes=(0, 0, 1))
    def step_jax_env(state, action, samples):
        monkeypatch.setattr(type(jax_env), "_sample_episode", lambda env, *_: env.start_episode(samples))
        state, time_step = jax_env.step(KEY, state, action)
        privileged = jax_env.observe_privileged(state.simulation)
        return state, (*time_step, jnp.zeros(0) if privileged is None else privileged)

    jax_results = []
    numba_results = []
    for _ in range(step_count):
        actions = sample_actions()
        state, results = step_jax_env(state, actions, predict_reset_samples(numba_env))
        jax_results.append(results)
        numba_results.append((*numba_env.step(actions)[:4], numba_env.get_privileged_observations()))
    return [list(map(np.array, zip(*results, strict=True))) for results in (jax_results, numba_results)]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("flip", {"midway": 0.5, "scatter": 1, "wind_m_s": 2, "latency_s": 0.02}),
        pytest.param(
            "flip",
            {"midway": 0.5, "turns": 2, "axis": "pitch", "reverse": True, "latency_s": 0.03},
            marks=pytest.mark.long,
        ),
        pytest.param("hover", {"throw": 1, "air": (0, 0), "vehicle": "hummingbird"}, marks=pytest.mark.long),
    ],
)
def test_quadrotor_matches_numba(name, settings, monkeypatch):
    rng = np.random.default_rng(0)
    actual, expected = run_both_backends(
        name,
        settings | {"episode_s": 0.6},
        predict_flip_samples,
        lambda: rng.normal(0.2, 0.6, (ENV_COUNT, 4)).astype(np.float32),
        100,
        monkeypatch,
    )
    _, rewards, terminated, truncated, _ = expected
    assert terminated.sum() > 5
    assert truncated.sum() > 5
    assert rewards.std() > 1e-4
    for actual_values, expected_values, tolerance in zip(
        actual, expected, [2e-3, 1e-5, 0, 0, 1e-3], strict=True
    ):
        np.testing.assert_allclose(actual_values, expected_values, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "settings",
    [
        {"concave": 0.3, "convex": 0.3, "density": 1.5},
        pytest.param({"world": "empty", "size_m": 50, "beams": 1}, marks=pytest.mark.long),
        pytest.param({"world": "maze", "beams": 90, "fov_deg": 360}, marks=pytest.mark.long),
    ],
)
def test_car_matches_numba(settings, monkeypatch):
    rng = np.random.default_rng(0)
    actual, expected = run_both_backends(
        "drive",
        settings | {"pool": 4, "episode_s": 2},
        lambda numba_env: predict_samples(numba_env, 1),
        lambda: rng.integers(3, size=ENV_COUNT),
        100,
        monkeypatch,
    )
    _, _, terminated, truncated, _ = expected
    assert terminated.sum() > 5
    assert truncated.sum() > 5
    for actual_values, expected_values in zip(actual[1:], expected[1:], strict=True):
        np.testing.assert_array_equal(actual_values, expected_values)
    # The JAX pose is float32, which moves the end of a beam that grazes a shape.
    assert np.mean(np.abs(actual[0] - expected[0]) > 2e-3) < 2e-4


def test_worlds_of_several_seeds_are_padded_to_equal_shapes():
    envs = create_jax_envs(make_task("drive", {"pool": 2, "concave": 0.5}), range(3))
    stacked_env = jax.tree.map(lambda *arrays: np.stack(arrays), *envs)
    assert not np.array_equal(*stacked_env.grid.cells[:2])


def test_diverged_quadrotor_terminates_with_finite_outputs():
    env = jink.make_jax_env("hover", sensor_noise=1)

    @compile_quickly
    def observe_vehicles(key):
        state, observations = env.reset(key, (4_000,))
        quadrotor = state.simulation.quadrotor
        position_m = quadrotor.body.position_m
        body = quadrotor.body._replace(position_m=position_m._replace(x=position_m.x.at[0].set(jnp.nan)))
        simulation = state.simulation._replace(quadrotor=quadrotor._replace(body=body), reward=1.0)
        transition = env.compute_transition(simulation, None, 1)
        return observations[:, 0] - position_m.x, env.observe(key, simulation), transition

    noise_m, observations, transition = jax.device_get(observe_vehicles(KEY))
    assert noise_m.std() == pytest.approx(0.002, rel=0.05)
    assert np.isfinite(observations).all()
    assert transition.terminated[:2].tolist() == [True, False]
    assert transition.reward[:2].tolist() == [0, 1]


def check_gradient(env, step_count, transform):
    """Compare `jax.grad` of an objective over `step_count` steps with central differences."""

    def compute_objective(actions):
        state, _ = env.reset(KEY)
        _, time_steps = jax.lax.scan(partial(env.step, KEY), state, actions)
        return 100 * time_steps.reward.sum() + time_steps.observation[-1].sum()

    actions = np.random.default_rng(0).normal(0.1, 0.05, (step_count, 4)).astype(np.float32)
    gradient = np.asarray(transform(jax.grad(compute_objective))(actions))
    changes = 2e-3 * np.eye(actions.size, dtype=np.float32).reshape(-1, *actions.shape)
    objectives = transform(jax.vmap(compute_objective))(
        np.concatenate([actions + changes, actions - changes])
    )
    differences = np.subtract(*np.split(np.asarray(objectives), 2)) / 4e-3
    assert np.abs(gradient).max() > 0.5
    np.testing.assert_allclose(gradient.ravel(), differences, rtol=0.01, atol=0.02)


@pytest.mark.long
def test_compiled_gradient_matches_finite_differences():
    check_gradient(jink.make_jax_env("hover", air=(0, 0)), 10, compile_quickly)


def test_gradient_with_aerodynamics_matches_finite_differences():
    with jax.disable_jit():  # compiling this gradient for a CPU takes minutes
        check_gradient(jink.make_jax_env("hover", air=(5, 5), wind_m_s=5, physics_dt_s=0.02), 2, lambda f: f)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("fly", {}, "fly has no JAX simulator"),
        ("flip", {"conditions": "hardware"}, "hardware conditions"),
        ("drive", {"pedestrians": 3}, "moving obstacles"),
        ("drive", {"seed": -1}, "seed must be"),
        ("drive", {"beam": 3}, "beams"),
    ],
)
def test_unsupported_task_is_refused(name, settings, message):
    with pytest.raises(jink.JinkError, match=message):
        jink.make_jax_env(name, **settings)
