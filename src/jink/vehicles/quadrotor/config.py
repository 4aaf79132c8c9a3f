"""The configuration of a quadrotor: presets, and custom vehicles from TOML files."""

import math
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from jink.core.config import NonNegative, Positive, Settings, resolve_named
from jink.vehicles.quadrotor.specs import ROTOR_COUNT

GRAVITY_M_S2 = 9.81

_MIN_ARM_M = 0.005
_MAX_ARM_M = 3.0
_MIN_THRUST_TO_WEIGHT = 1.1
_MAX_THRUST_TO_WEIGHT = 30
_MAX_MASS_PER_CUBED_ARM_KG_M3 = 10_000  # real vehicles have 50 to 2,000
_GRAMS_PER_KG = 1_000
_GYRATION_RADIUS_TO_ARM_RANGE = (0.1, 2.0)  # real vehicles have about 0.5 in roll and 0.7 in yaw
_TRIANGLE_INEQUALITY_TOLERANCE = 1.02  # a flat body is at the limit, and measurements are rounded
_DEFAULT_INERTIA_FACTORS = (0.24, 0.24, 0.45)  # times mass x arm², as on the presets
_DEFAULT_YAW_TORQUE_TO_ARM = 0.12


class QuadrotorConfig(Settings):
    """A quadrotor in the X configuration. Only its mass, arm length and thrust are required."""

    mass_kg: Positive
    """Total mass."""
    arm_m: Positive
    """Arm length: the distance from the center to a rotor."""
    max_thrust_n: Positive | None = None
    """Maximum thrust of one rotor."""
    thrust_to_weight: Positive | None = None
    """Thrust-to-weight ratio of all four rotors, as an alternative to max_thrust_n."""
    inertia_kg_m2: tuple[Positive, Positive, Positive] | None = None
    """Moments of inertia about the body x, y and z axes."""
    lag_s: Annotated[Positive, Field(le=1)] = 0.04
    """Time constant of a rotor's speed."""
    max_speed_rad_s: Annotated[float, Field(ge=10, le=20_000)] = 2_000.0
    """Maximum rotor speed."""
    yaw_torque_m: Positive | None = None
    """Torque-to-thrust ratio of a rotor."""
    rotor_drag: NonNegative = 0.0
    """Rotor drag coefficient k_d, in N per rad/s of rotor speed and m/s of airspeed in the rotor's plane."""
    rotor_inflow: NonNegative = 0.0
    """Inflow coefficient k_z, in N per rad/s of rotor speed and m/s of airspeed along the rotor's axis."""
    rotor_lift: NonNegative = 0.0
    """Translational lift coefficient k_h, in N per (m/s)² of airspeed in the rotor's plane."""
    body_drag: tuple[NonNegative, NonNegative, NonNegative] = (0.0, 0.0, 0.0)
    """Quadratic drag coefficients along the body axes, in N per (m/s)²."""

    @property
    def max_rotor_thrust_n(self) -> float:
        """The maximum thrust of one rotor, from whichever setting specifies it."""
        return self.max_thrust_n or (self.thrust_to_weight or 0) * self.mass_kg * GRAVITY_M_S2 / ROTOR_COUNT

    @property
    def hover_speed_fraction(self) -> float:
        """The rotor speed in a hover, as a fraction of `max_speed_rad_s`."""
        return math.sqrt(self.mass_kg * GRAVITY_M_S2 / (ROTOR_COUNT * self.max_rotor_thrust_n))

    @property
    def rotor_offset_m(self) -> float:
        """The distance of each rotor from the center along body x, and also along body y."""
        return self.arm_m / math.sqrt(2)

    @property
    def inertia(self) -> tuple[float, ...]:
        """`inertia_kg_m2`, or its default for this mass and arm length."""
        return self.inertia_kg_m2 or tuple(
            factor * self.mass_kg * self.arm_m**2 for factor in _DEFAULT_INERTIA_FACTORS
        )

    @property
    def yaw_torque_ratio_m(self) -> float:
        """`yaw_torque_m`, or its default for this arm length."""
        return self.yaw_torque_m or _DEFAULT_YAW_TORQUE_TO_ARM * self.arm_m

    @model_validator(mode="after")
    def _check_dimensions(self) -> Self:
        if not _MIN_ARM_M <= self.arm_m <= _MAX_ARM_M:
            raise ValueError(f"arm_m={self.arm_m:g} must be from {_MIN_ARM_M:g} to {_MAX_ARM_M:g}, in meters")
        if self.mass_kg > _MAX_MASS_PER_CUBED_ARM_KG_M3 * self.arm_m**3:
            raise ValueError(
                f"mass_kg={self.mass_kg:g} is too large for arm_m={self.arm_m:g} and looks like grams: "
                f"did you mean {self.mass_kg / _GRAMS_PER_KG:g}?"
            )
        if self.yaw_torque_ratio_m > self.arm_m:
            raise ValueError(
                f"yaw_torque_m={self.yaw_torque_ratio_m:g} is a rotor's torque divided by its thrust, "
                f"and must be at most arm_m={self.arm_m:g}"
            )
        return self

    @model_validator(mode="after")
    def _check_thrust(self) -> Self:
        if (self.max_thrust_n is None) == (self.thrust_to_weight is None):
            raise ValueError(
                "set either max_thrust_n (of one rotor) or thrust_to_weight; "
                f"got {'neither' if self.max_thrust_n is None else 'both'}"
            )
        name = "thrust_to_weight" if self.max_thrust_n is None else "max_thrust_n"
        ratio = ROTOR_COUNT * self.max_rotor_thrust_n / (self.mass_kg * GRAVITY_M_S2)
        description = f"{name}={getattr(self, name):g} gives a total thrust of {ratio:.3g} times the weight"
        if ratio < _MIN_THRUST_TO_WEIGHT:
            raise ValueError(f"{description}; controlled flight needs at least {_MIN_THRUST_TO_WEIGHT}")
        if ratio > _MAX_THRUST_TO_WEIGHT:
            raise ValueError(
                f"{description}; expected at most {_MAX_THRUST_TO_WEIGHT}. Is the thrust in newtons?"
            )
        return self

    @model_validator(mode="after")
    def _check_inertia(self) -> Self:
        smallest, middle, largest = sorted(self.inertia)
        if largest > _TRIANGLE_INEQUALITY_TOLERANCE * (smallest + middle):
            raise ValueError(
                f"inertia_kg_m2={list(self.inertia)} is not that of a rigid body: "
                "no moment may exceed the sum of the other two"
            )
        low, high = (self.mass_kg * (ratio * self.arm_m) ** 2 for ratio in _GYRATION_RADIUS_TO_ARM_RANGE)
        if smallest < low or largest > high:
            raise ValueError(
                f"inertia_kg_m2={list(self.inertia)} is impossible for mass_kg={self.mass_kg:g} and "
                f"arm_m={self.arm_m:g}: expected moments from {low:.2g} to {high:.2g}"
            )
        return self


