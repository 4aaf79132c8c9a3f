"""Cross-sections of the shapes that an SDF `<geometry>` can contain."""

import functools
import itertools
import math
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from jink.core.arrays import Floats
from jink.core.errors import JinkError
from jink.worlds.loaders.cross_section import (
    CrossSection,
    slice_convex_hull,
    slice_mesh,
    transform_points,
    transform_triangles,
)
from jink.worlds.loaders.sdf.collisions import Collision
from jink.worlds.loaders.sdf.meshes import MeshLoader
from jink.worlds.loaders.sdf.xml_reader import parse_numbers

_LONGITUDE_COUNT = 32
_LATITUDE_COUNT = 9  # on a hemisphere, with the equator and the pole
_MIN_UPRIGHT_COSINE = 1 - 1e-6
_UNIT_CUBE = np.array(list(itertools.product([-0.5, 0.5], repeat=3)))
_LONGITUDES_RAD = np.linspace(0, 2 * np.pi, _LONGITUDE_COUNT, endpoint=False)
_UNIT_CIRCLE = np.column_stack([np.cos(_LONGITUDES_RAD), np.sin(_LONGITUDES_RAD), np.zeros(_LONGITUDE_COUNT)])
_UP = np.array([0.0, 0.0, 1.0])
_UNIT_HEMISPHERE = np.concatenate(
    [
        np.cos(latitude_rad) * _UNIT_CIRCLE + np.sin(latitude_rad) * _UP
        for latitude_rad in np.linspace(0, np.pi / 2, _LATITUDE_COUNT)
    ]
)


def slice_collision(collision: Collision, height_m: float, mesh_loader: MeshLoader) -> CrossSection | None:
    """Intersect a collision geometry with a horizontal plane.

    Args:
        collision: The geometry and its pose.
        height_m: The z coordinate of the plane.
        mesh_loader: Provides the triangles of a `<mesh>`.

    Returns:
        The cross-section, which is empty if the plane misses the shape; None for the ground or no shape.

    Raises:
        JinkError: If the shape is invalid or not supported.
    """
    model, geometry, pose, scale = collision
    shape = find_shape(geometry)
    if shape is None or (shape.tag == "plane" and is_ground_plane(shape, pose)):
        return None
    if shape.tag == "sphere":
        return _slice_sphere(shape, pose, scale, height_m)
    if shape.tag == "cylinder" and abs(pose[2, 2]) > _MIN_UPRIGHT_COSINE:
        return _slice_upright_cylinder(shape, pose, scale, height_m)
    transform = pose * np.append(scale, 1)
    if shape.tag == "mesh":
        triangles_m = mesh_loader.load_triangles(shape, model.path)
    elif shape.tag == "polyline":
        triangles_m = _extrude_polylines(geometry.findall("polyline"))
    else:
        return slice_convex_hull(transform_points(transform, _compute_hull_vertices(shape)), height_m)
    return slice_mesh(transform_triangles(transform, triangles_m), height_m)


def find_shape(geometry: Element) -> Element | None:
    """Return the shape in a `<geometry>`, or None if it is empty."""
    return next((child for child in geometry if child.tag != "empty" and ":" not in child.tag), None)


def parse_dimensions(shape: Element, tag: str, *default_m: float) -> list[float]:
    """Parse the lengths in the child `tag`. The callers' defaults are those of the SDF specification."""
    dimensions_m = parse_numbers(shape.find(tag), default_m).tolist()
    if min(dimensions_m) < 0:
        raise JinkError(f"<{tag}> of a {shape.tag} has the value {min(dimensions_m):g}; expected 0 or more")
    return dimensions_m


def is_ground_plane(plane: Element, pose: Floats) -> bool:
    """Return whether `plane`, placed at `pose`, is horizontal."""
    normal = pose[:3, :3] @ parse_numbers(plane.find("normal"), (0, 0, 1))
    return bool(abs(normal[2]) > _MIN_UPRIGHT_COSINE * math.hypot(*normal))


