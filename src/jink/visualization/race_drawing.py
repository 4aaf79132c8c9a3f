"""Draws the plots of a race. Like `drawing`, it imports no task and no compiler."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from jink.core.arrays import Floats
from jink.visualization import plots
from jink.visualization.drawing import TopView, draw_top_view

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLORMAP = "plasma"
_MAX_VECTOR_COUNT = 400  # each colored piece or point is an element of the SVG file
_DIAGRAM_MARGIN = 1.1
_COLORBAR_BOUNDS = (1.03, 0.0, 0.04, 1.0)  # in axes coordinates
_MAP_RIGHT_EDGE = 0.83  # in figure coordinates, which leaves room for the color bar


def draw_speed_line(ax: Axes, view: TopView, speeds_m_s: Floats, max_speed_m_s: float) -> None:
    """Draw the walls of `view`, and its trajectory colored by `speeds_m_s`."""
    from matplotlib.collections import LineCollection

    draw_top_view(ax, view._replace(polygons=()))
    steps = np.linspace(0, len(speeds_m_s) - 1, min(len(speeds_m_s), _MAX_VECTOR_COUNT)).round().astype(int)
    pieces_m = np.stack([view.positions_m[steps[:-1]], view.positions_m[steps[1:]]], axis=1)
    line = LineCollection(
        list(pieces_m),
        array=speeds_m_s[steps[1:]],
        cmap=_COLORMAP,
        clim=(0, max_speed_m_s),
        linewidth=1.8,
        zorder=2.5,
    )
    line.set_capstyle("round")
    ax.add_collection(line)
    ax.plot(*view.positions_m[0], "o", color=plots.TEXT_COLOR, markersize=3, zorder=3)
    ax.figure.subplots_adjust(right=_MAP_RIGHT_EDGE)
    ax.figure.colorbar(line, cax=ax.inset_axes(_COLORBAR_BOUNDS), label="speed (m/s)").ax.grid(False)


def draw_acceleration_diagram(
    ax: Axes,
    accelerations_m_s2: Floats,
    speeds_m_s: Floats,
    max_speed_m_s: float,
    grip_m_s2: float,
    lateral_limit_m_s2: float,
) -> None:
    """Draw lateral and longitudinal accelerations [steps, 2], with leftward to the left."""
    from matplotlib.patches import Circle

    ax.scatter(
        accelerations_m_s2[:, 0],
        accelerations_m_s2[:, 1],
        s=5,
        c=speeds_m_s,
        cmap=_COLORMAP,
        vmin=0,
        vmax=max_speed_m_s,
        linewidths=0,
        rasterized=len(speeds_m_s) > _MAX_VECTOR_COUNT,
    )
    ax.add_patch(Circle((0, 0), grip_m_s2, fill=False, color=plots.MUTED_COLOR))
    for sign in (-1, 1):
        ax.axvline(sign * lateral_limit_m_s2, color=plots.FAILURE_COLOR, linestyle="--", linewidth=1)
    extent_m_s2 = _DIAGRAM_MARGIN * max(
        grip_m_s2, lateral_limit_m_s2, float(np.abs(accelerations_m_s2).max())
    )
    ax.set(xlim=(extent_m_s2, -extent_m_s2), ylim=(-extent_m_s2, extent_m_s2), aspect="equal", axisbelow=True)


def draw_time_gaps(ax: Axes, progress_m: Floats, gaps_s: Mapping[str, Floats]) -> None:
    """Draw the gap to each baseline against `progress_m`."""
    ax.axhline(0, color=plots.MUTED_COLOR, linewidth=1)
    for (name, values_s), color in zip(gaps_s.items(), plots.SERIES_COLORS[1:], strict=False):
        ax.plot(progress_m, values_s, color=color, label=name)
    ax.legend()
