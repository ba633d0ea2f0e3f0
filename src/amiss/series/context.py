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

KNOTS = 7  # at most, of a number's curve,
ROWS_PER_KNOT = 50  # if there are so many rows for each
MAX_LEVELS = 50  # of a category, that have effects of their own
LEAST_ROWS = 5  # at one level, to tell that its effect varies
STEEPER = 1.25  # times its last slope, that a curve may go on beyond what training showed
MAX_ROWS = 20_000  # that are fitted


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
        """(rows, 2). A gap or a new level may have any effect that training showed."""
        return _effects_at(_places(values, self.is_log), self.knots, self.effects, self.is_category)


@kernel
def _effects_at(places: Floats, knots: Floats, effects: Floats, is_category: bool) -> Floats:
    """Beyond the last knot on either side, the range widens to take in a curve that goes on."""
    found = np.empty((len(places), 2))
    for row, place in enumerate(places):
        left = 0 if math.isnan(place) else last_not_above(knots, place)
        if math.isnan(place) or (is_category and place != knots[left]):
            found[row, 0] = effects.min()
            found[row, 1] = effects.max()
            continue
        if is_category or len(knots) == 1:
            found[row, 0] = effects[left, 0]
            found[row, 1] = effects[left, 1]
            continue
        left = min(left, len(knots) - 2)
        share = (place - knots[left]) / (knots[left + 1] - knots[left])
        within = min(max(share, 0.0), 1.0)
        low_rise = effects[left + 1, 0] - effects[left, 0]
        high_rise = effects[left + 1, 1] - effects[left, 1]
        further = STEEPER * (share - within) * (low_rise + high_rise) / 2
        found[row, 0] = effects[left, 0] + within * low_rise + min(further, 0.0)
        found[row, 1] = effects[left, 1] + within * high_rise + max(further, 0.0)
    return found


def effects_of(influences: tuple[Influence, ...], context: Context | None, count: int) -> Floats:
    """(rows, 2): the low and the high of all the influences together."""
    found = np.zeros((count, 2))
    for influence in influences:
        values = np.full(count, np.nan)
        if context is not None and influence.name in context.names:
            values = context.values[:, context.names.index(influence.name)]
        found += influence.at(values)
    return found


def fit(
    values: Floats, context: Context, is_log: bool, others: Floats | None = None, cells: Ints | None = None
) -> tuple[Influence, ...]:
    """The influences on a metric's `values`, which are logarithms if `is_log`. A typical row's effect is 0.

    What `others` and the `cells` explain, as a trend and the time of day do, is not put down to the context.
    """
    rows = np.flatnonzero(np.isfinite(values) & np.isfinite(context.values).all(axis=1))
    if len(rows) > MAX_ROWS:
        rows = np.random.default_rng(0).choice(rows, MAX_ROWS, replace=False)
    if len(rows) < 2 * LEAST_ROWS:
        return ()
    drafts = [_draft(context, j, rows, is_log) for j in range(len(context.names))]
    places = [_places(context.values[rows, j], each.is_log) for j, each in enumerate(drafts)]
    bases = [_basis(each, own) for each, own in zip(drafts, places, strict=True)]
    design = np.column_stack([*bases, *([] if others is None else [others[rows]])])
    coefficients, residuals, _ = regression.robust_fit(design, values[rows], None if cells is None else cells[rows])

    influences = []
    for draft, own, basis in zip(drafts, places, bases, strict=True):
        heights, coefficients = np.split(coefficients, [basis.shape[1]])
        heights = heights - np.median(basis @ heights)
        influences.append(draft.replace(effects=heights[:, None] + _leeway(draft.knots, own, residuals)))
    return tuple(influences)


def _draft(context: Context, j: int, rows: Ints, is_log: bool) -> Influence:
    """With its knots, and no effect yet. An amount acts on an amount by a power, which is straight in logarithms."""
    values = context.values[rows, j]
    is_category = context.is_category[j]
    is_log = is_log and not is_category and bool(values.min() > 0)
    places = _places(values, is_log)
    knots, counts = np.unique(places, return_counts=True)
    if is_category:
        knots = np.sort(knots[np.argsort(-counts, kind="stable")[:MAX_LEVELS]])
    elif len(knots) > KNOTS:
        shares = np.linspace(0, 1, int(np.clip(len(rows) // ROWS_PER_KNOT, 2, KNOTS)))
        knots = np.unique(np.quantile(places, shares))
    return Influence(context.names[j], is_category, is_log, knots, np.zeros((len(knots), 2)))


def _basis(draft: Influence, places: Floats) -> Floats:
    if draft.is_category:
        return np.asarray(places[:, None] == draft.knots, float)
    return regression.hats(places, draft.knots)


def _leeway(knots: Floats, places: Floats, residuals: Floats) -> Floats:
    """(knots, 2): how much further than noise the rows at each knot stray, as those of a deploy do."""
    noise = 2 * robust_deviation(residuals)
    leeway = np.zeros((len(knots), 2))
    for at, knot in enumerate(knots):
        own = residuals[places == knot]
        if LEAST_ROWS <= len(own) < len(residuals) / 2:
            low, high = np.quantile(own, [0.1, 0.9])
            leeway[at] = STEEPER * min(low + noise, 0.0), STEEPER * max(high - noise, 0.0)
    return leeway


def _places(values: Floats, is_log: bool) -> Floats:
    values = np.where(np.isfinite(values), values, np.nan)
    return np.log(values.clip(min=1e-9)) if is_log else values
