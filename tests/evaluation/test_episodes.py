from concurrent.futures import CancelledError
from threading import Event

import numpy as np
import pytest

from jink.evaluation.episodes import load_policy_and_task, run_batch, split_into_batches
from jink.tasks.task import Split


@pytest.mark.parametrize(
    ("policy_name", "settings"),
    [
        ("navigate-gap", {}),
        ("navigate-jackal", {}),
        ("drive", {"vehicle": "f1tenth", "density": 2, "episode_s": 40}),
    ],
)
def test_batch_compaction_and_skipping_rewards_preserve_outcomes(policy_name, settings, monkeypatch):
    policy, task = load_policy_and_task(policy_name, {"episode_s": 8} | settings)
    monkeypatch.setattr("jink.evaluation.episodes._COMPACTION_FRACTION", 1)
    optimized_batch = run_batch(policy, task, Split.TEST, 0, range(40))
    monkeypatch.setattr("jink.evaluation.episodes._COMPACTION_FRACTION", 0)
    monkeypatch.setattr(type(task), "make_rewardless_eval_env", type(task).make_eval_env)
    reference_batch = run_batch(policy, task, Split.TEST, 0, range(40))
    assert np.any(reference_batch.step_counts < reference_batch.step_counts.max())
    # Matrix products may round differently at another batch size.
    assert np.mean(optimized_batch.step_counts == reference_batch.step_counts) >= 0.95
    assert np.mean(optimized_batch.outcomes["failed"] == reference_batch.outcomes["failed"]) >= 0.95


@pytest.mark.parametrize("policy_name", ["roam-gap", "navigate-jackal"])
def test_limiting_scan_range_preserves_actions(policy_name, monkeypatch):
    policy, task = load_policy_and_task(policy_name, {"episode_s": 8, "noise_m": 0.1, "scatter": 1})
    limited_batch = run_batch(policy, task, Split.TEST, 0, range(10))
    monkeypatch.setattr("jink.tasks.cars.env.CarEnv.limit_scan_range", lambda *_: None)
    reference_batch = run_batch(policy, task, Split.TEST, 0, range(10))
    is_running = np.arange(len(reference_batch.actions))[:, None] < reference_batch.step_counts
    np.testing.assert_array_equal(limited_batch.actions[is_running], reference_batch.actions[is_running])


@pytest.mark.parametrize("episode_count", [1, 499, 500, 1_025, 10_000])
def test_batches_contain_each_episode_once(episode_count):
    _, task = load_policy_and_task("drive", {})
    episodes = range(5, 5 + episode_count)
    batches = split_into_batches(task, episodes)
    assert [index for batch in batches for index in batch] == list(episodes)
    assert max(map(len, batches)) <= task.get_max_batch_size()


def test_cancel_event_stops_a_batch():
    policy, task = load_policy_and_task("drive", {})
    cancel_event = Event()
    cancel_event.set()
    with pytest.raises(CancelledError):
        run_batch(policy, task, Split.TEST, 0, range(2), cancel_event)
