"""The variants of the task in a `RunConfig`, and how they treat the user's values."""

import numpy as np
import pytest

from jink.training.config import RunConfig
from jink.training.defaults import TRAINING_DEFAULTS

TASKS_AND_LEARNERS = [
    (task, learner)
    for task, defaults_class in TRAINING_DEFAULTS.items()
    for learner in defaults_class.learners
]


@pytest.mark.parametrize(("task", "learner"), TASKS_AND_LEARNERS)
def test_every_variant_has_the_features_and_actions_of_the_stored_adapter(task, learner):
    config = RunConfig.resolve({"task": task, "learner": learner})
    for variant, adapter in [
        (config.task, config.adapter),
        (config.training_task, config.training_adapter),
        (config.validation_task, config.validation_adapter),
    ]:
        observations = np.ones((1, variant.observation_spec.size), np.float32)
        _, features = adapter.compute_features(np, adapter.create_initial_state(1), observations)
        assert features[0].shape == config.adapter.feature_space.shape
        assert adapter.feature_space == config.adapter.feature_space
        assert adapter.model_action_space == config.adapter.model_action_space


@pytest.mark.parametrize("task", TRAINING_DEFAULTS)
def test_feature_names_are_the_optional_fields_of_the_adapter(task):
    config = RunConfig.resolve({"task": task})
    fields = type(config.adapter).model_fields
    optional_names = tuple(name for name, field in fields.items() if not field.is_required())
    assert config.practice.feature_names == optional_names


@pytest.mark.parametrize(
    "values",
    [
        {"task": "drive", "straight_reward": 0.003},
        {"task": "navigate", "vehicle": "turtlebot3", "near_cost": 0.3, "near_m": 0.2, "crash_cost": 2},
        {"task": "roam", "learner": "neural", "straight_reward": 1e-5, "near_cost": 0.3},
        {"task": "fly", "crash_cost": 2},
    ],
)
def test_explicit_reward_settings_reach_training_unchanged(values):
    config = RunConfig.resolve(values)
    config.check_settings_used(values)
    expected = {name: value for name, value in values.items() if name in config.task.training_only_settings}
    assert expected
    assert {name: getattr(config.training_task, name) for name in expected} == expected


def test_default_proximity_penalty_is_reduced_for_a_small_slow_car():
    config = RunConfig.resolve({"task": "navigate", "vehicle": "turtlebot3"})
    assert config.training_task.near_m == pytest.approx(0.04)
    assert config.training_task.near_cost == pytest.approx(config.task.near_cost * 2.2 / 6)


@pytest.mark.parametrize(
    ("values", "expected_prefixes"),
    [
        ({"task": "drive", "beams": 30, "world": "dense"}, []),
        (
            {"task": "drive", "learner": "table", "episode_s": 10},
            ["Training uses episode_s=4 in place of 10"],
        ),
        ({"task": "fly", "speed_m_s": 10}, ["Training uses speed_m_s=10,11 in place of 10,10"]),
        (
            {"task": "flip", "scatter": 0.5},
            ["Training uses scatter=1.05 in place of 0.5", "Validation uses scatter=1 in place of 0.5"],
        ),
    ],
)
def test_explicit_values_that_a_variant_overrides_are_reported(values, expected_prefixes):
    sentences = RunConfig.resolve(values).describe_variant_overrides()
    assert sentences == [f"{prefix}. The test uses your settings." for prefix in expected_prefixes]
