import math

from jink.visualization.learning_curves import make_diagnostic_plots, make_metric_plots
from jink.visualization.plots import create_figure
from tests.evaluation.fixtures import make_drive_evaluation


def test_crash_free_validation_is_plotted_above_a_crashing_baseline():
    evaluations = [make_drive_evaluation("learned"), make_drive_evaluation("baseline", crash_count=1)]
    curve = [
        {"steps": 0, "seconds_between_crashes": 439, "straightness": 0.19, "coverage": 0.01},
        {"steps": 9, "seconds_between_crashes": math.inf, "straightness": 0.9, "coverage": 0.5},
    ]
    figure = create_figure(make_metric_plots(curve, 9, evaluations)[0])
    figure.draw_without_rendering()
    heights = {
        (line.get_marker(), line.get_linestyle()): line.get_transform().transform(line.get_xydata())[0, 1]
        for line in figure.axes[0].lines
    }
    assert heights["x", "None"] < heights["None", "--"] < heights["^", "None"]


def test_only_diagnostics_in_the_curve_are_plotted():
    plots = make_diagnostic_plots([{"steps": 0}, {"steps": 9, "entropy": 0.5}])
    assert [plot.title for plot in plots] == ["Policy entropy"]
    assert make_diagnostic_plots([{"steps": 0, "success": 1}]) == []


def test_baseline_is_in_the_legend_of_each_plot_in_which_its_value_is_finite():
    evaluations = [make_drive_evaluation("learned"), make_drive_evaluation("crash-free baseline")]
    curve = [{"steps": 9, "seconds_between_crashes": 100, "straightness": 0.9, "coverage": 0.5}]
    legends = [create_figure(plot).axes[0].get_legend() for plot in make_metric_plots(curve, 9, evaluations)]
    labels = [[text.get_text() for text in legend.get_texts()] for legend in legends]
    assert ["crash-free baseline" in plot_labels for plot_labels in labels] == [False, True, True]


def test_nearly_constant_diagnostic_has_top_margin():
    (plot,) = make_diagnostic_plots([{"steps": 0, "td_error": 0.999}, {"steps": 9, "td_error": 1}])
    bottom, top = create_figure(plot).axes[0].get_ylim()
    assert bottom == 0
    assert top > 1.02
