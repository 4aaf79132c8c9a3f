"""The conversions and guards of the Crazyflie controller, with a probe in place of the policy."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jink.sensors.observation_specs import STATE_FEEDBACK_SPEC
from tests.export.compiled_controller import (
    ABSOLUTE,
    DISABLED,
    FORCE_MODE,
    LEGACY_MODE,
    VELOCITY,
    Fault,
    Firmware,
    Mode,
    Refusal,
    compile_controller,
)

PERIOD_MS = 20
SETTLING_MS = 1_100


@pytest.fixture(scope="module")
def library_path(controller_directory, tmp_path_factory):
    return compile_controller(controller_directory, tmp_path_factory.mktemp("build"), use_probe_policy=True)


def start_hovering_firmware(library_path):
    firmware = Firmware(library_path)
    firmware.state["position_m"] = firmware.setpoint["position_m"] = [0, 0, 1]
    firmware.setpoint["position_modes"] = firmware.setpoint["yaw_mode"] = ABSOLUTE
    return firmware


@pytest.fixture
def disabled_firmware(library_path):
    """A vehicle that hovers at 1 m, with the parameters' defaults."""
    return start_hovering_firmware(library_path)


@pytest.fixture
def firmware(disabled_firmware):
    """A vehicle that has hovered under the policy for long enough to flip."""
    disabled_firmware.set_parameters(enable=1, minFlipHeight=0.8)
    disabled_firmware.run_ticks(SETTLING_MS)
    assert_status(disabled_firmware, Mode.POLICY)
    return disabled_firmware


def assert_status(firmware, mode, fault=Fault.NONE):
    assert (Mode(firmware.read_log("mode")), Fault(firmware.read_log("fault"))) == (mode, fault)
    assert firmware.control["mode"] == (LEGACY_MODE if mode == Mode.STOCK else FORCE_MODE)


def read_observation(firmware):
    """Return the fields of the observation that the policy receives within the next period."""
    firmware.run_ticks(PERIOD_MS)
    return STATE_FEEDBACK_SPEC.unpack(firmware.get_array("probe_observation", "f4", 14).astype(float))


def request_flip(firmware):
    firmware.set_parameters(flip=1)
    firmware.run_ticks(1)
    return Refusal(firmware.read_log("refusal"))


def make_attitude_xyzw(axis, angle_deg):
    return Rotation.from_euler(axis, angle_deg, degrees=True).as_quat()


def test_controller_is_off_until_enabled(disabled_firmware):
    disabled_firmware.run_ticks(SETTLING_MS)
    assert request_flip(disabled_firmware) == Refusal.INACTIVE
    assert_status(disabled_firmware, Mode.STOCK)
    assert disabled_firmware.get_integer("probe_step_count") == 0


def test_policy_runs_once_a_period_in_one_task(firmware):
    assert firmware.get_integer("probe_step_count") == SETTLING_MS / PERIOD_MS
    assert firmware.get_integer("probe_reset_count") == 1
    assert firmware.read_log("latencyMs") == 1


def test_flip_is_refused_in_first_second(disabled_firmware):
    disabled_firmware.set_parameters(enable=1)
    disabled_firmware.run_ticks(990)
    assert request_flip(disabled_firmware) == Refusal.TOO_SOON


def test_flip_is_refused_at_low_height_by_default(disabled_firmware):
    disabled_firmware.state["position_m"] = disabled_firmware.setpoint["position_m"] = [0, 0, 0.79]
    disabled_firmware.set_parameters(enable=1)
    disabled_firmware.run_ticks(SETTLING_MS)
    assert request_flip(disabled_firmware) == Refusal.LOW


def test_selecting_controller_again_disables_it_and_creates_no_second_task(firmware):
    firmware.library.controllerOutOfTreeInit()
    firmware.run_ticks(SETTLING_MS)
    assert_status(firmware, Mode.STOCK)
    assert firmware.get_integer("task_count") == 1


