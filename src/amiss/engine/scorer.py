"""Judge one group's items: score, calibrate, follow the stream, and explain what is amiss."""

from typing import Annotated, Any, NamedTuple, Self, cast

import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss.base import Detector, Explanation, Scores
from amiss.calibration import Conformal
from amiss.errors import AmissError
from amiss.storage.records import MutableRecord, Shape
from amiss.streaming import incidents, threshold
from amiss.streaming.threshold import IS_CALM, IS_SHIFTED, MARK, P_VALUE, SCORE


def check_rate(rate: float) -> float:
    if not isinstance(rate, int | float | np.floating) or not 0 < rate < 1:
        raise AmissError(f"the rate must lie between 0 and 1, not {rate!r}; 0.01 means 1% false alarms")
    return float(rate)


class Track(MutableRecord):
    """All that a stream carries from one row to the next."""

    detector: Annotated[Floats, Shape()]
    follower: threshold.Memory
    cause: str = ""  # of the last row that was itself strange
    reason: str = ""

    @classmethod
    def start(cls, detector: Detector[Any]) -> Self | None:
        stream_params = detector.stream_params
        return None if stream_params is None else cls(detector.start(), threshold.Memory.start(stream_params))

    def suits(self, detector: Detector[Any]) -> bool:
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


class Findings(NamedTuple):
    numbers: Floats  # (items, 5), in the columns that `calibration.following` names
    blame: dict[int, Blame]  # for each item that is amiss


class Scorer:
    """One detector at one rate. Each call carries the stream on from the last."""

    def __init__(self, detector: Detector[Any], rate: float, frozen: bool, track: Track | None = None) -> None:
        self.detector, self.rate, self.frozen = detector, rate, frozen
        self.track = track or Track.start(detector)
        if stream_params := detector.stream_params:
            calibration = cast(Conformal, detector.calibration)
            self.ranks, self.rules = calibration.ranks, threshold.Rules.of(calibration, stream_params, rate, frozen)

    def __call__(self, items: Any) -> Findings:
        if (track := self.track) is None:
            return self._alone(self.detector.score(items, self.detector.start()))
        scores, explain, points = self.detector.score(items, track.detector)
        numbers, recent, amiss = threshold.follow(scores, points, self.ranks, self.rules, track.follower)
        blame = {}
        if amiss:
            rows = np.flatnonzero(numbers[:, MARK])
            for row, why in _blame(rows, explain(rows, recent[rows])).items():
                if numbers[row, IS_CALM] and track.cause:
                    blame[row] = Blame(track.cause, f"settling after {track.reason}", np.nan, settling=True)
                else:
                    blame[row], track.cause, track.reason = why, why.cause, why.reason
        return Findings(numbers, blame)

    def explain(self, items: Any) -> Explanation:
        """Explain every item, by the same comparison that gives an amiss one its reason."""
        if (track := self.track) is None:
            return self.detector.score(items, self.detector.start()).explain(np.arange(len(items)), None)
        scores, explain, points = self.detector.score(items, track.detector)
        return explain(
            np.arange(len(items)), threshold.follow(scores, points, self.ranks, self.rules, track.follower)[1]
        )

    def aside(self, items: Any) -> Findings:
        """Judge rows that come too late for the stream, against the baseline, and remember nothing of them."""
        numbers, blame = Scorer(self.detector, self.rate, frozen=True)(items)
        alarms = numbers[:, P_VALUE] <= self.rate
        numbers[:, IS_SHIFTED], numbers[:, MARK] = False, alarms * incidents.LONE
        return Findings(numbers, {row: why for row, why in blame.items() if alarms[row]})

    def _alone(self, reading: Scores) -> Findings:
        numbers, blame = np.zeros((len(reading.scores), 5)), {}
        numbers[:, SCORE] = reading.scores
        numbers[:, P_VALUE] = p_values = self.detector.calibration.p_values(reading.scores)
        if len(rows := (p_values <= self.rate).nonzero()[0]):
            numbers[rows, MARK] = incidents.LONE
            blame = _blame(rows, reading.explain(rows, None))
        return Findings(numbers, blame)


def _blame(rows: Ints, found: Explanation) -> dict[int, Blame]:
    changes = [np.nan] * len(rows) if found.changes is None else found.changes.tolist()
    return dict(zip(rows.tolist(), map(Blame, found.causes, found.reasons, changes), strict=True))
