"""Speed benchmarks, measured through the interfaces that users call."""

import pkgutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from jink.bench.timing import SHIPPED_POLICY_BY_TASK
from jink.core.errors import JinkError, get_choice

# The function of each part, by import path relative to this package.
STANDALONE_PARTS = {
    "environments": "environments:measure_environments",
    "beams": "drive:measure_simulator",
    "threads": "drive:measure_thread_scaling",
    "physics": "quadrotor:measure_physics",
    "depth": "depth:measure_depth_camera",
    "learners": "learners:measure_learners",
    "arithmetic": "arithmetic:measure_arithmetic_share",
    "devices": "learners:measure_devices",
    "gpu": "gpu:measure_gpu_training",
    "commands": "commands:measure_commands",
    "python": "commands:measure_python_api",
    "exports": "commands:measure_exports",
    "loading": "loading:measure_loading",
    "growth": "commands:measure_input_scaling",
}
PEER_PARTS = {
    "drive-peers": "drive:compare_with_peers",
    "flip-peers": "quadrotor:compare_with_peers",
    "depth-peers": "depth:compare_with_peers",
    "learner-peers": "learners:compare_with_peers",
    "race-peers": "race:compare_with_peers",
    "gpu-peers": "gpu:compare_with_peers",
    "race": "quadrotor:compare_time_to_threshold",
}
_PER_TASK_PARTS = ("environments", "learners", "commands", "python", "exports")


def run_benchmarks(
    parts: Sequence[str],
    peer_python: Path | None,
    track_paths: Sequence[Path] = (),
    task_names: Sequence[str] = (),
) -> Iterator[Any]:
    """Run benchmark parts in order.

    Args:
        parts: The names of the parts. If `parts` is empty, all of `PEER_PARTS` run if `peer_python` is set,
            and otherwise all of `STANDALONE_PARTS`.
        peer_python: The Python interpreter of an environment in which the peer libraries are installed.
        track_paths: The ROS maps of `race-peers`; by default a generated circuit.
        task_names: The tasks of the parts that measure each task; by default all built-in tasks.

    Yields:
        One `BenchmarkResult` per measurement.

    Raises:
        JinkError: If a name is unknown, a peer benchmark has no `peer_python`, or an argument is unused.
    """
    parts = parts or list(PEER_PARTS if peer_python else STANDALONE_PARTS)
    import_paths = [get_choice("part", name, STANDALONE_PARTS | PEER_PARTS) for name in parts]
    peer_parts = [name for name in parts if name in PEER_PARTS]
    if peer_parts and not peer_python:
        raise JinkError(
            f"--peers PYTHON is required for {', '.join(peer_parts)}; "
            "docs/performance.md shows how to install the peer libraries"
        )
    if track_paths and "race-peers" not in parts:
        raise JinkError("--track has no effect without the part race-peers")
    if task_names and not set(parts) & set(_PER_TASK_PARTS):
        raise JinkError(f"--task has no effect without one of the parts {', '.join(_PER_TASK_PARTS)}")
    for task_name in task_names:
        get_choice("task", task_name, SHIPPED_POLICY_BY_TASK)
    # The thread limit applies only to loaded libraries, so import the parts first.
    functions = [pkgutil.resolve_name(f"jink.bench.{import_path}") for import_path in import_paths]
    with threadpool_limits(1, "blas"):
        for name, function in zip(parts, functions, strict=True):
            if name == "race-peers":
                yield from function(peer_python, track_paths)
            elif name in _PER_TASK_PARTS:
                yield from function(task_names or list(SHIPPED_POLICY_BY_TASK))
            else:
                yield from function(peer_python) if name in PEER_PARTS else function()
