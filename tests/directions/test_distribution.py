from functools import cache

import mpmath
import numpy as np
import pytest
from scipy import integrate, sparse, stats

from amiss import AmissError
from amiss.directions import bessel
from amiss.directions.distribution import VonMisesFisher

DIMENSIONS = [2, 3, 10, 101, 102, 768, 100_000]
KAPPAS = [0, 1e-8, 0.5, 30, 49.9, 50.1, 1000, 1e8, 1e12]


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(50):
        yield


@cache
def exact(d, kappa):
    """The log density at the mode and the mean cosine."""
    v, k = mpmath.mpf(d) / 2 - 1, mpmath.mpf(kappa or "1e-40")
    lower, upper = (mpmath.besseli(order, k, maxterms=10**6) for order in (v, v + 1))
    return v * mpmath.log(k) - (v + 1) * mpmath.log(2 * mpmath.pi) - mpmath.log(lower) + k, upper / lower


@pytest.mark.parametrize("d", DIMENSIONS)
def test_density_and_mean_cosine_match_mpmath(d):
    axes = np.eye(2, d)
    for kappa in KAPPAS:
        mode, cosine = exact(d, kappa)
        expected = pytest.approx([float(mode), float(mode - kappa)], rel=1e-13, abs=1e-13)
        assert VonMisesFisher(axes[0], kappa).logpdf(3 * axes) == expected
        assert VonMisesFisher(axes[0], kappa).logpdf(sparse.coo_matrix(3 * axes)) == expected
        assert bessel.mean_cosine(d, kappa) == pytest.approx((cosine, 1 - cosine), rel=1e-12, abs=1e-39)


@pytest.mark.parametrize("d", DIMENSIONS)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_fit_solves_the_likelihood_equation(d, layout):
    for kappa in KAPPAS[1:]:
        cosine = exact(d, kappa)[1]
        rows = np.zeros((2, d))
        rows[:, 0], rows[:, 1] = float(cosine), float(mpmath.sqrt(1 - cosine**2)) * np.array([1, -1])
        fitted = VonMisesFisher.fit(layout(rows))
        assert fitted.concentration == pytest.approx(kappa, rel=1e-12, abs=0)
        np.testing.assert_array_equal(fitted.mean_direction, np.eye(1, d)[0])


@pytest.mark.parametrize("d", DIMENSIONS)
def test_kl_matches_mpmath(d):
    for mine, theirs in [(0, 30), (30, 0), (0.5, 1000), (1e8, 1e8), (1e12, 1e8)]:
        (p_mode, cosine), (q_mode, _) = exact(d, mine), exact(d, theirs)
        expected = p_mode - mine - q_mode + theirs + cosine * (mine - theirs * mpmath.mpf(3) / 5)
        p, q = VonMisesFisher(np.eye(1, d)[0], mine), VonMisesFisher(np.r_[3, 4, np.zeros(d - 2)], theirs)
        assert p.kl(q) == pytest.approx(float(expected), rel=1e-12, abs=1e-14 * d)
        assert p.kl(p) == 0


@pytest.mark.parametrize("d", [2, 3, 50, 100_000])
@pytest.mark.parametrize("kappa", [0, 2, 1000, 1e8, 1e18])
def test_sampled_angles_follow_the_density(d, kappa, rng):
    distribution = VonMisesFisher(rng.normal(size=d), kappa)
    rows = distribution.sample(min(20_000, 4_000_000 // d), rng)
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-12)
    angles = 2 * np.arcsin(np.linalg.norm(rows - distribution.mean_direction, axis=1) / 2)
    grid = np.linspace(angles.min() / 2, min(np.pi, 2 * angles.max()), 50_000)
    log_density = (d - 2) * np.log(np.sin(grid)) - 2 * kappa * np.sin(grid / 2) ** 2
    mass = integrate.cumulative_trapezoid(np.exp(log_density - log_density.max()), initial=0)
    assert stats.kstest(np.interp(angles, grid, mass / mass[-1]), "uniform").pvalue > 0.001


@pytest.mark.parametrize("direction", [[1, 0, 0], [-1, 0, 0], [0, 3e200, 4e200], [1e-200, -2e-200, 0]])
def test_a_seeded_sample_fits_back(direction):
    truth = VonMisesFisher(direction, 20)
    rows = truth.sample(20_000, 1)
    np.testing.assert_array_equal(rows, truth.sample(20_000, np.random.default_rng(1)))
    assert truth.kl(VonMisesFisher.fit(rows)) < 1e-3
    assert truth.sample(0).shape == (0, 3)


def test_sparse_rows_fit_as_dense_ones_and_stay_unchanged(rng):
    dense = rng.poisson(0.5, (200, 40)).astype(float)
    rows = sparse.csr_array(dense)
    assert VonMisesFisher.fit(rows).kl(VonMisesFisher.fit(dense)) < 1e-12
    np.testing.assert_array_equal(rows.toarray(), dense)
    assert dense.max() > 1


def test_rows_that_cancel_are_uniform():
    assert VonMisesFisher.fit([[1, 2], [-1, -2]]).concentration == 0


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[0.1, 0.7], [0.3, 2.1]] * 5000, "same way"),
        ([[1, 2], [0, 0]], "row 1 is all zeros"),
        ([[1, 2], [1, np.nan]], "row 1 holds NaN"),
        ([[1, 2]], "at least 2 rows"),
        (np.empty((0, 3)), "at least 2 rows"),
        ([[1], [2]], "2 or more numbers"),
    ],
)
def test_rows_that_cannot_be_fitted(rows, message, layout):
    with pytest.raises(AmissError, match=message):
        VonMisesFisher.fit(layout(rows))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: VonMisesFisher([0, 0], 1), "mean_direction"),
        (lambda: VonMisesFisher([1, 0], -1), "concentration"),
        (lambda: VonMisesFisher([1, 0], np.nan), "concentration"),
        (lambda: VonMisesFisher([1, 0], 1).sample(-1), "count"),
        (lambda: VonMisesFisher([1, 0], 1).logpdf([["a", "b"]]), "expected numbers"),
        (lambda: VonMisesFisher([1, 0], 1).logpdf([1, 2, 3]), "2 dimensions, but was given 3"),
        (lambda: VonMisesFisher([1, 0], 1).kl(VonMisesFisher([1, 0, 0], 1)), "2 dimensions"),
    ],
)
def test_a_wrong_call_is_named(call, message):
    with pytest.raises(AmissError, match=message):
        call()
