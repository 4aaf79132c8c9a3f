"""`jink world`."""

from pathlib import Path

from jink.cli.options import normalize_option_names
from jink.core.errors import JinkError

_IMAGE_SIDE_PX = 1_024


def inspect_world(
    source: str,
    /,
    *,
    out: Path | None = None,
    overwrite: bool = False,
    vehicle: str | None = None,
    dimensions: int | None = None,
    seed: int = 0,
    **setting: str,
) -> None:
    """Load a world, summarize its geometry, and draw it with the region that a car can drive in.

    A 3D world is drawn from above and from the side, and its start and goal are checked.

    Args:
        source: A named world, a TOML file, a ROS map's YAML file, a Gazebo world or a DynaBARN directory.
        out: The PNG image to write. By default the first unused name of world-1.png, world-2.png, ...
        overwrite: Replace the --out file if it exists. The source image of a map is never replaced.
        vehicle: The car (by default turtlebot3) or, in a 3D world, the quadrotor: a preset or a TOML file.
        dimensions: 2 or 3. By default a Gazebo world is sliced to 2, and another world keeps its own.
        seed: Random seed, which selects one of a generator's or a directory's worlds.
        setting: An override of a world setting, such as --density 2 or --inside-m 1.5,-2.
    """
    from jink.core.files import check_output_path, find_unused_path
    from jink.worlds.three_d.registry import is_world_3d

    if seed < 0:
        raise JinkError(f"seed cannot be {seed}: should be 0 or more")
    if dimensions not in (None, 2, 3):
        raise JinkError(f"dimensions cannot be {dimensions}: should be 2 or 3")
    overrides = normalize_option_names(setting)
    if dimensions == 3 or (dimensions is None and is_world_3d(source)):
        from jink.cli.world_3d import inspect_world_3d

        output_path = check_output_path(out or find_unused_path("world", ".png"), ".png", overwrite=overwrite)
        inspect_world_3d(source, overrides, vehicle, seed, output_path, _IMAGE_SIDE_PX)
    else:
        from jink.cli.world_2d import inspect_world_2d

        inspect_world_2d(source, overrides, vehicle, seed, out, _IMAGE_SIDE_PX, overwrite=overwrite)
