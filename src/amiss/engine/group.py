"""Follow one group's stream. A batch, `push` and the monitor all take each row through this code."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from amiss._utils.arrays import Floats, Ints
from amiss.engine.baselines import GroupModel
from amiss.engine.dedup import NEW, DedupCache
from amiss.engine.params import CheckParams
from amiss.engine.scorer import Blame, Findings, GroupScorer, Scorer, Track
from amiss.items.rows import Rows
from amiss.storage.records import MutableRecord
from amiss.streaming import incidents
from amiss.streaming.threshold import FINDINGS, INCIDENT, IS_SHIFTED, MARK, P_VALUE
from amiss.streaming.tracker import Alarm, Event, IncidentTracker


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


class GroupChecker:
    """Rows go through `judge` and then `conclude`. In between, the caller numbers the incidents that they open."""

    def __init__(self, model: GroupModel, scorer: GroupScorer, state: GroupState, params: CheckParams) -> None:
        self.model, self.scorer, self.state, self.params = model, scorer, state, params
        self._interval = model.cadence.interval if model.cadence else 0.0
        self._lateness = model.detector.allowed_lateness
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
        findings, self._one_arrival = Findings(np.zeros((len(items), FINDINGS)), {}), np.full(1, NEW)
        if len(new := np.flatnonzero(arrivals == NEW)):
            findings.fill(new, scorer(items[new], np.asarray(positions)[new]))
        if len(aside := np.flatnonzero(arrivals < NEW)):
            findings.fill(aside, self._judged_aside(items[aside]))
        return Judged(findings, items.seconds, positions, arrivals, first)

    def conclude(self, judged: Judged, is_last: bool = True) -> list[Event]:
        """Complete the findings: assemble incidents, remember the rows, and give repeated ones their old results.

        Incidents that have closed are resolved after the last rows that have been judged.
        """
        numbers, blame, arrivals = judged.findings.numbers, judged.findings.blame, judged.arrivals
        tracker, events = self.state.tracker, list[Event]()
        for row in sorted(blame) if blame else ():
            _, p_value, shifted, mark, number, _, place = numbers[row].tolist()
            if mark < incidents.INSIDE:
                continue
            slot = int(place)
            events += tracker.begin(slot, int(number)) if mark == incidents.OPENS else []
            alarm = Alarm(
                int(judged.positions[row]), float(judged.seconds[row]), p_value, shifted == 1, blame[row].deviations
            )
            events += tracker.add(slot, alarm, self.params.rate, self.params.matters)
            if tracker.open[slot].told_as is None:  # nothing that matters is off
                numbers[row, [MARK, INCIDENT]] = incidents.LONE, 0
                continue
            numbers[row, INCIDENT] = tracker.open[slot].number
            blame[row] = blame[row]._replace(incident_reason=tracker.open[slot].reason)
        if tracker.open and is_last:
            events += tracker.close([slot for slot, age in enumerate(self.scorer.ages()) if not age])
        if (first := judged.first_entry) is None:
            return events
        cache = self.state.cache
        if arrivals is None:
            cache.numbers[first : first + len(numbers)] = numbers
            for row, why in blame.items():
                cache.blame[int(cache.row_hashes[first + row])] = why.cause, why.reason, why.incident_reason
            return events
        is_repeat = arrivals >= 0
        entries = np.where(is_repeat, arrivals, first + np.cumsum(~is_repeat) - 1)
        cache.numbers[entries[~is_repeat]] = numbers[~is_repeat]
        cache.blame |= {
            int(cache.row_hashes[entries[row]]): (why.cause, why.reason, why.incident_reason)
            for row, why in blame.items()
        }
        numbers[is_repeat] = cache.numbers[entries[is_repeat]]
        for row in np.flatnonzero(is_repeat & (numbers[:, MARK] != incidents.FINE)).tolist():
            cause, reason, incident_reason = cache.blame[int(cache.row_hashes[entries[row]])]
            blame[row] = Blame(cause, reason, (), incident_reason)
        return events

    def _judged_aside(self, items: Rows) -> Findings:
        scorer = Scorer(self.model.detector, replace(self.params, frozen=True), self.state.side_track)
        findings, self.state.side_track = scorer(items), scorer.track
        numbers, blame = findings.numbers, findings.blame
        alarms = numbers[:, P_VALUE] <= self.params.rate
        numbers[:, IS_SHIFTED], numbers[:, MARK] = False, np.where(alarms, incidents.LONE, incidents.FINE)
        return Findings(numbers, {row: why for row, why in blame.items() if alarms[row]})
