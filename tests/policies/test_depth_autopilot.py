"""The depth autopilot: its backends, its estimator and memory against the truth, and its sensor faults."""

import dataclasses
import functools
from unittest import mock

import numpy as np
import pytest

import jink
from jink.evaluation.episodes import load_policy_and_task
from jink.networks.direction_grid import DIRECTIONS
from jink.policies.autopilot import control_adapter
from jink.policies.depth_autopilot import adapter as adapter_module
from jink.policies.depth_autopilot.layout import FEATURE_SPEC, STATE_SPEC
from jink.tasks.task import Split
from jink.worlds.three_d.distances import compute_obstacle_distances

VEHICLE_COUNT = 8


def run_flights(settings, step_count, alter_observations=lambda observations, step: observations):
    """Yield the runner, the environment, the observations and the true state of each step."""
    policy, task = load_policy_and_task("fly3d", settings)
    env = task.make_eval_env(Split.TEST, 0, range(VEHICLE_COUNT))
    runner = policy.start(VEHICLE_COUNT)
    observations, _ = env.reset()
    for step in range(step_count):
        observations = alter_observations(observations, step)
        actions = runner.act(observations)
        assert actions in env.action_space
        yield runner, env, observations, task.state_spec.unpack(env.get_true_state())
        observations, _, terminated, _, _ = env.step(actions)
        assert not terminated.any()


@functools.cache
def record_flight():
    """Return the policy's state, the observations and the true state of each step, and the environment."""
    steps = [
        (runner.state.recurrent, observations, truth, env)
        for runner, env, observations, truth in run_flights({"speed_limit_m_s": 3}, 300)
    ]
    states, observations, truths, envs = zip(*steps, strict=True)
    return np.array(states), np.array(observations), truths, envs[0]


def run_array_backend(function, *arguments):
    with (
        mock.patch.object(adapter_module, "uses_compiled_backend", return_value=False),
        mock.patch.object(control_adapter, "uses_compiled_backend", return_value=False),
    ):
        return function(*arguments)


@pytest.mark.parametrize("image_shape", [(24, 32), (8, 8), (13, 19)])
def test_compiled_and_array_features_agree(image_shape):
    states, observations, _, _ = record_flight()
    adapter = jink.load_policy("fly3d").adapter.replace(image_shape=image_shape)
    state = states[3::20].reshape(-1, STATE_SPEC.size)
    observations = observations[4::20].reshape(len(state), -1)[:, : adapter.observation_spec.size].copy()
    observations[::5, 12::3] = np.resize([np.nan, np.inf, -np.inf, 0, 1e30], observations[0, 12::3].shape)
    for actual, expected in zip(
        adapter.compute_features(np, state, observations),
        run_array_backend(adapter.compute_features, np, state, observations),
        strict=True,
    ):
        assert np.isfinite(actual).all()
        # Rounding can put a point on the boundary of two cells into either.
        assert np.isclose(actual, expected, atol=1e-3).all(axis=1).mean() > 0.9


def test_compiled_and_array_inner_loops_agree():
    states, observations, _, _ = record_flight()
    policy = jink.load_policy("fly3d")
    state = policy.create_initial_state(VEHICLE_COUNT)
    for step in range(40, 300, 20):  # no decision is due
        arguments = (policy.weights, state._replace(recurrent=states[step]), observations[step + 1])
        next_state, actions = policy.step(*arguments)
        expected_state, expected_actions = run_array_backend(policy.step, *arguments)
        np.testing.assert_allclose(next_state.recurrent, expected_state.recurrent, atol=1e-3)
        np.testing.assert_allclose(actions, expected_actions, atol=1e-3)


def test_estimated_climb_rate_and_speed_follow_the_truth():
    states, _, truths, _ = record_flight()
    errors_m_s = STATE_SPEC.get_field(states, "velocity_m_s") - [truth["velocity_m_s"] for truth in truths]
    assert np.sqrt(np.mean(errors_m_s**2, axis=(0, 1))).max() < 0.12


def test_remembered_points_lie_on_surfaces_and_outlast_the_field_of_view():
    states, _, truths, env = record_flight()
    step = 296  # has a decision
    x_m, y_m, z_m = (
        STATE_SPEC.get_field(states[step], "points_m").reshape(VEHICLE_COUNT, 3, -1).transpose(1, 0, 2)
    )
    cos, sin = STATE_SPEC.get_field(states[step], "course").T[..., None]
    points_m = truths[step]["position_m"][:, None] + np.stack(
        [cos * x_m - sin * y_m, sin * x_m + cos * y_m, z_m], axis=2
    )
    is_stored = x_m != 0
    simulation = env.simulation
    world_indices = simulation.world_indices[np.nonzero(is_stored)[0]]
    distances_m = compute_obstacle_distances(simulation.pool.solids, world_indices, points_m[is_stored])
    assert np.median(distances_m) < 0.15
    assert (x_m < 0).sum(axis=1).min() > 10


