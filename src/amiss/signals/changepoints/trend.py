"""Tell a series' smooth growth and yearly cycle from its steps and bends, by fitting them together.

Fitted alone, a curve would swallow part of each step, and steps would be used to follow a curve.
"""

import math
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats
from amiss.series.time import DAY

YEAR = 365.25 * DAY
POINTS = 512  # rows are averaged down to about this many, but over a week at most
DEGREES = 1, 2, 3, 5  # of the growth
HARMONICS = {0: 0.0, 1: 0.5, 2: 0.9, 3: 1.5, 4: 1.9, 6: 1.9, 12: 1.9}  # of the year, and the years that they need
POINTS_PER_TERM = 2.5  # at least, or the curve would follow the noise
POINTS_PER_BREAK = 6  # at least, besides one for each term
CHUNK = 50_000  # rows whose terms are held at once
MAX_BREAKS = 16
MIN_DISTINCT = 0.04  # of what a line leaves of a break, the curve must leave too, or both could grow without bound
BREAK_COST = 4.5  # in terms of the curve, as for a change of level: the curve bends to suit a break, even a false one


class _Fit(NamedTuple):
    cost: float  # the Bayesian information criterion
    breaks: Floats  # (points, breaks): the steps and bends


def trend_of(values: Floats, seconds: Floats, wanted: Floats) -> Floats:
    """The smooth part of some finite values, at the times `wanted`."""
    span = max(seconds[-1] - seconds[0], 1.0)
    middle = (seconds[0] + seconds[-1]) / 2
    rows_per_week = int(7 * DAY * len(values) / span)
    size = max(1, min(len(values) // POINTS, rows_per_week))
    points = _block_means(values, size)
    points -= points.mean()
    times = _block_means(seconds, size) - middle

    resolvable = len(points) * YEAR / span / 2 + 0.1  # a wave needs two points
    affordable = (len(points) / POINTS_PER_TERM - 2) / 2  # it takes two terms, as the line does
    most = min(resolvable, affordable)
    models = [
        (degree, harmonics)
        for harmonics, years in HARMONICS.items()
        for degree in DEGREES
        if span >= years * YEAR and harmonics <= max(most, 0)
    ]
    fits = {model: _with_breaks(points, times / span, _curves(times, span, *model)) for model in models}
    best = min(fits, key=lambda model: fits[model].cost)
    curves = _curves(times, span, *best)
    weights = np.linalg.lstsq(np.c_[curves, fits[best].breaks], points, rcond=1e-10)[0][: curves.shape[1]]
    parts = np.array_split(wanted - middle, 1 + len(wanted) // CHUNK)
    return np.concatenate([_curves(part, span, *best) @ weights for part in parts])


def _block_means(values: Floats, size: int) -> Floats:
    """The mean of each `size` values, and of any that are left over."""
    starts = np.arange(0, len(values), size)
    return np.asarray(np.add.reduceat(values, starts) / np.diff(starts, append=len(values)))


def _curves(times: Floats, span: float, degree: int, harmonics: int) -> Floats:
    """(times, terms): a polynomial, and waves that fit into a year."""
    angles = 2 * np.pi * times[:, None] / YEAR * np.arange(1, harmonics + 1)
    return np.hstack([np.polynomial.legendre.legvander(2 * times / span, degree), np.sin(angles), np.cos(angles)])


def _with_breaks(points: Floats, times: Floats, curves: Floats) -> _Fit:
    """Fit the curves, and then add the best step or bend for as long as that pays: forward selection."""
    count, terms = curves.shape
    basis = np.linalg.qr(curves)[0]
    errors = points - basis @ (basis.T @ points)
    least = 1e-20 * float(points @ points) + 1e-300  # a squared error that is only rounding

    # The candidates are a step at each point, and then a bend at each.
    later = _later_sums(np.ones(count))
    bend_squares = _later_sums(times**2) - 2 * times * _later_sums(times) + times**2 * later
    squares = np.r_[later, bend_squares]
    explained = [_products(column, times) ** 2 for column in basis.T]
    unexplained = squares - sum(explained)  # what the basis leaves of each candidate
    min_unexplained = MIN_DISTINCT * (squares - sum(explained[:2])) + 1e-9 * squares + 1e-12

    max_breaks = min(MAX_BREAKS, (count - terms) // POINTS_PER_BREAK)
    breaks = np.empty((count, 0))
    fits = []
    while True:
        fits.append(_Fit(_cost(errors, least, terms + BREAK_COST * breaks.shape[1]), breaks))
        gains = _products(errors, times) ** 2 / unexplained.clip(min=1e-12)
        gains = np.where(unexplained > min_unexplained, gains, 0)
        total = errors @ errors + least
        pays = count * math.log(total / max(total - gains.max(), least)) > BREAK_COST * math.log(count)
        if not pays or breaks.shape[1] >= max_breaks:
            return min(fits, key=lambda fit: fit.cost)

        is_bend, at = divmod(int(gains.argmax()), count)
        column = (np.arange(count) >= at).astype(float)
        if is_bend:
            column *= times - times[at]
        direction = column - basis @ (basis.T @ column)
        direction /= np.linalg.norm(direction)
        basis = np.column_stack([basis, direction])
        breaks = np.column_stack([breaks, column])
        errors = errors - direction * (direction @ errors)
        unexplained = unexplained - _products(direction, times) ** 2


def _cost(errors: Floats, least: float, terms: float) -> float:
    """The criterion for errors that follow an autoregression, so that a random walk is not taken for a cycle."""
    earlier = errors[:-1]
    later = errors[1:]
    persistence = np.clip(later @ earlier / (earlier @ earlier + least), 0, 1)
    innovations = later - earlier * persistence
    return len(errors) * math.log(innovations @ innovations + least) + terms * math.log(len(errors))


def _products(column: Floats, times: Floats) -> Floats:
    """A column's dot product with a step at each point, and then with a bend at each."""
    steps = _later_sums(column)
    return np.concatenate([steps, _later_sums(column * times) - times * steps])


def _later_sums(values: Floats) -> Floats:
    """The sum of the values from each one to the end."""
    return values[::-1].cumsum()[::-1]
