"""The description of a plot, jink's plot style, and the rendering of a plot as SVG or PDF.

Matplotlib is imported only to render, so a process that passes its plots to `plot_writer` never loads it.
"""

import io
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TEXT_COLOR = "#1b2430"
MUTED_COLOR = "#8794a6"
ACCENT_COLOR = "#0f8b7d"
FAILURE_COLOR = "#d1495b"
SERIES_COLORS = (ACCENT_COLOR, "#e8913a", "#3b82c4", "#8a63b8")
IMAGE_DPI = 100
_LABEL_COLOR = "#5b687a"

_STYLE = {
    "figure.dpi": IMAGE_DPI,
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "jink",
    "pdf.fonttype": 42,  # TrueType, because many publishers refuse Type 3 fonts
    "text.color": TEXT_COLOR,
    "text.parse_math": False,  # a label may be a user's text
    "axes.edgecolor": "#c9d1db",
    "axes.labelcolor": _LABEL_COLOR,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titley": 1.02,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#edf0f4",
    "xtick.color": _LABEL_COLOR,
    "ytick.color": _LABEL_COLOR,
    "legend.frameon": False,
    "legend.fontsize": 8,
}
# Fixed margins render several times faster than a fitted layout.
_LEFT_MARGIN_IN = 0.72
_RIGHT_MARGIN_IN = 0.12
_TOP_MARGIN_IN = 0.32
_BOTTOM_MARGIN_IN = 0.5
# These entries are omitted, so that equal plots give equal files.
_METADATA_BY_FORMAT: dict[str, dict[str, Any]] = {
    "svg": dict.fromkeys(["Date", "Creator", "Type", "Format"]),
    "pdf": {"CreationDate": None},
}


class Plot(NamedTuple):
    """One pair of labeled axes, which becomes one file."""

    name: str
    """The stem of the file's name."""
    title: str
    x_label: str
    y_label: str
    draw: Callable[[Axes], None]
    """Draws the data. For a worker process, it is a `functools.partial` of a function in `drawing`."""
    size_in: tuple[float, float] = (3.5, 2.7)


def create_figure(plot: Plot) -> Figure:
    """Draw `plot` on a new figure."""
    from matplotlib.figure import Figure

    width_in, height_in = plot.size_in
    figure = Figure(plot.size_in)
    figure.subplots_adjust(
        left=_LEFT_MARGIN_IN / width_in,
        right=1 - _RIGHT_MARGIN_IN / width_in,
        bottom=_BOTTOM_MARGIN_IN / height_in,
        top=1 - _TOP_MARGIN_IN / height_in,
    )
    ax = figure.add_subplot(title=plot.title, xlabel=plot.x_label, ylabel=plot.y_label)
    ax.set_prop_cycle(color=SERIES_COLORS)
    plot.draw(ax)
    return figure


def render_plot(plot: Plot, file_formats: Sequence[str]) -> dict[str, bytes]:
    """Return the file of `plot` in each of `file_formats`. The user's Matplotlib style is ignored."""
    import matplotlib.style

    contents = {}
    with matplotlib.style.context(["default", _STYLE]):
        figure = create_figure(plot)
        for file_format in file_formats:
            buffer = io.BytesIO()
            figure.savefig(buffer, format=file_format, metadata=_METADATA_BY_FORMAT[file_format])
            contents[file_format] = buffer.getvalue()
    return contents


def format_title(label: str) -> str:
    """Return the axis label `label` with a capital first letter, and without a unit in parentheses."""
    name, _, _ = label.partition(" (")
    return name[:1].upper() + name[1:]
