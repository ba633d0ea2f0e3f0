"""What the search and the test ask of a cost."""

from typing import NamedTuple, Protocol

from amiss.core.arrays import Ints
from amiss.signals.changepoints.change import Sort


class Split(NamedTuple):
    """The samples start..stop-1, cut before `row`."""

    start: int
    row: int
    stop: int


class Cost(Protocol):
    """One sort of change in one channel. Gains are on the scale of twice a log-likelihood ratio."""

    sort: Sort
    channel: int
    penalty: float  # the gain that a change needs, if this is the only channel

    def best_splits(self, intervals: Ints, least_gain: float) -> list[Split]:
        """The best split of each of the (intervals, 2) starts and stops, where it gains at least so much."""

    def gain(self, split: Split) -> float:
        """How much better two segments fit than one that does not change; 0 if a side is too short to tell."""

    def gain_beyond_drift(self, split: Split) -> float:
        """The same, if the series may also change gradually. Asked only of a split with a positive `gain`."""
