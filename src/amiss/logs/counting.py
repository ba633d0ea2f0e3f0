"""Count a stream's events as they come: close each bucket, and notice a count that grows far beyond its usual."""

import math

import numpy as np

from amiss.alerting.policy import SLOTS
from amiss.core.arrays import Fields, Floats, Records, record_type
from amiss.core.compiled import inlined, kernel
from amiss.logs.tallies import COUNTS, WIDTH

MIN_FLOOD = 10  # events in a bucket. Fewer count as none in a rare pool, or every rare event would be an incident.
MAX_EMPTY = 1000  # buckets of one pause that are judged, which bounds the work that a jump in time causes
REMEMBERED_ERRORS = 64  # by `new_errors`, which keeps them in the notes
GAIN = 0.3  # the weight of the newest value in a running mean
SURGE_GAIN = 0.02  # that of a high count, so that a flood does not soon become usual
SURGE_CAP = 3  # times the threshold of a high count is the most that a bucket counts for in that mean
HIGH_DEVIATIONS = 5  # a count is high once it is twice its usual, and so many Poisson deviations above it
RETRIAL = 1.5  # a count is tried again each time that it has grown by this factor
DENSE = 0.5  # events belong to a flood if their gaps are under this share of the usual gap

# These two are views of a stream's `State.memory` and `State.notes`, so all their fields are floats.
# A *slot* here is the number of an incident among those that can be open at once.
MEMORY = record_type(
    evidence=(np.float64, SLOTS),  # 1 once a slot's incident is open, and until then minus its surprise so far
    last_error=np.float64,  # the time of the last event of the open incident of a new error, or 0
    clock=(np.float64, 3),  # of `clock.leads`
    bucket=np.float64,  # the number of the bucket that is filling, or NaN before the first event
    is_whole=np.float64,  # whether the stream saw the beginning of that bucket
    counts=(np.float64, COUNTS),  # in that bucket so far
)
NOTES = record_type(
    timings=(np.float64, WIDTH - COUNTS),  # the rest of the bucket's sums
    has_usual=np.float64,  # whether a bucket has closed. Until then, the usual counts are those of training.
    usual=(np.float64, COUNTS),  # a running mean of each count
    tried=(np.float64, COUNTS),  # the count at which each was last tried in this bucket
    was_high=(np.float64, COUNTS),  # whether each was tried in the last bucket
    last_seen=(np.float64, COUNTS),  # the time of each count's last event
    gap=(np.float64, COUNTS),  # a running mean of the seconds between its events
    flood_slot=(np.float64, COUNTS),  # of the incident in which it floods, plus 1; or 0
    flood_expected=(np.float64, COUNTS),  # the count that was expected when it began to flood
    flood_room=(np.float64, COUNTS),  # the excess that makes a `Deviation` of size 1
    is_early=(np.float64, SLOTS),  # the slot's incident has opened before its bucket's end
    is_shown=(np.float64, SLOTS),  # an event of this bucket has shown the slot's incident
    last_novelty=np.float64,  # when an error last came for the first time
    error_keys=(np.float64, REMEMBERED_ERRORS),  # hashes of the templates of the latest new errors
    error_words=(np.float64, REMEMBERED_ERRORS),  # as `new_errors._word_bits` gives them
    error_times=(np.float64, REMEMBERED_ERRORS),  # when each last came
)
CLOSED = record_type(  # a bucket that has ended
    bucket=np.int64,
    carrier=np.int64,  # the event that ended it
    sums=(np.float64, WIDTH),
)
SURGE = record_type(  # an event of a count that is high
    event=np.int64,
    column=np.int64,
    bucket=np.int64,
    total=np.float64,  # of its bucket so far
    is_due=np.bool_,  # whether the count has grown enough for a trial
)
MEMORY_SIZE = MEMORY.itemsize // np.dtype(float).itemsize
NOTES_SIZE = NOTES.itemsize // np.dtype(float).itemsize