@pytest.mark.parametrize("seed", range(4))
def test_observation_is_relative_to_setpoint_in_si_units(firmware, seed):
    rng = np.random.default_rng(seed)
    heading = Rotation.from_euler("z", yaw_deg := rng.uniform(-720, 720), degrees=True)
    relative_attitude = Rotation.from_rotvec(rng.uniform(-0.6, 0.6, 3))
    position_m, velocity_m_s, body_rates_rad_s, setpoint_velocity_m_s = rng.uniform(-0.25, 0.25, (4, 3))
    if seed % 2:
        firmware.setpoint["yaw_deg"] = yaw_deg
    else:
        firmware.setpoint["yaw_mode"] = DISABLED
        firmware.setpoint["quaternion_mode"] = ABSOLUTE
        firmware.setpoint["attitude_xyzw"] = heading.as_quat()
    firmware.setpoint["velocity_m_s"] = setpoint_velocity_m_s
    firmware.state["position_m"] += heading.apply(position_m)
    firmware.state["velocity_m_s"] = setpoint_velocity_m_s + heading.apply(velocity_m_s)
    firmware.state["attitude_xyzw"] = (heading * relative_attitude).as_quat()
    firmware.sensors["gyro_deg_s"] = np.degrees(body_rates_rad_s)
    firmware.run_ticks(2_100)
    fields = read_observation(firmware)
    np.testing.assert_allclose(fields["position_m"], position_m, atol=1e-5)
    np.testing.assert_allclose(fields["velocity_m_s"], velocity_m_s, atol=1e-5)
    np.testing.assert_allclose(fields["body_rates_rad_s"], body_rates_rad_s, atol=1e-6)
    assert Rotation.from_quat(fields["attitude_wxyz"], scalar_first=True).approx_equal(
        relative_attitude, atol=1e-5
    )
    assert fields["remaining_angle_rad"] == 0


@pytest.mark.parametrize(
    ("commands", "expected_turn_deg"),
    [
        ({"yaw_deg": 20}, -45),
        ({"yaw_deg": -100}, 45),  # the shorter way, through 180°
        ({"yaw_mode": VELOCITY, "yaw_rate_deg_s": 40}, 20),
        ({"yaw_mode": DISABLED}, 0),
    ],
)
def test_heading_moves_from_measured_heading_at_limited_rate(disabled_firmware, commands, expected_turn_deg):
    disabled_firmware.state["attitude_xyzw"] = make_attitude_xyzw("z", 170)
    for name, value in commands.items():
        disabled_firmware.setpoint[name] = value
    disabled_firmware.set_parameters(enable=1)
    disabled_firmware.run_ticks(500)
    attitude = Rotation.from_quat(read_observation(disabled_firmware)["attitude_wxyz"], scalar_first=True)
    np.testing.assert_allclose(attitude.as_rotvec(degrees=True), [0, 0, -expected_turn_deg], atol=0.2)


def test_distant_setpoint_is_observed_at_limited_distance(firmware):
    firmware.setpoint["position_m"] = [30, -40, 1]
    np.testing.assert_allclose(read_observation(firmware)["position_m"], [-0.3, 0.4, 0], atol=1e-6)


@pytest.mark.parametrize("firmware_max_thrust_n", [0.2, 0.19, 0.215])
def test_forces_are_thrusts_of_commanded_speeds(controller_directory, tmp_path, firmware_max_thrust_n):
    flag = f"-DTHRUST_MAX={firmware_max_thrust_n}f"
    firmware = start_hovering_firmware(
        compile_controller(controller_directory, tmp_path, flag, use_probe_policy=True)
    )
    firmware.set_parameters(enable=1)
    for speed_fractions in np.array([[0.0, 0.329, 0.331, 0.5], [0.73, 1.0, 1.5, -0.5]]):
        firmware.get_array("probe_action", "f4", 4)[:] = 2 * speed_fractions - 1
        firmware.run_ticks(2 * PERIOD_MS)
        expected_thrusts_n = 3.84e-8 * (2_282 * speed_fractions.clip(0, 1)) ** 2 * (speed_fractions >= 0.33)
        thrusts_n = firmware.control["normalized_forces"] * firmware_max_thrust_n
        np.testing.assert_allclose(thrusts_n, expected_thrusts_n.clip(0, firmware_max_thrust_n), rtol=1e-5)


