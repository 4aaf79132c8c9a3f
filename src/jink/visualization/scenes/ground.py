"""The scene of a car in a planar world."""

from collections.abc import Sequence
from typing import Any, ClassVar

from jink.core.array_spec import ArraySpec, make_vector_field
from jink.evaluation.recording import Recording
from jink.evaluation.result import Evaluation
from jink.policies.policy import Policy
from jink.tasks.cars.task import CarTask, Navigate
from jink.tasks.ground import GroundTask
from jink.tasks.ground_rendering import draw_car, draw_path
from jink.visualization.encoding import encode_table
from jink.visualization.scenes.ground_plots import make_trajectory_section
from jink.visualization.scenes.scene import (
    WORLD_DECIMALS,
    Animation,
    ReportSection,
    Scene,
    encode_displayed_scans,
    select_displayed_beams,
)
from jink.worlds.rendering import draw_moving_obstacles, draw_world

_GIF_DURATION_S = 15.0
_GIF_FRAME_DURATION_S = 0.05
_GIF_TRAIL_DURATION_S = 8.0
_CLOSE_UP_RANGE_RADII = 12  # in bounding radii of the car
_OUTLINE_DECIMALS = 4


class GroundScene(Scene[GroundTask]):
    """Shows the world from above, a close-up in the car's frame, and the action."""

    scripts: ClassVar[tuple[str, ...]] = ("ground.js", "ground_player.js")

    def get_constants(self) -> dict[str, Any]:
        task = self.task
        geometry = task.geometry
        constants = {
            "outline": geometry.outline_m.round(_OUTLINE_DECIMALS).tolist(),
            "laserPosition": geometry.laser_m,
            "maxRange": geometry.range_m,
            "closeUpRange": geometry.range_m,
            "bearings": geometry.bearings_rad[select_displayed_beams(len(geometry.bearings_rad))].tolist(),
            "goalTolerance": task.goal_tolerance_m if isinstance(task, Navigate) else None,
            "waypoints": task.waypoints if isinstance(task, Navigate) else None,
        }
        if isinstance(task, CarTask):
            car = task.vehicle
            turn_label = "yaw rate (rad/s)" if car.can_turn_in_place else "steering (rad)"
            constants["closeUpRange"] = min(car.range_m, _CLOSE_UP_RANGE_RADII * car.bounding_radius_m)
            constants["commands"] = [
                {"field": "speed_m_s", "label": "speed (m/s)", "limit": car.speed_m_s},
                {"field": "turn", "label": turn_label, "limit": car.turn_limit},
            ]
        return constants

    def encode_episode(self, recording: Recording) -> dict[str, Any]:
        world = recording.world
        return {
            "world": {
                "corner": world.corner_m,
                "size": world.size_m,
                "circles": world.circles.round(WORLD_DECIMALS).tolist(),
                "polygons": [polygon.round(WORLD_DECIMALS).tolist() for polygon in world.polygons],
                "walls": [
                    *world.lines.round(WORLD_DECIMALS).tolist(),
                    *world.outline.round(WORLD_DECIMALS).tolist(),
                ],
            },
            "scans": encode_displayed_scans(self.task, recording),
            "plannedPaths": [
                {"firstStep": step, "points": points_m.round(WORLD_DECIMALS).tolist()}
                for step, points_m in recording.planned_paths
            ],
            "movingObstacles": _encode_moving_obstacles(recording),
        }

    def render_animation(self, recording: Recording) -> Animation:
        """Render the first `_GIF_DURATION_S` of `recording`, or the last if the episode failed."""
        task = self.task
        states = recording.truth
        stride = max(1, round(_GIF_FRAME_DURATION_S / task.dt_s))
        max_step_count = max(1, round(_GIF_DURATION_S / task.dt_s))
        trail_step_count = round(_GIF_TRAIL_DURATION_S / task.dt_s)
        steps = range(len(states))
        if recording.outcome["failed"]:
            frame_steps = steps[: -max_step_count - 1 : -stride][::-1]
        else:
            frame_steps = steps[:max_step_count:stride]
        background = draw_world(recording.world)
        ranges_m = task.observation_spec.get_field(recording.readings, "ranges_m")
        goal_m = task.state_spec.get_field(states[0], "goal_m") if isinstance(task, Navigate) else None
        frames = []
        for step in frame_steps:
            trail = states[max(0, step - trail_step_count) : step + 1]
            image = background
            if recording.moving_obstacles is not None:
                image = draw_moving_obstacles(background, recording.world, recording.moving_obstacles[step])
            if paths := [path for path in recording.planned_paths if path.step <= step]:
                image = draw_path(image, recording.world, paths[-1].points_m)
            frames.append(draw_car(image, recording.world, task.geometry, trail, ranges_m[step], goal_m))
        return Animation(frames, stride * task.dt_s)

    def make_report_sections(
        self, policy: Policy, recordings: Sequence[Recording], evaluations: Sequence[Evaluation]
    ) -> list[ReportSection]:
        return [make_trajectory_section(self.task, recordings)]


def _encode_moving_obstacles(recording: Recording) -> dict[str, Any] | None:
    """Encode a table with one field for each moving obstacle, or return None if there is none."""
    if (obstacles := recording.moving_obstacles) is None:
        return None
    _, obstacle_count, column_count = obstacles.shape
    fields = (make_vector_field(str(index), "", column_count) for index in range(obstacle_count))
    return encode_table(ArraySpec(*fields), obstacles)
