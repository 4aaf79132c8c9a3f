import numpy as np

from jink.evaluation.episodes import load_policy_and_task, run_batch
from jink.evaluation.recording import record_episodes
from jink.tasks.task import Split


def test_episodes_of_different_lengths_are_recorded_together_as_they_are_alone():
    policy, task = load_policy_and_task("braitenberg", {"world": "dense", "episode_s": 10})
    episodes = range(8)
    recordings = record_episodes(policy, task, 0, episodes)
    batch = run_batch(policy, task, Split.TEST, 0, episodes)
    assert [len(recording.actions) for recording in recordings] == batch.step_counts.tolist()
    assert len(set(batch.step_counts)) > 1
    for index, recording in enumerate(recordings):
        (expected,) = record_episodes(policy, task, 0, episodes[index : index + 1])
        for name in ("truth", "readings", "actions", "rewards"):
            np.testing.assert_array_equal(getattr(recording, name), getattr(expected, name))
        np.testing.assert_array_equal(recording.world.circles, expected.world.circles)
        assert recording.outcome["failed"] == batch.outcomes["failed"][index]
