"""The fly3d task's sensors, collisions, end conditions, metrics and settings."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.spatial.transform import Rotation

from jink.core.errors import JinkError
from jink.evaluation.conditions import find_benchmark_differences
from jink.sensors.depth_image import render_depth_images
from jink.tasks.fly3d.task import Fly3d
from jink.tasks.task import Split, Trajectories
from tests.quadrotor_helpers import convert_to_rotation, get_state_fields, set_vehicle_state
from tests.references_3d import compute_reference_distances

HOVER_ACTION = 2 * (0.72 * 9.81 / 4 / 8.55e-6) ** 0.5 / 838 - 1
ROOM = {"size_m": [20, 10, 4], "start_m": [2, 5, 2], "goal_m": [18, 5, 2]}
EXACT_SENSORS = {"sensor_noise": 0, "camera_dropout": 0}


def create_env(env_count=1, **settings):
    env = Fly3d.parse(settings).make_eval_env(Split.TEST, 0, range(env_count))
    env.has_info = True
    observations, _ = env.reset()
    return env, env.task.observation_spec.unpack(observations)


def apply_hover_action(env):
    return env.step(np.full((env.num_envs, 4), HOVER_ACTION))


def collect_depths(env, step_count):
    return np.array(
        [
            env.task.observation_spec.get_field(apply_hover_action(env)[0], "depth_m")
            for _ in range(step_count)
        ]
    )


def run_ballistic_episode(velocity_m_s, **settings):
    """Return the outcomes of one drag-free episode at a constant velocity, and each step's info."""
    env, _ = create_env(**{"world": ROOM, "air": (0, 0), "speed_limit_m_s": 2} | settings)
    set_vehicle_state(env, velocity_m_s=velocity_m_s)
    states = [env.get_true_state()]
    infos = []
    terminated = truncated = False
    while not (terminated or truncated):
        _, _, terminated, truncated, info = apply_hover_action(env)
        states.append(env.get_true_state())
        infos.append(info)
    outcomes = env.task.judge(Trajectories(np.array(states), np.array([len(infos)]), terminated))
    return {key: values.item() for key, values in outcomes.items()}, infos


def test_default_observation_is_that_of_the_benchmark():
    env, observations = create_env(200)
    states = get_state_fields(env)
    spec = env.task.observation_spec
    assert (
        str(spec)
        == "gyro_rad_s (3), accelerometer_m_s2 (3), flow_m_s (2), goal_m (3), speed_limit_m_s, depth_m (768)"
    )
    assert (states["position_m"][:, ::2] == (1.5, 2)).all()
    assert 3.8 < np.abs(states["position_m"][:, 1]).max() <= 4
    assert (states["attitude_wxyz"] == (1, 0, 0, 0)).all()
    assert observations["accelerometer_m_s2"].mean(axis=0) == pytest.approx((0, 0, 9.81), abs=0.03)
    assert np.std(observations["goal_m"] - states["goal_m"] + states["position_m"]) == pytest.approx(
        0.05, rel=0.1
    )
    assert np.percentile(observations["speed_limit_m_s"], [0, 100]) == pytest.approx([1, 6], abs=0.15)

    poses = states["position_m"], states["attitude_wxyz"]
    true_m = render_depth_images(env.simulation.pool.solids, env.task.camera, range(200), *poses).reshape(
        200, -1
    )
    measured_m = observations["depth_m"]
    is_valid = ~np.isnan(measured_m)
    assert 1 - is_valid.mean() == pytest.approx(0.02, abs=0.002)
    assert np.std((measured_m / true_m)[is_valid & (true_m < 9)]) == pytest.approx(0.01, rel=0.03)
    assert (measured_m[is_valid] <= 10).all()


def test_action_takes_effect_one_period_late():
    env, _ = create_env()
    hover_speeds_rad_s = get_state_fields(env)["rotor_speeds_rad_s"]
    env.step(np.ones((1, 4)))
    np.testing.assert_allclose(get_state_fields(env)["rotor_speeds_rad_s"], hover_speeds_rad_s)
    env.step(np.ones((1, 4)))
    expected_rad_s = 838 + (hover_speeds_rad_s - 838) * np.exp(-1)
    np.testing.assert_allclose(get_state_fields(env)["rotor_speeds_rad_s"], expected_rad_s, rtol=1e-5)


