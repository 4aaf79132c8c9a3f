"""Synthetic maps, meshes and logs of any size, as inputs for the benchmarks."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from jink.core.errors import import_extra
from jink.deploy.messages import Scan
from jink.deploy.recorder import open_recorder
from jink.vehicles.car.config import PRESETS

_RESOLUTION_M = 0.05
_CELLS_PER_OBSTACLE = 2_500
_FREE_PIXEL = 254
_OCCUPIED_PIXEL = 0
_SPHERE_RADIUS_M = 0.5
_SPHERE_SPACING_M = 3.0
_START_TIME_NS = 10**9
_SCAN_PERIOD_NS = 25_000_000
_MIN_RANGE_M = 0.06
_MAX_RANGE_M = 30


def write_map(output_directory: Path, megapixels: float) -> Path:
    """Write a square ROS occupancy map with one square obstacle per 6 m².

    Args:
        output_directory: The directory for the YAML file and its image.
        megapixels: The number of cells, in millions.

    Returns:
        The path of the YAML file.
    """
    side_px = round(1e3 * megapixels**0.5)
    obstacle_count = side_px**2 // _CELLS_PER_OBSTACLE
    obstacles = np.random.default_rng(0).uniform(
        (0, 0, 3, 0), (side_px, side_px, 12, 90), (obstacle_count, 4)
    )
    image = Image.new("L", (side_px, side_px), _FREE_PIXEL)
    draw = ImageDraw.Draw(image)
    for x_px, y_px, radius_px, rotation_deg in obstacles:
        draw.regular_polygon((x_px, y_px, radius_px), n_sides=4, rotation=rotation_deg, fill=_OCCUPIED_PIXEL)
    path = output_directory / f"hall-{side_px}.yaml"
    image.save(path.with_suffix(".pgm"))
    path.write_text(
        f"image: {path.stem}.pgm\nresolution: {_RESOLUTION_M}\norigin: [0, 0, 0]\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    return path


def write_mesh_world(output_directory: Path, triangle_count: float, suffix: str) -> Path:
    """Write a Gazebo world whose only collision is a mesh of spheres on a grid. It needs the extra `meshes`.

    Args:
        output_directory: The directory for the world and its mesh.
        triangle_count: The approximate number of triangles.
        suffix: The mesh format: .stl, .obj or .dae.

    Returns:
        The path of the world.
    """
    trimesh = import_extra("trimesh", "meshes")
    sphere = trimesh.creation.icosphere(radius=_SPHERE_RADIUS_M)
    side_count = round((triangle_count / len(sphere.faces)) ** 0.5)
    spheres = [
        sphere.copy().apply_translation((*(_SPHERE_SPACING_M * np.array(cell)), 0))
        for cell in np.ndindex(side_count, side_count)
    ]
    mesh_path = output_directory / f"spheres-{side_count}{suffix}"
    trimesh.util.concatenate(spheres).export(mesh_path)
    path = mesh_path.with_name(f"{mesh_path.name}.world")
    path.write_text(
        '<sdf version="1.7"><world name="spheres"><model name="spheres"><static>true</static>'
        f'<link name="link"><collision name="mesh"><geometry><mesh><uri>{mesh_path.name}</uri></mesh>'
        "</geometry></collision></link></model></world></sdf>"
    )
    return path


def write_log(path: Path, scan_count: int) -> Path:
    """Write a log of random scans from the F1TENTH's LIDAR at 40 Hz.

    Args:
        path: The output path, whose suffix selects ROS 2 MCAP or an LCM log.
        scan_count: The number of scans.

    Returns:
        The output path.
    """
    car = PRESETS["f1tenth"]
    rng = np.random.default_rng(0)
    min_angle_rad = car.bearings_rad[0]
    angle_increment_rad = car.bearings_rad[1] - min_angle_rad
    with open_recorder(path, car) as record_message:
        for scan_index in range(scan_count):
            time_ns = _START_TIME_NS + scan_index * _SCAN_PERIOD_NS
            ranges_m = rng.uniform(2, 9, car.beams)
            scan = Scan(time_ns, ranges_m, min_angle_rad, angle_increment_rad, _MIN_RANGE_M, _MAX_RANGE_M)
            record_message(time_ns, scan)
    return path
