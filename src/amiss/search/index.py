"""Nearest neighbours by cosine, among dense or sparse rows."""

from functools import cached_property

import numpy as np

from amiss.core.arrays import Floats, Ints
from amiss.core.parallel import each
from amiss.search.inverted_file import Cells, InvertedFile
from amiss.search.postings import Compressed, Postings
from amiss.search.units import UnitVectors

MAX_QUERIES = 16_384  # at a time: enough that many share each cell's fetch from memory
MIN_QUERIES = 256  # at a time, however costly each is
BLOCK_EFFORT = 2**26  # of all the queries of a block together, so that Ctrl-C is soon heard, and the cores share work


class Index:
    """Searches stored unit rows: by postings if they are sparse. A quick search of dense ones needs their `cells`."""

    def __init__(self, stored: UnitVectors, cells: Cells | None = None) -> None:
        self.stored = stored
        self.cells = cells
        self._searcher: Postings | InvertedFile
        if stored.is_sparse:
            self._searcher = Postings(_compressed(stored), stored.width)
        else:
            self._searcher = InvertedFile(stored.values, cells)

    @cached_property
    def exact_effort(self) -> int:
        """What an exact search costs for one query, in the unit of an `effort`."""
        return self._searcher.exact_effort

    def nearest(self, queries: UnitVectors, count: int, effort: int | None = None) -> tuple[Ints, Floats]:
        """(queries, count): the nearest stored rows, or −1 where there are too few; and `1 − cosine`.

        The search is exact, unless it is given an `effort`: about how many dense rows a query is compared with. It may
        then miss a neighbour, but each distance is still exact. No result depends on the other queries.
        """
        queries = queries.like(self.stored)
        cost = effort or self.exact_effort
        block_size = min(max(BLOCK_EFFORT // cost, MIN_QUERIES), MAX_QUERIES)
        if len(queries) <= block_size:
            return self._nearest(queries, count, effort)
        blocks = [slice(start, start + block_size) for start in range(0, len(queries), block_size)]
        results = each(lambda block: self._nearest(queries[block], count, effort), blocks, len(queries) * cost)
        which, distances = zip(*results, strict=True)
        return np.concatenate(which), np.concatenate(distances)

    def closest(self, queries: UnitVectors) -> tuple[Ints, Floats]:
        """(queries,): the one nearest stored row, found exactly, and `1 − cosine`."""
        which, distances = self.nearest(queries, 1)
        return which.ravel(), distances.ravel()

    def _nearest(self, queries: UnitVectors, count: int, effort: int | None) -> tuple[Ints, Floats]:
        if isinstance(self._searcher, Postings):
            return self._searcher.nearest(_compressed(queries), count, effort)
        return self._searcher.nearest(queries.values, count, effort or self.exact_effort)


def _compressed(units: UnitVectors) -> Compressed:
    assert units.starts is not None and units.columns is not None
    return Compressed(units.starts, units.columns, units.values.astype(np.float32, copy=False))
