"""Statistics of a training column: whether it is a counter, its range, and whether unseen values are usual."""

import math

import numpy as np

from amiss._utils.arrays import Bools, Floats, Ints
from amiss._utils.statistics import variance
from amiss.items.rows import Rows
from amiss.series.scale import STRETCHES, is_flat, stretch_starts

UNITS_IN_RANGE = 6
WILD_RANGES = 1000  # a value this many recurring ranges outside that range is a glitch, not part of the spread
NOVEL_SHARE = 0.001  # of the rows: fewer novelties than this may all alarm


def rises_evenly(steps: Floats) -> bool:
    """Whether a column with these steps is only a row number or an uptime."""
    return len(steps) > 1 and steps[0] > 0 and is_flat(steps.min(), steps.max(), 1e-6)


def is_counter(steps: Floats, name: str) -> bool:
    """Whether a column hardly ever falls and keeps on rising, if only now and then."""
    if len(steps) < STRETCHES:
        return False
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if falls > len(steps) / 100 or rises <= 10 * falls:
        return False
    rising_stretches = np.count_nonzero(np.maximum.reduceat(steps, stretch_starts(len(steps))) > 0)
    return bool(rises >= len(steps) / 2 or rising_stretches >= STRETCHES * 3 / 4 or name.endswith("_total"))


def unit_of(values: Floats, low: float, high: float, ordered: bool) -> float:
    """A column's scale: a sixth of its recurring range.

    A stream that drifts has not yet shown its range. Its unit is at least 1% of its mean, times the share of its
    variance that lies between stretches.
    """
    unit = (high - low) / UNITS_IN_RANGE
    if not ordered:
        return unit
    clipped = (values.clip(low, high) - low) / unit
    sums = np.add.reduceat(clipped, starts := stretch_starts(len(clipped)))
    wander = variance(sums / (np.append(starts[1:], len(clipped)) - starts)) / variance(clipped)
    return max(unit, float(0.01 * abs(low + unit * sums.sum() / len(clipped)) * wander))


def standard_deviation(values: Floats, low: float, high: float) -> float:
    """Without the values wildly outside the recurring range `low` to `high`: one of them would hide every fault."""
    margin = WILD_RANGES * (high - low)
    values = values[(low - margin <= values) & (values <= high + margin)]
    _, exponent = math.frexp(np.abs(values).max())  # scaling by a power of two is exact, and keeps the squares in range
    return math.ldexp(np.ldexp(values, -exponent).std(), exponent)


def in_one_fold(codes: Ints, fold: Ints) -> Bools:
    """Whether each code occurs in its own fold alone, and so would be new if that were held out."""
    seen = np.zeros((codes.max(initial=0) + 1, fold.max(initial=0) + 1), dtype=bool)
    seen[codes, fold] = True
    return np.asarray(seen.sum(axis=1)[codes] == 1)


def keeps_coming(novel: Bools, fold: Ints, ordered: bool) -> bool:
    """Whether unseen values are frequent and spread over the folds, and so normal, not one or two outages."""
    return bool(novel.mean() >= NOVEL_SHARE and len(np.unique(fold[novel])) >= (3 if ordered else 2))


def bulk_of(ordered: Floats) -> tuple[int, int]:
    """The positions of the first and the last of the sorted values that belong to their bulk.

    A value is cut off from the bulk by an empty interval that is wider than the middle 90% of the values.
    """
    gaps, margin = np.diff(ordered), (len(ordered) - 1) // 20
    middle = ordered[-1 - margin] - ordered[margin]
    wide = (
        np.flatnonzero(gaps > (middle or np.inf)) if np.count_nonzero(gaps) >= STRETCHES - 1 else np.empty(0, np.int64)
    )
    return int(wide[wide < margin].max(initial=-1)) + 1, int(wide[wide >= margin].min(initial=len(gaps)))


def suspects(rows: Rows) -> Bools:
    """Independent rows with a value cut off from the bulk: one fault, repeated, would vouch for itself."""
    found = np.zeros(len(rows), dtype=bool)
    for column, values in zip(rows.columns, rows.values.T, strict=True):
        if column.is_number and not rows.ordered and len(known := np.sort(values[np.isfinite(values)])):
            first, last = bulk_of(known)
            found |= (values < known[first]) | (values > known[last])
    return found
