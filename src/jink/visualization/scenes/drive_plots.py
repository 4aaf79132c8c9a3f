"""Plots the simple car's action as a function of the position of one obstacle."""

from functools import partial

import numpy as np

from jink.core.arrays import Array, Floats
from jink.policies.policy import Policy
from jink.tasks.drive.env import DriveEnv
from jink.tasks.drive.pool import build_fixed_start_pool
from jink.tasks.drive.task import Drive
from jink.vehicles.car.simple import ACTIONS
from jink.vehicles.car.specs import POSE_SPEC
from jink.visualization.drawing import draw_action_map
from jink.visualization.plots import Plot
from jink.visualization.scenes.scene import ReportSection
from jink.worlds.world import World

_SIZE_IN = (5.2, 3.6)
_GRID_SIZE = 101  # obstacle positions along each axis
_CYLINDER_RADIUS_RANGES = 1 / 6  # in sensor ranges
_WORLD_SIZE_EXTENTS = 6  # in extents of a map, so that only one obstacle is ever within range
_MIN_DISTANCE_M = 1e-9


def make_action_map_section(policy: Policy, task: Drive) -> ReportSection:
    """Return a report section with the action of `policy` for each position of a cylinder and of a wall."""
    cylinder_radius_m = _CYLINDER_RADIUS_RANGES * task.range_m
    extent_m = task.range_m + cylinder_radius_m
    world_size_m = _WORLD_SIZE_EXTENTS * extent_m
    center_m = world_size_m / 2
    world = World((world_size_m, world_size_m), circles=np.array([[center_m, center_m, cylinder_radius_m]]))

    # The obstacle's position in the car's frame, for each pixel of a map.
    axis_m = np.linspace(extent_m, -extent_m, _GRID_SIZE)
    lateral_m, longitudinal_m = np.meshgrid(axis_m, axis_m)
    distance_m = np.hypot(longitudinal_m, lateral_m).clip(min=_MIN_DISTANCE_M)
    cylinder_poses = _pack_poses(center_m - longitudinal_m, center_m - lateral_m, cos=1.0, sin=0.0)
    wall_poses = _pack_poses(
        world_size_m - distance_m, center_m / 2, cos=longitudinal_m / distance_m, sin=-lateral_m / distance_m
    )
    cases = [
        ("cylinder", "Position of a cylinder", cylinder_poses, cylinder_radius_m),
        ("wall", "Position of the nearest point of a wall", wall_poses, 0.0),
    ]

    action_maps = []
    for obstacle_name, title, poses, obstacle_radius_m in cases:
        actions = _compute_actions(policy, task, world, poses).reshape(distance_m.shape)
        surface_distance_m = distance_m - obstacle_radius_m
        is_masked = (surface_distance_m < task.radius_m) | (surface_distance_m > task.range_m)
        draw = partial(
            draw_action_map,
            actions=np.ma.array(actions, mask=is_masked),
            action_names=ACTIONS,
            extent_m=extent_m,
            car_radius_m=task.radius_m,
        )
        action_maps.append(
            Plot(f"policy-map-{obstacle_name}", title, "left (m)", "forward (m)", draw, _SIZE_IN)
        )
    caption = "The action that the policy selects when its scan contains only one obstacle, at each position."
    return ReportSection("Policy maps", caption, action_maps)


def _pack_poses(x_m: Floats, y_m: Floats | float, *, cos: Floats | float, sin: Floats | float) -> Floats:
    """Broadcast `x_m`, `y_m`, `cos` and `sin` to poses [n, POSE_SPEC.size]."""
    x_m, y_m, cos, sin = np.broadcast_arrays(x_m, y_m, cos, sin)
    fields = {"position_m": np.stack([x_m, y_m], axis=-1), "heading": np.stack([cos, sin], axis=-1)}
    return POSE_SPEC.pack(np, fields).reshape(-1, POSE_SPEC.size)


def _compute_actions(policy: Policy, task: Drive, world: World, poses: Floats) -> Array:
    """Return the policy's first action from each of `poses` in `world`."""
    env = DriveEnv(task, build_fixed_start_pool(task, world, poses), len(poses), threads=1)
    observations, _ = env.reset()
    return policy.start(len(poses)).act(observations)
