"""The motion, footprint and LIDAR of real cars, against independent references."""

from typing import NamedTuple

import numba
import numpy as np
import pytest
import shapely
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from jink.tasks import make_task
from jink.tasks.cars.config import STATE_SPEC
from jink.tasks.task import Split
from jink.vehicles.car.batch import CAR_STATE_SPEC, create_car_batch, step_car
from jink.vehicles.car.config import PRESETS
from jink.vehicles.car.integrator import integrate_twist
from jink.vehicles.car.models.model import Twist
from tests.factories import create_real_car_env


class SideSlipModel(NamedTuple):
    """A stateful model, whose lateral speed increases at a constant rate."""

    lateral_acceleration_m_s2: float

    def compute_twist(self, previous_twist, speed_m_s, turn, dt_s):
        return Twist(speed_m_s, previous_twist.left_m_s + self.lateral_acceleration_m_s2 * dt_s, turn)


def simulate_actions(env, actions):
    """Apply `actions` to one environment, and return each field of its state after every step."""
    states = []
    for action in actions:
        env.step(np.array([action]))
        states.append(env.get_true_state()[0])
    return STATE_SPEC.unpack(np.array(states))


def compute_polygon_clearance(outline_m, state, world):
    """Return the distance from a car's outline to the nearest obstacle, computed by Shapely."""
    cos, sin = STATE_SPEC.get_field(state, "heading")
    body = shapely.Polygon(outline_m @ [[cos, sin], [-sin, cos]] + STATE_SPEC.get_field(state, "position_m"))
    to_circles_m = shapely.distance(body, shapely.points(world.circles[:, :2])) - world.circles[:, 2]
    return min([*to_circles_m, body.distance(shapely.multilinestrings(world.segments.reshape(-1, 2, 2)))])


@pytest.mark.parametrize("name", ["f1tenth", "turtlebot3", "jackal"])
def test_motion_agrees_with_ode_solver(name):
    car = PRESETS[name]
    settings = car.to_dict()
    rng = np.random.default_rng(0)
    actions = rng.uniform((0, -1), 1, (6, 2)).repeat(5, axis=0) * (car.speed_m_s, car.turn_limit)
    turn_rate_limit = settings["yaw_acceleration_rad_s2" if car.can_turn_in_place else "steering_rate_rad_s"]
    rate_limits = np.array([car.acceleration_m_s2, turn_rate_limit])

    def compute_derivatives(time_s, state):
        *_, heading_rad, speed_m_s, turn = state
        step = min(int((time_s - car.latency_s) / car.dt_s), len(actions) - 1)
        command = actions[step] if time_s >= car.latency_s else np.zeros(2)
        yaw_rate_rad_s = turn
        if not car.can_turn_in_place:
            limit_rad_s = settings["lateral_m_s2"] / max(abs(speed_m_s), 1e-9)
            kinematic_rad_s = speed_m_s * np.tan(turn) / settings["wheelbase_m"]
            yaw_rate_rad_s = np.clip(kinematic_rad_s, -limit_rad_s, limit_rad_s)
        actuator_rates = np.clip((command - (speed_m_s, turn)) / car.lag_s, -rate_limits, rate_limits)
        return (
            speed_m_s * np.cos(heading_rad),
            speed_m_s * np.sin(heading_rad),
            yaw_rate_rad_s,
            *actuator_rates,
        )

    times_s = car.dt_s * np.arange(1, len(actions) + 1)
    solution = solve_ivp(
        compute_derivatives, (0, times_s[-1]), [100, 100, 0, 0, 0], t_eval=times_s, max_step=0.002
    )
    x_m, y_m, heading_rad, speed_m_s, turn = solution.y
    expected = {
        "position_m": np.column_stack([x_m, y_m]),
        "heading": np.column_stack([np.cos(heading_rad), np.sin(heading_rad)]),
        "speed_m_s": speed_m_s,
        "turn": turn,
    }
    env, _ = create_real_car_env((100, 100, 0), vehicle=name)
    states = simulate_actions(env, actions)
    for field, values in expected.items():
        np.testing.assert_allclose(states[field], values, atol=0.01, err_msg=field)


