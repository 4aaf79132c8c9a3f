"""Prints the results of racing policies on ROS maps, as the tables of docs/race.md.

python scripts/race_table.py MAP_DIRECTORY EPISODES POLICY... [--conditions]
"""

import sys
from pathlib import Path

import jink

SATURATING = {"tires": "saturating"}
CONDITIONS = {
    "saturating": SATURATING,
    "saturating, drive_priority 1": SATURATING | {"drive_priority": 1},
    "saturating, friction 0.8": SATURATING | {"friction": 0.8},
    "saturating, friction 0.8, drive_priority 1": SATURATING | {"friction": 0.8, "drive_priority": 1},
    "saturating, steering stop 0.26 rad": SATURATING | {"steering_stop_rad": 0.26},
    "proportional servo, 0.03 s more latency": {
        "servo": "proportional",
        "latency_s": 0.05,
        "speed_latency_s": 0.03,
    },
    "safety filter": {"safety_filter": True},
}


def print_row(label, policy, map_paths, episode_count, settings):
    """Print each map's lap time and completion rate, and the largest lateral acceleration percentile."""
    results = [jink.evaluate(policy, episode_count, world=path, **settings) for path in map_paths]
    cells = [f"{result['lap_s'].value:.2f} s, {result['completed'].value:.1%}" for result in results]
    lateral_m_s2 = max(result["lateral_p99_m_s2"].value for result in results)
    print(f"| {label} | {' | '.join(cells)} | {lateral_m_s2:.1f} |")


if __name__ == "__main__":
    directory, episodes, *policies = (argument for argument in sys.argv[1:] if argument != "--conditions")
    paths = sorted(Path(directory).glob("*.yaml"))
    print(f"| | {' | '.join(path.stem for path in paths)} | lateral (m/s²) |")
    for policy in policies:
        rows = CONDITIONS if "--conditions" in sys.argv else {policy: {}}
        for label, settings in rows.items():
            print_row(label, policy, paths, int(episodes), settings)
