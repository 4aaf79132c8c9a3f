"""The equations from a depth image to the point memory, and from the memory to obstacle features.

They describe the geometry around the vehicle, and select no direction.
"""

import math
from typing import NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import (
    BodyAxes,
    Vector3,
    add_scaled,
    compute_body_axes,
    dot,
    rotate_2d,
    rotate_to_body,
    scale_vector,
)
from jink.networks.direction_grid import (
    AZIMUTH_COUNT,
    DIRECTION_COUNT,
    ELEVATION_COUNT,
    convert_to_grid_coordinate,
)
from jink.policies.autopilot.layout import Columns, read_quaternion, read_vector
from jink.policies.depth_autopilot.layout import MEMORY_AZIMUTH_COUNT, MEMORY_ELEVATION_COUNT, STATE
from jink.policies.depth_autopilot.velocity_controller import rotate_to_heading

MAX_BLOCK_ROWS = 12
MAX_BLOCK_COLUMNS = 16
MAX_BLOCK_COUNT = MAX_BLOCK_ROWS * MAX_BLOCK_COLUMNS
KEY_STRIDE = 512
"""A point's sort key is its quantized range times this, plus its index, which float32 holds exactly."""
EMPTY_KEY = 2.0**23
MIN_CLEARING_FRACTION = 0.75
"""With fewer valid blocks than this, an image does not replace the remembered points in its field of view."""
PROXIMITY_GAIN = 2.0
CONTRAST_GAIN = 4.0
PROXIMITY_SLOPE_PER_M = 0.7
PROGRESS_SCALE = 0.3  # of the maximum range

_RETURN_FRACTION = 0.96  # of the maximum range: noise can shorten a pixel that has no return
_CLEARED_FRACTION = 0.95  # of the field of view
_MEMORY_RANGE_FACTOR = 2.0  # of the maximum range
_RANGE_LEVELS = 4_096  # per maximum range
_CORE_MARGIN_M = 0.03
_FRINGE_M = 0.2
_FRINGE_SINE = 0.04
# A point stands for its cell of the panorama, which widens toward the rear.
_MIN_CORE_SINE = 0.07
_REAR_CORE_SINE = 0.1
_MAX_CORE_SINE = 0.9
_MAX_FRINGE_SINE = 0.99
_INTRUSION_GAP_M = 1.0
_EPSILON = 1e-9
# Within 0.001 rad of straight ahead, a float32 haversine can round to 0, which would lose the azimuth's sign.
_MIN_HAVERSINE = 1e-6


class PerceptionParameters(NamedTuple):
    """The camera, whose image is pooled in blocks, and the vehicle's size."""

    pixel_indices: Ints
    """[pixels in a block, blocks]: the indices in the image."""
    block_rays: Floats
    """[2, blocks]: the left and upward offset of each block's center, at a depth of 1."""
    half_width: float
    """The tangent of half the horizontal field of view."""
    half_height: float
    max_range_m: float
    radius_m: float
    is_blanked: bool
    """Whether every valid pixel reads as the maximum range."""


class Frame(NamedTuple):
    """The vehicle at a decision, in its heading frame."""

    axes: BodyAxes
    turn: tuple[Real, Real]
    """The cosine and the sine of the rotation from the previous decision's heading frame."""
    displacement_m: Vector3
    """From the previous decision."""
    goal_m: Vector3
    velocity_direction: Vector3


class Cone(NamedTuple):
    """The directions that a point obstructs: fully in a core, and less across a fringe around the core."""

    axis: Vector3
    offset: Real
    proximity: Real


def make_perception_parameters(
    shape: tuple[int, int], fov_deg: tuple[float, float], range_m: float, radius_m: float, is_blanked: bool
) -> PerceptionParameters:
    """Divide an image of `shape` (rows, columns) and `fov_deg` (horizontal, vertical) into blocks."""

    def split_axis(pixel_count: int, max_block_count: int) -> tuple[Ints, Floats]:
        """Return each block's pixels [block size, blocks], and its center, from 1 to -1."""
        block_count = min(pixel_count, max_block_count)
        block_size = math.ceil(pixel_count / block_count)
        indices = (
            np.arange(block_size)[:, None] + np.linspace(0, pixel_count - block_size, block_count).round()
        )
        return indices.astype(np.int32), 1 - (2 * indices.mean(axis=0) + 1) / pixel_count

    rows, heights = split_axis(shape[0], MAX_BLOCK_ROWS)
    columns, widths = split_axis(shape[1], MAX_BLOCK_COLUMNS)
    half_width, half_height = (math.tan(math.radians(angle_deg) / 2) for angle_deg in fov_deg)
    pixel_indices = shape[1] * rows[:, None, :, None] + columns[None, :, None, :]
    block_rays = np.array(np.meshgrid(half_width * widths, half_height * heights), np.float32).reshape(2, -1)
    return PerceptionParameters(
        pixel_indices.reshape(-1, block_rays.shape[1]),
        block_rays,
        half_width,
        half_height,
        range_m,
        radius_m,
        is_blanked,
    )


