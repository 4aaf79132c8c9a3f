"""One training run and its evaluations. A trial is self-contained, so that any worker can run it."""

import functools
import hashlib
import importlib
import json
import math
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from jink.core.errors import JinkError
from jink.evaluation.evaluation import evaluate_policies
from jink.policies.policy import LearnedPolicy, Policy
from jink.studies.code_digest import compute_code_digest
from jink.studies.fixed_policy import FixedPolicy
from jink.tasks import make_task
from jink.tasks.cars.config import NavigateConfig
from jink.tasks.fly3d.task import Fly3d
from jink.tasks.ground import GroundTask
from jink.tasks.race.config import RaceConfig
from jink.tasks.task import Split, Task
from jink.training.config import RunConfig
from jink.training.custom_reward import find_reward
from jink.training.device_selection import count_seeds_per_batch
from jink.training.settings_file import flatten_sections
from jink.worlds.loaders.barn import Barn
from jink.worlds.loaders.file_source import FileSource
from jink.worlds.loaders.ros_map import RosMap
from jink.worlds.three_d.registry import list_world_files_3d

if TYPE_CHECKING:
    from jink.training.device_loop import DeviceReport

type Outcome = dict[str, Any]
"""The keys `tests` and `curve`, or `fault` with an error message."""

_VALIDATION_SEED = 3  # `Trainer` uses the validation seeds 0 to 2
_KEY_LENGTH = 24
_PATH_KEYS = ("path", "centerline", "map")  # the settings whose files `_list_world_files` returns

# A worker imports a task once, so it caches the digest of the source at import time.
_get_worker_digest = functools.cache(compute_code_digest)


@dataclass(frozen=True)
class Trial:
    """The inputs of `run_trial`."""

    settings_json: str
    """The run configuration, the baseline's name if any, and the test tasks."""
    seed: int
    """Seeds the training and, in the test split, also selects the episodes."""
    split: Split
    episode_count: int
    world_files: dict[str, bytes]
    """The contents of the maps and Gazebo worlds that the settings name, by path."""
    task_module: str
    reward_module: str | None
    """The module that registered the reward function in the calling process, if the trial has one."""
    code_digest: str
    baseline: FixedPolicy | None
    """The policy that is evaluated in place of training."""
    gpu_batch_size: int = 0
    """The maximum number of seeds that a GPU trains together, or 0 if the simulator is on the CPU."""
    device_reports: Sequence[DeviceReport] | None = None
    """The results of the training, if a GPU has already done it."""

    @property
    def is_cacheable(self) -> bool:
        """Whether `key` covers everything on which the outcome depends."""
        return self.baseline is None or self.baseline.is_cacheable

    @property
    def is_local(self) -> bool:
        """Whether the trial holds an object of the calling process, and so cannot run on a worker."""
        return self.baseline is not None and self.baseline.instance is not None

    @functools.cached_property
    def key(self) -> str:
        """A digest of everything on which the outcome depends."""
        fields = f"{self.settings_json} {self.seed} {self.split} {self.episode_count} {self.code_digest}"
        digest = hashlib.sha256(fields.encode())
        for content in self.world_files.values():
            digest.update(content)
        return digest.hexdigest()[:_KEY_LENGTH]


def make_trials(
    run_config: RunConfig,
    baseline: FixedPolicy | None,
    test_tasks: Sequence[Task],
    split: Split,
    episode_count: int,
    seeds: range,
) -> list[Trial]:
    """Create one trial for each seed.

    Args:
        run_config: The training configuration.
        baseline: A policy to evaluate in place of training.
        test_tasks: The tasks on which the policy is evaluated.
        split: The source of the evaluation episodes.
        episode_count: The number of episodes for each of `test_tasks`.
        seeds: The seeds of the trials.

    Returns:
        The trials, in the order of `seeds`.
    """
    settings = {
        "plan": flatten_sections(run_config.to_dict()),
        "baseline": baseline.key if baseline else None,
        "tests": [task.to_dict() for task in test_tasks],
    }
    settings_json = json.dumps(settings)
    world_files = {
        os.path.normpath(path): path.read_bytes()
        for task in (run_config.task, *test_tasks)
        for path in _list_world_files(task)
    }
    task_type = type(run_config.task)
    reward_name = None if baseline else run_config.run.reward
    reward_module = None if reward_name is None else find_reward(reward_name).module
    code_digest = compute_code_digest(task_type, reward_module)
    return [
        Trial(
            settings_json,
            seed,
            split,
            episode_count,
            world_files,
            task_type.__module__,
            reward_module,
            code_digest,
            baseline,
            0 if baseline else count_seeds_per_batch(run_config),
        )
        for seed in seeds
    ]


def run_trial(trial: Trial) -> Outcome:
    """Train and evaluate a policy.

    Args:
        trial: The trial to run.

    Returns:
        The results, or the message of a reproducible failure such as divergence.

    Raises:
        RuntimeError: If this worker's code differs from the code that created `trial`.
        JinkError: If this worker cannot read a world file.
    """
    run_config, test_tasks = load_trial(trial)
    with threadpool_limits(1, "blas"):
        try:
            policy, curve = (trial.baseline, []) if trial.baseline else _train_policy(run_config, trial)
            results = [_evaluate_policy(policy, task, run_config, trial) for task in test_tasks]
        except JinkError as error:
            return {"fault": str(error)}
    return {"tests": results, "curve": curve}


