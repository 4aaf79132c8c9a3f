"""Evaluates policies on batches of episodes, in a pool of threads or processes."""

import importlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from jink.backends.parallel import count_cores
from jink.core.config import Count, Seed, Settings
from jink.evaluation.deployment import DeployedRunner
from jink.evaluation.episodes import load_baseline, load_deployment, run_batch, split_into_batches
from jink.evaluation.result import Evaluation
from jink.evaluation.worker_processes import can_fork, map_in_forked_processes
from jink.interop.loading import PolicySource
from jink.policies.policy import LearnedPolicy, Policy
from jink.policies.safety.settings import SafetySettings
from jink.tasks.task import Split, Task

_MAX_THREAD_COUNT = 4  # a large part of each step holds the GIL, so more threads add no speed
_MAX_PROCESS_COUNT = 4  # limits the memory
_FORKED_TASK_NAMES = ("roam", "navigate", "race")  # building their worlds holds the GIL for seconds


class EpisodeSelection(Settings):
    """The number of test episodes to run, and the seed that selects the episodes."""

    episodes: Annotated[Count, Field(le=10_000_000)]
    seed: Seed


def evaluate(
    policy: PolicySource, episodes: int = 1_000, seed: int = 0, *, task: str | None = None, **settings: Any
) -> Evaluation:
    """Evaluate a policy on held-out test episodes, which training and validation never use.

    Args:
        policy: A policy, a run directory, a policy file, an ONNX file, a shipped name, a baseline, a
            function or `"module:name"`.
        episodes: The number of episodes, each in a separate world.
        seed: The random seed. The same seed gives every policy the same episodes.
        task: The task of a function, or of an ONNX model that jink did not export.
        settings: Overrides of the task that the policy was trained on, such as `world="maze"`. A real
            car runs behind the safety filter, except in a benchmark's worlds. `safety_filter` turns it on
            or off, and `max_speed_m_s` and its margins are settings too.

    Returns:
        The outcome of each episode, and the task's metrics with their 95% confidence intervals.

    Raises:
        JinkError: If the policy cannot be loaded, or a setting is invalid, incompatible or without effect.
    """
    loaded_policy, loaded_task, safety, selection = _parse_arguments(policy, episodes, seed, task, settings)
    pairs = [(loaded_policy, loaded_task)]
    (evaluation,) = evaluate_policies(pairs, Split.TEST, selection.seed, selection.episodes, safety=safety)
    return evaluation


def evaluate_with_baseline(
    policy: PolicySource, episodes: int, seed: int, *, task: str | None = None, **settings: Any
) -> list[Evaluation]:
    """Evaluate a policy and its task's baseline on the same test episodes. This may fork the process.

    The arguments and the errors are those of `evaluate`.

    Returns:
        The evaluation of `policy`, then those of the task's baselines other than `policy`.
    """
    loaded_policy, loaded_task, safety, selection = _parse_arguments(policy, episodes, seed, task, settings)
    pairs = [(loaded_policy, loaded_task)] + [
        (load_baseline(name, variant), variant)
        for name, variant in loaded_task.list_baselines()
        if name != loaded_policy.name
    ]
    batches = split_into_batches(loaded_task, range(selection.episodes))
    process_count = min(len(batches), count_cores(), _MAX_PROCESS_COUNT)
    # A user's function may have side effects, which must stay in this process.
    is_forkable = loaded_task.name in _FORKED_TASK_NAMES and isinstance(loaded_policy, LearnedPolicy)
    if is_forkable and process_count > 1 and can_fork():
        return _evaluate_in_processes(pairs, safety, selection.seed, batches, process_count)
    return [
        evaluate_policies([pair], Split.TEST, selection.seed, selection.episodes, safety=safety)[0]
        for pair in pairs
    ]


