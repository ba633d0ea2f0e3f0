"""How rare a level of one category is beside a level of another. No cost grows with the number of levels."""

from functools import cached_property

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints

MAX_PAIRED = 24  # the first so many categories are paired, since the pairs grow with the square of their number


class Pairs:
    """How often the stored rows hold each level, and each pair of levels.

    Pair p is of the categories `first[p]` and `second[p]`. All `codes` are (rows, categories).
    """

    def __init__(self, codes: Ints, is_accepted: Bools) -> None:
        self._codes = codes
        self._is_accepted = is_accepted
        self._size = int(codes.max(initial=0)) + 2  # the last code stands for any that no stored row has
        self.first, self.second = np.triu_indices(min(codes.shape[1], MAX_PAIRED), 1)

    def shares(self, codes: Ints) -> Floats:
        """(rows, categories): the share of the stored rows that have each row's level."""
        return np.asarray(self._shares[np.arange(codes.shape[1]), codes.clip(max=self._size - 1)])

    def lifts(self, codes: Ints, shares: Floats) -> Floats:
        """(rows, pairs): how many times rarer each pair of levels is than if the categories were independent."""
        keys, counts = self._counts
        wanted = self._keys(codes)
        places = np.searchsorted(keys, wanted)
        observed = np.where(keys[places] == wanted, counts[places], 0)
        expected = len(self._codes) * shares[:, self.first] * shares[:, self.second]
        return np.asarray((expected + 1) / (observed + 1))

    @cached_property
    def _shares(self) -> Floats:
        counts = [np.bincount(column, minlength=self._size) for column in self._codes.T]
        return np.reshape(counts, (-1, self._size)) / len(self._codes)

    @cached_property
    def _counts(self) -> tuple[Ints, Floats]:
        """The sorted keys of the stored pairs of levels, and their counts. An accepted row makes its pairs common.

        The last key is beyond any other, so that a search never runs off the end.
        """
        keys, places = np.unique(self._keys(self._codes), return_inverse=True)
        weights = np.repeat(np.where(self._is_accepted, len(self._codes), 1), len(self.first))
        return np.append(keys, np.iinfo(np.int64).max), np.append(np.bincount(places.ravel(), weights), 0.0)

    def _keys(self, codes: Ints) -> Ints:
        """(rows, pairs): one integer for each pair of categories with its two levels."""
        codes = codes.clip(max=self._size - 1)
        pair = np.arange(len(self.first))
        return np.asarray((pair * self._size + codes[:, self.first]) * self._size + codes[:, self.second])
