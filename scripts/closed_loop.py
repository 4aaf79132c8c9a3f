"""Compares `jink robot` in closed loop with `jink eval`, episode by episode.

    python -m scripts.closed_loop process|ros2|lcm POLICY EPISODES [--fast] [--SETTING VALUE ...]

`process` runs the robot's controller, with its health monitor, in this process. `ros2` and `lcm` run
`jink robot` against `jink sim` on loopback. Both sides get the settings, and the robot's speed cap.
"""

import json
import socket
import subprocess
import sys
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import numpy as np

import jink
from jink.policies.safety.settings import ROBOT_SPEED_CAP_M_S, SafetySettings
from jink.vehicles.car.config import get_car_name
from tests.deploy.fault_injection import compute_outcomes, run_episodes

SIM_EXIT_TIMEOUT_S = 10  # over LCM, the robot exits as soon as the simulator closes its broker


def start_jink(*arguments):
    """Start a jink command that prints its result as JSON."""
    command = [sys.executable, "-m", "jink", *arguments, "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def parse_settings(options):
    """Return `--name value` pairs as keyword arguments."""
    pairs = [option for option in options if option != "--fast"]
    return {name[2:].replace("-", "_"): value for name, value in zip(pairs[::2], pairs[1::2], strict=True)}


def format_options(settings, names):
    """Return the entries of `settings` that are in `names`, as options."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items() if name in names]


def wait_for_simulator(sim, robot):
    """Return the output of the process `sim`. Exit if `robot` ends first, since `sim` would wait forever."""
    with ThreadPoolExecutor(2) as executor:
        sim_output, robot_output = (executor.submit(process.communicate) for process in (sim, robot))
        try:
            wait([sim_output, robot_output], return_when=FIRST_COMPLETED)
            return sim_output.result(SIM_EXIT_TIMEOUT_S)[0]
        except TimeoutError:
            sys.exit(f"jink robot exited with status {robot.returncode}:\n{robot_output.result()[1]}")
        finally:
            sim.terminate()
            robot.terminate()


def run_live(transport, policy, evaluation, settings, is_fast):
    """Return whether each episode of `jink sim` failed under `jink robot`, and its duration."""
    safety_names = set(SafetySettings.get_setting_names())
    link_options = [f"--link={transport}"]
    if transport == "lcm":
        with socket.create_server(("127.0.0.1", 0)) as server:
            link_options.append(f"--url=tcpq://127.0.0.1:{server.getsockname()[1]}")
    task = evaluation.task
    task_settings = {"vehicle": get_car_name(task.vehicle), "episode_s": task.episode_s} | settings
    sim_options = format_options(task_settings, task_settings.keys() - safety_names) + ["--fast"] * is_fast
    sim = start_jink("sim", task.name, f"--episodes={evaluation.episodes}", *link_options, *sim_options)
    next(line for line in sim.stderr if line.startswith("Serving"))
    robot_names = safety_names | ({"vehicle"} if jink.load_policy(policy).task == "drive" else set())
    robot_options = ["--arm", *link_options, *format_options(settings, robot_names)]
    result = json.loads(wait_for_simulator(sim, start_jink("robot", policy, *robot_options)))
    return np.array(result["failed"]), np.array(result["episode_seconds"])


if __name__ == "__main__":
    transport, policy, episode_count, *options = sys.argv[1:]
    settings = {"max_speed_m_s": ROBOT_SPEED_CAP_M_S} | parse_settings(options)
    evaluation = jink.evaluate(policy, int(episode_count), **settings)
    if transport == "process":
        episodes = run_episodes(policy, evaluation.episodes, **settings)
        failed, durations_s = compute_outcomes(episodes)
        print(
            "Faults:",
            [
                (index, *map(str, episode.stop_states))
                for index, episode in enumerate(episodes)
                if episode.stop_states
            ],
        )
    else:
        failed, durations_s = run_live(transport, policy, evaluation, settings, "--fast" in options)
    expected_failed = evaluation.outcomes["failed"]
    print(f"Failures: {failed.sum()} on the robot, and {expected_failed.sum()} in jink eval.")
    print(f"The same outcome in {np.sum(failed == expected_failed)} of {len(failed)} episodes.")
    succeeded = ~(failed | expected_failed)
    ratios = durations_s[succeeded] / evaluation.outcomes["seconds"][succeeded]
    total_ratio = durations_s[succeeded].sum() / evaluation.outcomes["seconds"][succeeded].sum()
    print(
        f"Of {len(ratios)} that succeed in both, {np.sum(abs(ratios - 1) <= 0.05)} take the same time within "
        f"5%. Their total time differs by {total_ratio - 1:+.1%}."
    )
