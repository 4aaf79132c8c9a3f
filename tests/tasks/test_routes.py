"""Evaluations and replays with a map or waypoints."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest

import jink
from jink.tasks import make_checked_task
from jink.tasks.task import Split
from tests.routes.maps import DIVIDING_WALL, LOWER_DOOR, UPPER_DOOR, make_map, write_map

POLICY = "navigate-turtlebot3"
COUNT_ROUTE_PIXELS = """((canvas) => canvas.getContext("2d")
    .getImageData(0, 0, canvas.width, canvas.height).data
    .filter((red, i, data) => i % 4 === 0 && data[i + 2] > data[i + 1] + 30 && red > data[i + 2] + 20)
    .length)(document.querySelector("canvas"))"""
COURSE = {"start": (2, 1, 0), "goal": (6, 1)}


@pytest.fixture
def office():
    return write_map("office", make_map(DIVIDING_WALL))


@pytest.mark.parametrize(
    ("name", "episode_count"),
    [
        ("mit_stata_yaw", 4),
        *(pytest.param(name, 1_000, marks=pytest.mark.long) for name in ("mit_stata_yaw", "nav2_depot_025")),
    ],
)
def test_the_turtlebot_reaches_distant_goals_in_real_maps(name, episode_count, find_real_map):
    evaluation = jink.evaluate(POLICY, episode_count, map=find_real_map(name), min_goal_m=15, goal_m=40)
    assert evaluation["success"].value >= 0.99
    assert np.nanmin(evaluation.outcomes["arrival_s"]) > 14.8 / 0.22


def test_sampled_goals_are_within_the_distance_range_and_do_not_depend_on_the_map_setting(office):
    def sample_states(**settings):
        task = make_checked_task(
            "navigate", {"vehicle": "turtlebot3", "min_goal_m": 5, "goal_m": 6} | settings
        )
        env = task.make_rewardless_eval_env(Split.TEST, 0, range(50))
        env.reset()
        return task.state_spec.unpack(env.get_true_state())

    states = sample_states(map=office)
    distances_m = np.linalg.norm(states["goal_m"] - states["position_m"], axis=1)
    assert 5 <= distances_m.min() < 5.2 < 5.8 < distances_m.max() <= 6
    np.testing.assert_array_equal(states["goal_m"], sample_states(world=office)["goal_m"])


def test_a_closed_door_that_the_map_lacks_causes_a_replan_that_the_replay_draws(office, open_page):
    world = write_map("closed", make_map([*DIVIDING_WALL, LOWER_DOOR]))
    (recording,) = jink.replay(POLICY, "route.html", gif="route.gif", map=office, world=world, **COURSE)
    first_path, *_, last_path = recording.planned_paths
    assert recording.outcome["success"]
    assert (first_path.points_m[:, 1].max() < 1.5, last_path.points_m[:, 1].max() > 4.5) == (True, True)
    page = open_page(Path("route.html"))
    page.wait_for_function(COUNT_ROUTE_PIXELS + " > 100")


def test_an_unreachable_goal_stops_the_car_with_one_warning(office, caplog):
    divided = write_map("divided", make_map([*DIVIDING_WALL, LOWER_DOOR, UPPER_DOOR]))
    (recording,) = jink.replay(POLICY, map=divided, world=office, episode_s=20, **COURSE)
    assert (recording.outcome["failed"], recording.truth[-1, :2].tolist()) == (True, [2, 1])
    assert [message for message in caplog.messages if "stopped" in message] == [
        "A car stopped at (2, 1): no path on the map leads to the goal."
    ]


@pytest.mark.parametrize("source", ["map", "world"])
def test_a_loop_of_waypoints_succeeds_only_after_every_waypoint(source, office):
    waypoints_m = [(3, 1), (3, 3), (1, 1)]
    (recording,) = jink.replay(POLICY, start=(1, 1, 0), waypoints=waypoints_m, **{source: office})
    is_near = np.linalg.norm(recording.truth[:, None, :2] - waypoints_m, axis=2) <= 0.2
    assert recording.outcome["success"]
    assert 0 < is_near[:, 0].argmax() < is_near[:, 1].argmax()


def test_waiting_at_the_goal_is_no_success_while_waypoints_remain(office):
    def command_zero_speed(observations):
        return np.zeros((len(observations), 2))

    settings = {"vehicle": "turtlebot3", "start": (1, 1, 0), "waypoints": "2,1 1,1", "episode_s": 10}
    assert jink.evaluate(command_zero_speed, 2, task="navigate", map=office, **settings)["success"].value == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"map": "office.pgm"}, "must be the YAML file"),
        ({"map": "missing.yaml"}, "cannot read"),
        ({"waypoints": "1,1"}, "need a world that is a file"),
        ({"map": "office.yaml", "waypoints": "1,1 2,2", "goal": "1,1"}, "last of the waypoints is the goal"),
        ({"map": "office.yaml", "waypoints": "40,1 2,2"}, r"waypoint 1 at \(40, 1\)"),
        ({"map": "office.yaml", "waypoints": "1,1 7,1 1,1", "episode_s": 20}, "too short"),
    ],
)
def test_invalid_route_settings_are_rejected(settings, message, office):
    with pytest.raises(jink.JinkError, match=message):
        jink.evaluate(POLICY, 1, **settings)


def test_a_training_environment_rejects_a_route(office):
    with pytest.raises(jink.JinkError, match="only to an evaluation"):
        gymnasium.make_vec("jink/Navigate-v0", 2, map=office).reset(seed=0)