def test_goal_is_observed_in_the_body_frame():
    env, _ = create_env(**EXACT_SENSORS)
    set_vehicle_state(env, attitude_wxyz=Rotation.from_rotvec((0.3, -0.4, 2)).as_quat(scalar_first=True))
    goal_m = env.task.observation_spec.get_field(apply_hover_action(env)[0], "goal_m")
    states = get_state_fields(env)
    expected_m = convert_to_rotation(states).inv().apply(states["goal_m"] - states["position_m"])
    np.testing.assert_allclose(goal_m, expected_m, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "expected_steps"),
    [
        ({}, [2, 4, 6, 8, 10, 12]),
        ({"camera": "tof"}, [4, 7, 10]),
        ({"camera_latency_s": 0.05}, [5, 7, 9, 11]),
    ],
)
def test_frame_is_held_until_the_next_one_arrives(settings, expected_steps):
    env, observations = create_env(**settings)
    depths_m = np.nan_to_num([observations["depth_m"], *collect_depths(env, 12)])
    assert (np.flatnonzero(np.diff(depths_m, axis=0).any(axis=(1, 2))) + 1).tolist() == expected_steps


@pytest.mark.parametrize(("rate_hz", "latency_s"), [(25, 0), (25, 0.05), (15, 0.13), (200, 0.01)])
def test_frame_shows_the_world_at_its_time_of_capture(rate_hz, latency_s):
    camera = {"rows": 1, "columns": 1, "range_m": 30, "rate_hz": rate_hz, "latency_s": latency_s}
    env, _ = create_env(world=ROOM, camera=camera, air=(0, 0), **EXACT_SENSORS)
    set_vehicle_state(env, velocity_m_s=(5, 0, 0))
    times_s = 0.02 * np.arange(1, 41)
    capture_times_s = np.floor((times_s - latency_s).clip(min=0) * rate_hz + 1e-6) / rate_hz
    np.testing.assert_allclose(collect_depths(env, 40).ravel(), 18 - 5 * capture_times_s, atol=1e-3)


def test_swept_collisions_match_dense_sampling():
    env, _ = create_env(300, world="furnished-rooms", random_starts=1, radius_m=0.1, dt_s=0.05, air=(0, 0))
    starts_m = get_state_fields(env)["position_m"]
    for index, velocity_m_s in enumerate(np.random.default_rng(0).normal(0, 15, starts_m.shape)):
        set_vehicle_state(env, index, velocity_m_s=velocity_m_s)
    *_, info = apply_hover_action(env)
    paths_m = np.linspace(starts_m, info["state"]["position_m"], 200, axis=1, dtype=float)
    clearances_m = np.array(
        [compute_reference_distances(env.get_world(i), paths_m[i]) - 0.1 for i in range(300)]
    )
    has_collided = clearances_m.min(axis=1) <= 0
    assert np.count_nonzero(has_collided & (clearances_m[:, -1] > 0)) >= 5, (
        "no vehicle passed through a solid"
    )
    np.testing.assert_array_equal(info["outcome"]["collided"], has_collided)
    np.testing.assert_allclose(info["clearance_m"], np.where(has_collided, 0, clearances_m[:, -1]), atol=1e-5)


@pytest.mark.parametrize(
    ("velocity_m_s", "settings", "expected_flags", "expected_s"),
    [
        ((0.4, 0, 0), {"goal": (3.3, 5, 2)}, {"success"}, 2),
        ((0.4, 0, 0), {"goal": (3.3, 5, 2), "hover_s": 1}, {"success"}, 3),
        ((0.4, 0, 0), {"goal": (3.3, 5, 2), "hover_s": 3, "time_limit_s": 6}, {"timed_out"}, 6),
        ((0.4, 0, 0), {"goal": (3.3, 5, 2), "speed_limit_m_s": 0.3}, {"overspeed"}, 2),
        ((0.6, 0, 0), {"goal": (3.3, 5, 2), "time_limit_s": 4}, {"timed_out"}, 4),
        ((0, 0, 1), {}, {"crashed"}, 1.73),
        ((2.49, 0, 0), {}, {"crashed"}, 17.73 / 2.49),
        ((2.51, 0, 0), {}, {"crashed", "overspeed"}, 17.73 / 2.51),
        ((0.4, 0, 0), {"waypoints": "2,8,2,3.3,5,2", "time_limit_s": 4}, {"timed_out"}, 4),
    ],
)
def test_outcome_of_a_straight_flight(velocity_m_s, settings, expected_flags, expected_s):
    outcomes, _ = run_ballistic_episode(velocity_m_s, **settings)
    assert {
        key for key in ("success", "crashed", "overspeed", "timed_out") if outcomes[key]
    } == expected_flags
    assert outcomes["seconds"] == pytest.approx(expected_s, abs=0.021)
    assert outcomes["flight_s"] == pytest.approx(2 if outcomes["success"] else np.nan, abs=0.021, nan_ok=True)


