"""The base class of per-task training defaults, also used for tasks with no registered defaults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from jink.core.config import Settings
from jink.evaluation.episodes import load_baseline
from jink.evaluation.result import Evaluation
from jink.policies.adapters.adapter import Adapter
from jink.policies.policy import Policy
from jink.training.defaults.normalization import make_normalizing_adapter

_MIN_SUCCESS_RATE = 0.5  # below this rate on the test episodes, a run has failed to learn


@dataclass(frozen=True)
class SectionValues:
    """Values for each section of a run's settings other than the task."""

    adapter: dict[str, Any] = field(default_factory=dict)
    learner: dict[str, Any] = field(default_factory=dict)
    practice: dict[str, Any] = field(default_factory=dict)
    run: dict[str, Any] = field(default_factory=dict)

    def __or__(self, overrides: SectionValues) -> SectionValues:
        """Merge section by section. As for dictionaries, the right operand takes precedence."""
        return SectionValues(
            adapter=self.adapter | overrides.adapter,
            learner=self.learner | overrides.learner,
            practice=self.practice | overrides.practice,
            run=self.run | overrides.run,
        )


class TrainingDefaults(Settings):
    """How one task is trained: its hyperparameters, its adapter, and its training and validation variants.

    The fields of a subclass are the `[practice]` settings, which parameterize those variants.
    """

    learners: ClassVar[tuple[str, ...]] = ("ppo",)
    """The names of the supported learners, with the default first."""
    feature_names: ClassVar[tuple[str, ...]] = ()
    """The fields of the adapter that a user may set: the `[adapter]` settings."""
    format_1_features: ClassVar[Mapping[str, Any]] = {}
    """The `[adapter]` settings that format 1 does not store, because they had only one value."""

    @classmethod
    def compute_defaults(
        cls, task: Any, learner_name: str, explicit_settings: Mapping[str, Any]
    ) -> SectionValues:
        """Compute the defaults that override the field defaults of the settings classes.

        Args:
            task: The test task.
            learner_name: One of `learners`.
            explicit_settings: The user's settings, which take precedence over the returned defaults.

        Returns:
            The default values by section.
        """
        return SectionValues(learner={"steps": 5_000_000, "entropy": 0.0}, run={"envs": 256})

    @classmethod
    def make_adapter(cls, task: Any, features: Mapping[str, Any]) -> Adapter:
        """Create the adapter of the trained policy.

        Args:
            task: The test task.
            features: Values for some of `feature_names`.

        Returns:
            The adapter.

        Raises:
            JinkError: If a value is invalid or is incompatible with `task`.
        """
        return make_normalizing_adapter(task)

    def find_unused_task_settings(self, task: Any) -> dict[str, str]:
        """Return the settings that have no effect on training for `task`, each with the reason."""
        return {}

    def make_training_task(self, task: Any, adapter: Any) -> Any:
        """Return the variant of the test task `task` on which the learner trains with `adapter`."""
        return task

    def make_validation_task(self, task: Any, adapter: Any) -> Any:
        """Return the variant of the test task `task` on which checkpoints with `adapter` are compared."""
        return task

    def make_variant_adapter(self, adapter: Any, variant: Any) -> Any:
        """Return the adapter that computes the features of `adapter` from the observations of `variant`."""
        return adapter

    def list_comparisons(self, policy: Policy, task: Any) -> list[tuple[Policy, Any]]:
        """Return the further policies and tasks to test: baselines, or `policy` under other conditions."""
        return [(load_baseline(name, variant), variant) for name, variant in task.list_baselines()]

    def get_failure_reason(self, evaluations: Sequence[Evaluation]) -> str | None:
        """Explain why a run has failed to learn.

        Args:
            evaluations: The test results of the trained policy, and then of each pair in `list_comparisons`.

        Returns:
            The reason, or None if the policy has learned the task.
        """
        evaluation = evaluations[0]
        success_rate = 1 - evaluation.failures / evaluation.episodes
        if success_rate >= _MIN_SUCCESS_RATE:
            return None
        cause = max(evaluation.count_failures(), key=lambda failure_count: failure_count.episode_count)
        return (
            f"only {success_rate:.1%} of the test episodes succeed, and the most frequent cause of failure "
            f'is "{cause.label}" ({cause.episode_count:,} of {evaluation.episodes:,} episodes)'
        )


def find_overridden_minimum(name: str, value: float, task_key: str, task_value: float) -> dict[str, str]:
    """Return `{name: reason}` if `value` is below `task_value` and so has no effect, and otherwise `{}`.

    Args:
        name: The name of a setting that can only raise a value of the task.
        value: The value of the setting `name`.
        task_key: The name of the task's setting.
        task_value: The value of the task's setting.
    """
    return {name: f"below {task_key} = {task_value:g}"} if value < task_value else {}