def test_features_of_a_frontal_wall_match_closed_form():
    adapter = jink.load_policy("fly3d").adapter
    observations = np.full((1, adapter.observation_spec.size), 3.0, np.float32)
    observations[0, :12] = [0, 0, 0, 0, 0, 9.81, 0, 0, 20, 0, 0, 2]
    state = adapter.create_initial_state(1)
    inner_size = adapter.inner_state_size
    state[:, :inner_size] = adapter.update_estimate(np, state[:, :inner_size], observations)
    features = FEATURE_SPEC.unpack(adapter.compute_features(np, state, observations)[1][0])
    is_ahead = DIRECTIONS[0] > 0.98
    np.testing.assert_allclose(features["proximity"][is_ahead], 2 / (1 + 0.7 * (3 - 0.27)), rtol=0.03)
    np.testing.assert_allclose(features["visible_range"][is_ahead], 0.3, rtol=0.05)
    np.testing.assert_allclose(features["progress"][is_ahead], 1, rtol=0.02)
    assert not features["proximity"][DIRECTIONS[0] < 0].any()


@pytest.mark.parametrize("invalid_depth_m", [np.nan, 0.0])
def test_blind_camera_slows_to_a_hover(invalid_depth_m):
    def blind_camera(observations, step):
        observations[:, 12:] = observations[:, 12:] if step < 75 else invalid_depth_m
        return observations

    settings = {"world": "empty-room", "speed_limit_m_s": 3}
    speeds_m_s = [
        np.linalg.norm(truth["velocity_m_s"], axis=1)
        for *_, truth in run_flights(settings, 500, blind_camera)
    ]
    assert speeds_m_s[75].min() > 1.5
    assert np.max(speeds_m_s[175:]) < 0.25


def test_climb_rate_is_limited():
    settings = {"world": {"size_m": [4, 4, 12]}, "start": (1, 2, 1), "goal": (3, 2, 11), "speed_limit_m_s": 6}
    climbs_m_s = [truth["velocity_m_s"][:, 2] for *_, truth in run_flights(settings, 150)]
    assert np.max(climbs_m_s) == pytest.approx(jink.load_policy("fly3d").adapter.max_climb_m_s, abs=0.15)


def test_mirrored_observations_give_mirrored_actions():
    _, observations, _, _ = record_flight()
    observations = observations[:40, :1]
    mirrored = observations.copy()
    mirrored[..., :12] *= [-1, 1, -1, 1, -1, 1, 1, -1, 1, -1, 1, 1]
    mirrored[..., 12:] = observations[..., 12:].reshape(-1, 32)[:, ::-1].reshape(-1, 1, 768)
    policy = jink.load_policy("fly3d")
    weights = policy.model.symmetrize_weights(policy.adapter.mirror, policy.weights)
    runner = dataclasses.replace(policy, weights=weights).start(2)
    actions = np.array([runner.act(pair) for pair in np.concatenate([observations, mirrored], axis=1)])
    assert np.abs(actions[:, 0] - actions[:, 0, ::-1]).max() > 0.05
    np.testing.assert_allclose(actions[:, 1, ::-1], actions[:, 0], atol=5e-3)


def test_actions_are_valid_for_any_observations():
    for name in ("fly3d", "fly3d-planner"):
        policy = jink.load_policy(name)
        runner = policy.start(VEHICLE_COUNT)
        rng = np.random.default_rng(0)
        for _ in range(20):
            observations = rng.choice(
                [np.nan, np.inf, -np.inf, 0, -1, 1e30, 0.5, 900],
                (VEHICLE_COUNT, policy.observation_spec.size),
            )
            assert (np.abs(runner.act(observations)) <= 1).all()
            assert np.isfinite(runner.state.recurrent).all()


def test_vehicles_that_start_in_different_periods_act_as_they_do_alone():
    _, observations, _, _ = record_flight()
    policy = jink.load_policy("fly3d")
    runner = policy.start(2)
    single_runner = policy.start(1)
    for step in range(14):
        if step == 3:
            runner.reset([False, True])
        actions = runner.act(np.stack([observations[step, 0], observations[max(step - 3, 0), 1]]))
        if step >= 3:
            np.testing.assert_allclose(actions[1:], single_runner.act(observations[step - 3, 1:2]), atol=1e-5)
    assert runner.notes["thrust_n"].shape == (2,)
    assert runner.notes["rates_rad_s"].shape == (2, 3)


def test_shipped_policy_reaches_goals_only_with_its_depth():
    policy = jink.load_policy("fly3d")
    blanked_policy = dataclasses.replace(policy, adapter=policy.adapter.replace(blank_depth=True))
    assert jink.evaluate(policy, episodes=40, speed_limit_m_s=4)["success"].value >= 0.95
    assert (
        jink.evaluate(blanked_policy, episodes=20, speed_limit_m_s=4, time_limit_s=15)["success"].value <= 0.1
    )


def test_shipped_policy_passes_waypoints_and_hovers_at_the_goal():
    route = {"waypoints": [(6, 2, 1), (3, -2, 1.5)], "goal": (9, 0, 1.2), "hover_s": 3}
    assert (
        jink.evaluate("fly3d", episodes=8, world="empty-room", speed_limit_m_s=3, **route)["success"].value
        == 1
    )


def test_planner_reaches_most_goals():
    assert jink.evaluate("fly3d-planner", episodes=20, speed_limit_m_s=4)["success"].value >= 0.5
