"""Selects the default region among the connected components of a world's free space.

Regions are compared by topology, and by their size within the bounding box of the obstacles, so the
free margin around a drawing has no effect on the selection.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Ints
from jink.worlds.components import label_components

type Window = tuple[slice, slice]

_MIN_AREA_FRACTION = 0.05  # of the largest region's area: a smaller region needs a large extent to count
_MIN_EXTENT_FRACTION = 0.5  # of the largest region's extent
_BUILDING_EXTENT_FRACTION = 0.75  # an enclosed region of this relative extent is what the world depicts
_MIN_INFIELD_FRACTION = 0.5  # of a track's extent: a smaller hole is an obstacle
_MAX_TRACK_CANDIDATES = 16  # only this many regions, those of the largest extent, are searched for holes


class RegionSelection(NamedTuple):
    """A region's label, and a phrase for users that says why it was selected."""

    label: int
    reason: str


class _Track(NamedTuple):
    label: int
    infield_labels: frozenset[int]


def select_default_region(
    labels: Ints, exterior_labels: Collection[int], origin_label: int, obstacle_window: Window
) -> RegionSelection:
    """Select the region to drive in when `start`, `goal` and `inside_m` are unset.

    In order of preference, this is the region at the origin, a closed track, the enclosed region of the
    largest extent, and the exterior.

    Args:
        labels: [rows, columns]: the region of each cell, or 0 outside all regions. Some label is nonzero.
        exterior_labels: The regions that lie outside all walls.
        origin_label: The region at the frame's origin, or 0 if the origin is in no region or outside
            `obstacle_window`.
        obstacle_window: The rows and columns of the obstacles' bounding box.

    Returns:
        The selected region.
    """
    from scipy import ndimage  # generated worlds do not need it

    cropped_labels = labels[obstacle_window] if labels[obstacle_window].any() else labels
    areas = np.bincount(cropped_labels.ravel())
    windows = {
        label: window for label, window in enumerate(ndimage.find_objects(cropped_labels), 1) if window
    }
    extents = {label: _compute_extent(window) for label, window in windows.items()}
    labels_by_extent = sorted(extents, key=extents.__getitem__, reverse=True)
    max_extent = extents[labels_by_extent[0]]
    min_area = _MIN_AREA_FRACTION * areas[1:].max()
    significant_labels = [
        label
        for label in labels_by_extent
        if areas[label] >= min_area or extents[label] >= _MIN_EXTENT_FRACTION * max_extent
    ]
    enclosed_labels = [label for label in significant_labels if label not in exterior_labels]
    track_candidates = [label for label in labels_by_extent if label not in exterior_labels]
    track = _find_track(
        cropped_labels, {label: windows[label] for label in track_candidates[:_MAX_TRACK_CANDIDATES]}
    )

    if origin_label in exterior_labels:
        has_building = (
            enclosed_labels and extents[enclosed_labels[0]] >= _BUILDING_EXTENT_FRACTION * max_extent
        )
        use_origin = not (track or has_building)
    elif track and origin_label in track.infield_labels:
        use_origin = not exterior_labels  # with no exterior, the ring may be the grounds around a building
    else:
        use_origin = origin_label in significant_labels or (track is not None and origin_label == track.label)

    if use_origin:
        return RegionSelection(origin_label, "the region at the origin")
    if track:
        return RegionSelection(track.label, "the closed track")
    if enclosed_labels:
        return RegionSelection(enclosed_labels[0], "the enclosed region of the largest extent")
    return RegionSelection(max(significant_labels, key=areas.__getitem__), "the largest region")


def _compute_extent(window: Window) -> float:
    """Return the diagonal of a bounding box, in cells."""
    rows, columns = window
    return float(np.hypot(rows.stop - rows.start, columns.stop - columns.start))


def _find_track(labels: Ints, windows: dict[int, Window]) -> _Track | None:
    """Return the first region of `windows` that is a ring around an infield with no other such ring in it."""
    rings = {label: _find_infield_labels(labels[window], label) for label, window in windows.items()}
    rings = {label: infield_labels for label, infield_labels in rings.items() if infield_labels}
    for label, infield_labels in rings.items():
        if infield_labels.isdisjoint(rings):
            return _Track(label, infield_labels)
    return None


def _find_infield_labels(labels: Ints, label: int) -> frozenset[int]:
    """Return the regions in the large holes of region `label`, to whose bounding box `labels` is cropped."""
    from scipy import ndimage

    padded_labels = np.pad(labels, 1)
    holes = label_components(padded_labels != label, connects_diagonals=True).labels
    min_extent = _MIN_INFIELD_FRACTION * np.hypot(*labels.shape)
    infield_labels: set[int] = set()
    for hole, window in enumerate(ndimage.find_objects(holes), 1):
        if hole != holes[0, 0] and _compute_extent(window) >= min_extent:
            infield_labels.update(np.unique(padded_labels[window][holes[window] == hole]).tolist())
    return frozenset(infield_labels - {0})
