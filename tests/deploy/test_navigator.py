"""The controller with a route, for a TurtleBot3 at rest."""

import itertools
import math

import numpy as np
import pytest

from jink import JinkError
from jink.deploy.controller import ControllerSettings, create_controller
from jink.deploy.message_cache import MessageCache, ScannerSettings
from jink.deploy.messages import (
    MAX_PATH_POSE_COUNT,
    Goal,
    MapMessage,
    PathMessage,
    Transform,
    TransformMessage,
    heading_to_quaternion,
)
from jink.deploy.states import State
from jink.deploy.transforms import Pose2D
from tests.deploy.scenes import ORIGIN, make_controller, make_odometry, make_scan, step_controller
from tests.routes.maps import DIVIDING_WALL, LOWER_DOOR, make_map, write_map

PERIOD_S = 0.2
DETOUR_MAP = make_map([*DIVIDING_WALL, LOWER_DOOR])
FORWARD_PATH_M = np.array([3 + 1j, 3 + 3j])


def make_transform(parent_frame, child_frame, x_m, y_m, heading_rad=0.0, stamp_ns=0):
    transform = Transform(parent_frame, child_frame, (x_m, y_m, 0), heading_to_quaternion(heading_rad))
    return TransformMessage(stamp_ns, (transform,))


LOCALIZATION = make_transform("map", "odom", 3, 1, math.pi / 2)


class Robot:
    def __init__(self, *messages, **settings):
        self.controller = make_controller(**settings)
        self.steps = itertools.count(500)
        self.step(*messages)

    def step(self, *messages, pose=ORIGIN, speed_m_s=0.0):
        """Deliver `messages` and a scan, and return the controller's state and whether the robot moves."""
        self.time_s = PERIOD_S * next(self.steps)
        for message in messages:
            self.controller.handle_message(message, self.time_s)
        scan = make_scan([], walls=[-2], time_s=self.time_s, pose=pose)
        odometry = make_odometry(self.time_s, pose, speed_m_s)
        self.command = step_controller(self.controller, scan, odometry)
        return self.controller.state, bool(self.command.speed_m_s or self.command.yaw_rate_rad_s)


def test_the_pose_comes_from_the_transforms_or_else_from_the_odometry():
    cache = MessageCache(ScannerSettings(), (0, 0))
    cache.handle_message(make_odometry(1, Pose2D(2 + 0j, 0.5)), 1)
    assert cache.locate_body("map") is None
    cache.handle_message(LOCALIZATION, 1)
    assert cache.locate_body("map") == pytest.approx((3 + 3j, 0.5 + math.pi / 2))
    cache.handle_message(make_transform("odom", "base_footprint", 0, 1, -0.5), 1)
    cache.handle_message(make_transform("base_footprint", "base_link", 0, 0), 1)
    assert cache.locate_body("map") == pytest.approx((2 + 1j, math.pi / 2 - 0.5))


def make_routed_robot(source, *messages, **settings):
    """Return a robot that drives along a planned path if `source` is "map", or else along a received path."""
    if source == "map":
        return Robot(*messages, Goal(0, 6, 1, "map"), map=write_map("map", DETOUR_MAP), **settings)
    path = PathMessage(0, FORWARD_PATH_M, "map")
    return Robot(*messages, path, path_topic="plan", path_timeout_s=100, **settings)


@pytest.mark.parametrize("source", ["map", "path"])
@pytest.mark.parametrize("is_repeated", [False, True])
def test_a_localizer_that_stops_or_repeats_its_stamp_stops_a_route(source, is_repeated):
    localization = LOCALIZATION._replace(stamp_ns=1)
    robot = make_routed_robot(source, localization, localizer_timeout_s=0.5)
    results = [robot.step(*[localization] * is_repeated) for _ in range(4)]
    assert results == 2 * [(State.DRIVING, True)] + 2 * [(State.LOCALIZATION_STALE, False)]
    assert robot.step(localization._replace(stamp_ns=2)) == (State.DRIVING, True)


@pytest.mark.parametrize(("topic_name", "expected"), [("/a/tf", 4), ("/a/tf_static", 0)])
def test_only_a_dynamic_transform_expires_after_two_seconds(topic_name, expected):
    topic = pytest.importorskip("jink.deploy.transports.ros2.codecs").ROS2.transforms[0]
    message = topic._replace(name=topic_name).decode_message(topic.codec.encode(LOCALIZATION))
    robot = make_routed_robot("path", message)
    next(robot.steps)
    states = [robot.step()[0] for _ in range(13)]
    assert states == (13 - expected) * [State.DRIVING] + expected * [State.LOCALIZATION_STALE]


def test_the_transform_of_the_body_expires_although_another_child_of_odom_is_updated():
    robot = make_routed_robot("path", LOCALIZATION, make_transform("odom", "base_link", 0, 0))
    states = [robot.step(LOCALIZATION, make_transform("odom", "marker", 0, 0))[0] for _ in range(3)]
    assert states == [State.DRIVING, State.DRIVING, State.LOCALIZATION_STALE]


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_pose_that_is_constant_while_the_odometry_moves_stops_a_route(is_frozen):
    robot = make_routed_robot("path", localizer_timeout_s=0.5)
    states = []
    for step in range(1, 9):
        distance_m = 0.2 * PERIOD_S * step
        transform = make_transform("map", "base_link", 3, 1 + distance_m * (not is_frozen), math.pi / 2, step)
        states.append(robot.step(transform, pose=Pose2D(complex(distance_m)), speed_m_s=0.2)[0])
    assert states == 6 * [State.DRIVING] + 2 * [State.LOCALIZATION_STALE if is_frozen else State.DRIVING]


