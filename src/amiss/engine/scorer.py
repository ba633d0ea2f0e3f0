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
    """All that the scoring of a stream carries from one row to the next."""

    detector: State
    follower: FollowerState
    incidents: PolicyState
    cause: str = ""  # of the last row that was itself strange
    reason: str = ""  # of that row

    @classmethod
    def start(cls, detector: StreamDetector[Items]) -> Self:
        """Make the track of a stream that has had no rows yet."""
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
        """Judge the next items, which stand at these positions of the input."""

    def is_open(self, slot: int) -> bool:
        """Whether the incident in that slot goes on."""


class SelfScoring(StreamDetector[ItemsT]):
    """A detector that follows its own stream, since one score for each item does not say all that it sees."""

    @abstractmethod
    def scorer(self, params: CheckParams, track: Track) -> GroupScorer:
        """Make the scorer that judges its items, and advances the track."""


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
            self._stream_detector = detector
            calibration = cast(Conformal, detector.calibration)
            self._follow = Follower(calibration, detector.stream_params, params, track.follower, track.incidents)

    def __call__(self, items: Items, positions: Sequence[int] | Ints = ()) -> Findings:
        track = self.track
        if track is None:
            return self.judge_alone(self.score(items))
        params = self.params
        scored = self._stream_detector.step(items, track.detector, not params.frozen)
        ranges = changes = None
        if scored.ranges and (params.with_ranges or params.with_changes):
            ranges = scored.ranges()
            if params.with_changes:
                changes = changes_of(ranges)
        rows, compared_with, amiss_count = self._follow(scored)

        blame = {}
        if amiss_count:
            amiss = np.flatnonzero(rows["mark"])
            explanation = scored.explain(amiss, compared_with[amiss])
            # A calm row alarms only because its score is smoothed with those before it, so it takes their reason.
            is_settling = rows["is_calm"] & (rows["mark"] == policy.LONE)
            for row, why in _blame(amiss, scored, explanation).items():
                if is_settling[row] and track.cause:
                    blame[row] = Blame(track.cause, f"settling after {track.reason}")
                else:
                    blame[row] = why
                    track.cause = why.cause
                    track.reason = why.reason
        return Findings(rows, blame, ranges if params.with_ranges else None, changes)

    def is_open(self, slot: int) -> bool:
        return self.track is not None and self.track.incidents.is_open(slot)

    def explain(self, items: Items) -> Explanation:
        """Explain every item, by the same comparison that gives an amiss one its reason."""
        if self.track is None:
            return self.score(items).explain(np.arange(len(items)), None)
        scored = self._stream_detector.step(items, self.track.detector, not self.params.frozen)
        rows, compared_with, _ = self._follow(scored)
        compared_with[rows["mark"] == policy.FINE] = np.nan
        return scored.explain(np.arange(len(items)), compared_with)

    def score(self, items: Items) -> Scores:
        """Score independent items."""
        return self.detector.score(items)

    def judge_alone(self, scored: Scores) -> Findings:
        """Give each score its p-value, as an independent item's, and explain those that alarm."""
        findings = Findings.blank(len(scored.scores))
        p_values = self.calibration.p_values(scored.scores)
        findings.rows["score"] = scored.scores
        findings.rows["p_value"] = p_values
        alarms = (p_values <= self.params.rate).nonzero()[0]
        if len(alarms):
            findings.rows["mark"][alarms] = policy.LONE
            findings.blame = _blame(alarms, scored, scored.explain(alarms, None))
        return findings


def make_scorer(detector: Detector[Items], params: CheckParams, track: Track | None) -> GroupScorer:
    """Make the scorer that follows a detector's stream on this track; or with none, judges its independent items."""
    if track is not None and isinstance(detector, SelfScoring):
        return detector.scorer(params, track)
    return Scorer(detector, params, track)


def _blame(rows: Ints, scored: Scores, explanation: Explanation) -> dict[int, Blame]:
    """Split the explanation of these rows into a `Blame` for each."""
    causes = explanation.causes
    reasons = explanation.reasons
    deviations = explanation.deviations
    if not deviations:  # the detector does not say which parts are off, so each row's cause stands for them
        scores = scored.scores[rows].tolist()
        deviations = [
            [Deviation(cause, score, np.nan, reason)]
            for cause, score, reason in zip(causes, scores, reasons, strict=True)
        ]
    return dict(zip(rows.tolist(), map(Blame, causes, reasons, deviations), strict=True))
