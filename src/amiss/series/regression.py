"""Least squares that faults do not pull, and the bases that it is used with."""

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.statistics import robust_deviation
from amiss.series.time import YEAR

ROUNDS = 5
CAUCHY = 2.4  # deviations at which a row's weight is halved
RIDGE = 1e-6  # of the mean square of a column, so that columns which repeat each other share their effect


def robust_fit(design: Floats, values: Floats, cells: Ints | None = None) -> tuple[Floats, Floats, Floats]:
    """The coefficients, the residuals and the rows' weights. Each of the `cells` has an intercept of its own."""
    table = np.c_[design, values]
    weights = np.ones(len(values))
    for _ in range(ROUNDS):
        centred = table - _means(table, weights, cells)
        coefficients = solved((centred.T * weights) @ centred)
        residuals = centred[:, -1] - centred[:, :-1] @ coefficients
        weights = 1 / (1 + (residuals / (CAUCHY * robust_deviation(residuals) or 1.0)) ** 2)
    return coefficients, residuals, weights


def _means(table: Floats, weights: Floats, cells: Ints | None) -> Floats:
    """Of each column, over each row's cell."""
    if cells is None:
        return np.asarray(weights @ table / weights.sum())
    totals = np.bincount(cells, weights).clip(min=1e-300)
    return np.asarray(np.column_stack([np.bincount(cells, weights * column) / totals for column in table.T])[cells])


def solved(products: Floats) -> Floats:
    """The coefficients, from the products of a design's columns with each other and, last, with the values."""
    gram = products[:-1, :-1]
    ridge = RIDGE * np.trace(gram) / max(len(gram), 1) + 1e-300
    return np.asarray(np.linalg.solve(gram + ridge * np.eye(len(gram)), products[:-1, -1]))


def hats(places: Floats, knots: Floats) -> Floats:
    """(places, knots): the basis of the lines that are straight between the knots, and flat beyond them."""
    return np.column_stack([np.interp(places, knots, heights) for heights in np.eye(len(knots))])


def trend(clock: Floats) -> Floats:
    """A line that may bend once a year, which is too seldom to pass for a season."""
    return hats(clock, np.linspace(clock.min(), clock.max() + 1, 2 + int(np.ptp(clock) / YEAR - 0.5)))


def waves(clock: Floats, count: int) -> Floats:
    """(rows, 2 × count): the sine and the cosine of each of the year's first harmonics."""
    angles = np.outer(clock % YEAR, 2 * np.pi / YEAR * np.arange(1, count + 1))
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(clock), 2 * count)
