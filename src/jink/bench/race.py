"""Benchmarks of the race task."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from jink.bench.peers.timer import measure_rate
from jink.bench.timing import (
    CPU_RATE_UNIT,
    PEERS_DIRECTORY,
    BenchmarkResult,
    create_single_env_workload,
    create_vector_env_workload,
    run_python_script,
)
from jink.tasks import make_task
from jink.tasks.race.config import STATE_SPEC
from jink.tasks.task import Split
from jink.worlds.generators.circuits import Circuits

_ENV_ID = "jink/Race-v0"
_ENV_COUNT = 256
_START_COUNT = 64
_STEPS_PER_CALL = 25
_ACTION = (2.0, 0.0)  # straight ahead, from starts all around the lap
_EPISODE_S = 1.0
_RESOLUTION_M = 0.05


def _write_circuit_map(directory: Path) -> Path:
    """Write a generated circuit as a ROS map, and return the path of its YAML file."""
    world = Circuits().generate_world(np.random.default_rng(0))
    image = Image.new("L", [int(side_m / _RESOLUTION_M) for side_m in world.size_m], "white")
    for polygon_m in world.polygons:
        ImageDraw.Draw(image).polygon(
            ((polygon_m - world.corner_m) / _RESOLUTION_M).ravel().tolist(), "black"
        )
    image.transpose(Image.Transpose.FLIP_TOP_BOTTOM).save(directory / "circuit.png")
    metadata = {
        "image": "circuit.png",
        "resolution": _RESOLUTION_M,
        "origin": [*world.corner_m, 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.2,
    }
    path = directory / "circuit.yaml"
    path.write_text(json.dumps(metadata))  # JSON is valid YAML
    return path


def _sample_start_poses(map_path: Path) -> list[list[float]]:
    """Return x, y and the heading in radians of some of the task's starts."""
    env = make_task("race", {"world": map_path}).make_eval_env(Split.TEST, 0, range(_START_COUNT))
    env.reset()
    states = STATE_SPEC.unpack(env.get_true_state())
    cos, sin = states["heading"].T
    return np.column_stack([states["position_m"], np.arctan2(sin, cos)]).tolist()


def compare_with_peers(peer_python: Path, map_paths: Sequence[Path] = ()) -> Iterator[BenchmarkResult]:
    """Yield the step rates of jink and of f1tenth_gym on each ROS map, or else on a generated circuit."""
    with tempfile.TemporaryDirectory() as directory:
        for path in map_paths or [_write_circuit_map(Path(directory))]:
            arguments = (path, json.dumps(_sample_start_poses(path)), *_ACTION, _EPISODE_S)
            peer = run_python_script(peer_python, PEERS_DIRECTORY / "race.py", *arguments)
            yield BenchmarkResult(f"f1tenth_gym {peer['version']}, {path.name}", peer["rate"], CPU_RATE_UNIT)
            actions = np.full((_STEPS_PER_CALL, _ENV_COUNT, len(_ACTION)), _ACTION, np.float32)
            workloads = {
                f"make_vec of {_ENV_COUNT}": create_vector_env_workload(
                    _ENV_ID, actions, world=path, episode_s=_EPISODE_S
                ),
                "gymnasium.make": create_single_env_workload(
                    _ENV_ID, actions[:, 0], world=path, episode_s=_EPISODE_S
                ),
            }
            for interface, workload in workloads.items():
                step_rate = measure_rate(workload)
                yield BenchmarkResult(f"jink, {interface}, {path.name}", step_rate, CPU_RATE_UNIT)
                yield BenchmarkResult("  against f1tenth_gym", step_rate / peer["rate"], "x")
