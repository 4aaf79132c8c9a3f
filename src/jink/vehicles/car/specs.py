"""The layouts of a car's pose and actions."""

from dataclasses import replace

from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.vehicles.car.config import Car

POSE_SPEC = ArraySpec(
    make_vector_field("position_m", "m", "xy", "{}_m"),
    make_vector_field("heading", "", ("cos", "sin"), "heading_{}"),
)
"""In the world frame. The heading is a unit vector, so that a step needs no trigonometry."""

MOTION_SPEC = POSE_SPEC + ArraySpec(
    ArrayField("speed_m_s", "m/s"),
    ArrayField("yaw_rate_rad_s", "rad/s"),
    ArrayField("turn"),
)
"""A real car's pose and velocity at its reference axle. `turn` is its steering angle or its yaw rate."""

DYNAMICS_SPEC = ArraySpec(
    ArrayField("slip_angle_rad", "rad"),
    ArrayField("longitudinal_m_s2", "m/s²"),
    ArrayField("lateral_m_s2", "m/s²"),
)
"""The additional state of a single-track car. The accelerations are means over the latest step."""

SIMPLE_ACTION_SPEC = ArraySpec(ArrayField("action", "", 0, 2))
"""The simple car's action is an integer: 0 turns left, 1 goes straight and 2 turns right."""

ACTION_SPEC = ArraySpec(ArrayField("speed_m_s", "m/s").with_column_prefix("asked_"), ArrayField("turn"))
"""A real car's action, without the bounds of a particular car."""


def make_action_spec(car: Car) -> ArraySpec:
    """Return `ACTION_SPEC` with the limits of `car`, and with its turn as a steering angle or a yaw rate."""
    speed = ACTION_SPEC.fields["speed_m_s"].with_bounds(-car.max_reverse_speed_m_s, car.speed_m_s)
    turn = replace(
        ACTION_SPEC.fields["turn"].with_bounds(-car.turn_limit, car.turn_limit),
        unit="rad/s" if car.can_turn_in_place else "rad",
        column_format=f"asked_{car.turn_name}",
    )
    return ArraySpec(speed, turn)
