"""Prints the tuned gains of the velocity-obstacle baseline, for a car in generated arenas.

python scripts/tune_velocity_obstacle.py jackal 200
python scripts/tune_velocity_obstacle.py turtlebot3 100
"""

import sys

from tuning import tune_by_cross_entropy

from jink.policies.baselines.velocity_obstacle import VelocityObstacleGains, VelocityObstaclePlanner
from jink.tasks import make_task

EPISODE_STEPS = 250  # at least 2.5 times the mean of either car


def tune_gains(vehicle: str, episode_count: int) -> dict[str, float]:
    """Return the best gains for the car `vehicle`, by name, from `episode_count` episodes per candidate."""
    task = make_task("navigate", {"vehicle": vehicle, "dynamic_fraction": 1})
    task = task.replace(episode_s=EPISODE_STEPS * task.dt_s)

    def make_policy(gains: VelocityObstacleGains) -> VelocityObstaclePlanner:
        return VelocityObstaclePlanner("vo", task.name, task.to_dict(), gains)

    return tune_by_cross_entropy(VelocityObstacleGains(), make_policy, task, episode_count)


if __name__ == "__main__":
    print(tune_gains(sys.argv[1], int(sys.argv[2])))
