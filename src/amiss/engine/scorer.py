"""Judge one group's items: score, calibrate, follow the stream, and explain what is amiss."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Annotated, NamedTuple, Protocol, Self, cast

import msgspec
import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss.base import Detector, Deviation, Explanation, Items, Scores
from amiss.calibration.conformal import Conformal
from amiss.engine.params import CheckParams
from amiss.storage.records import MutableRecord, Shape
from amiss.streaming import budget, incidents, threshold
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
        params = detector.stream_params
        return params is not None and detector.suits(self.detector) and self.follower.suits(params)


class Blame(NamedTuple):
    """Why an item is amiss."""

    cause: str
    reason: str
    deviations: Sequence[Deviation] = ()  # none if the row is amiss only because of the rows before it
    incident_reason: str | None = None  # of its incident so far


class Findings(msgspec.Struct, gc=False):
    numbers: Floats  # (items, FINDINGS), in the columns that `streaming.threshold` names
    blame: dict[int, Blame]  # for each item that is amiss
    ranges: Floats | None = None  # `Detector.ranges`, if they were asked for

    def fill(self, rows: Ints, part: "Findings") -> None:
        """Take in the findings of some of the items."""
        self.numbers[rows] = part.numbers
        self.blame.update({int(rows[at]): why for at, why in part.blame.items()})
        if part.ranges is not None:
            if self.ranges is None:
                self.ranges = np.full((len(self.numbers), *part.ranges.shape[1:]), np.nan)
            self.ranges[rows] = part.ranges


class GroupScorer(Protocol):
    """Judges one group's items. Each call carries a stream on from the last."""

    def __call__(self, items: Items, positions: Sequence[int] | Ints) -> Findings:
        """`positions` are the items' own in the input."""

    def ages(self) -> Sequence[float]:
        """Of the incidents in each slot; 0 where none is open."""


class Scorer:
    """One detector at one rate and budget."""

    def __init__(self, detector: Detector[Items], params: CheckParams, track: Track | None = None) -> None:
        self.detector, self.params, self.track = detector, params, None
        self._score = detector.score if params.frozen else detector.follow
        if (stream_params := detector.stream_params) and not detector.own_scorer:
            self.track, calibration = track or Track.start(detector), cast(Conformal, detector.calibration)
            rules = params.rate, budget.per_second(params.budget), params.frozen
            self._follow = threshold.follower(calibration, stream_params, *rules, self.track.follower)

    def __call__(self, items: Items, positions: Sequence[int] | Ints = ()) -> Findings:
        if (track := self.track) is None:
            return self.judge_alone(self.detector.score(items, self.detector.start()))
        params = self.params
        ranges = self.detector.ranges(items, track.detector.copy(), not params.frozen) if params.with_ranges else None
        scored = self._score(items, track.detector)
        numbers, recent, amiss = self._follow(scored)
        blame = {}
        if amiss:
            rows = np.flatnonzero(numbers[:, MARK])
            for row, why in _blame(rows, scored, scored.explain(rows, recent[rows])).items():
                if numbers[row, IS_CALM] and track.cause and numbers[row, MARK] == incidents.LONE:
                    blame[row] = Blame(track.cause, f"settling after {track.reason}")
                else:
                    blame[row], track.cause, track.reason = why, why.cause, why.reason
        return Findings(numbers, blame, ranges)

    def ages(self) -> Sequence[float]:
        assert self.track is not None
        return list(self.track.follower.incidents[incidents.AGES : incidents.QUIETS])

    def explain(self, items: Items) -> Explanation:
        """Explain every item, by the same comparison that gives an amiss one its reason."""
        scored = self._score(items, self.track.detector if self.track else self.detector.start())
        if self.track is None:
            return scored.explain(np.arange(len(items)), None)
        numbers, recent, _ = self._follow(scored)
        return scored.explain(np.arange(len(items)), np.where(numbers[:, [MARK]] == incidents.FINE, np.nan, recent))

    def judge_alone(self, scored: Scores) -> Findings:
        """Give each score its p-value, as an independent item's, and explain those that alarm."""
        numbers, blame = np.zeros((len(scored.scores), FINDINGS)), {}
        numbers[:, SCORE] = scored.scores
        numbers[:, P_VALUE] = p_values = self.detector.calibration.p_values(scored.scores)
        if len(rows := (p_values <= self.params.rate).nonzero()[0]):
            numbers[rows, MARK] = incidents.LONE
            blame = _blame(rows, scored, scored.explain(rows, None))
        return Findings(numbers, blame)


def following(detector: Detector[Items], params: CheckParams, track: Track | None) -> GroupScorer:
    """What follows a detector's stream on this track; or with none, judges its independent items."""
    if detector.own_scorer and track is not None:
        return cast(GroupScorer, resolve_name(detector.own_scorer)(detector, params, track))
    return Scorer(detector, params, track)


def _blame(rows: Ints, scored: Scores, found: Explanation) -> dict[int, Blame]:
    deviations = found.deviations or [
        [Deviation(cause, score, np.nan, reason)]
        for cause, score, reason in zip(found.causes, scored.scores[rows].tolist(), found.reasons, strict=True)
    ]
    return dict(zip(rows.tolist(), map(Blame, found.causes, found.reasons, deviations), strict=True))
