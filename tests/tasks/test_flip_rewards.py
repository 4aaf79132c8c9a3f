"""Each term of the flip's reward, against the equations in docs/flip.md."""

import math

import pytest
from scipy.spatial.transform import Rotation

from jink.geometry.rotations import Vector3
from jink.tasks.flip import rewards
from jink.tasks.flip.task import Flip, Hover
from jink.vehicles.quadrotor.rotors import Rotors
from tests.quadrotor_helpers import make_rigid_body_state

GOAL = rewards.make_flip_goal(Flip())
GYRO_LIMIT_RAD_S = math.radians(2_000)
INITIAL_STATISTICS = rewards.initialize_statistics(Vector3(0.0, 0.0, 0.0), math.tau)


def make_attitude(axis, angle_rad):
    return Rotation.from_euler(axis, angle_rad).as_quat(scalar_first=True)


@pytest.mark.parametrize("turns", [1, 3])
def test_progress_reward_totals_half_and_penalizes_overshoot(turns):
    goal = rewards.make_flip_goal(Flip(turns=turns))
    assert rewards.compute_progress_reward(goal, turns * math.tau, 0.0) == pytest.approx(0.5)
    assert rewards.compute_progress_reward(goal, 0.0, -math.pi) == pytest.approx(-0.25 / turns)


@pytest.mark.parametrize(
    ("state_fields", "expected"),
    [
        ({}, 1),
        ({"position_m": (0, 0.12, 0)}, 0.6 / 1.12 + 0.2),
        ({"velocity_m_s": (0.3, 0, 0.4)}, 0.6 + 0.2),
        ({"body_rates_rad_s": (0, 0, 3)}, 0.6 / 1.09 + 0.2),
        ({"attitude_wxyz": make_attitude("x", math.pi / 3)}, 0.3 + 0.4),
        ({"attitude_wxyz": make_attitude("y", math.pi)}, 0.4),
    ],
)
def test_hover_reward_matches_closed_form(state_fields, expected):
    assert rewards.compute_hover_reward(make_rigid_body_state(**state_fields)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("remaining_rad", "roll_rate_rad_s", "axis_tilt_sine", "peak_rate_fraction", "expected"),
    [
        (math.pi, 20, 0, 0.87, 1),
        (math.pi, 6.6, 0, 0.5, 0.5),
        (math.pi, -20, 0, 0.5, 0),
        (math.pi, 20, 0.65, 0.5, 0.5),
        (math.pi, 20, 0, 0.96, 0.5),
        (math.pi, 6.6, 0.8, 0.96, 0.2),
        (1.5, 0, 0.95, 0.5, 1),
        (math.tau - 1.5, 0, 0.95, 0.5, 1),
        (0, 0, 0, 1.1, 0),
    ],
)
def test_technique_score_is_minimum_of_applicable_ramps(
    remaining_rad, roll_rate_rad_s, axis_tilt_sine, peak_rate_fraction, expected
):
    state = make_rigid_body_state(
        attitude_wxyz=make_attitude("y", math.asin(axis_tilt_sine)), body_rates_rad_s=(roll_rate_rad_s, 0, 0)
    )
    score = rewards.compute_technique_score(GOAL, state, remaining_rad, peak_rate_fraction * GYRO_LIMIT_RAD_S)
    assert score == pytest.approx(expected)


@pytest.mark.parametrize(
    ("task", "overrides", "expected"),
    [
        (Flip(), {}, 1),
        (Flip(), {"technique_score": 0.0}, 0.15),
        (Flip(), {"min_height_m": -0.1, "max_height_m": 0.2}, 0.55),
        (Flip(), {"max_squared_lateral_m2": 0.4**2}, 0.55),
        (Flip(turns=2), {"max_height_m": 0.9, "technique_score": 0.5}, 0.575 * 0.55),
        (Hover(), {"max_height_m": 6.0, "max_squared_lateral_m2": 6.1**2}, 0.4),
    ],
)
def test_quality_multiplier_matches_closed_form(task, overrides, expected):
    statistics = INITIAL_STATISTICS._replace(**overrides)
    assert rewards.compute_quality_multiplier(rewards.make_flip_goal(task), statistics) == pytest.approx(
        expected
    )


def test_smoothness_multiplier_depends_on_squared_command_change():
    previous_rad_s = Rotors(500, 500, 500, 500)
    multiplier = rewards.compute_smoothness_multiplier(previous_rad_s, Rotors(600, 300, 800, 100), 1_000)
    assert multiplier == pytest.approx(1 / (1 + 0.3 * (0.1**2 + 0.2**2 + 0.3**2 + 0.4**2)))


@pytest.mark.parametrize(("excess_rad_s", "expected"), [(-1, 0), (10, 3)])
def test_overspeed_penalty_is_linear_above_safe_rate(excess_rad_s, expected):
    assert rewards.compute_overspeed_penalty(0.87 * GYRO_LIMIT_RAD_S + excess_rad_s) == pytest.approx(
        expected
    )


def test_statistics_retain_extremes_and_integrate_rotation():
    excursion = make_rigid_body_state(position_m=(0.3, 0.4, 0.2), rotation_rad=(1, 9, 9))
    recovery = make_rigid_body_state(position_m=(0, 0.1, -0.1), rotation_rad=(0.25, 9, 9))
    statistics = rewards.update_statistics(GOAL, INITIAL_STATISTICS, excursion, 0.96 * GYRO_LIMIT_RAD_S)
    statistics = rewards.update_statistics(GOAL, statistics, recovery, 0.0)
    expected = INITIAL_STATISTICS._replace(
        remaining_angle_rad=math.tau - 1.25,
        min_height_m=-0.1,
        max_height_m=0.2,
        max_squared_lateral_m2=0.25,
        technique_score=0.5,
    )
    assert statistics == pytest.approx(expected)


@pytest.mark.parametrize(("remaining_rad", "expected_hover_reward"), [(0.9, 0.8 * 0.15), (1.1, 0), (-1.1, 0)])
def test_reward_includes_hover_term_only_near_target_angle(remaining_rad, expected_hover_reward):
    terms = rewards.compute_reward_terms(
        GOAL,
        previous_remaining_rad=2.0,
        statistics=INITIAL_STATISTICS._replace(remaining_angle_rad=remaining_rad, technique_score=0.0),
        state=make_rigid_body_state(),
        peak_rate_rad_s=0.87 * GYRO_LIMIT_RAD_S + 1,
        smoothness=0.8,
    )
    expected_progress_reward = 0.5 * (2 - abs(remaining_rad)) / math.tau
    assert terms == pytest.approx((expected_progress_reward, 0.02 * expected_hover_reward, -0.02 * 0.3))
