"""Frustum culling and image-space bounds of oriented boxes, with one box in each SIMD lane."""

import math
from typing import NamedTuple

from jink.backends.jit import inline
from jink.backends.simd import Float32x16, Mask, broadcast, where
from jink.geometry.rotations import BodyAxes, Vector3

_MIN_CORNER_DEPTH_M = 1e-3
_SLOPE_MARGIN = 1e-3  # for rounding


class Frustum(NamedTuple):
    half_width: float
    """The tangent of half of the horizontal field of view."""
    half_height: float
    range_m: float


class Extent(NamedTuple):
    """The components, along one camera axis, of a box's center and of its three half edges."""

    center: Float32x16
    a: Float32x16
    b: Float32x16
    c: Float32x16


class ViewBox(NamedTuple):
    """An oriented box in the camera frame."""

    depth: Extent
    left: Extent
    up: Extent


@inline
def make_view_box(center_m: Vector3, axes: BodyAxes, half_size_m: Vector3) -> ViewBox:
    """Create boxes from their centers and axes in the camera frame."""
    a, b, c = axes
    a_m, b_m, c_m = half_size_m
    return ViewBox(
        Extent(center_m.x, a_m * a.x, b_m * b.x, c_m * c.x),
        Extent(center_m.y, a_m * a.y, b_m * b.y, c_m * c.y),
        Extent(center_m.z, a_m * a.z, b_m * b.z, c_m * c.z),
    )


@inline
def _compute_span(lateral: Extent, depth: Extent, slope: Float32x16) -> tuple[Float32x16, Float32x16]:
    """Return the minimum and the maximum of `lateral - slope * depth` over a box."""
    center = lateral.center - slope * depth.center
    radius = (
        abs(lateral.a - slope * depth.a) + abs(lateral.b - slope * depth.b) + abs(lateral.c - slope * depth.c)
    )
    return center - radius, center + radius


@inline
def _intersects_wedge(lateral: Extent, depth: Extent, max_slope: float) -> Mask:
    low, _ = _compute_span(lateral, depth, broadcast(max_slope))
    _, high = _compute_span(lateral, depth, broadcast(-max_slope))
    return (low < 0.0) & (high > 0.0)


@inline
def intersects_frustum(box: ViewBox, frustum: Frustum) -> Mask:
    """Return false for the boxes that lie wholly outside one plane of `frustum`."""
    depth = box.depth
    radius_m = abs(depth.a) + abs(depth.b) + abs(depth.c)
    return (
        (depth.center + radius_m > 0.0)
        & (depth.center - radius_m < frustum.range_m)
        & _intersects_wedge(box.left, depth, frustum.half_width)
        & _intersects_wedge(box.up, depth, frustum.half_height)
    )


@inline
def _compute_corner(extent: Extent, corner: int) -> Float32x16:
    a = extent.a if corner & 1 else -extent.a
    b = extent.b if corner & 2 else -extent.b
    c = extent.c if corner & 4 else -extent.c
    return extent.center + a + b + c


@inline
def compute_pixel_range(
    lateral: Extent, depth: Extent, max_slope: float, pixel_count: int
) -> tuple[Float32x16, Float32x16]:
    """Bound the pixels whose rays can hit a box, along one image axis.

    The corners in front of the camera give a candidate for each bound. It holds if the whole box lies on one
    side of its plane. Otherwise the box passes beside the camera, and the bound is the image's border.

    Args:
        lateral: The box along the image axis.
        depth: The box along the optical axis.
        max_slope: The tangent of half of the field of view. Pixel 0 is at the positive side.
        pixel_count: The number of pixels along the image axis.

    Returns:
        The start and the stop of the range of pixel indices, which may be empty.
    """
    low = broadcast(max_slope)
    high = -low
    for corner in range(8):
        depth_m = _compute_corner(depth, corner)
        slope = _compute_corner(lateral, corner) / where(depth_m > _MIN_CORNER_DEPTH_M, depth_m, math.nan)
        low = min(low, slope)
        high = max(high, slope)
    low = max(low - _SLOPE_MARGIN, -max_slope)
    high = min(high + _SLOPE_MARGIN, max_slope)
    low = where(_compute_span(lateral, depth, low)[0] > 0.0, low, -max_slope)
    high = where(_compute_span(lateral, depth, high)[1] < 0.0, high, max_slope)
    scale = pixel_count / (2 * max_slope)
    offset = (pixel_count + 1) / 2
    return math.floor(offset - scale * high), math.floor(offset - scale * low)
