"""The equations and the layouts of the ray channels, which the array form and the compiled form share."""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats
from jink.policies.adapters.ego_motion import MotionSample
from jink.policies.adapters.ray_channels.tracking import Track

PATH_CHANNELS = ArraySpec(*map(ArrayField, ("proximity", "path_proximity", "goal_alignment")))
MOTION_CHANNELS = PATH_CHANNELS + ArraySpec(
    *map(ArrayField, ("fast_approach", "slow_approach", "closing_speed", "crossing_speed"))
)
"""The features of one ray. Each is dimensionless."""

SLOW_SPEED_FRACTION = 0.35  # of the top speed, for slow_approach
GOAL_ALIGNMENT_SCALE = 0.5
_HORIZON_S = 2.5
_MAX_MISS_DISTANCE_M = 0.5
_MAX_OVERLAP = 1.5
_SPEED_EPSILON_M2_S2 = 1e-3
_SPEED_SCALE_M_S = 1.0


class ChannelParameters(NamedTuple):
    bearings_rad: Floats
    cos: Floats
    sin: Floats
    """[rays]: the directions of the rays."""
    ray_spacing_rad: float
    scan_end_cos: float
    max_range_m: float
    path_half_width_m: float
    bounding_radius_m: float
    min_obstacle_radius_m: float
    """The velocity of a smaller circle is too noisy for the approach channels."""
    top_speed_m_s: float
    laser_m: tuple[float, float]
    dt_s: float
    tracks_obstacles: bool


def make_tracker_spec(ray_count: int) -> ArraySpec:
    """Return the tracker's layout. A segment's track is at its first ray, a coasting one last."""
    return ArraySpec(
        make_vector_field("previous_sample", "", MotionSample._fields),
        *(make_vector_field(f"track_{name}", "", ray_count + 1) for name in Track._fields),
    )


@equation
def compute_path_distance(parameters: ChannelParameters, x_m: Real, y_m: Real, cos: Real, sin: Real) -> Real:
    """Return how far along a direction the point (`x_m`, `y_m`) is, if it is in the body's straight path."""
    along_m = cos * x_m + sin * y_m
    ahead_m = ops.where(along_m > 0, along_m, parameters.max_range_m)  # on AVX2, faster than joining masks
    return ops.where(
        abs(cos * y_m - sin * x_m) < parameters.path_half_width_m, ahead_m, parameters.max_range_m
    )


@equation
def compute_path_proximity(distance_m: Real, max_range_m: float) -> Real:
    """Return a value that falls steeply from 1 at a `distance_m` of 0, to 0 at `max_range_m`."""
    fraction = 1 - distance_m / max_range_m
    square = fraction * fraction
    return square * square


@equation
def compute_approach(track: Track, bounding_radius_m: float, vx_m_s: Real, vy_m_s: Real) -> Real:
    """Describe the closest approach to `track` at the constant velocity (`vx_m_s`, `vy_m_s`).

    Returns:
        A value that grows as the approach gets closer and sooner, and is 0 beyond the horizon.
    """
    relative_x_m_s = vx_m_s - track.velocity_x_m_s
    relative_y_m_s = vy_m_s - track.velocity_y_m_s
    speed_squared = relative_x_m_s * relative_x_m_s + relative_y_m_s * relative_y_m_s + _SPEED_EPSILON_M2_S2
    time_s = (relative_x_m_s * track.x_m + relative_y_m_s * track.y_m) / speed_squared
    miss_x_m = track.x_m - relative_x_m_s * time_s
    miss_y_m = track.y_m - relative_y_m_s * time_s
    contact_distance_m = track.radius_m + bounding_radius_m
    miss_distance_m = ops.sqrt(miss_x_m * miss_x_m + miss_y_m * miss_y_m) - contact_distance_m
    overlap = ops.clip(1 - miss_distance_m * (1 / _MAX_MISS_DISTANCE_M), 0.0, _MAX_OVERLAP)
    return ops.where(time_s > 0, overlap * ops.maximum(1 - time_s * (1 / _HORIZON_S), 0.0), 0.0)


@equation
def project_velocity(track: Track, cos: Real, sin: Real, range_fraction: Real) -> tuple[Real, Real]:
    """Return an obstacle's speeds toward the laser and to the left of a ray, which fade with the range."""
    weight = (1 - range_fraction) / _SPEED_SCALE_M_S
    closing_m_s = -(track.velocity_x_m_s * cos + track.velocity_y_m_s * sin)
    crossing_m_s = track.velocity_y_m_s * cos - track.velocity_x_m_s * sin
    return weight * closing_m_s, weight * crossing_m_s
