"""Training defaults for a quadrotor that flies to a goal through 3D clutter."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field

from jink.core.config import Fraction, NonNegative
from jink.core.errors import JinkError
from jink.policies.depth_autopilot.adapter import DepthAutopilotAdapter
from jink.policies.depth_autopilot.perception import MAX_BLOCK_COLUMNS, MAX_BLOCK_ROWS
from jink.tasks.fly3d.task import Fly3d
from jink.training.defaults.base import SectionValues, TrainingDefaults
from jink.worlds.three_d.registry import Mixture, WorldSource3d

_VARIED_WORLD_WEIGHTS = {
    "random-halls": 0.55,
    "furnished-rooms": 0.15,
    "forest": 0.1,
    "dead-end": 0.1,
    "sealed-hall": 0.1,
}
_MAX_VARIED_RADIUS_M = 0.4  # a larger vehicle does not fit through the doors of those worlds
_TRAINING_TIME_FRACTION = 0.75
_MIN_WIDE_FOV_DEG = 60.0
_MAX_FRAME_PERIOD_S = 0.08

# The disturbances at practice_trouble = 1.
_RANDOMIZATION_SCALE = 0.5
_CAMERA_LATENCY_S = 0.02

_DEFAULTS = SectionValues(
    learner={
        "steps": 1_600_000,
        "encoder": "attention",
        "symmetric": True,  # otherwise the policy learns to turn one way, and misses openings on one side
        "imitation": 1.0,
        "imitation_until": 0.2,
        "step_size": 4e-3,
        "entropy": 0.0,
        "epochs": 1,
        "horizon": 16,
        "minibatch": 512,
        "noise": 0.25,
        "gamma": 0.985,
        "trace": 0.9,
    },
    run={"envs": 256, "checks": 3, "check_episodes": 100, "finalists": 0},
)
# A narrow sensor finds an opening only by searching, which needs a longer horizon.
_NARROW_SENSOR_DEFAULTS = _DEFAULTS | SectionValues(adapter={"decision_s": 0.16}, learner={"gamma": 0.98})


class Fly3dDefaults(TrainingDefaults):
    """Training adds other kinds of worlds and random starts, with a coarser, slower and delayed camera."""

    feature_names: ClassVar = ("decision_s", "max_climb_m_s", "blank_depth")

    practice_variety: Fraction = 0.45
    """Fraction of training worlds that are random halls, rooms, forests, dead ends or sealed halls."""
    practice_random_starts: Fraction = 0.3
    """Probability that a training episode starts anywhere in free space, with any heading."""
    practice_trouble: Annotated[NonNegative, Field(le=4)] = 1.0
    """Disturbance scale in training. At 1: at least scatter 0.5, and up to 20 ms of extra camera latency."""

    @classmethod
    def compute_defaults(
        cls, task: Fly3d, learner_name: str, explicit_settings: Mapping[str, Any]
    ) -> SectionValues:
        if explicit_settings.get("encoder") == "conv":
            raise JinkError("encoder=conv requires a planar scan; fly3d takes attention or none")
        defaults = _DEFAULTS if task.camera.fov_deg[0] >= _MIN_WIDE_FOV_DEG else _NARROW_SENSOR_DEFAULTS
        if explicit_settings.get("start_from"):
            defaults |= SectionValues(learner={"imitation": 0.0, "step_size": 2e-3, "noise": 0.15})
        if task.radius_m > _MAX_VARIED_RADIUS_M:
            defaults |= SectionValues(practice={"practice_variety": 0.0})
        return defaults

    @classmethod
    def make_adapter(cls, task: Fly3d, features: Mapping[str, Any]) -> DepthAutopilotAdapter:
        return DepthAutopilotAdapter.from_task_settings(task.to_dict(), **features)

    def find_unused_task_settings(self, task: Fly3d) -> dict[str, str]:
        return (
            {}
            if _allows_other_worlds(task)
            else {"practice_variety": "with a mixture, a start, a goal or waypoints"}
        )

    def make_training_task(self, task: Fly3d, adapter: DepthAutopilotAdapter) -> Fly3d:
        """Render one pixel for each block of the adapter, and one frame for each decision."""
        camera = task.camera
        return task.replace(
            world=self._mix_worlds(task),
            progress="path",
            random_starts=max(task.random_starts, self.practice_random_starts),
            time_limit_s=max(
                _TRAINING_TIME_FRACTION * task.time_limit_s, (task.time_limit_s + task.hover_s) / 2
            ),
            scatter=max(task.scatter, _RANDOMIZATION_SCALE * self.practice_trouble),
            camera=camera.replace(
                rows=min(camera.rows, MAX_BLOCK_ROWS),
                columns=min(camera.columns, MAX_BLOCK_COLUMNS),
                rate_hz=min(camera.rate_hz, 1 / min(adapter.decision_s, _MAX_FRAME_PERIOD_S)),
                extra_latency_s=max(camera.extra_latency_s, _CAMERA_LATENCY_S * self.practice_trouble),
            ),
        )

    def make_variant_adapter(self, adapter: DepthAutopilotAdapter, variant: Fly3d) -> DepthAutopilotAdapter:
        return adapter.adapt_to_task(variant.to_dict())

    def _mix_worlds(self, task: Fly3d) -> WorldSource3d:
        if not (self.practice_variety and _allows_other_worlds(task)):
            return task.world
        weights = [self.practice_variety * weight for weight in _VARIED_WORLD_WEIGHTS.values()]
        return Mixture.parse(
            {"worlds": [task.world, *_VARIED_WORLD_WEIGHTS], "weights": [1 - self.practice_variety, *weights]}
        )


def _allows_other_worlds(task: Fly3d) -> bool:
    """Return whether the task's world can be part of a mixture. A given route would apply to every world."""
    return not (isinstance(task.world, Mixture) or task.start or task.goal or task.waypoints)
