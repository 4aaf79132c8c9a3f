"""Plots a car's trajectories from above."""

from collections.abc import Sequence
from functools import partial

from jink.evaluation.recording import Recording
from jink.tasks.cars.task import Navigate
from jink.tasks.ground import GroundTask
from jink.visualization.drawing import TopView, draw_top_view
from jink.visualization.plots import Plot
from jink.visualization.scenes.scene import ReportSection

_SIZE_IN = (3.5, 3.5)


def make_trajectory_section(task: GroundTask, recordings: Sequence[Recording]) -> ReportSection:
    """Return a report section with the car's trajectory in the world of each recording."""
    caption = "The first test episodes from above. A cross marks a failure, and a ring marks any goal."
    return ReportSection("Trajectories", caption, [_make_plot(task, recording) for recording in recordings])


def make_top_view(task: GroundTask, recording: Recording) -> TopView:
    """Return the world and the trajectory of `recording`, in the form that the plot worker takes."""
    states = task.state_spec.unpack(recording.truth)
    return TopView(
        circles=recording.world.circles,
        polygons=recording.world.polygons,
        segments=recording.world.segments,
        positions_m=states["position_m"],
        goal_m=states["goal_m"][0] if isinstance(task, Navigate) else None,
        has_failed=recording.outcome["failed"],
    )


def _make_plot(task: GroundTask, recording: Recording) -> Plot:
    title = f"Episode {recording.episode}: {recording.outcome['seconds']:.0f} s"
    draw = partial(draw_top_view, view=make_top_view(task, recording))
    return Plot(f"trajectory-{recording.episode}", title, "x (m)", "y (m)", draw, _SIZE_IN)
