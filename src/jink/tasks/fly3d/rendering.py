"""A top view of a flight beside its depth image, for `render` and GIFs."""

import numpy as np
from PIL import Image, ImageDraw

from jink.core.arrays import Floats
from jink.tasks.fly3d.config import Fly3dConfig
from jink.worlds.palette import BACKGROUND_COLOR, TRAJECTORY_COLOR, VEHICLE_COLOR
from jink.worlds.three_d.rendering import TOP_VIEW, convert_to_pixels, draw_view
from jink.worlds.three_d.world import World3d

_MAP_SIZE_PX = (640, 256)
_DEPTH_SIZE_PX = (320, 256)
_DROPOUT_RGB = (120, 30, 50)
_LINE_WIDTH_PX = 2
_MIN_QUADROTOR_RADIUS_PX = 2


def draw_frame(config: Fly3dConfig, world: World3d, states: Floats, observation: Floats) -> Image.Image:
    """Draw a trajectory with the quadrotor at its end, and the depth image, in which near is bright.

    Args:
        config: The task's settings.
        world: The episode's world.
        states: The ground-truth states so far, [steps, state size], or only the latest one.
        observation: The latest observation.

    Returns:
        An image whose size is the same for every world.
    """
    pixels_per_m = float((_MAP_SIZE_PX / np.subtract(world.high_m, world.low_m)[:2]).min())
    top_view = draw_view(world, TOP_VIEW, pixels_per_m).copy()
    positions_m = config.state_spec.get_field(np.atleast_2d(states), "position_m")[:, :2]
    if points_px := convert_to_pixels(positions_m[np.isfinite(positions_m[:, 0])], world, TOP_VIEW, top_view):
        draw = ImageDraw.Draw(top_view)
        draw.line(points_px, TRAJECTORY_COLOR, _LINE_WIDTH_PX)
        draw.circle(
            points_px[-2:], max(_MIN_QUADROTOR_RADIUS_PX, config.radius_m * pixels_per_m), VEHICLE_COLOR
        )

    camera = config.camera
    depths_m = config.observation_spec.get_field(observation, "depth_m").reshape(camera.rows, -1, 1)
    colors = np.where(np.isnan(depths_m), _DROPOUT_RGB, 255 * (1 - depths_m / camera.range_m))
    depth_image = Image.fromarray(colors.astype(np.uint8)).resize(_DEPTH_SIZE_PX, Image.Resampling.NEAREST)
    map_width_px, height_px = _MAP_SIZE_PX
    image = Image.new("RGB", (map_width_px + depth_image.width, height_px), BACKGROUND_COLOR)
    image.paste(top_view, ((map_width_px - top_view.width) // 2, (height_px - top_view.height) // 2))
    image.paste(depth_image, (map_width_px, 0))
    return image
