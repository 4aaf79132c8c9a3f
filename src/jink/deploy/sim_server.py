"""A simulated robot that publishes a real robot's topics and runs the episodes of `jink eval`."""

import cmath
import itertools
import math
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from threading import Event

import numpy as np

from jink.core.arrays import Array, Floats
from jink.core.config import Count, Seed
from jink.core.errors import JinkError, get_choice
from jink.deploy.messages import (
    Command,
    Goal,
    MapMessage,
    Message,
    Odometry,
    Scan,
    Transform,
    TransformMessage,
    make_command,
)
from jink.deploy.recorder import MessageWriter, open_recorder
from jink.deploy.signals import catch_termination_signals
from jink.deploy.sim_map import MAP_FRAME, make_localization_message, make_map
from jink.deploy.topics import Topic, format_topics
from jink.deploy.transports.factory import open_transport
from jink.deploy.transports.transport import Transport, TransportSettings
from jink.evaluation.result import Evaluation
from jink.tasks.cars.route_env import RouteEnv
from jink.tasks.cars.task import CarTask
from jink.tasks.task import Split, Trajectories
from jink.tasks.vector import TaskEnv
from jink.vehicles.car.config import Car
from jink.worlds.world import World

_COMMAND_TIMEOUT_S = 0.5
_RANGE_MIN_M = 0.01
_DISCOVERY_DURATION_S = 0.7
# Episodes may share a goal, but after the pose is reset a controller resumes only for a new goal.
_GOAL_OFFSET_M = 1e-6
_ODOMETRY_FRAME = "odom"
_BODY_FRAME = "base_link"
_LASER_FRAME = "laser"


class SimServerSettings(TransportSettings):
    """The settings of a simulated robot."""

    commands: str | None = None
    """The command message type to subscribe to."""
    episodes: Count | None = None
    seed: Seed = 0
    fast: bool = False
    """Whether to step as soon as a command arrives, and not in real time."""


def serve_episodes(
    task: CarTask, settings: SimServerSettings, record_path: Path | None, log: Callable[[str], None]
) -> Evaluation | None:
    """Simulate a robot until all episodes are complete or a signal arrives.

    Args:
        task: The car, its world and the episode rules.
        settings: The transport, the topics and the episodes.
        record_path: A new file for all messages, or None.
        log: Callback for each progress message.

    Returns:
        The metrics of the completed episodes, or None if no episode was completed.

    Raises:
        JinkError: If the world is invalid, or the scan topic is already published.
    """
    _start_episode(task, settings.seed, 0)  # reports an invalid world before any message
    outcomes: list[dict[str, Array]] = []
    with (
        open_recorder(record_path, task.vehicle) as write_message,
        closing(open_transport(settings, as_robot=True)) as transport,
        catch_termination_signals() as interrupted,
    ):
        robot = _SimulatedRobot(task, transport, settings, write_message, interrupted)
        published = format_topics(robot.topics.values())
        subscribed = format_topics([robot.command_topic])
        log(f"Serving {published} in {transport.address}, and subscribed to {subscribed}")
        for episode_index in itertools.islice(itertools.count(), settings.episodes):
            if trajectories := robot.run_episode(episode_index):
                outcomes.append(outcome := task.judge(trajectories))
                result_labels = ("arrived", "failed") if task.has_goal else ("no crash", "crashed")
                result = result_labels[bool(outcome["failed"][0])]
                log(f"episode {episode_index}: {result} after {outcome['seconds'][0]:.1f} s")
            if interrupted.is_set():
                break
        if robot.malformed_count:
            log(f"{robot.malformed_count} malformed commands were skipped")
    if not outcomes:
        return None
    merged = {key: np.concatenate([outcome[key] for outcome in outcomes]) for key in outcomes[0]}
    return Evaluation("the driver", task, merged, is_external=True)


