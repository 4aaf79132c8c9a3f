import json
import runpy
import sqlite3
import subprocess
import sys
from pathlib import Path

import lcm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

import jink
from jink.deploy.logs import Log
from jink.deploy.messages import Command, Goal, Odometry, Transform, TransformMessage, heading_to_quaternion
from jink.deploy.recorder import open_recorder
from jink.deploy.topics import TopicNames
from jink.deploy.transports.lcm.codecs import LCM
from jink.deploy.transports.ros2.codecs import ROS2, TYPESTORE
from jink.vehicles.car.config import PRESETS
from tests.deploy.scenes import make_odometry, make_scan

SUMMARY_KEYS = (
    "topic", "frame", "messages", "beams", "angle_min_rad", "angle_increment_rad",
    "zeros", "infinite", "nan", "below", "above",
)  # fmt: skip
SICK_VALUES = (89, 541, -2.356194, 0.00872665, 2345, 0, 0, 3875, 0)
REAL_LOGS = {
    "sick_lms1xx.bag": (("/sick_lms_1xx/scan", "cloud", *SICK_VALUES), 49.88, 213, 1.533),
    "sick_mcap": (("/sick_lms_1xx/scan", "cloud", *SICK_VALUES), 49.88, 213, 1.533),
    "sick_planar_lidar.lcmlog": (("LIDAR", "", *SICK_VALUES), 49.88, 213, 1.533),
    "tb3_lds01_real.bag": (
        ("scan", "base_scan", 153, 360, 0, 0.01745329, 42279, 0, 0, 0, 4056),
        4.85,
        272,
        2.657,
    ),
    "tb3_gazebo.bag": (("/scan", "base_scan", 68, 360, 0, 0.01750192, 0, 5780, 0, 0, 0), 5.0, 91, 0.317248),
    "hokuyo_nan.bag": (
        ("/scan", "laser", 200, 512, -1.570796, 0.00613592, 0, 68790, 712, 0, 0),
        10.03,
        278,
        4.852,
    ),
}
ODOMETRY = Odometry(10**9, 1.5, -2.0, 0.7, 0.2, -0.3, "odom", "base_link")


def write_log(path, scan_count=10):
    with open_recorder(Path(path), PRESETS["turtlebot3"]) as write_message:
        for index in range(scan_count):
            stamp_ns = 10**9 + index * 200_000_000
            for message in (
                ODOMETRY._replace(stamp_ns=stamp_ns),
                make_scan(time_s=stamp_ns / 1e9),
                Command(stamp_ns, 0.1, 0.5),
            ):
                write_message(stamp_ns, message)
    return Path(path)


@pytest.mark.parametrize("name", REAL_LOGS)
def test_real_log_summary_matches_reference_values_without_stops(name, shared_data_directory, run_command):
    expected_values, rate_hz, beam_index, range_m = REAL_LOGS[name]
    path = shared_data_directory / "scans" / name
    for policy, speed_m_s, yaw_rate_rad_s in [("navigate-turtlebot3", 0.22, 2.84), ("drive", 1, 1.35)]:
        summary = json.loads(run_command("robot", policy, "--log", path, "--json")[1])
        assert tuple(summary[key] for key in SUMMARY_KEYS) == pytest.approx(expected_values)
        assert summary["rate_hz"] == pytest.approx(rate_hz, abs=0.006)
        assert np.abs(summary["speed_m_s"]).max() <= speed_m_s + 1e-6
        assert np.abs(summary["yaw_rate_rad_s"]).max() <= yaw_rate_rad_s + 1e-6
        assert summary["states"].keys() <= {"driving", "braking"}
    first_scan = next(message for _, message in Log(path, TopicNames()) if hasattr(message, "ranges_m"))
    assert first_scan.ranges_m[beam_index] == pytest.approx(range_m, abs=5e-4)


@pytest.mark.parametrize(
    ("name", "phrase"), [("hokuyo_old", "index .* rosbag reindex"), ("bag_v12", "1.2.* rosbag fix")]
)
def test_an_obsolete_bag_is_rejected_with_the_conversion_command(name, phrase, shared_data_directory):
    with pytest.raises(jink.JinkError, match=phrase):
        Log(shared_data_directory / "scans" / f"{name}.bag", TopicNames())


