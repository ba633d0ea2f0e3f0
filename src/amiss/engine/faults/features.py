"""Items of any kind as the rows of one matrix, for a forest."""

import zlib
from typing import Annotated, Self

import numpy as np

from amiss.core.arrays import Floats, Ints, Singles
from amiss.core.storage.records import Record, Shape
from amiss.drift.traits import Points, Traits

MAX_LEVELS = 30  # of a category, which get a feature each: the commonest among the faults
LARGEST = 1e30  # so that a sum of cells still fits in single precision
HASH_RANGE = 2**24  # single precision holds every whole number below this


def examples_of(traits: Traits) -> Singles:
    """Return (items, cells): the numbers, then a hash of each category's level, then the axes of each space.

    A level that only faults have has no lasting code, so its name must stand for it.
    """
    hashes = np.empty(traits.codes.shape)
    for j, column in enumerate(traits.categories):
        present, places = np.unique(traits.codes[:, j], return_inverse=True)
        names = [(column.levels or ())[code].casefold().encode(errors="replace") for code in present.tolist()]
        hashes[:, j] = np.array([zlib.crc32(name) % HASH_RANGE for name in names])[places]
    parts = [traits.amounts.clip(-LARGEST, LARGEST), hashes, *(points.matrix for points in spaces_of(traits))]
    return np.hstack(parts, dtype=np.float32)


def spaces_of(traits: Traits) -> list[Points]:
    """Return the items' spaces, such as a text's words, without the one that only repeats a row's numbers."""
    return [points for points in traits.spaces if not points.needs_scaling]


class Features(Record):
    """How examples become a forest's features. Each feature is read from one of their cells."""

    cells: Annotated[Ints, Shape("features")]
    levels: Annotated[Singles, Shape("features")]  # the hash that a feature asks for; or NaN, to take the cell itself
    fillers: Annotated[Singles, Shape("features")]  # for a gap: a value below all others

    @classmethod
    def fit(cls, examples: Singles, faults: Singles, categories: range) -> Self:
        """Give each number a feature, and each level that faults often have. `categories` are the cells of levels."""
        cells = [cell for cell in range(examples.shape[1]) if cell not in categories]
        levels = [np.nan] * len(cells)
        for cell in categories:
            hashes, counts = np.unique(faults[:, cell], return_counts=True)
            commonest = hashes[np.argsort(-counts, kind="stable")[:MAX_LEVELS]].tolist()
            cells += [cell] * len(commonest)
            levels += commonest
        low = np.nan_to_num(np.fmin.reduce(examples, axis=0))
        high = np.nan_to_num(np.fmax.reduce(examples, axis=0))
        width = np.where(high > low, high - low, 1 + np.abs(low))
        fillers = low - width
        return cls(np.array(cells, np.int64), np.array(levels, np.float32), fillers[cells].astype(np.float32))

    def matrix(self, examples: Singles) -> Singles:
        """Turn (items, cells) into (items, features)."""
        values = examples.take(self.cells, axis=1)
        is_level = ~np.isnan(self.levels)
        values[:, is_level] = values[:, is_level] == self.levels[is_level]
        np.copyto(values, self.fillers, where=np.isnan(values))
        return values

    def by_cell(self, gains: Floats, width: int) -> Floats:
        """Sum gains of (items, features) to (items, cells), for examples of `width` cells."""
        summed = np.zeros((width, len(gains)))
        np.add.at(summed, self.cells, gains.T)
        return summed.T
