"""The result type, the workloads and the subprocess call that the benchmarks share."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from jink.bench.peers.timer import Workload
from jink.core.arrays import Array
from jink.core.errors import JinkError

PEERS_DIRECTORY = Path(__file__).parent / "peers"
CPU_RATE_UNIT = "steps per CPU-second"
SHIPPED_POLICY_BY_TASK = {
    "drive": "drive",
    "roam": "drive-f1tenth",
    "navigate": "navigate-jackal",
    "race": "race-f1tenth",
    "hover": "flip",
    "flip": "flip",
    "fly": "fly",
    "fly3d": "fly3d",
}


class BenchmarkResult(NamedTuple):
    """One measurement. The field names are the keys that `jink bench --json` prints."""

    case: str
    value: float
    unit: str


def measure_duration_s(function: Callable[[], object]) -> float:
    """Call `function`, and return its wall-clock time."""
    start_s = time.perf_counter()
    function()
    return time.perf_counter() - start_s


def create_vector_env_workload(
    env_id: str, action_sequence: Array, thread_count: int = 1, **settings: Any
) -> Workload:
    """Create a workload that steps a vector environment.

    Args:
        env_id: The Gymnasium ID.
        action_sequence: [steps, num_envs, ...], the actions of one call.
        thread_count: The number of simulation threads.
        settings: The task's settings.

    Returns:
        The workload. A step that only resets an environment is timed, but not counted.
    """
    num_envs = action_sequence.shape[1]
    env = gymnasium.make_vec(env_id, num_envs, threads=thread_count, **settings)
    env.reset(seed=0)

    def run_steps() -> float:
        reset_count = 0
        for actions in action_sequence:
            _, _, terminated, truncated, _ = env.step(actions)
            reset_count += int(np.count_nonzero(terminated)) + int(np.count_nonzero(truncated))
        return len(action_sequence) * num_envs - reset_count

    return run_steps


def create_single_env_workload(env_id: str, action_sequence: Array, **settings: Any) -> Workload:
    """Create a workload that steps one environment from `gymnasium.make`.

    Args:
        env_id: The Gymnasium ID.
        action_sequence: [steps, ...], the actions of one call.
        settings: The task's settings.

    Returns:
        The workload. Resets are timed, but not counted.
    """
    env = gymnasium.make(env_id, **settings)
    env.reset(seed=0)

    def run_steps() -> float:
        for action in action_sequence:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(action_sequence)

    return run_steps


def run_python_script(interpreter: Path, *arguments: object, **options: Any) -> dict[str, Any]:
    """Run a Python subprocess, and parse the last line of its standard output as JSON.

    Args:
        interpreter: The Python executable.
        arguments: The command-line arguments of `interpreter`.
        options: Keyword arguments for `subprocess.run`.

    Returns:
        The parsed object.

    Raises:
        JinkError: If the interpreter cannot be started, or exits with a nonzero status.
    """
    command = [str(argument) for argument in (interpreter, *arguments)]
    try:
        process = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    except OSError as error:
        raise JinkError(f"cannot run the Python interpreter {interpreter}: {error.strerror}") from error
    if process.returncode:
        _, _, last_error_line = process.stderr.strip().rpartition("\n")
        raise JinkError(f"{' '.join(command)} failed: {last_error_line}")
    return json.loads(process.stdout.splitlines()[-1])