@pytest.mark.parametrize("goal", [Goal(0, 6, 1, "map"), Goal(0, 0, -3, "odom")])
def test_the_policy_follows_the_plan_and_not_the_bearing_of_the_goal(goal):
    planning_robot = Robot(LOCALIZATION, goal, map=write_map("map", DETOUR_MAP))
    direct_robot = Robot(LOCALIZATION, goal)
    assert abs(planning_robot.command.yaw_rate_rad_s) < 0.5 < -direct_robot.command.yaw_rate_rad_s
    assert planning_robot.command.speed_m_s > 0.1


def test_each_missing_input_of_a_plan_stops_the_robot():
    robot = Robot(map_topic="map")
    robot.controller.messages.goal = None
    assert robot.step() == (State.NO_MAP, False)
    assert robot.step(MapMessage.from_occupancy(0, DETOUR_MAP, "map")) == (State.NO_MAP_TRANSFORM, False)
    assert robot.step(LOCALIZATION) == (State.NO_GOAL, False)
    assert robot.step(Goal(0, 6, 1, "attic")) == (State.NO_GOAL_TRANSFORM, False)
    assert robot.step(Goal(0, 60, 1, "map")) == (State.GOAL_UNREACHABLE, False)
    assert robot.step(Goal(0, 6, 1, "map")) == (State.DRIVING, True)
    divided_map = MapMessage.from_occupancy(0, make_map([(3.9, 0, 4.1, 6)]), "map")
    assert robot.step(divided_map) == (State.GOAL_UNREACHABLE, False)
    assert robot.step(make_transform("map", "odom", -9, 0), Goal(0, 1, 1, "map")) == (State.OFF_MAP, False)
    assert robot.step(make_transform("map", "odom", 1, 1.1)) == (State.ARRIVED, False)


def test_waypoints_need_no_goal_and_ignore_goals():
    robot = Robot(waypoints="0.1,0 2,0")
    assert robot.step(Goal(0, 0, 0, "odom")) == (State.DRIVING, True)
    assert robot.command.speed_m_s > 0.1


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (PathMessage(0, np.empty(0, complex), "map"), State.PATH_EMPTY),
        (PathMessage(0, FORWARD_PATH_M, "attic"), State.NO_PATH_TRANSFORM),
        (PathMessage(0, FORWARD_PATH_M, ""), State.NO_PATH_TRANSFORM),
        (PathMessage(90 * 10**9, FORWARD_PATH_M, "map"), State.PATH_STALE),
        (PathMessage(0, np.array([3 + 1j, np.nan]), "map"), State.PATH_INVALID),
        (PathMessage(0, np.array([3 + 1j, 1e6]), "map"), State.PATH_INVALID),
        (PathMessage(0, np.ones(MAX_PATH_POSE_COUNT + 1, complex), "map"), State.PATH_INVALID),
    ],
)
def test_a_faulty_path_stops_the_robot_until_a_valid_path_arrives(path, expected):
    robot = Robot(LOCALIZATION, path_topic="plan")
    valid_path = PathMessage(0, FORWARD_PATH_M, "map")
    assert robot.step() == (State.NO_PATH, False)
    assert robot.step(valid_path) == (State.DRIVING, True)
    assert robot.step(path) == (expected, False)
    assert "\n" not in expected.format_message()
    assert robot.step(valid_path) == (State.DRIVING, True)


def test_a_path_expires_unless_the_robot_has_arrived():
    robot = Robot(LOCALIZATION, PathMessage(0, FORWARD_PATH_M, "map"), path_topic="plan", path_timeout_s=0.5)
    assert [robot.step()[0] for _ in range(3)] == [State.DRIVING, State.DRIVING, State.PATH_STALE]
    robot.step(PathMessage(0, np.array([3 + 1j, 3 + 1.1j]), "map"))
    assert [robot.step() for _ in range(5)][-1] == (State.ARRIVED, False)


def test_maps_and_paths_survive_ros_serialization():
    codecs = pytest.importorskip("jink.deploy.transports.ros2.codecs")

    def send_message(topic, message):
        return topic.decode_message(topic.codec.encode(message))

    occupancy = make_map(DIVIDING_WALL, origin=(1, -2, 0.5))
    received = send_message(codecs.MAP_TOPIC, MapMessage.from_occupancy(7, occupancy, "map")).to_occupancy()
    np.testing.assert_allclose(received.outline, occupancy.outline, atol=1e-6)
    path = PathMessage(7, FORWARD_PATH_M, "map")
    assert send_message(codecs.PATH_TOPIC, path).has_same_content(path)
    assert not codecs.PATH_TOPIC.decode_message(bytes(2**22)).is_within_limits()


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        ("drive-f1tenth", {"waypoints": "1,2"}, "needs a policy for navigate"),
        ("navigate-turtlebot3", {"map": "missing.yaml"}, "cannot read"),
        ("navigate-turtlebot3", {"map": "map.pgm"}, "must be the YAML file"),
        ("navigate-turtlebot3", {"map": "map.yaml", "map_topic": "map"}, "not both"),
        ("navigate-turtlebot3", {"path_topic": "plan", "waypoints": "1,2"}, "excludes"),
        ("navigate-turtlebot3", {"path_timeout_s": 1}, "no effect"),
        ("navigate-turtlebot3", {"localizer_timeout_s": 1}, "no effect"),
    ],
)
def test_invalid_route_settings_are_rejected(policy, settings, message):
    with pytest.raises(JinkError, match=message):
        create_controller(policy, {}, ControllerSettings.parse(settings))
