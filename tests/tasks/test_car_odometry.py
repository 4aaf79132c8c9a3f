"""Wheel slip and drifting odometry, against the true motion."""

import numpy as np
import pytest

from jink.tasks import make_task
from jink.tasks.task import Split

COMMAND = (1.0, 0.8)
EPISODE_COUNT = 64


def run_circles(step_count=60, **settings):
    """Return the observed and the true fields, each [steps, episodes, ...], of Jackals in an empty room."""
    room = {"world": {"size_m": 20}, "start": (10, 6, 0), "goal": (3, 17), "goal_m": 20, "beams": 8}
    task = make_task("navigate", room | settings)
    env = task.make_eval_env(Split.TEST, 0, range(EPISODE_COUNT))
    observations = [env.reset()[0]]
    states = [env.get_true_state()]
    for _ in range(step_count):
        observations.append(env.step(np.tile(COMMAND, (EPISODE_COUNT, 1)))[0])
        states.append(env.get_true_state())
    return task.observation_spec.unpack(np.array(observations)), task.state_spec.unpack(np.array(states))


def compute_true_goal(state):
    """Return the goal in the body frame, as complex numbers."""
    return ((state["goal_m"] - state["position_m"]) @ [1, 1j]) / (state["heading"] @ [1, 1j])


def test_odometry_reports_the_wheels_while_the_car_slips():
    observed, state = run_circles(wheel_slip=0.2, yaw_slip=0.5)
    headings = state["heading"][20:] @ [1, 1j]
    measured = {
        "speed_m_s": np.linalg.norm(np.diff(state["position_m"][20:], axis=0), axis=-1) / 0.1,
        "yaw_rate_rad_s": np.angle(headings[1:] / headings[:-1]) / 0.1,
    }
    for (name, values), command, max_slip in zip(measured.items(), COMMAND, (0.2, 0.5), strict=True):
        np.testing.assert_allclose(observed[name][20:], command, atol=1e-4)
        np.testing.assert_allclose(state[name][21:], values, atol=1e-3)
        slips = 1 - values / command
        assert slips.min() == pytest.approx(0, abs=1e-3)
        assert 0.9 * max_slip < slips.max() <= max_slip + 1e-3
        assert np.ptp(slips.mean(axis=0)) > max_slip / 2
        assert slips.std(axis=0).mean() > max_slip / 20
    np.testing.assert_allclose(observed["goal_m"] @ [1, 1j], compute_true_goal(state), atol=1e-4)


def test_drift_adds_a_scale_error_and_noise():
    observed, state = run_circles(odometry_drift=1)
    np.testing.assert_allclose(state["speed_m_s"][20:], COMMAND[0], atol=1e-4)
    errors_m_s = (observed["speed_m_s"] - state["speed_m_s"])[20:]
    assert errors_m_s.std(axis=0).mean() == pytest.approx(0.02, rel=0.1)
    assert 0.02 < np.abs(errors_m_s.mean(axis=0)).max() < 0.05


def test_drifting_goal_is_that_of_a_car_without_slip():
    observed, state = run_circles(wheel_slip=0.2, yaw_slip=0.5, goal_drift=True)
    _, state_without_slip = run_circles()
    goals_m = observed["goal_m"] @ [1, 1j]
    np.testing.assert_allclose(goals_m, compute_true_goal(state_without_slip), atol=0.01)
    assert np.abs(goals_m - compute_true_goal(state))[-1].mean() > 1


def test_yaw_excess_turns_the_car_faster_than_its_wheels():
    observed, state = run_circles(yaw_slip=0.3, yaw_excess=0.4)
    gains = (state["yaw_rate_rad_s"][20:] / observed["yaw_rate_rad_s"][20:]).ravel()
    assert 0.699 < gains.min() < 0.75
    assert 1.35 < gains.max() < 1.401


def test_odometry_reports_the_wheels_of_a_skidding_car():
    observed, state = run_circles(skid_fraction=0.5)
    np.testing.assert_allclose(observed["speed_m_s"][20:], COMMAND[0], atol=1e-4)
    np.testing.assert_allclose(observed["yaw_rate_rad_s"][20:], COMMAND[1], atol=1e-4)
    excess_rad_s = state["yaw_rate_rad_s"][-1] - COMMAND[1]
    assert 0.3 < np.mean(excess_rad_s > 1e-3) < 0.7
    assert excess_rad_s.min() == pytest.approx(0, abs=1e-6)
