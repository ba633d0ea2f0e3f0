"""P-values as ranks among the scores of held-out normal items, with a fitted tail beyond the largest."""

from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.calibration.crossfit import FOLDS
from amiss.core.compiled import inlined, kernel
from amiss.core.storage.records import Record, Shape

MAX_EXACT = 4096  # with more distinct scores than this, neighbouring ranks are merged
RANK_STEP = 1.002  # ... so that a p-value grows by this factor at most
LEAST_TAIL = 0.02
SMALLEST_P = 1e-300
COMMON_SHARE = 1 / 30  # of the rows: a row that repeats more often is a mode, not a duplicate
FEW_VALUES = 40  # a column with fewer distinct values is discrete


def folds(count: int, ordered: bool, originals: Ints | None = None) -> Ints:
    """Each item's fold: contiguous blocks of a stream, whose adjacent rows are correlated, or else round-robin.

    A duplicate would leak its held-out original into training, so it joins the fold of the item that `originals` names.
    """
    positions = np.arange(count) if originals is None else np.unique(originals, return_inverse=True)[1]
    return positions * FOLDS // (positions.max(initial=0) + 1) if ordered else positions % FOLDS


def originals_of(values: Floats, ordered: bool) -> Ints:
    """For each row, the position of the first that it duplicates, or its own. In a stream, always its own.

    Equal rows do not count as duplicates if new data will hold them too: if they are common, or if the columns have
    few values and most of their combinations occur.
    """
    own = np.arange(len(values))
    if ordered or np.diff(np.sort(row_hashes(values))).all():
        return own
    whole_rows = np.ascontiguousarray(values).view(f"V{values.itemsize * values.shape[1]}").ravel()
    _, first, which, counts = np.unique(whole_rows, return_index=True, return_inverse=True, return_counts=True)
    if len(first) == len(values) or _is_discrete(values, len(first)):
        return own
    return np.where(counts[which] > max(5, COMMON_SHARE * len(values)), own, first[which])


def row_hashes(values: Floats) -> Ints:
    """A number for each row, the same for equal rows: far quicker to sort than the rows are."""
    bits = np.ascontiguousarray(values).view(np.int64)
    factors, blocks = np.random.default_rng(0).integers(2**62, size=bits.shape[1]), 1 + bits.size // 2**16
    return np.concatenate([(block ^ (block >> 32)) @ factors for block in np.array_split(bits, blocks)])


def _is_discrete(values: Floats, distinct: int) -> bool:
    combinations = 1
    for column in values.T:
        count = len(np.unique(column))
        combinations *= count
        if count >= FEW_VALUES or combinations > 2 * distinct:
            return False
    return True


class Ranks(NamedTuple):
    """A calibration's arrays and numbers, in the order that the kernel `p_value` takes them."""

    known: Floats
    at_least: Floats  # how many scores are at least each known one
    slack: float
    origin: float
    tail: float


class Conformal(Record):
    """`p = (1 + #{calibration scores ≥ s}) / (n + 1)`, in bounded memory.

    Beyond the largest score, `p = (s / largest)^(−1/ξ) / (n + 1)`, with ξ Hill's estimate of the tail.
    """

    scores: Annotated[Floats, Shape("scores")]  # distinct, ascending
    counts: Annotated[Floats, Shape("scores")]
    slack: float  # scores this close are tied
    least_tail: float = LEAST_TAIL  # ξ is taken to be at least this

    @classmethod
    def of(cls, scores: Floats, counts: Floats | Ints | None = None, slack: float = 1e-6) -> Self:
        """Calibrate on held-out scores, each seen `counts` times."""
        distinct, positions = np.unique(np.asarray(scores, dtype=float), return_inverse=True)
        totals = np.bincount(positions, counts).astype(float)
        if len(distinct) > MAX_EXACT:
            bands = (np.log(np.cumsum(totals[::-1])[::-1]) / np.log(RANK_STEP)).astype(np.int64)
            starts = np.flatnonzero(np.diff(bands, prepend=-1))
            distinct, totals = np.maximum.reduceat(distinct, starts), np.add.reduceat(totals, starts)
        return cls(distinct, totals, slack)

    def is_consistent(self) -> bool:
        return len(self.scores) > 0

    def extended(self, scores: Floats) -> Self:
        """The calibration with more held-out scores."""
        extended = self.of(np.r_[self.scores, scores], np.r_[self.counts, np.ones(len(scores))], self.slack)
        return extended.replace(least_tail=self.least_tail)

    def p_values(self, scores: Floats) -> Floats:
        return _p_values(scores, *self.ranks)

    def threshold(self, rate: float) -> float:
        places = rate * (self.size + 1)
        if places < 1:
            return float(self.origin + (self.scores[-1] + self.slack - self.origin) * places**-self.tail)
        too_common = int(np.count_nonzero(self._at_least + 1 > places))
        return float(self.scores[too_common - 1] + self.slack)

    @cached_property
    def surprises(self) -> Floats:
        """−ln of the p-value just above each score."""
        return np.asarray(np.log((self.size + 1) / (self._at_least - self.counts + 1)))

    @property
    def size(self) -> float:
        """How many scores were seen."""
        return float(self._at_least[0])

    @cached_property
    def ranks(self) -> Ranks:
        return Ranks(self.scores, self._at_least, self.slack, self.origin, self.tail)

    @cached_property
    def origin(self) -> float:
        """The point from which ratios of scores are taken: 0, unless the method's scores can be negative."""
        return min(0.0, float(self.scores[0]))

    @cached_property
    def tail(self) -> float:
        """Hill's ξ: the mean log ratio of the top 5% of the scores to the next one, from `least_tail` up to 1."""
        heights = self.scores - self.origin
        top = (self._at_least <= max(5, self.size / 20)) & (heights > self.slack)
        if not top.any():
            return self.least_tail
        below = heights[~top][-1:]
        base = below[0] if len(below) and below[0] > self.slack else heights[top][0]
        return float(np.clip(np.average(np.log(heights[top] / base), weights=self.counts[top]), self.least_tail, 1))

    @cached_property
    def _at_least(self) -> Floats:
        return np.cumsum(self.counts[::-1])[::-1].copy()


@inlined
def p_value(score: float, known: Floats, at_least: Floats, slack: float, origin: float, tail: float) -> float:
    """Rank a score by bisection, or follow the tail beyond the last known score."""
    low, high = 0, len(known)
    while low < high:
        middle = (low + high) // 2
        if known[middle] + slack < score:
            low = middle + 1
        else:
            high = middle
    places = 1 + at_least[low] if low < len(known) else ((score - origin) / (known[-1] + slack - origin)) ** (-1 / tail)
    return float(max(places / (at_least[0] + 1), SMALLEST_P))


@kernel
def _p_values(scores: Floats, known: Floats, at_least: Floats, slack: float, origin: float, tail: float) -> Floats:
    """`p_value` of each score."""
    p_values = np.empty(len(scores))
    for row, score in enumerate(scores):
        p_values[row] = p_value(score, known, at_least, slack, origin, tail)
    return p_values
