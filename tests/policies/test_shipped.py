import numpy as np
import pytest

import jink
from jink.evaluation.episodes import load_policy_and_task
from jink.tasks.flip.task import Flip
from jink.tasks.task import Split, Trajectories
from tests.mujoco_reference import Crazyflie

TURNS_BY_POLICY = {"flip": 1, "double-flip": 2, "triple-flip": 3}


def test_drive_policy_meets_documented_metrics():
    result = jink.evaluate("drive", episodes=3_000)
    assert result["seconds_between_crashes"].value >= 10_000
    assert result["straightness"].value >= 0.85
    assert result["coverage"].value >= 0.30


@pytest.mark.parametrize(
    "name",
    [
        "navigate-jackal",
        "navigate-f1tenth",
        "drive-turtlebot3",
        "race-f1tenth",
        "navigate-gap",
        "roam-gap",
        "navigate-vo",
    ],
)
def test_car_actions_stay_within_limits_for_invalid_observations(name):
    policy, task = load_policy_and_task(name, {})
    env = task.make_eval_env(Split.TEST, 0, range(50))
    runner = policy.start(env.num_envs)
    rng = np.random.default_rng(0)
    for _ in range(20):
        observations = rng.choice([np.nan, np.inf, -np.inf, 0, -1, 1e30, 0.5], env.observation_space.shape)
        assert runner.act(observations) in env.action_space


@pytest.mark.parametrize(
    (
        "name",
        "min_success_rate",
        "min_randomized_success_rate",
        "max_height_span_m",
        "max_lateral_displacement_m",
    ),
    [("flip", 0.99, 0.97, 0.25, 0.15), ("double-flip", 0.98, 0.9, 1.3, 1), ("triple-flip", 0.9, 0.9, 2, 1)],
)
def test_flip_policy_meets_documented_metrics(
    name, min_success_rate, min_randomized_success_rate, max_height_span_m, max_lateral_displacement_m
):
    result = jink.evaluate(name)
    assert result.task == Flip(turns=TURNS_BY_POLICY[name])
    assert result["success"].value >= min_success_rate
    assert result["height_span_m"].value <= max_height_span_m
    assert result["sideways_m"].value <= max_lateral_displacement_m
    assert jink.evaluate(name, scatter=1)["success"].value >= min_randomized_success_rate


@pytest.mark.parametrize(("name", "turns"), TURNS_BY_POLICY.items())
def test_flip_policy_succeeds_in_mujoco(name, turns):
    episode_count = 6
    task = Flip(turns=turns)
    policy = jink.load_policy(name)
    initial_observations, _ = task.make_eval_env(Split.TEST, 7, range(episode_count)).reset()
    aerodynamic_scales = np.linspace(0, 1, episode_count)
    quadrotors = [
        Crazyflie(observation, scale, step_s=1e-3)
        for observation, scale in zip(initial_observations, aerodynamic_scales, strict=True)
    ]
    runner = policy.start(episode_count)
    states = np.empty((task.max_steps + 1, episode_count, task.state_spec.size))
    for step_states in states:
        for state, quadrotor in zip(step_states, quadrotors, strict=True):
            remaining_angle_rad = 2 * np.pi * turns - quadrotor.roll_angle_rad
            state[:] = [
                *quadrotor.state,
                *quadrotor.rotor_speeds_rad_s,
                remaining_angle_rad,
                quadrotor.peak_rate_rad_s,
            ]
        actions = runner.act(policy.observation_spec.pack(np, task.state_spec.unpack(step_states)))
        for quadrotor, action in zip(quadrotors, actions, strict=True):
            quadrotor.apply_action(action, policy.dt)
    trajectories = Trajectories(states, np.full(episode_count, task.max_steps), np.zeros(episode_count, bool))
    assert task.judge(trajectories)["success"].all()
