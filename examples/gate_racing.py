"""A custom task on jink's quadrotor: race through six gates on a circle, at alternating heights."""

from typing import ClassVar

import numpy as np

import jink
from jink.tasks.components import QuadrotorDynamics
from jink.tasks.plain import PlainTask
from jink.tasks.task import Figure

DRONE = QuadrotorDynamics("crazyflie-brushless")
ANGLES_RAD = np.arange(6) * np.pi / 3
GATES_M = np.array([3 * np.cos(ANGLES_RAD), 3 * np.sin(ANGLES_RAD), [1.5, 2.5] * 3])
NORMALS = np.array([-np.sin(ANGLES_RAD), np.cos(ANGLES_RAD), np.zeros(6)])


@jink.register
class Gates(PlainTask):
    name = "gates"
    truth_names = (*DRONE.state_names, "gates")  # the last row counts the gates passed
    readings: ClassVar = {f"{v}_{c}": 8.0 for v in ("gate", "normal", "up", "speed", "rate") for c in "xyz"}
    actions: ClassVar = {f"rotor_{index}": 0.4 for index in range(4)}  # relative to a hover
    figures = (Figure("gates", "gates passed", "mean"), Figure("success", "no crash or miss", "rate"))
    dt_s: float = DRONE.dt_s
    episode_s: float = 10.0
    gate_radius_m: float = 0.5
    """Radius of each gate's opening."""

    def begin(self, uniform):
        state = DRONE.create_state((uniform(2.5, 3.5), uniform(-2, -1), uniform(1, 2)), uniform(0, np.pi))
        return *state, np.zeros_like(state[0])

    def advance(self, state, actions):
        gate = state[-1].astype(int) % 6
        drone = DRONE.step(state[:-1], DRONE.hover_action + actions)
        before_m, after_m = np.linalg.norm([state[:3], drone[:3]] - GATES_M[:, gate], axis=1)
        crossed = ((drone[:3] - GATES_M[:, gate]) * NORMALS[:, gate]).sum(axis=0) > 0
        passed = crossed & (after_m < self.gate_radius_m)
        crashed = (crossed & ~passed) | (drone[2] < 0) | (after_m > 5)
        rewards = 0.1 * (before_m - after_m) + passed * (1 - after_m) - crashed
        return (*drone, state[-1] + passed), rewards, crashed

    def read(self, state, uniform):
        gate = state[-1].astype(int) % 6
        fields = DRONE.unpack_state(state[:-1])
        vectors = 2 * (GATES_M[:, gate] - state[:3]), 8 * NORMALS[:, gate], (0, 0, 8), fields["velocity_m_s"]
        return *DRONE.rotate_to_body(state[:-1], *vectors), *fields["body_rates_rad_s"] / 2

    def judge(self, tracks):
        outcomes = {"gates": tracks.last()[:, -1], "success": ~tracks.terminated}
        return outcomes | {"seconds": tracks.steps * self.dt_s, "failed": tracks.terminated}

    def merit(self, figures):
        return figures["gates"] * figures["success"]


if __name__ == "__main__":
    print(jink.train("gates", envs=1024, horizon=16, epochs=1, minibatch=512, step_size=3e-3).evaluation)
