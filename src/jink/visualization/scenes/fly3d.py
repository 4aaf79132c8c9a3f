"""The scene of a flight in a 3D world."""

import base64
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from jink.core.arrays import Floats
from jink.evaluation.recording import Recording
from jink.evaluation.result import Evaluation
from jink.geometry.solids import SOLID_SPEC, make_aligned_boxes
from jink.policies.policy import Policy
from jink.tasks.fly3d.rendering import draw_frame
from jink.tasks.fly3d.task import Fly3d
from jink.visualization.drawing import draw_plan_view
from jink.visualization.encoding import encode_table
from jink.visualization.plots import Plot
from jink.visualization.scenes.fly_plots import make_speed_section
from jink.visualization.scenes.quadrotor import compute_gif_stride, get_quadrotor_constants
from jink.visualization.scenes.scene import Animation, ReportSection, Scene
from jink.worlds.three_d.rendering import TOP_VIEW, compute_silhouettes

_MAX_DISPLAYED_SIDE_PX = 48
_MAX_DEPTH_LEVEL = 254  # the next level stands for NaN
_PLAN_VIEW_SIZE_IN = (5.2, 2.8)
_PLAN_VIEW_COUNT = 2


class Fly3dScene(Scene[Fly3d]):
    """Shows the flight from a chase camera, beside the depth image that the policy receives."""

    scripts: ClassVar = ("camera.js", "quadrotor.js", "chart.js", "solids.js", "fly3d.js")

    def get_constants(self) -> dict[str, Any]:
        camera = self.task.camera
        return {
            "quadrotor": get_quadrotor_constants(self.task.vehicle),
            "radius": self.task.radius_m,
            "depthImage": {
                "maxRange": camera.range_m,
                "halfExtents": camera.half_extents,
                "maxLevel": _MAX_DEPTH_LEVEL,
                "shape": self._select_displayed_pixels(np.empty(camera.pixel_count)).shape[1:],
            },
        }

    def encode_episode(self, recording: Recording) -> dict[str, Any]:
        world = recording.world
        return {
            "enclosure": encode_table(SOLID_SPEC, make_aligned_boxes(world.low_m, world.high_m)),
            "solids": encode_table(SOLID_SPEC, world.solids),
            "waypoints": world.waypoints_m,
            "depthFrames": self._encode_depth_frames(recording),
        }

    def _select_displayed_pixels(self, depths_m: Floats) -> Floats:
        """Reshape `depths_m` to [images, rows, columns], and subsample images that are too large."""
        camera = self.task.camera
        stride = math.ceil(max(camera.rows, camera.columns) / _MAX_DISPLAYED_SIDE_PX)
        return depths_m.reshape(-1, camera.rows, camera.columns)[:, ::stride, ::stride]

    def _encode_depth_frames(self, recording: Recording) -> dict[str, Any]:
        """Return the distinct frames with a byte for each pixel, and the frame of each step."""
        depths_m = self.task.observation_spec.get_field(recording.readings, "depth_m")
        fractions = self._select_displayed_pixels(depths_m) / self.task.camera.range_m
        levels = (
            np.nan_to_num(fractions * _MAX_DEPTH_LEVEL, nan=_MAX_DEPTH_LEVEL + 1).round().astype(np.uint8)
        )
        is_new = np.append(True, (levels[1:] != levels[:-1]).any(axis=(1, 2)))
        return {
            "levels": base64.b64encode(levels[is_new].tobytes()).decode(),
            "frameIndices": (is_new.cumsum() - 1).tolist(),
        }

    def render_animation(self, recording: Recording) -> Animation:
        """Render all of `recording` in real time, as a top view beside the depth image."""
        stride = compute_gif_stride(len(recording.truth), self.task.dt_s)
        frames = [
            draw_frame(self.task, recording.world, recording.truth[: step + 1], recording.readings[step])
            for step in range(0, len(recording.truth), stride)
        ]
        return Animation(frames, stride * self.task.dt_s)

    def make_report_sections(
        self, policy: Policy, recordings: Sequence[Recording], evaluations: Sequence[Evaluation]
    ) -> list[ReportSection]:
        caption = "The first test episodes from above. A lighter shape fills less of the world's height."
        plots = [self._make_plan_view(recording) for recording in recordings[:_PLAN_VIEW_COUNT]]
        return [
            make_speed_section(self.task.speed_limit_m_s, "speed_limit_m_s", "speed limit", evaluations),
            ReportSection("Paths", caption, plots),
        ]

    def _make_plan_view(self, recording: Recording) -> Plot:
        world = recording.world
        outlines_m, opacities = compute_silhouettes(world, TOP_VIEW)
        draw = partial(
            draw_plan_view,
            bounds_m=np.array([world.low_m, world.high_m])[:, :2],
            outlines_m=outlines_m,
            opacities=opacities,
            path_m=self.task.state_spec.get_field(recording.truth, "position_m")[:, :2],
            waypoints_m=np.array(world.waypoints_m)[:, :2],
            has_failed=recording.outcome["failed"],
        )
        title = f"Episode {recording.episode}, limit {recording.outcome['speed_limit_m_s']:.1f} m/s"
        return Plot(f"path-{recording.episode}", title, "x (m)", "y (m)", draw, _PLAN_VIEW_SIZE_IN)
