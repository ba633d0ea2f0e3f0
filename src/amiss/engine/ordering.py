"""Put each group's rows in time order, which first takes settling the hour that daylight saving repeats."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.engine import dedup
from amiss.engine.dedup import DedupCache
from amiss.items.rows import Rows
from amiss.schema.batch import Batch, Key


def in_time_order(batch: Batch, caches: Mapping[Key, DedupCache] | None = None) -> Batch:
    """The batch of a stream with each group's rows sorted. `caches` hold the rows that came before it."""
    if (times := batch.times) is None:
        return batch
    if times.passes is not None:
        for key, (_, rows) in batch.groups.items():
            times.seconds[rows] = settled(times.passes[:, rows], batch.rows[rows], (caches or {}).get(key))
        batch = replace(batch, times=times._replace(passes=None))
    return batch.with_rows({key: _sorted(rows, times.seconds) for key, (_, rows) in batch.groups.items()})


def settled(passes: Floats, items: Rows | None = None, cache: DedupCache | None = None) -> Floats:
    """One series' times, from both readings of each, as (2, rows) in order of arrival.

    The second pass begins where the clock steps back by half the repeated span. A time that another row has taken
    goes to the other pass, which sorts out hourly rows. With `items`, a row that is sent again keeps its pass.
    """
    cache, (first, second) = DedupCache.empty() if cache is None else cache, passes
    seconds, levels = first.copy(), dedup.level_hashes(items.columns if items else ())
    known = set(cache.row_hashes[: len(cache)].tolist())
    taken, previous = set(cache.seconds[: len(cache)].tolist()), cache.latest
    is_crowded = dedup.is_crowded(cache.state) or np.mean(np.diff(np.sort(first)) == 0 if len(first) > 9 else 0) > 0.6
    step = -1 if _is_newest_first(first) else 1
    for row in np.flatnonzero(first != second)[::step].tolist():
        before, span = row - step, second[row] - first[row]
        if 0 <= before < len(first) and first[before] == second[before] < second[row] + span:
            previous = first[before]
        has_stepped_back = first[row] <= previous - span / 2 < second[row] + span
        likely, other = (second[row], first[row]) if has_stepped_back else (first[row], second[row])
        is_measured = items and (items.values[row] % 1 > 0).any()  # whole numbers may be equal by chance
        hashes = {each: dedup.row_hash(items.values[row], each, levels) for each in (likely, other)} if items else {}
        if again := [each for each in hashes if hashes[each] in known and (each == likely or is_measured)]:
            seconds[row] = previous = again[0]
        elif likely in taken and other not in taken and not is_crowded:
            seconds[row] = other
        else:
            seconds[row] = previous = likely
        taken.add(seconds[row])
        known.add(hashes.get(seconds[row]))
    return np.asarray(seconds)


def arrivals(rows: Ints, seconds: Floats) -> Ints:
    """For a group's sorted rows: `LATE` where a later export holds a moment that an earlier one had, and else `NEW`.

    An export begins where the input's times step back. If they do so often, the input is just shuffled.
    """
    found, steps = np.full(len(rows), dedup.NEW), np.diff(rows)
    if len(rows) > 2 and 0 < np.count_nonzero(steps < 0) < len(steps):
        order, seconds = np.argsort(rows), seconds[rows]
        order, exports = order[::-1] if _is_newest_first(seconds[order]) else order, np.zeros(len(rows), np.int64)
        exports[order[1:]] = np.cumsum(np.diff(seconds[order]) < 0)
        if exports.max() < len(rows) / 4:
            found[exports > exports[np.searchsorted(seconds, seconds)]] = dedup.LATE
    return found


def _is_newest_first(seconds: Floats) -> bool:
    steps = np.diff(seconds)
    return int(np.sum(steps < 0)) > max(1, int(np.sum(steps > 0)))


def _sorted(rows: Ints, seconds: Floats) -> Ints:
    """Rows that share a time keep their order, read from the oldest end."""
    if len(rows) == 1 or (np.diff(own := seconds[rows]) >= 0).all():
        return rows
    if _is_newest_first(own):
        rows, own = rows[::-1], own[::-1]
    return rows[np.argsort(own, kind="stable")]
