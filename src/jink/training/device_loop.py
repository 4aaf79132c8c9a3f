"""Trains one or more seeds wholly on a GPU: simulator, adapter and update are one compiled loop."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jink.backends.devices import compile_jax
from jink.core.arrays import Floats, Tensor
from jink.learners.device_learner import DeviceLearner, IterationLog, LearnerState, RolloutState, Schedule
from jink.learners.optimizer import TrainState
from jink.learners.rollout import RolloutLearner
from jink.tasks.jax_api import create_jax_envs
from jink.tasks.jax_env import JaxEnv
from jink.training.config import RunConfig
from jink.training.device_env import AdaptedEnv, create_zeros

_MAX_ITERATIONS_PER_CALL = 128  # a call cannot be interrupted, and no checkpoint is written during it


class DeviceReport(NamedTuple):
    """The results of consecutive iterations of one seed, on the host."""

    steps: range
    """The total number of environment steps after each iteration."""
    train_state: TrainState
    """Its optimizer state is None unless the loop was asked for it."""
    log: IterationLog
    """The metrics of the last iteration, and the maxima over all of them."""
    episode_means: Floats
    """[iterations, 2]: the means of `latest_episodes` after each iteration."""
    latest_episodes: Floats
    """As in `EpisodeStatistics`."""
    termination_count: int
    divergence_count: int
    cpu_s: float
    """The CPU time in which the host drove and awaited the iterations, divided by the number of seeds."""


class DeviceLoop:
    """Continues the training of `learners` from their current states, without modifying them."""

    def __init__(
        self,
        config: RunConfig,
        learners: Sequence[RolloutLearner[Any]],
        seeds: Sequence[int],
        latest_episodes: Floats | None = None,
    ) -> None:
        """Copy the worlds and the learners' states to the learners' device, and compile the loop.

        Args:
            config: The configuration that the seeds share, for which `trains_wholly_on_gpu` is true.
            learners: A learner for each seed. All have taken the same number of steps.
            seeds: The seeds of the worlds, the episodes and the exploration.
            latest_episodes: The `EpisodeStatistics` to continue; by default no episode has finished.
        """
        self._config = config
        self._learner = learners[0]
        self._steps = self._learner.steps
        self._steps_per_iteration = self._learner.settings.horizon * config.run.envs
        self._seed_count = len(seeds)
        envs = create_jax_envs(config.training_task, seeds)
        rollout_state = self._create_rollout_state(envs[0])
        if latest_episodes is not None:
            rollout_state = rollout_state._replace(
                env_state=rollout_state.env_state._replace(latest_episodes=latest_episodes)
            )
        states = [
            LearnerState(
                learner.optimizer.train_state, learner.parameters, learner.has_value_scale, rollout_state
            )
            for learner in learners
        ]
        keys = [np.random.SeedSequence(seed).generate_state(2) for seed in seeds]
        self._envs, self._keys, self._state = jax.device_put(
            [jax.tree.map(lambda *arrays: np.stack(arrays), *trees) for trees in (envs, keys, states)],
            self._learner.optimizer.device,
        )
        self._run_compiled_loop = compile_jax(self._run_loop, donate_argnums=0)
        self._run_iterations(0)

    def iter_reports(self, includes_optimizer_state: bool) -> Iterator[list[DeviceReport]]:
        """Train to the end of the budget, and yield a report for each seed, at least at each validation."""
        while self._steps < self._config.learner.steps:
            remaining_steps = self._config.find_next_validation_steps(self._steps) - self._steps
            iteration_count = min(
                _MAX_ITERATIONS_PER_CALL, math.ceil(remaining_steps / self._steps_per_iteration)
            )
            start_cpu_s = time.process_time()
            logs, episode_means = self._run_iterations(iteration_count)
            cpu_s = (time.process_time() - start_cpu_s) / self._seed_count
            first_steps = self._steps + self._steps_per_iteration
            self._steps += iteration_count * self._steps_per_iteration
            steps = range(first_steps, self._steps + 1, self._steps_per_iteration)
            yield self._create_reports(steps, logs, episode_means, cpu_s, includes_optimizer_state)

    def _create_reports(
        self,
        steps: range,
        logs: IterationLog,
        episode_means: Floats,
        cpu_s: float,
        includes_optimizer_state: bool,
    ) -> list[DeviceReport]:
        """Copy the state to the host. `logs` and `episode_means` have the axes [iterations, seeds]."""
        train_state = self._state.train_state
        env_state = self._state.rollout_state.env_state
        train_state, latest_episodes, termination_counts, divergence_counts = jax.device_get(
            (
                train_state if includes_optimizer_state else TrainState(train_state.parameters, None),
                env_state.latest_episodes,
                env_state.termination_counts,
                env_state.divergence_counts,
            )
        )
        log = IterationLog(
            {name: values[-1] for name, values in logs.metrics.items()},
            logs.max_abs_value.max(axis=0),
            logs.max_abs_reward.max(axis=0),
        )
        return [
            DeviceReport(
                steps=steps,
                train_state=_select_seed(train_state, index),
                log=_select_seed(log, index),
                episode_means=episode_means[:, index],
                latest_episodes=np.array(latest_episodes[index]),
                termination_count=int(termination_counts[index].sum()),
                divergence_count=int(divergence_counts[index].sum()),
                cpu_s=cpu_s,
            )
            for index in range(self._seed_count)
        ]

    def _adapt_env(self, env: JaxEnv[Any]) -> AdaptedEnv:
        return AdaptedEnv(env, self._config.training_adapter, self._learner.has_critic)

    def _create_rollout_state(self, env: JaxEnv[Any]) -> RolloutState:
        """Return zeros in place of the first observations and actions, which the reset step ignores."""
        env_count = self._config.run.envs
        env_state = self._adapt_env(env).create_state(env_count)
        observations = jax.tree.map(np.zeros_like, self._learner.get_observations())
        output_shapes = jax.eval_shape(
            self._learner.run_traced_policy,
            np.zeros(2, np.uint32),
            self._learner.parameters,
            observations,
            0.0,
        )
        return RolloutState(env_state, observations, create_zeros(output_shapes))

    def _run_iterations(self, iteration_count: int) -> tuple[IterationLog, Floats]:
        """Run the compiled loop, and return its logs on the host."""
        settings = self._learner.settings
        schedule = Schedule(
            np.int32(self._steps // self._steps_per_iteration),
            np.float32(self._steps_per_iteration / settings.steps),
            np.float32(settings.step_size),
        )
        self._state, logs = self._run_compiled_loop(
            self._state, self._envs, self._keys, schedule, np.int32(iteration_count)
        )
        return jax.tree.map(lambda array: array[:iteration_count], jax.device_get(logs))

    def _run_loop(
        self,
        state: LearnerState,
        envs: JaxEnv[Any],
        keys: Tensor,
        schedule: Schedule,
        iteration_count: Tensor,
    ) -> tuple[LearnerState, Any]:
        """Run `iteration_count` iterations of every seed, with logs [_MAX_ITERATIONS_PER_CALL, seeds]."""
        # The schedule has no seed axis, so a branch on it remains a branch.
        run_seeds = jax.jit(jax.vmap(self._run_iteration, (0, 0, 0, None)))

        def run_iteration(index: Tensor, carry: tuple[LearnerState, Any]) -> tuple[LearnerState, Any]:
            state, logs = carry
            iteration_index = schedule.iteration_index + index
            state, log = run_seeds(state, envs, keys, schedule._replace(iteration_index=iteration_index))
            return state, jax.tree.map(lambda rows, row: rows.at[index].set(row), logs, log)

        env_state = state.rollout_state.env_state
        zeros = jnp.zeros_like(env_state.termination_counts)
        env_state = env_state._replace(termination_counts=zeros, divergence_counts=zeros)
        state = state._replace(rollout_state=state.rollout_state._replace(env_state=env_state))
        _, log_shapes = jax.eval_shape(run_seeds, state, envs, keys, schedule)
        logs = jax.tree.map(lambda leaf: jnp.zeros((_MAX_ITERATIONS_PER_CALL, *leaf.shape)), log_shapes)
        return jax.lax.fori_loop(0, iteration_count, run_iteration, (state, logs))

    def _run_iteration(
        self, state: LearnerState, env: JaxEnv[Any], key: Tensor, schedule: Schedule
    ) -> tuple[LearnerState, tuple[IterationLog, Tensor]]:
        key = jax.random.fold_in(key, schedule.iteration_index)
        state, log = DeviceLearner(self._learner).run_iteration(
            key, state, self._adapt_env(env).step, schedule
        )
        return state, (log, jnp.nanmean(state.rollout_state.env_state.latest_episodes, axis=1))


def _select_seed[T](tree: T, index: int) -> T:
    return jax.tree.map(lambda array: np.array(array[index]), tree)
