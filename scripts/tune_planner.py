"""Prints the tuned gains of the `fly3d-planner` baseline, for the default hall.

python scripts/tune_planner.py
"""

from tuning import tune_by_cross_entropy

from jink.policies.depth_autopilot.planner import Planner, make_planner_policy
from jink.tasks.fly3d.task import Fly3d

SPEED_LIMIT_RANGE_M_S = (2, 6)  # that of the results table
EPISODE_COUNT = 48

if __name__ == "__main__":
    task = Fly3d(speed_limit_m_s=SPEED_LIMIT_RANGE_M_S)
    print(tune_by_cross_entropy(Planner(), make_planner_policy, task, EPISODE_COUNT))
