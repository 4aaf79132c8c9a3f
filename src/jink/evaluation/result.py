"""The result of an evaluation: the outcome of each episode, and the metrics estimated from them."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import Any, NamedTuple

import numpy as np

from jink.core.arrays import Array
from jink.evaluation import statistics
from jink.evaluation.conditions import find_benchmark_differences
from jink.evaluation.deployment import FILTER_METRIC, describe_safety
from jink.evaluation.failures import classify_failures
from jink.evaluation.formatting import format_estimate, format_metric
from jink.evaluation.statistics import Estimate
from jink.policies.safety.settings import SafetySettings
from jink.tasks.task import Figure, Task

FORMAT_VERSION = 1
_POOLED_QUANTILE = 0.99


class FailureCount(NamedTuple):
    """The number of failed episodes with one cause."""

    key: str
    label: str
    episode_count: int


@dataclass(frozen=True)
class Evaluation:
    """A policy's metrics on some episodes. `evaluation["coverage"]` is an `Estimate`."""

    policy: str
    """The name of the policy."""
    task: Task
    """The task and its settings."""
    outcomes: dict[str, Array] = field(repr=False)
    """An array by episode for each key. `pandas.DataFrame` accepts it unchanged."""
    fingerprints: Array | None = field(repr=False, default=None)
    """A hash of each episode, equal for identical episodes. If None, all episodes are distinct."""
    safety: SafetySettings | None = None
    """The settings of the safety filter, or None if the policy's actions were applied unchanged."""
    is_external: bool = field(repr=False, default=False)
    """Whether another program sent the actions, so that its use of a safety filter is unknown."""

    @property
    def episodes(self) -> int:
        """The number of episodes."""
        return len(self.outcomes["failed"])

    @property
    def independent_episodes(self) -> int:
        """The number of episodes, where identical episodes or episodes in one BARN world count as one."""
        return len(np.unique(self._group_ids))

    @property
    def failures(self) -> int:
        """The number of failed episodes."""
        return int(self.outcomes["failed"].sum())

    @property
    def seconds(self) -> float:
        """The total simulated time of the episodes."""
        return float(self.outcomes["seconds"].sum())

    @cached_property
    def figures(self) -> dict[str, Estimate]:
        """The estimate of each metric, by key."""
        return {metric.key: self._compute_estimate(metric) for metric in self._metrics}

    @property
    def applicable_metrics(self) -> list[Figure]:
        """The task's metrics, except optional metrics whose value is NaN."""
        return [
            metric for metric in self._metrics if not (metric.optional and math.isnan(self[metric.key].value))
        ]

    @property
    def primary_metric_warning(self) -> str | None:
        """A warning such as "the car circles" if the primary metric is misleading, and otherwise None."""
        return self.task.get_primary_metric_warning(self._get_metric_values())

    @property
    def selection_score(self) -> float:
        """The task's selection score, with one failure added so that a time between failures is finite."""
        values = self._get_metric_values()
        for metric in self.task.figures:
            if metric.statistic == "time between failures":
                values[metric.key] = self.seconds / (self.failures + 1)
        return self.task.merit(values)

    def __getitem__(self, key: str) -> Estimate:
        return self.figures[key]

    @property
    def _metrics(self) -> tuple[Figure, ...]:
        return (*self.task.figures, FILTER_METRIC) if self.safety else self.task.figures

    def _get_metric_values(self) -> dict[str, float]:
        return {key: estimate.value for key, estimate in self.figures.items()}

    @property
    def _group_ids(self) -> Array:
        """A group ID for each episode. Episodes that are not independent share an ID."""
        indices = np.arange(self.episodes)
        world_count = self.task.round_up_episode_count(1)
        if world_count > 1:  # the episodes cycle through a fixed set of worlds
            return indices % world_count
        return indices if self.fingerprints is None else self.fingerprints

    def _compute_estimate(self, metric: Figure) -> Estimate:
        if metric.statistic == "time between failures":
            independent_fraction = self.independent_episodes / self.episodes
            return statistics.estimate_time_between_events(self.seconds, self.failures, independent_fraction)
        values = self.outcomes[metric.key]
        independent_count = len(np.unique(self._group_ids[~np.isnan(values)]))
        if metric.statistic == "rate":
            return statistics.estimate_proportion(values, independent_count)
        if metric.samples:
            return statistics.estimate_pooled_quantile(
                self.outcomes[metric.samples], _POOLED_QUANTILE, independent_count
            )
        if metric.statistic == "median":
            return statistics.estimate_median(values, independent_count)
        weights = self.outcomes[metric.weight] if metric.weight else None
        return statistics.estimate_mean(values, weights, independent_count).clip_to(metric.bounds)

    def count_failures(self) -> list[FailureCount]:
        """Count the failed episodes of each cause. An episode with several causes counts once per cause."""
        return [
            FailureCount(key, label, int(mask.sum()))
            for key, label, mask in classify_failures(self.task, self.outcomes)
        ]

    def plain(self) -> dict[str, Any]:
        """Return the object that `jink eval --json` prints. A number that is not finite is None."""
        result: dict[str, Any] = {
            "format": FORMAT_VERSION,
            "policy": self.policy,
            "task": self.task.name,
            "episodes": self.episodes,
            "independent_episodes": self.independent_episodes,
            "failures": self.failures,
            "failure_causes": {cause.key: cause.episode_count for cause in self.count_failures()},
            "seconds": self.seconds,
            "primary_metric_warning": self.primary_metric_warning,
        }
        for key, estimate in self.figures.items():
            value, *interval = (number if math.isfinite(number) else None for number in estimate)
            result |= {key: value, f"{key}_interval": interval}
        result["benchmark_differences"] = {
            key: difference._asdict() for key, difference in find_benchmark_differences(self.task).items()
        }
        if self.task.deployed_car and not self.is_external:
            result["safety_filter"] = self.safety.model_dump() if self.safety else None
        return result | {"settings": self.task.to_dict()}

    def format_value_and_interval(self, metric: Figure) -> tuple[str, str]:
        """Return the value of `metric` as text, and its interval, a warning or an empty string."""
        if metric.key == self.task.figures[0].key and (warning := self.primary_metric_warning):
            return "n/a", warning
        return format_estimate(metric, self[metric.key], self.seconds)

    def format_metric_cell(self, metric: Figure) -> str:
        """Return the value of `metric` as text, followed by its interval or warning in parentheses."""
        value, annotation = self.format_value_and_interval(metric)
        return f"{value} ({annotation})" if annotation else value

    def format_failure_cells(self) -> list[tuple[str, str]]:
        """Return a label and a count for the failed episodes, then an indented pair for each cause."""
        causes = [(f"  {cause.label}", f"{cause.episode_count:,}") for cause in self.count_failures()]
        return [("failed episodes", f"{self.failures:,}"), *causes]

    def format_primary_metric(self) -> str:
        """Format the primary metric for a progress line."""
        metric = self.task.figures[0]
        if warning := self.primary_metric_warning:
            return warning
        if metric.statistic == "time between failures" and not self.failures:
            return f"no failures in {self.seconds:,.0f} s"
        return f"{format_metric(metric, self[metric.key].value)} {metric.label}"

    def format_notes(self) -> list[str]:
        """Return sentences on the differences from the benchmark, the safety filter and repeated episodes."""
        differences = find_benchmark_differences(self.task)
        conditions = "; ".join(f"{key} = {difference}" for key, difference in differences.items())
        notes = [f"Conditions that differ from the benchmark: {conditions or 'none'}."]
        if not self.is_external:
            notes += describe_safety(self.task, self.safety)
        if self.independent_episodes < self.episodes:
            notes.append(
                f"Episodes repeat, so the intervals count {self.independent_episodes:,} "
                f"of the {self.episodes:,} as independent."
            )
        return notes

    def __str__(self) -> str:
        lines = [f"  {label}: {cell}" for label, cell in self._format_cells()]
        return "\n".join([self._format_heading(), *lines, *self.format_notes()])

    def _repr_html_(self) -> str:
        """Return a table for a notebook, in which MathJax leaves dollar signs alone."""
        rows = "".join(
            f'<tr><th style="text-align: left; white-space: pre">{escape(label)}</th>'
            f'<td style="text-align: left">{escape(cell)}</td></tr>'
            for label, cell in self._format_cells()
        )
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(self._format_heading())}</p>'
            f"<table>{rows}</table><p><small>{escape(' '.join(self.format_notes()))}</small></p></div>"
        )

    def _format_heading(self) -> str:
        return (
            f"{self.policy}, on {self.episodes:,} unseen {self.task.describe_episodes()}, with 95% intervals:"
        )

    def _format_cells(self) -> list[tuple[str, str]]:
        metric_cells = [(metric.label, self.format_metric_cell(metric)) for metric in self.applicable_metrics]
        return metric_cells + self.format_failure_cells()
