from pathlib import Path

import numpy as np
import pytest

import jink
from jink.deploy.controller import ControllerSettings, create_controller, load_car_policy
from jink.deploy.states import State
from tests.deploy.scenes import make_controller, make_scan, measure_scanner, step_controller

FORMATS = Path(__file__).parents[1] / "formats"


def test_safety_filter_stops_a_function_that_drives_at_a_wall():
    policy = jink.wrap_policy(lambda _: [[0.22, 0]], "roam", vehicle="turtlebot3")
    speeds_m_s = []
    for wall_m in (2, 0.125):
        controller = make_controller(policy)
        speeds_m_s.append(step_controller(controller, make_scan([], walls=[wall_m], time_s=1)).speed_m_s)
        assert controller.requested_action == pytest.approx((0.22, 0))
        assert controller.state in (State.DRIVING, State.BRAKING)
    assert speeds_m_s[0] == pytest.approx(0.22)
    assert speeds_m_s[1] <= 0


def test_wrong_shape_is_refused_before_the_robot_is_contacted():
    policy = jink.wrap_policy(lambda _: np.zeros((1, 3)), "navigate")
    with pytest.raises(jink.JinkError, match=r"shape \(1, 3\); expected \(1, 2\)"):
        create_controller(policy, {}, ControllerSettings(), is_live=True)


def test_function_of_a_real_car_needs_its_vehicle():
    with pytest.raises(jink.JinkError, match="specify the car with --vehicle"):
        load_car_policy(np.sign, "roam", {})


def test_function_needs_the_whole_scan_and_an_export_only_what_its_policy_needs():
    pytest.importorskip("onnxruntime")
    scanner = measure_scanner(make_scan(range_max_m=2.5), 0.2)
    function_policy = jink.wrap_policy(lambda _: [[0, 0]], "roam", vehicle="turtlebot3")
    exported_policy = jink.load_policy(FORMATS / "2/drive-turtlebot3.onnx")
    policy = jink.load_policy(FORMATS / "1/policies/drive-turtlebot3.npz")
    assert exported_policy.downsampler.max_range_m == policy.downsampler.max_range_m
    assert exported_policy.downsampler.fov_deg == policy.downsampler.fov_deg
    controller = create_controller(function_policy, {}, ControllerSettings())
    assert "the policy needs 3.5 m" in controller.configure_scanner(scanner, True)
