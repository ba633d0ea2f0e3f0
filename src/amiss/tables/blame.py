"""Say which column makes an independent row strange, by the view in which it is strangest."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, Objects
from amiss.detector import Deferred, Explanation
from amiss.items.rows import Column, Rows
from amiss.metrics.blame import SAME_MODE, as_shares, parts_of
from amiss.search.exact import nearest_rows
from amiss.search.tiles import tiles_of
from amiss.tables import context
from amiss.tables.cells import Calendar, Cells
from amiss.tables.context import Adjustment
from amiss.tables.reference import CONTEXT, DISTANCE, RANGE, RARITY, RELATION, VIEWS, Evidence, Reference

CONSULTED = 8  # stored rows from which an expected value is taken
TIE_BREAK = 1e-4  # the weight of the blamed number, in choosing those rows
SUSPECTS, MAX_NAMED = 4, 3  # a row's numbers that are tried as the wrong one, and those that a reason may name
ORDINARY = -math.log(0.01)  # the most surprise that a mended row may keep
FAULTY = -math.log(0.001)  # the surprise from which a row's distance is taken for a fault


class Found(NamedTuple):
    """The rows to explain, and what the reference measured of them."""

    reference: Reference
    cells: Cells
    evidence: Evidence
    p_values: Callable[[Cells], Floats]  # of any rows, by all views but the texts

    def take(self, rows: Ints) -> "Found":
        evidence = Evidence._make(each[rows] for each in self.evidence)
        return self._replace(cells=self.cells.take(rows), evidence=evidence)


class Verdict(NamedTuple):
    """(rows, SUSPECTS or fewer) each: some rows' numeric columns, with the one to blame first."""

    columns: Ints
    expected: Floats
    is_cure: Bools  # whether the row's fault goes once this number alone is as expected


def explain(
    found: Found,
    views: Ints,
    rows: Rows,
    calendar: Calendar,
    texts: list[Explanation],
    adjustments: tuple[Adjustment, ...],
) -> Explanation:
    """`views` holds each row's strangest one. The parts are the numbers, the categories, and then the texts."""
    numeric, categories = rows.numeric_columns, rows.category_columns + calendar.columns
    columns = [*numeric, *categories, *rows.text_columns]
    shares = _shares(found, views, len(columns))
    blamed, first_text = shares.argmax(axis=1), len(numeric) + len(categories)
    # These views see that numbers disagree, but not which of them is wrong.
    # A row that is only a little far from the rest has no wrong number, and nearly any change would cure it.
    surprises = _surprises(found, found.cells)
    has_fault = (views == RELATION) | ((views == DISTANCE) & (surprises > FAULTY))
    disputed = np.flatnonzero(has_fault & (blamed < len(numeric)))
    rivals: dict[int, list[int]] = {}
    if len(disputed):
        verdict = _verdict(found.take(disputed), views[disputed], shares[disputed, : len(numeric)], surprises[disputed])
        places, blamed[disputed] = (disputed[:, None], verdict.columns), verdict.columns[:, 0]
        shares[places] = -np.sort(-shares[places])
        for row, suspects, is_cure in zip(disputed.tolist(), verdict.columns, verdict.is_cure, strict=True):
            rivals[row] = suspects[is_cure][1:MAX_NAMED].tolist()
    consulted = _consulted(found, blamed)
    values, usual = np.full((2, *shares.shape), None, object)
    values[:, : len(numeric)] = found.cells.numbers
    usual[:, : len(numeric)] = found.reference.nearest_known(_mean_of_mode(found, blamed, consulted))
    if len(disputed):
        usual[places] = verdict.expected
    if adjustments:  # the expected values are those in each row's own context
        values[:, : len(numeric)] = measured = rows.numbers_and_codes()[0]
        effects = context.effects_on(measured, adjustments, rows.circumstances.context)
        usual[:, : len(numeric)] = context.applied(usual[:, : len(numeric)].astype(float), adjustments, effects)
    for j, column in enumerate(categories):
        levels, theirs = np.array(column.levels, object), found.reference.codes[consulted, j]
        votes = (theirs[:, :, None] == theirs[:, None, :]).sum(axis=2)
        values[:, len(numeric) + j] = levels[found.cells.codes[:, j]]
        usual[:, len(numeric) + j] = levels[theirs[np.arange(len(theirs)), votes.argmax(axis=1)]]
    if rows.texts is not None:
        values[:, first_text:] = rows.texts

    _acquit_expected_levels(shares, blamed, values, usual, np.arange(len(numeric), first_text))
    are_new = found.reference.rarities.are_new(found.cells.codes)

    def reason(row: int, view: int, j: int) -> str:
        said, category = _name_and_value(columns[j], values[row, j], usual[row, j]), j - len(numeric)
        if j >= first_text:
            return f"{columns[j].name} is {texts[j - first_text].reasons[row]}"
        if category < 0:
            named = [j, *rivals.get(row, ())]
            return "; or ".join(_expectation(found, k, columns[k], values[row, k], usual[row, k]) for k in named)
        if view == CONTEXT:
            other = _context(found, row, category)
            return f"{said}, unusual with {_name_and_value(columns[other], values[row, other], math.nan)}"
        return f"{said}, {'never seen before' if are_new[row, category] else 'a rare value'}"

    reasons = Deferred(lambda: list(map(reason, range(len(views)), views.tolist(), blamed.tolist())))
    names = np.array([column.name for column in columns], dtype=object)
    dtype = float if len(numeric) == len(columns) else object
    return Explanation(list(names[blamed]), reasons, parts_of(names, values.astype(dtype), usual.astype(dtype), shares))


