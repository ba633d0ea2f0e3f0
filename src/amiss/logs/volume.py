"""Count a log's events in buckets of time, so that they can be judged as metrics are."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from amiss._utils.arrays import Floats, Ints, runs
from amiss._utils.formatting import duration
from amiss.base import MIN_SAMPLES
from amiss.items.rows import Column, Rows
from amiss.logs import credentials
from amiss.logs.events import FIELD
from amiss.storage.records import Record

WIDTHS = (1, 5, 15, 60, 300, 900, 3600)  # seconds
PLENTY, ENOUGH = 30, 5  # events in a bucket
MIN_COUNT = 0.2  # in a bucket, for a template to be counted apart
MAX_MESSAGES, MAX_FIELDS = 16, 6
POOLS = (
    "other events",
    "other warnings",
    "other errors",
    "new events",
    "events with an unusual number",
    "status 4xx",
    "status 5xx",
)
MIN_FLOOD = 10  # events of a pool in a bucket. Fewer count as none, or every rare event would be an incident.
NEW, ODD, STATUS_4XX = range(3, 6)  # the pools before them are by severity
COLUMNS = len(POOLS) + MAX_MESSAGES + MAX_FIELDS  # always so many, so that a scan's detectors can share their incidents
MAX_EMPTY = 1000  # buckets of one pause that are judged
MISSING_SHARE, MISSING_SECONDS = 0.1, 3.5 * 86400  # of training: a longer pause is a hole in the files
MAX_BUCKETS = 100_000  # the latest are learnt
# A stream's memory: the bucket that is filling, and its counts.
BUCKET, IS_WHOLE, COUNTS = range(3)
MEMORY = COUNTS + COLUMNS


class Counts(NamedTuple):
    """Of the buckets that have any event."""

    buckets: Ints  # ascending
    counts: Floats  # (buckets, COLUMNS)
    offsets: Floats  # of the local clock

    @classmethod
    def of(cls, buckets: Ints, columns: Ints, offsets: Floats) -> "Counts":
        """One entry for each part. A column of −1 is not counted."""
        distinct, firsts, places = np.unique(buckets, return_index=True, return_inverse=True)
        counts = np.bincount((places * COLUMNS + columns)[columns >= 0], minlength=len(distinct) * COLUMNS)
        return cls(distinct, counts.reshape(-1, COLUMNS).astype(float), offsets[firsts])

    def merged(self, other: "Counts") -> "Counts":
        buckets, firsts, places = np.unique(np.r_[self.buckets, other.buckets], return_index=True, return_inverse=True)
        counts = np.zeros((len(buckets), COLUMNS))
        np.add.at(counts, places, np.r_[self.counts, other.counts])
        return Counts._make(
            each[-MAX_BUCKETS:] for each in (buckets, counts, np.r_[self.offsets, other.offsets][firsts])
        )

    def filled(self, longest: float) -> "Counts":
        """With the empty buckets in between; of a pause, at most the `longest` last."""
        sizes = np.minimum(np.diff(self.buckets, prepend=self.buckets[:1] - 1), longest + 1).astype(np.int64)
        ends = np.cumsum(sizes) - 1
        counts = np.zeros((sizes.sum(), COLUMNS))
        counts[ends] = self.counts
        return Counts(
            np.arange(len(counts)) + np.repeat(self.buckets - ends, sizes), counts, self.offsets.repeat(sizes)
        )


class Buckets(Record):
    width: float  # seconds
    counted: tuple[str, ...]  # the templates that have a column of their own

    @classmethod
    def chosen(cls, seconds: Floats, counts: dict[str, int]) -> Self | None:
        """A minute, unless that leaves too few buckets or too few events in each. None if no width will do."""
        if len(gaps := np.diff(known := np.sort(seconds[np.isfinite(seconds)]))) < MIN_SAMPLES:
            return None
        span = float(gaps[gaps <= np.quantile(gaps, 0.999)].sum())  # without the holes that a sample has
        extent = known[-1 - len(known) // 1000] - known[len(known) // 1000]
        possible = [each for each in WIDTHS if ENOUGH * span / len(seconds) <= each <= extent / (1.2 * MIN_SAMPLES)]
        if not possible:
            return None
        width = next((each for each in possible if each >= max(60, PLENTY * span / len(seconds))), possible[-1])
        common = sorted((each for each in counts if counts[each] * width >= MIN_COUNT * span), key=lambda t: -counts[t])
        fields = [each for each in common if each.startswith(FIELD) and counts[each] < 0.9 * len(seconds)]
        messages = [each for each in common if not each.startswith(FIELD)]
        return cls(float(width), (*messages[:MAX_MESSAGES], *fields[:MAX_FIELDS]))

    def is_consistent(self) -> bool:
        return self.width > 0 and len(POOLS) + len(self.counted) <= COLUMNS

    @cached_property
    def column_of(self) -> dict[str, int]:
        return {template: len(POOLS) + at for at, template in enumerate(self.counted)}

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        unit = {1: "a second", 60: "a minute", 3600: "an hour"}.get(int(self.width), f"in {duration(self.width)}")
        names = [*POOLS, *(f'"{credentials.masked_template(each)}"' for each in self.counted)]
        names += [f"unused {at}" for at in range(len(names), COLUMNS)]
        return tuple(Column(name, unit=unit, is_counter=False) for name in names)

    def rows(self, counts: Counts, chosen: Ints | slice = slice(None)) -> Rows:
        seconds = counts.buckets[chosen].astype(float) * self.width
        values = counts.counts[chosen].copy()
        values[:, : len(POOLS)] *= values[:, : len(POOLS)] >= MIN_FLOOD
        return Rows(values, self.columns, True, seconds, seconds + counts.offsets[chosen])

    def to_learn(self, counts: Counts, with_pauses: bool) -> Rows:
        """Without the holes in the input, and without the buckets at their edges and its own, which are part full."""
        if not len(counts.buckets):
            return self.rows(counts)
        span = int(np.ptp(counts.buckets))
        longest = int(min(MISSING_SHARE * span, MISSING_SECONDS / self.width)) if with_pauses else 0
        filled = counts.filled(longest + 1)
        is_whole = np.ones(len(filled.buckets), bool)
        for start, stop in runs(~np.isin(filled.buckets, counts.buckets)):
            is_whole[start - 1 : stop + 1] &= stop - start <= longest
        is_whole[[0, -1]] = False
        return self.rows(filled, np.flatnonzero(is_whole)[-MAX_BUCKETS:])

    def closed(self, arrived: Counts, memory: Floats) -> Counts:
        """The buckets that these counts complete. Advances `memory`. A stream's first is part full, and left out."""
        if not np.isnan(memory[BUCKET]):
            arrived = arrived._replace(buckets=arrived.buckets.clip(min=int(memory[BUCKET])))
            arrived = Counts(memory[:1].astype(np.int64), memory[None, COUNTS:], arrived.offsets[:1]).merged(arrived)
        filled, first = arrived.filled(MAX_EMPTY), int(not memory[IS_WHOLE])
        memory[BUCKET], memory[COUNTS:] = filled.buckets[-1], filled.counts[-1]
        memory[IS_WHOLE] = memory[IS_WHOLE] or len(filled.buckets) > 1
        return Counts._make(each[first:-1] for each in filled)
