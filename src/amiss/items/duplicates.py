"""Store equal items once, and decide how much their copies count.

An item that meets its own copy scores 0 when held out, so counting every copy would ruin the calibration
of a file that was given twice. Counting none would leave a dozen distinct lines unable to alarm. So the
first copy counts in full, and each later one a fifth.
"""

from functools import cached_property
from typing import Annotated, Self

import numpy as np
import pandas as pd

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.compiled import kernel
from amiss.core.storage.records import Record, Shape
from amiss.detector import MIN_SAMPLES

LATER_COPY = 1 / 5  # what each copy after the first counts
NEIGHBORS = 3  # the k of the distance to the k nearest
ROUNDING = 1e-6  # so that five fifths make a whole
MIN_REPEATED_ITEMS = 100  # fewer items may all have equal counts by chance
REPEATED_SHARE = 0.9  # of the counts are multiples of one number, if the whole input was given that often


class DuplicateCounts(Record):
    """A weighted count for each distinct item that a detector stores.

    An item has two hashes. Its key identifies it as the detector sees it, and its form as it was given: log lines
    that differ only in masked ids share a key, but not a form. Only a repeated form is a copy.
    """

    keys: Annotated[Ints, Shape("items")]
    forms: Annotated[Ints, Shape("items")]  # of the first item with that key
    weights: Annotated[Floats, Shape("items")]
    accepted: Annotated[Ints, Shape("items")]  # the size of the last update that held it, or 0

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.keys)

    def added(self, keys: Ints, forms: Ints, limit: int | None = None) -> tuple[Self, Ints]:
        """Count more items. Returns the new counts, and the positions of the new items in the order to store them.

        Beyond `limit` distinct items it takes a sample, weighted by their copies so that the commonest stay.
        """
        _, rows, copies = np.unique(forms, return_index=True, return_counts=True)
        first_copy = np.where(np.isin(forms[rows], self.forms), LATER_COPY, 1)
        later_copies = (_copies_per_pass(copies) - 1) * LATER_COPY
        weights = later_copies + first_copy
        if limit is not None and len(np.unique(keys[rows])) > limit:
            tickets = np.maximum(weights, 1).astype(np.int64)
            drawn = np.random.default_rng(0).multivariate_hypergeometric(tickets, limit)
            rows = rows[drawn > 0]
            weights = drawn[drawn > 0].astype(float)
        order = np.argsort(rows)
        rows = rows[order]
        weights = weights[order]

        stored = len(self)
        slots, all_keys = pd.factorize(np.r_[self.keys, keys[rows]])  # the stored keys keep theirs
        _, first_in_slot = np.unique(slots, return_index=True)
        new_rows = rows[first_in_slot[stored:] - stored]
        accepted = np.r_[self.accepted, np.zeros(len(new_rows), np.int64)]
        if stored:  # this is an update
            accepted[slots[stored:]] = len(keys)
        totals = np.bincount(slots, np.r_[self.weights, weights]).astype(float)
        return type(self)(all_keys, np.r_[self.forms, forms[new_rows]], totals, accepted), new_rows

    @cached_property
    def counts(self) -> Ints:
        """Each item's weight, in whole copies."""
        return (self.weights + ROUNDING).astype(np.int64)

    @cached_property
    def multiplicities(self) -> Ints:
        """How many neighbours each item counts as. One added by `update` counts as k, so items near it score low."""
        return np.where(self.accepted > 0, np.maximum(self.counts, NEIGHBORS), self.counts)

    def held_out(self, limit: int) -> Ints:
        """The positions, ascending, of up to `limit` items to calibrate on by leave-one-out."""
        rows = np.flatnonzero(self.calibrating)
        if not len(rows):
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).permutation(rows)[:limit])

    @property
    def calibrating(self) -> Bools:
        """Which items may calibrate: not the singletons of a small update, whose held-out scores are outliers."""
        return np.asarray((self.accepted == 0) | (self.accepted >= MIN_SAMPLES) | (self.counts > 1))

    def mean_distance(self, nearest: Ints, distances: Floats, own: Ints | None = None) -> Floats:
        """(queries,): the mean distance to the k nearest stored items, counting their copies.

        `nearest` and `distances` are (queries, k or more), nearest first. For leave-one-out, `own` gives each
        query's position among the stored items, and that item loses one copy.
        """
        multiplicities = self.multiplicities[nearest] * (nearest >= 0)
        if own is not None:
            multiplicities = np.where(nearest == own[:, None], self.counts[nearest] - 1, multiplicities)
        return _mean_of_first(multiplicities, distances)


@kernel
def _mean_of_first(copies: Ints, distances: Floats) -> Floats:
    """The mean of each row's first `NEIGHBORS` distances, where each counts as often as it has copies."""
    means = np.empty(len(copies))
    for row in range(len(copies)):
        total = 0.0
        count = 0
        for place in range(copies.shape[1]):
            taken = min(copies[row, place], NEIGHBORS - count)
            total += taken * distances[row, place]
            count += taken
        means[row] = total / max(count, 1)
    return means


def _copies_per_pass(copies: Ints) -> Ints:
    """The copies in one pass of the data, if the whole of it was plainly given several times."""
    usual = np.bincount(copies).argmax()
    if len(copies) >= MIN_REPEATED_ITEMS and np.mean(copies % usual == 0) > REPEATED_SHARE:
        return (copies + usual - 1) // usual  # rounded up
    return copies
