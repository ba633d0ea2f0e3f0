"""Say which column makes a row strange, and what was expected there, in the user's units."""

import math
from typing import Any

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, Objects, Records
from amiss.core.formatting import figure
from amiss.detector import FAR_OFF, Deferred, Deviation, Explanation, Parts, reason_of
from amiss.items.rows import Rows
from amiss.metrics.encoding import Encoder
from amiss.metrics.encoding_kernels import (
    CATEGORY,
    CENTRE,
    CONSTANT,
    COUNTER,
    HIGH,
    JUMP,
    LONG_TAIL,
    LOW,
    UNIT,
    UNKNOWN,
)
from amiss.search.tiles import squared_distances, tiles_of
from amiss.series.evidence import OFF, UNJUDGED

SAME_TIME = 0.6  # on the clock's circle: a little over an hour
NEGLIGIBLE = 1e-4  # of a value: an expected value below this is what is left of an old error, and is told as 0
SAME_MODE = 2.0  # encoded units: values of one column that are closer belong to one mode
RARE = "a rare value"
NEW_FAULT_WEIGHT = 3.0


def same_time(points: Floats, centres: Floats, clock_size: int) -> Bools:
    """(points, centres): the centres from about the same time of day and week as each point.

    Among all centres, a weekend's load on a weekday would match a weekend, and leave no column to blame.
    """
    if not clock_size:
        return np.ones((len(points), len(centres)), dtype=bool)
    apart = np.sqrt(sum((points[:, [-k]] - centres[:, -k]) ** 2 for k in range(1, clock_size + 1)))
    return np.asarray(apart <= apart.min(axis=1, keepdims=True) + SAME_TIME)


def close_centres(points: Floats, centres: Floats, allowed: Bools, is_used: Bools) -> Bools:
    """(points, centres): the nearest eight that lie within twice the least distance. One alone is too noisy."""
    squares = squared_distances(points, tiles_of(centres), allowed, is_used)
    nearest = np.sort(squares, axis=1)[:, :8]
    return np.asarray(squares <= np.minimum(nearest[:, -1:], 4 * nearest[:, :1]))


def expected_points(encoder: Encoder, points: Floats, centres: Floats, allowed: Bools, terms: Floats) -> Floats:
    """The mean of the centres nearest in all but the blamed column, which would pull it towards the fault.

    If they disagree on that column, only the mode nearest the point counts: their mean may never have occurred.
    """
    blamed = _shares(encoder, terms).argmax(axis=1)
    is_used = np.ones(points.shape, bool)
    is_used[:, : len(encoder.owners)] = encoder.owners != blamed[:, None]
    close = close_centres(points, centres, allowed, is_used)
    at = encoder.starts[blamed]
    theirs, own = centres.T[at], np.take_along_axis(points, at[:, None], axis=1)
    best = np.where(close, np.abs(theirs - own), np.inf).argmin(axis=1, keepdims=True)
    close &= np.abs(theirs - np.take_along_axis(theirs, best, axis=1)) <= SAME_MODE
    return np.asarray(close @ centres / close.sum(axis=1, keepdims=True))


