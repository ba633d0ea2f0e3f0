"""Tell a stream's new rows from repeated, late and future-dated ones, by remembering its latest rows.

Each row's arrival is decided from the rows before it alone, so it does not matter where the stream is cut.
"""

import math
import time
import zlib
from typing import Annotated, Self

import numpy as np

from amiss.alerting.silence import SILENT_INTERVALS
from amiss.core.arrays import Floats, Ints, Records
from amiss.core.compiled import inlined, kernel
from amiss.core.storage.records import MutableRecord, Shape
from amiss.engine.findings import FINDING
from amiss.io.values import cells
from amiss.items.rows import Column, Rows

HISTORY, MAX_HISTORY = 2000, 100_000  # rows of one group
CLOCK_SLACK = 86400.0  # seconds past this machine's clock: more than any time zone explains
MIN_JUMP = 7 * 86400.0  # seconds past a stream's latest row. A stream that lies wholly in the future is no mistake.
MAX_COPIES = 3  # of one row, straight after it in one batch. More are a flood of events, or a stuck sensor.
MAX_FUTURE_RUN = 5  # rows: after so many at the usual pace, the stream has really moved there
FAR_INTERVALS = 3  # a row that is more usual intervals ahead of a later one may have been dated wrongly
RECENT_ROWS = 16  # among which such rows are counted
CROWDED_SHARE = 0.05  # of the rows share their time with another. Then they are events, which may be equal by chance.
FLOAT32_MAX, HASH_FACTOR = float(np.finfo(np.float32).max), np.uint64(0x9E3779B97F4A7C15)

# How a row arrives. A repeated row has the cache's position of its first copy instead.
NEW, LATE, FUTURE = -1, -2, -3
# The positions in `DedupCache.state`.
(
    COUNT,  # of the entries in use
    KEPT,  # of those, how many the last trimming left
    LATEST,  # the watermark: the time of the last new row
    LATEST_START,  # the first entry with that time
    HORIZON,  # rows up to this time have been forgotten
    EXPECTED_REPEAT,  # the entry that would come next if an export were being sent again, or −1
    FUTURE_RUN,
    COPIES,  # how many rows have been repeats since the watermark moved
    NEW_ROWS,
    SHARED_TIMES,  # how many new rows had the time of the one before
) = range(10)


class DedupCache(MutableRecord):
    """A group's latest rows and their findings, in order of arrival. The arrays have spare room at the end."""

    row_hashes: Annotated[Ints, Shape("rows")]
    seconds: Annotated[Floats, Shape("rows")]
    findings: Annotated[Records, Shape("rows", of=FINDING)]
    blame: dict[int, tuple[str, str, str | None]]  # by hash: the cause, the reason and its incident's
    state: Annotated[Floats, Shape(SHARED_TIMES + 1)]

    @classmethod
    def empty(cls) -> Self:
        state = np.zeros(SHARED_TIMES + 1)
        state[[LATEST, HORIZON, EXPECTED_REPEAT]] = -np.inf, -np.inf, -1
        return cls(np.empty(0, np.int64), np.empty(0), np.zeros(0, FINDING), {}, state)

    def is_consistent(self) -> bool:
        count, places = self.state[COUNT], self.state[[KEPT, LATEST_START]]
        return bool(count <= len(self.seconds) and ((places >= 0) & (places <= count)).all())

    def __len__(self) -> int:
        return int(self.state[COUNT])

    @property
    def latest(self) -> float:
        return float(self.state[LATEST])

    def trim(self, keep: int, room: int) -> None:
        """Forget all but the last `keep` rows, and leave room for `room` more."""
        count, state = len(self), self.state
        if dropped := max(0, count - keep):
            state[HORIZON] = self.seconds[:dropped].max(
                initial=state[HORIZON], where=self.seconds[:dropped] <= self.latest
            )
            kept = set(self.row_hashes[dropped:count].tolist()) if self.blame else set()
            self.blame = {row_hash: why for row_hash, why in self.blame.items() if row_hash in kept}
        for name in ("row_hashes", "seconds", "findings"):
            array = getattr(self, name)[dropped:count]
            roomy = np.empty(len(array) + room, array.dtype)
            roomy[: len(array)] = array
            setattr(self, name, roomy)
        state[COUNT] = state[KEPT] = count - dropped
        state[LATEST_START] = max(0, state[LATEST_START] - dropped)
        state[EXPECTED_REPEAT] = max(-1, state[EXPECTED_REPEAT] - dropped)

    def expect_overlap(self) -> None:
        """A new export often begins with the rows of the moment at which the last one ended."""
        self.state[EXPECTED_REPEAT] = self.state[LATEST_START]

    def admit(self, rows: Rows, levels: Floats, interval: float, lateness: float, arrivals: Ints) -> tuple[int, bool]:
        """Decide each row's arrival, and add an entry for each that is not repeated. There must be room.

        `interval` is the usual seconds between rows, or 0. A row that is at most `lateness` seconds late counts as new.
        `arrivals` is overwritten. Beforehand it is `LATE` where sorting has moved a row of a later export forward.
        Returns the position of the first entry added, and whether every row is new.
        """
        cache = self.row_hashes, self.seconds, self.state
        return _admit(rows.values, rows.seconds, levels, *cache, time.time(), interval, lateness, arrivals)