@kernel
def count_events(
    seconds: Floats, tallies: Records, width: float, fitted: Floats, flat_memory: Floats, flat_notes: Floats
) -> tuple[Records, Records]:
    """Add the `TALLY` of events to their buckets of `width` seconds. Returns the `CLOSED` buckets and each `SURGE`.

    `fitted` are training's usual counts. A stream's first bucket is only part full, and is left out.
    """
    memory = flat_memory.view(MEMORY)[0]
    notes = flat_notes.view(NOTES)[0]
    closed = np.zeros(_most_closed(seconds, width, memory.bucket), CLOSED)
    surges = np.empty(len(tallies), SURGE)
    closed_count = 0
    surge_count = 0
    tally = 0
    for event, now in enumerate(seconds):
        bucket = now // width
        if math.isnan(memory.bucket):
            memory.bucket = bucket
        if bucket > memory.bucket:
            if memory.is_whole:
                _close_bucket(closed[closed_count], event, fitted, memory, notes)
                closed_count += 1
            first_empty = max(memory.bucket + 1, bucket - MAX_EMPTY)
            for empty in range(int(first_empty), int(bucket)):
                closed[closed_count].bucket = empty
                closed[closed_count].carrier = event
                closed_count += 1
            _begin_bucket(bucket, memory, notes)

        while tally < len(tallies) and tallies[tally].event == event:
            column = tallies[tally].column
            if column >= COUNTS:
                notes.timings[column - COUNTS] += tallies[tally].amount
            elif _count_one(column, now, width, fitted, memory, notes, surges[surge_count]):
                surges[surge_count].event = event
                surge_count += 1
            tally += 1
    return closed[:closed_count], surges[:surge_count]


@inlined
def _most_closed(seconds: Floats, width: float, current: float) -> int:
    """An upper bound on the buckets that these events close. The `current` bucket may be NaN."""
    count = 0
    for now in seconds:
        bucket = now // width
        if bucket > current:
            count += int(min(bucket - current, MAX_EMPTY + 1))
        if not bucket <= current:
            current = bucket
    return count


@inlined
def _close_bucket(out: Fields, carrier: int, fitted: Floats, memory: Fields, notes: Fields) -> None:
    """Write the current bucket to `out`, and move the usual counts towards its own."""
    out.bucket = memory.bucket
    out.carrier = carrier
    for column in range(COUNTS):
        count = memory.counts[column]
        out.sums[column] = count
        usual = _usual(column, fitted, notes)
        high = _high(usual)
        gain = SURGE_GAIN if count >= high else GAIN
        notes.usual[column] = usual + gain * (min(count, SURGE_CAP * high) - usual)
    for timing in range(WIDTH - COUNTS):
        out.sums[COUNTS + timing] = notes.timings[timing]
    notes.has_usual = 1


@inlined
def _begin_bucket(bucket: float, memory: Fields, notes: Fields) -> None:
    for column in range(COUNTS):
        notes.was_high[column] = notes.tried[column] > 0 and bucket == memory.bucket + 1
        notes.tried[column] = 0
        memory.counts[column] = 0
    for timing in range(WIDTH - COUNTS):
        notes.timings[timing] = 0
    memory.bucket = bucket
    memory.is_whole = 1


@inlined
def _count_one(
    column: int, now: float, width: float, fitted: Floats, memory: Fields, notes: Fields, out: Fields
) -> bool:
    """Count one more event in a column. Returns whether it is a `SURGE`, which `out` then describes.

    It is one if the count is due for a trial, or if the count has been high and its events still come densely.
    """
    memory.counts[column] += 1
    total = memory.counts[column]
    usual = _usual(column, fitted, notes)
    is_due = total >= max(_high(usual), RETRIAL * notes.tried[column])
    if is_due:
        notes.tried[column] = total

    usual_gap = width / max(usual, MIN_FLOOD)
    gap = min(max(now - notes.last_seen[column], 0.0), 2 * usual_gap)
    notes.gap[column] += GAIN * (gap - notes.gap[column])
    notes.last_seen[column] = now
    is_dense = max(notes.gap[column], gap / 2) < DENSE * usual_gap
    is_high = notes.tried[column] > 0 or notes.was_high[column] > 0

    out.column = column
    out.bucket = memory.bucket
    out.total = total
    out.is_due = is_due
    return bool(is_due or (is_high and is_dense))


@inlined
def _usual(column: int, fitted: Floats, notes: Fields) -> float:
    return float(notes.usual[column] if notes.has_usual else fitted[column])


@inlined
def _high(usual: float) -> float:
    """The least count that is worth a trial."""
    return max(usual + max(usual, HIGH_DEVIATIONS * math.sqrt(usual)), MIN_FLOOD)