def explain(
    encoder: Encoder, rows: Rows, shown: Floats, points: Floats, expected: Floats, terms: Floats,
    evidence: Records | None = None,
) -> Explanation:  # fmt: skip
    """Blame by `terms`, each coordinate's part in the squared distance, and by the forecaster's `evidence`.

    `shown` holds the user's values. A metric that is far from its forecast is compared with that, and any other
    with the clusters nearest in all else.
    """
    shares, numbers = _shares(encoder, terms), _in_units(encoder, expected)
    blamed, is_far = shares.argmax(axis=1), np.zeros(shown.shape, dtype=bool)
    order, sizes = np.zeros(shown.shape), np.abs(points - expected)[:, encoder.starts[:-1]]
    has_forecast = np.zeros(shown.shape, dtype=bool) if evidence is None else evidence["status"] != UNJUDGED
    is_measured = has_forecast & np.isfinite(shown)
    if evidence is not None:
        distances = np.where(is_measured, np.abs(shown - evidence["expected"]) / evidence["room"], 0.0)
        is_far, order = _far_from_forecast(evidence, distances, shares)
        # Beside other metrics, a value within its own range is odd only for what those lead one to expect.
        by_own_past = is_far | (distances > 1) | (has_forecast & (np.isnan(shown) | (len(rows.columns) == 1)))
        by_own_past |= has_forecast & encoder.takes_sizes
        numbers = np.where(by_own_past, evidence["expected"], numbers + evidence["explained"])
        sizes = np.where(is_measured, distances, sizes)
        # What no forecast covers comes first: a new level, a gap, a constant that moves.
        by_forecast = is_far.any(axis=1) & is_measured[np.arange(len(shown)), blamed]
        blamed = np.where(by_forecast, order.argmax(axis=1), blamed)
        shares[by_forecast] = (order / (order.sum(axis=1, keepdims=True) + 1e-300))[by_forecast]
    if encoder.ordered:  # what no forecast covers may be far off too, behind a metric that is further still
        furthest = np.maximum.reduceat(np.abs(points - expected)[:, : encoder.width], encoder.starts[:-1], axis=1)
        is_named = is_far | (~is_measured & (furthest > JUMP))
        sizes = np.where(is_measured, sizes, furthest)
    else:
        is_named = is_far
    values, usual = _as_users_see_them(encoder, rows, shown, numbers, expected)
    is_lasting = _is_by_level(encoder, blamed, points, expected) & ~is_far[np.arange(len(shown)), blamed]

    def deviation(row: int, j: int) -> Deviation:
        phrase = _phrase(encoder, rows, row, j, values[row, j], usual[row, j], j == blamed[row] and is_lasting[row])
        normal = np.nan if encoder.roles[j] == CATEGORY else float(usual[row, j])
        return Deviation(rows.columns[j].name, float(sizes[row, j]), float(shown[row, j] - normal), phrase, normal)

    def far_off(row: int) -> list[Deviation]:
        others = [j for j in (is_named[row] & (sizes[row] > FAR_OFF)).nonzero()[0].tolist() if j != blamed[row]]
        return [deviation(row, j) for j in (int(blamed[row]), *sorted(others, key=lambda j: -order[row, j]))]

    deviations = Deferred(lambda: list(map(far_off, range(len(shown)))))
    names = np.array([column.name for column in rows.columns], dtype=object)
    reasons = Deferred(lambda: [reason_of([each.phrase for each in own]) for own in deviations])
    return Explanation(list(names[blamed]), reasons, parts_of(names, values, usual, shares), deviations)


def parts_of(names: Objects, values: Any, expected: Any, shares: Floats) -> Parts:
    """Three tables of (rows, columns), in long form."""
    item = np.repeat(np.arange(len(shares)), len(names))
    return Parts(item, np.tile(names, len(shares)), values.ravel(), expected.ravel(), shares.ravel())


def as_shares(blame: Floats) -> Floats:
    """Scale each row to add up to 1. Negative blame counts as none, and a row with none is shared evenly."""
    blame = blame.clip(min=0) + 1e-100
    return np.asarray(blame / blame.sum(axis=1, keepdims=True))


def _far_from_forecast(evidence: Records, distances: Floats, shares: Floats) -> tuple[Bools, Floats]:
    """(rows, columns): whether each metric is far from its forecast; and its weight in the blame.

    A new fault outweighs a known one: it has a score, or a share of the distance from the recent clusters.
    """
    scores = evidence["score"].clip(min=0)
    is_far = (evidence["status"] >= OFF) | (((scores > 0) | (shares > 0.5)) & (distances > FAR_OFF))
    return is_far, is_far * (np.log1p(distances) + NEW_FAULT_WEIGHT * (scores + shares)) ** 2


