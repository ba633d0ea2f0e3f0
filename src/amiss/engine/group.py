"""Follow one group's stream. A batch, `push` and the monitor all take each row through this code."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from amiss.alerting import policy
from amiss.alerting.examples import Example
from amiss.alerting.tracker import Alarm, Event, IncidentTracker, Judge
from amiss.core.arrays import Floats, Ints, Singles
from amiss.core.storage.records import MutableRecord
from amiss.engine.baselines import GroupModel
from amiss.engine.dedup import NEW, DedupCache
from amiss.engine.findings import Blame, Findings
from amiss.engine.params import CheckParams
from amiss.engine.scorer import GroupScorer, Scorer, Track
from amiss.items.rows import Rows


class GroupState(MutableRecord):
    """All that one group's stream carries from one row to the next."""

    identity: str  # of the `GroupModel` that it followed
    track: Track
    side_track: Track | None  # of the late and future-dated rows
    cache: DedupCache
    tracker: IncidentTracker


class Judged(msgspec.Struct, gc=False):
    """Rows that have their scores, but not yet their incidents."""

    findings: Findings
    seconds: Floats
    positions: Sequence[int] | Ints  # in the input
    arrivals: Ints | None = None  # None if all are new
    first_entry: int | None = None  # in the cache, if they have times

    def for_pool(self) -> tuple[Ints | slice, Singles | None]:
        """Its new rows, and their changes. Those that their own group's incident holds have none."""
        changes = self.findings.changes
        if changes is not None and self.findings.blame:
            changes[self.findings.rows["mark"] >= policy.INSIDE] = np.nan
        new = slice(None) if self.arrivals is None else np.flatnonzero(self.arrivals == NEW)
        return new, None if changes is None else changes[new]


