"""The training loop: it trains, validates at regular intervals, and selects the best weights."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jink.core.arrays import Weights
from jink.core.errors import JinkError
from jink.evaluation.evaluation import evaluate_policies
from jink.evaluation.result import Evaluation
from jink.learners import get_learner_class
from jink.learners.value_diagnostics import ValueDiagnostics
from jink.policies.policy import LearnedPolicy
from jink.tasks.task import Split
from jink.training.checkpoint import Snapshot, TrainingHistory, load_checkpoint, save_checkpoint
from jink.training.config import RunConfig
from jink.training.custom_reward import RewardFunction, apply_reward, find_reward
from jink.training.device_selection import trains_wholly_on_gpu
from jink.training.episode_statistics import MEAN_NAMES, EpisodeStatistics
from jink.training.multirate_wrapper import wrap_with_adapter

if TYPE_CHECKING:
    from jink.training.device_loop import DeviceReport

# Seeds within the validation split.
_PERIODIC_SEED = 0
_FINAL_SELECTION_SEED = 1
_DIAGNOSTICS_SEED = 2

_DIAGNOSTICS_EPISODE_COUNT = 256
_TRAINING_CURVE_POINT_COUNT = 100


class Trainer:
    """Trains the learner of one `RunConfig`."""

    def __init__(
        self, config: RunConfig, thread_count: int | None, reward: RewardFunction | None = None
    ) -> None:
        """Build the environments and the learner, so that an invalid run fails before it writes a file.

        Args:
            config: The configuration of the run.
            thread_count: The maximum number of threads; by default one for each core.
            reward: The function that `config.run.reward` names; by default the registered one.

        Raises:
            JinkError: If `thread_count` is below 1, a world cannot be built, the learner does not support
                the adapter's spaces, or the reward function is unknown or faulty.
        """
        if thread_count is not None and thread_count < 1:
            raise JinkError(f"threads cannot be {thread_count}: should be 1 or more")
        self.config = config
        self.thread_count = thread_count
        self._history = TrainingHistory()
        self._last_clock_s = time.perf_counter()
        self._external_divergence_count = 0.0  # before a resume, or on the GPU

        reward_name = config.run.reward
        if reward_name is not None and reward is None:
            reward = find_reward(reward_name).function
        learner_class = get_learner_class(config.learner_name)
        task = config.training_task
        episodes = range(min(_DIAGNOSTICS_EPISODE_COUNT, task.get_max_batch_size()))
        diagnostics_env = task.make_eval_env(Split.VALIDATION, _DIAGNOSTICS_SEED, episodes)
        adapted_env = wrap_with_adapter(diagnostics_env, config.training_adapter, learner_class.has_critic)
        self._diagnostics = ValueDiagnostics(apply_reward(adapted_env, reward, reward_name))
        # This raises if the validation episodes cannot be built, as with too short a time limit.
        config.validation_task.make_rewardless_eval_env(Split.VALIDATION, _PERIODIC_SEED, range(1))
        task_env = task.make_train_env(config.run.envs, config.run.seed, thread_count)
        self._env = wrap_with_adapter(task_env, config.training_adapter, learner_class.has_critic)
        self._episode_statistics = EpisodeStatistics(
            apply_reward(self._env, reward, reward_name), self._count_env_step
        )
        self._env_steps = 0  # unlike `learner.steps`, this also increases within an iteration
        self._next_point_steps = 0
        self.learner = self.create_learner(config.run.seed)

    def create_learner(self, seed: int) -> Any:
        """Reset the training environment, and create a learner on it with the initial weights of `seed`."""
        config = self.config
        return get_learner_class(config.learner_name)(
            self._episode_statistics,
            config.learner,
            seed,
            self.thread_count,
            self._env.mirror,
            config.training_adapter.scan_feature_count,
            config.training_adapter.scan_channel_count,
        )

    @property
    def curve(self) -> list[dict[str, float]]:
        """The learning curve: a row for each validation."""
        return self._history.curve

    @property
    def training_curve(self) -> list[dict[str, float]]:
        """The mean return and length of training episodes, at each percent of the budget and validation."""
        return self._history.training_curve

    @property
    def termination_count(self) -> int:
        """The number of training episodes that have reached a terminal state, such as a crash."""
        return self._env.termination_count

    def iter_training(self, reports: Iterable[DeviceReport] | None = None) -> Iterator[Evaluation | None]:
        """Validate the initial policy, and then train until the step budget is used.

        Args:
            reports: The results of a `DeviceLoop` that has already trained this seed, to validate.

        Yields:
            After each iteration, the validation result if a validation was due, and otherwise None.

        Raises:
            DivergenceError: If the value estimates diverge.
        """
        self._env_steps = self.learner.steps
        self._schedule_training_point()
        if not self.curve:
            yield self._run_validation()
        if reports is None and trains_wholly_on_gpu(self.config):
            reports = self._train_on_device()
        for _ in self._train_on_host() if reports is None else map(self._load_report, reports):
            yield self._run_validation() if self._is_validation_due() else None
        self._env.close()

    def get_best_weights(self) -> Weights:
        """Return the weights with the highest validation score so far, or the initial weights."""
        snapshots = self._history.top_snapshots
        return snapshots[0].weights if snapshots else self.learner.get_weights()

    def select_best_snapshot(self) -> Snapshot:
        """Validate the top snapshots on new episodes, which removes selection bias, and return the best."""
        snapshots = self._history.top_snapshots
        if len(snapshots) == 1:
            return snapshots[0]
        evaluations = self._evaluate_weights(
            [snapshot.weights for snapshot in snapshots],
            _FINAL_SELECTION_SEED,
            self.config.run.final_episodes,
        )
        rescored_snapshots = [
            snapshot._replace(selection_score=evaluation.selection_score)
            for snapshot, evaluation in zip(snapshots, evaluations, strict=True)
        ]
        return max(rescored_snapshots, key=lambda snapshot: (snapshot.selection_score, snapshot.steps))

    def select_best_policy(self) -> LearnedPolicy:
        """Return the policy with the weights of `select_best_snapshot`."""
        return self.make_policy(self.select_best_snapshot().weights)

    def make_policy(self, weights: Weights) -> LearnedPolicy:
        """Create the policy for the test task that has `weights`."""
        config = self.config
        return LearnedPolicy(
            name=config.learner_name,
            task=config.task.name,
            task_settings=config.task.to_dict(),
            adapter=config.adapter,
            model=self.learner.model,
            weights=weights,
            training_config=config.to_dict(),
        )

    def measure_elapsed_s(self) -> float:
        """Return the wall-clock time of the run to the millisecond, including time before a resume."""
        clock_s = time.perf_counter()
        self._history.elapsed_s += clock_s - self._last_clock_s
        self._last_clock_s = clock_s
        return round(self._history.elapsed_s, 3)

    def save_state(self, checkpoint_path: Path) -> None:
        """Write the history and the learner's state to `checkpoint_path`."""
        self.measure_elapsed_s()
        save_checkpoint(checkpoint_path, self._history, self.learner, self._episode_statistics)

    def load_state(self, checkpoint_path: Path) -> None:
        """Load `checkpoint_path`, and raise JinkError if its arrays do not match the learner."""
        self._history = load_checkpoint(checkpoint_path, self.learner, self._episode_statistics)
        self._external_divergence_count = self.curve[-1]["blowups"] if self.curve else 0

    def _train_on_host(self) -> Iterator[None]:
        while self.learner.progress < 1:
            self.learner.train_iteration()
            yield

    def _train_on_device(self) -> Iterator[DeviceReport]:
        from jink.training.device_loop import DeviceLoop  # imports JAX

        seeds = [self.config.run.seed]
        loop = DeviceLoop(self.config, [self.learner], seeds, self._episode_statistics.latest_episodes)
        for (report,) in loop.iter_reports(includes_optimizer_state=True):
            yield report

    def _load_report(self, report: DeviceReport) -> None:
        """Bring the learner and the statistics to the state after the iterations of `report`."""
        learner = self.learner
        learner.steps = report.steps[-1]
        learner.check_divergence(report.log.max_abs_value, report.log.max_abs_reward, learner.settings.gamma)
        learner.optimizer.set_train_state(report.train_state, report.log.metrics)
        for steps, means in zip(report.steps, report.episode_means.tolist(), strict=True):
            self._env_steps = steps
            self._add_due_training_point(dict(zip(MEAN_NAMES, means, strict=True)))
        self._episode_statistics.latest_episodes[:] = report.latest_episodes
        self._env.termination_count += report.termination_count
        self._external_divergence_count += report.divergence_count

    def _count_env_step(self) -> None:
        self._env_steps += self.config.run.envs
        self._add_due_training_point()

    def _add_due_training_point(self, means: dict[str, float] | None = None) -> None:
        if self._env_steps >= self._next_point_steps:
            self._add_training_point(self._env_steps, means)
            self._schedule_training_point()

    def _schedule_training_point(self) -> None:
        """Set `_next_point_steps` to the next multiple of `steps / _TRAINING_CURVE_POINT_COUNT`."""
        interval_steps = max(1, self.config.learner.steps // _TRAINING_CURVE_POINT_COUNT)
        self._next_point_steps = (self._env_steps // interval_steps + 1) * interval_steps

    def _add_training_point(self, steps: int, means: dict[str, float] | None = None) -> None:
        """Append `means` or the current ones to `training_curve`, unless it already reaches `steps`."""
        if not self.training_curve or self.training_curve[-1]["steps"] < steps:
            point = {"steps": steps, "seconds": self.measure_elapsed_s()}
            self.training_curve.append(point | (means or self._episode_statistics.compute_means()))

    def _is_validation_due(self) -> bool:
        """Return whether training crossed a multiple of `steps / checks` since the last validation."""
        return self.learner.steps >= self.config.find_next_validation_steps(int(self.curve[-1]["steps"]))

    def _run_validation(self) -> Evaluation:
        """Evaluate the current weights, and add the result to the history."""
        learner = self.learner
        self._add_training_point(learner.steps)
        weights = learner.get_weights()
        (evaluation,) = self._evaluate_weights([weights], _PERIODIC_SEED, self.config.run.check_episodes)
        row: dict[str, float] = {"steps": learner.steps, "seconds": self.measure_elapsed_s()}
        for key, estimate in evaluation.figures.items():
            row |= {key: estimate.value, f"{key}_low": estimate.low, f"{key}_high": estimate.high}
        row |= learner.get_metrics() | self._diagnostics.compute_metrics(learner)
        row["blowups"] = self._external_divergence_count + self._env.env.divergence_count
        self.curve.append(row)
        snapshot = Snapshot(evaluation.selection_score, learner.steps, weights)
        self._history.add_snapshot(snapshot, self.config.run.finalists)
        return evaluation

    def _evaluate_weights(
        self, candidates: Sequence[Weights], seed: int, episode_count: int
    ) -> list[Evaluation]:
        """Evaluate each of `candidates` on the same episodes of the validation task."""
        config = self.config
        policy_task_pairs = [
            (replace(self.make_policy(weights), adapter=config.validation_adapter), config.validation_task)
            for weights in candidates
        ]
        return evaluate_policies(policy_task_pairs, Split.VALIDATION, seed, episode_count, self.thread_count)
