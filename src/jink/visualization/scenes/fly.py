"""The scene of a flight through a forest."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from jink.evaluation.recording import Recording
from jink.evaluation.result import Evaluation
from jink.policies.autopilot.layout import ESTIMATE_SPEC
from jink.policies.policy import Policy
from jink.tasks.fly.rendering import draw_flight
from jink.tasks.fly.task import Fly
from jink.visualization.encoding import encode_table
from jink.visualization.scenes.fly_plots import make_speed_section
from jink.visualization.scenes.quadrotor import compute_gif_stride, get_quadrotor_constants
from jink.visualization.scenes.scene import (
    WORLD_DECIMALS,
    Animation,
    ReportSection,
    Scene,
    encode_displayed_scans,
    select_displayed_beams,
)
from jink.worlds.rendering import draw_world

_GIF_SIZE_PX = 640


class FlyScene(Scene[Fly]):
    """Shows the flight from a chase camera, and charts of the state estimate against the true state."""

    scripts: ClassVar = ("camera.js", "quadrotor.js", "chart.js", "fly.js")

    def get_constants(self) -> dict[str, Any]:
        task = self.task
        beam_angles_rad = np.radians(task.pattern_deg)
        return {
            "quadrotor": get_quadrotor_constants(task.vehicle),
            "maxRange": task.range_m,
            "beamAngles": beam_angles_rad[select_displayed_beams(len(beam_angles_rad))].tolist(),
            "forestStartX": task.forest.first_m,
            "forestEndX": task.forest.last_m,
            "halfWidth": task.width_m / 2,
            "hasWalls": task.walls,
        }

    def encode_episode(self, recording: Recording) -> dict[str, Any]:
        trunks_m = recording.world.circles - (*self.task.forest.start_m, 0)  # in the frame of the state
        return {
            "trunks": trunks_m.round(WORLD_DECIMALS).tolist(),
            "scans": encode_displayed_scans(self.task, recording),
            "estimates": encode_table(ESTIMATE_SPEC, recording.policy_info["estimate"]),
        }

    def render_animation(self, recording: Recording) -> Animation:
        """Render all of `recording` in a top-down view, in real time."""
        states = recording.truth
        stride = compute_gif_stride(len(states), self.task.dt_s)
        background = draw_world(recording.world, _GIF_SIZE_PX)
        frames = [
            draw_flight(self.task, recording.world, states[: step + 1], background)
            for step in range(0, len(states), stride)
        ]
        return Animation(frames, stride * self.task.dt_s)

    def make_report_sections(
        self, policy: Policy, recordings: Sequence[Recording], evaluations: Sequence[Evaluation]
    ) -> list[ReportSection]:
        return [make_speed_section(self.task.speed_m_s, "asked_m_s", "commanded speed", evaluations)]
