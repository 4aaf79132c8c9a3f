"""`jink world` for a 3D world."""

from pathlib import Path

import numpy as np

from jink.core.files import open_atomic
from jink.geometry.solids import SOLID_KINDS, SOLID_SPEC
from jink.tasks.fly3d.task import Fly3d
from jink.worlds.three_d.gazebo import GazeboWorld
from jink.worlds.three_d.registry import apply_world_overrides_3d
from jink.worlds.three_d.rendering import draw_world_3d
from jink.worlds.three_d.world import format_point


def inspect_world_3d(
    source: str, overrides: dict[str, str], vehicle: str | None, seed: int, output_path: Path, side_px: int
) -> None:
    """Summarize a 3D world, and draw it from above and from the side.

    Args:
        source: A named 3D world, a TOML file or a Gazebo world.
        overrides: Settings of the world.
        vehicle: The quadrotor that must fit at the start and at each waypoint; by default that of fly3d.
        seed: Selects one of a generator's worlds.
        output_path: The PNG file to write.
        side_px: The size of the world's longest side in the image.

    Raises:
        JinkError: If the world is invalid, or the start or a waypoint is in collision.
    """
    radius_m = Fly3d.parse({"vehicle": vehicle} if vehicle else {}).radius_m
    world_source = apply_world_overrides_3d(source, overrides)
    world = world_source.generate_world(np.random.default_rng(seed))
    if world.start_m:
        world.check_point_is_free("start", world.start_m, radius_m)
    world.check_waypoints_are_free(radius_m)
    with open_atomic(output_path) as file:
        draw_world_3d(world, side_px).save(file, "PNG")
    size = " x ".join(f"{side_m:.4g}" for side_m in np.subtract(world.high_m, world.low_m))
    kinds = SOLID_SPEC.get_field(world.solids, "kind")
    counts = (f"{np.count_nonzero(kinds == kind)} {name}" for kind, name in enumerate(SOLID_KINDS))
    print(
        f"{size} m, from {format_point(world.low_m)}",
        f"solids: {', '.join(counts)}",
        f"start: {format_point(world.start_m) if world.start_m else 'not set'}",
        f"waypoints and goal: {', '.join(map(format_point, world.waypoints_m)) or 'not set'}",
        *(world_source.contents.notes if isinstance(world_source, GazeboWorld) else ()),
        f"Drawn in {output_path}",
        sep="\n",
    )
