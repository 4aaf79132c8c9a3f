"""Finds the obstacles that scans show and the map lacks, and forgets those that later scans see through."""

import math

import numpy as np

from jink.core.arrays import Array, Bools, Floats
from jink.routes.costmap import Costmap
from jink.vehicles.car.config import Car

_SENSING_RANGE_RADII = 30
_MAP_TOLERANCE_M = 0.15  # a return this near a mapped obstacle is attributed to it, as by localization error
_MAP_TOLERANCE_HALF_WIDTHS = 1.5  # at most, so that the ignored strip beside a wall is too narrow to drive in
_CLEARING_MARGIN_M = 0.1
_NEIGHBOR_BEAMS = np.array([[-1], [0], [1]])


class ObstacleDetector:
    """Interprets scans along the beams of `car`, taken at poses in the map frame."""

    def __init__(self, car: Car) -> None:
        self.range_m = min(car.range_m, _SENSING_RANGE_RADII * car.bounding_radius_m)
        """Longer ranges are not read."""
        self._car = car
        self._laser_m = complex(*car.laser_m)
        self._directions = np.exp(1j * car.bearings_rad)
        self._body_ranges_m = car.compute_footprint_ranges(car.bearings_rad)
        self._map_tolerance_m = min(_MAP_TOLERANCE_M, _MAP_TOLERANCE_HALF_WIDTHS * min(car.half_extents_m))

    def find_unmapped_returns(
        self, costmap: Costmap, positions_m: Array, headings: Array, ranges_m: Floats
    ) -> list[Array]:
        """Return, for each robot, the map-frame returns that are not near an obstacle of `costmap`.

        Args:
            costmap: The map.
            positions_m: [robots].
            headings: [robots]: unit vectors.
            ranges_m: [robots, beams]. NaN is no measurement.
        """
        is_return = (ranges_m > self._body_ranges_m) & (ranges_m < np.float32(self.range_m))
        robots, beams = np.nonzero(is_return)
        body_points_m = ranges_m[is_return] * self._directions[beams] + self._laser_m
        points_m = positions_m[robots] + headings[robots] * body_points_m
        is_unmapped = costmap.get_clearances(points_m) > self._map_tolerance_m
        return np.split(points_m[is_unmapped], robots[is_unmapped].searchsorted(range(1, len(ranges_m))))

    def find_cleared_points(
        self, points_m: Array, position_m: complex, heading: complex, ranges_m: Floats
    ) -> Bools:
        """Return whether the three beams nearest to each of `points_m` all pass beyond it."""
        car = self._car
        offsets_m = (points_m - position_m) * heading.conjugate() - self._laser_m
        fov_rad = math.radians(car.fov_deg)
        beams = np.rint((np.angle(offsets_m) / fov_rad + 0.5) * (car.beams - 1)).astype(int)
        free_ranges_m = ranges_m.take(beams + _NEIGHBOR_BEAMS, mode="clip").min(axis=0).clip(max=self.range_m)
        return (beams >= 0) & (beams < car.beams) & (free_ranges_m > np.abs(offsets_m) + _CLEARING_MARGIN_M)


def find_points_near(points_m: Array, targets_m: Array, max_distance_m: float) -> Bools:
    """Return whether each of `points_m` is within `max_distance_m` of any of `targets_m`."""
    return np.abs(points_m[:, None] - targets_m).min(axis=1, initial=np.inf) <= max_distance_m
