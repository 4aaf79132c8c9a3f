"""The shipped policy `flip-hardware` meets its documented figures, in jink's simulator and in MuJoCo."""

import math

import numpy as np
import pytest

import jink
from jink.evaluation.episodes import load_policy_and_task
from jink.tasks.task import Split
from tests.mujoco_hardware import PERIOD_S, MujocoBatch, fly_benchmark, sample_vehicles

POLICY = jink.load_policy("flip-hardware")


def test_benchmark_success_and_height_span():
    result = jink.evaluate(POLICY, 2_000)
    assert result.task.conditions == "hardware"
    assert result["success"].value >= 0.995
    assert result["height_span_m"].value <= 0.35


@pytest.mark.parametrize(
    ("episode_count", "min_success_rate"), [(20, 0.95), pytest.param(1_000, 0.995, marks=pytest.mark.long)]
)
def test_benchmark_in_mujoco(episode_count, min_success_rate):
    results = [
        fly_benchmark(POLICY, min(episode_count, 50), seed) for seed in range(math.ceil(episode_count / 50))
    ]
    success, height_span_m = np.hstack(results)
    assert success.mean() >= min_success_rate
    assert np.median(height_span_m) <= 0.35


def test_nominal_policy_fails_the_benchmark_in_both_simulators():
    assert fly_benchmark(jink.load_policy("flip"), 6, seed=0)[0].mean() < 0.5
    assert jink.evaluate("flip", 100, conditions="hardware")["success"].value < 0.2


@pytest.mark.parametrize(
    ("settings", "min_airborne_rate"),
    [
        ({"latency_s": 0.04, "inertia_scale": 1, "lag_scale": 1}, 0.95),
        ({"latency_s": 0.04}, 0.9),
        ({"center_of_mass_m": (-0.005, 0.005)}, 0.95),
        ({"motor_gain": (0.88, 1.12)}, 0.95),
    ],
)
def test_stays_airborne_beyond_its_training_ranges(settings, min_airborne_rate):
    assert jink.evaluate(POLICY, 300, **settings).outcomes["within_volume"].mean() >= min_airborne_rate


@pytest.mark.parametrize("position_freeze", [0, 1])
def test_flips_without_a_position_fix(position_freeze):
    result = jink.evaluate(POLICY, 300, position_loss_s=0.5, position_freeze=position_freeze)
    assert result["success"].value >= 0.9


def test_follows_a_figure_of_eight():
    assert jink.evaluate(POLICY, 200, path="figure-eight")["tracking_error_m"].value <= 0.1


def test_takes_off_flips_five_times_and_lands():
    assert jink.evaluate(POLICY, 200, takeoff_m=1, flips=5)["success"].value >= 0.97


def test_long_hover_with_gyro_bias_holds_position_and_heading():
    policy, task = load_policy_and_task(POLICY, {"flips": 0, "episode_s": 120, "gyro_bias_rad_s": 0.02})
    env = task.make_eval_env(Split.TEST, 0, range(16))
    runner = policy.start(env.num_envs)
    observations, _ = env.reset()
    true_states = []
    for _ in range(6_000):
        observations, *_ = env.step(runner.act(observations))
        true_states.append(env.get_true_state())
    states = task.state_spec.unpack(np.array(true_states[100:]))
    w, _, _, z = np.abs(states["attitude_wxyz"].T)
    assert np.linalg.norm(states["position_m"], axis=-1).max() < 0.05
    assert 2 * np.arctan2(z, w).max() < math.radians(10)


def test_whole_flight_in_mujoco_with_contacts():
    """Take off, move 1 m while turning by 90°, flip, and land."""
    count = 8
    rng = np.random.default_rng(1)
    at_rest = np.tile([0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0.0], (count, 1))
    mujoco_batch = MujocoBatch(sample_vehicles(rng, count), at_rest, ground_z_m=0)
    times_s = np.arange(580) * PERIOD_S
    setpoints_m = np.column_stack(
        [np.interp(times_s, [2, 4], [0, 1]), 0 * times_s, np.interp(times_s, [0, 2, 8, 12], [0, 1, 1, -0.3])]
    )
    velocities_m_s = np.gradient(setpoints_m, times_s, axis=0)
    headings_rad = np.interp(times_s, [2, 4], [0, math.pi / 2])
    runner = POLICY.start(count)
    errors_m = []
    for step, setpoint in enumerate(zip(setpoints_m, velocities_m_s, headings_rad, strict=True)):
        if step == 250:
            mujoco_batch.roll_angle_rad[:] = 0
        remaining_rad = (math.tau - mujoco_batch.roll_angle_rad) * (250 <= step < 350)
        mujoco_batch.apply_actions(
            runner.act(np.column_stack([mujoco_batch.measure_states(rng, *setpoint), remaining_rad]))
        )
        errors_m.append(np.linalg.norm(mujoco_batch.position_m - setpoints_m[step], axis=1).max())
    assert max(errors_m[50:250] + errors_m[375:550]) < 0.15
    assert mujoco_batch.roll_angle_rad == pytest.approx(math.tau, abs=0.5)
    assert np.abs(mujoco_batch.position_m - (1, 0, 0)).max() < 0.1
    assert np.abs(mujoco_batch.velocity_m_s).max() < 0.05
    assert np.abs(mujoco_batch.rotations.as_euler("ZYX", degrees=True) - (90, 0, 0)).max() < 10
