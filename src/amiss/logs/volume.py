"""Count a log's events in buckets of time, so that they can be judged as metrics are."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from amiss.core.arrays import Floats, Ints, Records, runs
from amiss.core.formatting import duration
from amiss.core.storage.records import Record
from amiss.detector import MIN_SAMPLES, StreamParams
from amiss.items.rows import Column, Rows
from amiss.logs import credentials
from amiss.logs.counting import MIN_FLOOD
from amiss.logs.durations import Timed
from amiss.logs.shapes import FIELD
from amiss.logs.tallies import COUNTS, MAX_FIELDS, MAX_MESSAGES, MAX_TIMED, POOLS, WIDTH, Timing
from amiss.metrics.stream import MetricStream

WIDTHS = (1, 5, 15, 60, 300, 900, 3600)  # seconds
PLENTY, ENOUGH = 30, 5  # events in a bucket
MIN_COUNT = 0.2  # in a bucket, for a template to be counted apart
MISSING_SHARE, MISSING_SECONDS = 0.1, 3.5 * 86400  # of training: a longer pause is a hole in the files
MAX_BUCKETS = 100_000  # the latest are learnt
UNUSED = Timed("", 0, "", 1.0, 0.0, 1.0)


class Volume(MetricStream):
    """Judges the buckets. A rare pool counts only from `MIN_FLOOD`, so one bucket is no blip."""

    @property
    def stream_params(self) -> StreamParams:
        return super().stream_params._replace(novel_rows=1)


class Counts(NamedTuple):
    """Of the buckets that have any event."""

    buckets: Ints  # ascending
    counts: Floats  # (buckets, tallies.WIDTH)
    offsets: Floats  # of the local clock

    @classmethod
    def of(cls, tallies: Records, seconds: Floats, clock: Floats, width: float) -> "Counts":
        """`seconds` and `clock` are of the tallies' events."""
        distinct, firsts, places = np.unique(
            (seconds // width).astype(np.int64), return_index=True, return_inverse=True
        )
        cells = places[tallies["event"]] * WIDTH + tallies["column"]
        sums = np.bincount(cells, tallies["amount"], minlength=len(distinct) * WIDTH).astype(float)
        return cls(distinct, sums.reshape(-1, WIDTH), (clock - seconds)[firsts])

    def merged(self, other: "Counts") -> "Counts":
        buckets, firsts, places = np.unique(np.r_[self.buckets, other.buckets], return_index=True, return_inverse=True)
        counts = np.zeros((len(buckets), WIDTH))
        np.add.at(counts, places, np.r_[self.counts, other.counts])
        return Counts._make(
            each[-MAX_BUCKETS:] for each in (buckets, counts, np.r_[self.offsets, other.offsets][firsts])
        )

    def filled(self, longest: float) -> "Counts":
        """With the empty buckets in between; of a pause, at most the `longest` last."""
        sizes = np.minimum(np.diff(self.buckets, prepend=self.buckets[:1] - 1), longest + 1).astype(np.int64)
        ends = np.cumsum(sizes) - 1
        counts = np.zeros((sizes.sum(), WIDTH))
        counts[ends] = self.counts
        return Counts(
            np.arange(len(counts)) + np.repeat(self.buckets - ends, sizes), counts, self.offsets.repeat(sizes)
        )


class Buckets(Record):
    width: float  # seconds
    counted: tuple[str, ...]  # the templates that have a column of their own
    timed: tuple[Timed, ...] = ()  # none, or `MAX_TIMED` with those that are `UNUSED`
    common_pools: tuple[int, ...] = ()  # which count as they are. Any other counts only from `MIN_FLOOD`.
    counts_debug: bool = False  # whether debugging events are counted, though no one wants a page about them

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
        return self.width > 0 and len(POOLS) + len(self.counted) <= COUNTS and len(self.timed) in (0, MAX_TIMED)

    @cached_property
    def column_of(self) -> dict[str, int]:
        return {template: len(POOLS) + at for at, template in enumerate(self.counted)}

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        unit = {1: "a second", 60: "a minute", 3600: "an hour"}.get(int(self.width), f"in {duration(self.width)}")
        names = [*POOLS, *(f'"{credentials.masked_template(each)}"' for each in self.counted)]
        names += [f"unused {at}" for at in range(len(names), COUNTS)]
        durations = [
            Column(f'duration in "{credentials.masked_template(each.template)}"', unit=each.unit, is_counter=False)
            if each.template
            else Column(f"unused {COUNTS + at}", is_counter=False)
            for at, each in enumerate(self.timed)
        ]
        return (*(Column(name, unit=unit, is_counter=False) for name in names), *durations)

    @cached_property
    def timing(self) -> Timing:
        used = [each for each in self.timed if each.template]
        return Timing(np.array([each.key for each in used], np.int64), np.array([each.floor for each in used], float))

    def with_durations(self, timed: tuple[Timed, ...]) -> Self:
        return self.replace(timed=(*timed, *[UNUSED] * (MAX_TIMED - len(timed))))

    def with_common_pools(self, counts: Counts) -> Self:
        """Those that training had in enough buckets for their usual counts to be learnt."""
        is_common = (counts.counts[:, : len(POOLS)] > 0).mean(axis=0) >= MIN_COUNT
        return self.replace(common_pools=tuple(np.flatnonzero(is_common).tolist()))

    def rows(self, counts: Counts, chosen: Ints | slice = slice(None)) -> Rows:
        seconds = counts.buckets[chosen].astype(float) * self.width
        sums = counts.counts[chosen]
        values = sums[:, : len(self.columns)].copy()
        for j, each in enumerate(self.timed):
            values[:, COUNTS + j] = each.typical(sums[:, COUNTS + j], sums[:, COUNTS + MAX_TIMED + j])
        rare = [j for j in range(len(POOLS)) if j not in self.common_pools]
        values[:, rare] *= values[:, rare] >= MIN_FLOOD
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
