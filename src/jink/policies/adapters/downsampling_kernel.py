"""The compiled form of scan downsampling, for batches in a simulator."""

import math

from jink.backends.jit import kernel
from jink.backends.simd import SIMD_WIDTH, broadcast, find_min_lane, load_partial, make_prefix_mask, where
from jink.core.arrays import Floats, Ints


@kernel
def downsample_batch(scans_m: Floats, beam_indices: Ints, max_range_m: float, ranges_m: Floats) -> None:
    """Write `ranges_m` [vehicles, rays], as `ScanDownsampler.downsample_scans` returns them."""
    column_count = scans_m.shape[1]
    for index in range(len(scans_m)):
        for ray in range(ranges_m.shape[1]):
            stop_beam = beam_indices[-1, ray] + 1
            nearest_m = broadcast(max_range_m)
            for beam in range(beam_indices[0, ray], stop_beam, SIMD_WIDTH):
                beams_m = load_partial(scans_m, (index, beam), column_count - beam)
                nearest_m = min(nearest_m, where(make_prefix_mask(stop_beam - beam), beams_m, math.inf))
            ranges_m[index, ray] = find_min_lane(max(nearest_m, 0))
