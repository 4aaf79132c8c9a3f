"""Fields of cylinders and furniture, in a square of side `size`.

Lengths are in units of the minimum passage width.
"""

from typing import Any

import numpy as np

from jink.core.arrays import Array, Floats, Ints
from jink.geometry import shapes

type Obstacles = tuple[Floats, list[Floats]]
"""Circles [n, 3] and polygons."""

PHASE_RANGE_RAD = 7  # a little over a turn; the named worlds pin the value
_MAX_CLUSTER_CYLINDERS = 24
_LATTICE_STRIDE = 2**20  # the key of a lattice point is x times this, plus y
_LATTICE_STEPS = np.array([_LATTICE_STRIDE, 1, -_LATTICE_STRIDE, -1])  # by quarter turns from +x
_SPARSE_CYLINDERS_PROBABILITY = 0.35
_CYLINDERS_PROBABILITY = 0.85  # sparse or dense; the other worlds have furniture
_BAND_WIDTH_FRACTIONS = (0.2, 0.55)
_HALL_PROBABILITY = 0.6
_BLOCK_WIDTH_FRACTIONS = (0.15, 0.35)
_PILLAR_PROBABILITY = 0.45
# Each polygonal piece of furniture: its shape, its interval of a uniform sample, and its scale.
_FURNITURE_KINDS = (("box", _PILLAR_PROBABILITY, 0.82, 1.0), ("l", 0.82, 0.91, 1.7), ("u", 0.91, 1.0, 1.9))


def sample_between(rng: np.random.Generator, low: Any, high: Any, shape: Any = None) -> Any:
    """Sample uniformly with `Generator.random`, the one method whose sequence NumPy never changes."""
    return low + (high - low) * rng.random(shape)


def generate_clutter(rng: np.random.Generator, size: float) -> Obstacles:
    """Generate sparse clusters of cylinders, dense clusters with paths through them, or furniture."""
    kind = rng.random()
    if kind < _SPARSE_CYLINDERS_PROBABILITY:
        return _generate_cylinder_clusters(rng, size, density=sample_between(rng, 0.45, 1.15)), []
    if kind < _CYLINDERS_PROBABILITY:
        cylinders = _generate_cylinder_clusters(rng, size, density=sample_between(rng, 1.2, 2.0))
        return _clear_paths(rng, size, cylinders), []
    return generate_furniture(rng, size, round(size**2 * sample_between(rng, 0.1, 0.25)))


def generate_clutter_band(rng: np.random.Generator, size: float) -> Obstacles:
    """Generate a band of clutter across the square, or across a hall that two blocks leave of it."""
    circles, polygons = generate_clutter(rng, size)
    half_width = size * sample_between(rng, *_BAND_WIDTH_FRACTIONS) / 2
    circles = circles[np.abs(circles[:, 1] - size / 2) < half_width]
    polygons = [polygon for polygon in polygons if abs(polygon[:, 1].mean() - size / 2) < half_width]
    if rng.random() >= _HALL_PROBABILITY:
        return circles, polygons
    block_width = size * sample_between(rng, *_BLOCK_WIDTH_FRACTIONS)
    centers = np.array([[block_width / 2, size / 2], [size - block_width / 2, size / 2]])
    blocks = shapes.place_shapes("box", centers, np.array([[block_width, size]] * 2), np.zeros(2))
    is_in_hall = np.abs(circles[:, 0] - size / 2) < size / 2 - block_width + circles[:, 2]
    return circles[is_in_hall], polygons + blocks