def _as_users_see_them(
    encoder: Encoder, rows: Rows, shown: Floats, numbers: Floats, expected: Floats
) -> tuple[Any, Any]:
    """(rows, columns): the values and the expected ones, as numbers or as a category's levels."""
    values: Any = shown
    usual: Any = numbers.copy()
    for j in np.flatnonzero(encoder.roles == CONSTANT):
        low, high = encoder.scales[[LOW, HIGH], j]
        usual[:, j] = np.where(np.isnan(shown[:, j]), low, shown[:, j].clip(low, high)) if low <= high else np.nan
    if (encoder.roles == CATEGORY).any():
        values, usual = values.astype(object), usual.astype(object)
    for j in np.flatnonzero(encoder.roles == CATEGORY):
        levels, placed = np.array(rows.columns[j].levels, dtype=object), np.flatnonzero(encoder.places[j] >= 0)
        values[:, j] = levels[shown[:, j].astype(np.int64)]
        choices = np.array([*levels[placed], *[RARE] * int(encoder.scales[LONG_TAIL, j])], dtype=object)
        usual[:, j] = choices[expected[:, encoder.starts[j] + np.arange(len(choices))].argmax(axis=1)]
    return values, usual


def _shares(encoder: Encoder, terms: Floats) -> Floats:
    """(rows, columns): each column's share of the blame, summed over its values and their running means."""
    own = terms[:, : len(encoder.owners)].reshape(len(terms), 1 + encoder.has_levels, encoder.width).sum(axis=1)
    return as_shares(np.add.reduceat(own, encoder.starts[:-1], axis=1))


def _in_units(encoder: Encoder, points: Floats) -> Floats:
    """(rows, columns): the numeric values of points, in the user's units."""
    coded = points[:, encoder.starts[:-1]]
    values = encoder.scales[CENTRE] + encoder.scales[UNIT] * coded
    return np.where(np.abs(values) < 1e-9 * encoder.scales[UNIT], 0.0, values)


def _is_by_level(encoder: Encoder, blamed: Ints, points: Floats, expected: Floats) -> Bools:
    """Whether the blamed column's running mean is further off than its value."""
    if not encoder.has_levels or encoder.takes_sizes:
        return np.zeros(len(points), dtype=bool)
    rows, at, residuals = np.arange(len(points)), encoder.starts[blamed], np.abs(points - expected)
    return np.asarray(residuals[rows, encoder.width + at] > 1.2 * residuals[rows, at])


def _phrase(encoder: Encoder, rows: Rows, row: int, j: int, value: Any, usual: Any, is_lasting: bool) -> str:
    """The reason for one column of one row. It shows no value but the one that was measured."""
    column, role = rows.columns[j], encoder.roles[j]
    name = column.name
    if role == CATEGORY:
        code = int(rows.values[row, j])
        is_new = code >= encoder.places.shape[1] or encoder.places[j, code] == UNKNOWN
        novelty = RARE if encoder.scales[LONG_TAIL, j] else "never seen before"
        return _category_reason(name, value, usual, novelty if is_new else "")
    if role == COUNTER and np.isfinite(rows.values[row, j]) and not value >= 0:
        event = "fell or restarted" if value < 0 else "has no earlier value"
        return f"{name} {event}, expected a rise of about {figure(usual)}"
    if role != CONSTANT and abs(usual) < NEGLIGIBLE * min(abs(value), 1.0):
        usual = 0.0
    measured, expected = column.format(value, usual), column.format(usual, value)
    if role == CONSTANT:
        return f"{name} {measured}, expected {'no value' if math.isnan(usual) else expected}"
    verb = " rose by" if role == COUNTER and math.isfinite(value) else ""
    lasting = ", and off for some rows" if is_lasting and math.isfinite(value) else ""
    return f"{name}{verb} {measured}, expected about {expected}{lasting}"


def _category_reason(name: str, level: str, usual: str, novelty: str) -> str:
    if novelty:
        return f"{name} {level or 'missing'}, {novelty}"
    if level == usual:
        return f"{name} {level or 'missing'}, in an unusual mix lately"
    return f"{name} {level or 'missing'}, expected {usual or 'no value'}"
