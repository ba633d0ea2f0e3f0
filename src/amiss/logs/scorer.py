"""Follow a log: judge each event alone, and each bucket of time as a row of metrics.

A bucket is complete when a later event comes, so that event carries what was found of it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa

from amiss._utils.arrays import Fields, Ints, Objects
from amiss.alerting import budget, policy
from amiss.base import FAR_OFF, Detector, Deviation, Items
from amiss.engine.findings import Blame, Findings
from amiss.engine.params import CheckParams
from amiss.engine.scorer import Scorer, Track
from amiss.items import levels
from amiss.logs import clock, credentials, volume
from amiss.logs.blame import NEAREST, NEW_WORDS
from amiss.logs.events import Events
from amiss.logs.parameters import words_of
from amiss.logs.shapes import LONGEST, shaped
from amiss.logs.templates import ERROR_QUIET, NEW_TEMPLATE, SCORER_MEMORY, Matched, Templates

NEW_ERROR = "new error"
ERROR_SEVERITY = 2.0  # that each event of a new error adds: as much as a row of a plain fault in a metric
LONGEST_QUOTE = 300  # characters
MAX_STEP = 300.0  # seconds by which a few events alone may move the log's clock
CHANCE, BEYOND_CHANCE = 2.0, 12.0  # −ln p: what a bucket is allowed, and what an incident's must add up to beyond that
# Its memory: for each slot, 1 once its incident is open, and until then minus that sum; and the last new error's time.
LAST_ERROR = policy.OWN_SLOT
CLOCK = LAST_ERROR + 1  # from here on, the memory of `clock.leads`


class LogScorer:
    def __init__(self, detector: Templates, params: CheckParams, track: Track) -> None:
        self._detector, self._events, self._volume = detector, Scorer(cast(Detector[Items], detector), params), None
        state = track.detector
        self._own, self._filling, rest = np.split(state.memory, [SCORER_MEMORY, SCORER_MEMORY + volume.MEMORY])
        self._incidents = track.incidents
        self._tells_errors = detector.new_errors <= budget.per_second(params.budget)
        if detector.volume is not None:
            state.forecast = detector.volume.forecaster.resumed(state.forecast)
            of_volume = track.replace(detector=state.replace(memory=rest))
            self._volume = Scorer(cast(Detector[Items], detector.volume), params, of_volume)

    def __call__(self, events: Events, positions: Sequence[int] | Ints = ()) -> Findings:
        found = self._detector.matched(events.parts)
        findings = self._events.judge_alone(self._detector.score_matched(events.parts, found))
        if not np.isnan(events.seconds).any():
            steadied = self._steadied(events)
            self._follow_errors(events, steadied.seconds[-1], found, findings)
            self._follow_volume(steadied, found, findings)
        return findings

    def is_open(self, slot: int) -> bool:
        return bool(self._own[LAST_ERROR]) if slot == policy.OWN_SLOT else self._incidents.is_open(slot)

    def _steadied(self, events: Events) -> Events:
        """A few events that jump ahead may be dated wrongly, so they count at the time of the one before them."""
        buckets = self._detector.buckets
        max_step = min(buckets.width, MAX_STEP) if buckets else MAX_STEP
        jumps = clock.leads(events.seconds, max_step, Templates.allowed_lateness, self._own[CLOCK:])
        return replace(events, seconds=events.seconds - jumps, clock=events.clock - jumps)

    def _follow_errors(self, events: Events, now: float, found: Matched, findings: Findings) -> None:
        """A new template at the level of an error opens an incident, unless training's came faster than the budget."""
        judged, own, starts = findings.rows, self._own, events.parts.starts[:-1]
        is_new_error = np.logical_or.reduceat(
            ~found.is_known & (found.with_message(events.parts) == levels.ERROR), starts
        )
        rows = np.flatnonzero(is_new_error & (judged["mark"] != policy.FINE) & self._tells_errors)
        for row, quote in zip(rows.tolist(), self._quotes(events.messages[rows]), strict=True):
            since_error = events.seconds[row] - own[LAST_ERROR]
            goes_on = own[LAST_ERROR] and -Templates.allowed_lateness <= since_error < ERROR_QUIET
            judged[row].mark = policy.INSIDE if goes_on else policy.OPENS
            judged[row].slot = policy.OWN_SLOT
            judged[row].severity = ERROR_SEVERITY
            why = findings.blame[row]
            phrase = _new_error(quote, why.reason)
            size = FAR_OFF + judged[row].score - NEW_TEMPLATE
            findings.blame[row] = why._replace(deviations=[Deviation(NEW_ERROR, size, np.nan, phrase)])
            own[LAST_ERROR] = events.seconds[row]
        was_dated_ahead = own[LAST_ERROR] - events.seconds[-1] >= ERROR_QUIET
        if was_dated_ahead or now - own[LAST_ERROR] >= ERROR_QUIET:
            own[LAST_ERROR] = 0

    def _quotes(self, messages: Objects) -> list[str]:
        """Each message on one line, with stars for its credentials and parameters: an incident is sent to others."""
        if not len(messages):
            return []
        lines = [credentials.masked(" ".join(each.split())[:LONGEST]) for each in messages]
        found = shaped(pa.array(lines, pa.large_string()))
        parameters = self._detector.parameters
        quotes = [parameters.widened(parameters.template_of(each))[:LONGEST_QUOTE] for each in found.shapes]
        return [quotes[code] for code in found.codes]

    def _follow_volume(self, events: Events, found: Matched, findings: Findings) -> None:
        is_told = findings.rows["mark"][events.parts.events] >= policy.INSIDE  # as a new error
        buckets = self._detector.buckets
        columns = np.where(found.is_known, found.columns, np.where(is_told, -1, volume.NEW))
        if (
            self._volume is None
            or buckets is None
            or (arrived := self._detector.counts(events, found, columns, with_odd=True)) is None
        ):
            return
        if not len((closed := buckets.closed(arrived, self._filling)).buckets):
            return
        judged = self._volume(buckets.rows(closed))
        carriers = np.searchsorted(events.seconds // buckets.width, closed.buckets, "right").clip(max=len(events) - 1)
        for at in np.flatnonzero(judged.rows["mark"] >= policy.INSIDE).tolist():
            self._carry(judged.rows[at], judged.blame[at], findings, int(carriers[at]))

    def _carry(self, bucket: Fields, why: Blame, findings: Findings, row: int) -> None:
        """An event can open or join only one incident. One that is crowded out opens on a later event."""
        event, slot = findings.rows[row], int(bucket["slot"])
        if bucket["mark"] == policy.OPENS:
            self._own[slot] = 0
        if self._own[slot] <= 0:
            self._own[slot] = min(0.0, self._own[slot] + CHANCE - max(map(_surprise, why.deviations), default=0))
        if event.mark == policy.OPENS or -BEYOND_CHANCE < self._own[slot] <= 0:
            return
        event.mark = policy.INSIDE if self._own[slot] > 0 else policy.OPENS
        event.slot = slot
        event.severity += bucket["severity"]
        is_odd_itself = event.score > 0 and row in findings.blame
        self._own[slot] = 1
        if event.mark == policy.OPENS and not bucket["is_shifted"]:
            event.p_value = min(event.p_value, bucket["p_value"])
        else:  # it is not itself to blame
            event.is_shifted = True
        findings.blame[row] = findings.blame[row]._replace(deviations=why.deviations) if is_odd_itself else why


def _new_error(quote: str, reason: str) -> str:
    """The reason of an incident. It lists the event's new words only if the quote has masked none of them."""
    novelty = reason.partition(NEAREST)[0]
    new_words = novelty.removeprefix(NEW_WORDS).split(", ") if novelty.startswith(NEW_WORDS) else []
    if not set(new_words) <= set(words_of(quote)):
        return f'a new error, "{quote}"'
    return f'a new error, "{quote}": {novelty}'


def _surprise(deviation: Deviation) -> float:
    """About −ln of the chance of such a count, were it Poisson. Small counts fall to 0, or treble, by chance alone."""
    expected, count = max(deviation.expected, 0.1), max(deviation.expected + deviation.change, 1e-9)
    return count * math.log(count / expected) - count + expected if math.isfinite(count + expected) else 0.0