def make_sensor_messages(task: CarTask, observation: Floats, state: Floats, stamp_ns: int) -> list[Message]:
    """Return the goal (if `task.has_goal`), the odometry and the scan of one simulated car.

    Args:
        task: The car's task.
        observation: The car's row of the environment's observations.
        state: The car's row of the environment's ground-truth state.
        stamp_ns: The timestamp of all messages.
    """
    car = task.vehicle
    fields = {name: value.tolist() for name, value in task.state_spec.unpack(state).items()}
    x_m, y_m = fields["position_m"]
    heading_rad = cmath.phase(complex(*fields["heading"]))
    measured = task.observation_spec.unpack(observation) if task.has_odometry_errors else fields
    velocity = (float(measured["speed_m_s"]), float(measured["yaw_rate_rad_s"]))
    odometry = Odometry(stamp_ns, x_m, y_m, heading_rad, *velocity, _ODOMETRY_FRAME, _BODY_FRAME)
    ranges_m = observation[: car.beams].copy()
    ranges_m[ranges_m >= car.range_m] = np.inf
    ranges_m[ranges_m < _RANGE_MIN_M] = -np.inf
    fov_rad = math.radians(car.fov_deg) * (car.beams > 1)
    increment_rad = fov_rad / max(car.beams - 1, 1)
    scan = Scan(stamp_ns, ranges_m, -fov_rad / 2, increment_rad, _RANGE_MIN_M, car.range_m, _LASER_FRAME)
    if not task.has_goal:
        return [odometry, scan]
    goal_x_m, goal_y_m = fields["goal_m"]
    return [Goal(stamp_ns, goal_x_m, goal_y_m, _ODOMETRY_FRAME), odometry, scan]


def _start_episode(task: CarTask, seed: int, episode_index: int) -> tuple[TaskEnv, Floats]:
    """Return the environment of one test episode, and its first observations."""
    env = task.make_rewardless_eval_env(Split.TEST, seed, range(episode_index, episode_index + 1))
    if isinstance(env, RouteEnv):
        env.uses_route_follower = False
    return env, env.reset(seed=seed)[0]


def _convert_to_action(car: Car, command: Command) -> tuple[float, float]:
    """Return the simulator's action for a command of any type."""
    _, speed_m_s, yaw_rate_rad_s, steering_rad = command
    if car.can_turn_in_place:
        return speed_m_s, yaw_rate_rad_s if math.isfinite(yaw_rate_rad_s) else 0.0
    if math.isfinite(steering_rad):
        return speed_m_s, steering_rad
    return car.track_curvature(speed_m_s, yaw_rate_rad_s / speed_m_s if speed_m_s else 0.0)


