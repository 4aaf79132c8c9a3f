"""The single-track car, against the published equations and against closed forms."""

import math
from collections import deque
from pathlib import Path

import numpy as np
import pytest

import jink
from jink.tasks.components import CarDynamics
from jink.vehicles.car.config import find_car
from tests.factories import create_real_car_env

# The benchmark's parameters, in the notation of CommonRoad's vehicle models.
MU = 1.0489
C_F = 4.718
C_R = 5.4562
L_F = 0.15875
L_R = 0.17145
H = 0.074
M = 3.74
I_Z = 0.04712
G = 9.81
L = L_F + L_R


def compute_published_derivatives(state, steering_rate, a):
    """Return the derivatives of (x, y, δ, v, ψ, r, β) in the expanded form that CommonRoad publishes."""
    _, _, delta, v, psi, r, beta = state
    if v < 0.5:
        yaw_acceleration = a * math.tan(delta) / L + v * steering_rate / (L * math.cos(delta) ** 2)
        return (
            v * math.cos(psi),
            v * math.sin(psi),
            steering_rate,
            a,
            v * math.tan(delta) / L,
            yaw_acceleration,
            0,
        )
    front = C_F * (G * L_R - a * H)
    rear = C_R * (G * L_F + a * H)
    yaw_terms = (
        L_F * front * delta + (L_R * rear - L_F * front) * beta - (L_F**2 * front + L_R**2 * rear) * r / v
    )
    slip_terms = front * delta - (rear + front) * beta + (rear * L_R - front * L_F) * r / v
    return (
        v * math.cos(psi + beta),
        v * math.sin(psi + beta),
        steering_rate,
        a,
        r,
        MU * M / (I_Z * L) * yaw_terms,
        MU / (v * L) * slip_terms - r,
    )


def simulate_benchmark(actions, initial_speed_m_s):
    """Return the state after each action, under the benchmark's actuators and Euler steps."""
    state = np.array([0, 0, 0, initial_speed_m_s, 0, 0, 0], float)
    delayed_steering = deque([0.0, 0.0])
    states = []
    for target_speed, target_steering in actions:
        for _ in range(4):
            delayed_steering.append(target_steering)
            steering_error = delayed_steering.popleft() - state[2]
            steering_rate = math.copysign(3.2, steering_error) if abs(steering_error) > 1e-4 else 0.0
            speed = state[3]
            gain = (4.755 if target_speed > speed else 19.02) / (1 if speed > 0 else 5)
            a = min(max(gain * (target_speed - speed), -9.51), 9.51 * 7.319 / max(speed, 7.319))
            state = state + 0.01 * np.array(compute_published_derivatives(state, steering_rate, a))
        states.append(state)
    return np.array(states).T


def simulate_car(actions, initial_speed_m_s=0.0, **settings):
    """Return each row of the car's state after each action, by name."""
    car = CarDynamics("f1tenth-race", **settings)
    state = car.create_state((0, 0))
    state[car.state_names.index("speed_m_s")] = initial_speed_m_s
    states = []
    for action in actions:
        state = car.step(state, np.reshape(action, (2, 1)))
        states.append(state[:, 0])
    return dict(zip(car.state_names, np.transpose(states), strict=True))


@pytest.mark.parametrize(("initial_speed_m_s", "tolerance"), [(3.0, 1e-5), (0.0, 2e-3)])
@pytest.mark.parametrize("seed", range(3))
def test_trajectory_agrees_with_published_equations(seed, initial_speed_m_s, tolerance):
    rng = np.random.default_rng(seed)
    speeds_m_s = np.concatenate([np.full(30, 8.0), rng.uniform(2, 5, 10).repeat(7)])
    steering_rad = rng.uniform(-1, 1, 50).repeat(2) * np.repeat([0.05, 0.02, 0.4], [30, 20, 50])
    actions = np.column_stack([speeds_m_s, steering_rad])
    x, y, delta, v, psi, r, beta = simulate_benchmark(actions, initial_speed_m_s)
    expected = {
        "x_m": x,
        "y_m": y,
        "heading_cos": np.cos(psi),
        "heading_sin": np.sin(psi),
        "turn": delta,
        "speed_m_s": v,
        "slip_angle_rad": beta,
    }
    states = simulate_car(actions, initial_speed_m_s)
    assert v.max() > 7.319
    for name, values in expected.items():
        np.testing.assert_allclose(states[name], values, atol=10 * tolerance, err_msg=name)
    np.testing.assert_allclose(states["yaw_rate_rad_s"], r, atol=20 * tolerance)


@pytest.mark.parametrize("tires", ["linear", "saturating"])
@pytest.mark.parametrize(("speed_m_s", "steering_rad"), [(1.5, 0.3), (4, -0.15), (8, 0.06)])
def test_steady_cornering_agrees_with_closed_form(speed_m_s, steering_rad, tires):
    understeer_gradient = (1 / C_F - 1 / C_R) / (MU * G)
    curvature_per_m = steering_rad / (L + understeer_gradient * speed_m_s**2)
    slip_angle_rad = curvature_per_m * (L_R - speed_m_s**2 / (MU * C_R * G))
    states = simulate_car([(speed_m_s, steering_rad)] * 100, speed_m_s, servo="proportional", tires=tires)
    assert states["yaw_rate_rad_s"][-1] == pytest.approx(speed_m_s * curvature_per_m, rel=1e-6)
    assert states["slip_angle_rad"][-1] == pytest.approx(slip_angle_rad, rel=1e-6)


