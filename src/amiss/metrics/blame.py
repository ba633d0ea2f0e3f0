"""Say which column makes a row strange, and what was expected there, in the user's units."""

import math
from typing import Any

import numpy as np

from amiss._utils.arrays import Bools, Floats, Ints
from amiss._utils.compiled import vector_kernel
from amiss._utils.formatting import figure
from amiss.base import Explanation, Parts
from amiss.items.rows import Rows
from amiss.metrics.encoding import Encoder
from amiss.metrics.encoding_kernels import CATEGORY, CENTRE, CONSTANT, COUNTER, HIGH, LONG_TAIL, LOW, UNIT, UNKNOWN

SAME_TIME = 0.6  # on the clock's circle: a little over an hour
SAME_MODE = 2.0  # units
RARE = "a rare value"


def same_time(points: Floats, centres: Floats, clock_size: int) -> Bools:
    """(points, centres): the centres from about the same time of day and week as each point.

    Among all centres, a weekend's load on a weekday would match a weekend, and leave no column to blame.
    """
    if not clock_size:
        return np.ones((len(points), len(centres)), dtype=bool)
    apart = np.sqrt(sum((points[:, [-k]] - centres[:, -k]) ** 2 for k in range(1, clock_size + 1)))
    return np.asarray(apart <= apart.min(axis=1, keepdims=True) + SAME_TIME)


def close_centres(points: Floats, centres: Floats, allowed: Bools, weights: Floats) -> Bools:
    """(points, centres): the nearest eight that lie within twice the least distance. One alone is too noisy."""
    squares = squared_distances(points, np.ascontiguousarray(centres.T), allowed, weights)
    nearest = np.sort(squares, axis=1)[:, :8]
    return np.asarray(squares <= np.minimum(nearest[:, -1:], 4 * nearest[:, :1]))


def expected_points(encoder: Encoder, points: Floats, centres: Floats, allowed: Bools, terms: Floats) -> Floats:
    """The mean of the centres nearest in all but the blamed column, which would pull it towards the fault.

    If they disagree on that column, only the mode nearest the point counts: their mean may never have occurred.
    """
    weights, blamed = np.ones_like(points), _shares(encoder, terms).argmax(axis=1)
    weights[:, : len(encoder.owners)] = encoder.owners != blamed[:, None]
    close = close_centres(points, centres, allowed, weights)
    at = encoder.starts[blamed]
    theirs, own = centres.T[at], np.take_along_axis(points, at[:, None], axis=1)
    best = np.where(close, np.abs(theirs - own), np.inf).argmin(axis=1, keepdims=True)
    close &= np.abs(theirs - np.take_along_axis(theirs, best, axis=1)) <= SAME_MODE
    return np.asarray(close @ centres / close.sum(axis=1, keepdims=True))


def explain(
    encoder: Encoder, rows: Rows, shown: Floats, points: Floats, expected: Floats, terms: Floats
) -> Explanation:
    """Blame by `terms`, each coordinate's part in the squared distance. `shown` holds the user's values."""
    columns, shares = rows.columns, _shares(encoder, terms)
    values: Any = shown
    usual: Any = in_units(encoder, expected)
    for j in np.flatnonzero(encoder.roles == CONSTANT):
        low, high = encoder.scales[[LOW, HIGH], j]
        usual[:, j] = np.where(np.isnan(shown[:, j]), low, shown[:, j].clip(low, high)) if low <= high else np.nan
    if (encoder.roles == CATEGORY).any():
        values, usual = values.astype(object), usual.astype(object)
    for j in np.flatnonzero(encoder.roles == CATEGORY):
        levels, placed = np.array(columns[j].levels, dtype=object), np.flatnonzero(encoder.places[j] >= 0)
        values[:, j] = levels[shown[:, j].astype(np.int64)]
        choices = np.array([*levels[placed], *[RARE] * int(encoder.scales[LONG_TAIL, j])], dtype=object)
        usual[:, j] = choices[expected[:, encoder.starts[j] + np.arange(len(choices))].argmax(axis=1)]

    blamed, reasons = shares.argmax(axis=1), []
    shifted = _shifted_levels(encoder, blamed, points, expected)
    for row, j in enumerate(blamed):
        name, value = columns[j].name, values[row, j]
        if encoder.roles[j] == CATEGORY:
            code = int(shown[row, j])
            is_new = code >= encoder.places.shape[1] or encoder.places[j, code] == UNKNOWN
            novelty = RARE if encoder.scales[LONG_TAIL, j] else "never seen before"
            reasons.append(_category_reason(name, value, usual[row, j], novelty if is_new else ""))
        elif encoder.roles[j] == COUNTER and np.isfinite(rows.values[row, j]) and not value >= 0:
            event = "fell or restarted" if value < 0 else "has no earlier value"
            reasons.append(f"{name} {event}, expected a rise of about {figure(usual[row, j])}")
        else:
            reasons.append(_number_reason(name, encoder.roles[j], value, usual[row, j], *shifted[row]))

    names = np.array([column.name for column in columns], dtype=object)
    item = np.repeat(np.arange(len(shown)), len(columns))
    parts = Parts(item, np.tile(names, len(shown)), values.ravel(), usual.ravel(), shares.ravel())
    own = (shown - in_units(encoder, expected))[np.arange(len(shown)), blamed]
    changes = np.where(np.isnan(shifted[:, 0]), own, shifted[:, 0] - shifted[:, 1])
    changes[encoder.roles[blamed] == CATEGORY] = np.nan
    return Explanation(list(names[blamed]), reasons, parts, changes)


