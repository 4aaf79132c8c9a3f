"""Benchmarks of whole commands, and of the corresponding Python functions."""

import os
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jink
from jink.bench.samples import write_log, write_map
from jink.bench.timing import SHIPPED_POLICY_BY_TASK, BenchmarkResult, measure_duration_s, run_python_script
from jink.core.errors import JinkError
from jink.training.config import RunConfig
from jink.visualization.plot_writer import PlotWriter
from jink.visualization.report import write_report

_SHORT_TRAINING_OPTIONS = "--steps 1e6 --checks 1 --check-episodes 100 --finalists 1 --test-episodes 100"
_HELP_REPETITION_COUNT = 5


def measure_command_usage(
    *arguments: object, cache_directory: str | None = None, use_current_directory: bool = False
) -> dict[str, Any]:
    """Run `jink` in a subprocess and measure its resource usage.

    Args:
        arguments: The command-line arguments.
        cache_directory: The directory of the compilation cache. The default is the user's cache directory.
        use_current_directory: Whether to run in the current directory, instead of a temporary directory.

    Returns:
        The wall-clock time `seconds`, the CPU time `cpu_s` and the peak memory `memory_mb`.

    Raises:
        JinkError: If the command fails. A training run that finishes without learning is not a failure.
    """
    command = [Path(__file__).with_name("resource_usage.py"), sys.executable, "-m", "jink", *arguments]
    environment = os.environ | ({"JINK_CACHE": cache_directory} if cache_directory else {})
    with TemporaryDirectory() as temporary_directory:
        working_directory = None if use_current_directory else temporary_directory
        usage = run_python_script(
            Path(sys.executable), "-P", *command, cwd=working_directory, env=environment
        )
    if usage["error"] and "failed to learn" not in usage["error"]:
        raise JinkError(f"jink {' '.join(map(str, arguments))} failed: {usage['error']}")
    return usage


def _measure_command(label: str, *arguments: object, **options: Any) -> BenchmarkResult:
    usage = measure_command_usage(*arguments, **options)
    unit = f"s, {usage['cpu_s']:.1f} CPU-seconds, {usage['memory_mb']:,.0f} MB"
    return BenchmarkResult(label, usage["seconds"], unit)


def measure_commands(task_names: Sequence[str]) -> Iterator[BenchmarkResult]:
    """Yield the time of the commands of each of `task_names`, with an empty (cold) and a warm cache."""
    help_durations_s = [measure_command_usage("--help")["seconds"] for _ in range(_HELP_REPETITION_COUNT)]
    yield BenchmarkResult("jink --help", statistics.median(help_durations_s), "s")
    for task_name in task_names:
        policy_name = SHIPPED_POLICY_BY_TASK[task_name]
        has_own_policy = task_name != "hover"  # hover uses the shipped flip policy
        commands = [f"eval {policy_name}", f"replay {policy_name}"] if has_own_policy else []
        for command in (f"train {task_name} {_SHORT_TRAINING_OPTIONS}", *commands):
            label = command.replace(_SHORT_TRAINING_OPTIONS, "for 1M steps")
            with TemporaryDirectory() as cache_directory:
                for cache_state in ("cold", "warm"):
                    yield _measure_command(
                        f"jink {label}, {cache_state}", *command.split(), cache_directory=cache_directory
                    )


def measure_exports(task_names: Sequence[str]) -> Iterator[BenchmarkResult]:
    """Yield the time of `jink export` for the policy of each of `task_names`. An export uses no cache."""
    formats = ("c", "onnx") if find_spec("jax2onnx") else ("c",)
    for policy_name in dict.fromkeys(SHIPPED_POLICY_BY_TASK[name] for name in task_names):
        for format_name in formats:
            command = f"export {policy_name} --format {format_name}"
            yield _measure_command(f"jink {command}", *command.split())


def _create_report_writer(policy: Any, output_path: Path) -> Callable[[], object]:
    """Return a function that writes the report of a run of `policy` with a constant learning curve."""
    evaluation = jink.evaluate(policy, 10, seed=1)
    metrics: dict[str, float] = {}
    for key, estimate in evaluation.figures.items():
        metrics |= {key: estimate.value, f"{key}_low": estimate.low, f"{key}_high": estimate.high}
    curve = [metrics | {"steps": steps, "seconds": steps} for steps in range(1, 11)]
    training_config = RunConfig.resolve({"task": policy.task}).to_dict()
    summary = {"steps": 10, "chosen_steps": 10, "seconds": 10}
    trained_policy = replace(policy, training_config=training_config)
    plot_writer = PlotWriter(output_path.with_name("plots"))
    return partial(write_report, output_path, plot_writer, trained_policy, [evaluation], curve, [], summary)


def measure_python_api(task_names: Sequence[str]) -> Iterator[BenchmarkResult]:
    """Yield the wall-clock time of each Python function, after a warm-up on other episodes."""
    with TemporaryDirectory() as output_directory:
        for policy_name in dict.fromkeys(SHIPPED_POLICY_BY_TASK[name] for name in task_names):
            policy = jink.load_policy(policy_name)
            write_policy_report = _create_report_writer(policy, Path(output_directory, "report.html"))
            write_policy_report()
            functions: dict[str, Callable[[], object]] = {
                "load_policy": partial(jink.load_policy, policy_name),
                "evaluate": partial(jink.evaluate, policy),
                "replay": partial(jink.replay, policy, Path(output_directory, f"{policy_name}.html"), seed=2),
                "a run's report": write_policy_report,
            }
            for label, function in functions.items():
                yield BenchmarkResult(f"{policy_name}: {label}", measure_duration_s(function), "s")


def measure_input_scaling() -> Iterator[BenchmarkResult]:
    """Yield the time and the memory of each command on a typical input and on a 10x larger input."""
    with TemporaryDirectory() as input_directory:
        map_paths = [write_map(Path(input_directory), megapixels) for megapixels in (0.8, 8)]
        log_paths = [
            write_log(Path(input_directory, f"{scan_count}.lcmlog"), scan_count)
            for scan_count in (4_000, 40_000)
        ]
        cases: dict[str, tuple[str, list[Any]]] = {
            "1,000 episodes": ("eval drive --episodes", [1_000, 10_000]),
            "a replay of 120 s": ("replay drive --episode-s", [120, 1_200]),
            "4M steps of training": ("train drive --learner table --steps", [4_000_000, 40_000_000]),
            "1,024 environments": ("train hover --steps 2e6 --envs", [1_024, 10_240]),
            "108 beams": (f"train drive {_SHORT_TRAINING_OPTIONS} --beams", [108, 1_080]),
            "a field of 100 m": ("eval drive --episodes 200 --size-m", [100, 316]),
            "drawing a map of 0.8 megapixels": ("world", map_paths),
            "200 navigate episodes in that map": (
                "eval navigate-turtlebot3 --episodes 200 --world",
                map_paths,
            ),
            "200 roam episodes in that map": ("eval drive-turtlebot3 --episodes 200 --world", map_paths),
            "a log of 4,000 scans": ("robot drive-f1tenth --log", log_paths),
        }
        for case, (command, (typical_input, large_input)) in cases.items():
            measure_command_usage(*command.split(), typical_input)  # Warm up the cache.
            for label, argument in [(case, typical_input), ("  10x the input", large_input)]:
                yield _measure_command(label, *command.split(), argument)
