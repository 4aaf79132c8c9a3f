"""Executes a run in its directory: training with periodic checkpoints, then the test and the report."""

import logging
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from jink.backends.parallel import count_cores
from jink.core.errors import JinkError, import_extra
from jink.evaluation.deployment import resolve_safety
from jink.evaluation.evaluation import evaluate_policies
from jink.evaluation.result import Evaluation
from jink.policies.policy import LearnedPolicy
from jink.policies.serialization import write_policy
from jink.tasks.task import Split
from jink.training.device_selection import describe_host_simulation
from jink.training.progress import ProgressDisplay
from jink.training.run_directory import RunDirectory
from jink.training.trainer import Trainer
from jink.visualization.notebook import embed_page
from jink.visualization.plot_writer import PlotWriter
from jink.visualization.report import submit_curve_plots, write_report

if TYPE_CHECKING:
    from jink.training.tensorboard_log import TensorBoardLog

_CHECKPOINT_INTERVAL_S = 20.0
_UNFILTERED_EPISODE_COUNT = 100
_TEST_SEED = 0  # the default seed of jink eval, which therefore reproduces a run's result


class NotLearnedError(JinkError):
    """The run has finished and its files are kept, but its policy fails the task."""


@dataclass(frozen=True)
class OutputOptions:
    """What a run shows and writes besides its standard files. None of it affects the policy."""

    shows_progress: bool
    writes_tensorboard: bool
    writes_pdf: bool

    def __post_init__(self) -> None:
        if self.writes_tensorboard:  # a missing extra fails before the run writes a file
            import_extra("jink.training.tensorboard_log", "tensorboard")


@dataclass(frozen=True)
class Run:
    """A finished run. As a path-like object, it is the run directory. A notebook displays its report."""

    folder: Path
    """The run directory."""
    policy: LearnedPolicy
    """The checkpoint that scored best on the validation episodes."""
    evaluation: Evaluation
    """The result on the test episodes."""
    comparisons: list[Evaluation] = field(repr=False)
    """The results on the same episodes of the baselines, or of the policy under domain randomization."""
    curve: list[dict[str, float]] = field(repr=False)
    """The learning curve: a row for each validation."""
    training_curve: list[dict[str, float]] = field(repr=False)
    """The mean return and length of the training episodes, at each percent of the step budget."""

    @property
    def report(self) -> Path:
        """The path of the HTML report."""
        return RunDirectory(self.folder).report

    def __fspath__(self) -> str:
        return str(self.folder)

    def _repr_html_(self) -> str:
        return embed_page(self.report.read_text(encoding="utf-8"), "Report", height_px=800)


def execute_run(trainer: Trainer, directory: RunDirectory, options: OutputOptions) -> Run:
    """Train to the end of the step budget, test the best policy, and write the run's files.

    Args:
        trainer: A new trainer, or a trainer that has loaded a checkpoint.
        directory: The run directory, whose lock the caller holds.
        options: The optional outputs.

    Returns:
        The finished run.

    Raises:
        NotLearnedError: If the policy fails the task.
        DivergenceError: If the value estimates diverge.
        KeyboardInterrupt: On Ctrl-C, with a note that gives the command to resume.
    """
    config = trainer.config
    title = f"{config.task.name} · {config.learner_name}"
    # The worker saves time only if it has a core and this process would have to import Matplotlib.
    uses_worker = (trainer.thread_count or count_cores()) > 1 and "matplotlib.figure" not in sys.modules
    try:
        with (
            PlotWriter(
                directory.plots, writes_pdf=options.writes_pdf, uses_worker=uses_worker
            ) as plot_writer,
            ProgressDisplay(
                title, config.learner.steps, trainer.learner.steps, options.shows_progress
            ) as display,
        ):
            for message in config.describe_variant_overrides():
                display.print_message(message)
            if notice := describe_host_simulation(config):
                display.print_message(notice)
            _train_with_checkpoints(trainer, directory, display, options.writes_tensorboard)
            display.set_status("evaluating on the test episodes")
            run = _test_and_write_results(trainer, directory, plot_writer)
    except KeyboardInterrupt as interrupt:
        if directory.policy.exists():
            interrupt.add_note(f"The best policy so far is in {directory.path}.")
        interrupt.add_note(f"Continue with: jink train --resume {directory.path}")
        raise
    if divergence_count := run.curve[-1]["blowups"]:
        logging.getLogger("jink").warning(
            "%d training episodes were terminated by numerical divergence.", divergence_count
        )
    if reason := config.practice.get_failure_reason([_evaluate_unfiltered(run, trainer), *run.comparisons]):
        raise NotLearnedError(f"the run failed to learn: {reason}. Its files are in {directory.path}")
    return run


