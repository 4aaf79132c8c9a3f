"""The connected regions of a world's free space, and the selection of the one to drive in."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jink.backends.jit import kernel
from jink.core.arrays import Bools, Floats, Ints
from jink.core.errors import JinkError
from jink.worlds.clearance import Region, compute_clearance
from jink.worlds.collision import is_inside_polygons
from jink.worlds.components import label_components
from jink.worlds.region_selection import RegionSelection, Window, select_default_region
from jink.worlds.world import Point, World

_POINT_TOLERANCE_RADII = 0.9  # a point this near a region belongs to it, since no wall fits in between
_OUTSIDE_TOLERANCE_RADII = 2.5  # `World.outside_m` may lie in a corner of the border
_BORDER_MARGIN_CELLS = 1.5  # beyond one radius from a map's border, so that a sample is in a region's cell


class NoFreeSpaceError(JinkError):
    """The vehicle fits nowhere in a world."""


class RegionLabels(NamedTuple):
    """All the connected regions of a world, for a disc of `radius_m`."""

    world: World
    radius_m: float
    raster: Region
    labels: Ints
    """[rows, columns]: the connected component of each cell, or 0."""
    cell_counts: Ints
    """The size of each component, or 0 for a component inside a solid."""

    def get_region(self, label: int) -> Region:
        """Return the region whose cells have `label`."""
        return self.raster._replace(cells=self.labels == label)

    def find_label_near(self, point_m: Point, tolerance_radii: float = _POINT_TOLERANCE_RADII) -> int:
        """Return the label of the region nearest to `point_m`, or 0 if none is within the tolerance."""
        tolerance_m = tolerance_radii * self.radius_m + self.raster.cell_m
        labels = self.labels[self.raster.get_window(point_m, tolerance_m)]
        cropped_raster = self.raster.crop_around(point_m, tolerance_m)._replace(
            cells=self.cell_counts[labels] > 0
        )
        nearest_m = cropped_raster.find_nearest_cell(point_m, tolerance_m)
        return 0 if nearest_m is None else int(labels[cropped_raster.get_cell_indices(nearest_m)])

    def find_border_labels(self) -> set[int]:
        """Return the labels of the regions that no wall separates from the border of a map's image."""
        if not self.world.occupancy:
            return set()
        inset_m = self.radius_m + _BORDER_MARGIN_CELLS * self.raster.cell_m
        labels = self.labels[self.raster.get_cell_indices(self.world.occupancy.sample_open_border(inset_m))]
        return set(labels[self.cell_counts[labels] > 0].tolist())

    def select_region(self, named_points_m: Mapping[str, Point]) -> RegionSelection:
        """Select the region that contains the named points and the world's `inside_m`, or else the default.

        Args:
            named_points_m: Points that the region must contain, by the name of their setting.

        Returns:
            The selected region.

        Raises:
            JinkError: If a point lies in no region, or two lie in different regions.
        """
        if self.world.inside_m:
            named_points_m = {**named_points_m, "inside_m point": self.world.inside_m}
        if named_points_m:
            return self._select_named_region(named_points_m)
        if not self.world.is_imported or np.count_nonzero(self.cell_counts) == 1:
            return RegionSelection(int(self.cell_counts.argmax()), "the largest region")
        rows, columns = window = self._find_obstacle_window()
        origin_row, origin_column = self.raster.get_cell_indices((0.0, 0.0))
        is_origin_inside = (
            rows.start <= origin_row < rows.stop and columns.start <= origin_column < columns.stop
        )
        return select_default_region(
            np.where(self.cell_counts[self.labels] > 0, self.labels, 0),
            self.find_exterior_labels(),
            self.find_label_near((0.0, 0.0)) if is_origin_inside else 0,
            window,
        )

    def _select_named_region(self, named_points_m: Mapping[str, Point]) -> RegionSelection:
        descriptions: dict[int, str] = {}
        for name, point_m in named_points_m.items():
            description = f"the {name} at ({point_m[0]:.4g}, {point_m[1]:.4g})"
            label = self.find_label_near(point_m)
            if not label:
                raise JinkError(
                    f"{description} is inside a wall or unknown space, outside the world, "
                    f"or in a gap too narrow for the car's radius of {self.radius_m:.2g} m"
                )
            descriptions.setdefault(label, description)
        if len(descriptions) > 1:
            raise JinkError(
                f"{' and '.join(descriptions.values())} are in separate regions: "
                f"no passage between them fits the car's radius of {self.radius_m:.2g} m"
            )
        label, description = descriptions.popitem()
        return RegionSelection(label, f"the region of {description}")

    def find_exterior_labels(self) -> set[int]:
        """Return the labels of the regions that lie outside all walls."""
        if self.world.outside_m is None:
            return set()
        if self.world.occupancy:
            return self.find_border_labels()
        return {self.find_label_near(self.world.outside_m, _OUTSIDE_TOLERANCE_RADII)} - {0}

    def _find_obstacle_window(self) -> Window:
        """Return the rows and columns of the bounding box of all obstacles except the world's border."""
        world = self.world
        centers_m, radii_m = np.hsplit(world.circles, [2])
        points_m = [centers_m - radii_m, centers_m + radii_m, world.walls, world.edges]
        if world.occupancy:
            points_m.append(world.occupancy.find_obstacle_corners())
        rows, columns = self.raster.get_cell_indices(
            np.concatenate([part.reshape(-1, 2) for part in points_m])
        )
        if not len(rows):
            return slice(0, self.labels.shape[0]), slice(0, self.labels.shape[1])
        return slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)