class GroupChecker:
    """Rows go through `judge` and then `conclude`. In between, the caller numbers the incidents that they open."""

    def __init__(
        self, model: GroupModel, scorer: GroupScorer, state: GroupState, params: CheckParams, examples: list[Example]
    ) -> None:
        self.model, self.scorer, self.state, self.params = model, scorer, state, params
        self._interval = model.cadence.interval if model.cadence else 0.0
        self._judge = Judge(params.paging, examples, self._interval)
        self._lateness = model.stream_detector.allowed_lateness
        self._room, self._last_count = 0, len(state.cache)  # rows: that the cache has room for, and of the last batch
        self._one_arrival = np.full(1, NEW)

    def expect(self, count: int) -> None:
        """Make room in the cache for the next rows, and forget those that it need not keep."""
        if count > self._room:
            self._trim(max(count, min(self.params.history, 2 * len(self.state.cache))))
        self._room -= count
        self._last_count = count

    def compact(self, if_large: bool = False) -> None:
        """Leave the cache with no spare room, as it is stored."""
        if not if_large or len(self.state.cache) > 2 * max(self.params.history, self.params.max_history):
            self._trim(0)

    def _trim(self, room: int) -> None:
        self.state.cache.trim(max(self.params.history, min(2 * self._last_count, self.params.max_history)), room)
        self._room = room

    def judge(
        self, items: Rows, positions: Sequence[int] | Ints, levels: Floats | None, arrivals: Ints | None = None
    ) -> Judged:
        """Score rows that `expect` has announced. `levels` are their `level_hashes`, or None if they have no times.

        New rows carry the stream on. Late and future-dated ones are judged by the baseline, and are not learnt.
        A batch gives its `ordering.arrivals`, and a single row none.
        """
        scorer = self.scorer
        if levels is None:
            return Judged(scorer(items, positions), items.seconds, positions)
        arrivals = self._one_arrival if arrivals is None else arrivals
        first, are_all_new = self.state.cache.admit(items, levels, self._interval, self._lateness, arrivals)
        if are_all_new:
            return Judged(scorer(items, positions), items.seconds, positions, None, first)
        findings, self._one_arrival = Findings.blank(len(items)), np.full(1, NEW)
        if len(new := np.flatnonzero(arrivals == NEW)):
            findings.fill(new, scorer(items[new], np.asarray(positions)[new]))
        if len(aside := np.flatnonzero(arrivals < NEW)):
            findings.fill(aside, self._judged_aside(items[aside]))
        return Judged(findings, items.seconds, positions, arrivals, first)

    def conclude(self, judged: Judged, is_last: bool = True) -> list[Event]:
        """Complete the findings: assemble incidents, remember the rows, and give repeated ones their old results.

        Incidents that have closed are resolved after the last rows that have been judged.
        """
        found, blame, arrivals = judged.findings.rows, judged.findings.blame, judged.arrivals
        tracker, events = self.state.tracker, list[Event]()
        for row in sorted(blame) if blame else ():
            events += self._add_to_incident(judged, row)
        if tracker.open and is_last:
            events += tracker.close([slot for slot in tracker.open if not self.scorer.is_open(slot)])
        if (first := judged.first_entry) is None:
            return events
        cache = self.state.cache
        if arrivals is None:
            if len(found) == 1:  # as from `push`: NumPy copies one record five times as fast as a slice of them
                cache.findings[first] = found[0]
            else:
                cache.findings[first : first + len(found)] = found
            for row, why in blame.items():
                cache.blame[int(cache.row_hashes[first + row])] = why.cause, why.reason, why.incident_reason
            return events
        is_repeat = arrivals >= 0
        entries = np.where(is_repeat, arrivals, first + np.cumsum(~is_repeat) - 1)
        cache.findings[entries[~is_repeat]] = found[~is_repeat]
        cache.blame |= {
            int(cache.row_hashes[entries[row]]): (why.cause, why.reason, why.incident_reason)
            for row, why in blame.items()
        }
        found[is_repeat] = cache.findings[entries[is_repeat]]
        for row in np.flatnonzero(is_repeat & (found["mark"] != policy.FINE)).tolist():
            cause, reason, incident_reason = cache.blame[int(cache.row_hashes[entries[row]])]
            blame[row] = Blame(cause, reason, (), incident_reason)
        return events

    def _add_to_incident(self, judged: Judged, row: int) -> list[Event]:
        """Take an amiss row into its incident, if it has one, and note on the row how that now stands."""
        tracker, blame = self.state.tracker, judged.findings.blame
        found = judged.findings.rows[row]
        _, p_value, severity, number, mark, slot, is_shifted, _ = found.item()
        if mark < policy.INSIDE:
            return []
        if mark == policy.INSIDE and slot not in tracker.open:  # an answer has ended it
            found["mark"] = policy.LONE
            return []
        events = tracker.begin(slot, number) if mark == policy.OPENS else []
        position, seconds = int(judged.positions[row]), float(judged.seconds[row])
        alarm = Alarm(position, seconds, p_value, is_shifted, severity, blame[row].deviations)
        events += tracker.add(slot, alarm, self._judge)
        incident = tracker.open[slot]
        if incident.told_as is None:  # nothing that matters is off
            found["mark"] = policy.LONE
            found["incident"] = 0
        else:
            found["incident"] = incident.number
            found["severity"] = incident.severity
            blame[row] = blame[row]._replace(incident_reason=incident.reason)
        return events

    def _judged_aside(self, items: Rows) -> Findings:
        detector = self.model.stream_detector
        self.state.side_track = self.state.side_track or Track.start(detector)
        findings = Scorer(detector, replace(self.params, frozen=True), self.state.side_track)(items)
        alarms = findings.rows["p_value"] <= self.params.rate
        findings.rows["is_shifted"] = False
        findings.rows["mark"] = np.where(alarms, policy.LONE, policy.FINE)
        return Findings(findings.rows, {row: why for row, why in findings.blame.items() if alarms[row]})
