"""The metrics that a study can report for a trial."""

import itertools
import math
from typing import Literal, NamedTuple

import numpy as np

from jink.tasks.task import Figure, Task

type Direction = Literal[1, -1]
"""1 if higher is better, -1 if lower is better."""

_DIRECTIONS: dict[str, Direction] = {"higher": 1, "lower": -1}
_RATE_PROBES = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
_VALUE_PROBES = (1e-3, *_RATE_PROBES, 2.0, 5.0, 10.0, 100.0, 1e4)
_BACKGROUND_PROBES = (0.1, 0.5, 0.9)


class Metric(NamedTuple):
    """A quantity by which arms are compared."""

    key: str
    label: str
    direction: Direction | None
    """None for a metric that is reported but not ranked."""
    is_log_scale: bool = False
    """Whether means are geometric and plots logarithmic."""
    is_censored: bool = False
    """Whether the metric is right-censored: a trial without failures gives only a lower bound."""

    def format_value(self, value: float) -> str:
        """Return `value` as text: "none" for NaN and "never" for infinity."""
        if not math.isfinite(value):
            return "none" if math.isnan(value) else "never"
        if value >= 1e5:
            return f"{value / 1e6:.3g}M"
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def get_metrics(task: Task, target: float | None) -> dict[str, Metric]:
    """Return the metrics that a study can report.

    Args:
        task: The study's task.
        target: The threshold of the primary metric, or None to omit the time-to-threshold metrics.

    Returns:
        The task's metrics, primary metric first, and then the training metrics, by key.
    """
    metrics = []
    for task_metric in task.figures:
        is_censored = task_metric.statistic == "time between failures"
        direction = (
            _DIRECTIONS[task_metric.better] if task_metric.better else _infer_direction(task, task_metric)
        )
        metrics.append(Metric(task_metric.key, task_metric.label, direction, is_censored, is_censored))
    if target is not None:
        metrics += [
            Metric("steps_to_target", f"steps to reach {target:g}", -1, is_log_scale=True),
            Metric("cpu_s_to_target", f"CPU-seconds to reach {target:g}", -1, is_log_scale=True),
        ]
    if task.is_termination_failure:
        metrics.append(Metric("practice_crashes", "crashes while learning", -1, is_log_scale=True))
    else:
        metrics.append(Metric("practice_crashes", "terminations while learning", None, is_log_scale=True))
    metrics += [
        Metric("cpu_s", "CPU-seconds of learning", -1, is_log_scale=True),
        Metric("value_change", "last change in values", -1),
        Metric("value_gap", "gap between value and return", -1),
    ]
    return {metric.key: metric for metric in metrics}


def _infer_direction(task: Task, task_metric: Figure) -> Direction | None:
    """Return the direction in which `task.merit` is monotonic in `task_metric`, or None if not monotonic."""
    if task_metric.statistic == "time between failures":
        return 1

    def compute_selection_score(value: float, background_value: float) -> float:
        values = {other_metric.key: background_value for other_metric in task.figures} | {
            task_metric.key: value
        }
        try:
            with np.errstate(all="ignore"):
                return float(task.merit(values))
        except ArithmeticError, ValueError:  # the probe is outside the domain of `merit`
            return math.nan

    is_rate = task_metric.statistic == "rate"
    probes = _RATE_PROBES if is_rate else _VALUE_PROBES
    may_be_negative = not is_rate and task_metric.bounds[0] < 0
    if may_be_negative and all(
        compute_selection_score(-value, 0.5) == compute_selection_score(value, 0.5) for value in probes
    ):
        return None  # a score of |x| or x² suggests a signed metric whose optimum is zero
    score_changes = np.array(
        [
            compute_selection_score(higher_value, background_value)
            - compute_selection_score(lower_value, background_value)
            for background_value in _BACKGROUND_PROBES
            for lower_value, higher_value in itertools.pairwise(probes)
        ]
    )
    has_increase = (score_changes > 0).any()
    has_decrease = (score_changes < 0).any()
    if has_increase == has_decrease:
        return None
    return 1 if has_increase else -1
