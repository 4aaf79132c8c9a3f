"""Prints the CPU time of the global planner on ROS maps: python scripts/plan_timing.py MAP.yaml ..."""

import importlib
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from jink.routes.planner import Planner, UnreachableGoalError
from jink.routes.settings import load_map
from jink.vehicles.car.config import PRESETS
from jink.worlds.occupancy import FREE

PLAN_COUNT = 20
GOAL_TOLERANCE_M = 0.2


def measure_plan_ms(planner: Planner, start_m: complex, goal_m: complex, obstacles_m: np.ndarray) -> float:
    """Return the CPU time of one plan. An unreachable goal costs the same search."""
    start_s = time.process_time()
    with suppress(UnreachableGoalError):
        planner.plan_path(start_m, goal_m, obstacles_m)
    return 1_000 * (time.process_time() - start_s)


def print_times(path: Path) -> None:
    """Plan between random free cells of the map at `path`, and print the times."""
    start_s = time.process_time()
    occupancy = load_map(path)
    load_ms = 1_000 * (time.process_time() - start_s)
    cells = np.random.default_rng(0).choice(np.argwhere(occupancy.cells == FREE), (PLAN_COUNT, 3))
    points_m = occupancy.transform_to_map(cells[..., ::-1] + 0.5) @ [1, 1j]
    planner = Planner(occupancy, PRESETS["turtlebot3"], GOAL_TOLERANCE_M)
    first_ms, *later_ms = (measure_plan_ms(planner, start, goal, np.empty(0)) for start, goal, _ in points_m)
    replan_ms = [measure_plan_ms(planner, row[0], row[1], row[2:]) for row in points_m]
    print(
        f"{path}: {occupancy.cells.size:,} cells, read in {load_ms:.0f} ms; first plan {first_ms:.0f} ms; "
        f"medians: later plans {np.median(later_ms):.0f} ms, replans {np.median(replan_ms):.0f} ms"
    )


if __name__ == "__main__":
    importlib.import_module("scipy.sparse.csgraph")
    for argument in sys.argv[1:]:
        print_times(Path(argument))
