import numpy as np
import pytest
from scipy import stats

import jink
from jink.evaluation.episodes import load_policy_and_task
from jink.evaluation.evaluation import evaluate_policies
from jink.tasks.task import Split

FIXED_START_AND_GOAL = {"world": {"size_m": 8}, "start": (2, 2, 30), "goal": (6, 5)}


@pytest.mark.parametrize(
    ("policy", "settings", "expected_cause"),
    [
        ("flip", {"episode_s": 0.5}, "not_settled"),
        ("flip", {"latency_s": 0.3}, "out_of_bounds"),
        ("straight", {"trunks_per_m2": 0.3}, "collision"),
        ("straight", {"trunks_per_m2": 0, "speed_m_s": 8, "speed_band": (1.5, 2)}, "wrong_speed"),
    ],
)
def test_every_failed_flight_has_a_cause(policy, settings, expected_cause):
    evaluation = jink.evaluate(policy, 8, **settings)
    assert evaluation.failures == evaluation.plain()["failure_causes"][expected_cause] == 8


@pytest.mark.parametrize("policy", ["flip", "fly"])
def test_successful_flights_have_no_failure_cause(policy):
    assert not any(jink.evaluate(policy, 4).plain()["failure_causes"].values())


@pytest.mark.parametrize("policy", ["navigate-gap", "navigate-jackal"])
def test_identical_episodes_count_as_one(policy):
    evaluation = jink.evaluate(policy, 37, **FIXED_START_AND_GOAL, noise_m=0, dropout=0)
    assert evaluation.independent_episodes == 1
    assert evaluation["success"] == pytest.approx((1, *stats.binomtest(1, 1).proportion_ci(method="wilson")))
    assert evaluation.plain()["score_interval"] == [None, None]
    assert "count 1 of the 37 as independent" in str(evaluation)


def test_episodes_with_sensor_noise_are_independent():
    evaluation = jink.evaluate("navigate-gap", 12, **FIXED_START_AND_GOAL)
    assert evaluation.independent_episodes == 12
    assert "independent" not in str(evaluation)


def test_repeats_of_a_barn_world_count_as_one(tmp_path):
    (tmp_path / "path_files").mkdir()
    for index in range(3):
        (tmp_path / f"world_{index}.world").write_text(
            f'<sdf version="1.6"><world name="w"><model name="cylinder"><pose>{index} 7 0 0 0 0</pose>'
            '<link name="l"><collision name="c"><geometry><cylinder><radius>0.1</radius><length>2</length>'
            "</cylinder></geometry></collision></link></model></world></sdf>"
        )
        np.save(tmp_path / "path_files" / f"path_{index}.npy", [[15, 10]])
    evaluation = jink.evaluate("navigate-gap", 12, world=tmp_path)
    assert evaluation["success"] == pytest.approx((1, *stats.binomtest(3, 3).proportion_ci(method="wilson")))
    assert evaluation.plain()["benchmark_differences"] == {}
    assert "Without the safety filter, by the benchmark's rules" in str(evaluation)
    assert jink.evaluate("navigate-gap", 3, world=tmp_path, safety_filter=True).safety


def test_outcomes_do_not_depend_on_the_thread_count(monkeypatch):
    monkeypatch.setattr("jink.evaluation.episodes._MIN_EPISODES_PER_THREAD", 4)
    policy_task_pairs = [load_policy_and_task(name, {"episode_s": 10}) for name in ("braitenberg", "drive")]
    serial_evaluations = evaluate_policies(policy_task_pairs, Split.TEST, 0, 9, thread_count=1)
    parallel_evaluations = evaluate_policies(policy_task_pairs, Split.TEST, 0, 9, thread_count=4)
    assert [evaluation.policy for evaluation in parallel_evaluations] == ["braitenberg", "drive"]
    for serial, parallel in zip(serial_evaluations, parallel_evaluations, strict=True):
        assert parallel.episodes == 9
        np.testing.assert_equal(parallel.outcomes, serial.outcomes)
