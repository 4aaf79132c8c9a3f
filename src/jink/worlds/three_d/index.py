"""The spatial index of 3D worlds: solids in blocks of `SIMD_WIDTH`, and a bounding box for each block.

A query tests the boxes of a group of `SIMD_WIDTH` blocks at once, and then the solids of each block at once.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jink.backends.jit import inline
from jink.backends.simd import SIMD_WIDTH, load, load_broadcast
from jink.core.arrays import Floats, Ints
from jink.geometry.rotations import BodyAxes, Vector3
from jink.geometry.solids import SOLID, SOLID_SPEC, compute_aligned_bounds, make_spheres
from jink.worlds.three_d.world import World3d

_BOUNDS_SPEC = SOLID_SPEC.select_fields("center_m", "half_size_m")
BOUNDS = _BOUNDS_SPEC.offsets

_PADDING_SOLID = make_spheres((1e6, 1e6, 1e6), 1.0)  # beyond the reach of every query
_BOUNDS_MARGIN_M = 1e-3  # for rounding to float32


class SolidIndex(NamedTuple):
    blocks: Floats
    """[blocks, SOLID_SPEC.size, SIMD_WIDTH]."""
    groups: Floats
    """[groups, bounds, SIMD_WIDTH]: the axis-aligned bounding boxes of consecutive blocks of one world."""
    spans: Ints
    """[worlds, 3]: a world's first block, number of blocks and first group."""
    enclosures: Floats
    """[worlds, bounds]."""


def build_solid_index(worlds: Sequence[World3d]) -> SolidIndex:
    """Index `worlds` for ray casting and distance queries."""
    blocks, groups = zip(*(_index_solids(world.solids) for world in worlds), strict=True)
    block_counts, group_counts = (np.array([len(array) for array in arrays]) for arrays in (blocks, groups))
    spans = [block_counts.cumsum() - block_counts, block_counts, group_counts.cumsum() - group_counts]
    lows_m = np.array([world.low_m for world in worlds])
    highs_m = np.array([world.high_m for world in worlds])
    return SolidIndex(
        blocks=np.ascontiguousarray(np.concatenate(blocks), np.float32),
        groups=np.ascontiguousarray(np.concatenate(groups), np.float32),
        spans=np.column_stack(spans).astype(np.int64),
        enclosures=_pack_bounds(lows_m, highs_m).astype(np.float32),
    )


def _index_solids(solids: Floats) -> tuple[Floats, Floats]:
    """Return the blocks and the groups of one world."""
    solids = _sort_spatially(solids)
    lows_m, highs_m = compute_aligned_bounds(solids)
    block_starts = np.arange(0, len(solids), SIMD_WIDTH)
    bounds = _pack_bounds(
        np.minimum.reduceat(lows_m, block_starts) - _BOUNDS_MARGIN_M,
        np.maximum.reduceat(highs_m, block_starts) + _BOUNDS_MARGIN_M,
    )
    return _transpose_to_lanes(solids, _PADDING_SOLID), _transpose_to_lanes(bounds, np.zeros(1))


def _sort_spatially(solids: Floats) -> Floats:
    """Order `solids` as the leaves of a k-d tree, in which every leaf but the last is a full block."""
    if len(solids) <= SIMD_WIDTH:
        return solids
    centers_m = SOLID_SPEC.get_field(solids, "center_m")
    solids = solids[centers_m[:, np.ptp(centers_m, axis=0).argmax()].argsort(kind="stable")]
    split = math.ceil(len(solids) / (2 * SIMD_WIDTH)) * SIMD_WIDTH
    return np.concatenate([_sort_spatially(solids[:split]), _sort_spatially(solids[split:])])


def _pack_bounds(lows_m: Floats, highs_m: Floats) -> Floats:
    return _BOUNDS_SPEC.pack(np, {"center_m": (lows_m + highs_m) / 2, "half_size_m": (highs_m - lows_m) / 2})


def _transpose_to_lanes(rows: Floats, padding_row: Floats) -> Floats:
    """Convert `rows` [n, columns] to [ceil(n / SIMD_WIDTH), columns, SIMD_WIDTH]."""
    padded = np.full((len(rows) + -len(rows) % SIMD_WIDTH, rows.shape[1]), padding_row, np.float32)
    padded[: len(rows)] = rows
    return padded.reshape(-1, SIMD_WIDTH, rows.shape[1]).transpose(0, 2, 1)


@inline
def load_lanes(array: Floats, item: int, column: int) -> Vector3:
    """Return three consecutive columns of one block or group."""
    return Vector3(
        load(array, (item, column, 0)), load(array, (item, column + 1, 0)), load(array, (item, column + 2, 0))
    )


@inline
def load_solid_axes(blocks: Floats, block: int) -> BodyAxes:
    """Return the axes of the solids of `block`."""
    return BodyAxes(
        load_lanes(blocks, block, SOLID.axes),
        load_lanes(blocks, block, SOLID.axes + 3),
        load_lanes(blocks, block, SOLID.axes + 6),
    )


@inline
def broadcast_vector3(rows: Floats, row: int, column: int) -> Vector3:
    """Return three consecutive values of `rows[row]`, each in every lane."""
    return Vector3(
        load_broadcast(rows, (row, column)),
        load_broadcast(rows, (row, column + 1)),
        load_broadcast(rows, (row, column + 2)),
    )
