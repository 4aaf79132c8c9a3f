"""Writes a study's HTML page and its plots."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import tomli_w
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullFormatter

from jink.core.arrays import Bools, Floats
from jink.studies.design import StudyDesign
from jink.studies.metrics import Metric
from jink.studies.results import Panel, Series, get_validation_value
from jink.studies.runner import StudyResults
from jink.studies.significance import estimate_mean
from jink.studies.summary import format_mean
from jink.studies.trial_cache import StudyDirectory
from jink.visualization import plots
from jink.visualization.learning_curves import STEPS_LABEL
from jink.visualization.pages import write_page
from jink.visualization.plot_writer import PlotWriter
from jink.visualization.plots import Plot, format_title

_COLORS = (*plots.SERIES_COLORS, plots.FAILURE_COLOR, "#b59b1c", "#d66fb0", plots.MUTED_COLOR)
_CURVE_AXES = {"steps": STEPS_LABEL, "cpu_s": "CPU-seconds"}
_PLOT_NAME_PREFIX = "panel"
_MAX_PLOTTED_TASK_METRICS = 3
_MAX_TICK_LABEL_LENGTH = 16
_MAX_X_TICK_INTERVALS = 5
_MIN_LOG_AXIS_RATIO = 5  # a logarithmic axis over a smaller range may have fewer than two ticks
_MAX_UNROTATED_LABELS_LENGTH = 30
_ROTATED_LABELS_HEIGHT_FRACTION = 0.3


def write_study_page(
    directory: StudyDirectory, design: StudyDesign, results: StudyResults, summary: str, writes_pdf: bool
) -> None:
    """Write the page of a study, and replace the files of its plots.

    Args:
        directory: The study's directory.
        design: The validated study.
        results: The panels and significant differences of `design`.
        summary: The text at the top of the page.
        writes_pdf: Whether to write each plot as a PDF file too.
    """
    task = design.arms[0].run_config.task
    task_metrics = [design.metrics[metric.key] for metric in task.figures if not metric.optional]
    columns = list(dict.fromkeys([*task_metrics, *design.reported_metrics, design.metrics["cpu_s"]]))
    plotted_metrics = list(
        dict.fromkeys([*design.reported_metrics, *task_metrics[:_MAX_PLOTTED_TASK_METRICS]])
    )
    sections = []
    for panel_number, panel in enumerate(results.panels, 1):
        rows = [
            (
                series,
                [_format_cell(series, metric) for metric in columns],
                _format_notes(series, design.primary_metric),
            )
            for series in panel.series
        ]
        panel_plots = _make_plots(panel, panel_number, plotted_metrics, design.primary_metric)
        sections.append({"panel": panel, "rows": rows, "plots": panel_plots})
    for suffix in ("svg", "pdf"):  # an edited study may have fewer panels or other metrics
        for stale_path in directory.plots_path.glob(f"{_PLOT_NAME_PREFIX}-[0-9]*-*.{suffix}"):
            stale_path.unlink()
    with PlotWriter(directory.plots_path, writes_pdf=writes_pdf) as plot_writer:
        write_page(
            directory.page_path,
            "study.html",
            design=design,
            answer=summary,
            columns=columns,
            sections=sections,
            write_plot=plot_writer.write_plot,
            config_toml=tomli_w.dumps(design.config.to_dict()),
            tuning_errors=results.tuning_errors,
        )


def _format_cell(series: Series, metric: Metric) -> tuple[str, str]:
    """Return the mean and its interval as text."""
    mean, low, high = series.estimate_mean(metric)
    annotations = [f"{metric.format_value(low)} to {metric.format_value(high)}"] if low < high else []
    if np.isfinite(mean) and (infinite_count := np.isinf(series.get_values(metric)).sum()):
        annotations.append(f"{infinite_count} never")
    return format_mean(series, metric), "; ".join(annotations)


def _format_notes(series: Series, primary_metric: Metric) -> str:
    seed_counts = {
        "failed": series.count_status("failed"),
        "circling or stuck": series.count_status("circles"),
        "had no crash, so this is a lower bound": series.get_censored_mask(primary_metric).sum(),
    }
    notes = [f"{seed_count} {label}" for label, seed_count in seed_counts.items() if seed_count]
    if series.is_improving(primary_metric):
        notes.append("still improving")
    return "; ".join(notes)


def _make_plots(
    panel: Panel, panel_number: int, metrics: Sequence[Metric], primary_metric: Metric
) -> list[Plot]:
    """Return a strip plot for each of `metrics`, and the learning curves of the trained arms."""
    prefix = f"{_PLOT_NAME_PREFIX}-{panel_number}"
    panel_plots = [
        Plot(
            f"{prefix}-{metric.key}",
            format_title(metric.label),
            panel.comparison,
            metric.label,
            partial(_draw_seeds, panel=panel, metric=metric),
        )
        for metric in metrics
    ]
    if any(series.curves for series in panel.series):
        panel_plots += [
            Plot(
                f"{prefix}-validation-by-{x_key}",
                f"Validation, by {x_label}",
                x_label,
                primary_metric.label,
                partial(_draw_curves, panel=panel, x_key=x_key, metric=primary_metric),
            )
            for x_key, x_label in _CURVE_AXES.items()
        ]
    return panel_plots


def _format_tick(value: float, _position: int | None) -> str:
    """Format a tick with an SI prefix if `value` is at least 1, and as a decimal otherwise."""
    return EngFormatter(sep="")(value) if value >= 1 else f"{value:g}"


def set_y_scale(ax: Axes, metric: Metric) -> None:
    """Give `ax` a logarithmic y axis if `metric` has a log scale and the plotted values span a wide range."""
    if metric.is_log_scale and ax.dataLim.ymax > _MIN_LOG_AXIS_RATIO * ax.dataLim.minposy:
        ax.set_yscale("log")
        tick_multiples = (1, 2, 5) if ax.dataLim.ymax < 100 * ax.dataLim.minposy else (1,)
        ax.yaxis.set(
            major_locator=LogLocator(subs=tick_multiples),
            major_formatter=FuncFormatter(_format_tick),
            minor_formatter=NullFormatter(),
        )


def draw_seed_values(
    ax: Axes, position: float, arm_index: int, values: Floats, is_ok: Bools, metric: Metric
) -> None:
    """Draw a marker for each seed of one arm, and their mean with its interval.

    Args:
        ax: The axes to draw on.
        position: The arm's x coordinate. An arm is less than 1 wide.
        arm_index: The arm's index in its panel, which selects the color.
        values: The value of `metric` for each seed.
        is_ok: For each seed, false if its marker is a cross.
        metric: The plotted metric.
    """
    mean, low, high = estimate_mean(values, metric.is_log_scale)
    positions = position + np.linspace(-0.25, 0.1, len(values))
    ax.plot(positions[is_ok], values[is_ok], ".", color=_COLORS[arm_index % len(_COLORS)], alpha=0.7)
    ax.plot(positions[~is_ok], values[~is_ok], "x", color=plots.FAILURE_COLOR, markersize=4)
    ax.plot([position + 0.25] * 2, [low, high], "-", [position + 0.25], [mean], "_", color=plots.TEXT_COLOR)


def _draw_seeds(ax: Axes, panel: Panel, metric: Metric) -> None:
    for index, series in enumerate(panel.series):
        is_ok = np.array([row["status"] == "ok" for row in series.rows])
        draw_seed_values(ax, index, index, series.get_values(metric), is_ok, metric)
    names = [series.arm.name[:_MAX_TICK_LABEL_LENGTH] for series in panel.series]
    rotation_deg = 25 if sum(map(len, names)) > _MAX_UNROTATED_LABELS_LENGTH else 0
    ax.set_xticks(range(len(names)), names, rotation=rotation_deg)
    if rotation_deg:
        ax.figure.subplots_adjust(bottom=_ROTATED_LABELS_HEIGHT_FRACTION)
    ax.set_xlim(-0.6, len(names) - 0.4)
    set_y_scale(ax, metric)


def _draw_curves(ax: Axes, panel: Panel, x_key: str, metric: Metric) -> None:
    for index, series in enumerate(panel.series):
        if not series.curves:
            continue
        # Skip the initial validation, at which an untrained car may score well by circling.
        _, *validations = zip(*series.curves, strict=True)
        x_values = [np.mean([row[x_key] for row in rows]) for rows in validations]
        y_values = np.array([[get_validation_value(row, metric) for row in rows] for rows in validations])
        mean, low, high = np.transpose([estimate_mean(values, metric.is_log_scale) for values in y_values])
        color = _COLORS[index % len(_COLORS)]
        ax.plot(x_values, mean, ".-", color=color)
        ax.fill_between(x_values, low, high, color=color, alpha=0.15, linewidth=0)
    ax.legend(ax.lines, [series.arm.name for series in panel.series if series.curves], fontsize=7)
    ax.locator_params("x", nbins=_MAX_X_TICK_INTERVALS)
    ax.xaxis.set_major_formatter(FuncFormatter(_format_tick))
    set_y_scale(ax, metric)
