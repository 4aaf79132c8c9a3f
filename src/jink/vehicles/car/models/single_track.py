"""The single-track model of CommonRoad (Althoff et al., 2017), with longitudinal load transfer.

The reference point is the center of mass, and the speed is that point's total speed. Forces and loads are per
unit of mass, so they are accelerations. The actuators and the defaults are those of f1tenth_gym.
"""

import math
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation
from jink.core.config import Fraction, NonNegative, Positive
from jink.vehicles.car.models.ackermann import SteeredConfig

GRAVITY_M_S2 = 9.81
MAX_PHYSICS_STEP_S = 0.01
MAX_YAW_RATE_RAD_S = 30.0
"""With the limit on the slip angle, it keeps a spinning car finite. The equations hold far below both."""

_MAX_SLIP_ANGLE_RAD = math.pi / 2
_KINEMATIC_SPEED_M_S = 0.5
_MAX_STEP_DECAY = 1.8  # Euler's method diverges where the step times a decay rate exceeds 2
_TRANSIENT_SPEED_FRACTION = 0.75  # of the stable speed: an accelerating car passes this band in a few steps
_MAX_STABLE_SPEED_M_S = 5.0
_STANDSTILL_GAIN_FRACTION = 0.2
_STEERING_DEADBAND_RAD = 1e-4
_EPSILON = 1e-12

_Variation = Annotated[float, Field(ge=0, le=0.45)]  # a gain stays positive at a randomization scale of 2
_Gain = Annotated[Positive, Field(le=1 / MAX_PHYSICS_STEP_S)]
_Stiffness = Annotated[float, Field(ge=0.1, le=100)]


class SingleTrackModel(NamedTuple):
    """The parameters of the chassis, the tires and the speed controller."""

    front_axle_m: Real
    rear_axle_m: Real
    mass_height_m: Real
    mass_per_inertia: Real
    """In 1/m²."""
    friction: Real
    front_stiffness: Real
    rear_stiffness: Real
    is_saturating: Condition
    drive_priority: Real
    switch_speed_m_s: Real
    drive_gain_per_s: Real
    brake_gain_per_s: Real


class Motion(NamedTuple):
    """The velocity state of the center of mass."""

    speed_m_s: Real
    slip_angle_rad: Real
    """From the heading to the velocity."""
    yaw_rate_rad_s: Real


class MotionStep(NamedTuple):
    """The result of one Euler step."""

    motion: Motion
    lateral_m_s2: Real
    """The tires' lateral force over the mass."""


@equation
def compute_drive_acceleration(
    model: SingleTrackModel, speed_m_s: Real, target_m_s: Real, limit_m_s2: Real
) -> Real:
    """Return the output of a proportional speed controller, limited by `limit_m_s2` and by motor power."""
    error_m_s = target_m_s - speed_m_s
    gain_per_s = ops.where(error_m_s * speed_m_s < 0, model.brake_gain_per_s, model.drive_gain_per_s)
    gain_per_s = ops.where(speed_m_s == 0, _STANDSTILL_GAIN_FRACTION * gain_per_s, gain_per_s)
    power_limit_m_s2 = limit_m_s2 * model.switch_speed_m_s / ops.maximum(speed_m_s, model.switch_speed_m_s)
    return ops.clip(gain_per_s * error_m_s, -limit_m_s2, power_limit_m_s2)


@equation
def step_bang_bang_servo(steering_rad: Real, target_rad: Real, step_rad: Real) -> Real:
    """Move exactly `step_rad` towards the target, so that the steering angle oscillates about it."""
    error_rad = target_rad - steering_rad
    change_rad = ops.where(error_rad > 0, step_rad, -step_rad)
    return steering_rad + ops.where(abs(error_rad) > _STEERING_DEADBAND_RAD, change_rad, 0.0)


@equation
def compute_stable_speed(model: SingleTrackModel, dt_s: Real) -> Real:
    """Return the speed in m/s below which the lateral dynamics are too stiff for Euler steps of `dt_s`."""
    wheelbase_m = model.front_axle_m + model.rear_axle_m
    front_m_s2 = model.friction * model.front_stiffness * GRAVITY_M_S2 * model.rear_axle_m / wheelbase_m
    rear_m_s2 = model.friction * model.rear_stiffness * GRAVITY_M_S2 * model.front_axle_m / wheelbase_m
    yaw_m_s2 = model.mass_per_inertia * (
        model.front_axle_m**2 * front_m_s2 + model.rear_axle_m**2 * rear_m_s2
    )
    return ops.maximum(yaw_m_s2, front_m_s2 + rear_m_s2) * dt_s / _MAX_STEP_DECAY


@equation
def has_tire_slip(speed_m_s: Real, target_m_s: Real, stable_speed_m_s: Real) -> Condition:
    """Return whether the dynamic equations apply: from 0.5 m/s, unless they would stay unstable."""
    min_speed_m_s = ops.maximum(_KINEMATIC_SPEED_M_S, _TRANSIENT_SPEED_FRACTION * stable_speed_m_s)
    return (speed_m_s >= min_speed_m_s) & (ops.maximum(speed_m_s, target_m_s) >= stable_speed_m_s)