def test_firmware_for_another_vehicle_never_runs_policy(controller_directory, tmp_path):
    library_path = compile_controller(
        controller_directory, tmp_path, "-DTHRUST_MAX=0.12f", use_probe_policy=True
    )
    firmware = start_hovering_firmware(library_path)
    firmware.set_parameters(enable=1)
    firmware.run_ticks(SETTLING_MS)
    assert_status(firmware, Mode.STOCK, Fault.THRUST)


def test_remaining_angle_falls_by_roll_rate_and_reads_zero_after_two_seconds(firmware):
    assert request_flip(firmware) == Refusal.NONE
    assert firmware.get_array("probe_observation", "f4", 14)[-1] == pytest.approx(2 * np.pi)
    firmware.sensors["gyro_deg_s"] = [1_000, 50, -70]
    firmware.state["attitude_xyzw"] = make_attitude_xyzw("x", 180)
    firmware.run_ticks(350)
    firmware.sensors["gyro_deg_s"] = 0
    firmware.state["attitude_xyzw"] = make_attitude_xyzw("x", 360)
    firmware.run_ticks(1_620)
    assert read_observation(firmware)["remaining_angle_rad"] == pytest.approx(np.radians(10), abs=1e-3)
    assert_status(firmware, Mode.FLIP)
    assert request_flip(firmware) == Refusal.TOO_SOON
    assert read_observation(firmware)["remaining_angle_rad"] == 0
    assert_status(firmware, Mode.POLICY)
    firmware.run_ticks(980)
    assert request_flip(firmware) == Refusal.TOO_SOON
    firmware.run_ticks(10)
    assert request_flip(firmware) == Refusal.NONE
    assert firmware.read_log("flipCount") == 2


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("position_m", [0.2, 0, 1]),
        ("velocity_m_s", [0, 0, 0.4]),
        ("attitude_xyzw", make_attitude_xyzw("y", 12)),
        ("attitude_xyzw", make_attitude_xyzw("z", 25)),
        ("gyro_deg_s", [0, 200, 0]),
    ],
)
def test_flip_is_refused_until_settled_for_half_a_second(firmware, field, value):
    structure = firmware.sensors if field == "gyro_deg_s" else firmware.state
    settled_value = structure[field].copy()
    structure[field] = value
    assert request_flip(firmware) == Refusal.UNSETTLED
    structure[field] = settled_value
    firmware.run_ticks(490)
    assert request_flip(firmware) == Refusal.UNSETTLED
    firmware.run_ticks(SETTLING_MS)
    assert firmware.read_log("flipCount") == 0  # a refused command is not deferred
    assert request_flip(firmware) == Refusal.NONE


@pytest.mark.parametrize(
    ("position_m", "parameters", "refusal"),
    [
        ([0, 0, 1], {"floorZ": 0.3}, Refusal.LOW),
        ([0, 0, 1], {"minFlipHeight": np.nan}, Refusal.LOW),
        ([0, 0, 1], {"minFlipVoltage": np.nan}, Refusal.BATTERY),
        ([0, -1.1, 1], {}, Refusal.BOUNDARY),
        ([0, 0, 1.8], {}, Refusal.BOUNDARY),
        ([0, 0, 1.8], {"maxZ": 2.5}, Refusal.NONE),
    ],
)
def test_flip_needs_clearance(firmware, position_m, parameters, refusal):
    firmware.state["position_m"] = firmware.setpoint["position_m"] = position_m
    firmware.set_parameters(**parameters)
    firmware.run_ticks(SETTLING_MS)
    assert request_flip(firmware) == refusal
    assert_status(firmware, Mode.POLICY if refusal else Mode.FLIP)