def _list_neighbors() -> Ints:
    grid = np.pad(
        np.arange(DIRECTION_COUNT, dtype=np.int32).reshape(ELEVATION_COUNT, AZIMUTH_COUNT), 1, "edge"
    )
    return np.reshape(
        [grid[:-2, 1:-1], grid[2:, 1:-1], grid[1:-1, :-2], grid[1:-1, 2:]], (-1, DIRECTION_COUNT)
    )


NEIGHBORS = _list_neighbors()
"""[4, DIRECTION_COUNT]: the adjacent directions, or the direction itself at the grid's edge."""


@equation
def normalize_vector(vector: Vector3) -> Vector3:
    """Scale `vector` to unit length. A zero vector stays zero."""
    return scale_vector(1 / ops.sqrt(dot(vector, vector) + _EPSILON), vector)


@equation
def compute_frame(state: Columns) -> Frame:
    """Return the frame of the decision for which `state` has the estimate."""
    forward, left, up = compute_body_axes(read_quaternion(state, STATE.attitude_wxyz))
    displacement_m = add_scaled(
        read_vector(state, STATE.position_m), -1.0, read_vector(state, STATE.decision_position_m)
    )
    return Frame(
        BodyAxes(
            rotate_to_heading(state, forward), rotate_to_heading(state, left), rotate_to_heading(state, up)
        ),
        rotate_2d(
            state[STATE.decision_course],
            state[STATE.decision_course + 1],
            state[STATE.course],
            -state[STATE.course + 1],
        ),
        rotate_to_heading(state, displacement_m),
        rotate_to_heading(state, read_vector(state, STATE.goal_m)),
        normalize_vector(rotate_to_heading(state, read_vector(state, STATE.velocity_m_s))),
    )


@equation
def sanitize_depth(parameters: PerceptionParameters, depth_m: Real) -> tuple[Real, Real]:
    """Return a pixel's depth for the minimum and for the maximum of its block. NaN and 0 affect neither."""
    max_range_m = parameters.max_range_m
    is_valid = depth_m > 0
    limited_m = ops.where(depth_m < (0.0 if parameters.is_blanked else max_range_m), depth_m, max_range_m)
    return ops.where(is_valid, limited_m, max_range_m), ops.where(is_valid, limited_m, 0.0)


@equation
def select_far_depth(largest_m: Real, second_largest_m: Real) -> Real:
    """Return a block's second largest depth if it has two, so that one faulty pixel is not an opening."""
    return ops.where(second_largest_m > 0, second_largest_m, largest_m)


@equation
def is_return(parameters: PerceptionParameters, depth_m: Real) -> Condition:
    """Return whether a block's minimum depth `depth_m` is that of a surface."""
    return depth_m < _RETURN_FRACTION * parameters.max_range_m


@equation
def compute_block_ray(frame: Frame, left: Real, up: Real) -> Vector3:
    """Return the point at a depth of 1 m in a block, in the heading frame."""
    return add_scaled(add_scaled(frame.axes.forward, left, frame.axes.left), up, frame.axes.up)


@equation
def transform_stored_point(
    parameters: PerceptionParameters, frame: Frame, valid_fraction: Real, stored_m: Vector3
) -> tuple[Vector3, Condition]:
    """Move a remembered point to the new heading frame, and return whether to keep it.

    The new image replaces the points in its field of view, so moving obstacles and errors do not persist.
    """
    x, y = rotate_2d(stored_m.x, stored_m.y, frame.turn[0], frame.turn[1])
    point_m = add_scaled(Vector3(x, y, stored_m.z), -1.0, frame.displacement_m)
    depth_m, left_m, up_m = rotate_to_body(frame.axes, point_m)
    cleared_depth_m = ops.where(valid_fraction < MIN_CLEARING_FRACTION, 0.0, _CLEARED_FRACTION) * depth_m
    is_unseen = (
        (abs(left_m) >= parameters.half_width * cleared_depth_m)
        | (abs(up_m) >= parameters.half_height * cleared_depth_m)
        | (depth_m > _RETURN_FRACTION * parameters.max_range_m)
    )
    is_near = dot(point_m, point_m) < (_MEMORY_RANGE_FACTOR * parameters.max_range_m) ** 2
    return point_m, (dot(stored_m, stored_m) > 0) & is_near & is_unseen


@equation
def _compute_sines(point: Vector3) -> tuple[Real, Real, Real]:
    """Return the sine of half the azimuth of `point`, the sine of its elevation, and its length."""
    horizontal_square = point.x * point.x + point.y * point.y + _EPSILON
    length = ops.sqrt(horizontal_square + point.z * point.z)
    magnitude = ops.sqrt(ops.maximum(0.5 - 0.5 * point.x / ops.sqrt(horizontal_square), _MIN_HAVERSINE))
    return ops.where(point.y < 0, -magnitude, magnitude), point.z / length, length


