"""Per-vehicle values, stored as float32 [blocks, columns, SIMD_WIDTH] so that a column is one SIMD vector.

Vehicle `index` is lane `index % SIMD_WIDTH` of block `index // SIMD_WIDTH`. An `ArraySpec` names the columns.
The `load_` and `store_` functions access a whole block, and the `get_` and `set_` functions one vehicle.
"""

import math

import numpy as np

from jink.backends.jit import inline
from jink.backends.simd import SIMD_WIDTH, Float32x16, load, store
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import Vector3
from jink.vehicles.quadrotor.rotors import Rotors

_LANE_COUNT = np.uint64(SIMD_WIDTH)  # unsigned, so that division compiles to a shift


def allocate_blocks(vehicle_count: int, column_count: int) -> Floats:
    """Return zeroed storage of `column_count` values for each of `vehicle_count` vehicles."""
    return np.zeros((math.ceil(vehicle_count / SIMD_WIDTH), column_count, SIMD_WIDTH), np.float32)


def convert_blocks_to_rows(blocks: Floats, vehicle_count: int) -> Floats:
    """Copy `blocks` to an array [vehicle_count, columns]."""
    return np.array(blocks.transpose(0, 2, 1), order="C").reshape(-1, blocks.shape[1])[:vehicle_count]


def select_vehicles(blocks: Floats, indices: Ints) -> Floats:
    """Return new blocks with only the vehicles at `indices`."""
    selected = allocate_blocks(len(indices), blocks.shape[1])
    new_blocks, new_lanes = np.divmod(np.arange(len(indices)), SIMD_WIDTH)
    selected[new_blocks, :, new_lanes] = blocks[indices // SIMD_WIDTH, :, indices % SIMD_WIDTH]
    return selected


@inline
def get_value(blocks: Floats, index: int, column: int) -> float:
    """Return one column of vehicle `index`."""
    return blocks[index // _LANE_COUNT, column, index % _LANE_COUNT]


@inline
def get_vector3(blocks: Floats, index: int, column: int) -> Vector3:
    """Return three consecutive columns of vehicle `index`."""
    return Vector3(
        get_value(blocks, index, column),
        get_value(blocks, index, column + 1),
        get_value(blocks, index, column + 2),
    )


@inline
def set_value(blocks: Floats, index: int, column: int, value: float) -> None:
    """Set one column of vehicle `index`."""
    blocks[index // _LANE_COUNT, column, index % _LANE_COUNT] = value


@inline
def set_values(blocks: Floats, index: int, first_column: int, values: tuple[float, ...] | Floats) -> None:
    """Set consecutive columns of vehicle `index`."""
    for offset in range(len(values)):
        set_value(blocks, index, first_column + offset, values[offset])


@inline
def load_column(blocks: Floats, block: int, column: int) -> Float32x16:
    """Return one column of a block."""
    return load(blocks, (block, column, 0))


@inline
def load_vector3(blocks: Floats, block: int, column: int) -> Vector3:
    """Return three consecutive columns of a block."""
    return Vector3(
        load_column(blocks, block, column),
        load_column(blocks, block, column + 1),
        load_column(blocks, block, column + 2),
    )


@inline
def load_rotors(blocks: Floats, block: int, column: int) -> Rotors:
    """Return a consecutive column for each rotor of a block."""
    front_right, back_right, back_left = load_vector3(blocks, block, column)
    return Rotors(front_right, back_right, back_left, load_column(blocks, block, column + 3))


@inline
def store_column(blocks: Floats, block: int, column: int, value: Float32x16) -> None:
    """Set one column of a block."""
    store(blocks, (block, column, 0), value, SIMD_WIDTH)


@inline
def store_columns(blocks: Floats, block: int, first_column: int, values: tuple[Float32x16, ...]) -> None:
    """Set consecutive columns of a block."""
    for offset in range(len(values)):
        store_column(blocks, block, first_column + offset, values[offset])
