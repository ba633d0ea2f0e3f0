"""Least squares that faults do not pull, and the bases that it is used with."""

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.statistics import robust_deviation
from amiss.series.time import YEAR

ROUNDS = 5  # Of reweighting, after which the weights hardly move.
CAUCHY = 2.4  # A row's weight is halved at so many deviations, which keeps 95% of the efficiency on Gaussian noise.
RIDGE = 1e-6  # This share of a column's mean square is added, so that columns which repeat each other share an effect.


def robust_fit(design: Floats, values: Floats, cells: Ints | None = None) -> tuple[Floats, Floats, Floats]:
    """Regress `values` on a `design` of (rows, columns), by least squares that are reweighted with Cauchy's function.

    `cells` numbers each row's cell, and each cell has an intercept of its own. Without it, all rows share one.
    Returns the coefficients, the residuals and the rows' weights.
    """
    table = np.c_[design, values]
    weights = np.ones(len(values))
    for _ in range(ROUNDS):
        centred = table - _means(table, weights, cells)
        coefficients = solved((centred.T * weights) @ centred)
        residuals = centred[:, -1] - centred[:, :-1] @ coefficients
        scale = CAUCHY * robust_deviation(residuals) or 1.0
        weights = 1 / (1 + (residuals / scale) ** 2)
    return coefficients, residuals, weights


def _means(table: Floats, weights: Floats, cells: Ints | None) -> Floats:
    """Return the weighted mean of each column, over each row's cell."""
    if cells is None:
        return np.asarray(weights @ table / weights.sum())
    totals = np.bincount(cells, weights).clip(min=1e-300)
    by_cell = np.column_stack([np.bincount(cells, weights * column) / totals for column in table.T])
    return np.asarray(by_cell[cells])


def solved(products: Floats) -> Floats:
    """Solve the normal equations. `products` is TᵀT, where T is the design with the values as its last column."""
    gram = products[:-1, :-1]
    ridge = RIDGE * np.trace(gram) / max(len(gram), 1) + 1e-300
    return np.asarray(np.linalg.solve(gram + ridge * np.eye(len(gram)), products[:-1, -1]))


def hats(places: Floats, knots: Floats) -> Floats:
    """Return (places, knots): the basis of the curves that are straight between the knots, and flat beyond them."""
    return np.column_stack([np.interp(places, knots, heights) for heights in np.eye(len(knots))])


def trend(clock: Floats) -> Floats:
    """Return the basis of a line that may bend once a year, which is too seldom to pass for a season."""
    bends = int(np.ptp(clock) / YEAR - 0.5)
    return hats(clock, np.linspace(clock.min(), clock.max() + 1, 2 + bends))


def waves(clock: Floats, count: int) -> Floats:
    """Return (rows, 2 × count): the sine and the cosine of each of the year's first `count` harmonics."""
    angles = np.outer(clock % YEAR, 2 * np.pi / YEAR * np.arange(1, count + 1))
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(clock), 2 * count)
