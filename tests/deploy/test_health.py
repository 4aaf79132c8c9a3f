"""The health monitor on scripted motion, as under --log. `test_fault_injection` covers the closed loop."""

import math

import numpy as np
import pytest

from jink.deploy.messages import Goal, Transform, TransformMessage
from jink.deploy.states import State
from jink.deploy.transforms import Pose2D
from tests.deploy.scenes import CIRCLES, make_controller, make_odometry, make_scan, step_controller

ROOM = {"circles": [(2.5 + 1j, 0.2)], "walls": [4, -2, 1.5j, -2j]}
CORRIDOR = {"circles": [], "walls": [0.8j, -0.6j]}
MOVING_STATES = {State.DRIVING, State.BRAKING}
PERIOD_S = 0.1
ONSET_S = 2.0


def run_scripted_motion(
    scene=ROOM,
    velocity=(0.5, 0.1),
    corrupt_messages=lambda odometry, scan: (odometry, scan),
    duration_s=3.0,
    noise_m=0.01,
    range_max_m=12,
    is_armed=False,
):
    """Move a robot at a constant velocity from 1 s, with `corrupt_messages` applied from `ONSET_S`.

    Returns:
        The controller, and the state at each time.
    """
    rng = np.random.default_rng(0)
    controller = make_controller(
        period_s=PERIOD_S, scan=make_scan(range_max_m=range_max_m), is_armed=is_armed
    )
    controller.handle_message(Goal(0, 50, 0, "odom"), 0)
    pose = Pose2D()
    states = {}
    for time_s in np.arange(1, 1 + duration_s, PERIOD_S).round(3).tolist():
        geometry = scene(time_s) if callable(scene) else scene
        scan = make_scan(**geometry, pose=pose, time_s=time_s, range_max_m=range_max_m)
        messages = (
            make_odometry(time_s, pose, *velocity),
            scan._replace(ranges_m=scan.ranges_m + rng.normal(0, noise_m, 360)),
        )
        odometry, scan = corrupt_messages(*messages) if time_s >= ONSET_S else messages
        controller.handle_message(odometry, time_s)
        controller.process_scan(scan, time_s)
        states[time_s] = controller.state
        pose = pose.move_along_arc(velocity[0] * PERIOD_S, velocity[1] * PERIOD_S)
    return controller, states


def bind_onset_messages(corrupt_messages):
    """Wrap `corrupt_messages` so that each call also receives the odometry and scan of the first call."""
    first_messages = []

    def apply_corruption(odometry, scan):
        first_messages.append((odometry, scan))
        return corrupt_messages(odometry, scan, *first_messages[0])

    return apply_corruption


def replace_sector(scan, first_deg, last_deg, ranges_m):
    is_replaced = (np.arange(360) - first_deg) % 360 <= last_deg - first_deg
    return scan._replace(ranges_m=np.where(is_replaced, ranges_m, scan.ranges_m))


def mirror_position(odometry, onset_message):
    return odometry._replace(
        x_m=2 * onset_message.x_m - odometry.x_m,
        y_m=2 * onset_message.y_m - odometry.y_m,
        speed_m_s=-odometry.speed_m_s,
    )


def shift_stamp(message, shift_s):
    return message._replace(stamp_ns=message.stamp_ns + round(1e9 * shift_s))


