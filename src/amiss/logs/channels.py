"""Judge a log's counts and durations as a stream of metrics, a bucket a row, and show the findings on its events.

A count that grows far beyond its usual is tried at once, as if its bucket had ended, and a flood's own events carry its
incident. Anything else is known once its bucket is over, so the next event carries it.
"""

import copy
import math
from typing import cast

import numpy as np

from amiss.alerting import policy
from amiss.core.arrays import Fields, Records
from amiss.core.formatting import figure
from amiss.detector import Detector, Deviation, Items
from amiss.engine.findings import FINDING, Blame, Findings
from amiss.engine.params import CheckParams
from amiss.engine.scorer import Scorer, Track
from amiss.items import levels
from amiss.logs.counting import CLOSED
from amiss.logs.events import Events
from amiss.logs.new_errors import ERROR_SEVERITY
from amiss.logs.tallies import COUNTS, ERRORS, POOLS, STATUS_5XX, WIDTH
from amiss.logs.volume import Buckets, Counts, Volume

CHANCE, BEYOND_CHANCE = 2.0, 12.0  # −ln p: what a bucket is allowed, and what an incident's must add up to beyond that


class Channels:
    """`memory` and `notes` are a stream's, as `counting` describes them. The `track` is that of the metrics."""

    def __init__(
        self, metrics: Volume, buckets: Buckets, params: CheckParams, track: Track, memory: Fields, notes: Fields
    ) -> None:
        self._metrics = metrics
        self._buckets = buckets
        self._params = params
        self._track = track
        self._memory = memory
        self._notes = notes
        self._scorer = Scorer(cast(Detector[Items], metrics), params, track)
        self._column_of = {each.name: j for j, each in enumerate(buckets.columns)}
        own = (len(POOLS) + j for j, each in enumerate(buckets.counted) if levels.severity_of(each) == levels.ERROR)
        self._of_errors = {ERRORS, STATUS_5XX, *own}

    def is_open(self, slot: int) -> bool:
        return bool(self._notes.is_early[slot]) or self._track.incidents.is_open(slot)

    def follow(self, events: Events, closed: Records, surges: Records, findings: Findings) -> None:
        """Take what `counting.counted` gave, in the order of the events."""
        done = 0
        carriers = closed["carrier"].tolist()
        for event, column, bucket, total, is_due in surges.tolist():
            due = done
            while due < len(carriers) and carriers[due] <= event:
                due += 1
            if due > done:
                self._judge(events, closed[done:due], findings)
                done = due
            if findings.rows[event].mark >= policy.INSIDE:  # an event can be in only one incident
                continue
            if self._notes.flood_slot[column]:
                self._show_flood(event, column, total, findings, policy.INSIDE)
            elif is_due:
                self._try(events, event, column, bucket, total, findings)
        if done < len(closed):
            self._judge(events, closed[done:], findings)

    def _try(self, events: Events, event: int, column: int, bucket: int, total: float, findings: Findings) -> None:
        """On a copy of the stream, judge a bucket with this count in which all else is as expected."""
        offsets = events.clock[event : event + 1] - events.seconds[event]
        row = self._buckets.rows(Counts(np.array([bucket]), np.zeros((1, WIDTH)), offsets))
        forecasts = self._metrics.latest_ranges(self._track.detector)[:, 1]
        row.values[0] = np.where(np.isfinite(forecasts), forecasts, row.values[0])
        row.values[0, : len(POOLS)] *= row.values[0, : len(POOLS)] >= 1
        row.values[0, column] = total
        trial = Scorer(cast(Detector[Items], self._metrics), self._params, copy.deepcopy(self._track))(row)
        found = trial.rows.view(FINDING)[0]
        name = self._buckets.columns[column].name
        deviations = trial.blame[0].deviations if found.mark >= policy.INSIDE else ()
        own = next((each for each in deviations if each.part == name and each.change > 0), None)
        if own is None or _poisson_surprise(own) < CHANCE + BEYOND_CHANCE:
            return
        slot = int(found.slot)
        is_told = self._notes.is_early[slot] or (found.mark == policy.INSIDE and self._memory.evidence[slot] > 0)
        self._memory.evidence[slot] = 1
        self._notes.is_early[slot] = 1
        self._note_flood(column, slot, own)
        self._show_flood(event, column, total, findings, policy.INSIDE if is_told else policy.OPENS)
        if not is_told:
            findings.rows[event].p_value = min(findings.rows[event].p_value, found.p_value)
            findings.rows[event].is_shifted = False

    def _note_flood(self, column: int, slot: int, deviation: Deviation) -> None:
        self._notes.flood_slot[column] = slot + 1
        self._notes.flood_expected[column] = deviation.expected
        self._notes.flood_room[column] = deviation.change / max(deviation.size, 1e-9)

    def _show_flood(self, event: int, column: int, total: float, findings: Findings, mark: int) -> None:
        notes = self._notes
        slot = int(notes.flood_slot[column]) - 1
        expected = float(notes.flood_expected[column])
        if total <= expected:
            return
        named = self._buckets.columns[column]
        phrase = f"{named.name} {total:,.0f} {named.unit}, expected about {figure(expected)} {named.unit}"
        deviation = Deviation(
            named.name, (total - expected) / notes.flood_room[column], total - expected, phrase, expected
        )
        found = findings.rows[event]
        found.mark = mark
        found.slot = slot
        found.is_shifted = found.score == 0  # it is not itself to blame
        found.severity = (
            ERROR_SEVERITY
            if column in self._of_errors
            else ERROR_SEVERITY / (total - expected + 1) + (mark == policy.OPENS)
        )
        notes.is_shown[slot] = 1
        own = findings.blame.get(event)
        findings.blame[event] = own._replace(deviations=[deviation]) if own else Blame(named.name, phrase, [deviation])

    def _judge(self, events: Events, closed: Records, findings: Findings) -> None:
        carriers = closed["carrier"]
        offsets = events.clock[carriers] - events.seconds[carriers]
        judged = self._scorer(self._buckets.rows(Counts(closed["bucket"], closed["sums"], offsets)))
        notes = self._notes
        for at in sorted({0, len(closed) - 1, *np.flatnonzero(judged.rows["mark"] >= policy.INSIDE).tolist()}):
            bucket = judged.rows.view(FINDING)[at]
            floods = notes.flood_slot.copy()
            notes.flood_slot[:] = 0
            if bucket.mark >= policy.INSIDE:
                self._carry(bucket, judged.blame[at], closed.view(CLOSED)[at], floods, findings)
            notes.is_early[:] = 0
            notes.is_shown[:] = 0

    def _carry(self, bucket: Fields, why: Blame, closed: Fields, floods: Records, findings: Findings) -> None:
        """An event can open or join only one incident. One that is crowded out opens on a later event."""
        evidence = self._memory.evidence
        row = int(closed.carrier)
        event = findings.rows[row]
        slot = int(bucket.slot)
        if bucket.mark == policy.OPENS and not self._notes.is_early[slot]:
            evidence[slot] = 0
        if evidence[slot] <= 0:
            surprise = max((self._surprise(each, closed) for each in why.deviations), default=0)
            evidence[slot] = min(0.0, evidence[slot] + CHANCE - surprise)
        if -BEYOND_CHANCE < evidence[slot] <= 0 or (event.mark == policy.OPENS and evidence[slot] <= 0):
            return
        columns = [self._column_of[each.part] for each in why.deviations]
        for column, deviation in zip(columns, why.deviations, strict=True):
            if column < COUNTS and deviation.change > 0:
                self._note_flood(column, slot, deviation)
        was_shown = self._notes.is_shown[slot] and (not columns or (columns[0] < COUNTS and floods[columns[0]]))
        if was_shown or event.mark == policy.OPENS:
            return
        event.mark = policy.INSIDE if evidence[slot] > 0 else policy.OPENS
        event.slot = slot
        event.severity += bucket.severity
        evidence[slot] = 1
        if event.mark == policy.OPENS and not bucket.is_shifted:
            event.p_value = min(event.p_value, bucket.p_value)
        else:  # it is not itself to blame
            event.is_shifted = True
        is_odd_itself = event.score > 0 and row in findings.blame
        findings.blame[row] = findings.blame[row]._replace(deviations=why.deviations) if is_odd_itself else why

    def _surprise(self, deviation: Deviation, closed: Fields) -> float:
        column = self._column_of[deviation.part]
        if column < COUNTS:
            return _poisson_surprise(deviation)
        timed = self._buckets.timed[column - COUNTS]
        typical = deviation.expected + deviation.change
        return timed.surprise(closed.sums[column], typical, deviation.expected) if math.isfinite(typical) else 0.0


def _poisson_surprise(deviation: Deviation) -> float:
    """About −ln of the chance of such a count. Small counts fall to 0, or treble, by chance alone."""
    expected = max(deviation.expected, 0.1)
    count = max(deviation.expected + deviation.change, 1e-9)
    return count * math.log(count / expected) - count + expected if math.isfinite(count + expected) else 0.0
