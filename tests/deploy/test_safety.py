"""The safety filter in the robot's controller. `tests/policies/safety` tests its parts."""

import numpy as np
import pytest

from jink.deploy.sim_server import make_sensor_messages
from jink.deploy.states import State
from jink.policies.safety.batch import BatchSafetyFilter
from jink.policies.safety.settings import SafetySettings
from jink.vehicles.car.config import PRESETS
from tests.deploy.scenes import make_controller, make_scan, step_controller
from tests.factories import create_real_car_env

VEHICLES = ("f1tenth", "turtlebot3", "jackal")
ROOM = {"size_m": 12, "circle": [{"at_m": (9, 6.05), "radius_m": 0.03}]}


@pytest.mark.parametrize("vehicle", VEHICLES)
@pytest.mark.parametrize(("curvature", "has_odometry"), [(0, True), (0, False), (0.03, True), (-0.06, False)])
def test_car_at_full_speed_stops_within_15_cm_of_an_obstacle(vehicle, curvature, has_odometry):
    car = PRESETS[vehicle]
    env, observation = create_real_car_env((3, 6, 0), ROOM, vehicle=vehicle, episode_s=200)
    safety_filter = BatchSafetyFilter(car, SafetySettings(), 1)
    requested_actions = np.array([car.track_curvature(car.speed_m_s, curvature)])
    for step in range(round(16 / car.speed_m_s / car.dt_s) + 40):
        safety_filter.add_scans(observation[None], env.get_true_state()[:, :4].copy().view(complex))
        actions = safety_filter.filter_actions(requested_actions, has_odometry * observation[None, -2:])
        (observation,), _, crashed, *_ = env.step(actions)
        assert not crashed[0]
        if step > 5 and observation[-2] < 0.02:
            break
    assert abs(observation[-2]) < 0.02
    assert np.min(observation[:-2] - car.compute_footprint_ranges(car.bearings_rad)) < 0.15


def run_scripted_policy(
    vehicle, world, start, get_action, duration_s, corrupt_scan=None, corrupt_action=None
):
    """Drive a simulated car with `get_action(time_s)` as its policy, and return the car's positions."""
    env, observation = create_real_car_env(start, world, vehicle=vehicle, episode_s=200, noise_m=0.005)
    car = env.task.vehicle
    first_scan = make_sensor_messages(env.task, observation, env.get_true_state()[0], 1)[-1]
    controller = make_controller(f"navigate-{vehicle}", car.dt_s, first_scan, is_armed=True)
    controller.messages.goal = None
    controller.fallback_goal_m = 5
    controller._runner.amend = lambda _: None
    positions_m = []
    for time_s in np.arange(0, duration_s, car.dt_s):
        controller._runner.act = lambda _, time_s=time_s: np.array([get_action(time_s)])
        odometry, scan = make_sensor_messages(
            env.task, observation, env.get_true_state()[0], round(1e9 * (1 + time_s))
        )
        step_controller(controller, corrupt_scan(scan) if corrupt_scan else scan, odometry)
        assert controller.state in (State.DRIVING, State.BRAKING, State.UNOBSERVED_SPACE, State.BLOCKED)
        action = corrupt_action(controller.action) if corrupt_action else controller.action
        (observation,), _, crashed, *_ = env.step(np.array([action]))
        assert not crashed[0]
        positions_m.append(complex(*env.get_true_state()[0, :2]))
    return np.array(positions_m)


def make_square_world(*circles):
    return {
        "size_m": 12,
        "circle": [{"at_m": (x_m, y_m), "radius_m": radius_m} for x_m, y_m, radius_m in circles],
    }


