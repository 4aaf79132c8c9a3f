"""The registry of per-task training defaults. A task without an entry uses `TrainingDefaults` itself."""

from jink.core.registry import Registry
from jink.training.defaults.base import TrainingDefaults

TRAINING_DEFAULTS: Registry[type[TrainingDefaults]] = Registry(
    "set of training defaults",
    {
        "drive": "jink.training.defaults.drive:DriveDefaults",
        "roam": "jink.training.defaults.roam:RoamDefaults",
        "navigate": "jink.training.defaults.navigate:NavigateDefaults",
        "race": "jink.training.defaults.race:RaceDefaults",
        "hover": "jink.training.defaults.flip_hardware:HardwareFlipDefaults",
        "flip": "jink.training.defaults.flip_hardware:HardwareFlipDefaults",
        "fly": "jink.training.defaults.fly:FlyDefaults",
        "fly3d": "jink.training.defaults.fly3d:Fly3dDefaults",
    },
)


def get_defaults_class(task_name: str) -> type[TrainingDefaults]:
    """Return the training defaults of the task `task_name`."""
    return TRAINING_DEFAULTS.get(task_name, TrainingDefaults)