def label_regions(world: World, radius_m: float, min_cell_m: float = 0.0) -> RegionLabels:
    """Find all the connected regions through which a disc can move.

    Args:
        world: The world.
        radius_m: The radius of the disc.
        min_cell_m: A lower limit on the raster's cell size.

    Returns:
        The regions, of which there is at least one.

    Raises:
        NoFreeSpaceError: If the disc fits nowhere.
    """
    raster = compute_clearance(world, radius_m, min_cell_m)
    labels, cell_counts, sample_cells = label_components(raster.cells)
    samples_m = raster.get_cell_centers_m(*np.unravel_index(sample_cells, labels.shape))
    is_free = np.zeros(len(cell_counts), bool)
    _mark_free_points(world.edges, world.outline, samples_m, is_free)
    is_free[0] = False
    if not is_free.any():
        raise NoFreeSpaceError(
            f"the world has too little free space for the car: no point has a clearance of {radius_m:.3g} m"
        )
    return RegionLabels(world, radius_m, raster, labels, cell_counts * is_free)


def find_region(world: World, radius_m: float, min_cell_m: float = 0.0) -> Region:
    """Return the region at the world's `inside_m`, or else the default region, for a disc of `radius_m`.

    Raises:
        JinkError: If the disc fits nowhere, or `inside_m` lies in no region.
    """
    regions = label_regions(world, radius_m, min_cell_m)
    return regions.get_region(regions.select_region({}).label)


def select_free_points(world: World, points_m: Floats) -> Floats:
    """Return those of `points_m` [n, 2] that lie outside every polygon and, in a map, in its free space."""
    is_free = np.zeros(len(points_m), bool)
    _mark_free_points(world.edges, world.outline, points_m, is_free)
    return points_m[is_free]


@kernel
def _mark_free_points(edges: Floats, map_outline: Floats, points_m: Floats, is_free: Bools) -> None:
    """Mark the points that lie outside every polygon and, in a map, inside its free space."""
    for index in range(len(points_m)):
        x_m, y_m = points_m[index]
        is_mapped = len(map_outline) == 0 or is_inside_polygons(map_outline, x_m, y_m)
        is_free[index] = is_mapped and not is_inside_polygons(edges, x_m, y_m)
