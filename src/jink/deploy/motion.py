"""Dead reckoning from the commands."""

import math

from jink.deploy.transforms import Pose2D
from jink.policies.safety.motion import Action, Velocity, predict_velocity
from jink.vehicles.car.config import Car

_MIN_COMMANDED_RATE = 1e-3  # m/s or rad/s; a smaller command has no direction


class CommandModel:
    """Predicts the motion of a car that follows its commands through a first-order lag.

    Args:
        car: The car, whose latency and lag add up to the time constant.
        command_timeout_s: The timeout after which a stop replaces the last command.
    """

    def __init__(self, car: Car, command_timeout_s: float) -> None:
        self._car = car
        self._command_timeout_s = command_timeout_s
        self._time_constant_s = car.latency_s + car.lag_s
        self._target = Velocity()
        self._time_s = -math.inf
        self._last_commanded_s: dict[tuple[int, bool], float] = {}
        self.pose = Pose2D()
        self.velocity = Velocity()

    def set_action(self, action: Action) -> None:
        """Apply `action` from the time of the last call to `advance_to`."""
        self._target = Velocity(action.speed_m_s, self._car.compute_yaw_rate(*action))
        for axis, rate in enumerate(self._target):
            if abs(rate) > _MIN_COMMANDED_RATE:
                self._last_commanded_s[axis, rate > 0] = self._time_s

    def advance_to(self, time_s: float) -> None:
        """Integrate `pose` and `velocity` up to `time_s`."""
        elapsed_s = max(0.0, time_s - self._time_s)
        self._time_s = time_s
        self._integrate_motion(self._target, min(elapsed_s, self._command_timeout_s))
        if elapsed_s > self._command_timeout_s:
            self._integrate_motion(
                Velocity(), min(elapsed_s - self._command_timeout_s, 2 * self._time_constant_s)
            )

    def get_time_since_command(self, axis: int, is_positive: bool) -> float:
        """Return the seconds since the last command on `axis` with the sign `is_positive`, or inf."""
        return self._time_s - self._last_commanded_s.get((axis, is_positive), -math.inf)

    def _integrate_motion(self, target: Velocity, duration_s: float) -> None:
        start = self.velocity
        self.velocity = predict_velocity(
            start, target, duration_s, self._time_constant_s, self._car.acceleration_m_s2
        )
        self.pose = self.pose.move_along_arc(
            (start.speed_m_s + self.velocity.speed_m_s) / 2 * duration_s,
            (start.yaw_rate_rad_s + self.velocity.yaw_rate_rad_s) / 2 * duration_s,
        )
