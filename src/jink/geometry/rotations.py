"""Vectors and rotations, as equations: components may be numbers, SIMD vectors or arrays."""

from typing import NamedTuple

from jink.backends import ops
from jink.backends.ops import Real, equation


class Vector3(NamedTuple):
    x: Real
    y: Real
    z: Real


class Quaternion(NamedTuple):
    """An attitude: it rotates vectors from the body frame to the world frame."""

    w: Real
    x: Real
    y: Real
    z: Real


class BodyAxes(NamedTuple):
    """The body's x, y and z axes in the world frame: the columns of its rotation matrix."""

    forward: Vector3
    left: Vector3
    up: Vector3


@equation
def add_scaled(a: Vector3, scale: Real, b: Vector3) -> Vector3:
    """Return `a + scale * b`."""
    return Vector3(a.x + scale * b.x, a.y + scale * b.y, a.z + scale * b.z)


@equation
def scale_vector(scale: Real, vector: Vector3) -> Vector3:
    """Return `scale * vector`."""
    return Vector3(scale * vector.x, scale * vector.y, scale * vector.z)


@equation
def dot(a: Vector3, b: Vector3) -> Real:
    """Return the dot product of `a` and `b`."""
    return a.x * b.x + a.y * b.y + a.z * b.z


@equation
def cross(a: Vector3, b: Vector3) -> Vector3:
    """Return the cross product of `a` and `b`."""
    return Vector3(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


@equation
def compute_body_axes(attitude: Quaternion) -> BodyAxes:
    """Return the rotation matrix of the unit quaternion `attitude`, which may have either sign."""
    w, x, y, z = attitude
    two_x = x + x
    two_y = y + y
    two_z = z + z
    return BodyAxes(
        Vector3(1 - two_y * y - two_z * z, two_x * y + two_z * w, two_x * z - two_y * w),
        Vector3(two_x * y - two_z * w, 1 - two_x * x - two_z * z, two_y * z + two_x * w),
        Vector3(two_x * z + two_y * w, two_y * z - two_x * w, 1 - two_x * x - two_y * y),
    )


@equation
def rotate_to_body(axes: BodyAxes, vector: Vector3) -> Vector3:
    """Express a world-frame `vector` in the body frame."""
    return Vector3(dot(axes.forward, vector), dot(axes.left, vector), dot(axes.up, vector))


@equation
def rotate_to_world(axes: BodyAxes, vector: Vector3) -> Vector3:
    """Express a body-frame `vector` in the world frame."""
    in_plane_component = add_scaled(scale_vector(vector.x, axes.forward), vector.y, axes.left)
    return add_scaled(in_plane_component, vector.z, axes.up)


@equation
def multiply_quaternions(a: Quaternion, b: Quaternion) -> Quaternion:
    """Return the Hamilton product: the attitude `a`, followed by the body-frame rotation `b`."""
    return Quaternion(
        a.w * b.w - a.x * b.x - a.y * b.y - a.z * b.z,
        a.w * b.x + a.x * b.w + a.y * b.z - a.z * b.y,
        a.w * b.y - a.x * b.z + a.y * b.w + a.z * b.x,
        a.w * b.z + a.x * b.y - a.y * b.x + a.z * b.w,
    )


@equation
def normalize_quaternion(quaternion: Quaternion) -> Quaternion:
    """Scale `quaternion` to unit length."""
    w, x, y, z = quaternion
    scale = 1 / ops.sqrt(w * w + x * x + y * y + z * z)
    return Quaternion(scale * w, scale * x, scale * y, scale * z)


@equation
def convert_rotation_vector_to_quaternion(rotation_rad: Vector3) -> Quaternion:
    """Return the quaternion of the axis-angle vector `rotation_rad`. Kernels must pass scalar components."""
    angle_rad = ops.sqrt(dot(rotation_rad, rotation_rad)) + 1e-30
    x, y, z = scale_vector(ops.sin(angle_rad / 2) / angle_rad, rotation_rad)
    return Quaternion(ops.cos(angle_rad / 2), x, y, z)


@equation
def rotate_2d(x: Real, y: Real, cos: Real, sin: Real) -> tuple[Real, Real]:
    """Rotate the point (`x`, `y`) counter-clockwise by the angle with cosine `cos` and sine `sin`."""
    return cos * x - sin * y, sin * x + cos * y
