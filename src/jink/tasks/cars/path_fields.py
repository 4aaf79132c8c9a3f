"""Distance fields of the path to a goal or along a lap, which only the reward and the critic use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.jit import inline
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Array, Floats
from jink.vehicles.car.config import Car
from jink.worlds.clearance import Region
from jink.worlds.distance_field import compute_distance_field

NO_FIELD = -1
"""The field index of a start that has no field."""

_UNITS_PER_CELL = 24  # the fixed-point scale of stored distances
_UNREACHABLE = np.iinfo(np.uint16).max
_MAX_CORNER_DIFFERENCE = 4 * _UNITS_PER_CELL
_MIN_SHAPE = (2, 2)  # bilinear interpolation reads four cells
_GRADIENT_EPSILON = 1e-6

_NARROW_PASSAGE_WEIGHT = 6.0  # the extra cost of a meter with no clearance beside the body
_AMPLE_CLEARANCE_RADII = 1.25  # the clearance of the body's center above which there is no extra cost
_MIN_CLEARANCE_CELLS = 0.71  # half a cell's diagonal, so that no path crosses a thin wall

_FRAME_SPEC = ArraySpec(
    make_vector_field("corner_m", "m", "xy"),
    ArrayField("cell_m", "m"),
    ArrayField("lap_length_m", "m"),
    make_vector_field("last_cell", "", ("row", "column")),
)
_FRAME = _FRAME_SPEC.offsets


class PathField(NamedTuple):
    distances: Array
    """[rows, columns], in fixed point."""
    frame_m: Floats
    """The raster's position, resolution and extent, and the length of the lap; 0 for a path to a goal."""


class PathFieldArrays(NamedTuple):
    """Many fields, padded to one shape, as kernels read them."""

    distances: Array
    frames_m: Floats


class PathSample(NamedTuple):
    is_reachable: bool
    distance_m: float
    direction: tuple[float, float]
    """The unit vector along which the distance increases, in the world frame; zero if unreachable."""


def make_path_field(region: Region, distances_m: Floats, lap_length_m: float = 0.0) -> PathField:
    """Quantize the distance of each cell of `region` to 16 bits. A larger distance becomes unreachable."""
    distances = np.minimum(distances_m * (_UNITS_PER_CELL / region.cell_m), _UNREACHABLE).astype(np.uint16)
    last_cell = np.subtract(distances.shape, 1)
    return PathField(distances, np.array([*region.corner_m, region.cell_m, lap_length_m, *last_cell]))


def compute_goal_field(region: Region, goal_m: Floats, car: Car) -> PathField:
    """Compute the path length from each cell to `goal_m`, with extra cost in passages narrow for `car`."""
    min_clearance_m = min(car.half_extents_m)
    ample_clearance_m = _AMPLE_CLEARANCE_RADII * car.bounding_radius_m
    narrowness = (ample_clearance_m - region.clearance_m).clip(min=0) / (ample_clearance_m - min_clearance_m)
    costs_m = np.where(
        region.clearance_m < max(min_clearance_m, _MIN_CLEARANCE_CELLS * region.cell_m),
        np.inf,
        region.cell_m * (1 + _NARROW_PASSAGE_WEIGHT * narrowness**2),
    )
    sources = np.zeros_like(region.cells)
    sources[region.get_cell_indices(goal_m)] = True
    return make_path_field(region, compute_distance_field(sources, costs_m))


def stack_path_fields(fields: Sequence[PathField]) -> PathFieldArrays:
    """Join `fields` into one array, in which the padding is unreachable."""
    shape = np.max([_MIN_SHAPE, *(field.distances.shape for field in fields)], axis=0)
    distances = np.full((len(fields), *shape), _UNREACHABLE, np.uint16)
    for field, padded in zip(fields, distances, strict=True):
        row_count, column_count = field.distances.shape
        padded[:row_count, :column_count] = field.distances
    return PathFieldArrays(distances, np.reshape([field.frame_m for field in fields], (-1, _FRAME_SPEC.size)))


@inline
def get_lap_length(fields: PathFieldArrays, field_index: int) -> float:
    """Return the length in meters at which a lap's distance wraps around, or 0 for a path to a goal."""
    return fields.frames_m[field_index, _FRAME.lap_length_m]


@inline
def sample_path_field(fields: PathFieldArrays, field_index: int, x_m: float, y_m: float) -> PathSample:
    """Interpolate the field `field_index` bilinearly at (`x_m`, `y_m`) in the world frame.

    Outside the raster, as beyond the open side of an arena, the path leads straight to the raster's border.
    """
    distances = fields.distances[field_index]
    frame_m = fields.frames_m[field_index]
    cell_m = frame_m[_FRAME.cell_m]
    x_cells = (x_m - frame_m[_FRAME.corner_m]) / cell_m - 0.5
    y_cells = (y_m - frame_m[_FRAME.corner_m + 1]) / cell_m - 0.5
    outside_x = x_cells - ops.clip(x_cells, 0.0, frame_m[_FRAME.last_cell + 1])
    outside_y = y_cells - ops.clip(y_cells, 0.0, frame_m[_FRAME.last_cell])
    x_cells -= outside_x
    y_cells -= outside_y
    row = ops.clip(int(y_cells), 0, distances.shape[0] - 2)
    column = ops.clip(int(x_cells), 0, distances.shape[1] - 2)

    lower_left = float(distances[row, column])
    lower_right = float(distances[row, column + 1])
    upper_left = float(distances[row + 1, column])
    upper_right = float(distances[row + 1, column + 1])
    minimum = min(lower_left, lower_right, upper_left, upper_right)
    if minimum == _UNREACHABLE:
        return PathSample(False, 0.0, (0.0, 0.0))

    # A corner may lie in a wall, or across the starting line of a lap.
    limit = minimum + _MAX_CORNER_DIFFERENCE
    lower_left = min(lower_left, limit)
    lower_right = min(lower_right, limit)
    upper_left = min(upper_left, limit)
    upper_right = min(upper_right, limit)

    x_weight = x_cells - column
    y_weight = y_cells - row
    gradient_x = (lower_right - lower_left) * (1 - y_weight) + (upper_right - upper_left) * y_weight
    gradient_y = (upper_left - lower_left) * (1 - x_weight) + (upper_right - lower_right) * x_weight
    distance = lower_left + (lower_right - lower_left) * x_weight + gradient_y * y_weight
    if outside_x or outside_y:
        distance += _UNITS_PER_CELL * ops.sqrt(outside_x * outside_x + outside_y * outside_y)
        gradient_x = outside_x
        gradient_y = outside_y
    norm = ops.sqrt(gradient_x * gradient_x + gradient_y * gradient_y) + _GRADIENT_EPSILON
    return PathSample(True, distance * cell_m / _UNITS_PER_CELL, (gradient_x / norm, gradient_y / norm))
