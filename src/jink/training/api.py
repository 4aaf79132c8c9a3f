"""The public functions that start and resume a run."""

from typing import Any

from threadpoolctl import threadpool_limits

from jink.core.errors import JinkError
from jink.core.files import PathLike, expand_path
from jink.policies.loading import PolicySource, load_policy
from jink.training.config import RunConfig
from jink.training.custom_reward import BUILT_IN_REWARD, RewardFunction, get_reward_name
from jink.training.resolution import resolve_run_settings
from jink.training.run import OutputOptions, Run, execute_run
from jink.training.run_directory import RunDirectory
from jink.training.settings_file import read_settings_file
from jink.training.trainer import Trainer
from jink.training.warm_start import initialize_from_policy


def train(
    task: str | None = None,
    learner: str | None = None,
    *,
    reward: RewardFunction | str | None = None,
    out: PathLike | None = None,
    settings: PathLike | None = None,
    start_from: PolicySource | None = None,
    sensor_from: PathLike | None = None,
    threads: int | None = None,
    tensorboard: bool = False,
    pdf: bool = False,
    progress: bool = True,
    **values: Any,
) -> Run:
    """Train a policy, evaluate it on held-out test episodes, and write a run directory.

    Args:
        task: The name of the task, such as "drive".
        learner: "table", "linear", "neural", "ppo" or "search". The default depends on the task.
        reward: A function that replaces the task's reward, or the name of a registered one. It maps the
            `info` of a step, a dictionary of arrays, to one reward for each environment.
        out: The run directory, which must be new or empty. By default `runs/TASK-LEARNER-N`.
        settings: A TOML file of settings, such as an earlier run's `settings.toml`.
        start_from: A policy to initialize from. Its task, features and model are the defaults.
        sensor_from: A log of a robot's scans, from which to take the LIDAR's geometry, rate and dropout.
        threads: The maximum number of threads. The result does not depend on the thread count.
        tensorboard: Whether to write TensorBoard events to `tensorboard/`. It needs the extra of that name.
        pdf: Whether to write each plot as a PDF file, beside its SVG file in `plots/`.
        progress: Whether to show progress on standard error.
        values: Any setting, such as `seed=3` or `beams=60`. `jink list TASK` shows all settings.

    Returns:
        The finished run.

    Raises:
        JinkError: If a setting is invalid or has no effect, `out` is not empty, `reward` raises or
            returns invalid rewards, or the run fails to learn.
    """
    values |= {name: value for name, value in [("task", task), ("learner", learner)] if value is not None}
    if reward is not None:
        values["reward"] = get_reward_name(reward)
    config, teacher = resolve_run_settings(values, settings, start_from, sensor_from)
    options = OutputOptions(progress, tensorboard, pdf)
    output_directory = None if out is None else expand_path(out)
    if output_directory:
        RunDirectory(output_directory).check_empty()
    with threadpool_limits(1, "blas"):
        trainer = Trainer(config, threads, reward if callable(reward) else None)
        if teacher:
            initialize_from_policy(trainer.learner, teacher, config)
        directory = RunDirectory.create(output_directory, config)
        with directory.acquire_lock():
            directory.check_empty()  # another run may have written to it since the first check
            directory.write_settings(config)
            return execute_run(trainer, directory, options)


def resume(
    folder: PathLike,
    *,
    reward: RewardFunction | str | None = None,
    threads: int | None = None,
    tensorboard: bool = False,
    pdf: bool = False,
    progress: bool = True,
) -> Run:
    """Continue an interrupted run from its last checkpoint or, without a checkpoint, from step 0.

    Args:
        folder: The run directory.
        reward: The function with which the run was started, unless it is registered. A run stores only
            its name.
        threads: The maximum number of threads.
        tensorboard: Whether to write TensorBoard events. A run that already has them continues them.
        pdf: Whether to write each plot as a PDF file, beside its SVG file in `plots/`.
        progress: Whether to show progress on standard error.

    Returns:
        The finished run.

    Raises:
        JinkError: If `folder` has no interrupted run or is locked, the run's reward function is missing
            or has another name than `reward`, or the run fails to learn.
    """
    directory = RunDirectory(expand_path(folder))
    if not directory.settings.is_file():
        raise JinkError(f"{directory.path} is not a run directory: it has no {directory.settings.name}")
    with directory.acquire_lock(), threadpool_limits(1, "blas"):
        directory.check_resumable()
        options = OutputOptions(progress, tensorboard or directory.tensorboard.is_dir(), pdf)
        config = RunConfig.resolve(read_settings_file(directory.settings).values)
        stored_name = config.run.reward or BUILT_IN_REWARD
        if reward is not None and (name := get_reward_name(reward)) != stored_name:
            raise JinkError(
                f"the run in {directory.path} trains with the reward {stored_name}, not {name}: "
                "to change the reward, start a new run from its policy"
            )
        trainer = Trainer(config, threads, reward if callable(reward) else None)
        if directory.checkpoint.exists():
            trainer.load_state(directory.checkpoint)
        elif config.run.start_from:
            initialize_from_policy(trainer.learner, load_policy(config.run.start_from), config)
        return execute_run(trainer, directory, options)
