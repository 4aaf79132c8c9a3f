"""The critic's privileged observations: the true vehicle, and the statistics on which the reward depends."""

from jink.backends import ops
from jink.backends.jit import inline, kernel
from jink.backends.ops import Real, equation
from jink.backends.simd import SIMD_WIDTH, Float32x16, to_pointer
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats
from jink.tasks.flip.rewards import EpisodeStatistics, FlipGoal, compute_quality_multiplier
from jink.tasks.flip.simulation import FlipSimulation, load_statistics
from jink.vehicles.quadrotor.batch import VEHICLE, QuadrotorBatch, load_coefficients
from jink.vehicles.quadrotor.blocks import load_column, load_rotors, load_vector3
from jink.vehicles.quadrotor.parameters import DynamicsCoefficients, VehicleParameters
from jink.vehicles.quadrotor.rotors import Rotors
from jink.vehicles.quadrotor.specs import ROTOR_NAMES

PRIVILEGED_SPEC = ArraySpec(
    make_vector_field("rotor_speeds", "", ROTOR_NAMES),
    ArrayField("thrust_to_weight_deviation"),
    ArrayField("torque_to_inertia_deviation"),
    ArrayField("aerodynamic_scale"),
    ArrayField("distance_below_max_height"),
    ArrayField("distance_above_min_height"),
    ArrayField("max_lateral_displacement"),
    ArrayField("technique_score"),
    ArrayField("quality_multiplier"),
)
"""Deviations are relative to the nominal vehicle, and distances to the length scales of the reward."""

# These factors bring each value to a magnitude of about 1.
_ROTOR_SPEED_GAIN = 4.0
_THRUST_TO_WEIGHT_GAIN = 5.0
_TORQUE_TO_INERTIA_GAIN = 3.0
_QUALITY_GAIN = 3.0
_VALUE_LIMIT = 4.0


@equation
def limit_privileged_value(value: Real) -> Real:
    """Clip `value`. The NaN of a diverged vehicle becomes the lower limit."""
    return ops.where(value > -_VALUE_LIMIT, ops.minimum(value, _VALUE_LIMIT), -_VALUE_LIMIT)


@equation
def _center_rotor_speed(nominal: VehicleParameters, speed_rad_s: Real) -> Real:
    return _ROTOR_SPEED_GAIN * (speed_rad_s / nominal.max_speed_rad_s - 0.5)


@equation
def compute_privileged_values(
    nominal: VehicleParameters,
    goal: FlipGoal,
    coefficients: DynamicsCoefficients,
    aerodynamic_scale: Real,
    speeds_rad_s: Rotors,
    height_m: Real,
    statistics: EpisodeStatistics,
) -> tuple[Real, ...]:
    """Return the columns of `PRIVILEGED_SPEC`, before `limit_privileged_value`.

    Args:
        nominal: The vehicle before domain randomization.
        goal: The required rotation.
        coefficients: The randomized vehicle.
        aerodynamic_scale: The episode's factor on the aerodynamic forces.
        speeds_rad_s: The rotor speeds.
        height_m: The height above the setpoint.
        statistics: The episode statistics.
    """
    thrust_ratio = coefficients.thrust_coefficient / nominal.thrust_coefficient
    thrust_to_weight_ratio = thrust_ratio * coefficients.inverse_mass * nominal.mass_kg
    axis = int(goal.is_pitch)
    torque_to_inertia_ratio = thrust_ratio * coefficients.inverse_inertia[axis] * nominal.inertia_kg_m2[axis]
    return (
        _center_rotor_speed(nominal, speeds_rad_s.front_right),
        _center_rotor_speed(nominal, speeds_rad_s.back_right),
        _center_rotor_speed(nominal, speeds_rad_s.back_left),
        _center_rotor_speed(nominal, speeds_rad_s.front_left),
        _THRUST_TO_WEIGHT_GAIN * (thrust_to_weight_ratio - 1),
        _TORQUE_TO_INERTIA_GAIN * (torque_to_inertia_ratio - 1),
        aerodynamic_scale,
        (statistics.max_height_m - height_m) / goal.height_scale_m,
        (height_m - statistics.min_height_m) / goal.height_scale_m,
        ops.sqrt(statistics.max_squared_lateral_m2) / goal.lateral_scale_m,
        statistics.technique_score,
        _QUALITY_GAIN * compute_quality_multiplier(goal, statistics),
    )


@inline
def write_column(rows: Floats, column: int, values: Float32x16) -> None:
    """Write one result of `limit_privileged_value` to each of `rows`."""
    lanes = to_pointer(limit_privileged_value(values))
    for lane in range(len(rows)):
        rows[lane, column] = lanes[lane]


@inline
def write_flip_columns(
    quadrotors: QuadrotorBatch, goal: FlipGoal, episodes: Floats, block: int, rows: Floats
) -> None:
    """Write the columns of `PRIVILEGED_SPEC` to `rows`, which belong to the environments of `block`."""
    vehicles = quadrotors.vehicles
    values = compute_privileged_values(
        quadrotors.nominal,
        goal,
        load_coefficients(quadrotors, block),
        load_column(vehicles, block, VEHICLE.aerodynamic_scale),
        load_rotors(vehicles, block, VEHICLE.rotor_speeds_rad_s),
        load_vector3(vehicles, block, VEHICLE.position_m).z,
        load_statistics(episodes, block),
    )
    for column in range(len(values)):
        write_column(rows, column, values[column])


@kernel
def write_privileged_observations(simulation: FlipSimulation, observations: Floats) -> None:
    """Fill `observations`, [environments, PRIVILEGED_SPEC.size], with finite values."""
    for block in range(len(simulation.episodes)):
        rows = observations[block * SIMD_WIDTH : (block + 1) * SIMD_WIDTH]
        write_flip_columns(simulation.quadrotors, simulation.goal, simulation.episodes, block, rows)
