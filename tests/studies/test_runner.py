"""Runs studies in this process, on outcomes drawn from known distributions."""

import json
import math
from types import SimpleNamespace

import numpy as np
import pytest

from jink.studies.design import load_design
from jink.studies.runner import StudyRunner
from jink.studies.summary import format_conclusion
from jink.tasks.task import Split
from tests.studies.helpers import write_study

NO_CACHE = SimpleNamespace(load_outcome=lambda trial: None, save_outcome=lambda trial, outcome: None)
TWO_LEARNERS = "task = 'drive'\nsettings.learner = 'table'\narms.a.envs = 32\narms.b.envs = 33\n"
LEARNER_AND_BASELINE = "task = 'drive'\nstep_sizes = [1]\narms.a = {}\narms.b.baseline = 'random'\n"


def make_test_result(seconds=100.0, failures=1, coverage=0.5):
    return {
        "merit": seconds / (failures + 1),
        "failures": failures,
        "seconds": seconds,
        "seconds_between_crashes": seconds / failures if failures else math.inf,
        "straightness": 1.0,
        "coverage": coverage,
    }


def run_with_mock_trials(design, sample_result):
    """Return the summary and the results, where `sample_result(settings, trial)` replaces each evaluation."""

    def run_jobs(function, trials):
        for trial in trials:
            settings = json.loads(trial.settings_json)
            values = settings["plan"] | {"baseline": settings["baseline"]}
            yield trial, {"tests": [sample_result(values, trial) for _ in settings["tests"]], "curve": []}

    pool = SimpleNamespace(run_jobs=run_jobs, run_gpu_jobs=run_jobs)
    results = StudyRunner(design, NO_CACHE, pool, show_progress=False).run_study()
    return format_conclusion(design, results), results


def test_equal_arms_differ_in_at_most_five_percent_of_studies_over_all_metrics_and_worlds():
    keys = "measures = ['seconds_between_crashes', 'coverage']\ntest.world = ['classic', 'maze', 'dense']\n"
    design = load_design(write_study(TWO_LEARNERS + keys + "step_sizes = [1]"))
    rng = np.random.default_rng(0)

    def sample_result(settings, trial):
        return make_test_result(seconds=rng.lognormal(5), coverage=rng.random())

    # Without the correction, six independent tests would give a false positive in about 50 of 200 studies.
    summaries = [run_with_mock_trials(design, sample_result)[0] for _ in range(200)]
    assert 0 < sum("is best" in summary for summary in summaries) <= 14


@pytest.mark.parametrize(("advantage", "expected_phrase"), [(0, "no clear difference"), (50, "is best")])
def test_difference_requires_confirmation_at_the_same_learning_rate(advantage, expected_phrase):
    design = load_design(write_study(TWO_LEARNERS + "step_sizes = [1, 2]"))
    default_rate = design.arms[0].run_config.learner.step_size

    def sample_result(settings, trial):
        is_arm_a = settings["envs"] == 32
        has_high_rate = settings["step_size"] > default_rate
        if trial.split is Split.VALIDATION:  # noise selects the better, high rate for arm a only
            return make_test_result(seconds=100 + (has_high_rate == is_arm_a))
        return make_test_result(seconds=100 + trial.seed + 20 * has_high_rate + advantage * is_arm_a)

    summary, results = run_with_mock_trials(design, sample_result)
    assert [series.rows[0]["step_size"] / default_rate for series in results.panels[0].series] == [2, 1]
    assert expected_phrase in summary


@pytest.mark.parametrize(("finalist_count", "expected_count"), [(0, 1), (1, 8)])
def test_tuning_skips_validations_that_select_no_checkpoint(finalist_count, expected_count):
    validation_counts = set()

    def sample_result(settings, trial):
        validation_counts.add((trial.split, settings["checks"]))
        return make_test_result()

    design = load_design(write_study(f"{TWO_LEARNERS}settings.finalists = {finalist_count}"))
    run_with_mock_trials(design, sample_result)
    assert validation_counts == {(Split.VALIDATION, expected_count), (Split.TEST, 8)}


def test_compared_learning_rate_is_not_scaled():
    text = "task = 'drive'\nstep_sizes = [2, 4]\nvary.step_size = [0.1]\nvary.beams = [10]"
    _, results = run_with_mock_trials(load_design(write_study(text)), lambda *_: make_test_result())
    assert results.panels[0].series[0].rows[0]["step_size"] == 0.1


@pytest.mark.parametrize(
    ("seed_count", "crash_free_s", "expected_phrase"),
    [
        (10, 10, "no clear difference"),
        (10, 1_000, "a (at least 1,004) is best"),
        (2, 10, "between a (at least 10.5) and b"),
    ],
)
def test_crash_free_lower_bound_never_ranks_under_a_crashing_baseline(
    seed_count, crash_free_s, expected_phrase
):
    def sample_result(settings, trial):
        if settings["baseline"]:
            return make_test_result(seconds=100 + trial.seed, failures=1)
        return make_test_result(seconds=crash_free_s + trial.seed, failures=0)

    design = load_design(write_study(f"{LEARNER_AND_BASELINE}seeds = {seed_count}"))
    assert expected_phrase in run_with_mock_trials(design, sample_result)[0]


def test_baselines_that_repeat_one_episode_are_single_samples():
    design = load_design(write_study("task = 'drive'\nsettings.baseline = 'random'\nvary.beams = [10, 11]"))
    summary, _ = run_with_mock_trials(design, lambda settings, _: make_test_result(seconds=settings["beams"]))
    assert "no clear difference" in summary


@pytest.mark.parametrize(("coverage_difference", "is_significant"), [(0.005, False), (0.3, True)])
def test_limit_reports_whether_the_arms_differ_significantly(coverage_difference, is_significant):
    def sample_result(settings, trial):
        return make_test_result(
            coverage=0.5 + 0.01 * trial.seed - coverage_difference * bool(settings["baseline"])
        )

    design = load_design(write_study(LEARNER_AND_BASELINE + "limits.coverage = 0.5"))
    summary, _ = run_with_mock_trials(design, sample_result)
    assert "ends above 0.5 on every seed, but b" in summary
    assert ("no clear difference" not in summary) == is_significant


def test_single_arm_is_reported_without_a_comparison():
    design = load_design(write_study("task = 'drive'\narms.a.baseline = 'random'"))
    summary, _ = run_with_mock_trials(design, lambda *_: make_test_result())
    assert summary == "By seconds between crashes, only a (100) was measured."


def test_summary_explains_that_a_circling_seed_fails_a_limit():
    def sample_result(settings, trial):
        is_circling = settings["baseline"] and trial.seed == 0
        return make_test_result(coverage=0.3) | {"straightness": 0.1 if is_circling else 1.0}

    design = load_design(write_study(LEARNER_AND_BASELINE + "limits.coverage = 0.2"))
    summary, _ = run_with_mock_trials(design, sample_result)
    assert "b (0.3, 1 circling or stuck) does not (a seed that circles or is stuck fails" in summary
