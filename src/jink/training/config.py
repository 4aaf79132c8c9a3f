"""The complete and validated configuration of a run."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field

from jink.core.config import Count, Seed, Settings, reject_unused_settings
from jink.core.errors import JinkError, UnknownNameError
from jink.learners import LEARNERS, get_learner_class
from jink.learners.learner import LearnerSettings
from jink.policies.adapters.adapter import Adapter
from jink.tasks import get_task_class, resolve_task_name
from jink.tasks.task import Task
from jink.training.custom_reward import BUILT_IN_REWARD
from jink.training.defaults import get_defaults_class
from jink.training.defaults.base import SectionValues, TrainingDefaults

SETTINGS_FORMAT = 2
SECTIONS = ("task", "adapter", "learner", "practice", "run")


def get_format_1_settings(learner_name: str) -> dict[str, Any]:
    """Return the settings of a learner that format 1 does not store, because they had only one value."""
    network_settings: dict[str, Any] = {
        "optimizer": "adam",
        "network": "mlp",
        "encoder": "none",
        "symmetric": False,
    }
    return {"neural": network_settings, "ppo": network_settings | {"imitation": 0.0}}.get(learner_name, {})


class RunSettings(Settings):
    """The settings of the training loop and of its evaluations."""

    seed: Seed = 0
    """Random seed. The same seed gives the same policy."""
    envs: Annotated[Count, Field(le=65_536)] = 1_024
    """Number of parallel environments."""
    checks: Annotated[Count, Field(le=1_000)] = 10
    """Number of validations during training: the points of the learning curve."""
    check_episodes: Annotated[Count, Field(le=100_000)] = 200
    """Number of episodes in each validation."""
    finalists: Annotated[int, Field(ge=0, le=20)] = 3
    """Number of top checkpoints that are validated again for the final selection; 0 selects the last one."""
    final_episodes: Annotated[Count, Field(le=1_000_000)] = 1_000
    """Number of new validation episodes for each checkpoint in the final selection."""
    test_episodes: Annotated[Count, Field(le=1_000_000)] = 1_000
    """Number of held-out test episodes."""
    reward: Annotated[str | None, AfterValidator(lambda name: None if name == BUILT_IN_REWARD else name)] = (
        None
    )
    """Reward function: built-in, or the name of one that a module given to --import registers."""
    start_from: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The user's settings merged with the task's defaults, and the task and adapter of each split."""

    task: Task
    """The test task, with the user's values unchanged."""
    adapter: Adapter
    """The adapter for `task`, which the policy file stores."""
    training_task: Task
    training_adapter: Adapter
    validation_task: Task
    validation_adapter: Adapter
    learner_name: str
    learner: LearnerSettings
    practice: TrainingDefaults
    """The `[practice]` settings, from which the training and validation variants were derived."""
    run: RunSettings
    explicit_names: tuple[str, ...] = field(default=(), compare=False)
    """The settings that were given, as opposed to defaults."""

    @classmethod
    def resolve(cls, values: Mapping[str, Any]) -> Self:
        """Validate settings, fill in the defaults, and derive the variants of the task.

        Args:
            values: Settings by name, including the key `task` and optionally the key `learner`.

        Returns:
            The configuration.

        Raises:
            JinkError: If a name is unknown, or a value is invalid or conflicts with another.
        """
        explicit_settings = dict(values)
        if "task" not in explicit_settings:
            raise JinkError("name a task, as in: jink train drive")
        task_name = resolve_task_name(explicit_settings.pop("task"), explicit_settings)
        task_class = get_task_class(task_name)
        defaults_class = get_defaults_class(task_name)
        learner_name = explicit_settings.pop("learner", defaults_class.learners[0])
        sections = _group_by_section(explicit_settings, task_name, learner_name)

        task = task_class.parse(sections.pop("task"))
        section_values = defaults_class.compute_defaults(
            task, learner_name, explicit_settings
        ) | SectionValues(**sections)
        adapter = defaults_class.make_adapter(task, section_values.adapter)
        training_defaults = defaults_class.parse(section_values.practice)
        training_task = training_defaults.make_training_task(task, adapter)
        validation_task = training_defaults.make_validation_task(task, adapter)
        return cls(
            task=task,
            adapter=adapter,
            training_task=training_task,
            training_adapter=training_defaults.make_variant_adapter(adapter, training_task),
            validation_task=validation_task,
            validation_adapter=training_defaults.make_variant_adapter(adapter, validation_task),
            learner_name=learner_name,
            learner=get_learner_class(learner_name).settings_class.parse(section_values.learner),
            practice=training_defaults,
            run=RunSettings.parse(section_values.run),
            explicit_names=tuple(explicit_settings),
        )

    def check_settings_used(self, names: Collection[str]) -> None:
        """Raise JinkError if one of the settings in `names` has no effect on this run."""
        unused_settings = self.task.find_unused_settings() | self.adapter.find_unused_settings()
        unused_settings |= self.learner.find_unused_settings()
        reject_unused_settings(names, unused_settings | self.practice.find_unused_task_settings(self.task))

    def describe_variant_overrides(self) -> list[str]:
        """Return a sentence for each variant of the task that overrides an explicit setting."""
        test_values = {name: value for name, value, _ in self.task.iter_fields()}
        sentences = []
        for split, variant in [("Training", self.training_task), ("Validation", self.validation_task)]:
            overrides = [
                f"{name}={_format_numbers(value)} in place of {_format_numbers(test_values[name])}"
                for name, value, _ in variant.iter_fields()
                if name in self.explicit_names
                and isinstance(value, int | float | tuple)
                and value != test_values[name]
            ]
            if overrides:
                sentences.append(
                    f"{split} uses {', '.join(dict.fromkeys(overrides))}. The test uses your settings."
                )
        return sentences

    def with_learner_settings(self, **overrides: Any) -> Self:
        """Return a copy in which `overrides` replace settings of the learner."""
        return replace(self, learner=self.learner.replace(**overrides))

    def find_next_validation_steps(self, steps: int) -> int:
        """Return the first multiple of the step budget divided by `checks` above `steps`, rounded up."""
        validation_index = steps * self.run.checks // self.learner.steps + 1
        return -(-validation_index * self.learner.steps // self.run.checks)

    def iter_settings(self) -> Iterator[tuple[str, Any, str | None]]:
        """Yield the name, value and help text of every setting that a user may give."""
        yield from self.task.iter_fields()
        yield from (entry for entry in self.adapter.iter_fields() if entry[0] in self.practice.feature_names)
        for section in (self.learner, self.practice, self.run):
            yield from section.iter_fields()

    def to_dict(self) -> dict[str, Any]:
        """Return the table that `settings.toml` and a policy file store."""
        adapter_values = self.adapter.to_dict()
        return {
            "format": SETTINGS_FORMAT,
            "task": {"name": self.task.name, **self.task.to_dict()},
            "adapter": {name: adapter_values[name] for name in self.practice.feature_names},
            "learner": {"name": self.learner_name, **self.learner.to_dict()},
            "practice": self.practice.to_dict(),
            "run": self.run.to_dict(),
        }


def _format_numbers(value: Any) -> str:
    return ",".join(map(_format_numbers, value)) if isinstance(value, tuple) else f"{value:g}"


def _group_by_section(
    values: Mapping[str, Any], task_name: str, learner_name: str
) -> dict[str, dict[str, Any]]:
    """Return `values` by section, and raise JinkError for a name that belongs to no section."""
    section_by_name = _map_settings_to_sections(task_name, learner_name)
    sections: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
    for name, value in values.items():
        if name in section_by_name:
            sections[section_by_name[name]][name] = value
        elif supporting_learners := [
            learner for learner in LEARNERS if name in _list_learner_settings(learner)
        ]:
            raise JinkError(f"{name} is a setting of {', '.join(supporting_learners)}, not of {learner_name}")
        else:
            raise UnknownNameError(f"{task_name} setting", name, list(section_by_name))
    return sections


def _map_settings_to_sections(task_name: str, learner_name: str) -> dict[str, str]:
    """Return the section of every setting. Users give settings without a section, so names must be unique."""
    defaults_class = get_defaults_class(task_name)
    names_by_section = {
        "task": get_task_class(task_name).get_setting_names(),
        "adapter": defaults_class.feature_names,
        "learner": _list_learner_settings(learner_name),
        "practice": defaults_class.get_setting_names(),
        "run": RunSettings.get_setting_names(),
    }
    if learner_name not in defaults_class.learners:
        raise JinkError(
            f"learner={learner_name} does not support {task_name}: use {' or '.join(defaults_class.learners)}"
        )
    section_by_name: dict[str, str] = {}
    for section, names in names_by_section.items():
        for name in names:
            if section_by_name.setdefault(name, section) != section:
                raise JinkError(
                    f"{task_name} has a setting {name} in both [{section_by_name[name]}] and [{section}]: "
                    f"rename the setting in [{section_by_name[name]}]"
                )
    return section_by_name


def _list_learner_settings(learner_name: str) -> list[str]:
    return get_learner_class(learner_name).settings_class.get_setting_names()