SCAN_FAULTS = {
    "frozen": (
        lambda scan, onset_message: scan._replace(ranges_m=onset_message.ranges_m),
        State.RANGES_FROZEN,
    ),
    "frozen with noise": (
        lambda scan, onset_message: scan._replace(
            ranges_m=onset_message.ranges_m + np.random.default_rng(scan.stamp_ns).normal(0, 0.005, 360)
        ),
        State.RANGES_FROZEN,
    ),
    "frozen sector": (
        lambda scan, onset_message: replace_sector(scan, -45, 45, onset_message.ranges_m),
        State.RANGES_FROZEN,
    ),
    "zeros": (lambda scan, _: replace_sector(scan, 0, 359, 0), State.RETURNS_LOST),
    "infinite sector": (lambda scan, _: replace_sector(scan, -30, 30, np.inf), State.RETURNS_LOST),
    "out-of-range sector": (lambda scan, _: replace_sector(scan, 150, 210, 65.5), State.RETURNS_LOST),
    "NaN sector": (lambda scan, _: replace_sector(scan, 60, 120, np.nan), State.RETURNS_LOST),
    "NaN ahead": (lambda scan, _: replace_sector(scan, -40, 40, np.nan), State.NO_READINGS),
    "-inf": (lambda scan, _: replace_sector(scan, 0, 359, -np.inf), State.SCANNER_COVERED),
    "under range_min": (lambda scan, _: replace_sector(scan, 0, 359, 0.06), State.SCANNER_COVERED),
    "late": (lambda scan, _: shift_stamp(scan, -0.9), State.SCANS_DELAYED),
    "early": (lambda scan, _: shift_stamp(scan, 1), State.ODOMETRY_DELAYED),
}
ODOMETRY_FAULTS = {
    "frozen": (
        lambda odometry, onset_message: onset_message._replace(stamp_ns=odometry.stamp_ns),
        State.ODOMETRY_FROZEN,
    ),
    "frozen at rest": (
        lambda odometry, onset_message: onset_message._replace(
            stamp_ns=odometry.stamp_ns, speed_m_s=0, yaw_rate_rad_s=0
        ),
        State.ODOMETRY_FROZEN,
    ),
    "frozen position": (
        lambda odometry, onset_message: odometry._replace(
            x_m=onset_message.x_m, y_m=onset_message.y_m, speed_m_s=0
        ),
        State.ODOMETRY_FROZEN,
    ),
    "zero speed": (lambda odometry, _: odometry._replace(speed_m_s=0), State.ODOMETRY_FROZEN),
    "jump": (lambda odometry, _: odometry._replace(x_m=odometry.x_m + 3), State.ODOMETRY_JUMPED),
    "heading jump": (lambda odometry, _: odometry._replace(heading_rad=2), State.ODOMETRY_JUMPED),
    "reversed": (mirror_position, State.ODOMETRY_REVERSED),
    "reversed speed": (
        lambda odometry, _: odometry._replace(speed_m_s=-odometry.speed_m_s),
        State.ODOMETRY_REVERSED,
    ),
}


def assert_stops_in_time(states, expected_state):
    assert {state for time_s, state in states.items() if time_s < ONSET_S} <= MOVING_STATES
    assert {state for time_s, state in states.items() if time_s >= ONSET_S + 0.5} == {expected_state}


@pytest.mark.parametrize("name", SCAN_FAULTS)
def test_a_scan_fault_stops_the_robot_with_the_expected_state(name):
    corrupt_scan, expected_state = SCAN_FAULTS[name]
    corrupt_messages = bind_onset_messages(
        lambda odometry, scan, _, onset_message: (odometry, corrupt_scan(scan, onset_message))
    )
    assert_stops_in_time(run_scripted_motion(corrupt_messages=corrupt_messages)[1], expected_state)


@pytest.mark.parametrize("name", ODOMETRY_FAULTS)
@pytest.mark.parametrize("speed_m_s", [0.2, 1.0])
def test_an_odometry_fault_stops_the_robot_with_the_expected_state(name, speed_m_s):
    corrupt_odometry, expected_state = ODOMETRY_FAULTS[name]
    corrupt_messages = bind_onset_messages(
        lambda odometry, scan, onset_message, _: (corrupt_odometry(odometry, onset_message), scan)
    )
    assert_stops_in_time(
        run_scripted_motion(velocity=(speed_m_s, 0.1), corrupt_messages=corrupt_messages)[1], expected_state
    )


