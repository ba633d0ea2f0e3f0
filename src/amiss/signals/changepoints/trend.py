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
POINTS_PER_TERM = 2.5
CHUNK = 50_000  # rows whose terms are held at once
MAX_BREAKS = 16
MIN_DISTINCT = 0.04  # of what a line leaves of a break, the curve must leave too, or both could grow without bound
BREAK_COST = 4.5  # in terms of the curve, as for a change of level: the curve bends to suit a break, even a false one


class _Fit(NamedTuple):
    cost: float  # the Bayesian information criterion
    breaks: Floats  # (points, breaks): the steps and bends


def trend_of(values: Floats, seconds: Floats, wanted: Floats) -> Floats:
    """The smooth part of some finite values, at the times `wanted`."""
    span, middle = max(seconds[-1] - seconds[0], 1.0), (seconds[0] + seconds[-1]) / 2
    size = max(1, min(len(values) // POINTS, int(7 * DAY * len(values) / span)))
    starts = np.arange(0, len(values), size)
    points, times = (np.add.reduceat(each, starts) / np.diff(starts, append=len(each)) for each in (values, seconds))
    points, times = points - points.mean(), times - middle
    most = min(len(points) * YEAR / span / 2 + 0.1, (len(points) / POINTS_PER_TERM - 2) / 2)
    models = [
        (degree, harmonics)
        for harmonics, years in HARMONICS.items()
        for degree in DEGREES
        if span >= years * YEAR and harmonics <= max(most, 0)
    ]
    fits = {model: _with_breaks(points, times / span, _curves(times, span, *model)) for model in models}
    best = min(fits, key=lambda model: fits[model].cost)
    curves, breaks = _curves(times, span, *best), fits[best].breaks
    weights = np.linalg.lstsq(np.c_[curves, breaks], points, rcond=1e-10)[0][: curves.shape[1]]
    parts = np.array_split(wanted - middle, 1 + len(wanted) // CHUNK)
    return np.concatenate([_curves(part, span, *best) @ weights for part in parts])


def _curves(times: Floats, span: float, degree: int, harmonics: int) -> Floats:
    """(times, terms): a polynomial, and waves that fit into a year."""
    angles = 2 * np.pi * times[:, None] / YEAR * np.arange(1, harmonics + 1)
    return np.hstack([np.polynomial.legendre.legvander(2 * times / span, degree), np.sin(angles), np.cos(angles)])


def _with_breaks(points: Floats, times: Floats, curves: Floats) -> _Fit:
    """Fit the curves, and then add the best step or bend for as long as that pays: forward selection."""
    count, basis, ones = len(points), np.linalg.qr(curves)[0], np.ones(len(points))
    errors, least = points - basis @ (basis.T @ points), 1e-20 * float(points @ points) + 1e-300
    later = _later_sums(ones)
    squares = np.r_[later, _later_sums(times**2) - 2 * times * _later_sums(times) + times**2 * later]
    explained = [_products(column, times) ** 2 for column in basis.T]
    left = squares - sum(explained)  # what the basis leaves of each break
    min_left = MIN_DISTINCT * (squares - sum(explained[:2])) + 1e-9 * squares + 1e-12
    breaks, fits = np.empty((count, 0)), []
    while True:
        fits.append(_Fit(_cost(errors, least, curves.shape[1] + BREAK_COST * breaks.shape[1]), breaks))
        gains = np.where(left > min_left, _products(errors, times) ** 2 / left.clip(min=1e-12), 0)
        total = errors @ errors + least
        pays = count * math.log(total / max(total - gains.max(), least)) > BREAK_COST * math.log(count)
        if not pays or breaks.shape[1] >= min(MAX_BREAKS, (count - curves.shape[1]) // 6):
            return min(fits, key=lambda fit: fit.cost)
        is_bend, at = divmod(int(gains.argmax()), count)
        new = (np.arange(count) >= at) * (times - times[at] if is_bend else ones)
        direction = new - basis @ (basis.T @ new)
        direction /= np.linalg.norm(direction)
        basis, breaks = np.column_stack([basis, direction]), np.column_stack([breaks, new])
        errors, left = errors - direction * (direction @ errors), left - _products(direction, times) ** 2


def _cost(errors: Floats, least: float, terms: float) -> float:
    """The criterion for errors that follow an autoregression, so that a random walk is not taken for a cycle."""
    earlier, later = errors[:-1], errors[1:]
    innovations = later - earlier * np.clip(later @ earlier / (earlier @ earlier + least), 0, 1)
    return len(errors) * math.log(innovations @ innovations + least) + terms * math.log(len(errors))


def _products(column: Floats, times: Floats) -> Floats:
    """A column's dot product with a step at each point, and then with a bend at each."""
    steps = _later_sums(column)
    return np.concatenate([steps, _later_sums(column * times) - times * steps])


def _later_sums(values: Floats) -> Floats:
    return values[::-1].cumsum()[::-1]
