"""Initializes a learner from an existing policy, by copying its weights or by behavior cloning."""

from typing import Any

import numpy as np

from jink.core.arrays import Array
from jink.core.errors import JinkError
from jink.learners.behavior_cloning import clone_behavior
from jink.learners.learner import Learner
from jink.policies.policy import LearnedPolicy, Policy
from jink.training.config import RunConfig
from jink.training.multirate_wrapper import MultirateWrapper, wrap_with_adapter

_DEMONSTRATION_ENV_COUNT = 256
_DEMONSTRATION_STEP_COUNT = 512


def initialize_from_policy(learner: Learner[Any], teacher: Policy, config: RunConfig) -> None:
    """Copy the weights of `teacher` if its model and features match `learner`, or else clone its behavior.

    Args:
        learner: An untrained learner for `config`.
        teacher: The policy to start from.
        config: The configuration of the run.

    Raises:
        JinkError: If `teacher` has different sensors or a different action space.
    """
    if (
        isinstance(teacher, LearnedPolicy)
        and teacher.model == learner.model
        and teacher.adapter.is_compatible_with(config.adapter)
    ):
        learner.set_weights(teacher.weights)
    else:
        clone_behavior(learner, *_collect_demonstrations(teacher, config))


def _collect_demonstrations(teacher: Policy, config: RunConfig) -> tuple[Array, Array]:
    """Roll out `teacher`, and return the learner's features and the teacher's action at every step."""
    teacher = teacher.with_task_config(config.task.to_dict(), config.task.compatibility_keys)
    # A training variant with a separate adapter has different sensors from those that `teacher` requires.
    task = config.training_task if config.training_adapter is config.adapter else config.task
    task_env = task.make_train_env(_DEMONSTRATION_ENV_COUNT, config.run.seed, threads=1)
    env = wrap_with_adapter(task_env, config.adapter)
    learned_teacher = teacher if isinstance(teacher, LearnedPolicy) else None
    teacher_action_space = (
        learned_teacher.adapter.model_action_space if learned_teacher else task_env.single_action_space
    )
    if teacher_action_space != env.single_action_space:
        raise JinkError(
            f"start_from={teacher.name} has the action space {teacher_action_space}, "
            f"but this learner has {env.single_action_space}"
        )

    runner = teacher.start(env.num_envs)
    feature_batches = []
    action_batches = []
    features, _ = env.reset(seed=config.run.seed)
    done_mask = np.zeros(env.num_envs, bool)
    for _ in range(_DEMONSTRATION_STEP_COUNT):
        if learned_teacher and isinstance(env, MultirateWrapper):  # a runner would need every control period
            model = learned_teacher.model
            actions = model.select_actions(np, model.compute_outputs(np, learned_teacher.weights, features))
        else:
            actions = runner.act(env.raw_observations)
            if learned_teacher:
                actions = learned_teacher.model.select_actions(np, runner.outputs)
        feature_batches.append(features)
        action_batches.append(actions)
        features, _, terminated, truncated, _ = env.step(actions)
        runner.reset(done_mask)  # an environment resets in the step after its episode ends
        done_mask = terminated | truncated
    env.close()
    return np.concatenate(feature_batches), np.concatenate(action_batches)
