"""Say which column makes an independent row strange, by the view in which it is strangest.

Here a table's columns stand in one order: the numbers, the categories with the calendar's, and then the texts.
"""

import math
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats, Ints, Objects, Singles
from amiss.detector import Deferred, Explanation
from amiss.items.rows import Column, Rows
from amiss.metrics.blame import as_shares, parts_of
from amiss.tables import context
from amiss.tables.cells import Calendar
from amiss.tables.context import Adjustment
from amiss.tables.mending import Case, consulted_rows, mean_of_mode, verdict_on
from amiss.tables.reference import CONTEXT, DISTANCE, RANGE, RARITY, RELATION, VIEWS

MAX_NAMED = 3  # numbers in one reason, where any of them may be the wrong one
# A row that is only a little far from the rest has no wrong number, and nearly any change would cure it.
FAULTY = -math.log(0.001)  # the surprise from which a row's distance is taken for a fault
MIN_OTHER_SHARE = 0.25  # of the blame must lie with other columns, for a level that is as expected to be acquitted


class Cures(NamedTuple):
    """What mending found, for the rows whose numbers disagree."""

    cells: tuple[Ints, Ints]  # the rows and the columns that were tried, as an index
    expected: Floats  # in those cells
    rivals: dict[int, list[int]]  # by row: the columns besides the blamed one that would cure it too


def explain(
    case: Case,
    views: Ints,
    rows: Rows,
    calendar: Calendar,
    texts: list[Explanation],
    adjustments: tuple[Adjustment, ...],
) -> Explanation:
    """Blame each row by its strangest view, which `views` holds. `texts` has each column of text's own explanation."""
    categories = rows.category_columns + calendar.columns
    columns = [*rows.numeric_columns, *categories, *rows.text_columns]
    first_category = len(rows.numeric_columns)
    first_text = first_category + len(categories)

    shares = _shares(case, views, len(columns))
    blamed = shares.argmax(axis=1)
    cures = _settle_disputes(case, views, shares, blamed)
    consulted = consulted_rows(case, blamed)

    numbers = case.cells.numbers
    usual_numbers = case.reference.nearest_stored(mean_of_mode(case, blamed, consulted))
    usual_numbers[cures.cells] = cures.expected
    if adjustments:  # the expected values are those in each row's own context
        numbers, _ = rows.numbers_and_codes()
        effects = context.effects_on(numbers, adjustments, rows.circumstances.context)
        usual_numbers = context.applied(usual_numbers, adjustments, effects)

    values, usual = np.full((2, *shares.shape), None, object)
    values[:, :first_category] = numbers
    usual[:, :first_category] = usual_numbers
    for j, column in enumerate(categories):
        levels = np.array(column.levels, object)
        values[:, first_category + j] = levels[case.cells.codes[:, j]]
        usual[:, first_category + j] = levels[_commonest(case.reference.codes[consulted, j])]
    if rows.texts is not None:
        values[:, first_text:] = rows.texts
    _acquit_expected_levels(shares, blamed, values, usual, np.arange(first_category, first_text))
    are_new = case.reference.rarities.are_new(case.cells.codes)

    def reason(row: int, view: int, j: int) -> str:
        if j >= first_text:
            return f"{columns[j].name} is {texts[j - first_text].reasons[row]}"
        if j < first_category:
            named = [j, *cures.rivals.get(row, ())]
            return "; or ".join(_expectation(case, k, columns[k], values[row, k], usual[row, k]) for k in named)
        category = j - first_category
        level = _name_and_value(columns[j], values[row, j], usual[row, j])
        if view == CONTEXT:
            other = _unusual_beside(case, row, category)
            return f"{level}, unusual with {_name_and_value(columns[other], values[row, other], math.nan)}"
        return f"{level}, {'never seen before' if are_new[row, category] else 'a rare value'}"

    reasons = Deferred(lambda: list(map(reason, range(len(views)), views.tolist(), blamed.tolist())))
    names = np.array([column.name for column in columns], dtype=object)
    dtype = float if first_category == len(columns) else object
    return Explanation(list(names[blamed]), reasons, parts_of(names, values.astype(dtype), usual.astype(dtype), shares))


def _settle_disputes(case: Case, views: Ints, shares: Floats, blamed: Ints) -> Cures:
    """Where a row's numbers disagree, find the wrong one by mending. Reorders `shares`, and changes `blamed`."""
    numeric = case.cells.numbers.shape[1]
    surprises = case.surprises(case.cells)
    has_fault = (views == RELATION) | ((views == DISTANCE) & (surprises > FAULTY))
    disputed = np.flatnonzero(has_fault & (blamed < numeric))
    if not len(disputed):
        return Cures((disputed, disputed), np.empty(0), {})

    verdict = verdict_on(case.take(disputed), views[disputed], shares[disputed, :numeric], surprises[disputed])
    cells = disputed[:, None], verdict.columns
    blamed[disputed] = verdict.columns[:, 0]
    shares[cells] = -np.sort(-shares[cells])  # the largest share goes to the first in the verdict
    rivals = {
        row: suspects[is_cure][1:MAX_NAMED].tolist()
        for row, suspects, is_cure in zip(disputed.tolist(), verdict.columns, verdict.is_cure, strict=True)
    }
    return Cures(cells, verdict.expected, rivals)