def level_hashes(columns: tuple[Column, ...]) -> Floats:
    """(columns, levels): a number for each level of a category, whatever its code; −1 for a column of numbers."""
    table = np.full((len(columns), max([1, *(len(column.levels or ()) for column in columns)])), -1.0)
    for hashes, column in zip(table, columns, strict=True):
        hashes[: len(column.levels or ())] = [zlib.crc32(cells.key(each).encode()) >> 8 for each in column.levels or ()]
    return table


@kernel
def row_hash(values: Floats, seconds: float, levels: Floats) -> int:
    """Of a row's time and values, which are rounded to single precision so that they survive a trip through text."""
    factor = HASH_FACTOR * HASH_FACTOR
    total = np.float64(np.rint(seconds * 1e6) / 1e6).view(np.uint64) * factor
    for j, value in enumerate(values):
        number = levels[j, int(value)] if levels[j, 0] >= 0 else -1e-30 if math.isnan(value) else value
        single = np.float32(np.float32(min(max(number, -FLOAT32_MAX), FLOAT32_MAX)) + np.float32(0))  # no −0
        factor *= HASH_FACTOR
        total += np.uint64(single.view(np.uint32)) * factor
    return np.int64(total)  # type: ignore[return-value]


@kernel
def is_crowded(state: Floats) -> bool:
    return bool(state[SHARED_TIMES] > CROWDED_SHARE * state[NEW_ROWS])


@inlined
def is_future_dated(seconds: float, reference: float, now: float, max_jump: float) -> bool:
    """Whether a time is a clock's mistake, judged by the time of another row of its stream."""
    return seconds > now + CLOCK_SLACK and seconds > reference + max_jump


@kernel
def _admit(
    values: Floats, seconds: Floats, levels: Floats, hashes: Ints, times: Floats, state: Floats,
    now: float, interval: float, lateness: float, arrivals: Ints,
) -> tuple[int, bool]:  # fmt: skip
    max_pause = SILENT_INTERVALS * interval
    first, are_all_new, max_jump = int(state[COUNT]), True, max(MIN_JUMP, max_pause)
    max_copies = MAX_COPIES if len(seconds) > 1 else np.inf  # a poller may send its last row for ever
    for row, stamp in enumerate(seconds):
        own, count, latest = row_hash(values[row], stamp, levels), int(state[COUNT]), state[LATEST]
        if math.isinf(latest) or is_future_dated(latest, stamp, now, max_jump):  # the watermark itself was wrong
            arrival = NEW
        elif is_future_dated(stamp, latest, now, max_jump) and state[FUTURE_RUN] < MAX_FUTURE_RUN:
            arrival = FUTURE
        else:
            arrival = LATE if stamp < latest else NEW

        expected, copy = int(state[EXPECTED_REPEAT]), -1
        if 0 <= expected < count and hashes[expected] == own:
            copy = expected
        elif arrival != NEW:
            copy = _find(own, hashes, 0, int(state[KEPT]) if stamp > state[HORIZON] else 0)
            copy = copy if copy >= 0 else _find(own, hashes, max(0, count - HISTORY), count)
        elif stamp == latest and (arrivals[row] == LATE or (state[COPIES] < max_copies and not is_crowded(state))):
            copy = _find(own, hashes, max(int(state[LATEST_START]), count - HISTORY), count)
        is_straggler = arrival == LATE and stamp >= latest - lateness and stamp > state[HORIZON]
        if is_straggler or (arrival == LATE and _corrects_clock(stamp, FAR_INTERVALS * interval, times, state)):
            arrival = NEW
        arrivals[row], state[EXPECTED_REPEAT] = (copy, copy + 1) if copy >= 0 else (arrival, -1)
        are_all_new &= arrivals[row] == NEW
        if copy >= 0:
            state[COPIES] += 1
            continue

        keeps_pace = count > 0 and (not max_pause or abs(stamp - times[count - 1]) <= max_pause)
        state[FUTURE_RUN] = 0 if arrival != FUTURE else state[FUTURE_RUN] + 1 if keeps_pace else 1
        hashes[count], times[count], state[COUNT] = own, stamp, count + 1
        state[COPIES] = state[COPIES] if stamp == latest else 0
        if arrival == NEW and not is_straggler:
            state[NEW_ROWS] += 1
            state[SHARED_TIMES] += stamp == latest
            state[LATEST], state[LATEST_START] = stamp, state[LATEST_START] if stamp == latest else count
    return first, are_all_new


@inlined
def _corrects_clock(stamp: float, far: float, times: Floats, state: Floats) -> bool:
    """Whether a row is late only for a few recent rows that are all `far` ahead of it, and so were dated wrongly."""
    count = int(state[COUNT])
    ahead = 0
    for place in range(max(0, count - RECENT_ROWS), count):
        if stamp < times[place] <= stamp + far:
            return False
        ahead += times[place] > stamp
    is_recent = state[LATEST_START] >= count - MAX_FUTURE_RUN and stamp > state[HORIZON]
    return bool(far > 0 and is_recent and 0 < ahead <= MAX_FUTURE_RUN)


@inlined
def _find(wanted: int, hashes: Ints, start: int, stop: int) -> int:
    for place in range(start, stop):
        if hashes[place] == wanted:
            return place
    return -1
