"""Writes the report page of a training run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import tomli_w

from jink.evaluation.comparison import format_failure_rows, format_notes
from jink.evaluation.recording import record_episodes
from jink.evaluation.result import Evaluation
from jink.policies.policy import LearnedPolicy
from jink.visualization.learning_curves import (
    Curve,
    make_diagnostic_plots,
    make_metric_plots,
    make_training_plots,
)
from jink.visualization.pages import write_page
from jink.visualization.player import build_player_data
from jink.visualization.plot_writer import PlotWriter
from jink.visualization.scenes import create_scene

_REPLAYED_EPISODE_COUNT = 3


def submit_curve_plots(plot_writer: PlotWriter, curve: Curve, training_curve: Curve) -> None:
    """Start to render the plots of `write_report` that do not depend on the test evaluation."""
    plot_writer.submit_plots([*make_training_plots(training_curve), *make_diagnostic_plots(curve)])


def write_report(
    path: Path,
    plot_writer: PlotWriter,
    policy: LearnedPolicy,
    evaluations: Sequence[Evaluation],
    curve: Curve,
    training_curve: Curve,
    summary: Mapping[str, float],
) -> None:
    """Write a page with a run's metrics, a replay, its learning curves and its settings.

    Args:
        path: The output file.
        plot_writer: The writer of the files of the plots that the page shows.
        policy: The trained policy.
        evaluations: The evaluations of `policy` and then of its baselines, on the test episodes of seed 0.
        curve: A row for each validation.
        training_curve: The statistics of the training episodes.
        summary: The run's `steps`, its duration in `seconds`, and the `chosen_steps` of its policy.
    """
    task = evaluations[0].task
    metric_plots = make_metric_plots(curve, summary["chosen_steps"], evaluations)
    plot_writer.submit_plots(metric_plots)
    scene = create_scene(task)
    recordings = record_episodes(policy, task, 0, range(_REPLAYED_EPISODE_COUNT), evaluations[0].safety)
    sections = scene.make_report_sections(policy, recordings, evaluations)
    plot_writer.submit_plots(plot for section in sections for plot in section.plots)
    write_page(
        path,
        "report.html",
        task=task,
        evaluations=evaluations,
        failure_rows=format_failure_rows(evaluations),
        notes=format_notes(evaluations),
        summary=summary,
        training_config=policy.training_config,
        training_config_toml=tomli_w.dumps(policy.training_config),
        write_plot=plot_writer.write_plot,
        metric_plots=metric_plots,
        training_plots=make_training_plots(training_curve),
        diagnostic_plots=make_diagnostic_plots(curve),
        sections=sections,
        scripts=scene.scripts,
        player=build_player_data(policy, scene, recordings),
    )
