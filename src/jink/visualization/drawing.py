"""Draws arrays on Matplotlib axes.

The plot worker imports this module to unpickle its functions, so it imports no task and no compiler.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jink.core.arrays import Array, Bools, Floats
from jink.visualization import plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STEP_TICK_COUNT = 5
_MAX_MARKED_POINT_COUNT = 40
_ACTION_COLORS = ("#3b82c4", "#e4e9ef", "#e8913a")
# Larger collections are rasterized, to limit the size of the file.
_MAX_VECTOR_SHAPE_COUNT = 500
_MAX_VECTOR_SEGMENT_COUNT = 2_000


class MetricCurve(NamedTuple):
    """One metric at each validation of a run."""

    policy_name: str
    steps: Floats
    estimates: Floats
    """[3, validations]: the value, and the lower and upper ends of its interval."""
    is_invalid: Bools
    baseline_values: Sequence[tuple[str, float]]
    """The name and the test value of each baseline. A value that is not finite has no line."""
    selected_steps: float
    log_scale_limit: float | None
    """None for a linear axis, and otherwise the top of a logarithmic axis that has no finite data."""


class TopView(NamedTuple):
    """A car's episode, in the world frame."""

    circles: Floats
    """[n, 3]: x, y, radius."""
    polygons: Sequence[Floats]
    segments: Floats
    """[n, 4]."""
    positions_m: Floats
    """[steps + 1, 2]."""
    goal_m: Floats | None
    has_failed: bool


def draw_lines(ax: Axes, steps: Floats, values_by_label: Mapping[str, Floats]) -> None:
    """Draw each array of `values_by_label` against `steps`. One nonnegative line has an axis from 0."""
    for label, values in values_by_label.items():
        ax.plot(steps, values, ".-" if len(steps) <= _MAX_MARKED_POINT_COUNT else "-", label=label)
    _format_step_axis(ax)
    if len(values_by_label) > 1:
        ax.legend()
    elif ax.dataLim.ymin >= 0:
        ax.update_datalim([(0, 0)], updatex=False)  # so that the top margin scales with the range from 0
        ax.set_ylim(bottom=0)


def draw_metric_curve(ax: Axes, curve: MetricCurve) -> None:
    """Draw `curve`. Infinite values are marked on the top edge, and invalid values on the bottom edge."""
    from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

    steps = curve.steps
    is_invalid = curve.is_invalid
    is_unbounded = np.isinf(curve.estimates[0]) & ~is_invalid
    values, low, high = np.where(is_invalid | is_unbounded, np.nan, curve.estimates)
    ax.plot(steps, values, ".-", label=curve.policy_name)
    ax.fill_between(steps, low, high, alpha=0.15, linewidth=0)
    edge_style: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
    ax.plot(steps[is_unbounded], np.ones(is_unbounded.sum()), "^", color=plots.ACCENT_COLOR, **edge_style)
    ax.plot(steps[is_invalid], np.zeros(is_invalid.sum()), "x", color=plots.MUTED_COLOR, **edge_style)
    for (name, value), color in zip(curve.baseline_values, plots.SERIES_COLORS[1:], strict=False):
        if np.isfinite(value):
            ax.axhline(value, color=color, linestyle="--", linewidth=1, label=name)
    ax.axvline(curve.selected_steps, color=plots.MUTED_COLOR, linestyle=":", label="selected checkpoint")
    _format_step_axis(ax)
    if curve.log_scale_limit is not None:
        if not np.isfinite(ax.dataLim.intervaly).all() or ax.dataLim.y1 <= 0:
            ax.set_ylim(1, curve.log_scale_limit)
        ax.set_yscale("log")
        ax.yaxis.set(
            major_locator=LogLocator(), major_formatter=EngFormatter(sep=""), minor_locator=NullLocator()
        )
    ax.legend()


def draw_success_by_speed(ax: Axes, series: Sequence[tuple[str, Floats, Floats]]) -> None:
    """Draw each of `series`: a label, speeds [bins], and percentages [3, bins] with their intervals."""
    for label, speeds_m_s, (percentages, low, high) in series:
        error_bar_lengths = [percentages - low, high - percentages]
        ax.errorbar(speeds_m_s, percentages, error_bar_lengths, fmt="o-", capsize=3, label=label)
    ax.set_ylim(0, 102)
    ax.legend(loc="center left")


