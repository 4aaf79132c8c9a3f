"""Features of a planar scan, for a car that selects left, straight or right."""

import math
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, model_validator

from jink.backends import ops
from jink.backends.ops import Real, equation
from jink.core.array_spec import ArraySpec
from jink.core.arrays import Floats, Ints, Tensor
from jink.core.config import Count, Positive, Settings
from jink.networks.symmetry import MirrorSymmetry
from jink.policies.adapters.adapter import Adapter
from jink.policies.adapters.scan_downsampling import is_simulated_batch, make_index_windows
from jink.sensors.observation_specs import make_scan_spec

TURN_COUNT = 3  # the simple car's actions: left, straight and right
SCAN_ORDERED_FEATURES = ("inverse", "minima")  # the types with one continuous feature for each direction

_OPEN_RANGE_FRACTION = 0.8  # of the longest beam, so that a scan always has a gap
_FORWARD_HALF_WIDTH = 0.2  # of the beams around the forward axis, in normalized bearings
_NO_HIT_RANGE_FRACTION = 0.999  # of the maximum range, at which the last bin starts
_EDGE_TOLERANCE_BEAMS = 1e-6


class ScanFeatureSettings(Settings):
    """The settings that select and parameterize the features of a scan."""

    features: Literal["inverse", "minima", "bins", "nearest", "gap"] = "inverse"
    """Feature type of the scan: inverse, minima, bins, nearest or gap."""
    sectors: Count = 5
    """Number of angular sectors, for minima and bins."""
    distances: Annotated[Count, Field(ge=2, le=100)] = 5
    """Number of distance bins in each sector, for bins."""
    focus: Annotated[float, Field(ge=0.2, le=5)] = 1.3
    """Sector spacing exponent: above 1, sectors are narrower ahead than at the sides."""
    cutoff_m: Positive = 2.0
    """Saturation range: below it, the inverse range is constant."""

    def find_unused_settings(self) -> dict[str, str]:
        names = {"bins": (), "minima": ("distances",)}.get(self.features, ("sectors", "focus", "distances"))
        return dict.fromkeys(names, f"with features = {self.features}")


