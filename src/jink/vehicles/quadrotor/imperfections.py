"""The imperfections of a real quadrotor: its deviations from the nominal model, its motors and its latency.

Each one is sampled uniformly from an interval at the start of an episode.
"""

import math
from typing import NamedTuple

from jink.backends import ops
from jink.backends.jit import inline
from jink.backends.ops import Real, equation
from jink.backends.random import sample_integer, sample_interval
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import Vector3
from jink.vehicles.quadrotor.blocks import allocate_blocks, load_column, load_rotors, set_value
from jink.vehicles.quadrotor.parameters import VehicleParameters
from jink.vehicles.quadrotor.rotors import Rotors
from jink.vehicles.quadrotor.specs import ROTOR_COUNT, ROTOR_NAMES

IMPERFECTION_SPEC = ArraySpec(
    make_vector_field("speed_gains", "", ROTOR_NAMES),
    ArrayField("thrust_curve_error"),
    ArrayField("dead_zone"),
    ArrayField("idle_speed"),
    make_vector_field("center_of_mass_m", "m", "xyz"),
    ArrayField("latency_substeps"),
)
"""The values of a vehicle's current episode. Speeds are fractions of the maximum speed."""
IMPERFECTION = IMPERFECTION_SPEC.offsets


type Interval = tuple[float, float]
"""A minimum and a maximum."""


class ImperfectionIntervals(NamedTuple):
    """The interval of each imperfection. The flip task's settings of the same names document them."""

    mass_scale: Interval
    inertia_scale: Interval
    lag_scale: Interval
    thrust_scale: Interval
    motor_gain: Interval
    thrust_curve_error: Interval
    dead_zone: Interval
    idle_speed: Interval
    center_of_mass_m: Interval


class Imperfections(NamedTuple):
    """The imperfections of a batch of quadrotors."""

    intervals: ImperfectionIntervals
    min_latency_substeps: int
    """The maximum is `Timing.latency_substeps`."""
    values: Floats
    """Blocks of `IMPERFECTION_SPEC`."""


def create_imperfections(
    intervals: ImperfectionIntervals, min_latency_substeps: int, vehicle_count: int
) -> Imperfections:
    """Allocate the imperfections of `vehicle_count` quadrotors."""
    values = allocate_blocks(vehicle_count, IMPERFECTION_SPEC.size)
    return Imperfections(intervals, min_latency_substeps, values)


@inline
def sample_imperfections(
    imperfections: Imperfections,
    nominal: VehicleParameters,
    max_latency_substeps: int,
    rng_states: Ints,
    index: int,
) -> VehicleParameters:
    """Sample and store the imperfections of vehicle `index`, and return its scaled physical parameters."""
    intervals, min_latency_substeps, values = imperfections
    for rotor in range(ROTOR_COUNT):
        thrust_gain = sample_interval(rng_states, index, intervals.motor_gain)
        set_value(values, index, IMPERFECTION.speed_gains + rotor, math.sqrt(thrust_gain))
    for column, interval in (
        (IMPERFECTION.thrust_curve_error, intervals.thrust_curve_error),
        (IMPERFECTION.dead_zone, intervals.dead_zone),
        (IMPERFECTION.idle_speed, intervals.idle_speed),
        (IMPERFECTION.center_of_mass_m, intervals.center_of_mass_m),
        (IMPERFECTION.center_of_mass_m + 1, intervals.center_of_mass_m),
    ):
        set_value(values, index, column, sample_interval(rng_states, index, interval))
    extra_substeps = sample_integer(rng_states, index, max_latency_substeps - min_latency_substeps + 1)
    set_value(values, index, IMPERFECTION.latency_substeps, min_latency_substeps + extra_substeps)
    return VehicleParameters(
        mass_kg=nominal.mass_kg * sample_interval(rng_states, index, intervals.mass_scale),
        inertia_kg_m2=Vector3(
            nominal.inertia_kg_m2.x * sample_interval(rng_states, index, intervals.inertia_scale),
            nominal.inertia_kg_m2.y * sample_interval(rng_states, index, intervals.inertia_scale),
            nominal.inertia_kg_m2.z * sample_interval(rng_states, index, intervals.inertia_scale),
        ),
        thrust_coefficient=nominal.thrust_coefficient
        * sample_interval(rng_states, index, intervals.thrust_scale),
        time_constant_s=nominal.time_constant_s * sample_interval(rng_states, index, intervals.lag_scale),
        max_speed_rad_s=nominal.max_speed_rad_s,
        rotor_offset_m=nominal.rotor_offset_m,
        yaw_torque_m=nominal.yaw_torque_m,
        aerodynamics=nominal.aerodynamics,
    )


@equation
def compute_motor_response(command: Real, dead_zone: Real, idle_speed: Real, curve_error: Real) -> Real:
    """Return the steady speed of a motor for `command`. Speeds are fractions of the maximum speed."""
    speed = ops.where(command < dead_zone, idle_speed, command)
    return speed * (1 + curve_error * (1 - speed))


@inline
def apply_motor_imperfections(
    values: Floats, block: int, commands_rad_s: Rotors, max_speed_rad_s: float
) -> Rotors:
    """Return the speeds in rad/s that the motors of a block approach under `commands_rad_s`."""
    dead_zone = load_column(values, block, IMPERFECTION.dead_zone)
    idle_speed = load_column(values, block, IMPERFECTION.idle_speed)
    curve_error = load_column(values, block, IMPERFECTION.thrust_curve_error)
    gains = load_rotors(values, block, IMPERFECTION.speed_gains)

    def compute_speed(rotor: int) -> Real:
        command = commands_rad_s[rotor] * (1 / max_speed_rad_s)
        response = compute_motor_response(command, dead_zone, idle_speed, curve_error)
        return max_speed_rad_s * gains[rotor] * response

    return Rotors(compute_speed(0), compute_speed(1), compute_speed(2), compute_speed(3))
