"""The critic's privileged observations in a whole flight: the flip's, the imperfections and the plan."""

from jink.backends.jit import inline, kernel
from jink.backends.simd import SIMD_WIDTH
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats
from jink.geometry.rotations import Vector3
from jink.tasks.flip import privileged
from jink.tasks.flip.hardware.estimator import ESTIMATOR
from jink.tasks.flip.hardware.setpoint import SETPOINT, compute_oscillation_acceleration
from jink.tasks.flip.hardware.simulation import COMMAND, HardwareSimulation
from jink.tasks.flip.privileged import write_column, write_flip_columns
from jink.tasks.flip.simulation import EPISODE
from jink.vehicles.quadrotor.batch import VEHICLE
from jink.vehicles.quadrotor.blocks import load_column, load_vector3
from jink.vehicles.quadrotor.imperfections import IMPERFECTION
from jink.vehicles.quadrotor.specs import ROTOR_COUNT, ROTOR_NAMES

PRIVILEGED_SPEC = privileged.PRIVILEGED_SPEC + ArraySpec(
    make_vector_field("motor_gain_deviations", "", ROTOR_NAMES),
    make_vector_field("center_of_mass", "", "xy"),
    ArrayField("latency"),
    ArrayField("remaining_angle"),
    ArrayField("flip_recency"),
    ArrayField("flip_imminence"),
    make_vector_field("position_error", "", "xyz"),
    make_vector_field("velocity_error", "", "xyz"),
    make_vector_field("setpoint_acceleration", "", "xyz"),
    ArrayField("ground_proximity"),
)
_PRIVILEGED = PRIVILEGED_SPEC.offsets

# These factors bring each value to a magnitude of about 1.
_MOTOR_GAIN = 25.0
_CENTER_OF_MASS_GAIN = 12.0  # per rotor offset
_LATENCY_GAIN_PER_S = 50.0
_REMAINING_ANGLE_GAIN_PER_RAD = 0.4
_POSITION_GAIN_PER_M = 6.0
_VELOCITY_GAIN_S_M = 1.5
_ACCELERATION_GAIN_S2_M = 0.7
_GROUND_GAIN_PER_M = 5.0
_FLIP_TIME_GAIN_S = 4
_FLIP_TIME_OFFSET_S = 2


@inline
def _write_vector(rows: Floats, first_column: int, gain: float, vector: Vector3) -> None:
    for axis in range(len(vector)):
        write_column(rows, first_column + axis, gain * vector[axis])


@inline
def _write_imperfection_columns(simulation: HardwareSimulation, block: int, rows: Floats) -> None:
    values = simulation.imperfections.values
    for rotor in range(ROTOR_COUNT):
        speed_gain = load_column(values, block, IMPERFECTION.speed_gains + rotor)
        write_column(rows, _PRIVILEGED.motor_gain_deviations + rotor, _MOTOR_GAIN * (speed_gain - 1))
    x_m, y_m, _ = load_vector3(values, block, IMPERFECTION.center_of_mass_m)
    offset_gain_per_m = _CENTER_OF_MASS_GAIN / simulation.quadrotors.nominal.rotor_offset_m
    write_column(rows, _PRIVILEGED.center_of_mass, offset_gain_per_m * x_m)
    write_column(rows, _PRIVILEGED.center_of_mass + 1, offset_gain_per_m * y_m)
    latency_s = (
        load_column(values, block, IMPERFECTION.latency_substeps) * simulation.quadrotors.timing.substep_s
    )
    write_column(rows, _PRIVILEGED.latency, _LATENCY_GAIN_PER_S * latency_s - 1)
    errors = simulation.estimator.errors
    position_error_m = load_vector3(errors, block, ESTIMATOR.position_error_m)
    velocity_error_m_s = load_vector3(errors, block, ESTIMATOR.velocity_error_m_s)
    _write_vector(rows, _PRIVILEGED.position_error, _POSITION_GAIN_PER_M, position_error_m)
    _write_vector(rows, _PRIVILEGED.velocity_error, _VELOCITY_GAIN_S_M, velocity_error_m_s)


@inline
def _write_plan_columns(simulation: HardwareSimulation, block: int, rows: Floats) -> None:
    dt_s = simulation.goal.dt_s
    remaining_rad = load_column(simulation.episodes, block, EPISODE.remaining_angle_rad)
    since_flip_s = dt_s * load_column(simulation.commands, block, COMMAND.steps_since_flip)
    to_flip_s = dt_s * load_column(simulation.commands, block, COMMAND.steps_to_flip)
    write_column(rows, _PRIVILEGED.remaining_angle, _REMAINING_ANGLE_GAIN_PER_RAD * remaining_rad)
    write_column(rows, _PRIVILEGED.flip_recency, _FLIP_TIME_GAIN_S / (_FLIP_TIME_OFFSET_S + since_flip_s))
    write_column(rows, _PRIVILEGED.flip_imminence, _FLIP_TIME_GAIN_S / (_FLIP_TIME_OFFSET_S + to_flip_s))

    setpoints = simulation.setpoints
    oscillation_m = load_vector3(setpoints, block, SETPOINT.oscillation_m)
    acceleration_m_s2 = compute_oscillation_acceleration(setpoints, block, oscillation_m)
    _write_vector(rows, _PRIVILEGED.setpoint_acceleration, _ACCELERATION_GAIN_S2_M, acceleration_m_s2)
    z_m = load_vector3(simulation.quadrotors.vehicles, block, VEHICLE.position_m).z
    height_m = z_m - load_column(setpoints, block, SETPOINT.ground_z_m)
    write_column(rows, _PRIVILEGED.ground_proximity, 2 / (1 + _GROUND_GAIN_PER_M * height_m))


@kernel
def write_privileged_observations(simulation: HardwareSimulation, observations: Floats) -> None:
    """Fill `observations`, [environments, PRIVILEGED_SPEC.size], with finite values."""
    for block in range(len(simulation.episodes)):
        rows = observations[block * SIMD_WIDTH : (block + 1) * SIMD_WIDTH]
        write_flip_columns(simulation.quadrotors, simulation.goal, simulation.episodes, block, rows)
        _write_imperfection_columns(simulation, block, rows)
        _write_plan_columns(simulation, block, rows)
