"""Training of the race task."""

import numpy as np
import pytest

import jink
from jink.core.errors import JinkError
from jink.tasks.race.privileged import PRIVILEGED_SPEC
from jink.training.config import RunConfig
from jink.training.resolution import resolve_run_settings


def test_only_training_is_randomized_and_the_adapter_keeps_the_nominal_car():
    config = RunConfig.resolve({"task": "race"})
    training_dynamics = config.training_task.dynamics
    assert (training_dynamics.tires, training_dynamics.servo) == ("mixed", "mixed")
    assert training_dynamics.friction * (1 - training_dynamics.friction_variation) < 0.8
    assert training_dynamics.steering_rad * (1 - training_dynamics.steering_variation) < 0.26
    assert config.training_task.laps == 0
    assert config.validation_task.dynamics == config.training_adapter.vehicle.dynamics == config.task.dynamics
    np.testing.assert_array_equal(
        config.training_adapter.downsampler.bearings_rad, config.adapter.downsampler.bearings_rad
    )


def test_training_without_randomization_keeps_the_car():
    config = RunConfig.resolve({"task": "race", "practice_scatter": 0})
    assert config.training_task.dynamics == config.task.dynamics


def test_capped_episodes_limit_the_speed_of_their_share_of_cars():
    task = RunConfig.resolve({"task": "race"}).validation_task
    env = task.replace(pool=2, capped_episodes=0.25).make_train_env(400)
    env.reset(seed=0)
    caps_m_s = 8 * PRIVILEGED_SPEC.get_field(env.get_privileged_observations(), "relative_speed_cap")
    assert np.count_nonzero(caps_m_s < 8) == pytest.approx(100, abs=30)
    for _ in range(8):
        observations = env.step(np.tile([8.0, 0.0], (400, 1)))[0]
    speeds_m_s = task.observation_spec.get_field(observations, "speed_m_s")
    assert (speeds_m_s < caps_m_s).all()
    assert np.median(speeds_m_s) == pytest.approx(9.51 * 0.32, abs=0.1)


def test_policy_cannot_be_trained_on_the_racing_line():
    with pytest.raises(JinkError, match="no map and no pose"):
        RunConfig.resolve({"task": "race", "observes_line": True})


def test_fine_tuning_keeps_the_features_for_another_car_with_a_lower_learning_rate():
    config, teacher = resolve_run_settings({"friction": 0.7, "speed_m_s": 6}, start_from="race-f1tenth")
    assert teacher.adapter.is_compatible_with(config.adapter)
    assert config.learner.step_size < RunConfig.resolve({"task": "race"}).learner.step_size


def test_short_training_completes_unseen_tracks():
    run = jink.train(
        "race", steps=400_000, envs=128, pool=32, checks=1, check_episodes=4, test_episodes=8, progress=False
    )
    assert run.curve[0]["completed"] == 0
    assert run.evaluation["completed"].value >= 0.75
    assert [evaluation.policy for evaluation in run.comparisons] == ["race-gap", "race-line"]


@pytest.mark.long
def test_fine_tuning_on_one_map_beats_the_optimal_line(find_real_map):
    run = jink.train("race", start_from="race-f1tenth", world=find_real_map("f1tenth_berlin"), progress=False)
    assert run.evaluation["completed"].value >= 0.98
    assert run.evaluation["lap_s"].value < run.comparisons[1]["lap_s"].value