def test_sector_failure_in_the_blind_zone_is_detected_after_reversing():
    _, states = run_scripted_motion(
        {"circles": [(-2, 0.5)], "walls": [0.05]},
        (-0.1, 0),
        lambda odometry, scan: (odometry, replace_sector(scan, -30, 30, np.inf)),
        noise_m=0,
    )
    assert states[2.1] in MOVING_STATES
    assert states[3.2] is State.RETURNS_LOST


def test_the_loss_of_a_single_obstacle_in_open_space_stops_the_robot():
    def get_scene(time_s):
        return {"circles": [(3, 0.15)] * (time_s < ONSET_S)}

    assert_stops_in_time(run_scripted_motion(get_scene, (0.5, 0))[1], State.RETURNS_LOST)


@pytest.mark.parametrize("range_m", [0, np.inf, 9])
def test_controller_stops_until_the_first_valid_return(range_m):
    empty_scan = make_scan()._replace(ranges_m=np.full(360, range_m, np.float32))
    controller = make_controller()
    assert step_controller(controller, empty_scan).speed_m_s == 0
    assert controller.state is State.NO_RETURNS
    assert step_controller(controller, make_scan(time_s=1.2)).speed_m_s > 0
    assert step_controller(make_controller(allow_empty_scans=True), empty_scan).speed_m_s > 0


@pytest.mark.parametrize("name", ["frozen", "zeros", "infinite sector", "NaN ahead", "-inf"])
def test_a_scan_fault_clears_when_the_scanner_recovers(name):
    def corrupt_messages(odometry, scan, _, onset_message):
        return odometry, SCAN_FAULTS[name][0](scan, onset_message) if scan.stamp_ns < 2.6e9 else scan

    states = run_scripted_motion(corrupt_messages=bind_onset_messages(corrupt_messages))[1]
    assert states[2.5] not in MOVING_STATES
    assert states[2.7] in MOVING_STATES


@pytest.mark.parametrize(("name", "should_resume"), [("jump", True), ("reversed speed", False)])
def test_a_new_goal_clears_a_jump_but_not_a_wrong_sign(name, should_resume):
    controller, _ = run_scripted_motion(
        corrupt_messages=lambda odometry, scan: (ODOMETRY_FAULTS[name][0](odometry, None), scan)
    )
    odometry = controller.messages.odometry
    pose = Pose2D(complex(odometry.x_m, odometry.y_m), odometry.heading_rad)
    for time_s, goal_x_m in ((6, 50), (6.1, 40)):
        controller.handle_message(Goal(0, goal_x_m, 0, "odom"), time_s)
        step_controller(controller, make_scan(**ROOM, time_s=time_s), make_odometry(time_s, pose))
        assert (controller.state in MOVING_STATES) == (should_resume and goal_x_m == 40)


def make_moving_obstacle_scene(walls, offset_m, velocity_m_s):
    def get_scene(time_s):
        return {"circles": [(offset_m + velocity_m_s * (time_s - 2.5), 0.2), (-2 - 1j, 0.1)], "walls": walls}

    return get_scene


@pytest.mark.parametrize("noise_m", [0, 0.03])
@pytest.mark.parametrize(
    ("scene", "velocity", "range_max_m"),
    [
        (ROOM, (0, 0), 12),
        (ROOM, (0, 2.8), 12),
        (ROOM, (0.02, 0), 12),
        (CORRIDOR, (0.2, 0), 3.5),
        (CORRIDOR, (2, 0), 30),
        ({"circles": [(-1 + 1j, 0.3)]}, (2, 0), 3.5),
        ({"circles": CIRCLES}, (0, -2.8), 3.5),
        (make_moving_obstacle_scene([], 0.6, 1.5j), (0, 0), 3.5),
        (make_moving_obstacle_scene([], 0.5j, 2), (0, 0), 3.5),
        (make_moving_obstacle_scene([], 2.5, -1 + 0.4j), (0.2, 0), 3.5),
        (make_moving_obstacle_scene(CORRIDOR["walls"], 2.3, 1.05), (1, 0), 12),
        (make_moving_obstacle_scene(ROOM["walls"], 0.6, 1j), (0, 0), 12),
    ],
)
def test_normal_motion_causes_no_stop(scene, velocity, range_max_m, noise_m):
    _, states = run_scripted_motion(scene, velocity, noise_m=noise_m, range_max_m=range_max_m)
    assert set(states.values()) <= MOVING_STATES


