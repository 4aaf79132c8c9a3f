"""The settings of a quadrotor's imperfections, and their values under hardware conditions."""

from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator

from jink.core.config import CommaSeparated, Fraction
from jink.core.ranges import check_range_order
from jink.tasks.flight import FlightTask

type ValueOrRange = float | tuple[float, float]
"""A constant, or the minimum and maximum of a uniform distribution that is sampled in each episode."""

HARDWARE_IMPERFECTIONS = {
    "mass_scale": (0.9, 1.1),
    "inertia_scale": (0.7, 1.3),
    "lag_scale": (0.7, 1.3),
    "thrust_scale": (0.85, 1.0),
    "motor_gain": (0.92, 1.08),
    "dead_zone": 0.33,
    "idle_speed": 0.15,
    "center_of_mass_m": (-0.003, 0.003),
    "latency_s": (0.005, 0.03),
    "sensor_noise": 1.0,
}


def get_interval(value: ValueOrRange) -> tuple[float, float]:
    """Return the minimum and the maximum of `value`."""
    return value if isinstance(value, tuple) else (value, value)


def _parse_value_or_range(minimum: float, maximum: float, value: Any) -> ValueOrRange:
    items = CommaSeparated.func(value)  # type: ignore[call-arg]
    try:
        numbers = [float(item) for item in (items if isinstance(items, list | tuple) else [items])]
    except TypeError, ValueError, OverflowError:
        numbers = []
    if len(numbers) not in (1, 2):
        raise ValueError(f"expected a number or a range MIN,MAX; got {value!r:.60}")
    if not all(minimum <= number <= maximum for number in numbers):
        raise ValueError(f"expected values from {minimum:g} to {maximum:g}; got {value!r:.60}")
    low, high = check_range_order((numbers[0], numbers[-1]))
    return low if low == high else (low, high)


def _limit_range(minimum: float, maximum: float) -> BeforeValidator:
    return BeforeValidator(partial(_parse_value_or_range, minimum, maximum))


SCALE_LIMITS = (0.25, 4)
CENTER_OF_MASS_LIMITS_M = (-0.5, 0.5)
_Scale = Annotated[ValueOrRange, _limit_range(*SCALE_LIMITS)]
_SpeedFraction = Annotated[ValueOrRange, _limit_range(0, 0.9)]


class ImperfectFlightTask(FlightTask):
    """A task whose vehicle and state estimator may be imperfect. The defaults have no imperfection."""

    mass_scale: _Scale = 1.0
    """Factor on the mass. Like every imperfection, it takes a value or a range MIN,MAX."""
    inertia_scale: _Scale = 1.0
    """Factor on each moment of inertia."""
    lag_scale: _Scale = 1.0
    """Factor on the time constant of the rotors."""
    thrust_scale: _Scale = 1.0
    """Battery sag: a factor on the thrust of all rotors at a given speed."""
    motor_gain: _Scale = 1.0
    """Thrust gain g of each motor, which reaches sqrt(g) times its commanded speed."""
    thrust_curve_error: Annotated[ValueOrRange, _limit_range(-0.9, 0.9)] = 0.0
    """Thrust-curve error e: a command of c times the maximum speed acts as c (1 + e (1 - c))."""
    dead_zone: _SpeedFraction = 0.0
    """Motor dead zone: a command under this fraction of the maximum speed acts as idle_speed."""
    idle_speed: _SpeedFraction = 0.0
    """Motor speed in the dead zone, as a fraction of the maximum speed."""
    center_of_mass_m: Annotated[ValueOrRange, _limit_range(*CENTER_OF_MASS_LIMITS_M)] = 0.0
    """Offset of the center of mass from the rotors' center, along each of body x and y."""
    latency_s: Annotated[ValueOrRange, _limit_range(0, 0.5)] = 0.0  # type: ignore[assignment]
    """Command latency, rounded to a whole number of physics steps."""
    sensor_noise: Annotated[ValueOrRange, _limit_range(0, 100)] = 0.0
    """Observation noise scale: at 1, 2 mm, 2 cm/s, 0.01 rad of attitude and 0.02 rad/s."""
    gyro_bias_rad_s: Annotated[ValueOrRange, _limit_range(-2, 2)] = 0.0
    """Constant error of each measured body rate."""
    attitude_bias_rad: Annotated[ValueOrRange, _limit_range(-0.5, 0.5)] = 0.0
    """Constant error of the estimated attitude, about each body axis."""
    position_drift_m_s: Annotated[ValueOrRange, _limit_range(-1, 1)] = 0.0
    """Rate at which the estimated position drifts along each of world x and y."""
    position_loss_s: Annotated[ValueOrRange, _limit_range(0, 10)] = 0.0
    """Time without a position fix in each flip, from when the tilt passes 30°, as with a Flow deck."""
    accelerometer_bias_m_s2: Annotated[ValueOrRange, _limit_range(-10, 10)] = (-0.2, 0.2)
    """Acceleration error along each axis, which dead reckoning integrates during position_loss_s."""
    position_freeze: Fraction = 0.0
    """Probability that position and velocity freeze during position_loss_s, in place of dead reckoning."""

    @property
    def max_latency_s(self) -> float:
        return max(get_interval(self.latency_s))

    def find_unused_settings(self) -> dict[str, str]:
        unused_settings = {} if self.dead_zone else {"idle_speed": "with dead_zone = 0"}
        if not self.position_loss_s:
            names = ("accelerometer_bias_m_s2", "position_freeze")
            unused_settings |= dict.fromkeys(names, "with position_loss_s = 0")
        return unused_settings
