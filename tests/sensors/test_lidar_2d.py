"""The compiled LIDAR, against brute force and geometric invariants."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jink.worlds.generators.obstacles import RandomObstacles
from jink.worlds.registry import NAMED_WORLDS
from jink.worlds.world import World
from tests import references
from tests.factories import create_drive_env

MIXED_OBSTACLES = RandomObstacles(density=3, convex=0.3, concave=0.3)
TOLERANCE_M = 1e-3


def assert_scans_match_reference(world, rng, pose_count, **sensor_settings):
    poses = rng.uniform((0, 0, -np.pi), (*world.size_m, np.pi), (pose_count, 3))
    poses = poses[[references.compute_clearance(world, [pose[:2]]) > 0.01 for pose in poses]]
    env, ranges_m = create_drive_env(world, poses, **sensor_settings)
    expected_m = [
        references.cast_scan(world, x_m, y_m, heading_rad + env.task.bearings_rad, env.task.range_m)
        for x_m, y_m, heading_rad in poses
    ]
    np.testing.assert_allclose(ranges_m, np.reshape(expected_m, ranges_m.shape), atol=TOLERANCE_M, rtol=0)


@pytest.mark.parametrize("world_name", NAMED_WORLDS)
def test_ranges_match_reference_in_named_worlds(world_name):
    rng = np.random.default_rng(0)
    assert_scans_match_reference(NAMED_WORLDS[world_name].generate_world(rng), rng, pose_count=100)


@given(st.integers(1, 130), st.floats(1, 360), st.floats(0.5, 150), st.integers(0, 1000))
def test_ranges_match_reference_for_any_scan_pattern(beam_count, fov_deg, range_m, seed):
    rng = np.random.default_rng(seed)
    world = MIXED_OBSTACLES.generate_world(rng)
    assert_scans_match_reference(world, rng, pose_count=8, beams=beam_count, fov_deg=fov_deg, range_m=range_m)


@pytest.mark.parametrize("beam_count", [7, 8, 16, 17, 24, 25, 32])
def test_packet_sizes_match_reference_with_many_circles_in_each_cell(beam_count):
    rng = np.random.default_rng(beam_count)
    world = World((40.0, 40.0), circles=rng.uniform((0, 0, 0.05), (40, 40, 0.2), (400, 3)))
    assert_scans_match_reference(world, rng, pose_count=8, beams=beam_count)


@pytest.mark.parametrize("source", [MIXED_OBSTACLES, RandomObstacles(size_m=900, concave=0.1, density=0.5)])
def test_large_scan_matches_reference_in_small_and_large_worlds(source):
    rng = np.random.default_rng(0)
    assert_scans_match_reference(
        source.generate_world(rng), rng, pose_count=5, beams=1080, fov_deg=270, range_m=30
    )


def test_beams_run_from_right_to_left_and_misses_read_max_range():
    world = World((100.0, 100.0), circles=np.array([[50.0, 56, 1]]))
    _, ranges_m = create_drive_env(world, (50, 50, 0), beams=3)
    assert ranges_m[0] == pytest.approx([10, 10, 5])


def test_ray_through_shared_vertex_hits_polygon():
    vertex_m = np.array([50.3, 49.7])
    world = World((100.0, 100.0), polygons=(vertex_m + np.array([[0, 0], [3, -3], [3, 3]]),))
    headings_rad, distances_m = np.random.default_rng(0).uniform((-0.7, 1), (0.7, 9), (20_000, 2)).T
    directions = np.column_stack([np.cos(headings_rad), np.sin(headings_rad)])
    positions_m = vertex_m - distances_m[:, None] * directions
    _, ranges_m = create_drive_env(world, np.column_stack([positions_m, headings_rad]), beams=1)
    np.testing.assert_allclose(ranges_m[:, 0], distances_m, atol=TOLERANCE_M)


def scan_transformed_scene(x_m, y_m, angle_rad):
    """Apply one rigid transform to a circle, a triangle and the sensor, and return the scan."""
    rotation = np.array([[np.cos(angle_rad), np.sin(angle_rad)], [-np.sin(angle_rad), np.cos(angle_rad)]])
    center_m = np.array([5, 2]) @ rotation + (x_m, y_m)
    triangle_m = np.array([[2, -3], [6, -7], [7, -2]]) @ rotation + (x_m, y_m)
    world = World((200.0, 200.0), circles=np.array([[*center_m, 1.5]]), polygons=(triangle_m,))
    _, ranges_m = create_drive_env(world, (x_m, y_m, angle_rad))
    return ranges_m


@given(st.floats(30, 170), st.floats(30, 170), st.floats(0, 2 * np.pi))
def test_scan_is_invariant_under_rigid_transforms(x_m, y_m, angle_rad):
    expected_m = scan_transformed_scene(100, 100, 0)
    np.testing.assert_allclose(scan_transformed_scene(x_m, y_m, angle_rad), expected_m, atol=TOLERANCE_M)
