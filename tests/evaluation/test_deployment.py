import json
from pathlib import Path

import numpy as np
import pytest

import jink
from jink.core.errors import JinkError
from jink.deploy.controller import ControllerSettings, create_controller
from jink.evaluation.episodes import load_deployment
from tests.deploy.fault_injection import compute_outcomes, run_episodes

POST = {"size_m": 8, "circle": [{"at_m": (4, 4), "radius_m": 0.006}]}
ROUTE = {"world": POST, "start": (3, 4, 0), "goal": (5.5, 4), "vehicle": "turtlebot3", "episode_s": 30}


def drive_to_goal(observations):
    """Steer at the goal, and ignore the scan."""
    bearings_rad = np.arctan2(observations[:, -3], observations[:, -4])
    return np.column_stack([np.full(len(observations), 0.22), np.clip(2 * bearings_rad, -2, 2)])


def test_the_filter_takes_a_blind_policy_around_a_thin_post():
    unfiltered = jink.evaluate(drive_to_goal, 8, task="navigate", safety_filter=False, **ROUTE)
    deployed = jink.evaluate(drive_to_goal, 8, task="navigate", **ROUTE)
    assert (unfiltered["crashed"].value, deployed["success"].value) == (1, 1)
    assert 0.05 < deployed["filtered_steps"].value < 0.6
    assert "filtered_steps" not in unfiltered.plain()
    assert unfiltered.plain()["safety_filter"] is None
    assert "Without the safety filter" in str(unfiltered)
    assert "As deployed, with the safety filter." in str(deployed)


def test_a_replay_shows_the_episode_of_the_evaluation():
    evaluation = jink.evaluate(drive_to_goal, 1, task="navigate", **ROUTE)
    (recording,) = jink.replay(drive_to_goal, "page.html", task="navigate", **ROUTE)
    assert recording.outcome["arrival_s"] == evaluation["arrival_s"].value
    assert recording.actions[:, 0].min() == 0
    assert "As deployed" in Path("page.html").read_text()


def test_the_speed_cap_applies_to_the_policy_and_the_baseline(run_command):
    options = ("--episodes=2", "--episode-s=8", "--world=small", "--json")
    result = json.loads(run_command("eval", "drive-f1tenth", "--max-speed-m-s=0.5", *options)[1])
    for entry in (result, result["baseline"]):
        assert 0.2 < entry["pace_m_s"] <= 0.5
        assert entry["safety_filter"]["max_speed_m_s"] == 0.5


def test_an_uncapped_result_names_the_robots_option():
    assert "jink robot --max-speed-m-s 4" in str(jink.evaluate("navigate-gap", 1, episode_s=10))


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        ("drive", {"safety_filter": True}, "only a real car"),
        ("navigate-jackal", {"safety_filter": False, "max_speed_m_s": 1}, "with safety_filter = false"),
        ("navigate-jackal", {"understeer": 0.2}, "on a differential car"),
        ("navigate-jackal", {"safety_margin_m": -1}, "safety_margin_m"),
        ("navigate-jackal", {"safety_filter": "maybe"}, "safety_filter"),
        ("navigate-jackal", {"safety_filtr": False}, "did you mean 'safety_filter'"),
    ],
)
def test_an_invalid_safety_setting_is_rejected(policy, settings, message):
    with pytest.raises(JinkError, match=message):
        jink.evaluate(policy, 1, **settings)


@pytest.mark.parametrize("episode_count", [4, pytest.param(200, marks=pytest.mark.long)])
@pytest.mark.parametrize("vehicle", ["turtlebot3", "jackal", "f1tenth"])
def test_the_robots_controller_reproduces_the_evaluation(vehicle, episode_count):
    settings = {"max_speed_m_s": 1} | ({"episode_s": 30} if episode_count < 10 else {})
    evaluation = jink.evaluate(f"navigate-{vehicle}", episode_count, **settings)
    failed, durations_s = compute_outcomes(run_episodes(f"navigate-{vehicle}", episode_count, **settings))
    assert np.mean(failed == evaluation.outcomes["failed"]) >= 0.98
    assert np.mean(abs(durations_s / evaluation.outcomes["seconds"] - 1) <= 0.05) >= 0.95


def test_the_tasks_safety_defaults_apply_unless_the_user_sets_a_value():
    assert load_deployment("race-gap", {})[2] is None
    safety = load_deployment("race-gap", {"understeer": 0.2})[2]
    controller = create_controller("race-gap", {}, ControllerSettings(understeer=0.2))
    for settings in (safety, controller.settings):
        assert (settings.swerve, settings.braking_fraction, settings.understeer) == (True, 0.7, 0.2)
    assert (safety.max_speed_m_s, controller.settings.max_speed_m_s) == (None, 1)
