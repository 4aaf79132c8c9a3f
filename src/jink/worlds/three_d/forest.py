"""The generator of forests with leaning trunks and branches."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from jink.core.config import NonNegative
from jink.geometry.solids import compute_axes, make_cylinders
from jink.worlds.three_d.halls import Enclosure, LengthRange, remove_solids_at_endpoints
from jink.worlds.three_d.world import MAX_SOLID_COUNT, World3d

_END_MARGIN_M = 4.0
_MAX_TILT_RAD = 0.12
_TRUNK_OVERLENGTH = 1.1  # a leaning trunk's end caps stay beyond the floor and the ceiling
_MIN_BRANCH_HEIGHT_M = 0.8
_BRANCH_RADIUS_RANGE_M = (0.04, 0.1)
_BRANCH_LENGTH_RANGE_M = (1.0, 2.5)
_BRANCH_ZENITH_RANGE_RAD = (0.7, 1.7)


class BranchedForest(Enclosure):
    """Trees at uniform positions, to be crossed along +x."""

    generator: Literal["forest"] = "forest"
    width_m: Annotated[float, Field(ge=2, le=500)] = 16.0
    height_m: Annotated[float, Field(ge=2, le=100)] = 5.0
    trees_per_m2: Annotated[NonNegative, Field(le=10)] = 0.08
    """Density of a forest."""
    trunk_radius_m: LengthRange = (0.1, 0.35)
    """Range of a trunk's radius."""
    branches: Annotated[int, Field(ge=0, le=100)] = 3
    """Number of branches on a tree."""

    @property
    def tree_count(self) -> int:
        return round(self.trees_per_m2 * self.width_m * max(self.length_m - 2 * _END_MARGIN_M, 0))

    @model_validator(mode="after")
    def _check_solid_count(self) -> Self:
        if (solid_count := self.tree_count * (1 + self.branches)) > MAX_SOLID_COUNT:
            raise ValueError(
                f"trees_per_m2={self.trees_per_m2:g} and branches={self.branches} give {solid_count:,} "
                f"solids in a forest of this length_m and width_m; the limit is {MAX_SOLID_COUNT:,}"
            )
        return self

    def generate_world(self, rng: np.random.Generator) -> World3d:
        """Sample a world."""
        tree_count = self.tree_count
        half_size_m = (self.length_m / 2 - _END_MARGIN_M, self.width_m / 2, 0)
        centers_m = (self.length_m / 2, 0, self.height_m / 2) + rng.uniform(
            -1, 1, (tree_count, 3)
        ) * half_size_m
        axes = compute_axes(0, *rng.uniform(0, (_MAX_TILT_RAD, 2 * np.pi), (tree_count, 2)).T)
        radii_m = rng.uniform(*self.trunk_radius_m, tree_count)
        trunks = make_cylinders(centers_m, radii_m, _TRUNK_OVERLENGTH * self.height_m, axes)

        trees = np.arange(tree_count).repeat(self.branches)
        heights_m = rng.uniform(_MIN_BRANCH_HEIGHT_M, self.height_m, (len(trees), 1))
        roots_m = centers_m[trees] + (heights_m - self.height_m / 2) * axes[trees, 2]
        zeniths_rad = rng.uniform(*_BRANCH_ZENITH_RANGE_RAD, len(trees))
        branch_axes = compute_axes(0, zeniths_rad, rng.uniform(0, 2 * np.pi, len(trees)))
        lengths_m = rng.uniform(*_BRANCH_LENGTH_RANGE_M, len(trees))
        branches = make_cylinders(
            roots_m + lengths_m[:, None] / 2 * branch_axes[:, 2],
            rng.uniform(*_BRANCH_RADIUS_RANGE_M, len(trees)),
            lengths_m,
            branch_axes,
        )
        solids = np.concatenate([trunks, branches])
        return remove_solids_at_endpoints(self._make_crossing(solids, rng), solids, rng)
