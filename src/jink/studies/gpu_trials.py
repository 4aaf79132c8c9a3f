"""Trials on a GPU: the seeds of an arm train together, and the workers then validate and test each one."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from jink.core.errors import JinkError
from jink.studies.design import StudyDesign
from jink.studies.executors import WorkerPool
from jink.studies.trial import Outcome, Trial, load_trial, run_trial
from jink.training.device_selection import describe_host_simulation


def apply_device(design: StudyDesign, device: str) -> StudyDesign:
    """Return `design` with the setting `device` in every arm that trains a network.

    Raises:
        JinkError: If `device` is invalid or has no effect, or the study file already sets it.
    """
    if any("device" in arm.effective_settings for arm in design.arms):
        raise JinkError(f"device = {device} conflicts with the setting device in the study file: remove one")
    network_arms = [
        arm
        for arm in design.arms
        if not arm.baseline and "device" in arm.run_config.learner.get_setting_names()
    ]
    if not network_arms:
        raise JinkError(f"device = {device} has no effect: no arm has the learner neural or ppo")
    arms = [
        replace(arm, run_config=arm.run_config.with_learner_settings(device=device))
        if arm in network_arms
        else arm
        for arm in design.arms
    ]
    return replace(design, arms=arms)


def list_host_simulation_notices(design: StudyDesign) -> list[str]:
    """Return each distinct notice that an arm updates its networks on the GPU but simulates on the CPU."""
    notices = [describe_host_simulation(arm.run_config) for arm in design.arms if not arm.baseline]
    return list(dict.fromkeys(filter(None, notices)))


def run_gpu_trials(
    pool: WorkerPool, trials: Sequence[Trial]
) -> Iterator[tuple[Trial, Outcome | BaseException]]:
    """Run `trials`, whose `gpu_batch_size` is not 0, and yield each with its outcome or its exception."""
    if trials:
        pool.preload_module("jink.learners.ppo")  # JAX and Numba load while the GPU trains
    for batch, reports in pool.run_gpu_jobs(train_batch, _split_into_batches(trials)):
        if isinstance(reports, BaseException):
            yield from ((trial, reports) for trial in batch)
        else:
            trained_trials = [
                replace(trial, device_reports=trial_reports)
                for trial, trial_reports in zip(batch, reports, strict=True)
            ]
            yield from pool.run_jobs(run_trial, trained_trials)


def train_batch(trials: Sequence[Trial]) -> list[tuple[Any, ...]]:
    """Train `trials`, which differ only in their seeds, and return the `device_reports` of each."""
    from jink.training.device_loop import DeviceLoop  # imports JAX
    from jink.training.trainer import Trainer

    run_config, _ = load_trial(trials[0])
    seeds = [trial.seed for trial in trials]
    trainer = Trainer(run_config, thread_count=1)
    loop = DeviceLoop(run_config, list(map(trainer.create_learner, seeds)), seeds)
    return list(zip(*loop.iter_reports(includes_optimizer_state=False), strict=True))


def _split_into_batches(trials: Sequence[Trial]) -> list[list[Trial]]:
    """Group `trials` by their settings, and split each group evenly into batches that fit on a GPU."""
    groups = defaultdict[str, list[Trial]](list)
    for trial in trials:
        groups[trial.settings_json].append(trial)
    batches = []
    for group in groups.values():
        batch_count = math.ceil(len(group) / group[0].gpu_batch_size)
        batches += [group[batch_index::batch_count] for batch_index in range(batch_count)]
    return batches
