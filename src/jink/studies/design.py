"""Expands a study file into validated arms."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jink.core.config import read_toml
from jink.core.errors import JinkError, UnknownNameError, get_choice
from jink.core.files import PathLike, check_version, expand_path
from jink.interop.loading import PolicySource
from jink.policies.policy import check_compatibility
from jink.studies import BUILT_IN
from jink.studies.config import (
    DEFAULT_TUNING_SEED_COUNT,
    FORMAT,
    QUICK_STEP_FRACTION,
    StudyConfig,
    format_setting,
)
from jink.studies.fixed_policy import FIXED_POLICY_KEYS, FixedPolicy, find_fixed_policy, make_fixed_policy
from jink.studies.metrics import Metric, get_metrics
from jink.tasks import make_task
from jink.tasks.fly3d.task import Fly3d
from jink.tasks.ground import GroundTask
from jink.tasks.task import Task
from jink.training.config import RunConfig
from jink.training.custom_reward import find_reward
from jink.training.settings_file import resolve_paths
from jink.worlds.registry import GENERATOR_SETTINGS
from jink.worlds.three_d.registry import GENERATOR_SETTINGS_3D

type Values = dict[str, Any]

NAMED_ARMS = "arm"
"""The name of the comparison that the `[arms]` table defines."""

_TRIAL_DEFAULTS = {"checks": 8, "check_episodes": 64}
_UNSUPPORTED_SETTINGS = {
    "task": "all arms share the study's top-level task",
    "seed": "use the top-level keys seeds and first_seed",
    "test_episodes": "use the top-level key episodes",
    "start_from": "every trial trains from scratch",
}


@dataclass(frozen=True, eq=False)
class Arm:
    """One configuration in a comparison."""

    comparison: str
    """The varied setting, or `NAMED_ARMS`."""
    condition: str
    """The label of the arm's `[each]` values."""
    name: str
    run_config: RunConfig
    baseline: FixedPolicy | None
    """The policy that is evaluated in place of training."""
    test_tasks: dict[str, Task]
    """The test tasks, keyed by the label of their `[test]` values."""
    is_tuned: bool
    """False for a baseline, and where the learning rate itself is compared."""
    effective_settings: frozenset[str]
    """The names of the user's settings that affect the arm's trials."""


@dataclass(frozen=True)
class StudyDesign:
    """A validated study."""

    name: str
    config: StudyConfig
    arms: list[Arm]
    metrics: dict[str, Metric]
    """All available metrics by key, primary metric first."""
    reported_metrics: list[Metric]
    """The metrics in the answer."""
    is_quick: bool

    @property
    def primary_metric(self) -> Metric:
        return next(iter(self.metrics.values()))


def load_design(
    source: PathLike, quick: bool = False, policies: Mapping[str, PolicySource] | None = None
) -> StudyDesign:
    """Read and validate a study.

    Args:
        source: The name of a built-in study, or the path of a TOML file.
        quick: Whether to load the variant for --quick.
        policies: Policies to add to the `[arms]` table, by arm name.

    Returns:
        The study with its arms.

    Raises:
        JinkError: If the file is invalid, an arm is invalid, or a setting would have no effect.
    """
    path = BUILT_IN.get(str(source), expand_path(source))
    if not path.suffix and not path.is_file():
        raise UnknownNameError("study", str(source), BUILT_IN)
    table = read_toml(path)
    check_version(path, "study", table.pop("format", FORMAT), FORMAT)
    added_policies = {name: make_fixed_policy(policy) for name, policy in (policies or {}).items()}
    try:
        full_config = StudyConfig.parse(_add_policy_arms(table, added_policies))
        quick_config = full_config.make_quick_variant()
        config = quick_config if quick else full_config
        scales_steps = quick and "steps" not in config.quick.get("settings", {})
        arms = _make_arms(config, path, QUICK_STEP_FRACTION if scales_steps else 1.0, added_policies)
        _check_settings_take_effect(config, arms)
        metrics = get_metrics(arms[0].run_config.task, config.target)
        return StudyDesign(path.stem, config, arms, metrics, _select_metrics(config, metrics), quick)
    except JinkError as error:
        raise JinkError(f"{path.name}: {error}") from None


def _add_policy_arms(table: Values, policies: Mapping[str, FixedPolicy]) -> Values:
    """Return the study file's `table` with an arm for each of `policies`, also under `[quick.arms]`."""
    arms = table.get("arms", {})
    if not policies or not isinstance(arms, dict):
        return table
    if repeated_names := sorted(arms.keys() & policies.keys()):
        raise JinkError(f"the study already has an arm {repeated_names[0]}: give the policy another name")
    table = table | {"arms": arms | {name: {"policy": policy.name} for name, policy in policies.items()}}
    if isinstance(quick_table := table.get("quick"), dict) and "arms" in quick_table:
        table["quick"] = _add_policy_arms(quick_table, policies)
    return table


