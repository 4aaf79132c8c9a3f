"""The fraction of the host's matrix multiplication rate that learning turns into network arithmetic."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from jink.bench.learners import create_learner, create_training_workload
from jink.bench.peers.timer import measure_rate
from jink.bench.timing import BenchmarkResult
from jink.learners.optimizer import Parameters
from jink.learners.rollout import RolloutLearner

_THREAD_COUNT = 2  # one simulates, and the other updates the networks
_MATRIX_SIZE = 1_024
_OPERATIONS_PER_MULTIPLY_ADD = 2
_CASES = {"drive": "neural", "flip": "ppo", "fly": "ppo", "navigate": "ppo", "roam": "ppo"}


def count_multiply_adds(parameters: Parameters, epoch_count: int) -> int:
    """Count the multiply-adds that multilayer perceptrons need for each environment step.

    A rollout has one forward pass. Each epoch has a forward pass, the gradients of the matrices, and the
    gradients of the inputs of every layer but the first. The optimizer's matrix products do not count.

    Args:
        parameters: The learner's parameter groups.
        epoch_count: The number of passes over each rollout.
    """
    count = 0
    for group in parameters.values():
        if isinstance(group, Mapping) and "w0" in group:
            size = sum(array.size for name, array in group.items() if name.startswith("w"))
            count += size + epoch_count * (3 * size - group["w0"].size)
    return count


def _measure_matrix_rate() -> float:
    """Return the float32 multiply-adds per second of NumPy's matrix product, on `_THREAD_COUNT` threads."""
    matrix = np.ones((_MATRIX_SIZE, _MATRIX_SIZE), np.float32)
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        rates = executor.map(
            lambda _: measure_rate(lambda: (matrix @ matrix).size * _MATRIX_SIZE, time.perf_counter),
            range(_THREAD_COUNT),
        )
        return sum(rates)


def measure_arithmetic_share() -> Iterator[BenchmarkResult]:
    """Yield the matrix rate of two cores, and the share of it that each task's default learner reaches."""
    for task_name, learner_name in _CASES.items():
        learner = create_learner(task_name, learner_name, _THREAD_COUNT)
        assert isinstance(learner, RolloutLearner)
        matrix_rate = _measure_matrix_rate()
        step_rate = measure_rate(create_training_workload(learner), time.perf_counter)
        network_rate = step_rate * count_multiply_adds(learner.parameters, learner.settings.epochs)
        gflops = _OPERATIONS_PER_MULTIPLY_ADD * matrix_rate / 1e9
        unit = f"% of the {gflops:.0f} GFLOP/s of two cores"
        yield BenchmarkResult(f"{task_name}: network arithmetic", 100 * network_rate / matrix_rate, unit)
