import importlib

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jink.policies.adapters.scan import ScanAdapter

FEATURE_TYPES = ["inverse", "minima", "bins", "nearest", "gap"]


def make_adapter(feature_type, beam_count=20, **settings):
    return ScanAdapter(
        beams=beam_count, fov_deg=180, range_m=10, radius_m=1, features=feature_type, **settings
    )


def compute_features(adapter, scan_m):
    return adapter.reduce_scans(np, np.array([scan_m], np.float32))[0]


def test_proximity_is_inverse_range_clipped_at_both_ends():
    proximities = compute_features(make_adapter("inverse", 6, cutoff_m=2), [0, 2, 4, 5, 10, np.nan])
    assert proximities == pytest.approx([1, 1, (1 / 4 - 0.1) / 0.4, (1 / 5 - 0.1) / 0.4, 0, 0])


def test_bins_discretize_minimum_range_of_each_sector():
    scan_m = [10, 10, 1.5, 9, 10, 4.5, 7, 8, 9.9, 10]
    assert compute_features(make_adapter("bins", 10), scan_m).tolist() == [4, 0, 1, 2, 3]


@given(arrays(np.float32, (3, 20), elements=st.floats(0, 12, width=32) | st.floats(width=32)))
def test_compiled_bins_of_batch_match_array_form_of_each_scan(scans_m):
    importlib.import_module("jink.backends.jit")  # batches use the kernel once the compiler is loaded
    adapter = make_adapter("bins")
    expected = [compute_features(adapter, scan_m) for scan_m in scans_m]
    np.testing.assert_array_equal(adapter.reduce_scans(np, scans_m), expected)


def test_nearest_features_locate_return_on_left():
    features = compute_features(make_adapter("nearest", 5, cutoff_m=2), [10, 10, 10, 10, 2])
    assert features == pytest.approx([1, 0, 1], abs=1e-6)


def test_gap_features_locate_widest_gap_on_left():
    features = compute_features(make_adapter("gap", 5, cutoff_m=2), [10, 2, 2, 10, 10])
    assert features == pytest.approx([1, 0.4, 0.75])


@pytest.mark.parametrize("feature_type", FEATURE_TYPES)
@given(arrays(np.float32, 20, elements=st.floats(width=32)))
def test_features_are_in_feature_space_for_any_scan(feature_type, scan_m):
    adapter = make_adapter(feature_type)
    assert compute_features(adapter, scan_m) in adapter.feature_space


@pytest.mark.parametrize("feature_type", FEATURE_TYPES)
@given(st.integers(5, 50), st.integers(0, 100))
def test_mirrored_scan_gives_mirrored_features(feature_type, beam_count, seed):
    rng = np.random.default_rng(seed)
    adapter = make_adapter(feature_type, beam_count)
    scan_m = rng.uniform(1, 6, beam_count)
    scan_m[rng.integers(beam_count - 2) :][:2] = 10  # a unique widest gap, since tie-breaking is asymmetric
    expected = compute_features(adapter, scan_m)[adapter.mirror.order] * adapter.mirror.signs
    np.testing.assert_allclose(compute_features(adapter, scan_m[::-1]), expected, atol=1e-6)


@given(st.integers(0, 199), st.integers(1, 40), st.floats(0.2, 5))
def test_sectors_cover_all_beams(extra_beam_count, sector_count, spacing_exponent):
    beam_count = sector_count + extra_beam_count
    adapter = make_adapter("minima", beam_count, sectors=sector_count, focus=spacing_exponent)
    assert set(adapter.sector_beam_indices.ravel()) == set(range(beam_count))


@pytest.mark.parametrize("feature_type", FEATURE_TYPES)
def test_jax_features_match_numpy(feature_type):
    adapter = make_adapter(feature_type)
    scans_m = np.random.default_rng(0).uniform(0, 14, (50, 20)).astype(np.float32)
    jax_features = adapter.reduce_scans(jnp, jnp.asarray(scans_m))
    np.testing.assert_allclose(jax_features, adapter.reduce_scans(np, scans_m), atol=1e-5)
