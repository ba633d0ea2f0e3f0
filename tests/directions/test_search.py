import numpy as np
import pytest
from scipy import sparse

from amiss.directions.search import Index
from amiss.directions.units import UnitVectors


def uneven(rng, count, width):
    """Rows with a few common columns and many rare ones."""
    return rng.normal(size=(count, width)) * (rng.random((count, width)) < 3 / np.arange(1, width + 1))


@pytest.mark.parametrize("width", [3, 200])
@pytest.mark.parametrize("stored_as", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("asked_as", [np.asarray, sparse.coo_matrix])
def test_the_nearest_match_a_naive_search(rng, width, stored_as, asked_as):
    stored, queries = uneven(rng, 300, width), uneven(rng, 50, width)
    cosines = (queries / np.linalg.norm(queries, axis=1)[:, None]) @ (stored.T / np.linalg.norm(stored, axis=1))
    which, gaps = Index(UnitVectors.scaled(stored_as(stored))[0]).nearest(UnitVectors.scaled(asked_as(queries))[0], 4)
    assert gaps == pytest.approx(np.sort(1 - cosines)[:, :4], abs=2e-6)
    assert gaps == pytest.approx(np.take_along_axis(1 - cosines, which, axis=1), abs=2e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_scaling_survives_extreme_sizes_and_reports_broken_rows(form):
    rows = np.array([[3e200, 4e200], [3e-200, 4e-200], [0, 0], [np.inf, 1], [np.nan, 1]])
    units, lengths = UnitVectors.scaled(form(rows))
    assert sparse.csr_array(units.matrix).toarray()[:3] == pytest.approx(np.array([[0.6, 0.8], [0.6, 0.8], [0, 0]]))
    assert list(np.isnan(lengths)) == [False, False, False, True, True]
