"""Times training to a 99% flip success rate: `python -m jink.bench.time_to_threshold TRAINER TIMEOUT_S`.

Every trainer gets the same training environment and the same actor observations, but only jink's critic also
gets privileged observations. The time includes a trainer's imports, which are therefore local, and excludes
the evaluations of its policy.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

_SUCCESS_THRESHOLD = 0.99
_STEPS_PER_EVALUATION = 130_000
_EVALUATION_EPISODE_COUNT = 1_000

type PolicyFunction = Callable[[Any], Any]
"""Maps the actor's observations to normalized actions."""
type TrainFunction = Callable[[], tuple[int, PolicyFunction]]
"""Trains for a fraction of a second, and returns the total step count and the current policy."""


def _create_jink_trainer(config: Any) -> TrainFunction:
    from threadpoolctl import threadpool_limits

    from jink.training.trainer import Trainer

    threadpool_limits(1, "blas")
    learner = Trainer(config, thread_count=None).learner

    def train_policy() -> tuple[int, PolicyFunction]:
        target_steps = learner.steps + _STEPS_PER_EVALUATION
        while learner.steps < target_steps:
            learner.train_iteration()
        return learner.steps, learner.act

    return train_policy


def _create_sb3_trainer(config: Any, num_envs: int, steps_per_call: int, **settings: Any) -> TrainFunction:
    import numpy as np
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecEnv

    from jink.training.adapter_wrapper import AdapterWrapper

    env = AdapterWrapper(config.training_task.make_train_env(num_envs), config.training_adapter)

    class Sb3VecEnv(VecEnv):
        """Passes each final observation as the next initial observation, wasting about 1% of the steps."""

        def reset(self) -> Any:
            observations, _ = env.reset(seed=0)
            return observations

        def step_async(self, actions: Any) -> None:
            self.step_result = env.step(actions)

        def step_wait(self) -> Any:
            observations, rewards, terminated, truncated, _ = self.step_result
            infos: list[dict[str, Any]] = [{}] * num_envs
            for env_index in np.flatnonzero(truncated):
                infos[env_index] = {
                    "terminal_observation": observations[env_index],
                    "TimeLimit.truncated": True,
                }
            return observations, rewards, terminated | truncated, infos

        def get_attr(self, *_: Any) -> list[None]:
            return [None] * num_envs

        close = get_attr
        set_attr = get_attr
        env_method = get_attr
        env_is_wrapped = get_attr

    sb3_env = Sb3VecEnv(num_envs, env.single_observation_space, env.single_action_space)
    model = PPO("MlpPolicy", sb3_env, seed=0, **settings)

    def select_actions(observations: Any) -> Any:
        actions, _ = model.predict(observations, deterministic=True)
        return actions

    def train_policy() -> tuple[int, PolicyFunction]:
        model.learn(steps_per_call, reset_num_timesteps=False)
        return model.num_timesteps, select_actions

    return train_policy


def _create_tuned_sb3_trainer(config: Any, learning_rate: float) -> TrainFunction:
    """Use jink's settings, but a constant `learning_rate` that suits Adam."""
    from math import log

    from torch.nn import ReLU

    settings = config.learner
    return _create_sb3_trainer(
        config,
        config.run.envs,
        _STEPS_PER_EVALUATION,
        n_steps=settings.horizon,
        batch_size=settings.minibatch,
        n_epochs=settings.epochs,
        learning_rate=learning_rate,
        clip_range=settings.clip,
        ent_coef=settings.entropy,
        gamma=settings.gamma,
        gae_lambda=settings.trace,
        policy_kwargs={"log_std_init": log(settings.noise), "activation_fn": ReLU},
    )


# The package name and the factory of each trainer.
TRAINERS: dict[str, tuple[str, Callable[[Any], TrainFunction]]] = {
    "jink": ("jink", _create_jink_trainer),
    "Stable-Baselines3": (
        "stable-baselines3",
        partial(_create_sb3_trainer, num_envs=8, steps_per_call=16_384),
    ),
    **{
        f"Stable-Baselines3 with jink's settings, learning rate {learning_rate:g}": (
            "stable-baselines3",
            partial(_create_tuned_sb3_trainer, learning_rate=learning_rate),
        )
        for learning_rate in (6e-4, 1.8e-3)
    },
}


def _evaluate_success_rate(config: Any, select_actions: PolicyFunction) -> float:
    import numpy as np

    from jink.tasks.task import Split, Trajectories
    from jink.training.adapter_wrapper import AdapterWrapper

    task = config.task
    task_env = task.make_eval_env(Split.VALIDATION, 0, range(_EVALUATION_EPISODE_COUNT))
    env = AdapterWrapper(task_env, config.adapter)
    observations, _ = env.reset()
    true_states = [task_env.get_true_state()]
    has_terminated = np.zeros(env.num_envs, bool)
    for _ in range(task.max_steps):
        observations, _, terminated, _, _ = env.step(select_actions(observations))
        true_states.append(task_env.get_true_state())
        has_terminated |= terminated
    trajectories = Trajectories(np.array(true_states), np.full(env.num_envs, task.max_steps), has_terminated)
    return task.judge(trajectories)["success"].mean()


def measure_time_to_threshold(trainer_name: str, timeout_s: float) -> dict[str, Any]:
    """Train the flip until its success rate reaches the threshold.

    Args:
        trainer_name: A key of `TRAINERS`.
        timeout_s: The training time after which to stop.

    Returns:
        The trainer's `version`, the training time `seconds`, `steps`, the last `success` rate, and
        `reached_threshold`.
    """
    start_s = time.perf_counter()
    from jink.training.config import RunConfig

    package_name, create_trainer = TRAINERS[trainer_name]
    config = RunConfig.resolve({"task": "flip"})
    train_policy = create_trainer(config)
    elapsed_s = 0.0
    success_rate = 0.0
    step_count = 0
    while success_rate < _SUCCESS_THRESHOLD and elapsed_s < timeout_s:
        step_count, select_actions = train_policy()
        elapsed_s += time.perf_counter() - start_s
        success_rate = _evaluate_success_rate(config, select_actions)
        start_s = time.perf_counter()
    return {
        "version": version(package_name),
        "seconds": elapsed_s,
        "steps": step_count,
        "success": success_rate,
        "reached_threshold": bool(success_rate >= _SUCCESS_THRESHOLD),
    }


if __name__ == "__main__":
    trainer_argument, timeout_argument = sys.argv[1:]
    print(json.dumps(measure_time_to_threshold(trainer_argument, float(timeout_argument))))