@pytest.mark.parametrize("voltage_v", [3.45, np.nan])
def test_flip_is_refused_after_recent_low_voltage(firmware, voltage_v):
    firmware.get_array("battery_voltage_v", "f4")[:] = voltage_v
    assert request_flip(firmware) == Refusal.BATTERY
    firmware.get_array("battery_voltage_v", "f4")[:] = 3.55
    assert request_flip(firmware) == Refusal.BATTERY
    firmware.run_ticks(SETTLING_MS)
    assert request_flip(firmware) == Refusal.NONE


def assert_fault_latches(firmware, fault):
    """Check that the stock controller flies, although the cause has gone, until `enable` is cycled."""
    firmware.run_ticks(SETTLING_MS)
    assert_status(firmware, Mode.STOCK, fault)
    assert request_flip(firmware) == Refusal.INACTIVE
    for enable in (0, 1):
        firmware.set_parameters(enable=enable)
        firmware.run_ticks(PERIOD_MS)
    assert_status(firmware, Mode.POLICY)
    assert firmware.get_integer("probe_reset_count") == 2
    assert read_observation(firmware)["remaining_angle_rad"] == 0


MEASUREMENTS = [
    ("state", "position_m"),
    ("state", "velocity_m_s"),
    ("state", "attitude_xyzw"),
    ("sensors", "gyro_deg_s"),
    ("setpoint", "position_m"),
    ("setpoint", "velocity_m_s"),
]


@pytest.mark.parametrize("is_flipping", [False, True])
@pytest.mark.parametrize(
    ("structure", "field", "value", "fault"),
    [
        *((*names, value, Fault.INPUT) for names in MEASUREMENTS for value in (np.nan, -np.inf)),
        ("setpoint", "yaw_deg", np.nan, Fault.INPUT),
        ("state", "attitude_xyzw", 0, Fault.INPUT),
        *(
            ("state", "position_m", [0, 0, 1] + 1.51 * axis, Fault.VOLUME)
            for axis in (*np.eye(3), *-np.eye(3))
        ),
    ],
)
def test_one_bad_input_hands_over_in_same_tick(firmware, is_flipping, structure, field, value, fault):
    if is_flipping:
        assert request_flip(firmware) == Refusal.NONE
    record = getattr(firmware, structure)
    valid_value = record[field].copy()
    record[field] = value
    firmware.run_ticks(1)
    assert_status(firmware, Mode.STOCK, fault)
    record[field] = valid_value
    assert_fault_latches(firmware, fault)


@pytest.mark.parametrize("motor_index", [0, 3])
def test_non_finite_action_never_reaches_motors(firmware, motor_index):
    action = firmware.get_array("probe_action", "f4", 4)
    action[motor_index] = np.nan
    for _ in range(PERIOD_MS):
        firmware.run_ticks(1)
        assert np.isfinite(firmware.control["normalized_forces"]).all()
    action[motor_index] = 0
    assert_fault_latches(firmware, Fault.ACTION)


def test_slow_inference_is_tolerated_and_stalled_inference_hands_over(firmware):
    delay_ms = firmware.get_array("inference_delay_ms", "i4")
    delay_ms[:] = 15
    firmware.run_ticks(10 * PERIOD_MS)
    assert_status(firmware, Mode.POLICY)
    assert firmware.read_log("latencyMs") == 16
    delay_ms[:] = 10_000
    firmware.run_ticks(PERIOD_MS + 1)
    assert_status(firmware, Mode.STOCK, Fault.TIMEOUT)
    delay_ms[:] = 0
    assert_fault_latches(firmware, Fault.TIMEOUT)


