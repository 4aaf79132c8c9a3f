"""The return and the length of training episodes, and their columns in `curve.csv`."""

import math

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from jink.learners import LEARNERS
from jink.training.config import RunConfig
from jink.training.episode_statistics import EpisodeStatistics
from jink.training.run_directory import merge_curves
from jink.training.trainer import Trainer

ENV_COUNT = 8


def make_env():
    return gymnasium.make_vec("jink/Drive-v0", ENV_COUNT, pool=2, max_episode_steps=60)


def test_statistics_equal_those_of_gymnasium():
    env = EpisodeStatistics(RecordEpisodeStatistics(make_env()), lambda: None)
    env.reset(seed=0)
    assert math.isnan(env.compute_means()["training_return"])
    expected = np.full((2, ENV_COUNT), np.nan)
    lengths = set()
    for _ in range(300):
        *_, info = env.step(np.ones(ENV_COUNT, int))
        if "episode" in info:
            expected = np.where(info["_episode"], [info["episode"]["r"], info["episode"]["l"]], expected)
            lengths.update(info["episode"]["l"][info["_episode"]])
        np.testing.assert_allclose(env.latest_episodes, expected, rtol=1e-4, atol=1e-4)
    assert min(lengths) < max(lengths) == 60  # both crashes and timeouts
    assert list(env.compute_means().values()) == pytest.approx(expected.mean(axis=1), abs=1e-3)


def test_reset_truncates_only_the_episodes_that_began_at_the_previous_reset():
    env = EpisodeStatistics(make_env(), lambda: None)
    env.reset(seed=0)
    first_lengths = np.full(ENV_COUNT, 40)
    for step in range(1, 41):
        _, _, terminated, *_ = env.step(np.ones(ENV_COUNT, int))
        first_lengths[terminated & (first_lengths == 40)] = step
    lengths_before_reset = env.latest_episodes[1].copy()
    env.reset()
    assert first_lengths.min() < first_lengths.max() == 40
    np.testing.assert_array_equal(env.latest_episodes[1], np.nan_to_num(lengths_before_reset, nan=40))


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_gives_a_point_at_each_percent_of_the_budget(learner, quick_settings):
    trainer = Trainer(RunConfig.resolve({"task": "drive", "learner": learner, **quick_settings}), 1)
    list(trainer.iter_training())
    curve = pd.DataFrame(trainer.training_curve).dropna()
    assert len(curve) >= 95
    assert curve.steps.diff().max() <= 2_000 + 256
    assert curve.steps.iloc[-1] == trainer.learner.steps
    assert curve.training_return.nunique() > 50


def test_merged_rows_repeat_the_latest_validation():
    validations = [{"steps": 0, "seconds": 1, "success": 0.1}, {"steps": 20, "seconds": 4, "success": 0.9}]
    points = [{"steps": steps, "seconds": 2, "training_return": -steps} for steps in (10, 20, 30)]
    assert merge_curves(validations, points) == [
        {"steps": 0, "seconds": 1, "success": 0.1, "validation_steps": 0},
        {"steps": 10, "seconds": 2, "success": 0.1, "validation_steps": 0, "training_return": -10},
        {"steps": 20, "seconds": 4, "success": 0.9, "validation_steps": 20, "training_return": -20},
        {"steps": 30, "seconds": 2, "success": 0.9, "validation_steps": 20, "training_return": -30},
    ]


def test_curve_file_has_no_gap_in_a_validation_metric(table_run):
    curve = pd.read_csv(table_run.folder / "curve.csv")
    assert list(curve.columns[:3]) == ["steps", "seconds", "seconds_between_crashes"]
    assert curve.coverage.notna().all()
    assert curve.training_episode_length.count() >= 95
    assert curve.seconds.is_monotonic_increasing
