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

LATER_COPY = 1 / 5
NEIGHBORS = 3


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
        """The counts with more items, and the positions of the items that are new, in the order to store them.

        Beyond `limit` distinct items it takes a sample, weighted by their copies so that the commonest stay.
        """
        _, rows, copies = np.unique(forms, return_index=True, return_counts=True)
        later = (_copies_per_pass(copies) - 1) * LATER_COPY
        weights = later + np.where(np.isin(forms[rows], self.forms), LATER_COPY, 1)
        if limit is not None and len(np.unique(keys[rows])) > limit:
            drawn = np.random.default_rng(0).multivariate_hypergeometric(np.maximum(weights, 1).astype(np.int64), limit)
            rows, weights = rows[drawn > 0], drawn[drawn > 0].astype(float)
        order = np.argsort(rows)
        rows, weights = rows[order], weights[order]

        places, all_keys = pd.factorize(np.r_[self.keys, keys[rows]])
        new = rows[np.unique(places, return_index=True)[1][len(self) :] - len(self)]
        accepted = np.r_[self.accepted, np.zeros(len(new), np.int64)]
        if len(self):
            accepted[places[len(self) :]] = len(keys)
        totals = np.bincount(places, np.r_[self.weights, weights]).astype(float)
        return type(self)(all_keys, np.r_[self.forms, forms[new]], totals, accepted), new

    @cached_property
    def counts(self) -> Ints:
        return (self.weights + 1e-6).astype(np.int64)

    @cached_property
    def multiplicities(self) -> Ints:
        """How many neighbours each item counts as. One added by `update` counts as k, so items near it score low."""
        return np.where(self.accepted > 0, np.maximum(self.counts, NEIGHBORS), self.counts)

    def held_out(self, limit: int) -> Ints:
        """The positions, ascending, of up to `limit` items to calibrate on by leave-one-out."""
        rows = np.flatnonzero(self.calibrating)
        return np.sort(np.random.default_rng(0).permutation(rows)[:limit]) if len(rows) else np.arange(len(self))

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
        total, count = 0.0, 0
        for place in range(copies.shape[1]):
            taken = min(copies[row, place], NEIGHBORS - count)
            total, count = total + taken * distances[row, place], count + taken
        means[row] = total / max(count, 1)
    return means


def _copies_per_pass(copies: Ints) -> Ints:
    """The copies in one pass of the data, if the whole of it was plainly given several times."""
    usual = np.bincount(copies).argmax()
    return -(-copies // usual) if len(copies) >= 100 and np.mean(copies % usual == 0) > 0.9 else copies
