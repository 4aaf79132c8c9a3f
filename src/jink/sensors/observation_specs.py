"""The layout of the observations of each robot, which its tasks write and its policies read."""

import math

from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.vehicles.quadrotor.specs import STATE_SPEC

_MEASURED = "read_"  # distinguishes a measured column from the ground-truth column in a table
_MAX_GOAL_DISTANCE_M = 30_000.0
MAX_ONBOARD_VALUE = 1_000.0
MAX_GOAL_OFFSET_M = 10_000.0


def make_scan_spec(beam_count: int, range_m: float) -> ArraySpec:
    """Return the layout of a scan. Beams run from right to left, and read `range_m` if they hit nothing."""
    return ArraySpec(make_vector_field("ranges_m", "m", beam_count, "range_{}_m").with_bounds(0, range_m))


def make_car_observation_spec(
    beam_count: int,
    range_m: float,
    *,
    has_goal: bool,
    max_speed_m_s: float = math.inf,
    max_yaw_rate_rad_s: float = math.inf,
) -> ArraySpec:
    """Return the layout of a real car's scan, body-frame goal (if `has_goal`) and odometry."""
    goal = make_vector_field("goal_m", "m", ("ahead", "left"), "goal_{}_m")
    goal_fields = [goal.with_bounds(-_MAX_GOAL_DISTANCE_M, _MAX_GOAL_DISTANCE_M)] if has_goal else []
    return make_scan_spec(beam_count, range_m) + ArraySpec(
        *goal_fields,
        ArrayField("speed_m_s", "m/s", -max_speed_m_s, max_speed_m_s).with_column_prefix(_MEASURED),
        ArrayField("yaw_rate_rad_s", "rad/s", -max_yaw_rate_rad_s, max_yaw_rate_rad_s).with_column_prefix(
            _MEASURED
        ),
    )


RACING_LINE_POINT_COUNT = 16
RACING_LINE_SPEC = ArraySpec(
    ArrayField("line_speed_m_s", "m/s", 0, MAX_ONBOARD_VALUE),
    *(
        make_vector_field(f"line_{axis}_m", "m", RACING_LINE_POINT_COUNT, f"line_{{}}_{axis}_m").with_bounds(
            -_MAX_GOAL_DISTANCE_M, _MAX_GOAL_DISTANCE_M
        )
        for axis in ("ahead", "left")
    ),
)
"""Privileged: the racing line's speed at its nearest point, and its next points in the body frame."""


def _make_measured_field(field: ArrayField, limit: float) -> ArrayField:
    return field.with_bounds(-limit, limit).with_column_prefix(_MEASURED)


REMAINING_ANGLE_FIELD = ArrayField("remaining_angle_rad", "rad", column_format="to_go_rad")

STATE_FEEDBACK_SPEC = ArraySpec(
    _make_measured_field(STATE_SPEC.fields["position_m"], 100),
    _make_measured_field(STATE_SPEC.fields["velocity_m_s"], 100),
    _make_measured_field(STATE_SPEC.fields["attitude_wxyz"], 1),
    _make_measured_field(STATE_SPEC.fields["body_rates_rad_s"], 200),
    _make_measured_field(REMAINING_ANGLE_FIELD, 100),
)
"""A quadrotor's state feedback, without rotor speeds, followed by the remaining flip angle."""


def _make_onboard_spec(*fields: ArrayField) -> ArraySpec:
    return ArraySpec(*(field.with_bounds(-MAX_ONBOARD_VALUE, MAX_ONBOARD_VALUE) for field in fields))


MOTION_SENSOR_SPEC = _make_onboard_spec(
    make_vector_field("gyro_rad_s", "rad/s", "xyz", "gyro_{}_rad_s"),
    make_vector_field("accelerometer_m_s2", "m/s²", "xyz", "accelerometer_{}_m_s2"),
    make_vector_field("flow_m_s", "m/s", "xy", "flow_{}_m_s"),
    ArrayField("ground_range_m", "m", column_format="down_m"),
)
"""A quadrotor's IMU, optical flow and downward range sensor, in the body frame."""


def make_onboard_observation_spec(beam_count: int, range_m: float, *, has_true_state: bool) -> ArraySpec:
    """Return the layout of a quadrotor's onboard sensor measurements and commanded speed.

    Args:
        beam_count: The number of range beams.
        range_m: The maximum range of a beam.
        has_true_state: Whether the true position, velocity and attitude follow the beams.
    """
    speed = ArrayField("commanded_speed_m_s", "m/s", column_format="asked_m_s").with_column_prefix(_MEASURED)
    spec = MOTION_SENSOR_SPEC + _make_onboard_spec(speed) + make_scan_spec(beam_count, range_m)
    if not has_true_state:
        return spec
    true_state = STATE_SPEC.select_fields("position_m", "velocity_m_s", "attitude_wxyz")
    return spec + ArraySpec(
        *(_make_measured_field(field, MAX_ONBOARD_VALUE) for field in true_state.fields.values())
    )


def make_depth_observation_spec(rows: int, columns: int, range_m: float) -> ArraySpec:
    """Return the layout of a quadrotor's motion sensors, body-frame goal, speed limit and depth image.

    The pixels run row by row from the top left, and read `range_m` if they hit nothing.
    """
    return MOTION_SENSOR_SPEC.select_fields("gyro_rad_s", "accelerometer_m_s2", "flow_m_s") + ArraySpec(
        _make_measured_field(make_vector_field("goal_m", "m", "xyz", "goal_{}_m"), MAX_GOAL_OFFSET_M),
        _make_measured_field(ArrayField("speed_limit_m_s", "m/s"), MAX_ONBOARD_VALUE),
        make_vector_field("depth_m", "m", rows * columns, "depth_{}_m").with_bounds(0, range_m),
    )