PRESETS = {
    # The Crazyflie 2.1 Brushless: thrust 3.84e-8 Ω² N.
    "crazyflie-brushless": QuadrotorConfig(
        mass_kg=0.0434,
        arm_m=0.05,
        max_thrust_n=3.84e-8 * 2_282**2,
        inertia_kg_m2=(25e-6, 28e-6, 49e-6),
        lag_s=0.06,
        max_speed_rad_s=2_282,
        yaw_torque_m=0.0057,
        rotor_drag=5.09e-6,
        rotor_inflow=1.19e-5,
        rotor_lift=1.11e-3,
    ),
    # The Crazyflie 2.x. Its maximum rotor speed, yaw torque and aerodynamics are defaults, not measurements.
    "crazyflie": QuadrotorConfig(
        mass_kg=0.0328,
        arm_m=0.046,
        max_thrust_n=0.12,
        inertia_kg_m2=(16.8e-6, 16.8e-6, 29.8e-6),
        lag_s=0.12,
    ),
    # The AscTec Hummingbird: thrust 5.57e-6 Ω² N, and yaw torque 1.36e-7 Ω² N m.
    "hummingbird": QuadrotorConfig(
        mass_kg=0.5,
        arm_m=0.17,
        max_thrust_n=5.57e-6 * 1_500**2,
        inertia_kg_m2=(3.65e-3, 3.68e-3, 7.03e-3),
        lag_s=0.005,
        max_speed_rad_s=1_500,
        yaw_torque_m=1.36e-7 / 5.57e-6,
        rotor_drag=1.19e-4,
        rotor_inflow=2.32e-4,
        rotor_lift=3.39e-3,
        body_drag=(0.005, 0.005, 0.01),
    ),
    # The vehicle of the fly3d benchmark: thrust 8.55e-6 Ω² N.
    "quad-720": QuadrotorConfig(
        mass_kg=0.72,
        arm_m=0.17,
        max_thrust_n=8.55e-6 * 838**2,
        inertia_kg_m2=(7e-3, 7e-3, 12e-3),
        lag_s=0.02,
        max_speed_rad_s=838,
        yaw_torque_m=0.016,
        rotor_drag=8.1e-5,
        body_drag=(0.005, 0.005, 0.01),
    ),
}


def find_quadrotor(source: Any) -> QuadrotorConfig:
    """Resolve the value of a `vehicle` setting.

    Args:
        source: The name of a preset, the path of a TOML file, or a mapping of settings.

    Returns:
        The validated configuration.

    Raises:
        JinkError: If the name is unknown, the file is unreadable or a setting is invalid.
    """
    return resolve_named("vehicle", source, PRESETS, QuadrotorConfig.parse)


def get_quadrotor_name(config: QuadrotorConfig) -> str:
    """Return the name of the preset that equals `config`, or "custom quadrotor"."""
    return next((name for name, preset in PRESETS.items() if preset == config), "custom quadrotor")


QuadrotorSetting = Annotated[QuadrotorConfig, BeforeValidator(find_quadrotor)]
