"""Runs a policy on batches of evaluation episodes."""

import math
from concurrent.futures import CancelledError
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from jink.core.arrays import Array, Ints
from jink.core.errors import UnknownNameError
from jink.evaluation.deployment import (
    FILTER_METRIC,
    DeployedRunner,
    list_safety_setting_names,
    resolve_safety,
)
from jink.evaluation.fingerprints import compute_fingerprints
from jink.interop.loading import PolicySource, bind_policy, load_policy, open_policy, select_task_name
from jink.interop.wrapped_policy import UnboundPolicy
from jink.policies.policy import Policy
from jink.policies.safety.settings import SafetySettings
from jink.policies.transfer import TransferredPolicy
from jink.tasks import get_task_class, override_stored_settings, resolve_task_name
from jink.tasks.cars.task import CarTask
from jink.tasks.task import Split, Task, Trajectories

_TRANSFERRED_SETTINGS = ("episode_s",)  # the settings of the simple car that do not depend on its scale
_MAX_STEPS_PER_BATCH = 2**22  # limits the memory for trajectories
_MIN_EPISODES_PER_THREAD = 250
_COMPACTION_FRACTION = 0.7  # finished episodes are dropped when less than this fraction is still running


class Batch(NamedTuple):
    """The results of consecutive episodes."""

    episodes: range
    step_counts: Ints
    """[episodes]: the length of each episode, in steps."""
    outcomes: dict[str, Array]
    """The result of `Task.judge`, and `FILTER_METRIC` with the safety filter."""
    actions: Array
    """[steps, episodes, ...]. Rows after an episode's end are undefined."""
    fingerprints: Array
    """[episodes]: equal for identical episodes."""


def load_policy_and_task(
    source: PolicySource | UnboundPolicy, overrides: dict[str, Any], source_task: str | None = None
) -> tuple[Policy, Task]:
    """Load a policy and build its task with `overrides` applied.

    Explicit training settings are kept, and defaults are derived again from the overridden settings.

    Args:
        source: Any source that `jink.load_policy` accepts.
        overrides: Task settings that replace the stored training settings.
        source_task: The name of the task of a source that does not state it.

    Returns:
        The policy, configured for the task, and the task.

    Raises:
        JinkError: If an override is invalid, has no effect, or alters the policy's observation or action.
    """
    policy = bind_policy(
        source if isinstance(source, UnboundPolicy) else open_policy(source), source_task, overrides
    )
    task_name = resolve_task_name(policy.task, overrides)
    is_transferred = task_name != policy.task
    if is_transferred:
        explicit_settings = override_stored_settings(policy.task, policy.task_settings, {})
        settings = {"world": "small"} | {
            name: explicit_settings[name] for name in _TRANSFERRED_SETTINGS if name in explicit_settings
        }
    else:
        settings = override_stored_settings(policy.task, policy.task_settings, overrides)
    task = get_task_class(task_name).parse(settings | overrides)
    task.check_settings_used(overrides)
    task.check_evaluation_settings(overrides.keys() & {"pool"})  # reward settings affect a recording
    if is_transferred:
        return TransferredPolicy(policy.name, task.name, task.to_dict(), policy), task
    return policy.with_task_config(task.to_dict(), task.compatibility_keys), task


def load_baseline(name: str, task: Task) -> Policy:
    """Load the baseline `name`, configured for `task`."""
    return load_policy(name).with_task_config(task.to_dict(), task.compatibility_keys)


def load_deployment(
    source: PolicySource, settings: dict[str, Any], source_task: str | None = None
) -> tuple[Policy, Task, SafetySettings | None]:
    """Return the result of `load_policy_and_task`, and the settings of the safety filter or None.

    `settings` may also hold those of `resolve_safety`, unless the task has a setting of the same name.
    """
    policy = open_policy(source)
    task_class = get_task_class(resolve_task_name(select_task_name(policy, source_task), settings))
    safety_names = set(list_safety_setting_names()) - set(task_class.get_setting_names())
    overrides = {name: value for name, value in settings.items() if name not in safety_names}
    try:
        loaded_policy, task = load_policy_and_task(policy, overrides, source_task)
    except UnknownNameError as error:
        kind, name, choices = error.args
        if name not in overrides or not issubclass(task_class, CarTask):
            raise
        raise UnknownNameError(kind, name, [*choices, *sorted(safety_names)]) from None
    safety_values = {name: value for name, value in settings.items() if name in safety_names}
    return loaded_policy, task, resolve_safety(task, safety_values)


