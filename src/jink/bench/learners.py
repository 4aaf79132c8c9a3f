"""Benchmarks of the learners' training iterations, without start-up, validation or the report."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jink.backends.devices import has_gpu
from jink.bench.peers.timer import Workload, measure_rate
from jink.bench.timing import CPU_RATE_UNIT, PEERS_DIRECTORY, BenchmarkResult, run_python_script
from jink.learners import LEARNERS
from jink.learners.learner import Learner
from jink.training.config import RunConfig
from jink.training.trainer import Trainer

_PEERS_BY_LEARNER = {
    "neural": ("DQN", "DQN with jink's batches"),
    "ppo": ("PPO", "PPO with jink's batches"),
    "table": ("Q-learning",),
    "linear": ("linear SARSA(λ)",),
}
_HIDDEN_SIZES = [(64, 64), (128, 128), (256, 256), (512, 512, 512)]


def create_learner(
    task_name: str, learner_name: str, thread_count: int | None = None, **settings: Any
) -> Learner[Any]:
    """Create the learner of a training run on a task, with `settings` in place of the defaults."""
    config = RunConfig.resolve({"task": task_name, "learner": learner_name, **settings})
    return Trainer(config, thread_count).learner


def create_training_workload(learner: Learner[Any]) -> Workload:
    """Create a workload that runs one training iteration of `learner`."""

    def run_iteration() -> float:
        initial_steps = learner.steps
        learner.train_iteration()
        return learner.steps - initial_steps

    return run_iteration


def measure_learners(task_names: Sequence[str]) -> Iterator[BenchmarkResult]:
    """Yield the training rate of PPO on each of `task_names`, and of every learner on the drive task."""
    cases = [(name, learner) for name in task_names for learner in (LEARNERS if name == "drive" else ["ppo"])]
    for task_name, learner_name in cases:
        workload = create_training_workload(create_learner(task_name, learner_name))
        workload()
        start_s = time.perf_counter()
        start_cpu_s = time.process_time()
        step_rate = measure_rate(workload, time.perf_counter)
        core_count = (time.process_time() - start_cpu_s) / (time.perf_counter() - start_s)
        unit = f"steps per second, on {core_count:.1f} cores"
        yield BenchmarkResult(f"{task_name}: {learner_name}", step_rate, unit)


def measure_devices() -> Iterator[BenchmarkResult]:
    """Yield the training rate for several network sizes on each available device."""
    devices = ("cpu", "gpu") if has_gpu() else ("cpu",)
    for task_name, learner_name in [("drive", "neural"), ("flip", "ppo")]:
        for hidden_sizes in _HIDDEN_SIZES:
            for device in devices:
                learner = create_learner(
                    task_name, learner_name, thread_count=2, hidden=hidden_sizes, device=device
                )
                workload = create_training_workload(learner)
                case = f"{task_name}: {learner_name}, hidden {hidden_sizes}, {device}"
                yield BenchmarkResult(case, measure_rate(workload, time.perf_counter), "steps per second")


def compare_with_peers(peer_python: Path) -> Iterator[BenchmarkResult]:
    """Yield the training rates of jink and of the libraries installed for the interpreter `peer_python`."""
    for learner_name, peer_names in _PEERS_BY_LEARNER.items():
        jink_rate = measure_rate(
            create_training_workload(create_learner("drive", learner_name, thread_count=1))
        )
        yield BenchmarkResult(f"jink, {learner_name}", jink_rate, CPU_RATE_UNIT)
        for peer_name in peer_names:
            output = run_python_script(peer_python, PEERS_DIRECTORY / "learners.py", peer_name)
            yield BenchmarkResult(f"{output['version']}, {peer_name}", output["rate"], CPU_RATE_UNIT)
            yield BenchmarkResult("  jink relative to the peer", jink_rate / output["rate"], "x")
