"""Formats the values and the confidence intervals of metrics."""

import math

from jink.evaluation.deployment import FILTER_METRIC
from jink.evaluation.statistics import Estimate
from jink.tasks.task import Figure

_MIN_VALUE_WITH_NO_DECIMALS = 100
_MIN_VALUE_WITH_ONE_DECIMAL = 2


def format_metric(metric: Figure, value: float) -> str:
    """Format one value of `metric`: a rate as a percentage, and a smaller number with more decimals."""
    if math.isnan(value):
        return "none"
    if math.isinf(value):
        return "unbounded"
    if metric.statistic == "rate" or metric is FILTER_METRIC:
        return f"{value:.1%}"
    if metric.decimals is not None:
        return f"{value:.{metric.decimals}f}"
    if abs(value) >= _MIN_VALUE_WITH_NO_DECIMALS:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= _MIN_VALUE_WITH_ONE_DECIMAL else f"{value:.3f}"


def format_estimate(metric: Figure, estimate: Estimate, duration_s: float) -> tuple[str, str]:
    """Format an estimate of a metric.

    Args:
        metric: The definition of the metric.
        estimate: The value and confidence interval of `metric`.
        duration_s: The total time of the episodes, which is reported if no episode failed.

    Returns:
        The value and the interval. The interval is empty if it is undefined.
    """
    value, low, high = (format_metric(metric, number) for number in estimate)
    if metric.statistic == "time between failures" and math.isinf(estimate.value):
        return "no failures", f"in {duration_s:,.0f} s; lower bound {low}"
    return value, f"{low} to {high}" if estimate.low <= estimate.high else ""
