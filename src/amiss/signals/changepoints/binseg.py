"""The search: binary segmentation, on ever shorter overlapping intervals where a whole segment shows no change."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from amiss.core.arrays import Ints
from amiss.signals.changepoints.change import Change
from amiss.signals.changepoints.costs.base import Cost, Split
from amiss.signals.changepoints.significance import Significance

MIN_INTERVAL = 12  # samples


class BinarySegmentation:
    """Below, `bounds` are 0, the rows of the changes so far, and the length."""

    def __init__(self, costs: Sequence[Cost], test: Significance) -> None:
        self.costs = costs
        self.test = test
        self._judged: dict[Split, Change] = {}

    def changes(self, length: int) -> list[Change]:
        """In order of row. Each passes the test between its two neighbours."""
        bounds = self._divided(length)
        self._move(bounds)
        return self._pruned(bounds)

    def _divided(self, length: int) -> list[int]:
        """Cut the series, and then each segment, until none holds a change."""
        bounds = [0, length]
        segments = [(0, length)]
        while segments:
            start, stop = segments.pop()
            rows = self._cuts(start, stop)
            if rows:
                bounds += rows
                segments += pairwise([start, *rows, stop])
        return sorted(bounds)

    def _cuts(self, start: int, stop: int) -> list[int]:
        """The changes in the longest intervals that show any. A regime that returns hides from the whole segment."""
        parts = 1
        while stop - start >= parts * MIN_INTERVAL:
            rows: list[int] = []
            for _, split in self._passing(_overlapping(start, stop, parts)):
                if not any(split.start < row < split.stop for row in rows):
                    rows.append(split.row)
            if rows:
                return sorted(rows)
            parts *= 2
        return []

    def _move(self, bounds: list[int]) -> None:
        """Place each change again between its neighbours, which may have pulled it aside when it was first found."""
        for at in range(1, len(bounds) - 1):
            current = Split(*bounds[at - 1 : at + 2])
            passing = self._passing(np.array([[current.start, current.stop]]))
            if passing:
                strength, best = passing[0]
                if strength >= self._judge(current).strength:
                    bounds[at] = best.row

    def _pruned(self, bounds: list[int]) -> list[Change]:
        """Drop the weakest change until all pass."""
        while len(bounds) > 2:
            changes = [self._judge(Split(*bounds[at : at + 3])) for at in range(len(bounds) - 2)]
            weakest = min(changes, key=lambda change: change.strength)
            if weakest.strength >= 1:
                return changes
            bounds.remove(weakest.row)
        return []

    def _passing(self, intervals: Ints) -> list[tuple[float, Split]]:
        """Each cost's best split of each interval, with its strength, if it passes. The strongest comes first."""
        passing = []
        for cost in self.costs:
            for split in cost.best_splits(intervals, self.test.bar(cost)):
                strength = self.test.strength(cost, split)
                if strength >= 1:
                    passing.append((strength, split))
        return sorted(passing, reverse=True)

    def _judge(self, split: Split) -> Change:
        """A split as a change of the sort, and in the channel, where it is strongest."""
        if split not in self._judged:
            changes = (
                Change(split.row, cost.sort, cost.channel, self.test.strength(cost, split)) for cost in self.costs
            )
            self._judged[split] = max(changes, key=lambda change: change.strength)
        return self._judged[split]


def _overlapping(start: int, stop: int, parts: int) -> Ints:
    """(intervals, 2): equal parts of a segment, and those that lie halfway between them."""
    edges = start + np.arange(2 * parts + 1) * (stop - start) // (2 * parts)
    return np.column_stack([edges[:-2], edges[2:]])
