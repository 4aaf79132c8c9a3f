"""The flip task with imperfections: its settings, its simulation and its success rule."""

import math

import gymnasium
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

import jink
from jink.evaluation.conditions import find_benchmark_differences
from jink.evaluation.episodes import load_policy_and_task
from jink.sensors.observation_specs import STATE_FEEDBACK_SPEC
from jink.tasks.flip.hardware.rewards import compute_tracking_reward
from jink.tasks.flip.task import Flip
from jink.tasks.task import Split, Trajectories
from jink.vehicles.quadrotor.batch import VEHICLE_SPEC
from jink.vehicles.quadrotor.blocks import convert_blocks_to_rows
from jink.vehicles.quadrotor.imperfections import IMPERFECTION_SPEC
from tests import mujoco_reference as nominal
from tests.mujoco_hardware import INERTIA_KG_M2, MujocoBatch
from tests.quadrotor_helpers import (
    STATE_AT_REST,
    create_single_vehicle_env,
    get_state_fields,
    make_rigid_body_state,
    set_vehicle_state,
)

HARDWARE = Flip.parse({"conditions": "hardware"})
HOVER_ACTION = 2 * HARDWARE.vehicle.hover_speed_fraction - 1


def create_env(env_count=1, **settings):
    env = Flip.parse(settings).make_train_env(env_count)
    observations, _ = env.reset(seed=0)
    return env, STATE_FEEDBACK_SPEC.unpack(observations)


def step_hover(env):
    """Command the nominal hover speed, and return the fields of the observations."""
    return STATE_FEEDBACK_SPEC.unpack(env.step(np.full((env.num_envs, 4), HOVER_ACTION))[0])


def get_sampled_vehicles(env):
    """Return the parameters of each episode, in the form of `mujoco_hardware.sample_vehicles`."""
    simulation = env.simulation
    vehicles = VEHICLE_SPEC.unpack(convert_blocks_to_rows(simulation.quadrotors.vehicles, env.num_envs))
    values = IMPERFECTION_SPEC.unpack(convert_blocks_to_rows(simulation.imperfections.values, env.num_envs))
    return {
        "mass_kg": 1 / vehicles["inverse_mass"],
        "inertia_kg_m2": 1 / vehicles["inverse_inertia"],
        "lag_s": -0.0025 / np.log(vehicles["half_step_decay"]),
        "sag": vehicles["thrust_coefficient"] / nominal.THRUST_COEFFICIENT,
        "gains": values["speed_gains"] ** 2,
        "center_of_mass_m": values["center_of_mass_m"],
        "latency_s": 0.005 * values["latency_substeps"].astype(float),
        "air": vehicles["aerodynamic_scale"],
    }


def test_hardware_conditions_sample_the_benchmark_ranges_independently():
    vehicles = get_sampled_vehicles(create_env(3_000, conditions="hardware")[0])
    uniform_samples = np.column_stack(
        [
            (vehicles["mass_kg"] / nominal.MASS_KG - 0.9) / 0.2,
            (vehicles["inertia_kg_m2"] / INERTIA_KG_M2 - 0.7) / 0.6,
            (vehicles["lag_s"] / nominal.TIME_CONSTANT_S - 0.7) / 0.6,
            (vehicles["sag"] - 0.85) / 0.15,
            (vehicles["gains"] - 0.92) / 0.16,
            (vehicles["center_of_mass_m"][:, :2] + 0.003) / 0.006,
            vehicles["air"],
        ]
    )
    assert stats.kstest(uniform_samples, "uniform").statistic.max() < 0.035
    assert np.abs(np.corrcoef(uniform_samples.T) - np.eye(13)).max() < 0.08
    latencies_s, counts = np.unique(vehicles["latency_s"], return_counts=True)
    assert latencies_s == pytest.approx([0.005, 0.01, 0.015, 0.02, 0.025, 0.03])
    assert stats.chisquare(counts).pvalue > 1e-3