def compute_path_accelerations(states):
    """Return the longitudinal and the lateral acceleration of each step, from the velocity alone."""
    course_rad = (
        np.unwrap(np.arctan2(states["heading_sin"], states["heading_cos"])) + states["slip_angle_rad"]
    )
    speeds_m_s = states["speed_m_s"]
    return np.diff(speeds_m_s) / 0.04, (speeds_m_s[1:] + speeds_m_s[:-1]) / 2 * np.diff(course_rad) / 0.04


@pytest.mark.parametrize("friction", [0.6, MU])
def test_saturating_tires_stay_within_the_friction_circle(friction):
    actions = [(8, 0.0)] * 10 + [(6, 0.4)] * 8
    peaks_m_s2 = {
        tires: np.hypot(
            *compute_path_accelerations(simulate_car(actions, 3, tires=tires, friction=friction))
        ).max()
        for tires in ("linear", "saturating")
    }
    assert peaks_m_s2["saturating"] == pytest.approx(friction * G, rel=0.03)
    assert peaks_m_s2["linear"] > 1.5 * friction * G


def test_drive_priority_keeps_the_braking_force_in_a_turn():
    actions = [(6, 0.3)] * 4 + [(1, 0.3)] * 4
    scaled_m_s2, prioritized_m_s2 = (
        compute_path_accelerations(simulate_car(actions, 6, tires="saturating", drive_priority=priority))[0][
            -1
        ]
        for priority in (0, 1)
    )
    assert prioritized_m_s2 == pytest.approx(-9.51)
    assert -8 < scaled_m_s2 < 0


def test_only_the_bang_bang_servo_oscillates():
    actions = [(2, 0.1)] * 30
    settings = {"dt_s": 0.01, "latency_s": 0.0}
    assert set(simulate_car(actions, **settings)["turn"][-10:].round(6)) == {0.096, 0.128}
    assert set(simulate_car(actions, servo="proportional", **settings)["turn"][-10:].round(6)) == {0.1}


def test_steering_stop_and_speed_latency_apply():
    states = simulate_car([(2, 0.4)] * 10, servo="proportional", steering_stop_rad=0.26, speed_latency_s=0.08)
    assert states["turn"][-1] == pytest.approx(0.26)
    assert np.flatnonzero(states["speed_m_s"])[0] == 2


@pytest.mark.parametrize("speed_m_s", [-1, 0.3, 0.52, 0.6, 0.7])
@pytest.mark.parametrize("inertia_kg_m2", [0.04712, 0.015])
def test_slow_and_reverse_turns_are_stable(speed_m_s, inertia_kg_m2):
    settings = {"servo": "proportional", "reverse_m_s": 1, "inertia_kg_m2": inertia_kg_m2}
    yaw_rates_rad_s = simulate_car([(speed_m_s, 0.2)] * 80, **settings)["yaw_rate_rad_s"]
    assert yaw_rates_rad_s[-10:] == pytest.approx(speed_m_s * 0.2 / L, rel=0.03)


def test_toml_file_defines_a_car_with_saturating_tires_and_a_proportional_servo():
    car = CarDynamics(Path(__file__).parents[2] / "examples/race_car.toml", latency_s=0, speed_latency_s=0)
    state = car.create_state((0, 0))
    for _ in range(200):
        state = car.step(state, [[3], [0.1]])
    understeer_gradient = (1 / C_F - 1 / C_R) / (0.8 * G)
    assert car.vehicle.dynamics.tires == "saturating"
    assert car.unpack_state(state)["yaw_rate_rad_s"] == pytest.approx(0.3 / (0.32 + 9 * understeer_gradient))


def test_roam_simulates_the_same_motion():
    actions = [(4, 0.1)] * 25
    env, _ = create_real_car_env((100, 100, 0), vehicle="f1tenth-race")
    for action in actions:
        env.step(np.array([action]))
    states = simulate_car(actions)
    assert env.get_true_state()[0, :2] - 100 == pytest.approx(
        [states["x_m"][-1], states["y_m"][-1]], abs=1e-5
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"mass_kg": None}, "a single-track car needs mass_kg"),
        ({"front_axle_m": 0.4}, "front_axle_m=0.4 must be less than wheelbase_m=0.3302"),
        ({"inertia_kg_m2": 0.001}, "inertia_kg_m2=0.001 .* too stiff"),
        ({"tires": "saturated"}, "did you mean 'saturating'"),
        ({"kind": "dubins"}, "a dubins car has no mass_kg"),
    ],
)
def test_invalid_settings_are_rejected(overrides, message):
    with pytest.raises(jink.JinkError, match=message):
        find_car("f1tenth-race", overrides)
