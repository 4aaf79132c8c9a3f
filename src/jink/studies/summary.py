"""Formats a study's answer: one sentence for each metric."""

from collections.abc import Sequence

import numpy as np

from jink.studies.comparison import has_enough_seeds
from jink.studies.design import NAMED_ARMS, StudyDesign
from jink.studies.metrics import Metric
from jink.studies.results import Series
from jink.studies.runner import StudyResults


def format_conclusion(design: StudyDesign, results: StudyResults) -> str:
    """Return the summary of the study `design`, which reports only the differences in `results`."""
    sentences = [
        f"By {metric.label}, {_describe_metric(design, results, metric)}"
        for metric in design.reported_metrics
    ]
    first_test_label = results.panels[0].test
    failure_count = sum(
        series.count_status("failed")
        for panel in results.panels
        if panel.test == first_test_label
        for series in panel.series
    )
    prefix = "Approximate result: " if design.is_quick else ""
    suffix = f" ({failure_count} of the trials failed)" if failure_count else ""
    return f"{prefix}{'. '.join(sentences)}{suffix}."


def format_mean(series: Series, metric: Metric) -> str:
    """Return the mean of `metric` over the seeds of `series`, marked if it is only a lower bound."""
    mean = metric.format_value(series.estimate_mean(metric).value)
    return f"at least {mean}" if series.get_censored_mask(metric).any() else mean


def _describe_metric(design: StudyDesign, results: StudyResults, metric: Metric) -> str:
    limit = design.config.limits.get(metric.key)
    all_series = [series for panel in results.panels for series in panel.series if series.has_metric(metric)]
    if limit is not None and all_series and all(_meets_limit(series, metric, limit) for series in all_series):
        values = np.concatenate([series.get_values(metric) for series in all_series])
        worst_value = float(values.min() if metric.direction == 1 else values.max())
        return f"every arm ends {_format_limit(metric, limit)} (at worst {metric.format_value(worst_value)})"
    is_testable = has_enough_seeds(results.panels, design.reported_metrics)
    losers = {difference.loser for difference in results.differences if difference.metric == metric}
    clauses = []
    for panel in results.panels:
        compared_series = [series for series in panel.series if series.has_metric(metric)]
        if not compared_series:
            clause = "nothing was measured"
        elif len(compared_series) == 1 and limit is None:
            clause = f"only {_format_arms(compared_series, metric)} was measured"
        elif metric.direction is None:
            arms = _format_arms(compared_series, metric)
            clause = f"{arms} are not ranked, since the metric has no direction"
        elif limit is not None:
            clause = _describe_limit(compared_series, losers, metric, limit)
        elif not is_testable:
            arms = _format_arms(_sort_by_score(compared_series, metric), metric)
            clause = f"there are too few seeds to be sure of a difference between {arms}"
        else:
            clause = _describe_ranking(compared_series, losers, metric)
        clauses.append(f"{panel.label}, {clause}" if panel.label else clause)
    return "; ".join(clauses)


def _sort_by_score(compared_series: Sequence[Series], metric: Metric) -> list[Series]:
    """Sort by median score, best first. A lower bound sorts above every measured value."""

    def compute_median(series: Series) -> float:
        scores = series.compute_scores(metric)
        is_lower_bound = series.get_censored_mask(metric) & np.isfinite(scores)
        return np.quantile(np.where(is_lower_bound, np.inf, scores), 0.5, method="lower")

    return sorted(compared_series, key=compute_median, reverse=True)


def _describe_ranking(compared_series: Sequence[Series], losers: set[Series], metric: Metric) -> str:
    best_series = [series for series in compared_series if series not in losers]
    # Rank tests are not transitive, so every arm may be in `losers`.
    if len(best_series) in (0, len(compared_series)):
        return f"there is no clear difference between {_format_arms(compared_series, metric)}"
    if len(best_series) == 1:
        return f"{_format_arms(best_series, metric)} is best"
    return f"{_format_arms(best_series, metric)} lead, with no clear difference"


def _describe_limit(
    compared_series: Sequence[Series], losers: set[Series], metric: Metric, limit: float
) -> str:
    passing_series = [series for series in compared_series if _meets_limit(series, metric, limit)]
    failing_series = [series for series in compared_series if series not in passing_series]
    condition = _format_limit(metric, limit)
    passing_verb = "ends" if len(passing_series) == 1 else "end"
    passing_clause = f"{_format_arms(passing_series, metric)} {passing_verb} {condition}"
    failing_clause = (
        f"{_format_arms(failing_series, metric)} {'does' if len(failing_series) == 1 else 'do'} not"
    )
    is_circling = any(series.count_status("circles") for series in failing_series)
    reason = " (a seed that circles or is stuck fails every limit)" if is_circling else ""
    if not failing_series:
        return passing_clause
    if not passing_series:
        return f"{failing_clause} end {condition}{reason}"
    qualifier = ", with no clear difference between them" if losers.isdisjoint(failing_series) else ""
    return f"{passing_clause}, but {failing_clause}{reason}{qualifier}"


def _meets_limit(series: Series, metric: Metric, limit: float) -> bool:
    return metric.direction is not None and bool(
        (series.compute_scores(metric) >= metric.direction * limit).all()
    )


def _format_limit(metric: Metric, limit: float) -> str:
    return f"{'above' if metric.direction == 1 else 'under'} {limit:g} on every seed"


def _format_arms(compared_series: Sequence[Series], metric: Metric) -> str:
    """Return an enumeration such as "beams = 10 (52) and 20 (71, 1 failed)"."""
    if not compared_series:
        return ""
    *leading_labels, last_label = [
        f"{series.arm.name} ({_format_result(series, metric)})" for series in compared_series
    ]
    enumeration = f"{', '.join(leading_labels)} and {last_label}" if leading_labels else last_label
    comparison = compared_series[0].arm.comparison
    return enumeration if comparison == NAMED_ARMS else f"{comparison} = {enumeration}"


def _format_result(series: Series, metric: Metric) -> str:
    """Return the mean of `metric`, followed by the numbers of infinite, circling and failed seeds."""
    values = series.get_values(metric)
    seed_counts = {
        "never": np.isinf(values).sum() if np.isfinite(values).any() else 0,
        "circling or stuck": series.count_status("circles"),
        "failed": series.count_status("failed"),
    }
    return ", ".join(
        [
            format_mean(series, metric),
            *(f"{seed_count} {label}" for label, seed_count in seed_counts.items() if seed_count),
        ]
    )