def _expand_grid(grid: Mapping[str, list[Any]], study_path: Path) -> dict[str, Values]:
    """Return the Cartesian product of the values in `grid`, by label."""
    combinations = {}
    for row in itertools.product(*grid.values()):
        values = dict(zip(grid, row, strict=True))
        label = ", ".join(f"{name} = {format_setting(value)}" for name, value in values.items())
        combinations[label] = resolve_paths(study_path, values)
    return combinations


def _get_comparisons(config: StudyConfig) -> dict[str, dict[str, Values]]:
    """Return the arm-specific settings, by comparison and arm name."""
    comparisons = {
        name: {format_setting(value): {name: value} for value in values}
        for name, values in config.vary.items()
    }
    return comparisons | ({NAMED_ARMS: config.arms} if config.arms else {})


def _make_arms(
    config: StudyConfig, study_path: Path, step_fraction: float, added_policies: Mapping[str, FixedPolicy]
) -> list[Arm]:
    shared_values = resolve_paths(study_path, config.settings)
    test_grid = _expand_grid(config.test, study_path)
    conditions = _expand_grid(config.each, study_path)
    arms = []
    for comparison, values_by_arm in _get_comparisons(config).items():
        varied_names = set(config.each).union(*values_by_arm.values())
        # `final_episodes` applies only to a selection between several checkpoints.
        defaults = _TRIAL_DEFAULTS | (
            {"finalists": 2} if "final_episodes" in {*varied_names, *shared_values} else {}
        )
        for condition, condition_values in conditions.items():
            compared_arms = []
            for name, arm_values in values_by_arm.items():
                values = shared_values | condition_values | resolve_paths(study_path, arm_values)
                try:
                    run_config = _make_run_config(config.task, defaults | values, step_fraction)
                    added_policy = added_policies.get(name) if comparison == NAMED_ARMS else None
                    baseline = added_policy or find_fixed_policy(values, run_config.task, study_path.parent)
                    test_tasks = {
                        label: _make_test_task(run_config.task, values, overrides)
                        for label, overrides in test_grid.items()
                    }
                    if baseline:
                        baseline.check_tasks(test_tasks.values())
                except JinkError as error:
                    label = ", ".join(filter(None, [f"{comparison} = {name}", condition]))
                    raise JinkError(f"with {label}: {error}") from None
                is_tuned = not baseline and run_config.learner.learning_rate_key not in varied_names
                effective_names = _get_effective_settings(run_config.task, values, config)
                compared_arms.append(
                    Arm(
                        comparison,
                        condition,
                        name,
                        run_config,
                        baseline,
                        test_tasks,
                        is_tuned,
                        effective_names,
                    )
                )
            _check_comparable(compared_arms)
            arms += (
                compared_arms
                if any("steps" in values for values in values_by_arm.values())
                else _equalize_steps(compared_arms)
            )
    return arms


def _make_run_config(task_name: str, values: Values, step_fraction: float) -> RunConfig:
    for name, reason in _UNSUPPORTED_SETTINGS.items():
        if name in values:
            raise JinkError(f"{name} cannot be set here: {reason}")
    settings = {name: value for name, value in values.items() if name not in FIXED_POLICY_KEYS}
    run_config = RunConfig.resolve({"task": task_name} | settings)
    if run_config.run.reward is not None:
        find_reward(run_config.run.reward)
    if "finalists" not in settings and run_config.run.finalists > 1:  # skips the final selection
        run_config = replace(run_config, run=run_config.run.replace(finalists=1))
    return run_config.with_learner_settings(steps=max(1, round(step_fraction * run_config.learner.steps)))


def _make_test_task(task: Task, values: Values, overrides: Values) -> Task:
    """Apply the `[test]` `overrides` to the user's `values`, so that only defaults can change with them."""
    if not overrides:
        return task
    settings = {name: values[name] for name in task.get_setting_names() if name in values}
    if isinstance(task, GroundTask | Fly3d):
        # Settings such as `density` describe the training world, which `task.world` already reflects.
        settings = {name: value for name, value in settings.items() if name not in _get_world_settings(task)}
        settings["world"] = task.world
    test_task = make_task(task.name, settings | overrides)
    test_task.check_settings_used(overrides)
    test_task.check_evaluation_settings(overrides)
    if test_task.name != task.name:
        raise JinkError(
            f"[test] vehicle changes the task from {task.name}; also set vehicle under [settings]"
        )
    if values.keys().isdisjoint(FIXED_POLICY_KEYS):
        check_compatibility("the arm", task.to_dict(), test_task.to_dict(), task.compatibility_keys)
    return test_task


