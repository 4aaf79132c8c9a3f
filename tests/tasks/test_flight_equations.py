"""The quadrotor's equations are independent of Numba: JAX traces them, and gets the simulator's results."""

import subprocess
import sys

import jax
import numpy as np
import pytest

from jink.geometry.rotations import Vector3
from jink.tasks.flight_env import compute_timing
from jink.tasks.flip import rewards
from jink.tasks.flip.task import Flip
from jink.vehicles.quadrotor.aerodynamics import Aerodynamics
from jink.vehicles.quadrotor.dynamics import step_rk4, update_peak_rate
from jink.vehicles.quadrotor.parameters import compute_dynamics_coefficients, make_vehicle_parameters
from jink.vehicles.quadrotor.rotors import Rotors, convert_action_to_speed
from tests.quadrotor_helpers import (
    STATE_AT_REST,
    create_single_vehicle_env,
    get_state_fields,
    make_rigid_body_state,
)

# A control period is one substep, which keeps the traced program small.
SETTINGS = {"air": (1, 1), "dt_s": 0.02, "physics_dt_s": 0.02}
VEHICLE = make_vehicle_parameters(Flip().vehicle)
EQUATION_MODULES = (
    "jink.vehicles.quadrotor.dynamics",
    "jink.vehicles.quadrotor.randomization",
    "jink.sensors.imu",
    "jink.tasks.flip.rewards",
    "jink.tasks.flip.task",
    "jink.tasks.fly.rewards",
    "jink.tasks.fly.task",
)


def step_dynamics(state, speeds_rad_s, actions):
    """Return the state, rotor speeds and commands after one control period of the nominal vehicle."""
    substep_s = compute_timing(Flip.parse(SETTINGS)).substep_s
    coefficients = compute_dynamics_coefficients(VEHICLE, substep_s)
    aerodynamics = Aerodynamics(VEHICLE.aerodynamics, wind_m_s=Vector3(0.0, 0.0, 0.0))
    commands_rad_s = Rotors(*convert_action_to_speed(actions.T, VEHICLE.max_speed_rad_s))
    state = state._replace(rotation_rad=Vector3(0.0, 0.0, 0.0))
    return *step_rk4(
        coefficients, aerodynamics, state, speeds_rad_s, commands_rad_s, substep_s
    ), commands_rad_s


def test_equations_and_settings_import_neither_numba_nor_jax():
    program = f"import sys, {', '.join(EQUATION_MODULES)}; print({{'numba', 'jax'}} & set(sys.modules))"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout.strip() == "set()"


def test_jitted_dynamics_and_reward_match_compiled_simulator():
    task = Flip.parse(SETTINGS | {"axis": "pitch", "reverse": True, "midway": 0.8})
    goal = rewards.make_flip_goal(task)

    @jax.jit
    def step_flip(state, speeds_rad_s, previous_commands_rad_s, previous_statistics, actions):
        state, speeds_rad_s, commands_rad_s = step_dynamics(state, speeds_rad_s, actions)
        peak_rate_rad_s = update_peak_rate(0.0, state.body_rates_rad_s)
        statistics = rewards.update_statistics(goal, previous_statistics, state, peak_rate_rad_s)
        smoothness = rewards.compute_smoothness_multiplier(
            previous_commands_rad_s, commands_rad_s, VEHICLE.max_speed_rad_s
        )
        terms = rewards.compute_reward_terms(
            goal, previous_statistics.remaining_angle_rad, statistics, state, peak_rate_rad_s, smoothness
        )
        return state, speeds_rad_s, commands_rad_s, statistics, sum(terms)

    env = task.make_train_env(64)
    env.reset(seed=0)
    initial_fields = get_state_fields(env)
    state = make_rigid_body_state(
        np.zeros((64, 3), np.float32), **{name: initial_fields[name] for name in STATE_AT_REST}
    )
    speeds_rad_s = Rotors(*initial_fields["rotor_speeds_rad_s"].T)
    commands_rad_s = speeds_rad_s
    statistics = rewards.initialize_statistics(
        state.position_m, task.direction * initial_fields["remaining_angle_rad"]
    )
    statistics = jax.tree.map(lambda value: np.full(64, value, np.float32), statistics)
    for actions in np.random.default_rng(0).uniform(0, 1.1, (4, 64, 4)).astype(np.float32):
        state, speeds_rad_s, commands_rad_s, statistics, reward = step_flip(
            state, speeds_rad_s, commands_rad_s, statistics, actions
        )
        _, expected_reward, terminated, _, _ = env.step(actions)
        assert not terminated.any()
        actual = np.column_stack([*jax.tree.leaves(state._replace(rotation_rad=None)), *speeds_rad_s])
        np.testing.assert_allclose(actual, env.get_true_state()[:, : actual.shape[1]], rtol=1e-5, atol=1e-4)
        np.testing.assert_allclose(reward, expected_reward, atol=1e-6)
    # Both the rotation phase and the hover phase of the reward were compared.
    assert 0 < np.mean(np.abs(statistics.remaining_angle_rad) < 1) < 1


def test_action_gradient_at_hover_matches_finite_differences_of_simulator():
    action = np.array([0.3, 0.5, 0.6, 0.4], np.float32)
    speeds_rad_s = Rotors(*get_state_fields(create_single_vehicle_env(**SETTINGS))["rotor_speeds_rad_s"][0])

    def compute_objective(velocity_m_s, body_rates_rad_s):
        return sum(velocity_m_s) + sum(body_rates_rad_s)

    def evaluate_equations(action, initial_velocity_m_s):
        initial_state = make_rigid_body_state()._replace(velocity_m_s=initial_velocity_m_s)
        state, _, _ = step_dynamics(initial_state, speeds_rad_s, action)
        return compute_objective(state.velocity_m_s, state.body_rates_rad_s)

    def evaluate_simulator(action):
        env = create_single_vehicle_env(**SETTINGS)
        env.step([action])
        state = get_state_fields(env)
        return compute_objective(state["velocity_m_s"][0], state["body_rates_rad_s"][0])

    gradients = jax.grad(evaluate_equations, argnums=(0, 1))(action, Vector3(0.0, 0.0, 0.0))
    action_gradient, velocity_gradient = gradients
    expected = [
        (evaluate_simulator(action + offset) - evaluate_simulator(action - offset)) / 0.02
        for offset in 0.01 * np.eye(4)
    ]
    assert np.asarray(action_gradient) == pytest.approx(expected, rel=2e-3)
    assert np.isfinite(velocity_gradient).all()  # despite the norm of a zero airspeed in the body drag
