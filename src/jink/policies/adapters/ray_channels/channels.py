"""The ray channels of one car: their constants, and the choice between their two forms."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from jink.core.array_spec import ArraySpec
from jink.core.arrays import Tensor
from jink.policies.adapters.car_features import (
    MAX_MAGNITUDE,
    OdometryParameters,
    read_odometry,
    replace_invalid_values,
)
from jink.policies.adapters.history_features import compute_goal_features
from jink.policies.adapters.ray_channels import array_backend
from jink.policies.adapters.ray_channels.equations import (
    MOTION_CHANNELS,
    PATH_CHANNELS,
    ChannelParameters,
    make_tracker_spec,
)
from jink.policies.adapters.scan_downsampling import ScanDownsampler, is_simulated_batch
from jink.vehicles.car.config import Car

ChannelSet = Literal["range", "path", "motion"]

_CHANNEL_SPECS = {
    "range": PATH_CHANNELS.select_fields("proximity"),
    "path": PATH_CHANNELS,
    "motion": MOTION_CHANNELS,
}
_PATH_WIDTH_RATIO = 1.2  # to the body's width
_MIN_OBSTACLE_RADII = 0.35  # in bounding radii of the car


class RayChannels:
    """Describes each ray's direction as a direction of travel. The network decides what to do about it.

    | channel | value |
    |---|---|
    | `proximity` | the inverse range |
    | `path_proximity` | how near the first return is in a straight path slightly wider than the body |
    | `goal_alignment` | the cosine of the angle to the goal |
    | `fast_approach`, `slow_approach` | how near and how soon a tracked obstacle would pass, at two speeds |
    | `closing_speed`, `crossing_speed` | the estimated velocity of the obstacle that the ray hits |
    """

    def __init__(
        self, channel_set: ChannelSet, car: Car, downsampler: ScanDownsampler, odometry: OdometryParameters
    ) -> None:
        bearings_rad = downsampler.bearings_rad.astype(np.float32)
        self.channel_count = _CHANNEL_SPECS[channel_set].size
        self.mirror_signs = [
            -1 if name == "crossing_speed" else 1 for name in _CHANNEL_SPECS[channel_set].fields
        ]
        self.state_spec = make_tracker_spec(len(bearings_rad)) if channel_set == "motion" else ArraySpec()
        self._odometry = odometry
        self._parameters = ChannelParameters(
            bearings_rad=bearings_rad,
            cos=np.cos(bearings_rad),
            sin=np.sin(bearings_rad),
            ray_spacing_rad=math.radians(downsampler.fov_deg) / max(len(bearings_rad) - 1, 1),
            scan_end_cos=math.cos(bearings_rad[-1]),
            max_range_m=float(np.float32(downsampler.max_range_m)),  # equal to a ray without a return
            path_half_width_m=_PATH_WIDTH_RATIO * float(car.half_extents_m[1]),
            bounding_radius_m=car.bounding_radius_m,
            min_obstacle_radius_m=_MIN_OBSTACLE_RADII * car.bounding_radius_m,
            top_speed_m_s=car.speed_m_s,
            laser_m=car.laser_m,
            dt_s=car.dt_s,
            tracks_obstacles=channel_set == "motion",
        )

    def add_channels(
        self, xp: Any, state: Tensor, fields: Mapping[str, Tensor], ranges_m: Tensor, features: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the result of `array_backend.compute_channels`, for the `fields` of the observations."""
        odometry = read_odometry(self._odometry, fields["speed_m_s"], fields["yaw_rate_rad_s"], 0.0)
        goal_x = goal_y = xp.zeros_like(odometry.speed_m_s)
        goal_m = (goal_x, goal_y)
        if "goal_m" in fields:
            goal_m = replace_invalid_values(fields["goal_m"].T, MAX_MAGNITUDE)
            goal_x, goal_y, _ = compute_goal_features(self._parameters.bounding_radius_m, *goal_m)
        inputs = xp.stack([odometry.speed_m_s, odometry.yaw_rate_rad_s, *goal_m, goal_x, goal_y], axis=1)
        if is_simulated_batch(xp, ranges_m):
            from jink.policies.adapters.ray_channels import compiled_backend

            return compiled_backend.compute_channels(self._parameters, state, ranges_m, features, inputs)
        return array_backend.compute_channels(xp, self._parameters, state, ranges_m, features, inputs)
