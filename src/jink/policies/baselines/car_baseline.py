"""The base class of the hand-written controllers of real cars."""

from dataclasses import dataclass
from functools import cached_property

from jink.core.array_spec import ArraySpec
from jink.policies.policy import Policy
from jink.sensors.observation_specs import make_car_observation_spec
from jink.vehicles.car.config import Car, find_car


@dataclass(frozen=True, eq=False)
class CarBaseline(Policy):
    """A policy that adapts to any car in `task_settings`, and reads a goal in the task `navigate`."""

    @cached_property
    def observation_spec(self) -> ArraySpec:
        return make_car_observation_spec(self._car.beams, self._car.range_m, has_goal=self._has_goal)

    @property
    def _has_goal(self) -> bool:
        return self.task == "navigate"

    @cached_property
    def _car(self) -> Car:
        return find_car(self.task_settings["vehicle"])
