"""The candidate motions of the velocity-obstacle baseline: steer to a heading and hold it, at one speed."""

from itertools import product
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Floats
from jink.vehicles.actuators import apply_rate_limited_lag, compute_lag_decay
from jink.vehicles.car.config import Car
from jink.vehicles.car.models.model import Twist

# The number of primitives, 96, is a multiple of `SIMD_WIDTH`.
_SPEED_FRACTIONS = (1.0, 0.6, 0.3, 0.0, -0.5, -1.0)
_HEADINGS_DEG = (0, 8, -8, 18, -18, 32, -32, 50, -50, 75, -75, 105, -105, 140, -140, 180)
_WAYPOINT_STEPS = (0, 6, 15, 27, 42, 60)
_INITIAL_SPEED_COUNT = 9
_INITIAL_YAW_RATE_COUNT = 13


class MotionPrimitives(NamedTuple):
    """The paths of the body's center in the body frame, from each of a grid of initial velocities."""

    actions: Floats
    """[primitives, 2]: the first command."""
    headings_rad: Floats
    """[primitives]: the final heading."""
    times_s: Floats
    """[waypoints], from 0."""
    initial_speeds_m_s: Floats
    initial_yaw_rates_rad_s: Floats
    waypoints_m: Floats
    """[initial speeds, initial yaw rates, waypoints, 2, primitives]."""


def simulate_primitives(car: Car, horizon_s: float, steering_gain: float) -> MotionPrimitives:
    """Integrate the primitives with the dynamics model, the latency and the actuator limits of `car`.

    Args:
        car: The car.
        horizon_s: The duration of a primitive.
        steering_gain: The fraction of the turn limit per radian of heading error.

    Returns:
        The primitives, in float32.
    """
    speed_fractions, headings_deg = np.array(list(product(_SPEED_FRACTIONS, _HEADINGS_DEG))).T
    target_speeds_m_s = speed_fractions * np.where(
        speed_fractions > 0, car.speed_m_s, car.max_reverse_speed_m_s
    )
    target_headings_rad = np.radians(headings_deg)
    turn_signs = np.where(car.can_turn_in_place | (speed_fractions >= 0), 1, -1)

    def compute_turn_commands(heading_rad: Floats | float) -> Floats:
        return (
            turn_signs * car.turn_limit * np.clip(steering_gain * (target_headings_rad - heading_rad), -1, 1)
        )

    initial_speeds_m_s = np.linspace(-car.speed_m_s, car.speed_m_s, _INITIAL_SPEED_COUNT)
    initial_yaw_rates_rad_s = np.linspace(-car.yaw_limit_rad_s, car.yaw_limit_rad_s, _INITIAL_YAW_RATE_COUNT)
    speed_m_s, yaw_rate_rad_s, _ = np.meshgrid(
        initial_speeds_m_s, initial_yaw_rates_rad_s, target_speeds_m_s, indexing="ij"
    )
    initial_turns = [
        [[_find_turn(car, speed, yaw_rate)] for yaw_rate in initial_yaw_rates_rad_s]
        for speed in initial_speeds_m_s
    ]
    turn = np.broadcast_to(initial_turns, speed_m_s.shape)
    twist = Twist(speed_m_s, 0.0, yaw_rate_rad_s)
    model = car.dynamics.create_model()
    dt_s = horizon_s / _WAYPOINT_STEPS[-1]
    decay = compute_lag_decay(dt_s, car.lag_s)
    position_m = np.zeros(speed_m_s.shape, complex)
    heading_rad = np.zeros(speed_m_s.shape)
    waypoints_m = []
    for step in range(_WAYPOINT_STEPS[-1] + 1):
        if step in _WAYPOINT_STEPS:
            center_m = position_m + car.center_offset_m * np.exp(1j * heading_rad)
            waypoints_m.append(np.stack([center_m.real, center_m.imag], axis=2))
        if (step + 0.5) * dt_s > car.latency_s:
            speed_m_s = apply_rate_limited_lag(
                speed_m_s, target_speeds_m_s, decay, car.acceleration_m_s2 * dt_s
            )
            turn = apply_rate_limited_lag(
                turn, compute_turn_commands(heading_rad), decay, car.turn_change_limit_per_s * dt_s
            )
        twist = model.compute_twist(twist, speed_m_s, turn, dt_s)
        position_m += dt_s * twist.forward_m_s * np.exp(1j * (heading_rad + dt_s * twist.yaw_rate_rad_s / 2))
        heading_rad += dt_s * twist.yaw_rate_rad_s
    arrays = (
        np.column_stack([target_speeds_m_s, compute_turn_commands(0.0)]),
        target_headings_rad,
        dt_s * np.array(_WAYPOINT_STEPS),
        initial_speeds_m_s,
        initial_yaw_rates_rad_s,
        np.stack(waypoints_m, axis=2),
    )
    return MotionPrimitives(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def _find_turn(car: Car, speed_m_s: float, yaw_rate_rad_s: float) -> float:
    """Return the output of the turn actuator at a given velocity. At rest, the steering angle is unknown."""
    if car.can_turn_in_place:
        return yaw_rate_rad_s
    return car.track_curvature(speed_m_s, yaw_rate_rad_s / speed_m_s)[1] if speed_m_s else 0.0
