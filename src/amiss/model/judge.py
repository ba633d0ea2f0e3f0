"""Judge one group's items: score, calibrate, follow the stream, and explain what is amiss."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from amiss.arrays import Bools, Floats, Ints
from amiss.calibration import following, incidents
from amiss.detector import Detector, Explanation, Reading
from amiss.errors import AmissError

SETTLING = "settling after "


def check_rate(rate: float) -> float:
    if not isinstance(rate, int | float | np.floating) or not 0 < rate < 1:
        raise AmissError(f"the rate must lie between 0 and 1, not {rate!r}; 0.01 means 1% false alarms")
    return float(rate)


@dataclass
class Track:
    """All that a stream carries from one row to the next."""

    detector: Floats
    follower: following.Memory
    incidents: Ints
    cause: str = ""  # of the last row that was itself strange
    reason: str = ""

    @classmethod
    def start(cls, detector: Detector[Any]) -> Self | None:
        pace = detector.pace
        return (
            None if pace is None else cls(detector.start(), following.Memory.start(pace), incidents.start())
        )


class Findings(NamedTuple):
    scores: Floats
    p_values: Floats
    shifted: Bools
    marks: Ints  # see `calibration.incidents`
    blame: dict[int, tuple[str, str]]  # the cause and the reason of each row that is amiss


class Judge:
    """One detector at one rate. Each call carries the stream on from the last."""

    def __init__(
        self, detector: Detector[Any], rate: float, frozen: bool, track: Track | None = None
    ) -> None:
        self.detector, self.rate = detector, rate
        self.track = track or Track.start(detector)
        if pace := detector.pace:
            self.rules = following.Rules.of(detector.calibration, pace, rate, frozen)

    def __call__(self, items: Any) -> Findings:
        if self.track is None:
            return self._alone(self.detector.read(items, self.detector.start()))
        return self._in_stream(self.detector.read(items, self.track.detector), self.track)[0]

    def explain(self, items: Any) -> Explanation:
        """Explain every item, by the same comparison that gives an amiss one its reason."""
        every = np.arange(len(items))
        if self.track is None:
            return self.detector.read(items, self.detector.start()).explain(every, None)
        reading = self.detector.read(items, self.track.detector)
        findings, followed = self._in_stream(reading, self.track)
        return reading.explain(every, self._compared(followed, findings.p_values, every))

    def aside(self, items: Any) -> Findings:
        """Judge rows that come too late for the stream, against the baseline, and remember nothing of them."""
        judge = copy.copy(self)
        judge.track, judge.rules = Track.start(self.detector), self.rules._replace(adapt=False)
        findings = judge(items)
        alarms = findings.p_values <= self.rate
        blame = {row: why for row, why in findings.blame.items() if alarms[row]}
        return findings._replace(
            shifted=np.zeros(len(items), bool), marks=alarms * incidents.LONE, blame=blame
        )

    def _alone(self, reading: Reading) -> Findings:
        p_values = self.detector.calibration.p_values(reading.scores)
        alarms, blame = p_values <= self.rate, {}
        if len(rows := alarms.nonzero()[0]):
            causes, reasons, _ = reading.explain(rows, None)
            blame = dict(zip(rows.tolist(), zip(causes, reasons, strict=True), strict=True))
        return Findings(reading.scores, p_values, np.zeros(len(alarms), bool), alarms * incidents.LONE, blame)

    def _in_stream(self, reading: Reading, track: Track) -> tuple[Findings, following.Followed]:
        followed = following.follow(reading.scores, reading.points, self.rules, track.follower)
        p_values = self.detector.calibration.p_values(followed.steered)
        marks = incidents.mark(p_values, self.rate, followed.shifted, track.incidents)
        blame = {}
        if len(rows := marks.nonzero()[0]):
            causes, reasons, _ = reading.explain(rows, self._compared(followed, p_values, rows))
            calm = followed.calm[rows, (p_values[rows] <= self.rate).astype(np.int64)]
            for row, cause, reason, is_calm in zip(rows.tolist(), causes, reasons, calm, strict=True):
                if (
                    is_calm and track.cause
                ):  # amiss only for the rows before it: none of its own parts is to blame
                    blame[row] = track.cause, SETTLING + track.reason
                else:
                    track.cause, track.reason = blame[row] = cause, reason
        return Findings(followed.scores, p_values, followed.shifted, marks, blame), followed

    def _compared(self, followed: following.Followed, p_values: Floats, rows: Ints) -> Floats:
        """An alarm is explained against all that is known, and any other row against the baseline."""
        return np.where((p_values[rows] <= self.rate)[:, None], followed.recent[rows], np.nan)
