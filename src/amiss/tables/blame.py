"""Say which column makes an independent row strange, by the view in which it is strangest."""

import math
from typing import NamedTuple

import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss._utils.nearest import tiles_of
from amiss.base import Deferred, Explanation
from amiss.items.rows import Column, Rows
from amiss.metrics.blame import SAME_MODE, as_shares, parts_of
from amiss.tables import search
from amiss.tables.cells import Calendar, Cells
from amiss.tables.reference import CONTEXT, DISTANCE, RANGE, RARITY, RELATION, VIEWS, Evidence, Reference

CONSULTED = 8  # stored rows from which an expected value is taken


class Found(NamedTuple):
    """The rows to explain, and what the reference measured of them."""

    reference: Reference
    cells: Cells
    evidence: Evidence


def explain(found: Found, views: Ints, rows: Rows, calendar: Calendar, texts: list[Explanation]) -> Explanation:
    """`views` holds each row's strangest one. The parts are the numbers, the categories, and then the texts."""
    numeric, categories = rows.numeric_columns, rows.category_columns + calendar.columns
    columns = [*numeric, *categories, *rows.text_columns]
    shares = _shares(found, views, len(columns))
    blamed, first_text = shares.argmax(axis=1), len(numeric) + len(categories)
    consulted = _consulted(found, blamed)
    values, usual = np.full((2, *shares.shape), None, object)
    values[:, : len(numeric)] = found.cells.numbers
    usual[:, : len(numeric)] = _expected_numbers(found, views, blamed, consulted)
    for j, column in enumerate(categories):
        levels, theirs = np.array(column.levels, object), found.reference.codes[consulted, j]
        votes = (theirs[:, :, None] == theirs[:, None, :]).sum(axis=2)
        values[:, len(numeric) + j] = levels[found.cells.codes[:, j]]
        usual[:, len(numeric) + j] = levels[theirs[np.arange(len(theirs)), votes.argmax(axis=1)]]
    if rows.texts is not None:
        values[:, first_text:] = rows.texts

    are_new = found.reference.rarities.are_new(found.cells.codes)

    def reason(row: int, view: int, j: int) -> str:
        said, category = _name_and_value(columns[j], values[row, j], usual[row, j]), j - len(numeric)
        if j >= first_text:
            return f"{columns[j].name} is {texts[j - first_text].reasons[row]}"
        if category < 0:
            return f"{said}, expected {_expectation(found, j, columns[j], values[row, j], usual[row, j])}"
        if view == CONTEXT:
            other = _context(found, row, category)
            return f"{said}, unusual with {_name_and_value(columns[other], values[row, other], math.nan)}"
        return f"{said}, {'never seen before' if are_new[row, category] else 'a rare value'}"

    reasons = Deferred(lambda: list(map(reason, range(len(views)), views.tolist(), blamed.tolist())))
    names = np.array([column.name for column in columns], dtype=object)
    dtype = float if len(numeric) == len(columns) else object
    return Explanation(list(names[blamed]), reasons, parts_of(names, values.astype(dtype), usual.astype(dtype), shares))


def _shares(found: Found, views: Ints, count: int) -> Floats:
    """(rows, columns). The distance is shared as its square is, and any other view among the columns that stand out."""
    (reference, _, evidence), blame = found, np.zeros((len(views), count))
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
    """Two columns that predict each other misfit alike. Of those, the one further from the nearest rows is blamed."""
    reference, _, evidence = found
    if not evidence.misfit.shape[1]:
        return evidence.misfit
    apart = np.abs(evidence.points - reference.points[evidence.nearest].mean(axis=1))
    return np.asarray((evidence.misfit - 1).clip(min=0) ** 2 * (apart + evidence.reach))


def _consulted(found: Found, blamed: Ints) -> Ints:
    """(rows, CONSULTED): the stored rows nearest in all but the blamed number, which would pull them to the fault."""
    points, tiles, count = found.evidence.points.copy(), tiles_of(found.reference.points), len(found.reference.points)
    consulted = np.empty((len(points), CONSULTED), np.int64)
    for j in np.unique(places := blamed.clip(max=points.shape[1])).tolist():
        rows, own = places == j, tiles[:, j : j + 1].copy()
        tiles[:, j : j + 1], points[rows, j : j + 1] = np.where(np.isinf(own), own, 0), 0
        consulted[rows] = search.neighbors(points[rows], tiles, count, CONSULTED, search.NO_CODES, search.NO_CODES)[0]
        tiles[:, j : j + 1] = own
    return consulted


def _expected_numbers(found: Found, views: Ints, blamed: Ints, consulted: Ints) -> Floats:
    """The mean of the consulted rows; of only the mode nearest the row, since a mean of two may never have occurred."""
    reference, points = found.reference, found.evidence.points
    theirs, is_near = reference.points[consulted], np.ones(consulted.shape, bool)
    if len(rows := np.flatnonzero(blamed < points.shape[1])):
        values = theirs[rows, :, blamed[rows]].astype(float)
        closest = values[np.arange(len(rows)), np.abs(values - points[rows, blamed[rows], None]).argmin(axis=1)]
        is_near[rows] = np.abs(values - closest[:, None]) <= SAME_MODE
    expected = np.einsum("rc,rcj->rj", is_near / is_near.sum(axis=1, keepdims=True), theirs)
    if len(rows := np.flatnonzero(views == RELATION)):
        slopes, own = reference.relations.T[j := blamed[rows]], reference.relations[j, j]
        misfit = ((points[rows] - reference.mean) * slopes).sum(axis=1)
        expected[rows, j] = points[rows, j] - misfit / np.where(own == 0, np.inf, own)
    return reference.scales.in_units(expected)


def _context(found: Found, row: int, category: int) -> int:
    """The column beside which a level is rare: a category, or the number furthest from the level's own rows."""
    reference, cells, evidence = found
    width, count, pairs = evidence.points.shape[1], cells.codes.shape[1], reference.pairs
    if (pair := int(evidence.lifts[row].argmax()) - count) >= 0:
        return int(width + (pairs.second if pairs.first[pair] == category else pairs.first)[pair])
    apart = np.abs(reference.points[reference.codes[:, category] == cells.codes[row, category]] - evidence.points[row])
    return int(apart[np.square(apart, dtype=float).sum(axis=1).argmin()].argmax()) if apart.size else width + category


def _name_and_value(column: Column, value: object, beside: object) -> str:
    if isinstance(value, float):
        return f"{column.name} {column.format(value, beside if isinstance(beside, float) else math.nan)}"
    return f"{column.name} {value or 'missing'}"


def _expectation(found: Found, j: int, column: Column, value: float, usual: float) -> str:
    if math.isnan(usual):
        return "no value"
    return ("about " if found.reference.scales.unit[j] else "") + column.format(usual, value)
