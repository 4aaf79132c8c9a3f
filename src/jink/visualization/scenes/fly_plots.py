"""Plots the success rate of flights against their commanded speed or speed limit."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from jink.evaluation.result import Evaluation
from jink.evaluation.statistics import estimate_proportion
from jink.visualization.drawing import draw_success_by_speed
from jink.visualization.plots import Plot
from jink.visualization.scenes.scene import ReportSection

_SPEED_BIN_COUNT = 6
_SIZE_IN = (10.4, 3.4)


def make_speed_section(
    speed_range_m_s: tuple[float, float],
    outcome_key: str,
    speed_label: str,
    evaluations: Sequence[Evaluation],
) -> ReportSection:
    """Return a report section with the success rate of each evaluation in bins of the speed `outcome_key`."""
    bin_edges_m_s = np.unique(np.linspace(*speed_range_m_s, _SPEED_BIN_COUNT + 1))
    series = []
    for evaluation in evaluations:
        speeds_m_s = evaluation.outcomes[outcome_key]
        bin_indices = np.searchsorted(bin_edges_m_s[1:-1], speeds_m_s)
        bin_masks = [bin_indices == index for index in np.unique(bin_indices)]
        estimates = [estimate_proportion(evaluation.outcomes["success"][mask]) for mask in bin_masks]
        mean_speeds_m_s = np.array([speeds_m_s[mask].mean() for mask in bin_masks])
        series.append((evaluation.policy, mean_speeds_m_s, 100 * np.transpose(estimates)))
    title = "Success by speed"
    draw = partial(draw_success_by_speed, series=series)
    plot = Plot("success-by-speed", title, f"{speed_label} (m/s)", "success (%)", draw, _SIZE_IN)
    return ReportSection(
        title, "The success rate on the test episodes, with 95% confidence intervals.", [plot]
    )