def _acquit_expected_levels(shares: Floats, blamed: Ints, values: Objects, usual: Objects, categories: Ints) -> None:
    """Two levels that are rare together share the blame. If one is just as expected, the other takes it all."""
    differs = np.ones(shares.shape, bool)
    differs[:, categories] = values[:, categories] != usual[:, categories]
    remaining = shares * differs
    has_other = remaining.sum(axis=1) > 0.25
    shares[has_other] = as_shares(remaining[has_other])
    is_acquitted = has_other & ~differs[np.arange(len(blamed)), blamed]
    blamed[is_acquitted] = shares[is_acquitted].argmax(axis=1)


def _shares(found: Found, views: Ints, count: int) -> Floats:
    """(rows, columns). The distance is shared as its square is, and any other view among the columns that stand out."""
    reference, evidence, blame = found.reference, found.evidence, np.zeros((len(views), count))
    white = reference.whitener(residuals := evidence.points - reference.points[evidence.nearest].mean(axis=1))
    width, lifts = residuals.shape[1], evidence.lifts[:, : reference.codes.shape[1]].copy()
    for pair, both in enumerate(zip(reference.pairs.first, reference.pairs.second, strict=True)):
        lifts[:, both] = np.maximum(lifts[:, both], evidence.lifts[:, [lifts.shape[1] + pair]])
    for view, first, own in (
        (DISTANCE, 0, residuals.astype(float) * reference.whitener(white)),
        (RANGE, 0, evidence.reach - 1),
        (RELATION, 0, _misfit_shares(found)),
        (RARITY, 0, np.exp(evidence.rarity) - 1),
        (CONTEXT, width, lifts - 1),
    ):
        blame[views == view, first : first + own.shape[1]] = own[views == view]
    is_text = views >= VIEWS
    blame[is_text, width + lifts.shape[1] + views[is_text] - VIEWS] = 1
    return as_shares(blame)


def _misfit_shares(found: Found) -> Floats:
    """Two columns that predict each other misfit alike. Of those, the one further from the nearest rows leads."""
    reference, evidence = found.reference, found.evidence
    if not evidence.misfit.shape[1]:
        return evidence.misfit
    apart = np.abs(evidence.points - reference.points[evidence.nearest].mean(axis=1))
    return np.asarray((evidence.misfit - 1).clip(min=0) ** 2 * (apart + evidence.reach))


def _verdict(found: Found, views: Ints, shares: Floats, surprises: Floats) -> Verdict:
    """Mend each of a row's likeliest numbers in turn, and blame the one that leaves the row least strange.

    The view's own choice stays first, unless it is no cure and another is, or another leaves half the surprise.
    """
    relations, rows = found.reference.relations, np.arange(len(views))
    # A number with no share of its own is still a suspect if it helps to predict the leading one.
    weights = np.abs(relations.T[shares.argmax(axis=1)]) if relations.shape[1] else np.zeros(shares.shape)
    suspects = np.lexsort((-weights, -shares))[:, :SUSPECTS]
    repeated = rows.repeat(suspects.shape[1])
    mended = _mended(found.take(repeated), views[repeated], suspects.ravel())
    expected, left = (each.reshape(suspects.shape) for each in mended)
    is_cure = left < np.minimum(ORDINARY, surprises / 2)[:, None]
    ranks = left.copy()
    ranks[is_cure[:, 0] | (~is_cure.any(axis=1) & (2 * left.min(axis=1) >= left[:, 0])), 0] = -np.inf
    order = rows[:, None], np.argsort(ranks, axis=1, kind="stable")
    return Verdict(suspects[order], expected[order], is_cure[order])


