"""Real processes and real middleware, on loopback and with no multicast."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest

import jink
from jink.deploy.logs import Log
from jink.deploy.messages import Command, Goal, Odometry, Scan
from jink.deploy.topics import TopicNames
from jink.deploy.transports.factory import open_transport
from jink.deploy.transports.ros2.loopback import list_socket_descriptors
from jink.deploy.transports.transport import TransportSettings
from jink.worlds.occupancy import OCCUPIED
from tests.deploy.scenes import make_scan
from tests.interop.functions import BRAITENBERG_SOURCE
from tests.routes.maps import DIVIDING_WALL, LOWER_DOOR, make_map, write_map

TEST_DIRECTORY = Path(__file__).parent
PERIOD_S = 0.2
pytestmark = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
needs_dds = pytest.mark.skipif(not find_spec("cyclonedds"), reason="Cyclone DDS is not installed")


@pytest.fixture
def start_process(monkeypatch):
    """Return a function that starts `jink ...` in a ROS domain specific to this pytest worker."""
    monkeypatch.setenv("ROS_DOMAIN_ID", str(30 + os.getpid() % 70))
    processes = []

    def start_program(*arguments, program=(sys.executable, "-m", "jink")):
        command = [*program, *map(str, arguments)]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield start_program
    for process in processes:
        process.kill()
        process.communicate()


def make_transport_options(link):
    pytest.importorskip({"ros2": "cyclonedds", "lcm": "lcm"}[link])
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    return {"link": link} | ({"url": f"tcpq://127.0.0.1:{free_port}"} if link == "lcm" else {})


def format_options(options):
    return [f"--{name}={value}" for name, value in options.items()]


def wait_until_serving(sim):
    next(line for line in sim.stderr if line.startswith("Serving"))
    return sim


class FakeRobot:
    """A TurtleBot3 at rest between three walls, which records the commanded speeds."""

    def __init__(self, link, is_subscribed=True):
        self.options = make_transport_options(link)
        self.transport = open_transport(TransportSettings(**self.options), as_robot=True)
        self.schema = self.transport.schema
        self.commands = []
        for topic in (self.schema.scan, self.schema.odometry, self.schema.goal):
            self.transport.advertise_topic(topic)
        if is_subscribed:
            self.transport.subscribe([*self.schema.commands.values()][-1])

    def run_period(self, sends_scan=True, period_s=PERIOD_S):
        now_ns = time.time_ns()
        deadline_s = time.monotonic() + period_s
        self.transport.send(self.schema.goal, Goal(0, 3, 0))
        self.transport.send(self.schema.odometry, Odometry(now_ns, 0, 0, 0, 0, 0))
        if sends_scan:
            scan = make_scan([], walls=[-1, 2j, -2j], time_s=now_ns / 1e9, range_max_m=30)
            self.transport.send(self.schema.scan, scan)
        while time.monotonic() < deadline_s:
            packets = self.transport.receive(deadline_s - time.monotonic())
            self.commands += [
                (time.monotonic(), topic.decode_message(data).speed_m_s) for topic, data in packets
            ]

    def wait_until_moving(self, controller):
        while not self.commands or self.commands[-1][1] <= 0:
            assert controller.poll() is None, controller.stderr.read()
            self.run_period()

    def wait_until_exit(self, controller, **period_options):
        while controller.poll() is None:
            self.run_period(**period_options)
        self.run_period(sends_scan=False)
        return controller.returncode, *controller.communicate()

    def close(self):
        self.transport.close()


@pytest.mark.parametrize(
    ("link", "vehicle", "world", "commands"),
    [
        ("ros2", "turtlebot3", "tb3_dot_path", "twist-stamped"),
        ("ros2", "f1tenth", "nav2_depot_025", "ackermann"),
        ("lcm", "turtlebot3", "tb3_dot_path", "drive"),
    ],
)
def test_a_shipped_policy_reaches_the_same_goals_on_the_simulated_robot(
    link, vehicle, world, commands, start_process, find_real_map
):
    options = format_options(make_transport_options(link))
    options += ["--namespace=robot1"] * (vehicle == "f1tenth")
    policy = f"navigate-{vehicle}"
    world = find_real_map(world)
    sim = wait_until_serving(
        start_process(
            "sim",
            "navigate",
            "--vehicle",
            vehicle,
            "--world",
            world,
            "--episodes",
            6,
            "--fast",
            "--json",
            "--commands",
            commands,
            *options,
        )
    )
    start_process("robot", policy, "--arm", "--wait-s", 30, *options)
    in_process = ~jink.evaluate(policy, 6, world=world).outcomes["failed"]
    over_transport = ~np.array(json.loads(sim.communicate(timeout=200)[0])["failed"])
    assert in_process.sum() >= 5
    assert over_transport[in_process].all()


@pytest.mark.parametrize(("link", "signal_name"), [("ros2", "SIGINT"), ("lcm", "SIGTERM")])
def test_a_stop_is_sent_on_a_scan_timeout_and_on_a_signal(link, signal_name, start_process):
    with closing(FakeRobot(link)) as robot:
        controller = start_process(
            "robot", "navigate-turtlebot3", "--arm", "--json", *format_options(robot.options)
        )
        robot.wait_until_moving(controller)
        robot.transport.send(robot.schema.scan, make_scan(increment_rad=0.0))
        robot.run_period()
        last_command_s = robot.commands[-1][0]
        robot.commands.clear()
        robot.run_period(sends_scan=False, period_s=1)
        assert robot.commands[0][1] == 0
        assert (
            robot.commands[0][0] - last_command_s < 2 * PERIOD_S + 0.25
        )  # CPU contention may delay either process
        robot.wait_until_moving(controller)
        process = psutil.Process(controller.pid)
        assert not [
            memory_map.path
            for memory_map in process.memory_maps()
            if "jaxlib" in memory_map.path or "llvmlite" in memory_map.path
        ]
        controller.send_signal(getattr(signal, signal_name))
        exit_code, stdout, _ = robot.wait_until_exit(controller)
    assert (exit_code, robot.commands[-1][1], json.loads(stdout)["malformed"]) == (0, 0, 1)


def test_a_stop_is_sent_on_an_error(start_process):
    program = (
        "import jink.cli; from jink.deploy.controller import Controller; original = Controller.process_scan; "
        "Controller.process_scan = lambda self, *args: original(self, *args) "
        "if self.state_counts.total() < 3 else 1 / 0; jink.cli.main()"
    )
    with closing(FakeRobot("ros2")) as robot:
        controller = start_process(
            "robot", "navigate-turtlebot3", "--arm", program=[sys.executable, "-c", program]
        )
        assert "ZeroDivisionError" in robot.wait_until_exit(controller)[2]
    assert (max(speed for _, speed in robot.commands) > 0, robot.commands[-1][1]) == (True, 0)


def test_a_blocked_terminal_delays_no_stop(start_process):
    program = (
        "import time, jink.cli as c; "
        "c.robot.print_message = lambda line: time.sleep(600 * line.startswith('driving')); c.main()"
    )
    with closing(FakeRobot("ros2")) as robot:
        robot.wait_until_moving(
            start_process("robot", "navigate-turtlebot3", "--arm", program=[sys.executable, "-c", program])
        )
        robot.run_period(sends_scan=False, period_s=1)
    assert robot.commands[-1][1] == 0


def test_discrete_steering_policy_drives_the_simulated_robot(start_process):
    options = format_options(make_transport_options("lcm"))
    vehicle_options = ("--vehicle", "f1tenth")
    sim = wait_until_serving(
        start_process(
            "sim",
            *vehicle_options,
            "--world=small",
            "--episodes=1",
            "--episode-s=60",
            "--fast",
            "--json",
            *options,
        )
    )
    start_process("robot", TEST_DIRECTORY / "linear.npz", *vehicle_options, "--arm", *options)
    result = json.loads(sim.communicate(timeout=200)[0])
    assert (result["failures"], result["pace_m_s"] > 0.5) == (0, True)


def test_consecutive_episodes_with_the_same_goal_succeed(start_process):
    options = format_options(make_transport_options("lcm"))
    Path("room.toml").write_text("size_m = 4")
    episode_options = ("--world=room.toml", "--start=1,2,0", "--goal=2,2", "--episode-s=15")
    sim = wait_until_serving(
        start_process("sim", "navigate", *episode_options, "--episodes=3", "--fast", "--json", *options)
    )
    start_process("robot", "navigate-turtlebot3", "--arm", *options)
    assert json.loads(sim.communicate(timeout=200)[0])["failed"] == [False] * 3


def test_the_ackermann_topic_is_preferred_when_both_have_subscribers(start_process):
    with closing(FakeRobot("ros2")) as robot:
        robot.transport.subscribe(robot.schema.commands["ackermann"])
        controller = start_process("robot", "drive-f1tenth", "--arm", "--seconds", 0.5)
        exit_code, _, stderr = robot.wait_until_exit(controller, period_s=0.004)
    assert exit_code == 0
    assert "ARMED: commands go to /drive" in stderr


def test_unarmed_controller_logs_commands_without_publishing(start_process):
    with closing(FakeRobot("ros2")) as robot:
        exit_code, _, stderr = robot.wait_until_exit(
            start_process("robot", "navigate-turtlebot3", "--seconds", 1)
        )
    assert (exit_code, robot.commands) == (0, [])
    assert "would be driving: +0.2" in stderr


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        ("no subscriber", "no subscriber for /cmd_vel"),
        ("two scanners", "several scan topics (/rear, /scan)"),
        ("slow", "jink train navigate"),
        ("unknown mount", "give --mount"),
    ],
)
def test_preflight_failure_reports_the_cause_and_publishes_no_command(problem, cause, start_process):
    with closing(FakeRobot("ros2", is_subscribed=problem != "no subscriber")) as robot:
        if problem == "two scanners":
            robot.transport.advertise_topic(robot.schema.scan._replace(name="/rear"))
        if problem == "unknown mount":
            robot.transport.advertise_topic(robot.schema.transforms[0]._replace(name="/other/tf_static"))
        controller = start_process("robot", "navigate-turtlebot3", "--arm", "--wait-s", 1)
        exit_code, _, stderr = robot.wait_until_exit(
            controller, period_s=0.3 if problem == "slow" else PERIOD_S
        )
    assert (exit_code, robot.commands) == (1, [])
    assert cause in stderr.splitlines()[-1]


@needs_dds
def test_a_missing_robot_error_names_the_address(start_process, run_command):
    assert "no scans in ROS domain" in run_command("robot", "drive-f1tenth", "--wait-s", 0.1)[2]
    assert (
        "nothing serves tcpq"
        in run_command("robot", "drive-f1tenth", *format_options(make_transport_options("lcm")))[2]
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux binds a socket to a device")
@pytest.mark.parametrize("link", ["ros2", "lcm"])
def test_by_default_no_socket_receives_beyond_loopback(link, start_process):
    existing_descriptors = list_socket_descriptors()
    with closing(FakeRobot(link)):
        new_sockets = [
            socket.socket(fileno=os.dup(descriptor))
            for descriptor in list_socket_descriptors() - existing_descriptors
        ]
        bindings = [
            (
                new_socket.getsockname()[0],
                new_socket.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16),
            )
            for new_socket in new_sockets
            if new_socket.family != socket.AF_UNIX
        ]
        for new_socket in new_sockets:
            new_socket.close()
    assert bindings
    assert all(address == "127.0.0.1" or device == b"lo\0" for address, device in bindings)


@needs_dds
def test_the_simulated_robot_rejects_a_published_topic_and_its_recording_survives_sigkill(
    start_process, run_command
):
    sim = wait_until_serving(
        start_process("sim", "--vehicle", "f1tenth", "--world", "empty", "--record", "run.mcap")
    )
    assert "already published" in run_command("sim", "--world", "empty")[2]
    sim.kill()
    assert sum(isinstance(message, Scan) for _, message in Log(Path("run.mcap"), TopicNames())) >= 10


@pytest.fixture
def ros_python(monkeypatch):
    """Return a Python that has rclpy, with Fast DDS restricted to loopback."""
    python = Path(os.environ.get("JINK_ROS_PYTHON") or TEST_DIRECTORY.parents[1] / ".venv-ros/bin/python")
    if not python.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("rclpy is not installed; .ci/run shows how")
    monkeypatch.setenv("FASTDDS_DEFAULT_PROFILES_FILE", str(TEST_DIRECTORY / "fastdds_loopback.xml"))
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SYSTEM_DEFAULT")
    monkeypatch.setenv("ROS_LOG_DIR", str(Path.cwd()))
    return python


@needs_dds
@pytest.mark.parametrize("message_type", ["Twist", "TwistStamped"])
def test_a_real_rclpy_node_is_driven(message_type, start_process, ros_python):
    robot = start_process(message_type, program=[ros_python, TEST_DIRECTORY / "rclpy_robot.py"])
    start_process("robot", "navigate-turtlebot3", "--arm", "--wait-s", 30)
    speed_m_s, yaw_rate_rad_s = json.loads(robot.communicate(timeout=90)[0])[-1]
    assert (0 < speed_m_s <= 0.2201, yaw_rate_rad_s > 0.1) == (True, True)  # towards a goal on its left


@needs_dds
@pytest.mark.parametrize("command_type", ["twist", "twist-stamped"])
def test_the_example_watchdog_stops_a_base_on_a_command_timeout(command_type, start_process, ros_python):
    with closing(FakeRobot("ros2", is_subscribed=False)) as robot:
        topic = robot.schema.commands[command_type]
        robot.transport.subscribe(topic)
        robot.transport.advertise_topic(topic)
        watchdog = start_process(
            program=[ros_python, TEST_DIRECTORY.parents[1] / "examples/cmd_vel_watchdog.py"]
        )
        next(line for line in watchdog.stderr if "Watching" in line)
        for _ in range(12):
            robot.commands.clear()
            robot.transport.send(topic, Command(0, 0.2))
            robot.run_period()
        assert [speed_m_s for _, speed_m_s in robot.commands] == [0.2]
        robot.run_period(period_s=1.5)
    assert robot.commands[-1][1] == 0


def test_braitenberg_function_drives_the_simulated_robot(start_process, write_module):
    write_module("mine", BRAITENBERG_SOURCE)
    options = [*format_options(make_transport_options("lcm")), "--vehicle=turtlebot3"]
    sim = wait_until_serving(
        start_process("sim", "--world=small", "--episodes=1", "--episode-s=60", "--fast", "--json", *options)
    )
    start_process("robot", "mine:steer", "--task=drive", "--arm", "--wait-s=30", *options)
    result = json.loads(sim.communicate(timeout=200)[0])
    assert (result["failed"], result["pace_m_s"] > 0.05) == ([False], True)


@pytest.mark.parametrize(
    ("failure", "message"),
    [("[[float('nan'), 0]]", "returned the action nan"), ("time.sleep(600)", "within 0.4 s")],
)
def test_a_stop_is_sent_when_a_function_fails(failure, message, start_process, write_module):
    write_module(
        "mine",
        "import itertools, time\ncalls = itertools.count()\n"
        f"act = lambda observations: [[0.1, 0]] if next(calls) < 4 else {failure}",
    )
    with closing(FakeRobot("lcm")) as robot:
        options = ["--task=roam", "--vehicle=turtlebot3", *format_options(robot.options)]
        exit_code, _, stderr = robot.wait_until_exit(start_process("robot", "mine:act", "--arm", *options))
    assert (exit_code, max(speed for _, speed in robot.commands) > 0, robot.commands[-1][1]) == (1, True, 0)
    assert message in stderr.splitlines()[-1]


def start_office_simulation(start_process, *options):
    """Serve one episode whose map shows a door that is closed in the world."""
    return start_process(
        "sim",
        "navigate",
        f"--map={write_map('office', make_map(DIVIDING_WALL))}",
        f"--world={write_map('closed', make_map([*DIVIDING_WALL, LOWER_DOOR]))}",
        *("--start=2,1,0", "--goal=6,1", "--episodes=1", "--fast", "--json", *options),
    )


@pytest.mark.parametrize(
    ("link", "map_option"),
    [("ros2", "--map-topic=map"), pytest.param("lcm", "--map=office.yaml", marks=pytest.mark.long)],
)
def test_a_robot_with_a_map_replans_as_in_an_evaluation(link, map_option, start_process):
    options = format_options(make_transport_options(link))
    sim = wait_until_serving(start_office_simulation(start_process, *options))
    controller = start_process("robot", "navigate-turtlebot3", "--arm", "--wait-s=30", map_option, *options)
    expected = jink.evaluate(
        "navigate-turtlebot3", 1, map="office.yaml", world="closed.yaml", start="2,1,0", goal="6,1"
    )
    result = json.loads(sim.communicate(timeout=200)[0])
    assert result["failed"] == [False]
    assert result["episode_seconds"] == pytest.approx(
        expected.outcomes["seconds"], rel=0.5
    )  # planning takes wall time
    if link == "ros2":  # over LCM the controller exits with the simulator
        paths = [memory_map.path for memory_map in psutil.Process(controller.pid).memory_maps()]
        assert not [path for path in paths if "jaxlib" in path or "llvmlite" in path]


@needs_dds
def test_a_real_rclpy_planner_reads_the_map_and_its_path_is_followed(start_process, ros_python):
    sim = wait_until_serving(start_office_simulation(start_process))
    planner = start_process(
        "[[2, 1], [3, 5], [5, 5], [6, 1]]", program=[ros_python, TEST_DIRECTORY / "rclpy_planner.py"]
    )
    wall_cell_count = np.count_nonzero(make_map(DIVIDING_WALL).cells == OCCUPIED)
    assert json.loads(planner.stdout.readline()) == ["map", 160, 120, wall_cell_count]
    with closing(open_transport(TransportSettings())) as transport:
        transport.subscribe(transport.schema.map._replace(name="/static_map"))
        ((topic, data),) = transport.receive(30)
    assert np.count_nonzero(topic.decode_message(data).percentages) == wall_cell_count
    start_process(
        "robot", "navigate-turtlebot3", "--arm", "--wait-s=30", "--path-topic=plan", "--path-timeout-s=60"
    )
    assert json.loads(sim.communicate(timeout=200)[0])["failed"] == [False]