def split_into_batches(task: Task, episodes: range) -> list[range]:
    """Split `episodes` into equal batches that fit in memory, and at least two if the range is large."""
    max_batch_size = max(1, min(task.get_max_batch_size(), _MAX_STEPS_PER_BATCH // task.max_steps))
    min_batch_count = 2 if len(episodes) >= 2 * _MIN_EPISODES_PER_THREAD else 1
    batch_count = max(math.ceil(len(episodes) / max_batch_size), min_batch_count)
    batch_size = math.ceil(len(episodes) / batch_count)
    return [episodes[start : start + batch_size] for start in range(0, len(episodes), batch_size)]


def run_batch(
    policy: Policy,
    task: Task,
    split: Split,
    seed: int,
    episodes: range,
    cancel_event: Event | None = None,
    safety: SafetySettings | None = None,
) -> Batch:
    """Run a policy on one environment for each episode, until all episodes have ended.

    Args:
        policy: The policy to run.
        task: The task that creates the environments.
        split: The split from which the episodes are drawn.
        seed: The random seed of the episodes within `split`.
        episodes: The indices of the episodes.
        cancel_event: An event that another thread sets to cancel the batch at the next step.
        safety: The settings of the safety filter, or None to apply the policy's actions unchanged.

    Returns:
        The outcomes and the actions of the episodes.

    Raises:
        CancelledError: If `cancel_event` is set.
    """
    episode_count = len(episodes)
    env = task.make_rewardless_eval_env(split, seed, episodes)
    runner = policy.start(episode_count)
    observations, _ = env.reset(seed=seed)
    initial_observations = observations.copy()
    deployed_runner = DeployedRunner(runner, task, safety)
    if deployed_runner.scan_range_m < math.inf:
        env.limit_scan_range(deployed_runner.scan_range_m)
    states = np.empty((task.max_steps + 1, episode_count, task.state_spec.size), np.float32)
    states[0] = true_states = env.get_true_state()
    actions = np.empty((task.max_steps, *env.action_space.shape), env.action_space.dtype)
    step_counts = np.zeros(episode_count, int)
    filtered_counts = np.zeros(episode_count, int)
    has_terminated = np.zeros(episode_count, bool)

    batch_indices: slice | Ints = slice(None)  # the index in the batch of each remaining environment
    is_running = np.ones(episode_count, bool)  # by remaining environment
    step = 0
    while running_count := np.count_nonzero(is_running):
        if cancel_event and cancel_event.is_set():
            raise CancelledError
        if running_count < _COMPACTION_FRACTION * len(is_running):
            running_indices = np.flatnonzero(is_running)
            if env.select_envs(running_indices):
                deployed_runner.select_envs(running_indices)
                batch_indices = np.arange(episode_count)[batch_indices][running_indices]
                observations = observations[running_indices]
                true_states = true_states[running_indices]
                is_running = is_running[running_indices]
        step_actions = deployed_runner.act(observations, true_states)
        if safety:
            filtered_counts[batch_indices] += deployed_runner.is_changed & is_running
        actions[step, batch_indices] = step_actions
        observations, _, terminated, truncated, _ = env.step(step_actions)
        if (has_new_goal := env.get_goal_changes()) is not None:
            runner.reset(has_new_goal)
        step += 1
        states[step, batch_indices] = true_states = env.get_true_state()
        step_counts[batch_indices] += is_running
        has_terminated[batch_indices] |= terminated & is_running
        is_running &= ~(terminated | truncated)
    env.close()

    trajectories = Trajectories(states[: step + 1], step_counts, has_terminated)
    fingerprints = compute_fingerprints(trajectories, initial_observations)
    outcomes = task.judge(trajectories)
    if safety:
        outcomes[FILTER_METRIC.key] = filtered_counts / step_counts
    return Batch(episodes, step_counts, outcomes, actions[:step], fingerprints)
