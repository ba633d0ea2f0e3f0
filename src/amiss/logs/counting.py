"""Count a stream's events as they come: close each bucket, and notice a count that grows far beyond its usual."""

import math

import numpy as np

from amiss.alerting.policy import SLOTS
from amiss.core.arrays import Fields, Floats, Records, record_type
from amiss.core.compiled import inlined, kernel
from amiss.logs.tallies import COUNTS, WIDTH

MIN_FLOOD = 10  # events in a bucket. Fewer count as none in a rare pool, or every rare event would be an incident.
MAX_EMPTY = 1000  # buckets of one pause that are judged
REMEMBERED_ERRORS = 64
GAIN, SURGE_GAIN = 0.3, 0.02  # by which a bucket moves a usual count; and one that was far beyond it
RETRIAL = 1.5  # times a count that was tried, at which it is tried again
DENSE = 0.5  # of their usual gap: events that come closer together belong to a flood

# The two are views of a stream's `State.memory` and `State.notes`, so all their fields are floats.
MEMORY = record_type(
    evidence=(np.float64, SLOTS),  # 1 once a slot's incident is open, and until then minus its surprise so far
    last_error=np.float64,  # the time of the last event of the open incident of a new error, or 0
    clock=(np.float64, 3),  # of `clock.leads`
    bucket=np.float64,  # that is filling, or NaN
    is_whole=np.float64,  # it did not begin before the stream
    counts=(np.float64, COUNTS),
)
NOTES = record_type(
    timings=(np.float64, WIDTH - COUNTS),  # the rest of the bucket's sums
    has_usual=np.float64,
    usual=(np.float64, COUNTS),  # a running mean of each count
    tried=(np.float64, COUNTS),  # the count at which each was last tried in this bucket
    was_high=(np.float64, COUNTS),  # in the last bucket
    last_seen=(np.float64, COUNTS),
    gap=(np.float64, COUNTS),  # a running mean of the seconds between its events
    flood_slot=(np.float64, COUNTS),  # of the incident in which it floods, plus 1; or 0
    flood_expected=(np.float64, COUNTS),
    flood_room=(np.float64, COUNTS),
    is_early=(np.float64, SLOTS),  # the slot's incident has opened before its bucket's end
    is_shown=(np.float64, SLOTS),  # by an event of this bucket
    last_novelty=np.float64,  # when an error last came for the first time
    error_keys=(np.float64, REMEMBERED_ERRORS),
    error_words=(np.float64, REMEMBERED_ERRORS),  # as `new_errors._word_bits` gives them
    error_times=(np.float64, REMEMBERED_ERRORS),
)
CLOSED = record_type(
    bucket=np.int64,
    carrier=np.int64,  # the event that ended it
    sums=(np.float64, WIDTH),
)
SURGE = record_type(  # an event of a count that is high
    event=np.int64,
    column=np.int64,
    bucket=np.int64,
    total=np.float64,  # of its bucket so far
    is_due=np.bool_,  # to be tried
)
MEMORY_SIZE, NOTES_SIZE = MEMORY.itemsize // 8, NOTES.itemsize // 8


@kernel
def counted(
    seconds: Floats, tallies: Records, width: float, fitted: Floats, memories: Floats, all_notes: Floats
) -> tuple[Records, Records]:
    """The buckets that these events close, and their surges. `fitted` are training's usual counts.

    A stream's first bucket is part full, and is left out.
    """
    memory = memories.view(MEMORY)[0]
    notes = all_notes.view(NOTES)[0]
    closed = np.zeros(_closings(seconds, width, memory.bucket), CLOSED)
    surges = np.empty(len(tallies), SURGE)
    closings = 0
    surge_count = 0
    at = 0
    for event, now in enumerate(seconds):
        bucket = now // width
        if math.isnan(memory.bucket):
            memory.bucket = bucket
        if bucket > memory.bucket:
            if memory.is_whole:
                _close(closed[closings], event, fitted, memory, notes)
                closings += 1
            for empty in range(int(max(memory.bucket + 1, bucket - MAX_EMPTY)), int(bucket)):
                closed[closings].bucket = empty
                closed[closings].carrier = event
                closings += 1
            _begin(bucket, memory, notes)
        while at < len(tallies) and tallies[at].event == event:
            column = tallies[at].column
            if column >= COUNTS:
                notes.timings[column - COUNTS] += tallies[at].amount
            elif _is_surging(column, now, width, fitted, memory, notes, surges[surge_count]):
                surges[surge_count].event = event
                surge_count += 1
            at += 1
    return closed[:closings], surges[:surge_count]


@inlined
def _closings(seconds: Floats, width: float, bucket: float) -> int:
    """At most so many buckets end."""
    count = 0
    for now in seconds:
        if now // width > bucket:
            count += int(min(now // width - bucket, MAX_EMPTY + 1))
        if not now // width <= bucket:
            bucket = now // width
    return count


@inlined
def _close(out: Fields, event: int, fitted: Floats, memory: Fields, notes: Fields) -> None:
    out.bucket = memory.bucket
    out.carrier = event
    for j in range(COUNTS):
        usual = notes.usual[j] if notes.has_usual else fitted[j]
        out.sums[j] = memory.counts[j]
        is_high = memory.counts[j] >= _high(usual)
        notes.usual[j] = usual + (SURGE_GAIN if is_high else GAIN) * (min(memory.counts[j], 3 * _high(usual)) - usual)
    for j in range(WIDTH - COUNTS):
        out.sums[COUNTS + j] = notes.timings[j]
    notes.has_usual = 1


@inlined
def _begin(bucket: float, memory: Fields, notes: Fields) -> None:
    for j in range(COUNTS):
        notes.was_high[j] = notes.tried[j] > 0 and bucket == memory.bucket + 1
        notes.tried[j] = 0
        memory.counts[j] = 0
    for j in range(WIDTH - COUNTS):
        notes.timings[j] = 0
    memory.bucket = bucket
    memory.is_whole = 1


@inlined
def _is_surging(
    column: int, now: float, width: float, fitted: Floats, memory: Fields, notes: Fields, out: Fields
) -> bool:
    """Count one more. If that is a `SURGE`, fill it in."""
    memory.counts[column] += 1
    total = memory.counts[column]
    usual = notes.usual[column] if notes.has_usual else fitted[column]
    usual_gap = width / max(usual, MIN_FLOOD)
    gap = min(max(now - notes.last_seen[column], 0.0), 2 * usual_gap)
    notes.gap[column] += GAIN * (gap - notes.gap[column])
    notes.last_seen[column] = now
    is_due = total >= max(_high(usual), RETRIAL * notes.tried[column])
    if is_due:
        notes.tried[column] = total
    out.column = column
    out.bucket = memory.bucket
    out.total = total
    out.is_due = is_due
    is_high = notes.tried[column] > 0 or notes.was_high[column] > 0
    return bool(is_due or (is_high and max(notes.gap[column], gap / 2) < DENSE * usual_gap))


@inlined
def _high(usual: float) -> float:
    """A count that is worth a trial."""
    return max(usual + max(usual, 5 * math.sqrt(usual)), MIN_FLOOD)
