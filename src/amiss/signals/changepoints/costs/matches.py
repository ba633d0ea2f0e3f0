"""Cut a channel into blocks, and find in which other blocks its windows recur."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from amiss.core.arrays import Floats, Ints
from amiss.core.compiled import kernel

MAX_BLOCKS = 160  # into which a series is cut
MIN_BLOCK = 12  # samples
LINKS = 3  # each query window is linked to so many blocks, those that match it best
NO_BLOCK = 255
TIE = 0.001  # correlations this close are ordered at random, or ramps and clean waves would favour near blocks
FLAT = 1e-7  # a centred window of no more than this length has no shape


class Matches(NamedTuple):
    """Query windows of one width, in order of time. A window belongs to the block that holds its centre."""

    width: int
    centres: Ints  # (queries,)
    own_blocks: Ints  # (queries,) each one's own block
    ranking: NDArray[np.uint8]  # (queries, blocks) the best match first, padded with NO_BLOCK

    def links(self, first: int, stop: int, split: int = -1) -> tuple[slice, Ints]:
        """The queries of blocks first..stop-1, and their best blocks there, except the two beside `split`."""
        queries = slice(*np.searchsorted(self.own_blocks, [first, stop]))
        return queries, _first_within(self.ranking[queries], int(first), int(stop), int(split))

    def link_counts(self, first: int, stop: int) -> Floats:
        """How many links join each pair of the blocks first..stop-1, in either direction."""
        queries, linked = self.links(first, stop)
        blocks = stop - first
        pairs = (self.own_blocks[queries, None] - first) * blocks + linked - first
        counts = np.bincount(pairs[linked != NO_BLOCK], minlength=blocks**2).reshape(blocks, blocks)
        return (counts + counts.T).astype(np.float64)


def block_edges(length: int) -> Ints:
    """The first sample of each block, then `length`."""
    count = max(1, min(MAX_BLOCKS, length // MIN_BLOCK))
    return np.arange(count + 1) * length // count


def match(channel: Floats, edges: Ints, width: int, queries: int) -> Matches:
    """Rank the blocks, for evenly spaced windows, by the best correlation with a window that does not overlap."""
    windows = _unit_windows(channel, width)
    starts = np.linspace(0, len(windows) - 1, min(queries, len(windows))).astype(np.int64)
    query_windows = windows[starts].T.copy()
    bounds = (edges - width // 2).clip(0, len(windows))
    best = np.full((len(edges) - 1, len(starts)), -np.inf, np.float32)
    for block in np.flatnonzero(np.diff(bounds)):
        first, stop = bounds[block : block + 2]
        correlations = windows[first:stop] @ query_windows
        near = slice(*np.searchsorted(starts, [first - width, stop + width]))
        correlations[:, near][np.abs(np.arange(first, stop)[:, None] - starts[near]) < width] = -np.inf
        best[block] = correlations.max(axis=0)
    centres = starts + width // 2
    own_blocks = np.searchsorted(edges, centres, side="right") - 1
    best[own_blocks, np.arange(len(starts))] = -np.inf
    distances = TIE * np.random.default_rng(width).random(best.T.shape) - best.T
    ranking = distances.argsort(axis=1).astype(np.uint8)
    ranking[np.arange(len(best)) >= np.isfinite(best).sum(axis=0)[:, None]] = NO_BLOCK
    return Matches(width, centres, own_blocks, ranking)


def _unit_windows(channel: Floats, width: int) -> NDArray[np.float32]:
    """Every window, centred and of unit length, so that products are correlations. A flat one is all zeros."""
    windows = sliding_window_view(channel, width)
    centred = (windows - windows.mean(axis=1, keepdims=True)).astype(np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred))
    centred /= np.where(lengths > FLAT, lengths, np.inf)[:, None]
    return np.asarray(centred)


@kernel
def _first_within(ranking: NDArray[np.uint8], first: int, stop: int, split: int) -> Ints:
    """(queries, LINKS): each one's best blocks among first..stop-1, except the two beside `split`."""
    best = np.full((len(ranking), LINKS), NO_BLOCK)
    for query in range(len(ranking)):
        taken = 0
        for place in range(ranking.shape[1]):
            block = ranking[query, place]
            if first <= block < stop and block != split and block != split - 1:
                best[query, taken] = block
                taken += 1
                if taken == LINKS:
                    break
    return best