def test_waypoints_are_passed_in_order_without_stopping():
    outcomes, infos = run_ballistic_episode((0.4, 0, 0), waypoints="3,5,2,4,5.2,2", goal="5,5,2")
    goals_x_m = [info["state"]["goal_m"][0, 0] for info in infos]
    assert list(dict.fromkeys(goals_x_m)) == [3, 4, 5]
    assert sum(info["outcome"]["passed_waypoint"].item() for info in infos) == 2
    assert infos[-1]["outcome"]["arrived"]
    assert outcomes["success"]


def test_episode_does_not_depend_on_its_batch():
    env, _ = create_env(40, random_starts=0.5, camera_extra_latency_s=0.1)
    single_env = env.task.make_eval_env(Split.TEST, 0, range(37, 38))
    single_env.reset()
    actions = np.random.default_rng(0).normal(HOVER_ACTION, 0.1, (60, 1, 4))
    for step, action in enumerate(actions):
        if step == 5:
            assert env.select_envs(np.array([3, 20, 37]))
        observations, *_ = env.step(action.repeat(env.num_envs, axis=0))
        np.testing.assert_array_equal(observations[37 if step < 5 else 2], single_env.step(action)[0][0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"world": "sealed-hall", "goal": "20,0,2"}, r"goal \(20, 0, 2\) is inside the generated box"),
        ({"start": "1.5,0,0.1"}, "start .* is 0.1 m from the floor"),
        ({"world": {"size_m": [5, 5, 3]}}, "no start and no goal: pass --start X,Y,Z --goal X,Y,Z"),
        ({"waypoints": "1,2,3,4"}, "waypoints: expected x, y and z for each point"),
        ({"camera_rows": 1_000}, "camera_rows cannot be 1000"),
        ({"camera": "lidar"}, "unknown camera 'lidar'"),
        ({"hover_s": 50}, "hover_s=50 must be below time_limit_s=40"),
    ],
)
def test_invalid_settings_are_refused_by_name(settings, message):
    with pytest.raises(JinkError, match=message):
        create_env(**settings)


def test_crazyflie_preset_has_only_the_time_of_flight_array():
    task = Fly3d.parse({"preset": "crazyflie"})
    assert (task.radius_m, task.speed_limit_m_s, task.time_limit_s) == (0.07, (1.5, 1.5), 60)
    assert (task.camera.fov_deg, task.camera.range_m, task.camera.rate_hz) == ((45, 45), 4, 15)
    assert task.observation_spec.size == 12 + 64


def test_own_quadrotor_and_camera_need_no_other_setting():
    Path("quadrotor.toml").write_text("mass_kg = 1.5\narm_m = 0.25\nthrust_to_weight = 2.5")
    Path("camera.toml").write_text("rows = 9\ncolumns = 21\nfov_deg = [70, 40]")
    env, observations = create_env(vehicle="quadrotor.toml", camera="camera.toml")
    assert env.task.radius_m == pytest.approx(0.4, abs=0.005)
    assert observations["depth_m"].shape == (1, 9 * 21)
    assert Fly3d.parse(env.task.to_dict()) == env.task


def test_benchmark_differences_name_the_world_and_the_camera_setting():
    differences = find_benchmark_differences(Fly3d.parse({"world": "forest", "camera_latency_s": 0.02}))
    assert differences == {"world": ("forest", "hall"), "camera.latency_s": (0.02, 0)}


def test_gymnasium_environment_passes_the_checker_and_renders():
    env = gymnasium.make("jink/Fly3d-v0", pool=2, render_mode="rgb_array")
    check_env(env.unwrapped, skip_render_check=True)
    env.reset(seed=0)
    _, reward, *_, info = env.step(np.zeros(4, np.float32))
    assert sum(info["reward_terms"].values()) == pytest.approx(reward)
    assert env.render().shape == (256, 960, 3)
