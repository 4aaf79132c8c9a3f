"""The compiled form of a real car's policies, against their array form, which runs a single vehicle."""

import numpy as np
import pytest

import jink.backends.jit  # noqa: F401 (enables the kernels)
from jink.evaluation.episodes import load_policy_and_task

VEHICLE_COUNT = 5
STEP_COUNT = 30


def sample_observations(spec, rng):
    """Return [steps, vehicles, size]: smooth scans and random odometry, with some values not finite."""
    shape = (STEP_COUNT, VEHICLE_COUNT, spec.size)
    observations = rng.normal(0, 3, shape).astype(np.float32)
    ranges_m = spec.get_field(observations, "ranges_m")
    ranges_m[:] = np.abs(1 + ranges_m.cumsum(axis=-1) / 20)
    for value, probability in [(np.nan, 0.03), (np.inf, 0.03), (-np.inf, 0.002)]:
        observations[rng.random(shape) < probability] = value
    return observations


@pytest.mark.parametrize("name", ["drive-f1tenth", "navigate-jackal", "navigate-turtlebot3"])
def test_batch_features_match_single_vehicle(name):
    policy, _ = load_policy_and_task(name, {})
    adapter = policy.adapter.replace(channels="range")  # test_ray_channels.py covers the others
    rng = np.random.default_rng(0)
    states = adapter.create_initial_state(VEHICLE_COUNT)
    for observations in sample_observations(adapter.observation_spec, rng):
        next_states, features = adapter.compute_features(np, states, observations)
        for index in range(VEHICLE_COUNT):
            expected_state, expected_features = adapter.compute_features(
                np, states[[index]], observations[[index]]
            )
            np.testing.assert_allclose(next_states[[index]], expected_state, rtol=1e-5, atol=1e-4)
            np.testing.assert_allclose(features[[index]], expected_features, rtol=1e-5, atol=1e-3)
        states, _ = adapter.compute_actions(
            np, next_states, rng.uniform(-1, 1, (VEHICLE_COUNT, 2)).astype("f")
        )


@pytest.mark.parametrize("name", ["roam-gap", "navigate-gap"])
def test_gap_follower_batch_matches_single_vehicle(name):
    policy, _ = load_policy_and_task(name, {})
    batch_runner = policy.start(VEHICLE_COUNT)
    runners = [policy.start(1) for _ in range(VEHICLE_COUNT)]
    for observations in sample_observations(policy.observation_spec, np.random.default_rng(0)):
        expected = [runner.act(row[None])[0] for runner, row in zip(runners, observations, strict=True)]
        np.testing.assert_allclose(batch_runner.act(observations), expected, atol=1e-6)


def test_arrays_of_wrong_shape_are_rejected():
    adapter = load_policy_and_task("drive-f1tenth", {})[0].adapter
    states = adapter.create_initial_state(2)
    with pytest.raises(ValueError, match="has no beam 1079"):
        adapter.compute_features(np, states, np.ones((2, 100), np.float32))
    with pytest.raises(ValueError, match="must have the shapes"):
        adapter.compute_features(np, states, np.ones((3, 1082), np.float32))
