"""The skidding tires of a differential drive, against closed forms and MuJoCo."""

import numpy as np
import pytest

from jink.vehicles.car.models.model import Twist
from jink.vehicles.car.skid import Tires, apply_tire_friction
from scripts import mujoco_jackal

JACKAL_TIRES = Tires(0.5 * 9.81, mujoco_jackal.WHEELBASE_M / 2, mujoco_jackal.TRACK_M / 2)
SUBSTEP_S = 0.01


def test_locked_wheels_stop_the_body_in_the_coulomb_distance():
    body = Twist(2.0, 0.0, 0.0)
    distance_m = 0.0
    for _ in range(100):
        body = apply_tire_friction(JACKAL_TIRES, body, Twist(0.0, 0.0, 0.0), SUBSTEP_S)
        distance_m += body.forward_m_s * SUBSTEP_S
    assert distance_m == pytest.approx(2.0**2 / (2 * JACKAL_TIRES.max_acceleration_m_s2), abs=0.015)
    assert body == pytest.approx((0, 0, 0), abs=1e-9)


def test_steady_turns_match_mujoco():
    commands = np.array([(0, 2), (0.5, 2), (0.5, 4), (1, 2), (1, 4), (2, 1), (2, -2)], float)
    robots = mujoco_jackal.JackalBatch(mujoco_jackal.JackalSettings(), len(commands))
    robots.apply_commands(commands, 2.0)
    expected_twists = []
    for _ in range(50):
        robots.apply_commands(commands, SUBSTEP_S)
        expected_twists.append(robots.get_true_twists())

    wheels = Twist(commands[:, 0], np.zeros(len(commands)), commands[:, 1])
    body = Twist(*np.zeros((3, len(commands))))
    for _ in range(225):
        body = apply_tire_friction(JACKAL_TIRES, body, wheels, SUBSTEP_S)
    np.testing.assert_allclose(np.transpose(body), np.mean(expected_twists, axis=0), atol=0.1, rtol=0.1)
