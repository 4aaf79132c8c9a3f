"""The layouts of the depth autopilot's state and features."""

from typing import NamedTuple

import numpy as np

from jink.backends.ops import Real
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.networks.direction_grid import AZIMUTH_COUNT, DIRECTION_COUNT
from jink.networks.symmetry import MirrorSymmetry
from jink.policies.autopilot.layout import CONTROLLER_STATE_SPEC
from jink.sensors.observation_specs import make_depth_observation_spec

MEMORY_AZIMUTH_COUNT = 32
MEMORY_ELEVATION_COUNT = 8
POINT_COUNT = MEMORY_AZIMUTH_COUNT * MEMORY_ELEVATION_COUNT
MEAN_TIME_CONSTANTS_S = (1.5, 5.0, 15.0)
MODEL_ACTION_NAMES = ("forward", "left", "up", "yaw")

INNER_STATE_SPEC = CONTROLLER_STATE_SPEC + ArraySpec(
    make_vector_field("goal_m", "m", "xyz"),
    make_vector_field("disturbance_m_s2", "m/s²", "xyz"),
    ArrayField("vertical_bias_m_s2", "m/s²"),
    ArrayField("max_speed_m_s", "m/s"),
    make_vector_field("model_action", "", MODEL_ACTION_NAMES),
)
"""The columns that change in every control period.

The world frame has its origin at the start, and the goal is relative to the vehicle. The course is the
heading. The step counter is 1 in a period with a decision. The maximum speed is 0 while the camera is blind.
"""

STATE_SPEC = INNER_STATE_SPEC + ArraySpec(
    make_vector_field("decision_position_m", "m", "xyz"),
    make_vector_field("decision_course", "", ("cos", "sin")),
    make_vector_field("mean_positions_m", "m", 3 * len(MEAN_TIME_CONSTANTS_S)),
    ArrayField("goal_distance_m", "m"),
    ArrayField("detour_m", "m"),
    ArrayField("stall_s", "s"),
    make_vector_field("frontier_m", "m", "xyz"),
    ArrayField("frontier_age_s", "s"),
    make_vector_field("points_m", "m", 3 * POINT_COUNT),
)
"""The policy state. The further columns describe the latest decision.

The mean positions are moving averages. The detour is the goal's distance minus its minimum so far, and the
stall is the time since that minimum. The frontier is the recently observed free point nearest to the goal.
The points are [3, POINT_COUNT], in the heading frame: the nearest return in each cell of a panorama. An empty
cell holds the origin.
"""

STATE = STATE_SPEC.offsets
OBSERVATION = make_depth_observation_spec(1, 1, 1).offsets
"""The offsets up to the first pixel, which are the same for every camera."""


class Channels(NamedTuple):
    """The features of each direction."""

    proximity: Real
    """How near and how central the most obstructing remembered point is, for the vehicle's radius."""
    visible_range: Real
    """The longest range in the current image, or 0 outside the field of view."""
    progress: Real
    """How much nearer to the goal the visible free space leads."""
    proximity_contrast: Real
    """The mean difference from the four neighboring directions."""
    range_contrast: Real


CHANNEL_SPEC = ArraySpec(*(make_vector_field(name, "", DIRECTION_COUNT) for name in Channels._fields))

SUMMARY_SPEC = ArraySpec(
    ArrayField("goal_proximity"),
    ArrayField("velocity_proximity"),
    make_vector_field("obstacle_direction", "", "xyz"),
    ArrayField("intrusion"),
    ArrayField("valid_fraction"),
)
"""The obstacle features of no fixed direction.

The obstacle direction points toward the obstacles within 1 m. The intrusion is 1 at contact and 0 at a
clearance of 1 m. The valid fraction is that of the image's blocks with a measurement.
"""

FEATURE_SPEC = (
    CHANNEL_SPEC
    + SUMMARY_SPEC
    + ArraySpec(
        make_vector_field("goal_direction", "", "xyz"),
        make_vector_field("relative_velocity", "", "xyz"),
        make_vector_field("velocity", "", "xyz"),
        make_vector_field("tilt", "", "xy"),
        make_vector_field("previous_action", "", MODEL_ACTION_NAMES),
        make_vector_field("mean_displacements", "", 3 * len(MEAN_TIME_CONSTANTS_S)),
        make_vector_field("frontier", "", "xyz"),
        ArrayField("frontier_advantage"),
        ArrayField("yaw_rate"),
        ArrayField("speed_limit"),
        ArrayField("inverse_goal_distance"),
        ArrayField("goal_distance"),
        ArrayField("detour"),
        ArrayField("stall"),
        ArrayField("approach_rate"),
    )
)
"""The network's inputs, scaled to about 1. Vectors are in the heading frame."""

FEATURE = FEATURE_SPEC.offsets


def make_feature_mirror() -> MirrorSymmetry:
    """Return the left-right reflection of the features and the model's actions."""
    order = np.arange(FEATURE_SPEC.size)
    order[: CHANNEL_SPEC.size] = order[: CHANNEL_SPEC.size].reshape(-1, AZIMUTH_COUNT)[:, ::-1].ravel()
    signs = np.ones(FEATURE_SPEC.size, np.float32)
    for name in (
        "obstacle_direction",
        "goal_direction",
        "relative_velocity",
        "velocity",
        "tilt",
        "frontier",
        "mean_displacements",
    ):
        FEATURE_SPEC.get_field(signs, name)[1::3] = -1
    action_signs = np.array([1, -1, 1, -1], np.float32)
    FEATURE_SPEC.get_field(signs, "previous_action")[:] = action_signs
    signs[FEATURE.yaw_rate] = -1
    return MirrorSymmetry(order, signs, np.arange(len(MODEL_ACTION_NAMES)), action_signs)