def test_sensor_from_reads_scanner_settings_from_a_log(shared_data_directory, monkeypatch):
    def capture_vehicle(run_config, *_):
        raise SystemExit(run_config.task.vehicle)

    monkeypatch.setattr("jink.training.api.Trainer", capture_vehicle)
    with pytest.raises(SystemExit) as exit_info:
        jink.train("navigate", sensor_from=shared_data_directory / "scans/hokuyo_nan.bag", noise_m=0.02)
    car = exit_info.value.code
    assert (car.beams, car.fov_deg, car.range_m, car.dt_s, car.noise_m) == pytest.approx(
        (512, 179.6, 5.6, 0.1, 0.02), rel=0.01
    )
    assert 0 < car.dropout < 0.05


def test_the_mcap_library_reads_a_recording():
    with write_log("run.mcap").open("rb") as file:
        entries = list(make_reader(file, decoder_factories=[DecoderFactory()]).iter_decoded_messages())
    odometry, scan, command = (entry.decoded_message for entry in entries[:3])
    assert [entry.channel.topic for entry in entries] == ["/odom", "/scan", "/jink/command"] * 10
    np.testing.assert_array_equal(scan.ranges, make_scan().ranges_m)
    assert (scan.header.stamp.sec, scan.angle_max) == pytest.approx((1, np.radians(359)))
    assert (odometry.pose.pose.position.y, odometry.pose.pose.orientation.z) == pytest.approx(
        (-2, np.sin(0.35))
    )
    assert (command.twist.linear.x, command.twist.angular.z) == (0.1, 0.5)


def test_the_lcm_library_reads_a_recording():
    Path("pose.lcm").write_text(
        "package bot_core; struct pose_t { int64_t utime; double pos[3]; double vel[3]; "
        "double orientation[4]; double rotation_rate[3]; double accel[3]; }"
    )
    generator = Path(sys.executable).with_name("lcm-gen")
    drive_definition = Path(jink.__file__).parent / "deploy/transports/lcm/drive_t.lcm"
    subprocess.run([generator, "--python", "--ppath", "types", "pose.lcm", drive_definition], check=True)
    events = list(lcm.EventLog(str(write_log("run.lcmlog"))))
    pose = runpy.run_path("types/bot_core/pose_t.py")["pose_t"].decode(events[0].data)
    drive = runpy.run_path("types/jink/drive_t.py")["drive_t"].decode(events[2].data)
    assert [event.channel for event in events] == ["POSE", "LIDAR", "JINK_COMMAND"] * 10
    assert (pose.utime, pose.pos[1], pose.vel[0], pose.rotation_rate[2]) == (10**6, -2, 0.2, -0.3)
    assert (drive.speed_m_s, drive.yaw_rate_rad_s) == (0.1, 0.5)


