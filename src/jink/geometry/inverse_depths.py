"""Exact intersection of rays that share an origin with solids, as equations.

A ray is `origin + direction / w`, in the solid's frame. The result is the inverse depth w of the first hit.
It is at most 0 for a miss or a NaN direction, and infinite if the origin is inside the solid. In terms of w,
every divisor depends on the origin alone, so the constructors divide and the rays do not.
"""

import math
from typing import NamedTuple, Protocol

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.geometry.rotations import Vector3, cross, dot

_MIN_PLANE_DISTANCE = 1e-9
_MIN_RELATIVE_POWER = 1e-5  # of a point with respect to a circle, over the squared radius


class RayTarget(Protocol):
    """A solid as seen from one origin."""

    def compute_inverse_depth(self, direction: Vector3) -> Real:
        """Return the inverse depth at which the ray along `direction` first hits the solid."""


class Slab(NamedTuple):
    """The space between two parallel planes. Scales convert a direction's normal component to w."""

    near_scale: Real
    entry_offset: Real
    """Infinite if the origin is between the planes, and 0 otherwise."""
    far_scale: Real
    second_exit_scale: Real
    """`near_scale` if the origin is between the planes, and `far_scale` otherwise."""


class Quadric(NamedTuple):
    """A sphere or an infinite cylinder."""

    squared_radius: Real
    inverse_power: Real
    """1 / (d² - r²), where d is the origin's distance from the center or the axis."""
    entry_offset: Real
    """Infinite if the origin is inside, and 0 otherwise."""


@equation
def _make_slab(origin: Real, half_width: Real) -> Slab:
    sign = ops.where(origin > 0.0, -1.0, 1.0)
    near = abs(origin) - half_width
    is_outside = near > _MIN_PLANE_DISTANCE
    near_scale = sign / ops.where(is_outside, near, ops.minimum(near, -_MIN_PLANE_DISTANCE))
    far_scale = sign / (abs(origin) + half_width)
    entry_offset = ops.where(is_outside, 0.0, math.inf)
    return Slab(near_scale, entry_offset, far_scale, ops.where(is_outside, far_scale, near_scale))


@equation
def _make_quadric(squared_distance: Real, radius: Real) -> Quadric:
    squared_radius = radius * radius
    power = squared_distance - squared_radius
    min_power = _MIN_RELATIVE_POWER * squared_radius
    is_outside = power > 0.0
    inverse_power = 1.0 / ops.where(is_outside, ops.maximum(power, min_power), ops.minimum(power, -min_power))
    return Quadric(squared_radius, inverse_power, ops.where(is_outside, 0.0, math.inf))


@equation
def _intersect_slab(slab: Slab, component: Real) -> tuple[Real, Real]:
    """Return the inverse depths of the entry and the exit."""
    exit_w = ops.maximum(component * slab.far_scale, component * slab.second_exit_scale)
    return component * slab.near_scale + slab.entry_offset, exit_w


@equation
def _intersect_quadric(
    quadric: Quadric, projection: Real, squared_length: Real, squared_moment: Real
) -> tuple[Real, Real]:
    """Return the inverse depths of the entry and the exit, which are NaN for a miss.

    Args:
        quadric: The surface.
        projection: The dot product of the origin and the direction.
        squared_length: The squared length of the direction.
        squared_moment: The squared length of the cross product of the origin and the direction.
    """
    root = ops.sqrt(quadric.squared_radius * squared_length - squared_moment)
    entry_w = (root - projection) * quadric.inverse_power + quadric.entry_offset
    return entry_w, -(root + projection) * quadric.inverse_power


class BoxTarget(NamedTuple):
    x: Slab
    y: Slab
    z: Slab

    def compute_inverse_depth(self, direction: Vector3) -> Real:
        x_entry, x_exit = _intersect_slab(self.x, direction.x)
        y_entry, y_exit = _intersect_slab(self.y, direction.y)
        z_entry, z_exit = _intersect_slab(self.z, direction.z)
        entry_w = ops.minimum(ops.minimum(x_entry, y_entry), z_entry)
        return ops.where(entry_w >= ops.maximum(ops.maximum(x_exit, y_exit), z_exit), entry_w, 0.0)


class EnclosureTarget(NamedTuple):
    """The six faces of a box, seen from inside it."""

    box: BoxTarget

    def compute_inverse_depth(self, direction: Vector3) -> Real:
        _, x_exit = _intersect_slab(self.box.x, direction.x)
        _, y_exit = _intersect_slab(self.box.y, direction.y)
        _, z_exit = _intersect_slab(self.box.z, direction.z)
        return ops.maximum(ops.maximum(x_exit, y_exit), z_exit)


class CylinderTarget(NamedTuple):
    origin: Vector3
    side: Quadric
    caps: Slab

    def compute_inverse_depth(self, direction: Vector3) -> Real:
        x, y, z = direction
        moment = self.origin.x * y - self.origin.y * x
        projection = self.origin.x * x + self.origin.y * y
        side_entry, side_exit = _intersect_quadric(self.side, projection, x * x + y * y, moment * moment)
        cap_entry, cap_exit = _intersect_slab(self.caps, z)
        entry_w = ops.minimum(side_entry, cap_entry)
        return ops.where(entry_w >= ops.maximum(side_exit, cap_exit), entry_w, 0.0)


class SphereTarget(NamedTuple):
    origin: Vector3
    surface: Quadric

    def compute_inverse_depth(self, direction: Vector3) -> Real:
        moment = cross(self.origin, direction)
        entry_w, _ = _intersect_quadric(
            self.surface, dot(self.origin, direction), dot(direction, direction), dot(moment, moment)
        )
        return ops.where(entry_w > 0.0, entry_w, 0.0)


@equation
def make_box_target(origin: Vector3, half_size: Vector3) -> BoxTarget:
    """Prepare a box for rays from `origin`."""
    return BoxTarget(
        _make_slab(origin.x, half_size.x),
        _make_slab(origin.y, half_size.y),
        _make_slab(origin.z, half_size.z),
    )


@equation
def make_cylinder_target(origin: Vector3, half_size: Vector3) -> CylinderTarget:
    """Prepare a cylinder along z for rays from `origin`."""
    side = _make_quadric(origin.x * origin.x + origin.y * origin.y, half_size.x)
    return CylinderTarget(origin, side, _make_slab(origin.z, half_size.z))


@equation
def make_sphere_target(origin: Vector3, half_size: Vector3) -> SphereTarget:
    """Prepare a sphere for rays from `origin`."""
    return SphereTarget(origin, _make_quadric(dot(origin, origin), half_size.x))
