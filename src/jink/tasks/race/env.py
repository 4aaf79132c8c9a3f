"""The Gymnasium vector environment of the race task."""

import numpy as np

from jink.core.arrays import Floats
from jink.tasks.cars.lidar_env import LidarCarEnv, estimate_step_cost_s, make_clearance_query
from jink.tasks.cars.sensing import make_lidar
from jink.tasks.info import InfoDecoder
from jink.tasks.race.config import OUTCOMES, PROGRESS_SPEC, RaceConfig
from jink.tasks.race.pool import RacePool
from jink.tasks.race.privileged import PRIVILEGED_SPEC
from jink.tasks.race.rewards import make_reward_parameters
from jink.tasks.race.simulation import (
    EPISODE_STATE_SPEC,
    INFO_LAYOUT,
    RaceParameters,
    RaceSimulation,
    step_races,
)
from jink.vehicles.car.single_track_batch import SINGLE_TRACK, create_single_track_batch
from jink.vehicles.car.specs import DYNAMICS_SPEC, MOTION_SPEC


class RaceEnv(LidarCarEnv):
    """`env_count` cars, each alone on a track of `pool`."""

    privileged_spec = PRIVILEGED_SPEC

    def __init__(self, task: RaceConfig, pool: RacePool, env_count: int, thread_count: int | None) -> None:
        super().__init__(
            task,
            env_count,
            lambda: _create_simulation(task, pool, env_count),
            step_races,
            info_decoder=InfoDecoder(
                INFO_LAYOUT, make_clearance_query(task, pool.world_pool).compute_clearances
            ),
            step_cost_s=estimate_step_cost_s(task),
            threads=thread_count,
        )
        self.task = task
        self._world_pool = pool.world_pool

    def get_true_state(self) -> Floats:
        car_states = self.simulation.cars.states
        parts = [
            car_states[:, : MOTION_SPEC.size],
            self.simulation.episode_states[:, : len(OUTCOMES) + PROGRESS_SPEC.size],
            car_states[:, SINGLE_TRACK.slip_angle_rad : SINGLE_TRACK.slip_angle_rad + DYNAMICS_SPEC.size],
        ]
        return np.concatenate(parts, axis=1)


def _create_simulation(task: RaceConfig, pool: RacePool, env_count: int) -> RaceSimulation:
    offsets = task.observation_spec.offsets
    return RaceSimulation(
        cars=create_single_track_batch(task.vehicle, env_count, task.scatter),
        lidar=make_lidar(task),
        parameters=RaceParameters(
            max_steps=task.max_steps,
            lap_count=task.laps,
            rolling_start_probability=task.rolling_starts,
            speed_cap_probability=task.capped_episodes,
            speed_noise_m_s=task.speed_noise_m_s,
            yaw_rate_noise_rad_s=task.yaw_rate_noise_rad_s,
            max_measured_speed_m_s=task.max_measured_speed_m_s,
            speed_column=offsets.speed_m_s,
            yaw_rate_column=offsets.yaw_rate_rad_s,
            racing_line_column=offsets.line_speed_m_s if task.observes_line else 0,
        ),
        reward_parameters=make_reward_parameters(task),
        pool=pool.world_pool.arrays,
        centerlines=pool.centerlines,
        widths_m=pool.widths_m,
        racing_lines=pool.racing_lines,
        start_indices=np.zeros(env_count, np.int32),
        episode_states=np.zeros((env_count, EPISODE_STATE_SPEC.size)),
        privileged_observations=np.zeros((env_count, PRIVILEGED_SPEC.size), np.float32),
    )
