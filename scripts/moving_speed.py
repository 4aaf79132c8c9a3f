"""Print the CPU time of a Jackal's step among 20 moving obstacles, relative to a step without them."""

import time
from typing import Any

import numpy as np

from jink.tasks import make_task

ENV_COUNT = 512
STEP_COUNT = 20
REPETITION_COUNT = 15
WORLDS: dict[str, dict[str, Any]] = {"generated": {}, "empty 20 m room": {"world": {"size_m": 20}}}
LIDARS: dict[str, dict[str, Any]] = {"720 beams, 30 m": {}, "180 beams, 3 m": {"beams": 180, "range_m": 3}}
OBSTACLES: dict[str, dict[str, Any]] = {
    "none": {},
    "scripted": {"scripted_obstacles": 20},
    "pedestrians": {"pedestrians": 20},
}


def measure_step_times(settings: dict[str, Any]) -> dict[str, float]:
    """Return the minimum CPU time in seconds of one step, resets included, for each of `OBSTACLES`."""
    actions = np.random.default_rng(0).uniform((0, -2), (1.2, 2), (ENV_COUNT, 2)).astype(np.float32)
    envs = {
        name: make_task("navigate", settings | obstacles | {"pool": 64}).make_train_env(ENV_COUNT, threads=1)
        for name, obstacles in OBSTACLES.items()
    }
    times_s: dict[str, list[float]] = {name: [] for name in envs}
    for env in envs.values():
        env.reset(seed=0)
    for _ in range(REPETITION_COUNT):
        for name, env in envs.items():
            start_s = time.process_time()
            for _ in range(STEP_COUNT):
                env.step(actions)
            times_s[name].append((time.process_time() - start_s) / (STEP_COUNT * ENV_COUNT))
    return {name: min(values) for name, values in times_s.items()}


if __name__ == "__main__":
    for world_name, world in WORLDS.items():
        for lidar_name, lidar in LIDARS.items():
            step_times_s = measure_step_times(world | lidar)
            static_s = step_times_s.pop("none")
            ratios = ", ".join(f"{name} {time_s / static_s:.2f}" for name, time_s in step_times_s.items())
            print(f"{world_name}; {lidar_name}: {1e6 * static_s:.1f} µs; {ratios}")