def _evaluate_unfiltered(run: Run, trainer: Trainer) -> Evaluation:
    """Return a test of the policy alone, because the safety filter would hide a failure to learn."""
    if not run.evaluation.safety:
        return run.evaluation
    episode_count = min(run.evaluation.episodes, _UNFILTERED_EPISODE_COUNT)
    pairs = [(run.policy, run.evaluation.task)]
    return evaluate_policies(pairs, Split.TEST, _TEST_SEED, episode_count, trainer.thread_count)[0]


def _train_with_checkpoints(
    trainer: Trainer, directory: RunDirectory, display: ProgressDisplay, writes_tensorboard: bool
) -> None:
    with ExitStack() as exit_stack:
        event_log = None
        if writes_tensorboard:
            from jink.training.tensorboard_log import TensorBoardLog

            event_log = exit_stack.enter_context(closing(TensorBoardLog(directory.tensorboard, trainer)))
        _save_progress(trainer, directory, event_log)
        last_save_s = time.perf_counter()
        for validation in trainer.iter_training():
            display.update_progress(trainer.learner.steps, validation)
            if validation or time.perf_counter() - last_save_s >= _CHECKPOINT_INTERVAL_S:
                _save_progress(trainer, directory, event_log)
                last_save_s = time.perf_counter()


def _save_progress(trainer: Trainer, directory: RunDirectory, event_log: TensorBoardLog | None) -> None:
    trainer.save_state(directory.checkpoint)
    write_policy(trainer.make_policy(trainer.get_best_weights()), directory.policy)
    directory.write_curve(trainer.curve, trainer.training_curve)
    if event_log:
        event_log.write_new_rows()


def _test_and_write_results(trainer: Trainer, directory: RunDirectory, plot_writer: PlotWriter) -> Run:
    submit_curve_plots(plot_writer, trainer.curve, trainer.training_curve)
    config = trainer.config
    best_snapshot = trainer.select_best_snapshot()
    policy = trainer.make_policy(best_snapshot.weights)
    write_policy(policy, directory.policy)
    policy_task_pairs = [(policy, config.task), *config.practice.list_comparisons(policy, config.task)]
    evaluations = evaluate_policies(
        policy_task_pairs,
        Split.TEST,
        _TEST_SEED,
        config.run.test_episodes,
        trainer.thread_count,
        resolve_safety(config.task, {}),
    )
    summary = {
        "steps": trainer.learner.steps,
        "chosen_steps": best_snapshot.steps,
        "seconds": trainer.measure_elapsed_s(),
    }
    write_report(
        directory.report, plot_writer, policy, evaluations, trainer.curve, trainer.training_curve, summary
    )
    directory.write_result({**summary, "evaluations": [evaluation.plain() for evaluation in evaluations]})
    directory.checkpoint.unlink()
    return Run(
        folder=directory.path,
        policy=replace(policy, name=str(directory.path)),
        evaluation=evaluations[0],
        comparisons=evaluations[1:],
        curve=trainer.curve,
        training_curve=trainer.training_curve,
    )