def _commonest(codes: Ints) -> Ints:
    """The commonest code in each row, and the first of those that tie."""
    votes = (codes[:, :, None] == codes[:, None, :]).sum(axis=2)
    return np.asarray(codes[np.arange(len(codes)), votes.argmax(axis=1)])


def _acquit_expected_levels(shares: Floats, blamed: Ints, values: Objects, usual: Objects, categories: Ints) -> None:
    """Two levels that are rare together share the blame. If one is just as expected, the other takes it all."""
    differs = np.ones(shares.shape, bool)
    differs[:, categories] = values[:, categories] != usual[:, categories]
    remaining = shares * differs
    has_other = remaining.sum(axis=1) > MIN_OTHER_SHARE
    shares[has_other] = as_shares(remaining[has_other])
    is_acquitted = has_other & ~differs[np.arange(len(blamed)), blamed]
    blamed[is_acquitted] = shares[is_acquitted].argmax(axis=1)


def _shares(case: Case, views: Ints, columns: int) -> Floats:
    """(rows, columns). The distance is shared as its square is, and any other view among the columns that stand out."""
    reference = case.reference
    evidence = case.evidence
    residuals = evidence.points - reference.points[evidence.nearest].mean(axis=1)
    first_category = residuals.shape[1]
    first_text = first_category + reference.codes.shape[1]

    blame = np.zeros((len(views), columns))
    for view, first, terms in (
        (DISTANCE, 0, residuals.astype(float) * reference.whitener(reference.whitener(residuals))),
        (RANGE, 0, evidence.reach - 1),
        (RELATION, 0, _misfit_terms(case, residuals)),
        (RARITY, 0, np.exp(evidence.rarity) - 1),
        (CONTEXT, first_category, _largest_lifts(case) - 1),
    ):
        blame[views == view, first : first + terms.shape[1]] = terms[views == view]
    is_text = views >= VIEWS
    blame[is_text, first_text + views[is_text] - VIEWS] = 1
    return as_shares(blame)


def _misfit_terms(case: Case, residuals: Singles) -> Floats:
    """Two columns that predict each other misfit alike. Of those, the one further from the nearest rows leads."""
    evidence = case.evidence
    if not evidence.misfit.shape[1]:
        return evidence.misfit
    return np.asarray((evidence.misfit - 1).clip(min=0) ** 2 * (np.abs(residuals) + evidence.reach))


def _largest_lifts(case: Case) -> Floats:
    """(rows, categories): each category's largest lift, among the nearest rows or in any of its pairs."""
    pairs = case.reference.pairs
    categories = case.reference.codes.shape[1]
    largest = case.evidence.lifts[:, :categories].copy()
    for pair, both in enumerate(zip(pairs.first, pairs.second, strict=True)):
        largest[:, both] = np.maximum(largest[:, both], case.evidence.lifts[:, [categories + pair]])
    return largest


def _unusual_beside(case: Case, row: int, category: int) -> int:
    """The column beside which a level is rare: a category, or the number furthest from the level's own rows."""
    reference, cells, evidence, _ = case
    first_category = evidence.points.shape[1]
    pair = int(evidence.lifts[row].argmax()) - cells.codes.shape[1]
    if pair >= 0:
        first = reference.pairs.first[pair]
        partner = reference.pairs.second[pair] if first == category else first
        return int(first_category + partner)

    has_level = reference.codes[:, category] == cells.codes[row, category]
    apart = np.abs(reference.points[has_level] - evidence.points[row])
    if not apart.size:
        return int(first_category + category)
    nearest = np.square(apart, dtype=float).sum(axis=1).argmin()
    return int(apart[nearest].argmax())


def _name_and_value(column: Column, value: object, beside: object) -> str:
    """Such as "price 4.20". A number gets the digits that tell it from the one `beside` it."""
    if isinstance(value, float):
        return f"{column.name} {column.as_written(value, beside if isinstance(beside, float) else math.nan)}"
    return f"{column.name} {value or 'missing'}"


def _expectation(case: Case, j: int, column: Column, value: float, usual: float) -> str:
    about = "about " if case.reference.scales.unit[j] else ""  # a constant's value is exact
    expected = "no value" if math.isnan(usual) else about + column.format(usual, value)
    return f"{_name_and_value(column, value, usual)}, expected {expected}"