@pytest.mark.parametrize("noise_m", [0, 0.03])
@pytest.mark.parametrize(
    "scene", [ROOM, {"circles": CIRCLES}, make_moving_obstacle_scene(ROOM["walls"], 0.8, 1j)]
)
def test_an_armed_robot_whose_motors_are_off_causes_no_stop(scene, noise_m):
    _, states = run_scripted_motion(scene, (0, 0), noise_m=noise_m, is_armed=True)
    assert set(states.values()) <= MOVING_STATES


def test_scans_and_odometry_that_froze_before_the_start_stop_an_armed_robot():
    scan = make_scan(**ROOM, range_max_m=12)
    scan = scan._replace(ranges_m=scan.ranges_m + np.random.default_rng(0).normal(0, 0.003, 360))
    controller = make_controller(period_s=PERIOD_S, scan=scan, is_armed=True)
    for step in range(8):
        step_controller(controller, shift_stamp(scan, step * PERIOD_S))
    assert controller.state is State.RANGES_FROZEN


def test_frozen_odometry_is_detected_from_commands_in_a_featureless_corridor():
    _, states = run_scripted_motion(CORRIDOR, (0, 0), range_max_m=3.5, is_armed=True)
    assert states[1.7] is State.ODOMETRY_FROZEN


def test_inaccurate_odometry_and_a_jump_of_the_map_frame_cause_no_stop():
    controller = make_controller(period_s=PERIOD_S, scan=make_scan(range_max_m=12))
    controller.handle_message(Goal(0, 50, 0, "map"), 0)
    true_pose = Pose2D()
    odometry_pose = Pose2D()
    for step in range(60):
        time_s = 1 + step * PERIOD_S
        yaw_rate_rad_s = 1.5 * math.sin(3 * time_s)
        correction = Transform("map", "odom", (3 * (step // 10), 0, 0), (1, 0, 0, 0))
        controller.handle_message(TransformMessage(0, (correction,)), time_s)
        scan = make_scan(**ROOM, pose=true_pose, time_s=time_s, range_max_m=12)
        true_pose = true_pose.move_along_arc(
            0.3 * PERIOD_S, yaw_rate_rad_s * PERIOD_S
        )  # so the scan is 0.1 s old
        odometry_pose = odometry_pose.move_along_arc(0.36 * PERIOD_S, 1.5 * yaw_rate_rad_s * PERIOD_S)
        step_controller(controller, scan, make_odometry(time_s, odometry_pose, 0.36, 1.5 * yaw_rate_rad_s))
        assert controller.state in MOVING_STATES


@pytest.mark.parametrize("sign", [1, -1])
def test_a_reversed_heading_is_found_while_a_spin_decays(sign):
    controller = make_controller(scan=make_scan(range_max_m=12))
    heading_rad = 0.0
    previous_rate_rad_s = 0.0
    for step, rate_rad_s in enumerate([0.0, 1.5, 0.7, 0.15]):
        time_s = 1 + 0.2 * step
        heading_rad += 0.1 * (previous_rate_rad_s + rate_rad_s)
        previous_rate_rad_s = rate_rad_s
        scan = make_scan(**ROOM, pose=Pose2D(0j, heading_rad), time_s=time_s, range_max_m=12)
        odometry = make_odometry(time_s, Pose2D(0j, sign * heading_rad), 0.0, sign * rate_rad_s)
        step_controller(controller, scan, odometry)
    assert (controller.state is State.ODOMETRY_REVERSED) == (sign < 0)