def draw_top_view(ax: Axes, view: TopView) -> None:
    """Draw the obstacles and the trajectory of `view`, with a ring on a goal and a cross on a failure."""
    from matplotlib.collections import LineCollection, PatchCollection
    from matplotlib.patches import Circle, Polygon

    circles = [Circle((x_m, y_m), radius_m) for x_m, y_m, radius_m in view.circles]
    shapes = [*circles, *map(Polygon, view.polygons)]
    segments = list(view.segments.reshape(-1, 2, 2))
    color = plots.MUTED_COLOR
    ax.add_collection(
        PatchCollection(shapes, color=color, linewidth=0, rasterized=len(shapes) > _MAX_VECTOR_SHAPE_COUNT)
    )
    ax.add_collection(
        LineCollection(
            segments, color=color, linewidth=1, rasterized=len(segments) > _MAX_VECTOR_SEGMENT_COUNT
        )
    )
    ax.plot(*view.positions_m.T, color=plots.ACCENT_COLOR, linewidth=0.8)
    if view.goal_m is not None:
        ax.plot(*view.goal_m, "o", color=plots.FAILURE_COLOR, fillstyle="none")
    if view.has_failed:
        ax.plot(*view.positions_m[-1], "x", color=plots.FAILURE_COLOR, markersize=8, markeredgewidth=2)
    ax.set_aspect("equal")
    ax.margins(0.005)
    ax.grid(False)


def draw_action_map(
    ax: Axes, actions: Array, action_names: Sequence[str], extent_m: float, car_radius_m: float
) -> None:
    """Draw the masked grid `actions`, which extends `extent_m` to each side of a car that faces up."""
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Circle, Patch

    ax.imshow(
        actions,
        cmap=ListedColormap(_ACTION_COLORS),
        vmin=0,
        vmax=len(action_names) - 1,
        extent=(extent_m, -extent_m, -extent_m, extent_m),
        interpolation="none",
    )
    ax.add_patch(Circle((0, 0), car_radius_m, color=plots.TEXT_COLOR))
    ax.plot(0, 0, "^", color="white", markersize=5)
    ax.set_ylim(-extent_m / 2, extent_m)
    ax.grid(False)
    handles = [
        Patch(color=color, label=name) for color, name in zip(_ACTION_COLORS, action_names, strict=True)
    ]
    ax.legend(handles=handles, loc="lower center", ncols=len(handles), frameon=True, framealpha=1)


def draw_plan_view(
    ax: Axes,
    bounds_m: Floats,
    outlines_m: Sequence[Floats],
    opacities: Floats,
    path_m: Floats,
    waypoints_m: Floats,
    has_failed: bool,
) -> None:
    """Draw a flight in a 3D world from above.

    Args:
        ax: The axes.
        bounds_m: [2, 2]: the low and the high corner of the world.
        outlines_m: The outline [corners, 2] of each solid.
        opacities: The opacity of each solid.
        path_m: [steps, 2].
        waypoints_m: [waypoints, 2].
        has_failed: Whether to mark the end of the path as a failure.
    """
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import to_rgba

    colors = [to_rgba(plots.MUTED_COLOR, opacity) for opacity in opacities]
    is_large = len(outlines_m) > _MAX_VECTOR_SHAPE_COUNT
    ax.add_collection(PolyCollection(outlines_m, facecolors=colors, linewidths=0, rasterized=is_large))
    ax.plot(*path_m.T, color=plots.ACCENT_COLOR)
    ax.plot(*waypoints_m.T, "*", color=plots.TEXT_COLOR)
    if has_failed:
        ax.plot(*path_m[-1], "x", color=plots.FAILURE_COLOR)
    ax.set(xlim=bounds_m[:, 0], ylim=bounds_m[:, 1], aspect="equal")
    ax.grid(False)


def draw_image(ax: Axes, pixels: Array) -> None:
    """Draw `pixels` [height, width, 3], which contain their own labels, at `plots.IMAGE_DPI`."""
    ax.set_axis_off()
    ax.figure.figure.figimage(pixels)


def _format_step_axis(ax: Axes) -> None:
    from matplotlib.ticker import EngFormatter

    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.locator_params(axis="x", nbins=_STEP_TICK_COUNT)
