"""The fly task's worlds, sensors, collisions and metrics."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

import jink
from jink.tasks.fly.task import Fly
from jink.tasks.task import Split, Trajectories
from jink.vehicles.quadrotor.specs import make_row
from tests import references
from tests.quadrotor_helpers import convert_to_rotation, get_state_fields, set_vehicle_state

HOVER_ACTION = 2 * (0.5 * 9.81 / 4 / 5.57e-6) ** 0.5 / 1500 - 1
SUCCESS_CONDITIONS = ("unharmed", "in_time", "right_pace")


def step_from_random_states(env_count, **settings):
    """Step noise-free vehicles once from random states.

    Returns:
        The environment, the fields of the states before the step, and the fields of the observations.
    """
    task = Fly.parse({"sensor_noise": 0} | settings)
    env = task.make_eval_env(Split.TEST, 0, range(env_count))
    env.reset()
    rng = np.random.default_rng(0)
    max_y_m = task.width_m / 2 - 0.2
    for index in range(env_count):
        set_vehicle_state(
            env,
            index,
            position_m=rng.uniform((2, -max_y_m, 0.5), (task.length_m, max_y_m, 3.5)),
            attitude_wxyz=Rotation.from_rotvec(rng.uniform(-0.9, 0.9, 3)).as_quat(scalar_first=True),
            velocity_m_s=rng.normal(0, 3, 3),
            body_rates_rad_s=rng.normal(0, 2, 3),
        )
    initial_states = get_state_fields(env)
    observations, *_ = env.step(rng.uniform(-0.6, 0, (env_count, 4)))
    return env, initial_states, task.observation_spec.unpack(observations)


def get_world_position(env, index):
    x_m, y_m, _ = get_state_fields(env)["position_m"][index]
    return np.add((x_m, y_m), env.task.forest.start_m)


def compute_reference_range(env, index, body_direction):
    """Return the range along one ray, by brute force."""
    states = get_state_fields(env)
    _, _, height_m = states["position_m"][index]
    x, y, z = convert_to_rotation(states)[index].apply(body_direction)
    [horizontal_m] = references.cast_scan(
        env.get_world(index), *get_world_position(env, index), [np.arctan2(y, x)], 1e3
    )
    return min(env.task.range_m, horizontal_m / np.hypot(x, y), height_m / -z if z < 0 else np.inf)


def test_forest_is_poisson_process_with_one_trunk_per_25_square_meters():
    forest = Fly().forest
    trunks_by_world = [
        forest.generate_world(np.random.default_rng(seed)).circles - (*forest.start_m, 0)
        for seed in range(400)
    ]
    trunk_counts = [len(trunks) for trunks in trunks_by_world]
    x_m, y_m, radius_m = np.concatenate(trunks_by_world).T
    assert np.mean(trunk_counts) == pytest.approx(96, abs=1.5)
    assert np.var(trunk_counts) == pytest.approx(96, rel=0.2)
    assert stats.kstest(np.concatenate([(x_m - 5) / 40, (y_m + 30) / 60]), "uniform").pvalue > 0.01
    assert (radius_m == 0.3).all()


def test_beam_ranges_to_trunks_and_ground_match_brute_force():
    env, _, observations = step_from_random_states(12)
    angles_deg = [
        (bearing, -elevation) for elevation in (-10, 10, 30, 50) for bearing in np.linspace(-45, 45, 32)
    ]
    directions = Rotation.from_euler("ZY", angles_deg, degrees=True).apply([1, 0, 0])
    free_indices = [
        index
        for index in range(12)
        if references.compute_clearance(env.get_world(index), [get_world_position(env, index)]) > 0
    ]
    expected_m = np.array(
        [
            [compute_reference_range(env, index, direction) for direction in directions]
            for index in free_indices
        ]
    )
    assert 0.2 < np.mean(expected_m < 10) < 0.8
    np.testing.assert_allclose(observations["ranges_m"][free_indices], expected_m, atol=1e-3)


def test_cone_range_is_at_most_axial_range():
    env, _, observations = step_from_random_states(30, preset="crazyflie", beam_period_s=0)
    front_ranges_m, *_ = observations["ranges_m"].T
    axial_ranges_m = np.array([compute_reference_range(env, index, [1, 0, 0]) for index in range(30)])
    assert (front_ranges_m <= axial_ranges_m + 1e-3).all()
    assert (front_ranges_m < axial_ranges_m - 0.5).any()


def test_upward_ranger_of_level_vehicle_reads_max_range_near_pillars():
    task = Fly.parse({"preset": "crazyflie"})
    observations, _ = task.make_train_env(16).reset(seed=0)
    front_ranges_m, *_, up_ranges_m = task.observation_spec.get_field(observations, "ranges_m").T
    assert (front_ranges_m < 3).any()
    np.testing.assert_allclose(up_ranges_m, task.range_m, atol=0.1)


def test_ranges_are_held_for_sampling_period():
    task = Fly.parse({"preset": "crazyflie"})
    env = task.make_train_env(1)
    observations = [env.reset(seed=0)[0], *(env.step([[0.6] * 4])[0] for _ in range(10))]
    _, _, left_ranges_m, _, _ = task.observation_spec.get_field(np.vstack(observations), "ranges_m").T
    assert np.flatnonzero(np.diff(left_ranges_m)).tolist() == [4, 9]


def test_motion_measurements_match_true_motion():
    env, initial_states, observations = step_from_random_states(40, dt_s=0.01)
    final_states = get_state_fields(env)
    initial_attitude = convert_to_rotation(initial_states)
    final_attitude = convert_to_rotation(final_states)
    rotation_rad = (initial_attitude.inv() * final_attitude).as_rotvec()
    np.testing.assert_allclose(observations["gyro_rad_s"], rotation_rad / 0.01, atol=0.02)

    midpoint_attitude = initial_attitude * Rotation.from_rotvec(rotation_rad / 2)
    acceleration_m_s2 = (final_states["velocity_m_s"] - initial_states["velocity_m_s"]) / 0.01
    specific_force_m_s2 = midpoint_attitude.inv().apply(np.add(acceleration_m_s2, [0, 0, 9.81]))
    np.testing.assert_allclose(observations["accelerometer_m_s2"], specific_force_m_s2, atol=0.01)

    forward_m_s, lateral_m_s, _ = final_attitude.inv().apply(final_states["velocity_m_s"]).T
    np.testing.assert_allclose(observations["flow_m_s"].T, [forward_m_s, lateral_m_s], atol=1e-4)

    _, _, height_m = final_states["position_m"].T
    _, _, tilt_cos = final_attitude.apply([0, 0, 1]).T
    np.testing.assert_allclose(observations["ground_range_m"], np.minimum(10, height_m / tilt_cos), atol=1e-4)


def test_hover_observations_have_benchmark_noise_bias_and_dropout():
    task = Fly.parse({"speed_m_s": 7, "dropout": 0.05, "elevations_deg": [-30], "bearings": 4, "pool": 1})
    spec = task.observation_spec
    env = task.make_train_env(8_000)
    reset_observations, _ = env.reset(seed=0)
    step_observations, *_ = env.step(np.full((8_000, 4), HOVER_ACTION))
    expected_mean = make_row(
        spec, accelerometer_m_s2=(0, 0, 9.81), ground_range_m=2, commanded_speed_m_s=7, ranges_m=4
    )
    expected_std = make_row(
        spec,
        gyro_rad_s=np.hypot(0.005, 0.002),
        accelerometer_m_s2=np.hypot(0.1, 0.05),
        flow_m_s=0.05,
        ground_range_m=0.02,
        ranges_m=0.02,
    )
    assert np.nanmean(reset_observations, axis=0) == pytest.approx(expected_mean, abs=0.01)
    assert np.nanstd(reset_observations, axis=0) == pytest.approx(expected_std, rel=0.05)
    column = spec.get_offset("accelerometer_m_s2")
    assert np.cov(reset_observations[:, column], step_observations[:, column])[0, 1] == pytest.approx(
        0.05**2, rel=0.2
    )
    assert np.isnan(spec.get_field(reset_observations, "ranges_m")).mean() == pytest.approx(0.05, abs=0.005)


def test_collision_between_steps_is_detected():
    env = Fly().make_eval_env(Split.TEST, 0, range(2))
    env.reset()
    env.simulation = env.simulation._replace(course=env.simulation.course._replace(half_width_m=99.0))
    for index, lateral_offset_m in enumerate([0.56, 0.6]):  # the contact distance is 0.57 m
        x_m, y_m, _ = env.get_world(index).circles[0] - (*env.task.forest.start_m, 0)
        set_vehicle_state(
            env, index, position_m=(x_m - 0.7, y_m + lateral_offset_m, 2), velocity_m_s=(70, 0, 0)
        )
    _, _, terminated, _, _ = env.step(np.full((2, 4), HOVER_ACTION))
    assert terminated.tolist() == [True, False]


@pytest.mark.parametrize(
    ("speed_ratio", "delay_s", "has_crashed", "expected_failures"),
    [
        (1, 0, False, []),
        (0.89, 0, False, ["right_pace"]),
        (1.16, 0, False, ["right_pace"]),
        (0.91, 4.7, False, ["in_time"]),
        (1, 0, True, ["unharmed"]),
    ],
)
def test_crossing_fails_only_violated_conditions(speed_ratio, delay_s, has_crashed, expected_failures):
    task = Fly()
    spec = task.state_spec
    flight_times_s = np.maximum(0, np.arange(600) * 0.02 - delay_s)
    states = np.array(
        [
            [make_row(spec, position_m=(10 * speed_ratio * time_s, 0, 0), commanded_speed_m_s=10)]
            for time_s in flight_times_s
        ]
    )
    outcomes = task.judge(Trajectories(states, np.array([599]), np.array([has_crashed])))
    assert [condition for condition in SUCCESS_CONDITIONS if not outcomes[condition][0]] == expected_failures
    assert outcomes["success"][0] == (not expected_failures)
    assert outcomes["pace"][0] == pytest.approx(speed_ratio)


def test_straight_flight_success_rate_matches_poisson_void_probability():
    expected = np.exp(-40 * 2 * (0.3 + 0.27) / 25)
    assert jink.evaluate("straight", speed_m_s=7)["success"].value == pytest.approx(expected, abs=0.03)
