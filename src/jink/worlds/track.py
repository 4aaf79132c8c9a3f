"""A race track: a world with a closed centerline, whose order is the direction of a lap.

Closed curves are complex arrays (x + iy) whose last point connects to the first.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Array, Floats
from jink.geometry.shapes import compute_signed_area
from jink.worlds.world import World, compute_bounds

POINT_SPACING_M = 0.2
"""The approximate distance between consecutive points of a centerline or a racing line."""

_MIN_POINT_COUNT = 16
_BORDER_MARGIN_M = 0.5


def format_point(point_m: complex) -> str:
    """Format a point for an error message."""
    return f"({point_m.real:z.2f}, {point_m.imag:z.2f})"


def compute_edges(curve_m: Array) -> Array:
    """Return the vector from each point of a closed curve to the next."""
    return np.diff(curve_m, append=curve_m[:1])


def compute_tangents(curve_m: Array) -> Array:
    """Return the unit tangent at each point of a closed curve."""
    return np.exp(1j * np.angle(np.roll(curve_m, -1) - np.roll(curve_m, 1)))


def compute_curvatures(curve_m: Array) -> Floats:
    """Return the curvature in 1/m at each point of a closed curve, which is positive in a left turn."""
    edges_m = compute_edges(curve_m)
    previous_edges_m = np.roll(edges_m, 1)
    return 2 * np.angle(edges_m * previous_edges_m.conj()) / (np.abs(edges_m) + np.abs(previous_edges_m))


def resample_curve(curve_m: Array, *values: Array, spacing_m: float = POINT_SPACING_M) -> list[Array]:
    """Interpolate a closed curve, and `values` at its points, at equal distances of about `spacing_m`."""
    distances_m = np.concatenate([[0], np.abs(compute_edges(curve_m)).cumsum()])
    point_count = max(_MIN_POINT_COUNT, round(distances_m[-1] / spacing_m))
    samples_m = np.arange(point_count) * (distances_m[-1] / point_count)
    return [np.interp(samples_m, distances_m, np.append(array, array[0])) for array in (curve_m, *values)]


def smooth_curve(curve_m: Array, sigma_m: float) -> Array:
    """Apply a Gaussian filter of deviation `sigma_m` to periodic values that are `POINT_SPACING_M` apart."""
    frequencies_per_m = np.fft.fftfreq(len(curve_m), POINT_SPACING_M)
    return np.fft.ifft(np.fft.fft(curve_m) * np.exp(-2 * (np.pi * sigma_m * frequencies_per_m) ** 2))


class Centerline(NamedTuple):
    """Evenly spaced points of a lap, and the distance in meters from each to the wall on either side."""

    points_m: Array
    """[n], complex."""
    left_widths_m: Floats
    right_widths_m: Floats

    @property
    def length_m(self) -> float:
        return float(np.abs(compute_edges(self.points_m)).sum())

    def compute_boundaries(self) -> tuple[Array, Array]:
        """Return the closed curves at the left and at the right widths."""
        normals = 1j * compute_tangents(self.points_m)
        return self.points_m + self.left_widths_m * normals, self.points_m - self.right_widths_m * normals


@dataclass(frozen=True, eq=False, kw_only=True)
class Track(World):
    """A world in which `centerline` defines progress and the direction of travel."""

    centerline: Centerline

    @cached_property
    def reversed(self) -> Track:
        """The same track, driven in the opposite direction."""
        points_m, left_widths_m, right_widths_m = (array[::-1] for array in self.centerline)
        return replace(self, centerline=Centerline(points_m, right_widths_m, left_widths_m))


def attach_centerline(world: World, centerline: Centerline) -> Track:
    """Return a track with the obstacles of `world`."""
    return Track(**{field.name: getattr(world, field.name) for field in fields(World)}, centerline=centerline)


def build_track(centerline: Centerline, outer_wall_m: Floats, inner_wall_m: Floats) -> Track:
    """Return a track that is solid outside the ring `outer_wall_m` [n, 2] and inside `inner_wall_m`."""
    infield_m, hole_m = (
        ring_m if compute_signed_area(ring_m) > 0 else ring_m[::-1] for ring_m in (inner_wall_m, outer_wall_m)
    )
    corner_m, size_m = compute_bounds(hole_m, _BORDER_MARGIN_M)
    # A polygon has no holes, so a slit of zero width joins the hole's rightmost vertex to the border.
    hole_m = np.roll(hole_m[::-1], hole_m[:, 0].argmax() + 1, axis=0)
    border_m = corner_m + np.array([(1, 1), (0, 1), (0, 0), (1, 0)]) * size_m
    slit_end_m = (border_m[0, 0], hole_m[0, 1])
    outfield_m = np.vstack([slit_end_m, border_m, slit_end_m, hole_m, hole_m[0]])
    polygons = (infield_m, outfield_m)
    return Track(size_m, polygons=polygons, corner_m=corner_m, walled=False, centerline=centerline)