def _get_world_settings(task: GroundTask | Fly3d) -> frozenset[str]:
    """Return the names of the settings that `task` passes on to its world."""
    return frozenset(GENERATOR_SETTINGS_3D if isinstance(task, Fly3d) else GENERATOR_SETTINGS)


def _get_effective_settings(task: Task, values: Values, config: StudyConfig) -> frozenset[str]:
    """Return the names in `values` that affect a trial. A baseline uses only test task settings."""
    if values.keys().isdisjoint(FIXED_POLICY_KEYS):
        return frozenset(values)
    unused_names = {*config.test, *task.training_only_settings}
    if isinstance(task, GroundTask | Fly3d) and "world" in config.test:
        unused_names.update(_get_world_settings(task))
    return frozenset(values) & {*FIXED_POLICY_KEYS, *task.get_setting_names()} - unused_names


def _check_comparable(arms: Sequence[Arm]) -> None:
    reference_arm = arms[0]
    for arm in arms[1:]:
        for label, task in arm.test_tasks.items():
            if getattr(task, "world", None) != getattr(reference_arm.test_tasks[label], "world", None):
                raise JinkError(
                    f"arms {reference_arm.name} and {arm.name} have different worlds; "
                    "add world = [...] to the [test] table so that all are evaluated on the same worlds"
                )


def _equalize_steps(arms: list[Arm]) -> list[Arm]:
    """Set `steps` of every learner in `arms` to the maximum, since the default budgets differ."""
    steps = max((arm.run_config.learner.steps for arm in arms if not arm.baseline), default=0)
    return [
        arm if arm.baseline else replace(arm, run_config=arm.run_config.with_learner_settings(steps=steps))
        for arm in arms
    ]


def _check_settings_take_effect(config: StudyConfig, arms: Sequence[Arm]) -> None:
    """Raise JinkError if a setting in `config` affects none of the `arms` to which it applies."""
    baseline_reason = "a baseline or a policy is not trained, and [test] overrides the settings of its task"
    comparisons = _get_comparisons(config)
    used_shared_names: set[str] = set()
    for arm in arms:
        arm_values = comparisons[arm.comparison][arm.name]
        if unused_names := sorted(set(arm_values) - arm.effective_settings):
            raise JinkError(f"{unused_names[0]} has no effect on arm {arm.name}: {baseline_reason}")
        arm.run_config.check_settings_used(arm_values)
        used_shared_names |= arm.effective_settings - set(arm_values)
    for name in [*config.each, *config.settings]:
        is_overridden = (name in config.each and name in config.settings) or all(
            name in comparisons[arm.comparison][arm.name] for arm in arms
        )
        if is_overridden:
            raise JinkError(f"{name} under [settings] has no effect: every arm overrides it")
        if name not in used_shared_names:
            raise JinkError(f"{name} has no effect on any arm: {baseline_reason}")
        _check_used_by_any_arm(name, arms)
    is_scaled = config.step_sizes not in [(1,), StudyConfig.model_fields["step_sizes"].default]
    if is_scaled and not any(arm.is_tuned for arm in arms):
        raise JinkError(
            f"step_sizes = {list(config.step_sizes)} has no effect: "
            "every arm is a baseline or has its learning rate compared"
        )
    has_tuning_trials = len(config.step_sizes) > 1 and any(arm.is_tuned for arm in arms)
    if config.tuning_seeds != DEFAULT_TUNING_SEED_COUNT and not has_tuning_trials:
        raise JinkError(
            f"tuning_seeds = {config.tuning_seeds} has no effect: it requires several step_sizes, "
            "and a learner whose learning rate is not compared"
        )


def _check_used_by_any_arm(name: str, arms: Sequence[Arm]) -> None:
    """Raise the first arm's error if the other settings of every arm disable the setting `name`."""
    errors = []
    for arm in arms:
        try:
            arm.run_config.check_settings_used([name])
        except JinkError as error:
            errors.append(error)
    if len(errors) == len(arms):
        raise errors[0]


def _select_metrics(config: StudyConfig, metrics: Mapping[str, Metric]) -> list[Metric]:
    primary_key = next(iter(metrics))
    keys = dict.fromkeys([*config.measures, *config.limits] or [primary_key])
    for key in keys:
        if key.endswith("_to_target") and config.target is None:
            raise JinkError(f"the measure {key} requires the key target")
    selected_metrics = [get_choice("measure", key, metrics) for key in keys]
    for key in [*config.limits, *([] if config.target is None else [primary_key])]:
        if metrics[key].direction is None:
            raise JinkError(
                f"a limit or target on {key} requires a direction: "
                'give its Figure better="higher" or better="lower"'
            )
    return selected_metrics
