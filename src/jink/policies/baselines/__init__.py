"""Hand-written controllers, which learned policies are compared with."""

from typing import Any

from jink.policies.baselines.follow_the_gap import GapFollower
from jink.policies.baselines.racing import LineFollower, RaceGapFollower
from jink.policies.baselines.simple_car import BraitenbergPolicy, RandomPolicy
from jink.policies.baselines.velocity_obstacle import VelocityObstaclePlanner
from jink.policies.depth_autopilot.planner import Planner, make_planner_policy
from jink.policies.policy import Policy
from jink.vehicles.car.config import PRESETS

_SIMPLE_CAR_SETTINGS = {
    "beams": 20,
    "fov_deg": 180.0,
    "range_m": 10.0,
    "dt_s": 0.05,
    "radius_m": 1.3,
    "speed_m_s": 16.0,
    "turn_rate_rad_s": 4.0,
}


def _make_task_settings(preset_name: str) -> dict[str, Any]:
    car = PRESETS[preset_name]
    return {"vehicle": car.to_dict(), "dt_s": car.dt_s}


BASELINES: dict[str, Policy] = {
    "random": RandomPolicy("random", "drive", _SIMPLE_CAR_SETTINGS),
    "braitenberg": BraitenbergPolicy("braitenberg", "drive", _SIMPLE_CAR_SETTINGS),
    "race-gap": RaceGapFollower("race-gap", "race", _make_task_settings("f1tenth-race")),
    "race-line": LineFollower(
        "race-line", "race", _make_task_settings("f1tenth-race") | {"observes_line": True}
    ),
    "roam-gap": GapFollower("roam-gap", "roam", _make_task_settings("f1tenth")),
    "navigate-gap": GapFollower("navigate-gap", "navigate", _make_task_settings("jackal")),
    "roam-vo": VelocityObstaclePlanner("roam-vo", "roam", _make_task_settings("f1tenth")),
    "navigate-vo": VelocityObstaclePlanner("navigate-vo", "navigate", _make_task_settings("jackal")),
    "fly3d-planner": make_planner_policy(Planner()),
}
