"""The motion estimate from odometry and the goal, against an exact arc."""

import numpy as np
import pytest

from jink.policies.adapters.ego_motion import MotionSample, estimate_motion

DT_S = 0.1
SPEED_M_S = 1.5
TRUE_YAW_RATE_RAD_S = 1.4
REPORTED_YAW_RATE_RAD_S = 1.0


def estimate_turn(goal_m, goal_shift_m=0j):
    """Return the estimated turn along the arc. Positions are complex numbers."""
    heading = np.exp(1j * TRUE_YAW_RATE_RAD_S * DT_S)
    position_m = (heading - 1) * SPEED_M_S / (1j * TRUE_YAW_RATE_RAD_S)
    samples = [
        MotionSample(SPEED_M_S, REPORTED_YAW_RATE_RAD_S, point_m.real, point_m.imag)
        for point_m in (goal_m, (goal_m + goal_shift_m - position_m) / heading)
    ]
    return estimate_motion(*samples, DT_S)[1]


@pytest.mark.parametrize("goal_m", [5 + 0j, 2 - 3j, -4 + 1j])
def test_distant_goal_corrects_the_turn_of_skidding_wheels(goal_m):
    assert estimate_turn(goal_m) == pytest.approx(TRUE_YAW_RATE_RAD_S * DT_S, abs=1e-3)


@pytest.mark.parametrize(("goal_m", "goal_shift_m"), [(0.5 + 0j, 0j), (5 + 0j, 0.2 + 0j), (5 + 0j, 1j)])
def test_near_or_moved_goal_is_ignored(goal_m, goal_shift_m):
    assert estimate_turn(goal_m, goal_shift_m) == pytest.approx(REPORTED_YAW_RATE_RAD_S * DT_S)
