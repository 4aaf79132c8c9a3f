"""Benchmarks of each task's Gymnasium environments and policy runner, alternating as in a user's loop."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np

from jink.bench.peers.timer import measure_rate
from jink.bench.timing import CPU_RATE_UNIT, SHIPPED_POLICY_BY_TASK, BenchmarkResult
from jink.policies.loading import load_policy
from jink.tasks import get_environment_id

_WARMUP_STEPS = 50
_REPETITION_DURATION_S = 0.04


class _TimedControlLoop:
    """Runs a shipped policy on one thread, and times the environment and the policy separately."""

    def __init__(self, task_name: str, num_envs: int | None) -> None:
        """Create a vector environment of size `num_envs`, or a single environment if `num_envs` is None."""
        env_id = get_environment_id(task_name)
        self._is_single_env = num_envs is None
        self._policy_runner = load_policy(SHIPPED_POLICY_BY_TASK[task_name]).start(num_envs or 1)
        start_s = time.perf_counter()
        self._env: Any = (
            gymnasium.make_vec(env_id, num_envs, threads=1) if num_envs else gymnasium.make(env_id)
        )
        self._observations, _ = self._env.reset(seed=0)
        self.creation_time_s = time.perf_counter() - start_s
        self._done_mask = np.zeros(num_envs or 1, bool)
        self.env_time_s = 0.0
        self.policy_time_s = 0.0
        for _ in range(_WARMUP_STEPS):
            self.run_step()

    def run_step(self) -> float:
        """Run one control step, and return the number of environments that stepped rather than reset."""
        observations = np.atleast_2d(self._observations)
        policy_start_s = time.perf_counter()
        actions = self._policy_runner.act(observations)
        env_start_s = time.perf_counter()
        if self._is_single_env and self._done_mask[0]:
            self._observations, _ = self._env.reset()
            terminated = False
            truncated = False
        else:
            env_actions = actions[0] if self._is_single_env else actions
            self._observations, _, terminated, truncated, _ = self._env.step(env_actions)
        self.env_time_s += time.perf_counter() - env_start_s
        self.policy_time_s += env_start_s - policy_start_s
        reset_mask = self._done_mask
        self._policy_runner.reset(reset_mask)
        self._done_mask = np.atleast_1d(terminated | truncated)
        return float(np.count_nonzero(~reset_mask))


def _measure_task(task_name: str, num_envs: int | None) -> Iterator[BenchmarkResult]:
    loop = _TimedControlLoop(task_name, num_envs)
    interface = f"make_vec of {num_envs:,}" if num_envs else "gymnasium.make"
    env_rate = measure_rate(loop.run_step, lambda: loop.env_time_s, _REPETITION_DURATION_S)
    yield BenchmarkResult(f"{task_name}: {interface}", env_rate, CPU_RATE_UNIT)
    if num_envs == 64:  # the kernels are loaded by now
        yield BenchmarkResult(f"{task_name}: {interface} and reset", loop.creation_time_s, "s")
    if num_envs in (1, 4_096):
        policy_rate = measure_rate(loop.run_step, lambda: loop.policy_time_s, _REPETITION_DURATION_S)
        yield BenchmarkResult(f"{task_name}: act for {num_envs:,}", policy_rate, CPU_RATE_UNIT)


def measure_environments(task_names: Sequence[str]) -> Iterator[BenchmarkResult]:
    """Yield the step rates of the environments and the policy of each of `task_names`, by batch size."""
    for task_name in task_names:
        for num_envs in (None, 1, 64, 4_096):
            yield from _measure_task(task_name, num_envs)
