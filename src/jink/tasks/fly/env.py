"""The fly task as a Gymnasium vector environment."""

from collections.abc import Sequence

import numpy as np

from jink.backends.jit import kernel
from jink.backends.parallel import WorkQueue
from jink.core.arrays import Array, Floats
from jink.sensors.beam_pattern import compute_ray_directions
from jink.tasks.clearance import ClearanceQuery, make_disc_footprint
from jink.tasks.flight_env import DivergenceGuard, FlightEnv
from jink.tasks.fly.config import FlyConfig
from jink.tasks.fly.simulation import INFO_LAYOUT, FlySimulation, compute_query_radius, create_fly_simulation
from jink.tasks.info import InfoDecoder
from jink.tasks.simulation import Episodes, Outputs, step_environments
from jink.vehicles.quadrotor.batch import get_states
from jink.worlds.pool import build_world_pool
from jink.worlds.world import World

_BASE_STEP_COST_S = 100e-9
_RAY_COST_S = 3e-9


@kernel
def _step_fly(
    simulation: FlySimulation, episodes: Episodes, actions: Floats, outputs: Outputs, queue: WorkQueue
) -> None:
    step_environments(DivergenceGuard(simulation), episodes, actions, outputs, queue)


class FlyEnv(FlightEnv[FlySimulation]):
    """Independent quadrotors, each in one forest of a pool."""

    def __init__(
        self,
        task: FlyConfig,
        worlds: Sequence[World],
        env_count: int,
        thread_count: int | None,
        *,
        is_assigned: bool,
    ) -> None:
        """Create `env_count` environments.

        Args:
            task: The task's settings.
            worlds: The forests.
            env_count: The number of environments.
            thread_count: The maximum number of threads; by default one for each core.
            is_assigned: Whether environment i always uses world i, and not a random world in each episode.
        """
        self.task = task
        self._pool = build_world_pool(worlds, 1, compute_query_radius(task), is_assigned=is_assigned)
        ray_count = compute_ray_directions(task.pattern_deg, task.cone_deg).shape[1]
        clearance_query = ClearanceQuery(
            self._pool.arrays.grid,
            make_disc_footprint(task.radius_m),
            max_clearance_m=compute_query_radius(task) - task.radius_m,
            origin_m=task.forest.start_m,
        )
        super().__init__(
            task,
            env_count,
            lambda: create_fly_simulation(task, self._pool.arrays, env_count),
            _step_fly,
            info_decoder=InfoDecoder(INFO_LAYOUT, clearance_query.compute_clearances, can_diverge=True),
            step_cost_s=_BASE_STEP_COST_S + _RAY_COST_S * ray_count,
            threads=thread_count,
        )

    def get_true_state(self) -> Floats:
        return np.column_stack([get_states(self.simulation.quadrotors), self.simulation.commanded_speeds_m_s])

    def get_world(self, index: int) -> World:
        """Return the forest of environment `index`, in which the vehicle starts at `task.forest.start_m`."""
        return self._pool.get_world(self.simulation.start_indices[index])

    def render_frame(self, index: int) -> Array:
        from jink.tasks.fly.rendering import draw_flight

        states = self.get_true_state()[index : index + 1]
        return np.asarray(draw_flight(self.task, self.get_world(index), states))