class ScanAdapter(ScanFeatureSettings, Adapter):
    """Computes one of five types of features from ranges.

    The proximity of a return is its inverse range, scaled to run from 0 (no hit) to 1 (`cutoff_m` or less).

    | features | count | values |
    |---|---|---|
    | `inverse` | beams | the proximity of each beam |
    | `minima` | sectors | the proximity of each sector's nearest return |
    | `bins` | sectors | that return's range, as one of `distances` bins |
    | `nearest` | 3 | the nearest return's proximity, and that times the cosine and sine of its bearing |
    | `gap` | 3 | the forward proximity, and the width and bearing of the widest run of open beams |
    """

    beams: Annotated[Count, Field(le=16_384)]
    fov_deg: Positive
    range_m: Positive
    radius_m: Positive

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if self.range_m <= self.radius_m:
            raise ValueError(f"range_m must exceed radius_m = {self.radius_m:g}; got {self.range_m:g}")
        if self.range_m <= self.cutoff_m:
            raise ValueError(f"cutoff_m must be less than range_m = {self.range_m:g}; got {self.cutoff_m:g}")
        if self.features in ("minima", "bins") and self.sectors > self.beams:
            raise ValueError(f"{self.sectors} sectors need at least as many beams; got beams = {self.beams}")
        return self

    @cached_property
    def observation_spec(self) -> ArraySpec:
        return make_scan_spec(self.beams, self.range_m)

    @property
    def feature_space(self) -> spaces.Space[Any]:
        if self.features == "bins":
            return spaces.MultiDiscrete([self.distances] * self.sectors)
        low = {"nearest": [0, -1, -1], "gap": [0, 0, -1]}.get(self.features, [0] * self._direction_count)
        return spaces.Box(np.array(low, np.float32), 1.0)

    @property
    def model_action_space(self) -> spaces.Space[Any]:
        return spaces.Discrete(TURN_COUNT)

    @property
    def mirror(self) -> MirrorSymmetry:
        output_order = np.arange(TURN_COUNT)[::-1]
        if self.features in ("nearest", "gap"):
            signs = np.array([1, 1, -1], np.float32)
            return MirrorSymmetry(np.arange(len(signs)), signs, output_order)
        signs = np.ones(self._direction_count, np.float32)
        return MirrorSymmetry(np.arange(len(signs))[::-1], signs, output_order)

    @property
    def scan_feature_count(self) -> int:
        return self._direction_count if self.features in SCAN_ORDERED_FEATURES else 0

    def compute_features(self, xp: Any, state: Tensor, observations: Tensor) -> tuple[Tensor, Tensor]:
        return state, self.reduce_scans(xp, observations)

    def reduce_scans(self, xp: Any, scans_m: Tensor) -> Tensor:
        """Return the features of `scans_m` [vehicles, beams]. NaN and +inf are no return; -inf is contact."""
        if self.features == "bins" and is_simulated_batch(xp, scans_m) and scans_m.shape[1] == self.beams:
            return self._compute_bins_with_kernel(scans_m)
        ranges_m = xp.fmin(scans_m, self.range_m)
        match self.features:
            case "inverse":
                return self._compute_proximity(ranges_m)
            case "minima":
                return self._compute_proximity(self._compute_sector_minima(xp, ranges_m).T)
            case "bins":
                is_beyond_edge = self._bin_edges_m[:, None, None] <= self._compute_sector_minima(xp, ranges_m)
                return xp.sum(is_beyond_edge, axis=0, dtype=xp.uint8).T
            case "nearest":
                return self._compute_nearest_features(xp, ranges_m)
            case "gap":
                return self._compute_gap_features(xp, ranges_m)

    def _compute_bins_with_kernel(self, scans_m: Floats) -> Ints:
        from jink.policies.adapters.scan_kernel import compute_bins_batch

        bins = np.empty((len(scans_m), self.sectors), np.uint8)
        scans_m = np.ascontiguousarray(scans_m, np.float32)
        compute_bins_batch(scans_m, self._sector_bounds, self._bin_edges_m, bins)
        return bins

    def _compute_proximity(self, ranges_m: Tensor) -> Tensor:
        return compute_proximity(ranges_m, np.float32(self.cutoff_m), np.float32(self.range_m))

    def _compute_sector_minima(self, xp: Any, ranges_m: Tensor) -> Tensor:
        """Return the minimum of `ranges_m` in each sector, as [sectors, vehicles] for contiguous rows."""
        return xp.min(ranges_m.T[self.sector_beam_indices], axis=0)

    def _compute_nearest_features(self, xp: Any, ranges_m: Tensor) -> Tensor:
        proximity = self._compute_proximity(xp.min(ranges_m, axis=1))
        normalized_bearing = xp.take(self._normalized_bearings, xp.argmin(ranges_m, axis=1))
        bearing_rad = normalized_bearing * math.radians(self.fov_deg / 2)
        return xp.stack([proximity, proximity * xp.cos(bearing_rad), proximity * xp.sin(bearing_rad)], axis=1)

    def _compute_gap_features(self, xp: Any, ranges_m: Tensor) -> Tensor:
        is_blocked = ranges_m < _OPEN_RANGE_FRACTION * xp.max(ranges_m, axis=1, keepdims=True)
        beam_indices = xp.arange(self.beams, dtype=xp.float32)
        run_lengths = beam_indices - ops.cumulative_max(xp.where(is_blocked, beam_indices, -1))
        gap_width = xp.max(run_lengths, axis=1)
        last_beam_index = xp.take(beam_indices, xp.argmax(run_lengths, axis=1))
        gap_bearing = (2 * last_beam_index - gap_width + 2 - self.beams) / max(1, self.beams - 1)
        offsets = np.abs(self._normalized_bearings)
        forward_range_m = xp.min(ranges_m[:, offsets <= offsets.min() + _FORWARD_HALF_WIDTH], axis=1)
        forward_proximity = self._compute_proximity(forward_range_m)
        return xp.stack([forward_proximity, gap_width / self.beams, gap_bearing], axis=1)

    @property
    def _direction_count(self) -> int:
        """The feature count of the types `inverse` (one per beam), `minima` and `bins` (one per sector)."""
        return self.beams if self.features == "inverse" else self.sectors

    @cached_property
    def _normalized_bearings(self) -> Floats:
        """The bearing of each beam, from -1 at the right end of the field of view to 1 at the left."""
        if self.beams == 1:
            return np.zeros(1, np.float32)
        return np.linspace(-1, 1, self.beams, dtype=np.float32)

    @cached_property
    def sector_beam_indices(self) -> Ints:
        """[k, sectors]: the beams of each sector, padded by repetition. The left side mirrors the right."""
        uniform_edges = np.linspace(-1, 1, self.sectors + 1)
        edges = (1 + np.sign(uniform_edges) * np.abs(uniform_edges) ** self.focus) * self.beams / 2
        # Beam i is centered at i + 0.5. A beam whose center is on an edge belongs to both sectors.
        first_beam_indices = np.ceil(edges[:-1] - 0.5 - _EDGE_TOLERANCE_BEAMS)
        last_beam_indices = np.floor(edges[1:] - 0.5 + _EDGE_TOLERANCE_BEAMS)
        bounds = np.sort([first_beam_indices, last_beam_indices], axis=0).clip(0, self.beams - 1)
        return make_index_windows(*bounds.astype(int))

    @cached_property
    def _sector_bounds(self) -> Ints:
        """[sectors, 2]: the first beam of each sector, and the beam after its last."""
        return np.column_stack([self.sector_beam_indices[0], self.sector_beam_indices[-1] + 1]).astype(
            np.uint64
        )

    @cached_property
    def _bin_edges_m(self) -> Floats:
        """The ranges between bins, evenly spaced from the car's radius. The last bin is for no hit."""
        no_hit_range_m = _NO_HIT_RANGE_FRACTION * self.range_m
        return np.linspace(self.radius_m, no_hit_range_m, self.distances, dtype=np.float32)[1:]


@equation
def compute_proximity(ranges_m: Real, cutoff_m: Real, max_range_m: Real) -> Real:
    """Return the inverse of `ranges_m`, scaled to run from 0 at `max_range_m` to 1 at `cutoff_m` or less.

    If all arguments are float32, a range of `cutoff_m` gives exactly 1.
    """
    return (max_range_m / ops.limit_below(ranges_m, cutoff_m) - 1) / (max_range_m / cutoff_m - 1)
