import numpy as np
import pytest

from tests.policies.safety.helpers import FilterHarness

FAR_CIRCLE = (-2, 0.5)


def test_a_blind_zone_obstacle_is_remembered_until_a_farther_return():
    harness = FilterHarness("turtlebot3")
    harness.add_scan([(0.25, 0.1), FAR_CIRCLE])
    for _ in range(20):
        assert np.abs(harness.add_scan([FAR_CIRCLE])).min() == pytest.approx(0.15, abs=0.01)
    assert len(harness.add_scan([FAR_CIRCLE], walls=[2, 2j, -2j])) == 0


def test_a_thin_obstacle_that_the_beams_miss_limits_the_speed_for_one_second():
    harness = FilterHarness("jackal")
    harness.add_scan([(0.8, 0.003)], walls=[3])
    speeds_m_s = []
    for _ in range(12):
        remembered_m = harness.add_scan(walls=[3], position_m=0.3)
        assert list(remembered_m) in ([], [pytest.approx(0.497)])
        speeds_m_s.append(harness.filter_action((2, 0)).speed_m_s)
    assert max(speeds_m_s[:10]) < 1
    assert speeds_m_s[-1] == 2


@pytest.mark.parametrize("speed_m_s", [0.5, 1.2])
@pytest.mark.parametrize("distance_m", [0.42, 0.7])
def test_a_person_who_walks_past_leaves_nothing_in_the_memory(speed_m_s, distance_m):
    harness = FilterHarness("turtlebot3")
    for y_m in np.arange(-1.5, 1.5, speed_m_s * harness.car.dt_s):
        remembered_m = harness.add_scan([(distance_m + 1j * y_m, 0.25), FAR_CIRCLE])
    assert len(remembered_m) == 0
    assert harness.filter_action((0.2, 0)) == (0.2, 0)


@pytest.mark.parametrize(("step_m", "expected_m_s"), [(0, (0.2, -0.2)), (0.15, (0, -0.2))])
def test_the_moving_margin_blocks_only_an_approach_to_a_moving_obstacle(step_m, expected_m_s):
    harness = FilterHarness("turtlebot3")
    for y_m in (0.1 + step_m, 0.1):
        harness.add_scan([(0.65 + 1j * y_m, 0.25), FAR_CIRCLE])
    assert tuple(harness.filter_action((speed_m_s, 0)).speed_m_s for speed_m_s in (0.2, -0.2)) == expected_m_s


def test_an_obstacle_beside_the_body_is_remembered_while_it_is_out_of_view():
    harness = FilterHarness("jackal")
    leg_m = -0.2 + 0.27j
    for x_m in [*np.arange(0, 0.15, 0.02), *[0.14] * 20]:
        remembered_m = harness.add_scan([(leg_m, 0.006)], [3], x_m, half_view_deg=135)
    assert np.abs(remembered_m - (leg_m - 0.14)).max() < 0.01
    assert len(harness.add_scan([(leg_m, 0.006)], [3], 0.5, half_view_deg=135)) == 0
