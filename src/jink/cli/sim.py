"""`jink sim`."""

from json import dumps
from pathlib import Path
from typing import Any

from jink.cli.options import forward_options
from jink.cli.output import print_evaluations, print_message
from jink.core.errors import get_choice

_TASK_NAMES = {"drive": "roam", "roam": "roam", "navigate": "navigate", "race": "race"}
_ROAM_EPISODE_S = 900


def serve_simulation(
    task: str = "drive",
    /,
    *,
    vehicle: str | None = None,
    episodes: str | None = None,
    seed: int = 0,
    fast: bool = False,
    record: Path | None = None,
    commands: str | None = None,
    link: str = "ros2",
    network: bool = False,
    url: str | None = None,
    namespace: str = "",
    scan_topic: str | None = None,
    odom_topic: str | None = None,
    goal_topic: str | None = None,
    command_topic: str | None = None,
    map_topic: str | None = None,
    json: bool = False,
    **setting: str,
) -> None:
    """Serve a simulated robot over ROS 2 or LCM, and evaluate the controller that drives it.

    Args:
        task: drive, race, or navigate to publish goals too.
        vehicle: A preset or a TOML file. By default turtlebot3, or f1tenth-race in a race.
        episodes: Number of episodes to run. Episode indices are the same as in jink eval.
        seed: Random seed of the episodes.
        fast: Step as soon as a command arrives, and not in real time.
        record: A new .mcap or .lcmlog file for all published messages and all commands.
        commands: ROS 2 command type: ackermann, twist-stamped or twist.
        link: Transport: ros2 or lcm.
        network: Allow communication with other hosts. A real robot could then receive the simulated scans.
        url: LCM provider URL.
        namespace: ROS namespace, for all topics whose names do not start with a slash.
        scan_topic: Scan topic. By default scan or LIDAR.
        odom_topic: Odometry topic. By default odom or POSE.
        goal_topic: Goal topic. By default goal_pose or GOAL.
        command_topic: Command topic. By default drive, cmd_vel or DRIVE.
        map_topic: ROS 2 topic for the world's map, or for the file that --map names. By default map.
        json: Print one JSON object at the end.
        setting: Any setting of the task, such as --world my_map.yaml.
    """
    options = dict(locals())
    from jink.deploy.sim_server import SimServerSettings, serve_episodes
    from jink.tasks import make_checked_task

    task_name = get_choice("task", task, _TASK_NAMES)
    settings = SimServerSettings.from_subset(options)
    vehicle = vehicle or ("f1tenth-race" if task_name == "race" else "turtlebot3")
    defaults = {"vehicle": vehicle} | ({"episode_s": _ROAM_EPISODE_S} if task_name == "roam" else {})

    def run_server(**overrides: Any) -> Any:
        car_task: Any = make_checked_task(task_name, defaults | overrides)
        return serve_episodes(car_task, settings, record, print_message)

    evaluation = forward_options(run_server, {}, setting, *options)
    if json and evaluation:
        outcomes = evaluation.outcomes
        episodes_by_key = {
            "failed": outcomes["failed"].tolist(),
            "episode_seconds": outcomes["seconds"].tolist(),
        }
        print(dumps(evaluation.plain() | episodes_by_key))
    elif json:
        print(dumps({"episodes": 0}))
    elif evaluation:
        print_evaluations([evaluation])
