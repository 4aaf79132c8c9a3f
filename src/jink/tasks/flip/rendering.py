"""Side views of a flip, for `render`, GIFs and strobe images."""

import math

import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

from jink.core.arrays import Floats, Ints
from jink.tasks.flip.config import FlipConfig
from jink.vehicles.quadrotor.specs import STATE_SPEC
from jink.worlds.palette import BACKGROUND_COLOR, TRAJECTORY_COLOR, VEHICLE_COLOR

_GRID_COLOR = "#1d2838"
_THRUST_COLOR = "#ffb454"
_LABEL_COLOR = "#9aa9bf"

_SUPERSAMPLING = 2
_FONT_SIZE_PX = 12
_LABEL_MARGIN_PX = 8
_LABEL_GAP_PX = 3
_FRAME_SIZE_PX = (480, 480)
_CAMERA_AZIMUTH_DEG = 12  # from the rotation axis
_CAMERA_ELEVATION_DEG = 10
_MARGIN_ARMS = 4.5
_MIN_HALF_EXTENT_M_PER_SQUARED_TURN = 0.3
_GRID_SPACINGS_M = (0.1, 0.5, 1, 5, 50)
_MAX_VISIBLE_GRID_LINES = 10
_GRID_LINES_PER_SIDE = 20

# The airframe, in the body frame and in units of the arm length.
_HUBS = np.array([[1, -1, 0], [-1, -1, 0], [-1, 1, 0], [1, 1, 0]]) / math.sqrt(2)
_DISC_ANGLES_RAD = np.linspace(0, math.tau, 20)
_ROTOR_DISC = 0.45 * np.column_stack(
    [np.cos(_DISC_ANGLES_RAD), np.sin(_DISC_ANGLES_RAD), 0 * _DISC_ANGLES_RAD]
)
_MAX_THRUST_VECTOR = np.array([0, 0, 1.2])

_STROBE_SIZE_PX = (1_200, 330)
_MULTI_TURN_STROBE_SIZE_PX = (1_200, 600)
_STROBE_X_RANGE = (-0.4, 0.44)  # from the center, as fractions of the width
_BASE_EXPOSURE_COUNT = 11
_EXPOSURES_PER_EXTRA_TURN = 4
_STROBE_COMPLETION_TOLERANCE_RAD = 0.5
_STROBE_TAIL_S = 0.1
_HOVER_STROBE_DURATION_S = 1.5
_ANGLE_TO_TIME_WEIGHT = 3


class _SideView:
    """An orthographic view, nearly along the rotation axis, that contains all of `points_m` [n, 3]."""

    def __init__(self, config: FlipConfig, points_m: Floats, size_px: tuple[int, int]) -> None:
        width_px, height_px = size_px
        self._vehicle = config.vehicle
        self._image = Image.new(
            "RGB", (_SUPERSAMPLING * width_px, _SUPERSAMPLING * height_px), BACKGROUND_COLOR
        )
        self._draw = ImageDraw.Draw(self._image)
        camera_angles_deg = [_CAMERA_AZIMUTH_DEG + 90 * config.axis_index, _CAMERA_ELEVATION_DEG]
        camera = Rotation.from_euler("ZY", camera_angles_deg, degrees=True)
        self._screen_axes = -camera.as_matrix()[:, 1:]  # right and down
        projected_m = points_m @ self._screen_axes
        self._center_m = (projected_m.min(axis=0) + projected_m.max(axis=0)) / 2
        extent_m = np.ptp(projected_m, axis=0).max() + _MARGIN_ARMS * config.vehicle.arm_m
        self._px_per_m = self._image.height / extent_m
        self._draw_height_grid()

    def draw_trajectory(self, positions_m: Floats) -> None:
        """Draw a line through `positions_m` [n, 3]."""
        self._draw.line(self._project_points(positions_m), TRAJECTORY_COLOR, _SUPERSAMPLING)

    def draw_quadrotor(self, state: Floats, x_offset: float = 0) -> None:
        """Draw the airframe and the rotors' thrust, shifted right by `x_offset` times the image width."""
        fields = STATE_SPEC.unpack(state)
        attitude = Rotation.from_quat(fields["attitude_wxyz"], scalar_first=True)

        def draw_polyline(body_points: Floats, color: str, width_px: int) -> None:
            points_m = fields["position_m"] + self._vehicle.arm_m * attitude.apply(body_points)
            points_px = self._project_points(points_m, x_offset)
            self._draw.line(points_px, color, width_px * _SUPERSAMPLING, joint="curve")

        for hub, speed_rad_s in zip(_HUBS, fields["rotor_speeds_rad_s"], strict=True):
            thrust_fraction = (speed_rad_s / self._vehicle.max_speed_rad_s) ** 2
            draw_polyline(
                np.array([hub, hub + thrust_fraction * _MAX_THRUST_VECTOR]), _THRUST_COLOR, width_px=2
            )
            draw_polyline(np.array([np.zeros(3), hub]), VEHICLE_COLOR, width_px=3)
            draw_polyline(hub + _ROTOR_DISC, VEHICLE_COLOR, width_px=1)

    def draw_caption(self, text: str, x_offset: float) -> None:
        """Draw `text` at the bottom, `x_offset` times the image width to the right of the center."""
        y_px = self._image.height - _LABEL_MARGIN_PX * _SUPERSAMPLING
        self._draw_label((0.5 + x_offset) * self._image.width, y_px, text, anchor="ms")

    def get_image(self) -> Image.Image:
        """Return the image at its final size."""
        return self._image.reduce(_SUPERSAMPLING)

    def _project_points(self, points_m: Floats, x_offset: float = 0) -> list[float]:
        """Return the flattened pixel coordinates of `points_m` [n, 3]."""
        center_px = ((0.5 + x_offset) * self._image.width, self._image.height / 2)
        return ((points_m @ self._screen_axes - self._center_m) * self._px_per_m + center_px).ravel().tolist()

    def _draw_height_grid(self) -> None:
        min_spacing_m = self._image.height / _MAX_VISIBLE_GRID_LINES / self._px_per_m
        spacing_m = next((step for step in _GRID_SPACINGS_M if step > min_spacing_m), _GRID_SPACINGS_M[-1])
        for height_m in spacing_m * np.arange(-_GRID_LINES_PER_SIDE, _GRID_LINES_PER_SIDE + 1):
            _, y_px = self._project_points(np.array([0, 0, height_m]))
            self._draw.line([0, y_px, self._image.width, y_px], _GRID_COLOR, _SUPERSAMPLING)
            label_y_px = y_px - _LABEL_GAP_PX * _SUPERSAMPLING
            self._draw_label(_LABEL_MARGIN_PX * _SUPERSAMPLING, label_y_px, f"{height_m:.1f} m", anchor="ls")

    def _draw_label(self, x_px: float, y_px: float, text: str, anchor: str) -> None:
        font_size_px = _FONT_SIZE_PX * _SUPERSAMPLING
        self._draw.text((x_px, y_px), text, _LABEL_COLOR, anchor=anchor, font_size=font_size_px)


