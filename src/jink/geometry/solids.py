"""Boxes, cylinders and spheres at any pose: their array layout, constructors and distance equation."""

import numpy as np
from numpy.typing import ArrayLike

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.core.array_spec import ArrayField, ArraySpec, make_vector_field
from jink.core.arrays import Floats
from jink.geometry.rotations import Vector3

SOLID_KINDS = ("box", "cylinder", "sphere")
BOX, CYLINDER, SPHERE = range(len(SOLID_KINDS))

SOLID_SPEC = ArraySpec(
    make_vector_field("center_m", "m", "xyz"),
    make_vector_field("axes", "", 9),
    make_vector_field("half_size_m", "m", "xyz"),
    ArrayField("kind"),
)
"""`axes` holds the solid's x, y and z axes in the world frame, in turn. A cylinder's axis is its z axis."""
SOLID = SOLID_SPEC.offsets

_IDENTITY = np.eye(3)


def make_solids(kind: int, centers_m: ArrayLike, sizes_m: ArrayLike, axes: ArrayLike = _IDENTITY) -> Floats:
    """Create solids of one kind.

    Args:
        kind: `BOX`, `CYLINDER` or `SPHERE`.
        centers_m: [n, 3] or [3].
        sizes_m: The full extents along each solid's axes, which must broadcast to [n, 3].
        axes: [n, 3, 3] or [3, 3]: the transposed rotation matrices, whose rows are the solids' axes.

    Returns:
        [n, SOLID_SPEC.size].
    """
    centers_m = np.reshape(centers_m, (-1, 3))
    solids = np.empty((len(centers_m), SOLID_SPEC.size))
    fields = SOLID_SPEC.unpack(solids)
    fields["center_m"][:] = centers_m
    fields["axes"][:] = np.reshape(axes, (-1, 9))
    fields["half_size_m"][:] = np.divide(sizes_m, 2)
    fields["kind"][:] = kind
    return solids


def make_aligned_boxes(lows_m: ArrayLike, highs_m: ArrayLike) -> Floats:
    """Create axis-aligned boxes from their opposite corners [n, 3], and omit those without volume."""
    sizes_m = np.subtract(highs_m, lows_m).reshape(-1, 3)
    return make_solids(BOX, np.add(lows_m, highs_m) / 2, sizes_m)[(sizes_m > 0).all(axis=1)]


def make_cylinders(
    centers_m: ArrayLike, radii_m: ArrayLike, lengths_m: ArrayLike, axes: ArrayLike = _IDENTITY
) -> Floats:
    """Create cylinders along the z axes of `axes`. `radii_m` and `lengths_m` are [n] or scalars."""
    sizes_m = np.multiply.outer(radii_m, (2, 2, 0)) + np.multiply.outer(lengths_m, (0, 0, 1))
    return make_solids(CYLINDER, centers_m, sizes_m, axes)


def make_spheres(centers_m: ArrayLike, radii_m: ArrayLike) -> Floats:
    """Create spheres. `radii_m` is [n] or a scalar."""
    return make_solids(SPHERE, centers_m, np.multiply.outer(radii_m, (2, 2, 2)))


def compute_axes(roll_rad: ArrayLike, pitch_rad: ArrayLike, yaw_rad: ArrayLike) -> Floats:
    """Return the axes [..., 3, 3] after rotations about the fixed x, y and z axes, in that order."""
    angles_rad = np.broadcast_arrays(roll_rad, pitch_rad, yaw_rad)
    cos_roll, cos_pitch, cos_yaw = np.cos(angles_rad)
    sin_roll, sin_pitch, sin_yaw = np.sin(angles_rad)
    x_axis = np.stack([cos_yaw * cos_pitch, sin_yaw * cos_pitch, -sin_pitch], axis=-1)
    unrolled_y = np.stack([-sin_yaw, cos_yaw, 0 * cos_yaw], axis=-1)
    unrolled_z = np.stack([cos_yaw * sin_pitch, sin_yaw * sin_pitch, cos_pitch], axis=-1)
    y_axis = cos_roll[..., None] * unrolled_y + sin_roll[..., None] * unrolled_z
    z_axis = cos_roll[..., None] * unrolled_z - sin_roll[..., None] * unrolled_y
    return np.stack([x_axis, y_axis, z_axis], axis=-2)


def get_axes(solids: Floats) -> Floats:
    """Return the axes [n, 3, 3] of `solids`."""
    return SOLID_SPEC.get_field(solids, "axes").reshape(-1, 3, 3)


def compute_aligned_bounds(solids: Floats) -> tuple[Floats, Floats]:
    """Return the low and the high corners [n, 3] of an axis-aligned box around each of `solids`."""
    fields = SOLID_SPEC.unpack(solids)
    extents_m = np.einsum("ni,nij->nj", fields["half_size_m"], np.abs(get_axes(solids)))
    return fields["center_m"] - extents_m, fields["center_m"] + extents_m


def compute_point_distances(solids: Floats, point_m: ArrayLike) -> Floats:
    """Return the distance in m from `point_m` to each of `solids`, which is 0 inside it."""
    fields = SOLID_SPEC.unpack(solids)
    local_m = np.einsum("nij,nj->in", get_axes(solids), point_m - fields["center_m"])
    return compute_solid_distance(fields["kind"], Vector3(*fields["half_size_m"].T), Vector3(*local_m))


@equation
def compute_solid_distance(kind: Real, half_size: Vector3, point: Vector3) -> Real:
    """Return the distance from `point`, in a solid's frame, to the solid; 0 inside it.

    The three kinds share one formula, so that SIMD lanes can hold different kinds: a box, dilated by a
    horizontal disc and then by a ball. For a cylinder the box is a segment, and for a sphere it is a point.
    """
    is_box = kind < CYLINDER
    is_sphere = kind > CYLINDER
    disc_radius = ops.where(is_box | is_sphere, 0.0, half_size.x)
    x = ops.maximum(abs(point.x) - ops.where(is_box, half_size.x, 0.0), 0.0)
    y = ops.maximum(abs(point.y) - ops.where(is_box, half_size.y, 0.0), 0.0)
    z = ops.maximum(abs(point.z) - ops.where(is_sphere, 0.0, half_size.z), 0.0)
    radial = ops.maximum(ops.sqrt(x * x + y * y) - disc_radius, 0.0)
    return ops.maximum(ops.sqrt(radial * radial + z * z) - ops.where(is_sphere, half_size.x, 0.0), 0.0)
