"""Records every step of test episodes, for replays and CSV files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from jink.core.array_spec import ArraySpec, make_vector_field
from jink.core.arrays import Array, Floats
from jink.evaluation.deployment import DeployedRunner
from jink.evaluation.episodes import run_batch, split_into_batches
from jink.policies.policy import Policy
from jink.policies.safety.settings import SafetySettings
from jink.tasks.task import Split, Task, Trajectories
from jink.tasks.vector import PlannedPath


@dataclass(frozen=True)
class Recording:
    """One test episode. Row t of each array holds the values at step t."""

    episode: int
    """The index of the episode."""
    world: Any
    """The episode's static obstacles, as `TaskEnv.get_world` returns them."""
    truth: Floats
    """[steps + 1, task.state_spec.size]: the ground-truth states, including the final one."""
    readings: Floats
    """[steps + 1, task.observation_spec.size]: the observations, including the final one."""
    outputs: Floats | None
    """[steps, outputs]: the model's outputs, such as action values, if the policy has a model."""
    policy_info: dict[str, Floats]
    """[steps, ...] for each key of the policy runner's `notes`, such as its state estimate."""
    actions: Array
    """[steps, ...]: the applied actions, which the safety filter may have changed."""
    rewards: Floats
    """[steps]."""
    outcome: dict[str, Any]
    """The episode's values in the result of `Task.judge`."""
    moving_obstacles: Floats | None = None
    """[steps + 1, obstacles, 5]: x, y, radius, vx and vy of each moving obstacle, if the episode has any."""
    seed: int = 0
    """The random seed of the test episodes."""
    planned_paths: Sequence[PlannedPath] = ()
    """With a map or waypoints, the first step and the vertices [n, 2] of each path that was planned."""

    @property
    def output_spec(self) -> ArraySpec:
        """The layout of `outputs`: one vector field, which is empty if the policy has no model."""
        output_count = 0 if self.outputs is None else self.outputs.shape[1]
        return ArraySpec(make_vector_field("outputs", "", output_count, "output_{}"))


def record_episodes(
    policy: Policy,
    task: Task,
    seed: int,
    episodes: range,
    safety: SafetySettings | None = None,
    stored_actions: Array | None = None,
) -> list[Recording]:
    """Record test episodes, which are run as one batch.

    Args:
        policy: The policy to run.
        task: The task that creates the environments.
        seed: The random seed of the test episodes.
        episodes: The indices of the episodes.
        safety: The settings of the safety filter, or None to apply the policy's actions unchanged.
        stored_actions: [steps, episodes, ...]: actions that replace those of `policy`.

    Returns:
        A recording of each episode, in order.
    """
    episode_count = len(episodes)
    env = task.make_eval_env(Split.TEST, seed, episodes)
    runner = policy.start(episode_count)
    deployed_runner = DeployedRunner(runner, task, safety)
    observation, _ = env.reset(seed=seed)
    worlds = [env.get_world(index) for index in range(episode_count)]
    observations = [observation]
    states = [env.get_true_state()]
    obstacles = [env.get_moving_obstacles()]
    outputs: list[Any] = []
    infos: list[dict[str, Floats]] = []
    actions: list[Array] = []
    rewards: list[Floats] = []
    step_counts = np.zeros(episode_count, int)
    has_terminated = np.zeros(episode_count, bool)
    is_running = np.ones(episode_count, bool)
    while is_running.any():
        policy_actions = deployed_runner.act(observation, states[-1])
        actions.append(policy_actions if stored_actions is None else stored_actions[len(actions)])
        observation, reward, terminated, truncated, _ = env.step(actions[-1])
        if (has_new_goal := env.get_goal_changes()) is not None:
            runner.reset(has_new_goal)
        observations.append(observation)
        states.append(env.get_true_state())
        obstacles.append(env.get_moving_obstacles())
        outputs.append(runner.outputs)
        infos.append(runner.notes)
        rewards.append(reward)
        step_counts += is_running
        has_terminated |= terminated & is_running
        is_running &= ~(terminated | truncated)
    outcomes = task.judge(Trajectories(np.array(states, np.float32), step_counts, has_terminated))

    def select_episode(batches: Sequence[Array], index: int, extra_row_count: int = 0) -> Array:
        return np.array([batch[index] for batch in batches[: step_counts[index] + extra_row_count]])

    def select_obstacles(index: int) -> Floats | None:
        is_present = obstacles[0][index].any(axis=1)
        return (
            select_episode(obstacles, index, extra_row_count=1)[:, is_present] if is_present.any() else None
        )

    return [
        Recording(
            episode=episode,
            seed=seed,
            world=worlds[index],
            truth=select_episode(states, index, extra_row_count=1),
            readings=select_episode(observations, index, extra_row_count=1),
            outputs=None if runner.outputs is None else select_episode(outputs, index),
            policy_info={key: select_episode([info[key] for info in infos], index) for key in infos[0]},
            actions=select_episode(actions, index).astype(env.action_space.dtype),
            rewards=select_episode(rewards, index),
            outcome={key: values.item(index) for key, values in outcomes.items()},
            moving_obstacles=select_obstacles(index),
            planned_paths=[path for path in env.get_planned_paths(index) if path.step < step_counts[index]],
        )
        for index, episode in enumerate(episodes)
    ]


def record_failures(
    policy: Policy,
    task: Task,
    seed: int,
    episodes: range,
    max_failure_count: int,
    safety: SafetySettings | None = None,
) -> list[Recording]:
    """Record the first test episodes in which a policy fails.

    Args:
        policy: The policy to run.
        task: The task that creates the environments.
        seed: The random seed of the test episodes.
        episodes: The indices of the episodes to search.
        max_failure_count: The number of failures at which the search stops.
        safety: The settings of the safety filter, or None to apply the policy's actions unchanged.

    Returns:
        The failed episodes, in order.
    """
    recordings: list[Recording] = []
    for batch_episodes in split_into_batches(task, episodes):
        with threadpool_limits(1, "blas"):  # as in an evaluation, so that the same episodes fail
            batch = run_batch(policy, task, Split.TEST, seed, batch_episodes, safety=safety)
        failed_indices = np.flatnonzero(batch.outcomes["failed"])[: max_failure_count - len(recordings)]
        for index in failed_indices:
            # The policy's own actions could diverge: matrix products round differently at another batch size.
            actions = batch.actions[: batch.step_counts[index], index : index + 1]
            recordings += record_episodes(
                policy, task, seed, batch_episodes[index : index + 1], safety, actions
            )
        if len(recordings) == max_failure_count:
            break
    return recordings
