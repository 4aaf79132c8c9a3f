"""The public vehicles and ray caster, against the built-in tasks and closed forms."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jink
from jink.tasks import make_task
from jink.tasks.components import CarDynamics, QuadrotorDynamics, RayCaster

ROBOT_COUNT = 19
WORLD = {"size_m": [20, 10], "circle": [{"at_m": [15, 5], "radius_m": 1}]}


def test_quadrotor_follows_the_hover_task():
    env = make_task("hover", {"air": (1, 1), "vehicle": "hummingbird"}).make_train_env(ROBOT_COUNT)
    env.reset(seed=0)
    quadrotor = QuadrotorDynamics("hummingbird")
    row_count = len(quadrotor.state_names)
    state = env.get_true_state().T[:row_count]
    for actions in np.random.default_rng(0).normal(quadrotor.hover_action, 0.05, (15, 4, ROBOT_COUNT)):
        state = quadrotor.step(state, actions)
        env.step(actions.T)
    np.testing.assert_allclose(state, env.get_true_state().T[:row_count], atol=1e-3, rtol=1e-4)


def test_quadrotor_hovers_at_its_hover_action_and_yaw():
    quadrotor = QuadrotorDynamics()
    state = quadrotor.create_state((np.arange(3), 0, 2), yaw_rad=math.pi / 2)
    np.testing.assert_allclose(quadrotor.step(state, [quadrotor.hover_action] * 4), state, atol=1e-3)
    body_vectors = quadrotor.rotate_to_body(state, (0, 1, 0), state[:3])
    np.testing.assert_allclose(body_vectors[:, 2], [1, 0, 0, 0, -2, 2], atol=1e-9)


@pytest.mark.parametrize("settings", [{"vehicle": "f1tenth", "latency_s": 0.08}, {"vehicle": "turtlebot3"}])
def test_car_follows_the_roam_task(settings):
    task = make_task("roam", settings | {"world": "empty", "pool": 1, "scatter": 0})
    env = task.make_train_env(ROBOT_COUNT)
    env.reset(seed=0)
    car = CarDynamics(**settings)
    x_m, y_m, cos, sin = env.get_true_state().T[:4]
    state = car.create_state((x_m, y_m), np.arctan2(sin, cos))
    for actions in np.random.default_rng(0).uniform(-0.3, 0.6, (10, 2, ROBOT_COUNT)).astype(np.float32):
        state = car.step(state, actions)
        env.step(actions.T)
    expected_fields = task.state_spec.unpack(env.get_true_state())
    fields = car.unpack_state(state)
    for name in ("position_m", "heading", "speed_m_s", "yaw_rate_rad_s", "turn"):
        np.testing.assert_allclose(fields[name].T, expected_fields[name], atol=1e-9)


@pytest.mark.parametrize("beams", [3, 101])
def test_ranges_and_clearances_match_closed_forms(beams):
    caster = RayCaster(WORLD, beams=beams, range_m=8)
    position_m = np.array([[10.0, 3.0], [5.0, 2.0]])
    ranges_m = caster.cast_scan(position_m, heading=(1, 0))
    np.testing.assert_allclose(ranges_m[[0, beams // 2, -1]], [[5, 2], [4, 8], [5, 8]], atol=1e-4)
    np.testing.assert_allclose(caster.compute_clearance(position_m), [4, 2], atol=1e-4)
    facing_y = (math.sqrt(0.5), 0, 0, math.sqrt(0.5))
    ranges_m = caster.cast_beams((*position_m, 1), facing_y, [(-90, 0), (0, -30), (180, 60)])
    np.testing.assert_allclose(ranges_m, [[4, 8], [2, 2], [8, 4]], atol=1e-4)


def test_starts_have_their_clearance_in_their_own_world():
    caster = RayCaster("classic", start_clearance_m=2, world_count=3)
    rng = np.random.default_rng(0)
    position_m, _, world_indices = caster.sample_start(lambda low, high: rng.uniform(low, high, 200))
    assert set(world_indices) == {0, 1, 2}
    assert caster.compute_clearance(position_m, world_indices).min() > 2 - 1e-4
    assert caster.compute_clearance(position_m, (world_indices + 1) % 3).min() < 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: QuadrotorDynamics().step(np.zeros((5, 17)), np.zeros((4, 5))), r"state .* \(17, robots\)"),
        (lambda: QuadrotorDynamics().step(np.zeros((17, 5)), np.zeros((4, 6))), r"actions .* \(4, 5\)"),
        (lambda: QuadrotorDynamics(dt_s=1), "dt_s"),
        (lambda: CarDynamics(wheelbase=1), "wheelbase_m"),
        (lambda: RayCaster(WORLD).cast_scan((1, 1), (1, 0), world_index=1), "from 0 to 0, not 1"),
        (lambda: RayCaster(WORLD).cast_scan((1, math.nan), (1, 0)), "position_m must be finite"),
        (lambda: RayCaster(WORLD).cast_scan((1, 1), (0, 0)), "heading must be finite and nonzero"),
        (lambda: RayCaster(WORLD).cast_beams((1, 1, 1), (1, 0, 0, 0), [0, 30]), "beams_deg"),
    ],
)
def test_invalid_argument_is_named(call, message):
    with pytest.raises(jink.JinkError, match=message):
        call()


def test_custom_task_is_known_to_a_command_only_with_import(run_command):
    def list_settings(*options):
        command = [sys.executable, "-m", "jink", "list", "gates", *options]
        return subprocess.run(command, capture_output=True, text=True)

    example_path = Path(__file__).parents[2] / "examples/gate_racing.py"
    Path("racing.py").write_bytes(example_path.read_bytes())
    assert "--import MODULE" in list_settings().stderr
    assert "--gate-radius-m" in list_settings("--import", "racing").stdout
    assert "requires a module name" in run_command("list", "--import")[2]
