"""Each fault at a random time in closed loop, for every preset."""

import math
from pathlib import Path

import numpy as np
import pytest

from tests.deploy import fault_injection
from tests.deploy.fault_injection import Fault, run_episodes

ONSET_INTERVAL_S = (0, 1.5)
DURATION_S = 1.5
SLOW_DURATION_S = 3
MAX_STOP_DELAY_S = 0.5 + 1e-6
EPISODES_PER_PRESET = [4, pytest.param(334, marks=pytest.mark.long)]
FAULTS_AND_SPEED_CAPS = [
    *((fault_class, 1) for fault_class in fault_injection.SENSOR_FAULTS),
    (fault_injection.ReversedOdometry, 0.1),
    (fault_injection.ReversedOdometryAndHeading, 0.1),
]


def run_all_presets(episode_count, fault_class, **settings):
    return [
        episode
        for vehicle in ("f1tenth", "turtlebot3", "jackal")
        for episode in run_episodes(
            f"navigate-{vehicle}", episode_count, fault_class, ONSET_INTERVAL_S, **settings
        )
    ]


@pytest.mark.parametrize("episode_count", EPISODES_PER_PRESET)
@pytest.mark.parametrize(("fault_class", "max_speed_m_s"), FAULTS_AND_SPEED_CAPS)
def test_a_fault_stops_the_robot_in_time_and_before_any_collision(fault_class, max_speed_m_s, episode_count):
    duration_s = DURATION_S if max_speed_m_s == 1 else SLOW_DURATION_S
    episodes = run_all_presets(episode_count, fault_class, duration_s=duration_s, max_speed_m_s=max_speed_m_s)
    observable_episodes = [
        episode
        for episode in episodes
        if episode.observable_s + MAX_STOP_DELAY_S <= episode.ended_s or episode.stop_states
    ]
    delays_s = np.array([max(0, episode.stopped_s - episode.observable_s) for episode in observable_episodes])
    late_count = np.count_nonzero(delays_s > MAX_STOP_DELAY_S)
    crash_count = sum(episode.has_crashed for episode in episodes)
    print(
        f"\n{fault_class.__name__} at {max_speed_m_s} m/s: {len(observable_episodes)} of "
        f"{len(episodes)} observable, "
        f"median delay {np.median(delays_s):.2f} s, longest {delays_s.max():.2f} s, "
        f"{late_count} late, {crash_count} collisions"
    )
    assert len(observable_episodes) > len(episodes) / 2
    assert [index for index, episode in enumerate(episodes) if episode.has_crashed] == []
    assert late_count == 0
    assert not [episode for episode in episodes if episode.has_resumed or episode.stopped_s < episode.onset_s]
    assert all(episode.stop_states & set(fault_class.expected_states) for episode in observable_episodes)


@pytest.mark.parametrize("episode_count", [3, pytest.param(40, marks=pytest.mark.long)])
@pytest.mark.parametrize(
    "settings", [{"scatter": 1}, {"noise_m": 0, "dropout": 0, "max_speed_m_s": 2}, {"max_speed_m_s": 0.1}]
)
def test_a_healthy_robot_never_reports_a_fault(settings, episode_count):
    episodes = run_all_presets(episode_count, Fault, duration_s=6, **settings)
    assert [episode.stop_states for episode in episodes if episode.stop_states] == []
    assert not any(episode.has_crashed for episode in episodes)


@pytest.mark.long
@pytest.mark.parametrize("max_speed_m_s", [1, 5])
def test_understeer_causes_no_collision(max_speed_m_s):
    episodes = run_episodes(
        "drive-f1tenth", 32, fault_injection.Understeer, duration_s=20, max_speed_m_s=max_speed_m_s
    )
    assert not any(episode.has_crashed or episode.stopped_s < math.inf for episode in episodes)


def test_jackal_without_spin_clearance_makes_a_multi_point_turn():
    policy_path = str(Path(__file__).with_name("spinning-jackal.npz"))  # it keeps requesting a spin
    episode = run_episodes(policy_path, 11, duration_s=20)[10]  # it starts facing an obstacle
    assert episode.has_arrived


@pytest.mark.parametrize("episode_count", [3, pytest.param(200, marks=pytest.mark.long)])
def test_pedestrians_cause_no_stop_and_no_collision(episode_count):
    world = Path(__file__).parents[2] / "examples/crowd.toml"
    episodes = run_episodes("navigate-turtlebot3", episode_count, world=world, min_goal_m=8, goal_m=8.1)
    assert [episode.stop_states for episode in episodes if episode.stop_states] == []
    assert all(episode.has_arrived for episode in episodes)
