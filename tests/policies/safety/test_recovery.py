import math

import pytest

from tests.policies.safety.helpers import FilterHarness


def block_for_two_seconds(harness, circle):
    """Request a forward motion at `circle`, without moving, and return the applied actions."""
    actions = []
    for _ in range(round(2 / harness.car.dt_s)):
        harness.add_scan([circle])
        actions.append(harness.filter_action((0.2, 0)))
    return actions


@pytest.mark.parametrize("side", [1, -1])
def test_a_blocked_differential_drive_turns_away_after_one_second(side):
    actions = block_for_two_seconds(FilterHarness("turtlebot3"), (0.12 + 0.03j * side, 0.006))
    assert set(actions[:5]) == {(0, 0)}
    assert set(actions[5:]) == {(0, -side)}


def test_a_blocked_ackermann_car_reverses():
    assert block_for_two_seconds(FilterHarness("f1tenth"), (0.77, 0.3))[-1].speed_m_s == -0.3


@pytest.mark.parametrize("action", [(0, 0), (math.nan, 0), (0.2, math.nan), (math.inf, 0)])
@pytest.mark.parametrize(("vehicle", "circle"), [("turtlebot3", (0.12, 0.006)), ("f1tenth", (0.77, 0.3))])
def test_a_stop_or_a_non_finite_action_cancels_the_recovery(vehicle, circle, action):
    harness = FilterHarness(vehicle)
    recovery_action = block_for_two_seconds(harness, circle)[-1]
    assert harness.car.compute_yaw_rate(*recovery_action) or recovery_action.speed_m_s
    for requested_action in (action, (0.2, 0)):
        harness.add_scan([circle])
        applied_action = harness.filter_action(requested_action)
        assert applied_action.speed_m_s == harness.car.compute_yaw_rate(*applied_action) == 0
