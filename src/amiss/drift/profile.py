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

MAX_LEVELS = 100  # The commonest so many levels of a category have a question each.
LARGE = 0.4  # A change of this Cohen's h is large: from 5% to 17%, or from 50% to 69%.
LARGE_FOR_PAIRS = 0.3  # A pair's share can move less. This is what the loss of a correlation of 0.5 gives.
OTHER_LEVELS = -1  # Stands in place of a level's code, in the question about all levels that have none.


class Counted(NamedTuple):
    counts: Floats  # the histograms' bins, the levels, the pairs, and each space's clusters and axes
    modes: Floats  # of the histograms
    placed: list[Placed]  # in each space


class Questions(Record):
    """All that is asked of an item. Their *counts* are one flat array, in the order of these fields."""

    bins: Bins
    levels: Annotated[Ints, Shape("levels", 2)]  # a category, and a level's code or −1 for all others
    pairs: Pairs
    spaces: list[Space]

    @classmethod
    def fit(cls, traits: Traits, is_seed: Bools) -> Self:
        """Choose the questions by the items that `is_seed` marks. Only the others can then be counted without bias."""
        amounts = traits.amounts[is_seed]
        codes = traits.codes[is_seed]
        levels = []
        for j, column in enumerate(codes.T):
            counts = np.bincount(column)
            commonest = np.argsort(-counts, kind="stable")[: min(MAX_LEVELS, np.count_nonzero(counts))]
            levels += [(j, code) for code in (*commonest, OTHER_LEVELS)]
        spaces = [Space.fit(points, is_seed) for points in traits.spaces]
        return cls(Bins.fit(amounts), np.array(levels, np.int64).reshape(-1, 2), Pairs.fit(amounts, codes), spaces)

    def is_consistent(self) -> bool:
        return are_indices(self.levels, 2**31, least=OTHER_LEVELS)

    @property
    def size(self) -> int:
        """The length of the counts."""
        of_spaces = sum(space.size for space in self.spaces)
        return math.prod(self.bins.shape) + len(self.levels) + len(self.pairs.pairs) + of_spaces

    def named_levels(self, category: int) -> Ints:
        """The codes of a category's levels that have a question of their own."""
        return np.asarray(self.levels[self.levels[:, 0] == category, 1][:-1])

    def counted(self, traits: Traits, chosen: Bools | slice = slice(None)) -> Counted:
        """Count the answers of the `chosen` items."""
        amounts = traits.amounts[chosen]
        codes = traits.codes[chosen]
        histograms = self.bins.histograms(amounts)
        counts = [histograms.counts.ravel()]
        for j, column in enumerate(codes.T):
            asked = self.named_levels(j)
            of_levels = np.bincount(column, minlength=asked.max(initial=0) + 1)[asked]
            counts.append(np.append(of_levels, len(column) - of_levels.sum()))
        counts.append(self.pairs.counts(amounts, codes))
        placed = []
        for space, points in zip(self.spaces, traits.spaces, strict=True):
            matrix = points.matrix[chosen]
            placed.append(space.placed(matrix))
            counts += [space.members(placed[-1]).sum(axis=0), (matrix > space.median).sum(axis=0)]
        return Counted(np.concatenate(counts).astype(float), histograms.modes, placed)

    def histograms_in(self, counts: Floats) -> Floats:
        """The counts of the numeric columns, as (columns, bins). A range of those bins is one question."""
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
        """The factor of each question's p-value, since many are asked: Bonferroni's correction, with weights."""
        weights = np.r_[self.ranges.weight, np.ones(len(self.questions.others_in(self.counts[0])))]
        return np.asarray(weights.sum() / weights)

    @cached_property
    def bars(self) -> Floats:
        """The size from which each question's change is large."""
        bars = np.full(len(self.factors), LARGE)
        bars[self.of_pairs] = LARGE_FOR_PAIRS
        return bars
