"""Describe the two sides of a change."""

import math
from typing import NamedTuple

import numpy as np

from amiss._utils.arrays import Floats
from amiss.signals.changepoints.change import Sort
from amiss.signals.period import are_different, periods_across

MAX_DEGREE = 2
SAMPLES_PER_TERM = 6
MIN_ERRORS = 4.0  # standard errors, for a side to slope or curve
MIN_SHIFT = 3.0  # times the spread, between the means of two sides with no period, for a change to be one of level
BEND_ERROR = 0.05  # of the shorter side: how far off a bend may be placed, so that its sides seem not to meet
MIN_JUMP = 2.0  # standard errors, for the sides not to meet


class Side(NamedTuple):
    """A flat, sloping or curved fit to the samples on one side."""

    edge: float  # its value at the change
    error: float  # the standard error of that
    slope: float  # at the change, away from it
    spread: float  # of the samples about it


def describe(sort: Sort, values: Floats, levels: Floats, row: int) -> tuple[Sort, float, float]:
    """The sort of a change at `row` of the stretch between its neighbours, and its figures before and after.

    `levels` are the values with any growth and seasons held as they were at the change.
    """
    size = float(np.abs(values).max()) or 1.0  # or squares could overflow
    earlier, later = np.split(levels / size, [row])
    periods = (None, None) if sort == "level" else periods_across(values[:row], values[row:])
    if sort == "spread" and are_different(*periods):  # a faster wave takes larger steps
        sort = "shape"
    if sort == "shape":
        # Windows on a slope look unlike flat ones, so a bend can be found as a change of shape.
        if any(periods) or abs(earlier.mean() - later.mean()) < MIN_SHIFT * max(
            _side(earlier).spread, _side(later).spread
        ):
            return sort, periods[0] or np.nan, periods[1] or np.nan
        sort = "level"
    if sort == "spread" or abs(earlier.mean() - later.mean()) < abs(earlier.std() - later.std()) / 4:
        return "spread", size * _side(values[:row] / size).spread, size * _side(values[row:] / size).spread
    before, after = _side(earlier[::-1]), _side(later)
    misplaced = abs(before.slope + after.slope) * BEND_ERROR * min(len(earlier), len(later))
    if abs(before.edge - after.edge) < MIN_JUMP * math.hypot(before.error, after.error) + misplaced:  # they only bend
        return sort, size * float(earlier.mean()), size * float(later.mean())
    edges = np.clip([size * before.edge, size * after.edge], values.min(), values.max())
    return sort, float(edges[0]), float(edges[1])


def _side(values: Floats) -> Side:
    """`values` begin at the change. Only the terms that stand out from the noise are kept."""
    count, degree = len(values), min(MAX_DEGREE, max(0, len(values) // SAMPLES_PER_TERM - 1))
    basis = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, count), degree))[0]
    centred = values - (mean := values.mean())
    terms = basis.T @ centred
    noise = math.sqrt(np.sum((centred - basis @ terms) ** 2) / max(1, count - degree - 1))
    kept = 1 + np.flatnonzero(np.abs(terms) > MIN_ERRORS * noise).max(initial=0)
    fit = basis[:, :kept] @ terms[:kept]
    error, slope = noise * float(np.linalg.norm(basis[0, :kept])), float(np.diff(fit[:2]).sum())
    return Side(float(mean + fit[0]), error, slope, float(np.std(centred - fit)))