def test_action_from_earlier_episode_is_discarded(firmware):
    firmware.run_ticks(1)  # a response is now queued
    firmware.get_array("inference_delay_ms", "i4")[:] = 10
    for enable in (0, 1):
        firmware.set_parameters(enable=enable)
        firmware.run_ticks(5)
        assert_status(firmware, Mode.STOCK)
    firmware.run_ticks(10)
    assert_status(firmware, Mode.POLICY)


def test_tilt_outside_flip_hands_over(firmware):
    firmware.state["attitude_xyzw"] = make_attitude_xyzw("y", 80)
    firmware.run_ticks(1)
    firmware.state["attitude_xyzw"] = make_attitude_xyzw("y", 0)
    assert_fault_latches(firmware, Fault.TILT)


def test_flip_that_does_not_rotate_hands_over(firmware):
    assert request_flip(firmware) == Refusal.NONE
    firmware.run_ticks(2_000)
    assert_fault_latches(firmware, Fault.INCOMPLETE_FLIP)


@pytest.mark.parametrize("tick_offset", range(10))
def test_handover_resets_stock_controller_without_gap_in_thrust(firmware, tick_offset):
    firmware.run_ticks(tick_offset)
    reset_count = firmware.get_integer("stock_reset_count")
    firmware.set_parameters(enable=0)
    for _ in range(PERIOD_MS):
        firmware.run_ticks(1)
        assert_status(firmware, Mode.STOCK)
        assert firmware.control["thrust"] > 0
    assert firmware.get_integer("stock_reset_count") == reset_count + 1


def test_stock_controller_is_reset_after_last_invalid_input(firmware):
    firmware.state["velocity_m_s"] = np.nan
    firmware.run_ticks(5)
    reset_count = firmware.get_integer("stock_reset_count")
    firmware.state["velocity_m_s"] = 0
    firmware.run_ticks(PERIOD_MS)
    assert firmware.get_integer("stock_reset_count") == reset_count + 1


@pytest.mark.parametrize(
    ("position_modes", "has_thrust"),
    [([DISABLED] * 3, False), ([DISABLED, DISABLED, ABSOLUTE], True), ([VELOCITY] * 3, True)],
    ids=["stop", "supervisor levels out", "velocity"],
)
def test_other_setpoints_go_to_stock_controller_even_during_flip(firmware, position_modes, has_thrust):
    assert request_flip(firmware) == Refusal.NONE
    firmware.setpoint["position_modes"] = position_modes
    firmware.run_ticks(1)
    assert_status(firmware, Mode.STOCK)
    assert (firmware.control["thrust"] > 0) == has_thrust
    firmware.setpoint["position_modes"] = ABSOLUTE
    assert read_observation(firmware)["remaining_angle_rad"] == 0
    assert_status(firmware, Mode.POLICY)


@pytest.mark.parametrize(
    ("structure", "field", "value"),
    [
        ("state", "attitude_xyzw", make_attitude_xyzw("x", 35)),
        ("state", "velocity_m_s", [1.1, 0, 0]),
        ("sensors", "gyro_deg_s", [0, 0, 200]),
        ("setpoint", "position_m", [0, 0, 0]),
    ],
)
def test_policy_does_not_take_over_in_fast_motion_or_for_setpoint_on_floor(
    disabled_firmware, structure, field, value
):
    getattr(disabled_firmware, structure)[field] = value
    disabled_firmware.set_parameters(enable=1)
    disabled_firmware.run_ticks(SETTLING_MS)
    assert_status(disabled_firmware, Mode.STOCK)
    assert disabled_firmware.get_integer("probe_step_count") == 0


def test_policy_stops_at_touchdown(firmware):
    firmware.setpoint["position_m"] = [0, 0, 0]
    for height_m, mode in [(0.1, Mode.POLICY), (0.02, Mode.STOCK), (0.06, Mode.STOCK)]:
        firmware.state["position_m"] = [0, 0, height_m]
        firmware.run_ticks(PERIOD_MS)
        assert_status(firmware, mode)
