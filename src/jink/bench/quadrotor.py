"""Benchmarks of the quadrotor."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jink.bench.peers.timer import measure_rate
from jink.bench.time_to_threshold import TRAINERS
from jink.bench.timing import (
    CPU_RATE_UNIT,
    PEERS_DIRECTORY,
    BenchmarkResult,
    create_single_env_workload,
    create_vector_env_workload,
    run_python_script,
)
from jink.core.arrays import Floats
from jink.tasks.flip.task import Flip

_ENV_ID = "jink/Flip-v0"
PHYSICS_RATE_HZ = 500  # Crazyflow's default.
SUBSTEP_COUNT = 25  # Physics steps per environment step.
HIGH_RATE_SETTINGS: dict[str, Any] = {
    "dt_s": SUBSTEP_COUNT / PHYSICS_RATE_HZ,
    "physics_dt_s": 1 / PHYSICS_RATE_HZ,
}
_STEPS_PER_CALL = 7
_ROTOR_COUNT = 4
_HOVER_COMMAND = 0.46
_COMMAND_STD = 0.02
_JINK_TIMEOUT_S = 600
_PEER_TIMEOUT_FACTOR = 40  # A peer is stopped at this multiple of jink's time.


def sample_hover_actions(num_envs: int) -> Floats:
    """Return actions [steps, num_envs, 4] near those of a hover."""
    shape = (_STEPS_PER_CALL, num_envs, _ROTOR_COUNT)
    return np.random.default_rng(0).normal(_HOVER_COMMAND, _COMMAND_STD, shape).astype(np.float32)


def _measure_physics_rate(aerodynamic_scale: float) -> float:
    """Return physics steps per CPU-second, including the cost of rewards and observations."""
    settings: dict[str, Any] = HIGH_RATE_SETTINGS | {"air": (aerodynamic_scale, aerodynamic_scale)}
    return SUBSTEP_COUNT * measure_rate(
        create_vector_env_workload(_ENV_ID, sample_hover_actions(1_024), **settings)
    )


def measure_physics() -> Iterator[BenchmarkResult]:
    """Yield the physics step rate without and with aerodynamics."""
    for label, aerodynamic_scale in [("off", 0), ("on", 1)]:
        yield BenchmarkResult(
            f"jink, RK4, aerodynamics {label}", _measure_physics_rate(aerodynamic_scale), CPU_RATE_UNIT
        )


def compare_with_peers(peer_python: Path) -> Iterator[BenchmarkResult]:
    """Yield the physics rates of jink and of the simulators installed for the interpreter `peer_python`."""
    script_path = PEERS_DIRECTORY / "quadrotor.py"
    crazyflow = run_python_script(peer_python, script_path, "Crazyflow", PHYSICS_RATE_HZ, SUBSTEP_COUNT)
    yield BenchmarkResult(f"Crazyflow {crazyflow['version']}, RK4", crazyflow["rate"], CPU_RATE_UNIT)
    for result in measure_physics():
        yield result
        yield BenchmarkResult("  against Crazyflow", result.value / crazyflow["rate"], "x")

    task = Flip()
    physics_rate_hz = round(1 / task.physics_dt_s)
    substep_count = round(task.dt_s / task.physics_dt_s)
    mujoco = run_python_script(peer_python, script_path, "MuJoCo", physics_rate_hz, substep_count)
    mujoco_real_time_factor = task.physics_dt_s * mujoco["rate"]
    actions = sample_hover_actions(100).reshape(-1, _ROTOR_COUNT)
    jink_real_time_factor = task.dt_s * measure_rate(create_single_env_workload(_ENV_ID, actions))
    unit = "simulated seconds per CPU-second"
    yield BenchmarkResult(f"MuJoCo {mujoco['version']}, RK4, one quadrotor", mujoco_real_time_factor, unit)
    yield BenchmarkResult("jink through gymnasium.make", jink_real_time_factor, unit)
    yield BenchmarkResult("  against MuJoCo", jink_real_time_factor / mujoco_real_time_factor, "x")


def _create_training_result(case: str, output: dict[str, Any]) -> BenchmarkResult:
    return BenchmarkResult(case, output["seconds"], f"s, {output['steps']:,} steps, {output['success']:.1%}")


def compare_time_to_threshold(peer_python: Path) -> Iterator[BenchmarkResult]:
    """Yield the training time to a 99% flip of jink and of the trainers installed for `peer_python`."""
    module = "jink.bench.time_to_threshold"
    jink_output = run_python_script(Path(sys.executable), "-m", module, "jink", _JINK_TIMEOUT_S)
    yield _create_training_result("jink, to a 99% flip", jink_output)
    timeout_s = _PEER_TIMEOUT_FACTOR * jink_output["seconds"]
    for peer_name in [name for name in TRAINERS if name != "jink"]:
        output = run_python_script(peer_python, "-m", module, peer_name, timeout_s)
        status = "to a 99% flip" if output["reached_threshold"] else "stopped"
        yield _create_training_result(f"{peer_name} ({output['version']}), {status}", output)
        unit = "x" if output["reached_threshold"] else "x or more"
        yield BenchmarkResult("  against jink", output["seconds"] / jink_output["seconds"], unit)
