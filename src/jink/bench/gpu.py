"""Benchmarks of training and simulation wholly on a GPU. Times are wall-clock times."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import jax

import jink
from jink.backends.devices import has_gpu
from jink.bench.commands import measure_command_usage
from jink.bench.peers.timer import measure_rate
from jink.bench.quadrotor import HIGH_RATE_SETTINGS, PHYSICS_RATE_HZ, SUBSTEP_COUNT, sample_hover_actions
from jink.bench.timing import PEERS_DIRECTORY, BenchmarkResult, run_python_script
from jink.tasks.jax_api import make_jax_env
from jink.training.config import RunConfig
from jink.training.device_loop import DeviceLoop
from jink.training.trainer import Trainer

_CASES = (("flip", 1), ("flip", 100), ("drive", 1))
"""The task and the number of seeds."""
_REPETITION_COUNT = 3
_STUDY_SOURCE = 'task = "flip"\nseeds = 100\nstep_sizes = [1]\n[arms.default]\n'
_MIN_SUCCESS_RATE = 0.99
_PHYSICS_ENV_COUNTS = (2**16, 2**20)
_RATE_UNIT = "steps per second"
_NO_GPU_RESULT = BenchmarkResult("GPUs that JAX finds", 0, "")


def measure_gpu_training() -> Iterator[BenchmarkResult]:
    """Yield the times to set up and to run each case's whole default budget, without validation."""
    if not has_gpu():
        yield _NO_GPU_RESULT
        return
    for task_name, seed_count in _CASES:
        config = RunConfig.resolve({"task": task_name, "device": "gpu"})
        seeds = range(seed_count)
        learners = list(map(Trainer(config, thread_count=1).create_learner, seeds))
        setup_times_s = []
        learning_times_s = []
        for _ in range(_REPETITION_COUNT):
            start_s = time.perf_counter()
            loop = DeviceLoop(config, learners, seeds)
            setup_times_s.append(time.perf_counter() - start_s)
            *_, final_reports = loop.iter_reports(includes_optimizer_state=False)
            learning_times_s.append(time.perf_counter() - start_s - setup_times_s[-1])
        case = f"{task_name}, {seed_count} seeds"
        learning_s = statistics.median(learning_times_s)
        yield BenchmarkResult(f"{case}: first setup, with any compilation", setup_times_s[0], "s")
        yield BenchmarkResult(f"{case}: setup from the cache", setup_times_s[-1], "s")
        yield BenchmarkResult(f"{case}: learning", learning_s, "s")
        yield BenchmarkResult(case, seed_count * final_reports[0].steps[-1] / learning_s, _RATE_UNIT)
    yield from _measure_study()


def _measure_study() -> Iterator[BenchmarkResult]:
    """Yield the time of a whole `jink study` command, which also validates and tests, and its result."""
    with tempfile.TemporaryDirectory() as directory:
        study_path = Path(directory, "flips.toml")
        study_path.write_text(_STUDY_SOURCE, encoding="utf-8")
        usage = measure_command_usage("study", study_path, "--device", "gpu", "--out", Path(directory, "out"))
        rows = jink.study(study_path, device="gpu", out=Path(directory, "out"), progress=False).rows
    case = f"jink study, {len(rows)} seeds of the flip"
    yield BenchmarkResult(case, usage["seconds"], "s")
    solved_count = sum(row["success"] >= _MIN_SUCCESS_RATE for row in rows)
    yield BenchmarkResult(f"{case}: success of at least {_MIN_SUCCESS_RATE:.0%}", solved_count, "seeds")


def _measure_physics_rate(env_count: int) -> float:
    """Return physics steps per second, including aerodynamics, rewards, observations and resets."""
    env = make_jax_env("flip", **HIGH_RATE_SETTINGS)
    key = jax.random.key(0)
    state, _ = jax.jit(env.reset, static_argnums=1)(key, (env_count,))
    step_env = jax.jit(env.step)
    action_sequence = jax.device_put(list(sample_hover_actions(env_count)))

    def run_steps() -> float:
        nonlocal state
        for actions in action_sequence:
            state, time_step = step_env(key, state, actions)
            jax.block_until_ready(time_step)
        return len(action_sequence) * env_count * SUBSTEP_COUNT

    return measure_rate(run_steps, time.perf_counter)


def compare_with_peers(peer_python: Path) -> Iterator[BenchmarkResult]:
    """Yield the physics rates of jink and of the Crazyflow that is installed for `peer_python`."""
    if not has_gpu():
        yield _NO_GPU_RESULT
        return
    script_path = PEERS_DIRECTORY / "quadrotor.py"
    crazyflow = run_python_script(
        peer_python, script_path, "Crazyflow", PHYSICS_RATE_HZ, SUBSTEP_COUNT, "gpu"
    )
    yield BenchmarkResult(f"Crazyflow {crazyflow['version']}, RK4, GPU", crazyflow["rate"], _RATE_UNIT)
    step_rate = max(map(_measure_physics_rate, _PHYSICS_ENV_COUNTS))
    yield BenchmarkResult("jink, RK4, aerodynamics on, GPU", step_rate, _RATE_UNIT)
    yield BenchmarkResult("  against Crazyflow", step_rate / crazyflow["rate"], "x")
