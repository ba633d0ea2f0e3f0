"""Which columns go together, so that a batch shows when they no longer do, as after a bad join."""

import math
from typing import Annotated, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.statistics import cohens_h
from amiss.core.storage.records import Record, Shape, are_indices

MAX_COLUMNS = 100  # Pairs are sought among the first so many numbers, and as many categories, which bounds the time.
MAX_CLASSES = 6  # A column is cut into at most so many classes.
SEEDS_A_CELL = 20  # It gets fewer, unless each combination of two classes can expect so many items.
PARTNERS = 3  # Each column chooses so many, so that the questions grow only as the columns do.
MIN_BOND = 0.3  # The least Cohen's h between a pair's share of usual cells and the share that independence would give.
ROUNDING = 1e-6  # A cell must beat independence by more than single precision can err.


class Pairs(Record):
    """Each column is cut into a few classes. An item is asked whether its two classes are a usual combination.

    Columns are numbered with the numbers first, and then the categories.
    """

    edges: Annotated[Floats, Shape("numbers", "edges")]  # between a number's classes. The last class is a gap's.
    levels: Annotated[Ints, Shape("categories", "levels")]  # that have a class each. The last is any other's.
    pairs: Annotated[Ints, Shape("pairs", 2)]
    is_usual: Annotated[Bools, Shape("pairs", "classes", "classes")]

    @classmethod
    def fit(cls, amounts: Floats, codes: Ints) -> Self:
        """Find the pairs that go together, from (items, numbers) and the (items, categories) of levels' codes."""
        count = int(np.clip(math.sqrt(len(amounts) / SEEDS_A_CELL), 2, MAX_CLASSES))
        edges = _edges(amounts, count)
        commonest = [np.argsort(-np.bincount(column, minlength=count), kind="stable")[:count] for column in codes.T]
        levels = np.array(commonest, np.int64).reshape(-1, count)
        unpaired = cls(edges, levels, np.empty((0, 2), np.int64), np.empty((0, count + 1, count + 1), bool))

        numbers = np.arange(len(edges))[:MAX_COLUMNS]
        categories = len(edges) + np.arange(len(levels))[:MAX_COLUMNS]
        columns = np.r_[numbers, categories]
        if len(columns) < 2:
            return unpaired
        classes = np.column_stack([unpaired._classes(j, amounts, codes) for j in columns.tolist()])
        bonds, is_usual = _bonds(classes, count + 1)
        first, second = _closest_pairs(bonds).T
        pairs = np.column_stack([columns[first], columns[second]])
        return unpaired.replace(pairs=pairs, is_usual=is_usual[first, second])

    def is_consistent(self) -> bool:
        are_alike = self.edges.shape[1] + 2 == self.levels.shape[1] + 1 == self.is_usual.shape[1]
        return not len(self.pairs) or (are_alike and are_indices(self.pairs, len(self.edges) + len(self.levels)))

    def counts(self, amounts: Floats, codes: Ints) -> Floats:
        """For each pair, the items that have a usual combination."""
        classes = {j: self._classes(j, amounts, codes) for j in set(self.pairs.ravel().tolist())}
        pairs = zip(self.pairs.tolist(), self.is_usual, strict=True)
        return np.array([np.count_nonzero(usual[classes[j], classes[k]]) for (j, k), usual in pairs], float)

    def _classes(self, j: int, amounts: Floats, codes: Ints) -> Ints:
        """Return each item's class in column `j`. The last holds a number's gaps, or a category's other levels."""
        last = self.levels.shape[1]
        if j < len(self.edges):
            values = np.ascontiguousarray(amounts[:, j])
            edges_below = (values > self.edges[j][:, None]).sum(axis=0)
            return np.asarray(np.where(np.isnan(values), last, edges_below))
        category = j - len(self.edges)
        is_level = codes[:, category] == self.levels[category][:, None]
        # An item has at most one of the levels. The product counts down from the last class to that one's.
        return np.asarray(last - (last - np.arange(last)) @ is_level)


def _edges(amounts: Floats, count: int) -> Floats:
    """Return (numbers, count − 1): the quantiles that cut each column into `count` classes of equal share."""
    ordered = np.sort(amounts, axis=0)
    present = np.count_nonzero(~np.isnan(ordered), axis=0)
    places = np.outer(np.arange(1, count), present) // count
    edges = np.ascontiguousarray(np.take_along_axis(ordered, places, 0).T)
    # An edge at the highest value would leave nothing above it, so it goes just below that.
    highest = np.fmax.reduce(amounts, axis=0)[:, None]
    return np.where(edges == highest, np.nextafter(edges, -np.inf), edges)


def _bonds(classes: Ints, size: int) -> tuple[Floats, Bools]:
    """Measure how strongly each two columns go together, from (items, columns) of classes below `size`.

    Returns (columns, columns) of Cohen's h, and (columns, columns, size, size) that marks the *usual* cells: those
    that are commoner than independence would make them.
    """
    items, columns = classes.shape
    one_hot = (classes[:, :, None] == np.arange(size)).reshape(items, -1).astype(np.float32)
    shares = one_hot.mean(axis=0)
    shape = columns, size, columns, size
    joint = (one_hot.T @ one_hot / items).reshape(shape).swapaxes(1, 2)
    independent = np.outer(shares, shares).reshape(shape).swapaxes(1, 2)
    is_usual = joint > independent + ROUNDING
    observed = (joint * is_usual).sum(axis=(2, 3)).clip(0, 1)
    by_chance = (independent * is_usual).sum(axis=(2, 3)).clip(0, 1)
    bonds = cohens_h(by_chance, observed)
    np.fill_diagonal(bonds, 0)
    return bonds, is_usual


def _closest_pairs(bonds: Floats) -> Ints:
    """Return (pairs, 2): each column with its closest partners, where their bond is strong enough."""
    partners = np.argsort(-bonds, axis=1, kind="stable")[:, :PARTNERS]
    chosen = {(min(j, k), max(j, k)) for j, closest in enumerate(partners.tolist()) for k in closest}
    strong = [pair for pair in sorted(chosen) if bonds[pair] >= MIN_BOND]
    return np.array(strong, int).reshape(-1, 2)
