"""A fine histogram of each numeric column, and the ranges of it by which two batches are compared."""

import math
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints, transposed
from amiss.core.compiled import kernel
from amiss.core.storage.records import Record, Shape
from amiss.items.rows import Column

MAX_BINS = 100  # A column is cut at its percentiles, if there are enough items.
SEEDS_A_BIN = 3  # Otherwise each bin gets so many of the items that choose the cuts.
ROUNDING = 2e-7  # A file of single precision may move a value by this share, which must not change its bin.
MIN_COPIES = 3  # It takes so many copies of one value for a bin to be called by it.
# The wide ranges, as quantiles of training: the tails, the halves and the middles.
WIDE = ((0, 0.02), (0, 0.1), (0, 0.25), (0, 0.5), (0.5, 1), (0.75, 1), (0.9, 1), (0.98, 1), (0.25, 0.75), (0.1, 0.9))
NARROW_WEIGHT = 4.0  # A column's single bins together get as much of the chance of a false verdict as so many ranges.


class Histograms(NamedTuple):
    counts: Floats  # (columns, cuts + 2): the bins, and last the gaps
    modes: Floats  # likewise: the one value that most of a bin's items have, or NaN


class Ranges(NamedTuple):
    """One entry for each range: the bins from `start` up to `stop` of a column."""

    column: Ints
    start: Ints
    stop: Ints
    weight: Floats  # its claim on the chance of a false verdict

    def counts(self, histograms: Floats) -> Floats:
        """Return the number of items in each range, from histograms of (columns, bins)."""
        sums = np.zeros((len(histograms), histograms.shape[1] + 1))
        np.cumsum(histograms, axis=1, out=sums[:, 1:])
        return np.asarray(sums[self.column, self.stop] - sums[self.column, self.start])


