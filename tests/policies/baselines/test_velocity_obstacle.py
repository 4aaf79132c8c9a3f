"""The velocity-obstacle baseline, in scenes whose scans and motion are computed in closed form."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import jink
import jink.backends.jit  # enables the kernels
from jink.evaluation.episodes import load_policy_and_task
from jink.policies.baselines.motion_primitives import simulate_primitives
from jink.policies.baselines.velocity_obstacle_equations import (
    Obstacle,
    compute_obstacle_distance,
    make_segment,
)
from jink.training.config import RunConfig
from jink.vehicles.car.config import PRESETS
from tests import references

WALL = np.array([[-20.0, -3, 20, -3]])
GOAL_M = 9 + 0j


def observe_scene(car, pose, twist, discs, rng):
    """Return the observation of a car at `pose`, a complex position and a heading, beside a wall."""
    position_m, heading_rad = pose
    world = SimpleNamespace(circles=np.array([[c.real, c.imag, r] for c, r in discs]), segments=WALL)
    laser_m = position_m + complex(*car.laser_m) * np.exp(1j * heading_rad)
    ranges_m = references.cast_scan(
        world, laser_m.real, laser_m.imag, heading_rad + car.bearings_rad, car.range_m
    )
    ranges_m += rng.normal(0, car.noise_m, car.beams) * (ranges_m < car.range_m)
    goal_m = (GOAL_M - position_m) * np.exp(-1j * heading_rad)
    return [*ranges_m, goal_m.real, goal_m.imag, *twist]


@pytest.mark.parametrize("vehicle", ["jackal", "turtlebot3"])
@pytest.mark.parametrize("velocity_m_s", [0, -0.6 + 0.8j])
def test_tracker_estimates_the_ground_velocity_from_a_turning_car(vehicle, velocity_m_s):
    policy, task = load_policy_and_task("navigate-vo", {"vehicle": vehicle})
    speed_m_s = task.vehicle.speed_m_s / 4
    yaw_rate_rad_s = 0.8
    runner = policy.start(1)
    rng = np.random.default_rng(0)
    for time_s in policy.dt * np.arange(round(1.2 / policy.dt)):
        heading = np.exp(1j * yaw_rate_rad_s * time_s)
        pose = (speed_m_s / yaw_rate_rad_s * (heading - 1) / 1j, np.angle(heading))
        discs = [(2.5 + velocity_m_s * time_s, 0.3)]
        runner.act([observe_scene(task.vehicle, pose, (speed_m_s, yaw_rate_rad_s), discs, rng)])
    tracks = policy.state_spec.unpack(runner.state.recurrent[0])
    assert np.count_nonzero(tracks["detection_count"] > 1) == 1  # the wall is not a disc
    assert tracks["radius_m"][0] == pytest.approx(0.3, abs=0.05)
    estimate_m_s = complex(tracks["velocity_x_m_s"][0], tracks["velocity_y_m_s"][0]) * heading
    assert abs(estimate_m_s - velocity_m_s) < 0.15


def test_obstacle_distance_matches_finely_sampled_motion():
    rng = np.random.default_rng(0)
    for start_m, end_m, center_m, velocity_m_s in rng.normal(0, 2, (50, 4, 2)):
        segment = make_segment((0.5, *start_m), (1.5, *end_m))
        offsets_m = (
            np.linspace(start_m, end_m, 5_000)
            - center_m
            - np.outer(np.linspace(0.5, 1.5, 5_000), velocity_m_s)
        )
        distance_m = compute_obstacle_distance(segment, Obstacle(*center_m, *velocity_m_s, 0.3, 0))
        assert distance_m == pytest.approx(np.linalg.norm(offsets_m, axis=1).min() - 0.3, abs=1e-3)


@pytest.mark.parametrize("vehicle", ["jackal", "f1tenth"])
def test_straight_primitive_at_top_speed_matches_closed_form(vehicle):
    car = PRESETS[vehicle]
    primitives = simulate_primitives(car, horizon_s=2, steering_gain=1)
    assert primitives.actions[0].tolist() == [car.speed_m_s, 0]
    x_m, y_m = primitives.waypoints_m[-1, len(primitives.initial_yaw_rates_rad_s) // 2, :, :, 0].T
    np.testing.assert_allclose(x_m, car.center_offset_m + car.speed_m_s * primitives.times_s, atol=1e-5)
    np.testing.assert_allclose(y_m, 0, atol=1e-6)


@pytest.mark.parametrize("name", ["navigate-vo", "roam-vo"])
def test_batch_matches_single_vehicle(name):
    policy, task = load_policy_and_task(name, {"vehicle": "jackal"})
    rng = np.random.default_rng(0)
    centers_m, velocities_m_s = rng.normal(0, 1, (2, 4, 6, 2)) @ [1, 1j]
    batch_runner = policy.start(len(centers_m))
    runners = [policy.start(1) for _ in centers_m]
    for step in range(8):
        scenes = 2 + 2 * centers_m + step * policy.dt * velocities_m_s
        observations = np.array(
            [observe_scene(task.vehicle, (0, 0), (0, 0), [(c, 0.3) for c in scene], rng) for scene in scenes]
        )
        if name == "roam-vo":
            observations = np.delete(observations, [-4, -3], axis=1)
        expected = [runner.act([row])[0] for runner, row in zip(runners, observations, strict=True)]
        np.testing.assert_array_equal(batch_runner.act(observations), expected)


def test_eval_reports_it_among_moving_obstacles_where_it_beats_follow_the_gap(run_command):
    options = ["--dynamic-fraction", 1, "--episodes", 100, "--safety-filter", "false", "--json"]
    _, stdout, _ = run_command("eval", "navigate-gap", *options)
    result = json.loads(stdout)
    assert result["baseline"]["policy"] == "navigate-vo"
    assert result["baseline"]["success"] > max(0.85, result["success"] + 0.1)


@pytest.mark.parametrize("task_name", ["roam", "navigate"])
@pytest.mark.parametrize(("dynamic_fraction", "kinds"), [(0, ["gap"]), (0.5, ["vo", "gap"])])
def test_training_compares_with_it_only_among_moving_obstacles(task_name, dynamic_fraction, kinds):
    config = RunConfig.resolve({"task": task_name, "dynamic_fraction": dynamic_fraction})
    names = [policy.name for policy, _ in config.practice.list_comparisons(None, config.task)]
    assert names == [f"{task_name}-{kind}" for kind in kinds]


@pytest.mark.long
def test_onnx_export_matches_the_runner():
    from tests.export.test_onnx import MODEL_PATH, assert_model_matches_runner, export_onnx

    policy = jink.load_policy("navigate-vo")
    rng = np.random.default_rng(0)
    observations = [
        observe_scene(PRESETS["jackal"], (0, 0), (0, 0), [(3 - 2j + 0.1j * step, 0.4)], rng)
        for step in range(20)
    ]
    export_onnx(policy, MODEL_PATH)
    assert_model_matches_runner(policy, np.float32(observations))
