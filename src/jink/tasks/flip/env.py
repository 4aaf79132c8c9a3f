"""The flip and hover tasks as a Gymnasium vector environment."""

from collections.abc import Callable
from typing import ClassVar, Protocol

import numpy as np

from jink.backends.jit import kernel
from jink.backends.parallel import WorkQueue
from jink.core.arrays import Array, Floats
from jink.tasks.flight_env import DivergenceGuard, FlightEnv, FlightSimulation, compute_timing
from jink.tasks.flip.config import FlipConfig
from jink.tasks.flip.privileged import PRIVILEGED_SPEC, write_privileged_observations
from jink.tasks.flip.simulation import EPISODE, INFO_LAYOUT, FlipSimulation, create_flip_simulation
from jink.tasks.info import InfoDecoder, InfoLayout
from jink.tasks.simulation import Episodes, Outputs, step_environments
from jink.vehicles.quadrotor.blocks import convert_blocks_to_rows
from jink.vehicles.quadrotor.specs import STATE_SPEC

_BASE_STEP_COST_S = 15e-9
_SUBSTEP_COST_S = 6e-9


@kernel
def _step_flip(
    simulation: FlipSimulation, episodes: Episodes, actions: Floats, outputs: Outputs, queue: WorkQueue
) -> None:
    step_environments(DivergenceGuard(simulation), episodes, actions, outputs, queue)


class _FlipState(FlightSimulation, Protocol):
    @property
    def episodes(self) -> Floats:
        """Blocks with the columns of `EPISODE`."""


class BaseFlipEnv[S: _FlipState](FlightEnv[S]):
    """The ground-truth state and the rendering of the flip task's two simulations."""

    info_layout: ClassVar[InfoLayout]

    def __init__(
        self,
        task: FlipConfig,
        env_count: int,
        create_simulation: Callable[[FlipConfig, int], S],
        step_kernel: Callable[..., None],
        base_step_cost_s: float,
        thread_count: int | None,
    ) -> None:
        super().__init__(
            task,
            env_count,
            lambda: create_simulation(task, env_count),
            step_kernel,
            info_decoder=InfoDecoder(self.info_layout, can_diverge=True),
            step_cost_s=base_step_cost_s + _SUBSTEP_COST_S * compute_timing(task).substep_count,
            threads=thread_count,
        )
        self.task = task

    def _get_state_blocks(self) -> list[Floats]:
        """Return the columns of the task's `state_spec`, in block storage."""
        episodes = self.simulation.episodes
        return [
            self.simulation.quadrotors.vehicles[:, : STATE_SPEC.size],
            self.task.direction * episodes[:, EPISODE.remaining_angle_rad, None],
            episodes[:, EPISODE.peak_rate_rad_s, None],
        ]

    def get_true_state(self) -> Floats:
        return convert_blocks_to_rows(np.hstack(self._get_state_blocks()), self.num_envs)

    def render_frame(self, index: int) -> Array:
        from jink.tasks.flip.rendering import draw_flip

        return np.asarray(draw_flip(self.task, self.get_true_state()[index : index + 1]))


class FlipEnv(BaseFlipEnv[FlipSimulation]):
    """`env_count` independent, ideal quadrotors in empty space."""

    privileged_spec = PRIVILEGED_SPEC
    info_layout = INFO_LAYOUT

    def __init__(self, task: FlipConfig, env_count: int, thread_count: int | None) -> None:
        super().__init__(task, env_count, create_flip_simulation, _step_flip, _BASE_STEP_COST_S, thread_count)

    def get_privileged_observations(self) -> Floats:
        observations = np.empty((self.num_envs, PRIVILEGED_SPEC.size), np.float32)
        write_privileged_observations(self.simulation, observations)
        return observations