@equation
def limit_traction(model: SingleTrackModel, acceleration_m_s2: Real) -> Real:
    """Limit a longitudinal acceleration to the friction of saturating tires."""
    limit_m_s2 = model.friction * GRAVITY_M_S2
    return ops.where(
        model.is_saturating, ops.clip(acceleration_m_s2, -limit_m_s2, limit_m_s2), acceleration_m_s2
    )


@equation
def compute_tire_forces(model: SingleTrackModel, longitudinal: Real, lateral: Real) -> tuple[Real, Real]:
    """Limit the demanded forces of an axle, per unit of its load, to the friction circle.

    Args:
        model: The parameters. Linear tires have no limit.
        longitudinal: The demanded drive or brake force, which is within the circle.
        lateral: The force of a linear tire.

    Returns:
        The longitudinal and the lateral force. A `drive_priority` of 0 scales both by one factor, and one of
        1 keeps the longitudinal force.
    """
    magnitude = ops.sqrt(longitudinal * longitudinal + lateral * lateral)
    scale = model.friction / ops.maximum(magnitude, model.friction)
    limited_longitudinal = longitudinal * (scale + model.drive_priority * (1 - scale))
    max_lateral = ops.sqrt(ops.maximum(model.friction**2 - limited_longitudinal**2, 0.0))
    return (
        ops.where(model.is_saturating, limited_longitudinal, longitudinal),
        ops.where(model.is_saturating, ops.clip(lateral, -max_lateral, max_lateral), lateral),
    )


@equation
def step_dynamic_motion(
    model: SingleTrackModel, motion: Motion, steering_rad: Real, acceleration_m_s2: Real, dt_s: Real
) -> MotionStep:
    """Take one Euler step of the equations with tire slip.

    Args:
        model: The parameters.
        motion: The state before the step, with a positive speed.
        steering_rad: The steering angle before the step.
        acceleration_m_s2: The result of `limit_traction`. The axles share it in proportion to their loads.
        dt_s: The duration of the step.

    Returns:
        The state after the step, and the lateral acceleration during it.
    """
    speed_m_s, slip_angle_rad, yaw_rate_rad_s = motion
    front_moment = GRAVITY_M_S2 * model.rear_axle_m - acceleration_m_s2 * model.mass_height_m
    front_load_m_s2 = ops.clip(front_moment / (model.front_axle_m + model.rear_axle_m), 0.0, GRAVITY_M_S2)
    rear_load_m_s2 = GRAVITY_M_S2 - front_load_m_s2

    inverse_speed_s_m = 1 / ops.maximum(speed_m_s, _EPSILON)
    curvature_per_m = yaw_rate_rad_s * inverse_speed_s_m
    front_slip_rad = steering_rad - slip_angle_rad - model.front_axle_m * curvature_per_m
    rear_slip_rad = model.rear_axle_m * curvature_per_m - slip_angle_rad
    drive = acceleration_m_s2 * (1 / GRAVITY_M_S2)
    front_drive, front_lateral = compute_tire_forces(
        model, drive, model.friction * model.front_stiffness * front_slip_rad
    )
    rear_drive, rear_lateral = compute_tire_forces(
        model, drive, model.friction * model.rear_stiffness * rear_slip_rad
    )

    front_m_s2 = front_lateral * front_load_m_s2
    rear_m_s2 = rear_lateral * rear_load_m_s2
    lateral_m_s2 = front_m_s2 + rear_m_s2
    yaw_acceleration_rad_s2 = model.mass_per_inertia * (
        model.front_axle_m * front_m_s2 - model.rear_axle_m * rear_m_s2
    )
    slip_rate_rad_s = lateral_m_s2 * inverse_speed_s_m - yaw_rate_rad_s
    next_motion = Motion(
        speed_m_s + dt_s * (front_drive * front_load_m_s2 + rear_drive * rear_load_m_s2),
        ops.clip(slip_angle_rad + dt_s * slip_rate_rad_s, -_MAX_SLIP_ANGLE_RAD, _MAX_SLIP_ANGLE_RAD),
        ops.clip(yaw_rate_rad_s + dt_s * yaw_acceleration_rad_s2, -MAX_YAW_RATE_RAD_S, MAX_YAW_RATE_RAD_S),
    )
    return MotionStep(next_motion, lateral_m_s2)


@equation
def compute_kinematic_motion(model: SingleTrackModel, speed_m_s: Real, steering_rad: Real) -> Motion:
    """Return the motion without tire slip, which applies at low speed and in reverse."""
    return Motion(
        speed_m_s, 0.0, speed_m_s * ops.tan(steering_rad) / (model.front_axle_m + model.rear_axle_m)
    )


