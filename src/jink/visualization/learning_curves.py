"""Plots the training episodes, the validation metrics and the diagnostics of a run against its steps."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Floats
from jink.evaluation.result import Evaluation
from jink.visualization.drawing import MetricCurve, draw_lines, draw_metric_curve
from jink.visualization.plots import Plot, format_title

type Curve = Sequence[Mapping[str, float]]
"""Rows of values by name, in ascending order of their `steps`."""

STEPS_LABEL = "environment steps"
_UNBOUNDED_AXIS_FACTOR = 10  # the top of a logarithmic axis without finite data, in test durations


class _ColumnPlot(NamedTuple):
    title: str
    y_label: str
    labels_by_key: dict[str, str]
    """The columns of the curve, and their labels in a legend."""


_TRAINING_PLOTS = (
    _ColumnPlot("Training return", "mean return (reward units)", {"training_return": ""}),
    _ColumnPlot("Training episode length", "mean length (steps)", {"training_episode_length": ""}),
)
_DIAGNOSTIC_PLOTS = (
    _ColumnPlot("TD error", "RMS error (reward units)", {"td_error": ""}),
    _ColumnPlot("Change in values", "mean change (reward units)", {"value_change": ""}),
    _ColumnPlot(
        "Predicted value and return",
        "mean (reward units)",
        {"predicted_value": "predicted value", "realised_return": "discounted return"},
    ),
    _ColumnPlot("Prediction error", "mean error (reward units)", {"value_gap": ""}),
    _ColumnPlot("Fraction of states visited", "visited states / all states", {"states_visited": ""}),
    _ColumnPlot("Policy entropy", "entropy (nats)", {"entropy": ""}),
    _ColumnPlot("Population's mean return", "mean return (reward units)", {"mean_return": ""}),
)


def make_training_plots(training_curve: Curve) -> list[Plot]:
    """Return the plots of the return and the length of training episodes, if any episode has finished."""
    return _make_column_plots(training_curve, _TRAINING_PLOTS)


def make_diagnostic_plots(curve: Curve) -> list[Plot]:
    """Return a plot for each of the learner's diagnostics that `curve` contains."""
    return _make_column_plots(curve, _DIAGNOSTIC_PLOTS)


def make_metric_plots(curve: Curve, selected_steps: float, evaluations: Sequence[Evaluation]) -> list[Plot]:
    """Return a plot for each validation metric.

    Args:
        curve: A row for each validation.
        selected_steps: The training steps of the checkpoint that became the run's policy.
        evaluations: The test evaluations of the policy and then of the baselines, drawn as horizontal lines.

    Returns:
        The plots, with rates as percentages.
    """
    evaluation, *baselines = evaluations
    task = evaluation.task
    metric_plots = []
    for metric in evaluation.applicable_metrics:
        key = metric.key
        is_primary = key == task.figures[0].key
        scale, y_label = (100, f"{metric.label} (%)") if metric.statistic == "rate" else (1, metric.label)
        is_log_scale = metric.statistic == "time between failures"
        metric_curve = MetricCurve(
            policy_name=evaluation.policy,
            steps=_get_column(curve, "steps"),
            estimates=scale * np.array([_get_column(curve, key + end) for end in ("", "_low", "_high")]),
            is_invalid=np.array([is_primary and bool(task.get_primary_metric_warning(row)) for row in curve]),
            baseline_values=[
                (
                    baseline.policy,
                    math.nan
                    if is_primary and baseline.primary_metric_warning
                    else scale * baseline[key].value,
                )
                for baseline in baselines
            ],
            selected_steps=selected_steps,
            log_scale_limit=_UNBOUNDED_AXIS_FACTOR * evaluation.seconds if is_log_scale else None,
        )
        draw = partial(draw_metric_curve, curve=metric_curve)
        metric_plots.append(Plot(f"validation-{key}", format_title(metric.label), STEPS_LABEL, y_label, draw))
    return metric_plots


def _make_column_plots(curve: Curve, column_plots: Sequence[_ColumnPlot]) -> list[Plot]:
    steps = _get_column(curve, "steps")
    curve_plots = []
    for title, y_label, labels_by_key in column_plots:
        first_key = next(iter(labels_by_key))
        if np.isfinite(_get_column(curve, first_key)).any():
            values_by_label = {label: _get_column(curve, key) for key, label in labels_by_key.items()}
            draw = partial(draw_lines, steps=steps, values_by_label=values_by_label)
            curve_plots.append(Plot(first_key, title, STEPS_LABEL, y_label, draw))
    return curve_plots


def _get_column(curve: Curve, key: str) -> Floats:
    return np.array([row.get(key, math.nan) for row in curve])
