"""`jink world` for a planar world."""

from pathlib import Path

import numpy as np

from jink.core.arrays import Floats
from jink.core.errors import JinkError
from jink.core.files import check_output_path, expand_path, find_unused_path, open_atomic
from jink.geometry.shapes import compute_signed_area
from jink.vehicles.car.config import find_car, get_car_name
from jink.worlds.clearance import Region
from jink.worlds.free_space import NoFreeSpaceError, find_region
from jink.worlds.loaders.dynabarn import DynaBarn
from jink.worlds.loaders.file_source import FileSource, LoadResult
from jink.worlds.loaders.layout import Layout
from jink.worlds.region_report import find_and_report_region
from jink.worlds.registry import apply_world_overrides
from jink.worlds.rendering import draw_moving_obstacles, draw_world
from jink.worlds.world import World


def inspect_world_2d(
    source: str,
    overrides: dict[str, str],
    vehicle: str | None,
    seed: int,
    out: Path | None,
    side_px: int,
    *,
    overwrite: bool,
) -> None:
    """Summarize a planar world, and draw it with the region that a car can drive in.

    Args:
        source: A named world, a TOML file, a ROS map, a Gazebo world or a DynaBARN directory.
        overrides: Settings of the world.
        vehicle: The car whose region is drawn; by default the turtlebot3.
        seed: Selects one of a generator's or a directory's worlds.
        out: The PNG file to write; by default an unused name.
        side_px: The size of the world's longest side in the image.
        overwrite: Whether to replace `out` if it exists.

    Raises:
        JinkError: If the world is invalid, or `out` is one of its files or must not be replaced.
    """
    car = find_car(vehicle or "turtlebot3")
    world_source = apply_world_overrides(source, overrides)
    world_source.check_settings_used(overrides)
    if isinstance(world_source, FileSource):
        load_result = world_source.load()
    elif isinstance(world_source, DynaBarn):
        load_result = LoadResult(world_source.load_courses(range(seed, seed + 1))[0].world, [], [])
    else:
        load_result = LoadResult(world_source.generate_world(np.random.default_rng(seed)), [], [])
    output_path = expand_path(out) if out else find_unused_path("world", ".png")
    if output_path.exists() and any(map(output_path.samefile, load_result.files)):
        raise JinkError(f"{out} is the map's own image, and jink never overwrites it: choose another --out")
    check_output_path(output_path, ".png", overwrite=overwrite)
    try:
        is_fixed = isinstance(world_source, FileSource | Layout)
        region = (find_and_report_region if is_fixed else find_region)(
            load_result.world, car.bounding_radius_m
        )
        area = f"{np.count_nonzero(region.cells) * region.cell_m**2:.1f} m²"
    except NoFreeSpaceError:
        region = None
        area = "no free space"
    image = draw_world(load_result.world, side_px, region)
    obstacles = _sample_moving_obstacles(load_result.world, region, seed)
    with open_atomic(output_path) as file:
        draw_moving_obstacles(image, load_result.world, obstacles).save(file, "PNG")
    print(*_describe_geometry(load_result.world), *load_result.notes, sep="\n")
    print(f"region of the {get_car_name(car)}'s center: {area}\nDrawn in {output_path}")


def _describe_geometry(world: World) -> list[str]:
    """Return lines of text that give the world's bounds and, except for a map, the totals of its shapes."""
    width_m, height_m = world.size_m
    left_m, bottom_m = world.corner_m
    lines = [f"{width_m:g} x {height_m:g} m, from ({left_m:g}, {bottom_m:g})"]
    if not world.occupancy:
        wall_length_m = np.linalg.norm(world.walls[:, 2:] - world.walls[:, :2], axis=1).sum()
        lines += [
            f"circles: {len(world.circles)}, of {np.pi * np.sum(world.circles[:, 2] ** 2):.2f} m²",
            f"polygons: {len(world.polygons)}, of {sum(map(compute_signed_area, world.polygons)):.2f} m²",
            f"walls: {len(world.walls)}, of {wall_length_m:.2f} m",
        ]
    if moving := world.moving_obstacles:
        lines.append(
            f"moving obstacles: {moving.pedestrians} pedestrians, {moving.scripted_obstacles} scripted, "
            f"{len(moving.trajectory)} on trajectories"
        )
    return lines


def _sample_moving_obstacles(world: World, region: Region | None, seed: int) -> Floats:
    """Return circles [n, 3]: each trajectory's first keyframe, and the other obstacles in `region`."""
    circles = []
    if moving := world.moving_obstacles:
        circles += [(*item.keyframes[0][1:], item.radius_m) for item in moving.trajectory]
        if region:
            rng = np.random.default_rng(seed)
            radii_m = np.concatenate(
                [
                    rng.uniform(*moving.pedestrian_radius_m, moving.pedestrians),
                    rng.uniform(*moving.scripted_radius_m, moving.scripted_obstacles),
                ]
            )
            centers_m = rng.choice(region.get_cell_centers_m(*np.nonzero(region.cells)), len(radii_m))
            circles += np.column_stack([centers_m, radii_m]).tolist()
    return np.reshape(circles, (-1, 3))
