"""Describe the two sides of a change."""

import math
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats
from amiss.signals.changepoints.change import Sort
from amiss.signals.period import are_different, periods_across

Periods = tuple[float | None, float | None]

MAX_DEGREE = 2
SAMPLES_PER_TERM = 6
MIN_ERRORS = 4.0  # standard errors, for a side to slope or curve
PLAIN = 0.3  # times the larger spread: a change of level or spread that says more than one of shape
MIN_EDGE_SAMPLES = 16
MAX_EDGE_MISFIT = 3.0  # spreads of the samples next to a change, by which a longer fit may miss them
BEND_ERROR = 0.05  # of the shorter side: how far off a bend may be placed, so that its sides seem not to meet
MIN_JUMP = 2.0  # standard errors, for the sides not to meet


class Side(NamedTuple):
    """A flat, sloping or curved fit to the samples on one side, from the change outwards."""

    fit: Floats
    error: float  # the standard error of its `edge`
    spread: float  # of the samples about it

    @property
    def edge(self) -> float:
        """Its value at the change."""
        return float(self.fit[0])

    @property
    def slope(self) -> float:
        """At the change, away from it."""
        return float(np.diff(self.fit[:2]).sum())


def describe(sort: Sort, values: Floats, levels: Floats, row: int) -> tuple[Sort, float, float]:
    """The sort of a change at `row` of the stretch between its neighbours, and its figures before and after.

    `sort` is that of the cost that found it. One change often raises several costs, so the sides have the last word.
    `levels` are the values with any growth and seasons held as they were at the change.
    """
    size = float(np.abs(values).max()) or 1.0  # or squares could overflow
    values = values / size
    levels = levels / size
    periods = periods_across(values[:row], values[row:])
    sort = _plainest_sort(sort, levels, row, periods)
    if sort == "shape":
        return sort, periods[0] or np.nan, periods[1] or np.nan
    if sort == "spread":
        return sort, size * _side(values[:row]).spread, size * _side(values[row:]).spread
    before, after = _levels_across(levels, row, periods)
    before = np.clip(before, values[:row].min(), values[:row].max())
    after = np.clip(after, values[row:].min(), values[row:].max())
    return sort, size * float(before), size * float(after)


def _plainest_sort(detected: Sort, levels: Floats, row: int, periods: Periods) -> Sort:
    """Which of level, spread and shape differs most plainly between the sides."""
    if detected != "level" and are_different(*periods):
        return "shape"
    before = _side(levels[:row][::-1])
    after = _side(levels[row:])
    joint = _side(levels).fit
    bend = max(np.std(before.fit[::-1] - joint[:row]), np.std(after.fit - joint[row:]))
    move = max(abs(before.edge - after.edge), float(bend))
    widening = abs(before.spread - after.spread)
    if detected == "level":
        return "spread" if move < widening / 4 else "level"
    plain = PLAIN * max(before.spread, after.spread)
    if move > plain and not (detected == "shape" and any(periods)):
        return "level"
    if widening > plain and bool(periods[0]) == bool(periods[1]):
        return "spread"
    return detected


def _levels_across(levels: Floats, row: int, periods: Periods) -> tuple[float, float]:
    """The level on each side of a step; or if the sides meet, and so only bend, their means."""
    earlier = levels[:row][::-1]
    later = levels[row:]
    before = _side_near_edge(earlier, periods[0])
    after = _side_near_edge(later, periods[1])
    misplaced = abs(before.slope + after.slope) * BEND_ERROR * min(len(earlier), len(later))
    if abs(before.edge - after.edge) < MIN_JUMP * math.hypot(before.error, after.error) + misplaced:
        return float(earlier.mean()), float(later.mean())
    return before.edge, after.edge


def _side_near_edge(values: Floats, period: float | None) -> Side:
    """The longest fit that is true of the samples next to the change. Further off, a side may hold other steps."""
    count = max(MIN_EDGE_SAMPLES, math.ceil(2 * (period or 0)))
    side = _side(values[:count])
    while count < len(values):
        count *= 2
        longer = _side(values[:count])
        if abs(longer.edge - side.edge) > MAX_EDGE_MISFIT * side.spread:
            break
        side = longer
    return side


def _side(values: Floats) -> Side:
    """`values` begin at the change. Only the terms that stand out from the noise are kept."""
    count = len(values)
    degree = min(MAX_DEGREE, max(0, count // SAMPLES_PER_TERM - 1))
    basis = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, count), degree))[0]
    mean = values.mean()
    centred = values - mean
    terms = basis.T @ centred
    noise = math.sqrt(np.sum((centred - basis @ terms) ** 2) / max(1, count - degree - 1))
    kept = 1 + np.flatnonzero(np.abs(terms) > MIN_ERRORS * noise).max(initial=0)
    fit = basis[:, :kept] @ terms[:kept]
    return Side(mean + fit, noise * float(np.linalg.norm(basis[0, :kept])), float(np.std(centred - fit)))
