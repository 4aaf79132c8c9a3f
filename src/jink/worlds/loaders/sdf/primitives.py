"""The pipeline from an SDF file to 3D solids: model tree, world poses, primitives."""

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from jink.core.arrays import Floats
from jink.core.errors import JinkError
from jink.geometry.solids import BOX, SOLID_SPEC, make_cylinders, make_solids, make_spheres
from jink.worlds.loaders.sdf.collisions import collect_collisions
from jink.worlds.loaders.sdf.geometry import find_shape, is_ground_plane, parse_dimensions
from jink.worlds.loaders.sdf.model_tree import ModelTreeBuilder
from jink.worlds.loaders.sdf.report import LoadReport
from jink.worlds.loaders.sdf.resources import ResourceLocator
from jink.worlds.loaders.sdf.xml_reader import get_text


class Primitives(NamedTuple):
    solids: Floats
    """[n, SOLID_SPEC.size]."""
    model_names: list[str]
    """The model of each solid."""
    ground_height_m: float | None
    """The z coordinate of the highest horizontal plane, if there is one."""
    notes: list[str]
    files: list[Path]


def read_primitives(path: Path, exclusions: tuple[str, ...]) -> Primitives:
    """Read all collision geometry of the world or model file `path`, except the models in `exclusions`.

    Raises:
        JinkError: If the file cannot be read, or a model has a mesh or another unsupported shape.
    """
    locator = ResourceLocator(path)
    report = LoadReport()
    world = ModelTreeBuilder(locator, report, exclusions).build_tree(path)
    solids: list[Floats] = []
    model_names: list[str] = []
    ground_heights_m = []
    for model, geometry, pose, scale in collect_collisions(world, report):
        with report.collect_errors(model.scoped_name):
            if (shape := find_shape(geometry)) is None:
                continue
            if shape.tag == "plane" and is_ground_plane(shape, pose):
                ground_heights_m.append(float(pose[2, 3]))
                continue
            parts = _convert_shape(shape, pose, np.abs(scale))
            parts = parts[SOLID_SPEC.get_field(parts, "half_size_m").all(axis=1)]
            solids.extend(parts)
            model_names += [model.scoped_name] * len(parts)
    report.raise_errors(exclusions)
    return Primitives(
        np.reshape(solids, (-1, SOLID_SPEC.size)),
        model_names,
        max(ground_heights_m, default=None),
        report.format_omitted_models(),
        locator.get_files(),
    )


def _convert_shape(shape: Element, pose: Floats, scale: Floats) -> Floats:
    """Return the solids whose union is `shape`. Default dimensions are those of the SDF specification."""
    center_m = pose[:3, 3]
    axes = pose[:3, :3].T
    if shape.tag == "box":
        return make_solids(BOX, center_m, scale * parse_dimensions(shape, "size", 1, 1, 1), axes)
    if shape.tag == "sphere":
        return make_spheres(center_m, max(scale) * parse_dimensions(shape, "radius", 1)[0])
    if shape.tag not in ("cylinder", "capsule"):
        subject = f"the mesh {get_text(shape, 'uri')!r}" if shape.tag == "mesh" else f"this <{shape.tag}>"
        raise JinkError(f"{subject} is not supported in 3D; expected a box, cylinder, sphere or capsule")
    radius_m = max(scale[:2]) * parse_dimensions(shape, "radius", 0.5 if shape.tag == "capsule" else 1)[0]
    length_m = scale[2] * parse_dimensions(shape, "length", 1)[0]
    cylinder = make_cylinders(center_m, radius_m, length_m, axes)
    if shape.tag == "cylinder":
        return cylinder
    ends_m = center_m + np.outer((-length_m / 2, length_m / 2), axes[2])
    return np.concatenate([cylinder, make_spheres(ends_m, radius_m)])
