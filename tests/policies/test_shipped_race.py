"""The shipped racing policy, against published lap times and through the robot's controller."""

import numpy as np
import pytest

import jink
from jink.core.errors import JinkError
from jink.deploy.controller import ControllerSettings, create_controller
from tests.deploy.fault_injection import compute_outcomes, run_episodes

# Pure pursuit on the optimal line, from f1tenth_benchmarks (Evans et al., 2024).
PUBLISHED_LAP_TIMES_S = {"aut": 16.79, "esp": 35.92, "gbr": 31.24, "mco": 28.08}


@pytest.mark.parametrize(
    ("track", "episode_count"),
    [("aut", 16), *(pytest.param(track, 1_000, marks=pytest.mark.long) for track in PUBLISHED_LAP_TIMES_S)],
)
def test_policy_beats_the_published_optimal_line(track, episode_count, shared_data_directory):
    result = jink.evaluate(
        "race-f1tenth", episode_count, world=shared_data_directory / f"tracks/{track}.yaml"
    )
    assert result["completed"].value >= 0.99
    assert result["lap_s"].value < PUBLISHED_LAP_TIMES_S[track]
    assert result["lateral_p99_m_s2"].value <= 11.5


@pytest.mark.parametrize("condition", [{}, {"friction": 0.8}, {"steering_stop_rad": 0.26}])
def test_policy_completes_laps_on_saturating_tires(condition):
    assert jink.evaluate("race-f1tenth", 20, tires="saturating", **condition)["completed"].value >= 0.9


def test_policy_completes_laps_at_the_default_speed_cap_of_a_robot():
    assert jink.evaluate("race-f1tenth", 4, max_speed_m_s=1, laps=0, episode_s=40)["completed"].value == 1


def test_lap_under_the_safety_filter_is_within_five_percent_of_the_unfiltered_lap():
    expected_s = jink.evaluate("race-f1tenth", 1)["lap_s"].value
    episodes = run_episodes("race-f1tenth", 1, max_speed_m_s=12)
    failed, durations_s = compute_outcomes(episodes)
    assert not failed.any()
    np.testing.assert_allclose(durations_s, expected_s, rtol=0.05)


def test_robot_refuses_the_baseline_that_needs_the_map():
    with pytest.raises(JinkError, match="true pose"):
        create_controller("race-line", {}, ControllerSettings())
