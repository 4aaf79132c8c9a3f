"""Training defaults that the tasks of Ackermann and differential-drive cars share."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field

from jink.core.config import Fraction, NonNegative, Positive
from jink.core.errors import JinkError
from jink.policies.adapters.car import CarAdapter
from jink.tasks.cars.task import CarTask
from jink.training.defaults.base import SectionValues, TrainingDefaults, find_overridden_minimum
from jink.training.defaults.drive import SCAN_FEATURE_NAMES
from jink.vehicles.car.config import Car
from jink.worlds.generators.indoor import IndoorGenerator
from jink.worlds.loaders.barn import Barn

PPO_DEFAULTS = SectionValues(learner={"entropy": 0.01, "epochs": 1, "trace": 0.93, "minibatch": 1_024})

_WORLD_SETTINGS = ("thin_obstacles", "hairpins")
_BEAMS_PER_RAY = 3
_MIN_FEATURE_RANGE_M = 1.5
_FULL_PENALTY_SPEED_RADII_S = 6.0  # a slower car gets a proportionally smaller proximity penalty
_MAX_PENALTY_DISTANCE_RADII = 0.4
_EVASION_SPEED_M_S = 2.0  # a slower car evades fewer moving obstacles, so their penalty is mostly noise
_MAX_MOVING_PENALTY_DISTANCE_RADII = 2.0
_START_CLEARANCE_SCALE = 0.5
# At a `practice_slip` of 1. A skid-steered car's yaw rate errs either way, since its driver compensates.
_ODOMETRY_ERRORS = {"odometry_drift": 1.0, "wheel_slip": 0.15, "yaw_slip": 0.3, "yaw_excess": 0.4}


def compute_feature_range_m(car: Car, min_radii: float, lookahead_s: float) -> float:
    """Return a default `sight_m` that covers `min_radii` bounding radii and `lookahead_s` at top speed."""
    range_m = max(_MIN_FEATURE_RANGE_M, min_radii * car.bounding_radius_m, lookahead_s * car.speed_m_s)
    return round(min(car.range_m, range_m), 3)


def compute_ppo_features(car: Car, min_radii: float, lookahead_s: float) -> dict[str, Any]:
    """Return PPO's default `cutoff_m`, and the `sight_m` of `compute_feature_range_m`."""
    return {
        "sight_m": compute_feature_range_m(car, min_radii, lookahead_s),
        "cutoff_m": round(min(car.half_extents_m), 3),
    }


class CarDefaults(TrainingDefaults):
    """Training has domain randomization, and a LIDAR that casts only the beams that the features need."""

    world_count: ClassVar[int]
    """The size of the training pool. More worlds take longer to build, and a default budget gains nothing."""
    feature_names: ClassVar = (
        *SCAN_FEATURE_NAMES,
        "rays",
        "view_deg",
        "sight_m",
        "state",
        "remembers",
        "channels",
        "turn_choices",
        "speed_choices",
        "turn_radius_m",
    )
    format_1_features: ClassVar = {"channels": "range"}

    practice_scatter: Annotated[NonNegative, Field(le=2)] = 1.0
    """Domain randomization scale in training, unless scatter is greater."""
    practice_episode_s: Positive = 20.0
    """Time limit of a training episode."""
    practice_slip: Annotated[NonNegative, Field(le=2)] = 0.0
    """Scale of wheel slip and odometry drift in training, unless the task's own values are greater."""
    practice_skid_fraction: Fraction = 0.0
    """Fraction of the training episodes with skidding tires, unless skid_fraction is greater."""
    practice_thin_obstacles: Fraction = 0.0
    """Fraction of the generated training and validation worlds with thin obstacles, such as chair legs."""
    practice_hairpins: Fraction = 0.0
    """Fraction of the generated training and validation corridors and tracks with hairpins."""

    @classmethod
    def make_adapter(cls, task: CarTask, features: Mapping[str, Any]) -> CarAdapter:
        return CarAdapter.parse({**features, "vehicle": task.vehicle, "has_goal": task.has_goal})

    def find_unused_task_settings(self, task: CarTask) -> dict[str, str]:
        world_settings = () if isinstance(task.world, IndoorGenerator) else _WORLD_SETTINGS
        return {
            **{f"practice_{name}": "without a generated indoor world" for name in world_settings},
            **({} if task.vehicle.can_turn_in_place else {"practice_skid_fraction": "on a car that steers"}),
            **find_overridden_minimum("practice_scatter", self.practice_scatter, "scatter", task.scatter),
            **find_overridden_minimum("practice_episode_s", self.practice_episode_s, "dt_s", task.dt_s),
        }

    def make_training_task(self, task: CarTask, adapter: CarAdapter) -> CarTask:
        # An explicit `near_cost`, `near_m` or `pool` is unchanged. Only default values are adapted.
        adapted_defaults = self._adapt_proximity_penalty(task) | {"pool": self.world_count}
        overrides = {
            name: value
            for name, value in adapted_defaults.items()
            if getattr(task, name) == type(task).model_fields[name].default
        }
        if self.practice_slip:
            overrides |= {
                name: max(getattr(task, name), self.practice_slip * error)
                for name, error in _ODOMETRY_ERRORS.items()
            }
        return self.make_validation_task(task, adapter).replace(
            scatter=max(task.scatter, self.practice_scatter),
            episode_s=max(task.dt_s, self.practice_episode_s),
            skid_fraction=max(task.skid_fraction, self.practice_skid_fraction),
            start_room=_START_CLEARANCE_SCALE * task.start_room,
            **overrides,
        )

    def _adapt_proximity_penalty(self, task: CarTask) -> dict[str, float]:
        """Reduce the penalty for a small, slow car, which would otherwise learn to stop before doorways."""
        radius_m = task.vehicle.bounding_radius_m
        speed_radii_s = task.vehicle.speed_m_s / radius_m
        moving_defaults = {
            "moving_near_cost": task.moving_near_cost * min(1, task.vehicle.speed_m_s / _EVASION_SPEED_M_S),
            "moving_near_m": min(task.moving_near_m, _MAX_MOVING_PENALTY_DISTANCE_RADII * radius_m),
        }
        return (moving_defaults if task.has_moving_obstacles else {}) | {
            "near_cost": task.near_cost * min(1, speed_radii_s / _FULL_PENALTY_SPEED_RADII_S),
            "near_m": min(task.near_m, _MAX_PENALTY_DISTANCE_RADII * radius_m),
        }

    def make_validation_task(self, task: CarTask, adapter: CarAdapter) -> CarTask:
        if isinstance(task.world, Barn):
            raise JinkError(
                f"{task.world.title} is a test set: train on another world, and pass it to jink eval"
            )
        if isinstance(task.world, IndoorGenerator):
            fractions = {
                name: max(getattr(task.world, name), getattr(self, f"practice_{name}"))
                for name in _WORLD_SETTINGS
            }
            task = task.replace(world=task.world.replace(**fractions))
        car = task.vehicle
        beam_count = round(_BEAMS_PER_RAY * (adapter.rays - 1) * car.fov_deg / adapter.downsampler.fov_deg)
        return task.replace(beams=min(car.beams, max(beam_count, _BEAMS_PER_RAY)), range_m=adapter.sight_m)

    def make_variant_adapter(self, adapter: CarAdapter, variant: CarTask) -> CarAdapter:
        return adapter.replace(vehicle=variant.vehicle)
