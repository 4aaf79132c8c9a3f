"""The shipped fly3d policy in an independent simulator."""

import dataclasses

import numpy as np
import pytest

import jink
from tests.mujoco_hall import fly_halls


def test_policy_reaches_goals_in_mujoco():
    assert fly_halls(jink.load_policy("fly3d"), 3, speed_limit_m_s=4).has_succeeded.all()


def test_policy_without_depth_crashes_in_mujoco():
    policy = jink.load_policy("fly3d")
    blanked_policy = dataclasses.replace(policy, adapter=policy.adapter.replace(blank_depth=True))
    assert fly_halls(blanked_policy, 3, speed_limit_m_s=4).has_crashed.all()


@pytest.mark.long
@pytest.mark.parametrize(
    ("speed_limit_m_s", "min_success_rate", "max_median_s"), [(2, 0.98, 20), (4, 0.96, 15), (6, 0.9, 15)]
)
def test_success_rate_in_mujoco(speed_limit_m_s, min_success_rate, max_median_s):
    flights = fly_halls(jink.load_policy("fly3d"), 100, speed_limit_m_s, seed=speed_limit_m_s)
    median_s = np.median(flights.durations_s[flights.has_succeeded])
    print(f"{flights.has_succeeded.sum()} succeeded in {median_s:.1f} s; {flights.has_crashed.sum()} crashed")
    assert flights.has_succeeded.mean() >= min_success_rate
    assert median_s < max_median_s


@pytest.mark.long
def test_crash_rate_in_sealed_halls_in_mujoco():
    flights = fly_halls(jink.load_policy("fly3d"), 50, speed_limit_m_s=4, seed=1, is_sealed=True)
    print(f"{flights.has_crashed.sum()} crashed")
    assert not flights.has_arrived.any()
    assert flights.has_crashed.sum() <= 1
