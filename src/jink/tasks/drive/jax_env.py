"""The drive task in a static world, as pure JAX functions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jink.core.arrays import Tensor
from jink.geometry.arcs import Arc
from jink.geometry.rotations import rotate_2d
from jink.tasks.autoreset import Transition
from jink.tasks.drive.config import DriveConfig
from jink.tasks.drive.pool import build_train_pool
from jink.tasks.drive.rewards import compute_reward
from jink.tasks.jax_env import JaxEnv
from jink.vehicles.car.simple import Pose, advance_pose, make_action_arcs, mirror_action
from jink.worlds.jax_grid import JaxGrid, NearbyShapes, convert_grids


class DriveState(NamedTuple):
    """A car in one world of the pool."""

    pose: Pose
    world_index: Tensor


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class JaxDriveEnv(JaxEnv[DriveState]):
    """A simple car, whose episodes start in a pool of worlds."""

    reset_sample_count: ClassVar = 1

    grid: JaxGrid
    start_poses: Tensor
    """[starts, POSE_SPEC.size]."""
    start_worlds: Tensor
    """[starts]: the index of each start's world in `grid`."""
    config: DriveConfig = field(metadata={"static": True})

    def start_episode(self, samples: Tensor) -> DriveState:
        start_index = (samples[0] * len(self.start_worlds)).astype(jnp.int32)
        pose = Pose(*jnp.unstack(self.start_poses[start_index], axis=-1))
        return DriveState(pose, self.start_worlds[start_index])

    def step_dynamics(self, simulation: DriveState, action: Tensor) -> DriveState:
        x_m, y_m, cos, sin = advance_pose(simulation.pose, self._select_arc(action))
        scale = jax.lax.rsqrt(cos * cos + sin * sin)  # in float32, the heading's norm would drift from 1
        return simulation._replace(pose=Pose(x_m, y_m, scale * cos, scale * sin))

    def compute_transition(self, simulation: DriveState, action: Tensor, step_count: Tensor) -> Transition:
        # The step is swept backward from its end, so that the collision check and the scan share one cell.
        config = self.config
        pose = simulation.pose
        reversed_arc = self._select_arc(mirror_action(action))
        shapes = self._load_shapes(simulation)
        collided = shapes.touches_swept_disc(-pose.cos, -pose.sin, reversed_arc, config.radius_m)
        reward = compute_reward(action, collided, np.float32(config.straight_reward))
        return Transition(reward, collided, step_count >= config.max_steps)

    def observe(self, key: Tensor, simulation: DriveState) -> Tensor:
        pose = simulation.pose
        bearings_rad = self.config.bearings_rad.reshape(-1, *pose.cos.ndim * [1])
        beam_x, beam_y = np.array([np.cos(bearings_rad), np.sin(bearings_rad)], np.float32)
        directions = rotate_2d(beam_x, beam_y, pose.cos, pose.sin)
        return jnp.moveaxis(self._load_shapes(simulation).cast_rays(*directions, self.config.range_m), 0, -1)

    def _select_arc(self, action: Tensor) -> Arc:
        config = self.config
        arcs = make_action_arcs(config.speed_m_s, config.turn_rate_rad_s, config.dt_s)
        return Arc(*jnp.unstack(jnp.array(arcs, jnp.float32)[action], axis=-1))

    def _load_shapes(self, simulation: DriveState) -> NearbyShapes:
        return self.grid.load_shapes(simulation.world_index, simulation.pose.x_m, simulation.pose.y_m)


def create_drive_envs(config: DriveConfig, seeds: Sequence[int]) -> list[JaxDriveEnv]:
    """Create an environment with the training worlds of each of `seeds`, in NumPy arrays of equal shapes."""
    pools = [build_train_pool(config, seed) for seed in seeds]
    grids = convert_grids([pool.world_pool.arrays.grid for pool in pools])
    return [
        JaxDriveEnv(
            grid=grid,
            start_poses=pool.start_poses.astype(np.float32),
            start_worlds=pool.world_pool.arrays.start_worlds,
            config=config,
        )
        for pool, grid in zip(pools, grids, strict=True)
    ]
