"""The make-up of normal data: many yes-or-no questions about an item, and how many normal items answer yes."""

import math
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss.core.arrays import Bools, Floats, Ints
from amiss.core.storage.records import Record, Shape, are_indices
from amiss.drift.bins import Bins, Ranges
from amiss.drift.pairs import Pairs
from amiss.drift.spaces import Placed, Space
from amiss.drift.traits import Traits

MAX_LEVELS = 100  # of a category that are asked about
LARGE = 0.4  # Cohen's h: from 5% to 17%, or from 50% to 69%
LARGE_FOR_PAIRS = 0.3  # as when a correlation of 0.5 is lost


class Counted(NamedTuple):
    counts: Floats  # the histograms' bins, the levels, the pairs, and each space's clusters and axes
    modes: Floats  # of the histograms
    placed: list[Placed]  # in each space


class Questions(Record):
    bins: Bins
    levels: Annotated[Ints, Shape("levels", 2)]  # a category, and a level's code or −1 for all others
    pairs: Pairs
    spaces: list[Space]

    @classmethod
    def fit(cls, traits: Traits, is_seed: Bools) -> Self:
        """Choose the questions by the items that `is_seed` marks. Only the others can then be counted without bias."""
        amounts, codes = traits.amounts[is_seed], traits.codes[is_seed]
        levels = [
            (j, code)
            for j, counts in enumerate(map(np.bincount, codes.T))
            for code in (*np.argsort(-counts, kind="stable")[: min(MAX_LEVELS, np.count_nonzero(counts))], -1)
        ]
        spaces = [Space.fit(each, is_seed) for each in traits.spaces]
        return cls(Bins.fit(amounts), np.array(levels, np.int64).reshape(-1, 2), Pairs.fit(amounts, codes), spaces)

    def is_consistent(self) -> bool:
        return are_indices(self.levels, 2**31, least=-1)

    @property
    def size(self) -> int:
        """Of its counts."""
        of_spaces = sum(each.size for each in self.spaces)
        return math.prod(self.bins.shape) + len(self.levels) + len(self.pairs.pairs) + of_spaces

    def counted(self, traits: Traits, chosen: Bools | slice = slice(None)) -> Counted:
        amounts, codes = traits.amounts[chosen], traits.codes[chosen]
        histograms = self.bins.histograms(amounts)
        counts = [histograms.counts.ravel()]
        for j, column in enumerate(codes.T):
            asked = self.levels[self.levels[:, 0] == j, 1][:-1]
            own = np.bincount(column, minlength=asked.max(initial=0) + 1)[asked]
            counts.append(np.append(own, len(column) - own.sum()))
        counts.append(self.pairs.counts(amounts, codes))
        placed = []
        for space, points in zip(self.spaces, traits.spaces, strict=True):
            matrix = points.matrix[chosen]
            placed.append(space.placed(matrix))
            counts += [space.members(placed[-1]).sum(axis=0), (matrix > space.median).sum(axis=0)]
        return Counted(np.concatenate(counts).astype(float), histograms.modes, placed)

    def histograms_in(self, counts: Floats) -> Floats:
        return counts[: math.prod(self.bins.shape)].reshape(self.bins.shape)

    def others_in(self, counts: Floats) -> Floats:
        """The counts after the histograms, each of which is of one question."""
        return counts[math.prod(self.bins.shape) :]


class Profile(Record):
    """The questions, and for each normal make-up the counts of its `totals` items.

    Training gives the first make-up. An update that had drifted adds one; any other joins the one that it is like.
    """

    questions: Questions
    counts: Annotated[Floats, Shape("make-ups", "counts")]
    totals: Annotated[Floats, Shape("make-ups")]

    def is_consistent(self) -> bool:
        return self.counts.shape[1] == self.questions.size and len(self.totals) > 0

    @cached_property
    def ranges(self) -> Ranges:
        return self.questions.bins.ranges(self.questions.histograms_in(self.counts[0]))

    def answers(self, counts: Floats) -> Floats:
        """How many answer yes to each question: the `ranges`, the levels, the pairs, and those of the spaces."""
        of_ranges = self.ranges.counts(self.questions.histograms_in(counts))
        return np.concatenate([of_ranges, self.questions.others_in(counts)])

    @cached_property
    def of_pairs(self) -> Ints:
        """The places of the pairs among the questions."""
        return len(self.ranges.column) + len(self.questions.levels) + np.arange(len(self.questions.pairs.pairs))

    @cached_property
    def factors(self) -> Floats:
        """By which each question's p-value is multiplied, since many are asked (Bonferroni, with weights)."""
        weights = np.r_[self.ranges.weight, np.ones(len(self.questions.others_in(self.counts[0])))]
        return np.asarray(weights.sum() / weights)

    @cached_property
    def bars(self) -> Floats:
        """The size from which each question's change is large."""
        bars = np.full(len(self.factors), LARGE)
        bars[self.of_pairs] = LARGE_FOR_PAIRS
        return bars
