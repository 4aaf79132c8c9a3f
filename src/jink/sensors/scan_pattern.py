"""The beams of a planar LIDAR, in the form that the ray casters read."""

import math
from typing import NamedTuple

import numpy as np

from jink.backends.jit import inline
from jink.backends.simd import SIMD_WIDTH, Float32x16, load
from jink.core.arrays import Floats

PACKET_SIZE = 2 * SIMD_WIDTH
MAX_BEAM_COUNT = 16_384

COS, SIN = range(2)  # the rows of `ScanPattern.directions`
_MAX_FRUSTUM_RAD = math.pi + 1e-9  # a wider sector is not the intersection of two half-planes

type Frustum = tuple[float, float, float, float]
"""The x and y of the unit directions of a packet's rightmost and leftmost rays. Zeros disable culling."""


class ScanPattern(NamedTuple):
    """Evenly spaced beams in the sensor's frame, from right to left."""

    directions: Floats
    """[2, beams padded to whole packets]: the cosine and the sine of each bearing."""
    frustum: Floats
    """[4], as `Frustum`."""
    first_bearing_rad: float
    beams_per_rad: float | None
    """None in the result of `specialize_pattern`, if the scan is one packet."""
    range_m: float


class Rays(NamedTuple):
    """The unit directions of one SIMD vector of rays."""

    x: Float32x16
    y: Float32x16


def make_scan_pattern(bearings_rad: Floats, range_m: float) -> ScanPattern:
    """Return the pattern of beams with a maximum range of `range_m`, at evenly ascending `bearings_rad`."""
    beam_count = len(bearings_rad)
    if beam_count > MAX_BEAM_COUNT:
        raise ValueError(f"a scan has at most {MAX_BEAM_COUNT} beams; got {beam_count}")
    padded_rad = np.pad(bearings_rad, (0, -beam_count % PACKET_SIZE), mode="edge")
    directions = np.array([np.cos(padded_rad), np.sin(padded_rad)], np.float32)
    fov_rad = float(bearings_rad[-1] - bearings_rad[0])
    frustum = np.concatenate([directions[:, 0], directions[:, -1]])
    return ScanPattern(
        directions=directions,
        frustum=frustum if fov_rad <= _MAX_FRUSTUM_RAD else np.zeros_like(frustum),
        first_bearing_rad=float(bearings_rad[0]),
        beams_per_rad=(beam_count - 1) / fov_rad if beam_count > 1 else 0.0,
        range_m=float(range_m),
    )


def specialize_pattern(pattern: ScanPattern) -> ScanPattern:
    """Give a pattern of one packet a type for which `cast_scan`, and only that, omits `large_scan`.

    Such a kernel compiles sooner and runs faster, but a larger pattern then needs a second compilation.
    """
    return pattern._replace(beams_per_rad=None) if pattern.directions.shape[1] == PACKET_SIZE else pattern


@inline
def load_rays(pattern: ScanPattern, first_beam: int) -> Rays:
    """Return the directions of the beams from `first_beam` on, in the sensor's frame."""
    return Rays(load(pattern.directions, (COS, first_beam)), load(pattern.directions, (SIN, first_beam)))
