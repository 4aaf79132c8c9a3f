import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import jink
from jink.sensors.observation_specs import STATE_FEEDBACK_SPEC
from tests import mujoco_reference as nominal
from tests.mujoco_hardware import MujocoBatch, sample_initial_states, sample_vehicles

POLICY = jink.load_policy("flip-hardware")


def compute_true_trim(vehicles):
    """Solve the static balance for each motor's squared command, as a fraction of the maximum."""
    trims = []
    for index, center_of_mass_m in enumerate(vehicles["center_of_mass_m"]):
        x_m, y_m, _ = (nominal.HUBS_M - center_of_mass_m).T
        weight_n = vehicles["mass_kg"][index] * nominal.GRAVITY_M_S2
        thrusts_n = np.linalg.solve([np.ones(4), x_m, y_m, nominal.YAW_SIGNS], [weight_n, 0, 0, 0])
        max_thrust_n = nominal.THRUST_COEFFICIENT * nominal.MAX_SPEED_RAD_S**2 * vehicles["sag"][index]
        trims.append(thrusts_n / max_thrust_n / vehicles["gains"][index])
    return np.array(trims)


def test_trim_converges_to_the_static_balance_within_a_second():
    rng = np.random.default_rng(0)
    vehicles = sample_vehicles(rng, 8)
    mujoco_batch = MujocoBatch(vehicles, sample_initial_states(rng, 8))
    runner = POLICY.start(8)
    for _ in range(50):
        mujoco_batch.apply_actions(
            runner.act(np.column_stack([mujoco_batch.measure_states(rng), np.zeros(8)]))
        )
    expected = compute_true_trim(vehicles)
    assert np.abs(expected - POLICY.adapter.hover_share**2).max() > 0.15
    np.testing.assert_allclose(runner.notes["trim"], expected, atol=0.04)


def test_amending_an_action_with_its_own_value_gives_the_same_state():
    adapter = POLICY.adapter
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(5, STATE_FEEDBACK_SPEC.size)).astype(np.float32)
    state, _ = adapter.compute_features(np, adapter.create_initial_state(5), observations)
    expected, actions = adapter.compute_actions(np, state, rng.uniform(-1, 1, (5, 4)).astype(np.float32))
    assert expected.dtype == np.float32
    np.testing.assert_allclose(adapter.set_applied_action(np, state, actions), expected, atol=1e-5)


@pytest.mark.parametrize("trim", [0.27, 1.0])
def test_extreme_model_actions_reach_the_dead_zone_and_full_speed_at_any_trim(trim):
    adapter = POLICY.adapter
    state = adapter.create_initial_state(1)
    adapter.state_spec.get_field(state, "trim")[:] = trim
    _, actions = adapter.compute_actions(np, state, np.float32([[-1, 0, 1, 1]]))
    assert (actions[0] + 1) / 2 == pytest.approx([0.1, np.sqrt(trim), 1, 1])


@given(arrays(np.float32, (4, 1, STATE_FEEDBACK_SPEC.size), elements=st.floats(width=32)))
def test_actions_and_state_stay_finite_for_any_observations(observation_sequence):
    runner = POLICY.start(1)
    for observations in observation_sequence:
        assert (np.abs(runner.act(observations)) <= 1).all()
        assert np.isfinite(runner.state.recurrent).all()