def test_imperfect_dynamics_match_mujoco():
    env, _ = create_env(20, conditions="hardware")
    mujoco_batch = MujocoBatch(
        get_sampled_vehicles(env), env.get_true_state()[:, :13].astype(float), step_s=2.5e-4
    )
    for actions in np.random.default_rng(0).uniform(-0.6, 1, (8, 20, 4)):  # a sixth are in the dead zone
        env.step(actions)
        mujoco_batch.apply_actions(actions)
    assert np.abs(mujoco_batch.rates_rad_s).max() > 10
    np.testing.assert_allclose(env.get_true_state()[:, :13], mujoco_batch.states, rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize(("command", "expected"), [(0.5, 0.55), (1.0, 1.0), (0.29, 0.118)])
def test_thrust_curve_error_applies_after_the_dead_zone(command, expected):
    settings = {"thrust_curve_error": 0.2, "dead_zone": 0.3, "idle_speed": 0.1, "lag_scale": 0.25}
    env = create_single_vehicle_env(**settings)
    for _ in range(10):
        env.step(np.full((1, 4), 2 * command - 1))
    speeds_rad_s = get_state_fields(env)["rotor_speeds_rad_s"]
    np.testing.assert_allclose(speeds_rad_s / nominal.MAX_SPEED_RAD_S, expected, atol=1e-4)


def test_hardware_noise_has_the_benchmark_standard_deviations():
    env, observed = create_env(4_000, conditions="hardware")
    true = get_state_fields(env)
    true_attitude, observed_attitude = (
        Rotation.from_quat(fields["attitude_wxyz"], scalar_first=True) for fields in (true, observed)
    )
    normalized_errors = np.hstack(
        [
            (observed["position_m"] - true["position_m"]) / 0.002,
            (observed["velocity_m_s"] - true["velocity_m_s"]) / 0.02,
            (true_attitude.inv() * observed_attitude).as_rotvec() / 0.01,
            (observed["body_rates_rad_s"] - true["body_rates_rad_s"]) / 0.02,
        ]
    )
    np.testing.assert_allclose(np.cov(normalized_errors.T), np.eye(12), atol=0.08)
    assert np.abs(normalized_errors.mean(axis=0)).max() < 0.06


def test_biases_and_drift_are_added_to_the_observations():
    env = create_single_vehicle_env(
        gyro_bias_rad_s=0.1, attitude_bias_rad=0.02, position_drift_m_s=0.05, turns=1
    )
    for _ in range(50):
        observed = step_hover(env)
    assert observed["position_m"][0] == pytest.approx([0.05, 0.05, 0], abs=1e-4)
    assert observed["attitude_wxyz"][0] == pytest.approx([1, 0.01, 0.01, 0.01], abs=2e-4)
    assert observed["body_rates_rad_s"][0] == pytest.approx([0.1] * 3)
    assert observed["remaining_angle_rad"][0] == pytest.approx(math.tau - 0.1)


@pytest.mark.parametrize("freezes", [False, True])
def test_position_loss_starts_with_the_tilt_and_lasts_its_duration(freezes):
    settings = {"position_loss_s": 0.2, "accelerometer_bias_m_s2": 1, "position_freeze": float(freezes)}
    env = create_single_vehicle_env(**settings)
    assert step_hover(env)["velocity_m_s"] == pytest.approx(0, abs=1e-5)
    set_vehicle_state(env, attitude_wxyz=(math.cos(0.3), math.sin(0.3), 0, 0))
    for _ in range(10):
        observed = step_hover(env)
    true = get_state_fields(env)
    if freezes:
        assert np.linalg.norm(true["velocity_m_s"]) > 1
        assert np.hstack([observed["position_m"], observed["velocity_m_s"]]) == pytest.approx(0, abs=1e-5)
    else:
        assert observed["velocity_m_s"] - true["velocity_m_s"] == pytest.approx(0.2, abs=1e-5)
    for _ in range(25):
        observed = step_hover(env)
    true = get_state_fields(env)
    horizontal_error_m = 0 if freezes else 0.5 * 0.2**2  # optical flow cannot correct it
    assert observed["velocity_m_s"] == pytest.approx(true["velocity_m_s"], abs=1e-3)
    assert (observed["position_m"] - true["position_m"])[0] == pytest.approx(
        [horizontal_error_m, horizontal_error_m, 0], abs=3e-3
    )


def test_flips_are_commanded_at_2_and_5_s_and_the_angle_reads_0_from_2_s_later():
    env, observed = create_env(conditions="hardware")
    angles_rad = [observed["remaining_angle_rad"][0]]
    is_truncated = False
    while not is_truncated:
        at_rest = {"position_m": 0, "velocity_m_s": 0, "attitude_wxyz": (1, 0, 0, 0), "body_rates_rad_s": 0}
        set_vehicle_state(env, **at_rest)
        observations, _, _, (is_truncated,), _ = env.step(np.full((1, 4), HOVER_ACTION))
        angles_rad.append(STATE_FEEDBACK_SPEC.get_field(observations[0], "remaining_angle_rad"))
    assert len(angles_rad) == 401
    assert np.flatnonzero(angles_rad).tolist() == [*range(100, 200), *range(250, 350)]
    assert angles_rad[100] == angles_rad[250] == pytest.approx(math.tau)


def test_figure_of_eight_is_2_by_1_m_in_5_5_s_and_observations_are_relative_to_it():
    env = create_single_vehicle_env(path="figure-eight")
    frequency_rad_s = math.tau / 5.5
    for step in range(1, 276):
        set_vehicle_state(env, position_m=0, velocity_m_s=0)
        observed = step_hover(env)
        phase_rad = frequency_rad_s * 0.02 * step
        expected_m = [math.sin(phase_rad), 0.5 * math.sin(2 * phase_rad), 0]
        expected_m_s = frequency_rad_s * np.array([math.cos(phase_rad), math.cos(2 * phase_rad), 0])
        assert -observed["position_m"][0] == pytest.approx(expected_m, abs=2e-3)
        assert -observed["velocity_m_s"][0] == pytest.approx(expected_m_s, abs=3e-3)


@pytest.mark.parametrize(
    ("state", "is_crash"),
    [
        ({"velocity_m_s": (0, 0, -0.5)}, False),
        ({"velocity_m_s": (0, 0, -1.2)}, True),
        ({"attitude_wxyz": (math.cos(0.3), math.sin(0.3), 0, 0)}, True),
    ],
)
def test_ground_stops_a_vehicle_and_a_hard_contact_is_a_crash(state, is_crash):
    env, _ = create_env(takeoff_m=1)
    assert not get_state_fields(env)["rotor_speeds_rad_s"].any()
    set_vehicle_state(env, **state)
    assert env.step(-np.ones((1, 4)))[2][0] == is_crash
    assert get_state_fields(env)["position_m"][0, 2] == -1
    assert not get_state_fields(env)["velocity_m_s"].any()


def test_torque_on_the_ground_does_not_change_the_remaining_angle():
    env, _ = create_env(takeoff_m=1)
    for _ in range(110):  # the flip is commanded at step 100
        env.step(np.array([[-1, -1, 0, 0]]))
    assert get_state_fields(env)["remaining_angle_rad"][0] == pytest.approx(math.tau)


def test_training_episodes_are_independent_of_the_batch():
    task = HARDWARE.replace(random_paths=0.5, flip_jitter_s=1, midway=0.3, position_loss_s=(0, 1))
    results = []
    for episodes in (range(40), range(23, 40)):
        env = task.make_eval_env(Split.TEST, 0, episodes)
        env.reset()
        for _ in range(120):
            observations, rewards, *_ = env.step(np.full((len(episodes), 4), HOVER_ACTION))
        results.append(np.column_stack([observations, rewards, env.get_privileged_observations()])[-17:])
    assert np.isfinite(results).all()
    np.testing.assert_array_equal(*results)


def judge_flight(task=HARDWARE, flip_times_s=(2.3, 5.3), **columns):
    """Judge a flight with a 0.4 s roll at each of `flip_times_s`. A column is a function of the time."""
    times_s = np.arange(task.max_steps + 1) * 0.02
    roll_rad = sum(np.interp(times_s, [start_s, start_s + 0.4], [0, math.tau]) for start_s in flip_times_s)
    remaining_rad = np.zeros_like(times_s)
    for step in task.flip_steps:
        remaining_rad[step:] = math.tau - (roll_rad[step:] - roll_rad[step])
    heading_rad = columns.pop("heading_rad", np.zeros_like)(times_s)
    attitudes = Rotation.from_euler("ZX", np.column_stack([heading_rad, roll_rad]))
    states = np.zeros((len(times_s), task.state_spec.size))
    fields = task.state_spec.unpack(states)
    fields["attitude_wxyz"][:] = attitudes.as_quat(scalar_first=True)
    fields["body_rates_rad_s"][:, 0] = fields["peak_rate_rad_s"][:] = np.gradient(roll_rad, times_s)
    fields["remaining_angle_rad"][:] = remaining_rad
    for name, compute_column in columns.items():
        states[:, task.state_spec.column_names.index(name)] = compute_column(times_s)
    outcomes = task.judge(Trajectories(states[:, None], np.array([task.max_steps]), np.array([False])))
    return {key: values[0] for key, values in outcomes.items()}


def make_pulse(time_s, value):
    return lambda times_s: np.where(np.isclose(times_s, time_s), value, 0)


def test_height_span_covers_the_whole_flight():
    outcomes = judge_flight(z_m=lambda times_s: make_pulse(1, -0.1)(times_s) + make_pulse(5.5, 0.3)(times_s))
    assert outcomes["success"]
    assert outcomes["height_span_m"] == pytest.approx(0.4)
    assert outcomes["flip_height_span_m"] == pytest.approx(0.3)
    assert outcomes["turning_s"] == pytest.approx(0.4 * 5 / 6)


@pytest.mark.parametrize(
    ("options", "expected_failures"),
    [
        ({"flip_times_s": (2.3,)}, {"right_turns", "right_angle"}),
        ({"flip_times_s": (5.3,)}, {"right_turns", "right_angle"}),
        ({"flip_times_s": (2.3, 3.3)}, {"right_turns", "right_angle"}),
        ({"x_m": make_pulse(4.48, 0.16)}, set()),
        ({"x_m": make_pulse(4.5, 0.16)}, {"settled"}),
        ({"x_m": make_pulse(5, 0.16)}, {"settled"}),
        ({"vz_m_s": make_pulse(8, 0.31)}, {"settled"}),
        ({"y_m": make_pulse(1, 1.49)}, set()),
        ({"y_m": make_pulse(1, 1.51)}, {"within_volume"}),
        ({"heading_rad": make_pulse(8, math.radians(19))}, set()),
        ({"heading_rad": make_pulse(8, math.radians(-21))}, {"right_heading"}),
    ],
)
def test_flight_fails_only_the_violated_conditions(options, expected_failures):
    outcomes = judge_flight(**options)
    conditions = [cause.outcome for cause in Flip.failure_causes if not cause.failing_value]
    assert {condition for condition in conditions if not outcomes[condition]} == expected_failures
    assert outcomes["success"] == (not expected_failures)


@pytest.mark.parametrize(("final_z_m", "has_landed"), [(-1, True), (-0.9, False)])
def test_flight_with_a_takeoff_must_end_on_the_ground(final_z_m, has_landed):
    task = Flip.parse({"conditions": "hardware", "takeoff_m": 1})
    outcomes = judge_flight(task, (4.3, 7.3), z_m=make_pulse(task.max_steps * 0.02, final_z_m))
    assert outcomes["success"] == has_landed


@pytest.mark.parametrize(
    ("value", "expected"), [("0.01", 0.01), ("0.01,0.03", (0.01, 0.03)), ([0.02, 0.02], 0.02), (0, 0)]
)
def test_imperfection_takes_a_value_or_a_range(value, expected):
    task = Flip.parse({"latency_s": value})
    assert task.latency_s == expected
    assert Flip.parse(task.to_dict()) == task


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"motor_gain": "1.1,0.9"}, "motor_gain: 1.1,0.9 must give the minimum first"),
        ({"motor_gain": "8%"}, "motor_gain: expected a number or a range"),
        ({"motor_gain": "1,1,1"}, "motor_gain: expected a number or a range"),
        ({"latency_s": 30}, "latency_s: expected values from 0 to 0.5"),
        ({"latency_s": "nan"}, "latency_s: expected values from 0 to 0.5"),
        ({"center_of_mass_m": 0.04}, "must be between the rotors"),
        ({"conditions": "hardwre"}, "did you mean 'hardware'"),
        ({"conditions": "hardware", "episode_s": 4}, "episode_s=4 must be over 5"),
        ({"path": "figure-eight", "flips": 1}, "requires flips=0"),
        ({"idle_speed": 0.1}, "idle_speed has no effect with dead_zone = 0"),
        ({"position_freeze": 1}, "no effect with position_loss_s = 0"),
        ({"random_paths": 0.5}, "applies to training"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(jink.JinkError, match=message):
        jink.evaluate("flip", **settings)


def test_conditions_are_defaults_that_other_settings_override():
    assert find_benchmark_differences(HARDWARE) == {}
    _, task = load_policy_and_task("flip-hardware", {"latency_s": 0.04})
    assert list(find_benchmark_differences(task)) == ["latency_s"]
    assert load_policy_and_task("flip-hardware", {"conditions": "nominal"})[1] == Flip()
    assert load_policy_and_task("flip", {"conditions": "hardware"})[1] == HARDWARE


def test_reward_is_sum_of_terms_and_launch_term_increases_with_climb_up_to_its_limit():
    env = gymnasium.make_vec("jink/Flip-v0", 1, thrust_scale=1.1, air=(0, 0))
    env.reset(seed=0)
    set_vehicle_state(env, **STATE_AT_REST)
    launch_reward = 0
    for _ in range(20):
        _, rewards, _, _, info = env.step(np.ones((1, 4)))
        assert sum(info["reward_terms"].values()) == pytest.approx(rewards, abs=1e-6)
        launch_reward += info["reward_terms"]["launch"][0]
    assert info["state"]["velocity_m_s"][0, 2] > 2
    assert launch_reward == pytest.approx(0.6 * 0.8, abs=1e-5)


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({}, 1),
        ({"attitude_wxyz": (0, 0, 0, 1)}, 0.8 + 0.1 / (1 + 1 / 0.015)),
        ({"position_m": (0.07, 0, 0)}, 0.6 * (0.6 / 1.07 + 0.4 / (1 + (0.07 / 0.12) ** 2)) + 0.2 + 0.1),
    ],
)
def test_tracking_reward_matches_its_documented_formula(state, expected):
    assert compute_tracking_reward(make_rigid_body_state(**state)) == pytest.approx(expected, abs=1e-5)
