"""Times f1tenth_gym with 1,080 beams: `python race.py MAP_YAML POSES_JSON SPEED STEERING EPISODE_S`.

A step is one Euler step of 0.01 s, one scan and the collision check, on one core and without the Gym wrapper.
"""

import importlib.util
import itertools
import json
import sys
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from timer import Workload, measure_rate, pin_to_one_core

DT_S = 0.01
PARAMETERS = {
    "mu": 1.0489, "C_Sf": 4.718, "C_Sr": 5.4562, "lf": 0.15875, "lr": 0.17145, "h": 0.074, "m": 3.74,
    "I": 0.04712, "s_min": -0.4189, "s_max": 0.4189, "sv_min": -3.2, "sv_max": 3.2, "v_switch": 7.319,
    "a_max": 9.51, "v_min": -5.0, "v_max": 20.0, "width": 0.31, "length": 0.58,
}  # fmt: skip


def import_simulator() -> Any:
    """Import the simulator without its packages' initializers, which need Gym 0.19 and OpenGL."""
    spec = importlib.util.find_spec("f110_gym")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("f110_gym is not installed")
    root = Path(spec.origin).parent
    for name, directory in [("f110_gym", root), ("f110_gym.envs", root / "envs")]:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(directory)]
    return importlib.import_module("f110_gym.envs.base_classes")


def create_workload(
    map_path: Path, poses: Any, speed_m_s: float, steering_rad: float, episode_s: float
) -> Workload:
    """Create a workload that runs one episode, from the next of `poses`, with a constant action."""
    module = import_simulator()
    simulator = module.Simulator(PARAMETERS, 1, seed=0, time_step=DT_S, integrator=module.Integrator.Euler)
    image_path = next(path for suffix in (".png", ".pgm") if (path := map_path.with_suffix(suffix)).exists())
    simulator.set_map(str(map_path), image_path.suffix)
    action = np.array([[steering_rad, speed_m_s]])
    starts = itertools.cycle(np.array(poses)[:, None])

    def run_episode() -> float:
        simulator.reset(next(starts))
        step_count = 0
        has_collided = False
        while step_count < episode_s / DT_S and not has_collided:
            has_collided = simulator.step(action)["collisions"][0]
            step_count += 1
        return step_count

    return run_episode


if __name__ == "__main__":
    pin_to_one_core()
    map_argument, poses_argument, *numbers = sys.argv[1:]
    workload = create_workload(Path(map_argument), json.loads(poses_argument), *map(float, numbers))
    print(json.dumps({"version": version("f110_gym"), "rate": measure_rate(workload)}))
