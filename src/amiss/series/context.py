"""How a metric goes with its context, such as a promotion, a temperature or the request rate."""

import math
from typing import Annotated

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.compiled import kernel
from amiss.core.statistics import last_not_above, robust_deviation
from amiss.core.storage.records import Record, Shape
from amiss.series import regression
from amiss.series.circumstances import Context

KNOTS = 7  # The curve of a numeric column has at most so many knots.
ROWS_PER_KNOT = 50  # It has fewer if there are not so many rows for each.
MAX_LEVELS = 50  # The commonest so many levels of a category have effects of their own.
LEAST_ROWS = 5  # It takes so many rows at one value to tell that its effect varies.
USUAL_SHARES = 0.1, 0.9  # The quantiles of those rows that bound the effect.
STEEPER = 1.25  # Beyond what training showed, an effect may be this many times what its last slope or its range gives.
MAX_ROWS = 20_000  # A sample of so many rows is fitted, which bounds the time.


class Influence(Record):
    """One column's effect on one metric: a range at each of some values, and straight lines between those."""

    name: str
    is_category: bool
    is_log: bool  # the knots are logarithms
    knots: Annotated[Floats, Shape("knots")]
    effects: Annotated[Floats, Shape("knots", 2)]  # the low and the high

    def is_consistent(self) -> bool:
        return len(self.knots) > 0

    def at(self, values: Floats) -> Floats:
        """Return (rows, 2): the lowest and the highest effect of each value of the column.

        A gap or a new level may have any effect that training showed.
        """
        return _effects_at(_places(values, self.is_log), self.knots, self.effects, self.is_category)


@kernel
def _effects_at(places: Floats, knots: Floats, effects: Floats, is_category: bool) -> Floats:
    """Interpolate the effects between the knots. Beyond the ends, the curve may stay flat or go on as it ended."""
    ranges = np.empty((len(places), 2))
    for row, place in enumerate(places):
        left = 0 if math.isnan(place) else last_not_above(knots, place)
        if math.isnan(place) or (is_category and place != knots[left]):
            ranges[row, 0] = effects.min()
            ranges[row, 1] = effects.max()
            continue
        if is_category or len(knots) == 1:
            ranges[row, 0] = effects[left, 0]
            ranges[row, 1] = effects[left, 1]
            continue
        left = min(left, len(knots) - 2)
        share = (place - knots[left]) / (knots[left + 1] - knots[left])
        within = min(max(share, 0.0), 1.0)
        low_rise = effects[left + 1, 0] - effects[left, 0]
        high_rise = effects[left + 1, 1] - effects[left, 1]
        further = STEEPER * (share - within) * (low_rise + high_rise) / 2
        ranges[row, 0] = effects[left, 0] + within * low_rise + min(further, 0.0)
        ranges[row, 1] = effects[left, 1] + within * high_rise + max(further, 0.0)
    return ranges


def effects_of(influences: tuple[Influence, ...], context: Context | None, count: int) -> Floats:
    """Return (count, 2): the lowest and the highest effect of all the influences together, on each of `count` rows."""
    total = np.zeros((count, 2))
    for influence in influences:
        values = np.full(count, np.nan)
        if context is not None and influence.name in context.names:
            values = context.values[:, context.names.index(influence.name)]
        total += influence.at(values)
    return total


def fit(
    values: Floats, context: Context, is_log: bool, others: Floats | None = None, cells: Ints | None = None
) -> tuple[Influence, ...]:
    """Fit the influence of each column of the context on a metric's `values`, which are logarithms if `is_log`.

    This is an additive model, in which a typical row's effect is 0. `others` is (rows, covariates), such as a trend.
    `cells` gives each row's cell, such as its time of day. What those explain is not put down to the context.
    """
    rows = np.flatnonzero(np.isfinite(values) & np.isfinite(context.values).all(axis=1))
    if len(rows) > MAX_ROWS:
        rows = np.random.default_rng(0).choice(rows, MAX_ROWS, replace=False)
    if len(rows) < 2 * LEAST_ROWS:
        return ()
    drafts = [_draft(context, j, rows, is_log) for j in range(len(context.names))]
    places = [_places(context.values[rows, j], draft.is_log) for j, draft in enumerate(drafts)]
    bases = [_basis(draft, column) for draft, column in zip(drafts, places, strict=True)]
    covariates = [] if others is None else [others[rows]]
    if cells is not None:
        cells = cells[rows]
    coefficients, residuals, _ = regression.robust_fit(np.column_stack(bases + covariates), values[rows], cells)

    influences = []
    for draft, column, basis in zip(drafts, places, bases, strict=True):
        heights, coefficients = np.split(coefficients, [basis.shape[1]])
        heights = heights - np.median(basis @ heights)
        influences.append(draft.replace(effects=heights[:, None] + _leeway(draft.knots, column, residuals)))
    return tuple(influences)


def _draft(context: Context, j: int, rows: Ints, is_log: bool) -> Influence:
    """Return the influence of column `j` with its knots, and no effect yet.

    One positive quantity usually acts on another by a power, which is a straight line if both are in logarithms.
    """
    values = context.values[rows, j]
    is_category = context.is_category[j]
    is_log = is_log and not is_category and bool(values.min() > 0)
    places = _places(values, is_log)
    knots, counts = np.unique(places, return_counts=True)
    if is_category:
        commonest = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
        knots = np.sort(knots[commonest])
    elif len(knots) > KNOTS:
        count = int(np.clip(len(rows) // ROWS_PER_KNOT, 2, KNOTS))
        knots = np.unique(np.quantile(places, np.linspace(0, 1, count)))
    return Influence(context.names[j], is_category, is_log, knots, np.zeros((len(knots), 2)))


def _basis(draft: Influence, places: Floats) -> Floats:
    """Return (rows, knots): an indicator for each level of a category, or a hat function for each knot of a number."""
    if draft.is_category:
        return np.asarray(places[:, None] == draft.knots, float)
    return regression.hats(places, draft.knots)


def _leeway(knots: Floats, places: Floats, residuals: Floats) -> Floats:
    """Return (knots, 2): how much further than noise the rows at each knot stray, as those of a deploy do."""
    noise = 2 * robust_deviation(residuals)
    leeway = np.zeros((len(knots), 2))
    for at, knot in enumerate(knots):
        at_knot = residuals[places == knot]
        if LEAST_ROWS <= len(at_knot) < len(residuals) / 2:
            low, high = np.quantile(at_knot, USUAL_SHARES)
            leeway[at] = STEEPER * min(low + noise, 0.0), STEEPER * max(high - noise, 0.0)
    return leeway


def _places(values: Floats, is_log: bool) -> Floats:
    """Put a column's values on the scale of its knots. An infinite value becomes a gap."""
    values = np.where(np.isfinite(values), values, np.nan)
    return np.log(values.clip(min=1e-9)) if is_log else values
