"""What the quadrotor scenes share: the constants of `web/quadrotor.js`, and the frame rate of a GIF."""

from typing import Any

from jink.vehicles.quadrotor.config import QuadrotorConfig
from jink.vehicles.quadrotor.specs import ROTOR_NAMES

_MIN_GIF_FRAME_DURATION_S = 0.04
MAX_GIF_FRAME_COUNT = 400


def get_quadrotor_constants(vehicle: QuadrotorConfig) -> dict[str, Any]:
    """Return the size of `vehicle`, the limits of a rotor and the names of the rotors, in SI units."""
    return {
        "armLength": vehicle.arm_m,
        "maxRotorSpeed": vehicle.max_speed_rad_s,
        "maxRotorThrust": vehicle.max_rotor_thrust_n,
        "rotorNames": [name.replace("_", " ") for name in ROTOR_NAMES],
    }


def compute_gif_stride(state_count: int, dt_s: float) -> int:
    """Return the number of steps of `dt_s` between the frames of a real-time GIF of `state_count` states."""
    return max(round(_MIN_GIF_FRAME_DURATION_S / dt_s), state_count // MAX_GIF_FRAME_COUNT + 1)
