"""The generator of indoor worlds for real cars: clutter, rooms, corridors and race tracks."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from jink.core.config import Fraction, NonNegative, make_optional_field
from jink.worlds.generators.clutter import Obstacles, generate_clutter, generate_clutter_band, sample_between
from jink.worlds.generators.floor_plans import (
    generate_corridors,
    generate_hairpin_track,
    generate_rooms,
    generate_switchbacks,
    generate_track,
)
from jink.worlds.generators.obstacles import Length
from jink.worlds.generators.thin_obstacles import generate_thin_obstacles
from jink.worlds.moving import MovingObstacleSettings
from jink.worlds.world import World

_GENERATORS = {
    "clutter": generate_clutter,
    "rooms": generate_rooms,
    "corridors": generate_corridors,
    "tracks": generate_track,
}
_HAIRPIN_GENERATORS = {"corridors": generate_switchbacks, "tracks": generate_hairpin_track}
_MIN_SIZE_GAPS = 8
_MAX_SIZE_GAPS = 100

_THIN_ROOMS_PROBABILITY = 0.4  # the other worlds with thin obstacles have nothing else
# Groups of four legs per square of side `gap_m`.
_THIN_DENSITY_IN_ROOMS = (0.02, 0.07)
_THIN_DENSITY_ALONE = (0.04, 0.2)


class IndoorGenerator(MovingObstacleSettings):
    """Samples one kind of world by the weights.

    Every length is a multiple of `gap_m`, so one generator suits both a small robot and a fast car.
    """

    generator: Literal["places"] = "places"
    size_m: Length = 9.0
    """World size: the side of the square."""
    gap_m: Annotated[float, Field(ge=0.05, le=100)] = 0.75
    """Minimum passage width: that of the narrowest doors and corridors. All other lengths scale with it."""
    clutter: NonNegative = 0.0
    """Sampling weight of fields of cylinders, clusters and shapes."""
    rooms: NonNegative = 0.0
    """Sampling weight of furnished rooms with doors."""
    corridors: NonNegative = 0.0
    """Sampling weight of corridors with junctions and dead ends."""
    tracks: NonNegative = 0.0
    """Sampling weight of closed race tracks."""
    thin_obstacles: Fraction = make_optional_field(0.0)
    """Fraction of the worlds that have chair legs, table legs and posts of 8 to 30 mm, alone or in rooms."""
    hairpins: Fraction = make_optional_field(0.0)
    """Fraction of the corridors and tracks that have acute corners or switchbacks."""

    open_areas: Fraction = make_optional_field(0.0)
    """Fraction of the cluttered worlds whose clutter is a band, with open floor on both sides."""

    @model_validator(mode="after")
    def _check_weights_and_size(self) -> Self:
        if not any(getattr(self, kind) for kind in _GENERATORS):
            raise ValueError(f"the weights {', '.join(_GENERATORS)} are all 0; expected one above 0")
        if not _MIN_SIZE_GAPS <= self.size_m / self.gap_m <= _MAX_SIZE_GAPS:
            raise ValueError(
                f"size_m must be {_MIN_SIZE_GAPS} to {_MAX_SIZE_GAPS} times gap_m; "
                f"got size_m={self.size_m:g} and gap_m={self.gap_m:g}"
            )
        return self

    def generate_world(self, rng: np.random.Generator) -> World:
        """Sample a world."""
        has_thin_obstacles = self.thin_obstacles and rng.random() < self.thin_obstacles
        generate = self._generate_thin_obstacles if has_thin_obstacles else self._generate_weighted_kind
        circles, polygons = generate(rng, self.size_m / self.gap_m)
        scaled_polygons = tuple(polygon * self.gap_m for polygon in polygons)
        return World(
            (self.size_m, self.size_m),
            circles * self.gap_m,
            scaled_polygons,
            moving_obstacles=self.get_moving_obstacles(),
        )

    def _generate_weighted_kind(self, rng: np.random.Generator, size: float) -> Obstacles:
        cumulative_weights = np.cumsum([getattr(self, kind) for kind in _GENERATORS])
        kind_index = np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1], "right")
        kind = list(_GENERATORS)[kind_index]
        if kind == "clutter" and self.open_areas and rng.random() < self.open_areas:
            return generate_clutter_band(rng, size)
        has_hairpins = kind in _HAIRPIN_GENERATORS and self.hairpins and rng.random() < self.hairpins
        return (_HAIRPIN_GENERATORS if has_hairpins else _GENERATORS)[kind](rng, size)

    def _generate_thin_obstacles(self, rng: np.random.Generator, size: float) -> Obstacles:
        has_rooms = rng.random() < _THIN_ROOMS_PROBABILITY
        circles, polygons = generate_rooms(rng, size) if has_rooms else (np.empty((0, 3)), [])
        density = sample_between(rng, *(_THIN_DENSITY_IN_ROOMS if has_rooms else _THIN_DENSITY_ALONE))
        thin_circles_m = generate_thin_obstacles(rng, self.size_m, round(density * size**2))
        return np.concatenate([circles, thin_circles_m / self.gap_m]), polygons

    def find_unused_settings(self) -> dict[str, str]:
        unused = {} if self.corridors or self.tracks else {"hairpins": "without corridors or tracks"}
        if not self.clutter:
            unused["open_areas"] = "without clutter"
        return super().find_unused_settings() | unused
