"""Changes that their owner has judged: real faults, and those that were not worth a page. Their like is judged alike.

No detector can tell a harmless spike from a harmful one by its shape. An example comes from an answer to the monitor,
or from a history whose faults are marked.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.storage.records import MutableRecord
from amiss.detector import Deviation
from amiss.series.evidence import EXPECTED, HIGH, VALUE
from amiss.series.habits import LIKE_FAULT
from amiss.series.state import KnownFault

TALLER = 1.5  # times a dismissed change, at most, for another to be its like;
LONGER = 3.0  # and so many times as long,
SPARE_ROWS = 2  # with so many rows more


class Example(MutableRecord):
    part: str  # a metric, a channel, or what a log's incident blames
    is_fault: bool
    change: float  # from the expected value, at its furthest. NaN if it is no number, as a gap or a new level is not.
    rows: int  # that it lasted
    gist: str = ""  # what it was, if it is no number
    left: float = 0.0  # the least share of its expected value that a fall left
    least_spike: float = 0.0  # of a fault that was missed: the change from which its like is told, in one row,
    least_mean: float = 0.0  # or else in the running mean of some
    incident: int = 0  # the monitor's incident that it came from. While that goes on, `rows` grows with it.

    def distance(self, deviation: Deviation, rows: int) -> float:
        """How unlike it a deviation is, after so many rows of an incident. Infinite, if it does not apply.

        A dismissal covers what is milder, and a fault what is stronger.
        """
        is_longer = rows > LONGER * self.rows + SPARE_ROWS
        if deviation.part != self.part or (is_longer and not self.is_fault):
            return math.inf
        if self.gist or math.isnan(deviation.change):
            return 0.0 if self.gist == gist_of(deviation) else math.inf
        if not self.is_fault and TALLER * share_left(deviation) < self.left:  # as at night, a small fall may be total
            return math.inf
        ratio = deviation.change / self.change
        is_covered = ratio * LIKE_FAULT >= 1 if self.is_fault else 0 < ratio <= TALLER
        return abs(math.log(ratio)) if is_covered else math.inf

    def is_consistent(self) -> bool:
        return bool(self.gist) or abs(self.change) > 0


def share_left(deviation: Deviation) -> float:
    """How much of its expected value a fall has left; or 1, for any other change."""
    is_fall = deviation.change < 0 < deviation.expected
    return max(1 + deviation.change / deviation.expected, 0.0) if is_fall else 1.0


def gist_of(deviation: Deviation) -> str:
    """What a deviation is, without what was expected, if it is no number."""
    return "" if math.isfinite(deviation.change) else deviation.phrase.partition(", expected")[0]


def nearest(examples: Iterable[Example], deviation: Deviation, rows: int = 0) -> Example | None:
    """The example that decides a deviation, if any applies. Of equals, it is the latest."""
    found = None
    least = math.inf
    for example in examples:
        distance = example.distance(deviation, rows)
        if distance <= least and math.isfinite(distance):
            found = example
            least = distance
    return found


def fault_in(ranges: Floats, names: Sequence[str]) -> Example | None:
    """The fault in some rows that are said to hold one: the change that lay furthest beyond its metric's usual range.

    `ranges` are the rows' `Scores.ranges`. There is none if all stayed within those.
    """
    changes = ranges[:, :, VALUE] - ranges[:, :, EXPECTED]
    rooms = ranges[:, :, HIGH] - ranges[:, :, EXPECTED]
    sizes = np.divide(np.abs(changes), rooms, out=np.zeros(rooms.shape), where=rooms > 0)
    row, j = np.unravel_index(sizes.argmax(), sizes.shape)
    return Example(names[int(j)], True, float(changes[row, j]), len(ranges)) if sizes[row, j] > 1 else None


def faults_of(examples: Iterable[Example]) -> dict[str, list[KnownFault]]:
    """For each part, the changes that were real faults, oldest first."""
    found: dict[str, list[KnownFault]] = {}
    for example in examples:
        if example.is_fault and not example.gist:
            found.setdefault(example.part, []).append(
                KnownFault(example.change, example.least_spike, example.least_mean)
            )
    return found
