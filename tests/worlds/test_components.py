"""The connected components of a raster, against SciPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from jink.worlds.components import label_components


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1), st.booleans(), st.integers(0, 1000))
def test_components_match_scipy(row_count, column_count, density, connects_diagonals, seed):
    mask = np.random.default_rng(seed).random((row_count, column_count)) < density
    expected_labels, label_count = ndimage.label(mask, np.ones((3, 3)) if connects_diagonals else None)
    labels, cell_counts, sample_cells = label_components(mask, connects_diagonals=connects_diagonals)
    np.testing.assert_array_equal(labels, expected_labels)
    np.testing.assert_array_equal(cell_counts[1:], np.bincount(expected_labels.ravel())[1:])
    np.testing.assert_array_equal(labels.ravel()[sample_cells[1:]], np.arange(1, label_count + 1))
