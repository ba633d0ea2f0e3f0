"""Changes that the user has judged, as real faults or as not worth a page. Similar changes are then judged alike.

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

TALLER = 1.5  # A dismissal covers changes up to so many times as large.
LONGER = 3.0  # It covers them while they last up to so many times as long.
SPARE_ROWS = 2  # They may last so many rows beyond that, since one row is a poor measure of length.


class Example(MutableRecord):
    """One change of one part, with the user's verdict on it."""

    part: str  # a metric, a channel, or what a log's incident blames
    is_fault: bool
    change: float  # from the expected value, at its furthest. NaN if it is no number, as a gap or a new level is not.
    rows: int  # that it lasted
    gist: str = ""  # what it was, if it is no number
    left: float = 0.0  # the least share of its expected value that a fall left
    least_spike: float = 0.0  # These two are thresholds for a fault that was missed, as `KnownFault` describes them.
    least_mean: float = 0.0
    incident: int = 0  # the monitor's incident that it came from. While that goes on, `rows` grows with it.

    def distance(self, deviation: Deviation, rows: int) -> float:
        """Return how far a deviation is from this example, after so many `rows` of an incident, as a log ratio.

        It is infinite if the example does not apply. A dismissal covers what is milder, and a fault what is stronger.
        """
        is_longer = rows > LONGER * self.rows + SPARE_ROWS
        if deviation.part != self.part or (is_longer and not self.is_fault):
            return math.inf
        if self.gist or math.isnan(deviation.change):
            return 0.0 if self.gist == gist_of(deviation) else math.inf
        # At night a fall may be small in size, and yet leave nothing.
        if not self.is_fault and TALLER * share_left(deviation) < self.left:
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
    """Describe a deviation that is no number, such as a gap, without what was expected. A number's gist is empty."""
    return "" if math.isfinite(deviation.change) else deviation.phrase.partition(", expected")[0]


def nearest(examples: Iterable[Example], deviation: Deviation, rows: int = 0) -> Example | None:
    """The example that decides a deviation, if any applies. Of equals, it is the latest."""
    best = None
    least = math.inf
    for example in examples:
        distance = example.distance(deviation, rows)
        if distance <= least and math.isfinite(distance):
            best = example
            least = distance
    return best


def fault_in(ranges: Floats, names: Sequence[str]) -> Example | None:
    """Find the fault in rows that are said to hold one: the change that lay furthest beyond its metric's usual range.

    `ranges` is (rows, metrics, 4), as `Scores.ranges` has it. Returns None if every value stayed within its range.
    """
    changes = ranges[:, :, VALUE] - ranges[:, :, EXPECTED]
    rooms = ranges[:, :, HIGH] - ranges[:, :, EXPECTED]
    sizes = np.divide(np.abs(changes), rooms, out=np.zeros(rooms.shape), where=rooms > 0)
    row, j = np.unravel_index(sizes.argmax(), sizes.shape)
    if sizes[row, j] > 1:
        return Example(names[int(j)], is_fault=True, change=float(changes[row, j]), rows=len(ranges))
    return None


def faults_of(examples: Iterable[Example]) -> dict[str, list[KnownFault]]:
    """For each part, the changes that were real faults, oldest first."""
    faults: dict[str, list[KnownFault]] = {}
    for example in examples:
        if example.is_fault and not example.gist:
            fault = KnownFault(example.change, example.least_spike, example.least_mean)
            faults.setdefault(example.part, []).append(fault)
    return faults
