"""The weights of many graphs' edges, as their input gave them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from amiss.core.arrays import Floats, Ints, ranges


@dataclass(frozen=True)
class EdgeWeights:
    """Graph g has the entries `starts[g]:starts[g + 1]`. An edge without a weight has none, and a repeated one several.

    Whether two entries are one edge depends on whether direction counts, which only a model knows.
    """

    starts: Ints  # (graphs + 1,)
    ends: Ints  # (entries, 2): the source and the target, counted from their graph's first node
    codes: NDArray[np.uint32]  # (entries,): of the edge's label
    values: Floats  # (entries,), all finite

    @classmethod
    def none(cls, graphs: int) -> "EdgeWeights":
        return cls(np.zeros(graphs + 1, np.int64), np.empty((0, 2), np.int64), np.empty(0, np.uint32), np.empty(0))

    @classmethod
    def of(cls, node_starts: Ints, ends: Ints, codes: NDArray[np.uint32], values: Floats) -> "EdgeWeights":
        """From edges in any order, whose `ends`, (edges, 2), count over all graphs. NaN is no weight."""
        graphs = np.searchsorted(node_starts, ends[:, 0], "right") - 1
        order = np.argsort(graphs, kind="stable")
        order = order[~np.isnan(values[order])]
        starts = np.searchsorted(graphs[order], np.arange(len(node_starts)))
        return cls(starts, ends[order] - node_starts[graphs[order], None], codes[order], values[order])

    @classmethod
    def joined(cls, parts: Sequence["EdgeWeights"]) -> "EdgeWeights":
        return cls(
            starts=np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)])),
            ends=np.concatenate([part.ends for part in parts]),
            codes=np.concatenate([part.codes for part in parts]),
            values=np.concatenate([part.values for part in parts]),
        )

    def __len__(self) -> int:
        """The number of entries, so that graphs without any weight test false."""
        return len(self.values)

    def take(self, rows: Ints) -> "EdgeWeights":
        first = self.starts[rows]
        last = self.starts[rows + 1]
        entries = ranges(first, last)
        starts = np.r_[0, np.cumsum(last - first)]
        return EdgeWeights(starts, self.ends[entries], self.codes[entries], self.values[entries])
