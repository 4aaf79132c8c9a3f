"""The behavior that the quadrotor environments share."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import jink
from jink.learners.observations import ACTOR_KEY, PRIVILEGED_KEY
from jink.tasks import make_task
from jink.tasks.task import Split, Trajectories
from jink.training.adapter_wrapper import AdapterWrapper
from jink.vehicles.quadrotor.specs import STATE_SPEC
from tests.quadrotor_helpers import get_vehicle_row

ENV_COUNT = 20
CORRUPTED_INDEX = 3


def corrupt_state(env, column_name, value):
    get_vehicle_row(env, CORRUPTED_INDEX)[STATE_SPEC.column_names.index(column_name)] = value


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "settings"),
    [("Flip", {}), ("Hover", {}), ("Fly", {"pool": 4}), ("Fly", {"pool": 4, "preset": "crazyflie"})],
)
def test_environment_passes_gymnasium_checker(name, settings):
    check_env(gymnasium.make(f"jink/{name}-v0", render_mode="rgb_array", **settings).unwrapped)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("column_name", ["x_m", "vy_m_s", "quat_x", "pitch_rate_rad_s", "rotor_1_rad_s"])
def test_divergence_terminates_one_episode_and_keeps_all_observation_groups_finite(column_name, value):
    task_env = make_task("flip", {}).make_train_env(ENV_COUNT)
    env = AdapterWrapper(task_env, jink.load_policy("flip").adapter, include_privileged=True)
    env.reset(seed=0)
    corrupt_state(task_env, column_name, value)
    for expected_indices in ([CORRUPTED_INDEX], [], []):
        observations, rewards, terminated, _, _ = env.step(np.zeros((ENV_COUNT, 4), np.float32))
        assert observations.keys() == {ACTOR_KEY, PRIVILEGED_KEY}
        for values in (*observations.values(), rewards):
            assert np.isfinite(values).all()
        assert np.flatnonzero(terminated).tolist() == expected_indices
    assert task_env.divergence_count == 1


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("task_name", ["flip", "fly"])
def test_divergence_gives_zero_reward_and_is_reported_in_outcomes(task_name, value):
    task = make_task(task_name, {})
    env = task.make_eval_env(Split.TEST, 0, range(ENV_COUNT))
    env.reset()
    initial_states = env.get_true_state()
    corrupt_state(env, "vy_m_s", value)
    actions = np.zeros((ENV_COUNT, 4))
    observations, rewards, terminated, truncated, _ = env.step(actions)
    assert observations in env.observation_space
    assert rewards[CORRUPTED_INDEX] == 0
    assert not truncated.any()
    states = np.array([initial_states, env.get_true_state()])
    with np.errstate(invalid="ignore", over="ignore"):
        outcomes = task.judge(Trajectories(states, np.ones(ENV_COUNT, int), terminated))
    assert np.flatnonzero(outcomes["blew_up"]).tolist() == [CORRUPTED_INDEX]
    env.step(actions)
    assert np.isfinite(env.get_true_state()).all()
    assert env.divergence_count == 1


def test_nan_action_is_rejected():
    env = gymnasium.make("jink/Flip-v0")
    env.reset(seed=0)
    with pytest.raises(jink.JinkError, match="NaN"):
        env.step(np.array([0, np.nan, 0, 0]))


@pytest.mark.parametrize(
    ("task_name", "settings", "message"),
    [
        ("flip", {"air": "1,0"}, "air: 1,0 must give the minimum first"),
        ("flip", {"wind_m_s": 2, "air": "0,0"}, "wind_m_s=2 has no effect without drag"),
        ("flip", {"wind_m_s": 2, "vehicle": "crazyflie"}, "wind_m_s=2 has no effect without drag"),
        ("flip", {"throw": 1}, "throw=1 requires .* got turns=1"),
        ("fly", {"speed_m_s": "9,3"}, "speed_m_s: 9,3 must give the minimum first"),
        ("fly", {"bearings": 1_000}, "4,000 beams; expected at most 2,048"),
        ("fly", {"trunks_per_m2": 10}, "24,000 trunks .* at most 20,000"),
        ("fly", {"run_up_m": 0.5}, "run_up_m=0.5 must exceed .* 0.57"),
        ("fly", {"width_m": 1, "radius_m": 0.5}, "width_m=1 must exceed twice radius_m=0.5"),
    ],
)
def test_inconsistent_settings_are_rejected_with_their_values(task_name, settings, message):
    with pytest.raises(jink.JinkError, match=message):
        make_task(task_name, settings)
