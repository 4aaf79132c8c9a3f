"""`jink robot`."""

from json import dumps
from pathlib import Path
from typing import Any

from jink.cli.options import forward_options
from jink.cli.output import print_message
from jink.core.errors import JinkError


def run_robot(
    policy: str,
    /,
    *,
    task: str | None = None,
    arm: bool = False,
    log: Path | None = None,
    out: Path | None = None,
    overwrite: bool = False,
    record: Path | None = None,
    max_speed_m_s: float = 1.0,
    safety_margin_m: float | None = None,
    moving_margin_m: float | None = None,
    braking_fraction: float | None = None,
    understeer: float | None = None,
    swerve: bool | None = None,
    map: Path | None = None,
    map_topic: str | None = None,
    map_frame: str | None = None,
    waypoints: str | None = None,
    path_topic: str | None = None,
    path_timeout_s: float | None = None,
    localizer_timeout_s: float | None = None,
    link: str = "ros2",
    network: bool = False,
    url: str | None = None,
    namespace: str = "",
    scan_topic: str | None = None,
    odom_topic: str | None = None,
    goal_topic: str | None = None,
    command_topic: str | None = None,
    mount: str | None = None,
    upside_down: bool = False,
    nan_is_no_return: bool = False,
    allow_empty_scans: bool = False,
    wait_s: float = 5.0,
    seconds: float | None = None,
    json: bool = False,
    **setting: str,
) -> None:
    """Drive a real car over ROS 2 or LCM, or compute a policy's commands offline from a log.

    Args:
        policy: A car's run directory, policy file, ONNX file, shipped policy or baseline, or module:name.
        task: The task of a function, or of an ONNX model that jink did not export.
        arm: Send the commands. Without this flag, commands are only printed.
        log: A ROS 1 bag, a ROS 2 bag or an LCM log to replay in place of a live robot.
        out: The log's replay page. By default the first unused name of replay-1.html, replay-2.html, ...
        overwrite: Let --out replace an existing file that is not a replay page.
        record: A new .mcap or .lcmlog file for all received messages and all commands.
        max_speed_m_s: Speed limit for every point of the body, which also limits the yaw rate.
        safety_margin_m: Clearance at which the safety filter stops. By default it depends on the car.
        moving_margin_m: Clearance under which the car does not approach a moving obstacle; by default 0.4.
        braking_fraction: Fraction of the car's deceleration to rely on; by default 0.5, or 0.7 in a race.
        understeer: Fraction of the steering angle that may be missing; by default 0.5, or 0 in a race.
        swerve: Let a steered car keep its speed if it could stop along another arc. The default in a race.
        map: The YAML file of a ROS map, on which to plan a path to each goal.
        map_topic: The OccupancyGrid topic to plan on, in place of --map; usually map.
        map_frame: The frame of --map. By default map.
        waypoints: Positions to visit as soon as the robot is armed, such as "1,2 4,-1", or a CSV file.
        path_topic: The Path topic of another planner to follow, in place of goals; plan for Nav2.
        path_timeout_s: The age at which a path is stale, and stops the robot. By default 3.
        localizer_timeout_s: The time without an update of the pose at which a route stops. By default 2.
        link: Transport: ros2 or lcm.
        network: Allow communication with other hosts, and not only on loopback.
        url: LCM provider URL.
        namespace: The robot's ROS namespace, for all topics whose names do not start with a slash.
        scan_topic: Scan topic. Required if there are several scan topics.
        odom_topic: Odometry topic. Required if there are several odometry topics and none is odom or POSE.
        goal_topic: Goal topic. By default goal_pose or GOAL.
        command_topic: Command topic. By default drive if it has a subscriber, or else cmd_vel; or DRIVE.
        mount: The scanner's x and y in metres and heading in degrees. Overrides the robot's transforms.
        upside_down: The scanner is mounted upside down, and the transforms omit that rotation.
        nan_is_no_return: The scanner's driver sends NaN for a beam with no return.
        allow_empty_scans: Drive before the scanner has given a valid return, as in a large empty area.
        wait_s: Timeout for finding the robot.
        seconds: Stop after this many seconds.
        json: Print one JSON object at the end.
        setting: The car, such as --vehicle f1tenth for a policy of the simple car.
    """
    options = dict(locals())
    from jink.core.files import check_output_path, find_unused_path
    from jink.deploy.control_loop import run_live
    from jink.deploy.controller import ControllerSettings, create_controller, load_car_policy
    from jink.deploy.preflight import LiveSettings

    controller_settings = ControllerSettings.from_subset(
        {name: value for name, value in options.items() if value is not None}
    )
    live_settings = LiveSettings.from_subset(options)
    if log and arm:
        raise JinkError("a --log replay sends no commands, and cannot be armed: remove --arm")
    if out and not log:
        raise JinkError("--out names the replay page of a --log; use --record to save a live run")

    def run_controller(**overrides: Any) -> dict[str, Any]:
        car_policy = load_car_policy(policy, task, overrides)
        if not log:
            return run_live(
                create_controller(car_policy, overrides, controller_settings, is_live=True),
                live_settings,
                record,
                print_message,
            )
        from jink.deploy.log_replay import replay_log
        from jink.deploy.logs import Log

        page_path = check_output_path(
            out or find_unused_path("replay", ".html"), ".html", overwrite=overwrite
        )
        summary = replay_log(
            car_policy, overrides, controller_settings, Log(log, live_settings), page_path, record
        )
        return summary | {"page": str(page_path)}

    summary = forward_options(run_controller, {}, setting, *options)
    print(dumps(summary) if json else _format_summary(summary))


def _format_summary(summary: dict[str, Any]) -> str:
    state_counts = ", ".join(f"{scan_count:,} {state}" for state, scan_count in summary["states"].items())
    count_summary = f"Scans: {state_counts or 'none'}. Malformed messages: {summary['malformed']}."
    if "page" not in summary:
        latency = f"{summary['median_delay_ms']:.2f} ms, and 99% within {summary['p99_delay_ms']:.2f} ms"
        return f"{count_summary} From scan to command: {latency}."
    command_ranges = ", ".join(
        f"{name} {summary[name][0]:.2f} to {summary[name][1]:.2f}" for name in ("speed_m_s", "yaw_rate_rad_s")
    )
    lines = [f"{summary['topic']}: {summary['scanner']}", count_summary, f"Commands: {command_ranges}."]
    return "\n".join([*lines, *summary["notes"], f"Open {summary['page']} to see the replay."])
