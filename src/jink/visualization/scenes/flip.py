"""The scene of a flip or a hover."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from jink.evaluation.recording import Recording
from jink.evaluation.result import Evaluation
from jink.policies.policy import Policy
from jink.tasks.flip.rendering import draw_flip, draw_strobe
from jink.tasks.flip.task import Flip
from jink.visualization.drawing import draw_image
from jink.visualization.plots import IMAGE_DPI, Plot
from jink.visualization.scenes.quadrotor import MAX_GIF_FRAME_COUNT, get_quadrotor_constants
from jink.visualization.scenes.scene import Animation, ReportSection, Scene

_GIF_FRAME_INTERVAL_S = 0.02  # in simulated time
_GIF_SLOWDOWN_FACTOR = 3


class FlipScene(Scene[Flip]):
    """Shows the quadrotor in 3D, the thrust of its rotors, and charts of its state."""

    scripts: ClassVar = ("camera.js", "quadrotor.js", "chart.js", "flip.js")

    def get_constants(self) -> dict[str, Any]:
        return {"quadrotor": get_quadrotor_constants(self.task.vehicle), "flipAxis": self.task.axis}

    def render_animation(self, recording: Recording) -> Animation:
        """Render `recording`, slowed down by `_GIF_SLOWDOWN_FACTOR`."""
        states = recording.truth
        stride = max(1, round(_GIF_FRAME_INTERVAL_S / self.task.dt_s))
        frame_steps = range(0, len(states), stride)[:MAX_GIF_FRAME_COUNT]
        frames = [draw_flip(self.task, states[: step + 1], states) for step in frame_steps]
        return Animation(frames, _GIF_SLOWDOWN_FACTOR * stride * self.task.dt_s)

    def make_report_sections(
        self, policy: Policy, recordings: Sequence[Recording], evaluations: Sequence[Evaluation]
    ) -> list[ReportSection]:
        states = recordings[0].truth
        flip_steps = list(self.task.flip_steps)
        first_step = flip_steps[0] if flip_steps else 0
        next_step = flip_steps[1] if len(flip_steps) > 1 else None
        image = draw_strobe(self.task, states[min(first_step, len(states) - 1) : next_step])
        size_in = (image.width / IMAGE_DPI, image.height / IMAGE_DPI)
        plot = Plot("maneuver", "", "", "", partial(draw_image, pixels=np.asarray(image)), size_in)
        caption = (
            "Poses in the first test episode, from left to right, at their true heights. Orange is thrust."
        )
        return [ReportSection("Maneuver", caption, [plot])]
