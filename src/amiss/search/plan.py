"""How hard to search: a little for every item, and more the rarer it then looks, up to an exact search.

A quick search can miss a neighbour, and so only ever makes an item look stranger than it is. Most items look ordinary
even so. The strangest eighth are searched again with eight times the effort, and so on. Each stage then costs the same,
and the cost of an item grows with the logarithm of the number that are stored.

Held-out items go through the same stages, so the false-alarm rate holds whatever the search misses.
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple, Self

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.storage.records import Record, Shape
from amiss.search.index import Index
from amiss.search.inverted_file import Cells
from amiss.search.kmeans import cells_of
from amiss.search.units import UnitVectors

FIRST_EFFORT = 2048  # comparisons with a stored item that every item gets
GROWTH = 8  # each stage spends so many times the effort of the last, on so many times fewer items
MAX_HELD_OUT = 20_000  # items that a plan, and the calibration, are fitted to
MAX_EXACT = 5 * FIRST_EFFORT  # an exact search that costs no more is quicker than the stages would be


class Found(NamedTuple):
    """For each item: its score, and the nearest stored item with its distance."""

    scores: Floats
    nearest: Ints
    distances: Floats


Measure = Callable[[Ints | None, int | None], Found]
"""Searches for the items at some positions, or all; with some effort, or exactly."""


class Plan(Record):
    """The quick stages of a search. An item goes on from one if its score is above `floors` and within `ceilings`.

    Above the ceiling, which is the most that a held-out item scored, it is plainly amiss. So new data that is all
    strange is not all searched exactly. After the last stage comes the exact search.
    """

    cells: Cells | None
    efforts: Annotated[Ints, Shape("stages")]
    floors: Annotated[Floats, Shape("stages")]
    ceilings: Annotated[Floats, Shape("stages")]

    @classmethod
    def exact(cls) -> Self:
        """With no quick stage."""
        return cls(None, np.empty(0, np.int64), np.empty(0), np.empty(0))

    @classmethod
    def fit(cls, measure: Measure, exact_effort: int, cells: Cells | None = None) -> tuple[Self, Floats]:
        """The plan, and the scores that it gives to the held-out items of `measure`."""
        efforts = _efforts(exact_effort)
        floors = np.full(len(efforts), -np.inf)
        ceilings = np.full(len(efforts), np.inf)
        stages = [*efforts, None]
        scores = measure(None, stages[0]).scores
        rows = np.arange(len(scores))
        for stage, effort in enumerate(stages[1:]):
            if stage:  # the first search misses too much for anything to be plain
                ceilings[stage] = scores.max()
            floors[stage] = np.quantile(scores[rows], 1 - 1 / GROWTH) if len(rows) else scores.max()
            rows = rows[scores[rows] > floors[stage]]
            scores[rows] = measure(rows, effort).scores
        return cls(cells, np.array(efforts, np.int64), floors, ceilings), scores

    def is_consistent(self) -> bool:
        return bool(((self.efforts > 0) & (self.efforts < 2**31)).all())

    def suits(self, stored: UnitVectors) -> bool:
        """Whether its cells are those of so many rows, of this width."""
        if self.cells is None:
            return True
        return len(self.cells.members) == len(stored) and self.cells.centres.shape[1] == stored.width

    def run(self, measure: Measure) -> Found:
        """Search for all the items of `measure`, stage by stage."""
        stages = [*self.efforts.tolist(), None]
        found = measure(None, stages[0])
        rows = np.arange(len(found.scores))
        for stage, effort in enumerate(stages[1:]):
            scores = found.scores[rows]
            rows = rows[(scores > self.floors[stage]) & (scores <= self.ceilings[stage])]
            if not len(rows):
                break
            for column, improved in zip(found, measure(rows, effort), strict=True):
                column[rows] = improved
        return found


def index_of(stored: UnitVectors) -> Index:
    """An index to plan a search of. Dense rows are filed in cells if there are enough to repay that."""
    needs_cells = not stored.is_sparse and len(stored) > MAX_EXACT
    return Index(stored, cells_of(stored) if needs_cells else None)


def _efforts(exact_effort: int) -> list[int]:
    """Of the quick stages. One that would cost nearly as much as the exact search is left out."""
    if exact_effort <= MAX_EXACT:
        return []
    efforts = [FIRST_EFFORT]
    while 2 * GROWTH * efforts[-1] < exact_effort:
        efforts.append(GROWTH * efforts[-1])
    return efforts
