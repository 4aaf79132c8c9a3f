"""The teacher of navigate, in closed loop."""

import numpy as np

from jink.tasks import make_task
from jink.tasks.task import Split

EPISODE_COUNT = 32


def test_teacher_reaches_goals_behind_obstacles():
    task = make_task("navigate", {"beams": 8, "awkwardness": 3, "episode_s": 40})
    env = task.make_eval_env(Split.VALIDATION, 0, range(EPISODE_COUNT))
    env.reset()
    has_arrived = np.zeros(EPISODE_COUNT, bool)
    is_running = np.ones(EPISODE_COUNT, bool)
    for _ in range(400):
        actions = env.compute_teacher_actions(env.get_privileged_observations())
        _, rewards, terminated, *_ = env.step(actions * [0.5, task.vehicle.turn_limit])
        has_arrived |= is_running & terminated & (rewards > 0)
        is_running &= ~terminated
    assert has_arrived.mean() > 0.8
