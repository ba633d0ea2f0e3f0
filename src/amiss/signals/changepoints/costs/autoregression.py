"""How much a break adds to a model that can already wander, swing and curve: an autoregression with a trend."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amiss.core.arrays import Floats

MAX_LAGS = 12
MAX_DEGREE = 5  # of the trend
TERM_PENALTY = 6.0  # for each lag and each degree
SAMPLES_PER_LAG = 40
EARLIER_PER_LAG = 3  # samples before the break, of which the lags use up one each
SAMPLES_PER_DEGREE = 10
MIN_SAMPLES = 9  # besides the lags
FIXED_TERMS = 5  # a line and the break


def break_ratio(values: Floats, row: int, least_variance: float = 0.0) -> float:
    """Twice the log-likelihood ratio for a step, a bend and a pulse at `row`.

    With the break and without it, the model takes the lags and the degree that suit it best. `least_variance` is
    added to that of its errors.
    """
    lags = max(1, min(MAX_LAGS, len(values) // SAMPLES_PER_LAG, row // EARLIER_PER_LAG))
    count = len(values) - lags
    if count < MIN_SAMPLES:
        return 0.0
    degree = max(1, min(MAX_DEGREE, count // SAMPLES_PER_DEGREE))
    history = sliding_window_view(values - values.mean(), lags + 1).T[::-1]  # row k is the series k samples earlier
    trend = np.polynomial.legendre.legvander(np.linspace(-1, 1, count), degree).T
    time = np.arange(lags, len(values)) - row
    break_terms = np.array([time >= 0, np.maximum(time, 0) / count, time == 0])
    freedom = count - lags - FIXED_TERMS

    def criterion(*extra_terms: Floats) -> float:
        """The least penalised deviance, over one lag or all, and over the degrees."""
        best = np.inf
        for order in {1, lags}:
            terms = np.vstack([history[1 : order + 1], *extra_terms, trend])
            errors = _nested_errors(terms, history[0])[-degree - 1 :]
            deviances = freedom * np.log(errors + count * least_variance)
            best = min(best, np.min(deviances + TERM_PENALTY * (order + np.arange(degree + 1))))
        return float(best)

    return criterion() - criterion(break_terms)


def _nested_errors(terms: Floats, target: Floats) -> Floats:
    """The squared error of regressing `target` on the first of the (terms, samples), on the first two, and so on."""
    stacked = np.vstack([terms, target])
    products = stacked @ stacked.T
    products += 1e-11 * np.trace(products) * np.eye(len(products))  # or a perfect fit would compare rounding errors
    # The last row of the Cholesky factor splits the target's sum of squares among the terms, then the residual.
    shares = np.linalg.cholesky(products)[-1] ** 2
    return np.asarray(shares[:0:-1].cumsum()[::-1])