def _shares(encoder: Encoder, terms: Floats) -> Floats:
    """(rows, columns): each column's share of the blame, summed over its values and their running means."""
    own = terms[:, : len(encoder.owners)].reshape(len(terms), 1 + encoder.has_levels, encoder.width).sum(axis=1)
    blame = np.add.reduceat(own, encoder.starts[:-1], axis=1).clip(min=0) + 1e-100
    return np.asarray(blame / blame.sum(axis=1, keepdims=True))


def in_units(encoder: Encoder, points: Floats) -> Floats:
    """(rows, columns): the numeric values of points, in the user's units."""
    coded = points[:, encoder.starts[:-1]]
    values = encoder.scales[CENTRE] + encoder.scales[UNIT] * coded
    return np.where(np.abs(values) < 1e-9 * encoder.scales[UNIT], 0.0, values)


def _shifted_levels(encoder: Encoder, blamed: Ints, points: Floats, expected: Floats) -> Floats:
    """(rows, 2): the blamed column's running mean and its expectation; NaN if the value is as far off itself."""
    if not encoder.has_levels:
        return np.full((len(points), 2), np.nan)
    rows, at, residuals = np.arange(len(points)), encoder.starts[blamed], np.abs(points - expected)
    levels = np.stack([in_units(encoder, side[:, encoder.width :])[rows, blamed] for side in (points, expected)])
    return np.where(residuals[rows, encoder.width + at] > 1.2 * residuals[rows, at], levels, np.nan).T


def _number_reason(name: str, role: int, value: float, usual: float, level: float, usual_level: float) -> str:
    if role == CONSTANT:
        return f"{name} {figure(value, usual)}, expected {'no value' if math.isnan(usual) else figure(usual, value)}"
    if not math.isnan(level):
        verb = "rising by about" if role == COUNTER else "about"
        return f"{name} {verb} {figure(level, usual_level)} lately, expected about {figure(usual_level, level)}"
    verb = " rose by" if role == COUNTER and math.isfinite(value) else ""
    return f"{name}{verb} {figure(value, usual)}, expected about {figure(usual, value)}"


def _category_reason(name: str, level: str, usual: str, novelty: str) -> str:
    if novelty:
        return f"{name} {level or 'missing'}, {novelty}"
    if level == usual:
        return f"{name} {level or 'missing'}, in an unusual mix lately"
    return f"{name} {level or 'missing'}, expected {usual or 'no value'}"


@vector_kernel
def squared_distances(points: Floats, centres: Floats, allowed: Bools, weights: Floats) -> Floats:
    """From each point to each column of `centres`, by the point's own weights; infinite if not allowed."""
    squares = np.empty(allowed.shape)
    for row in range(len(points)):
        sums = squares[row]
        for centre in range(len(sums)):
            sums[centre] = 0.0 if allowed[row, centre] else np.inf
        for axis in range(len(centres)):
            value, weight, along = points[row, axis], weights[row, axis], centres[axis]
            for centre in range(len(sums)):
                sums[centre] += weight * (value - along[centre]) ** 2
    return squares
