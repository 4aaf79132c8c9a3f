"""The layouts of the autopilot's state and features, and equations that read fields from them."""

from typing import Any, NamedTuple

import numpy as np

from jink.backends.ops import Real, equation
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.geometry.rotations import Quaternion, Vector3
from jink.sensors.observation_specs import make_onboard_observation_spec
from jink.vehicles.quadrotor import specs as quadrotor

type Columns = Any
"""Values by column index: one vehicle's row in a kernel, or the transpose [size, vehicles] of a batch."""

MAX_SPARSE_BEAM_COUNT = 8
"""With at most this many beams, the model also receives each beam's range and commands the yaw rate."""
LANDMARK_COUNT = 32
HEADING_COUNT = 32

_UNIFORM_GRID = np.linspace(-1, 1, HEADING_COUNT, dtype=np.float32)
HEADINGS_RAD = 0.45 * _UNIFORM_GRID + 1.1 * _UNIFORM_GRID**3
"""The candidate headings relative to the course, from right to left. They are densest around 0."""

ESTIMATE_SPEC = quadrotor.STATE_SPEC.select_fields(
    "position_m", "velocity_m_s", "attitude_wxyz", "body_rates_rad_s"
)
"""The world frame of the estimate has its origin below the start, and +x along the initial heading."""

CONTROLLER_STATE_SPEC = ESTIMATE_SPEC + ArraySpec(
    make_vector_field("course", "", ("cos", "sin")),
    ArrayField("thrust_setpoint_n", "N"),
    make_vector_field("rate_setpoint_rad_s", "rad/s", ("roll", "pitch", "yaw")),
    make_vector_field("rotor_speed_fractions", "", quadrotor.ROTOR_NAMES),
    ArrayField("step_counter"),
)
"""The leading columns of the state: all that the state estimator and the attitude controller use."""

STATE_SPEC = CONTROLLER_STATE_SPEC + ArraySpec(
    make_vector_field("landmark_x_m", "m", LANDMARK_COUNT),
    make_vector_field("landmark_y_m", "m", LANDMARK_COUNT),
)
"""The policy state.

The rotor speeds are estimates, as fractions of the maximum. The step counter is 0 only before the first
observation of an episode. The landmarks are a ring buffer of past returns in the world frame. An empty slot
holds the origin, where no obstacle can be, so every initial value is small and keeps its float32 precision
when an exported policy subtracts it.
"""

STATE = STATE_SPEC.offsets
OBSERVATION = make_onboard_observation_spec(beam_count=1, range_m=1, has_true_state=False).offsets
"""The offsets up to the first beam, which are the same for every beam pattern."""


class Course(NamedTuple):
    """The horizontal unit vector, in the world frame, along the x axis of the course frame."""

    cos: Real
    sin: Real


class EgoFeatures(NamedTuple):
    """The ego motion, scaled to about 1. Longitudinal and lateral refer to the course frame."""

    commanded_speed: Real
    longitudinal_velocity: Real
    speed_error: Real
    """The relative excess of the velocity along world x over the commanded speed."""
    course_angle: Real
    cross_track_error: Real
    height_error: Real
    vertical_velocity: Real
    longitudinal_tilt: Real
    lateral_tilt: Real
    longitudinal_tilt_rate: Real
    lateral_tilt_rate: Real
    yaw_rate: Real
    lateral_velocity: Real


COMMON_FEATURE_SPEC = ArraySpec(
    make_vector_field("heading_proximities", "", HEADING_COUNT),
    make_vector_field("ego", "", EgoFeatures._fields),
)
"""The features that every beam pattern has. A sparse pattern appends its beam proximities."""


@equation
def read_vector(columns: Columns, offset: int) -> Vector3:
    """Return `columns[offset : offset + 3]` as a vector."""
    return Vector3(columns[offset], columns[offset + 1], columns[offset + 2])


@equation
def read_quaternion(columns: Columns, offset: int) -> Quaternion:
    """Return `columns[offset : offset + 4]` as a quaternion."""
    return Quaternion(columns[offset], columns[offset + 1], columns[offset + 2], columns[offset + 3])
