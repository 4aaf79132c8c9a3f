"""The rigid-body Jackal of `scripts/mujoco_barn.py`, against closed forms, and the shipped policy in it."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import jink
from jink.worlds.loaders.barn import Barn
from tests import references


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    return importlib.import_module("mujoco_barn")


@pytest.mark.parametrize("multiplier", [1, 1.5])
def test_turn_in_place_matches_coulomb_skid_steering(script, multiplier):
    # The friction torque vanishes if the wheels' speeds are those of a track of W + L² / W.
    expected_yaw_rate_rad_s = 2 * multiplier / (1 + (0.262 / 0.37559) ** 2)
    robots = script.JackalBatch(script.JackalSettings(separation_multiplier=multiplier), 1)
    _, headings_rad = robots.apply_commands([[0, 2]], 2)
    assert np.ptp(np.unwrap(headings_rad[0, 199:])) == pytest.approx(expected_yaw_rate_rad_s, rel=0.03)
    assert robots.estimated_headings_rad == pytest.approx(2 * (2 - 0.15), rel=0.01)  # after latency and lag


def test_friction_limits_the_acceleration_and_the_odometry_misses_the_slip(script):
    robots = script.JackalBatch(script.JackalSettings(friction=0.2, latency_s=0, lag_s=0), 1)
    robots.apply_commands([[2, 0]], 0.8)
    assert robots.get_true_twists()[0] == pytest.approx([0.2 * 9.81 * 0.8, 0, 0], abs=0.05)
    assert robots.get_wheel_twists()[0] == pytest.approx([2, 0], abs=0.01)


def test_scan_and_reference_time_match_the_barn_loader(script, barn_directory):
    course = script.load_course(barn_directory / "world_0.world")
    (expected,) = Barn(path=barn_directory).load_courses(range(1))
    assert course.reference_time_s == pytest.approx(expected.reference_m / 2)
    expected_m = references.cast_scan(expected.world, -2, 4, 1 + script.BEARINGS_RAD, 30)
    ranges_m = script.cast_scan((course.posts_m - (-2 + 4j)) * np.exp(-1j))
    np.testing.assert_allclose(ranges_m, expected_m, atol=1e-6)


@pytest.mark.parametrize(("post_m", "expected"), [(0.32, True), (0.34, False), (0.28j, True), (0.3j, False)])
def test_collision_uses_the_rectangular_outline(script, post_m, expected):
    posts_m = np.array([1 + post_m * np.exp(0.7j)])
    assert script.has_collision(posts_m, np.array([1 + 0j]), np.array([0.7])) == expected


def test_shipped_policy_crosses_barn_worlds(script, barn_directory):
    courses = [script.load_course(barn_directory / f"world_{index}.world") for index in range(0, 60, 6)]
    outcomes = script.run_episodes(
        jink.load_policy("navigate-jackal"), courses, script.JackalSettings(localization="imu")
    )
    assert sum(outcome.end == "success" for outcome in outcomes) >= 8
