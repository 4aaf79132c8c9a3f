import numpy as np

from jink.geometry.shapes import make_regular_polygon
from jink.worlds.spatial_order import sort_circles, sort_segments


def test_consecutive_circles_of_a_sorted_lattice_are_neighbors():
    lattice = np.column_stack([*np.indices((16, 16)).reshape(2, -1), np.ones(256)])
    circles = sort_circles(np.random.default_rng(0).permutation(lattice))
    np.testing.assert_array_equal(np.unique(circles, axis=0), lattice)
    np.testing.assert_array_equal(np.abs(np.diff(circles, axis=0)).sum(axis=1), 1)


def test_long_segments_follow_short_segments():
    starts = np.random.default_rng(0).uniform(0, 10, (100, 2))
    lengths = np.where(np.arange(100) % 25 == 0, 10, 0.1)[:, None]
    segments = sort_segments(np.hstack([starts, starts + lengths]))
    np.testing.assert_allclose(segments[:, 2] - segments[:, 0], np.sort(lengths.ravel()))


def make_loop(radius, vertex_count):
    vertices = make_regular_polygon(vertex_count, radius)
    return np.hstack([vertices, np.roll(vertices, -1, axis=0)])


def test_segments_of_nearby_loops_keep_the_order_of_their_chains():
    loops = np.concatenate([make_loop(10, 320), make_loop(14, 320)])
    segments = sort_segments(np.random.default_rng(0).permutation(loops))
    np.testing.assert_array_equal(np.unique(segments, axis=0), np.unique(loops, axis=0))
    is_connected = (segments[:-1, 2:] == segments[1:, :2]).all(axis=1)
    assert np.count_nonzero(~is_connected) == 1


def test_no_segment_is_lost_among_open_chains_short_loops_and_duplicates():
    original = np.concatenate([make_loop(10, 600)[:500], make_loop(10, 600)[100:200], make_loop(1, 5)])
    segments = sort_segments(np.random.default_rng(0).permutation(original))
    assert sorted(segments.tolist()) == sorted(original.tolist())