def load_trial(trial: Trial) -> tuple[RunConfig, list[Task]]:
    """Return the run configuration and the test tasks of `trial`. The errors are those of `run_trial`."""
    importlib.import_module(trial.task_module)  # registers a custom task
    if trial.reward_module:
        importlib.import_module(trial.reward_module)
    relocate_world = _extract_world_files(tuple(trial.world_files.items()))
    settings = json.loads(trial.settings_json, object_hook=relocate_world)
    run_config = RunConfig.resolve(settings["plan"] | {"seed": trial.seed})
    if trial.code_digest != _get_worker_digest(type(run_config.task), trial.reward_module):
        raise RuntimeError(
            "a worker has a different version of jink, of its libraries, or of the task or reward"
        )
    test_tasks = [make_task(run_config.task.name, values) for values in settings["tests"]]
    for task in (run_config.task, *test_tasks):
        _list_world_files(task)  # an unreadable file must raise, so that the failure is not cached
    return run_config, test_tasks


def _list_world_files(task: Task) -> list[Path]:
    if isinstance(task, Fly3d):
        return list_world_files_3d(task.world)
    world = task.world if isinstance(task, GroundTask) else None
    paths = world.list_files() if isinstance(world, FileSource | Barn) else []
    if isinstance(task, NavigateConfig) and task.map:
        return [*paths, *RosMap(path=task.map).list_files()]
    centerline_path = task.find_centerline_path() if isinstance(task, RaceConfig) else None
    return [*paths, centerline_path] if centerline_path else paths


@functools.lru_cache(maxsize=8)
def _extract_world_files(files: tuple[tuple[str, bytes], ...]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Write `files` to a temporary directory, and return a JSON hook that redirects their paths to it."""
    if not files:
        return lambda table: table
    temporary_directory = tempfile.TemporaryDirectory()
    common_root = os.path.commonpath([Path(path).parent for path, _ in files])

    def relocate_path(path: str) -> Path:
        return Path(temporary_directory.name, Path(os.path.normpath(path)).relative_to(common_root))

    for path, content in files:
        relocate_path(path).parent.mkdir(parents=True, exist_ok=True)
        relocate_path(path).write_bytes(content)
    return lambda table: table | {key: relocate_path(table[key]) for key in _PATH_KEYS if key in table}


def _evaluate_policy(
    policy: Policy | FixedPolicy, task: Task, run_config: RunConfig, trial: Trial
) -> dict[str, float]:
    if trial.split is Split.VALIDATION and isinstance(policy, LearnedPolicy):
        task = run_config.validation_task
        policy = replace(policy, adapter=run_config.validation_adapter)
        episode_seed = _VALIDATION_SEED
    else:
        # Each seed selects different episodes. With shared episodes, their sampling error would be the
        # same for all seeds of an arm, and the significance test would report it as an effect.
        if isinstance(policy, FixedPolicy):
            policy = policy.load_for_task(task)
        else:
            policy = policy.with_task_config(task.to_dict(), task.compatibility_keys)
        episode_seed = trial.seed
    episode_count = task.round_up_episode_count(trial.episode_count)
    (evaluation,) = evaluate_policies(
        [(policy, task)], trial.split, episode_seed, episode_count, thread_count=1
    )
    totals = {
        "merit": evaluation.selection_score,
        "failures": evaluation.failures,
        "seconds": evaluation.seconds,
    }
    return totals | {key: estimate.value for key, estimate in evaluation.figures.items()}


def _train_policy(run_config: RunConfig, trial: Trial) -> tuple[Policy, list[dict[str, float]]]:
    """Return the best checkpoint and the learning curve.

    The curve's `cpu_s` is the median iteration time multiplied by the iteration count, which excludes
    validation and compilation. After training on a GPU, it is the sum of the reports' CPU times.
    """
    from jink.training.trainer import Trainer

    reports = trial.device_reports
    trainer = Trainer(
        run_config.with_learner_settings(device="cpu") if reports else run_config, thread_count=1
    )
    iteration_times_s: list[float] = []
    validation_counters = []
    start_time_s = time.process_time()
    for validation in trainer.iter_training(reports):
        if validation:
            validation_counters.append((len(iteration_times_s), trainer.termination_count))
        iteration_times_s.append(time.process_time() - start_time_s)
        start_time_s = time.process_time()
    median_time_s = statistics.median(iteration_times_s[1:])  # iteration 0 only validates
    times_s = [report.cpu_s for report in reports] if reports else len(iteration_times_s) * [median_time_s]
    curve = [
        row | {"cpu_s": math.fsum(times_s[:iteration_count]), "practice_crashes": termination_count}
        for row, (iteration_count, termination_count) in zip(trainer.curve, validation_counters, strict=True)
    ]
    return trainer.select_best_policy(), curve