@pytest.mark.parametrize("suffix", [".mcap", ".lcmlog"])
def test_a_truncated_recording_is_read_up_to_its_end(suffix):
    contents = write_log(f"complete{suffix}").read_bytes()
    message_counts = []
    for length in range(len(contents) // 2, len(contents), 97):
        Path(f"cut{suffix}").write_bytes(contents[:length])
        message_counts.append(
            len([message for _, message in Log(Path(f"cut{suffix}"), TopicNames()) if message])
        )
    assert message_counts == sorted(message_counts)
    assert (message_counts[0] > 5, message_counts[-1] >= 19) == (True, True)


@pytest.mark.parametrize("suffix", [".mcap", ".lcmlog"])
def test_corrupted_log_yields_messages_or_raises_jink_error(suffix):
    contents = write_log(f"complete{suffix}", 2).read_bytes()
    rng = np.random.default_rng(0)
    error_count = 0
    for _ in range(300):
        damaged = np.frombuffer(contents, np.uint8).copy()
        damaged[rng.integers(len(contents), size=30)] = rng.integers(256, size=30)
        Path(f"bad{suffix}").write_bytes(damaged)
        try:
            list(Log(Path(f"bad{suffix}"), TopicNames()))
        except jink.JinkError:
            error_count += 1
    assert 0 < error_count < 300


@given(
    st.sampled_from([ROS2.scan, ROS2.odometry, LCM.scan, LCM.odometry]),
    st.integers(0, 60),
    st.binary(max_size=8),
)
def test_a_malformed_message_is_skipped(topic, offset, random_bytes):
    data = topic.codec.encode(make_scan() if topic in (ROS2.scan, LCM.scan) else ODOMETRY)
    assert topic.decode_message(data[:offset] + random_bytes) is None
    assert topic.decode_message(data) is not None
    topic.decode_message(data[:offset] + random_bytes + data[offset + len(random_bytes) :])


def test_sqlite_bag_without_type_definitions_is_read_with_scan_topic(run_command):
    with Writer("bag", version=8) as bag:
        for name in ("/front", "/rear"):
            connection = bag.add_connection(name, ROS2.scan.codec.name, typestore=TYPESTORE)
            for index in range(1, 6):
                bag.write(
                    connection,
                    index * 200_000_000,
                    ROS2.scan.codec.encode(make_scan(time_s=index / 5))[: 9 if index == 3 else None],
                )
    with sqlite3.connect("bag/bag.db3") as database:
        database.execute("DELETE FROM message_definitions")
    assert (
        "several scan topics (/front, /rear): choose one with --scan-topic"
        in run_command("robot", "drive", "--log", "bag")[2]
    )
    summary = json.loads(
        run_command("robot", "navigate-turtlebot3", "--log", "bag", "--scan-topic", "rear", "--json")[1]
    )
    assert (summary["messages"], summary["malformed"]) == (4, 1)
    assert [word in " ".join(summary["notes"]) for word in ("no odometry", "straight ahead")] == [True, True]


def write_bag(scan, namespace="", transform_namespace=None, storage=StoragePlugin.MCAP, compression=None):
    """Write a bag of five scans from a robot at rest, whose scanner faces left."""
    mount = Transform("base_link", "laser", (0, 0, 0.2), heading_to_quaternion(np.pi / 2))
    writer = Writer("bag", version=9, storage_plugin=storage)
    if compression:
        writer.set_compression(compression, CompressionFormat.ZSTD)
    prefixes = (namespace if transform_namespace is None else transform_namespace, namespace, namespace)
    topics = (ROS2.transforms[0], ROS2.odometry, ROS2.scan)
    messages = (TransformMessage(0, (mount,)), make_odometry(0), scan)
    with writer:
        connections = [
            writer.add_connection(prefix + topic.name, topic.codec.name, typestore=TYPESTORE)
            for prefix, topic in zip(prefixes, topics, strict=True)
        ]
        for stamp_ns in range(200_000_000, 1_200_000_000, 200_000_000):
            for connection, topic, message in zip(connections, topics, messages, strict=True):
                writer.write(connection, stamp_ns, topic.codec.encode(message._replace(stamp_ns=stamp_ns)))
    return Path("bag")


@pytest.fixture
def run_replay(run_command):
    """Return a function that runs `jink robot --log`, and returns the summary."""
    return lambda path, *options, policy="navigate-turtlebot3": json.loads(
        run_command("robot", policy, "--log", path, "--json", *options)[1]
    )


@pytest.mark.parametrize("storage", StoragePlugin)
@pytest.mark.parametrize("compression", [None, CompressionMode.MESSAGE, CompressionMode.FILE])
def test_compressed_bags_and_bags_without_metadata_are_read(storage, compression, run_replay):
    path = write_bag(make_scan(), storage=storage, compression=compression)
    assert run_replay(path)["messages"] == 5
    if compression != CompressionMode.FILE:
        (path / "metadata.yaml").unlink()
        assert run_replay(path)["messages"] == 5


def test_the_mount_is_read_from_the_namespace_of_the_scan(run_replay):
    assert "facing 90° (/tf)" in run_replay(write_bag(make_scan(), "/bot1"))["scanner"]


def test_transforms_in_another_namespace_prevent_arming(run_replay):
    summary = run_replay(write_bag(make_scan(), "/bot1", "/bot2"))
    assert "(assumed)" in summary["scanner"]
    assert "would not arm" in summary["notes"][0]


def test_nan_for_no_return_stops_by_default_and_names_the_option(run_replay):
    scan = make_scan([(-1, 0.3)])
    path = write_bag(scan._replace(ranges_m=np.nan_to_num(scan.ranges_m, posinf=np.nan)))
    summary = run_replay(path)
    assert list(summary["states"]) == ["stopped: no valid readings"]
    assert "--nan-is-no-return" in summary["notes"][-1]
    assert "driving" in run_replay(path, "--nan-is-no-return")["states"]


@pytest.mark.parametrize(
    ("name", "policy", "options", "expected_state", "expected_text"),
    [
        ("namespaced_tf", "navigate-turtlebot3", (), "driving", "facing 90°"),
        ("keep200_nan", "navigate-jackal", (), "driving", "sees 200°"),
        ("keep160_nan", "roam-gap", ("--vehicle", "jackal", "--fov-deg", 150), "driving", "view of 160°"),
        ("range_max_varies", "navigate-jackal", (), "driving", "9.05 m or more"),
        ("nan_for_no_return", "navigate-turtlebot3", (), "stopped: no valid readings", "--nan-is-no-return"),
        ("db3_no_metadata", "navigate-turtlebot3", (), "driving", "360 beams"),
        ("mcap_zstd_message", "navigate-turtlebot3", (), "driving", "360 beams"),
    ],
)
def test_a_regression_bag_gives_its_expected_result(
    name, policy, options, expected_state, expected_text, shared_data_directory, run_replay
):
    summary = run_replay(shared_data_directory / "regressions/bags" / name, *options, policy=policy)
    assert summary["states"] == {expected_state: 30}
    assert expected_text in " ".join([summary["scanner"], *summary["notes"]])


def test_the_page_replaces_only_a_replay_page_unless_overwrite_is_set(run_command):
    arguments = ("robot", "drive", "--log", write_log("run.mcap"), "--out", "page.html")
    Path("page.html").write_text("mine")
    assert "--overwrite" in run_command(*arguments)[2]
    assert Path("page.html").read_text() == "mine"
    assert (run_command(*arguments, "--overwrite")[0], run_command(*arguments)[0]) == (0, 0)


def test_the_page_shows_the_scans_and_reports_incompatibilities(run_command, open_page):
    with open_recorder(Path("<b>.mcap"), PRESETS["turtlebot3"]) as write_message:
        write_message(0, Goal(0, 3, 0))
        for index in range(1, 9):
            write_message(index * 200_000_000, make_scan(time_s=index / 5))
    assert (
        run_command(
            "robot", "drive-f1tenth", "--log", "<b>.mcap", "--vehicle", "jackal", "--out", "log.html"
        )[0]
        == 0
    )
    page = open_page(Path("log.html"))
    page.locator("#scrub").fill("5")
    assert page.locator("#clock").inner_text() == "1.00 / 1.40 s"
    assert page.locator("#state").inner_text() in ("driving", "braking")
    assert all(
        phrase in page.inner_text("main") for phrase in ("<b>.mcap", "training vehicle", "every 0.2 s, and")
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("drive",), "simple car at 16 m/s"),
        (("flip", "--log", "run.mcap"), "only cars"),
        (("drive", "--log", "run.mcap", "--arm"), "cannot be armed"),
        (("drive", "--log", "run.mcap", "--record", "run.mcap"), "never overwrites"),
        (("drive", "--log", "run.mcap", "--scan-topic", "x"), "no scans on x: it has /odom"),
        (("drive", "--log", "run.mcap", "--namespace", "a b"), "namespace cannot be"),
        (("drive", "--log", "run.mcap", "--namespace", "a"), "no scans in the namespace a"),
        (("drive", "--log", "none.bag"), "No such file"),
        (("drive", "--log", "."), "ROS 2 bag"),
        (("drive", "--log", __file__), "is not a ROS 1 bag"),
        (("drive-f1tenth", "--max-speed-m-s", "nan"), "max_speed_m_s cannot"),
        (("drive-f1tenth", "--scan-topc", "x"), "'--scan-topic'"),
        (("drive-f1tenth", "--link", "lcm", "--url", "udpm://239.255.76.67:7667"), "add --network"),
    ],
)
def test_bad_input_gives_a_one_line_error(arguments, cause, run_command):
    write_log("run.mcap" if "." not in arguments else "run.lcmlog")
    exit_code, _, stderr = run_command("robot", *arguments)
    assert (exit_code, stderr.count("\n")) == (1, 1)
    assert cause in stderr


def test_missing_extra_error_includes_the_install_command(run_command, monkeypatch):
    monkeypatch.setitem(sys.modules, "cyclonedds", None)
    monkeypatch.delitem(sys.modules, "jink.deploy.transports.ros2.transport", raising=False)
    assert "pip install -e '.[ros]'" in run_command("robot", "drive-f1tenth")[2]
