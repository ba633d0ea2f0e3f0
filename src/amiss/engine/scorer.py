"""Judge one group's items: score, calibrate, follow the stream, and explain what is amiss."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Protocol, Self, cast

import msgspec
import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss.base import Detector, Explanation, Items, Scores
from amiss.calibration.conformal import Conformal
from amiss.storage.records import MutableRecord, Shape
from amiss.streaming import incidents, threshold
from amiss.streaming.threshold import FINDINGS, IS_CALM, MARK, P_VALUE, SCORE


class Track(MutableRecord):
    """All that a stream carries from one row to the next."""

    detector: Annotated[Floats, Shape()]
    follower: threshold.Memory
    cause: str = ""  # of the last row that was itself strange
    reason: str = ""

    @classmethod
    def start(cls, detector: Detector[Items]) -> Self:
        assert detector.stream_params is not None
        return cls(detector.start(), threshold.Memory.start(detector.stream_params))

    def suits(self, detector: Detector[Items]) -> bool:
        """Whether its arrays have the shapes that the detector's kernels will index."""
        return (
            detector.stream_params is not None
            and self.detector.shape == detector.start().shape
            and len(self.follower.recent) == detector.stream_params.dimensions
        )


class Blame(NamedTuple):
    """Why an item is amiss."""

    cause: str
    reason: str
    change: float  # from the cause's expected value, or NaN
    settling: bool = False  # the row is amiss only because of the rows before it, and has their cause


class Findings(msgspec.Struct, gc=False):
    numbers: Floats  # (items, FINDINGS), in the columns that `streaming.threshold` names
    blame: dict[int, Blame]  # for each item that is amiss

    def fill(self, rows: Ints, part: "Findings") -> None:
        """Take in the findings of some of the items."""
        self.numbers[rows] = part.numbers
        self.blame.update({int(rows[at]): why for at, why in part.blame.items()})


class GroupScorer(Protocol):
    """Judges one group's items. Each call carries a stream on from the last."""

    def __call__(self, items: Items, positions: Sequence[int] | Ints) -> Findings:
        """`positions` are the items' own in the input."""

    def is_open(self) -> bool:
        """Whether an incident is."""


class Scorer:
    """One detector at one rate."""

    def __init__(self, detector: Detector[Items], rate: float, frozen: bool, track: Track | None = None) -> None:
        self.detector, self.rate, self.track = detector, rate, None
        if stream_params := detector.stream_params:
            self.track, calibration = track or Track.start(detector), cast(Conformal, detector.calibration)
            self._follow = threshold.follower(calibration, stream_params, rate, frozen, self.track.follower)
            self._incident_memory = self.track.follower.incidents.data

    def __call__(self, items: Items, positions: Sequence[int] | Ints = ()) -> Findings:
        if (track := self.track) is None:
            return self._alone(self.detector.score(items, self.detector.start()))
        scored = self.detector.score(items, track.detector)
        numbers, recent, amiss = self._follow(scored.scores, scored.points)
        blame = {}
        if amiss:
            rows = np.flatnonzero(numbers[:, MARK])
            for row, why in _blame(rows, scored.explain(rows, recent[rows])).items():
                if numbers[row, IS_CALM] and track.cause:
                    blame[row] = Blame(track.cause, f"settling after {track.reason}", np.nan, settling=True)
                else:
                    blame[row], track.cause, track.reason = why, why.cause, why.reason
        return Findings(numbers, blame)

    def is_open(self) -> bool:
        return self._incident_memory[incidents.OPEN] == 1

    def explain(self, items: Items) -> Explanation:
        """Explain every item, by the same comparison that gives an amiss one its reason."""
        memory = self.track.detector if self.track else self.detector.start()
        scored = self.detector.score(items, memory)
        return scored.explain(
            np.arange(len(items)), self._follow(scored.scores, scored.points)[1] if self.track else None
        )

    def _alone(self, scored: Scores) -> Findings:
        numbers, blame = np.zeros((len(scored.scores), FINDINGS)), {}
        numbers[:, SCORE] = scored.scores
        numbers[:, P_VALUE] = p_values = self.detector.calibration.p_values(scored.scores)
        if len(rows := (p_values <= self.rate).nonzero()[0]):
            numbers[rows, MARK] = incidents.LONE
            blame = _blame(rows, scored.explain(rows, None))
        return Findings(numbers, blame)


def _blame(rows: Ints, found: Explanation) -> dict[int, Blame]:
    changes = [np.nan] * len(rows) if found.changes is None else found.changes.tolist()
    return dict(zip(rows.tolist(), map(Blame, found.causes, found.reasons, changes), strict=True))