def _parse_arguments(
    source: PolicySource, episode_count: int, seed: int, task_name: str | None, settings: dict[str, Any]
) -> tuple[Policy, Task, SafetySettings | None, EpisodeSelection]:
    """Validate the arguments of `evaluate`, and round the number of episodes up as the task requires."""
    selection = EpisodeSelection.parse({"episodes": episode_count, "seed": seed})
    policy, task, safety = load_deployment(source, settings, task_name)
    task.check_evaluation_settings(settings)
    rounded_count = task.round_up_episode_count(selection.episodes)
    return policy, task, safety, selection.model_copy(update={"episodes": rounded_count})


def evaluate_policies(
    policy_task_pairs: Sequence[tuple[Policy, Task]],
    split: Split,
    seed: int,
    episode_count: int,
    thread_count: int | None = None,
    safety: SafetySettings | None = None,
) -> list[Evaluation]:
    """Evaluate each policy on its task.

    Args:
        policy_task_pairs: The policies, each with the task on which it is evaluated.
        split: The split from which the episodes are drawn.
        seed: The random seed of the episodes within `split`.
        episode_count: The number of episodes for each policy.
        thread_count: The maximum number of threads; by default one per core. Results do not depend on it.
        safety: The settings of the safety filter, or None for the results of the policies alone.

    Returns:
        An evaluation for each pair, in order.
    """
    executor = ThreadPoolExecutor(min(thread_count or count_cores(), _MAX_THREAD_COUNT))
    cancel_event = Event()

    try:
        with threadpool_limits(1, "blas"):  # on matrices this small, more BLAS threads only busy-wait
            futures_by_policy = [
                [
                    executor.submit(
                        _evaluate_batch, policy, task, split, seed, episodes, cancel_event, safety
                    )
                    for episodes in split_into_batches(task, range(episode_count))
                ]
                for policy, task in policy_task_pairs
            ]
            return [
                _concatenate_evaluations([future.result() for future in futures])
                for futures in futures_by_policy
            ]
    finally:
        cancel_event.set()  # after Ctrl-C, running batches must not delay the exit
        executor.shutdown(wait=False, cancel_futures=True)


def _evaluate_in_processes(
    policy_task_pairs: Sequence[tuple[Policy, Task]],
    safety: SafetySettings | None,
    seed: int,
    batches: Sequence[range],
    process_count: int,
) -> list[Evaluation]:
    """Evaluate each policy on its task. One process runs all policies on a batch, and reuses its pool."""

    def evaluate_all_policies(episodes: range) -> list[Evaluation]:
        return [
            _evaluate_batch(policy, task, Split.TEST, seed, episodes, None, safety)
            for policy, task in policy_task_pairs
        ]

    # One step loads or compiles the kernels, and indexes a map. The workers inherit both.
    batch_size = len(batches[0])
    for policy, task in policy_task_pairs:
        env = task.make_rewardless_eval_env(Split.TEST, seed, range(1))
        inputs = [array.repeat(batch_size, axis=0) for array in (env.reset()[0], env.get_true_state())]
        DeployedRunner(policy.start(batch_size), task, safety).act(*inputs)
    with (
        threadpool_limits(1, "blas"),
        map_in_forked_processes(evaluate_all_policies, batches, process_count) as results,
    ):
        importlib.import_module("scipy.special")  # for the intervals, while this process is otherwise idle
        return [_concatenate_evaluations(evaluations) for evaluations in zip(*results, strict=True)]


def _evaluate_batch(
    policy: Policy,
    task: Task,
    split: Split,
    seed: int,
    episodes: range,
    cancel_event: Event | None,
    safety: SafetySettings | None,
) -> Evaluation:
    batch = run_batch(policy, task, split, seed, episodes, cancel_event, safety)
    return Evaluation(policy.name, task, batch.outcomes, batch.fingerprints, safety)


def _concatenate_evaluations(evaluations: Sequence[Evaluation]) -> Evaluation:
    """Join the evaluations of one policy on consecutive batches of episodes."""
    outcomes = {
        key: np.concatenate([evaluation.outcomes[key] for evaluation in evaluations])
        for key in evaluations[0].outcomes
    }
    fingerprints = np.concatenate([evaluation.fingerprints for evaluation in evaluations])
    return replace(evaluations[0], outcomes=outcomes, fingerprints=fingerprints)
