"""Open arenas with moving obstacles, scaled to a car's speed and size."""

from typing import NamedTuple

import numpy as np

from jink.worlds.generators.clutter import generate_furniture, sample_between
from jink.worlds.moving import MovingObstacleSettings
from jink.worlds.world import World

MAX_ARENA_OBSTACLES = 25
_PEDESTRIAN_RADIUS_M = (0.2, 0.3)

_FAST_SPEED_M_S = 2.0
_REFERENCE_RADIUS_M = 0.35  # arenas grow in proportion for a car with a larger bounding radius
# Each of these is interpolated between its values for a stationary car and for one at `_FAST_SPEED_M_S`.
_MIN_SIZE_M = (5.0, 8.0)
_MAX_SIZE_M = (10.0, 24.0)
_MAX_GOAL_DISTANCE_M = (7.0, 22.0)
_SCRIPTED_PROBABILITY = (0.1, 0.6)
_MAX_SCRIPTED_SPEED_M_S = (0.25, 2.5)
_NON_YIELDING_SCALE = (0.0, 1.0)

_MIN_ASPECT_RATIO = 0.6
_ENCLOSED_PROBABILITY = 0.5  # in the other arenas, each side has a wall with `_WALL_PROBABILITY`
_WALL_PROBABILITY = 0.6
_CLUTTER_PROBABILITY = 0.3
_MAX_CLUTTER_PER_M2 = 0.04

_SCRIPTED_COUNTS = (3, MAX_ARENA_OBSTACLES)
_SCRIPTED_RADIUS_M = (0.2, 0.6)
_MIN_SCRIPTED_SPEED_M_S = 0.2
_MIN_AREA_PER_SCRIPTED_M2 = 9.0
_PEDESTRIAN_COUNTS = (4, 16)
_PEDESTRIAN_SPEED_M_S = (0.5, 1.5)
_MIN_AREA_PER_PEDESTRIAN_M2 = 5.0
_YIELD_DISTANCE_M = (0.8, 2.5)


class ArenaGenerator(NamedTuple):
    """A slower car gets smaller arenas, slower scripted obstacles, and more pedestrians who yield."""

    speed_m_s: float
    bounding_radius_m: float
    is_enclosed: bool
    """Whether every side must have a wall, as for a car without a goal."""

    @property
    def max_goal_distance_m(self) -> float:
        return self._length_scale * self._interpolate_by_speed(_MAX_GOAL_DISTANCE_M)

    @property
    def _length_scale(self) -> float:
        return max(1.0, self.bounding_radius_m / _REFERENCE_RADIUS_M)

    def _interpolate_by_speed(self, values: tuple[float, float]) -> float:
        return values[0] + (values[1] - values[0]) * min(1.0, self.speed_m_s / _FAST_SPEED_M_S)

    def generate_world(self, rng: np.random.Generator) -> World:
        """Sample an arena."""
        min_size_m = self._length_scale * self._interpolate_by_speed(_MIN_SIZE_M)
        width_m = sample_between(
            rng, min_size_m, self._length_scale * self._interpolate_by_speed(_MAX_SIZE_M)
        )
        height_m = sample_between(rng, max(min_size_m, _MIN_ASPECT_RATIO * width_m), width_m)
        size_m = (width_m, height_m)

        walls = World(size_m).lines
        if not self.is_enclosed and rng.random() >= _ENCLOSED_PROBABILITY:
            walls = walls[rng.random(len(walls)) < _WALL_PROBABILITY]
        clutter_count = 0
        if rng.random() < _CLUTTER_PROBABILITY:
            clutter_count = 1 + int(rng.random() * _MAX_CLUTTER_PER_M2 * height_m**2)
        circles, polygons = generate_furniture(rng, height_m, clutter_count)
        offset_m = (rng.random() * (width_m - height_m), 0.0)  # of the square that contains the clutter
        return World(
            size_m,
            circles + np.array([*offset_m, 0.0]),
            tuple(polygon + offset_m for polygon in polygons),
            walls,
            walled=False,
            moving_obstacles=self._sample_moving_obstacles(rng, width_m * height_m),
        )

    def _sample_moving_obstacles(self, rng: np.random.Generator, area_m2: float) -> MovingObstacleSettings:
        if rng.random() < self._interpolate_by_speed(_SCRIPTED_PROBABILITY):
            speed_limit_m_s = self._interpolate_by_speed(_MAX_SCRIPTED_SPEED_M_S)
            max_speed_m_s = max(_MIN_SCRIPTED_SPEED_M_S, speed_limit_m_s * sample_between(rng, 0.4, 1) ** 0.5)
            min_speed_m_s = max(_MIN_SCRIPTED_SPEED_M_S, max_speed_m_s * sample_between(rng, -0.2, 0.6))
            return MovingObstacleSettings(
                scripted_obstacles=_sample_count(rng, _SCRIPTED_COUNTS, area_m2 / _MIN_AREA_PER_SCRIPTED_M2),
                scripted_radius_m=_SCRIPTED_RADIUS_M,
                scripted_speed_m_s=(min_speed_m_s, max_speed_m_s),
            )
        # All pedestrians yield in a quarter of the arenas. For a fast car, none does in another quarter.
        non_yielding_fraction = min(max(sample_between(rng, -0.5, 1.5), 0.0), 1.0)
        return MovingObstacleSettings(
            pedestrians=_sample_count(rng, _PEDESTRIAN_COUNTS, area_m2 / _MIN_AREA_PER_PEDESTRIAN_M2),
            pedestrian_radius_m=_PEDESTRIAN_RADIUS_M,
            pedestrian_speed_m_s=_PEDESTRIAN_SPEED_M_S,
            yield_distance_m=self._length_scale * sample_between(rng, *_YIELD_DISTANCE_M),
            non_yielding_fraction=non_yielding_fraction * self._interpolate_by_speed(_NON_YIELDING_SCALE),
        )


def _sample_count(rng: np.random.Generator, counts: tuple[int, int], capacity: float) -> int:
    """Sample an integer uniformly from the closed interval `counts`, up to `capacity` where possible."""
    min_count, max_count = counts
    return int(sample_between(rng, min_count, max(min_count, min(max_count, int(capacity))) + 1))
