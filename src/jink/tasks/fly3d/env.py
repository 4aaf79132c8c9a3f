"""The fly3d task as a Gymnasium vector environment."""

import numpy as np

from jink.backends.jit import kernel
from jink.backends.parallel import WorkQueue
from jink.core.arrays import Array, Floats, Ints
from jink.tasks.flight_env import DivergenceGuard, FlightEnv
from jink.tasks.fly3d.config import Fly3dConfig
from jink.tasks.fly3d.pool import Fly3dPool
from jink.tasks.fly3d.privileged import PRIVILEGED_SPEC, write_privileged_observations
from jink.tasks.fly3d.simulation import INFO_LAYOUT, Fly3dSimulation, create_fly3d_simulation
from jink.tasks.info import InfoDecoder
from jink.tasks.simulation import Episodes, Outputs, step_environments
from jink.vehicles.quadrotor.batch import get_states
from jink.vehicles.quadrotor.blocks import convert_blocks_to_rows
from jink.worlds.three_d.world import World3d

_BASE_STEP_COST_S = 300e-9
_PIXEL_COST_S = 1.5e-9


@kernel
def _step_fly3d(
    simulation: Fly3dSimulation, episodes: Episodes, actions: Floats, outputs: Outputs, queue: WorkQueue
) -> None:
    step_environments(DivergenceGuard(simulation), episodes, actions, outputs, queue)


def _get_clearances(state: dict[str, Floats], world_indices: Floats) -> Floats:
    return state["clearance_m"].copy()


class Fly3dEnv(FlightEnv[Fly3dSimulation]):
    """Independent quadrotors, each in one world of a pool."""

    privileged_spec = PRIVILEGED_SPEC

    def __init__(self, task: Fly3dConfig, pool: Fly3dPool, env_count: int, thread_count: int | None) -> None:
        """Create `env_count` environments that run on at most `thread_count` threads."""
        self.task = task
        self._pool = pool
        super().__init__(
            task,
            env_count,
            lambda: create_fly3d_simulation(task, pool, env_count),
            _step_fly3d,
            info_decoder=InfoDecoder(INFO_LAYOUT, _get_clearances, can_diverge=True),
            step_cost_s=_BASE_STEP_COST_S + _PIXEL_COST_S * task.camera.pixel_count,
            threads=thread_count,
        )

    def select_envs(self, indices: Ints) -> bool:
        self._replace_simulation(self.simulation.select_envs(indices), indices)
        return True

    def get_privileged_observations(self) -> Floats:
        observations = np.zeros((self.num_envs, self.privileged_size), np.float32)
        write_privileged_observations(self.simulation, observations)
        return observations

    def compute_teacher_actions(self, privileged_observations: Floats) -> Floats:
        """Return the normalized actions that follow the shortest path, or zeros where none exists."""
        return PRIVILEGED_SPEC.get_field(privileged_observations, "teacher_action")

    def get_true_state(self) -> Floats:
        episodes = convert_blocks_to_rows(self.simulation.episodes, self.num_envs)
        return np.hstack([get_states(self.simulation.quadrotors), episodes])

    def get_world(self, index: int) -> World3d:
        return self._pool.worlds[self.simulation.world_indices[index]]

    def render_frame(self, index: int) -> Array:
        from jink.tasks.fly3d.rendering import draw_frame

        state = self.get_true_state()[index]
        return np.asarray(draw_frame(self.task, self.get_world(index), state, self._observations[index]))
