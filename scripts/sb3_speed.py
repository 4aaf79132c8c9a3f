"""Compare the speed of the Stable-Baselines3 VecEnv with that of the native vector environment."""

import statistics
import time

import numpy as np

import jink
from jink.tasks.entry_points import make_vector_env

CASES = [("drive", 16), ("drive", 256), ("drive", 4_096), ("navigate", 256), ("flip", 256), ("fly", 256)]
REPETITION_COUNT = 31
STEP_COUNT = 50


def measure_cpu_time(step, actions):
    start_time_s = time.process_time()
    for step_actions in actions:
        step(step_actions)
    return time.process_time() - start_time_s


def compare_speeds(task, env_count):
    """Return the native steps a second, and the VecEnv's relative speed with its infos unread and read."""
    settings = {"threads": 1} | ({} if task == "flip" else {"pool": 64})
    native_env = make_vector_env(task, env_count, **settings)
    native_env.reset(seed=0)
    native_env.action_space.seed(0)
    vec_env = jink.make_sb3_env(task, env_count, seed=0, **settings)
    vec_env.reset()
    actions = [native_env.action_space.sample() for _ in range(STEP_COUNT)]
    steps = [native_env.step, vec_env.step, lambda step_actions: list(vec_env.step(step_actions)[3])]
    times_s = np.array([[measure_cpu_time(step, actions) for step in steps] for _ in range(REPETITION_COUNT)])
    ratios = np.median(times_s[:, :1] / times_s[:, 1:], axis=0)
    return STEP_COUNT * env_count / statistics.median(times_s[:, 0]), *ratios


if __name__ == "__main__":
    print("| task | environments | native steps/s | VecEnv | with every info built |\n|---|---|---|---|---|")
    for task, env_count in CASES:
        speed, ratio, read_ratio = compare_speeds(task, env_count)
        print(f"| {task} | {env_count:,} | {speed / 1e6:.1f}M | {ratio:.0%} | {read_ratio:.0%} |")
