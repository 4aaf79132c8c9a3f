"""The privileged observations of the race task, which only the critic reads."""

from jink.backends.jit import inline
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats
from jink.geometry.rotations import rotate_2d
from jink.vehicles.car.batch import get_heading
from jink.vehicles.car.single_track_batch import SINGLE_TRACK, SingleTrackBatch
from jink.worlds.closed_paths import ClosedPaths, advance_row

_PREVIEW_POINT_OFFSETS = (0, 8, 16, 28, 44)  # centerline points ahead of the nearest one
_SLIP_ANGLE_SCALE_RAD = 0.2
_FRICTION_SCALE = 0.2

PRIVILEGED_SPEC = ArraySpec(
    ArrayField("relative_offset"),
    ArrayField("half_width_m", "m"),
    ArrayField("relative_slip_angle"),
    ArrayField("relative_turn"),
    ArrayField("relative_friction"),
    ArrayField("is_saturating"),
    ArrayField("drive_priority"),
    ArrayField("relative_steering_stop"),
    ArrayField("latency_periods"),
    ArrayField("relative_speed_cap"),
    # The centerline's direction in the body frame, and its speed profile, at each preview point.
    make_vector_field("preview_cos", "", len(_PREVIEW_POINT_OFFSETS)),
    make_vector_field("preview_sin", "", len(_PREVIEW_POINT_OFFSETS)),
    make_vector_field("preview_relative_speed", "", len(_PREVIEW_POINT_OFFSETS)),
)
_PRIVILEGED = PRIVILEGED_SPEC.offsets


@inline
def write_privileged_observation(
    cars: SingleTrackBatch,
    centerlines: ClosedPaths,
    widths_m: Floats,
    track: int,
    row: int,
    offset_m: float,
    speed_cap_m_s: float,
    privileged: Floats,
    index: int,
) -> None:
    """Write one car's values.

    Args:
        cars: The cars.
        centerlines: The centerlines of the pool.
        widths_m: [rows, 2]: the left and the right width at each centerline point.
        track: The index of the car's centerline.
        row: The row of the centerline point that is nearest to the car.
        offset_m: The car's offset to the left of the centerline.
        speed_cap_m_s: The episode's limit on speed commands.
        privileged: [PRIVILEGED_SPEC.size]: receives the values.
        index: The index of the car.
    """
    state = cars.states[index]
    half_width_m = (widths_m[row, 0] + widths_m[row, 1]) / 2
    privileged[_PRIVILEGED.relative_offset] = offset_m / half_width_m
    privileged[_PRIVILEGED.half_width_m] = half_width_m
    privileged[_PRIVILEGED.relative_slip_angle] = state[SINGLE_TRACK.slip_angle_rad] / _SLIP_ANGLE_SCALE_RAD
    privileged[_PRIVILEGED.relative_turn] = state[SINGLE_TRACK.turn] / cars.actuators.turn_limit
    privileged[_PRIVILEGED.relative_friction] = (state[SINGLE_TRACK.friction] - 1) / _FRICTION_SCALE
    privileged[_PRIVILEGED.is_saturating] = state[SINGLE_TRACK.is_saturating]
    privileged[_PRIVILEGED.drive_priority] = (
        state[SINGLE_TRACK.is_saturating] * state[SINGLE_TRACK.drive_priority]
    )
    privileged[_PRIVILEGED.relative_steering_stop] = (
        state[SINGLE_TRACK.steering_stop_rad] / cars.actuators.turn_limit
    )
    privileged[_PRIVILEGED.latency_periods] = state[SINGLE_TRACK.latency_substeps] / cars.substep_count
    privileged[_PRIVILEGED.relative_speed_cap] = speed_cap_m_s / cars.actuators.max_speed_m_s
    cos, sin = get_heading(state)
    for column in range(len(_PREVIEW_POINT_OFFSETS)):
        preview_row = advance_row(centerlines, track, row, _PREVIEW_POINT_OFFSETS[column])
        tangent = centerlines.tangents[preview_row]
        forward, left = rotate_2d(tangent[0], tangent[1], cos, -sin)
        relative_speed = centerlines.speeds_m_s[preview_row] / cars.actuators.max_speed_m_s
        privileged[_PRIVILEGED.preview_cos + column] = forward
        privileged[_PRIVILEGED.preview_sin + column] = left
        privileged[_PRIVILEGED.preview_relative_speed + column] = relative_speed
