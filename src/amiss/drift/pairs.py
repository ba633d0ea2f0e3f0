"""Which columns go together, so that a batch shows when they no longer do, as after a bad join."""

import math
from typing import Annotated, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.storage.records import Record, Shape, are_indices

MAX_COLUMNS = 100  # numbers, and as many categories, among which pairs are looked for
MAX_CLASSES, SEEDS_A_CELL = 6, 20
PARTNERS = 3  # that each column chooses
MIN_BOND = 0.3  # Cohen's h, between a pair's share of usual cells and the share that independence would give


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
        count = int(np.clip(math.sqrt(len(amounts) / SEEDS_A_CELL), 2, MAX_CLASSES))
        ordered = np.sort(amounts, axis=0)
        places = np.outer(np.arange(1, count), np.count_nonzero(~np.isnan(ordered), axis=0)) // count
        edges = np.ascontiguousarray(np.take_along_axis(ordered, places, 0).T)
        # An edge at the highest value would leave nothing above it, so it goes just below that.
        highest = np.fmax.reduce(amounts, axis=0)[:, None]
        edges = np.where(edges == highest, np.nextafter(edges, -np.inf), edges)
        commonest = [np.argsort(-np.bincount(own, minlength=count), kind="stable")[:count] for own in codes.T]
        levels = np.array(commonest, np.int64).reshape(-1, count)
        draft = cls(edges, levels, np.empty((0, 2), np.int64), np.empty((0, count + 1, count + 1), bool))
        asked = np.r_[np.arange(len(edges))[:MAX_COLUMNS], len(edges) + np.arange(len(levels))[:MAX_COLUMNS]]
        if len(asked) < 2:
            return draft
        classes = np.column_stack([draft._classes(j, amounts, codes) for j in asked.tolist()])
        bonds, is_usual = _bonds(classes, count + 1)
        partners = np.argsort(-bonds, axis=1, kind="stable")[:, :PARTNERS]
        chosen = {(min(j, k), max(j, k)) for j, own in enumerate(partners.tolist()) for k in own}
        first, second = np.array([each for each in sorted(chosen) if bonds[each] >= MIN_BOND], int).reshape(-1, 2).T
        return draft.replace(pairs=np.column_stack([asked[first], asked[second]]), is_usual=is_usual[first, second])

    def is_consistent(self) -> bool:
        are_alike = self.edges.shape[1] + 2 == self.levels.shape[1] + 1 == self.is_usual.shape[1]
        return not len(self.pairs) or (are_alike and are_indices(self.pairs, len(self.edges) + len(self.levels)))

    def counts(self, amounts: Floats, codes: Ints) -> Floats:
        """For each pair, the items that have a usual combination."""
        classes = {j: self._classes(j, amounts, codes) for j in set(self.pairs.ravel().tolist())}
        pairs = zip(self.pairs.tolist(), self.is_usual, strict=True)
        return np.array([np.count_nonzero(usual[classes[j], classes[k]]) for (j, k), usual in pairs], float)

    def _classes(self, j: int, amounts: Floats, codes: Ints) -> Ints:
        last = self.levels.shape[1]
        if j < len(self.edges):
            values = np.ascontiguousarray(amounts[:, j])
            return np.asarray(np.where(np.isnan(values), last, (values > self.edges[j][:, None]).sum(axis=0)))
        is_level = codes[:, j - len(self.edges)] == self.levels[j - len(self.edges)][:, None]
        return np.asarray(last - (last - np.arange(last)) @ is_level)


def _bonds(classes: Ints, size: int) -> tuple[Floats, Bools]:
    """For each two columns, how strongly they go together; and the cells that are commoner than independence gives."""
    count, columns = classes.shape
    members = (classes[:, :, None] == np.arange(size)).reshape(count, -1).astype(np.float32)
    shares = members.mean(axis=0)
    joint, independent = (
        each.reshape(columns, size, columns, size).transpose(0, 2, 1, 3)
        for each in (members.T @ members / count, np.outer(shares, shares))
    )
    is_usual = joint > independent + 1e-6
    found, by_chance = (
        np.arcsin(np.sqrt((each * is_usual).sum(axis=(2, 3)).clip(0, 1))) for each in (joint, independent)
    )
    bonds = 2 * (found - by_chance)
    np.fill_diagonal(bonds, 0)
    return bonds, is_usual
