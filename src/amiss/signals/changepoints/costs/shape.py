"""Changes of shape: after one, the windows on each side find their best matches on that side."""

import math

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.signals.changepoints.change import Sort
from amiss.signals.changepoints.costs.base import Split
from amiss.signals.changepoints.costs.block_scan import centred, split_scores, without_drift
from amiss.signals.changepoints.costs.matches import Matches, block_edges, match

WIDTHS = 8, 16, 32, 64, 128  # of the windows, in samples
MIN_WINDOWS = 20  # of a width, end to end in an interval, for it to be used there
MIN_BLOCKS = 10  # in an interval
LONG_INTERVAL = 4000  # samples
MAX_MOVE = 3  # blocks between a change's row and the edge at which it scores best


class ShapeCost:
    """The gain is the z-score of `block_scan`, times its `_weight`. Inside, an interval is the blocks first..stop-1."""

    sort: Sort = "shape"
    penalty = 11.5  # chosen on annotated series

    def __init__(self, values: Floats, channel: int, queries: int) -> None:
        """`queries` windows of each width look for their matches."""
        self.channel = channel
        self.edges = block_edges(len(values))
        widths = _widths_for(len(values))
        self.matches = [match(values, self.edges, width, queries) for width in widths]
        self._similarities: dict[tuple[int, int], Floats] = {}

    def best_splits(self, intervals: Ints, least_gain: float) -> list[Split]:
        blocks = self._nearest_edges(intervals)
        splits = []
        for at in np.flatnonzero(blocks[:, 1] - blocks[:, 0] >= MIN_BLOCKS):
            first, stop = blocks[at].tolist()
            gains = _weight(*intervals[at]) * split_scores(self._similarity(first, stop))
            if gains.max() >= least_gain:
                row = self._place(first, first + int(gains.argmax()), stop)
                splits.append(Split(int(intervals[at, 0]), row, int(intervals[at, 1])))
        return splits

    def gain(self, split: Split) -> float:
        first, block, stop = self._nearest_edges(np.array(split)).tolist()
        if stop - first < MIN_BLOCKS or min(block - first, stop - block) < MAX_MOVE:
            return 0.0
        scores = split_scores(self._similarity(first, stop))
        return _weight(split.start, split.stop) * float(scores[_peak_near(scores, block - first)])

    def gain_beyond_drift(self, split: Split) -> float:
        first, block, stop = self._nearest_edges(np.array(split)).tolist()
        similarity = self._similarity(first, stop)
        peak = _peak_near(split_scores(similarity), block - first)
        return _weight(split.start, split.stop) * float(split_scores(without_drift(similarity))[peak])

    def _nearest_edges(self, rows: Ints) -> Ints:
        edges: Ints = np.rint(rows * (len(self.edges) - 1) / self.edges[-1]).astype(np.int64)
        return edges

    def _usable(self, first: int, stop: int) -> list[Matches]:
        widths = _widths_for(self.edges[stop] - self.edges[first])
        return self.matches[: len(widths)]

    def _similarity(self, first: int, stop: int) -> Floats:
        """How many links join each pair of blocks, centred. Each width counts equally."""
        if (first, stop) not in self._similarities:
            each_width = [centred(matches.link_counts(first, stop)) for matches in self._usable(first, stop)]
            self._similarities[first, stop] = centred(np.sum(each_width, axis=0))
        return self._similarities[first, stop]

    def _place(self, first: int, block: int, stop: int) -> int:
        """The sample, near the edge before `block`, at which the votes turn from left to right."""
        low = int(self.edges[max(block - MAX_MOVE, (first + block + 1) // 2)])
        high = int(self.edges[min(block + MAX_MOVE, (block + stop) // 2)])
        votes = np.zeros(high - low)
        for matches in self._usable(first, stop):
            centres, own_votes = _votes(matches, first, block, stop)
            votes += np.bincount(centres, own_votes, minlength=high)[low:high]
        if not votes.any():
            return int(self.edges[block])
        totals = votes.cumsum()
        peak = np.flatnonzero(totals == totals.max())
        return min(low + 1 + int(peak[len(peak) // 2]), high - 1)


def _weight(start: int, stop: int) -> float:
    """2, or less for a long interval, in which a real signal always varies enough for some split to score."""
    return 2 * min(1.0, math.log(LONG_INTERVAL) / math.log(stop - start))


def _widths_for(length: int) -> list[int]:
    """The narrowest, and each wider one that fits often enough into so many samples."""
    return [WIDTHS[0], *(width for width in WIDTHS[1:] if MIN_WINDOWS * width <= length)]


def _peak_near(scores: Floats, block: int) -> int:
    low = block - MAX_MOVE
    return low + int(scores[low : block + MAX_MOVE + 1].argmax())


def _votes(matches: Matches, first: int, block: int, stop: int) -> tuple[Ints, Floats]:
    """Each query's centre, and its vote: positive if its links lead left. Narrow and consistent windows count most."""
    queries, linked = matches.links(first, stop, block)
    leftward = (linked < block).mean(axis=1)
    is_before = matches.own_blocks[queries] < block
    left = leftward[is_before].mean()
    right = leftward[~is_before].mean()
    weight = (left - right) / (matches.width**2 * max(leftward.var(), 1e-9))
    return matches.centres[queries], (leftward - (left + right) / 2) * weight
