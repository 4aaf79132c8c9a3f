"""Integration of a planar pose along the arc of a constant twist."""

from jink.backends.ops import Real, equation
from jink.geometry.rotations import rotate_2d
from jink.vehicles.car.models.model import Twist


@equation
def average_twists(a: Twist, b: Twist) -> Twist:
    """Return the mean of the twists `a` and `b`, for the trapezoidal rule."""
    return Twist(
        (a.forward_m_s + b.forward_m_s) / 2,
        (a.left_m_s + b.left_m_s) / 2,
        (a.yaw_rate_rad_s + b.yaw_rate_rad_s) / 2,
    )


@equation
def _expand_small_angle(angle_rad: Real) -> tuple[Real, Real, Real]:
    """Return the Taylor series of the cosine, the sine and the sinc of `angle_rad`."""
    angle_squared = angle_rad * angle_rad
    cos = 1 - angle_squared / 2 + angle_squared * angle_squared * (1 / 24)
    sinc = 1 - angle_squared * (1 / 6) + angle_squared * angle_squared * (1 / 120)
    return cos, angle_rad * sinc, sinc


@equation
def rotate_heading(cos: Real, sin: Real, angle_rad: Real) -> tuple[Real, Real]:
    """Rotate (`cos`, `sin`) by `angle_rad`, with an error below 1e-7 up to π / 10 and 1e-3 up to π / 2."""
    half_cos, half_sin, _ = _expand_small_angle(angle_rad / 2)
    return rotate_2d(cos, sin, half_cos * half_cos - half_sin * half_sin, 2 * half_cos * half_sin)


@equation
def integrate_twist(cos: Real, sin: Real, twist: Twist, dt_s: Real) -> tuple[Real, Real, Real, Real]:
    """Integrate the constant `twist` over `dt_s`.

    The chord of the arc is the velocity at the middle heading, scaled by the sinc of half the rotation.
    Taylor series replace the trigonometry, with an error below 1e-7 up to a substep's limit of π / 10.

    Args:
        cos: The cosine of the initial heading.
        sin: The sine of the initial heading.
        twist: The velocity in the body frame.
        dt_s: The duration.

    Returns:
        The displacement along the world's x and y in meters, and the cosine and sine of the final heading.
    """
    half_cos, half_sin, sinc = _expand_small_angle(twist.yaw_rate_rad_s * dt_s / 2)
    middle_cos, middle_sin = rotate_2d(cos, sin, half_cos, half_sin)
    chord_s = dt_s * sinc
    dx_m, dy_m = rotate_2d(twist.forward_m_s * chord_s, twist.left_m_s * chord_s, middle_cos, middle_sin)
    final_cos, final_sin = rotate_2d(middle_cos, middle_sin, half_cos, half_sin)
    return dx_m, dy_m, final_cos, final_sin
