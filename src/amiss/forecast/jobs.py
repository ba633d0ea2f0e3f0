"""Find a metric's scheduled jobs: short bumps or dips that recur at about one time of day."""

from collections.abc import Iterator, Sequence

import numpy as np

from amiss._utils.arrays import Bools, Floats, runs
from amiss._utils.statistics import quantiles
from amiss.forecast.layout import CLOSES, DAY, HEIGHT, OPENS, WEEKDAYS
from amiss.forecast.seasons import weekday_of
from amiss.streaming.params import PARAMS

SLOT = 300.0  # seconds
JITTER = 3  # slots on each side: a job's runs start within about half an hour
MAX_SECONDS = 3 * 3600.0  # a longer bump is part of the profile
MIN_SHARE = 0.7  # of its days on which a job must have run
MAX_CHANCE = 1e-3  # that the metric's spikes meet at one time so often
MAX_JOBS = 48
EDGE_SLOTS = 2  # of the profile, on each side, over which it spreads a step
EDGE_SHARE = 0.6  # of a job's height, for a step to explain it: smoothing wears down a step against the slope
SCHEDULES = (range(7), range(5), range(5, 7), *([weekday] for weekday in range(7)))


def jobs_in(residuals: Floats, clock: Floats, interval: float) -> Floats:
    """(jobs, fields), highest first, from what the trend and the profile leave unexplained."""
    known, found = ~np.isnan(residuals), list[list[float]]()
    residuals, clock = residuals[known], clock[known]
    low, middle, high = quantiles(residuals[:: 1 + len(residuals) // 5000], [0.1, 0.5, 0.9])
    for sign, tail in ((1, high - middle), (-1, middle - low)):
        heights = sign * (residuals - middle)
        deviation = max(tail / 1.28, (high - low) / 2.56, 1e-3 * heights.max())
        is_high = heights > PARAMS.job_deviations * deviation
        for window in _windows(is_high, clock) if np.count_nonzero(is_high) > 1 else ():
            found += _job(heights, is_high, sign, clock, interval, *window)
    return np.array(sorted(found, key=lambda job: -abs(job[HEIGHT]))[:MAX_JOBS]).reshape(-1, WEEKDAYS + 1)


def are_during(jobs: Floats, clock: Floats) -> Bools:
    """Whether each row lies in the window of some job, on any day."""
    during = np.zeros(len(clock), dtype=bool)
    for job in jobs:
        during |= (clock - job[OPENS]) % DAY <= job[CLOSES] - job[OPENS]
    return during


def are_edges(jobs: Floats, season: Floats) -> Bools:
    """Whether each job only makes up for a sharp edge of the weekly profile, which the profile's slots blur.

    It does if, on most of its days, the profile steps around the job, beyond its slope on either side.
    """
    found = np.zeros(len(jobs), dtype=bool)
    steps, slot_seconds = np.roll(season, -1) - season, 7 * DAY / max(len(season), 1)
    for number, job in enumerate(jobs if len(season) else ()):
        days = np.flatnonzero(int(job[WEEKDAYS]) >> np.arange(7) & 1)
        first, last = (int(job[end] // slot_seconds) for end in (OPENS, CLOSES))
        slots = np.arange(first - 2 * EDGE_SLOTS, last + 2 * EDGE_SLOTS)
        around = steps.take(days[:, None] * (len(season) // 7) + slots, mode="wrap")
        before, within, after = np.split(around, [EDGE_SLOTS, -EDGE_SLOTS], axis=1)
        slopes = (np.median(before, axis=1) + np.median(after, axis=1)) / 2
        found[number] = np.median(np.abs((within - slopes[:, None]).sum(axis=1))) > EDGE_SHARE * abs(job[HEIGHT])
    return found


def _windows(is_high: Bools, clock: Floats) -> Iterator[tuple[float, float, Sequence[int]]]:
    """The times of day that hold high rows on most of some schedule's days: each start, length and those weekdays."""
    slots, (days, day) = int(DAY / SLOT), np.unique(clock // DAY, return_inverse=True)
    slot, weekday = (clock % DAY // SLOT).astype(np.int64), weekday_of(days)
    tables = np.zeros((2, len(days), slots), dtype=bool)
    tables[0, day, slot] = tables[1, day[is_high], slot[is_high]] = True
    seen, high = np.any([np.roll(tables, by, axis=2) for by in range(-JITTER, JITTER + 1)], axis=0)
    chance, is_taken = high.sum() / seen.sum(), np.zeros(slots, dtype=bool)
    for weekdays in SCHEDULES:
        own = np.isin(weekday, weekdays)
        hits, count = high[own].sum(axis=0), seen[own].sum(axis=0)
        is_no_chance = (chance**hits < MAX_CHANCE) | ((hits == own.sum()) & (hits > 2))
        recurs = (hits >= np.maximum(2, MIN_SHARE * count)) & is_no_chance & ~is_taken
        turn = int(np.argmin(recurs))  # so that no run is cut at midnight
        for start, stop in np.array(runs(np.roll(recurs, -turn)), np.int64) + turn:
            if (length := (stop - start + 2 * JITTER) * SLOT) <= MAX_SECONDS:
                is_taken[np.arange(start - 2 * JITTER, stop + 2 * JITTER) % slots] = True
                yield (start - JITTER) * SLOT % DAY, length, weekdays


def _job(
    heights: Floats, is_high: Bools, sign: int, clock: Floats, interval: float,
    start: float, length: float, weekdays: Sequence[int],
) -> list[list[float]]:  # fmt: skip
    """The job in a window, if there is one. It is due only if it ran on every one of its days, and alike."""
    day, since = np.divmod(clock - start, DAY)
    is_inside = (since <= length) & np.isin(weekday_of(day), weekdays)
    if not len(rows := np.flatnonzero(is_inside & is_high)):
        return []
    firsts = np.flatnonzero(np.diff(day[rows], prepend=-np.inf))
    starts, ends = start + since[rows[firsts]], start + np.maximum.reduceat(since[rows], firsts)
    peaks = np.sort(np.maximum.reduceat(heights[rows], firsts))
    margin, height = max(2 * interval, 60, np.ptp(starts) / 2), np.median(peaks)
    due, closes = np.inf, ends.max() + max(margin, np.ptp(ends) / 2)
    if len(peaks) == len(np.unique(day[is_inside])) > 2 and peaks[0] > 0.6 * height:
        due = starts.max() + margin
        closes = max(closes, due + 2 * interval)
    max_height = 1.25 * peaks[-2 if len(peaks) > 3 else -1]  # the highest may have met an outage
    return [[starts.min() - margin, due, closes, sign * height, sign * max_height, sum(1 << each for each in weekdays)]]
