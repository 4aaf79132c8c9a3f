"""Benchmarks of the readers of maps, meshes and logs, on a typical input and on one ten times as large."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium

from jink.bench.samples import write_log, write_map, write_mesh_world
from jink.bench.timing import BenchmarkResult
from jink.deploy.logs import Log
from jink.deploy.topics import TopicNames

_WARMUP_FRACTION = 0.1  # of the typical size, for an input that loads the libraries and the kernels


def _load_world(path: Path) -> None:
    """Read a world, find its free space, index it, and start an episode in it."""
    gymnasium.make("jink/Roam-v0", vehicle="turtlebot3", world=path, pool=1).reset(seed=0)


def _read_log(path: Path) -> None:
    deque(Log(path, TopicNames()), maxlen=0)


def _write_log(directory: Path, scan_count: float, suffix: str) -> Path:
    return write_log(directory / f"{scan_count:.0f}{suffix}", round(scan_count))


# The function that writes an input of a given size, the function that reads it, and the typical size.
_CASES: dict[str, tuple[Callable[[Path, Any], Path], Callable[[Path], None], float]] = {
    "a map of {:g} megapixels": (write_map, _load_world, 0.8),
    **{
        f"a {suffix} mesh of {{:,.0f}} triangles": (
            partial(write_mesh_world, suffix=suffix),
            _load_world,
            32_000,
        )
        for suffix in (".stl", ".obj", ".dae")
    },
    **{
        f"a {suffix} log of {{:,.0f}} scans": (partial(_write_log, suffix=suffix), _read_log, 4_000)
        for suffix in (".lcmlog", ".mcap")
    },
}


def measure_loading() -> Iterator[BenchmarkResult]:
    """Yield the CPU time that reading each kind of input takes. It needs the extras `meshes` and `ros`."""
    for case, (write_input, read_input, typical_size) in _CASES.items():
        with TemporaryDirectory() as directory:
            read_input(write_input(Path(directory), _WARMUP_FRACTION * typical_size))
            for size in (typical_size, 10 * typical_size):
                path = write_input(Path(directory), size)
                start_s = time.process_time()
                read_input(path)
                yield BenchmarkResult(case.format(size), time.process_time() - start_s, "CPU-seconds")
