"""Changes of shape and of spread, by binary segmentation of a series' blocks."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from amiss._utils import parallel
from amiss._utils.arrays import Floats, Ints
from amiss.signals.changepoints.block_scan import best_split, centred
from amiss.signals.changepoints.blocks import NO_BLOCK, WIDTHS, Matches, block_edges, match
from amiss.signals.changepoints.change import Change

MIN_LENGTH = 200
MIN_BLOCKS = 10
SHAPE_THRESHOLD = 6.5
SPREAD_THRESHOLD = 14.0
ROUGHNESS_LAG = 4
MAX_MOVE = 3  # how many blocks a change may move when it is placed on a sample


class Split(NamedTuple):
    strength: float
    block: int
    sort: Literal["shape", "spread"]
    channel: int


def roughness_of(values: Floats) -> Floats:
    """How far each sample is from a recent one: a measure of spread that level and trend hardly touch."""
    steps = np.abs(values[ROUGHNESS_LAG:] - values[:-ROUGHNESS_LAG])
    return np.pad(steps, ((ROUGHNESS_LAG // 2,) * 2, (0, 0)), mode="edge")


def shape_changes(values: Floats, roughness: Floats, searches: int, queries: int) -> list[Change]:
    """The changes in (samples, channels), in order. The thresholds rise with the number of such `searches` made."""
    if len(values) < MIN_LENGTH:
        return []
    scan = _Scan(values, roughness, searches, queries)
    blocks = len(scan.edges) - 1
    splits = scan.divide(0, blocks)
    bounds = [0, *(split.block for split in splits), blocks]
    for i, split in enumerate(splits):  # other changes may have pulled a split aside when it was first found
        splits[i] = scan.test(bounds[i], bounds[i + 2]) or split
        bounds[i + 1] = splits[i].block
    return [scan.place(split, bounds[i], bounds[i + 2]) for i, split in enumerate(splits)]


class _Scan:
    """Tests on intervals of blocks, each given by its first block and the block after its last."""

    def __init__(self, values: Floats, roughness: Floats, searches: int, queries: int) -> None:
        self.edges = block_edges(len(values))
        widths = [width for width in WIDTHS if 12 * width <= len(values)]
        tasks = [(channel, self.edges, width, queries) for channel in values.T for width in widths]
        found = parallel.each(lambda task: match(*task), tasks, len(tasks) * 20 * min(queries, len(values)))
        self.matches = [found[start : start + len(widths)] for start in range(0, len(found), len(widths))]
        self.roughness = roughness
        self.spreads = np.add.reduceat(roughness, self.edges[:-1]) / np.diff(self.edges)[:, None]
        self.allowance = float(np.log(searches * values.shape[1]))

    def divide(self, first: int, stop: int) -> list[Split]:
        split, quarter = self.test(first, stop), (stop - first) // 4
        if split is None and quarter >= 8:  # a regime that returns hides its changes from the whole interval
            middle = (first + stop) // 2
            halves = (first, middle), (first + quarter, stop - quarter), (middle, stop)
            split = _strongest(self.test(*half) for half in halves)
        if split is None:
            return []
        return [*self.divide(first, split.block), split, *self.divide(split.block, stop)]

    def test(self, first: int, stop: int) -> Split | None:
        if stop - first < MIN_BLOCKS:
            return None
        channels = range(len(self.matches))
        shape = _strongest(self._test_shape(channel, first, stop) for channel in channels)
        return shape or _strongest(self._test_spread(channel, first, stop) for channel in channels)

    def place(self, split: Split, first: int, stop: int) -> Change:
        """Move a split from its block's edge to the sample that the evidence near it favours."""
        low = int(self.edges[max(split.block - MAX_MOVE, (first + split.block + 1) // 2)])
        high = int(self.edges[min(split.block + MAX_MOVE, (split.block + stop) // 2)])
        weigh = self._shape_evidence if split.sort == "shape" else self._spread_evidence
        rows, evidence = weigh(split, first, stop)
        totals = np.bincount(rows, evidence, minlength=high)[low:high].cumsum()
        peak = np.flatnonzero(totals == totals.max())
        row = low + 1 + int(peak[len(peak) // 2]) if totals.any() else int(self.edges[split.block])
        return Change(min(row, high - 1), split.sort, split.channel, split.strength)

    def _usable(self, channel: int, first: int, stop: int) -> list[Matches]:
        """The matches of the narrowest window, and of each wider one that fits 20 times into the interval."""
        narrowest, *wider = self.matches[channel]
        return [narrowest, *(each for each in wider if 20 * each.width <= self.edges[stop] - self.edges[first])]

    def _test_shape(self, channel: int, first: int, stop: int) -> Split | None:
        similarity = [centred(_link_counts(each, first, stop)) for each in self._usable(channel, first, stop)]
        found = best_split(np.sum(similarity, axis=0), SHAPE_THRESHOLD + self.allowance)
        return Split(found[0], first + found[1], "shape", channel) if found else None

    def _test_spread(self, channel: int, first: int, stop: int) -> Split | None:
        spreads = self.spreads[first:stop, channel].round(9)  # rounding error is not a difference
        ranks = np.sign(spreads[:, None] - spreads).sum(axis=1)
        found = best_split(np.outer(ranks, ranks), SPREAD_THRESHOLD + self.allowance)
        return Split(found[0], first + found[1], "spread", channel) if found else None

    def _shape_evidence(self, split: Split, first: int, stop: int) -> tuple[Ints, Floats]:
        """Each query votes for the side that its links lead to. Narrow and consistent windows count most."""
        rows, evidence = [], []
        for matches in self._usable(split.channel, first, stop):
            queries, best = matches.links(first, stop, split.block)
            leftward, before = (best < split.block).mean(axis=1), matches.own_blocks[queries] < split.block
            left, right = leftward[before].mean(), leftward[~before].mean()
            weight = (left - right) / (matches.width**2 * max(leftward.var(), 1e-9))
            rows.append(matches.centres[queries])
            evidence.append((leftward - (left + right) / 2) * weight)
        return np.concatenate(rows), np.concatenate(evidence)

    def _spread_evidence(self, split: Split, first: int, stop: int) -> tuple[Ints, Floats]:
        """Each sample's log-likelihood ratio of left to right, if roughness is exponential on both sides."""
        spreads = self.spreads[:, split.channel]
        left, right = spreads[first : split.block].mean() + 1e-9, spreads[split.block : stop].mean() + 1e-9
        rows = np.arange(self.edges[first], self.edges[stop])
        return rows, np.log(right / left) + self.roughness[rows, split.channel] * (1 / right - 1 / left)


def _link_counts(matches: Matches, first: int, stop: int) -> Floats:
    """How many links join each pair of the interval's blocks, in either direction."""
    (queries, best), m = matches.links(first, stop), stop - first
    pairs = (matches.own_blocks[queries, None] - first) * m + best - first
    counts = np.bincount(pairs[best != NO_BLOCK], minlength=m * m).reshape(m, m)
    return (counts + counts.T).astype(np.float64)


def _strongest(splits: Iterable[Split | None]) -> Split | None:
    return max(filter(None, splits), default=None)
