"""The base class of scenes, which is also the generic scene."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from PIL import Image

from jink.core.array_spec import ArraySpec, make_vector_field
from jink.core.arrays import Ints
from jink.core.errors import JinkError
from jink.evaluation.recording import Recording
from jink.evaluation.result import Evaluation
from jink.policies.policy import Policy
from jink.tasks.task import Task
from jink.visualization.encoding import encode_table
from jink.visualization.plots import Plot

WORLD_DECIMALS = 3
"""The decimals of a world's coordinates in a page, in meters."""
_MAX_DISPLAYED_BEAM_COUNT = 128


class Animation(NamedTuple):
    """The frames of a GIF."""

    frames: list[Image.Image]
    frame_duration_s: float


class ReportSection(NamedTuple):
    """A titled group of plots in the report of a run."""

    title: str
    caption: str
    plots: Sequence[Plot]


class Scene[T: Task]:
    """Shows the episodes of a task. This class charts every field of the state and of the action."""

    scripts: ClassVar[tuple[str, ...]] = ("chart.js", "generic.js")
    """The files in `web/` that draw the replay."""

    def __init__(self, task: T) -> None:
        self.task = task

    def get_constants(self) -> dict[str, Any]:
        """Return the JSON values that the scripts need for all episodes."""
        return {}

    def encode_episode(self, recording: Recording) -> dict[str, Any]:
        """Return the JSON values that the scripts need for one episode, besides its states and actions."""
        return {}

    def render_animation(self, recording: Recording) -> Animation:
        """Render `recording` as the frames of a GIF.

        Raises:
            JinkError: If the scene has no renderer.
        """
        raise JinkError(f"the task {self.task.name} has no frame renderer, so it cannot write a GIF")

    def make_report_sections(
        self, policy: Policy, recordings: Sequence[Recording], evaluations: Sequence[Evaluation]
    ) -> list[ReportSection]:
        """Return the task-specific plots for the report of a run.

        Args:
            policy: The trained policy.
            recordings: The first test episodes of `policy`.
            evaluations: The test evaluations of `policy` and then of its baselines.

        Returns:
            The sections, in the order in which they appear.
        """
        return []


def select_displayed_beams(beam_count: int) -> Ints:
    """Return at most `_MAX_DISPLAYED_BEAM_COUNT` evenly spaced indices below `beam_count`."""
    return np.linspace(0, beam_count - 1, min(beam_count, _MAX_DISPLAYED_BEAM_COUNT)).round().astype(int)


def encode_displayed_scans(task: Task, recording: Recording) -> dict[str, Any]:
    """Encode the displayed beams of the observation field `ranges_m`, as a table with that one field."""
    ranges_m = task.observation_spec.get_field(recording.readings, "ranges_m")
    beam_indices = select_displayed_beams(ranges_m.shape[1])
    spec = ArraySpec(make_vector_field("ranges_m", "m", beam_indices.tolist()))
    return encode_table(spec, ranges_m[:, beam_indices])
