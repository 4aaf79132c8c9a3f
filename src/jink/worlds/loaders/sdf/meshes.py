"""Triangles of the STL, OBJ and COLLADA files that an SDF `<mesh>` refers to."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

import numpy as np

from jink.core.arrays import Floats
from jink.core.errors import JinkError, UnknownNameError, import_extra
from jink.worlds.loaders.cross_section import transform_triangles
from jink.worlds.loaders.sdf.report import FatalLoadError
from jink.worlds.loaders.sdf.resources import ResourceLocator
from jink.worlds.loaders.sdf.xml_reader import (
    MAX_MAGNITUDE,
    get_text,
    parse_boolean,
    parse_numbers,
    parse_xml,
)

MAX_MESH_FILE_BYTES = 64 * 2**20
MAX_TRIANGLE_COUNT = 4_000_000
MAX_COLLADA_NODE_COUNT = 100_000
_COLLADA_NAMESPACE = "http://www.collada.org/2005/11/COLLADASchema"
_COLLADA_SECTIONS = (
    "library_geometries",
    "library_controllers",
    "library_nodes",
    "library_visual_scenes",
    "scene",
)
_COLLADA_APPEARANCE_TAGS = ("bind_material", "instance_camera", "instance_light", "extra")

type Submesh = tuple[str, Floats]
"""A name, and triangles [n, 3, 3] in meters in the frame of the mesh file."""


class MeshLoader:
    """Loads each mesh file of a world once, and enforces the limit on triangles."""

    def __init__(self, locator: ResourceLocator) -> None:
        self._locator = locator
        self._submeshes: dict[Path, list[Submesh]] = {}
        self._triangle_count = 0

    def load_triangles(self, mesh: Element, referrer: Path) -> Floats:
        """Load a `<mesh>`, with its `<submesh>` and `<scale>` applied.

        Args:
            mesh: The `<mesh>` element.
            referrer: The SDF file that contains `mesh`.

        Returns:
            Triangles [n, 3, 3] in meters, in the frame of the geometry.

        Raises:
            JinkError: If the file is missing, malformed or too large, or has no such submesh.
            FatalLoadError: If the meshes placed so far exceed `MAX_TRIANGLE_COUNT`.
        """
        path = self._locator.find_mesh_file(get_text(mesh, "uri"), referrer)
        if path not in self._submeshes:
            self._submeshes[path] = _load_submeshes(path)
        triangles_m = _select_submesh(self._submeshes[path], mesh)
        self._triangle_count += len(triangles_m)
        _check_triangle_count(self._triangle_count, path)
        return transform_triangles(np.diag([*parse_numbers(mesh.find("scale"), (1, 1, 1)), 1]), triangles_m)


def _check_triangle_count(triangle_count: int, path: Path) -> None:
    if triangle_count > MAX_TRIANGLE_COUNT:
        raise FatalLoadError(
            f"{path.name} takes the world over the limit of {MAX_TRIANGLE_COUNT:,} triangles; "
            "simplify the collision meshes or omit models with --exclude-models"
        )


def _select_submesh(submeshes: list[Submesh], mesh: Element) -> Floats:
    selected_name = get_text(mesh, "submesh/name")
    selected = [triangles_m for name, triangles_m in submeshes if selected_name in ("", name)]
    if not selected:
        raise UnknownNameError("submesh", selected_name, sorted(dict(submeshes)))
    triangles_m = np.concatenate(selected)
    if selected_name and parse_boolean(mesh.findtext("submesh/center")):
        triangles_m -= (triangles_m.min(axis=(0, 1)) + triangles_m.max(axis=(0, 1))) / 2
    return triangles_m


def _load_submeshes(path: Path) -> list[Submesh]:
    readers = {".stl": _read_stl, ".obj": _read_obj, ".dae": _read_collada}
    if (read_submeshes := readers.get(path.suffix.lower())) is None:
        raise JinkError(f"the mesh {path.name} has an unsupported format; expected {', '.join(readers)}")
    if (byte_count := path.stat().st_size) > MAX_MESH_FILE_BYTES:
        raise JinkError(
            f"the mesh {path.name} has {byte_count >> 20} MB; the limit is {MAX_MESH_FILE_BYTES >> 20} MB"
        )
    submeshes = []
    triangle_count = 0
    try:
        for name, triangles_m in read_submeshes(path):
            triangle_count += len(triangles_m)
            _check_triangle_count(triangle_count, path)
            if len(triangles_m):
                submeshes.append((name, triangles_m))
    except JinkError:
        raise
    except Exception as error:  # the libraries raise many exception types on malformed input
        raise JinkError(f"cannot read the mesh {path.name}: {' '.join(str(error).split()):.200}") from error
    if not submeshes:
        raise JinkError(f"the mesh {path.name} has no triangles, or is truncated")
    if any(triangles_m.shape[1:] != (3, 3) for _, triangles_m in submeshes):
        raise JinkError(f"the mesh {path.name} has a vertex that lacks one of x, y and z")
    if not all((np.abs(triangles_m) < MAX_MAGNITUDE).all() for _, triangles_m in submeshes):
        raise JinkError(f"the mesh {path.name} has a vertex that is NaN or beyond {MAX_MAGNITUDE:,.0f} m")
    return submeshes


def _import_mesh_library(module_name: str) -> Any:
    """Import a library of the `meshes` extra. Raise FatalLoadError if it is not installed."""
    try:
        return import_extra(module_name, "meshes")
    except JinkError as error:
        raise FatalLoadError(f"the world has collision meshes, and {error}") from error


def _read_with_trimesh(content: bytes, file_type: str, **options: bool) -> Iterator[Submesh]:
    # A stream has no directory, so trimesh opens no material or texture file.
    trimesh = _import_mesh_library("trimesh")
    scene = trimesh.load_scene(io.BytesIO(content), file_type=file_type, process=False, **options)
    for name, geometry in scene.geometry.items():
        if isinstance(geometry, trimesh.Trimesh):
            yield name, np.array(geometry.triangles)


def _read_stl(path: Path) -> Iterator[Submesh]:
    return _read_with_trimesh(path.read_bytes(), "stl")


def _read_obj(path: Path) -> Iterator[Submesh]:
    content = path.read_text(encoding="utf-8-sig", errors="replace").encode()
    return _read_with_trimesh(
        content, "obj", skip_materials=True, group_material=False, split_objects=True, split_groups=True
    )


def _read_collada(path: Path) -> Iterator[Submesh]:
    """Yield each primitive under the name of its scene node.

    `<unit>` is applied. `<up_axis>` is not: Gazebo takes z as up whatever the file declares, and worlds rely
    on that. The TurtleBot3 world's walls declare Y_UP, for example, and stand along z.
    """
    collada = _import_mesh_library("collada")
    root = parse_xml(path)
    unit = root.find("asset/unit")
    meters_per_unit = 1.0 if unit is None else float(unit.get("meter", 1))
    document = collada.Collada(io.BytesIO(_serialize_collada_geometry(root)))
    if document.scene is None:
        return
    root_transform = np.diag([meters_per_unit] * 3 + [1])
    stack = [(node, "", root_transform) for node in document.scene.nodes]
    node_count = 0
    while stack:
        node, name, transform = stack.pop()
        node_count += 1
        if node_count > MAX_COLLADA_NODE_COUNT:
            raise JinkError(f"the mesh {path.name} is over the limit of {MAX_COLLADA_NODE_COUNT:,} nodes")
        if isinstance(node, collada.scene.Node):
            name = node.xmlnode.get("name", name)
            stack += [(child, name, transform @ node.matrix) for child in node.children]
        elif isinstance(node, collada.scene.ControllerNode):
            raise JinkError(f"the mesh {path.name} is skinned or morphed; expected static geometry")
        elif isinstance(node, collada.scene.GeometryNode):
            for primitive in node.geometry.primitives:
                if len(primitive) and not isinstance(primitive, collada.lineset.LineSet):
                    is_polygonal = isinstance(primitive, collada.polylist.Polylist)
                    triangles = primitive.triangleset() if is_polygonal else primitive
                    yield name, transform_triangles(transform, triangles.vertex[triangles.vertex_index])


def _serialize_collada_geometry(root: Element) -> bytes:
    """Serialize a document without its DTD, images and materials, so that only geometry errors matter."""
    pruned_root = Element("COLLADA", {"xmlns": _COLLADA_NAMESPACE} | root.attrib)
    pruned_root.extend([section for section in root if section.tag in _COLLADA_SECTIONS])
    for element in pruned_root.iter():
        element[:] = [child for child in element if child.tag not in _COLLADA_APPEARANCE_TAGS]
    return tostring(pruned_root)
