"""The scene of each task, which draws its replay and adds sections to its report."""

from typing import Any

from jink.core.registry import Registry
from jink.tasks.task import Task
from jink.visualization.scenes.scene import Scene

SCENES: Registry[type[Scene[Any]]] = Registry(
    "scene",
    {
        "drive": "jink.visualization.scenes.drive:DriveScene",
        "roam": "jink.visualization.scenes.ground:GroundScene",
        "navigate": "jink.visualization.scenes.ground:GroundScene",
        "race": "jink.visualization.scenes.race:RaceScene",
        "hover": "jink.visualization.scenes.flip:FlipScene",
        "flip": "jink.visualization.scenes.flip:FlipScene",
        "fly": "jink.visualization.scenes.fly:FlyScene",
        "fly3d": "jink.visualization.scenes.fly3d:Fly3dScene",
    },
)
"""Scene classes by task name."""


def create_scene(task: Task) -> Scene[Any]:
    """Create the scene that is registered for `task`, or the generic `Scene` for an unregistered task."""
    return SCENES.get(task.name, Scene)(task)
