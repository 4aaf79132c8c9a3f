"""Runs built-in studies, draws their plots for docs/findings.md, and prints their tables in Markdown.

`python scripts/findings.py [NAME...]` runs all studies by default. A repeated command runs only the missing
trials.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

import jink
from jink.core.arrays import Floats
from jink.studies import BUILT_IN
from jink.studies.design import NAMED_ARMS, StudyDesign, load_design
from jink.studies.metrics import Metric
from jink.studies.page import draw_seed_values, set_y_scale
from jink.studies.results import Row
from jink.studies.significance import estimate_mean
from jink.visualization.plots import Plot, render_plot

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"
PLOT_SIZE_IN = (8.0, 2.8)
PLOTTED_METRIC_KEYS = {"convergence": "value_gap"}  # the default is the task's primary metric
PANEL_GAP = 0.7  # in widths of an arm

type Panels = dict[str, dict[str, list[Row]]]
"""The rows of a study, by the panel's label and the arm's name."""


def group_rows(rows: Sequence[Row]) -> Panels:
    panels: Panels = defaultdict(lambda: defaultdict(list))
    for row in rows:
        comparison = "" if row["comparison"] == NAMED_ARMS else row["comparison"]
        label = row["condition"] or (row["test"] and f"tested with {row['test']}") or comparison
        panels[label][row["arm"]].append(row)
    return panels


def get_values(rows: Sequence[Row], metric: Metric) -> Floats:
    return np.array([row.get(metric.key, math.nan) for row in rows], float)


def draw_panels(ax: Axes, panels: Panels, metric: Metric) -> None:
    """Draw the seeds of every arm, with the panels side by side on one y axis."""
    arm_names_by_position = {}
    panel_labels_by_position = {}
    first_position = 0.0
    for label, arms in panels.items():
        for arm_index, (name, rows) in enumerate(arms.items()):
            values = get_values(rows, metric)
            is_ok = np.array([row["status"] == "ok" for row in rows])
            draw_seed_values(ax, first_position + arm_index, arm_index, values, is_ok, metric)
            arm_names_by_position[first_position + arm_index] = name
        panel_labels_by_position[first_position + (len(arms) - 1) / 2] = label
        first_position += len(arms) + PANEL_GAP
    ax.set_xticks(list(arm_names_by_position), arm_names_by_position.values(), fontsize=8)
    top_axis = ax.secondary_xaxis("top")
    top_axis.set_xticks(list(panel_labels_by_position), panel_labels_by_position.values())
    top_axis.tick_params(length=0)
    top_axis.spines["top"].set_visible(False)
    set_y_scale(ax, metric)


def format_cell(rows: Sequence[Row], metric: Metric) -> str:
    mean, low, high = map(metric.format_value, estimate_mean(get_values(rows, metric), metric.is_log_scale))
    is_lower_bound = metric.is_censored and any(row.get("is_bound") for row in rows)
    return f"at least {mean}" if is_lower_bound else f"{mean} ({low} to {high})"


def print_table(design: StudyDesign, panels: Panels) -> None:
    task = design.arms[0].run_config.task
    task_metrics = [design.metrics[figure.key] for figure in task.figures if not figure.optional]
    metrics = list(dict.fromkeys([*task_metrics, *design.reported_metrics, design.metrics["cpu_s"]]))
    print("| panel | arm |", *(f"{metric.label} |" for metric in metrics))
    print("|---" * (2 + len(metrics)) + "|")
    for label, arms in panels.items():
        for name, rows in arms.items():
            print(f"| {label} | {name} |", *(f"{format_cell(rows, metric)} |" for metric in metrics))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(BUILT_IN))
    parser.add_argument("--out", type=Path, default=Path("studies"), help="holds a directory for each study")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    for name in arguments.names or BUILT_IN:
        findings = jink.study(name, out=arguments.out / name, workers=arguments.workers)
        design = load_design(name)
        panels = group_rows(findings.rows)
        print(f"\n## {name}\n\n{findings.answer}\n")
        print_table(design, panels)
        metric = design.metrics[PLOTTED_METRIC_KEYS.get(name, design.primary_metric.key)]
        draw = partial(draw_panels, panels=panels, metric=metric)
        plot = Plot(name, "", ", ".join(design.config.vary), metric.label, draw, PLOT_SIZE_IN)
        (IMAGE_DIRECTORY / f"study-{name}.svg").write_bytes(render_plot(plot, ["svg"])["svg"])


if __name__ == "__main__":
    main()
