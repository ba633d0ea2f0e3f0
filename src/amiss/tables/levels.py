"""How rare each level of a category is: alone, and beside each level of another. No cost grows with their number."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.columns.levels import rarities
from amiss.core.storage.records import Record, Shape, are_offsets

MAX_PAIRED = 24  # categories


class Rarities(Record):
    """A level's rarity is −ln of the share of rows whose level is no more common."""

    starts: Annotated[Ints, Shape("starts")]  # category j has the entries from starts[j] to starts[j + 1],
    entries: Annotated[Floats, Shape("entries")]  # of which the last is that of any new level

    @classmethod
    def fit(cls, codes: Ints) -> Self:
        return cls._of([rarities(np.bincount(column)) for column in codes.T])

    def is_consistent(self) -> bool:
        return are_offsets(self.starts, len(self.entries)) and bool((np.diff(self.starts) > 0).all())

    def of_codes(self, codes: Ints) -> Floats:
        return np.asarray(self.entries[np.minimum(self.starts[:-1] + codes, self.starts[1:] - 1)])

    def are_new(self, codes: Ints) -> Bools:
        return np.asarray(self.of_codes(codes) == self.entries[self.starts[1:] - 1])

    def accepting(self, codes: Ints) -> Self:
        """With these rows' levels as common ones."""
        parts = []
        for own, column in zip(np.split(self.entries, self.starts[1:]), codes.T, strict=False):
            parts.append(np.pad(own, (0, max(0, column.max(initial=0) + 2 - len(own))), "edge"))
            parts[-1][column] = 0
        return self._of(parts)

    def knowing(self, counts: Sequence[Ints]) -> Self:
        """With the levels that are new to it, at their rarity in these fuller counts of the first categories."""
        parts = np.split(self.entries, self.starts[1:])[:-1]
        for j, own in enumerate(counts):
            known = np.flatnonzero(parts[j] != parts[j][-1])
            fuller = rarities(own)
            fuller[known] = parts[j][known]
            parts[j] = fuller
        return self._of(parts)

    @classmethod
    def _of(cls, parts: list[Floats]) -> Self:
        return cls(np.cumsum([0, *map(len, parts)]), np.concatenate([np.empty(0), *parts]))


class Pairs:
    """How often the stored rows hold each level, and each pair of levels."""

    def __init__(self, codes: Ints, is_accepted: Bools) -> None:
        self._codes, self._is_accepted, self._size = codes, is_accepted, int(codes.max(initial=0)) + 2
        self.first, self.second = np.triu_indices(min(codes.shape[1], MAX_PAIRED), 1)

    def shares(self, codes: Ints) -> Floats:
        """(rows, categories): of the stored rows that have each row's level."""
        return np.asarray(self._shares[np.arange(codes.shape[1]), codes.clip(max=self._size - 1)])

    def lifts(self, codes: Ints, shares: Floats) -> Floats:
        """(rows, pairs): how many times rarer each pair of levels is than if the categories were independent."""
        keys, counts = self._counts
        places = np.searchsorted(keys, asked := self._keys(codes))
        seen = np.where(keys[places] == asked, counts[places], 0)
        return np.asarray((len(self._codes) * shares[:, self.first] * shares[:, self.second] + 1) / (seen + 1))

    @cached_property
    def _shares(self) -> Floats:
        counts = [np.bincount(column, minlength=self._size) for column in self._codes.T]
        return np.reshape(counts, (-1, self._size)) / len(self._codes)

    @cached_property
    def _counts(self) -> tuple[Ints, Floats]:
        """An accepted row makes its pairs common. The last key is beyond any."""
        keys, places = np.unique(self._keys(self._codes), return_inverse=True)
        weights = np.repeat(np.where(self._is_accepted, len(self._codes), 1), len(self.first))
        return np.append(keys, np.iinfo(np.int64).max), np.append(np.bincount(places.ravel(), weights), 0.0)

    def _keys(self, codes: Ints) -> Ints:
        known, pair = codes.clip(max=self._size - 1), np.arange(len(self.first))
        return np.asarray((pair * self._size + known[:, self.first]) * self._size + known[:, self.second])