@equation
def _quantize_coordinate(coordinate: Real, cell_count: int) -> Real:
    """Return the cell of a `coordinate` from -1 to 1. NaN gives 0."""
    position = (coordinate + 1) * (cell_count / 2)
    return ops.floor(ops.where(position > 0, ops.minimum(position, cell_count - 0.5), 0.0))


@equation
def compute_cell_and_key(
    parameters: PerceptionParameters, point_m: Vector3, index: Real, is_valid: Condition
) -> tuple[Real, Real]:
    """Return the panorama's cell of the point number `index`, and its sort key."""
    azimuth, elevation, range_m = _compute_sines(point_m)
    cell = MEMORY_AZIMUTH_COUNT * _quantize_coordinate(
        elevation, MEMORY_ELEVATION_COUNT
    ) + _quantize_coordinate(azimuth, MEMORY_AZIMUTH_COUNT)
    key = KEY_STRIDE * ops.floor(range_m * (_RANGE_LEVELS / parameters.max_range_m)) + index
    return cell, ops.where(is_valid, key, EMPTY_KEY)


@equation
def project_far_depth(
    parameters: PerceptionParameters, frame: Frame, ray: Vector3, depth_m: Real
) -> tuple[Real, Real, Real]:
    """Return the direction's index, the relative range and the progress of a block's far `depth_m`."""
    azimuth, elevation, length = _compute_sines(ray)
    row = _quantize_coordinate(convert_to_grid_coordinate(elevation), ELEVATION_COUNT)
    column = _quantize_coordinate(convert_to_grid_coordinate(azimuth), AZIMUTH_COUNT)
    range_m = length * depth_m
    goal_square_m2 = dot(frame.goal_m, frame.goal_m)
    goal_along_m = dot(frame.goal_m, ray) / length
    travel_m = ops.clip(goal_along_m, 0.0, range_m)  # to the point of the ray that is nearest to the goal
    remaining_m = ops.sqrt(abs(goal_square_m2 + travel_m * (travel_m - 2 * goal_along_m)))
    progress = (ops.sqrt(goal_square_m2) - remaining_m) * (1 / (PROGRESS_SCALE * parameters.max_range_m))
    return AZIMUTH_COUNT * row + column, range_m * (1 / parameters.max_range_m), progress


@equation
def compute_cone(parameters: PerceptionParameters, point_m: Vector3) -> tuple[Cone, Vector3, Real]:
    """Return the cone of a remembered point, its direction, and its intrusion. An empty cell gives zeros."""
    square_m2 = dot(point_m, point_m)
    range_m = ops.sqrt(square_m2 + _EPSILON)
    inverse_range = 1 / range_m
    direction = scale_vector(inverse_range, point_m)
    cell_sine = _MIN_CORE_SINE + _REAR_CORE_SINE * (1 - direction.x)
    core_sine = ops.minimum(
        ops.maximum((parameters.radius_m + _CORE_MARGIN_M) * inverse_range, cell_sine), _MAX_CORE_SINE
    )
    fringe_sine = ops.minimum(core_sine + _FRINGE_M * inverse_range + _FRINGE_SINE, _MAX_FRINGE_SINE)
    fringe_cosine = ops.sqrt(1 - fringe_sine * fringe_sine)
    gap_m = ops.maximum(range_m - parameters.radius_m, 0.0)
    proximity = ops.where(square_m2 > 0, PROXIMITY_GAIN / (1 + PROXIMITY_SLOPE_PER_M * gap_m), 0.0)
    slope = proximity / (ops.sqrt(1 - core_sine * core_sine) - fringe_cosine)
    intrusion = ops.where(square_m2 > 0, ops.maximum(1 - gap_m / _INTRUSION_GAP_M, 0.0), 0.0)
    return Cone(scale_vector(slope, direction), -slope * fringe_cosine, proximity), direction, intrusion


@equation
def compute_obstruction(cone: Cone, direction: Vector3) -> Real:
    """Return the proximity of `cone` in its core, and a value under 0 outside its fringe."""
    x, y, z = cone.axis
    return ops.minimum(cone.offset + x * direction.x + y * direction.y + z * direction.z, cone.proximity)


@equation
def compute_direction_weight(intrusion: Real) -> Real:
    """Return a point's weight in the obstacle direction."""
    square = intrusion * intrusion
    return square * square


@equation
def compute_obstacle_direction(weighted_sum: Vector3, total_weight: Real, intrusion: Real) -> Vector3:
    """Return the mean of the points' directions, scaled by their maximum `intrusion`."""
    return scale_vector(2 * intrusion / (total_weight + 1e-3), weighted_sum)


@equation
def compute_contrast(value: Real, neighbor: Real, ignores_zero: bool) -> Real:
    """Return one neighbor's term of a contrast. With `ignores_zero`, an unseen direction has no contrast."""
    difference = (value - neighbor) * (CONTRAST_GAIN / 4)
    return ops.where(value * neighbor > 0, difference, 0.0) if ignores_zero else difference
