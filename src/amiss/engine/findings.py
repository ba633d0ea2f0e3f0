"""What a scorer makes of some items."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from amiss.core.arrays import Floats, Ints, Records, Singles, record_type
from amiss.detector import Deviation

FINDING = record_type(
    score=np.float64,
    p_value=np.float64,
    severity=np.float64,  # what the row adds to its incident's; once it is concluded, that incident's so far
    incident=np.int64,  # its number, or 0
    mark=np.int32,  # one of those in `alerting.policy`
    slot=np.int16,  # of its incident
    is_shifted=np.bool_,
    is_calm=np.bool_,  # the row itself is unremarkable, whatever the rows before it were
)


class Blame(NamedTuple):
    """Why an item is amiss."""

    cause: str
    reason: str
    deviations: Sequence[Deviation] = ()  # none if the row is amiss only because of the rows before it
    incident_reason: str | None = None  # of its incident so far


class Findings(msgspec.Struct, gc=False):
    """The scores, marks and reasons of some items of one group, which it counts from 0."""

    rows: Records  # a `FINDING` for each item
    blame: dict[int, Blame]  # for each item that is amiss
    ranges: Floats | None = None  # `Scores.ranges`, if they were asked for
    changes: Singles | None = None  # `evidence.changes_of` those, if they were

    @classmethod
    def blank(cls, count: int) -> Self:
        """Make the findings of so many items, all marked as fine."""
        return cls(np.zeros(count, FINDING), {})

    def fill(self, places: Ints, part: "Findings") -> None:
        """Take in the findings of the items at these places."""
        self.rows[places] = part.rows
        self.blame.update({int(places[at]): why for at, why in part.blame.items()})
        if part.ranges is not None:
            if self.ranges is None:
                self.ranges = np.full((len(self.rows), *part.ranges.shape[1:]), np.nan)
            self.ranges[places] = part.ranges
        if part.changes is not None:
            if self.changes is None:
                self.changes = np.full((len(self.rows), *part.changes.shape[1:]), np.nan, np.float32)
            self.changes[places] = part.changes
