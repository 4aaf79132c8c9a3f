"""Times MuJoCo's ray casting: `python depth.py`, with the scenes of `bench/depth.py` as JSON on its input."""

import json
import sys
from importlib.metadata import version

import numpy as np
from mujoco_rays import MujocoRayCaster
from timer import measure_rate, pin_to_one_core

if __name__ == "__main__":
    pin_to_one_core()
    request = json.load(sys.stdin)
    rays = np.array(request["unit_rays"])
    images = []
    for scene in request["scenes"]:
        caster = MujocoRayCaster(scene["geoms"], scene["low_m"], scene["high_m"])
        images += [
            (caster, np.array(origin_m), rays @ np.transpose(rotation))
            for origin_m, rotation in scene["poses"]
        ]

    def cast_images() -> float:
        for caster, origin_m, directions in images:
            caster.cast_rays(origin_m, directions, request["max_distance_m"])
        return len(images) * len(rays)

    print(json.dumps({"version": version("mujoco"), "rate": measure_rate(cast_images)}))
