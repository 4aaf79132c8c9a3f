"""Times a LIDAR car among circles in a peer simulator: `python lidar.py PEER BEAM_COUNT OBSTACLE_COUNT`.

Each peer runs on one core, without resets. The result is its rate at the fastest of several batch sizes.
"""

import json
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from timer import Workload, measure_rate, pin_to_one_core

WORLD_SIZE_M = 100.0
MARGIN_M = 7.5
OBSTACLE_RADIUS_M = 1.75
CAR_RADIUS_M = 1.3
MAX_RANGE_M = 10.0
DT_S = 0.05
JAXNAV_RESET_COUNT = 64


def create_ir_sim_workload(beam_count: int, centers_m: Any, num_envs: int) -> Workload:
    """Create a workload that steps IR-SIM.

    Args:
        beam_count: The number of LIDAR beams.
        centers_m: [obstacles, 2], the centers of the circles.
        num_envs: Ignored, since IR-SIM has no batches.

    Returns:
        The workload.
    """
    import irsim

    lidar = {
        "name": "lidar2d",
        "range_min": 0,
        "range_max": MAX_RANGE_M,
        "angle_range": np.pi,
        "number": beam_count,
    }
    robot = {
        "kinematics": {"name": "diff"},
        "shape": {"name": "circle", "radius": CAR_RADIUS_M},
        "sensors": [lidar],
    }
    world_config = {
        "world": {
            "width": WORLD_SIZE_M,
            "height": WORLD_SIZE_M,
            "step_time": DT_S,
            "collision_mode": "unobstructed",
        },
        "robot": [
            robot
            | {"state": [WORLD_SIZE_M / 2, WORLD_SIZE_M / 2, 0], "vel_max": [16, 4], "vel_min": [-16, -4]}
        ],
        "obstacle": [
            {"shape": {"name": "circle", "radius": OBSTACLE_RADIUS_M}, "state": [x, y, 0]}
            for x, y in centers_m.tolist()
        ],
    }
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "world.yaml")
        path.write_text(json.dumps(world_config))
        env = irsim.make(str(path), display=False, disable_all_plot=True, log_level="CRITICAL")

    def run_steps() -> float:
        env.step(np.array([[16.0], [2.0]]))
        env.get_lidar_scan()
        return 1

    return run_steps


def create_vmas_workload(beam_count: int, centers_m: Any, num_envs: int) -> Workload:
    """Create a workload that steps VMAS.

    Args:
        beam_count: The number of LIDAR beams.
        centers_m: [obstacles, 2], the centers of the circles.
        num_envs: The number of environments.

    Returns:
        The workload.
    """
    import torch
    from vmas import make_env
    from vmas.simulator.core import Agent, Landmark, Sphere, World
    from vmas.simulator.scenario import BaseScenario
    from vmas.simulator.sensors import Lidar

    class ObstacleScenario(BaseScenario):
        def make_world(self, batch_dim: int, device: Any, **_: Any) -> Any:
            world = World(batch_dim, device, dt=DT_S, x_semidim=WORLD_SIZE_M / 2, y_semidim=WORLD_SIZE_M / 2)
            lidar = Lidar(
                world, angle_start=-np.pi / 2, angle_end=np.pi / 2, n_rays=beam_count, max_range=MAX_RANGE_M
            )
            world.add_agent(Agent("car", shape=Sphere(CAR_RADIUS_M), sensors=[lidar]))
            for index in range(len(centers_m)):
                world.add_landmark(Landmark(f"circle {index}", collide=True, shape=Sphere(OBSTACLE_RADIUS_M)))
            return world

        def reset_world_at(self, env_index: int | None = None) -> None:
            for circle, center_m in zip(self.world.landmarks, centers_m - WORLD_SIZE_M / 2, strict=True):
                circle.set_pos(torch.tensor(center_m, dtype=torch.float32), batch_index=env_index)

        def observation(self, agent: Any) -> Any:
            return agent.sensors[0].measure()

        def reward(self, agent: Any) -> Any:
            return torch.zeros(self.world.batch_dim)

    torch.set_num_threads(1)
    env = make_env(ObstacleScenario(), num_envs=num_envs, device="cpu")
    actions = env.get_random_actions()

    def run_steps() -> float:
        env.step(actions)
        return num_envs

    return run_steps


def create_jaxnav_workload(beam_count: int, centers_m: Any, num_envs: int) -> Workload:
    """Create a workload that steps JaxNav, with a grid of 1 m cells sampled every 0.1 m along each beam.

    Args:
        beam_count: The number of LIDAR beams.
        centers_m: [obstacles, 2], the centers of the circles.
        num_envs: The number of environments.

    Returns:
        The workload.
    """
    import jax
    from jaxmarl.environments.jaxnav import JaxNav

    side_cells = int(WORLD_SIZE_M)
    env = JaxNav(
        num_agents=1,
        map_params={"map_size": (side_cells, side_cells), "fill": 0.1},
        dt=DT_S,
        lidar_num_beams=beam_count,
        lidar_max_range=MAX_RANGE_M,
        lidar_range_resolution=0.1,
        lidar_angle_factor=0.5,
    )
    cell_centers_m = np.moveaxis(np.mgrid[:side_cells, :side_cells], 0, -1) + 0.5
    occupancy = (np.linalg.norm(cell_centers_m[:, :, None] - centers_m, axis=-1) < OBSTACLE_RADIUS_M).any(
        axis=-1
    )
    keys = jax.random.split(jax.random.key(0), num_envs)
    # A reset takes far longer than the measurement, so the environments repeat a few initial states.
    _, initial_states = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), JAXNAV_RESET_COUNT))
    state = jax.tree.map(lambda leaf: leaf[np.arange(num_envs) % JAXNAV_RESET_COUNT], initial_states)
    state = state.replace(map_data=state.map_data.at[:, 1:-1, 1:-1].set(occupancy[1:-1, 1:-1]))
    step_envs = jax.jit(jax.vmap(env.step_env), donate_argnums=1)
    actions = {env.agents[0]: jax.random.uniform(keys[0], (num_envs, 2))}
    state = jax.tree.map(jax.numpy.copy, state)

    def run_steps() -> float:
        nonlocal state
        _, state, *_ = jax.block_until_ready(step_envs(keys, state, actions))
        return num_envs

    return run_steps


# The package name and the workload factory of each peer, and the total beam counts per batch to try.
PEERS = {
    "IR-SIM": ("ir-sim", create_ir_sim_workload, [1]),
    "VMAS": ("vmas", create_vmas_workload, [5_000, 20_000, 80_000]),
    "JaxNav": ("jaxmarl", create_jaxnav_workload, [1_500, 5_000, 20_000, 80_000]),
}

if __name__ == "__main__":
    pin_to_one_core()
    peer_name, beam_argument, obstacle_argument = sys.argv[1:]
    package_name, create_workload, total_beam_counts = PEERS[peer_name]
    beam_count = int(beam_argument)
    centers_m = np.random.default_rng(0).uniform(
        MARGIN_M, WORLD_SIZE_M - MARGIN_M, (int(obstacle_argument), 2)
    )
    batch_sizes = [max(1, total_beam_count // beam_count) for total_beam_count in total_beam_counts]
    workloads = (create_workload(beam_count, centers_m, num_envs) for num_envs in batch_sizes)
    step_rate = max(measure_rate(workload, duration_s=0.15) for workload in workloads)
    print(json.dumps({"version": version(package_name), "rate": step_rate}))
