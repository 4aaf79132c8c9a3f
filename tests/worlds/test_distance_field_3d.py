"""The 3D distance field, against closed forms."""

import numpy as np
import pytest

from jink.backends.jit import kernel
from jink.geometry.rotations import Vector3
from jink.worlds.three_d.distance_field import (
    UNREACHABLE_M,
    DistanceFields,
    VoxelGrid,
    compute_distance_field,
    sample_distance,
)

GRID = VoxelGrid.from_bounds(np.zeros(3), np.array([12.0, 10.0, 5.0]), 100_000)
CENTERS_M = GRID.first_center_m + GRID.voxel_m * np.moveaxis(np.indices(GRID.shape), 0, -1)
GOAL_M = np.array([11.0, 1.0, 2.5])


@kernel
def sample_field(fields, world_index, position_m):
    return sample_distance(fields, world_index, Vector3(position_m[0], position_m[1], position_m[2]))


def solve_with_wall(wall_end_m):
    """Return fields whose second is that of a thin wall at x = 6, from y = 0 to `wall_end_m`."""
    clearances_m = np.hypot(CENTERS_M[..., 0] - 6, (CENTERS_M[..., 1] - wall_end_m).clip(min=0))
    fields = DistanceFields.allocate_fields([VoxelGrid.from_bounds(np.zeros(3), np.ones(3), 1_000), GRID])
    fields.get_field(1)[:] = compute_distance_field(GRID, clearances_m, GOAL_M, radius_m=0.05)
    return fields


def test_free_space_gives_straight_line_distance():
    distances_m = compute_distance_field(GRID, np.full(GRID.shape, 9.0), GOAL_M, radius_m=0.3)
    np.testing.assert_allclose(distances_m, np.linalg.norm(CENTERS_M - GOAL_M, axis=-1), rtol=0.03, atol=0.2)


def test_path_goes_around_a_thin_wall():
    start_m = np.array([1.0, 1.0, 2.5])
    corner_m = np.array([6.0, 6.5, 2.5])  # the wall's end, with the margin in which a path costs more
    distance_m, direction = sample_field(solve_with_wall(6.0), 1, start_m)
    assert distance_m == pytest.approx(
        2 * np.linalg.norm(corner_m - start_m), rel=0.08
    )  # first-order accuracy
    np.testing.assert_allclose(direction, (corner_m - start_m) / np.linalg.norm(corner_m - start_m), atol=0.1)


def test_sealed_wall_gives_offset_straight_line_distance():
    fields = solve_with_wall(10.0)
    distance_m, _ = sample_field(fields, 1, np.array([1.0, 1.0, 2.5]))
    assert distance_m == pytest.approx(UNREACHABLE_M + 10, abs=0.05)
    assert np.isfinite(sample_field(fields, 1, np.array([np.nan, 1e30, -1e30]))[0])
