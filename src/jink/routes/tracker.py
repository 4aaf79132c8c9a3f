"""Tracks the progress of many robots along their paths, and selects each robot's lookahead point."""

import math

import numpy as np

from jink.core.arrays import Array, Bools, Floats, Ints

_LOOKAHEAD_SAMPLES = 12
_WINDOW = np.arange(_LOOKAHEAD_SAMPLES + 1)
_LENGTH_EPSILON_M = 1e-9


class PathTracker:
    """Holds one path per robot, resampled at equal intervals. Progress never decreases.

    Args:
        robot_count: The number of robots.
        spacing_m: The largest interval, and the distance by which a robot may cut a corner.
        tolerance_m: The distance within which a robot has reached a point.
    """

    def __init__(self, robot_count: int, spacing_m: float, tolerance_m: float) -> None:
        self._spacing_m = spacing_m
        self._tolerance_m = tolerance_m
        self.lookahead_m = _LOOKAHEAD_SAMPLES * spacing_m
        self._samples_m = np.zeros((robot_count, 1), complex)
        self._last_indices = np.zeros(robot_count, int)
        self._lookahead_indices = np.zeros(robot_count, int)
        self.progress_indices = np.zeros(robot_count, int)
        """The sample that each robot has reached."""

    def set_path(self, index: int, vertices_m: Array) -> None:
        """Start robot `index` at the beginning of the polyline through `vertices_m`."""
        distances_m = np.concatenate([[0], np.abs(np.diff(vertices_m)).cumsum()])
        sample_count = math.ceil(distances_m[-1] / self._spacing_m) + 1
        if sample_count > self._samples_m.shape[1]:
            self._samples_m = np.pad(self._samples_m, [(0, 0), (0, sample_count)])
        sample_distances_m = np.linspace(0, distances_m[-1], sample_count)
        self._samples_m[index, :sample_count] = np.interp(sample_distances_m, distances_m, vertices_m)
        self._last_indices[index] = sample_count - 1
        self._lookahead_indices[index] = 0
        self.progress_indices[index] = 0

    def join_path(self, index: int, position_m: complex) -> None:
        """Skip to the first sample that is about as near to `position_m` as any, so that a loop is kept."""
        distances_m = np.abs(self.get_remaining_path(index) - position_m)
        self.progress_indices[index] += np.argmax(distances_m <= distances_m.min() + self.lookahead_m / 2)
        self._lookahead_indices[index] = self.progress_indices[index]

    def get_remaining_path(self, index: int) -> Array:
        """Return the samples that robot `index` has not passed."""
        return self._samples_m[index, self.progress_indices[index] : self._last_indices[index] + 1]

    def update_progress(self, positions_m: Array) -> Array:
        """Advance each robot to its nearest sample up to the lookahead point, and return the new such point.

        The lookahead point is the farthest sample of the window whose chord stays within `spacing_m` of the
        path, so it is never behind a wall that the path goes around.
        """
        robots = np.arange(len(positions_m))[:, None]
        indices = np.minimum(self.progress_indices[:, None] + _WINDOW, self._last_indices[:, None])
        samples_m = self._samples_m[robots, indices]
        offsets_m = samples_m[:, 1:] - samples_m[:, :1]
        lengths_m = np.abs(offsets_m) + _LENGTH_EPSILON_M
        angles_rad = np.angle(offsets_m * offsets_m[:, :1].conj())
        half_widths_rad = np.arcsin(np.minimum(1, self._spacing_m / lengths_m))
        is_visible = (
            (angles_rad >= np.maximum.accumulate(angles_rad - half_widths_rad, axis=1))
            & (angles_rad <= np.minimum.accumulate(angles_rad + half_widths_rad, axis=1))
            & (lengths_m >= np.maximum.accumulate(lengths_m, axis=1))
        )
        visible_counts = np.logical_and.accumulate(is_visible, axis=1).sum(axis=1, keepdims=True)
        distances_m = np.where(visible_counts >= _WINDOW, np.abs(samples_m - positions_m[:, None]), np.inf)
        is_reached = distances_m[robots, visible_counts] <= self._tolerance_m
        steps = np.where(is_reached, visible_counts, distances_m.argmin(axis=1, keepdims=True))
        self.progress_indices = indices[robots, steps][:, 0]
        self._lookahead_indices = indices[robots, visible_counts][:, 0]
        return samples_m[robots, visible_counts][:, 0]

    @property
    def is_on_last_segment(self) -> Bools:
        """Whether each robot's lookahead point is the end of its path."""
        return self._lookahead_indices == self._last_indices

    @property
    def lengths_beyond_lookahead_m(self) -> Floats:
        """The length of each path from the lookahead point to the end, to within one interval."""
        return (self._last_indices - self._lookahead_indices) * self._spacing_m

    def select_robots(self, indices: Ints) -> None:
        """Keep only the robots at `indices`."""
        self._samples_m = self._samples_m[indices]
        self._last_indices = self._last_indices[indices]
        self._lookahead_indices = self._lookahead_indices[indices]
        self.progress_indices = self.progress_indices[indices]