@pytest.mark.parametrize(
    ("vehicle", "action", "obstacle_x_m"),
    [
        ("f1tenth", (-1, 0), 5.8),
        ("f1tenth", (-1, 0.3), 5.8),
        ("jackal", (-1, 0), 5.6),
        ("jackal", (0, 2), 5.6),
    ],
)
def test_car_avoids_an_unobserved_rear_obstacle(vehicle, action, obstacle_x_m):
    positions_m = run_scripted_policy(
        vehicle, make_square_world((obstacle_x_m, 6, 0.05)), (6, 6, 0), lambda _: action, 8
    )
    assert abs(positions_m - positions_m[0]).max() > 0.05  # driving forwards creates free space


@pytest.mark.parametrize("vehicle", ["f1tenth", "jackal"])
@pytest.mark.parametrize("reverse_turn", [0, 0.3])
def test_car_reverses_out_of_a_dead_end_along_its_recorded_path(vehicle, reverse_turn):
    circles = [(x_m, y_m, 0.1) for x_m in (7, 7.2, 7.4, 7.6) for y_m in (5.55, 6.45)]
    world = make_square_world(*circles, (7.9, 6, 0.3))
    positions_m = run_scripted_policy(
        vehicle,
        world,
        (5.5, 6, 0),
        lambda time_s: (1.0 * (time_s < 2.4), 0) if time_s < 10 else (-1, reverse_turn),
        14,
    )
    assert positions_m.real.max() > 7
    assert positions_m.real[-1] < positions_m.real.max() - 0.7


@pytest.mark.parametrize("vehicle", VEHICLES)
@pytest.mark.parametrize("blind_range_m", [0, np.inf, -np.inf])
def test_a_car_stops_for_an_obstacle_inside_an_undeclared_blind_zone(vehicle, blind_range_m):
    def corrupt_scan(scan):
        return scan._replace(ranges_m=np.where(scan.ranges_m < 0.45, blind_range_m, scan.ranges_m))

    world = make_square_world((10.5, 6, 0.1))
    positions_m = run_scripted_policy(vehicle, world, (9.3, 6, 0), lambda _: (1, 0), 10, corrupt_scan)
    assert positions_m.real.max() > 9.6


@pytest.mark.parametrize("wall_distance_m", [0.9, 1.1, 1.3, 1.5])
def test_understeering_car_stops_before_a_wall(wall_distance_m):
    start = (12 - wall_distance_m, 6, 0)
    positions_m = run_scripted_policy(
        "f1tenth",
        make_square_world(),
        start,
        lambda _: (1, 0.4189),
        4,
        corrupt_action=lambda action: (action[0], 0.26),
    )
    assert abs(positions_m[-1] - positions_m[0]) > 0.2


@pytest.mark.parametrize("bearing_rad", [-0.8, 0, 0.8])
def test_a_car_does_not_approach_a_near_obstacle_whose_returns_vanished(bearing_rad):
    obstacle_m = 6 + 6j + 0.25 * np.exp(1j * bearing_rad)

    def corrupt_scan(scan):
        is_dead = (scan.ranges_m < 0.5) & (scan.stamp_ns > 1.5e9)
        return scan._replace(ranges_m=np.where(is_dead, np.inf, scan.ranges_m))

    world = make_square_world((obstacle_m.real, obstacle_m.imag, 0.06), (4.5, 6, 0.5))
    positions_m = run_scripted_policy(
        "turtlebot3", world, (6, 6, 0), lambda time_s: (0.2 * (time_s > 1), 0), 6, corrupt_scan
    )
    assert abs(positions_m - obstacle_m).min() >= 0.25 - 1e-4


def test_persistent_blocking_sets_the_blocked_state():
    controller = make_controller(is_armed=True)
    controller._runner.amend = lambda _: None
    controller._runner.act = lambda _: np.array([(0.2, 0)])
    states = []
    for step in range(35):  # the robot does not follow the recovery's commands either
        step_controller(controller, make_scan([(0.16, 0.05), (-2, 0.5)], time_s=1 + 0.2 * step))
        states.append(controller.state)
    assert (states[0], states[-5]) == (State.BRAKING, State.BLOCKED)
