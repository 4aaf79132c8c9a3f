"""Each term of the fly task's reward, against the equations in docs/fly.md."""

import pytest

from jink.tasks.fly import rewards


@pytest.mark.parametrize(
    ("speed_ratio", "expected"),
    [
        (1.025, 1),
        (0.925, 0.3 * 0.9 * 1.9 + 0.2),
        (1.125, 0.3 * 0.9 * 1.9 + 0.2),
        (0.525, 0.3 * 0.5 * 1.5 + 0.4 / 26),
        (3.025, 0.4 / 401),
    ],
)
def test_speed_score_matches_closed_form(speed_ratio, expected):
    assert rewards.compute_speed_score(speed_ratio) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("height_error_m", "lateral_fraction", "expected"),
    [(0, 0, 1), (-2, 0, 1 / 2.2), (0, -0.5, 0.8), (1, 1, 1 / 2.3)],
)
def test_centering_multiplier_matches_closed_form(height_error_m, lateral_fraction, expected):
    assert rewards.compute_centering_multiplier(height_error_m, lateral_fraction) == pytest.approx(expected)


@pytest.mark.parametrize(("speed_ratio", "expected"), [(1.025, 0.3 * 0.8), (-0.5, -0.15)])
def test_tracking_reward_is_scaled_by_centering_only_in_forward_flight(speed_ratio, expected):
    assert rewards.compute_tracking_reward(speed_ratio, 0.0, 0.5) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("is_near_miss", "has_crashed", "expected"),
    [(False, False, 0.02 * 0.3), (True, False, 0.02 * (0.3 - 0.5)), (True, True, -3), (False, True, -3)],
)
def test_near_miss_is_penalized_and_crash_replaces_other_terms(is_near_miss, has_crashed, expected):
    terms = rewards.compute_reward_terms(0.3, is_near_miss, has_crashed, crash_cost=3.0, dt_s=0.02)
    assert sum(terms) == pytest.approx(expected)