class Bins(Record):
    """Each column is cut just above some of its quantiles. A common value is also cut below, and so has its own bin."""

    cuts: Annotated[Floats, Shape("columns", "cuts")]  # rising, and filled up with infinity
    is_below: Annotated[Bools, Shape("columns", "cuts")]  # whether a value equal to the cut goes to the upper bin

    @classmethod
    def fit(cls, amounts: Floats) -> Self:
        """Choose the cuts from `amounts`, which is (items, columns)."""
        by_column = [_cuts_of(np.sort(values[np.isfinite(values)])) for values in transposed(amounts)]
        shape = len(by_column), max((len(cuts) for cuts, _ in by_column), default=0)
        bins = cls(np.full(shape, np.inf), np.zeros(shape, bool))
        for j, (cuts, is_below) in enumerate(by_column):
            bins.cuts[j, : len(cuts)] = cuts
            bins.is_below[j, : len(cuts)] = is_below
        return bins

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the histograms: a row for each column, with its bins and then its gaps."""
        return len(self.cuts), self.cuts.shape[1] + 2

    def histograms(self, amounts: Floats) -> Histograms:
        return Histograms(*_count(np.sort(transposed(amounts)), self._edges))

    def ranges(self, training: Floats) -> Ranges:
        """List the ranges that are asked about: each column's wide ones, each of its single bins, and its gaps.

        `training` holds the histograms of the normal items, whose quantiles place the wide ranges.
        """
        columns, width = self.shape
        wide = _wide_ranges(training)
        single = np.broadcast_to(np.arange(width)[:, None] + [0, 1], (columns, width, 2))
        bounds = np.concatenate([wide, single], axis=1)

        # A range that is empty, or a bin that only pads its column, gets the weight 0 and is left out.
        wide_weights = wide[..., 0] < wide[..., 1]
        used_bins = np.isfinite(self.cuts).sum(axis=1, keepdims=True) + 1
        bin_weights = np.where(np.arange(width - 1) < used_bins, NARROW_WEIGHT / used_bins, 0)
        gap_weights = np.ones((columns, 1))
        weights = np.hstack([wide_weights, bin_weights, gap_weights])

        column, at = np.nonzero(weights)
        start, stop = bounds[column, at].T
        return Ranges(column, start, stop, weights[column, at])

    def phrase(self, j: int, start: int, stop: int, column: Column) -> str:
        """Describe the bins of column `j` from `start` up to `stop`, such as `over 3` or `missing`."""
        cuts = [-math.inf, *self.cuts[j].tolist(), math.inf, math.nan]
        is_below = [False, *self.is_below[j].tolist(), False, False]
        low = cuts[start]
        high = cuts[stop]
        if math.isnan(high):
            return "missing"
        if low == high:
            return column.as_written(low)
        if math.isinf(low) and math.isinf(high):
            return "of any value"
        if math.isinf(low):
            return f"{'under' if is_below[stop] else 'up to'} {column.format(high)}"
        if math.isinf(high):
            return f"{'at least' if is_below[start] else 'over'} {column.format(low)}"
        up_to = "to under" if is_below[stop] else "to"
        return f"from {column.format(low, high)} {up_to} {column.format(high, low)}"

    @cached_property
    def _edges(self) -> Floats:
        """The highest value of each bin."""
        margins = (ROUNDING * np.abs(self.cuts)).clip(1e-300, 1e300)
        return np.maximum.accumulate(self.cuts + np.where(self.is_below, -margins, margins), axis=1)


def _wide_ranges(training: Floats) -> Ints:
    """Return (columns, ranges, 2): the start and the stop, in bins, that come nearest to each of `WIDE`."""
    without_gaps = training[:, :-1]
    below = np.cumsum(np.pad(without_gaps, ((0, 0), (1, 0))), axis=1)
    shares_below = below / below[:, -1:].clip(min=1)
    quantiles = np.array(WIDE)
    distances = np.abs(shares_below[:, None, None, :] - quantiles[..., None])  # (columns, ranges, 2, edges)
    first_nearest = distances.argmin(axis=-1)
    last_nearest = distances.shape[-1] - 1 - distances[..., ::-1].argmin(axis=-1)
    # Empty bins give ties. A range that is open at one end takes those in, so that it holds values beyond training's.
    is_open_above = quantiles[:, 1:] == 1
    return np.asarray(np.where(is_open_above, last_nearest, first_nearest))


def _cuts_of(ordered: Floats) -> tuple[Floats, Bools]:
    """Return one column's cuts and their `is_below`, from its values in rising order.

    A value that fills half a bin is cut twice, below and above.
    """
    if not len(ordered):
        return ordered, np.zeros(0, bool)
    count = min(MAX_BINS, 1 + len(ordered) // SEEDS_A_BIN)
    quantiles = np.unique(ordered[np.arange(count + 1) * (len(ordered) - 1) // count])
    copies = np.searchsorted(ordered, quantiles, "right") - np.searchsorted(ordered, quantiles)
    is_common = (copies > 1) & (2 * count * copies >= len(ordered))
    cuts = np.repeat(quantiles, 1 + is_common)
    return cuts, np.append(cuts[:-1] == cuts[1:], False)


@kernel
def _count(ordered: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """The two arrays of `Histograms`, from (columns, items) in rising order with the gaps last."""
    counts = np.zeros((len(edges), edges.shape[1] + 2))
    modes = np.full(counts.shape, np.nan)
    for j, values in enumerate(ordered):
        present = np.searchsorted(values, np.inf, "right")
        start = 0
        counts[j, -1] = len(values) - present
        for at in range(edges.shape[1] + 1):
            stop = np.searchsorted(values, edges[j, at], "right") if at < edges.shape[1] else present
            counts[j, at] = stop - start
            if stop - start >= MIN_COPIES:
                middle = values[(start + stop) // 2]
                copies = np.searchsorted(values, middle, "right") - np.searchsorted(values, middle)
                if copies >= MIN_COPIES and 2 * copies > stop - start:
                    modes[j, at] = middle
            start = int(stop)
    return counts, modes
