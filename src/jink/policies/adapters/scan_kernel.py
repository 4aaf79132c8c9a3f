"""The compiled form of a scan's `bins` features, for batches in a simulator."""

import math

import numpy as np

from jink.backends.jit import kernel
from jink.core.arrays import Floats, Ints


@kernel
def compute_bins_batch(scans_m: Floats, sector_bounds: Ints, edges_m: Floats, bins: Ints) -> None:
    """Write the bin of each sector's nearest return, as `ScanAdapter.reduce_scans` returns it.

    Args:
        scans_m: [vehicles, beams].
        sector_bounds: [sectors, 2], unsigned: the first beam of each sector, and the beam after its last.
        edges_m: The ranges between bins, all of which are below the maximum range.
        bins: Output [vehicles, sectors].
    """
    for sector in range(len(sector_bounds)):
        first_beam, stop_beam = sector_bounds[sector]
        for index in range(len(scans_m)):
            nearest_m = np.float32(math.inf)
            for beam in range(first_beam, stop_beam):
                nearest_m = scans_m[index, beam] if scans_m[index, beam] < nearest_m else nearest_m
            bin_index = 0
            for edge_index in range(len(edges_m)):
                bin_index += edges_m[edge_index] <= nearest_m
            bins[index, sector] = bin_index