def test_integrator_agrees_with_matrix_exponential():
    rng = np.random.default_rng(0)
    for forward_m_s, left_m_s, yaw_rate_rad_s, heading_rad in rng.uniform(-np.pi, np.pi, (50, 4)):
        cos = np.cos(heading_rad)
        sin = np.sin(heading_rad)
        generator = np.array([[0, -yaw_rate_rad_s, forward_m_s], [yaw_rate_rad_s, 0, left_m_s], [0, 0, 0]])
        expected = np.array([[cos, -sin, 0], [sin, cos, 0]]) @ expm(0.1 * generator)
        result = integrate_twist(cos, sin, Twist(forward_m_s, left_m_s, yaw_rate_rad_s), 0.1)
        np.testing.assert_allclose(result, [*expected[:, 2], *expected[:, 0]], atol=1e-7)


def test_custom_model_state_persists_between_steps():
    @numba.njit
    def step_for_one_second(cars):
        for _ in range(10):
            step_car(cars, 0.0, 0.0, 0)

    cars = create_car_batch(PRESETS["jackal"], 1, 0.0)._replace(model=SideSlipModel(2.0))
    CAR_STATE_SPEC.get_field(cars.states, "heading")[:] = (1, 0)
    step_for_one_second(cars)
    assert CAR_STATE_SPEC.get_field(cars.states[0], "position_m") == pytest.approx([0, 1])


@pytest.mark.parametrize(("speed_m_s", "expected_radius_m"), [(1, 0.3302 / np.tan(0.4189)), (4, 4**2 / 8)])
def test_ackermann_turn_is_limited_by_steering_and_lateral_acceleration(speed_m_s, expected_radius_m):
    env, _ = create_real_car_env((100, 100, 0))
    positions_m = simulate_actions(env, [(speed_m_s, 9)] * 200)["position_m"][80:]
    assert np.ptp(positions_m, axis=0) / 2 == pytest.approx([expected_radius_m] * 2, rel=0.01)


@pytest.mark.parametrize("name", PRESETS)
@pytest.mark.parametrize("world", ["clutter", "rooms"])
def test_collision_is_reported_when_outline_touches_obstacle(name, world):
    env_count = 12
    task = make_task("roam", {"vehicle": name, "world": world, "beams": 2})
    env = task.make_eval_env(Split.TEST, 0, range(env_count))
    env.reset()
    limits = (task.vehicle.speed_m_s, task.vehicle.turn_limit)
    actions = np.random.default_rng(0).uniform((-0.3, -0.03), (0.8, 0.03), (env_count, 2)) * limits
    is_running = np.ones(env_count, bool)
    for _ in range(150):
        _, _, collided, _, _ = env.step(actions)
        states = env.get_true_state()
        for index in np.flatnonzero(is_running):
            clearance_m = compute_polygon_clearance(
                task.geometry.outline_m, states[index], env.get_world(index)
            )
            # A collision during a substep may have ended by the end of the step.
            assert clearance_m < 0.03 if collided[index] else clearance_m > -1e-5
        is_running &= ~collided
    assert np.count_nonzero(~is_running) >= 2


def test_fast_car_does_not_tunnel_through_thin_wall():
    world = {"size_m": [200, 10], "wall": [{"points_m": [(150, 0), (150, 10)]}]}
    env, _ = create_real_car_env((5, 5, 0), world, speed_m_s=40, acceleration_m_s2=100)
    states = simulate_actions(env, [(40, 0)] * 90)
    collision_x_m, _ = states["position_m"][states["collided"].argmax()]
    assert 149 < collision_x_m < 152


def test_ranges_are_measured_from_lidar_position():
    env, observation = create_real_car_env((190, 100, 0), beams=3, fov_deg=180, laser_m=(0.3, 0.1))
    ranges_m = env.task.observation_spec.get_field(observation, "ranges_m")
    assert ranges_m == pytest.approx([30, 9.7, 30], abs=1e-4)


def test_range_noise_and_dropout_match_settings():
    world = {"size_m": 10}
    _, exact_observation = create_real_car_env((5, 5, 0), world, vehicle="jackal")
    env, _ = create_real_car_env((5, 5, 0), world, vehicle="jackal", noise_m=0.01, dropout=0.01)
    observations = np.array([env.step(np.zeros((1, 2)))[0] for _ in range(200)])
    errors_m = env.task.observation_spec.get_field(observations - exact_observation, "ranges_m")
    assert np.isnan(errors_m).mean() == pytest.approx(0.01, rel=0.15)
    assert np.nanstd(errors_m) == pytest.approx(0.01, rel=0.03)
