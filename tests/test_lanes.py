"""The kernels that use SIMD lanes, and the quick statistics, against naive versions."""

import os
import subprocess
import sys

import numpy as np
import pytest

from amiss.core import statistics
from amiss.core.arrays import transposed
from amiss.search.exact import nearest, nearest_rows
from amiss.search.tiles import product, tiles_of
from amiss.search.whitening import Spectrum

SHAPES = [(1, 1, 1), (2, 3, 5), (33, 7, 64), (65, 38, 129), (7, 130, 300)]  # points, axes, centres


@pytest.mark.parametrize(("count", "axes", "centres"), SHAPES)
def test_searches_and_products_match_the_naive_ones(rng, count, axes, centres):
    points, others = rng.normal(size=(count, axes)), rng.normal(size=(centres, axes))
    naive = np.linalg.norm(points[:, None] - others, axis=2)
    which, distances = nearest(points, tiles_of(others))
    assert which.tolist() == naive.argmin(axis=1).tolist()
    assert distances == pytest.approx(naive.min(axis=1))
    assert nearest(points[-1:], tiles_of(others))[1] == distances[-1]
    assert product(points, tiles_of(others), centres) == pytest.approx(points @ others.T)
    closest = nearest_rows(points.astype(np.float32), tiles_of(others.astype(np.float32)), centres, 6)
    assert closest.tolist() == naive.argsort(axis=1)[:, np.arange(6).clip(max=centres - 1)].tolist()


@pytest.mark.parametrize("features", ["+sse2", "+sse2,+avx"])
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="it names that processor's features")
def test_narrower_registers_find_the_same(features, tmp_path):
    script = f"""
import numpy as np
from amiss.search import lanes
from amiss.search.exact import nearest
from amiss.search.tiles import tiles_of
points, others = np.random.default_rng(0).normal(size=(2, 70, 9))
assert lanes.BYTES == {128 if "avx" in features else 64}
assert (nearest(points, tiles_of(others))[0] == np.linalg.norm(points[:, None] - others, axis=2).argmin(1)).all()
"""
    settings = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)


@pytest.mark.parametrize(("count", "dimensions"), [(200, 6), (10, 40)])
def test_a_whitener_is_the_inverse_root_of_the_shrunk_covariance(rng, count, dimensions):
    residuals = rng.normal(size=(count, dimensions)) @ rng.normal(size=(dimensions, dimensions))
    covariance = residuals.T @ residuals / count
    shrunk = 0.9 * covariance + 0.1 * np.trace(covariance) / dimensions * np.eye(dimensions)
    whitener = Spectrum.of(residuals, 512).whitener(dimensions, 0.1, 0.0)
    assert whitener.power(-2).matrix == pytest.approx(shrunk)
    assert whitener.power(-2).diagonal == pytest.approx(np.diag(shrunk))
    assert whitener(residuals) == pytest.approx(residuals @ whitener.matrix)
    assert whitener.axes.size <= count * dimensions


def test_quick_statistics_match_numpys(rng):
    for count in (1, 2, 3, 10, 101):
        values = np.r_[rng.normal(size=count), [np.nan] * (count % 3)]
        assert statistics.median(values) == np.nanmedian(values)
        assert statistics.quantiles(values, [0, 0.005, 0.7, 1]) == pytest.approx(
            np.nanquantile(values, [0, 0.005, 0.7, 1])
        )
        assert statistics.variance(values[:count]) == pytest.approx(values[:count].var())
    assert np.isnan(statistics.median(np.full(3, np.nan)))
    for shape in (0, 3), (3, 0), (5000, 7), (7, 5000):
        assert np.array_equal(transposed(matrix := rng.normal(size=shape)), matrix.T)
