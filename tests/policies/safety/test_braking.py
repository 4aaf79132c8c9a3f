import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jink.policies.safety.braking import clip_action
from jink.policies.safety.filter import create_context
from jink.policies.safety.footprint import (
    bound_arc_invariant,
    compute_arc_invariant,
    compute_clearance,
    make_footprint,
)
from jink.policies.safety.motion import Action, Velocity
from jink.policies.safety.settings import SafetySettings
from jink.tasks.race.task import Race
from jink.vehicles.car.config import PRESETS
from tests.policies.safety.helpers import FilterHarness


@pytest.mark.parametrize(
    ("action", "point_m", "expected"),
    [((0.5, 0), 0.27 + 0.2j, (0, 0)), ((-0.5, 0), 0.27 + 0.2j, (-0.5, 0)), ((0, 2), 0.2 + 0.24j, (0, 0))],
)
def test_filter_allows_only_actions_that_do_not_reduce_a_small_clearance(action, point_m, expected):
    harness = FilterHarness("jackal")
    harness.add_scan([(point_m, 0.005)])
    assert harness.filter_action(action) == expected


@given(st.sampled_from(list(PRESETS)), st.floats(-9, 9), st.floats(-9, 9), st.floats(0.05, 2))
def test_the_cap_limits_the_fastest_point_of_the_body_and_keeps_the_arc(vehicle, speed_m_s, turn, cap_m_s):
    car = PRESETS[vehicle]
    context = create_context(car, SafetySettings(max_speed_m_s=cap_m_s), car.dt_s, car.range_m, 0j)
    action = clip_action(context, {"half_view_deg": 135}, Action(speed_m_s, turn))
    bearings_rad = np.linspace(0, math.tau, 2_000)
    outline_m = complex(*car.laser_m) + car.compute_footprint_ranges(bearings_rad) * np.exp(1j * bearings_rad)
    fastest_m_s = np.abs(action.speed_m_s + 1j * car.compute_yaw_rate(*action) * outline_m).max()
    assert fastest_m_s <= cap_m_s + 1e-9
    assert -0.3 - 1e-9 <= action.speed_m_s <= car.speed_m_s + 1e-9
    if 0 <= speed_m_s <= car.speed_m_s and abs(turn) <= car.turn_limit and action != (speed_m_s, turn):
        assert fastest_m_s == pytest.approx(cap_m_s, rel=0.01)
        assert car.compute_yaw_rate(*action) * speed_m_s == pytest.approx(
            car.compute_yaw_rate(speed_m_s, turn) * action[0]
        )


def test_a_nan_action_gives_a_stop_along_the_last_checked_arc():
    harness = FilterHarness("f1tenth")
    harness.add_scan()
    assert harness.filter_action((math.nan, 0)) == (0, 0)
    harness.filter_action((2, 0.1), speed_m_s=2)
    assert harness.filter_action((math.nan, math.nan), speed_m_s=2) == (0, 0.1)


def test_a_car_can_stop_within_the_scanners_range():
    harness = FilterHarness("f1tenth", scan_range_m=2)
    harness.add_scan()
    assert 1 < harness.filter_action((5, 0)).speed_m_s < 3


@pytest.mark.parametrize(("overrides", "expected_collision"), [({}, False), ({"braking_fraction": 1}, True)])
def test_the_defaults_of_a_race_stop_a_car_with_weak_brakes_in_a_dead_end(overrides, expected_collision):
    harness = FilterHarness("f1tenth-race", **{**Race.safety_defaults, **overrides})
    car = harness.car
    wall_m = 12
    x_m = 0.0
    speed_m_s = car.speed_m_s
    while speed_m_s > 0 and x_m + car.center_offset_m + car.half_extents_m[0] < wall_m:
        harness.add_scan(walls=[wall_m, 0.4j, -0.4j], position_m=complex(x_m))
        command_m_s = harness.filter_action((car.speed_m_s, 0), speed_m_s).speed_m_s
        x_m += speed_m_s * car.dt_s
        speed_m_s = max(min(command_m_s, speed_m_s), speed_m_s - 0.7 * car.acceleration_m_s2 * car.dt_s)
    assert (speed_m_s > 0) == expected_collision


@pytest.mark.parametrize("settings", [{"safety_margin_m": 0.5}, {"braking_fraction": 0.1}])
def test_a_stricter_setting_lowers_the_speed(settings):
    speeds_m_s = []
    for harness in (FilterHarness("f1tenth"), FilterHarness("f1tenth", **settings)):
        harness.add_scan(walls=[2])
        speeds_m_s.append(harness.filter_action((5, 0)).speed_m_s)
    assert 0 < speeds_m_s[1] < 0.9 * speeds_m_s[0]


@given(st.sampled_from(list(PRESETS)), st.floats(-3, 3), st.floats(0, 4), st.floats(0, 0.5))
def test_the_swept_annulus_contains_every_point_within_the_margin(
    vehicle, speed_m_s, yaw_rate_rad_s, margin_m
):
    footprint = make_footprint(PRESETS[vehicle])
    velocity = Velocity(speed_m_s, yaw_rate_rad_s)
    axis_m = np.linspace(-1.2, 1.2, 121)
    points_m = (axis_m + 1j * axis_m[:, None]).ravel()
    invariants = compute_arc_invariant(points_m[compute_clearance(points_m, footprint) <= margin_m], velocity)
    low, high = bound_arc_invariant(footprint, velocity, margin_m)
    assert low - 1e-9 <= invariants.min() <= invariants.max() <= high + 1e-9


def test_swerve_keeps_the_speed_only_if_another_arc_is_free():
    speeds_m_s = {}
    for name, scene in {"post": {"circles": [(3.2, 0.1)]}, "wall": {"walls": [3.1]}}.items():
        for swerve in (False, True):
            harness = FilterHarness("f1tenth", swerve=swerve)
            harness.add_scan(**scene)
            speeds_m_s[name, swerve] = harness.filter_action((5, 0), speed_m_s=4.5).speed_m_s
            assert (harness.filter.stop_turn != 0) == (swerve and name == "post")
    assert speeds_m_s["post", True] == pytest.approx(5)
    assert max(speeds_m_s["post", False], speeds_m_s["wall", False], speeds_m_s["wall", True]) < 4.7


def test_a_fast_car_does_not_steer_onto_an_arc_on_which_it_cannot_stop():
    harness = FilterHarness("f1tenth", swerve=False)
    harness.add_scan(walls=[0.5j])
    assert harness.filter_action((4, -0.01), speed_m_s=4) == (4, -0.01)
    harness.add_scan(walls=[0.5j], position_m=0.2)
    assert harness.filter_action((4, 0.3), speed_m_s=4) == (0, -0.01)
