"""The settings that all tasks of ground vehicles share."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import Field

from jink.core.array_spec import ArraySpec
from jink.core.arrays import Floats
from jink.core.config import Count, Positive
from jink.geometry.shapes import make_regular_polygon
from jink.tasks.moving.metrics import CONTACT_FAILURE_CAUSES, CONTACT_METRICS, CONTACT_SPEC
from jink.tasks.task import MAX_EPISODE_STEPS, FailureCause, Figure, Task
from jink.worlds.loaders.dynabarn import DynaBarn
from jink.worlds.loaders.file_source import FileSource
from jink.worlds.moving import MovingObstacleSettings
from jink.worlds.registry import (
    GENERATOR_SETTINGS,
    NAMED_WORLDS,
    WorldSetting,
    apply_world_overrides,
    find_source,
    get_world_name,
)

_DISC_VERTEX_COUNT = 24


class CarGeometry(NamedTuple):
    """A car's footprint and LIDAR in its body frame, for rendering."""

    outline_m: Floats
    """[vertices, 2]: the footprint."""
    laser_m: tuple[float, float]
    """The position of the LIDAR."""
    bearings_rad: Floats
    range_m: float


def make_disc_outline(radius_m: float) -> Floats:
    """Return the polygon [vertices, 2] with which a disc-shaped car is drawn."""
    return make_regular_polygon(_DISC_VERTEX_COUNT, radius_m)


class GroundTask(Task):
    """A task in a planar world. It also accepts the settings of its world's generator, such as `density`."""

    base_figures: ClassVar[tuple[Figure, ...]]
    base_failure_causes: ClassVar[tuple[FailureCause, ...]]
    """Moving obstacles add to both."""

    world: WorldSetting = NAMED_WORLDS["classic"]
    """A named world (see jink list), a TOML file, a ROS map's YAML file or a Gazebo world."""
    episode_s: Positive = 120.0
    """Time limit of an episode."""
    pool: Annotated[Count, Field(le=100_000)] = 512
    """Pool size: the number of training worlds, reduced if they would take over 128 MB."""

    @classmethod
    def get_setting_names(cls) -> list[str]:
        return [*super().get_setting_names(), *GENERATOR_SETTINGS]

    def iter_fields(self) -> Iterator[tuple[str, Any, str | None]]:
        for name, value, description in super().iter_fields():
            yield name, get_world_name(value) if name == "world" else value, description
        for name, field in GENERATOR_SETTINGS.items():
            yield name, getattr(self.world, name, None), f"World: {field.description}"

    def expand_values(self) -> dict[str, Any]:
        values = self.to_dict()
        if isinstance(self.world, FileSource):
            world_values = values["world"]
            values |= {name: world_values.pop(name) for name in GENERATOR_SETTINGS if name in world_values}
        return values

    def find_superseded_settings(self, overrides: Mapping[str, Any]) -> Collection[str]:
        return GENERATOR_SETTINGS if self._is_world_replaced(overrides) else ()

    def find_unused_settings(self) -> dict[str, str]:
        return self.world.find_unused_settings()

    def _is_world_replaced(self, overrides: Mapping[str, Any]) -> bool:
        """Return whether `overrides["world"]` differs from `self.world`. Files are compared by path."""
        if "world" not in overrides:
            return False
        world = find_source(overrides["world"])
        if isinstance(world, FileSource) and isinstance(self.world, FileSource):
            return world.path.resolve() != self.world.path.resolve()
        return world != self.world

    @staticmethod
    def _merge_world_settings(values: dict[str, Any], default_world: Any) -> dict[str, Any]:
        """Return `values` with the generator's settings merged into `world`, or into `default_world`."""
        overrides = {name: value for name, value in values.items() if name in GENERATOR_SETTINGS}
        task_values = {name: value for name, value in values.items() if name not in overrides}
        world = values.get("world", default_world)
        return task_values | {"world": apply_world_overrides(world, overrides) if overrides else world}

    def _check_episode_length(self) -> None:
        """Raise ValueError unless an episode has from 1 to `MAX_EPISODE_STEPS` steps."""
        if not 1 <= self.episode_s / self.dt_s <= MAX_EPISODE_STEPS:
            raise ValueError(
                f"episode_s must be 1 to {MAX_EPISODE_STEPS:,} steps of dt_s; "
                f"got episode_s={self.episode_s:g} and dt_s={self.dt_s:g}"
            )

    @property
    def max_steps(self) -> int:
        return round(self.episode_s / self.dt_s)

    @property
    def has_moving_obstacles(self) -> bool:
        """Whether an episode may have moving obstacles."""
        if isinstance(self.world, MovingObstacleSettings):
            return self.world.moving_obstacle_count > 0
        return isinstance(self.world, DynaBarn)

    @property
    def contact_spec(self) -> ArraySpec:
        """The last fields of the ground-truth state, which describe a collision with a moving obstacle."""
        return CONTACT_SPEC if self.has_moving_obstacles else ArraySpec()

    @property
    def figures(self) -> tuple[Figure, ...]:  # type: ignore[override]
        return self.base_figures + (CONTACT_METRICS if self.has_moving_obstacles else ())

    @property
    def failure_causes(self) -> tuple[FailureCause, ...]:  # type: ignore[override]
        return self.base_failure_causes + (CONTACT_FAILURE_CAUSES if self.has_moving_obstacles else ())

    @property
    @abstractmethod
    def geometry(self) -> CarGeometry:
        """The car's footprint and LIDAR."""