def _generate_cylinder_clusters(rng: np.random.Generator, size: float, density: float) -> Floats:
    """Return circles [n, 3], sorted by x, in clusters of touching cylinders: random walks on a lattice.

    At a `density` of about 1.1, the clusters block most paths through the world.
    """
    pitch = sample_between(rng, 0.12, 0.32)
    mean_length = 10 ** rng.random()
    drift_probability = rng.random()
    # The area from which one cluster excludes the center of a car.
    excluded_area = (1 + pitch) * (0.8 + pitch * mean_length * (0.25 + 0.35 * drift_probability))
    cluster_count = round(size**2 * density / excluded_area)
    walk_shape = (cluster_count, _MAX_CLUSTER_CYLINDERS)
    drift_quarter_turns = 4 * rng.random((cluster_count, 1))
    quarter_turns = np.where(
        rng.random(walk_shape) < drift_probability,
        drift_quarter_turns + rng.random(walk_shape),
        4 * rng.random(walk_shape),
    )
    # With this offset no coordinate of a walk is negative.
    origins = np.rint(rng.random((cluster_count, 2)) * size / pitch).astype(int) + _MAX_CLUSTER_CYLINDERS
    steps = _LATTICE_STEPS.take(quarter_turns.astype(int) & 3)
    walks = origins[:, :1] * _LATTICE_STRIDE + origins[:, 1:] + steps.cumsum(axis=1)
    lengths = -mean_length * np.log1p(-rng.random((cluster_count, 1)))
    keys = np.sort(walks[np.arange(_MAX_CLUSTER_CYLINDERS) <= lengths])
    keys = keys[keys.searchsorted(keys) == np.arange(len(keys))]  # faster than `unique` on so few keys
    cylinders = np.full((len(keys), 3), 0.5)
    cylinders[:, 0] = keys // _LATTICE_STRIDE - _MAX_CLUSTER_CYLINDERS
    cylinders[:, 1] = keys % _LATTICE_STRIDE - _MAX_CLUSTER_CYLINDERS
    return pitch * cylinders


def _clear_paths(rng: np.random.Generator, size: float, cylinders: Floats) -> Floats:
    """Remove the cylinders in a few clearings and on narrow, winding connecting paths. Points are complex."""
    # Large steps in bearing keep consecutive clearings far apart.
    bearings_rad = PHASE_RANGE_RAD * rng.random() + np.cumsum(sample_between(rng, 1.6, 2.6, round(size / 4)))
    offsets = sample_between(rng, 0.33, 0.45, len(bearings_rad)) * np.exp(1j * bearings_rad)
    clearings = size * (0.5 + 0.5j + offsets)
    fractions = np.linspace(0, 1, 4 * round(size))[:, None]
    chords = np.diff(clearings)
    phases_rad = PHASE_RANGE_RAD * rng.random(len(chords))
    wave_numbers = sample_between(rng, 0.6, 2, len(chords))
    deviations = np.sin(np.pi * fractions) * np.sin(wave_numbers * np.abs(chords) * fractions + phases_rad)
    paths = clearings[:-1] + chords * fractions + 1j * chords / np.abs(chords) * deviations
    centers = cylinders[:, 0] + 1j * cylinders[:, 1]
    path_radii = cylinders[0, 2] + sample_between(rng, 0.48, 0.55, len(chords))
    clearing_radii = sample_between(rng, 1.2, 2.8, len(clearings))
    is_removed = (np.abs(centers - clearings[:, None]) < clearing_radii[:, None]).any(axis=0)
    for path, radius in zip(paths.T, path_radii, strict=True):
        is_removed[_find_points_near(centers, path, radius)] = True
    return cylinders[~is_removed]


def _find_points_near(points: Array, vertices: Array, radius: float) -> Ints:
    """Return the indices, with repeats, of the `points`, sorted by x, within `radius` of `vertices`."""
    first_indices = points.real.searchsorted(vertices.real - radius)
    counts = points.real.searchsorted(vertices.real + radius) - first_indices
    indices = np.arange(counts.sum()) + (first_indices + counts - counts.cumsum()).repeat(counts)
    offsets = points[indices] - vertices.repeat(counts)
    return indices[offsets.real**2 + offsets.imag**2 < radius**2]


def generate_furniture(rng: np.random.Generator, size: float, obstacle_count: int) -> Obstacles:
    """Generate `obstacle_count` pillars, boxes, Ls and Us at uniform poses."""
    centers = size * rng.random((obstacle_count, 2))
    kinds = rng.random(obstacle_count)
    sizes = sample_between(rng, 0.25, 1.4, (obstacle_count, 2))
    angles_rad = 2 * np.pi * rng.random(obstacle_count)
    polygons = []
    for name, low, high, scale in _FURNITURE_KINDS:
        selected = (low <= kinds) & (kinds < high)
        polygons += shapes.place_shapes(
            name, centers[selected], scale * sizes[selected], angles_rad[selected]
        )
    pillars = np.column_stack([centers, 0.05 + 0.25 * sizes[:, 0] ** 2])
    return pillars[kinds < _PILLAR_PROBABILITY], polygons