def _mended(found: Found, views: Ints, columns: Ints) -> tuple[Floats, Floats]:
    """The value expected in one column of each row, and the row's surprise with that value in place.

    It is the best of three: the consulted rows' mean, the nearest one's own, and a broken relation's prediction.
    """
    reference, points, consulted = found.reference, found.evidence.points, _consulted(found, columns)
    rows, mean = np.arange(len(columns)), _mean_of_mode(found, columns, consulted)
    proposals = [(rows, mean), (rows, reference.points[consulted[:, 0]].astype(float))]
    some = np.flatnonzero(views == RELATION)
    if len(some) and len(some := some[reference.relations[columns[some], columns[some]] != 0]):
        misfit = ((points[some] - reference.mean) * reference.relations.T[j := columns[some]]).sum(axis=1)
        proposals.append((some, points[some] - (misfit / reference.relations[j, j])[:, None]))
    expected, left = reference.nearest_known(mean)[rows, columns], np.full(len(rows), np.inf)
    for some, proposed in proposals:
        cells, own = found.cells.take(some), (np.arange(len(some)), columns[some])
        cells.numbers[own] = reference.nearest_known(proposed)[own]
        is_changed = ~np.isclose(reference.scales.read(cells.numbers)[0][own], points[some][own], atol=1e-5)
        is_better = is_changed & ((surprises := _surprises(found, cells)) < left[some])
        expected[some[is_better]], left[some[is_better]] = cells.numbers[own][is_better], surprises[is_better]
    return expected, left


def _surprises(found: Found, cells: Cells) -> Floats:
    return np.asarray(-np.log(found.p_values(cells).clip(min=1e-300)))


def _consulted(found: Found, blamed: Ints) -> Ints:
    """(rows, CONSULTED): the stored rows nearest in all but the blamed number, which would pull them to the fault.

    Of rows that are equally near, as all are if there is no other number, those with its most typical values come
    first. The search would otherwise choose by the processor's width.
    """
    points, tiles, count = found.evidence.points.copy(), tiles_of(found.reference.points), len(found.reference.points)
    consulted = np.empty((len(points), CONSULTED), np.int64)
    for j in np.unique(places := blamed.clip(max=points.shape[1])).tolist():
        rows, own = places == j, tiles[:, j : j + 1].copy()
        typical = found.reference.medians[j : j + 1, None]
        tiles[:, j : j + 1] = TIE_BREAK * (own - typical)
        points[rows, j : j + 1] = 0
        consulted[rows] = nearest_rows(points[rows], tiles, count, CONSULTED)
        tiles[:, j : j + 1] = own
    return consulted


def _mean_of_mode(found: Found, blamed: Ints, consulted: Ints) -> Floats:
    """The mean of the consulted rows; of only the mode nearest the row, since a mean of two may never have occurred."""
    reference, points = found.reference, found.evidence.points
    theirs, is_near = reference.points[consulted], np.ones(consulted.shape, bool)
    if len(rows := np.flatnonzero(blamed < points.shape[1])):
        values = theirs[rows, :, blamed[rows]].astype(float)
        closest = values[np.arange(len(rows)), np.abs(values - points[rows, blamed[rows], None]).argmin(axis=1)]
        is_near[rows] = np.abs(values - closest[:, None]) <= SAME_MODE
    return np.asarray(np.einsum("rc,rcj->rj", is_near / is_near.sum(axis=1, keepdims=True), theirs))


def _context(found: Found, row: int, category: int) -> int:
    """The column beside which a level is rare: a category, or the number furthest from the level's own rows."""
    reference, cells, evidence, _ = found
    width, count, pairs = evidence.points.shape[1], cells.codes.shape[1], reference.pairs
    if (pair := int(evidence.lifts[row].argmax()) - count) >= 0:
        return int(width + (pairs.second if pairs.first[pair] == category else pairs.first)[pair])
    apart = np.abs(reference.points[reference.codes[:, category] == cells.codes[row, category]] - evidence.points[row])
    return int(apart[np.square(apart, dtype=float).sum(axis=1).argmin()].argmax()) if apart.size else width + category


def _name_and_value(column: Column, value: object, beside: object) -> str:
    if isinstance(value, float):
        return f"{column.name} {column.as_written(value, beside if isinstance(beside, float) else math.nan)}"
    return f"{column.name} {value or 'missing'}"


def _expectation(found: Found, j: int, column: Column, value: float, usual: float) -> str:
    about = "about " if found.reference.scales.unit[j] else ""
    expected = "no value" if math.isnan(usual) else about + column.format(usual, value)
    return f"{_name_and_value(column, value, usual)}, expected {expected}"
