"""The polygonal shapes of obstacles, and their placement in a world."""

import numpy as np

from jink.core.arrays import Floats
from jink.geometry.rotations import rotate_2d

type _Polygon = list[tuple[float, float]]


def _make_rectangle(left: float, bottom: float, right: float, top: float) -> _Polygon:
    return [(left, bottom), (right, bottom), (right, top), (left, top)]


def make_regular_polygon(vertex_count: int, radius: float) -> Floats:
    """Return the vertices [vertex_count, 2] on a circle about the origin, counter-clockwise from +x."""
    angles_rad = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    return radius * np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])


# Each shape is one or more counter-clockwise polygons in a unit square about the origin.
# The concave shapes open toward +x.
_POLYGONS: dict[str, list[_Polygon | Floats]] = {
    "triangle": [make_regular_polygon(3, radius=0.5)],
    "box": [_make_rectangle(-0.5, -0.5, 0.5, 0.5)],
    "pentagon": [make_regular_polygon(5, radius=0.5)],
    "hexagon": [make_regular_polygon(6, radius=0.5)],
    "l": [[(-0.5, -0.5), (0.5, -0.5), (0.5, -0.4), (-0.4, -0.4), (-0.4, 0.5), (-0.5, 0.5)]],
    "u": [[(-0.5, -0.5), (0.5, -0.5), (0.5, -0.4), (-0.4, -0.4),
           (-0.4, 0.4), (0.5, 0.4), (0.5, 0.5), (-0.5, 0.5)]],
    "pocket": [[(-0.5, -0.5), (0.5, -0.5), (0.5, -0.25), (0.4, -0.25), (0.4, -0.4), (-0.4, -0.4),
                (-0.4, 0.4), (0.4, 0.4), (0.4, 0.25), (0.5, 0.25), (0.5, 0.5), (-0.5, 0.5)]],
    "corridor": [_make_rectangle(-0.5, -0.5, 0.5, -0.4), _make_rectangle(-0.5, 0.4, 0.5, 0.5)],
}  # fmt: skip

SHAPES = {name: np.array(polygons) for name, polygons in _POLYGONS.items()}
"""[polygons, vertices, 2] by name."""
CONVEX = ("triangle", "box", "pentagon", "hexagon")
CONCAVE = ("l", "u", "pocket", "corridor")


def compute_signed_area(polygon: Floats) -> float:
    """Return the area of `polygon` [vertices, 2], which is negative if its vertices run clockwise."""
    x, y = polygon.T
    return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


UNIT_AREAS = {name: sum(compute_signed_area(polygon) for polygon in shape) for name, shape in SHAPES.items()}
"""The area of each of `SHAPES` at a size of 1 by 1."""


def place_shapes(name: str, centers_m: Floats, sizes_m: Floats, angles_rad: Floats) -> list[Floats]:
    """Scale, rotate and translate copies of a shape.

    Args:
        name: A key of `SHAPES`.
        centers_m: [copies, 2]: the position of each copy.
        sizes_m: [copies, 2]: the extent of each copy along its local x and y axes.
        angles_rad: [copies]: the counter-clockwise rotation of each copy.

    Returns:
        The polygons [vertices, 2] of all copies, in order.
    """
    if not len(centers_m):
        return []
    shape = SHAPES[name]
    scaled_m = shape * sizes_m[:, None, None]
    angles_rad = angles_rad[:, None, None]
    rotated_m = rotate_2d(scaled_m[..., 0], scaled_m[..., 1], np.cos(angles_rad), np.sin(angles_rad))
    vertices_m = np.stack(rotated_m, axis=-1) + centers_m[:, None, None]
    return list(vertices_m.reshape(-1, *shape.shape[1:]))