class _SimulatedRobot:
    def __init__(
        self,
        task: CarTask,
        transport: Transport,
        settings: SimServerSettings,
        write_message: MessageWriter,
        interrupted: Event,
    ) -> None:
        self._task = task
        self._car = task.vehicle
        self._transport = transport
        self._settings = settings
        self._write_message = write_message
        self._interrupted = interrupted
        self._stamp_ns = time.time_ns()
        self._step_end_s = 0.0
        self._mapped_world: World | None = None
        self.malformed_count = 0
        schema = transport.schema
        command_topics = schema.get_command_topics(self._car)
        command_topic = get_choice(
            "commands", settings.commands or next(iter(command_topics)), command_topics
        )
        self.command_topic = settings.resolve_topic(command_topic, settings.command_topic)
        self.topics: dict[type, Topic] = {
            Scan: settings.resolve_topic(schema.scan, settings.scan_topic),
            Odometry: settings.resolve_topic(schema.odometry, settings.odom_topic),
        }
        if task.has_goal:
            self.topics[Goal] = settings.get_goal_topic(schema)
        if schema.transforms:
            self.topics[TransformMessage] = settings.resolve_topic(schema.transforms[-1])
        if schema.map:
            self.topics[MapMessage] = settings.resolve_topic(schema.map, settings.map_topic)
        elif settings.map_topic:
            raise JinkError(f"map_topic={settings.map_topic!r} has no effect over LCM, which carries no map")
        self._check_scan_topic_is_unused()
        for topic in self.topics.values():
            transport.advertise_topic(topic)
        transport.subscribe(self.command_topic)
        if schema.transforms:
            mount = Transform(_BODY_FRAME, _LASER_FRAME, (*self._car.laser_m, 0.0), (1.0, 0.0, 0.0, 0.0))
            static_topic = settings.resolve_topic(schema.transforms[0])
            transport.advertise_topic(static_topic)
            self._publish_message(TransformMessage(self._stamp_ns, (mount,), is_static=True), static_topic)

    def _check_scan_topic_is_unused(self) -> None:
        """Raise if the scan topic has a publisher: on a robot's host, loopback reaches the real robot."""
        deadline_s = time.monotonic() + _DISCOVERY_DURATION_S
        while time.monotonic() < deadline_s:
            self._transport.receive(deadline_s - time.monotonic())
        if self.topics[Scan] in self._transport.get_published_topics():
            raise JinkError(
                f"{self.topics[Scan].name} is already published in {self._transport.address}, perhaps by a "
                "robot: stop that publisher, or choose another ROS_DOMAIN_ID or --url"
            )

    def run_episode(self, episode_index: int) -> Trajectories | None:
        """Run episode `episode_index` from the first command. Return None if interrupted before a result."""
        env, observations = _start_episode(self._task, self._settings.seed, episode_index)
        self._publish_map(env.get_world(0))
        states = [env.get_true_state()]
        command = None
        command_age_s = 0.0
        terminated = np.zeros(1, bool)
        is_done = False
        self._step_end_s = time.monotonic()
        while not is_done and not self._interrupted.is_set():
            self._publish_sensors(observations[0], states[-1][0], episode_index)
            new_command = self._wait_for_command()
            command = new_command or command
            command_age_s = 0.0 if new_command else command_age_s + self._car.dt_s
            if command:
                is_expired = command_age_s >= _COMMAND_TIMEOUT_S
                action = (0.0, 0.0) if is_expired else _convert_to_action(self._car, command)
                observations, _, terminated, truncated, _ = env.step(np.array([action]))
                states.append(env.get_true_state())
                is_done = terminated[0] or truncated[0]
        if is_done or (len(states) > 1 and not self._task.has_goal):
            return Trajectories(np.array(states), np.array([len(states) - 1]), terminated)
        return None

    def _publish_sensors(self, observation: Floats, state: Floats, episode_index: int) -> None:
        self._stamp_ns += round(1e9 * self._car.dt_s)
        if self._settings.fast:
            self._transport.receive(0)  # discards commands for earlier scans
        messages = make_sensor_messages(self._task, observation, state, self._stamp_ns)
        if TransformMessage in self.topics:
            odometry = next(message for message in messages if isinstance(message, Odometry))
            self._publish_message(make_localization_message(self._task, state, odometry))
        for message in messages:
            if isinstance(message, Goal):
                message = message._replace(x_m=message.x_m + _GOAL_OFFSET_M * (episode_index % 2))
            self._publish_message(message)

    def _publish_map(self, world: World) -> None:
        if MapMessage in self.topics and world is not self._mapped_world:
            self._mapped_world = world
            occupancy = make_map(self._task, world)
            self._publish_message(MapMessage.from_occupancy(self._stamp_ns, occupancy, MAP_FRAME))

    def _publish_message(self, message: Message, topic: Topic | None = None) -> None:
        self._transport.send(topic or self.topics[type(message)], message)
        self._write_message(self._stamp_ns, message)

    def _wait_for_command(self) -> Command | None:
        """Return the last command that arrives within this step."""
        is_fast = self._settings.fast
        now_s = time.monotonic()
        step_start_s = now_s if is_fast else max(self._step_end_s, now_s - self._car.dt_s / 2)
        self._step_end_s = step_start_s + self._car.dt_s
        command = None
        while time.monotonic() < self._step_end_s and not (command and is_fast):
            for topic, data in self._transport.receive(self._step_end_s - time.monotonic()):
                message = topic.decode_message(data)
                self.malformed_count += message is None
                command = message if isinstance(message, Command) else command
        if command:
            action = _convert_to_action(self._car, command)
            self._write_message(self._stamp_ns, make_command(self._car, self._stamp_ns, *action))
        return command