def _create_circle(pose: Floats, radius_m: float) -> CrossSection:
    if radius_m <= 0:
        return CrossSection()
    return CrossSection(circles=(np.array([pose[0, 3], pose[1, 3], radius_m]),))


def _slice_sphere(sphere: Element, pose: Floats, scale: Floats, height_m: float) -> CrossSection:
    (radius_m,) = parse_dimensions(sphere, "radius", 1)
    squared_radius_m2 = (radius_m * max(scale)) ** 2 - (height_m - pose[2, 3]) ** 2
    return _create_circle(pose, math.sqrt(max(squared_radius_m2, 0)))


def _slice_upright_cylinder(cylinder: Element, pose: Floats, scale: Floats, height_m: float) -> CrossSection:
    (radius_m,) = parse_dimensions(cylinder, "radius", 1)
    (length_m,) = parse_dimensions(cylinder, "length", 1)
    if abs(height_m - pose[2, 3]) > length_m * scale[2] / 2:
        return CrossSection()
    return _create_circle(pose, radius_m * max(scale[0], scale[1]))


def _compute_hull_vertices(shape: Element) -> Floats:
    """Return points [n, 3] whose convex hull approximates a primitive, in the shape's frame."""
    if shape.tag == "box":
        return _UNIT_CUBE * parse_dimensions(shape, "size", 1, 1, 1)
    if shape.tag == "ellipsoid":
        return np.vstack([_UNIT_HEMISPHERE, -_UNIT_HEMISPHERE]) * parse_dimensions(shape, "radii", 1, 1, 1)
    if shape.tag not in ("cylinder", "cone", "capsule"):
        description = "a <plane> that is not horizontal" if shape.tag == "plane" else f"<{shape.tag}>"
        raise JinkError(f"{description} is not supported as a collision geometry")
    (radius_m,) = parse_dimensions(shape, "radius", 0.5 if shape.tag == "capsule" else 1)
    (length_m,) = parse_dimensions(shape, "length", 1)
    end_cap_m = radius_m * (_UNIT_HEMISPHERE if shape.tag == "capsule" else _UNIT_CIRCLE) + length_m / 2 * _UP
    return np.vstack([-end_cap_m, length_m / 2 * _UP if shape.tag == "cone" else end_cap_m])


def _extrude_polylines(polylines: list[Element]) -> Floats:
    """Return the triangles [n, 3, 3] of a prism from z = 0 to `<height>`. Nested polylines are holes."""
    (height_m,) = parse_dimensions(polylines[0], "height", 1)
    area = functools.reduce(shapely.symmetric_difference, map(_parse_polyline, polylines))
    base = shapely.orient_polygons(shapely.get_parts(shapely.constrained_delaunay_triangles(area)))
    bottom_m = shapely.get_coordinates(shapely.force_3d(base), include_z=True).reshape(-1, 4, 3)[:, :3]
    triangles_m = [bottom_m[:, ::-1], bottom_m + height_m * _UP]
    for ring in shapely.get_rings(shapely.get_parts(shapely.orient_polygons(area))):
        lower_m = shapely.get_coordinates(shapely.force_3d(ring), include_z=True)
        upper_m = lower_m + height_m * _UP
        triangles_m.append(np.stack([lower_m[:-1], lower_m[1:], upper_m[1:]], axis=1))
        triangles_m.append(np.stack([lower_m[:-1], upper_m[1:], upper_m[:-1]], axis=1))
    return np.concatenate(triangles_m)


def _parse_polyline(polyline: Element) -> shapely.Geometry:
    points_m = [parse_numbers(point, (0, 0)) for point in polyline.findall("point")]
    if len(points_m) < 3:
        raise JinkError(f"a <polyline> has {len(points_m)} points; expected at least 3")
    return shapely.make_valid(shapely.Polygon(points_m), method="structure", keep_collapsed=False)
