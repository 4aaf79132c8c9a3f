"""Estimates with 95% confidence intervals.

The quantiles come from `scipy.special`, which is imported on first use. Importing `scipy.stats` would add
about a third to the CPU time of `jink eval flip`. The tests compare every interval with its result.

Where samples repeat one another, `independent_count` replaces the sample count in the interval. That is
exact for equal groups of identical samples, and conservative for groups of correlated samples.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import scipy

from jink.core.arrays import Array, Bools, Floats

_TAIL_PROBABILITY = 0.025
_Z_SCORE = NormalDist().inv_cdf(1 - _TAIL_PROBABILITY)


class Estimate(NamedTuple):
    """A value and its interval. A number is NaN if there are too few samples, and infinite if unbounded."""

    value: float
    low: float
    high: float

    def clip_to(self, bounds: tuple[float, float]) -> Estimate:
        """Return the estimate with its value and interval limited to `bounds`. NaN stays NaN."""
        return Estimate(*np.clip(self, *bounds).tolist())


def estimate_time_between_events(
    duration_s: float, event_count: int, independent_fraction: float = 1.0
) -> Estimate:
    """Estimate the mean time between events, with Garwood's exact Poisson interval.

    Args:
        duration_s: The total time observed.
        event_count: The number of events in `duration_s`.
        independent_fraction: The fraction of `duration_s` that comes from independent episodes.

    Returns:
        The time in seconds. With no event, only the lower bound is finite.
    """
    independent_s = duration_s * independent_fraction
    independent_count = event_count * independent_fraction
    low = float(independent_s / scipy.special.gammaincinv(independent_count + 1, 1 - _TAIL_PROBABILITY))
    if not event_count:
        return Estimate(math.inf, low, math.inf)
    min_event_count = float(scipy.special.gammaincinv(independent_count, _TAIL_PROBABILITY))
    high = independent_s / min_event_count if min_event_count else math.inf
    return Estimate(duration_s / event_count, low, high)


def estimate_proportion(successes: Bools, independent_count: int | None = None) -> Estimate:
    """Estimate the probability of success, with Wilson's interval.

    Args:
        successes: Whether each trial succeeded.
        independent_count: The number of independent trials; by default all.

    Returns:
        The probability.
    """
    sample_count = independent_count or len(successes)
    fraction = float(np.mean(successes))
    correction = _Z_SCORE**2 / sample_count
    center = (fraction + correction / 2) / (1 + correction)
    half_width = math.sqrt(correction * fraction * (1 - fraction) + correction**2 / 4) / (1 + correction)
    estimate = Estimate(fraction, min(fraction, center - half_width), max(fraction, center + half_width))
    return estimate.clip_to((0, 1))


def estimate_mean(
    values: Floats, weights: Floats | None = None, independent_count: int | None = None
) -> Estimate:
    """Estimate a weighted mean, with Student's interval for a ratio estimator.

    Args:
        values: The samples. NaN is ignored.
        weights: The weight of each sample; by default 1.
        independent_count: The number of independent samples that are not NaN; by default all.

    Returns:
        The mean. The interval is NaN with fewer than two independent samples.
    """
    is_valid = ~np.isnan(values)
    if not is_valid.any():
        return Estimate(math.nan, math.nan, math.nan)
    values = values[is_valid]
    weights = np.ones(len(values)) if weights is None else weights[is_valid]
    mean = float(np.average(values, weights=weights))
    degrees_of_freedom = (independent_count or len(values)) - 1
    if not degrees_of_freedom:
        return Estimate(mean, math.nan, math.nan)
    squared_residuals = np.sum((weights * (values - mean)) ** 2)
    standard_error = math.sqrt(squared_residuals * len(values) / degrees_of_freedom) / weights.sum()
    half_width = float(scipy.special.stdtrit(degrees_of_freedom, 1 - _TAIL_PROBABILITY) * standard_error)
    return Estimate(mean, mean - half_width, mean + half_width)


def estimate_median(values: Floats, independent_count: int | None = None) -> Estimate:
    """Estimate a median, with an interval between two order statistics.

    Args:
        values: The samples. NaN is ignored.
        independent_count: The number of independent samples that are not NaN; by default all.

    Returns:
        The median. The interval is NaN with fewer than six independent samples.
    """
    values = np.sort(values[~np.isnan(values)])
    if not len(values):
        return Estimate(math.nan, math.nan, math.nan)
    sample_count = independent_count or len(values)
    median = float(np.median(values))
    rank = int(np.sum(scipy.special.bdtr(np.arange(sample_count), sample_count, 0.5) <= _TAIL_PROBABILITY))
    if not rank:
        return Estimate(median, math.nan, math.nan)
    index = (rank - 1) * len(values) // sample_count
    return Estimate(median, float(values[index]), float(values[-1 - index]))


def estimate_pooled_quantile(groups: Array, level: float, independent_count: int | None = None) -> Estimate:
    """Estimate a quantile of pooled samples, with Woodruff's interval for correlation within groups.

    Args:
        groups: An object array of arrays of samples, such as one for each episode.
        level: The fraction of the samples below the quantile.
        independent_count: The number of independent groups that are not empty; by default all.

    Returns:
        The quantile. The interval is NaN with fewer than two independent groups.
    """
    filled_groups = [group for group in groups if len(group)]
    if not filled_groups:
        return Estimate(math.nan, math.nan, math.nan)
    samples = np.concatenate(filled_groups)
    quantile = float(np.quantile(samples, level))
    fractions = np.array([np.mean(group <= quantile) for group in filled_groups])
    fraction = estimate_mean(fractions, np.array([len(group) for group in filled_groups]), independent_count)
    half_width = fraction.high - fraction.value
    if math.isnan(half_width):
        return Estimate(quantile, math.nan, math.nan)
    low, high = np.quantile(samples, np.clip([level - half_width, level + half_width], 0, 1)).tolist()
    return Estimate(quantile, low, high)