def draw_flip(config: FlipConfig, states: Floats, episode_states: Floats | None = None) -> Image.Image:
    """Draw a trajectory, with the quadrotor at its end.

    Args:
        config: The task's settings.
        states: The ground-truth states so far, [steps, state size].
        episode_states: The states that the view must contain, so that all frames of a GIF share one view.
            By default it contains `states` and a region around the hover point.

    Returns:
        The image.
    """
    states = _drop_non_finite_states(states)
    positions_m = STATE_SPEC.get_field(states, "position_m")
    if episode_states is None:
        half_extent_m = _MIN_HALF_EXTENT_M_PER_SQUARED_TURN * max(1, config.turns) ** 2
        visible_points_m = np.vstack([half_extent_m * np.eye(3), -half_extent_m * np.eye(3), positions_m])
    else:
        visible_points_m = STATE_SPEC.get_field(_drop_non_finite_states(episode_states), "position_m")
    view = _SideView(config, visible_points_m, _FRAME_SIZE_PX)
    if len(states):
        view.draw_trajectory(positions_m)
        view.draw_quadrotor(states[-1])
    return view.get_image()


def draw_strobe(config: FlipConfig, states: Floats) -> Image.Image:
    """Draw an episode's `states` as exposures from left to right in time, each at its true height."""
    states = _drop_non_finite_states(states)
    steps = _select_exposure_steps(config, config.state_spec.get_field(states, "remaining_angle_rad"))
    centered_states = states[: steps[-1] + 1].copy()
    positions_m = STATE_SPEC.get_field(centered_states, "position_m")
    positions_m *= (0, 0, 1)
    view = _SideView(config, positions_m, _MULTI_TURN_STROBE_SIZE_PX if config.turns > 1 else _STROBE_SIZE_PX)
    for step, x_offset in zip(steps, np.linspace(*_STROBE_X_RANGE, len(steps)), strict=True):
        view.draw_quadrotor(centered_states[step], x_offset)
        view.draw_caption(f"{step * config.dt_s:.2f} s", x_offset)
    return view.get_image()


def _select_exposure_steps(config: FlipConfig, remaining_rad: Floats) -> Ints:
    """Return steps that are evenly spaced in a sum of time and angle, so that the fast phase is resolved."""
    incomplete_steps = np.flatnonzero(np.abs(remaining_rad) > _STROBE_COMPLETION_TOLERANCE_RAD)
    tail_s = _STROBE_TAIL_S if config.turns else _HOVER_STROBE_DURATION_S
    remaining_rad = remaining_rad[: incomplete_steps.max(initial=0) + round(tail_s / config.dt_s) + 1]
    rotation_rad = np.cumsum(np.abs(np.diff(remaining_rad, prepend=remaining_rad[0])))
    rotation_fraction = rotation_rad / (math.tau * max(1, config.turns))
    progress = np.linspace(0, 1, len(remaining_rad)) + _ANGLE_TO_TIME_WEIGHT * rotation_fraction
    exposure_count = _BASE_EXPOSURE_COUNT + _EXPOSURES_PER_EXTRA_TURN * max(0, config.turns - 1)
    return np.unique(np.abs(progress[:, None] - np.linspace(0, progress[-1], exposure_count)).argmin(axis=0))


def _drop_non_finite_states(states: Floats) -> Floats:
    return states[np.isfinite(states).all(axis=1)]
