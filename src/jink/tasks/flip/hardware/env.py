"""A whole flight of imperfect quadrotors as a Gymnasium vector environment."""

import numpy as np

from jink.backends.jit import kernel
from jink.backends.parallel import WorkQueue
from jink.core.arrays import Floats
from jink.tasks.flight_env import DivergenceGuard
from jink.tasks.flip.config import FlipConfig
from jink.tasks.flip.env import BaseFlipEnv
from jink.tasks.flip.hardware.privileged import PRIVILEGED_SPEC, write_privileged_observations
from jink.tasks.flip.hardware.setpoint import SETPOINT_SPEC
from jink.tasks.flip.hardware.simulation import INFO_LAYOUT, HardwareSimulation, create_hardware_simulation
from jink.tasks.simulation import Episodes, Outputs, step_environments

_BASE_STEP_COST_S = 70e-9


@kernel
def _step_hardware(
    simulation: HardwareSimulation, episodes: Episodes, actions: Floats, outputs: Outputs, queue: WorkQueue
) -> None:
    step_environments(DivergenceGuard(simulation), episodes, actions, outputs, queue)


class HardwareEnv(BaseFlipEnv[HardwareSimulation]):
    """`env_count` independent quadrotors with imperfections, each with a setpoint."""

    privileged_spec = PRIVILEGED_SPEC
    info_layout = INFO_LAYOUT

    def __init__(self, task: FlipConfig, env_count: int, thread_count: int | None) -> None:
        super().__init__(
            task, env_count, create_hardware_simulation, _step_hardware, _BASE_STEP_COST_S, thread_count
        )

    def _get_state_blocks(self) -> list[Floats]:
        setpoints_m = self.simulation.setpoints[:, SETPOINT_SPEC.get_index("position_m")]
        return [*super()._get_state_blocks(), setpoints_m]

    def get_privileged_observations(self) -> Floats:
        observations = np.empty((self.num_envs, PRIVILEGED_SPEC.size), np.float32)
        write_privileged_observations(self.simulation, observations)
        return observations
