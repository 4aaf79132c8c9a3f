"""Logs which region of a fixed world is selected."""

import logging
import math
import threading
from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np

from jink.worlds.clearance import Region
from jink.worlds.free_space import RegionLabels, label_regions
from jink.worlds.world import Point, World

_MAX_LISTED_REGIONS = 3
_MIN_LISTED_AREA_M2 = 0.1
_BOUNDS_HINT = "so it may include the outdoors. Bound it with --bounds-m LEFT,BOTTOM,RIGHT,TOP."

_logger = logging.getLogger("jink.regions")
_report_lock = threading.Lock()  # evaluation builds its batches on several threads
_reported_points_m: WeakKeyDictionary[World, list[Point]] = WeakKeyDictionary()


def find_and_report_region(
    world: World, radius_m: float, named_points_m: Mapping[str, Point] | None = None
) -> Region:
    """Select the region of `world`, and log it once if other regions exist or it is not enclosed.

    Args:
        world: A world that is the same in every episode.
        radius_m: The radius of the disc that bounds the vehicle.
        named_points_m: Points that the region must contain, by the name of their setting.

    Returns:
        The region in which the vehicle starts and finds its goals.

    Raises:
        JinkError: If there is no region, or the named points do not all lie in one.
    """
    regions = label_regions(world, radius_m)
    label, reason = regions.select_region(named_points_m or {})
    with _report_lock:
        reported_points_m = _reported_points_m.setdefault(world, [])
        is_new = all(regions.find_label_near(point_m) != label for point_m in reported_points_m)
        if is_new:
            reported_points_m.append(_find_interior_point(regions, label))
    if is_new:
        options = " and ".join(f"--{name}" for name in named_points_m or {}) or "--inside-m X,Y"
        if message := _describe_selection(regions, label, reason, options):
            _logger.warning(message)
        if not world.walled and label in regions.find_border_labels():
            _logger.warning("The region reaches the border of the map's image, %s", _BOUNDS_HINT)
        elif label in regions.find_exterior_labels():
            _logger.warning("The region is not enclosed by the world's own walls, %s", _BOUNDS_HINT)
    return regions.get_region(label)


def _describe_selection(regions: RegionLabels, label: int, reason: str, options: str) -> str | None:
    """Return a message that lists the alternatives to `label`, except those smaller than the vehicle."""
    areas_m2 = regions.cell_counts * regions.raster.cell_m**2
    min_area_m2 = max(math.pi * regions.radius_m**2, _MIN_LISTED_AREA_M2)
    other_labels = [
        int(other_label)
        for other_label in np.argsort(-areas_m2)
        if other_label != label and areas_m2[other_label] >= min_area_m2
    ]
    if not other_labels:
        return None

    def describe_region(region_label: int) -> str:
        x_m, y_m = _find_interior_point(regions, region_label)
        return f"{areas_m2[region_label]:.1f} m² at {x_m:z.2f},{y_m:z.2f}"

    alternatives = "; ".join(map(describe_region, other_labels[:_MAX_LISTED_REGIONS]))
    return (
        f"The world has {len(other_labels) + 1} separate regions. Using {reason}: {describe_region(label)}. "
        f"Choose another with {options}: {alternatives}"
        f"{'; ...' if len(other_labels) > _MAX_LISTED_REGIONS else '.'}"
    )


def _find_interior_point(regions: RegionLabels, label: int) -> Point:
    """Return the center of a cell of the region that is farthest from the region's boundary."""
    cells = regions.labels == label
    from scipy import ndimage  # generated worlds do not need it

    rows, columns = ndimage.find_objects(cells.view(np.uint8))[0]
    depths = ndimage.distance_transform_cdt(np.pad(cells[rows, columns], 1), "taxicab")[1:-1, 1:-1]
    row, column = np.unravel_index(depths.argmax(), depths.shape)
    x_m, y_m = regions.raster.get_cell_centers_m(rows.start + row, columns.start + column).tolist()
    return x_m, y_m
