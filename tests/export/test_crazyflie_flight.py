"""The compiled controller flies in MuJoCo, called at 1 kHz through the firmware's structures."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.export.compiled_controller import (
    ABSOLUTE,
    DISABLED,
    FORCE_MODE,
    Firmware,
    Mode,
    compile_controller,
)
from tests.mujoco_hardware import MujocoBatch, sample_vehicles
from tests.mujoco_reference import GRAVITY_M_S2, MAX_SPEED_RAD_S, THRUST_COEFFICIENT

TICK_S = 0.001
ESTIMATOR_TICKS = 10  # the Kalman filter and the high-level commander run at 100 Hz
MAX_THRUST_N = 0.2
HEADINGS_DEG = (0, 135, -80)
MAX_LATENCY_S = 0.02  # the estimator's period and inference add up to 10 ms
NOISE_STDS = np.repeat([0.002, 0.02, 0.005, 0.02], [3, 3, 4, 3])
HOVER_POSITION_M = np.array([0.4, -0.3, 1.4])
FLIP_TICKS = (4_500, 7_600)
LANDING_TICK = 10_700
TRANSIT_TICKS = 3_000
STOP_TICK = LANDING_TICK + TRANSIT_TICKS
END_TICK = STOP_TICK + 500


class Flight(NamedTuple):
    """The true state and the controller's mode at each tick."""

    positions_m: np.ndarray
    velocities_m_s: np.ndarray
    attitudes: Rotation
    body_rates_rad_s: np.ndarray
    modes: np.ndarray


def write_setpoint(setpoint, tick, heading_deg):
    """Command a climb, a hover and a descent, with zero speed and acceleration between them, then a stop."""
    direction = 1 if tick < LANDING_TICK else -1
    phase = min((tick if direction > 0 else tick - LANDING_TICK) / TRANSIT_TICKS, 1)
    progress = phase**3 * (10 - 15 * phase + 6 * phase**2)
    progress_rate_per_s = 30 * (phase * (1 - phase)) ** 2 / (TRANSIT_TICKS * TICK_S)
    setpoint["position_m"] = HOVER_POSITION_M * [1, 1, progress if direction > 0 else 1 - progress]
    setpoint["velocity_m_s"] = HOVER_POSITION_M * [0, 0, direction * progress_rate_per_s]
    setpoint["yaw_deg"] = heading_deg
    setpoint["position_modes"] = setpoint["yaw_mode"] = ABSOLUTE if tick < STOP_TICK else DISABLED


def compute_rotor_actions(control):
    """Convert the commanded forces to the rotor speeds that produce them, as actions from -1 to 1."""
    is_force = control["mode"] == FORCE_MODE
    forces = control["normalized_forces"] if is_force else np.full(4, control["thrust"] / 65_535)
    return 2 * np.sqrt(MAX_THRUST_N * forces / THRUST_COEFFICIENT) / MAX_SPEED_RAD_S - 1


