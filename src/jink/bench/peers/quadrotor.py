"""Times a peer simulator's quadrotor physics: `python quadrotor.py PEER PHYSICS_RATE_HZ SUBSTEP_COUNT [gpu]`.

The peer integrates with RK4 at PHYSICS_RATE_HZ, SUBSTEP_COUNT steps per call, on one core or, for Crazyflow,
on a GPU.
"""

import json
import sys
import time
from collections.abc import Callable
from importlib.metadata import version

import numpy as np
from timer import measure_rate, pin_to_one_core

HOVER_RPM = 15_900.0
MASS_KG = 0.0434
ROTOR_OFFSET_M = 0.0354
ROTOR_COUNT = 4
TORQUE_PER_THRUST_M = 0.0057
GRAVITY_M_S2 = 9.81
CRAZYFLOW_BATCH_SIZES = {"cpu": (64, 256, 1_024, 4_096), "gpu": (2**16, 2**20)}
MUJOCO_COMMANDS_PER_CALL = 100


def _measure_crazyflow_batch(physics_rate_hz: int, substep_count: int, num_envs: int, device: str) -> float:
    import jax
    from crazyflow import Sim

    sim = Sim(n_worlds=num_envs, control="rotor_vel", integrator="rk4", freq=physics_rate_hz, device=device)
    sim.rotor_vel_control(np.full((num_envs, 1, ROTOR_COUNT), HOVER_RPM))

    def run_steps() -> float:
        sim.step(substep_count)
        jax.block_until_ready(sim.data)
        return num_envs * substep_count

    return measure_rate(
        run_steps, time.process_time if device == "cpu" else time.perf_counter, duration_s=0.15
    )


def measure_crazyflow(physics_rate_hz: int, substep_count: int, device: str = "cpu") -> float:
    """Measure Crazyflow with rotor speed commands.

    Args:
        physics_rate_hz: The integration rate.
        substep_count: The number of physics steps per command.
        device: "cpu" or "gpu".

    Returns:
        Physics steps per CPU-second or, on a GPU, per second, at the fastest of several batch sizes.
    """
    return max(
        _measure_crazyflow_batch(physics_rate_hz, substep_count, num_envs, device)
        for num_envs in CRAZYFLOW_BATCH_SIZES[device]
    )


def measure_mujoco(physics_rate_hz: int, substep_count: int) -> float:
    """Measure one rigid body with four thrusts, without motor lag, aerodynamics, observations or rewards.

    Args:
        physics_rate_hz: The integration rate.
        substep_count: The number of physics steps per command.

    Returns:
        Physics steps per CPU-second.
    """
    from mujoco import MjData, MjModel, mj_step

    rotor_signs = [(1, -1), (-1, -1), (-1, 1), (1, 1)]
    sites = "".join(
        f'<site name="{x} {y}" pos="{x * ROTOR_OFFSET_M} {y * ROTOR_OFFSET_M} 0"/>' for x, y in rotor_signs
    )
    motors = "".join(
        f'<motor site="{x} {y}" gear="0 0 1 0 0 {TORQUE_PER_THRUST_M * x * y}"/>' for x, y in rotor_signs
    )
    model = MjModel.from_xml_string(
        f'<mujoco><option timestep="{1 / physics_rate_hz}" integrator="RK4"/>'
        f"<worldbody><body><freejoint/>{sites}"
        f'<inertial pos="0 0 0" mass="{MASS_KG}" diaginertia="25e-6 28e-6 49e-6"/></body></worldbody>'
        f"<actuator>{motors}</actuator></mujoco>"
    )
    data = MjData(model)

    def run_steps() -> float:
        for _ in range(MUJOCO_COMMANDS_PER_CALL):
            data.ctrl = MASS_KG * GRAVITY_M_S2 / ROTOR_COUNT
            mj_step(model, data, substep_count)
        return MUJOCO_COMMANDS_PER_CALL * substep_count

    return measure_rate(run_steps)


PEERS: dict[str, Callable[..., float]] = {"Crazyflow": measure_crazyflow, "MuJoCo": measure_mujoco}

if __name__ == "__main__":
    peer_name, rate_argument, substep_argument, *device_arguments = sys.argv[1:]
    if not device_arguments:
        pin_to_one_core()
    step_rate = PEERS[peer_name](int(rate_argument), int(substep_argument), *device_arguments)
    print(json.dumps({"version": version(peer_name), "rate": step_rate}))