class SingleTrackConfig(SteeredConfig):
    """The settings of a steered car whose tires slip. `latency_s` and `lag_s` apply to its steering."""

    mass_kg: Annotated[float, Field(ge=0.01, le=10_000)]
    """Mass of a single-track car."""
    inertia_kg_m2: Annotated[float, Field(ge=1e-6, le=100_000)]
    """Moment of inertia about the vertical axis."""
    front_axle_m: Positive | None = None
    """Distance from the center of mass to the front axle; by default half the wheelbase."""
    mass_height_m: Annotated[NonNegative, Field(le=5)] = 0.074
    """Height of the center of mass, which causes longitudinal load transfer."""
    friction: Annotated[float, Field(ge=0.05, le=3)] = 1.0489
    """Friction coefficient μ. As in CommonRoad, it also multiplies the cornering stiffness."""
    front_stiffness: _Stiffness = 4.718
    """Cornering stiffness of the front axle, per radian and per unit of load."""
    rear_stiffness: _Stiffness = 5.4562
    """Cornering stiffness of the rear axle, per radian and per unit of load."""
    tires: Literal["linear", "saturating", "mixed"] = "saturating"
    """Tire model: linear, saturating (limited to the friction circle), or mixed (drawn for each episode)."""
    drive_priority: Fraction = 0.0
    """Combined slip: 0 scales both forces of a saturated tire, and 1 reduces only the lateral force."""
    servo: Literal["proportional", "bang-bang", "mixed"] = "proportional"
    """Steering servo: proportional, bang-bang (always at full rate), or mixed (drawn for each episode)."""
    steering_stop_rad: Annotated[float, Field(ge=0.01, le=1.5)] | None = None
    """Steering angle at which commands are clipped, if it is below steering_rad."""
    speed_latency_s: Annotated[NonNegative, Field(le=1)] = 0.0
    """Latency from a speed command to its effect."""
    drive_gain_per_s: _Gain = 4.755
    """Acceleration per unit of speed error when speeding up."""
    brake_gain_per_s: _Gain = 19.02
    """Deceleration per unit of speed error when slowing down."""
    switch_speed_m_s: Positive = 7.319
    """Speed above which motor power limits the acceleration."""
    saturating_share: Fraction = 0.5
    """Probability of saturating tires with tires=mixed. Their drive_priority is then 0 or 1, at random."""
    bang_bang_share: Fraction = 0.5
    """Probability of the bang-bang servo with servo=mixed."""
    friction_variation: _Variation = 0.22
    """Relative half-width of the friction coefficient at scatter=1."""
    stiffness_variation: _Variation = 0.15
    """Relative half-width of the cornering stiffness at scatter=1."""
    mass_variation: _Variation = 0.15
    """Relative half-width of the mass at scatter=1. The inertia and the motor's force stay constant."""
    steering_variation: _Variation = 0.4
    """Largest relative reduction of the steering limit at scatter=1."""
    latency_variation_s: Annotated[NonNegative, Field(le=0.5)] = 0.03
    """Largest additional latency of both actuators at scatter=1."""

    @model_validator(mode="after")
    def _validate_chassis(self) -> Self:
        if self.front_axle_m and self.front_axle_m >= self.wheelbase_m:
            raise ValueError(
                f"front_axle_m={self.front_axle_m:g} must be less than wheelbase_m={self.wheelbase_m:g}"
            )
        stable_speed_m_s = compute_stable_speed(self.create_model(), MAX_PHYSICS_STEP_S)
        if stable_speed_m_s > _MAX_STABLE_SPEED_M_S:
            raise ValueError(
                f"with inertia_kg_m2={self.inertia_kg_m2:g} and mass_kg={self.mass_kg:g} the tires are too "
                f"stiff to simulate below {stable_speed_m_s:.3g} m/s, and the limit is "
                f"{_MAX_STABLE_SPEED_M_S:g} m/s: check the inertia, front_stiffness and rear_stiffness"
            )
        return self

    def find_unused_settings(self) -> dict[str, str]:
        unused = {}
        if self.tires != "mixed":
            unused["saturating_share"] = f"with tires={self.tires}"
        if self.tires != "saturating":
            unused["drive_priority"] = f"with tires={self.tires}"
        if self.servo != "mixed":
            unused["bang_bang_share"] = f"with servo={self.servo}"
        if self.servo == "bang-bang":
            unused["lag_s"] = "with servo=bang-bang"
        return unused

    @property
    def grip_m_s2(self) -> float:
        return self.friction * GRAVITY_M_S2

    @property
    def default_center_offset_m(self) -> float:
        return 0.0

    def create_model(self) -> SingleTrackModel:
        front_axle_m = self.front_axle_m or self.wheelbase_m / 2
        return SingleTrackModel(
            front_axle_m=front_axle_m,
            rear_axle_m=self.wheelbase_m - front_axle_m,
            mass_height_m=self.mass_height_m,
            mass_per_inertia=self.mass_kg / self.inertia_kg_m2,
            friction=self.friction,
            front_stiffness=self.front_stiffness,
            rear_stiffness=self.rear_stiffness,
            is_saturating=self.tires == "saturating",
            drive_priority=self.drive_priority,
            switch_speed_m_s=self.switch_speed_m_s,
            drive_gain_per_s=self.drive_gain_per_s,
            brake_gain_per_s=self.brake_gain_per_s,
        )