def simulate_flights(firmwares, headings_deg, rng):
    """Fly one imperfect vehicle for each of `firmwares`, and return each `Flight`."""
    vehicles = sample_vehicles(rng, len(firmwares))
    vehicles["latency_s"] = vehicles["latency_s"].clip(0, MAX_LATENCY_S)
    initial_states = np.zeros((len(firmwares), 13))
    initial_states[:, :2] = HOVER_POSITION_M[:2]
    rotations = Rotation.from_rotvec(np.outer(headings_deg, [0, 0, 1]), degrees=True)
    initial_states[:, 6:10] = rotations.as_quat(scalar_first=True)
    mujoco_batch = MujocoBatch(vehicles, initial_states, TICK_S, ground_z_m=0)
    states = []
    modes = []
    for firmware in firmwares:
        firmware.set_parameters(enable=1)
    for tick in range(END_TICK):
        states.append(mujoco_batch.states)
        measurements = states[-1] + NOISE_STDS * rng.standard_normal(initial_states.shape)
        for firmware, heading_deg, measurement in zip(firmwares, headings_deg, measurements, strict=True):
            if tick % ESTIMATOR_TICKS == 0:
                write_setpoint(firmware.setpoint, tick, heading_deg)
                firmware.state["position_m"] = measurement[:3]
                firmware.state["velocity_m_s"] = measurement[3:6]
                firmware.state["attitude_xyzw"] = measurement[[7, 8, 9, 6]]
            firmware.sensors["gyro_deg_s"] = np.degrees(measurement[10:])
            if tick in FLIP_TICKS:
                firmware.set_parameters(flip=1)
            firmware.run_ticks(1)
        modes.append([firmware.read_log("mode") for firmware in firmwares])
        actions = np.array([compute_rotor_actions(firmware.control) for firmware in firmwares])
        mujoco_batch.apply_actions(actions, TICK_S)
    return [
        Flight(
            rows[:, :3],
            rows[:, 3:6],
            Rotation.from_quat(rows[:, 6:10], scalar_first=True),
            rows[:, 10:],
            mode,
        )
        for rows, mode in zip(np.swapaxes(states, 0, 1), np.transpose(modes), strict=True)
    ]


def is_tumble_detected(flight):
    """Apply the tumble check of the supervisor to the accelerometer, while the policy flies."""
    specific_forces_g = np.gradient(flight.velocities_m_s, TICK_S, axis=0) / GRAVITY_M_S2 + [0, 0, 1]
    tilted_ms = 0
    for vertical_g in flight.attitudes.apply(specific_forces_g, inverse=True)[flight.modes != Mode.STOCK, 2]:
        tilted_ms = tilted_ms + 1 if vertical_g < 0.5 else 0
        if tilted_ms > (100 if vertical_g < -0.2 else 1_000):
            return True
    return False


def assert_flight_succeeds(flight):
    is_airborne = flight.positions_m[:, 2] > 0.06
    assert (flight.modes[is_airborne] != Mode.STOCK).all()
    assert not is_tumble_detected(flight)

    tilt_cos = flight.attitudes.apply([0, 0, 1])[:, 2]
    distances_m = np.linalg.norm(flight.positions_m - HOVER_POSITION_M, axis=1)
    for start_tick in FLIP_TICKS:
        flip = slice(start_tick, start_tick + 3_000)
        hover = slice(flip.stop - 500, flip.stop)
        assert np.count_nonzero(np.diff(tilt_cos[flip] < -0.7)) == 2
        assert np.degrees(flight.body_rates_rad_s[flip, 0].sum() * TICK_S) == pytest.approx(360, abs=30)
        assert flight.positions_m[flip, 2].min() > 0.3
        assert distances_m[hover].max() < 0.15
        assert tilt_cos[hover].min() > np.cos(np.radians(10))
    assert np.degrees(np.abs(flight.body_rates_rad_s).max()) < 2_000

    assert flight.velocities_m_s[LANDING_TICK:, 2].min() > -1.3
    np.testing.assert_allclose(flight.positions_m[-1], HOVER_POSITION_M * [1, 1, 0], atol=0.15)
    assert abs(flight.positions_m[-1, 2]) < 0.005
    assert flight.attitudes[-1].approx_equal(flight.attitudes[0], atol=20, degrees=True)
    assert flight.modes[-1] == Mode.STOCK


def test_controller_takes_off_flips_twice_and_lands(controller_directory, tmp_path):
    library_path = compile_controller(controller_directory, tmp_path)
    firmwares = [Firmware(library_path) for _ in HEADINGS_DEG]
    flights = simulate_flights(firmwares, HEADINGS_DEG, np.random.default_rng(0))
    for firmware, flight in zip(firmwares, flights, strict=True):
        assert (firmware.read_log("fault"), firmware.read_log("flipCount")) == (0, 2)
        assert firmware.control["thrust"] == 0
        assert_flight_succeeds(flight)
