"""Judge one group's items: score, calibrate, follow the stream, and explain what is amiss."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Protocol, Self, cast

import numpy as np

from amiss.alerting import policy
from amiss.alerting.policy import PolicyState
from amiss.core.arrays import Ints
from amiss.core.calibration.conformal import Conformal
from amiss.core.storage.records import MutableRecord
from amiss.detector import Detector, Deviation, Explanation, Items, ItemsT, Scores, State, StreamDetector
from amiss.engine.findings import Blame, Findings
from amiss.engine.follower import Follower, FollowerState
from amiss.engine.params import CheckParams
from amiss.series.evidence import changes_of


class Track(MutableRecord):
    """All that a stream carries from one row to the next."""

    detector: State
    follower: FollowerState
    incidents: PolicyState
    cause: str = ""  # of the last row that was itself strange
    reason: str = ""

    @classmethod
    def start(cls, detector: StreamDetector[Items]) -> Self:
        params = detector.stream_params
        assert params is not None
        return cls(detector.start(), FollowerState.start(params.dimensions), PolicyState.start())

    def suits(self, detector: StreamDetector[Items]) -> bool:
        """Whether its arrays have the shapes that the detector's kernels will index."""
        params = detector.stream_params
        return (
            params is not None
            and detector.suits(self.detector)
            and len(self.follower.recent) == params.dimensions
            and len(self.incidents.channels) in (1, params.columns + 1)
        )


class GroupScorer(Protocol):
    """Judges one group's items. Each call carries a stream on from the last."""

    def __call__(self, items: Items, positions: Sequence[int] | Ints) -> Findings:
        """`positions` are the items' own in the input."""

    def is_open(self, slot: int) -> bool:
        """Whether the incident in that slot goes on."""


class SelfScoring(StreamDetector[ItemsT]):
    """A detector that follows its own stream, since one score for each item does not say all that it sees."""

    @abstractmethod
    def scorer(self, params: CheckParams, track: Track) -> GroupScorer:
        """What judges its items, and advances the track."""


class Scorer:
    """One detector at one rate and budget. It follows a stream on a `track`; with none, it judges each item alone."""

    def __init__(self, detector: Detector[Items], params: CheckParams, track: Track | None = None) -> None:
        self.detector = detector
        self.calibration = detector.calibration
        self.params = params
        self.track = None
        if track is not None and isinstance(detector, StreamDetector) and not isinstance(detector, SelfScoring):
            assert detector.stream_params is not None
            self.track = track
            self._stream = detector
            calibration = cast(Conformal, detector.calibration)
            self._follow = Follower(calibration, detector.stream_params, params, track.follower, track.incidents)

    def __call__(self, items: Items, positions: Sequence[int] | Ints = ()) -> Findings:
        if (track := self.track) is None:
            return self.judge_alone(self.score(items))
        scored = self._stream.step(items, track.detector, not self.params.frozen)
        ranges = changes = None
        if scored.ranges and (self.params.with_ranges or self.params.with_changes):
            ranges = scored.ranges()
            changes = changes_of(ranges) if self.params.with_changes else None
        found, recent, amiss = self._follow(scored)
        blame = {}
        if amiss:
            rows = np.flatnonzero(found["mark"])
            is_settling = found["is_calm"] & (found["mark"] == policy.LONE)
            for row, why in _blame(rows, scored, scored.explain(rows, recent[rows])).items():
                if is_settling[row] and track.cause:
                    blame[row] = Blame(track.cause, f"settling after {track.reason}")
                else:
                    blame[row], track.cause, track.reason = why, why.cause, why.reason
        return Findings(found, blame, ranges if self.params.with_ranges else None, changes)

    def is_open(self, slot: int) -> bool:
        return self.track is not None and self.track.incidents.is_open(slot)

    def explain(self, items: Items) -> Explanation:
        """Explain every item, by the same comparison that gives an amiss one its reason."""
        if self.track is None:
            return self.score(items).explain(np.arange(len(items)), None)
        scored = self._stream.step(items, self.track.detector, not self.params.frozen)
        found, recent, _ = self._follow(scored)
        recent[found["mark"] == policy.FINE] = np.nan
        return scored.explain(np.arange(len(items)), recent)

    def score(self, items: Items) -> Scores:
        """Of independent items."""
        return self.detector.score(items)

    def judge_alone(self, scored: Scores) -> Findings:
        """Give each score its p-value, as an independent item's, and explain those that alarm."""
        findings = Findings.blank(len(scored.scores))
        p_values = self.calibration.p_values(scored.scores)
        findings.rows["score"] = scored.scores
        findings.rows["p_value"] = p_values
        if len(rows := (p_values <= self.params.rate).nonzero()[0]):
            findings.rows["mark"][rows] = policy.LONE
            findings.blame = _blame(rows, scored, scored.explain(rows, None))
        return findings


def make_scorer(detector: Detector[Items], params: CheckParams, track: Track | None) -> GroupScorer:
    """What follows a detector's stream on this track; or with none, judges its independent items."""
    if track is not None and isinstance(detector, SelfScoring):
        return detector.scorer(params, track)
    return Scorer(detector, params, track)


def _blame(rows: Ints, scored: Scores, found: Explanation) -> dict[int, Blame]:
    deviations = found.deviations or [
        [Deviation(cause, score, np.nan, reason)]
        for cause, score, reason in zip(found.causes, scored.scores[rows].tolist(), found.reasons, strict=True)
    ]
    return dict(zip(rows.tolist(), map(Blame, found.causes, found.reasons, deviations), strict=True))
