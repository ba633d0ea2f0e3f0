"""Judge a log's counts and durations as a stream of metrics, a bucket a row, and show the findings on its events.

Incidents are made of events, so each finding about a bucket needs an event to show it:

- A count that grows far beyond its usual gets a *trial* at once, as if its bucket had ended. If that opens an
  incident, it is a *flood*, and its own events show it.
- Anything else is known only once its bucket is over. The first event after the bucket, its *carrier*, shows it.

Small counts vary more than the metrics' detector expects. So an incident opens only once the surprise of its buckets,
which is −ln of their chance as Poisson counts, has added up to `SURPRISE_TO_OPEN`.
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
from amiss.items.rows import Rows
from amiss.logs.counting import CLOSED
from amiss.logs.events import Events
from amiss.logs.new_errors import ERROR_SEVERITY
from amiss.logs.tallies import COUNTS, ERRORS, POOLS, STATUS_5XX, WIDTH
from amiss.logs.volume import Buckets, Counts, Volume

SURPRISE_ALLOWED = 2.0  # is taken off each bucket's surprise, so that ordinary buckets add up to nothing
SURPRISE_TO_OPEN = 12.0  # with the allowance, a chance of about one in a million for a single bucket
MIN_EXPECTED = 0.1  # events in a bucket, so that a count where none was expected has a finite surprise
TINY = 1e-9  # stands in for 0 in a divisor or a logarithm
OPEN = 1  # the value of `MEMORY.evidence` for an incident that has opened


class Channels:
    """Follows the counts and durations of one log.

    `memory` and `notes` are the stream's `counting.MEMORY` and `counting.NOTES`. The `track` is that of the metrics.
    """

    def __init__(
        self, metrics: Volume, buckets: Buckets, params: CheckParams, track: Track, memory: Fields, notes: Fields
    ) -> None:
        self._metrics = metrics
        self._buckets = buckets
        self._params = params
        self._track = track
        self._memory = memory
        self._notes = notes
        self._scorer = self._scorer_on(track)
        self._column_of = {column.name: at for at, column in enumerate(buckets.columns)}
        self._error_columns = {ERRORS, STATUS_5XX}
        for template, column in buckets.column_of.items():
            if levels.severity_of(template) == levels.ERROR:
                self._error_columns.add(column)

    def is_open(self, slot: int) -> bool:
        """Whether the incident in this slot goes on."""
        return bool(self._notes.is_early[slot]) or self._track.incidents.is_open(slot)

    def follow(self, events: Events, closed: Records, surges: Records, findings: Findings) -> None:
        """Judge the buckets and surges from `counting.count_events` in the events' order, and add to `findings`."""
        carriers = closed["carrier"].tolist()
        judged = 0
        for event, column, bucket, total, is_due in surges.tolist():
            ended = judged
            while ended < len(carriers) and carriers[ended] <= event:
                ended += 1
            if ended > judged:
                self._judge_buckets(events, closed[judged:ended], findings)
                judged = ended
            if findings.rows[event].mark >= policy.INSIDE:  # an event can be in only one incident
                continue
            if self._notes.flood_slot[column]:
                self._show_flood(event, column, total, findings, policy.INSIDE)
            elif is_due:
                self._try_surge(events, event, column, bucket, total, findings)
        if judged < len(closed):
            self._judge_buckets(events, closed[judged:], findings)

    def _scorer_on(self, track: Track) -> Scorer:
        return Scorer(cast(Detector[Items], self._metrics), self._params, track)

    def _try_surge(
        self, events: Events, event: int, column: int, bucket: int, total: float, findings: Findings
    ) -> None:
        """Judge an unfinished bucket on a copy of the stream. If this column's count is amiss, it begins a flood."""
        row = self._trial_row(events, event, column, bucket, total)
        trial = self._scorer_on(copy.deepcopy(self._track))(row)
        verdict = trial.rows.view(FINDING)[0]
        if verdict.mark < policy.INSIDE:
            return
        name = self._buckets.columns[column].name
        rise = next((each for each in trial.blame[0].deviations if each.part == name and each.change > 0), None)
        if rise is None or _poisson_surprise(rise) < SURPRISE_ALLOWED + SURPRISE_TO_OPEN:
            return

        slot = int(verdict.slot)
        was_open = self._notes.is_early[slot] or (verdict.mark == policy.INSIDE and self._memory.evidence[slot] > 0)
        self._memory.evidence[slot] = OPEN
        self._notes.is_early[slot] = 1
        self._note_flood(column, slot, rise)
        self._show_flood(event, column, total, findings, policy.INSIDE if was_open else policy.OPENS)
        if not was_open:
            finding = findings.rows[event]
            finding.p_value = min(finding.p_value, verdict.p_value)
            finding.is_shifted = False

    def _trial_row(self, events: Events, event: int, column: int, bucket: int, total: float) -> Rows:
        """A bucket with `total` events in one column, and its forecast in every other."""
        offsets = events.clock[event : event + 1] - events.seconds[event]
        row = self._buckets.rows(Counts(np.array([bucket]), np.zeros((1, WIDTH)), offsets))
        forecasts = self._metrics.latest_ranges(self._track.detector)[:, 1]
        row.values[0] = np.where(np.isfinite(forecasts), forecasts, row.values[0])
        pools = row.values[0, : len(POOLS)]
        pools *= pools >= 1  # a rare pool is normally exactly 0
        row.values[0, column] = total
        return row

    def _note_flood(self, column: int, slot: int, rise: Deviation) -> None:
        """Remember that a column floods, so that its further events join the incident without a trial."""
        self._notes.flood_slot[column] = slot + 1
        self._notes.flood_expected[column] = rise.expected
        self._notes.flood_room[column] = rise.change / max(rise.size, TINY)

    def _show_flood(self, event: int, column: int, total: float, findings: Findings, mark: int) -> None:
        """Put an event of a flooding column in the flood's incident, once its bucket's count is above the expected."""
        notes = self._notes
        slot = int(notes.flood_slot[column]) - 1
        expected = float(notes.flood_expected[column])
        excess = total - expected
        if excess <= 0:
            return
        notes.is_shown[slot] = 1

        finding = findings.rows[event]
        finding.mark = mark
        finding.slot = slot
        finding.is_shifted = finding.score == 0  # the event is not itself to blame
        if column in self._error_columns:
            finding.severity = ERROR_SEVERITY
        else:  # the sum over a bucket grows only as the logarithm of its excess
            finding.severity = ERROR_SEVERITY / (excess + 1) + (mark == policy.OPENS)

        name = self._buckets.columns[column].name
        unit = self._buckets.columns[column].unit
        phrase = f"{name} {total:,.0f} {unit}, expected about {figure(expected)} {unit}"
        deviations = [Deviation(name, excess / notes.flood_room[column], excess, phrase, expected)]
        blame = findings.blame.get(event)
        findings.blame[event] = blame._replace(deviations=deviations) if blame else Blame(name, phrase, deviations)

    def _judge_buckets(self, events: Events, closed: Records, findings: Findings) -> None:
        """Advance the stream of metrics by some finished buckets, and let their carriers show what is amiss."""
        carriers = closed["carrier"]
        offsets = events.clock[carriers] - events.seconds[carriers]
        verdicts = self._scorer(self._buckets.rows(Counts(closed["bucket"], closed["sums"], offsets)))
        notes = self._notes
        amiss = np.flatnonzero(verdicts.rows["mark"] >= policy.INSIDE).tolist()
        for at in sorted({0, *amiss, len(closed) - 1}):  # the first and the last bucket clear the notes in any case
            verdict = verdicts.rows.view(FINDING)[at]
            floods = notes.flood_slot.copy()
            notes.flood_slot[:] = 0
            if verdict.mark >= policy.INSIDE:
                self._carry(verdict, verdicts.blame[at], closed.view(CLOSED)[at], floods, findings)
            notes.is_early[:] = 0
            notes.is_shown[:] = 0

    def _carry(self, verdict: Fields, blame: Blame, bucket: Fields, floods: Records, findings: Findings) -> None:
        """Show a bucket's incident on its carrier. `floods` is `NOTES.flood_slot` as it was during the bucket.

        An event can open or join only one incident. An incident that is crowded out opens on a later event.
        """
        slot = int(verdict.slot)
        event = int(bucket.carrier)
        finding = findings.rows[event]
        is_taken = finding.mark == policy.OPENS
        evidence = self._weigh_evidence(verdict, blame, bucket)
        was_open = evidence > 0
        if not was_open and (evidence > -SURPRISE_TO_OPEN or is_taken):
            return

        columns = [self._column_of[deviation.part] for deviation in blame.deviations]
        for column, deviation in zip(columns, blame.deviations, strict=True):
            if column < COUNTS and deviation.change > 0:
                self._note_flood(column, slot, deviation)
        is_only_flood = not columns or (columns[0] < COUNTS and floods[columns[0]])
        if is_taken or (is_only_flood and self._notes.is_shown[slot]):
            return

        self._memory.evidence[slot] = OPEN
        finding.mark = policy.INSIDE if was_open else policy.OPENS
        finding.slot = slot
        finding.severity += verdict.severity
        if was_open or verdict.is_shifted:
            finding.is_shifted = True  # the event is not itself to blame
        else:
            finding.p_value = min(finding.p_value, verdict.p_value)
        if finding.score > 0 and event in findings.blame:  # it is odd in itself too, and keeps that reason
            blame = findings.blame[event]._replace(deviations=blame.deviations)
        findings.blame[event] = blame

    def _weigh_evidence(self, verdict: Fields, blame: Blame, bucket: Fields) -> float:
        """Add a bucket's surprise to the `MEMORY.evidence` of its incident, and return that."""
        evidence = self._memory.evidence
        slot = int(verdict.slot)
        if verdict.mark == policy.OPENS and not self._notes.is_early[slot]:
            evidence[slot] = 0
        if evidence[slot] <= 0:
            surprise = max((self._surprise(deviation, bucket) for deviation in blame.deviations), default=0)
            evidence[slot] = min(0.0, evidence[slot] + SURPRISE_ALLOWED - surprise)
        return float(evidence[slot])

    def _surprise(self, deviation: Deviation, bucket: Fields) -> float:
        """About −ln of the chance of one column's count, or of its typical duration."""
        column = self._column_of[deviation.part]
        if column < COUNTS:
            return _poisson_surprise(deviation)
        typical = deviation.expected + deviation.change
        if not math.isfinite(typical):
            return 0.0
        return self._buckets.timed[column - COUNTS].surprise(bucket.sums[column], typical, deviation.expected)


def _poisson_surprise(deviation: Deviation) -> float:
    """About −ln of the chance of such a count. Small counts fall to 0, or treble, by chance alone."""
    expected = max(deviation.expected, MIN_EXPECTED)
    count = max(deviation.expected + deviation.change, TINY)
    if not math.isfinite(count + expected):
        return 0.0
    return count * math.log(count / expected) - count + expected
